//! The log-optimal portfolio (Kelly, 1956; Cover, 1984).

use super::likelihood::{Likelihoods, LocalRows, LogLikelihood, Words};
use crate::error::{require, require_length};
use crate::operator::{Matrix, Order};
use crate::{Domain, Error, Model, Objective, Threads};

const RELATIVES: Words = Words {
    matrix: "the table of relatives",
    negative: "a relative is a price over the one before, so it cannot be negative: if these are returns, add 1",
    empty_row: "so every portfolio is ruined in that period; check the row",
};
/// A price that changes by this factor, and then back to within `RETURNED` of where it was, is in another unit between.
const JUMP: f64 = 8.0;
const RETURNED: f64 = 3.0;
/// No price rises by this factor in one period, even if it stays there.
const LEAP: f64 = 50.0;
/// Only so many of the suspect prices are named.
const MOST_NAMED: usize = 3;

/// The weights that, restored after every period, would have grown wealth fastest. They minimise −mean log (Ax)ᵢ over
/// the simplex, where Aᵢⱼ is the price of asset j at the end of period i over that at its start.
///
/// ```
/// use cycloid::model::Portfolio;
/// use cycloid::operator::{Matrix, Order};
///
/// // Neither asset gains, but half of each does.
/// let prices = Matrix::dense(vec![10.0, 5.0, 20.0, 5.0, 10.0, 5.0], 3, 2, Order::RowMajor)?;
/// let portfolio = Portfolio::from_prices(&prices)?;
/// let solution = cycloid::solve(&portfolio).run()?;
/// assert!((portfolio.record(&solution.x)?.own[2].exp() - 1.125).abs() < 1e-9);
/// # Ok::<(), cycloid::Error>(())
/// ```
pub struct Portfolio<'a> {
    relatives: Matrix<'a>,
    /// The relatives as the kernels need them, if they cannot use them as they are.
    rescaled: Option<Likelihoods<'static>>,
    are_prices: bool,
    assets: Vec<String>,
    dates: Vec<String>,
}

/// The logarithm of the wealth that three strategies make of 1: at the start, and after each period.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// With the given weights.
    pub own: Vec<f64>,
    /// The column of the asset that grew most.
    pub best_asset: usize,
    /// With that asset alone.
    pub best: Vec<f64>,
    /// With equal weights, restored after every period.
    pub equal: Vec<f64>,
}

impl<'a> Portfolio<'a> {
    /// From price relatives, with a row for each period and a column for each asset.
    pub fn new(relatives: impl Into<Matrix<'a>>) -> Result<Self, Error> {
        let relatives = relatives.into();
        require!(relatives.columns() > 0, "there are no assets; the table needs a column for each");
        require!(relatives.rows() > 0, "there are no periods; the table needs a row for each");
        let rescaled = Likelihoods::rescaled(&relatives, None, &RELATIVES)?;
        Ok(Self { rescaled, relatives, are_prices: false, assets: Vec::new(), dates: Vec::new() })
    }

