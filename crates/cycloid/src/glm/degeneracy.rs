//! What is wrong with a regression that has no penalty: separated classes, or collinear columns.

use super::request::Selection;
use super::{Evaluator, Loss, Profile, Request, Shape};
use crate::linalg::Cholesky;
use crate::objective::{Review, Verdict};
use crate::vector::{add_scaled, dot, max_abs};
use crate::{Reason, UserError};

/// Eigenvalues of a matrix with a unit diagonal count as zero below this.
const NULL: f64 = 1e-12;
/// A column takes part in a direction if its entry is this share of the largest.
const PART: f64 = 1e-4;
/// A row whose prediction is this close to a probability of 0 or 1, or to a rate of 0, is saturated.
const SATURATED: f64 = 1e-5;
/// Above this mean loss it is not worth asking whether every row is classified rightly.
const SMALL_LOSS: f64 = 0.05;
/// How often the search for a separating direction may hold more coefficients at 0.
const MOST_HOLDINGS: usize = 8;

/// The null space of a positive semidefinite matrix.
pub struct NullSpace {
    /// The factor of the scaled matrix with a ridge, and the scale: the size of each variable's unit.
    factor: Cholesky,
    pub units: Vec<f64>,
}

impl NullSpace {
    /// `None` if the matrix is not finite.
    pub fn new(matrix: &[f64], units: Vec<f64>) -> Option<Self> {
        let order = units.len();
        let entry = |(at, h): (usize, &f64)| {
            let (i, j) = (at / order, at % order);
            h / units[i] / units[j] + if i == j { NULL } else { 0.0 }
        };
        let mut factor = Cholesky::new(order);
        factor.factor(&matrix.iter().enumerate().map(entry).collect::<Vec<_>>()).then_some(Self { factor, units })
    }

    /// In the units that give the matrix a unit diagonal.
    pub fn of(matrix: &[f64]) -> Option<Self> {
        Self::new(matrix, matrix.iter().step_by(matrix.len().isqrt() + 1).map(|h| h.sqrt()).collect())
    }

    /// Projects a vector in scaled units, by powers of ε(H + εI)⁻¹.
    fn project(&self, v: &mut [f64]) {
        for _ in 0..3 {
            self.factor.solve(v);
            v.iter_mut().for_each(|v| *v *= NULL);
        }
    }

    /// vᵀH⁻¹v for a vector in scaled units; NaN unless it is orthogonal to the null space.
    pub fn inverse_square(&self, v: &[f64]) -> f64 {
        let mut solved = v.to_vec();
        self.factor.solve(&mut solved);
        // The second term undoes the ridge to first order, and is as large as the first along a null vector.
        let (ridged, correction) = (dot(v, &solved), NULL * dot(&solved, &solved));
        if correction < 0.05 * ridged { ridged + correction } else { f64::NAN }
    }

    pub fn dimension(&self) -> usize {
        self.factor.pivots().filter(|&pivot| pivot < 1e3 * NULL).count()
    }

    /// Whether each variable takes part in some null vector.
    pub fn involved(&self) -> Vec<bool> {
        let mut generic: Vec<f64> = (0..self.units.len()).map(|j| 1.5 + (2.4 * (j * j) as f64).sin()).collect();
        self.project(&mut generic);
        generic.iter().map(|entry| entry.abs() > PART).collect()
    }
}

impl Profile {
    /// Without a penalty, softmax can make any coefficients positive by adding to those of all classes.
    fn has_binding_signs(&self) -> bool {
        self.positive && self.loss != Loss::Softmax
    }

    /// The columns that vary and have one of these places in a metric.
    fn columns_at(&self, is_chosen: &[bool]) -> Vec<usize> {
        let is_named = |&j: &usize| is_chosen.iter().skip(j).step_by(self.block_size()).any(|&is| is);
        (0..self.columns).filter(|&j| self.spread[j] > 0.0).filter(is_named).collect()
    }
}

