//! A flow under way: what every solver shares. It starts the flow, records it, and ends a hopeless run early.

use super::Trajectory;
use super::equation::{Equation, Phase, Rates, Refusal, Stop, insist, refusal};
use super::integrator::{Integrator, Scheme, Stages};
use crate::error::require;
use crate::geometry::{MirrorError, mirror_derivative};
use crate::vector::{blend, combine, dot, max_abs, norm, squared_distance};
use crate::{Domain, Halt, Problem, Reason};

/// Local errors add up, so each step is held to this share of `rtol`.
const LOCAL_SHARE: f64 = 0.02;
/// No tolerance below this survives rounding.
const FINEST_TOLERANCE: f64 = 1e-14;
/// An entry this much smaller than the largest is held to an absolute tolerance.
const SMALL_ENTRY: f64 = 1e-3;
/// The jump from a singular time changes x, the gradient and the first result by at most this share.
const JUMP: f64 = 1e-9;
/// A point this many times larger than the start has blown up.
const RUNAWAY: f64 = 1e100;
/// The work that remains is first forecast after this many evaluations, and then as often again.
const FORECAST_INTERVAL: usize = 50_000;
/// A size that grows by this factor replaces the one learned before.
const SIZE_GROWTH: f64 = 100.0;

/// A magnitude for each half of the state: the point x and the dual point w.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub x: f64,
    pub w: f64,
}

pub(super) struct Integration<'r, 'p> {
    pub problem: &'r mut Problem<'p>,
    pub equation: Equation<'r>,
    pub times: &'r [f64],
    pub path: &'r mut Trajectory,
    /// The state at which the equation was last evaluated.
    pub phase: Phase,
    pub tolerance: f64,
    sizes: Sizes,
    budget: usize,
    /// The time and the evaluations at the last forecast.
    forecast: (f64, usize),
    scratch: Vec<f64>,
}

impl<'r, 'p> Integration<'r, 'p> {
    /// Records the start.
    pub fn begin(
        problem: &'r mut Problem<'p>,
        equation: Equation<'r>,
        times: &'r [f64],
        v0: Option<&[f64]>,
        rtol: f64,
        path: &'r mut Trajectory,
    ) -> Result<Self, Halt> {
        let x0 = problem.x0().to_vec();
        let mut phase = Phase::at_rest(problem, &x0, times[0])?;
        let is_defined = refusal(equation.differentiate(problem, &mut phase))?.is_none();
        require!(is_defined, "the objective or its gradient is not finite at the start; start where it is defined");
        let mut integration = Self {
            budget: problem.budget.max_evaluations.unwrap_or(usize::MAX),
            problem,
            equation,
            times,
            path,
            tolerance: (LOCAL_SHARE * rtol).max(FINEST_TOLERANCE),
            sizes: Sizes { x: max_abs(&phase.x), w: max_abs(&phase.w) },
            forecast: (times[0], 0),
            scratch: v0.map_or_else(|| vec![0.0; x0.len()], <[f64]>::to_vec),
            phase,
        };
        let is_singular = equation.schedule.is_singular(times[0])?;
        if max_abs(&integration.scratch) > 0.0 {
            require!(equation.mass > 0.0, "a flow without mass has no velocity of its own; leave out v0");
            require!(
                !is_singular,
                "the schedule is singular at t = {}, where the flow can only be at rest; leave out v0, or start later",
                times[0]
            );
            integration.launch()?;
        } else if equation.mass == 0.0 && !is_singular {
            integration.find_velocity().map_err(|stop| stop.at(times[0], "start elsewhere"))?;
        }
        integration.path.push(times[0], &integration.phase, &integration.scratch);
        Ok(integration)
    }

    /// Sets w = ∇h(x + m e^(−α) v₀).
    fn launch(&mut self) -> Result<(), Halt> {
        let Self { problem, phase, scratch: v0, .. } = self;
        let lag = self.equation.mass * (-self.equation.schedule.at(phase.t)?.alpha).exp();
        problem.region.symmetrise(v0);
        combine(&mut phase.z.primal, &phase.x, v0, |x, v| x + lag * v);
        require!(
            problem.contains(&phase.z.primal)?,
            "v0 points out of the domain {}: x0 + {} v0 must lie inside it; shorten v0, and keep sums and traces fixed",
            problem.domain().name(),
            lag as f32
        );
        problem.geometry().to_dual(&phase.z.primal, &mut phase.w)?;
        self.sizes.w = self.sizes.w.max(max_abs(&phase.w));
        Ok(())
    }

