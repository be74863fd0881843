//! The objective seen through a chart: the present point, its face, and one trial point on a path from it.

use serde::{Deserialize, Serialize};

use super::chart::{Atlas, Chart, Coordinates, Point};
use super::face::Face;
use super::memory::{Aligned, aligned_zeros};
use crate::vector::{add_scaled, combine, dot, dot_difference, sum_pairs};
use crate::{Halt, Iterate, Mirrored, Problem};

#[derive(Serialize, Deserialize)]
pub struct Frame {
    pub coordinates: Coordinates,
    pub z: Vec<f64>,
    /// The gradient in z of the objective on the face, l1 term included.
    pub slope: Aligned,
    pub face: Option<Face>,
    pub mirror: Option<MirrorPath>,
    /// For a metric that keeps to bounds itself: those of the first coordinates, which rounding must not cross.
    pub bounds: Vec<(f64, f64)>,
    pub trial: Iterate,
    pub trial_z: Vec<f64>,
    /// The gradient in z at the trial point, on the same face.
    pub trial_slope: Aligned,
    /// Made when it is first needed, so also after a checkpoint.
    #[serde(skip)]
    atlas: Option<Atlas>,
}

/// The path x(t) = ∇h*(∇h(x) + t·velocity).
#[derive(Serialize, Deserialize)]
pub struct MirrorPath {
    pub here: Mirrored,
    pub trial: Mirrored,
    pub velocity: Vec<f64>,
    /// dx/dt at the trial point.
    tangent: Vec<f64>,
}

/// Where a step ends.
#[derive(PartialEq, Eq)]
pub enum Landing {
    /// It rounds to no move.
    Unmoved,
    /// There is no such point.
    Nowhere,
    Moved,
}

impl Frame {
    /// The frame at `now`, which has its gradient.
    pub fn new(problem: &mut Problem, coordinates: Coordinates, now: &Iterate) -> Result<Self, Halt> {
        let n = now.x.len();
        let mut frame = Self {
            coordinates,
            z: vec![0.0; n],
            slope: aligned_zeros(n),
            face: Face::new(problem, coordinates),
            mirror: None,
            bounds: Vec::new(),
            trial: Iterate::at(vec![0.0; n]),
            trial_z: vec![0.0; n],
            trial_slope: aligned_zeros(n),
            atlas: None,
        };
        if coordinates == Coordinates::Mirror {
            let here = problem.mirror(&now.x)?;
            let (velocity, tangent) = (vec![0.0; n], vec![0.0; n]);
            frame.mirror = Some(MirrorPath { trial: here.clone(), here, velocity, tangent });
        }
        frame.move_to(problem, now)?;
        Ok(frame)
    }

    /// Whether z is x, and steps are straight.
    pub fn is_cartesian(&self, problem: &Problem) -> bool {
        matches!(self.coordinates, Coordinates::Free | Coordinates::Projected)
            && problem.region.blocks().all(|(_, block)| block.is_rectangular())
    }

    /// The charts, with the present coordinates.
    pub fn atlas(&mut self, problem: &Problem) -> (&mut Atlas, &[f64]) {
        (self.atlas.get_or_insert_with(|| Atlas::new(problem, self.coordinates)), &self.z)
    }

    /// The mask of the free coordinates, unless all are.
    pub fn free(&self) -> Option<&[f64]> {
        self.face.as_ref()?.free()
    }

    /// The squared length of the gradient on the free coordinates.
    pub fn squared_slope(&self) -> f64 {
        self.free().map_or_else(|| dot(&self.slope, &self.slope), |free| sum_pairs(&self.slope, free, |g, m| g * g * m))
    }

    /// Follows `now` to a point that it has reached by other means.
    pub fn move_to(&mut self, problem: &mut Problem, now: &Iterate) -> Result<(), Halt> {
        if let Some(path) = &mut self.mirror {
            problem.reset_mirror(&mut path.here, &now.x)?;
        }
        self.atlas.get_or_insert_with(|| Atlas::new(problem, self.coordinates)).locate(&now.x, 0.0, &mut self.z);
        self.read_gradient(problem, now);
        Ok(())
    }

    /// Takes up the gradient of `now`, which is the present point, and finds the face on which to leave it.
    pub fn read_gradient(&mut self, problem: &Problem, now: &Iterate) {
        let atlas = self.atlas.get_or_insert_with(|| Atlas::new(problem, self.coordinates));
        atlas.pull_back(Point { z: &self.z, x: &now.x, grad: &now.grad }, &mut self.slope);
        if let Some(face) = &mut self.face {
            face.locate(&self.z, &mut self.slope);
        }
    }

    /// Changes to other coordinates, at `now` plus `lift` times its mean where the boundary would hold it fast.
    pub fn change_chart(
        &mut self,
        problem: &mut Problem,
        coordinates: Coordinates,
        lift: f64,
        now: &mut Iterate,
    ) -> Result<(), Halt> {
        let mut atlas = Atlas::new(problem, coordinates);
        atlas.locate(&now.x, lift, &mut self.trial_z);
        let mut is_lifted = lift > 0.0 && atlas.place(&mut self.trial_z, &mut self.trial.x);
        if is_lifted {
            self.trial.differentiate(problem)?;
            is_lifted = self.trial.has_grad;
        }
        (self.coordinates, self.atlas, self.face) = (coordinates, Some(atlas), Face::new(problem, coordinates));
        if !is_lifted {
            return self.move_to(problem, now);
        }
        self.accept(now);
        self.read_gradient(problem, now);
        Ok(())
    }

