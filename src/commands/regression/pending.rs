//! The parts of the engine that paths and standard errors wait for.
use cycloid::model::{Penalty, Regression};
use cycloid::{Error, Solution, Threads};
pub struct Inference {
    pub standard_errors: Vec<f64>,
    pub deviance: f64,
    pub dispersion: f64,
    pub residual_degrees: usize,
}
pub struct CrossValidation {
    pub mean: Vec<f64>,
    pub standard_error: Vec<f64>,
    pub best: usize,
    pub unconverged: usize,
}
fn absent<T>() -> Result<T, Error> {
    Err(Error::Input("not available yet".into()))
}
pub trait Pending {
    fn inference_(&self, _: &[f64], _: &Threads) -> Result<Inference, Error> {
        absent()
    }
    fn penalties_(&self, _: usize, _: &Threads) -> Result<Vec<Penalty>, Error> {
        absent()
    }
    fn path_(
        &self,
        _: &[Penalty],
        _: impl Fn(&Regression, &[f64]) -> Result<Solution, Error>,
    ) -> Result<Vec<Solution>, Error> {
        absent()
    }
    fn cross_validate_(
        &self,
        _: &[Penalty],
        _: usize,
        _: u64,
        _: impl Fn(&Regression, &[f64]) -> Result<Solution, Error>,
    ) -> Result<CrossValidation, Error> {
        absent()
    }
}
impl Pending for Regression<'_> {}
