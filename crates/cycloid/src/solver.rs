//! The builder that gathers a problem and its settings, and hands them to the driver.

mod constraints;
mod options;

use std::ops::ControlFlow;
use std::time::Duration;

use rand::SeedableRng;

use crate::driver::{self, Callback, Plan};
use crate::error::{require, require_length};
use crate::method::{self, Choice, erased};
use crate::options::{DEFAULT_TOL, Options};
use crate::problem::Stack;
use crate::vector::blend;
use crate::{
    Constraints, Domain, Error, Geometry, Method, Model, Objective, Problem, Progress, Schedule, Solution, Threads,
    UserError, geometry, schedule,
};

/// The share of the domain's centre that is mixed into a start on the boundary, which mirror steps could never leave.
const INWARD_SHARE: f64 = 0.01;

enum Source<'a> {
    Function(Box<dyn Objective + 'a>),
    Model(&'a dyn Model),
}

enum Named<'a> {
    Text(String),
    Object(Box<dyn Geometry + 'a>),
}

/// A solve that is being set up, from [`minimize`] or [`solve`].
#[must_use = "nothing happens until `run` is called"]
pub struct Solver<'a> {
    source: Source<'a>,
    x0: Option<Vec<f64>>,
    method: Result<Choice<'a>, Error>,
    domain: Option<Domain>,
    geometry: Option<Named<'a>>,
    schedule: Option<Result<Box<dyn Schedule + 'a>, Error>>,
    l1: f64,
    convex: bool,
    constraints: Vec<Box<dyn Constraints + 'a>>,
    options: Options,
    callback: Option<Box<Callback<'a>>>,
    interrupt: Option<Box<dyn FnMut() -> bool + 'a>>,
}

/// Minimises your own function from `x0`.
pub fn minimize<'a>(objective: impl Objective + 'a, x0: &[f64]) -> Solver<'a> {
    Solver::new(Source::Function(Box::new(objective))).start(x0)
}

/// Minimises a model's objective.
pub fn solve(model: &dyn Model) -> Solver<'_> {
    Solver::new(Source::Model(model))
}

impl<'a> Solver<'a> {
    fn new(source: Source<'a>) -> Self {
        Self {
            source,
            x0: None,
            method: Ok(Choice::Auto),
            domain: None,
            geometry: None,
            schedule: None,
            l1: 0.0,
            convex: false,
            constraints: Vec::new(),
            options: Options::default(),
            callback: None,
            interrupt: None,
        }
    }

    /// Starts from `x0`. A start outside a box is moved onto it.
    pub fn start(self, x0: &[f64]) -> Self {
        Self { x0: Some(x0.to_vec()), ..self }
    }

    /// A built-in method in its text form, such as `nesterov:step=0.1`. The default is `auto`.
    pub fn method(self, text: &str) -> Self {
        Self { method: method::parse(text), ..self }
    }

    /// A method as an object: a built-in one such as `method::Nesterov`, or your own.
    pub fn with_method(self, method: impl Method + 'a) -> Self {
        Self { method: Ok(Choice::Named(erased(method))), ..self }
    }

    /// Where x lives. The default is the geometry's own domain.
    pub fn domain(self, domain: Domain) -> Self {
        Self { domain: Some(domain), ..self }
    }

    /// A built-in geometry in its text form, such as `entropy`. The default is the one that suits the domain.
    pub fn geometry(self, text: &str) -> Self {
        Self { geometry: Some(Named::Text(text.into())), ..self }
    }

    /// A geometry as an object.
    pub fn with_geometry(self, geometry: Box<dyn Geometry + 'a>) -> Self {
        Self { geometry: Some(Named::Object(geometry)), ..self }
    }

    /// A schedule in its text form, such as `polynomial:p=3`, for a method that follows one. `auto` then runs `symplectic`.
    pub fn schedule(self, text: &str) -> Self {
        Self { schedule: Some(schedule::parse(text).map(|schedule| schedule as _)), ..self }
    }

