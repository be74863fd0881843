//! The one rule by which a descent gives up.

use serde::{Deserialize, Serialize};

/// A residual has made progress when it falls to this share of its least value.
const CLEAR_FALL: f64 = 0.7;

/// Watches the value and a residual, such as the expected decrease, which goes on falling after the value is flat.
#[derive(Serialize, Deserialize)]
pub struct Stall {
    /// The steps without progress after which rounding has the last word.
    patience: usize,
    /// The value and the residual at the last progress, and the steps and the failed searches since.
    fun: f64,
    residual: f64,
    idle: usize,
    pub failures: usize,
}

impl Stall {
    pub fn after(patience: usize) -> Self {
        Self { patience, fun: f64::INFINITY, residual: f64::INFINITY, idle: 0, failures: 0 }
    }

    pub fn reset(&mut self) {
        *self = Self::after(self.patience);
    }

    /// Counts a step. True if too many have lowered neither the value, by more than `noise`, nor the residual.
    pub fn has_ceased(&mut self, fun: f64, noise: f64, residual: f64) -> bool {
        if fun < self.fun - noise {
            *self = Self { fun, residual, ..Self::after(self.patience) };
        } else if residual < CLEAR_FALL * self.residual {
            *self = Self { fun: self.fun, residual, ..Self::after(self.patience) };
        } else {
            self.idle += 1;
        }
        self.idle > self.patience
    }
}
