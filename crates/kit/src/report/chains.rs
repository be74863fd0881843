//! The draws of a sampler: their summary, and traces beside marginals.

use cycloid::Threads;
use cycloid::sample::{Summary, summarise};

use super::{Figure, Page, Table};
use crate::text::{self, significant};

/// The most variables that get a trace and a marginal, and the most chains in a trace.
const MOST_DRAWN: usize = 8;
const MOST_TRACES: usize = 6;
const HEADER: [&str; 9] = ["variable", "mean", "sd", "error of mean", "5%", "50%", "95%", "ESS", "R-hat"];

/// What a sampler returned.
pub struct Chains<'a> {
    names: &'a [String],
    chains: usize,
    draws: &'a [f64],
    summary: Vec<Summary>,
}

impl<'a> Chains<'a> {
    /// From draws as chains × length × variables, and their summary if it is at hand.
    pub fn new(names: &'a [String], chains: usize, draws: &'a [f64], summary: Option<&[Summary]>) -> Self {
        let summary = summary.map_or_else(|| summarise(draws, chains, names.len(), &Threads::default()), Vec::from);
        Self { names, chains, draws, summary }
    }

    fn length(&self) -> usize {
        self.draws.len().checked_div(self.chains * self.names.len()).unwrap_or(0)
    }

    fn variable(&self, i: usize) -> Vec<f64> {
        self.draws.iter().skip(i).step_by(self.names.len()).copied().collect()
    }

    fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.names.iter().zip(&self.summary).map(|(name, summary)| {
            let Summary { mean, sd, mcse, quantiles: [low, median, high], ess, rhat, .. } = *summary;
            // Enough digits to tell the quantiles apart, however narrow the marginal is beside its mean.
            let located = |value| significant(value, 3 + (mean / sd).abs().log10().ceil().clamp(0.0, 12.0) as usize);
            let cells = [
                located(mean),
                significant(sd, 3),
                significant(mcse, 2),
                located(low),
                located(median),
                located(high),
                format!("{ess:.0}"),
                format!("{rhat:.3}"),
            ];
            std::iter::once(name.clone()).chain(cells.map(|cell| cell.replace("NaN", "-"))).collect()
        })
    }

    /// The summary, for a terminal.
    pub fn text(&self) -> String {
        text::table(&HEADER, self.rows())
    }

    /// The summary, for a page.
    pub fn table(&self) -> Table {
        Table::new(&HEADER, self.rows())
    }

    /// The variables to draw: all, or those that mixed worst.
    fn drawn(&self) -> Vec<usize> {
        let ess = |i: usize| Some(self.summary[i].ess).filter(|ess| !ess.is_nan()).unwrap_or(f64::INFINITY);
        let mut drawn: Vec<usize> = (0..self.names.len()).collect();
        drawn.sort_by(|&a, &b| ess(a).total_cmp(&ess(b)));
        drawn.truncate(MOST_DRAWN);
        drawn.sort_unstable();
        drawn
    }
}

impl Page {
    /// A marginal and a trace for each variable, or for those that mixed worst, and the joint draws of a pair.
    pub fn traces(&mut self, chains: &Chains) -> &mut Self {
        let (drawn, length) = (chains.drawn(), chains.length().max(1));
        if drawn.len() < chains.names.len() {
            self.note(&format!("The {} variables with the fewest effective draws:", drawn.len()));
        }
        let steps: Vec<f64> = (1..=length).map(|k| k as f64).collect();
        for &i in &drawn {
            let (name, values) = (&chains.names[i], chains.variable(i));
            self.figure(&Figure::histogram(&format!("Marginal of {name}"), name, &values));
            let add = |figure: Figure, (k, chain)| figure.thin_line(&format!("chain {}", k + 1), &steps, chain);
            let axes = Figure::new(&format!("Trace of {name}"), "draw", name);
            self.figure(&values.chunks(length).take(MOST_TRACES).enumerate().fold(axes, add));
        }
        if let [x, y] | [x, y, _] = chains.names {
            self.figure(&Figure::new("Joint draws", x, y).points("", &chains.variable(0), &chains.variable(1)));
        }
        self
    }
}
