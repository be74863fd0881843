//! The limited-memory BFGS metric (Nocedal, 1980): the last few steps s and changes of gradient y.

use crate::kernel::vectorized;
use crate::vector::{LANES, total_of};

/// A pair that keeps less than this share of its curvature on the free variables says nothing about them.
const LEAST_MASKED_SHARE: f64 = 1e-4;

pub struct Pair {
    pub s: Vec<f64>,
    pub y: Vec<f64>,
    /// sᵀy.
    pub curvature: f64,
    /// 1/sᵀy on the free variables, 0 if the pair is passed over, or `None` until it is needed.
    rho: Option<f64>,
    /// The first loop's coefficient.
    alpha: f64,
}

pub struct Memory {
    /// Oldest first; those from `len` on are spare.
    pairs: Vec<Pair>,
    len: usize,
    /// The mask to which each `rho` belongs; empty if all variables were free.
    mask: Vec<f64>,
}

impl Memory {
    pub fn new(n: usize, capacity: usize) -> Self {
        let pair = |_| Pair { s: vec![0.0; n], y: vec![0.0; n], curvature: 0.0, rho: None, alpha: 0.0 };
        Self { pairs: (0..capacity).map(pair).collect(), len: 0, mask: Vec::with_capacity(n) }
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
        (pair.curvature, pair.rho) = (curvature, None);
        self.len += 1;
    }

    /// v ← Hv by the two-loop recursion, where `initial` applies the inverse of the underlying metric.
    ///
    /// `free` is 1 on the variables that may move and 0 on the others, to which v and every pair are then restricted.
    pub fn solve(&mut self, v: &mut [f64], free: Option<&[f64]>, initial: impl FnOnce(&mut [f64])) {
        let restrict = |v: &mut [f64]| v.iter_mut().zip(free.unwrap_or(&[])).for_each(|(v, free)| *v *= free);
        self.adopt(free.unwrap_or(&[]));
        let pairs = &mut self.pairs[..self.len];
        restrict(v);
        vectorized!(_ => {
            let mut pass = Pass { v: &mut *v, free, owed: None };
            for Pair { s, y, rho, alpha, .. } in pairs.iter_mut().rev() {
                *alpha = rho.unwrap_or(0.0) * pass.dot(s);
                pass.owed = Some((-*alpha, y));
            }
            pass.finish();
        });
        initial(v);
        restrict(v);
        vectorized!(_ => {
            let mut pass = Pass { v: &mut *v, free, owed: None };
            for Pair { s, y, rho, alpha, .. } in pairs.iter() {
                let beta = rho.unwrap_or(0.0) * pass.dot(y);
                pass.owed = Some((alpha - beta, s));
            }
            pass.finish();
        });
    }

    /// Brings each `rho` up to date. The mask seldom changes late in a run, so most of them already are.
    fn adopt(&mut self, mask: &[f64]) {
        if self.mask != mask {
            mask.clone_into(&mut self.mask);
            self.pairs.iter_mut().for_each(|pair| pair.rho = None);
        }
        for Pair { s, y, curvature, rho, .. } in self.pairs[..self.len].iter_mut().filter(|pair| pair.rho.is_none()) {
            let kept = if mask.is_empty() { *curvature } else { vectorized!(_ => masked_dot(s, y, mask)) };
            *rho = Some(if kept > LEAST_MASKED_SHARE * *curvature { kept.recip() } else { 0.0 });
        }
    }
}

/// A vector that is still owed c·u. Adding that during the next inner product halves the trips through memory.
struct Pass<'a> {
    v: &'a mut [f64],
    free: Option<&'a [f64]>,
    owed: Option<(f64, &'a [f64])>,
}

impl Pass<'_> {
    /// ⟨w, v⟩, once v is up to date.
    #[inline(always)]
    fn dot(&mut self, w: &[f64]) -> f64 {
        let (c, u) = self.owed.take().unwrap_or((0.0, w));
        match self.free {
            Some(free) => add_then_dot(self.v, [u, free, w], |u, free| c * u * free),
            None => add_then_dot(self.v, [u, u, w], |u, _| c * u),
        }
    }

    #[inline(always)]
    fn finish(mut self) {
        if let Some((_, u)) = self.owed {
            self.dot(u);
        }
    }
}

/// v += term(a, b), and then ⟨w, v⟩.
#[inline(always)]
fn add_then_dot(v: &mut [f64], [a, b, w]: [&[f64]; 3], term: impl Fn(f64, f64) -> f64) -> f64 {
    let (blocks, rest) = v.as_chunks_mut::<LANES>();
    let [(a, a_rest), (b, b_rest), (w, w_rest)] = [a.as_chunks::<LANES>(), b.as_chunks(), w.as_chunks()];
    let mut sums = [0.0; LANES];
    for (((v, a), b), w) in blocks.iter_mut().zip(a).zip(b).zip(w) {
        let (a, b, w, mut next) = (*a, *b, *w, *v);
        for lane in 0..LANES {
            next[lane] += term(a[lane], b[lane]);
            sums[lane] += w[lane] * next[lane];
        }
        *v = next;
    }
    let mut total = 0.0;
    for (((v, &a), &b), w) in rest.iter_mut().zip(a_rest).zip(b_rest).zip(w_rest) {
        *v += term(a, b);
        total += w * *v;
    }
    total + total_of(sums)
}

#[inline(always)]
fn masked_dot(a: &[f64], b: &[f64], mask: &[f64]) -> f64 {
    let [(a, a_rest), (b, b_rest), (mask, mask_rest)] = [a.as_chunks::<LANES>(), b.as_chunks(), mask.as_chunks()];
    let mut sums = [0.0; LANES];
    for ((a, b), mask) in a.iter().zip(b).zip(mask) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane] * mask[lane];
        }
    }
    a_rest.iter().zip(b_rest).zip(mask_rest).map(|((a, b), mask)| a * b * mask).sum::<f64>() + total_of(sums)
}
