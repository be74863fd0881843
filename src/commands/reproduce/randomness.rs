//! The figures in which chance takes part: saddles, sampled rows and noisy gradients.

use cycloid::model::{Loss, Regression};
use cycloid::operator::{Matrix, Order};
use cycloid::{Objective, UserError, objective};
use rand::rngs::Xoshiro256PlusPlus as Generator;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::evidence::{Evidence, Exhibit, entry, even, first, geometric, indices, largest, map, slope};
use super::problems::{diagonal, dot, for_steps, values};
use crate::error::Result;
use crate::report::Figure;

pub(super) const SADDLE: Exhibit = Exhibit {
    name: "saddle",
    title: "A little noise leaves a saddle",
    story: "Without convexity a gradient method can come to rest at a saddle. A tiny random push where the gradient is \
        small, with momentum to amplify it, finds the way down (Jin, Netrapalli and Jordan, 2018). The function is \
        x₁⁴/4 − 0.005x₁² plus a bowl in 99 more variables, and the start has x₁ = 0, where the slope in x₁ vanishes.",
    claim: "Nesterov's method ends at the saddle; the perturbed method reaches the minimum in each of 20 runs, in about 110 steps.",
    corrections: &[],
    gather: saddle,
};

fn saddle(evidence: &mut Evidence, seed: u64) -> Result<()> {
    const STEPS: usize = 250;
    const DEPTH: f64 = 2.5e-5;
    let start = [vec![0.0], vec![1.0; 99]].concat();
    let errors = |method, seed| {
        let f = objective::from_fn(|x, grad| {
            grad.copy_from_slice(x);
            grad[0] = x[0].powi(3) - 0.01 * x[0];
            0.25 * x[0].powi(4) - 0.005 * x[0] * x[0] + 0.5 * dot(&x[1..], &x[1..])
        });
        let run = for_steps(cycloid::minimize(f, &start).seed(seed), method, STEPS).run();
        run.map(|run| map(&run.trace.fun, |f| f + DEPTH))
    };
    let stuck = errors("nesterov:step=0.125", seed)?;
    let mut plot =
        Figure::new("Only the perturbed method leaves the saddle", "step", "f − f*").log_y().y_range(1e-10, 1e2);
    plot = plot.line("nesterov", &indices(&stuck), &stuck);
    let mut counts = Vec::new();
    for run in 0..20 {
        let errors = errors("perturbed:step=0.125,rho=9,epsilon=1e-6", seed.wrapping_add(run))?;
        counts.push(first(&errors, |error| error < 0.01 * DEPTH));
        plot = match run {
            0 => plot.thin_line("perturbed", &indices(&errors), &errors),
            _ => plot.thin_line("", &indices(&errors), &errors).same_colour(),
        };
    }
    evidence.near("nesterov: final f − f*, the height of the saddle", entry(&stuck, STEPS), DEPTH, 0.001);
    evidence.at_most("perturbed: most steps to within 1% of f*", largest(counts), STEPS as f64);
    evidence.plots = vec![plot];
    Ok(())
}

pub(super) const FINITE_SUM: Exhibit = Exhibit {
    name: "finite-sum",
    title: "Momentum with sampled rows",
    story: "When f is a mean over rows, one row's gradient is cheap but noisy. Correcting it by a stored full gradient \
        makes the noise vanish at the optimum, and then momentum works again, if it is also pulled back towards the \
        stored point (Allen-Zhu, 2017). This is a ridge regression of 200 rows and 50 columns with μ = 10⁻⁵.",
    claim: "In 150 epochs the accelerated method leaves a relative error below 10⁻⁹, and the same without momentum above 10⁻⁶.",
    corrections: &[],
    gather: finite_sum,
};

const ROWS: usize = 200;
const COLUMNS: usize = 50;
const RIDGE: f64 = 1e-5;
const EPOCHS: usize = 150;

/// The foil: variance reduction alone, for rows of length 1. An epoch is a full gradient and 2n rows, or three passes.
fn without_momentum(rows: &[Vec<f64>], target: &[f64], seed: u64) -> Vec<f64> {
    const STEP: f64 = 1.0 / 3.0;
    let (mut random, mut x, mut stored) = (Generator::seed_from_u64(seed), [0.0; COLUMNS], [0.0; COLUMNS]);
    let epoch = |_| {
        let residuals: Vec<f64> = rows.iter().zip(target).map(|(row, target)| dot(row, &stored) - target).collect();
        let value = 0.5 * (dot(&residuals, &residuals) / ROWS as f64 + RIDGE * dot(&stored, &stored));
        let full: [f64; COLUMNS] =
            std::array::from_fn(|j| rows.iter().zip(&residuals).map(|(row, r)| row[j] * r).sum::<f64>() / ROWS as f64);
        stored.fill(0.0);
        for _ in 0..2 * ROWS {
            let i = random.random_range(0..ROWS);
            let change = dot(&rows[i], &x) - target[i] - residuals[i];
            for j in 0..COLUMNS {
                x[j] = (x[j] - STEP * (full[j] + change * rows[i][j])) / (1.0 + STEP * RIDGE);
                stored[j] += x[j] / (2 * ROWS) as f64;
            }
        }
        value
    };
    (0..=EPOCHS).map(epoch).collect()
}