    /// A schedule as an object.
    pub fn with_schedule(self, schedule: Box<dyn Schedule + 'a>) -> Self {
        Self { schedule: Some(Ok(schedule)), ..self }
    }

    /// Adds l1·‖x‖₁ to your own function.
    pub fn l1(self, l1: f64) -> Self {
        Self { l1, ..self }
    }

    /// Declares f convex and its gradient exact, which gives a `gap` on bounded domains.
    pub fn convex(self, convex: bool) -> Self {
        Self { convex, ..self }
    }

    /// Adds general [constraints](crate::constraint). Their multipliers are listed in the order of these calls.
    pub fn constraints(mut self, constraints: impl Constraints + 'a) -> Self {
        self.constraints.push(Box::new(constraints));
        self
    }

    /// Called after every iteration. `Break` ends the run with the reason `stopped`.
    pub fn callback(self, callback: impl FnMut(&Progress) -> Result<ControlFlow<()>, UserError> + 'a) -> Self {
        Self { callback: Some(Box::new(callback)), ..self }
    }

    /// Asked before every evaluation. True ends the run with the reason `interrupted`.
    pub fn interrupt(self, interrupted: impl FnMut() -> bool + 'a) -> Self {
        Self { interrupt: Some(Box::new(interrupted)), ..self }
    }

    /// Solves. A run that does not converge is still `Ok`: see [`Solution::success`].
    pub fn run(self) -> Result<Solution, Error> {
        let Self {
            source,
            x0,
            method,
            domain,
            geometry,
            schedule,
            l1,
            convex,
            constraints,
            options,
            mut callback,
            interrupt,
        } = self;
        let schedule = schedule.transpose()?;
        let choice = if schedule.is_some() { method?.under_schedule()? } else { method? };
        options.validate()?;
        require!(l1 >= 0.0 && l1.is_finite(), "l1 must be zero or a positive number, not {l1}");
        let threads = Threads::new(options.threads);
        let (mut objective, model): (Box<dyn Objective>, _) = match source {
            Source::Function(objective) => (objective, None),
            Source::Model(model) => (model.objective(&threads), Some(model)),
        };
        require!(model.is_none() || (domain.is_none() && l1 == 0.0), "a model has its own domain and l1 term");
        let domain = model.map(Model::domain).or(domain);
        let plain_start = model.map(Model::start);
        let mut x0 = x0.or_else(|| model?.warm_start()).or_else(|| plain_start.clone()).unwrap_or_default();
        let n = plain_start.as_ref().map_or(x0.len(), Vec::len);
        require_length!(x0.len(), n, "the start has {} entries, but the model has {n} variables", x0.len());
        require!(n > 0, "the start is empty; there must be at least one variable");
        if let Some(domain) = &domain {
            domain.validate(n)?;
        }

        let geometry_chosen = geometry.is_some();
        let finds_own_step = matches!(&choice, Choice::Named(method) if !method.is_textbook());
        let fitted = match model {
            Some(model) if finds_own_step && !geometry_chosen => model.fitted_geometry(&threads)?,
            _ => None,
        };
        let geometry = resolve(geometry.or(fitted.map(Named::Object)), domain.as_ref(), n)?;
        clip(&mut x0, geometry.domain());

        let mut setting = Setting {
            geometry,
            geometry_chosen,
            schedule,
            l1: model.map_or_else(|| vec![l1; if l1 > 0.0 { n } else { 0 }], Model::l1),
            convex,
            constraints: Stack::default(),
            choice,
            default_tol: model.map_or(DEFAULT_TOL, Model::default_tol),
            unit: model.map_or(1.0, Model::unit),
            is_model: model.is_some(),
            interrupt,
        };
        let callback = callback.as_mut().map(|callback| &mut **callback as _);
        if !constraints.is_empty() {
            setting = setting.constrained(constraints, &mut *objective, &mut x0, &options)?;
        }
        let mut solution = setting.run(&mut *objective, x0, plain_start, &options, callback)?;
        solution.warnings.splice(..0, model.map(Model::warnings).unwrap_or_default());
        Ok(solution)
    }
}

