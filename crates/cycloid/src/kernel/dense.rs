//! Products with a block of a dense matrix, eight rows or columns at a time.
//!
//! A fused pass calls [`dots`] and [`spread`] on a block while it is in cache. Each of the two prefetches half of the
//! block after the next, so that memory is being read all the time.

use fearless_simd::prelude::*;

use super::{LANES, Lanes, Real, load, prefetch, vectorized};

/// `count` lines of `len` numbers, each `stride` after the one before.
#[derive(Clone, Copy)]
pub struct Lines<'a, T> {
    pub values: &'a [T],
    pub stride: usize,
    pub count: usize,
    pub len: usize,
    /// The distance to the same place in the block that is prefetched.
    pub ahead: usize,
}

impl<'a, T: Real> Lines<'a, T> {
    #[inline(always)]
    pub fn line(&self, l: usize) -> &'a [T] {
        &self.values[l * self.stride..][..self.len]
    }

    /// Lines `first` to `first + N`. They are cut so that the compiler sees one length, and checks it once.
    #[inline(always)]
    fn group<const N: usize>(&self, first: usize) -> [&'a [T]; N] {
        let mut rest = &self.values[first * self.stride..];
        let mut group = [&rest[..self.len]; N];
        for line in &mut group[1..] {
            rest = &rest[self.stride..];
            *line = &rest[..self.len];
        }
        group
    }
}

/// The last eight numbers of a line, which may overlap its whole vectors.
#[inline(always)]
fn tail<T>(line: &[T]) -> &[T; LANES] {
    line[line.len() - LANES..].try_into().expect("short lines take the scalar path")
}

/// Whole vectors leave out a cache line at the end of a ragged line, and one miss costs more than the rest of it.
#[inline(always)]
fn prefetch_end<T>(line: &[T], ahead: usize) {
    prefetch(line.as_ptr().wrapping_add(line.len() - line.len() % LANES + ahead));
}

/// outₗ += ⟨line l, v⟩.
pub fn dots<T: Real>(lines: Lines<T>, v: &[f64], out: &mut [f64]) {
    let out = &mut out[..lines.count];
    if lines.len < LANES {
        let dot = |l| lines.line(l).iter().zip(v).map(|(&a, v)| a.into() * v).sum::<f64>();
        return out.iter_mut().enumerate().for_each(|(l, out)| *out += dot(l));
    }
    vectorized!(simd => {
        // A copy stays in registers, where a borrowed value is read again after each store.
        let lines = { lines };
        let v = &v[..lines.len];
        let is_new = f64::load(simd, &[8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0]).simd_le((v.len() % LANES) as f64);
        let v = (v, is_new.select(f64::load(simd, tail(v)), Lanes::splat(simd, 0.0)));
        let (groups, rest) = out.as_chunks_mut::<LANES>();
        for (g, out) in groups.iter_mut().enumerate() {
            let dots = lane_sums(products(simd, lines.group(g * LANES), v, lines.ahead));
            (f64::load(simd, out) + dots).store_array(out);
        }
        for (l, out) in rest.iter_mut().enumerate() {
            *out += products::<_, _, 1>(simd, lines.group(groups.len() * LANES + l), v, 0)[0].reduce_sum();
        }
    });
}

/// `end` is the tail of v, with zeros where it overlaps.
#[inline(always)]
fn products<S: Simd, T: Real, const N: usize>(
    simd: S,
    group: [&[T]; N],
    (v, end): (&[f64], Lanes<S>),
    ahead: usize,
) -> [Lanes<S>; N] {
    let mut sums = [end; N];
    for l in 0..N {
        if l < N / 2 {
            prefetch_end(group[l], ahead);
        }
        sums[l] *= T::load(simd, tail(group[l]));
    }
    for (j, v) in v.as_chunks().0.iter().enumerate() {
        let v = f64::load(simd, v);
        for l in 0..N {
            let chunk = &group[l].as_chunks().0[j];
            if l < N / 2 {
                prefetch(chunk.as_ptr().wrapping_add(ahead));
            }
            sums[l] = T::load(simd, chunk).mul_add(v, sums[l]);
        }
    }
    sums
}

/// Lane l is the sum of the lanes of vector l.
#[inline(always)]
fn lane_sums<S: Simd>([a, b, c, d, e, f, g, h]: [Lanes<S>; LANES]) -> Lanes<S> {
    #[inline(always)]
    fn pairs<S: Simd>(a: Lanes<S>, b: Lanes<S>) -> Lanes<S> {
        a.unzip_low(b) + a.unzip_high(b)
    }
    pairs(pairs(pairs(a, b), pairs(c, d)), pairs(pairs(e, f), pairs(g, h)))
}

/// out += Σ cₗ · line l.
pub fn spread<T: Real>(lines: Lines<T>, c: &[f64], out: &mut [f64]) {
    let c = &c[..lines.count];
    if lines.len < LANES {
        for (j, out) in out[..lines.len].iter_mut().enumerate() {
            *out += c.iter().enumerate().map(|(l, c)| c * lines.values[l * lines.stride + j].into()).sum::<f64>();
        }
        return;
    }
    vectorized!(simd => {
        let lines = { lines };
        let (out, (groups, rest)) = (&mut out[..lines.len], c.as_chunks::<LANES>());
        // Kept apart until the end: a load that overlaps two recent stores must wait for both.
        let mut end = f64::load(simd, tail(out));
        for (g, c) in groups.iter().enumerate().filter(|(_, c)| **c != [0.0; LANES]) {
            add_group(simd, lines.group(g * LANES), *c, lines.ahead, (out, &mut end));
        }
        for (l, &c) in rest.iter().enumerate() {
            add_group(simd, lines.group(groups.len() * LANES + l), [c], lines.ahead, (out, &mut end));
        }
        end.store_slice(&mut out[lines.len - LANES..]);
    });
}

