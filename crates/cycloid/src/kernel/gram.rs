//! Σ hᵢãᵢãᵢᵀ over rows that are short enough for a block of them to stay in the first cache.
//!
//! A general matrix product wastes half its work on a triangle this small, and waits for memory while the rows are
//! packed. A tile is as high as a register is wide, and has as many sums as stay in the registers.

use aligned_vec::avec;
use fearless_simd::prelude::*;

use super::{Real, Register, level, prefetch, vectorized, width};

const MOST_COLUMNS: usize = 320;
/// The numbers in a packed block, and the limits of its rows.
const BLOCK: usize = 3328;
const FEWEST_ROWS: usize = 32;
const MOST_ROWS: usize = 128;
const CACHE_LINE: usize = 64;
const WIDEST: usize = 8;

/// Whether [`add_rows`] beats a general product on rows of this length.
pub fn is_suited(columns: usize) -> bool {
    #[cfg(target_arch = "x86_64")]
    let is_wide = level().as_avx2().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    let is_wide = (level(), false).1;
    is_wide && columns <= MOST_COLUMNS
}

/// A dense matrix in either order.
#[derive(Clone, Copy)]
pub struct Strided<'a, T> {
    pub values: &'a [T],
    pub row_step: usize,
    pub column_step: usize,
}

/// For the pairs (i, hᵢ), where ãᵢ is row i less `shift` and then a 1. Adds to the entries (a, b ≥ a).
pub fn add_rows<T: Real>(matrix: Strided<T>, rows: &[(usize, f64)], shift: &[f64], upper: &mut [f64]) {
    let size = shift.len() + 1;
    vectorized!(simd => {
        let lanes = lanes_of(simd);
        let (units, stride) = (size.div_ceil(lanes), size.next_multiple_of(lanes));
        let height = (BLOCK / stride).clamp(FEWEST_ROWS, MOST_ROWS);
        let (mut packed, mut sums) = (avec![0.0; height * stride], avec![0.0; stride * stride]);
        let (mut padded, mut coming) = (shift.to_vec(), Vec::new());
        padded.resize(stride, 0.0);
        for (at, block) in rows.chunks(height).enumerate() {
            let packed = &mut packed[..block.len() * stride];
            pack(simd, matrix, block, &padded, shift.len(), packed);
            let next = rows.get((at + 1) * height..).unwrap_or_default();
            cache_lines(matrix, &next[..height.min(next.len())], shift.len(), &mut coming);
            let mut coming = coming.chunks((6 * coming.len()).div_ceil(units * (units + 3)).max(1));
            for (a, sums) in sums.chunks_exact_mut(lanes * stride).enumerate() {
                let mut b = a;
                while b < units {
                    coming.next().into_iter().flatten().for_each(|&at| prefetch(matrix.values.as_ptr().wrapping_add(at)));
                    b += match units - b {
                        1 => tile::<_, 1>(simd, packed, a, b, sums),
                        2 | 4 => tile::<_, 2>(simd, packed, a, b, sums),
                        _ if lanes < WIDEST => tile::<_, 2>(simd, packed, a, b, sums),
                        _ => tile::<_, 3>(simd, packed, a, b, sums),
                    };
                }
            }
        }
        for (a, (to, sums)) in upper.chunks_exact_mut(size).zip(sums.chunks_exact(stride)).enumerate() {
            crate::vector::add_scaled(&mut to[a..], 1.0, &sums[a..]);
        }
    });
}

#[inline(always)]
fn lanes_of<S: Simd>(_: S) -> usize {
    width::<S>()
}

/// Writes √hᵢ·ãᵢ, row after row. `shift` is padded to the length of a packed row, whose padding may hold anything.
#[inline(always)]
fn pack<S: Simd, T: Real>(
    simd: S,
    Strided { values, row_step, column_step }: Strided<T>,
    block: &[(usize, f64)],
    shift: &[f64],
    columns: usize,
    packed: &mut [f64],
) {
    for (packed, &(i, h)) in packed.chunks_exact_mut(shift.len()).zip(block) {
        let (root, row) = (h.sqrt(), values.get(i * row_step..).unwrap_or_default());
        if column_step == 1 && row.len() >= shift.len() {
            let units = row.chunks_exact(width::<S>()).zip(shift.chunks_exact(width::<S>()));
            for (to, (a, shift)) in packed.chunks_exact_mut(width::<S>()).zip(units) {
                ((T::register(simd, a) - f64::register(simd, shift)) * root).store_slice(to);
            }
        } else {
            for (j, (to, shift)) in packed.iter_mut().zip(&shift[..columns]).enumerate() {
                *to = root * (row[j * column_step].into() - shift);
            }
        }
        packed[columns] = root;
    }
}

/// Lists an entry in each cache line that holds a part of these rows.
#[inline(always)]
fn cache_lines<T>(matrix: Strided<T>, rows: &[(usize, f64)], columns: usize, entries: &mut Vec<usize>) {
    let (per_line, mut known) = (CACHE_LINE / size_of::<T>(), 0);
    let step = if matrix.column_step == 1 { per_line } else { matrix.column_step };
    entries.clear();
    for first in rows.iter().map(|row| row.0 * matrix.row_step) {
        if first >= known {
            entries.extend((first..first + columns * matrix.column_step).step_by(step));
            known = first + per_line;
        }
    }
}

/// Adds the products of the columns of register a with those of N registers from b on. Returns N.
#[inline(always)]
fn tile<S: Simd, const N: usize>(simd: S, packed: &[f64], a: usize, b: usize, sums: &mut [f64]) -> usize {
    let (lanes, stride) = (width::<S>(), sums.len() / width::<S>());
    let mut tile = [[Register::<S>::splat(simd, 0.0); N]; WIDEST];
    for row in packed.chunks_exact(stride) {
        let (left, right) = (&row[a * lanes..][..lanes], &row[b * lanes..][..N * lanes]);
        for lane in 0..lanes {
            for n in 0..N {
                tile[lane][n] = f64::register(simd, &right[n * lanes..]).mul_add(left[lane], tile[lane][n]);
            }
        }
    }
    for lane in 0..lanes {
        let sums = &mut sums[lane * stride + b * lanes..][..N * lanes];
        for n in 0..N {
            let sum = &mut sums[n * lanes..][..lanes];
            (f64::register(simd, sum) + tile[lane][n]).store_slice(sum);
        }
    }
    N
}
