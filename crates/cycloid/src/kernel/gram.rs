//! Σ hᵢãᵢãᵢᵀ over rows that are short enough for a block of them to stay in the first cache.
//!
//! A general matrix product wastes half its work on a triangle this small, and waits for memory while the rows are
//! packed. The tile needs 27 registers of eight numbers, so this is for AVX-512 alone.

use fearless_simd::prelude::*;

use super::{LANES, Lanes, Real, level, load, prefetch, vectorized};

const MOST_COLUMNS: usize = 256;
/// The numbers in a packed block.
const BLOCK: usize = 3328;

/// Whether [`add_rows`] beats a general product on rows of this length.
pub fn is_suited(columns: usize) -> bool {
    #[cfg(target_arch = "x86_64")]
    let has_registers = level().as_avx512().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    let has_registers = (level(), false).1;
    has_registers && columns <= MOST_COLUMNS
}

/// For the pairs (i, hᵢ), where ãᵢ is row i of `values` less `shift` and then a 1. Adds to the entries (a, b ≥ a).
pub fn add_rows<T: Real>(values: &[T], rows: &[(usize, f64)], shift: &[f64], upper: &mut [f64]) {
    let (columns, units) = (shift.len(), (shift.len() + 1).div_ceil(LANES));
    let height = (BLOCK / (units * LANES)).clamp(24, 128);
    let (mut packed, mut sums) = (vec![Unit::default(); height * units], vec![Unit::default(); units * LANES * units]);
    let row = |i: usize| &values[i * columns..][..columns];
    vectorized!(simd => for (at, block) in rows.chunks(height).enumerate() {
        for (packed, &(i, h)) in packed.chunks_exact_mut(units).zip(block) {
            let root = h.sqrt();
            for (unit, to) in packed.iter_mut().enumerate() {
                ((load(simd, row(i), unit * LANES) - load(simd, shift, unit * LANES)) * root).store_array(&mut to.0);
            }
            packed[units - 1].0[columns % LANES] = root;
        }
        let next = rows.get((at + 1) * height..).unwrap_or_default();
        let mut lines = next.iter().take(height).flat_map(|&(i, _)| row(i).chunks(64 / size_of::<T>()));
        let (packed, per_tile) = (&packed[..block.len() * units], (6 * height).div_ceil(units));
        for (a, sums) in sums.chunks_exact_mut(LANES * units).enumerate() {
            let mut b = a;
            while b < units {
                lines.by_ref().take(per_tile).for_each(|line| prefetch(line.as_ptr()));
                b += match units - b {
                    1 => tile::<_, 1>(simd, packed, (a, b), sums),
                    2 | 4 => tile::<_, 2>(simd, packed, (a, b), sums),
                    _ => tile::<_, 3>(simd, packed, (a, b), sums),
                };
            }
        }
    });
    for (a, (to, sums)) in upper.chunks_exact_mut(columns + 1).zip(sums.chunks_exact(units)).enumerate() {
        to.iter_mut().zip(sums.iter().flat_map(|unit| unit.0)).skip(a).for_each(|(to, sum)| *to += sum);
    }
}

type Unit = super::sparse::Bundle;

/// Adds the products of the eight columns of unit a with those of N units from b on. Returns N.
#[inline(always)]
fn tile<S: Simd, const N: usize>(simd: S, packed: &[Unit], (a, b): (usize, usize), sums: &mut [Unit]) -> usize {
    let units = sums.len() / LANES;
    let mut tile = [[Lanes::splat(simd, 0.0); N]; LANES];
    for row in packed.chunks_exact(units) {
        let (left, right) = (&row[a].0, &row[b..][..N]);
        for n in 0..N {
            let right = f64::load(simd, &right[n].0);
            for lane in 0..LANES {
                tile[lane][n] = right.mul_add(left[lane], tile[lane][n]);
            }
        }
    }
    for lane in 0..LANES {
        for n in 0..N {
            let sum = &mut sums[lane * units + b + n].0;
            (f64::load(simd, sum) + tile[lane][n]).store_array(sum);
        }
    }
    N
}
