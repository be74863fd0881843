//! The model g·δ + ½ δᵀ(JᵀWJ + S)δ of f, and its minimiser within the bounds and a trust region ‖Dδ‖ ≤ Δ.

use super::secant::Secant;
use crate::least_squares::{Linearisation, Metric, Poll};
use crate::vector::{add_scaled, combine, dot, max_abs, scale, sum_pairs};
use crate::{Domain, Halt};

/// The step may be this much longer than the radius (Moré, 1978).
const SLACK: f64 = 1.1;
const MOST_DAMPINGS: usize = 20;
/// Passes that hold more variables at their bounds, for one step.
const MOST_PASSES: usize = 4;
/// The share of the way to a bound that a variable goes at first. On the bound itself a model often degenerates.
const FIRST_APPROACH: f64 = 0.9;
/// S may take away all but this share of the curvature in any direction.
const LEAST_CURVATURE: f64 = 0.1;
/// A column is aliased if what the others leave of it is within this many errors of the Jacobian, and below the cap.
const ALIASED: f64 = 100.0;
const ALIASED_CAP: f64 = 1e-4;
/// Damping relative to a column's length: of an aliased one, so that errors do not drive x along a direction that
/// changes nothing, and of all where there are fewer residuals than variables, which gives the shortest step.
const ALIAS_DAMPING: f64 = 0.1;
const WIDE_DAMPING: f64 = 1e-6;

pub(super) struct Quadratic {
    pub metric: Metric,
    pub secant: Secant,
    pub domain: Domain,
    /// D.
    pub scales: Vec<f64>,
    /// The step with no trust region, and the decrease that it promises.
    pub newton: Vec<f64>,
    pub decrement: f64,
    /// Damping that does not depend on the radius. It is infinite for a variable that is held.
    pub fixed_damping: Vec<f64>,
    /// λ, in the damping λD² of the present factor.
    pub damping: f64,
    /// Whether a bound cut the last step of each variable short.
    was_blocked: Vec<bool>,
    /// The inverse metric, less Σ zzᵀ, is that of the model with the negative part of S.
    downdates: Vec<Vec<f64>>,
}

/// A step that the model proposes.
#[derive(Default)]
pub(super) struct Step {
    pub target: Vec<f64>,
    pub change: Vec<f64>,
    /// Jδ.
    pub image: Vec<f64>,
    pub promised: f64,
    /// ‖Dδ‖.
    pub length: f64,
    pub blocked: Vec<bool>,
}

impl Quadratic {
    pub fn new(domain: Domain, n: usize) -> Self {
        Self {
            metric: Metric::default(),
            secant: Secant::default(),
            domain,
            scales: vec![0.0; n],
            newton: vec![0.0; n],
            decrement: f64::INFINITY,
            fixed_damping: vec![0.0; n],
            damping: 0.0,
            was_blocked: vec![false; n],
            downdates: Vec::new(),
        }
    }

    /// ‖Dv‖.
    pub fn length(&self, v: &[f64]) -> f64 {
        sum_pairs(v, &self.scales, |v, d| (v * d).powi(2)).sqrt()
    }

    pub fn is_held(&self, j: usize) -> bool {
        self.fixed_damping[j] == f64::INFINITY
    }

    /// Whether some variable is damped because the Jacobian cannot tell it from the others.
    pub fn has_aliases(&self) -> bool {
        self.fixed_damping.iter().any(|&damping| damping > 0.0 && damping.is_finite())
    }

    /// Whether a move of this sign would take variable j through a bound on which it lies.
    fn is_barred(&self, j: usize, x: f64, direction: f64) -> bool {
        let (lower, upper) = self.domain.bounds(j);
        (x <= lower && direction < 0.0) || (x >= upper && direction > 0.0) || lower == upper
    }

    /// Finds the variables that their bounds hold, and the Newton step of the others.
    pub fn centre(&mut self, linear: &Linearisation, poll: Poll) -> Result<(), Halt> {
        let (x, (m, n)) = (&linear.point.x, linear.jacobian.shape());
        for (j, &x) in x.iter().enumerate() {
            let free = if m < n { WIDE_DAMPING * linear.norms[j] } else { 0.0 };
            self.fixed_damping[j] = if self.is_barred(j, x, -linear.grad[j]) { f64::INFINITY } else { free };
        }
        let mut newton = std::mem::take(&mut self.newton);
        for pass in 1..=MOST_PASSES {
            self.damp_aliases(linear);
            self.factor(linear, 0.0, &[], poll)?;
            self.descend(linear, &linear.grad, &mut newton, poll)?;
            let barred: Vec<usize> =
                (0..n).filter(|&j| newton[j] != 0.0 && self.is_barred(j, x[j], newton[j])).collect();
            if barred.is_empty() || pass == MOST_PASSES {
                break;
            }
            barred.into_iter().for_each(|j| self.fixed_damping[j] = f64::INFINITY);
        }
        (self.decrement, self.newton) = (-0.5 * dot(&linear.grad, &newton), newton);
        Ok(())
    }

    fn damp_aliases(&mut self, linear: &Linearisation) {
        let (m, n) = linear.jacobian.shape();
        if !self.metric.is_direct() || m < n {
            return;
        }
        self.metric.factor(&linear.norms, |j| self.fixed_damping[j], &[]);
        let least = (ALIASED * max_abs(&linear.precision)).min(ALIASED_CAP);
        for j in (0..n).filter(|&j| self.metric.pivot(j) < least) {
            self.fixed_damping[j] = ALIAS_DAMPING * linear.norms[j];
        }
    }

