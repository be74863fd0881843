//! The exponential and the logarithm on lanes, to within 3 units in the last place. NaN propagates.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use fearless_simd::prelude::*;

use super::Lanes;

/// log 2 in two parts, the first short enough for its product with any exponent to be exact (Cody and Waite).
const LN_2_HIGH: f64 = f64::from_bits(0x3fe6_2e42_fee0_0000);
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
const MANTISSA_BITS: u32 = 52;
/// A sum with this holds the nearest integer, plus the exponent bias, in its lowest bits.
const ROUNDER: f64 = (3_u64 << 51) as f64 + 1023.0;
/// Outside this range eˣ is taken as 0 or ∞.
const EXP_RANGE: (f64, f64) = (-708.0, 709.0);

/// 1/(k + 2)!, the series of (eʳ − 1 − r)/r², enough for |r| ≤ ½ log 2.
const EXP_SERIES: [f64; 12] = {
    let (mut series, mut k) = ([0.5; 12], 1);
    while k < series.len() {
        series[k] = series[k - 1] / (k + 2) as f64;
        k += 1;
    }
    series
};

/// 2/(2k + 3), the series of (2 atanh u − 2u)/u³ in u², enough for |u| ≤ 3 − 2√2.
const ATANH_SERIES: [f64; 10] = {
    let (mut series, mut k) = ([0.0; 10], 0);
    while k < series.len() {
        series[k] = 2.0 / (2 * k + 3) as f64;
        k += 1;
    }
    series
};

/// Horner's rule on the even and odd terms apart, which halves the chain of dependent operations.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: Lanes<S>, series: [f64; N]) -> Lanes<S> {
    let square = x * x;
    let (mut even, mut odd) = (Lanes::splat(x.simd, series[N - 2]), Lanes::splat(x.simd, series[N - 1]));
    for k in (0..N / 2 - 1).rev() {
        even = even.mul_add(square, series[2 * k]);
        odd = odd.mul_add(square, series[2 * k + 1]);
    }
    odd.mul_add(x, even)
}

/// eˣ.
#[inline(always)]
pub fn exp<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let k = rounded - ROUNDER;
    let r = k.mul_add(-LN_2_LOW, k.mul_add(-LN_2_HIGH, x));
    let power = Lanes::from_bits(rounded.to_bits() << MANTISSA_BITS);
    let value = (polynomial(r, EXP_SERIES).mul_add(r * r, r) + 1.0) * power;
    let value = x.simd_lt(EXP_RANGE.0).select(Lanes::splat(x.simd, 0.0), value);
    x.simd_gt(EXP_RANGE.1).select(Lanes::splat(x.simd, f64::INFINITY), value)
}

/// log x.
#[inline(always)]
pub fn ln<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let is_subnormal = x.simd_lt(f64::MIN_POSITIVE);
    let (k, m) = split(is_subnormal.select(x * (1_u64 << MANTISSA_BITS) as f64, x));
    with_limits(x, assemble(is_subnormal.select(k - f64::from(MANTISSA_BITS), k), m - 1.0))
}

/// log(1 + x), accurate also where x is tiny.
#[inline(always)]
pub fn ln_1p<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let (k, m) = split(x + 1.0);
    with_limits(x + 1.0, assemble(k, k.simd_eq(0.0).select(x, m - 1.0)))
}

/// (k, m) with x = 2ᵏm and m in [√½, √2).
#[inline(always)]
fn split<S: Simd>(x: Lanes<S>) -> (Lanes<S>, Lanes<S>) {
    let (low, two_52) = (FRAC_1_SQRT_2.to_bits(), (1_u64 << MANTISSA_BITS) as f64);
    let bits = x.to_bits() + (1_f64.to_bits() - low);
    let k = Lanes::from_bits((bits >> MANTISSA_BITS) | two_52.to_bits()) - (two_52 + 1023.0);
    (k, Lanes::from_bits((bits & ((1_u64 << MANTISSA_BITS) - 1)) + low))
}

/// k log 2 + log(1 + f), as 2 atanh u with u = f/(f + 2) and 2u = f − fu.
#[inline(always)]
fn assemble<S: Simd>(k: Lanes<S>, f: Lanes<S>) -> Lanes<S> {
    let u = f / (f + 2.0);
    let correction = u * (polynomial(u * u, ATANH_SERIES) * (u * u) - f);
    k.mul_add(LN_2_HIGH, f + k.mul_add(LN_2_LOW, correction))
}

#[inline(always)]
fn with_limits<S: Simd>(x: Lanes<S>, logarithm: Lanes<S>) -> Lanes<S> {
    let outside = x.simd_eq(0.0).select(Lanes::splat(x.simd, f64::NEG_INFINITY), Lanes::splat(x.simd, f64::NAN));
    x.simd_gt(0.0).select(x.simd_lt(f64::INFINITY).select(logarithm, x), outside)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::tests::at_every_level;
    use crate::kernel::vectorized;

    #[test]
    fn agree_with_the_standard_library() {
        let grid = (-20_000..20_000).map(|k| f64::from(k) * 0.0353);
        let special = [0.0, -1.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e-310, 1e300, -1e300];
        let powers = grid.clone().flat_map(|x| [x.exp(), -x.exp(), x * 1e-3]);
        let points: Vec<f64> =
            grid.chain(powers).chain(special).filter(|x| !(708.0..746.0).contains(&x.abs())).collect();
        at_every_level(|| {
            for &x in &points {
                let ours = vectorized!(simd => {
                    let x = Lanes::splat(simd, x);
                    [exp(x)[0], ln(x)[0], ln_1p(x)[0]]
                });
                for (ours, exact) in ours.into_iter().zip([x.exp(), x.ln(), x.ln_1p()]) {
                    let is_close = exact.is_finite() && (ours - exact).abs() <= 3.0 * f64::EPSILON * exact.abs();
                    assert!(is_close || ours == exact || (ours.is_nan() && exact.is_nan()), "{x}: {ours}, {exact}");
                }
            }
        });
    }
}