    pub fn end(&self) -> f64 {
        self.times[self.times.len() - 1]
    }

    /// The next time to record, if it is no later than t.
    pub fn due(&self, t: f64) -> Option<f64> {
        self.times.get(self.path.t.len()).copied().filter(|&due| due <= t)
    }

    /// The absolute part of the tolerance, for x and for w.
    pub fn absolute_tolerances(&self) -> Sizes {
        let absolute = |size: f64| (self.tolerance * SMALL_ENTRY * size).max(f64::MIN_POSITIVE);
        Sizes { x: absolute(self.sizes.x), w: absolute(self.sizes.w) }
    }

    /// A start at zero says nothing about the scale, which is then learned on the way. True if it has changed.
    pub fn learn_sizes(&mut self, x: &[f64], w: &[f64]) -> bool {
        let learned = Sizes { x: max_abs(x).min(1.0), w: max_abs(w).min(1.0) };
        let has_grown = learned.x > SIZE_GROWTH * self.sizes.x || learned.w > SIZE_GROWTH * self.sizes.w;
        if has_grown {
            self.sizes = Sizes { x: self.sizes.x.max(learned.x), w: self.sizes.w.max(learned.w) };
        }
        has_grown
    }

    /// Leaves a singular time by the first term of the series: w = ∇h(x₀) − A∇f(x₀), with x a share of the way to z.
    pub fn jump(&mut self) -> Result<(), Halt> {
        let (schedule, start) = (self.equation.schedule, self.phase.clone());
        let (first_kick, mut span) = (schedule.kick(start.t, self.times[1])?, self.times[1] - start.t);
        while start.t + span > start.t && span.is_normal() {
            let t = start.t + span;
            span *= 0.25;
            let kick = schedule.kick(start.t, t)?;
            if kick.is_finite() && kick <= JUMP * first_kick {
                let (at, phase) = (schedule.at(t)?, &mut self.phase);
                phase.copy_from(&start);
                phase.t = t;
                combine(&mut phase.w, &start.w, &start.grad, |w, grad| w - kick * grad);
                if refusal(phase.settle(self.problem))?.is_some() {
                    continue;
                }
                let share = at.alpha.exp() / (at.alpha.exp() + self.equation.mass * at.beta_rate.max(0.0));
                blend(&mut phase.x, &phase.z.primal, share);
                let is_near = |a: &[f64], b: &[f64], size: f64| squared_distance(a, b).sqrt() <= JUMP * size;
                // Where rounding is all that has moved x, a shorter jump would be no better.
                let is_rounding = phase.w == start.w;
                if (is_rounding || norm(&start.x) == 0.0 || is_near(&phase.x, &start.x, norm(&start.x)))
                    && refusal(self.equation.differentiate(self.problem, phase))?.is_none()
                    && (is_rounding || is_near(&phase.grad, &start.grad, norm(&start.grad)))
                {
                    return Ok(());
                }
            }
        }
        let message = format!("the schedule {} has no flow from t = {}; start later", schedule.name(), start.t);
        Err(crate::Error::Input(message).into())
    }

    /// Brings back an x that only the solver's error has put outside the domain or on its boundary.
    fn keep_inside(&mut self) -> Result<(), Stop> {
        /// Shares of the start to mix in. The last is still far below any tolerance that matters.
        const NUDGES: [f64; 4] = [0.0, 1e-15, 1e-13, 1e-11];
        let Self { problem, phase, scratch, .. } = self;
        if problem.contains(&phase.x)? {
            return Ok(());
        }
        scratch.copy_from_slice(&phase.x);
        insist(problem.region.project(&mut phase.x), Refusal::Domain)?;
        let is_error =
            squared_distance(&phase.x, scratch).sqrt() <= 10.0 * self.tolerance * norm(scratch).max(self.sizes.x);
        for nudge in NUDGES.into_iter().filter(|_| is_error) {
            blend(&mut phase.x, problem.x0(), nudge);
            if problem.contains(&phase.x)? {
                return Ok(());
            }
        }
        Err(Stop::Refused(Refusal::Domain))
    }

