//! The search for a start.
//!
//! Parameters in which the formula is linear are never guessed: for any values of the others they follow from linear
//! least squares (Golub and Pereyra, 1973). The others are guessed one or two at a time, and a guess is kept if the fit
//! improves. A short solve ends each such round, and rounds go on until several agree on the best fit.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::alias::Between;
use super::guess::Guesses;
use super::{Curve, Rows};
use crate::error::{require, require_length};
use crate::least_squares::{Jacobian, Metric, Residuals};
use crate::vector::{all_finite, dot, norm};
use crate::{Error, Halt, Interrupted, Threads};

/// The search reads a random sample of a longer table.
const MOST_ROWS: usize = 1000;
/// The range of rounds, and the independent ones that must find the best fit before the search ends.
const ROUNDS: (usize, usize) = (48, 240);
const AGREEING: usize = 6;
/// The guesses in a round, for each parameter that is guessed. Rounds take these in turn: many guesses find a narrow
/// valley, and few keep the rounds from all ending in the widest one.
const GUESSES: [usize; 3] = [3, 20, 120];
/// Every so many rounds, one starts from the best fit so far.
const REVISIT: usize = 4;
/// The work after which no round begins, in rows times parameters times evaluations: some seconds.
const MOST_WORK: f64 = 1e9;
const ITERATIONS: usize = 100;
/// Fits whose values differ by less than this share are the same one.
const SAME: f64 = 1e-7;
/// The relative rounding that evaluating a curve may leave in its residuals.
const RESIDUAL_ROUNDING: f64 = 1e3 * f64::EPSILON;
/// The damping of linear parameters, which keeps terms that nearly cancel from passing for a good start.
const RIDGE: f64 = 1e-4;
/// A curve that swings between the points is kept if it fits better by this many mean squared residuals, which the best
/// of very many random curves hardly does.
const BEYOND_CHANCE: f64 = 25.0;

#[derive(Clone)]
struct Fit {
    x: Vec<f64>,
    value: f64,
}

impl Curve {
    /// A start for the parameters, of which some may be `given`. The same seed gives the same one.
    pub fn search(
        &self,
        given: &[Option<f64>],
        seed: u64,
        interrupted: &mut dyn FnMut() -> bool,
    ) -> Result<Vec<f64>, Error> {
        let n = self.parameters().len();
        require_length!(given.len(), n, "the start has {} entries, but the curve has {n} parameters", given.len());
        if let Some(start) = given.iter().copied().collect() {
            return Ok(start);
        }
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let sample = self.sample(&mut rng);
        let best = Search::new(&sample, given, rng).run_past_aliases(interrupted).map_err(Halt::into_error)?;
        require!(
            best.value.is_finite(),
            "no values of the parameters were found at which the formula is finite in every row; look for a row \
             where it cannot be, as log(x) at x = 0, or give a start"
        );
        Ok(best.x)
    }

    fn sample(&self, rng: &mut Xoshiro256PlusPlus) -> Self {
        let (m, kept) = (self.y.len(), self.y.len().min(MOST_ROWS));
        // One from each stretch, since evenly spaced rows would confuse frequencies.
        let rows: Vec<usize> = (0..kept).map(|k| rng.random_range(k * m / kept..(k + 1) * m / kept)).collect();
        let taken = |values: &Vec<f64>| rows.iter().filter_map(|&row| values.get(row).copied()).collect::<Vec<_>>();
        Self {
            formula: self.formula.clone(),
            columns: self.columns.iter().map(taken).collect(),
            y: taken(&self.y),
            weights: taken(&self.weights),
            loss: self.loss.clone(),
            domain: self.domain.clone(),
        }
    }
}

struct Search<'c> {
    curve: &'c Curve,
    given: &'c [Option<f64>],
    linear: Vec<usize>,
    guessed: Vec<usize>,
    guesses: Guesses<'c>,
    rows: Rows<'c>,
    residuals: Vec<f64>,
    jacobian: Jacobian,
    metric: Metric,
    work: f64,
    /// Set while curves that swing between the points are passed over.
    between: Option<Between>,
}