    /// Factors the model with the damping λD², holding also the variables that are `blocked`.
    pub fn factor(&mut self, linear: &Linearisation, lambda: f64, blocked: &[bool], poll: Poll) -> Result<(), Halt> {
        let root = lambda.sqrt();
        let damping = |j: usize| match blocked.get(j) {
            Some(true) => f64::INFINITY,
            _ => self.fixed_damping[j] + root * self.scales[j],
        };
        self.metric.factor(&linear.norms, damping, &self.secant.positive);
        self.damping = lambda;
        self.downdates.clear();
        // By the formula of Sherman and Morrison, a term at a time.
        for v in self.secant.negative.clone() {
            let mut z = vec![0.0; v.len()];
            self.descend(linear, &v, &mut z, poll)?;
            let left = 1.0 + dot(&v, &z);
            if left < LEAST_CURVATURE || left.is_nan() {
                self.secant.positive.clear();
                self.secant.negative.clear();
                return self.factor(linear, lambda, blocked, poll);
            }
            scale(&mut z, left.sqrt().recip());
            self.downdates.push(z);
        }
        Ok(())
    }

    /// The minimiser of slope·δ + ½ δᵀMδ, for the M that was last factored.
    pub fn descend(&mut self, linear: &Linearisation, slope: &[f64], out: &mut [f64], poll: Poll) -> Result<(), Halt> {
        self.metric.solve(linear, slope, out, poll)?;
        self.downdates.iter().for_each(|z| add_scaled(out, dot(z, slope), z));
        scale(out, -1.0);
        Ok(())
    }

    /// The step for this radius. The factor is left as it was for the step, so that it can be corrected.
    pub fn propose(&mut self, linear: &Linearisation, radius: f64, step: &mut Step, poll: Poll) -> Result<(), Halt> {
        let (m, n) = linear.jacobian.shape();
        if self.damping > 0.0 || step.blocked.contains(&true) {
            self.factor(linear, 0.0, &[], poll)?;
        }
        step.change.clone_from(&self.newton);
        step.image.resize(m, 0.0);
        let (mut pull, mut rate) = (vec![0.0; n], vec![0.0; n]);
        // Newton's method on 1/‖Dδ(λ)‖, which is nearly linear and is approached from one side.
        for _ in 0..MOST_DAMPINGS {
            let length = self.length(&step.change);
            if length <= SLACK * radius {
                break;
            }
            combine(&mut pull, &step.change, &self.scales, |change, d| d * (d * change / length));
            self.descend(linear, &pull, &mut rate, poll)?;
            let next = self.damping - (length / radius - 1.0) / dot(&pull, &rate);
            // The damping under which even a step along the gradient alone would be short enough.
            let ample =
                sum_pairs(&linear.grad, &self.scales, |g, d| if d > 0.0 { (g / d).powi(2) } else { 0.0 }).sqrt();
            self.factor(
                linear,
                if next > self.damping && next.is_finite() { next } else { ample / radius },
                &[],
                poll,
            )?;
            self.descend(linear, &linear.grad, &mut step.change, poll)?;
        }
        self.keep_within_bounds(linear, step, poll)?;
        linear.jacobian.product(&step.change, &mut step.image)?;
        let curvature = self.metric.weighted_square(&step.image) + self.secant.curvature(&step.change);
        step.promised = -dot(&linear.grad, &step.change) - 0.5 * curvature;
        step.length = self.length(&step.change);
        Ok(())
    }

    /// Stops each variable that would cross a bound, and lets the others make up for it.
    fn keep_within_bounds(&mut self, linear: &Linearisation, step: &mut Step, poll: Poll) -> Result<(), Halt> {
        let x = &linear.point.x;
        step.blocked.clear();
        step.blocked.resize(x.len(), false);
        step.target.resize(x.len(), 0.0);
        for pass in 1..=MOST_PASSES {
            let mut is_cut = false;
            for (j, &x) in x.iter().enumerate() {
                if !step.blocked[j] {
                    let ((lower, upper), free) = (self.domain.bounds(j), x + step.change[j]);
                    step.target[j] = free.clamp(lower, upper);
                    step.blocked[j] = free < lower || free > upper;
                    is_cut |= step.blocked[j];
                    if step.blocked[j] && !self.was_blocked[j] {
                        step.target[j] = x + FIRST_APPROACH * (step.target[j] - x);
                    }
                }
            }
            combine(&mut step.change, &step.target, x, |target, x| target - x);
            if !is_cut || pass == MOST_PASSES {
                break;
            }
            step.change
                .iter_mut()
                .zip(&step.blocked)
                .filter(|(_, blocked)| !**blocked)
                .for_each(|(change, _)| *change = 0.0);
            let mut slope = vec![0.0; x.len()];
            linear.jacobian.product(&step.change, &mut step.image)?;
            self.metric.weigh(&mut step.image);
            linear.jacobian.transposed_product(&step.image, &mut slope)?;
            add_scaled(&mut slope, 1.0, &linear.grad);
            self.factor(linear, self.damping, &step.blocked, poll)?;
            self.descend(linear, &slope, &mut step.change, poll)?;
        }
        Ok(())
    }

    /// Notes a step that was taken.
    pub fn accept(&mut self, step: &mut Step) {
        self.was_blocked.clone_from(&step.blocked);
        step.blocked.clear();
    }
}
