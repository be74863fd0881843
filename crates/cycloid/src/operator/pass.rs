//! The fused pass: z = Ax, a function of each row's z, and Aᵀ of its result, with one reading of A.
//!
//! Rows are cut into tasks by the size of the data alone, and the tasks' sums are added in order, so the number of
//! threads never changes a result.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::stripes::{AHEAD_BESIDE, MOST_SCATTERED, ScatteredMap};
use super::{Matrix, Order, Values, with_lines, with_values};
use crate::Threads;
use crate::kernel::dense::{self, Lines};
use crate::kernel::sparse::Bundle;
use crate::kernel::{LANES, Real, prefetch};
use crate::vector::{add_scaled, sum};

const MOST_TASKS: usize = 64;
/// The products that repay handing a task to a thread.
const TASK_WORK: usize = 1 << 17;
/// A task does at least this many products for each number in its own accumulator, or as many vectors if dense.
const WORK_PER_SUM: usize = 8;
/// The most rows that a [`RowMap`] is given at once.
pub const MOST_BLOCK_ROWS: usize = 1024;
/// Entries in a block of dense rows, such that it stays in the first cache.
const ROW_BLOCK: usize = 1024;
/// Entries in a sparse block or one cut from columns, which need long runs and so live in the second cache.
const LONG_BLOCK: usize = 1 << 15;
/// With this many outputs, a block of dense rows meets them all in one matrix product, and has this many rows.
const MANY_OUTPUTS: usize = 8;
const PRODUCT_ROWS: usize = 128;

/// Turns the margins of some rows (rows × outputs) into their multipliers, may write to these rows' part of a cache,
/// and returns two numbers to be summed over all rows.
pub type RowMap<'a> = dyn Fn(Range<usize>, &mut [f64], &mut [f64]) -> [f64; 2] + Sync + 'a;

/// One function of the rows, in the forms that it has.
#[derive(Clone, Copy)]
pub struct Maps<'a> {
    pub adjacent: &'a RowMap<'a>,
    pub scattered: Option<&'a ScatteredMap<'a>>,
}

impl<'a> Maps<'a> {
    fn of(adjacent: &'a RowMap<'a>) -> Self {
        Self { adjacent, scattered: None }
    }
}

/// The scratch of passes over one matrix.
pub struct Pass {
    outputs: usize,
    threads: Threads,
    tasks: Vec<Task>,
    /// For CSR with several outputs: x, with the outputs of a column side by side.
    bundled: Vec<Bundle>,
    /// For CSC, which has no cheap blocks of rows: all the margins, and those of one output.
    margins: Vec<f64>,
    column: Vec<f64>,
}

struct Task {
    rows: Range<usize>,
    z: Vec<f64>,
    /// One output of `z`, or eight.
    line: Vec<f64>,
    bundled_line: Vec<Bundle>,
    /// This task's share of the result, in the layout of x or of `bundled`.
    sums: Vec<f64>,
    bundled_sums: Vec<Bundle>,
    intercepts: Vec<f64>,
    totals: [Total; 2],
}

/// A compensated sum (Neumaier), so that the error of an objective does not grow with the rows.
#[derive(Clone, Copy, Default)]
struct Total {
    sum: f64,
    lost: f64,
}

impl Total {
    fn add(&mut self, term: f64) {
        let sum = self.sum + term;
        self.lost += if self.sum.abs() >= term.abs() { (self.sum - sum) + term } else { (term - sum) + self.sum };
        self.sum = sum;
    }

    fn value(self) -> f64 {
        if self.sum.is_finite() { self.sum + self.lost } else { self.sum }
    }
}

