//! The functions α, β and γ of the Bregman Lagrangian e^(α+γ) (D(x + e^(−α)v, x) − e^β f(x)).
//!
//! Under *ideal scaling*, γ̇ = e^α and β̇ ≤ e^α, the flow of a convex f converges at the rate e^(−β)
//! (Wibisono, Wilson and Jordan, 2016). Any other schedule still has a flow.

mod calculus;
mod custom;
mod formulas;
mod ideal;
mod standard;

pub(crate) use calculus::alpha_rate;
pub use custom::{Dilated, from_fn};
pub use ideal::{Condition, Violation, check_ideal};
pub use standard::{Exponential, Friction, Polynomial, StronglyConvex};

use crate::spec::{self, Entry, Spec};
use crate::{Error, UserError};

/// A schedule at one time. These are logarithms, to be added before they are exponentiated.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scaling {
    /// α: x follows z at the rate e^α.
    pub alpha: f64,
    /// β: the weight of f.
    pub beta: f64,
    /// γ: the damping.
    pub gamma: f64,
    /// dβ/dt.
    pub beta_rate: f64,
    /// dγ/dt.
    pub gamma_rate: f64,
}

impl Scaling {
    /// From α, β and γ, and the rates of β and γ.
    pub fn new([alpha, beta, gamma]: [f64; 3], [beta_rate, gamma_rate]: [f64; 2]) -> Self {
        Self { alpha, beta, gamma, beta_rate, gamma_rate }
    }

    /// e^α − γ̇, which is exactly 0 where the two agree as well as a numerical derivative can.
    pub(crate) fn leak(&self) -> f64 {
        let leak = self.alpha.exp() - self.gamma_rate;
        if leak.abs() <= ideal::SLACK * self.gamma_rate.abs() { 0.0 } else { leak }
    }

    pub(crate) fn is_finite(&self) -> bool {
        [self.alpha, self.beta, self.gamma, self.gamma_rate].iter().all(|value| value.is_finite())
    }
}

/// The functions α, β and γ of time. Only [`at`](Self::at) is required; [`from_fn`] also finds the rates.
pub trait Schedule {
    /// The values and rates at time t.
    fn at(&self, t: f64) -> Result<Scaling, UserError>;

    /// The name that results show.
    fn name(&self) -> String {
        "custom".into()
    }

    /// ∫e^α from a to b, which may be infinite from a singular time. The default is by quadrature.
    fn drift(&self, a: f64, b: f64) -> Result<f64, UserError> {
        calculus::integral(&|t| Ok(self.at(t)?.alpha.exp()), a, b)
    }

    /// ∫e^(α+β) from a to b. The default is by quadrature.
    fn kick(&self, a: f64, b: f64) -> Result<f64, UserError> {
        calculus::integral(&|t| self.at(t).map(|at| (at.alpha + at.beta).exp()), a, b)
    }

    /// Whether α or β is infinite at t, as for a polynomial schedule at 0. Only a start at rest is possible there.
    /// The default looks just after 0, so that `at` need not be defined at 0 itself.
    fn is_singular(&self, t: f64) -> Result<bool, UserError> {
        /// Times so early that a regular schedule has not yet changed.
        const EARLY: [f64; 2] = [1e-13, 1e-12];
        /// The change between them that a logarithm exceeds.
        const CHANGE: f64 = 1e-3;
        if t != 0.0 {
            return Ok(!self.at(t)?.is_finite());
        }
        let (first, second) = (self.at(EARLY[0])?, self.at(EARLY[1])?);
        let is_steady = (first.alpha - second.alpha).abs() + (first.beta - second.beta).abs() < CHANGE;
        Ok(!is_steady)
    }

    /// The logarithm of a factor on the Lyapunov function, for a schedule that is not ideal and has its own.
    fn lyapunov_weight(&self, _t: f64) -> Result<Option<f64>, UserError> {
        Ok(None)
    }
}

type Built = Result<Box<dyn Schedule + Send>, Error>;
type Build = fn(&Spec) -> Built;

const SCHEDULES: &[Entry<Build>] = &[
    Entry { name: "polynomial", keys: &["p", "C", "clock"], build: polynomial },
    Entry {
        name: "exponential",
        keys: &["c", "clock"],
        build: |spec| Ok(Box::new(Exponential::new(spec.number("c")?.unwrap_or(1.0))?)),
    },
    Entry {
        name: "friction",
        keys: &["r", "clock"],
        build: |spec| Ok(Box::new(Friction::new(spec.number("r")?.unwrap_or(3.0))?)),
    },
    Entry {
        name: "strongly-convex",
        keys: &["mu", "clock"],
        build: |spec| {
            let missing = || Error::Input("strongly-convex needs the least curvature of f: write mu=VALUE".into());
            Ok(Box::new(StronglyConvex::new(spec.number("mu")?.ok_or_else(missing)?)?))
        },
    },
    Entry { name: "custom", keys: &["alpha", "beta", "gamma", "clock"], build: formulas::custom },
];

/// The polynomial schedule with the keys `p` and `C`, which methods have too.
pub(crate) fn polynomial(spec: &Spec) -> Built {
    Ok(Box::new(Polynomial::new(spec.number("p")?.unwrap_or(2.0), spec.number("C")?.unwrap_or(0.25))?))
}

/// The names of the schedules that have a text form.
pub fn names() -> Vec<&'static str> {
    spec::names(SCHEDULES)
}

/// The schedule that `text` spells, such as `polynomial:p=3` or `custom:alpha=log(2/t),beta=2*log(t),gamma=2*log(t)`,
/// where `custom:` may be left out. The key `clock`, a formula in t, dilates any of them.
pub fn parse(text: &str) -> Result<Box<dyn Schedule + Send>, Error> {
    let is_bare = text.split(':').next().is_some_and(|name| name.contains('='));
    let text = if is_bare { &format!("custom:{text}") } else { text };
    let (build, spec) = spec::lookup("schedule", SCHEDULES, text)?;
    spec.text("clock").into_iter().try_fold(build(&spec)?, formulas::dilated)
}