impl Evaluator<'_> {
    pub(super) fn diagnose(&mut self, run: &Review) -> Result<Option<Verdict>, UserError> {
        let is_final = matches!(run.ending, Some(Reason::Converged | Reason::Stalled));
        if run.ending.is_some() && !is_final {
            return Ok(None);
        }
        let is_settled = self.is_settled.take();
        let collinear = if is_final { self.collinear_columns() } else { Vec::new() };
        let verdict = |reason, message, warning| Ok(Some(Verdict { reason, message, choice: None, warning }));
        if self.profile.loss != Loss::Linear {
            let may_be_perfect = self.profile.loss.is_classifier() && run.fun < SMALL_LOSS;
            if may_be_perfect && (is_final || run.k.is_multiple_of(4)) && self.recedes(run.x)? {
                let mut direction = vec![0.0; self.profile.outputs * self.profile.block_size()];
                self.profile.shift_point(run.x, &mut direction);
                direction.iter_mut().zip(self.units()).for_each(|(entry, unit)| *entry *= unit);
                return verdict(Reason::NoMinimiser, self.describe_separation(&direction, "all"), None);
            }
            let is_suspect = is_settled == Some(false) || (is_final && (is_settled.is_none() || !collinear.is_empty()));
            if let Some(direction) = if is_suspect { self.separating_direction(run.x)? } else { None } {
                return verdict(Reason::NoMinimiser, self.describe_separation(&direction, "some"), None);
            }
        }
        let (Some(reason), false) = (run.ending, collinear.is_empty()) else { return Ok(None) };
        let warning = format!(
            "{} are collinear, so other coefficients fit equally well; drop one of them, or add l2",
            self.profile.list(&collinear)
        );
        verdict(reason, String::new(), Some(warning))
    }

    /// From the first class's block of the Hessian that the certificate built.
    fn collinear_columns(&self) -> Vec<usize> {
        let (Some(exact), size) = (&self.exact, self.profile.block_size()) else { return Vec::new() };
        let rows = exact.matrix().chunks_exact(size * self.profile.outputs).take(size);
        let block: Vec<f64> = rows.flat_map(|row| &row[..size]).copied().collect();
        NullSpace::of(&block).map_or_else(Vec::new, |null| self.profile.columns_at(&null.involved()))
    }

    /// Whether f falls for ever in this direction.
    fn recedes(&mut self, direction: &[f64]) -> Result<bool, UserError> {
        let (_, [harmed, helped]) = self.ask(direction, &Request::Recession)?;
        self.work.nfev += 1;
        Ok(harmed == 0.0 && helped > 0.0)
    }

    /// The size of each of a metric's columns.
    fn units(&self) -> Vec<f64> {
        let profile = &*self.profile;
        let unit = |j: usize| (profile.spread[j] + (profile.centre[j] - profile.shift[j]).powi(2)).sqrt();
        let class = (0..profile.columns).map(unit).map(|unit| if unit > 0.0 { unit } else { 1.0 }).chain([1.0]);
        class.cycle().take(profile.outputs * profile.block_size()).collect()
    }

    /// The null space of the rows that are further than `threshold` from certainty, and of the variables that are held.
    fn null_space(&mut self, x: &[f64], threshold: f64, held: &[bool]) -> Result<Option<NullSpace>, UserError> {
        let (profile, units) = (self.profile.clone(), self.units());
        let (shape, selection) = (Shape::Coupled, Selection::Unsaturated { threshold });
        let (blocks, _) = self.ask(x, &Request::Hessian { shape, shift: (&profile.shift).into(), selection })?;
        self.work.nhev += 1;
        let mut matrix = super::metric::assemble(&blocks, &profile);
        crate::vector::scale(&mut matrix, profile.weight / profile.summary.rows as f64);
        for (at, place) in profile.places().enumerate() {
            let is_held = place.is_none_or(|i| held.get(i) == Some(&true));
            matrix[at * (units.len() + 1)] += if is_held { units[at] * units[at] } else { 0.0 };
        }
        Ok(NullSpace::new(&matrix, units))
    }

    /// The part of x that moves saturated rows alone, in a metric's variables and scaled units, if f falls along it.
    fn separating_direction(&mut self, x: &[f64]) -> Result<Option<Vec<f64>>, UserError> {
        if !self.costs.fits(Shape::Coupled) {
            return Ok(None);
        }
        let signed = if self.profile.has_binding_signs() { self.profile.coefficients() } else { 0 };
        let mut held: Vec<bool> = x[..signed].iter().map(|&w| w == 0.0).collect();
        for _ in 0..MOST_HOLDINGS {
            let Some(null) = self.null_space(x, SATURATED, &held)? else { break };
            let mut scaled = null.units.clone();
            self.profile.shift_point(x, &mut scaled);
            scaled.iter_mut().zip(&null.units).for_each(|(entry, unit)| *entry *= unit);
            null.project(&mut scaled);
            if max_abs(&scaled) < PART {
                break;
            }
            let (mut direction, mut shifted) = (x.to_vec(), scaled.clone());
            shifted.iter_mut().zip(&null.units).for_each(|(entry, unit)| *entry /= unit);
            self.profile.unshift_point(&shifted, &mut direction);
            // A positive coefficient cannot fall for ever, so the next search holds it.
            let mut holds_more = false;
            for (w, is_held) in direction.iter_mut().zip(&mut held).filter(|(w, _)| **w < 0.0) {
                holds_more |= !*is_held;
                (*w, *is_held) = (0.0, true);
            }
            if self.recedes(&direction)? {
                // Collinear columns would be named too, though they move no row at all.
                let mut idle = scaled.clone();
                self.null_space(&self.profile.start(), 0.0, &held)?.inspect(|null| null.project(&mut idle));
                add_scaled(&mut scaled, -1.0, &idle);
                return Ok(Some(scaled));
            }
            if !holds_more {
                break;
            }
        }
        Ok(None)
    }

    fn describe_separation(&self, scaled: &[f64], extent: &str) -> String {
        let least = PART * max_abs(scaled);
        let columns = self.profile.columns_at(&scaled.iter().map(|entry| entry.abs() > least).collect::<Vec<_>>());
        let (list, ending) = (self.profile.list(&columns), if columns.len() == 1 { "s" } else { "" });
        let cause = if self.profile.loss == Loss::Poisson {
            format!("{list} single{ending} out rows whose counts are all 0")
        } else {
            format!("the classes are separated: {list} predict{ending} {extent} of the rows perfectly")
        };
        format!("{cause}, so the coefficients grow without end and no best fit exists; add a penalty such as l2")
    }
}
