//! The last look at a point that seems to be a minimum: f's curvature, in the variables' own scales, and a step along
//! whatever that suggests. It leaves saddles, and finds the slow variables and the valleys that a metric has missed.

use super::chart::{Chart, Coordinates};
use super::frame::{Frame, Landing};
use super::subspace::Subspace;
use super::{calibration, iteration};
use crate::problem::{Levels, magnitude};
use crate::vector::{add_scaled, combine, dot, max_abs, norm, scale};
use crate::{Halt, Iterate, Problem};

/// The Hessian products that the default method spends before it reports success.
pub const FEW_PRODUCTS: usize = 12;
/// Curvature below this share of the greatest may be zero, so that higher derivatives decide.
const FLAT: f64 = 1e-5;
/// The search may end early once the lowest Ritz value is known to this relative error.
const SETTLED: f64 = 0.01;
/// The step on which a cubic term would show, as a share of the size of x.
const CUBIC_STEP: f64 = 0.01;
/// A coordinate within this many probing steps of a wall counts as being on it.
const MARGIN: f64 = 10.0;
/// The least step of a product, relative to the coordinates, that rounding does not distort.
const NARROWEST: f64 = 1e4 * f64::EPSILON;
/// The multiples of Newton's step that are tried. It may be too long where the curvature is barely resolved.
const NEWTON_STEPS: [f64; 3] = [1.0, 0.1, 0.01];
/// The multiples of a difference's step that are tried along the flattest direction of a noisy f.
const VALLEY_STEPS: [f64; 8] = [1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 10.0, -10.0];
const MOST_DOUBLINGS: usize = 200;

/// The neighbourhood of a point, in coordinates in which f has a curvature of about 1 along each axis.
struct Survey {
    frame: Frame,
    base: Iterate,
    /// The length in z of a unit of each scaled coordinate; 0 if a wall holds it.
    units: Vec<f64>,
    levels: Levels,
    /// The value that a point must be below to be worth a move.
    goal: f64,
    direction: Vec<f64>,
}

/// Looks for a lower point near the stationary point `now`, with at most `products` Hessian products. If f falls by
/// more than the accuracy asked for, it moves `now` and returns true.
pub fn escape(problem: &mut Problem, now: &mut Iterate, products: usize) -> Result<bool, Halt> {
    if !now.has_grad {
        now.differentiate(problem)?;
    }
    let Some(mut survey) = Survey::new(problem, now)? else { return Ok(false) };
    let has_fallen = survey.slide_along_slope(problem, now.fun)?
        || (products > 0
            && (survey.slide_by_curvature(problem, now.fun, products)? || survey.slide_softest(problem)?));
    if !has_fallen {
        return Ok(false);
    }
    let lower = &mut survey.frame.trial;
    lower.differentiate(problem)?;
    let has_grad = lower.has_grad;
    if has_grad {
        now.take_point(lower);
        problem.least_curvature = None;
    }
    Ok(has_grad)
}

impl Survey {
    fn new(problem: &mut Problem, now: &Iterate) -> Result<Option<Self>, Halt> {
        if !now.has_grad {
            return Ok(None);
        }
        let (mut frame, mut base) = (Frame::new(problem, Coordinates::Projected, now)?, now.clone());
        let mut units = calibration::measure(problem, &mut frame, now)?;
        if calibration::invert(&mut units).is_none() {
            units.fill(magnitude(max_abs(&frame.z), 0.0).powi(2) / problem.levels(now.fun).height);
        }
        units.iter_mut().for_each(|unit| *unit = unit.sqrt());
        // The entries of a manifold share one unit, so that a tangent stays a tangent in the scaled coordinates.
        for (range, _) in problem.region.blocks().filter(|(_, block)| block.is_curved()) {
            let least = units[range.clone()].iter().copied().fold(f64::INFINITY, f64::min);
            units[range].fill(least);
        }
        let (levels, mut direction) = (problem.levels(now.fun), vec![0.0; now.x.len()]);
        if let Some(face) = &frame.face {
            for (i, unit) in units.iter_mut().enumerate() {
                let (below, above) = (frame.z[i] - face.lower[i], face.upper[i] - frame.z[i]);
                let margin = MARGIN * levels.signal.sqrt() * *unit;
                if below.min(above) >= margin {
                    continue;
                }
                // A coordinate that only touches its wall, and is not pressed against it, is moved off it.
                let inward = if below < above { 1.0 } else { -1.0 };
                if inward * frame.slope[i] * *unit <= levels.signal.sqrt() && below + above > 2.0 * margin {
                    direction[i] = inward * margin;
                } else {
                    *unit = 0.0;
                }
            }
            if frame.travel(problem, &direction, 1.0)? == Landing::Moved && frame.differentiate_trial(problem)? {
                frame.accept(&mut base);
                frame.read_gradient(problem, &base);
            }
        }
        let goal = now.fun - problem.accuracy.max(iteration::noise(problem, now));
        Ok(Some(Self { frame, base, units, levels, goal, direction }))
    }

