//! Products with a block of a dense matrix, eight rows or columns at a time.
//!
//! A fused pass calls [`dots`] and [`spread`] on a block while it is in cache. Each of the two prefetches half of a
//! later block, so that memory is being read all the time.

use fearless_simd::prelude::*;

use super::{LANES, Lanes, Real, Register, load, prefetch, store, vectorized, width};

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

/// The last register of a line, which may overlap its whole ones.
#[inline(always)]
fn tail<S: Simd, T: Real>(simd: S, line: &[T]) -> Register<S> {
    T::register(simd, &line[line.len() - width::<S>()..])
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
        let (lines, v) = ({ lines }, &v[..lines.len]);
        let end = ragged_end(simd, v);
        let (groups, rest) = out.as_chunks_mut::<LANES>();
        for (g, out) in groups.iter_mut().enumerate() {
            let sums = products::<_, _, LANES>(simd, lines.group(g * LANES), v, end, lines.ahead);
            (f64::load(simd, out) + lane_sums(simd, sums)).store_array(out);
        }
        for (l, out) in rest.iter_mut().enumerate() {
            *out += products::<_, _, 1>(simd, lines.group(groups.len() * LANES + l), v, end, 0)[0].reduce_sum();
        }
    });
}

/// The tail of v, with zeros where it overlaps the registers before it.
#[inline(always)]
fn ragged_end<S: Simd>(simd: S, v: &[f64]) -> Register<S> {
    let (first, covered) = (v.len() - width::<S>(), before_tail::<S>(v.len()));
    Register::<S>::from_fn(simd, |lane| if first + lane < covered { 0.0 } else { v[first + lane] })
}

/// The entries of a line in whole registers, but for its last one.
#[inline(always)]
fn before_tail<S: Simd>(len: usize) -> usize {
    (len - 1) / width::<S>() * width::<S>()
}

#[inline(always)]
fn products<S: Simd, T: Real, const N: usize>(
    simd: S,
    group: [&[T]; N],
    v: &[f64],
    end: Register<S>,
    ahead: usize,
) -> [Register<S>; N] {
    let mut sums = [end; N];
    for l in 0..N {
        if l < N / 2 {
            prefetch(group[l].as_ptr().wrapping_add(v.len() - 1 + ahead));
        }
        sums[l] *= tail(simd, group[l]);
    }
    for (j, v) in v[..v.len() - 1].chunks_exact(width::<S>()).enumerate() {
        let (at, v) = (j * width::<S>(), f64::register(simd, v));
        for l in 0..N {
            if l < N / 2 {
                prefetch(group[l].as_ptr().wrapping_add(at + ahead));
            }
            sums[l] = T::register(simd, &group[l][at..]).mul_add(v, sums[l]);
        }
    }
    sums
}

/// Lane l is the sum of the lanes of register l.
#[inline(always)]
fn lane_sums<S: Simd>(simd: S, [a, b, c, d, e, f, g, h]: [Register<S>; LANES]) -> Lanes<S> {
    #[inline(always)]
    fn pairs<S: Simd>(a: Register<S>, b: Register<S>) -> Register<S> {
        a.unzip_low(b) + a.unzip_high(b)
    }
    if width::<S>() == LANES {
        let sums =
            pairs::<S>(pairs::<S>(pairs::<S>(a, b), pairs::<S>(c, d)), pairs::<S>(pairs::<S>(e, f), pairs::<S>(g, h)));
        return Lanes::from_slice(simd, sums.as_slice());
    }
    let sums = [
        a.reduce_sum(),
        b.reduce_sum(),
        c.reduce_sum(),
        d.reduce_sum(),
        e.reduce_sum(),
        f.reduce_sum(),
        g.reduce_sum(),
        h.reduce_sum(),
    ];
    f64::load(simd, &sums)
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
        let mut end = tail(simd, out);
        for (g, c) in groups.iter().enumerate().filter(|(_, c)| **c != [0.0; LANES]) {
            add_group(simd, lines.group(g * LANES), *c, lines.ahead, out, &mut end);
        }
        for (l, &c) in rest.iter().enumerate() {
            add_group(simd, lines.group(groups.len() * LANES + l), [c], lines.ahead, out, &mut end);
        }
        let last = lines.len - end.as_slice().len();
        end.store_slice(&mut out[last..]);
    });
}

/// Adds to the whole registers of `out` and to a copy of its tail, which give the same sums where they overlap.
#[inline(always)]
fn add_group<S: Simd, T: Real, const N: usize>(
    simd: S,
    group: [&[T]; N],
    c: [f64; N],
    ahead: usize,
    out: &mut [f64],
    end: &mut Register<S>,
) {
    let last = out.len() - 1;
    for l in 0..N {
        if l >= N / 2 {
            prefetch(group[l].as_ptr().wrapping_add(last + ahead));
        }
        *end = tail(simd, group[l]).mul_add(c[l], *end);
    }
    for (j, out) in out[..last].chunks_exact_mut(width::<S>()).enumerate() {
        let (at, mut sum) = (j * width::<S>(), f64::register(simd, out));
        for l in 0..N {
            if l >= N / 2 {
                prefetch(group[l].as_ptr().wrapping_add(at + ahead));
            }
            sum = T::register(simd, &group[l][at..]).mul_add(c[l], sum);
        }
        sum.store_slice(out);
    }
}

/// Adds Σᵢ cᵢtᵢⱼ and Σᵢ cᵢtᵢⱼ², where t = a − shiftⱼ, for lines that are rows i.
pub fn moments_of_rows<T: Real>(lines: Lines<T>, c: &[f64], shift: &[f64], first: &mut [f64], second: &mut [f64]) {
    vectorized!(simd => {
        // The last lanes of a ragged row run into the next one, and are not stored.
        for j in (0..lines.len).step_by(LANES) {
            let (shift, mut sum, mut squares) = (load(simd, shift, j), load(simd, first, j), load(simd, second, j));
            for (l, &c) in c.iter().enumerate() {
                prefetch(lines.values.as_ptr().wrapping_add(l * lines.stride + j + lines.ahead));
                let t = load(simd, lines.values, l * lines.stride + j) - shift;
                (sum, squares) = (t.mul_add(c, sum), (t * c).mul_add(t, squares));
            }
            store(sum, first, j);
            store(squares, second, j);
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
