//! Sums of squares f(x) = ½ Σ c²ρ(rᵢ(x)²/c²), with a robust loss ρ of scale c, and the errors of their minimisers.
//!
//! [`SumOfSquares`] is an [`Objective`](crate::Objective) that offers its residuals. On the reals or in a box, `auto`
//! then works in the geometry of JᵀJ.
//!
//! ```
//! use cycloid::least_squares::{Noise, SumOfSquares, from_fn};
//!
//! let data: [(f64, f64); 5] = [(0.0, 5.1), (1.0, 3.0), (2.0, 1.9), (3.0, 1.1), (4.0, 0.7)];
//! let mut decay = SumOfSquares::new(from_fn(|x, residuals| {
//!     residuals.extend(data.iter().map(|(t, y)| x[0] * (-x[1] * t).exp() - y));
//! }));
//! let fit = cycloid::minimize(&mut decay, &[1.0, 1.0]).run()?;
//! let errors = decay.covariance(&fit.x, Noise::Estimated)?.standard_errors();
//! assert!(fit.success() && (fit.x[1] - 0.5).abs() < 2.0 * errors[1]);
//! # Ok::<(), cycloid::Error>(())
//! ```

mod covariance;
mod differences;
mod jacobian;
mod loss;
mod metric;
mod normal;
mod pattern;
mod triangle;

use std::sync::Arc;

pub use covariance::{Covariance, Noise};
use differences::Differences;
pub use jacobian::{Jacobian, Products};
pub use loss::{LossFunction, RobustLoss};
pub(crate) use metric::{Metric, Poll, TRUSTED_CONDITION};
use pattern::Pattern;

use crate::error::require;
use crate::sparse::SparseMatrix;
use crate::vector::{all_finite, norm};
use crate::{Domain, Error, Halt, UserError};

/// A vector function r(x). Only [`eval`](Self::eval) is required.
pub trait Residuals {
    /// Appends r(x) to `residuals`, which is empty. An entry that is not finite says "step back".
    fn eval(&mut self, x: &[f64], residuals: &mut Vec<f64>) -> Result<(), UserError>;

    /// Writes ∂r/∂x over the last one. `Ok(false)` if it is not offered.
    fn jacobian(&mut self, _x: &[f64], _jacobian: &mut Jacobian) -> Result<bool, UserError> {
        Ok(false)
    }

    /// Appends the exact derivative of r along v. If this is not offered either, finite differences take its place.
    fn derivative(&mut self, _x: &[f64], _v: &[f64], _out: &mut Vec<f64>) -> Result<bool, UserError> {
        Ok(false)
    }

    /// What a message calls a variable.
    fn name(&self, variable: usize) -> String {
        format!("x[{variable}]")
    }

    /// Told the points at which finite differences are about to call [`eval`](Self::eval), so that it may work on them
    /// in parallel.
    fn expect(&mut self, _points: &mut dyn Iterator<Item = Vec<f64>>) -> Result<(), UserError> {
        Ok(())
    }
}

/// The residuals that `f(x, residuals)` appends, differentiated by finite differences that stay inside the bounds.
pub fn from_fn(f: impl FnMut(&[f64], &mut Vec<f64>)) -> impl Residuals {
    struct Closure<F>(F);

    impl<F: FnMut(&[f64], &mut Vec<f64>)> Residuals for Closure<F> {
        fn eval(&mut self, x: &[f64], residuals: &mut Vec<f64>) -> Result<(), UserError> {
            (self.0)(x, residuals);
            Ok(())
        }
    }

    Closure(f)
}

/// A point with its residuals and its value.
#[derive(Clone, Default)]
pub(crate) struct Point {
    /// Empty while the rest is being written.
    pub x: Vec<f64>,
    pub residuals: Vec<f64>,
    pub value: f64,
}

/// The residuals at a point, to first order.
#[derive(Clone, Default)]
pub struct Linearisation {
    pub(crate) point: Point,
    pub(crate) jacobian: Jacobian,
    pub(crate) weights: loss::Weights,
    pub(crate) grad: Vec<f64>,
    /// The length of each column of the Jacobian, with its rows weighted by √ρ′.
    pub(crate) norms: Vec<f64>,
    /// The relative error of each column.
    pub(crate) precision: Vec<f64>,
    /// The length of the error in the residuals, from rounding or as measured.
    pub(crate) noise: f64,
    is_complete: bool,
}

impl Linearisation {
    /// r(x).
    pub fn residuals(&self) -> &[f64] {
        &self.point.residuals
    }

