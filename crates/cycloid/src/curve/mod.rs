//! A formula that is fitted to columns of data by least squares, with exact derivatives.
//!
//! ```
//! use cycloid::curve::Curve;
//! use cycloid::formula::Formula;
//! use cycloid::least_squares::Noise;
//!
//! let (t, y) = (vec![0.0, 1.0, 2.0, 3.0, 4.0], vec![5.1, 3.0, 1.9, 1.1, 0.7]);
//! let curve = Curve::new(Formula::new("a*exp(-b*t)", &["t", "a", "b"])?, vec![t], y)?;
//! let start = curve.search(&[None, None], 0, &mut || false)?;
//! let mut squares = curve.squares(&cycloid::Threads::default());
//! let fit = cycloid::minimize(&mut squares, &start).run()?;
//! let errors = squares.covariance(&fit.x, Noise::Estimated)?.standard_errors();
//! assert!((fit.x[1] - 0.5).abs() < 2.0 * errors[1]);
//! # Ok::<(), cycloid::Error>(())
//! ```

mod alias;
mod guess;
mod search;

use crate::error::{require, require_length};
use crate::formula::{Batch, Formula, Values};
use crate::least_squares::{Jacobian, Residuals, RobustLoss, SumOfSquares};
use crate::{Domain, Error, Threads, UserError};

/// The rows of one task for a thread.
const TASK: usize = 1 << 14;

/// The residuals (formula − y)/σ.
#[derive(Clone)]
pub struct Curve {
    formula: Formula,
    columns: Vec<Vec<f64>>,
    y: Vec<f64>,
    /// 1/σ. Empty if it is 1.
    weights: Vec<f64>,
    loss: (RobustLoss, f64),
    domain: Domain,
}

impl Curve {
    /// The formula's first variables are the columns, and the rest are the parameters.
    pub fn new(formula: Formula, columns: Vec<Vec<f64>>, y: Vec<f64>) -> Result<Self, Error> {
        let (rows, names) = (y.len(), formula.variables());
        require!(names.len() > columns.len(), "the formula has no parameters, so there is nothing to fit");
        require!(rows > 0, "there are no points to fit");
        for (column, name) in columns.iter().zip(names.iter().map(String::as_str)).chain([(&y, "the target")]) {
            require_length!(column.len(), rows, "{name} has {} values, but the target has {rows}", column.len());
            if let Some(row) = column.iter().position(|value| !value.is_finite()) {
                let message = format!("{name} is {} at index {row}; leave out that point", column[row]);
                return Err(Error::entry(row, None, column[row], message));
            }
        }
        Ok(Self { formula, columns, y, weights: Vec::new(), loss: (RobustLoss::Linear, 1.0), domain: Domain::Reals })
    }

    /// The standard deviation of each y.
    pub fn sigma(self, sigma: &[f64]) -> Result<Self, Error> {
        require_length!(
            sigma.len(),
            self.y.len(),
            "sigma has {} values, but the target has {}",
            sigma.len(),
            self.y.len()
        );
        let row = sigma.iter().position(|&sigma| sigma <= 0.0 || sigma.is_nan());
        require!(row.is_none(), "sigma must be positive, but it is not at index {}", row.unwrap_or(0));
        Ok(Self { weights: sigma.iter().map(|sigma| 1.0 / sigma).collect(), ..self })
    }

    /// Gives less weight to residuals larger than `scale`, in units of σ.
    pub fn loss(self, loss: RobustLoss, scale: f64) -> Result<Self, Error> {
        RobustLoss::check_scale(scale)?;
        Ok(Self { loss: (loss, scale), ..self })
    }

    /// Bounds on the parameters, for the search and the covariance. The solve is to be given the same.
    pub fn domain(self, domain: Domain) -> Result<Self, Error> {
        domain.validate(self.parameters().len())?;
        require!(domain.is_rectangular(), "a curve's parameters may have bounds, but not the domain {}", domain.name());
        Ok(Self { domain, ..self })
    }

    /// The names of the parameters.
    pub fn parameters(&self) -> &[String] {
        &self.formula.variables()[self.columns.len()..]
    }

    /// The columns that the formula reads.
    pub fn columns(&self) -> &[Vec<f64>] {
        &self.columns
    }

    /// y.
    pub fn target(&self) -> &[f64] {
        &self.y
    }

