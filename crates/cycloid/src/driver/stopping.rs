//! The tests that earn a success, and those that end a hopeless run.
//!
//! With a certificate there is one test: the gap is at most tol · min(max(unit, |f|), f₀ − f), up to rounding.
//! Without one, the accuracy asked for is tol·S, where S is |f| but no more than the decrease so far, and
//!
//! 1. the method's model of f, or else a short quasi-Newton probe, finds no more than tol·S to gain;
//! 2. no move as large as x gains more than √tol·S to first order, which a wrong metric cannot hide;
//! 3. the last steps gained no more than tol·S.
//!
//! None of them depends on the units of f or of any variable.

use serde::{Deserialize, Serialize};

use super::AnyState;
use crate::descent;
use crate::objective::Certificate;
use crate::problem::variation;
use crate::vector::{max_abs, sum_pairs};
use crate::{Halt, Iterate, Method, Outlook, Problem, Reason};

/// Values or points this many times larger than at the start have run away.
const RUNAWAY: f64 = 1e20;
/// At a kink, the slope times the distance travelled is about the whole decrease. Elsewhere it is below this share.
const KINK_SHARE: f64 = 1e-3;
/// A slope within this many times its own error is as good as zero.
const SLOPE_ERRORS: f64 = 10.0;
/// No decrease below this many times the noise of f can be shown.
const NOISE_FLOOR: f64 = 2.0;
/// A step is idle if it gains, and the next is expected to gain, less than this share of the accuracy. After this many
/// in a row, test 2 is made in measured scales.
const IDLE_SHARE: f64 = 0.1;
const IDLE_STEPS: usize = 16;
const IDLE_STEPS_BY_DIFFERENCES: usize = 4;
/// The fewest iterations over which the gain of a method without a model is measured.
const SHORTEST_WINDOW: usize = 10;
/// A method that finds its own step has stalled after this many idle iterations, if they are half of its run.
const LONGEST_IDLE: usize = 300;
const SETTLED: &str = "the conditions for a minimum hold, and the step that remains is negligible";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stopping {
    tol: f64,
    #[serde(skip)]
    unit: f64,
    gtol: Option<f64>,
    /// The value at the plain start.
    pub f0: f64,
    previous: f64,
    /// The lowest value of an iterate, and the highest bound.
    record: (f64, f64),
    last_progress: usize,
    /// The iteration at which the present window began, and the record then.
    window: (usize, f64),
    /// The value at the last point that passed tests 1 and 2.
    nearly_passed: Option<f64>,
    idle_steps: usize,
}

impl Stopping {
    pub fn new(tol: f64, unit: f64, gtol: Option<f64>) -> Self {
        let unset = f64::INFINITY;
        Self {
            tol,
            unit,
            gtol,
            f0: unset,
            previous: unset,
            record: (unset, -unset),
            last_progress: 0,
            window: (0, unset),
            nearly_passed: None,
            idle_steps: 0,
        }
    }

    pub fn begin(&mut self, f0: f64, fun: f64) {
        (self.f0, self.record.0, self.window.1) = (f0, fun, fun);
    }

    /// Takes up what the tests of an earlier run remembered. Its bound is not kept, and its tolerances may differ.
    pub fn resume(&mut self, earlier: &Self) {
        *self = Self {
            tol: self.tol,
            unit: self.unit,
            gtol: self.gtol,
            record: (earlier.record.0, self.record.1),
            nearly_passed: earlier.nearly_passed.filter(|_| self.tol == earlier.tol),
            ..*earlier
        };
    }