    /// ∂r/∂x.
    pub fn jacobian(&self) -> &Jacobian {
        &self.jacobian
    }

    /// The gradient of the sum.
    pub fn gradient(&self) -> &[f64] {
        &self.grad
    }

    /// The second derivative of the sum in each residual. Empty for plain squares, where it is 1.
    pub fn curvatures(&self) -> &[f64] {
        &self.weights.curvatures
    }

    /// The length of the residuals, as the loss counts them.
    pub(crate) fn length(&self) -> f64 {
        (2.0 * self.point.value.abs()).sqrt()
    }

    /// The change in f that the noise of the residuals can cause.
    pub(crate) fn value_noise(&self) -> f64 {
        self.noise * (self.length() + self.noise)
    }
}

/// The objective ½ Σ c²ρ(rᵢ²/c²). In a solution's counts a Jacobian is one gradient, however it was found.
pub struct SumOfSquares<R: ?Sized> {
    loss: RobustLoss,
    scale: f64,
    differences: Differences,
    /// The point that was last evaluated.
    pub(crate) last: Point,
    /// Shared with the method for the length of a step.
    pub(crate) linear: Arc<Linearisation>,
    source: Source<R>,
}

/// The user's function, with its calls counted and its length checked.
struct Source<R: ?Sized> {
    calls: usize,
    rows: usize,
    function: R,
}

impl Source<dyn Residuals + '_> {
    fn eval(&mut self, x: &[f64], residuals: &mut Vec<f64>) -> Result<(), Halt> {
        residuals.clear();
        self.calls += 1;
        self.function.eval(x, residuals)?;
        if self.rows == 0 {
            require!(!residuals.is_empty(), "there are no residuals: the function returned an empty array");
            self.rows = residuals.len();
        }
        self.check_length(residuals)
    }

    fn check_length(&self, residuals: &[f64]) -> Result<(), Halt> {
        require!(
            residuals.len() == self.rows,
            "the number of residuals changed from {} to {}; it must be the same at every point, so return 0 for \
             those that are to be left out",
            self.rows,
            residuals.len()
        );
        Ok(())
    }
}

impl<R: Residuals> SumOfSquares<R> {
    /// Half the plain sum of squares.
    pub fn new(residuals: R) -> Self {
        Self::with_loss(residuals, RobustLoss::Linear, 1.0)
    }

    pub(crate) fn with_loss(residuals: R, loss: RobustLoss, scale: f64) -> Self {
        Self {
            loss,
            scale,
            differences: Differences::default(),
            last: Point::default(),
            linear: Arc::default(),
            source: Source { calls: 0, rows: 0, function: residuals },
        }
    }

    /// Gives less weight to residuals larger than `scale`.
    pub fn loss(self, loss: RobustLoss, scale: f64) -> Result<Self, Error> {
        RobustLoss::check_scale(scale)?;
        Ok(Self { loss, scale, last: Point::default(), linear: Arc::default(), ..self })
    }

    /// Declares the Jacobian zero where `pattern` stores nothing. Columns that share no row are then found together.
    pub fn sparsity(mut self, pattern: &SparseMatrix) -> Self {
        self.differences.pattern = Pattern::sparse(pattern);
        self
    }

    /// Makes finite differences central from the start, rather than only where the answer needs it.
    pub fn central_differences(mut self, central: bool) -> Self {
        self.differences.is_central = central;
        self
    }

    /// The step of each variable's differences, relative to its value. It is kept unless the solve stalls.
    pub fn difference_steps(mut self, steps: Vec<f64>) -> Self {
        self.differences.given_steps = steps;
        self
    }

    /// The calls of the residuals so far, finite differences included.
    pub fn calls(&self) -> usize {
        self.source.calls
    }

    /// The residuals and their derivatives at x. At the point that a solve returned they are usually at hand.
    pub fn linearisation(&mut self, x: &[f64]) -> Result<&Linearisation, Error> {
        let squares: &mut SumOfSquares<dyn Residuals> = self;
        squares.linearise(x).map_err(Halt::into_error)?;
        Ok(&self.linear)
    }

    /// The covariance of the minimiser x.
    pub fn covariance(&mut self, x: &[f64], noise: Noise) -> Result<Covariance, Error> {
        covariance::estimate(self, x, noise).map_err(Halt::into_error)
    }
}

