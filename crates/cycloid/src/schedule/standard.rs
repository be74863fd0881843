//! The schedules that have names, with their integrals in closed form.

use super::{Scaling, Schedule};
use crate::error::require;
use crate::{Error, UserError};

/// log(b/a), accurate for close times.
fn log_ratio(a: f64, b: f64) -> f64 {
    if a == b { 0.0 } else { ((b - a) / a).ln_1p() }
}

/// e^α = p/t, e^β = Ctᵖ and γ = p log t: the rate 1/tᵖ. The default, p = 2 and C = ¼, is the limit of Nesterov's method.
#[derive(Clone, Copy, Debug)]
pub struct Polynomial {
    p: f64,
    c: f64,
}

impl Polynomial {
    /// The default.
    pub const NESTEROV: Self = Self { p: 2.0, c: 0.25 };

    /// The schedule for positive p and C.
    pub fn new(p: f64, c: f64) -> Result<Self, Error> {
        require!(p > 0.0 && p.is_finite(), "polynomial: p must be a positive number, not {p}");
        require!(c > 0.0 && c.is_finite(), "polynomial: C must be a positive number, not {c}");
        Ok(Self { p, c })
    }
}

impl Default for Polynomial {
    fn default() -> Self {
        Self::NESTEROV
    }
}

impl Schedule for Polynomial {
    fn at(&self, t: f64) -> Result<Scaling, UserError> {
        let (rate, gamma) = (self.p / t, self.p * t.ln());
        Ok(Scaling::new([rate.ln(), gamma + self.c.ln(), gamma], [rate, rate]))
    }

    fn name(&self) -> String {
        format!("polynomial:p={},C={}", self.p, self.c)
    }

    fn drift(&self, a: f64, b: f64) -> Result<f64, UserError> {
        Ok(self.p * log_ratio(a, b))
    }

    fn kick(&self, a: f64, b: f64) -> Result<f64, UserError> {
        let (early, late) = (a.min(b), a.max(b));
        Ok((self.c * late.powf(self.p) * (-self.p * log_ratio(early, late)).exp_m1()).copysign(b - a))
    }
}

/// e^α = c and β = γ = ct: the rate e^(−ct).
#[derive(Clone, Copy, Debug)]
pub struct Exponential {
    c: f64,
}

impl Exponential {
    /// The schedule for a positive rate c.
    pub fn new(c: f64) -> Result<Self, Error> {
        require!(c > 0.0 && c.is_finite(), "exponential: c must be a positive number, not {c}");
        Ok(Self { c })
    }
}

impl Schedule for Exponential {
    fn at(&self, t: f64) -> Result<Scaling, UserError> {
        Ok(Scaling::new([self.c.ln(), self.c * t, self.c * t], [self.c, self.c]))
    }

    fn name(&self) -> String {
        format!("exponential:c={}", self.c)
    }

    fn drift(&self, a: f64, b: f64) -> Result<f64, UserError> {
        Ok(self.c * (b - a))
    }

    fn kick(&self, a: f64, b: f64) -> Result<f64, UserError> {
        Ok((self.c * a).exp() * (self.c * (b - a)).exp_m1())
    }

    fn is_singular(&self, _t: f64) -> Result<bool, UserError> {
        Ok(false)
    }
}

/// ẍ + (r/t)ẋ + ∇f(x) = 0 (Su, Boyd and Candès, 2016), in any geometry. It is ideal for r ≥ 3.
#[derive(Clone, Copy, Debug)]
pub struct Friction {
    r: f64,
}

impl Friction {
    /// The schedule for a positive r.
    pub fn new(r: f64) -> Result<Self, Error> {
        require!(r > 0.0 && r.is_finite(), "friction: r must be a positive number, not {r}");
        Ok(Self { r })
    }

    /// t·e^α. For r ≤ 1 no ideal γ gives this friction, and e^α = 1/t with γ = (r − 1) log t does.
    fn pull(self) -> f64 {
        if self.r > 1.0 { self.r - 1.0 } else { 1.0 }
    }
}

impl Schedule for Friction {
    fn at(&self, t: f64) -> Result<Scaling, UserError> {
        let alpha = (self.pull() / t).ln();
        Ok(Scaling::new([alpha, -2.0 * alpha, (self.r - 1.0) * t.ln()], [2.0 / t, (self.r - 1.0) / t]))
    }

    fn name(&self) -> String {
        format!("friction:r={}", self.r)
    }

    fn drift(&self, a: f64, b: f64) -> Result<f64, UserError> {
        Ok(self.pull() * log_ratio(a, b))
    }

    fn kick(&self, a: f64, b: f64) -> Result<f64, UserError> {
        Ok((b - a) * (b + a) / (2.0 * self.pull()))
    }
}

/// ẍ + 2√μ ẋ + ∇f(x) = 0 (Wilson, Recht and Jordan, 2021): the rate e^(−√μ t) if f is μ-strongly convex relative to h.
#[derive(Clone, Copy, Debug)]
pub struct StronglyConvex {
    mu: f64,
}

impl StronglyConvex {
    /// The schedule for a positive μ.
    pub fn new(mu: f64) -> Result<Self, Error> {
        require!(mu > 0.0 && mu.is_finite(), "strongly-convex: mu must be a positive number, not {mu}");
        Ok(Self { mu })
    }
}

impl Schedule for StronglyConvex {
    fn at(&self, t: f64) -> Result<Scaling, UserError> {
        let root = self.mu.sqrt();
        Ok(Scaling::new([root.ln(), -self.mu.ln(), 2.0 * root * t], [0.0, 2.0 * root]))
    }

    fn name(&self) -> String {
        format!("strongly-convex:mu={}", self.mu)
    }

    fn drift(&self, a: f64, b: f64) -> Result<f64, UserError> {
        Ok(self.mu.sqrt() * (b - a))
    }

    fn kick(&self, a: f64, b: f64) -> Result<f64, UserError> {
        Ok((b - a) / self.mu.sqrt())
    }

    fn lyapunov_weight(&self, t: f64) -> Result<Option<f64>, UserError> {
        Ok(Some(self.mu.ln() + self.mu.sqrt() * t))
    }
}
