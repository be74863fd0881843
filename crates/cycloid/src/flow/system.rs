//! The choice of a solver for a flow: fixed steps, adaptive, stiff or noisy.

use super::equation::Equation;
use super::integration::Integration;
use super::integrator::{Integrator, Scheme};
use super::{DEFAULT_RTOL, Dynamics, Trajectory, adaptive, noise, stiff};
use crate::error::require;
use crate::{Error, Halt, Problem, schedule};

/// The stiff solver is the cheaper one where x relaxes to z this many times while t grows by the factor e.
const STIFFNESS: f64 = 100.0;

/// A flow's settings, made into objects for one point.
pub(super) struct System<'s, 'p> {
    pub problem: &'s mut Problem<'p>,
    pub equation: Equation<'s>,
    pub dynamics: Dynamics,
    pub temperature: f64,
    /// `None` is the adaptive solver.
    pub integrator: Option<&'s Integrator>,
}

impl System<'_, '_> {
    fn diffuse(
        &mut self,
        times: &[f64],
        v0: Option<&[f64]>,
        step: Option<f64>,
        path: &mut Trajectory,
    ) -> Result<(), Halt> {
        require!(self.equation.rescaling == 0.0, "the rescaled flow has no temperature; use the gradient flow");
        require!(
            self.integrator.is_none_or(|integrator| integrator.scheme == Scheme::Leapfrog),
            "a noisy flow needs the integrator adaptive, or the plain symplectic with a step"
        );
        path.integrator =
            format!("{} with noise and Metropolis's test", self.integrator.map_or("adaptive", |it| &it.name));
        let mut integration = Integration::begin(self.problem, self.equation, times, v0, DEFAULT_RTOL, path)?;
        if times.len() == 1 {
            return Ok(());
        }
        if self.equation.schedule.is_singular(times[0])? {
            integration.jump()?;
        }
        noise::solve(&mut integration, self.temperature, step)
    }

    pub fn integrate(
        &mut self,
        times: &[f64],
        v0: Option<&[f64]>,
        rtol: f64,
        path: &mut Trajectory,
    ) -> Result<(), Halt> {
        /// The first step from a regular time, as a share of the whole span. The solver soon corrects it.
        const FIRST_STEP: f64 = 1e-4;
        let (Equation { schedule, mass, .. }, start, end) = (self.equation, times[0], times[times.len() - 1]);
        let is_singular = schedule.is_singular(start)?;
        if is_singular {
            let soon = start + FIRST_STEP * times.get(1).map_or(1.0, |next| next - start).min(start.abs().max(1.0));
            require!(
                schedule.at(soon)?.is_finite(),
                "the schedule {} is not defined from t = {start}",
                schedule.name()
            );
        }
        let step = self.integrator.map(|integrator| {
            integrator.step.ok_or_else(|| Error::Input(format!("the integrator {} needs a step", integrator.name)))
        });
        let step = step.transpose()?;
        if self.temperature > 0.0 {
            return self.diffuse(times, v0, step, path);
        }
        let pull = if is_singular && end > start { (end - start) * schedule.at(end)?.alpha.exp() } else { 0.0 };
        let is_stiff = mass > 0.0 && pull.max(2.0) / mass > STIFFNESS;
        let adaptive = if is_stiff { "adaptive (exponential collocation)" } else { "adaptive (DOP853)" };
        path.integrator = self.integrator.map_or(adaptive, |integrator| &integrator.name).into();
        let mut integration = Integration::begin(self.problem, self.equation, times, v0, rtol, path)?;
        if end == start {
            return Ok(());
        }
        if schedule.lyapunov_weight(end)?.is_none() {
            // A schedule that stops being finite is reported when the flow gets there.
            let violations = schedule::check_ideal(schedule, start, end).or_else(|error| match error {
                error if error.is_input() => Ok(Vec::new()),
                error => Err(error),
            })?;
            let warn = |violation| format!("the schedule is not ideal, so no rate is guaranteed: {violation}");
            integration.path.warnings.extend(violations.iter().map(warn));
        }
        if let Some((integrator, step)) = self.integrator.zip(step) {
            return integration.march(integrator, step);
        }
        if is_singular {
            integration.jump()?;
        }
        let first_step = if is_singular { 0.5 * (integration.phase.t - start) } else { FIRST_STEP * (end - start) };
        if is_stiff {
            stiff::solve(&mut integration, first_step)
        } else {
            adaptive::solve(&mut integration, first_step)
        }
    }
}
