//! The samplers, and the Fokker-Planck solution.

use std::sync::atomic::Ordering::Relaxed;

use cycloid::sample::{self, Diffusion, FokkerPlanck, Sampler, Samples, Summary};
use cycloid::{Domain, Error, Field, Geometry};
use cycloid_kit::report::Chains;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::Numbers;
use crate::array::Layout;
use crate::error::OrRaise;
use crate::function::{Bounds, Function, domain};
use crate::model::NativeModel;
use crate::solve::{Outcome, Signals};
use crate::theory;

type Chosen = Box<dyn Geometry + Send>;

/// `cycloid._sampling.sample.Plan`.
#[derive(FromPyObject)]
pub struct Plan {
    method: String,
    geometry: Option<Py<PyAny>>,
    draws: Option<usize>,
    chains: usize,
    warmup: Option<usize>,
    temperature: Option<f64>,
    seed: u64,
    threads: Option<usize>,
    names: Vec<String>,
}

impl Plan {
    fn geometry(&self, py: Python<'_>, domain: Option<&Domain>, layout: &Layout) -> PyResult<Option<Chosen>> {
        self.geometry.as_ref().map(|given| theory::geometry(given.bind(py), domain, layout)).transpose()
    }

    fn run<'a>(
        self,
        sampler: Sampler<'a>,
        geometry: Option<Chosen>,
        signals: &'a mut Signals,
    ) -> Result<Samples, Error> {
        let mut sampler = sampler
            .method(&self.method)
            .chains(self.chains)
            .seed(self.seed)
            .names(self.names)
            .interrupt(|_| signals.interrupted());
        if let Some(geometry) = geometry {
            sampler = sampler.with_geometry(geometry);
        }
        if let Some(draws) = self.draws {
            sampler = sampler.draws(draws);
        }
        if let Some(temperature) = self.temperature {
            sampler = sampler.temperature(temperature);
        }
        if let Some(warmup) = self.warmup {
            sampler = sampler.warmup(warmup);
        }
        if let Some(threads) = self.threads {
            sampler = sampler.threads(threads);
        }
        sampler.run()
    }
}

#[pyfunction]
pub fn sample_function<'py>(
    py: Python<'py>,
    mut function: Function,
    plan: Plan,
    domain: Option<&str>,
    bounds: Option<Bounds>,
) -> PyResult<Outcome<'py>> {
    let (layout, spared) = (function.layout.clone(), function.spared.clone());
    if layout.field == Field::Complex {
        return Err(PyTypeError::new_err("x0 must be real; sample the real and imaginary parts as two variables"));
    }
    let (domain, x0) = (self::domain(domain, bounds, &layout)?, std::mem::take(&mut function.x0));
    let mut signals = Signals::default();
    let geometry = plan.geometry(py, domain.as_ref(), &layout)?;
    let sampler = domain.into_iter().fold(sample::function(function, &x0), Sampler::domain);
    let mut samples = plan.run(sampler, geometry, &mut signals).or_raise()?;
    samples.njev -= spared.gradients.load(Relaxed);
    samples.warmup_njev = samples.warmup_njev.min(samples.njev);
    outcome(py, samples, &layout, &mut signals)
}

#[pyfunction]
pub fn sample_model<'py>(
    py: Python<'py>,
    model: &NativeModel,
    x0: Option<&Bound<PyAny>>,
    plan: Plan,
) -> PyResult<Outcome<'py>> {
    let (x0, mut signals) = (x0.map(|x0| model.layout().to_vec(x0, "x0")).transpose()?, Signals::default());
    let geometry = plan.geometry(py, Some(&model.model().domain()), model.layout())?;
    let samples = py.detach(|| {
        let sampler = sample::model(model.model());
        plan.run(if let Some(x0) = &x0 { sampler.start(x0) } else { sampler }, geometry, &mut signals)
    });
    let samples = samples.or_raise()?;
    let with_noise = Layout::real(&[samples.names.len()]);
    let layout = if with_noise.len() == model.layout().len() { model.layout() } else { &with_noise };
    outcome(py, samples, layout, &mut signals)
}

/// The arguments of `cycloid.Samples`.
fn outcome<'py>(py: Python<'py>, samples: Samples, layout: &Layout, signals: &mut Signals) -> PyResult<Outcome<'py>> {
    let (fields, size) = (PyDict::new(py), [samples.chains, samples.length]);
    let each = |statistic: fn(&Summary) -> f64| layout.owned_array(py, samples.summary.iter().map(statistic).collect());
    fields.set_item("mean", each(|summary| summary.mean)?)?;
    fields.set_item("sd", each(|summary| summary.sd)?)?;
    fields.set_item("mcse", each(|summary| summary.mcse)?)?;
    fields.set_item("ess", each(|summary| summary.ess)?)?;
    fields.set_item("ess_tail", each(|summary| summary.ess_tail)?)?;
    fields.set_item("rhat", each(|summary| summary.rhat)?)?;
    fields.set_item("message", samples.message())?;
    fields.set_item("draws", layout.stacked(&size).owned_array(py, samples.draws)?)?;
    fields.set_item("potential", Layout::real(&size).owned_array(py, samples.potentials)?)?;
    let diverging = numpy::PyArray1::from_vec(py, samples.diverging);
    fields.set_item("diverging", numpy::PyArrayMethods::reshape(&diverging, size)?)?;
    fields.set_item("names", samples.names)?;
    fields.set_item("success", samples.success)?;
    fields.set_item("warnings", samples.warnings)?;
    fields.set_item("method", samples.method)?;
    fields.set_item("nfev", samples.nfev)?;
    fields.set_item("njev", samples.njev)?;
    fields.set_item("warmup_njev", samples.warmup_njev)?;
    fields.set_item("acceptance", samples.acceptance)?;
    fields.set_item("step", samples.step)?;
    fields.set_item("friction", samples.friction)?;
    Ok((fields, signals.exception(py, samples.interrupted)))
}

/// The table of a summary, for a terminal.
#[pyfunction]
pub fn summary_text(names: Vec<String>, chains: usize, draws: Numbers) -> String {
    Chains::new(&names, chains, &draws.0, None).text()
}

/// A friction of `None` stands for the overdamped diffusion.
#[pyclass(name = "FokkerPlanck", module = "cycloid._native.reports", frozen)]
pub struct NativeFokkerPlanck(FokkerPlanck);

fn diffusion(friction: Option<f64>) -> Diffusion {
    friction.map_or(Diffusion::Overdamped, |friction| Diffusion::Underdamped { friction })
}

#[pymethods]
impl NativeFokkerPlanck {
    #[new]
    fn new(precision: Numbers, mean: Numbers) -> PyResult<Self> {
        FokkerPlanck::new(&precision.0, &mean.0).map(Self).or_raise()
    }

    fn best_friction(&self) -> f64 {
        self.0.best_friction()
    }

    fn rate(&self, friction: Option<f64>) -> f64 {
        self.0.rate(diffusion(friction))
    }

    /// The mean, the covariance, and the divergences of x and of (x, v).
    fn evolve(
        &self,
        friction: Option<f64>,
        mean: Numbers,
        covariance: Numbers,
        t: f64,
    ) -> PyResult<(Vec<f64>, Vec<f64>, f64, f64)> {
        let law = self.0.evolve(diffusion(friction), &mean.0, &covariance.0, t).or_raise()?;
        Ok((law.mean, law.covariance, law.kl, law.joint_kl))
    }
}
