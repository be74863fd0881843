//! The limited-memory BFGS metric (Nocedal, 1980): the last few steps s and changes of gradient y.

use aligned_vec::{AVec, ConstAlign};
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::kernel::{Lanes, Real, sums_of, vectorized};
use crate::vector::{LANES, add_scaled, dot, total_of};

/// A pair that keeps less than this share of its curvature on the free variables says nothing about them.
const LEAST_MASKED_SHARE: f64 = 1e-4;
/// A pair is made conjugate if it keeps this share of its curvature, and if the square of the Hessian's apparent
/// asymmetry is below the second share of that.
const LEAST_NEW_SHARE: f64 = 0.01;
const MOST_ASYMMETRY: f64 = 0.09;

/// A vector that starts on a cache line. The recursion is all loads and stores, which cost double across two lines.
pub type Aligned = AVec<f64, ConstAlign<64>>;

pub fn aligned_zeros(n: usize) -> Aligned {
    Aligned::from_iter(0, std::iter::repeat_n(0.0, n))
}

#[derive(Serialize, Deserialize)]
pub struct Pair {
    pub s: Aligned,
    pub y: Aligned,
    /// sᵀy.
    pub curvature: f64,
    /// 1/sᵀy on the free variables, 0 if the pair is passed over, or `None` until it is needed.
    rho: Option<f64>,
    /// The multiple of s in the last solution.
    pub multiple: f64,
}

