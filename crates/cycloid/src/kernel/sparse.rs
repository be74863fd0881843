//! Products with the lines of a compressed sparse matrix.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{LANES, Lanes, Real, prefetch, vectorized};

/// A stored index, known to be in range.
pub trait Index: Copy + Send + Sync {
    fn at(self) -> usize;
}

impl Index for i32 {
    #[inline(always)]
    fn at(self) -> usize {
        self as u32 as usize
    }
}

impl Index for i64 {
    #[inline(always)]
    fn at(self) -> usize {
        self as usize
    }
}

/// Line l holds the entries from `pointers[l]` to `pointers[l + 1]`.
#[derive(Clone, Copy)]
pub struct Compressed<'a, T, I> {
    pub values: &'a [T],
    pub indices: &'a [I],
    pub pointers: &'a [usize],
}

/// One entry of each of eight vectors, in one cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Bundle(pub [f64; LANES]);

/// Scattered reads of a vector keep the processor from fetching the coming entries by itself.
#[inline(always)]
fn prefetch_entries<T, I>(indices: &[I], values: &[T]) {
    const AHEAD: usize = 512;
    prefetch(indices.as_ptr().wrapping_add(AHEAD));
    prefetch(values.as_ptr().wrapping_add(AHEAD));
}

impl<'a, T: Real, I: Index> Compressed<'a, T, I> {
    #[inline(always)]
    pub fn line(&self, l: usize) -> (&'a [I], &'a [T]) {
        let span = self.pointers[l]..self.pointers[l + 1];
        (&self.indices[span.clone()], &self.values[span])
    }

    #[inline(always)]
    pub fn entries(&self, l: usize) -> impl Iterator<Item = (usize, f64)> + use<'a, T, I> {
        let (indices, values) = self.line(l);
        indices.iter().zip(values).map(|(index, &value)| (index.at(), value.into()))
    }

    /// ⟨line l, v⟩.
    #[inline(always)]
    pub fn dot(&self, l: usize, v: &[f64]) -> f64 {
        let (indices, values) = self.line(l);
        let ((index_groups, index_rest), (value_groups, value_rest)) =
            (indices.as_chunks::<4>(), values.as_chunks::<4>());
        let mut sums = [0.0; 4];
        for (indices, values) in index_groups.iter().zip(value_groups) {
            prefetch_entries(indices, values);
            for lane in 0..4 {
                sums[lane] += values[lane].into() * v[indices[lane].at()];
            }
        }
        for (index, &value) in index_rest.iter().zip(value_rest) {
            sums[0] += value.into() * v[index.at()];
        }
        (sums[0] + sums[1]) + (sums[2] + sums[3])
    }

    pub fn dots(&self, lines: Range<usize>, v: &[f64], out: &mut [f64]) {
        lines.zip(out).for_each(|(l, out)| *out = self.dot(l, v));
    }

    /// out += Σ cₗ · line l.
    pub fn spread(&self, lines: Range<usize>, c: &[f64], out: &mut [f64]) {
        for (l, &c) in lines.zip(c).filter(|(_, c)| **c != 0.0) {
            let (indices, values) = self.line(l);
            let ((index_groups, index_rest), (value_groups, value_rest)) =
                (indices.as_chunks::<LANES>(), values.as_chunks::<LANES>());
            let mut add = |(index, &value): (&I, &T)| out[index.at()] += c * value.into();
            for (indices, values) in index_groups.iter().zip(value_groups) {
                prefetch_entries(indices, values);
                indices.iter().zip(values).for_each(&mut add);
            }
            index_rest.iter().zip(value_rest).for_each(add);
        }
    }

    /// [`dots`](Self::dots) with eight vectors at once.
    pub fn bundled_dots(&self, lines: Range<usize>, v: &[Bundle], out: &mut [Bundle]) {
        vectorized!(simd => for (l, out) in lines.clone().zip(&mut *out) {
            let mut sum = Lanes::splat(simd, 0.0);
            for (index, value) in self.entries(l) {
                sum = f64::load(simd, &v[index].0).mul_add(value, sum);
            }
            sum.store_array(&mut out.0);
        });
    }

    /// [`spread`](Self::spread) into eight vectors at once.
    pub fn bundled_spread(&self, lines: Range<usize>, c: &[Bundle], out: &mut [Bundle]) {
        vectorized!(simd => for (l, c) in lines.clone().zip(c) {
            let c = f64::load(simd, &c.0);
            for (index, value) in self.entries(l) {
                let out = &mut out[index].0;
                c.mul_add(value, f64::load(simd, out)).store_array(out);
            }
        });
    }
}
