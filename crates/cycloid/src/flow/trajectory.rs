//! What a flow returns.

use super::equation::Phase;
use crate::{Counts, Reason};

/// A flow at the times that it reached. Each array of points holds one point after another.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Trajectory {
    /// The times.
    #[serde(with = "crate::non_finite")]
    pub t: Vec<f64>,
    /// The position.
    #[serde(with = "crate::non_finite")]
    pub x: Vec<f64>,
    /// The velocity.
    #[serde(with = "crate::non_finite")]
    pub v: Vec<f64>,
    /// The dual point ∇h(x + m e^(−α) v), up to a normal of the domain.
    #[serde(with = "crate::non_finite")]
    pub w: Vec<f64>,
    /// The objective.
    #[serde(with = "crate::non_finite")]
    pub fun: Vec<f64>,
    /// Why the flow ended before its last time, if it did.
    pub ending: Option<Reason>,
    /// The outcome in words, with the remedy if one is needed.
    pub message: String,
    /// Things that the user should know, such as a schedule that is not ideal.
    pub warnings: Vec<String>,
    /// Calls of the objective.
    pub counts: Counts,
    /// The name of the geometry.
    pub geometry: String,
    /// The name of the schedule.
    pub schedule: String,
    /// The integrator that really ran.
    pub integrator: String,
}

impl Trajectory {
    pub(super) fn new(geometry: String, schedule: String) -> Self {
        Self { message: "the flow reached its last time".into(), geometry, schedule, ..Self::default() }
    }

    pub(super) fn push(&mut self, t: f64, phase: &Phase, velocity: &[f64]) {
        self.t.push(t);
        self.x.extend_from_slice(&phase.x);
        self.v.extend_from_slice(velocity);
        self.w.extend_from_slice(&phase.w);
        self.fun.push(phase.fun);
    }

    pub(super) fn end_early(&mut self, reason: Reason, message: String) {
        // The budgets' own messages speak of a best point, which a flow does not have.
        let cause = message.split("; raise it").next().and_then(|cause| cause.split("; x is").next());
        self.message = format!("{}; the first {} times are kept", cause.unwrap_or(&message), self.t.len());
        self.ending = Some(reason);
    }

    /// Whether the flow reached its last time.
    pub fn success(&self) -> bool {
        self.ending.is_none()
    }

    /// `completed`, or the name of the [`ending`](Self::ending).
    pub fn reason(&self) -> &'static str {
        self.ending.map_or("completed", Reason::name)
    }

    /// The number of variables.
    pub fn dimension(&self) -> usize {
        self.x.len() / self.t.len().max(1)
    }

    /// The position at each time.
    pub fn points(&self) -> std::slice::ChunksExact<'_, f64> {
        self.x.chunks_exact(self.dimension().max(1))
    }
}