    fn scaled_slope(&self) -> Vec<f64> {
        self.frame.slope.iter().zip(&self.units).map(|(g, unit)| g * unit).collect()
    }

    fn aim(&mut self, scaled: &[f64], length: f64) {
        combine(&mut self.direction, scaled, &self.units, |v, unit| length * v * unit);
    }

    /// Tries Newton's step for the diagonal of the Hessian, if that promises enough.
    fn slide_along_slope(&mut self, problem: &mut Problem, fun: f64) -> Result<bool, Halt> {
        let slope = self.scaled_slope();
        self.aim(&slope, -1.0);
        Ok(0.5 * dot(&slope, &slope) > fun - self.goal && self.slide(problem, &NEWTON_STEPS)?)
    }

    /// Builds the Hessian on a Krylov space, and tries Newton's step there and the direction of least curvature.
    fn slide_by_curvature(&mut self, problem: &mut Problem, fun: f64, products: usize) -> Result<bool, Halt> {
        let (n, slope, worthwhile) = (self.units.len(), self.scaled_slope(), fun - self.goal);
        let (mut lowest, mut residual, mut subspace) = (vec![0.0; n], vec![0.0; n], Subspace::new(n, products));
        subspace.seed_randomly(problem);
        problem.region.tangent(&self.base.x, &mut subspace.seed);
        // With this sign the two cannot cancel, as they would half of the time in one variable.
        let balance = (norm(&subspace.seed) / norm(&slope)).copysign(dot(&subspace.seed, &slope));
        add_scaled(&mut subspace.seed, if balance.is_finite() { balance } else { 0.0 }, &slope);
        while self.grow(problem, &mut subspace)? {
            let least = subspace.spectrum.values()[0];
            subspace.expand(subspace.spectrum.lowest_vector(), &mut lowest, &mut residual);
            add_scaled(&mut residual, -least, &lowest);
            if least < 0.0 || norm(&residual) <= SETTLED * least {
                break;
            }
        }
        if subspace.dimension() == 0 {
            return Ok(false);
        }
        let (least, greatest) = (subspace.spectrum.values()[0], max_abs(subspace.spectrum.values()));
        self.aim(&lowest, 1.0);
        let length = norm(&self.direction);
        if self.frame.is_cartesian(problem) {
            problem.least_curvature = Some(least / length / length);
        }
        if least <= FLAT * greatest {
            // Far enough for the curvature to show above rounding. Without any, a step on which a cubic term would.
            let size = if self.frame.is_cartesian(problem) {
                problem.reach(&self.base.x, &self.direction)
            } else {
                norm(&self.frame.z) / length
            };
            let shown = (8.0 * worthwhile / -least).sqrt().max(self.levels.signal.sqrt());
            let t = if least < -FLAT * greatest { shown.min(CUBIC_STEP * size) } else { CUBIC_STEP * size };
            if self.slide(problem, &[t, -t])? {
                return Ok(true);
            }
        }
        // Noise in differences hides the curvature along a valley, but not the fall of the values over a long step.
        if problem.noise() > 0.0 && !problem.has_exact_gradient() {
            let step = self.levels.signal.sqrt();
            if self.slide(problem, &VALLEY_STEPS.map(|multiple| multiple * step))? {
                return Ok(true);
            }
        }
        let mut reduced = Vec::new();
        subspace.reduce(&slope, &mut reduced);
        if subspace.spectrum.newton_decrease(&reduced) <= worthwhile {
            return Ok(false);
        }
        subspace.expand(&subspace.spectrum.newton_step(&reduced), &mut lowest, &mut residual);
        self.aim(&lowest, 1.0);
        self.slide(problem, &NEWTON_STEPS)
    }