impl Pass {
    /// For x with `outputs` rows of coefficients.
    pub fn new(matrix: &Matrix, outputs: usize, threads: &Threads) -> Self {
        let (threads, nothing) = (threads.clone(), Vec::new());
        if matrix.is_csc() {
            let (margins, column) = (vec![0.0; matrix.rows * outputs], vec![0.0; matrix.rows]);
            return Self { outputs, margins, column, ..Self::new(&matrix.transposed(), 1, &threads) };
        }
        let is_bundled = matrix.is_sparse() && outputs > 1;
        let bundles = |count| vec![Bundle::default(); if is_bundled { count } else { 0 }];
        let block = if matrix.for_products(outputs).is_some() { PRODUCT_ROWS } else { matrix.block_rows() };
        let bundled_len = outputs.div_ceil(LANES) * matrix.columns;
        let task = |rows| Task {
            rows,
            z: vec![0.0; block * outputs],
            line: vec![0.0; block],
            bundled_line: bundles(block),
            sums: vec![0.0; if is_bundled { 0 } else { outputs * matrix.columns }],
            bundled_sums: bundles(bundled_len),
            intercepts: vec![0.0; outputs],
            totals: Default::default(),
        };
        let tasks = matrix.row_tasks(matrix.entries() * outputs, matrix.columns * outputs).map(task).collect();
        Self { outputs, threads, tasks, bundled: bundles(bundled_len), margins: nothing.clone(), column: nothing }
    }

    /// Hands z = Ax to `map` (or nothing in particular, without an x), and writes Aᵀ of what it leaves to `out`.
    ///
    /// `x` and `out` hold a row of coefficients for each output, and then, if they are longer, an intercept for each.
    /// `cache` has the same number of entries for every row, possibly none.
    pub fn run(
        &mut self,
        matrix: &Matrix,
        x: Option<&[f64]>,
        out: Option<&mut [f64]>,
        cache: &mut [f64],
        map: &RowMap,
    ) -> [f64; 2] {
        self.run_in_any_order(matrix, x, out, cache, Maps::of(map))
    }

    /// The same with a map that may also take its rows from far apart.
    pub fn run_in_any_order(
        &mut self,
        matrix: &Matrix,
        x: Option<&[f64]>,
        out: Option<&mut [f64]>,
        cache: &mut [f64],
        maps: Maps,
    ) -> [f64; 2] {
        if matrix.is_csc() {
            self.by_columns(matrix, x, out, cache, maps.adjacent)
        } else {
            self.by_rows(matrix, self.outputs, x, out, cache, maps)
        }
    }

    fn by_rows(
        &mut self,
        matrix: &Matrix,
        outputs: usize,
        x: Option<&[f64]>,
        out: Option<&mut [f64]>,
        mut cache: &mut [f64],
        maps: Maps,
    ) -> [f64; 2] {
        let (columns, cached) = (matrix.columns, cache.len() / matrix.rows.max(1));
        if let Some(x) = x.filter(|_| !self.bundled.is_empty()) {
            for (k, coef) in x.chunks_exact(columns).take(outputs).enumerate() {
                self.bundled[k / LANES * columns..].iter_mut().zip(coef).for_each(|(to, &w)| to.0[k % LANES] = w);
            }
        }
        let mut jobs = [const { None }; MOST_TASKS];
        let jobs = &mut jobs[..self.tasks.len()];
        for (job, task) in jobs.iter_mut().zip(&mut self.tasks) {
            *job = cache.split_off_mut(..task.rows.len() * cached).map(|cache| (task, cache));
        }
        let sweep = Sweep { matrix, outputs, x, bundled: &self.bundled, accumulates: out.is_some(), cached, maps };
        self.threads.for_each(jobs, |_, job| job.iter_mut().for_each(|(task, cache)| sweep.run(task, cache)));
        if let Some(out) = out {
            out.fill(0.0);
            let (coef, intercepts) = out.split_at_mut(outputs * columns);
            for task in &self.tasks {
                add_scaled(coef, 1.0, &task.sums);
                add_scaled(intercepts, 1.0, &task.intercepts);
                for (k, coef) in coef.chunks_exact_mut(columns.max(1)).enumerate() {
                    let bundles = task.bundled_sums.get(k / LANES * columns..).unwrap_or_default();
                    coef.iter_mut().zip(bundles).for_each(|(to, from)| *to += from.0[k % LANES]);
                }
            }
        }
        [0, 1].map(|which| self.tasks.iter().map(|task| task.totals[which].value()).sum())
    }

