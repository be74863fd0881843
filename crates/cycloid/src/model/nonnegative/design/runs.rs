//! From shares to whole runs: round them, then exchange runs for other candidates while that raises the determinant
//! (Fedorov, 1972; Cook and Nachtsheim, 1980).

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Design, Information};
use crate::error::require;
use crate::vector::{add_scaled, dot, max_abs};
use crate::{Error, Threads};

/// Whole numbers up to this are exact in the arithmetic, and more runs are no experiment.
const MOST_RUNS: usize = 1_000_000_000;
/// Exchanges find a local optimum, so there are up to this many roundings, until about this many multiply-adds are spent.
const MOST_TRIES: usize = 100;
const EFFORT: usize = 400_000_000;
/// An exchange must raise the determinant by this share.
const LEAST_GAIN: f64 = 1e-9;
const MOST_SWEEPS: usize = 50;
/// The runs' worth of the shares that stands in for missing directions while runs are being chosen.
const PRIOR_RUNS: f64 = 1e-6;

/// An exact design: how often to run each candidate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Runs {
    /// The runs of each candidate.
    pub counts: Vec<usize>,
    /// The objective at the shares that these counts make.
    pub fun: f64,
    /// A proven lower bound on the D-efficiency against the best shares, and so against any design of as many runs.
    pub efficiency: f64,
}

impl Runs {
    /// The candidate of each run that these [`counts`](Self::counts) make, in a random order, so that a drift over time
    /// cannot pass for an effect.
    pub fn random_order(counts: &[usize], seed: u64) -> impl Iterator<Item = usize> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut left: Vec<(usize, usize)> = counts.iter().copied().enumerate().filter(|entry| entry.1 > 0).collect();
        (1..=counts.iter().sum()).rev().filter_map(move |total: usize| {
            let (drawn, mut passed) = (rng.random_range(0..total), 0);
            let (candidate, count) = left.iter_mut().find(|(_, count)| {
                passed += count;
                passed > drawn
            })?;
            *count -= 1;
            Some(*candidate)
        })
    }
}

/// A design in the making, with the variance vᵢᵀM⁻¹vᵢ of every candidate.
struct Draft<'m> {
    design: &'m Design,
    information: Information<'m>,
    shares: Vec<f64>,
    counts: Vec<usize>,
    inverse: Vec<f64>,
    variances: Vec<f64>,
    /// M⁻¹v for the candidate in focus, and its product with every candidate.
    solved: Vec<f64>,
    covariances: Vec<f64>,
    work: usize,
}

impl Design {
    /// Fails unless a design can have this many runs.
    pub fn check_runs(&self, runs: usize) -> Result<(), Error> {
        let d = self.parameters;
        require!(runs >= d, "{runs} runs cannot determine {d} parameters; ask for at least {d}");
        require!(runs <= MOST_RUNS, "{runs} runs are past the limit of {MOST_RUNS}");
        Ok(())
    }

    /// Rounds the shares x, such as those of a solution, to this many runs.
    pub fn round(&self, x: &[f64], runs: usize) -> Result<Runs, Error> {
        let (n, d) = (self.len(), self.parameters);
        self.check_runs(runs)?;
        let shares = self.shares(x)?;
        let (fun, bound) = self.assess(&shares);
        require!(fun.is_finite(), "these shares do not determine all parameters, so they cannot be rounded");
        let mut draft = Draft {
            design: self,
            information: Information::new(self, &Threads::new(Some(1))),
            shares,
            counts: vec![0; n],
            inverse: vec![0.0; d * d],
            variances: vec![0.0; n],
            solved: vec![0.0; d],
            covariances: vec![0.0; n],
            work: 0,
        };
        let mut best = Runs { counts: Vec::new(), fun: f64::INFINITY, efficiency: 0.0 };
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        for attempt in 0..MOST_TRIES {
            draft.begin(runs, (attempt > 0).then_some(&mut rng));
            draft.exchange();
            let fun = draft
                .information
                .factor(&draft.counts.iter().map(|&count| count as f64 / runs as f64).collect::<Vec<_>>());
            if fun < best.fun - LEAST_GAIN {
                best = Runs { counts: draft.counts.clone(), fun, efficiency: self.efficiency_within(bound.gap(fun)) };
            }
            if draft.work > EFFORT {
                break;
            }
        }
        require!(best.fun.is_finite(), "no {runs} runs were found that determine all parameters; ask for more");
        Ok(best)
    }
}