    /// Ends a run that has blown up, fallen without bound or stopped making progress.
    pub fn watch(
        &mut self,
        problem: &mut Problem,
        now: &Iterate,
        method: &dyn Method<State = AnyState>,
    ) -> Result<(), Halt> {
        let is_textbook = method.is_textbook();
        let far = RUNAWAY * self.f0.abs().max(1.0);
        let size = max_abs(&now.x);
        let has_left = size > RUNAWAY && size > RUNAWAY * max_abs(problem.x0());
        let has_bound = problem.certificate() != Certificate::None || problem.objective().squares().is_some();
        if !has_bound && (now.fun < self.f0 - far || (has_left && now.fun < self.record.0)) {
            let message = format!(
                "the objective is unbounded below, or has no minimiser: it fell to {:.3e} as x grew to {size:.3e}; add bounds or a penalty",
                now.fun
            );
            return Err(Halt::Ended(Reason::Unbounded, message));
        }
        if now.fun.is_nan() || now.fun > self.f0 + far {
            let remedy = if is_textbook { "shorten the step, or leave it out" } else { "try the default method" };
            return Err(Halt::diverged(format!(
                "the objective reached {:.3e} at iteration {}; {remedy}",
                now.fun, now.k
            )));
        }
        let bound = problem.bound.map_or(f64::NEG_INFINITY, |bound| bound.value);
        if now.fun < self.record.0 || bound > self.record.1 || self.last_progress == 0 {
            self.last_progress = now.k;
        }
        self.record = (self.record.0.min(now.fun), self.record.1.max(bound));
        let idle = now.k - self.last_progress;
        let may_idle = is_textbook || method.is_noisy() || now.outlook == Outlook::Unfinished;
        if !may_idle && idle > LONGEST_IDLE.max(self.last_progress) {
            self.last_progress = now.k;
            return Err(Halt::stalled(format!("{idle} iterations brought no progress")));
        }
        Ok(())
    }