    fn by_columns(
        &mut self,
        matrix: &Matrix,
        x: Option<&[f64]>,
        out: Option<&mut [f64]>,
        cache: &mut [f64],
        map: &RowMap,
    ) -> [f64; 2] {
        let (transposed, outputs, columns) = (matrix.transposed(), self.outputs, matrix.columns);
        let (mut margins, mut column) = (std::mem::take(&mut self.margins), std::mem::take(&mut self.column));
        for (k, x) in (0..outputs).filter_map(|k| Some((k, x?))) {
            self.by_rows(&transposed, 1, None, Some(&mut column), &mut [], Maps::of(&supply(&x[k * columns..])));
            let intercept = x.get(outputs * columns + k).copied().unwrap_or(0.0);
            margins.iter_mut().skip(k).step_by(outputs).zip(&column).for_each(|(z, product)| *z = product + intercept);
        }
        let (mut totals, cached) = ([Total::default(); 2], cache.len() / matrix.rows.max(1));
        for rows in blocks(0..matrix.rows, MOST_BLOCK_ROWS) {
            let (z, cache) = (&mut margins[scaled(&rows, outputs)], &mut cache[scaled(&rows, cached)]);
            totals.iter_mut().zip(map(rows, z, cache)).for_each(|(total, term)| total.add(term));
        }
        if let Some(out) = out {
            for k in 0..outputs {
                column.iter_mut().zip(margins.iter().skip(k).step_by(outputs)).for_each(|(to, from)| *to = *from);
                self.by_rows(&transposed, 1, Some(&column), None, &mut out[k * columns..][..columns], Maps::of(&keep));
                out.get_mut(outputs * columns + k).into_iter().for_each(|intercept| *intercept = sum(&column));
            }
        }
        (self.margins, self.column) = (margins, column);
        totals.map(Total::value)
    }
}

/// The map that gives each row the multiplier in `r`.
fn supply(r: &[f64]) -> impl Fn(Range<usize>, &mut [f64], &mut [f64]) -> [f64; 2] + Sync {
    |rows, z, _| {
        z.copy_from_slice(&r[rows]);
        [0.0; 2]
    }
}

/// The map that copies the margins to the cache.
fn keep(_: Range<usize>, z: &mut [f64], cache: &mut [f64]) -> [f64; 2] {
    cache.copy_from_slice(z);
    [0.0; 2]
}

/// What the tasks of one pass have in common.
struct Sweep<'a> {
    matrix: &'a Matrix<'a>,
    outputs: usize,
    x: Option<&'a [f64]>,
    bundled: &'a [Bundle],
    accumulates: bool,
    cached: usize,
    maps: Maps<'a>,
}