/// Adds to the whole vectors of `out` and to a copy of its tail, which give the same sums where they overlap.
#[inline(always)]
fn add_group<S: Simd, T: Real, const N: usize>(
    simd: S,
    group: [&[T]; N],
    c: [f64; N],
    ahead: usize,
    (out, end): (&mut [f64], &mut Lanes<S>),
) {
    for l in 0..N {
        if l >= N / 2 {
            prefetch_end(group[l], ahead);
        }
        *end = T::load(simd, tail(group[l])).mul_add(c[l], *end);
    }
    for (j, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
        let mut sum = f64::load(simd, out);
        for l in 0..N {
            let chunk = &group[l].as_chunks().0[j];
            if l >= N / 2 {
                prefetch(chunk.as_ptr().wrapping_add(ahead));
            }
            sum = T::load(simd, chunk).mul_add(c[l], sum);
        }
        sum.store_array(out);
    }
}

/// Adds Σᵢ cᵢtᵢⱼ and Σᵢ cᵢtᵢⱼ², where t = a − shiftⱼ, for lines that are rows i.
pub fn moments_of_rows<T: Real>(lines: Lines<T>, c: &[f64], shift: &[f64], first: &mut [f64], second: &mut [f64]) {
    vectorized!(simd => {
        let whole = lines.len - lines.len % LANES;
        for j in (0..whole).step_by(LANES) {
            let (shift, mut sum, mut squares) = (load(simd, shift, j), load(simd, first, j), load(simd, second, j));
            for (l, &c) in c.iter().enumerate() {
                prefetch(lines.values.as_ptr().wrapping_add(l * lines.stride + j + lines.ahead));
                let t = load(simd, lines.values, l * lines.stride + j) - shift;
                (sum, squares) = (t.mul_add(c, sum), (t * c).mul_add(t, squares));
            }
            sum.store_slice(&mut first[j..j + LANES]);
            squares.store_slice(&mut second[j..j + LANES]);
        }
        for j in whole..lines.len {
            let (mut sum, mut squares) = (0.0, 0.0);
            for (l, &c) in c.iter().enumerate() {
                prefetch(lines.values.as_ptr().wrapping_add(l * lines.stride + j + lines.ahead));
                let t = lines.values[l * lines.stride + j].into() - shift[j];
                (sum, squares) = (sum + c * t, squares + c * t * t);
            }
            first[j] += sum;
            second[j] += squares;
        }
    });
}

/// As [`moments_of_rows`], for lines that are columns j.
pub fn moments_of_columns<T: Real>(lines: Lines<T>, c: &[f64], shift: &[f64], first: &mut [f64], second: &mut [f64]) {
    vectorized!(simd => for j in 0..lines.count {
        let (line, mut sum, mut squares) = (lines.line(j), Lanes::splat(simd, 0.0), Lanes::splat(simd, 0.0));
        for i in (0..lines.len).step_by(LANES) {
            prefetch(line.as_ptr().wrapping_add(i + lines.stride));
            let (c, t) = (load(simd, c, i), load(simd, line, i) - shift[j]);
            (sum, squares) = (t.mul_add(c, sum), (t * c).mul_add(t, squares));
        }
        first[j] += sum.reduce_sum();
        second[j] += squares.reduce_sum();
    });
}

/// outᵢ = Σⱼ scaleⱼ(aᵢⱼ − shiftⱼ)², for lines that are rows i.
pub fn norms_of_rows<T: Real>(lines: Lines<T>, shift: &[f64], scale: &[f64], out: &mut [f64]) {
    vectorized!(simd => {
        let whole = lines.len - lines.len % LANES;
        for (i, out) in out.iter_mut().enumerate() {
            let (line, mut sum) = (lines.line(i), Lanes::splat(simd, 0.0));
            for j in (0..whole).step_by(LANES) {
                prefetch(line.as_ptr().wrapping_add(j + lines.ahead));
                let t = load(simd, line, j) - load(simd, shift, j);
                sum = (t * load(simd, scale, j)).mul_add(t, sum);
            }
            *out = sum.reduce_sum();
            prefetch(line.as_ptr().wrapping_add(whole + lines.ahead));
            for j in whole..lines.len {
                *out += scale[j] * (line[j].into() - shift[j]).powi(2);
            }
        }
    });
}

/// As [`norms_of_rows`], for lines that are columns j.
pub fn norms_of_columns<T: Real>(lines: Lines<T>, shift: &[f64], scale: &[f64], out: &mut [f64]) {
    out.fill(0.0);
    vectorized!(_ => for j in 0..lines.count {
        let (shift, scale) = (shift[j], scale[j]);
        for (out, &a) in out.iter_mut().zip(lines.line(j)) {
            *out += scale * (a.into() - shift).powi(2);
        }
    });
}
