//! A pass over short dense rows that are too many for the caches.
//!
//! The rows are cut into eight distant stripes, and a group of rows takes one from each. One core reads eight streams
//! faster than one, by about as much as the arithmetic of a pass costs.

use std::ops::Range;

use super::{Matrix, Order, blocks, with_values};
use crate::kernel::dense::{self, Lines};
use crate::kernel::{LANES, prefetch};

/// The entries of a block, which stays in the first cache, and the limits of its rows in each stripe.
const BLOCK: usize = 2048;
const LEAST_DEPTH: usize = 2;
const MOST_DEPTH: usize = 8;
/// How many entries further on each stripe is prefetched, in the matrix and in a vector beside it.
const AHEAD: usize = 400;
pub const AHEAD_BESIDE: usize = 3 * LANES;
/// The most rows that a [`ScatteredMap`] is given at once.
pub const MOST_SCATTERED: usize = MOST_DEPTH * LANES;
/// Longer rows are streams enough by themselves, and shorter ones are bound by their arithmetic.
const COLUMNS: Range<usize> = 32..400;
const FEWEST_ENTRIES: usize = 1 << 21;

/// A [`RowMap`](super::pass::RowMap) for any rows of a single output, which only writes its cache.
pub type ScatteredMap<'a> = dyn Fn(&[usize], &mut [f64], &mut [f64]) -> [f64; 2] + Sync + 'a;

/// Copies the entries of a vector in the rows that a [`ScatteredMap`] was given.
#[inline(always)]
pub fn gather(values: &[f64], rows: &[usize], out: &mut [f64]) {
    rows.iter().take(LANES).for_each(|i| prefetch(values.as_ptr().wrapping_add(i + AHEAD_BESIDE)));
    out.iter_mut().zip(rows).for_each(|(to, &i)| *to = values[i]);
}

impl Matrix<'_> {
    pub(super) fn suits_stripes(&self) -> bool {
        let is_dense_by_rows = !self.is_sparse() && self.order == Order::RowMajor;
        is_dense_by_rows && COLUMNS.contains(&self.columns) && self.entries() >= FEWEST_ENTRIES
    }

    /// Gives `map` the products of a few rows with x, and adds to `sums` those rows times what it leaves. Returns the
    /// last rows, which fill no stripe.
    pub(super) fn sweep_stripes(
        &self,
        rows: Range<usize>,
        x: &[f64],
        mut sums: Option<&mut [f64]>,
        map: &mut dyn FnMut(&[usize], &mut [f64]),
    ) -> Range<usize> {
        // An odd length keeps the stripes out of each other's cache sets.
        let (length, len) = ((rows.len() / LANES).next_multiple_of(2).saturating_sub(1), self.columns);
        let depth = (BLOCK / (LANES * len)).clamp(LEAST_DEPTH, MOST_DEPTH);
        let mut members = [0; MOST_SCATTERED];
        with_values!(&self.values, values => for block in blocks(rows.start..rows.start + length, depth) {
            let (stride, ahead) = (length * len, AHEAD.max(depth * len).next_multiple_of(len));
            let group = |i: usize| Lines { values: &values[i * len..], stride, count: LANES, len, ahead };
            for (i, members) in block.clone().zip(members.as_chunks_mut::<LANES>().0) {
                *members = std::array::from_fn(|stripe| i + stripe * length);
            }
            let z = &mut [0.0; MOST_SCATTERED][..block.len() * LANES];
            block.clone().zip(z.chunks_exact_mut(LANES)).for_each(|(i, z)| dense::dots(group(i), x, z));
            map(&members[..z.len()], z);
            if let Some(sums) = &mut sums {
                block.zip(z.chunks_exact(LANES)).for_each(|(i, r)| dense::spread(group(i), r, sums));
            }
        });
        rows.start + LANES * length..rows.end
    }
}
