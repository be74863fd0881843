//! Gradients from values alone, by differences that stay inside the domain.
//!
//! The step of each variable is fitted to f, not to the variable's value: it narrows until the second difference is
//! small, and widens until the change stands clear of rounding and noise, since a difference of zero proves nothing.
//! The fit gives the variable's [curvature](super::scales), from which the next steps follow. Differences are
//! one-sided until a method needs more, and then central.

use serde::{Deserialize, Serialize};

use super::Problem;
use super::scales::{Levels, magnitude};
use crate::Halt;
use crate::numeric::stencil::{Changes, Stencil, exact_step};
use crate::objective::Certificate;

/// The narrowest step, relative to the variable's value.
pub(super) const NARROWEST: f64 = 64.0 * f64::EPSILON;
/// A one-sided difference is believed if it is this many times the noise.
const RESOLVED: f64 = 100.0;
/// The second difference may miss its target by this factor either way, where there is room above the noise.
const LATITUDE: f64 = 300.0;
/// The most that one attempt widens or narrows a step.
const WIDENING: f64 = 1e3;
const NARROWING: f64 = 1e-4;
/// A change within this many times the noise says nothing of the right step, which is at least this much wider.
const MERE_NOISE: f64 = 5.0;
const BLIND_WIDENING: f64 = 10.0;
/// The narrowest step, relative to the variable's size. Random noise would not let a fit stop before.
const FINEST: f64 = 1e-25;
/// Where f does not change, the step goes at once to this, below which no unit lies. The start may be a mere residue.
const SMALLEST_UNIT: f64 = 1e-22;
/// The widest step, in multiples of max(|x|, 1), where f does not change: a variable may be idle only for now, as b is
/// in a·exp(bt) while a = 0, and f need not be defined far away. Before a run ends the search goes to the second.
const WIDEST_IDLE: f64 = 100.0;
const WIDEST: f64 = 1e20;
/// The widest step along a curve of a simplex, a cone or a manifold, as a share of its length.
const WIDEST_CURVED: f64 = 0.1;
const MOST_ATTEMPTS: usize = 24;
/// The steps are fitted again once the size of f has changed by this factor.
const STALE: f64 = 1e4;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Differences {
    is_central: bool,
    /// Whether a variable that has never changed f is followed as far as [`WIDEST`] in the next gradient, and has been.
    is_searching: bool,
    has_searched: bool,
    /// Whether the fitted steps may lie deep in noise that was not known, so that the next fit begins from afar.
    is_misled: bool,
    /// The height of f when all steps were last fitted.
    fitted_at: Option<f64>,
    /// Whether f was the same at every point of the last gradient.
    is_blind: bool,
    /// The steps that the user chose, until they can take the method no further. 0 leaves one to be fitted.
    given: Vec<f64>,
    #[serde(skip)]
    probe: Vec<f64>,
    #[serde(skip)]
    moves: Vec<(usize, f64)>,
}

/// A curve through x along which a small move stays in the domain, and the smooth part of the objective at x.
struct Curve<'a> {
    x: &'a [f64],
    fun: f64,
    block: usize,
    /// The entry whose derivative the curve reveals.
    at: usize,
    /// Whether only that entry moves.
    is_straight: bool,
    /// The size of x along it.
    length: f64,
}

impl Curve<'_> {
    /// The step nearest to h that moves x by exactly that much.
    fn exact(&self, h: f64) -> f64 {
        if !self.is_straight {
            return h.max(NARROWEST * self.length).min(WIDEST_CURVED * self.length);
        }
        let x = self.x[self.at].abs();
        exact_step(x, h.max(NARROWEST * x).max(f64::MIN_POSITIVE))
    }
}

/// What three values at the spacing `step` say.
#[derive(Clone, Copy)]
struct Parabola {
    step: f64,
    slope: f64,
    second_difference: f64,
    /// The largest and the least change from f(x), the first as a magnitude.
    change: f64,
    least_change: f64,
}

