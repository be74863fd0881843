//! The exact Hessian on some of a metric's variables, factored so that its rank is known:
//!
//! ```text
//! H⁻¹ = D⁻¹ + U S⁻¹ Uᵀ + Σ nₖnₖᵀ / nₖᵀHnₖ.
//! ```
//!
//! D belongs to columns of which no two share a row, such as the levels of a category. S is what they leave of the
//! strong columns, those that a Gram matrix tells apart. The weak directions nₖ are found from the rows themselves.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt_pivoting::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use crate::linalg::Cholesky;
use crate::vector::{add_scaled, dot, norm, scale};

/// Steps of inverse iteration, which find the least eigenvalue to well within a factor of 10.
const INVERSE_STEPS: usize = 3;

/// A symmetric matrix over some places in a metric.
pub struct Gram {
    pub dense: Vec<usize>,
    pub matrix: Vec<f64>,
    /// Each has a row in `borders`: its entries with the dense places, and then its own.
    pub disjoint: Vec<usize>,
    pub borders: Vec<f64>,
}

/// What is known of the directions along which H seems to vanish.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nullity {
    /// There are none, or they move no row at all.
    Exact,
    /// They move the rows by no more than the rounding of the features, and the target does not follow that.
    Rounded,
    /// They move the rows by more than that, but by too little to compute with.
    Unresolved,
}

/// A direction that is orthogonal in H to all others of a factor.
pub struct Weak {
    pub direction: Vec<f64>,
    /// nᵀHn.
    pub square: f64,
}

pub struct Factor {
    /// For each place, the root of its diagonal entry; 0 if that vanishes or the place is left out.
    pub units: Vec<f64>,
    /// The places that [`solve`](Self::solve) moves. The other equations follow from theirs, if they hold at all.
    pub is_determined: Vec<bool>,
    pub disjoint: Vec<usize>,
    /// For each of those, its regression on the strong columns in their units.
    pub multipliers: Vec<f64>,
    pub strong: Vec<usize>,
    pub cholesky: Cholesky,
    /// An estimate of S's least eigenvalue, in those units.
    pub least: f64,
    pub weak: Vec<Weak>,
    /// A combination of all the null directions that move some column with any curvature.
    pub null: Option<Vec<f64>>,
    pub nullity: Nullity,
    /// The places that were asked for and have no curvature.
    pub flat: Vec<usize>,
    /// The mean of ℓ″.
    pub curvature: f64,
}

/// Numbers near 1 in size, among which no relation with small integers holds.
pub fn generic(place: usize) -> f64 {
    let turn = (2.4 * (place as f64 + 1.0).powi(2)).sin();
    turn + 0.5_f64.copysign(turn)
}

impl Factor {
    /// Finds the disjoint and the strong places, whose pivots stay above `threshold`.
    pub fn new(gram: Gram, is_active: &[bool], threshold: f64, curvature: f64) -> Self {
        let (order, mut units) = (gram.dense.len(), vec![0.0; is_active.len()]);
        let borders = || gram.disjoint.iter().copied().zip(gram.borders.chunks_exact(order + 1));
        let diagonal = gram.dense.iter().copied().zip(gram.matrix.iter().step_by(order + 1));
        for (place, &entry) in diagonal.chain(borders().map(|(place, border)| (place, &border[order]))) {
            units[place] = if is_active[place] && entry.is_normal() { entry.sqrt() } else { 0.0 };
        }
        let candidates: Vec<usize> = (0..order).filter(|&a| units[gram.dense[a]] > 0.0).collect();
        let inverses: Vec<f64> = candidates.iter().map(|&a| units[gram.dense[a]].recip()).collect();
        let scaled = |row: &[f64], unit: f64, out: &mut Vec<f64>| {
            out.extend(candidates.iter().zip(&inverses).map(|(&b, inverse)| row[b] * inverse * unit));
        };
        let (count, mut schur, mut shared, mut disjoint) = (candidates.len(), Vec::new(), Vec::new(), Vec::new());
        candidates
            .iter()
            .zip(&inverses)
            .for_each(|(&a, &inverse)| scaled(&gram.matrix[a * order..], inverse, &mut schur));
        for (place, border) in borders().filter(|&(place, _)| units[place] > 0.0) {
            scaled(border, units[place].recip(), &mut shared);
            disjoint.push(place);
        }
        drop(gram.matrix);
        let across = MatRef::from_row_major_slice(&shared, disjoint.len(), count);
        let rest = MatMut::from_row_major_slice_mut(&mut schur, count, count);
        matmul(rest, Accum::Add, across.transpose(), across, -1.0, Par::Seq);

        let (chosen, cholesky, least) = strong_part(&schur, threshold);
        let strong: Vec<usize> = chosen.iter().map(|&c| gram.dense[candidates[c]]).collect();
        let regression = |(l, &place): (usize, &usize)| {
            let (row, unit) = (&shared[l * count..], units[place]);
            chosen.iter().map(move |&c| row[c] / unit)
        };
        let multipliers = disjoint.iter().enumerate().flat_map(regression).collect();
        let mut is_determined = vec![false; units.len()];
        strong.iter().chain(&disjoint).for_each(|&place| is_determined[place] = true);
        let flat = (0..units.len()).filter(|&place| is_active[place] && units[place] == 0.0).collect();
        let (weak, null, nullity) = (Vec::new(), None, Nullity::Exact);
        Self {
            units,
            is_determined,
            disjoint,
            multipliers,
            strong,
            cholesky,
            least,
            weak,
            null,
            nullity,
            flat,
            curvature,
        }
    }

