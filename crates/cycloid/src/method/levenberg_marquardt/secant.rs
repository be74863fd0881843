//! The part S = Σ rᵢ∇²rᵢ of the Hessian that JᵀJ leaves out, from the last few steps.
//!
//! Along a step s it is Ss ≈ (J₊ − J)ᵀr₊ (Dennis, Gay and Welsch, 1981). Symmetric updates of rank one then give S as
//! Σ uuᵀ − Σ vvᵀ. Without it, convergence is only linear where the residuals are large.

use std::collections::VecDeque;

use crate::vector::{add_scaled, dot, scale, sum_pairs};

/// Older steps describe a point that has been left.
const MEMORY: usize = 3;
/// An update is skipped if it is this near to orthogonal to its step.
const LEAST_COSINE: f64 = 1e-3;

#[derive(Default)]
pub(super) struct Secant {
    /// Each step s with its Ss.
    pairs: VecDeque<(Vec<f64>, Vec<f64>)>,
    /// The u and the v. Both are empty while the model does without S.
    pub positive: Vec<Vec<f64>>,
    pub negative: Vec<Vec<f64>>,
}

impl Secant {
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// sᵀSs.
    pub fn curvature(&self, step: &[f64]) -> f64 {
        let sum = |terms: &[Vec<f64>]| terms.iter().map(|term| dot(term, step).powi(2)).sum::<f64>();
        sum(&self.positive) - sum(&self.negative)
    }

    /// Takes up a step and its Ss. After a step that was damped, S is used only if it foretold that step's curvature.
    pub fn learn(&mut self, step: Vec<f64>, image: Vec<f64>, scales: &[f64], was_damped: bool) {
        /// The relative error of a prediction that earns trust.
        const TRUSTED: f64 = 0.5;
        let measured = dot(&step, &image);
        self.rebuild(scales);
        let is_trusted = !was_damped || (self.curvature(&step) - measured).abs() < TRUSTED * measured.abs();
        if self.pairs.len() == MEMORY {
            self.pairs.pop_front();
        }
        self.pairs.push_back((step, image));
        self.rebuild(scales);
        if !is_trusted {
            self.positive.clear();
            self.negative.clear();
        }
    }

    fn rebuild(&mut self, scales: &[f64]) {
        self.positive.clear();
        self.negative.clear();
        for (step, image) in &self.pairs {
            let mut miss = image.clone();
            self.positive.iter().for_each(|u| add_scaled(&mut miss, -dot(u, step), u));
            self.negative.iter().for_each(|v| add_scaled(&mut miss, dot(v, step), v));
            let dual = sum_pairs(&miss, scales, |miss, d| if d > 0.0 { (miss / d).powi(2) } else { 0.0 });
            let (along, primal) = (dot(&miss, step), sum_pairs(step, scales, |s, d| (s * d).powi(2)));
            if along.abs() > LEAST_COSINE * dual.sqrt() * primal.sqrt() {
                scale(&mut miss, along.abs().sqrt().recip());
                if along > 0.0 { &mut self.positive } else { &mut self.negative }.push(miss);
            }
        }
    }
}