    /// Sets z from w, and makes x a point where f may be called.
    fn settle(&mut self) -> Result<(), Stop> {
        self.phase.settle(self.problem)?;
        if self.equation.mass == 0.0 {
            self.phase.x.copy_from_slice(&self.phase.z.primal);
        }
        Ok(())
    }

    /// ẇ at the x and w of `phase`. Its part along a normal of the domain moves nothing, and is left out so that w
    /// stays small and its tolerance tight.
    pub fn force(&mut self, rates: Rates, out: &mut [f64]) -> Result<(), Stop> {
        if refusal(self.equation.differentiate(self.problem, &mut self.phase))?.is_some() {
            insist(!self.problem.contains(&self.phase.x)?, Refusal::Objective)?;
            self.keep_inside()?;
            self.equation.differentiate(self.problem, &mut self.phase)?;
        }
        self.equation.force(self.problem, rates, &mut self.phase, out)?;
        for (range, block) in self.problem.region.blocks() {
            let (x, out) = (&self.phase.x[range.clone()], &mut out[range]);
            let level = || dot(x, out);
            match block {
                Domain::Simplex => {
                    let level = level();
                    out.iter_mut().for_each(|out| *out -= level);
                }
                Domain::Spectraplex(field) => {
                    let level = level();
                    field.diagonal(out.len()).for_each(|at| out[at] -= level);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// ẋ and ẇ at the state of `phase`.
    pub fn derivative(&mut self, velocity: &mut [f64], force: &mut [f64]) -> Result<(), Stop> {
        let rates = self.equation.rates(self.phase.t)?;
        self.settle()?;
        self.equation.velocity(rates, &self.phase, velocity);
        self.force(rates, force)
    }

    /// Leaves ẋ in `scratch`. Without mass that is the derivative of the mirror map along ẇ.
    fn find_velocity(&mut self) -> Result<(), Stop> {
        let rates = self.equation.rates(self.phase.t)?;
        if self.equation.mass > 0.0 {
            self.equation.velocity(rates, &self.phase, &mut self.scratch);
            return Ok(());
        }
        let mut force = vec![0.0; self.scratch.len()];
        self.force(rates, &mut force)?;
        let (Phase { x, w, .. }, out) = (&self.phase, &mut self.scratch);
        let is_projection = *self.problem.domain() != Domain::Reals && self.problem.geometry().is_quadratic();
        let geometry = self.problem.geometry();
        match if is_projection {
            mirror_derivative(geometry, w, &force, out)
        } else {
            geometry.hessian_solve(x, &force, out)
        } {
            Err(MirrorError::User(error)) => return Err(error.into()),
            Err(_) => out.fill(f64::NAN),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Adds the state of `phase` to the trajectory, with its velocity if the solver knows that better.
    pub fn record(&mut self, velocity: Option<&[f64]>) -> Result<(), Stop> {
        self.settle()?;
        self.keep_inside()?;
        if velocity.is_none() {
            self.find_velocity()?;
        }
        if self.phase.fun.is_nan() {
            self.phase.fun = self.problem.value(&self.phase.x)?;
        }
        self.path.push(self.phase.t, &self.phase, velocity.unwrap_or(&self.scratch));
        Ok(())
    }

    /// Called after each accepted step. Ends a flow that has blown up, or that the budget cannot finish.
    pub fn watch(&mut self, t: f64, x: &[f64]) -> Result<(), Halt> {
        self.problem.poll()?;
        if max_abs(x) > RUNAWAY * self.sizes.x.max(1.0) {
            return Err(self.breakdown(t, x, None));
        }
        let ((since, then), spent) = (self.forecast, self.problem.total_counts().nfev);
        if spent >= then + FORECAST_INTERVAL {
            self.forecast = (t, spent);
            let needed = (spent - then) as f64 * self.effort(t, self.end())? / self.effort(since, t)?;
            self.afford(needed, t)?;
        }
        Ok(())
    }

    fn afford(&self, needed: f64, t: f64) -> Result<(), Halt> {
        if needed <= self.budget.saturating_sub(self.problem.total_counts().nfev) as f64 {
            return Ok(());
        }
        let message = format!(
            "from t = {} the flow would need about {needed:.0e} more evaluations to reach t = {}, beyond the budget of {}; \
             end earlier, take longer steps, or raise the budget",
            t as f32,
            self.end(),
            self.budget
        );
        Err(Halt::Ended(Reason::MaxEvaluations, message))
    }

    /// ∫ω dt for a mode of unit curvature, to which the number of steps is proportional.
    fn effort(&self, from: f64, to: f64) -> Result<f64, Halt> {
        const PANELS: i32 = 64;
        let width = (to - from) / f64::from(PANELS);
        let frequency = |k: i32| {
            let at = self.equation.schedule.at(from + (f64::from(k) + 0.5) * width)?;
            Ok(width * (at.alpha + at.beta.min(0.5 * (at.beta - self.equation.mass.ln()))).exp())
        };
        (0..PANELS).map(frequency).sum()
    }

    /// The ending when steps have become too short to advance the time.
    pub fn breakdown(&self, t: f64, x: &[f64], refusal: Option<Refusal>) -> Halt {
        /// Growth by this factor is a blow-up, whatever else has failed.
        const GROWTH: f64 = 1e3;
        let size = max_abs(x);
        Halt::diverged(match refusal {
            _ if size > GROWTH * self.sizes.x.max(1.0) => format!(
                "the flow blows up near t = {}, where x has grown to {size:.1e}; is the objective bounded below?",
                t as f32
            ),
            Some(refusal) => format!("the flow cannot be continued beyond t = {}: {}", t as f32, refusal.cause()),
            None => format!("the flow blows up or is not smooth near t = {}, where no step is short enough", t as f32),
        })
    }

    /// Takes fixed steps. A time between two of them is reached by a side step, which the later ones do not feel.
    pub fn march(&mut self, integrator: &Integrator, step: f64) -> Result<(), Halt> {
        /// A time this share of a step away from the grid counts as on it.
        const ON_GRID: f64 = 1e-6;
        let (equation, scheme, start, remedy) = (self.equation, integrator.scheme, self.times[0], "shorten the step");
        let power = integrator.clock_power(&equation)?;
        let steps = (self.end().powf(power) - start.powf(power)) / step;
        self.afford(steps * scheme.cost(), start)?;
        let (mut grid, mut stages) = (self.phase.clone(), Stages::new(self.scratch.len()));
        // Euler's x would overshoot z until δe^α ≤ 1, so from a singular time it rests that long.
        let mut is_resting = scheme == Scheme::Euler && equation.mass > 0.0 && equation.schedule.is_singular(start)?;
        for k in 1_u64.. {
            let next = integrator.next_time(&equation, start, k as f64 * step)?;
            let slack = ON_GRID * (next - grid.t);
            is_resting = is_resting && (k == 1 || step * equation.schedule.at(grid.t)?.alpha.exp() > 1.0 + ON_GRID);
            let mut advance = |problem: &mut Problem, phase: &mut Phase, to: f64| {
                if !is_resting {
                    scheme.advance(&equation, problem, phase, &mut stages, to).map_err(|stop| stop.at(to, remedy))?;
                }
                phase.t = to;
                Ok::<(), Halt>(())
            };
            while let Some(t) = self.due(next - slack) {
                self.phase.copy_from(&grid);
                advance(self.problem, &mut self.phase, t)?;
                self.record(None).map_err(|stop| stop.at(t, remedy))?;
            }
            if self.due(self.end()).is_none() {
                break;
            }
            let due = self.due(next + slack);
            advance(self.problem, &mut grid, due.unwrap_or(next))?;
            if max_abs(&grid.x) > RUNAWAY * self.sizes.x.max(1.0) {
                return Err(Halt::diverged(format!(
                    "{} has blown up by t = {}; {remedy}",
                    integrator.name, next as f32
                )));
            }
            if let Some(t) = due {
                self.phase.copy_from(&grid);
                self.record(None).map_err(|stop| stop.at(t, remedy))?;
            }
            self.problem.poll()?;
        }
        Ok(())
    }
}
