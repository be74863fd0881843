//! A fitted regression, apart from its data.

use super::{Link, Loss, require_rows};
use crate::error::{require, require_length};
use crate::operator::Matrix;
use crate::vector::{add_scaled, all_finite, scale, sum};
use crate::{Error, Threads};

/// All that is needed to predict.
#[derive(Clone, Debug, PartialEq)]
pub struct Coefficients {
    loss: Loss,
    /// The coefficients, and then the intercepts.
    x: Vec<f64>,
    outputs: usize,
}

impl Coefficients {
    /// From stored values: one intercept, or one for each class of softmax, and a row of `coef` for each intercept.
    pub fn new(loss: Loss, mut coef: Vec<f64>, intercept: Vec<f64>) -> Result<Self, Error> {
        let outputs = intercept.len();
        require!(
            if loss.link() == Link::Softmax { outputs >= 2 } else { outputs == 1 },
            "a {} model cannot have {outputs} intercepts",
            loss.name()
        );
        require!(coef.len().is_multiple_of(outputs), "{} coefficients do not make {outputs} equal rows", coef.len());
        coef.extend(intercept);
        require!(all_finite(&coef), "a coefficient or an intercept is not a finite number");
        Ok(Self { loss, x: coef, outputs })
    }

    /// Outputs × columns, row after row.
    pub fn coef(&self) -> &[f64] {
        &self.x[..self.x.len() - self.outputs]
    }

    /// One for each output; zeros if the model has none.
    pub fn intercept(&self) -> &[f64] {
        &self.x[self.x.len() - self.outputs..]
    }

    /// a·w + b + offset, as rows × outputs.
    pub fn margins<'a>(
        &self,
        features: impl Into<Matrix<'a>>,
        offset: Option<&[f64]>,
        threads: &Threads,
    ) -> Result<Vec<f64>, Error> {
        let features = features.into();
        let (given, needed) = (features.columns(), self.coef().len() / self.outputs);
        require_length!(given, needed, "the features have {given} columns, but the model was fitted to {needed}");
        offset.iter().try_for_each(|offset| require_rows("the offset", offset, features.rows(), self.outputs))?;
        features.require_finite("the table of features")?;
        let mut z = vec![0.0; features.rows() * self.outputs];
        features.multiply(&self.x, &mut z, threads);
        add_scaled(&mut z, 1.0, offset.unwrap_or_default());
        Ok(z)
    }

    /// The mean of the target, the probability of the larger label, or that of each class, as rows × outputs.
    pub fn predict<'a>(
        &self,
        features: impl Into<Matrix<'a>>,
        offset: Option<&[f64]>,
        threads: &Threads,
    ) -> Result<Vec<f64>, Error> {
        let mut z = self.margins(features, offset, threads)?;
        for z in z.chunks_exact_mut(self.outputs) {
            match self.loss.link() {
                Link::Identity => {}
                Link::Logit => z[0] = (1.0 + (-z[0]).exp()).recip(),
                Link::Log => z[0] = z[0].exp(),
                Link::Softmax => {
                    let largest = z.iter().copied().fold(f64::MIN, f64::max);
                    z.iter_mut().for_each(|z| *z = (*z - largest).exp());
                    scale(z, sum(z).recip());
                }
            }
        }
        Ok(z)
    }
}