    /// The message of success, if `now` has earned it.
    pub fn test(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<Option<String>, Halt> {
        let last_gain = std::mem::replace(&mut self.previous, now.fun) - now.fun;
        if problem.certificate() != Certificate::None {
            problem.accuracy = self.allowed_gap(now.fun);
            let is_due = match now.outlook {
                Outlook::Unknown => self.close_window(now.k, 10).is_some(),
                Outlook::Unfinished => false,
                Outlook::Settled => true,
                Outlook::Expects(decrease) => self.tol > 0.0 && decrease <= problem.accuracy,
            };
            if is_due && problem.certificate() == Certificate::Costly && self.gap_test(problem, now).is_none() {
                self.certify(problem, now)?;
            }
            return Ok(self.gap_test(problem, now));
        }
        problem.accuracy = self.accuracy(problem, now);
        if let Some(gtol) = self.gtol {
            return gradient_test(problem, now, gtol);
        }
        if self.tol == 0.0 || now.outlook == Outlook::Unfinished {
            return Ok(None);
        }
        if now.outlook == Outlook::Settled {
            return Ok(Some(SETTLED.into()));
        }
        if is_exactly_stationary(problem, now) {
            return Ok(Some("the gradient is exactly zero".into()));
        }
        let is_quiet = if let Outlook::Expects(decrease) = now.outlook {
            let passes = decrease <= problem.accuracy && self.is_stationary(problem, now)?;
            self.nearly_passed = passes.then_some(now.fun).or(self.nearly_passed);
            let is_idle = decrease.max(last_gain) <= IDLE_SHARE * problem.accuracy.max(descent::noise(problem, now));
            self.idle_steps = if is_idle && decrease <= problem.accuracy { self.idle_steps + 1 } else { 0 };
            // Differences see further than noisy values do, so one small gain is then no reason to stop.
            let is_noisy =
                !problem.has_exact_gradient() && is_box(problem) && problem.accuracy <= NOISE_FLOOR * problem.noise();
            (passes && last_gain <= problem.accuracy && !is_noisy) || self.has_come_to_rest(problem, now)?
        } else {
            // Without a probe to check it, a quiet window must be a third of the run.
            let share = if can_probe(problem) { 10 } else { 2 };
            now.fun <= problem.best.fun + problem.accuracy
                && self.close_window(now.k, share).is_some_and(|gain| gain <= problem.accuracy)
                && self.survives_probe(problem, now, false)?
        };
        Ok(is_quiet.then(|| self.success(problem)))
    }

    /// The test for a method that can go no further, and so need not show small last steps.
    pub fn final_test(&mut self, problem: &mut Problem, now: &mut Iterate) -> Result<Option<String>, Halt> {
        if problem.certificate() != Certificate::None {
            if self.gap_test(problem, now).is_none() {
                self.certify(problem, now)?;
            }
            return Ok(self.gap_test(problem, now));
        }
        problem.accuracy = self.accuracy(problem, now);
        if let Some(gtol) = self.gtol {
            return gradient_test(problem, now, gtol);
        }
        if self.tol > 0.0 && now.outlook == Outlook::Settled {
            return Ok(Some(SETTLED.into()));
        }
        let outlook = now.outlook;
        let passes = self.tol > 0.0
            && match outlook {
                _ if self.nearly_passed.is_some_and(|fun| fun - now.fun <= problem.accuracy) => true,
                Outlook::Expects(decrease) if decrease <= problem.accuracy && self.is_stationary(problem, now)? => true,
                Outlook::Unfinished => self.survives_probe(problem, now, false)?,
                _ => self.survives_probe(problem, now, true)?,
            };
        Ok(passes.then(|| self.success(problem)))
    }

    /// Takes the certificate at `now`, if there is one.
    pub fn certify(&self, problem: &mut Problem, now: &mut Iterate) -> Result<(), Halt> {
        if problem.certificate() != Certificate::None && ensure_gradient(problem, now)? {
            problem.certify(&now.x, now.fun, &now.grad)?;
        }
        Ok(())
    }

    fn allowed_gap(&self, fun: f64) -> f64 {
        self.tol * fun.abs().max(self.unit).min(self.f0 - fun).max(0.0)
    }

    pub fn gap_test(&self, problem: &Problem, now: &Iterate) -> Option<String> {
        let bound = problem.bound.filter(|_| self.tol > 0.0)?;
        let passes = now.fun - bound.value <= self.allowed_gap(now.fun) + bound.rounding;
        let claim = if bound.is_proven { "proven" } else { "estimated" };
        passes.then(|| format!("the objective is {claim} to be within {:.1e} of the optimum", bound.gap(now.fun)))
    }

    /// tol·S, but no less than what rounding in f and in x can cause.
    fn clean_accuracy(&self, now: &Iterate) -> f64 {
        let sensitivity = if now.has_grad { sum_pairs(&now.grad, &now.x, |g, x| (g * x).abs()) } else { 0.0 };
        (self.tol * variation(self.f0, now.fun)).max(10.0 * f64::EPSILON * (now.fun.abs() + sensitivity))
    }

    fn accuracy(&self, problem: &Problem, now: &Iterate) -> f64 {
        self.clean_accuracy(now).max(NOISE_FLOOR * problem.noise())
    }

    /// The gain over the present window, once that is 1/`share` as long as the run before it.
    fn close_window(&mut self, k: usize, share: usize) -> Option<f64> {
        let (began, record) = self.window;
        (k >= began + SHORTEST_WINDOW.max(began / share)).then(|| {
            self.window = (k, self.record.0);
            record - self.record.0
        })
    }

    /// Test 2.
    fn is_stationary(&self, problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
        if !ensure_gradient(problem, now)? || problem.gradient_is_blind() {
            return Ok(false);
        }
        let gain = if is_box(problem) {
            let (domain, x0) = (problem.domain(), problem.x0());
            let gain = |(i, (&x, &g)): (usize, (&f64, &f64))| {
                problem.steepest(domain, i, x, g).abs() * x.abs().max((x - x0[i]).abs())
            };
            now.x.iter().zip(&now.grad).enumerate().map(gain).fold(0.0, f64::max)
        } else {
            let slope = |(i, &g): (usize, &f64)| g + problem.l1.get(i).map_or(0.0, |l1| l1.copysign(now.x[i]));
            let slopes: Vec<f64> = now.grad.iter().enumerate().map(slope).collect();
            problem.linear_gain(&now.x, &slopes)
        };
        let of_noise = (NOISE_FLOOR * problem.noise() * variation(self.f0, now.fun).max(0.0)).sqrt();
        Ok(gain <= (self.clean_accuracy(now) / self.tol.clamp(f64::EPSILON, 1.0).sqrt()).max(of_noise))
    }

    /// Whether a run that has long gained next to nothing passes test 2 in the variables' measured scales.
    fn has_come_to_rest(&self, problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
        // Under noise the pairs are poor, and finding a valley may take a step for each variable.
        let by_differences = if problem.noise() > 0.0 { now.x.len() } else { 0 };
        let by_differences = by_differences.clamp(IDLE_STEPS_BY_DIFFERENCES, IDLE_STEPS);
        let wait = if problem.has_exact_gradient() { IDLE_STEPS } else { by_differences };
        if !(is_box(problem) && self.idle_steps >= wait && self.idle_steps.is_power_of_two() && now.has_grad) {
            return Ok(false);
        }
        descent::measure_scales(problem, now)?;
        Ok(self.is_stationary_in_scale(problem, now))
    }

    /// Test 2 in each variable's measured scale, for a run that has stalled. Rounding may leave a slope that is large
    /// beside 1/|x|, as it does for a date, and yet cannot lower f.
    fn is_stationary_in_scale(&self, problem: &Problem, now: &Iterate) -> bool {
        let (levels, domain) = (problem.levels(now.fun), problem.domain());
        let is_settled = |(i, (&x, &g)): (usize, (&f64, &f64))| {
            let slope = problem.steepest(domain, i, x, g).abs();
            let Some(curvature) = problem.curvature_along(i) else { return slope == 0.0 };
            let error = curvature * f64::EPSILON * x.abs() + problem.noise() / levels.step(curvature);
            let is_smooth = slope * (x - problem.x0()[i]).abs() <= KINK_SHARE * (self.f0 - now.fun);
            0.5 * slope * (slope / curvature) <= problem.accuracy && (is_smooth || slope <= SLOPE_ERRORS * error)
        };
        now.has_grad && !problem.gradient_is_blind() && now.x.iter().zip(&now.grad).enumerate().all(is_settled)
    }

    /// Tests 1 and 2 for a method without a model of f.
    fn survives_probe(&self, problem: &mut Problem, now: &mut Iterate, is_last: bool) -> Result<bool, Halt> {
        while !problem.has_exact_gradient() && problem.sharpen_gradient(&now.x)? {
            now.has_grad = false;
        }
        let is_stationary = self.is_stationary(problem, now)?;
        if !can_probe(problem) || !(is_stationary || (is_last && now.has_grad)) {
            return Ok(is_stationary);
        }
        // A method that goes by values stops where they are flat, but the probe can go on by the gradient.
        match descent::probe(problem, now)? {
            Some(mut end) => Ok(is_stationary
                || self.is_stationary(problem, &mut end)?
                || (is_box(problem) && self.is_stationary_in_scale(problem, &end))),
            None => Ok(false),
        }
    }

    fn success(&self, problem: &Problem) -> String {
        let found =
            format!("the gradient is negligible, and no further decrease above {:.1e} is in sight", problem.accuracy);
        match problem.noise() {
            noise if NOISE_FLOOR * noise < problem.accuracy => found,
            noise => format!("{found}; the values of f are rounded or noisy by about {noise:.1e}"),
        }
    }
}

/// Whether steps along straight lines, clipped to the bounds, can reach every point where f may be called.
fn is_box(problem: &Problem) -> bool {
    matches!(problem.domain(), crate::Domain::Reals)
        || (problem.domain().is_rectangular() && problem.reaches_boundary())
}

fn can_probe(problem: &Problem) -> bool {
    is_box(problem) || problem.domain().is_curved()
}

fn ensure_gradient(problem: &mut Problem, now: &mut Iterate) -> Result<bool, Halt> {
    if !now.has_grad {
        now.has_grad = problem.value_and_gradient(&now.x, &mut now.grad)?.is_finite();
    }
    Ok(now.has_grad)
}

/// The largest entry of the shortest subgradient, on a rectangular domain.
fn steepest_slope(problem: &Problem, now: &Iterate) -> f64 {
    let domain = problem.domain();
    now.x
        .iter()
        .zip(&now.grad)
        .enumerate()
        .map(|(i, (&x, &g))| problem.steepest(domain, i, x, g).abs())
        .fold(0.0, f64::max)
}

/// Differences that are exactly zero prove nothing, so this needs an exact gradient.
fn is_exactly_stationary(problem: &Problem, now: &Iterate) -> bool {
    let domain = problem.domain();
    now.has_grad
        && problem.has_exact_gradient()
        && domain.is_rectangular()
        && now.x.iter().zip(&now.grad).enumerate().all(|(i, (&x, &g))| problem.steepest(domain, i, x, g) == 0.0)
}

/// The absolute test that the user asked for in place of the usual one.
fn gradient_test(problem: &mut Problem, now: &mut Iterate, gtol: f64) -> Result<Option<String>, Halt> {
    if !ensure_gradient(problem, now)? || problem.gradient_is_blind() {
        return Ok(None);
    }
    let slope = if is_box(problem) { steepest_slope(problem, now) } else { problem.linear_gain(&now.x, &now.grad) };
    Ok((slope <= gtol).then(|| format!("the projected gradient is {slope:.1e}, within gtol")))
}
