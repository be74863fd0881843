//! Notices momentum that is only trailing off, as it does towards a face of the domain without ever turning uphill.

use serde::{Deserialize, Serialize};

/// A run has slowed when its second half has gained less than this share of what the first half did.
const SLOWED: f64 = 0.1;
const LEAST_AGE: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Slowing {
    /// The steps since the restart.
    pub age: usize,
    /// f at the restart, and when the age was last a power of two.
    start: f64,
    half: f64,
}

impl Slowing {
    pub fn from(fun: f64) -> Self {
        Self { age: 0, start: fun, half: fun }
    }

    /// Counts a step that ended at this value. True if a restart would now do better.
    pub fn has_slowed(&mut self, fun: f64) -> bool {
        self.age += 1;
        if !self.age.is_power_of_two() {
            return false;
        }
        let half = std::mem::replace(&mut self.half, fun);
        self.age >= LEAST_AGE && half - fun < SLOWED * (self.start - half)
    }
}
