//! Functions written as text, with exact derivatives.
//!
//! ```
//! use cycloid::formula::Formula;
//!
//! let rosenbrock = Formula::new("100*(y - x^2)^2 + (1 - x)^2", &["x", "y"])?;
//! let solution = cycloid::minimize(rosenbrock, &[-1.2, 1.0]).run()?;
//! assert!((solution.x[1] - 1.0).abs() < 1e-5);
//! # Ok::<(), cycloid::Error>(())
//! ```
//!
//! A formula has numbers, variables, the constants `pi` and `e`, `+ - * /`, `^` or `**`, parentheses and the
//! [`functions`]. Powers bind as in mathematics: `-x^2` is −(x²), and `2^3^2` is 512. It may be 1,000,000 bytes
//! long and nested 200 deep.

mod batch;
mod function;
mod parser;
mod relation;
mod tape;
mod token;

use std::cell::RefCell;

use num_dual::{Dual2_64, Dual64};

use crate::objective::Curvature;
use crate::{Error, Objective, UserError};
pub(crate) use batch::{Batch, Values};
pub use relation::Relation;
use tape::{Sweep, Tape};

/// The names of the functions that a formula may call. `log` and `ln` are both the natural logarithm.
pub fn functions() -> Vec<&'static str> {
    function::UNARY.iter().map(|(name, _)| *name).chain(parser::BINARY).collect()
}

/// A function of named variables. As an [`Objective`] it has exact first, second and third derivatives.
#[derive(Clone, Debug)]
pub struct Formula {
    text: String,
    variables: Vec<String>,
    tape: Tape,
    first: Sweep<f64>,
    second: Sweep<Dual64>,
    third: Sweep<Dual2_64>,
}

impl Formula {
    /// Reads a formula whose variables are those named, in that order. A variable may be called `e` or `pi`.
    ///
    /// An error's text ends with two lines: the formula, and a caret under the fault.
    pub fn new(text: &str, variables: &[impl AsRef<str>]) -> Result<Self, Error> {
        Self::read(text, Some(variables.iter().map(|name| name.as_ref().to_owned()).collect()))
    }

    /// Reads a formula whose variables are the names in it, in order of first appearance.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::read(text, None)
    }

    fn read(text: &str, variables: Option<Vec<String>>) -> Result<Self, Error> {
        let (tape, variables) = parser::parse(text, variables)?;
        let (first, second, third) = Default::default();
        Ok(Self { text: text.to_owned(), variables, tape, first, second, third })
    }

    /// The formula as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The names of the coordinates of x.
    pub fn variables(&self) -> &[String] {
        &self.variables
    }

    /// The same function, whose variables go by other names in messages. These need not be names that it could read.
    pub fn renamed(self, variables: Vec<String>) -> Result<Self, Error> {
        let n = self.variables.len();
        crate::error::require!(variables.len() == n, "the formula has {n} variables, not {}", variables.len());
        Ok(Self { variables, ..self })
    }

    /// The variables that were named but do not appear.
    pub fn unused(&self) -> Vec<&str> {
        self.variables.iter().zip(self.tape.used()).filter(|(_, used)| !used).map(|(name, _)| name.as_str()).collect()
    }

    /// f(x); NaN outside the domain of f, or if `x` does not have one entry for each variable.
    pub fn value(&mut self, x: &[f64]) -> f64 {
        self.eval(x, None).unwrap_or(f64::NAN)
    }

    pub(crate) fn is_quadratic(&self) -> bool {
        self.tape.degree(0..self.variables.len()) <= 2.0
    }

    pub(crate) fn is_linear_in(&self, variables: impl Iterator<Item = usize>) -> bool {
        self.tape.degree(variables) <= 1.0
    }

    /// The scratch for evaluating it on many rows, with variables of these kinds.
    pub(crate) fn batch(&self, variables: &[Values]) -> Batch<'_> {
        Batch::new(&self.tape, variables)
    }

    fn check_length(&self, x: &[f64]) -> Result<(), UserError> {
        let (n, given) = (self.variables.len(), x.len());
        if n == given {
            Ok(())
        } else {
            Err(format!("the formula has {n} variables, but x has {given} entries").into())
        }
    }

    /// The Hessian's product with the vector whose entries are `direction(i)`.
    fn multiply(&mut self, x: &[f64], direction: impl Fn(usize) -> f64, out: &mut [f64]) {
        self.second.forward(&self.tape, |i| Dual64::new(x[i], direction(i)));
        out.iter_mut().zip(self.second.reverse(&self.tape)).for_each(|(out, slope)| *out = slope.eps);
    }
}

impl Objective for Formula {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        self.check_length(x)?;
        let value = self.first.forward(&self.tape, |i| x[i]);
        if let Some(grad) = grad {
            grad.copy_from_slice(self.first.reverse(&self.tape));
        }
        Ok(value)
    }

    fn curvature(&mut self) -> Option<&mut dyn Curvature> {
        Some(self)
    }
}

impl Curvature for Formula {
    fn has_hessian(&self) -> bool {
        true
    }

    fn hessian(&mut self, x: &[f64], hessian: &mut [f64]) -> Result<bool, UserError> {
        self.check_length(x)?;
        for (j, row) in hessian.chunks_mut(x.len().max(1)).enumerate() {
            self.multiply(x, |i| f64::from(i == j), row);
        }
        Ok(true)
    }

    fn product(&mut self, x: &[f64], v: &[f64], out: &mut [f64]) -> Result<bool, UserError> {
        self.check_length(x)?;
        self.multiply(x, |i| v[i], out);
        Ok(true)
    }

    fn third(&mut self, x: &[f64], v: &[f64], out: &mut [f64]) -> Result<bool, UserError> {
        self.check_length(x)?;
        self.third.forward(&self.tape, |i| Dual2_64::new(x[i], v[i], 0.0));
        out.iter_mut().zip(self.third.reverse(&self.tape)).for_each(|(out, slope)| *out = slope.v2);
        Ok(true)
    }
}

/// A function of the time `t`, such as a schedule's α, β or γ.
///
/// ```
/// let beta = cycloid::formula::TimeFormula::new("2*log(t)")?;
/// assert_eq!(beta.value_and_rate(1.0), (0.0, 2.0));
/// # Ok::<(), cycloid::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TimeFormula {
    text: String,
    tape: Tape,
}

impl TimeFormula {
    /// Reads a formula whose only variable is `t`.
    pub fn new(text: &str) -> Result<Self, Error> {
        Ok(Self { text: text.to_owned(), tape: parser::parse(text, Some(vec!["t".into()]))?.0 })
    }

    /// The formula as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The value at `t`, and its derivative.
    pub fn value_and_rate(&self, t: f64) -> (f64, f64) {
        let [value, rate, _] = self.derivatives(t);
        (value, rate)
    }

    /// The value at `t`, and its first two derivatives.
    pub fn derivatives(&self, t: f64) -> [f64; 3] {
        // Schedules are shared and immutable, so the scratch cannot be a field.
        thread_local!(static SWEEP: RefCell<Sweep<Dual2_64>> = RefCell::default());
        let jet = SWEEP.with_borrow_mut(|sweep| sweep.forward(&self.tape, |_| Dual2_64::new(t, 1.0, 0.0)));
        [jet.re, jet.v1, jet.v2]
    }
}