    /// Keeps the part of a direction that z can follow.
    pub fn trim(&mut self, problem: &Problem, direction: &mut [f64]) {
        let (atlas, z) = self.atlas(problem);
        atlas.restrict(z, direction);
        if let Some(face) = &self.face {
            face.trim(&self.z, direction);
        }
    }

    /// Puts the trial point at t along the path that leaves in this direction. It is not evaluated.
    pub fn travel(&mut self, problem: &mut Problem, direction: &[f64], t: f64) -> Result<Landing, Halt> {
        self.trial.has_grad = false;
        if let Some(MirrorPath { here, trial, velocity, .. }) = &mut self.mirror {
            combine(&mut trial.dual, &here.dual, velocity, |w, v| w + t * v);
            self.face.iter().for_each(|face| face.clip_dual(&mut trial.dual));
            if trial.dual == here.dual {
                return Ok(Landing::Unmoved);
            }
            if !problem.settle_mirror(trial)? {
                return Ok(Landing::Nowhere);
            }
            self.trial_z.copy_from_slice(&trial.primal);
        } else {
            combine(&mut self.trial_z, &self.z, direction, |z, d| z + t * d);
            self.face.iter().for_each(|face| face.clip(&mut self.trial_z));
            self.trial_z.iter_mut().zip(&self.bounds).for_each(|(z, &(lower, upper))| *z = z.clamp(lower, upper));
        }
        if self.trial_z == self.z {
            return Ok(Landing::Unmoved);
        }
        let atlas = self.atlas.get_or_insert_with(|| Atlas::new(problem, self.coordinates));
        Ok(if atlas.place(&mut self.trial_z, &mut self.trial.x) { Landing::Moved } else { Landing::Nowhere })
    }

    /// Sets `trial_slope` from the gradient at the trial point.
    pub fn read_trial_gradient(&mut self, problem: &Problem) {
        let atlas = self.atlas.get_or_insert_with(|| Atlas::new(problem, self.coordinates));
        atlas.pull_back(Point { z: &self.trial_z, x: &self.trial.x, grad: &self.trial.grad }, &mut self.trial_slope);
        self.face.iter().for_each(|face| face.add_tilt(&mut self.trial_slope));
    }

    /// Evaluates the trial point and its slope. False if either is not finite.
    pub fn differentiate_trial(&mut self, problem: &mut Problem) -> Result<bool, Halt> {
        self.trial.differentiate(problem)?;
        if self.trial.has_grad {
            self.read_trial_gradient(problem);
        }
        Ok(self.trial.has_grad)
    }

    /// The derivative of the objective along the path, at the trial point.
    pub fn slope_at_trial(&mut self, problem: &mut Problem, direction: &[f64]) -> Result<f64, Halt> {
        if let Some(MirrorPath { velocity, tangent, .. }) = &mut self.mirror {
            problem.dual_norm(&self.trial.x, velocity, tangent)?;
        }
        let direction = self.mirror.as_ref().map_or(direction, |path| &path.tangent);
        if let Some(face) = &self.face {
            return Ok(face.slope_along(direction, &self.trial_z, &self.trial_slope));
        }
        // Without a face, the l1 term of free coordinates adds its slope from the left.
        let kinks = problem.l1().iter().zip(&self.trial.x).zip(direction);
        let rise = |((l1, &x), d): ((&f64, &f64), &f64)| l1 * if x == 0.0 { -d.abs() } else { d * x.signum() };
        let of_kinks = if self.coordinates == Coordinates::Free { kinks.map(rise).sum() } else { 0.0 };
        Ok(dot(&self.trial_slope, direction) + of_kinks)
    }

    /// The first-order change of the objective up to the trial point, where `straight` is that along a straight path.
    pub fn linear_change(&self, straight: f64) -> f64 {
        let is_bent = self.face.is_some() || self.mirror.is_some();
        if is_bent { dot_difference(&self.slope, &self.trial_z, &self.z).min(0.0) } else { straight }
    }

    /// Moves `now` to the trial point, which then holds the point before. `slope` is left as it was.
    pub fn accept(&mut self, now: &mut Iterate) {
        now.take_point(&mut self.trial);
        std::mem::swap(&mut self.z, &mut self.trial_z);
        if let Some(MirrorPath { here, trial, .. }) = &mut self.mirror {
            std::mem::swap(here, trial);
        }
    }

    /// The Hessian in z times v, as the change of the slope over `step`·v. The gradient there comes from the user's
    /// Hessian if there is one. False if f is undefined on both sides.
    pub fn hessian_product(
        &mut self,
        problem: &mut Problem,
        now: &Iterate,
        v: &[f64],
        step: f64,
        out: &mut [f64],
    ) -> Result<bool, Halt> {
        if self.is_cartesian(problem) && problem.given_product(&now.x, v, out)? {
            return Ok(crate::vector::all_finite(out));
        }
        for step in [step, -step] {
            // The walls would bend the step, and the slope is smooth across them.
            let face = self.face.take();
            let landing = self.travel(problem, v, step);
            self.face = face;
            if landing? != Landing::Moved {
                continue;
            }
            combine(out, &self.trial.x, &now.x, |ahead, x| ahead - x);
            if problem.given_product(&now.x, out, &mut self.trial.grad)? {
                add_scaled(&mut self.trial.grad, 1.0, &now.grad);
                problem.region.symmetrise(&mut self.trial.grad);
                self.read_trial_gradient(problem);
            } else if !self.differentiate_trial(problem)? {
                continue;
            }
            combine(out, &self.trial_slope, &self.slope, |ahead, here| (ahead - here) / step);
            return Ok(crate::vector::all_finite(out));
        }
        Ok(false)
    }
}
