//! When to stop a deconvolution. Its minimiser is amplified noise, but on the way there the residual first loses its
//! structure, and only then starts to lose the noise (Almeida and Figueiredo, 2013). The rule needs no noise level.

use crate::Reason;
use crate::objective::{Review, Verdict};

/// An iterate becomes the choice if its colour is below this share of the last choice's.
const IMPROVEMENT: f64 = 0.97;
/// White noise has colour 2. Above this the residual still shows the image.
const NEARLY_WHITE: f64 = 8.0;
/// A choice stands once this many iterations, or half as many as led to it, have not bettered it.
const LEAST_WAIT: usize = 5;
const LAST_ITERATION: usize = 100;

/// The iterate with the whitest residual so far.
pub struct Whiteness {
    colour: f64,
    k: usize,
    x: Vec<f64>,
    fun: f64,
}

impl Whiteness {
    pub fn new() -> Self {
        Self { colour: f64::INFINITY, k: 0, x: Vec::new(), fun: f64::NAN }
    }

    pub fn observe(&mut self, run: &Review, colour: f64) {
        if colour < IMPROVEMENT * self.colour {
            (self.colour, self.k, self.fun) = (colour, run.k, run.fun);
            self.x.clear();
            self.x.extend_from_slice(run.x);
        }
    }

    pub fn verdict(&mut self, run: &Review) -> Option<Verdict> {
        let Self { colour, k, .. } = *self;
        let is_white = colour <= NEARLY_WHITE;
        let is_settled = match run.ending {
            None => (is_white && run.k >= k + LEAST_WAIT.max(k / 2)) || run.k >= LAST_ITERATION,
            // A mild blur is undone before the wait is over, noise and all.
            Some(Reason::Converged) => is_white && k + 1 < run.k,
            Some(_) => false,
        };
        (is_settled && !self.x.is_empty()).then(|| Verdict {
            reason: Reason::Whitened,
            message: format!(
                "stopped at iteration {k}, whose residual is closest to white noise (colour {colour:.1}; white is 2): \
                 later iterations would amplify noise; to go on, set a tolerance or a number of iterations"
            ),
            choice: Some((std::mem::take(&mut self.x), self.fun)),
            warning: (!is_white).then(|| {
                format!(
                    "the residual still has structure (colour {colour:.1}; white noise has 2): the PSF or the background \
                     may be off, the noise may be correlated, or the image may bear more iterations"
                )
            }),
        })
    }
}