impl<'c> Search<'c> {
    fn new(curve: &'c Curve, given: &'c [Option<f64>], rng: Xoshiro256PlusPlus) -> Self {
        let (mut linear, mut guessed) = (Vec::new(), Vec::new());
        for j in (0..given.len()).filter(|&j| given[j].is_none()) {
            linear.push(j);
            if !curve.formula.is_linear_in(linear.iter().map(|j| curve.columns.len() + j)) {
                guessed.extend(linear.pop());
            }
        }
        Self {
            curve,
            given,
            linear,
            guessed,
            guesses: Guesses::new(curve, rng),
            rows: Rows::new(curve, &Threads::default()),
            residuals: Vec::new(),
            jacobian: Jacobian::default(),
            metric: Metric::default(),
            work: 0.0,
            between: None,
        }
    }

    /// If the best curve swings between the points, the best one that does not is taken, unless it is clearly worse.
    fn run_past_aliases(&mut self, interrupted: &mut dyn FnMut() -> bool) -> Result<Fit, Halt> {
        let best = self.run(interrupted)?;
        (self.between, self.work) = (Between::new(self.curve), 0.0);
        if !(best.value.is_finite() && self.is_passed_over(&best.x)) {
            return Ok(best);
        }
        let calm = self.run(interrupted)?;
        let allowed = best.value * (1.0 + BEYOND_CHANCE / self.curve.y.len() as f64) + self.rounding();
        Ok(if calm.value <= allowed { calm } else { best })
    }

    fn is_passed_over(&self, x: &[f64]) -> bool {
        self.between.as_ref().is_some_and(|between| between.swings(self.curve, x))
    }

    /// An exact fit has only rounding left, which differs from one round to the next.
    fn rounding(&self) -> f64 {
        let mut y = self.curve.y.clone();
        self.curve.weigh(0, &mut y);
        (RESIDUAL_ROUNDING * norm(&y)).powi(2)
    }

    fn run(&mut self, interrupted: &mut dyn FnMut() -> bool) -> Result<Fit, Halt> {
        let (mut best, mut agreeing) = (Fit { x: Vec::new(), value: f64::INFINITY }, 0);
        let rounding = self.rounding();
        for round in 0..if self.guessed.is_empty() { 1 } else { ROUNDS.1 } {
            if interrupted() {
                return Err(Error::User(Interrupted.into()).into());
            }
            let is_fresh = round % REVISIT != REVISIT - 1 || !best.value.is_finite();
            let start = self.explore((!is_fresh).then_some(&best), GUESSES[round % GUESSES.len()])?;
            let Some(fit) = self.polish(&start).filter(|fit| !self.is_passed_over(&fit.x)) else { continue };
            if (fit.value - best.value).abs() <= SAME * fit.value + rounding {
                agreeing += usize::from(is_fresh);
                best = if self.is_plainer(&fit.x, &best.x)? { fit } else { best };
            } else if fit.value < best.value {
                (best, agreeing) = (fit, 1);
            }
            if (round >= ROUNDS.0 && agreeing >= AGREEING) || self.work > MOST_WORK {
                break;
            }
        }
        self.prefer_positive(&mut best, rounding)?;
        Ok(best)
    }

    /// Guesses from scratch, or from a fit of which two parameters are guessed anew.
    fn explore(&mut self, from: Option<&Fit>, guesses: usize) -> Result<Fit, Halt> {
        let mut x: Vec<f64> = self.given.iter().map(|given| given.unwrap_or(0.0)).collect();
        match from {
            Some(fit) => {
                self.guessed.iter().for_each(|&j| x[j] = fit.x[j]);
                self.redraw(&mut x, 2);
            }
            None => self.guessed.iter().for_each(|&j| x[j] = self.guesses.draw(j)),
        }
        let mut best = self.project(x)?;
        for _ in 0..guesses * self.guessed.len() {
            let mut x = best.x.clone();
            let count = if best.value.is_finite() { self.guesses.rng.random_range(1..=2) } else { x.len() };
            self.redraw(&mut x, count);
            let fit = self.project(x)?;
            if fit.value < best.value || !best.value.is_finite() {
                best = fit;
            }
        }
        Ok(best)
    }

    fn redraw(&mut self, x: &mut [f64], count: usize) {
        for _ in 0..count {
            let j = self.guessed[self.guesses.rng.random_range(0..self.guessed.len())];
            x[j] = self.guesses.draw(j);
        }
    }

