//! The derivatives of f and c that are not given, by differences at points which they share.
//!
//! f and c often come from one simulation, so a step is fitted to all of them at once: it narrows where any of them
//! bends sharply, and widens where none of them changes. f is never called outside the bounds or the kept rows.

use serde::{Deserialize, Serialize};

use super::sides::inside_kept_rows;
use super::site::Site;
use crate::numeric::stencil::{Changes, Stencil, exact_step};
use crate::sparse::SparseMatrix;
use crate::vector::{add_scaled, all_finite, max_abs};
use crate::{Halt, Problem};

/// A change is resolved if it is this many times the noise.
const RESOLVED: f64 = 1e3;
/// A second difference above this share of a function's size means that the step is too wide for its formula.
const LARGE_SECOND_DIFFERENCE: f64 = 1e-6;
/// A function is straight enough if its second difference is this share of its first, or of one that is too sharp.
const STRAIGHT: f64 = 1e-3;
const MOST_NARROWING: f64 = 1e-3;
/// A corner is left by this many steps, so that one more stays inside.
const CORNER_STEPS: f64 = 4.0;
/// The factor by which a step widens or narrows when nothing says how far, and the most times that it is changed.
const RESCALING: f64 = 100.0;
const MOST_ATTEMPTS: usize = 6;
/// Slopes within this factor of each other belong to the same scale.
const SAME_SCALE: f64 = 4.0;

#[derive(Clone, Serialize, Deserialize)]
pub struct Differences {
    /// Whether differences are central from now on. The first ones always are, to fit the steps.
    is_central: bool,
    is_fitted: bool,
    is_needed: bool,
    /// The relative noise of the functions.
    noise: f64,
    /// Each variable's step, as a multiple of the one that its size suggests.
    factors: Vec<f64>,
    /// The largest magnitude that each differenced function has had: a small value may be a difference of such terms.
    magnitudes: Vec<f64>,
}

/// The functions that lack derivatives, around one point.
struct Probe<'a> {
    site: &'a Site,
    rows: &'a [usize],
    wants_f: bool,
    is_wanted: Vec<bool>,
    /// The point that is displaced, and the values of the rows and then of f there.
    x: Vec<f64>,
    base: Vec<f64>,
}

/// First and second differences along one variable. The second are empty for a one-sided difference.
struct Parabolas {
    slopes: Vec<f64>,
    second_differences: Vec<f64>,
}

impl Parabolas {
    /// Whether it was worth narrowing the step by this factor. It was not if the functions bend as much for their
    /// slope as before, as x·log x does at 0, or if they no longer change at all.
    fn improves_on(&self, wider: &Self, narrowing: f64) -> bool {
        let [slope, wider_slope, second_difference, wider_second_difference] =
            [&self.slopes, &wider.slopes, &self.second_differences, &wider.second_differences]
                .map(|part| max_abs(part));
        let is_same_scale = slope < SAME_SCALE * wider_slope && wider_slope < SAME_SCALE * slope;
        slope.max(second_difference) > 0.0
            && !(is_same_scale && second_difference > narrowing.powf(1.5) * wider_second_difference)
    }
}

impl Probe<'_> {
    /// The values at `self.x`; `None` where one is undefined or may not be taken.
    fn values(&self, problem: &mut Problem) -> Result<Option<Vec<f64>>, Halt> {
        problem.poll()?;
        let mut all = self.site.values.clone();
        problem.constraints.update(&self.x, &mut all, |i| self.is_wanted[i])?;
        let mut values: Vec<f64> = self.rows.iter().map(|&i| all[i]).collect();
        if self.wants_f {
            let is_admitted = problem.constraints.admits(&all);
            values.push(if is_admitted { problem.value(&self.x)? - problem.penalty(&self.x) } else { f64::NAN });
        }
        Ok(all_finite(&values).then_some(values))
    }

    fn changes(&mut self, problem: &mut Problem, j: usize, t: f64) -> Result<Option<Vec<f64>>, Halt> {
        let ((lower, upper), x) = (problem.domain().bounds(j), self.x[j]);
        if !(lower..=upper).contains(&(x + t)) {
            return Ok(None);
        }
        self.x[j] = x + t;
        let mut changes = self.values(problem)?;
        self.x[j] = x;
        changes.iter_mut().for_each(|changes| add_scaled(changes, -1.0, &self.base));
        Ok(changes)
    }

    /// Takes whichever side is defined, and both if `is_central` and they are.
    fn parabolas(
        &mut self,
        problem: &mut Problem,
        j: usize,
        h: f64,
        is_central: bool,
    ) -> Result<Option<Parabolas>, Halt> {
        let found = Stencil::explore(h, is_central, |t| self.changes(problem, j, t))?;
        Ok(found.map(|Changes { stencil, near, far }| {
            let pairs = near.iter().zip(&far);
            let slopes = match is_central {
                true => pairs.clone().map(|(&near, &far)| stencil.slope(near, far)).collect(),
                false => near.iter().map(|near| near / stencil.near).collect(),
            };
            let second_differences = pairs.map(|(&near, &far)| stencil.second_difference(near, far)).collect();
            Parabolas { slopes, second_differences }
        }))
    }
}

