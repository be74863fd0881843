//! Draws from the density ∝ e^(−f) by Langevin diffusions, and the exact law of those diffusions on Gaussians.
//!
//! ```
//! use cycloid::{Domain, formula::Formula, sample};
//!
//! let gamma = Formula::new("2*x - 5*log(x)", &["x"])?;
//! let samples = sample::parallel(gamma, &[1.0]).domain(Domain::Orthant).run()?;
//! assert!(samples.warnings.is_empty() && (samples.summary[0].mean - 3.0).abs() < 0.15);
//! # Ok::<(), cycloid::Error>(())
//! ```

mod bias;
mod chain;
mod chart;
mod checks;
mod diagnostics;
mod dual;
mod ensemble;
mod fokker_planck;
mod metric;
mod potential;
mod samples;
mod scheme;
mod tails;
mod warm_up;

use std::cell::RefCell;

pub use diagnostics::{Summary, effective_size, summarise};
pub use fokker_planck::{Diffusion, FokkerPlanck, Law};
pub use samples::Samples;
pub use scheme::names;

use crate::error::{require, require_length};
use crate::{Counts, Domain, Error, Geometry, Model, Objective, Reason, Threads, geometry};
use chart::Chart;
use checks::Checks;
use dual::{Dual, DualPotential};
use ensemble::{Ensemble, Objectives};
use potential::Scaling;
use scheme::{Kind, Scheme};

/// The draws are kept in memory, and this many numbers take 2.4 GB.
const MOST_NUMBERS: usize = 300_000_000;
const MOST_CHAINS: usize = 100_000;
/// Unless it is told how many, each chain makes this many draws, and goes on to the second number if the checks ask.
const FIRST_DRAWS: usize = 1000;
const MOST_DRAWS: usize = 16_000;
/// The iterations spent on moving a model's start towards its mode.
const APPROACH: usize = 200;

enum Source<'a> {
    Shared(Box<dyn Objective + 'a>),
    Copied(Box<dyn Fn() -> Box<dyn Objective + Send + 'a> + 'a>),
    Model(&'a dyn Model),
}

type BoxedGeometry = Box<dyn Geometry + Send>;
/// Makes the geometry, once the domain and the number of variables are known.
type MakeGeometry = Box<dyn FnOnce(Option<&Domain>, usize) -> Result<BoxedGeometry, Error>>;

/// A run of chains that is being set up, from [`function`], [`parallel`] or [`model`].
#[must_use = "nothing happens until `run` is called"]
pub struct Sampler<'a> {
    source: Source<'a>,
    x0: Option<Vec<f64>>,
    domain: Option<Domain>,
    geometry: Option<MakeGeometry>,
    scheme: Result<Scheme, Error>,
    chains: usize,
    draws: Option<usize>,
    warmup: Option<usize>,
    temperature: Option<f64>,
    seed: u64,
    threads: Option<usize>,
    names: Vec<String>,
    interrupt: Box<dyn FnMut(f64) -> bool + 'a>,
}

/// Samples e^(−f) for your own f. The chains take turns with it on the calling thread.
pub fn function<'a>(potential: impl Objective + 'a, x0: &[f64]) -> Sampler<'a> {
    Sampler::new(Source::Shared(Box::new(potential))).start(x0)
}

/// As [`function`], but each chain has a copy of f and they run side by side. The draws are the same.
pub fn parallel<'a>(potential: impl Objective + Clone + Send + 'a, x0: &[f64]) -> Sampler<'a> {
    Sampler::new(Source::Copied(Box::new(move || Box::new(potential.clone())))).start(x0)
}

/// Samples a model's posterior, whose potential is [`Model::total_weight`] times its objective. If the model's
/// [noise](Model::noise) is unknown, its standard deviation is sampled too, as a last variable named `sigma`.
pub fn model(model: &dyn Model) -> Sampler<'_> {
    Sampler::new(Source::Model(model))
}

impl<'a> Sampler<'a> {
    fn new(source: Source<'a>) -> Self {
        Self {
            source,
            x0: None,
            domain: None,
            geometry: None,
            scheme: Scheme::parse("auto"),
            chains: 4,
            draws: None,
            warmup: None,
            temperature: None,
            seed: 0,
            threads: None,
            names: Vec::new(),
            interrupt: Box::new(|_| false),
        }
    }

    /// Starts the chains around `x0`. A model's start is otherwise its mode.
    pub fn start(self, x0: &[f64]) -> Self {
        Self { x0: Some(x0.to_vec()), ..self }
    }

    /// Where x lives: the reals, a box, the orthant, the simplex or a product of them.
    pub fn domain(self, domain: Domain) -> Self {
        Self { domain: Some(domain), ..self }
    }

    /// The geometry in whose dual point the chains move, in its text form. The default suits the domain. In any other
    /// the chains take turns on the calling thread.
    pub fn geometry(self, text: &str) -> Self {
        let text = text.to_owned();
        Self { geometry: Some(Box::new(move |domain, n| geometry::parse(&text, domain, n))), ..self }
    }