/// What makes a new pair conjugate to the newest one: the multiples of its s and y to take off, and the sᵀy left.
pub struct Conjugation {
    pub of_step: f64,
    of_change: f64,
    curvature: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Memory {
    /// Oldest first; those from `len` on are spare.
    pairs: Vec<Pair>,
    len: usize,
    /// The mask to which each `rho` belongs; empty if all variables were free.
    mask: Vec<f64>,
}

impl Memory {
    pub fn new(n: usize, capacity: usize) -> Self {
        // A spare pair is only reserved, so that a short run never touches its pages.
        let spare = || Aligned::with_capacity(0, n);
        let pair = |_| Pair { s: spare(), y: spare(), curvature: 0.0, rho: None, multiple: 0.0 };
        Self { pairs: (0..capacity).map(pair).collect(), len: 0, mask: Vec::with_capacity(n) }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// The pairs, oldest first.
    pub fn pairs(&self) -> &[Pair] {
        &self.pairs[..self.len]
    }

    pub fn newest(&self) -> Option<&Pair> {
        self.pairs().last()
    }

    /// Lets `rewrite` replace the s of each pair, which it is given with its index. A pair that is left without
    /// curvature is passed over.
    pub fn reread<E>(&mut self, mut rewrite: impl FnMut(usize, &mut [f64]) -> Result<(), E>) -> Result<(), E> {
        for (j, pair) in self.pairs[..self.len].iter_mut().enumerate() {
            rewrite(j, &mut pair.s)?;
            (pair.curvature, pair.rho) = (dot(&pair.s, &pair.y).max(0.0), None);
        }
        Ok(())
    }

    /// How to make a pair conjugate to the newest one, if f looks quadratic along both.
    pub fn conjugation(&self, s: &[f64], y: &[f64], curvature: f64) -> Option<Conjugation> {
        let last = self.newest()?;
        let vectors = [s, y, &last.s, &last.y];
        let products = vectorized!(simd => sums_of(simd, vectors, #[inline(always)] |[s, y, s0, y0]| [s * y0, y * s0]));
        let [u, v] = products.map(|product| product / last.curvature);
        let left = curvature - u * v * last.curvature;
        let is_quadratic = (u - v).powi(2) * last.curvature < MOST_ASYMMETRY * left;
        (left > LEAST_NEW_SHARE * curvature && is_quadratic).then_some(Conjugation {
            of_step: u,
            of_change: v,
            curvature: left,
        })
    }

    /// Makes it so, which gives most of the worth of an exact line search for free. Returns the new sᵀy.
    pub fn conjugate(&self, s: &mut [f64], y: &mut [f64], curvature: f64) -> f64 {
        let (Some(last), Some(conjugation)) = (self.newest(), self.conjugation(s, y, curvature)) else {
            return curvature;
        };
        add_scaled(s, -conjugation.of_step, &last.s);
        add_scaled(y, -conjugation.of_change, &last.y);
        conjugation.curvature
    }

    /// Stores a pair with sᵀy = `curvature` > 0, and hands back the buffers of the one that it replaces.
    pub fn push(&mut self, s: &mut Aligned, y: &mut Aligned, curvature: f64) {
        if self.len == self.pairs.len() {
            self.pairs.rotate_left(1);
            self.len -= 1;
        }
        let pair = &mut self.pairs[self.len];
        std::mem::swap(&mut pair.s, s);
        std::mem::swap(&mut pair.y, y);
        s.resize(pair.s.len(), 0.0);
        y.resize(pair.y.len(), 0.0);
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
        vectorized!(simd => {
            let mut pass = Pass { simd, v: &mut *v, free, owed: None };
            for Pair { s, y, rho, multiple: alpha, .. } in pairs.iter_mut().rev() {
                *alpha = rho.unwrap_or(0.0) * pass.dot(s);
                pass.owed = Some((-*alpha, y));
            }
            pass.finish();
        });
        initial(v);
        restrict(v);
        vectorized!(simd => {
            let mut pass = Pass { simd, v: &mut *v, free, owed: None };
            for Pair { s, y, rho, multiple, .. } in pairs.iter_mut() {
                *multiple -= rho.unwrap_or(0.0) * pass.dot(y);
                pass.owed = Some((*multiple, s));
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
            let kept = if mask.is_empty() { *curvature } else { masked_dot(s, y, mask) };
            *rho = Some(if kept > LEAST_MASKED_SHARE * *curvature { kept.recip() } else { 0.0 });
        }
    }
}

/// A vector that is still owed c·u. Adding that during the next inner product halves the trips through memory.
struct Pass<'a, S> {
    simd: S,
    v: &'a mut [f64],
    free: Option<&'a [f64]>,
    owed: Option<(f64, &'a [f64])>,
}

impl<S: Simd> Pass<'_, S> {
    /// ⟨w, v⟩, once v is up to date.
    #[inline(always)]
    fn dot(&mut self, w: &[f64]) -> f64 {
        let (c, u) = self.owed.take().unwrap_or((0.0, w));
        match self.free {
            Some(free) => self.add_then_dot::<true>(c, [u, free, w]),
            None => self.add_then_dot::<false>(c, [u, u, w]),
        }
    }

    #[inline(always)]
    fn finish(mut self) {
        if let Some((_, u)) = self.owed {
            self.dot(u);
        }
    }

    /// v += c·u, on the free variables if `MASKED`, and then ⟨w, v⟩.
    #[inline(always)]
    fn add_then_dot<const MASKED: bool>(&mut self, c: f64, [u, free, w]: [&[f64]; 3]) -> f64 {
        let (simd, (blocks, rest)) = (self.simd, self.v.as_chunks_mut::<LANES>());
        let [(u, u_rest), (free, free_rest), (w, w_rest)] = [u.as_chunks(), free.as_chunks(), w.as_chunks()];
        let mut sums = Lanes::splat(simd, 0.0);
        for (((v, u), free), w) in blocks.iter_mut().zip(u).zip(free).zip(w) {
            let term = f64::load(simd, u) * c;
            let next = f64::load(simd, v) + if MASKED { term * f64::load(simd, free) } else { term };
            next.store_array(v);
            sums += f64::load(simd, w) * next;
        }
        let mut total = 0.0;
        for (((v, u), free), w) in rest.iter_mut().zip(u_rest).zip(free_rest).zip(w_rest) {
            *v += if MASKED { c * u * free } else { c * u };
            total += w * *v;
        }
        total + total_of(sums.to_array())
    }
}

fn masked_dot(a: &[f64], b: &[f64], mask: &[f64]) -> f64 {
    vectorized!(simd => sums_of(simd, [a, b, mask], #[inline(always)] |[a, b, mask]| [a * b * mask]))[0]
}
