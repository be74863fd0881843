//! The limited-memory BFGS metric (Nocedal, 1980): the last few steps s and changes of gradient y.

use crate::vector::{add_scaled, combine, dot, sum_pairs};

/// A pair that keeps less than this share of its curvature on the free variables says nothing about them.
const LEAST_MASKED_SHARE: f64 = 1e-4;

pub struct Pair {
    pub s: Vec<f64>,
    pub y: Vec<f64>,
    /// sᵀy.
    pub curvature: f64,
    /// 1/sᵀy on the free variables, or 0 if the pair is passed over; and the first loop's coefficient.
    rho: f64,
    alpha: f64,
}

pub struct Memory {
    /// Oldest first; those from `len` on are spare.
    pairs: Vec<Pair>,
    len: usize,
}

impl Memory {
    pub fn new(n: usize, capacity: usize) -> Self {
        let pair = |_| Pair { s: vec![0.0; n], y: vec![0.0; n], curvature: 0.0, rho: 0.0, alpha: 0.0 };
        Self { pairs: (0..capacity).map(pair).collect(), len: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    pub fn newest(&self) -> Option<&Pair> {
        self.pairs[..self.len].last()
    }

    /// Stores a pair with sᵀy = `curvature` > 0, and hands back the buffers of the one that it replaces.
    pub fn push(&mut self, s: &mut Vec<f64>, y: &mut Vec<f64>, curvature: f64) {
        if self.len == self.pairs.len() {
            self.pairs.rotate_left(1);
            self.len -= 1;
        }
        let pair = &mut self.pairs[self.len];
        std::mem::swap(&mut pair.s, s);
        std::mem::swap(&mut pair.y, y);
        pair.curvature = curvature;
        self.len += 1;
    }

    /// v ← Hv by the two-loop recursion, where `initial` applies the inverse of the underlying metric.
    ///
    /// `free` is 1 on the variables that may move and 0 on the others, to which v and every pair are then restricted.
    pub fn solve(&mut self, v: &mut [f64], free: Option<&[f64]>, initial: impl FnOnce(&mut [f64])) {
        let add = |v: &mut [f64], c: f64, u: &[f64]| match free {
            Some(free) => v.iter_mut().zip(u).zip(free).for_each(|((v, u), free)| *v += c * u * free),
            None => add_scaled(v, c, u),
        };
        let restrict = |v: &mut [f64]| v.iter_mut().zip(free.unwrap_or(&[])).for_each(|(v, free)| *v *= free);
        let pairs = &mut self.pairs[..self.len];
        restrict(v);
        for pair in pairs.iter_mut().rev() {
            let curvature = free.map_or(pair.curvature, |free| masked_dot(&pair.s, &pair.y, free));
            pair.rho = if curvature > LEAST_MASKED_SHARE * pair.curvature { curvature.recip() } else { 0.0 };
            pair.alpha = pair.rho * dot(&pair.s, v);
            add(v, -pair.alpha, &pair.y);
        }
        initial(v);
        restrict(v);
        for pair in pairs.iter() {
            let beta = pair.rho * dot(&pair.y, v);
            add(v, pair.alpha - beta, &pair.s);
        }
    }
}

fn masked_dot(a: &[f64], b: &[f64], mask: &[f64]) -> f64 {
    const BLOCK: usize = 64;
    let mut masked = [0.0; BLOCK];
    let blocks = a.chunks(BLOCK).zip(b.chunks(BLOCK)).zip(mask.chunks(BLOCK));
    blocks
        .map(|((a, b), mask)| {
            combine(&mut masked, a, mask, |a, mask| a * mask);
            sum_pairs(&masked[..b.len()], b, |a, b| a * b)
        })
        .sum()
}
