//! A data file as `fit` and `predict` see it: features in one of three forms, and vectors that go with the rows.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use cycloid::operator::{Matrix, Order};
use cycloid_kit::observations::Vector;
use cycloid_kit::terms::Encoder;
use foldhash::fast::RandomState;

use crate::data::npy::{Array, Entries};
use crate::data::svmlight::{self, SparseRows};
use crate::data::{ReadFlags, Source, Table};
use crate::error::{Error, Result, listed, refuse, require};
use crate::job::Job;

/// Every svmlight index up to the greatest has a coefficient if they are this few, or at most that many times those
/// that occur. Otherwise, as with hashing, only those that occur have one.
const FEW_INDICES: usize = 4096;
const MOST_WIDENING: usize = 4;

pub(super) struct Input {
    /// The columns that have names.
    pub table: Table,
    pub block: Option<Block>,
}

/// Features that are a matrix already.
pub(super) enum Block {
    Mapped(Array),
    Sparse(SparseRows),
}

impl Input {
    /// `named` are the user's names for columns or files. An array is used in place unless one of them is its column.
    pub(super) fn read(path: &Path, flags: &ReadFlags, named: &[&String], job: &mut Job) -> Result<Self> {
        let (table, block) = match job.open(path, flags)? {
            Source::Svmlight(text) => {
                svmlight::read(path, text).map(|(labels, rows)| (labels, Some(Block::Sparse(rows))))?
            }
            Source::Npy(file) if named.iter().all(|name| Path::new(name).is_file()) => {
                let array = Array::map(path, &file)?;
                (Table::without_columns(path, array.rows), Some(Block::Mapped(array)))
            }
            source => (source.into_table(path, flags)?, None),
        };
        table.warnings().iter().for_each(|warning| job.warn(warning));
        Ok(Self { table, block })
    }

    /// The value of a flag such as `--weights`: a column or, failing that, a file of one column.
    pub(super) fn vector(&self, flag: &str, name: &str, flags: &ReadFlags) -> Result<Vector> {
        let path = Path::new(name);
        let missing = match self.table.column(name) {
            Ok(column) => return Ok(Vector::Column(column)),
            Err(missing) => missing,
        };
        require!(
            path.is_file(),
            "{flag}: {missing}{}",
            if name.contains('.') { "; nor is there such a file" } else { "" }
        );
        let file = crate::data::read(
            path,
            &ReadFlags { encoding: flags.encoding, decimal: flags.decimal, ..Default::default() },
        )?;
        let (rows, width) = (file.rows(), file.columns().len());
        require!(
            (rows, width) == (self.table.rows(), 1),
            "{flag}: {name} has {rows} rows and {width} columns, but {} needs {} rows and 1 column",
            self.table.path().display(),
            self.table.rows()
        );
        Ok(Vector::Apart(Box::new(file)))
    }
}

/// A matrix, or the file that it borrows from.
pub(super) enum Features {
    Owned(Matrix<'static>),
    Mapped(Array),
}

impl Features {
    pub(super) fn matrix(&self) -> Result<Matrix<'_>> {
        let array = match self {
            Self::Owned(matrix) => return Ok(matrix.view()),
            Self::Mapped(array) => array,
        };
        let (rows, columns) = (array.rows, array.columns);
        let order = if array.is_row_major() { Order::RowMajor } else { Order::ColumnMajor };
        Ok(match array.entries()? {
            Entries::Double(Cow::Borrowed(values)) => Matrix::dense(values, rows, columns, order),
            Entries::Double(Cow::Owned(values)) => Matrix::dense(values, rows, columns, order),
            Entries::Single(values) => Matrix::dense(values, rows, columns, order),
        }?)
    }

    /// An array is not searched for NaN until the engine has objected, to spare a pass over the disk.
    pub(super) fn explain(&self, objection: Error) -> Error {
        if let Self::Mapped(array) = self { array.require_finite().err().unwrap_or(objection) } else { objection }
    }
}

impl Block {
    /// The columns that a model of these features has.
    pub(super) fn encoder(&self) -> Encoder {
        let numbers: Vec<i64> = match self {
            Self::Mapped(array) => (1..=array.columns as i64).collect(),
            Self::Sparse(SparseRows { indices, .. }) => {
                let occurring: HashSet<i64, RandomState> = indices.iter().copied().collect();
                let most = occurring.iter().copied().max().unwrap_or(0);
                if most as usize <= FEW_INDICES.max(MOST_WIDENING * occurring.len()) {
                    (i64::from(!occurring.contains(&0))..=most).collect()
                } else {
                    let mut numbers: Vec<i64> = occurring.into_iter().collect();
                    numbers.sort_unstable();
                    numbers
                }
            }
        };
        Encoder::of_numbers(numbers.iter().map(i64::to_string))
    }

    /// The features in the order of a model's columns.
    pub(super) fn into_features(self, path: &Path, encoder: &Encoder, job: &mut Job) -> Result<Features> {
        let file = path.display();
        let Some(columns) = encoder.numbers() else {
            refuse!("the model has categories or a formula, and so needs named columns, which {file} cannot hold")
        };
        let mut rows = match self {
            Self::Mapped(array) => return Ok(Features::Mapped(array)),
            Self::Sparse(rows) => rows,
        };
        let positions: Option<HashMap<i64, i64>> =
            columns.iter().zip(0..).map(|(column, position)| Some((column.parse().ok()?, position))).collect();
        let Some(positions) = positions else {
            refuse!("the model needs the columns {}, but {file} has numbered features", listed(columns))
        };
        let mut unseen = Vec::new();
        for (index, value) in rows.indices.iter_mut().zip(&mut rows.values) {
            *index = positions.get(index).copied().unwrap_or_else(|| {
                unseen.push(*index);
                *value = 0.0;
                0
            });
        }
        unseen.sort_unstable();
        unseen.dedup();
        require!(unseen.first() != Some(&0), "{file} counts its features from 0, but the model's data counted from 1");
        if !unseen.is_empty() {
            let unseen = listed(unseen.iter().map(i64::to_string));
            job.warn(format!("{file}: the model has not seen the features {unseen}, which are left out"));
        }
        let SparseRows { values, indices, pointers } = rows;
        let count = pointers.len() - 1;
        Ok(Features::Owned(Matrix::sparse(values, indices, pointers, count, columns.len(), Order::RowMajor)?))
    }
}
