//! Bounds and the l1 term, handled as one: on a box that is cut down to one orthant, the objective is smooth.

use crate::vector::{combine, dot, dot_difference};
use crate::{Domain, Iterate, Problem};

pub struct Face {
    /// The gradient of the objective on the face, l1 term included.
    pub slope: Vec<f64>,
    /// `None` on the reals without l1.
    walls: Option<Walls>,
}

struct Walls {
    lower: Vec<f64>,
    upper: Vec<f64>,
    /// The slope of the l1 term on this orthant.
    tilt: Vec<f64>,
    /// 0 for a variable that its slope holds against a wall, and otherwise 1.
    free: Vec<f64>,
    any_held: bool,
}

impl Face {
    pub fn new(problem: &Problem) -> Self {
        let zeros = || vec![0.0; problem.dimension()];
        let is_walled = *problem.domain() != Domain::Reals || !problem.l1().is_empty();
        let walls =
            is_walled.then(|| Walls { lower: zeros(), upper: zeros(), tilt: zeros(), free: zeros(), any_held: false });
        Self { slope: zeros(), walls }
    }

    /// Finds the face on which to leave `now`.
    pub fn locate(&mut self, problem: &Problem, now: &Iterate) {
        self.slope.copy_from_slice(&now.grad);
        let Some(walls) = &mut self.walls else { return };
        let domain = problem.domain();
        walls.any_held = false;
        for (i, (&x, slope)) in now.x.iter().zip(&mut self.slope).enumerate() {
            let (mut lower, mut upper) = domain.bounds(i);
            if let Some(&l1) = problem.l1().get(i).filter(|&&l1| l1 > 0.0) {
                let is_positive = if x == 0.0 { *slope < 0.0 } else { x > 0.0 };
                (lower, upper) = if is_positive { (lower.max(0.0), upper) } else { (lower, upper.min(0.0)) };
                walls.tilt[i] = if is_positive { l1 } else { -l1 };
                *slope += walls.tilt[i];
            }
            let is_held = (x <= lower && *slope >= 0.0) || (x >= upper && *slope <= 0.0);
            (walls.lower[i], walls.upper[i], walls.free[i]) = (lower, upper, if is_held { 0.0 } else { 1.0 });
            walls.any_held |= is_held;
        }
    }

    /// The mask of the free variables, unless all are.
    pub fn free(&self) -> Option<&[f64]> {
        self.walls.as_ref().filter(|walls| walls.any_held).map(|walls| &walls.free[..])
    }

    /// Drops the entries of a direction that lead from a wall outwards.
    pub fn trim(&self, x: &[f64], direction: &mut [f64]) {
        if let Some(Walls { lower, upper, .. }) = &self.walls {
            for (((d, x), lower), upper) in direction.iter_mut().zip(x).zip(lower).zip(upper) {
                *d = if (x <= lower && *d < 0.0) || (x >= upper && *d > 0.0) { 0.0 } else { *d };
            }
        }
    }

    /// x + t·direction, clipped to the face.
    pub fn travel(&self, x: &[f64], direction: &[f64], t: f64, end: &mut [f64]) {
        combine(end, x, direction, |x, d| x + t * d);
        if let Some(Walls { lower, upper, .. }) = &self.walls {
            end.iter_mut().zip(lower).zip(upper).for_each(|((end, &lower), &upper)| *end = end.max(lower).min(upper));
        }
    }

    /// The slope of the objective along the clipped path, at its `end`.
    pub fn slope_along(&self, direction: &[f64], end: &Iterate) -> f64 {
        let Some(Walls { lower, upper, tilt, .. }) = &self.walls else { return dot(&end.grad, direction) };
        let is_moving = |i: usize| if direction[i] > 0.0 { end.x[i] < upper[i] } else { end.x[i] > lower[i] };
        (0..direction.len()).map(|i| if is_moving(i) { (end.grad[i] + tilt[i]) * direction[i] } else { 0.0 }).sum()
    }

    /// ⟨slope, end − x⟩, where `straight` is its value if no wall was met.
    pub fn linear_change(&self, x: &[f64], end: &[f64], straight: f64) -> f64 {
        if self.walls.is_some() { dot_difference(&self.slope, end, x) } else { straight }
    }

    pub fn is_walled(&self) -> bool {
        self.walls.is_some()
    }
}
