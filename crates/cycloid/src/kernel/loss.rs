//! The losses of regression on a block of rows.
//!
//! Each takes the margins z, leaves the weighted slopes s·ℓ′(z) in their place, and returns Σ s·ℓ and Σ s·ℓ′².
//! A row of weight 0 adds nothing, even where its loss overflows.

use fearless_simd::prelude::*;

use super::{LANES, Lanes, exp, ln_1p, load, prefetch, store, vectorized};

/// The features keep memory so busy that the processor does not fetch a block's other columns by itself.
const AHEAD: usize = 16 * LANES;

/// The targets y and weights s of a block.
#[derive(Clone, Copy)]
pub struct Observed<'a> {
    pub y: &'a [f64],
    pub s: &'a [f64],
}

/// A loss of one margin: ℓ, ℓ′ and ℓ″.
pub trait Pointwise {
    fn at<S: Simd>(&self, z: Lanes<S>, y: Lanes<S>) -> [Lanes<S>; 3];
}

/// Also writes the weighted curvatures s·ℓ″.
pub fn pointwise(loss: &impl Pointwise, Observed { y, s }: Observed, z: &mut [f64], curvature: &mut [f64]) -> [f64; 2] {
    vectorized!(simd => {
        let zero = Lanes::splat(simd, 0.0);
        let (mut total, mut squares) = (zero, zero);
        for i in (0..z.len()).step_by(LANES) {
            for column in [y, s, curvature] {
                prefetch(column.as_ptr().wrapping_add(i + AHEAD));
            }
            let s = load(simd, s, i);
            let is_present = s.simd_gt(0.0);
            let [value, slope, second] = loss.at(is_present.select(load(simd, z, i), zero), load(simd, y, i));
            total = s.mul_add(value, total);
            squares = (s * slope).mul_add(slope, squares);
            store(s * slope, z, i);
            store(s * second, curvature, i);
        }
        [total.reduce_sum(), squares.reduce_sum()]
    })
}

/// The cross-entropy of rows with a margin for each class, y being the class. Also writes the probabilities.
pub fn softmax(Observed { y, s }: Observed, z: &mut [f64], probabilities: &mut [f64]) -> [f64; 2] {
    let classes = z.len() / y.len().max(1);
    vectorized!(simd => {
        for (z, p) in z.chunks_exact_mut(classes).zip(probabilities.chunks_exact_mut(classes)) {
            let largest = z.iter().fold(z[0], |largest, &z| if z > largest { z } else { largest });
            z.iter_mut().zip(p).for_each(|(z, p)| (*z, *p) = (*z - largest, *z - largest));
        }
        for at in (0..probabilities.len()).step_by(LANES) {
            store(exp(load(simd, probabilities, at)), probabilities, at);
        }
        let (mut total, mut squares) = (Lanes::splat(simd, 0.0), 0.0);
        for first in (0..y.len()).step_by(LANES) {
            let (mut lag, mut excess) = ([0.0; LANES], [0.0; LANES]);
            for i in first..y.len().min(first + LANES) {
                let (z, p) = (&mut z[i * classes..][..classes], &mut probabilities[i * classes..][..classes]);
                if s[i] == 0.0 {
                    z.fill(0.0);
                    p.fill(0.0);
                    continue;
                }
                // The other classes are summed alone, so that a confident row keeps its digits.
                let label = y[i] as usize;
                let own = std::mem::take(&mut p[label]);
                let others: f64 = p.iter().sum();
                p[label] = own;
                (lag[i - first], excess[i - first]) = (-z[label], others + (own - 1.0));
                let share = (own + others).recip();
                z.iter_mut().zip(p).for_each(|(z, p)| (*z, *p) = (s[i] * share * *p, share * *p));
                z[label] = -s[i] * share * others;
                squares += s[i] * (share * others).powi(2);
            }
            total = load(simd, s, first).mul_add(ln_1p(load(simd, &excess, 0)) + load(simd, &lag, 0), total);
        }
        [total.reduce_sum(), squares]
    })
}