    /// A geometry as an object.
    pub fn with_geometry(self, geometry: Box<dyn Geometry + Send>) -> Self {
        Self { geometry: Some(Box::new(|_, _| Ok(geometry))), ..self }
    }

    /// A sampler in its text form, such as `underdamped:step=0.1,friction=2`. The default is `auto`.
    pub fn method(self, text: &str) -> Self {
        Self { scheme: Scheme::parse(text), ..self }
    }

    /// The number of chains, by default 4.
    pub fn chains(self, chains: usize) -> Self {
        Self { chains, ..self }
    }

    /// The draws kept from each chain. By default it keeps 1000, and up to 16,000 if the checks ask for more.
    pub fn draws(self, draws: usize) -> Self {
        Self { draws: Some(draws), ..self }
    }

    /// The iterations that tune each chain and are then discarded. The default is 600 for `auto`; the other samplers
    /// take single steps, and get at least a quarter as many as they keep.
    pub fn warmup(self, iterations: usize) -> Self {
        Self { warmup: Some(iterations), ..self }
    }

    /// Samples e^(−f/temperature). For a linear model this fixes the variance of the noise.
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// The seed of all random choices, by default 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// How many chains may run at once, which never changes the draws.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The names by which warnings refer to the variables, in place of their numbers.
    pub fn names(self, names: Vec<String>) -> Self {
        Self { names, ..self }
    }

    /// Asked often, on the calling thread, with the share of the work that is done. True ends the run, which keeps
    /// the draws that every chain has made.
    pub fn interrupt(self, interrupted: impl FnMut(f64) -> bool + 'a) -> Self {
        Self { interrupt: Box::new(interrupted), ..self }
    }

    /// Samples. Chains that have not mixed are still `Ok`: see [`Samples::success`].
    pub fn run(self) -> Result<Samples, Error> {
        let Self { source, x0, domain, chains, draws, temperature, mut interrupt, .. } = self;
        let scheme = self.scheme?;
        require!((1..=MOST_CHAINS).contains(&chains), "chains must be from 1 to {MOST_CHAINS}, not {chains}");
        require!(draws != Some(0), "draws must be at least 1");
        require!(self.threads != Some(0), "threads must be at least 1");
        if let Some(temperature) = temperature {
            require!(temperature > 0.0 && temperature.is_finite(), "temperature must be positive, not {temperature}");
        }
        let n = if let Source::Model(model) = source { model.start().len() } else { x0.as_ref().map_or(0, Vec::len) };
        require_length!(x0.as_ref().map_or(n, Vec::len), n, "the start must have the model's {n} entries");
        // Each draw also has its potential, and needs room while it is ranked. An unadjusted one keeps its scores too.
        let numbers = if scheme.is_adjusted { n + 4 } else { 3 * n + 4 };
        let (room, mut length) = (MOST_NUMBERS / chains / numbers, draws.unwrap_or(FIRST_DRAWS));
        require!(length <= room, "chains × draws × {numbers} numbers must not pass {MOST_NUMBERS}; keep fewer draws");
        let budget = draws.unwrap_or(MOST_DRAWS.min(room));
        let warmup = self.warmup.unwrap_or_else(|| scheme.usual_warmup(length));
        require!(warmup > 0 || scheme.step.is_some(), "with no warm-up the step cannot be tuned; give the sampler one");
        let threads = Threads::new(self.threads);

        let domain = if let Source::Model(model) = source {
            require!(domain.is_none(), "a model has its own domain");
            Some(model.domain())
        } else {
            domain
        };
        let (domain, chosen) = place(domain, self.geometry, n)?;
        let mut target = if let Source::Model(model) = source {
            require!(
                chosen.is_none() || model.redundant().is_empty(),
                "some of this model's coefficients are fixed for sampling, so it takes no other geometry"
            );
            Chart::check(&model.domain())?;
            let (mode, approach) = mode(model, self.threads, &mut interrupt)?;
            Target::of_model(
                model,
                x0.as_ref().unwrap_or(&mode),
                Scaling::of_model(model, &mode, temperature, &threads)?,
                approach,
            )?
        } else {
            let x0 = x0.unwrap_or_default();
            let (chart, w0) = Chart::new(&domain, x0.clone(), &[], 1.0)?;
            Target {
                x0,
                chart,
                w0,
                scaling: Scaling::of_function(temperature),
                approach: Counts::default(),
                warnings: Vec::new(),
            }
        };
        let dual = chosen.map(|geometry| target.move_into(geometry, scheme)).transpose()?.map(RefCell::new);
        let Target { chart, w0, scaling, approach, warnings, .. } = target;
        let names = variable_names(self.names, n, scaling.sigma().is_some());

        // The chains are what runs in parallel, so each evaluates a model on one thread.
        let within = if chains == 1 { threads.clone() } else { Threads::new(Some(1)) };
        let objectives = match (source, &dual) {
            (source, Some(dual)) => {
                let objective: Box<dyn Objective> = match source {
                    Source::Shared(objective) => objective,
                    Source::Copied(copy) => copy(),
                    Source::Model(model) => model.objective(&threads),
                };
                Objectives::Shared(Box::new(DualPotential { dual, potential: scaling.apply(objective) }), Some(dual))
            }
            (Source::Shared(objective), None) => Objectives::Shared(Box::new(scaling.apply(objective)), None),
            (Source::Copied(copy), None) => {
                Objectives::Own((0..chains).map(|_| Box::new(scaling.apply(copy())) as _).collect())
            }
            (Source::Model(model), None) => {
                Objectives::Own((0..chains).map(|_| Box::new(scaling.apply(model.objective(&within))) as _).collect())
            }
        };
        let mut ensemble = Ensemble::new(&chart, scheme, objectives, &threads, &mut *interrupt, chains, self.seed);
        ensemble.warm_up(&w0, warmup, length)?;
        loop {
            ensemble.draw_until(length)?;
            let mut samples = Samples::gather(&ensemble, &names, &threads);
            let checks = Checks::of(&samples, &ensemble);
            if let Some(longer) = checks.longer(&samples, budget) {
                length = longer;
                continue;
            }
            samples.success = checks.pass(&samples);
            samples.warnings = [warnings, checks.warnings(&samples)].concat();
            samples.nfev += approach.nfev;
            samples.njev += approach.njev;
            samples.warmup_njev += approach.njev;
            if let Some(dual) = &dual {
                samples.method += &format!(", in the geometry {}", dual.borrow().name());
            }
            return Ok(samples);
        }
    }
}

