//! Builds a [`Factor`] from the rows.
//!
//! A Gram matrix squares the distance between two columns, and so cannot tell a distance of 1e-8 from none. Each
//! direction that it loses is therefore multiplied with the rows in twice the precision, and made orthogonal to the
//! others until what is left of it can be measured.

use super::factor::{Factor, Gram, Nullity, Weak, generic};
use super::metric::assemble;
use super::precise::Sum;
use super::{Direction, Evaluator, Request, Weighting};
use crate::UserError;
use crate::operator::Matrix;
use crate::vector::{all_finite, dot};

/// The least eigenvalue that is left to the Gram matrix: enough for nine digits if the rows are cheap to read again, and
/// otherwise for a proof.
const STRONG_IF_CHEAP: f64 = 1e-7;
const STRONG: f64 = 1e-10;
const CHEAP_PRODUCTS: f64 = 1e8;
/// The root mean square move of the margins along a direction, as a share of its terms: none but for the rounding of
/// twice the precision; what the rounding of the features causes; and the least along which a step can be computed.
const EXACT: f64 = 1e-25;
const ROUNDED: f64 = 2.0 * f64::EPSILON;
const RESOLVED: f64 = 1e-13;
/// A direction is orthogonal to the others once this share of its square is all that they could still take.
const ORTHOGONAL: f64 = 1e-12;
const MOST_REFINEMENTS: usize = 12;
/// The search for weak directions ends after this many products with an entry of the features.
const MOST_PRODUCTS: f64 = 2e8;
const FEWEST_WEAK: usize = 8;
/// A χ² of one degree that noise hardly ever reaches, and a gain, in squared margins, that is nothing in any case.
const SIGNIFICANT: f64 = 30.0;
const NEGLIGIBLE: f64 = 1e-20;
/// Fewer disjoint columns than this are cheaper in the dense part.
const FEWEST_DISJOINT: usize = 256;

/// Columns by the part of a [`Gram`] that holds them.
pub struct Layout {
    dense: Vec<usize>,
    disjoint: Vec<usize>,
}

/// What is left of a direction once it is orthogonal to those of a factor.
pub struct Remainder {
    pub direction: Vec<f64>,
    /// Hn, nᵀHn and the loss's slope along n.
    product: Vec<f64>,
    square: f64,
    slope: f64,
    /// The root of the square as a share of the terms, in the shifted columns and in the given ones.
    share: f64,
    share_of_given: f64,
}

/// The columns that have fewer entries than any other in each of their rows. No two of them share a row.
fn disjoint_columns(matrix: &Matrix, shift: &[f64]) -> Vec<bool> {
    let (mut counts, mut owners) = (vec![0_usize; matrix.columns()], vec![(usize::MAX, 0); matrix.rows()]);
    matrix.for_each_entry(|_, j, a| counts[j] += usize::from(a != 0.0));
    matrix.for_each_entry(|i, j, a| {
        if a != 0.0 && shift[j] == 0.0 {
            owners[i] = owners[i].min((counts[j], j));
        }
    });
    owners.iter().filter(|owner| owner.0 < usize::MAX).for_each(|owner| counts[owner.1] -= 1);
    counts.iter().zip(shift).map(|(&left, &shift)| left == 0 && shift == 0.0).collect()
}