impl Parabola {
    /// The factor by which the step should change, if it should.
    fn correction(&self, Levels { height, noise, signal }: Levels) -> Option<f64> {
        let (second, latitude) = (self.second_difference.abs(), (0.1 * signal / noise).clamp(4.0, LATITUDE));
        let to_target = (signal / second.max(noise)).sqrt();
        if second > latitude * signal {
            return Some(to_target.max(NARROWING));
        }
        // An odd function that saturates, such as tanh, has no second difference however wide the step is.
        let usual_change = signal.sqrt() * height.sqrt();
        if self.change > LATITUDE * usual_change.max(WIDENING * signal) {
            return Some((usual_change / self.change).max(NARROWING));
        }
        if self.change < MERE_NOISE * noise {
            return Some(to_target.clamp(BLIND_WIDENING, WIDENING));
        }
        (second < signal / latitude && self.change < LATITUDE * signal).then_some(to_target.min(WIDENING))
    }
}

impl Differences {
    /// The gradient at x, where the smooth part is `fun`. It lacks any component normal to the domain.
    pub(super) fn gradient(
        &mut self,
        problem: &mut Problem,
        x: &[f64],
        fun: f64,
        grad: &mut [f64],
    ) -> Result<(), Halt> {
        x.clone_into(&mut self.probe);
        problem.scales.curvature.resize(x.len(), 0.0);
        let levels = problem.levels(fun + problem.penalty(x));
        let is_fitted = self.fitted_at.is_some_and(|height| (STALE.recip()..STALE).contains(&(levels.height / height)));
        let is_one_sided = is_fitted && !self.is_central;
        self.announce(problem, x, fun, levels, is_one_sided)?;
        let (mut has_looked, mut has_seen) = (false, false);
        for block in 0..problem.region.block_count() {
            let (range, domain) = problem.region.block(block);
            let is_straight = domain.is_rectangular();
            let block_length = problem.region.set(block).curve_length(&x[range.clone()]);
            for at in range.clone() {
                grad[at] = 0.0;
                if !problem.region.set(block).has_curve(at - range.start) {
                    continue;
                }
                let length = if is_straight { magnitude(x[at], problem.x0[at]) } else { block_length };
                let curve = Curve { x, fun, block, at, is_straight, length };
                let mut slope = if is_one_sided { self.one_sided(problem, &curve, levels)? } else { None };
                if slope.is_none() {
                    slope = self.central(problem, &curve, levels)?;
                }
                (grad[at], has_looked, has_seen) = (slope.unwrap_or(0.0), true, has_seen || slope.is_some());
            }
            self.probe[range.clone()].copy_from_slice(&x[range.clone()]);
            problem.region.set(block).assemble_gradient(&mut grad[range]);
        }
        (self.is_blind, self.is_searching, self.is_misled) = (has_looked && !has_seen, false, false);
        if !is_one_sided {
            self.fitted_at = Some(levels.height);
        }
        Ok(())
    }

    /// The change of f at distance t along the curve; +∞ outside the domain.
    fn change(&mut self, problem: &mut Problem, curve: &Curve, t: f64) -> Result<f64, Halt> {
        if curve.is_straight {
            self.probe[curve.at] += t;
        } else {
            let range = problem.region.block(curve.block).0;
            let (x, at) = (&curve.x[range.clone()], curve.at - range.start);
            if !problem.region.set(curve.block).follow_curve(x, at, t, &mut self.probe[range]) {
                return Ok(f64::INFINITY);
            }
        }
        let value = problem.smooth(&self.probe, None);
        self.probe[curve.at] = curve.x[curve.at];
        Ok(Some(value? - curve.fun).filter(|change| change.is_finite()).unwrap_or(f64::INFINITY))
    }

    fn given_step(&self, curve: &Curve) -> Option<f64> {
        self.given.get(curve.at).filter(|&&step| step > 0.0).map(|&step| curve.exact(step))
    }

    fn one_sided_step(&self, problem: &Problem, curve: &Curve, levels: Levels) -> Option<f64> {
        let curvature = problem.curvature_along(curve.at)?;
        // Rounding inside f acts like a change in the last place of x.
        let blur = f64::EPSILON * curve.x[curve.at].abs() * levels.height.sqrt() * curvature.sqrt();
        Some(self.given_step(curve).unwrap_or(curve.exact(2.0 * (levels.noise + blur).sqrt() / curvature.sqrt())))
    }

    /// The step from which a fit begins.
    fn central_step(&self, problem: &Problem, curve: &Curve, levels: Levels) -> f64 {
        let known = problem.curvature_along(curve.at).map(|curvature| levels.step(curvature));
        let usual = f64::EPSILON.cbrt() * curve.length;
        let step = known.map_or(usual, |known| if self.is_misled { known.max(usual) } else { known });
        self.given_step(curve).unwrap_or(curve.exact(step))
    }