    fn grow(&mut self, problem: &mut Problem, subspace: &mut Subspace) -> Result<bool, Halt> {
        let Self { frame, base, units, levels, direction, .. } = self;
        let steps = FEW_PRODUCTS.max(subspace.dimension());
        let restrict = |v: &mut [f64]| v.iter_mut().zip(&*units).for_each(|(v, &unit)| *v *= f64::from(unit > 0.0));
        let sizes = frame.z.iter().zip(&*units).map(|(z, &unit)| if unit > 0.0 { z.abs() / unit } else { 0.0 });
        let step = levels.signal.sqrt().max(NARROWEST * sizes.fold(0.0, f64::max));
        let product = |v: &[f64], image: &mut [f64]| {
            combine(direction, v, units, |v, unit| v * unit);
            let (atlas, z) = frame.atlas(problem);
            atlas.restrict(z, direction);
            let is_finite = frame.hessian_product(problem, base, direction, step, image)?;
            problem.region.tangent(&base.x, image);
            image.iter_mut().zip(&*units).for_each(|(image, unit)| *image *= unit);
            Ok(is_finite)
        };
        subspace.grow_by(steps, restrict, product)
    }

    /// Tries the variable along which f is flattest, as it is near the inflection of x³, which scaling would hide.
    fn slide_softest(&mut self, problem: &mut Problem) -> Result<bool, Halt> {
        if !self.frame.is_cartesian(problem) {
            return Ok(false);
        }
        let size = |i: usize| magnitude(self.base.x[i], problem.x0()[i]);
        let stiffness = |i: usize| problem.curvature_along(i).unwrap_or(0.0) * size(i).powi(2);
        let free = (0..self.units.len()).filter(|&i| self.units[i] > 0.0);
        let softest = free.min_by(|&i, &j| stiffness(i).total_cmp(&stiffness(j)));
        let fallen = problem.decrease(self.base.fun).max(self.levels.height);
        let Some(i) = softest.filter(|&i| stiffness(i) < CUBIC_STEP * fallen) else { return Ok(false) };
        scale(&mut self.direction, 0.0);
        self.direction[i] = CUBIC_STEP * size(i);
        self.slide(problem, &[1.0, -1.0])
    }

    /// Takes the first of these multiples of the direction that lowers f, and doubles it while f falls. True, with the
    /// trial point there, if that reaches the goal.
    fn slide(&mut self, problem: &mut Problem, multiples: &[f64]) -> Result<bool, Halt> {
        let Self { frame, base, direction, goal, .. } = self;
        for &first in multiples {
            let visit = |t: f64| {
                let has_moved = frame.travel(problem, direction, t)? == Landing::Moved;
                if has_moved { problem.value(&frame.trial.x) } else { Ok(f64::INFINITY) }
            };
            if let Some((t, _)) = double_while_falling(first, base.fun, visit)?.filter(|(_, fun)| fun < goal) {
                return Ok(frame.travel(problem, direction, t)? == Landing::Moved);
            }
        }
        Ok(false)
    }
}

/// The last of t, 2t, 4t, … at which `visit` still falls, and its value. `None` if it is not below `level` at t.
fn double_while_falling(
    mut t: f64,
    level: f64,
    mut visit: impl FnMut(f64) -> Result<f64, Halt>,
) -> Result<Option<(f64, f64)>, Halt> {
    let mut fun = visit(t)?;
    if fun >= level {
        return Ok(None);
    }
    for _ in 0..MOST_DOUBLINGS {
        let further = visit(2.0 * t)?;
        if !(further < fun && further.is_finite()) {
            break;
        }
        (t, fun) = (2.0 * t, further);
    }
    Ok(Some((t, fun)))
}

/// Takes the better of ±`step` from `from` on the reals, and doubles it while f falls. False if neither side is lower.
pub fn slide(problem: &mut Problem, from: &Iterate, step: &[f64], end: &mut Iterate) -> Result<bool, Halt> {
    let mut visit = |t: f64| {
        combine(&mut end.x, &from.x, step, |x, step| x + t * step);
        problem.value(&end.x)
    };
    let (ahead, behind) = (visit(1.0)?, visit(-1.0)?);
    let (first, level) = if ahead <= behind { (1.0, ahead) } else { (-1.0, behind) };
    if level >= from.fun {
        return Ok(false);
    }
    let (t, fun) = double_while_falling(2.0 * first, level, visit)?.unwrap_or((first, level));
    combine(&mut end.x, &from.x, step, |x, step| x + t * step);
    (end.fun, end.has_grad) = (fun, false);
    Ok(true)
}