impl Differences {
    pub fn new(n: usize, is_central: bool) -> Self {
        let (factors, magnitudes) = (vec![1.0; n], Vec::new());
        Self { is_central, is_fitted: false, is_needed: false, noise: f64::EPSILON, factors, magnitudes }
    }

    /// Whether any derivative comes from differences.
    pub fn are_needed(&self) -> bool {
        self.is_needed
    }

    /// The relative error of a derivative.
    pub fn precision(&self) -> f64 {
        if self.is_needed { self.noise.powf(if self.is_central { 2.0 / 3.0 } else { 0.5 }) } else { f64::EPSILON }
    }

    /// The same differences, one-sided.
    pub fn rough(&self) -> Self {
        Self { is_central: false, ..self.clone() }
    }

    /// Makes the differences central, with steps that are fitted anew. False if there are none, or they are central.
    pub fn sharpen(&mut self) -> bool {
        if self.is_central || !self.is_needed {
            return false;
        }
        self.is_central = true;
        self.factors.iter_mut().for_each(|factor| *factor = factor.max(1.0));
        true
    }

    /// Widens the steps to suit functions with this relative noise.
    pub fn allow_for(&mut self, noise: f64) {
        self.noise = self.noise.max(noise);
    }

    /// Completes the Jacobian of a site, and its gradient if `wants_f`. False if a derivative is not finite.
    pub fn complete(
        &mut self,
        problem: &mut Problem,
        site: &mut Site,
        sizes: &[f64],
        wants_f: bool,
    ) -> Result<bool, Halt> {
        let given = problem.constraints.jacobian(&site.x)?;
        site.jacobian = given.matrix;
        self.is_needed = wants_f || !given.missing.is_empty();
        if !self.is_needed {
            return Ok(all_finite(site.jacobian.values()));
        }
        let is_kept = |i: usize| wants_f && problem.constraints.rows[i].is_kept;
        let mut is_wanted: Vec<bool> = (0..site.values.len()).map(is_kept).collect();
        given.missing.iter().for_each(|&i| is_wanted[i] = true);
        let mut base: Vec<f64> = given.missing.iter().map(|&i| site.values[i]).collect();
        base.extend(wants_f.then(|| site.fun - problem.penalty(&site.x)));
        self.magnitudes.resize(base.len(), 0.0);
        self.magnitudes.iter_mut().zip(&base).for_each(|(largest, value)| *largest = largest.max(value.abs()));
        let mut probe = Probe { site, rows: &given.missing, wants_f, is_wanted, x: site.x.clone(), base };
        let (mut columns, mut grad) = (SparseMatrix::zeros(0, site.values.len()), site.grad.clone());
        for (j, &size) in sizes.iter().enumerate() {
            let mut slopes = self.slopes(problem, &mut probe, j, size)?;
            if slopes.is_none() && wants_f {
                slopes = self.slopes_in_corner(problem, &mut probe, j, sizes)?;
            }
            let Some(slopes) = slopes else { return Ok(false) };
            columns.push_row(given.missing.iter().copied().zip(slopes.iter().copied()).filter(|entry| entry.1 != 0.0));
            if wants_f {
                grad[j] = slopes[given.missing.len()];
            }
        }
        self.is_fitted = true;
        (site.grad, site.jacobian) = (grad, site.jacobian.plus(1.0, &columns.transposed()));
        Ok(all_finite(site.jacobian.values()))
    }

