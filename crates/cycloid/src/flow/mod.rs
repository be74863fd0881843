//! The flow of the Bregman Lagrangian in continuous time, with the quantities that explain it.
//!
//! ```
//! use cycloid::flow::Flow;
//!
//! let bowl = cycloid::objective::from_fn(|x, grad| {
//!     grad[0] = x[0];
//!     0.5 * x[0] * x[0]
//! });
//! let mut flow = Flow::new(bowl).schedule("polynomial:p=3");
//! let path = flow.run(&[1.0], &[0.0, 1.0, 2.0, 4.0])?;
//! let energy = flow.lyapunov(&path, &[0.0])?;
//! assert!(path.success() && energy.is_sorted_by(|earlier, later| earlier >= later));
//! # Ok::<(), cycloid::Error>(())
//! ```

mod adaptive;
pub(crate) mod equation;
mod integration;
pub(crate) mod integrator;
mod mechanics;
pub(crate) mod metric;
mod noise;
mod stiff;
mod system;
mod trajectory;

use std::time::Duration;

use rand::SeedableRng;

use equation::Equation;
use integrator::{INTEGRATORS, Integrator};
pub use mechanics::Energies;
use system::System;
pub use trajectory::Trajectory;

use crate::error::require;
use crate::schedule::{self, Polynomial, Scaling};
use crate::spec::{self, Entry, Spec};
use crate::vector::all_finite;
use crate::{Domain, Error, Geometry, Halt, Objective, Problem, Schedule, UserError, geometry};

const DEFAULT_RTOL: f64 = 1e-9;
const DEFAULT_MAX_EVALUATIONS: usize = 10_000_000;
/// The most numbers in each of a trajectory's arrays (1 GiB).
const MOST_STORED_NUMBERS: usize = 1 << 27;

/// A word as text, or as an object.
enum Given<T> {
    Default,
    Text(String),
    Object(T),
}

/// Which equation is solved.
#[derive(Clone, Copy, PartialEq)]
enum Dynamics {
    Accelerated,
    /// ẋ = −[∇²h(x)]⁻¹∇f(x).
    Mirror,
    /// ẋ = −∇f(x)/‖∇f(x)‖^((p−2)/(p−1)).
    Rescaled(f64),
}

type BuildDynamics = fn(&Spec) -> Result<Dynamics, Error>;

const DYNAMICS: &[Entry<BuildDynamics>] = &[
    Entry { name: "accelerated", keys: &[], build: |_| Ok(Dynamics::Accelerated) },
    Entry { name: "gradient", keys: &[], build: |_| Ok(Dynamics::Rescaled(2.0)) },
    Entry { name: "mirror", keys: &[], build: |_| Ok(Dynamics::Mirror) },
    Entry {
        name: "rescaled",
        keys: &["p"],
        build: |spec| {
            let p = spec.number("p")?.unwrap_or(3.0);
            require!(p > 1.0, "rescaled: p must be above 1, not {p}");
            Ok(Dynamics::Rescaled(p))
        },
    },
];

/// α = β = 0, under which a flow without mass runs on the plain clock.
struct Steady;

impl Schedule for Steady {
    fn at(&self, t: f64) -> Result<Scaling, UserError> {
        Ok(Scaling::new([0.0, 0.0, t], [0.0, 1.0]))
    }

    fn name(&self) -> String {
        "none".into()
    }
}

/// An objective with a geometry, a schedule and a mass: a mechanical system, and the way to integrate it.
#[must_use = "nothing happens until `run` is called"]
pub struct Flow<'a> {
    objective: Box<dyn Objective + 'a>,
    domain: Option<Domain>,
    geometry: Given<Box<dyn Geometry + 'a>>,
    schedule: Given<Box<dyn Schedule + 'a>>,
    dynamics: String,
    mass: f64,
    temperature: f64,
    seed: u64,
    v0: Option<Vec<f64>>,
    integrator: String,
    step: Option<f64>,
    rtol: f64,
    max_evaluations: Option<usize>,
    max_time: Option<f64>,
    interrupt: Option<Box<dyn FnMut() -> bool + 'a>>,
}

impl<'a> Flow<'a> {
    /// The flow of f under the default schedule, `polynomial:p=2,C=0.25`.
    pub fn new(objective: impl Objective + 'a) -> Self {
        Self {
            objective: Box::new(objective),
            domain: None,
            geometry: Given::Default,
            schedule: Given::Default,
            dynamics: "accelerated".into(),
            mass: 1.0,
            temperature: 0.0,
            seed: 0,
            v0: None,
            integrator: "adaptive".into(),
            step: None,
            rtol: DEFAULT_RTOL,
            max_evaluations: None,
            max_time: None,
            interrupt: None,
        }
    }

    /// Where x lives. The default is the geometry's own domain.
    pub fn domain(self, domain: Domain) -> Self {
        Self { domain: Some(domain), ..self }
    }

    /// A built-in geometry in its text form. The default suits the domain, and is `fermi-dirac` in a box.
    pub fn geometry(self, text: &str) -> Self {
        Self { geometry: Given::Text(text.into()), ..self }
    }