    /// The places with curvature that are not determined.
    pub fn dependent(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.units.len()).filter(|&place| self.units[place] > 0.0 && !self.is_determined[place])
    }

    /// Whether some places are undetermined, and the rows have not been asked why.
    pub fn is_unexamined(&self) -> bool {
        self.null.is_none() && self.dependent().next().is_some()
    }

    /// Whether the Gram matrix alone told all the columns apart.
    pub fn is_regular(&self) -> bool {
        self.weak.is_empty() && self.flat.is_empty() && self.dependent().next().is_none()
    }

    /// H⁻¹v.
    pub fn solve(&self, v: &[f64]) -> Vec<f64> {
        let mut strong: Vec<f64> = self.strong.iter().map(|&place| v[place] / self.units[place]).collect();
        let width = strong.len();
        let rows =
            || self.disjoint.iter().enumerate().map(|(l, &place)| (place, &self.multipliers[l * width..][..width]));
        rows().for_each(|(place, row)| add_scaled(&mut strong, -v[place], row));
        self.cholesky.solve(&mut strong);
        let mut out = vec![0.0; v.len()];
        rows().for_each(|(place, row)| out[place] = v[place] / self.units[place].powi(2) - dot(row, &strong));
        self.strong.iter().zip(&strong).for_each(|(&place, entry)| out[place] = entry / self.units[place]);
        self.weak.iter().for_each(|weak| add_scaled(&mut out, dot(&weak.direction, v) / weak.square, &weak.direction));
        out
    }

    /// The root of vᵀH⁻¹v.
    pub fn dual_norm(&self, v: &[f64]) -> f64 {
        dot(v, &self.solve(v)).abs().sqrt()
    }
}

/// The rows of a matrix with at most a unit diagonal that are clearly independent, their factor, and its least eigenvalue.
fn strong_part(matrix: &[f64], mut threshold: f64) -> (Vec<usize>, Cholesky, f64) {
    let order = matrix.len().isqrt();
    let mut cholesky = Cholesky::new(order);
    if cholesky.factor(matrix) {
        let least = least_eigenvalue(&cholesky, order);
        if least >= threshold {
            return ((0..order).collect(), cholesky, least);
        }
    }
    let (mut work, mut places, mut inverse) = (matrix.to_vec(), vec![0_usize; order], vec![0_usize; order]);
    work.iter_mut().step_by(order + 1).for_each(|entry| *entry = entry.max(0.0));
    let mut stack = MemBuffer::new(cholesky_in_place_scratch::<usize, f64>(order, Par::Seq, Default::default()));
    let view = MatMut::from_column_major_slice_mut(&mut work, order, order);
    let outcome =
        cholesky_in_place(view, &mut places, &mut inverse, Par::Seq, MemStack::new(&mut stack), Default::default());
    let rank = outcome.map_or(0, |(found, _)| found.rank);
    // Pivots may all be large though an eigenvalue is not, so the threshold rises until that is safe too.
    let safe = 0.1 * threshold;
    loop {
        let count = (0..rank).take_while(|&at| work[at * (order + 1)].powi(2) >= threshold).count();
        let mut chosen = places[..count].to_vec();
        chosen.sort_unstable();
        let part: Vec<f64> = chosen.iter().flat_map(|&a| chosen.iter().map(move |&b| matrix[a * order + b])).collect();
        let least = if cholesky.factor(&part) { least_eigenvalue(&cholesky, count) } else { 0.0 };
        if least >= safe || count == 0 {
            return (chosen, cholesky, least);
        }
        threshold *= 10.0;
    }
}

fn least_eigenvalue(cholesky: &Cholesky, order: usize) -> f64 {
    let (mut v, mut growth): (Vec<f64>, _) = ((0..order).map(generic).collect(), 1.0);
    for _ in 0..if order > 0 { INVERSE_STEPS } else { 0 } {
        let length = norm(&v);
        scale(&mut v, length.recip());
        cholesky.solve(&mut v);
        growth = norm(&v);
    }
    growth.recip()
}