    /// The derivatives along variable j, with a step that is fitted on the way.
    fn slopes(
        &mut self,
        problem: &mut Problem,
        probe: &mut Probe,
        j: usize,
        size: f64,
    ) -> Result<Option<Vec<f64>>, Halt> {
        let ((lower, upper), x) = (problem.domain().bounds(j), probe.x[j]);
        if lower == upper {
            return Ok(Some(vec![0.0; probe.base.len()]));
        }
        let is_central = self.is_central || !self.is_fitted;
        let usual = size * if is_central { self.noise.cbrt() } else { self.noise.sqrt() };
        let (narrowest, widest) = (RESOLVED * f64::EPSILON * x.abs(), 0.25 * (upper - lower));
        let (mut factor, mut last_change, mut slopes) = (self.factors[j], 1.0, None::<Parabolas>);
        for _ in 0..MOST_ATTEMPTS {
            let h = exact_step(x, (factor * usual).max(narrowest).min(widest));
            let parabolas = probe.parabolas(problem, j, h, is_central)?;
            let change =
                parabolas.as_ref().map_or(RESCALING.recip(), |parabolas| self.rescaling(parabolas, &probe.base, h));
            if let Some(parabolas) = parabolas {
                if last_change < 1.0 && slopes.as_ref().is_some_and(|wider| !parabolas.improves_on(wider, last_change))
                {
                    break;
                }
                // A variable that changes nothing at any step keeps the usual one.
                if change <= 1.0 || parabolas.slopes.iter().any(|&slope| slope != 0.0) {
                    self.factors[j] = factor;
                }
                slopes = Some(parabolas);
            } else if probe.wants_f && slopes.is_none() && problem.constraints.rows.iter().any(|row| row.is_kept) {
                break;
            }
            let is_at_limit = if change > 1.0 { factor * usual >= widest } else { factor * usual <= narrowest };
            if change == 1.0 || is_at_limit || (change - 1.0) * (last_change - 1.0) < 0.0 {
                break;
            }
            (factor, last_change) = (factor * change, change);
        }
        Ok(slopes.map(|parabolas| parabolas.slopes))
    }

    /// The factor by which the step h should change.
    fn rescaling(&self, parabolas: &Parabolas, base: &[f64], h: f64) -> f64 {
        if parabolas.second_differences.is_empty() {
            return 1.0;
        }
        let (mut is_resolved, mut sharpness) = (false, 0.0f64);
        for (((slope, second_difference), value), magnitude) in
            parabolas.slopes.iter().zip(&parabolas.second_differences).zip(base).zip(&self.magnitudes)
        {
            is_resolved |= (slope * h).abs().max(second_difference.abs()) > RESOLVED * self.noise * value.abs();
            let allowed = LARGE_SECOND_DIFFERENCE.max(RESOLVED * self.noise) * magnitude;
            if *magnitude > 0.0 && second_difference.abs() > STRAIGHT * (slope * h).abs() {
                sharpness = sharpness.max(second_difference.abs() / allowed);
            }
        }
        match sharpness {
            _ if !is_resolved => RESCALING,
            sharpness if sharpness > 1.0 => (STRAIGHT / sharpness).sqrt().max(MOST_NARROWING),
            _ => 1.0,
        }
    }

    /// Where kept rows block variable j both ways, its differences are taken from a point slightly inside them.
    fn slopes_in_corner(
        &mut self,
        problem: &mut Problem,
        probe: &mut Probe,
        j: usize,
        sizes: &[f64],
    ) -> Result<Option<Vec<f64>>, Halt> {
        let h = self.factors[j] * self.noise.sqrt();
        if !problem.constraints.rows.iter().any(|row| row.is_kept) {
            return Ok(None);
        }
        if probe.x == probe.site.x {
            let mut corner = probe.site.clone();
            if !Self::new(sizes.len(), false).complete(problem, &mut corner, sizes, false)? {
                return Ok(None);
            }
            let Some(inside) = inside_kept_rows(problem, &corner, sizes, CORNER_STEPS * h)? else {
                return Ok(None);
            };
            probe.x = inside;
            let Some(base) = probe.values(problem)? else { return Ok(None) };
            probe.base = base;
        }
        let h = exact_step(probe.x[j], h * sizes[j]);
        Ok(probe.parabolas(problem, j, h, false)?.map(|parabolas| parabolas.slopes))
    }
}