    /// Tells the objective the first points of each variable's difference, which are usually the only ones.
    fn announce(
        &mut self,
        problem: &mut Problem,
        x: &[f64],
        fun: f64,
        levels: Levels,
        is_one_sided: bool,
    ) -> Result<(), Halt> {
        if !problem.domain().is_rectangular() || !problem.reaches_boundary() {
            return Ok(());
        }
        self.moves.clear();
        for at in 0..x.len() {
            let curve = Curve { x, fun, block: 0, at, is_straight: true, length: magnitude(x[at], problem.x0[at]) };
            let one_sided = self.one_sided_step(problem, &curve, levels).filter(|_| is_one_sided);
            let h = one_sided.unwrap_or_else(|| self.central_step(problem, &curve, levels));
            let (lower, upper) = problem.domain().bounds(at);
            let sides = [x[at] + h, x[at] - h].into_iter().take(if one_sided.is_some() { 1 } else { 2 });
            self.moves.extend(sides.filter(|moved| (lower..=upper).contains(moved)).map(|moved| (at, moved)));
        }
        let point = |(at, moved): (usize, f64)| {
            let mut point = x.to_vec();
            point[at] = moved;
            point
        };
        Ok(problem.objective.expect(&mut self.moves.iter().copied().map(point))?)
    }

    /// The slope from one more value, if that resolves it.
    fn one_sided(&mut self, problem: &mut Problem, curve: &Curve, levels: Levels) -> Result<Option<f64>, Halt> {
        let Some(h) = self.one_sided_step(problem, curve, levels) else { return Ok(None) };
        let change = self.change(problem, curve, h)?;
        // A slope far above what the curvature allows shows that f has changed since the step was fitted.
        let is_stale = |fitted: f64| levels.effective_curvature(fitted, change / h) > STALE * fitted;
        let is_sound = change.is_finite() && !problem.curvature_along(curve.at).is_some_and(is_stale);
        Ok((is_sound && change.abs() > RESOLVED * levels.noise).then_some(change / h))
    }

    /// The slope to second order, at a step that is fitted on the way. `None` if f never changes; NaN if it is undefined.
    fn central(&mut self, problem: &mut Problem, curve: &Curve, levels: Levels) -> Result<Option<f64>, Halt> {
        let known = problem.curvature_along(curve.at);
        let mut h = self.central_step(problem, curve, levels);
        let size = curve.x[curve.at].abs().max(1.0);
        let widest_idle = if self.is_searching && known.is_none() { WIDEST * size } else { WIDEST_IDLE * size.max(h) };
        // The widest step that was too narrow, and the narrowest that was too wide.
        let (mut narrow, mut wide) = (0.0, f64::INFINITY);
        let (mut found, mut was_flat) = (None, false);
        for _ in 0..MOST_ATTEMPTS {
            let wanted = match self.parabola(problem, curve, h)? {
                None => h / WIDENING,
                Some(parabola) if parabola.change == 0.0 => {
                    was_flat = true;
                    (h * WIDENING).max(SMALLEST_UNIT).min(widest_idle).max(h)
                }
                Some(parabola) => {
                    found = Some(parabola);
                    (h * parabola.correction(levels).unwrap_or(1.0))
                        .min(h.max(WIDEST * size))
                        .max(h.min(FINEST * curve.length))
                }
            };
            *(if wanted > h { &mut narrow } else { &mut wide }) = h;
            let is_inside = wanted == h || (narrow < wanted && wanted < wide);
            let next = curve.exact(if is_inside { wanted } else { narrow.sqrt() * wide.sqrt() });
            if (0.5 * h..2.0 * h).contains(&next) || (found.is_some() && self.given_step(curve).is_some()) {
                break;
            }
            h = next;
        }
        let Some(parabola) = found else { return Ok((!was_flat).then_some(f64::NAN)) };
        let measured = parabola.second_difference.abs().max(levels.noise) / parabola.step / parabola.step;
        let curvature = levels.effective_curvature(measured, parabola.slope);
        if curvature.is_normal() {
            problem.scales.curvature[curve.at] = curvature;
        }
        // On a flat floor, a side that rises further off is no reason to move.
        let is_floor = parabola.least_change == 0.0 || (was_flat && parabola.least_change > LATITUDE * levels.signal);
        Ok(Some(if is_floor { 0.0 } else { parabola.slope }))
    }

