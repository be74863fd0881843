//! Inner loops, compiled once for each instruction set and chosen at run time.
//!
//! Whatever runs inside [`vectorized!`] must be `#[inline(always)]`, or it is compiled for the baseline alone.

pub mod dense;
mod elementary;
pub mod gram;
pub mod loss;
pub mod sparse;

use std::sync::LazyLock;

pub use elementary::{exp, ln, ln_1p};
use fearless_simd::prelude::*;
use fearless_simd::{Level, f64x8};

/// The numbers that are worked on together, in one register or several.
pub type Lanes<S> = f64x8<S>;
pub const LANES: usize = 8;

/// As many numbers as one register holds, for loops that keep many sums.
pub type Register<S> = <S as Simd>::f64s;

#[inline(always)]
pub const fn width<S: Simd>() -> usize {
    <Register<S> as SimdBase<S>>::LEN
}

/// Evaluates an expression with `simd` bound to the best instruction set that the machine has.
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {{
        let level = $crate::kernel::level();
        // SSE4.2 adds nothing that these loops use, and would cost another copy of each.
        #[cfg(target_arch = "x86_64")]
        let result = match (level.as_avx512(), level.as_avx2(), level.as_sse2()) {
            (Some(token), ..) => $crate::kernel::vectorized!(@with token, $simd => $body),
            (_, Some(token), _) => $crate::kernel::vectorized!(@with token, $simd => $body),
            (.., token) => $crate::kernel::vectorized!(@with token.expect("x86-64 has SSE2"), $simd => $body),
        };
        #[cfg(not(target_arch = "x86_64"))]
        let result = fearless_simd::dispatch!(level, $simd => $body);
        result
    }};
    (@with $token:expr, $simd:pat => $body:expr) => {{
        let token = $token;
        let $simd = token;
        fearless_simd::Simd::vectorize(token, #[inline(always)] || $body)
    }};
}
pub(crate) use vectorized;

#[inline(always)]
pub fn level() -> Level {
    #[cfg(test)]
    if let Some(forced) = tests::FORCED.get() {
        return forced;
    }
    *LEVEL
}

/// The machine's best instruction set. `CYCLOID_SIMD=avx2` or `baseline` holds it to a lesser one, for benchmarks and
/// to repeat the last bits of another machine.
static LEVEL: LazyLock<Level> = LazyLock::new(|| match std::env::var("CYCLOID_SIMD").as_deref() {
    Ok("baseline") => Level::baseline(),
    #[cfg(target_arch = "x86_64")]
    Ok("avx2") => Level::new().as_avx2().map_or_else(Level::new, Simd::level),
    _ => Level::new(),
});

/// A number as data is stored. All arithmetic is in double precision.
pub trait Real: Copy + Default + Into<f64> + Send + Sync {
    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> Lanes<S>;

    /// The first of these numbers.
    #[inline(always)]
    fn register<S: Simd>(simd: S, values: &[Self]) -> Register<S> {
        let values = &values[..width::<S>()];
        Register::<S>::from_fn(
            simd,
            #[inline(always)]
            |lane| values[lane].into(),
        )
    }
}

impl Real for f64 {
    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[f64; LANES]) -> Lanes<S> {
        Lanes::load_array_ref(simd, values)
    }
}

impl Real for f32 {
    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[f32; LANES]) -> Lanes<S> {
        let (low, high) = simd.widen_f32x8(fearless_simd::f32x8::load_array_ref(simd, values));
        simd.combine_f64x4(low, high)
    }
}

/// The lanes that start at `at`, with zeros past the end of `values`.
#[inline(always)]
pub fn load<S: Simd, T: Real>(simd: S, values: &[T], at: usize) -> Lanes<S> {
    let rest = &values[at..];
    match rest.first_chunk() {
        Some(chunk) => T::load(simd, chunk),
        None => T::load(simd, &padded(rest)),
    }
}

#[cold]
fn padded<T: Real>(rest: &[T]) -> [T; LANES] {
    std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or_default())
}

/// Writes as many lanes as fit from `at` on.
#[inline(always)]
pub fn store<S: Simd>(lanes: Lanes<S>, values: &mut [f64], at: usize) {
    let rest = &mut values[at..];
    match rest.first_chunk_mut() {
        Some(chunk) => lanes.store_array(chunk),
        None => rest.copy_from_slice(&lanes.to_array()[..rest.len()]),
    }
}

/// Several sums over the same entries in one trip through memory, rounded alike by every instruction set.
#[inline(always)]
pub fn sums_of<S: Simd, const M: usize, const K: usize>(
    simd: S,
    vectors: [&[f64]; M],
    terms: impl Fn([Lanes<S>; M]) -> [Lanes<S>; K],
) -> [f64; K] {
    let (n, zero) = (vectors[0].len(), Lanes::splat(simd, 0.0));
    let (mut entries, mut sums, mut totals) = ([zero; M], [zero; K], [0.0; K]);
    for at in (0..n - n % LANES).step_by(LANES) {
        for (entry, vector) in entries.iter_mut().zip(vectors) {
            *entry = Lanes::from_slice(simd, &vector[at..at + LANES]);
        }
        for (sum, term) in sums.iter_mut().zip(terms(entries)) {
            *sum += term;
        }
    }
    for at in n - n % LANES..n {
        for (entry, vector) in entries.iter_mut().zip(vectors) {
            *entry = Lanes::splat(simd, vector[at]);
        }
        for (total, term) in totals.iter_mut().zip(terms(entries)) {
            *total += term[0];
        }
    }
    for (total, sum) in totals.iter_mut().zip(sums) {
        *total += crate::vector::total_of(sum.to_array());
    }
    totals
}

/// Asks for the cache line at an address, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        fearless_simd::kernel!(
            #[inline(always)]
            fn hint(_sse2: Sse2, address: *const i8) {
                _mm_prefetch::<_MM_HINT_T1>(address);
            }
        );
        if let Some(sse2) = Level::baseline().as_sse2() {
            hint(sse2, address.cast());
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[cfg(test)]
pub mod tests {
    use std::cell::Cell;

    use fearless_simd::{Level, Simd};

    thread_local!(pub(super) static FORCED: Cell<Option<Level>> = const { Cell::new(None) });

    /// Runs a test once for each instruction set that the machine has.
    pub fn at_every_level(test: impl Fn()) {
        let mut levels = vec![Level::new(), Level::baseline()];
        #[cfg(target_arch = "x86_64")]
        levels.extend(Level::new().as_avx2().map(Simd::level));
        for level in levels {
            FORCED.set(Some(level));
            test();
        }
    }
}