impl Draft<'_> {
    /// Takes the whole parts of the shares, draws some of the rest by their fractions, and adds the remaining runs
    /// one by one where the variance is greatest.
    fn begin(&mut self, runs: usize, mut rng: Option<&mut Xoshiro256PlusPlus>) {
        let wanted = || self.shares.iter().map(|share| share * runs as f64);
        self.counts.iter_mut().zip(wanted()).for_each(|(count, wanted)| *count = wanted as usize);
        let mut left = runs.saturating_sub(self.counts.iter().sum());
        for (count, wanted) in self.counts.iter_mut().zip(wanted()) {
            if left > 0 && rng.as_mut().is_some_and(|rng| rng.random_bool(0.5 * wanted.fract())) {
                (*count, left) = (*count + 1, left - 1);
            }
        }
        self.refresh();
        for _ in 0..left {
            let largest = max_abs(&self.variances);
            let chosen = self.variances.iter().position(|&variance| variance >= largest).unwrap_or(0);
            self.focus(chosen);
            self.add(chosen, 1);
        }
    }

    fn exchange(&mut self) {
        for _ in 0..MOST_SWEEPS {
            self.refresh();
            let mut has_changed = false;
            for old in 0..self.counts.len() {
                if self.counts[old] == 0 {
                    continue;
                }
                self.focus(old);
                let own = self.variances[old];
                let gains = self
                    .variances
                    .iter()
                    .zip(&self.covariances)
                    .map(|(new, both)| new * (1.0 - own) + both * both - own);
                if let Some((new, _)) =
                    gains.enumerate().filter(|(_, gain)| *gain > LEAST_GAIN).max_by(|a, b| a.1.total_cmp(&b.1))
                {
                    for (candidate, change) in [(new, 1), (old, -1)] {
                        self.focus(candidate);
                        self.add(candidate, change);
                    }
                    has_changed = true;
                }
            }
            if !has_changed || self.work > 10 * EFFORT {
                return;
            }
        }
    }

    /// Computes M⁻¹ and the variances afresh.
    fn refresh(&mut self) {
        let Self { counts, shares, information, variances, .. } = self;
        for prior in [PRIOR_RUNS, 1.0] {
            variances
                .iter_mut()
                .zip(&*counts)
                .zip(&*shares)
                .for_each(|((x, &count), share)| *x = count as f64 + prior * share);
            if information.factor(variances).is_finite() {
                break;
            }
        }
        information.gradient(variances);
        crate::vector::scale(variances, -1.0);
        for (j, column) in self.inverse.chunks_exact_mut(self.design.parameters).enumerate() {
            column.fill(0.0);
            column[j] = 1.0;
            information.solve(column);
        }
        self.work += self.design.basis.len() * self.design.parameters;
    }

    fn focus(&mut self, candidate: usize) {
        crate::linalg::multiply(&self.inverse, self.design.candidate(candidate), &mut self.solved);
        crate::linalg::multiply(&self.design.basis, &self.solved, &mut self.covariances);
        self.work += 2 * self.design.basis.len();
    }

    /// Adds or removes one run of the candidate in focus, by the formula of Sherman and Morrison.
    fn add(&mut self, candidate: usize, change: i8) {
        let factor = (f64::from(change) + dot(self.design.candidate(candidate), &self.solved)).recip();
        for (row, entry) in self.inverse.chunks_exact_mut(self.solved.len()).zip(&self.solved) {
            add_scaled(row, -factor * entry, &self.solved);
        }
        self.variances.iter_mut().zip(&self.covariances).for_each(|(variance, both)| *variance -= factor * both * both);
        self.counts[candidate] = self.counts[candidate].saturating_add_signed(change.into());
    }
}
