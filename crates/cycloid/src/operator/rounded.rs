//! A dense matrix rounded to one byte an entry, whose products are an eighth of the reading and have a proven error.
//!
//! Column j less its centre is unitⱼ·q + e with whole qᵢ and |eᵢ| ≤ unitⱼ/2. A vector is rounded likewise, to 16 bits,
//! so the products are exact in integers and the same on every processor.

use super::{Columns, Matrix, blocks};
use crate::Threads;
use crate::kernel::vectorized;
use crate::vector::{max_abs, sum_pairs};

const MOST_ENTRY: f64 = i8::MAX as f64;
const MOST_FACTOR: f64 = i16::MAX as f64;
/// The products that 32 bits can sum.
const RUN: usize = 512;
/// Columns are padded with zeros to whole vectors.
const PADDING: usize = 64;
/// The columns that are rounded together, and the entries that repay a thread.
const PANEL: usize = 32;
const TASK_WORK: usize = 1 << 20;
/// Half a unit, and room for the rounding of the double precision around it.
const ROUNDING: f64 = 0.5 + 1e-6;

pub struct Rounded {
    /// Column after column.
    entries: Vec<i8>,
    stride: usize,
    units: Vec<f64>,
}

/// The nearest whole number, in a way that vectorises: a sum with 1.5·2⁵² holds it in its lowest bits.
#[inline(always)]
fn nearest(value: f64) -> u64 {
    (value + (3_u64 << 51) as f64).to_bits()
}

impl Rounded {
    pub fn new(matrix: &Matrix, centre: &[f64], threads: &Threads) -> Self {
        let stride = matrix.rows.next_multiple_of(PADDING);
        let (mut entries, mut units) = (vec![0; stride * matrix.columns], vec![0.0; matrix.columns]);
        let share = TASK_WORK.div_ceil(stride);
        let mut tasks: Vec<_> = entries.chunks_mut(share * stride).zip(units.chunks_mut(share)).collect();
        threads.for_each(&mut tasks, |task, (entries, units)| {
            let mut copy = Columns::default();
            for panel in blocks(0..units.len(), PANEL) {
                copy.clear();
                matrix.copy_columns(&Vec::from_iter(panel.clone().map(|j| task * share + j)), centre, &mut copy);
                vectorized!(_ => for (j, column) in panel.clone().zip(copy.lines().values.chunks_exact(matrix.rows)) {
                    units[j] = (max_abs(column) / MOST_ENTRY).max(f64::MIN_POSITIVE);
                    let inverse = units[j].recip();
                    entries[j * stride..].iter_mut().zip(column).for_each(|(to, a)| *to = nearest(a * inverse) as i8);
                });
            }
        });
        Self { entries, stride, units }
    }

    /// Writes the products of r with the centred columns, and how far each may be from the true one.
    pub fn dots(&self, r: &[f64], products: &mut [f64], errors: &mut [f64], threads: &Threads) {
        let unit = (max_abs(r) / MOST_FACTOR).max(f64::MIN_POSITIVE);
        let mut factors: Vec<i16> = r.iter().map(|r| nearest(r / unit) as i16).collect();
        factors.resize(self.stride, 0);
        let share = TASK_WORK.div_ceil(self.stride);
        threads.for_each(&mut Vec::from_iter(products.chunks_mut(share)), |task, products| {
            let columns = self.entries[task * share * self.stride..].chunks_exact(self.stride);
            vectorized!(_ => for ((to, column), own) in products.iter_mut().zip(columns.clone()).zip(&self.units[task * share..]) {
                let mut total = 0.0;
                for (entries, factors) in column.chunks(RUN).zip(factors.chunks(RUN)) {
                    let mut sum = 0_i32;
                    for (&q, &s) in entries.iter().zip(factors) {
                        sum = sum.wrapping_add(i32::from(q).wrapping_mul(i32::from(s)));
                    }
                    total += f64::from(sum);
                }
                *to = total * own * unit;
            });
        });
        let error = ROUNDING * (sum_pairs(r, r, |r, _| r.abs()) + MOST_ENTRY * unit * r.len() as f64);
        errors.iter_mut().zip(&self.units).for_each(|(to, unit)| *to = unit * error);
    }
}
