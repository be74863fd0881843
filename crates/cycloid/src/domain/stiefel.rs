//! Orthonormal frames: n × p matrices with XᵀX = I, row after row (Edelman, Arias and Smith, 1998).
//!
//! The nearest frame to A is its polar factor A(AᵀA)^(−1/2), and the tangent part of V at X is V − X·sym(XᵀV).

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::Domain;
use super::set::{Kind, SLACK, Set, Violation};
use crate::error::require;
use crate::linalg::{Eigen, symmetrise};
use crate::spec::Spec;
use crate::vector::{max_abs, norm};
use crate::{Error, Field};

/// The polar factor loses as many digits as AᵀA has of condition, so above this it is taken a second time.
const WELL_CONDITIONED: f64 = 4.0;
/// Above this condition of AᵀA the columns are dependent, to rounding.
const SINGULAR: f64 = 1e13;

pub const STIEFEL: Kind = Kind {
    name: "stiefel",
    keys: &["p"],
    parse,
    is_curved: true,
    validate,
    set: |domain, _| Box::new(Stiefel::new(columns(domain))),
};

fn parse(spec: &Spec) -> Result<Domain, Error> {
    let missing = || Error::Input("the domain stiefel needs its number of columns, as in stiefel:p=2".into());
    Ok(Domain::Stiefel { columns: spec.integer("p")?.ok_or_else(missing)? })
}

fn columns(domain: &Domain) -> usize {
    let Domain::Stiefel { columns } = *domain else { unreachable!("a kind is given its own variant") };
    columns
}

fn validate(domain: &Domain, len: usize) -> Result<(), Error> {
    let columns = columns(domain);
    require!(
        columns > 0 && len.is_multiple_of(columns),
        "the domain stiefel has {columns} columns, which {len} entries do not fill"
    );
    let rows = len / columns;
    require!(columns <= rows, "the domain stiefel needs no more columns than rows, but x is {rows} × {columns}");
    Ok(())
}

struct Stiefel {
    columns: usize,
    eigen: Eigen,
    /// A p × p matrix.
    square: Vec<f64>,
    copy: Vec<f64>,
}

impl Stiefel {
    fn new(columns: usize) -> Self {
        let (eigen, square) = (Eigen::new(columns, Field::Real), vec![0.0; columns * columns]);
        Self { columns, eigen, square, copy: Vec::new() }
    }

    /// square = aᵀb.
    fn overlaps(&mut self, a: &[f64], b: &[f64]) {
        let p = self.columns;
        let [a, b] = [a, b].map(|flat| MatRef::from_row_major_slice(flat, flat.len() / p, p));
        let square = MatMut::from_row_major_slice_mut(&mut self.square, p, p);
        matmul(square, Accum::Replace, a.transpose(), b, 1.0, Par::Seq);
    }

    /// out = c·a·square, or that added to it.
    fn mix_columns(&self, out: &mut [f64], accumulate: Accum, c: f64, a: &[f64]) {
        let (rows, p) = (a.len() / self.columns, self.columns);
        let (a, square) = (MatRef::from_row_major_slice(a, rows, p), MatRef::from_row_major_slice(&self.square, p, p));
        matmul(MatMut::from_row_major_slice_mut(out, rows, p), accumulate, a, square, c, Par::Seq);
    }
}

impl Set for Stiefel {
    fn violation(&mut self, x: &[f64]) -> Option<Violation> {
        self.overlaps(x, x);
        self.square.iter_mut().step_by(self.columns + 1).for_each(|diagonal| *diagonal -= 1.0);
        let found = max_abs(&self.square);
        (found > SLACK).then_some(Violation::Measure { name: "largest entry of |XᵀX − I|", found, wanted: "0" })
    }

    fn project(&mut self, x: &mut [f64]) -> bool {
        self.overlaps(x, x);
        if !self.eigen.decompose(&self.square) {
            return false;
        }
        let (least, greatest) = (self.eigen.values()[0], self.eigen.values()[self.columns - 1]);
        if !(least.is_normal() && SINGULAR * least > greatest) {
            return false;
        }
        self.eigen.values_mut().iter_mut().for_each(|value| *value = value.sqrt().recip());
        self.eigen.compose(&mut self.square);
        self.copy.clear();
        self.copy.extend_from_slice(x);
        self.mix_columns(x, Accum::Replace, 1.0, &self.copy);
        greatest <= WELL_CONDITIONED * least || self.project(x)
    }

    fn tangent(&mut self, x: &[f64], v: &mut [f64]) {
        self.overlaps(x, v);
        symmetrise(&mut self.square, self.columns);
        self.mix_columns(v, Accum::Add, -1.0, x);
    }

    fn linear_gain(&mut self, x: &[f64], _x0: &[f64], g: &[f64]) -> f64 {
        let mut along = std::mem::take(&mut self.copy);
        g.clone_into(&mut along);
        self.tangent(x, &mut along);
        self.copy = along;
        norm(&self.copy)
    }
}
