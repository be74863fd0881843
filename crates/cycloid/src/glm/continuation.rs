//! What one fit of a path leaves to the next, so that the path is one computation.
//!
//! Each fit still runs through the driver, with its own budgets and its own certificate.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::{Penalty, Profile};
use crate::Threads;
use crate::vector::are_equal;

/// A start is carried on by at most this multiple of the last move.
const LONGEST_STRIDE: f64 = 1.5;

/// The mean loss at a point, without any penalty.
pub struct Evaluation {
    pub x: Vec<f64>,
    pub loss: f64,
    /// The mean of ℓ′².
    pub mean_square_slope: f64,
    /// Empty if it was not asked for.
    pub gradient: Vec<f64>,
    /// If not, the gradient only serves to screen the columns, and the objective never returns it.
    pub is_exact: bool,
}

pub struct Continuation {
    /// That of the rows to which all this belongs.
    pub profile: Arc<Profile>,
    /// The fits of the path, or 1 for a fit on its own.
    pub fits: usize,
    /// Those of the first fit, so that the others start none of their own.
    pub threads: OnceLock<Threads>,
    /// The last evaluation without a gradient, and the last one with. Every fit begins by asking for both again: at the
    /// plain start, and where the fit before it ended.
    known: Mutex<[Option<Evaluation>; 2]>,
    /// What the method keeps, such as a working set and its Gram matrix.
    workspace: Mutex<Option<Box<dyn Any + Send>>>,
    prediction: Mutex<Option<Prediction>>,
}

/// Whatever is guarded here is checked against the present point before it is used, so a panic spoils nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Continuation {
    pub fn new(profile: Arc<Profile>, fits: usize) -> Arc<Self> {
        Arc::new(Self {
            profile,
            fits,
            threads: OnceLock::new(),
            known: Mutex::default(),
            workspace: Mutex::default(),
            prediction: Mutex::default(),
        })
    }

    pub fn is_path(&self) -> bool {
        self.fits > 1
    }

    pub fn remember(&self, evaluation: Evaluation) {
        let slot = usize::from(!evaluation.gradient.is_empty());
        lock(&self.known)[slot] = Some(evaluation);
    }

    pub fn forget(&self) {
        *lock(&self.known) = Default::default();
    }

    /// The loss and the mean of ℓ′² at x, if they are known. Writes the gradient unless `gradient` is empty.
    pub fn recall(&self, x: &[f64], gradient: &mut [f64]) -> Option<[f64; 2]> {
        let known = lock(&self.known);
        let serves = |known: &&Evaluation| gradient.is_empty() || (known.is_exact && !known.gradient.is_empty());
        let known = known.iter().flatten().filter(serves).find(|known| are_equal(&known.x, x))?;
        gradient.copy_from_slice(&known.gradient[..gradient.len()]);
        Some([known.loss, known.mean_square_slope])
    }

    /// Whether the last gradient was an estimate.
    pub fn has_estimate(&self) -> bool {
        lock(&self.known)[1].as_ref().is_some_and(|known| !known.is_exact)
    }

    /// Writes the last gradient, exact or not, if it belongs to x.
    pub fn recall_estimate(&self, x: &[f64], gradient: &mut [f64]) -> bool {
        let known = lock(&self.known);
        let known = known[1].as_ref().filter(|known| are_equal(&known.x, x));
        known.inspect(|known| gradient.copy_from_slice(&known.gradient)).is_some()
    }

    /// Lends a method what it has kept, or else the default.
    pub fn with_workspace<T: Any + Send + Default, R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut slot = lock(&self.workspace);
        let mut kept: Box<T> = slot.take().and_then(|kept| kept.downcast().ok()).unwrap_or_default();
        let outcome = work(&mut kept);
        *slot = Some(kept);
        outcome
    }

    /// The start of the next fit. A method with a workspace goes on from the last fit, and uses the prediction itself.
    pub fn next_start(&self, last: &[f64], prediction: Option<Prediction>) -> Vec<f64> {
        if lock(&self.workspace).is_none() {
            return prediction.map_or_else(|| last.to_vec(), |prediction| prediction.x);
        }
        *lock(&self.prediction) = prediction;
        last.to_vec()
    }

    pub fn take_prediction(&self) -> Option<Prediction> {
        lock(&self.prediction).take()
    }
}

/// Where the next fit should lie, from the last two.
pub struct Prediction {
    /// The next move as a multiple of the last.
    pub stride: f64,
    pub x: Vec<f64>,
}

impl Prediction {
    /// Between its kinks a lasso is linear in l1; a ridge is smoother in the logarithm of l2. A coefficient that would
    /// cross zero stops there.
    pub fn new(penalties: [Penalty; 3], earlier: &[f64], last: &[f64], coefficients: usize) -> Option<Self> {
        let is_lasso = penalties[2].l1 > 0.0;
        let [first, second, next] = penalties.map(|penalty| if is_lasso { penalty.l1 } else { penalty.l2.ln() });
        let stride = Some((next - second) / (second - first)).filter(|stride| *stride > 0.0)?.min(LONGEST_STRIDE);
        let carried = |(at, (earlier, last)): (usize, (&f64, &f64))| {
            let next = last + stride * (last - earlier);
            if is_lasso & (at < coefficients) & (next * last <= 0.0) { 0.0 } else { next }
        };
        Some(Self { stride, x: earlier.iter().zip(last).enumerate().map(carried).collect() })
    }
}