fn finite_sum(evidence: &mut Evidence, seed: u64) -> Result<()> {
    let row = |i: usize| {
        let row = map(&even(1.0, COLUMNS as f64, COLUMNS as u32), |j| ((i * i) as f64 * j).sin() / j.powf(1.5));
        map(&row, |entry| entry / dot(&row, &row).sqrt())
    };
    let rows: Vec<Vec<f64>> = (1..=ROWS).map(row).collect();
    let target: Vec<f64> =
        (1..).zip(&rows).map(|(i, row)| row.iter().sum::<f64>() + 0.1 * f64::from(i).cos()).collect();
    let matrix = Matrix::dense(rows.concat(), ROWS, COLUMNS, Order::RowMajor)?;
    let model = Regression::builder(Loss::Linear, matrix, target.clone()).intercept(false).l2(RIDGE).build()?;
    let least = cycloid::solve(&model).tol(1e-14).run()?.fun;
    let relative = |values: &[f64]| map(values, |f| (f - least) / (values[0] - least));

    let trace = for_steps(cycloid::solve(&model).seed(seed), "stochastic", EPOCHS).run()?.trace;
    let passes: Vec<f64> = trace.counts.iter().map(|counts| counts.njev as f64).collect();
    let (fast, slow) = (relative(&trace.fun), relative(&without_momentum(&rows, &target, seed)));
    evidence.at_most("stochastic: relative error", entry(&fast, EPOCHS.min(fast.len() - 1)), 1e-9);
    evidence.at_least("without momentum: relative error", entry(&slow, EPOCHS), 1e-6);
    let plot = Figure::new("Momentum pays with sampled rows too", "passes over the data", "relative error").log_y();
    evidence.plots = vec![plot.line("stochastic", &passes, &fast).line(
        "without momentum",
        &map(&indices(&slow), |k| 3.0 * k),
        &slow,
    )];
    Ok(())
}

pub(super) const NOISE: Exhibit = Exhibit {
    name: "noise",
    title: "Momentum accumulates noise",
    story: "If the noise in the gradient does not vanish, a fading friction lets it pile up. The cure is to shorten the \
        kicks to suit the noise and the budget of K steps (Lan, 2012). The problem has 20 curvatures from 10⁻⁴ to 1, the \
        noise has the size 0.1, and each value is the mean of 100 runs.",
    claim: "With a noisy gradient the error of Nesterov's method grows, while that of the stochastic method falls under its bound.",
    corrections: &[],
    gather: noise,
};

const NOISE_SIZE: f64 = 0.1;

/// An objective whose gradient has a Gaussian error with the mean square `NOISE_SIZE`².
struct Noisy<'r, F>(F, &'r mut Generator);

impl<F: Objective> Objective for Noisy<'_, F> {
    fn eval(&mut self, x: &[f64], mut grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let (value, size) = (self.0.eval(x, grad.as_deref_mut())?, NOISE_SIZE / (x.len() as f64).sqrt());
        grad.into_iter().flatten().for_each(|grad| *grad += size * self.1.sample::<f64, _>(StandardNormal));
        Ok(value)
    }
}

fn noise(evidence: &mut Evidence, seed: u64) -> Result<()> {
    const RUNS: u32 = 100;
    let (curvatures, start, mut random) = (geometric(1e-4, 1.0, 20), [1.0; 20], Generator::seed_from_u64(seed));
    let mut mean = |method: &str, steps: usize| -> Result<Vec<f64>> {
        let mut mean = vec![0.0; steps + 1];
        for _ in 0..RUNS {
            let values = values(Noisy(diagonal(&curvatures), &mut random), &start, method, steps)?;
            mean.iter_mut().enumerate().for_each(|(k, mean)| *mean += entry(&values, k) / f64::from(RUNS));
        }
        Ok(mean)
    };
    let (nesterov, divergence, variance) =
        (mean("nesterov:step=0.5", 10_000)?, 0.5 * dot(&start, &start), NOISE_SIZE.powi(2));
    let (budgets, mut ends, mut bounds) = ([1e2, 1e3, 1e4], Vec::new(), Vec::new());
    for k in budgets {
        let c = f64::sqrt(24.0 * divergence / (variance * k * (k + 1.0) * (2.0 * k + 1.0))).min(0.5);
        let end = mean(&format!("stochastic:step={c}"), k as usize)?[k as usize];
        let bound = 4.0 * divergence / (c * k * (k + 1.0)) + c * variance * (2.0 * k + 1.0) / 6.0;
        evidence.at_most(format!("K = {k}: stochastic / its bound"), end / bound, 1.0);
        ends.push(end);
        bounds.push(bound);
    }
    evidence.near("stochastic: power of K in the error", slope(&budgets, &ends), -0.5, 0.25);
    evidence.at_least("nesterov: error at K = 10,000 / at K = 100", nesterov[10_000] / nesterov[100], 10.0);
    let plot = Figure::new("With noise, Nesterov's error grows", "steps K", "mean f − f*").log_x().log_y();
    let plot = plot.line("nesterov", &indices(&nesterov)[1..], &nesterov[1..]).points("stochastic", &budgets, &ends);
    evidence.plots = vec![plot.dashed("its bound", &budgets, &bounds).same_colour()];
    Ok(())
}
