//! Schedules made from a user's functions of time.

use super::{Scaling, Schedule, calculus};
use crate::UserError;

/// The schedule whose α, β and γ are `f(t)`. Its rates and integrals are found numerically.
pub fn from_fn(f: impl Fn(f64) -> Result<[f64; 3], UserError>) -> impl Schedule {
    struct FromFn<F>(F);

    impl<F: Fn(f64) -> Result<[f64; 3], UserError>> Schedule for FromFn<F> {
        fn at(&self, t: f64) -> Result<Scaling, UserError> {
            let values = self.0(t)?;
            let [_, beta_rate, gamma_rate] = calculus::rates(&self.0, t, values, values[0])?;
            Ok(Scaling::new(values, [beta_rate, gamma_rate]))
        }

        fn drift(&self, a: f64, b: f64) -> Result<f64, UserError> {
            calculus::integral(&|t| self.0(t).map(|[alpha, ..]| alpha.exp()), a, b)
        }

        fn kick(&self, a: f64, b: f64) -> Result<f64, UserError> {
            calculus::integral(&|t| self.0(t).map(|[alpha, beta, _]| (alpha + beta).exp()), a, b)
        }
    }

    FromFn(f)
}

/// A schedule on another clock τ: (α∘τ + log τ̇, β∘τ, γ∘τ). If x is the flow of the first, x∘τ is the flow of this one.
pub struct Dilated<C> {
    inner: Box<dyn Schedule + Send>,
    clock: C,
}

impl<C: Fn(f64) -> Result<(f64, f64), UserError>> Dilated<C> {
    /// `clock(t)` is τ(t) with its derivative, which must be positive.
    pub fn new(schedule: Box<dyn Schedule + Send>, clock: C) -> Self {
        Self { inner: schedule, clock }
    }

    fn time(&self, t: f64) -> Result<f64, UserError> {
        Ok((self.clock)(t)?.0)
    }
}

impl<C: Fn(f64) -> Result<(f64, f64), UserError>> Schedule for Dilated<C> {
    fn at(&self, t: f64) -> Result<Scaling, UserError> {
        let (tau, rate) = (self.clock)(t)?;
        let at = self.inner.at(tau)?;
        Ok(Scaling::new([at.alpha + rate.ln(), at.beta, at.gamma], [at.beta_rate * rate, at.gamma_rate * rate]))
    }

    fn name(&self) -> String {
        format!("dilated {}", self.inner.name())
    }

    fn drift(&self, a: f64, b: f64) -> Result<f64, UserError> {
        self.inner.drift(self.time(a)?, self.time(b)?)
    }

    fn kick(&self, a: f64, b: f64) -> Result<f64, UserError> {
        self.inner.kick(self.time(a)?, self.time(b)?)
    }

    fn lyapunov_weight(&self, t: f64) -> Result<Option<f64>, UserError> {
        self.inner.lyapunov_weight(self.time(t)?)
    }
}
