//! What the Hessian of a regression costs, in passes over the data.
//!
//! The prices are rough nanoseconds on one core. They depend on sizes alone, so a run can be repeated exactly.

use super::{Profile, Shape};

/// The largest order of a matrix that is factored, and the most numbers in all its blocks, here and over a network.
const MOST_ORDER: usize = 4096;
const MOST_SENT: usize = 1 << 22;
/// A sample has this many rows for each column, or more if they cost less than this share of a pass.
const ROWS_PER_COLUMN: f64 = 50.0;
const SAMPLE_PASSES: f64 = 0.35;
/// A round of requests to rows that live elsewhere costs this much before any work is done.
const ROUND: f64 = 1e8;
/// A multiply-add in a blocked product, and one through an index.
const BLOCKED: f64 = 0.05;
const INDEXED: f64 = 1.0;
/// A pass over each stored entry of a dense matrix and over each margin.
const DENSE_ENTRY: f64 = 0.5;
const MARGIN: f64 = 4.0;

#[derive(Clone, Copy)]
pub struct Costs {
    outputs: usize,
    size: usize,
    is_local: bool,
    /// The share of the rows that makes a sample, or 1 if it would save too little.
    share: f64,
    pass: f64,
    /// The moments, and one Gram matrix, of all the rows.
    moments: f64,
    gram: f64,
}

impl Costs {
    pub(super) fn of(profile: &Profile, is_local: bool) -> Self {
        Self::new(profile, profile.block_size(), (profile.summary.entries, profile.summary.pairs), is_local)
    }

    /// For a copy of some of the columns.
    pub fn of_copy(profile: &Profile, columns: usize, entries: usize) -> Self {
        let entries = entries as f64;
        Self::new(profile, columns + 1, (entries, entries * (1.0 + entries / profile.summary.rows as f64)), true)
    }

    fn new(profile: &Profile, size: usize, (entries, pairs): (f64, f64), is_local: bool) -> Self {
        let (summary, outputs) = (&profile.summary, profile.outputs);
        let (rows, classes) = (summary.rows as f64, outputs as f64);
        let (products, moments, gram) = if summary.is_sparse {
            let moments = 2.0 * INDEXED * entries;
            (moments * outputs.div_ceil(4) as f64, 1.5 * moments, moments + 0.5 * INDEXED * pairs)
        } else {
            let moments = DENSE_ENTRY * entries;
            (0.5 * moments * (1.0 + classes), moments, 2.0 * moments + 0.5 * BLOCKED * pairs)
        };
        let pass = products + MARGIN * (rows + size as f64) * classes + if is_local { 0.0 } else { ROUND };
        // With an exact Gram matrix, least squares takes one step; with a sampled one, about six.
        let passes_lost = if profile.is_quadratic() { 8.0 } else { 2.0 };
        let share = (ROWS_PER_COLUMN * size as f64 * classes.sqrt() / rows)
            .max(SAMPLE_PASSES * pass / (gram * classes * classes));
        let is_sampled = share < 0.25 && gram * classes > passes_lost * pass && is_local;
        Self { outputs, size, is_local, share: if is_sampled { share } else { 1.0 }, pass, moments, gram }
    }

    /// Whether a Hessian of this shape may be held in memory.
    pub fn fits(self, shape: Shape) -> bool {
        let (blocks, order) = self.matrices(shape);
        let most = if self.is_local { MOST_ORDER * MOST_ORDER } else { MOST_SENT };
        shape == Shape::Diagonal || (order <= MOST_ORDER && blocks * order * order <= most)
    }

    /// Whether the exact Hessian may be held, with this many columns in full and as many more that share no row.
    pub fn fits_exact(self, dense: usize, disjoint: usize) -> bool {
        let order = self.outputs * (dense + 1);
        let most = if self.is_local { MOST_ORDER * MOST_ORDER } else { MOST_SENT };
        order.saturating_mul(order) <= most && disjoint * order <= most
    }

    /// The number and the order of the matrices that are factored.
    fn matrices(self, shape: Shape) -> (usize, usize) {
        if shape == Shape::Coupled { (1, self.outputs * self.size) } else { (self.outputs, self.size) }
    }

    /// The share of the rows from which a metric is built.
    pub fn sample_share(self, shape: Shape) -> f64 {
        if shape == Shape::Diagonal { 1.0 } else { self.share }
    }

    /// The passes that building and factoring a metric is worth; infinite if it does not fit.
    pub fn metric(self, shape: Shape) -> f64 {
        self.hessian(shape, self.sample_share(shape))
    }

    /// The same for the exact Hessian.
    pub fn newton_bound(self) -> f64 {
        1.0 + self.hessian(Shape::Coupled, 1.0)
    }

    fn hessian(self, shape: Shape, share: f64) -> f64 {
        let (count, order) = self.matrices(shape);
        let (blocks, order) = (shape.pairs(self.outputs).count() as f64, order as f64);
        let work = match shape {
            _ if !self.fits(shape) => f64::INFINITY,
            Shape::Diagonal => blocks * self.moments,
            _ => blocks * share * self.gram + count as f64 * order * order * (6.0 + BLOCKED * order / 4.0),
        };
        (work + if self.is_local { 0.0 } else { ROUND }) / self.pass
    }
}