    /// A formula of second order: central if both sides are defined, and otherwise one-sided.
    fn parabola(&mut self, problem: &mut Problem, curve: &Curve, step: f64) -> Result<Option<Parabola>, Halt> {
        let change = |t| self.change(problem, curve, t).map(|change| change.is_finite().then_some(change));
        Ok(Stencil::explore(step, true, change)?.map(|Changes { stencil, near, far }| Parabola {
            step,
            slope: stencil.slope(near, far),
            second_difference: stencil.second_difference(near, far),
            change: near.abs().max(far.abs()),
            least_change: near.min(far),
        }))
    }
}

impl Problem<'_> {
    /// Looks harder at f near x, in the next way that is left: central differences, a wider search for the variables
    /// that have never changed f, a measurement of its noise. If that changes anything the method must take its
    /// gradient again, and this returns true.
    pub(crate) fn sharpen_gradient(&mut self, x: &[f64]) -> Result<bool, Halt> {
        let has_unseen = self.unseen_variable().is_some();
        if let Some(differences) = &mut self.differences
            && (!differences.is_central || (has_unseen && !differences.has_searched))
        {
            (differences.is_central, differences.is_searching, differences.has_searched) = (true, true, true);
            return Ok(true);
        }
        if let Some(differences) = self.differences.as_mut().filter(|differences| !differences.given.is_empty()) {
            differences.given.clear();
            return Ok(true);
        }
        // A model knows its own rounding.
        if self.objective.certificate() != Certificate::None {
            return Ok(false);
        }
        let (fun, before) = (self.best.fun, self.levels(self.best.fun));
        let is_news = self.measure_noise(x, fun)?;
        let is_noisier = is_news && self.noise() > before.noise;
        self.differences.iter_mut().for_each(|differences| differences.is_misled = is_noisier);
        // A large constant in f makes the first steps too wide: their error is about the signal squared over the variation.
        let was_coarse = before.signal.powi(2) > 0.01 * self.accuracy * self.decrease(fun)
            && before.signal > 4.0 * self.levels(fun).signal;
        Ok(is_news || (was_coarse && self.differences.is_some()))
    }

    pub(crate) fn use_central_differences(&mut self) {
        self.differences.iter_mut().for_each(|differences| differences.is_central = true);
    }

    pub(crate) fn use_difference_steps(&mut self, steps: &[f64]) {
        self.differences.iter_mut().for_each(|differences| differences.given = steps.to_vec());
    }

    /// Whether finite differences are still one-sided.
    pub(crate) fn gradient_is_rough(&self) -> bool {
        self.differences.as_ref().is_some_and(|differences| !differences.is_central)
    }

    /// Whether the last gradient came from differences that were all exactly zero.
    pub(crate) fn gradient_is_blind(&self) -> bool {
        self.differences.as_ref().is_some_and(|differences| differences.is_blind)
    }

    /// A free variable that no difference has seen to change the objective.
    pub(crate) fn unseen_variable(&self) -> Option<usize> {
        self.differences.as_ref()?;
        let is_unseen = |i: usize| self.curvature_along(i).is_none() && self.l1.get(i).is_none_or(|&l1| l1 == 0.0);
        self.region.blocks().filter(|(_, domain)| domain.is_rectangular()).find_map(|(range, domain)| {
            let is_free = |(lower, upper)| lower < upper;
            range.clone().find(|&i| is_free(domain.bounds(i - range.start)) && is_unseen(i))
        })
    }

    /// The relative error of a gradient.
    pub(crate) fn gradient_precision(&self) -> f64 {
        /// Beyond this a difference of two gradients would span the whole problem.
        const COARSEST: f64 = 1e-4;
        let Some(differences) = &self.differences else { return f64::EPSILON };
        let size = self.scales.first_value.unwrap_or(0.0).abs().max(self.levels(self.best.fun).height);
        let of_values = (self.noise() / size).clamp(f64::EPSILON, COARSEST);
        of_values.powf(if differences.is_central { 2.0 / 3.0 } else { 0.5 })
    }

    /// Fills in the gradient at x by differences, if the objective gives none.
    pub(super) fn take_differences(&mut self, x: &[f64], smooth: f64, grad: &mut [f64]) -> Result<(), Halt> {
        let Some(mut differences) = self.differences.take() else { return Ok(()) };
        let outcome = differences.gradient(self, x, smooth, grad);
        self.differences = Some(differences);
        outcome
    }
}
