//! The Hessian of any geometry h as the first metric, so that with no pairs a step is one of mirror descent.
//!
//! A pair holds u = Δ∇h and y = Δ∇f, and is read afresh at each point as s = ∇²h(x)⁻¹u. The recursion gives the
//! direction d as γ∇²h(x)⁻¹q plus multiples of each s. The same multiples of each u, added to γq, give ∇²h(x)·d, which
//! is the velocity of the dual point.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::descent::{Aim, Descent};
use crate::vector::{add_scaled, combine, dot, max_abs, scale};
use crate::{Halt, Iterate, Outlook, Problem};

/// Differences of the mirror map leave sᵀy uncertain by about this share of the product of their lengths.
const LEAST_COSINE: f64 = 1e-10;

#[derive(Serialize, Deserialize)]
pub struct Mirror {
    /// The u of each pair in the memory, oldest first.
    duals: VecDeque<Vec<f64>>,
    gamma: f64,
    scratch: Vec<f64>,
}

impl Mirror {
    pub fn new(n: usize) -> Self {
        Self { duals: VecDeque::new(), gamma: 0.0, scratch: vec![0.0; n] }
    }

    pub fn aim(&mut self, problem: &mut Problem, descent: &mut Descent, now: &Iterate) -> Result<Aim, Halt> {
        let Descent { frame, memory, direction, .. } = descent;
        let Self { duals, gamma, scratch } = self;
        duals.drain(..duals.len() - memory.pairs().len());
        if !problem.geometry().is_quadratic() {
            memory.reread(|j, s| problem.dual_norm(&now.x, &duals[j], s).map(drop))?;
        }
        let is_blank = memory.is_empty();
        let free = frame.face.as_ref().and_then(|face| face.free());
        let path = frame.mirror.as_mut().expect("this metric runs in mirror coordinates");
        combine(direction, &frame.slope, &frame.slope, |g, _| -g);
        let mut outcome = Ok(0.0);
        memory.solve(direction, free, |q| {
            path.velocity.copy_from_slice(q);
            outcome = problem.dual_norm(&now.x, &path.velocity, q);
            if is_blank {
                // x moves by about its own size at most, or by 1 from the origin.
                let size = Some(max_abs(&now.x)).filter(|&size| size > 0.0).unwrap_or(1.0);
                *gamma = Some(0.5 * size / max_abs(q)).filter(|gamma| gamma.is_normal()).unwrap_or(1.0);
            }
            scale(q, *gamma);
        });
        outcome?;
        scale(&mut path.velocity, *gamma);
        memory.pairs().iter().zip(&*duals).for_each(|(pair, u)| add_scaled(&mut path.velocity, pair.multiple, u));
        path.velocity.iter_mut().zip(free.unwrap_or(&[])).for_each(|(v, free)| *v *= free);
        let mut slope = dot(&frame.slope, direction);
        if max_abs(direction) == 0.0 {
            // The mirror map may be flat here, as that of ‖x‖ᵖ is at 0 for p < 2, and yet move x.
            combine(scratch, &frame.slope, &path.velocity, |g, v| g * v);
            slope = if problem.domain().is_rectangular() { f64::EPSILON * scratch.iter().sum::<f64>() } else { 0.0 };
        }
        let aim = Aim::of_model(slope);
        Ok(if is_blank && slope != 0.0 { Aim { outlook: Outlook::Unknown, ..aim } } else { aim })
    }

    pub fn learn(&mut self, problem: &mut Problem, descent: &mut Descent, now: &Iterate) -> Result<(), Halt> {
        let path = descent.frame.mirror.as_ref().expect("this metric runs in mirror coordinates");
        let mut u: Vec<f64> = path.here.dual.iter().zip(&path.trial.dual).map(|(new, old)| new - old).collect();
        let (s, y) = descent.pair();
        let lengths = [problem.dual_norm(&now.x, &u, s)?, problem.dual_norm(&now.x, y, &mut self.scratch)?];
        let mut curvature = dot(s, y);
        let gamma = curvature / lengths[1] / lengths[1];
        if !(curvature > LEAST_COSINE * lengths[0] * lengths[1] && gamma.is_normal()) {
            return Ok(());
        }
        if let (Some(last), Some(conjugation)) =
            (self.duals.back(), descent.memory.conjugation(&descent.direction, &descent.frame.trial_slope, curvature))
        {
            add_scaled(&mut u, -conjugation.of_step, last);
            curvature = descent.memory.conjugate(&mut descent.direction, &mut descent.frame.trial_slope, curvature);
        }
        self.gamma = gamma;
        self.duals.push_back(u);
        descent.remember(curvature, false);
        Ok(())
    }
}