impl Sweep<'_> {
    fn run(&self, task: &mut Task, cache: &mut [f64]) {
        task.totals = Default::default();
        if self.accumulates {
            task.sums.fill(0.0);
            task.bundled_sums.fill(Bundle::default());
            task.intercepts.fill(0.0);
        }
        let (first, rest) = (task.rows.start, self.stripes(task, cache));
        for rows in blocks(rest, task.line.len()) {
            if let Some(x) = self.x {
                self.forward(task, &rows, x);
            }
            let cache = &mut cache[scaled(&(rows.start - first..rows.end - first), self.cached)];
            let terms = (self.maps.adjacent)(rows.clone(), &mut task.z[..rows.len() * self.outputs], cache);
            task.totals.iter_mut().zip(terms).for_each(|(total, term)| total.add(term));
            if self.accumulates {
                self.backward(task, &rows);
            }
        }
    }

    /// Takes most of the task's rows in stripes, where that gains. Returns the others.
    fn stripes(&self, task: &mut Task, cache: &mut [f64]) -> Range<usize> {
        let suits = self.outputs == 1 && self.cached == 1 && self.matrix.suits_stripes();
        let (Some(x), Some(map), true) = (self.x, self.maps.scattered, suits) else { return task.rows.clone() };
        let (intercept, sums) = (x.get(self.matrix.columns).unwrap_or(&0.0), &mut task.sums[..]);
        let mut written = [0.0; MOST_SCATTERED];
        self.matrix.sweep_stripes(task.rows.clone(), x, self.accumulates.then_some(sums), &mut |rows, z| {
            let written = &mut written[..rows.len()];
            z.iter_mut().for_each(|z| *z += intercept);
            task.totals.iter_mut().zip(map(rows, z, written)).for_each(|(total, term)| total.add(term));
            rows.iter().zip(written).for_each(|(i, entry)| cache[i - task.rows.start] = *entry);
            rows.iter()
                .take(LANES)
                .for_each(|i| prefetch(cache.as_ptr().wrapping_add(i - task.rows.start + AHEAD_BESIDE)));
            task.intercepts[0] += sum(z);
        })
    }

    fn forward(&self, task: &mut Task, rows: &Range<usize>, x: &[f64]) {
        let (matrix, outputs, columns) = (self.matrix, self.outputs, self.matrix.columns);
        let (z, (coef, intercepts)) = (&mut task.z[..rows.len() * outputs], x.split_at(outputs * columns));
        if outputs == 1 {
            matrix.block_product(rows, coef, z);
            return intercepts.iter().for_each(|intercept| z.iter_mut().for_each(|z| *z += intercept));
        }
        if let Some(pattern) = &matrix.pattern {
            for first in (0..outputs).step_by(LANES) {
                let coef = &self.bundled[first / LANES * columns..][..columns];
                with_lines!(matrix, pattern, lines => lines.bundled_dots(rows.clone(), coef, &mut task.bundled_line));
                for (z, bundle) in z.chunks_exact_mut(outputs).zip(&task.bundled_line) {
                    z[first..].iter_mut().zip(bundle.0).for_each(|(z, product)| *z = product);
                }
            }
        } else if let Some(whole) = matrix.for_products(outputs) {
            let (block, coef) =
                (whole.subrows(rows.start, rows.len()), MatRef::from_row_major_slice(coef, outputs, columns));
            let z = MatMut::from_column_major_slice_mut(z, outputs, rows.len());
            matmul(z, Accum::Replace, coef, block.transpose(), 1.0, Par::Seq);
        } else {
            for k in 0..outputs {
                matrix.block_product(rows, &coef[k * columns..][..columns], &mut task.line[..rows.len()]);
                z.chunks_exact_mut(outputs).zip(&task.line).for_each(|(z, product)| z[k] = *product);
            }
        }
        z.chunks_exact_mut(outputs).for_each(|z| add_scaled(z, 1.0, intercepts));
    }

    fn backward(&self, task: &mut Task, rows: &Range<usize>) {
        let (matrix, outputs, columns) = (self.matrix, self.outputs, self.matrix.columns);
        let r = &task.z[..rows.len() * outputs];
        if outputs == 1 {
            task.intercepts[0] += sum(r);
            return matrix.add_block_transposed(rows, r, &mut task.sums);
        }
        r.chunks_exact(outputs).for_each(|r| add_scaled(&mut task.intercepts, 1.0, r));
        if let Some(pattern) = &matrix.pattern {
            for first in (0..outputs).step_by(LANES) {
                for (r, bundle) in r.chunks_exact(outputs).zip(&mut task.bundled_line) {
                    bundle.0 = std::array::from_fn(|lane| r.get(first + lane).copied().unwrap_or(0.0));
                }
                let sums = &mut task.bundled_sums[first / LANES * columns..][..columns];
                with_lines!(matrix, pattern, lines => lines.bundled_spread(rows.clone(), &task.bundled_line, sums));
            }
        } else if let Some(whole) = matrix.for_products(outputs) {
            let (block, r) =
                (whole.subrows(rows.start, rows.len()), MatRef::from_row_major_slice(r, rows.len(), outputs));
            let sums = MatMut::from_column_major_slice_mut(&mut task.sums, columns, outputs);
            matmul(sums, Accum::Add, block.transpose(), r, 1.0, Par::Seq);
        } else {
            for k in 0..outputs {
                r.chunks_exact(outputs).zip(&mut task.line).for_each(|(r, line)| *line = r[k]);
                matrix.add_block_transposed(rows, &task.line[..rows.len()], &mut task.sums[k * columns..][..columns]);
            }
        }
    }
}