    /// From positive prices, with a row for each date, oldest first.
    pub fn from_prices(prices: impl Into<Matrix<'a>>) -> Result<Portfolio<'static>, Error> {
        let prices = prices.into();
        let (dates, assets) = (prices.rows(), prices.columns());
        require!(dates > 1, "prices on at least two dates are needed, but there are {dates}");
        let mut relatives = Vec::new();
        for (i, j) in (0..dates).flat_map(|i| (0..assets).map(move |j| (i, j))) {
            let price = prices.get(i, j);
            if !(price > 0.0 && price.is_finite()) {
                let message = format!("the price in row {i}, column {j} is {price}; prices must be positive");
                return Err(Error::entry(i, Some(j), price, message));
            }
            relatives.extend(i.checked_sub(1).map(|before| price / prices.get(before, j)));
        }
        Ok(Portfolio {
            are_prices: true,
            ..Portfolio::new(Matrix::dense(relatives, dates - 1, assets, Order::RowMajor)?)?
        })
    }

    /// The names by which warnings refer to the columns and the rows of the table, in place of their numbers.
    pub fn with_names(self, assets: Vec<String>, dates: Vec<String>) -> Self {
        Self { assets, dates, ..self }
    }

    /// A sentence on each price that looks like a slip of the unit, which the best weights would be the first to exploit.
    fn suspect_prices(&self) -> Vec<String> {
        let mut jumps = Vec::new();
        self.relatives.for_each_entry(|period, asset, relative| {
            if relative >= JUMP || (relative > 0.0 && relative * JUMP <= 1.0) {
                jumps.push((asset, period + usize::from(self.are_prices), relative));
            }
        });
        jumps.sort_unstable_by_key(|&(asset, row, _)| (asset, row));
        let when =
            |row: usize| self.dates.get(row).map_or_else(|| format!("in row {row}"), |date| format!("at {date}"));
        let (mut sentences, mut jumps) = (Vec::new(), jumps.into_iter().peekable());
        while let Some((asset, row, relative)) = jumps.next() {
            let back = jumps.next_if(|next| next.0 == asset && (next.2 * relative).ln().abs() < RETURNED.ln());
            if back.is_some() || (self.are_prices && relative >= LEAP) {
                let name = self.assets.get(asset).map_or_else(|| format!("column {asset}"), |name| format!("'{name}'"));
                let (way, factor) = if relative > 1.0 { ("up", relative) } else { ("down", relative.recip()) };
                let back = back.map(|(_, row, _)| format!(" and back {}", when(row))).unwrap_or_default();
                sentences
                    .push(format!("the price of {name} jumps {way} by a factor of {factor:.0} {}{back}", when(row)));
            }
        }
        sentences
    }

    /// How the weights x would have done, beside the best single asset and equal weights.
    pub fn record(&self, x: &[f64]) -> Result<Record, Error> {
        let (assets, best_asset) = (self.relatives.columns(), self.best_asset());
        require_length!(x.len(), assets, "there are {} weights for {assets} assets", x.len());
        let alone: Vec<f64> = (0..assets).map(|j| f64::from(j == best_asset)).collect();
        let [own, best, equal] = [x, &alone, &self.start()].map(|weights| self.log_wealth(weights));
        Ok(Record { own, best_asset, best, equal })
    }

    fn log_wealth(&self, x: &[f64]) -> Vec<f64> {
        let (mut path, mut total) = (vec![0.0; self.relatives.rows() + 1], 0.0);
        self.relatives.multiply(x, &mut path[1..], &Threads::new(Some(1)));
        for entry in &mut path[1..] {
            total += entry.ln();
            *entry = total;
        }
        path
    }

    fn best_asset(&self) -> usize {
        /// A product is turned into a logarithm only when it leaves this range, which spares nearly all of them.
        const SAFE: std::ops::Range<f64> = 1e-100..1e100;
        let mut holdings = vec![(0.0, 1.0, 0); self.relatives.columns()];
        self.relatives.for_each_entry(|_, j, relative| {
            let (log, product, periods) = holdings[j];
            holdings[j] = match SAFE.contains(&(product * relative)) {
                true => (log, product * relative, periods + 1),
                false => (log + f64::ln(product) + relative.ln(), 1.0, periods + 1),
            };
        });
        // An entry that a sparse matrix leaves out is a total loss.
        let survivors = (0..holdings.len()).rev().filter(|&j| holdings[j].2 == self.relatives.rows());
        let growth = |j: usize| holdings[j].0 + holdings[j].1.ln();
        survivors.max_by(|&a, &b| growth(a).total_cmp(&growth(b))).unwrap_or(0)
    }
}

impl Model for Portfolio<'_> {
    fn objective(&self, threads: &Threads) -> Box<dyn Objective + Send + '_> {
        let plain = || Likelihoods::of_scaled(self.relatives.view(), None, &[]);
        LogLikelihood::boxed(LocalRows::new(self.rescaled.as_ref().map_or_else(plain, Likelihoods::view), threads))
    }

    fn start(&self) -> Vec<f64> {
        vec![(self.relatives.columns() as f64).recip(); self.relatives.columns()]
    }

    fn domain(&self) -> Domain {
        Domain::Simplex
    }

    fn warnings(&self) -> Vec<String> {
        let mut suspects = self.suspect_prices();
        if suspects.len() > MOST_NAMED {
            let rest = format!("there are {} such jumps in all", suspects.len());
            suspects.splice(MOST_NAMED.., [rest]);
        }
        let advice = "If that is a slip of the unit, such as pence for pounds, correct it: the weights exploit it";
        (!suspects.is_empty()).then(|| format!("{}. {advice}", suspects.join("; "))).into_iter().collect()
    }

    fn total_weight(&self) -> f64 {
        self.relatives.rows() as f64
    }
}