    /// A geometry as an object.
    pub fn with_geometry(self, geometry: Box<dyn Geometry + 'a>) -> Self {
        Self { geometry: Given::Object(geometry), ..self }
    }

    /// A schedule in its text form: see [`schedule::parse`].
    pub fn schedule(self, text: &str) -> Self {
        Self { schedule: Given::Text(text.into()), ..self }
    }

    /// A schedule as an object.
    pub fn with_schedule(self, schedule: Box<dyn Schedule + 'a>) -> Self {
        Self { schedule: Given::Object(schedule), ..self }
    }

    /// `accelerated` (the default), or a flow of first order on the plain clock: `gradient`, `mirror` or `rescaled:p=3`.
    pub fn dynamics(self, text: &str) -> Self {
        Self { dynamics: text.into(), ..self }
    }

    /// The lag of x behind z: 1 (the default) is the schedule's own flow, and 0 the mirror flow at the time ∫e^(α+β).
    pub fn mass(self, mass: f64) -> Self {
        Self { mass, ..self }
    }

    /// Adds the noise under which x comes to have the density e^(−f/temperature), in any geometry. The default, 0, is
    /// none. The default schedule is then held from t = 2/√temperature, so that its friction does not fade.
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature, ..self }
    }

    /// The seed of the noise, by default 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The velocity at the start. The default is rest.
    pub fn velocity(self, v0: &[f64]) -> Self {
        Self { v0: Some(v0.to_vec()), ..self }
    }

    /// `adaptive` (the default), or `euler`, `runge-kutta` or `symplectic` in its text form, with a step.
    pub fn integrator(self, text: &str) -> Self {
        Self { integrator: text.into(), ..self }
    }

    /// The step of an integrator other than `adaptive`.
    pub fn step(self, step: f64) -> Self {
        Self { step: Some(step), ..self }
    }

    /// The relative accuracy of the adaptive solver, by default 1e-9.
    pub fn rtol(self, rtol: f64) -> Self {
        Self { rtol, ..self }
    }

    /// The budget of calls of f, by default ten million beside one for each time.
    pub fn max_evaluations(self, evaluations: usize) -> Self {
        Self { max_evaluations: Some(evaluations), ..self }
    }

    /// The budget of time, in seconds.
    pub fn max_time(self, seconds: f64) -> Self {
        Self { max_time: Some(seconds), ..self }
    }

    /// Asked before every evaluation. True ends the run with the reason `interrupted`.
    pub fn interrupt(self, interrupted: impl FnMut() -> bool + 'a) -> Self {
        Self { interrupt: Some(Box::new(interrupted)), ..self }
    }

    /// The flow from `x0` at `times[0]`, read at each of the increasing `times`. One that ends early is still `Ok`,
    /// and holds the times that it reached: see [`Trajectory::success`].
    pub fn run(&mut self, x0: &[f64], times: &[f64]) -> Result<Trajectory, Error> {
        let (v0, rtol, n) = (self.v0.clone(), self.rtol, x0.len());
        check_times(times)?;
        require!(
            times.len().saturating_mul(n) <= MOST_STORED_NUMBERS,
            "{} times of {n} variables are more than the {MOST_STORED_NUMBERS} numbers that a trajectory holds; ask for fewer",
            times.len()
        );
        require!(rtol > 0.0 && rtol < 1.0, "rtol must be between 0 and 1, not {rtol}");
        require!(v0.iter().all(|v0| v0.len() == n && all_finite(v0)), "v0 must have {n} finite entries, as x0 has");
        require!(self.max_evaluations != Some(0), "the budget of evaluations must be at least 1");
        require!(self.max_time.is_none_or(|seconds| seconds >= 0.0), "the time limit must not be negative");
        let budget = self.max_evaluations.unwrap_or(DEFAULT_MAX_EVALUATIONS + times.len());
        let max_time = self.max_time.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        self.with_system(x0, |system| {
            (system.problem.budget.max_evaluations, system.problem.budget.max_time) = (Some(budget), max_time);
            let mut path = Trajectory::new(system.problem.geometry().name(), system.equation.schedule.name());
            match system.integrate(times, v0.as_deref(), rtol, &mut path) {
                Err(Halt::Ended(reason, message)) => path.end_early(reason, message),
                outcome => outcome?,
            }
            path.counts = system.problem.total_counts();
            Ok(path)
        })
    }

    fn with_system<T>(&mut self, x: &[f64], work: impl FnOnce(&mut System) -> Result<T, Halt>) -> Result<T, Error> {
        let (build, spec) = spec::lookup("dynamics", DYNAMICS, &self.dynamics)?;
        let (dynamics, mut integrator) = (build(&spec)?, self.parsed_integrator()?);
        require!(
            self.mass >= 0.0 && self.mass.is_finite(),
            "mass must be zero or a positive number, not {}",
            self.mass
        );
        let temperature = self.temperature;
        require!(
            temperature >= 0.0 && temperature.is_finite(),
            "temperature must be zero or a positive number, not {temperature}"
        );
        let mut own_schedule = integrator.as_mut().and_then(|scheme| scheme.schedule.take());
        let held = noise::Held::at_temperature(temperature);
        let usual: &dyn Schedule = if temperature > 0.0 { &held } else { &Polynomial::NESTEROV };
        let has_schedule = !matches!(self.schedule, Given::Default);
        require!(!has_schedule || own_schedule.is_none(), "the flow and its integrator both have a schedule; give one");
        require!(
            dynamics == Dynamics::Accelerated || (!has_schedule && own_schedule.is_none() && self.mass == 1.0),
            "the {} flow has neither a schedule nor a mass; for one on a schedule's clock, use mass 0 instead",
            self.dynamics
        );
        let schedule: &dyn Schedule = match &self.schedule {
            _ if dynamics != Dynamics::Accelerated => &Steady,
            Given::Object(schedule) => &**schedule,
            Given::Text(text) => &**own_schedule.insert(schedule::parse(text)?),
            Given::Default => own_schedule.as_deref().map_or(usual, |schedule| schedule),
        };
        let equation = match dynamics {
            Dynamics::Accelerated => Equation { schedule, mass: self.mass, rescaling: 0.0 },
            Dynamics::Mirror => Equation { schedule, mass: 0.0, rescaling: 0.0 },
            Dynamics::Rescaled(p) => Equation { schedule, mass: 0.0, rescaling: (p - 2.0) / (p - 1.0) },
        };

        require!(!x.is_empty(), "the start is empty; there must be at least one variable");
        let (mut made, is_object) = (None, matches!(self.geometry, Given::Object(_)));
        let geometry: &mut dyn Geometry = match &mut self.geometry {
            Given::Object(geometry) => &mut **geometry,
            Given::Text(text) => &mut **made.insert(geometry::parse(text, self.domain.as_ref(), x.len())?),
            Given::Default => {
                &mut **made.insert(geometry::smooth_on(self.domain.as_ref().unwrap_or(&Domain::Reals), x.len())?)
            }
        };
        geometry::check_dimension(geometry, x.len())?;
        let (name, own) = (geometry.name(), geometry.domain());
        let asked = self.domain.as_ref().filter(|_| is_object).unwrap_or(own);
        require!(own == asked, "the geometry {name} lives on {}, not on this {}", own.name(), asked.name());
        require!(
            !matches!(dynamics, Dynamics::Rescaled(_)) || (geometry.is_euclidean() && *own == Domain::Reals),
            "the {} flow is Euclidean and unconstrained; in another geometry or domain use the mirror flow",
            self.dynamics
        );
        let mut problem = Problem::new(&mut *self.objective, geometry, x.to_vec())?;
        problem.budget.interrupt = self.interrupt.as_mut().map(|hook| &mut **hook as _);
        problem.rng = SeedableRng::seed_from_u64(self.seed);
        let start = problem.x0().to_vec();
        if !problem.geometry().contains(&start)? {
            return Err(Error::outside(format!(
                "the start is on or outside the boundary of the domain of the geometry {name}, which has no gradient there; move it inside"
            )));
        }
        if let Some(integrator) = &integrator {
            integrator.check(&equation, &mut problem)?;
        }
        work(&mut System { problem: &mut problem, equation, dynamics, temperature, integrator: integrator.as_ref() })
            .map_err(|halt| match halt {
                Halt::Failed(error) => error,
                Halt::Ended(_, message) => Error::Input(message),
            })
    }

    fn parsed_integrator(&self) -> Result<Option<Integrator>, Error> {
        let (build, spec) = spec::lookup("integrator", INTEGRATORS, &self.integrator)?;
        let Some(mut integrator) = build(&spec)? else {
            require!(
                self.step.is_none(),
                "the adaptive integrator finds its own steps; set rtol, or name another integrator"
            );
            return Ok(None);
        };
        for key in ["t0", "mass", "restart", "looping"] {
            let is_absent = spec.text(key).is_none_or(|text| text.eq_ignore_ascii_case("false"));
            require!(
                is_absent,
                "the key {key} is for minimising; a flow has its own times and mass, and never restarts"
            );
        }
        require!(self.step.is_none() || integrator.step.is_none(), "the step is given twice");
        integrator.step = integrator.step.or(self.step);
        require!(self.step.is_none_or(|step| step > 0.0 && step.is_finite()), "step must be a positive number");
        Ok(Some(integrator))
    }
}

fn check_times(times: &[f64]) -> Result<(), Error> {
    require!(!times.is_empty(), "there are no times; give at least the time of the start");
    require!(all_finite(times) && (times[times.len() - 1] - times[0]).is_finite(), "the times must be finite");
    for (i, pair) in times.windows(2).enumerate() {
        require!(
            pair[0] < pair[1],
            "the times must increase, but t[{}] = {} follows t[{i}] = {}",
            i + 1,
            pair[1],
            pair[0]
        );
    }
    Ok(())
}