impl SumOfSquares<dyn Residuals + '_> {
    /// Keeps finite differences within the bounds of this domain.
    pub(crate) fn confine(&mut self, domain: &Domain) {
        self.differences.domain.clone_from(domain);
    }

    /// f(x). The residuals are left in `last`.
    pub(crate) fn evaluate(&mut self, x: &[f64]) -> Result<f64, Halt> {
        if self.last.x == x {
            return Ok(self.last.value);
        }
        if self.linear.point.x == x {
            self.last.clone_from(&self.linear.point);
            return Ok(self.last.value);
        }
        let (last, is_first) = (&mut self.last, self.source.calls == 0);
        last.x.clear();
        self.source.eval(x, &mut last.residuals)?;
        let is_finite = all_finite(&last.residuals);
        if is_first && !is_finite {
            return Err(undefined_at_start(&last.residuals).into());
        }
        last.value = if is_finite { self.loss.total(self.scale, &last.residuals)? } else { f64::INFINITY };
        last.x.extend_from_slice(x);
        Ok(last.value)
    }

    /// Makes `linear` belong to x. Its gradient is NaN where f or the Jacobian is not finite.
    pub(crate) fn linearise(&mut self, x: &[f64]) -> Result<(), Halt> {
        if self.linear.is_complete && self.linear.point.x == x {
            return Ok(());
        }
        self.evaluate(x)?;
        let linear = Arc::make_mut(&mut self.linear);
        linear.is_complete = false;
        std::mem::swap(&mut linear.point, &mut self.last);
        linear.grad.resize(x.len(), 0.0);
        linear.grad.fill(f64::NAN);
        if !linear.point.value.is_finite() {
            return Ok(());
        }
        let residuals = &linear.point.residuals;
        linear.precision.clear();
        linear.precision.resize(x.len(), f64::EPSILON);
        if !self.source.function.jacobian(x, &mut linear.jacobian)? {
            self.differences.jacobian(&mut self.source, &linear.point, &mut linear.jacobian, &mut linear.precision)?;
        }
        let (shape, needed) = (linear.jacobian.shape(), (self.source.rows, x.len()));
        require!(shape == needed, "the Jacobian has the shape {shape:?}, but {needed:?} is needed");
        self.loss.weigh(self.scale, residuals, &mut linear.weights)?;
        linear.jacobian.transposed_product(linear.weights.pulls(residuals), &mut linear.grad)?;
        linear.norms.resize(x.len(), 0.0);
        linear.jacobian.column_norms(&linear.weights.slopes, &mut linear.norms)?;
        if !all_finite(&linear.norms) {
            linear.grad.fill(f64::NAN);
        }
        let terms: Vec<f64> = linear.norms.iter().zip(x).map(|(norm, x)| norm * x).collect();
        linear.noise = (f64::EPSILON * (norm(&terms) + linear.length())).max(self.differences.noise);
        linear.is_complete = true;
        Ok(())
    }

    /// Jᵀ times the loss's slopes at other residuals, with the Jacobian at hand.
    pub(crate) fn gradient_with(&mut self, residuals: &[f64], grad: &mut [f64]) -> Result<(), Halt> {
        let mut weights = loss::Weights::default();
        self.loss.weigh(self.scale, residuals, &mut weights)?;
        Ok(self.linear.jacobian.transposed_product(weights.pulls(residuals), grad)?)
    }

    pub(crate) fn name(&self, variable: usize) -> String {
        self.source.function.name(variable)
    }

    /// Whether the Jacobian comes from one-sided differences.
    pub(crate) fn is_rough(&self) -> bool {
        self.differences.is_rough()
    }

    /// Takes the Jacobian again, by central differences.
    pub(crate) fn sharpen(&mut self) -> Result<(), Halt> {
        self.differences.is_central = true;
        let linear = Arc::make_mut(&mut self.linear);
        linear.is_complete = false;
        let x = linear.point.x.clone();
        self.linearise(&x)
    }

    /// Takes differences again with each step fitted to the noise. False if there are none, or this was just done.
    pub(crate) fn refit_differences(&mut self) -> Result<bool, Halt> {
        let is_due = self.differences.ask_for_refit(self.linear.point.value);
        if is_due {
            self.sharpen()?;
        }
        Ok(is_due)
    }
}

fn undefined_at_start(residuals: &[f64]) -> Error {
    let mut undefined = residuals.iter().enumerate().filter(|(_, residual)| !residual.is_finite());
    let (first, value) = undefined.next().unwrap_or((0, &f64::NAN));
    Error::Input(format!(
        "{} of the {} residuals are not finite at the start, and the first is {value} at index {first}; look for NaN \
         in the data, or start where the model is defined",
        1 + undefined.count(),
        residuals.len()
    ))
}
