//! A pass over short dense rows that are too many for the caches.
//!
//! The rows are cut into eight distant stripes, and a group of rows takes one from each. One core reads eight streams
//! faster than one, by about as much as the arithmetic of a pass costs.

use std::ops::Range;

use super::{Matrix, Order, blocks, with_values};
use crate::kernel::LANES;
use crate::kernel::dense::{self, Lines};

/// The rows of each stripe in a block, which stays in the first cache, and how many rows further on are prefetched.
const DEPTH: usize = 2;
const AHEAD: usize = 4;
/// The most rows that a [`ScatteredMap`] is given at once.
pub const MOST_SCATTERED: usize = DEPTH * LANES;
/// Longer rows are streams enough by themselves, and shorter ones are bound by their arithmetic.
const COLUMNS: Range<usize> = 20..400;
const FEWEST_ENTRIES: usize = 1 << 21;

/// A [`RowMap`](super::pass::RowMap) for any rows of a single output, which only writes its cache.
pub type ScatteredMap<'a> = dyn Fn(&[usize], &mut [f64], &mut [f64]) -> [f64; 2] + Sync + 'a;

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
        with_values!(&self.values, values => for block in blocks(rows.start..rows.start + length, DEPTH) {
            let (stride, ahead) = (length * len, AHEAD * len);
            let group = |i: usize| Lines { values: &values[i * len..], stride, count: LANES, len, ahead };
            let members: [usize; MOST_SCATTERED] = std::array::from_fn(|at| block.start + at / LANES + at % LANES * length);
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
