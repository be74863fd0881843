//! A pass over short dense rows that are too many for the caches.
//!
//! The rows are cut into eight distant stripes, and a group of rows takes one from each. One core reads eight streams
//! faster than one, by about as much as the arithmetic of a pass costs.

use std::ops::Range;

use super::{Matrix, Order, blocks, with_values};
use crate::kernel::LANES;
use crate::kernel::dense::{self, Lines};

/// The rows of each stripe in a block, which stays in the second cache.
const DEPTH: usize = 32;
/// Longer rows are streams enough by themselves, and shorter ones are bound by their arithmetic.
const COLUMNS: Range<usize> = 32..200;
const FEWEST_ENTRIES: usize = 1 << 21;

impl Matrix<'_> {
    pub(super) fn suits_stripes(&self) -> bool {
        let is_dense_by_rows = !self.is_sparse() && self.order == Order::RowMajor;
        is_dense_by_rows && COLUMNS.contains(&self.columns) && self.entries() >= FEWEST_ENTRIES
    }

    /// Gives `map` the products of runs of rows with x, and adds to `sums` those rows times what it leaves. Returns the
    /// last few rows, which fill no stripe.
    pub(super) fn sweep_stripes(
        &self,
        rows: Range<usize>,
        x: &[f64],
        mut sums: Option<&mut [f64]>,
        map: &mut dyn FnMut(Range<usize>, &mut [f64]),
    ) -> Range<usize> {
        // An odd length keeps the stripes out of each other's cache sets.
        let length = (rows.len() / LANES).next_multiple_of(2).saturating_sub(1);
        let (mut groups, mut run, len) = ([[0.0; LANES]; DEPTH], [0.0; DEPTH], self.columns);
        with_values!(&self.values, values => for block in blocks(rows.start..rows.start + length, DEPTH) {
            let group = |i: usize| Lines { values: &values[i * len..], stride: length * len, count: LANES, len, ahead: DEPTH * len };
            let (groups, run) = (&mut groups[..block.len()], &mut run[..block.len()]);
            groups.fill([0.0; LANES]);
            block.clone().zip(&mut *groups).for_each(|(i, z)| dense::dots(group(i), x, z));
            for stripe in 0..LANES {
                run.iter_mut().zip(&*groups).for_each(|(to, z)| *to = z[stripe]);
                map(block.start + stripe * length..block.end + stripe * length, run);
                run.iter().zip(&mut *groups).for_each(|(r, to)| to[stripe] = *r);
            }
            if let Some(sums) = &mut sums {
                block.zip(&*groups).for_each(|(i, r)| dense::spread(group(i), r, sums));
            }
        });
        rows.start + LANES * length..rows.end
    }
}