/// What is sampled, and from where.
struct Target {
    x0: Vec<f64>,
    chart: Chart,
    w0: Vec<f64>,
    scaling: Scaling,
    /// The work of finding a model's mode.
    approach: Counts,
    warnings: Vec<String>,
}

impl Target {
    fn of_model(model: &dyn Model, x0: &[f64], scaling: Scaling, approach: Counts) -> Result<Self, Error> {
        let (n, mut x0, mut domain) = (x0.len(), x0.to_vec(), model.domain());
        if let Some(sigma) = scaling.sigma() {
            x0.push(sigma);
            domain = Domain::Product(vec![(0..n, domain), (n..n + 1, Domain::Orthant)]);
        }
        let (chart, w0) = Chart::new(&domain, x0.clone(), &model.redundant(), scaling.sigma().unwrap_or(1.0))?;
        Ok(Self { x0, chart, w0, scaling, approach, warnings: model.warnings() })
    }

    /// Makes the dual point of this geometry the variables. A sampled noise keeps its logarithm.
    fn move_into(&mut self, mut geometry: BoxedGeometry, scheme: Scheme) -> Result<Dual, Error> {
        if self.scaling.sigma().is_some() {
            let noise: BoxedGeometry = Box::new(geometry::Entropy::on(Domain::Orthant)?);
            geometry = Box::new(geometry::Product::new([(self.x0.len() - 1, geometry), (1, noise)])?);
        }
        let (dual, start) = Dual::new(geometry, &self.x0)?;
        let is_textbook_mirror = scheme.kind == Kind::Mirror && !scheme.is_adjusted;
        let range = if is_textbook_mirror { Domain::Reals } else { dual.range(&start) };
        (self.chart, self.w0) = Chart::new(&range, start, &[], 1.0)?;
        Ok(dual)
    }
}

/// The domain, and the geometry unless it is the one that the domain's own chart has.
fn place(
    domain: Option<Domain>,
    make: Option<MakeGeometry>,
    n: usize,
) -> Result<(Domain, Option<BoxedGeometry>), Error> {
    let Some(make) = make.filter(|_| n > 0) else { return Ok((domain.unwrap_or_default(), None)) };
    let chosen = make(domain.as_ref(), n)?;
    geometry::check_dimension(&*chosen, n)?;
    let (name, own) = (chosen.name(), chosen.domain().clone());
    let asked = domain.as_ref().unwrap_or(&own);
    require!(own == *asked, "the geometry {name} lives on {}, not on this {}", own.name(), asked.name());
    Chart::check(&own)?;
    let is_usual = name == geometry::smooth_on(&own, n)?.name();
    Ok((own, (!is_usual).then_some(chosen)))
}

/// A point at or near the mode of a model's posterior, and the work that it took.
fn mode(
    model: &dyn Model,
    threads: Option<usize>,
    interrupt: &mut dyn FnMut(f64) -> bool,
) -> Result<(Vec<f64>, Counts), Error> {
    let solver = crate::solve(model).options(crate::Options { threads, ..Default::default() }).max_iterations(APPROACH);
    let mode = solver.interrupt(|| interrupt(0.0)).run()?;
    require!(
        !matches!(mode.reason, Reason::NoMinimiser | Reason::Unbounded),
        "the posterior is improper, since it has no mode: {}",
        mode.message
    );
    Ok((mode.x, mode.counts))
}

/// The given names, numbers for the rest of the `n` variables, and a name of its own for the noise.
fn variable_names(mut names: Vec<String>, n: usize, has_noise: bool) -> Vec<String> {
    names.truncate(n);
    names.extend((names.len()..n).map(|i| format!("variable {i}")));
    let noise = if names.iter().any(|name| name == "sigma") { "(sigma)" } else { "sigma" };
    names.extend(has_noise.then(|| noise.into()));
    names
}
