//! Columns that are shares of a whole, as in a mixture experiment (Scheffé, 1958).
//!
//! Their sum is constant, so they imply the intercept and their own squares. Shares are usually typed rounded, as 0.333
//! for a third, and a design would take that rounding for the only information on those terms.

use crate::error::Result;
use crate::table::Table;
use crate::text;

/// The sum of a blend varies by at most this share of the range of its narrowest part.
const ROUNDING: f64 = 0.05;
/// Every subset of up to this many columns is tried. Among more, a blend's columns must be neighbours.
const MOST_SEARCHED: usize = 14;
const MOST_PARTS: usize = 64;

pub(super) struct Blend {
    pub columns: Vec<usize>,
    total: f64,
}

/// A column that varies, and has no negative entry.
struct Part {
    column: usize,
    values: Vec<f64>,
    range: f64,
}

impl Part {
    fn of(table: &Table, column: usize, rows: &[usize]) -> Option<Self> {
        let values = rows.iter().map(|&row| table.cell(row, column).number().filter(|&value| value >= 0.0));
        let values: Vec<f64> = values.collect::<Option<_>>()?;
        let range = values.iter().copied().reduce(f64::max)? - values.iter().copied().reduce(f64::min)?;
        (range > 0.0).then_some(Self { column, values, range })
    }
}

impl Blend {
    /// The blends among these columns, the smallest first. No column is in two.
    pub fn find_all(table: &Table, columns: &[usize], rows: &[usize]) -> Vec<Self> {
        let parts: Vec<Part> = columns.iter().filter_map(|&column| Part::of(table, column, rows)).collect();
        let (parts, count) = (&parts, parts.len());
        let mut blends: Vec<Self> = Vec::new();
        for size in 2..=count.min(MOST_PARTS) {
            let groups: Box<dyn Iterator<Item = Vec<&Part>>> = if count <= MOST_SEARCHED {
                let sets = (0..1_usize << count).filter(|set| set.count_ones() as usize == size);
                Box::new(sets.map(|set| (0..count).filter(|bit| set >> bit & 1 == 1).map(|bit| &parts[bit]).collect()))
            } else {
                Box::new(parts.windows(size).map(|window| window.iter().collect()))
            };
            for blend in groups.filter_map(|group| Self::of(&group)) {
                if !blends.iter().flat_map(|found| &found.columns).any(|column| blend.columns.contains(column)) {
                    blends.push(blend);
                }
            }
        }
        blends
    }

    fn of(parts: &[&Part]) -> Option<Self> {
        let slack = ROUNDING * parts.iter().map(|part| part.range).reduce(f64::min)?;
        let (mut sums, mut least, mut most) = (Vec::new(), f64::INFINITY, 0.0);
        for row in 0..parts[0].values.len() {
            let sum: f64 = parts.iter().map(|part| part.values[row]).sum();
            (least, most) = (sum.min(least), sum.max(most));
            if most - least > slack {
                return None;
            }
            sums.push(sum);
        }
        let middle = sums.len() / 2;
        let total = *sums.select_nth_unstable_by(middle, f64::total_cmp).1;
        Some(Self { columns: parts.iter().map(|part| part.column).collect(), total })
    }

    /// Scales the shares in each of these rows to sum to the total.
    pub fn undo_rounding(&self, table: &mut Table, rows: &[usize]) -> Result<()> {
        let mut shares = vec![vec![0.0; table.rows()]; self.columns.len()];
        for &row in rows {
            let given = self.columns.iter().map(|&column| table.number(row, column)).collect::<Result<Vec<_>>>()?;
            let factor = self.total / given.iter().sum::<f64>();
            shares.iter_mut().zip(given).for_each(|(shares, share)| shares[row] = factor * share);
        }
        self.columns.iter().zip(shares).try_for_each(|(&column, shares)| table.fill_numbers(column, &shares))
    }

    pub fn equation(&self, table: &Table) -> String {
        let names: Vec<&str> = self.columns.iter().map(|&column| table.name(column)).collect();
        format!("{} = {}", names.join(" + "), text::number(self.total))
    }
}