    /// The fit with the best linear parameters.
    fn project(&mut self, mut x: Vec<f64>) -> Result<Fit, Halt> {
        let m = self.curve.y.len();
        self.work += (m * x.len()) as f64;
        if !self.linear.is_empty() {
            self.linear.iter().for_each(|&j| x[j] = 0.0);
            self.value(&x)?;
            self.rows.jacobian(&x, &mut self.jacobian)?;
            let entries = self.jacobian.dense(m, x.len());
            let columns: Vec<f64> = self.linear.iter().flat_map(|&j| &entries[j * m..][..m]).copied().collect();
            if !(all_finite(&columns) && all_finite(&self.residuals)) {
                return Ok(Fit { x, value: f64::INFINITY });
            }
            let norms: Vec<f64> = columns.chunks_exact(m).map(norm).collect();
            let unit = |j: usize| if norms[j].is_normal() { 1.0 / norms[j] } else { 0.0 };
            let slope = |(j, column): (usize, &[f64])| -dot(column, &self.residuals) * unit(j);
            let mut solution: Vec<f64> = columns.chunks_exact(m).enumerate().map(slope).collect();
            self.metric.reduce(&columns, &norms, &mut || Ok(()))?;
            self.metric.factor(&norms, |j| RIDGE * norms[j], &[]);
            self.metric.solve_in_units(&mut solution);
            self.linear.iter().enumerate().for_each(|(at, &j)| x[j] = solution[at] * unit(at));
        }
        for (j, x) in x.iter_mut().enumerate() {
            *x = x.clamp(self.curve.domain.bounds(j).0, self.curve.domain.bounds(j).1);
        }
        Ok(Fit { value: if self.is_passed_over(&x) { f64::INFINITY } else { self.value(&x)? }, x })
    }

    fn value(&mut self, x: &[f64]) -> Result<f64, Halt> {
        self.rows.eval(x, &mut self.residuals)?;
        let value = self.curve.loss.0.total(self.curve.loss.1, &self.residuals)?;
        Ok(if all_finite(&self.residuals) { value } else { f64::INFINITY })
    }

    /// `None` if the formula or its derivatives are not finite at the start.
    fn polish(&mut self, start: &Fit) -> Option<Fit> {
        let solver = crate::minimize(self.curve.squares(&Threads::default()), &start.x);
        let solution = solver.domain(self.curve.domain.clone()).max_iterations(ITERATIONS).run().ok()?;
        self.work += (self.curve.y.len() * start.x.len() * solution.counts.nfev) as f64;
        Some(Fit { x: solution.x, value: solution.fun })
    }

    /// Of two equal fits, people expect the one with fewer negative guesses, then with the lower frequencies and
    /// phases, and then with like terms in ascending order.
    fn is_plainer(&mut self, new: &[f64], old: &[f64]) -> Result<bool, Halt> {
        /// The relative difference that tells two fits apart.
        const DISTINCT: f64 = 1e-3;
        let negatives = |x: &[f64]| self.guessed.iter().filter(|&&j| x[j] < 0.0).count();
        if negatives(new) != negatives(old) {
            return Ok(negatives(new) < negatives(old));
        }
        let sensitivities = (self.sensitivity(new)?, self.sensitivity(old)?);
        let mut pairs = [sensitivities].into_iter().chain(self.guessed.iter().map(|&j| (new[j], old[j])));
        Ok(pairs.find(|(new, old)| (new - old).abs() > DISTINCT * old.abs()).is_some_and(|(new, old)| new < old))
    }

    /// Σ |xⱼ|·‖Jⱼ‖.
    fn sensitivity(&mut self, x: &[f64]) -> Result<f64, Halt> {
        let m = self.curve.y.len();
        self.rows.jacobian(x, &mut self.jacobian)?;
        Ok(self.jacobian.dense(m, x.len()).chunks_exact(m).zip(x).map(|(column, x)| norm(column) * x.abs()).sum())
    }

    /// Turns round a parameter that only appears squared, as a width does.
    fn prefer_positive(&mut self, best: &mut Fit, rounding: f64) -> Result<(), Halt> {
        for j in self.guessed.clone() {
            if best.value.is_finite() && best.x[j] < 0.0 && -best.x[j] <= self.curve.domain.bounds(j).1 {
                best.x[j] = -best.x[j];
                if self.value(&best.x)? > best.value * (1.0 + SAME) + rounding {
                    best.x[j] = -best.x[j];
                }
            }
        }
        Ok(())
    }
}