/// All of a problem but its objective and its start, so that it can be run more than once.
struct Setting<'a> {
    geometry: Box<dyn Geometry + 'a>,
    geometry_chosen: bool,
    schedule: Option<Box<dyn Schedule + 'a>>,
    l1: Vec<f64>,
    convex: bool,
    constraints: Stack<'a>,
    choice: Choice<'a>,
    default_tol: f64,
    unit: f64,
    is_model: bool,
    interrupt: Option<Box<dyn FnMut() -> bool + 'a>>,
}

impl Setting<'_> {
    /// The point from which a run that is given `x0` really starts.
    fn admit(&mut self, objective: &mut dyn Objective, x0: Vec<f64>) -> Result<Vec<f64>, Error> {
        interior_start(&mut Problem::new(objective, &mut *self.geometry, x0)?)
    }

    fn run(
        &mut self,
        objective: &mut dyn Objective,
        x0: Vec<f64>,
        plain_start: Option<Vec<f64>>,
        options: &Options,
        callback: Option<&mut Callback>,
    ) -> Result<Solution, Error> {
        let mut problem = Problem::new(objective, &mut *self.geometry, x0)?;
        problem.l1.clone_from(&self.l1);
        problem.schedule = self.schedule.as_deref();
        problem.constrain(std::mem::take(&mut self.constraints));
        problem.declared_convex = self.convex;
        problem.geometry_chosen = self.geometry_chosen;
        problem.default_stopping = options.tol.is_none() && options.max_iterations.is_none();
        problem.rng = SeedableRng::seed_from_u64(options.seed.unwrap_or(0));
        problem.budget.max_evaluations = options.max_evaluations;
        problem.budget.max_time = options.max_time.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        problem.budget.interrupt = self.interrupt.as_mut().map(|hook| &mut **hook as _);
        problem.use_difference_steps(&options.difference_steps);
        if options.central_differences {
            problem.use_central_differences();
        }
        let mut made = None;
        let method = self.choice.settle(&mut problem, &mut made);
        let start = interior_start(&mut problem)?;
        let plan = Plan {
            tol: options.tol.unwrap_or(self.default_tol),
            unit: self.unit,
            options,
            plain_start: plain_start.filter(|plain| *plain != start),
            is_model: self.is_model,
            callback: callback.map(|callback| callback as _),
        };
        driver::run(&mut problem, &**method, start, plan)
    }
}

fn resolve<'a>(named: Option<Named<'a>>, domain: Option<&Domain>, n: usize) -> Result<Box<dyn Geometry + 'a>, Error> {
    let geometry: Box<dyn Geometry> = match named {
        Some(Named::Object(geometry)) => geometry,
        Some(Named::Text(text)) => geometry::parse(&text, domain, n)?,
        None => geometry::default_on(domain.unwrap_or(&Domain::Reals), n)?,
    };
    let (own, asked) = (geometry.domain(), domain.unwrap_or(geometry.domain()));
    require!(own == asked, "the geometry {} lives on {}, not on this {}", geometry.name(), own.name(), asked.name());
    Ok(geometry)
}

fn clip(x: &mut [f64], domain: &Domain) {
    if let Domain::Box { lower, upper } = domain {
        x.iter_mut().zip(lower).zip(upper).filter(|((x, _), _)| x.is_finite()).for_each(|((x, lower), upper)| {
            *x = x.max(*lower).min(*upper);
        });
    }
}

/// The start, moved a little inwards if it lies where h has no gradient.
fn interior_start(problem: &mut Problem) -> Result<Vec<f64>, Error> {
    let mut x = problem.x0().to_vec();
    let is_kept = |problem: &mut Problem| problem.keeps_zeros && problem.value(&x).is_ok_and(f64::is_finite);
    if !problem.geometry().contains(&x)? && !is_kept(problem) {
        let centre = problem.region.centre_near(&x);
        blend(&mut x, &centre, INWARD_SHARE);
        let name = problem.geometry().name();
        if !problem.geometry().contains(&x)? {
            return Err(Error::outside(format!("the start is outside the domain of the geometry {name}")));
        }
    }
    Ok(x)
}