impl Matrix<'_> {
    /// out = A·x. Repeated products should keep a [`Pass`].
    pub(crate) fn multiply(&self, x: &[f64], out: &mut [f64], threads: &Threads) {
        Pass::new(self, out.len().checked_div(self.rows).unwrap_or(1), threads).run(self, Some(x), None, out, &keep);
    }

    /// out = Aᵀ·r.
    pub(crate) fn multiply_transposed(&self, r: &[f64], out: &mut [f64], threads: &Threads) {
        // Blocks of rows would cut short columns into pieces that are too small to prefetch.
        if self.order == Order::ColumnMajor && self.rows <= LONG_BLOCK {
            return self.transposed().multiply(r, out, threads);
        }
        Pass::new(self, 1, threads).run(self, None, Some(out), &mut [], &supply(r));
    }

    /// The matrix as faer reads it, if it is dense in double precision and a pass has many outputs.
    fn for_products(&self, outputs: usize) -> Option<MatRef<'_, f64>> {
        let (Values::F64(values), None, MANY_OUTPUTS..) = (&self.values, &self.pattern, outputs) else { return None };
        Some(match self.order {
            Order::RowMajor => MatRef::from_row_major_slice(values, self.rows, self.columns),
            Order::ColumnMajor => MatRef::from_column_major_slice(values, self.rows, self.columns),
        })
    }

    pub(super) fn is_csc(&self) -> bool {
        self.is_sparse() && self.order == Order::ColumnMajor
    }

    /// Cuts the rows into tasks, for `work` products in all and an accumulator of `sums` numbers in each task.
    pub(crate) fn row_tasks(&self, work: usize, sums: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let least = WORK_PER_SUM * sums * if self.is_sparse() { 1 } else { LANES };
        let count = 1 << (work / TASK_WORK.max(least)).clamp(1, MOST_TASKS).ilog2();
        blocks(0..self.rows, self.rows.div_ceil(count).next_multiple_of(LANES).max(LANES))
    }

    pub(super) fn block_rows(&self) -> usize {
        let rows = match self.order {
            Order::RowMajor if self.is_sparse() => LONG_BLOCK * self.rows / self.entries().max(1),
            Order::RowMajor => ROW_BLOCK * self.rows / self.entries().max(1),
            Order::ColumnMajor => (LONG_BLOCK / self.columns.max(1)).max(32 * LANES),
        };
        rows.next_multiple_of(LANES).clamp(LANES, MOST_BLOCK_ROWS)
    }

    /// Some rows of a dense matrix, as they are stored.
    pub(super) fn dense_block<'v, T: Real>(&self, values: &'v [T], rows: &Range<usize>) -> Lines<'v, T> {
        let ((count, len), stride) = (self.oriented(rows.len(), self.columns), self.line_shape().1);
        let row_step = if self.order == Order::RowMajor { stride } else { 1 };
        let values = values.get(rows.start * row_step..).unwrap_or_default();
        // A block of columns is large, and two of them ahead would push this one out of the cache.
        let blocks_ahead = if self.order == Order::RowMajor { 2 } else { 1 };
        Lines { values, stride, count, len, ahead: blocks_ahead * rows.len() * row_step }
    }

    pub(super) fn block_product(&self, rows: &Range<usize>, x: &[f64], z: &mut [f64]) {
        z.fill(0.0);
        match (&self.pattern, self.order) {
            (Some(pattern), _) => with_lines!(self, pattern, lines => lines.dots(rows.clone(), x, z)),
            (None, Order::RowMajor) => with_values!(&self.values, a => dense::dots(self.dense_block(a, rows), x, z)),
            (None, Order::ColumnMajor) => {
                with_values!(&self.values, a => dense::spread(self.dense_block(a, rows), x, z))
            }
        }
    }

    pub(super) fn add_block_transposed(&self, rows: &Range<usize>, r: &[f64], out: &mut [f64]) {
        match (&self.pattern, self.order) {
            (Some(pattern), _) => with_lines!(self, pattern, lines => lines.spread(rows.clone(), r, out)),
            (None, Order::RowMajor) => {
                with_values!(&self.values, a => dense::spread(self.dense_block(a, rows), r, out))
            }
            (None, Order::ColumnMajor) => {
                with_values!(&self.values, a => dense::dots(self.dense_block(a, rows), r, out))
            }
        }
    }
}

/// Consecutive ranges of at most `len` that cover `range`.
pub fn blocks(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start + len))
}

/// The entries of `rows` in a table with `width` of them in each row.
pub fn scaled(rows: &Range<usize>, width: usize) -> Range<usize> {
    rows.start * width..rows.end * width
}