    /// The objective to minimise.
    pub fn squares(&self, threads: &Threads) -> SumOfSquares<impl Residuals + use<'_>> {
        let mut squares = SumOfSquares::with_loss(Rows::new(self, threads), self.loss.0.clone(), self.loss.1);
        (&mut squares as &mut SumOfSquares<dyn Residuals>).confine(&self.domain);
        squares
    }

    /// The formula at each row of the data.
    pub fn fitted(&self, parameters: &[f64]) -> Vec<f64> {
        let (variables, mut values) = (variables(&self.columns, parameters), vec![0.0; self.y.len()]);
        self.formula.batch(&variables).evaluate(&variables, 0, &mut values);
        values
    }

    /// The formula at one point, and its standard error under this covariance of the parameters.
    pub fn value_and_error(&self, point: &[f64], parameters: &[f64], covariance: &[f64]) -> (f64, f64) {
        let columns: Vec<Vec<f64>> = point.iter().map(|&value| vec![value]).collect();
        let (variables, n) = (variables(&columns, parameters), parameters.len());
        let (mut batch, mut value, mut slopes) = (self.formula.batch(&variables), [0.0], vec![0.0; n]);
        batch.evaluate(&variables, 0, &mut value);
        batch.differentiate(&variables, 0, &mut slopes.chunks_mut(1).collect::<Vec<_>>());
        let variance: f64 =
            covariance.iter().enumerate().map(|(at, entry)| slopes[at / n] * entry * slopes[at % n]).sum();
        (value[0], variance.sqrt())
    }

    fn weigh(&self, first: usize, values: &mut [f64]) {
        values
            .iter_mut()
            .zip(self.weights.get(first..).unwrap_or_default())
            .for_each(|(value, weight)| *value *= weight);
    }
}

fn variables<'a>(columns: &'a [Vec<f64>], parameters: &[f64]) -> Vec<Values<'a>> {
    let columns = columns.iter().map(|column| Values::Column(column));
    columns.chain(parameters.iter().copied().map(Values::Parameter)).collect()
}

/// A curve with the scratch of each task.
struct Rows<'c> {
    curve: &'c Curve,
    threads: Threads,
    batches: Vec<Batch<'c>>,
}

impl<'c> Rows<'c> {
    fn new(curve: &'c Curve, threads: &Threads) -> Self {
        let variables = variables(&curve.columns, &vec![0.0; curve.parameters().len()]);
        let batches = curve.y.chunks(TASK).map(|_| curve.formula.batch(&variables)).collect();
        Self { curve, threads: threads.clone(), batches }
    }

    fn check(&self, x: &[f64]) -> Result<(), UserError> {
        let n = self.curve.parameters().len();
        if x.len() == n { Ok(()) } else { Err(format!("the curve has {n} parameters, not {}", x.len()).into()) }
    }
}

impl Residuals for Rows<'_> {
    fn eval(&mut self, x: &[f64], residuals: &mut Vec<f64>) -> Result<(), UserError> {
        self.check(x)?;
        let (curve, variables) = (self.curve, variables(&self.curve.columns, x));
        residuals.resize(curve.y.len(), 0.0);
        let mut tasks: Vec<_> = self.batches.iter_mut().zip(residuals.chunks_mut(TASK)).collect();
        self.threads.for_each(&mut tasks, |task, (batch, out)| {
            batch.evaluate(&variables, task * TASK, out);
            out.iter_mut().zip(&curve.y[task * TASK..]).for_each(|(value, y)| *value -= y);
            curve.weigh(task * TASK, out);
        });
        Ok(())
    }

    fn jacobian(&mut self, x: &[f64], jacobian: &mut Jacobian) -> Result<bool, UserError> {
        self.check(x)?;
        let (curve, variables, rows) = (self.curve, variables(&self.curve.columns, x), self.curve.y.len());
        let mut tasks: Vec<_> = self.batches.iter_mut().map(|batch| (batch, Vec::new())).collect();
        for column in jacobian.dense(rows, x.len()).chunks_exact_mut(rows) {
            tasks.iter_mut().zip(column.chunks_mut(TASK)).for_each(|(task, part)| task.1.push(part));
        }
        self.threads.for_each(&mut tasks, |task, (batch, parts)| {
            batch.differentiate(&variables, task * TASK, parts);
            parts.iter_mut().for_each(|part| curve.weigh(task * TASK, part));
        });
        Ok(true)
    }

    fn name(&self, variable: usize) -> String {
        self.curve.parameters()[variable].clone()
    }
}