impl Evaluator<'_> {
    /// Whether each place in a metric is an intercept, or belongs to a column that varies and has no penalty.
    pub(super) fn unpenalised(&self) -> Vec<bool> {
        let profile = &*self.profile;
        let class = (0..profile.columns).map(|j| profile.spread[j] > 0.0 && self.penalty.term(j).is_zero());
        class.chain([profile.intercept]).collect::<Vec<_>>().repeat(profile.outputs)
    }

    /// How the Hessian on these places is held; `None` if it is too large.
    pub(super) fn split(&self, is_active: &[bool], may_border: bool) -> Option<Layout> {
        let profile = &*self.profile;
        let is_used = |&j: &usize| is_active.iter().skip(j).step_by(profile.block_size()).any(|&is| is);
        let used: Vec<usize> = (0..profile.columns).filter(is_used).collect();
        let is_large = profile.summary.is_sparse && profile.outputs == 1 && used.len() >= FEWEST_DISJOINT;
        if let Some((data, _)) = self.rows.local().filter(|_| may_border && is_large) {
            let is_disjoint = self.disjoint.get_or_init(|| disjoint_columns(&data.matrix, &profile.shift));
            let (disjoint, dense): (Vec<_>, Vec<_>) = used.iter().partition(|&&j| is_disjoint[j]);
            if disjoint.len() >= FEWEST_DISJOINT.max(dense.len() / 2)
                && self.costs.fits_exact(dense.len(), disjoint.len())
            {
                return Some(Layout { dense, disjoint });
            }
        }
        // Nearly all the columns cost less than a copy of them.
        let is_all = 4 * used.len() >= 3 * profile.columns && self.costs.fits_exact(profile.columns, 0);
        let dense = if is_all { (0..profile.columns).collect() } else { used };
        self.costs.fits_exact(dense.len(), 0).then_some(Layout { dense, disjoint: Vec::new() })
    }

    /// The mean over the rows, without the penalty.
    pub(super) fn gram(&mut self, x: &[f64], layout: &Layout, weighting: &Weighting) -> Result<Gram, UserError> {
        let (profile, size) = (self.profile.clone(), layout.dense.len() + 1);
        let is_known = size == profile.block_size() && matches!(weighting, Weighting::Exact | Weighting::Information);
        let mut blocks = match self.blocks.as_ref().filter(|_| is_known) {
            Some(blocks) => blocks.clone(),
            None => {
                let (dense, disjoint, shift) = (layout.dense.clone(), layout.disjoint.clone(), (&profile.shift).into());
                self.work.nhev += 1;
                self.ask(x, &Request::Gram { dense, disjoint, shift, weighting: weighting.clone() })?.0
            }
        };
        let borders = blocks.split_off(blocks.len() - layout.disjoint.len() * (size + 1));
        let matrix = if profile.outputs > 1 { assemble(&blocks, profile.outputs, size) } else { blocks };
        let class = |k: usize| {
            let first = k * profile.block_size();
            layout.dense.iter().chain([&profile.columns]).map(move |j| first + j)
        };
        Ok(Gram {
            dense: (0..profile.outputs).flat_map(class).collect(),
            matrix,
            disjoint: layout.disjoint.clone(),
            borders,
        })
    }

    /// The l2 of a place in a metric.
    fn ridge_at(&self, place: usize) -> f64 {
        let j = place % self.profile.block_size();
        if j < self.profile.columns { self.penalty.term(j).l2 } else { 0.0 }
    }

    /// The Hessian on the active places; `None` if it is not finite.
    pub(super) fn factor(
        &mut self,
        x: &[f64],
        is_active: &[bool],
        layout: &Layout,
        weighting: &Weighting,
    ) -> Result<Option<Factor>, UserError> {
        let Some(mut factor) = self.strong_factor(x, is_active, layout, weighting)? else { return Ok(None) };
        self.resolve(x, &mut factor, weighting)?;
        Ok(Some(factor))
    }

    /// The work of a pass in twice the precision.
    fn products(&self) -> f64 {
        (self.profile.summary.entries + self.profile.summary.rows as f64) * self.profile.outputs as f64
    }

    /// The same from the Gram matrix alone, which leaves the places that it cannot tell apart undetermined.
    pub(super) fn strong_factor(
        &mut self,
        x: &[f64],
        is_active: &[bool],
        layout: &Layout,
        weighting: &Weighting,
    ) -> Result<Option<Factor>, UserError> {
        let (mut gram, profile) = (self.gram(x, layout, weighting)?, self.profile.clone());
        if !(all_finite(&gram.matrix) && all_finite(&gram.borders)) {
            return Ok(None);
        }
        let (order, size, mut curvature) = (gram.dense.len(), profile.block_size(), 0.0);
        for (entry, &place) in gram.matrix.iter_mut().step_by(order + 1).zip(&gram.dense) {
            curvature += if place % size == profile.columns { *entry / profile.outputs as f64 } else { 0.0 };
            *entry += self.ridge_at(place);
        }
        let borders = gram.borders.chunks_exact_mut(order + 1).zip(&gram.disjoint);
        borders.for_each(|(border, &place)| border[order] += self.ridge_at(place));
        // What all classes of a softmax have in common changes nothing, so the last one need not move.
        let mut is_active = is_active.to_vec();
        for j in (0..size).filter(|&j| profile.outputs > 1 && self.ridge_at(j) == 0.0) {
            is_active[(profile.outputs - 1) * size + j] &= !is_active.iter().skip(j).step_by(size).all(|&is| is);
        }
        let threshold = if self.products() * order as f64 <= CHEAP_PRODUCTS { STRONG_IF_CHEAP } else { STRONG };
        Ok(Some(Factor::new(gram, &is_active, threshold, curvature)))
    }

    /// Adds the weak directions, one at a time, until a combination of all that remain is null.
    pub(super) fn resolve(&mut self, x: &[f64], factor: &mut Factor, weighting: &Weighting) -> Result<(), UserError> {
        let most = FEWEST_WEAK.max((MOST_PRODUCTS / self.products()) as usize);
        loop {
            let dependent: Vec<usize> = factor.dependent().collect();
            let along = |places: &[usize]| {
                let mut direction = vec![0.0; factor.units.len()];
                places.iter().for_each(|&place| direction[place] = generic(place) / factor.units[place]);
                direction
            };
            if dependent.is_empty() {
                return Ok(());
            }
            let mut left = self.remainder(x, factor, weighting, along(&dependent))?;
            let pull = |&place: &usize| (left.product[place] / factor.units[place]).abs();
            let steepest = dependent.iter().copied().max_by(|a, b| pull(a).total_cmp(&pull(b))).unwrap_or(0);
            let nullity = match left {
                Remainder { share, .. } if share <= EXACT => Nullity::Exact,
                Remainder { share_of_given, .. } if share_of_given <= ROUNDED && !self.is_followed(&left, factor) => {
                    Nullity::Rounded
                }
                _ => Nullity::Unresolved,
            };
            if nullity == Nullity::Unresolved && dependent.len() > 1 {
                left = self.remainder(x, factor, weighting, along(&[steepest]))?;
            }
            if nullity != Nullity::Unresolved
                || left.share < RESOLVED
                || left.share.is_nan()
                || factor.weak.len() >= most
            {
                (factor.nullity, factor.null) = (nullity, Some(left.direction));
                return Ok(());
            }
            factor.is_determined[steepest] = true;
            factor.weak.push(Weak { direction: left.direction, square: left.square });
        }
    }

    /// Whether the target follows a direction more closely than noise would.
    fn is_followed(&self, left: &Remainder, factor: &Factor) -> bool {
        let gain = left.slope * left.slope / left.square / factor.curvature;
        let by_chance = self.mean_square_slope / factor.curvature.powi(2) / self.profile.summary.rows as f64;
        gain > SIGNIFICANT * by_chance && gain > NEGLIGIBLE * self.profile.margin_scale().powi(2)
    }

    /// The weighted root mean square of a place's column as it is given, times that of the curvature.
    pub(super) fn given_unit(&self, factor: &Factor, place: usize) -> f64 {
        let shift = self.profile.shift.get(place % self.profile.block_size()).unwrap_or(&0.0);
        factor.units[place].hypot(shift * factor.curvature.sqrt())
    }

    /// Takes from a direction all that the factor's directions can account for. Its undetermined entries stay.
    pub(super) fn remainder(
        &mut self,
        x: &[f64],
        factor: &Factor,
        weighting: &Weighting,
        mut direction: Vec<f64>,
    ) -> Result<Remainder, UserError> {
        let (mut low, mut size, mut refinements) = (vec![0.0; direction.len()], 0.0_f64, 0);
        loop {
            let request = Request::Combination {
                direction: Direction { values: direction.clone(), shift: self.profile.shift.clone() },
                low: Some(low.clone()),
                weighting: weighting.clone(),
            };
            let (mut product, sums) = self.ask(x, &request)?;
            let [mut square, slope] = sums.map(|sum| sum / self.profile.weight);
            self.work.nhev += 1;
            let (mut shifted, mut given) = (0.0, 0.0);
            for (place, &entry) in direction.iter().enumerate().filter(|(_, entry)| **entry != 0.0) {
                product[place] += self.ridge_at(place) * entry;
                square += self.ridge_at(place) * entry * entry;
                shifted += (entry * factor.units[place]).powi(2);
                given += (entry * self.given_unit(factor, place)).powi(2);
            }
            size = size.max(shifted.sqrt()).max(f64::MIN_POSITIVE);
            let (share, correction) = (square.sqrt() / size, factor.solve(&product));
            if share <= EXACT || dot(&correction, &product) <= ORTHOGONAL * square || refinements == MOST_REFINEMENTS {
                return Ok(Remainder {
                    direction,
                    product,
                    square,
                    slope,
                    share,
                    share_of_given: (square / given).sqrt(),
                });
            }
            for ((high, low), correction) in direction.iter_mut().zip(&mut low).zip(correction) {
                let mut entry = Sum::new(*high, *low);
                entry.add(-correction);
                (*high, *low) = entry.parts();
            }
            refinements += 1;
        }
    }
}
