//! The function to minimise, and the further things that it may offer a method.

pub(crate) mod model;
pub(crate) mod nonnegative;
mod squares;
mod structure;

pub use nonnegative::{Costs, Homogeneous};
pub use structure::Structure;

use crate::least_squares::{Residuals, SumOfSquares};
use crate::{Reason, UserError};

/// A smooth function f. Only [`eval`](Self::eval) is required.
pub trait Objective {
    /// f(x), and ∇f(x) when asked for. +∞ or NaN says "step back"; `Err` ends the solve.
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError>;

    /// If false, `eval` is never asked for a gradient and finite differences take its place.
    fn has_gradient(&self) -> bool {
        true
    }

    /// Second and third derivatives, if there are any.
    fn curvature(&mut self) -> Option<&mut dyn Curvature> {
        None
    }

    /// Told the points at which finite differences are about to call [`eval`](Self::eval), so that it may work on them
    /// in parallel.
    fn expect(&mut self, _points: &mut dyn Iterator<Item = Vec<f64>>) -> Result<(), UserError> {
        Ok(())
    }

    /// f as a sum of squares, which `auto` minimises in the geometry of JᵀJ.
    fn squares(&mut self) -> Option<&mut SumOfSquares<dyn Residuals + '_>> {
        None
    }

    /// Whether f is known to be convex, which spares the search for negative curvature.
    fn is_convex(&self) -> bool {
        false
    }

    /// Whether [`lower_bound`](Self::lower_bound) is offered, and at what price. If it is, only the gap can end
    /// a run in success.
    fn certificate(&self) -> Certificate {
        Certificate::None
    }

    /// A proven lower bound on the optimal value, from a point, the objective there (both with the l1 term) and
    /// the gradient of the smooth part. The driver keeps the greatest seen.
    fn lower_bound(&mut self, _x: &[f64], _fun: f64, _grad: &[f64]) -> Result<Option<Bound>, UserError> {
        Ok(None)
    }

    /// A test of the objective's own, made after every iteration and once more when the run ends. A [`Verdict`] ends
    /// the run, or at its end replaces the driver's.
    fn review(&mut self, _run: &Review) -> Result<Option<Verdict>, UserError> {
        Ok(None)
    }

    /// The work done so far outside `eval`, as in `lower_bound` and `review`. It is added to the run's counts.
    fn extra_work(&self) -> crate::Counts {
        crate::Counts::default()
    }

    /// The form of f, if `auto` has a special method for it. The answer must be of the same kind throughout a run.
    fn structure(&mut self) -> Option<Structure<'_>> {
        None
    }
}

macro_rules! forward_objective {
    ($($pointer:ty),*) => {$(
        impl<T: Objective + ?Sized> Objective for $pointer {
            fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
                (**self).eval(x, grad)
            }
            fn has_gradient(&self) -> bool {
                (**self).has_gradient()
            }
            fn curvature(&mut self) -> Option<&mut dyn Curvature> {
                (**self).curvature()
            }
            fn expect(&mut self, points: &mut dyn Iterator<Item = Vec<f64>>) -> Result<(), UserError> {
                (**self).expect(points)
            }
            fn squares(&mut self) -> Option<&mut SumOfSquares<dyn Residuals + '_>> {
                (**self).squares()
            }
            fn is_convex(&self) -> bool {
                (**self).is_convex()
            }
            fn certificate(&self) -> Certificate {
                (**self).certificate()
            }
            fn lower_bound(&mut self, x: &[f64], fun: f64, grad: &[f64]) -> Result<Option<Bound>, UserError> {
                (**self).lower_bound(x, fun, grad)
            }
            fn review(&mut self, run: &Review) -> Result<Option<Verdict>, UserError> {
                (**self).review(run)
            }
            fn extra_work(&self) -> crate::Counts {
                (**self).extra_work()
            }
            fn structure(&mut self) -> Option<Structure<'_>> {
                (**self).structure()
            }
        }
    )*};
}
forward_objective!(&mut T, Box<T>);

/// Higher derivatives of an [`Objective`]. Each function returns `Ok(false)` if it is not offered, and is then
/// replaced by the others or by differences of gradients.
pub trait Curvature {
    /// Whether [`hessian`](Self::hessian) is offered.
    fn has_hessian(&self) -> bool {
        false
    }

    /// ∇²f(x), as its full n × n entries.
    fn hessian(&mut self, _x: &[f64], _hessian: &mut [f64]) -> Result<bool, UserError> {
        Ok(false)
    }

    /// ∇²f(x) with both triangles, if it is at hand as a sparse matrix.
    fn sparse_hessian(&mut self, _x: &[f64]) -> Result<Option<crate::sparse::SparseMatrix>, UserError> {
        Ok(None)
    }

    /// ∇²f(x)·v.
    fn product(&mut self, _x: &[f64], _v: &[f64], _out: &mut [f64]) -> Result<bool, UserError> {
        Ok(false)
    }

    /// The vector ∇³f(x)\[v, v\].
    fn third(&mut self, _x: &[f64], _v: &[f64], _out: &mut [f64]) -> Result<bool, UserError> {
        Ok(false)
    }
}

/// The price of an objective's lower bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Certificate {
    /// There is none.
    None,
    /// It is cheap beside a gradient, and is taken with every one.
    Cheap,
    /// It is taken now and then, and whenever the method expects to be done.
    Costly,
}

/// A lower bound on the optimal value, as computed: f* ≥ `value` − `rounding`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Bound {
    /// The computed bound.
    pub value: f64,
    /// What rounding may have added to it, or taken from the objective.
    pub rounding: f64,
    /// False if it rests on an assumption about the data. It can then end a run, but gives no gap.
    pub(crate) is_proven: bool,
}

impl Bound {
    /// The bound `value`, computed from terms whose magnitudes add up to about `magnitude`.
    pub fn new(value: f64, magnitude: f64) -> Self {
        /// Blocked sums of a few elementary functions stay within this many units in the last place.
        const ULPS: f64 = 16.0;
        Self { value, rounding: ULPS * f64::EPSILON * magnitude.abs().max(value.abs()), is_proven: true }
    }

    /// The proven bound on `fun` − f*.
    pub(crate) fn gap(self, fun: f64) -> f64 {
        (fun - self.value).max(0.0) + self.rounding
    }
}

/// The state of a run, for [`Objective::review`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Review<'a> {
    /// The iterations so far.
    pub k: usize,
    /// The iterate.
    pub x: &'a [f64],
    /// The objective there.
    pub fun: f64,
    /// True if the user set neither a tolerance nor a budget of iterations.
    pub default_stopping: bool,
    /// The reason with which the run is about to end, if it is.
    pub ending: Option<Reason>,
}

/// An objective's own reason to end a run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// The solution's reason.
    pub reason: Reason,
    /// The cause in words. When a run is [ending](Review::ending), an empty one keeps the driver's verdict and only adds
    /// the warning.
    pub message: String,
    /// An earlier iterate and its value, to be returned in place of the best one.
    pub choice: Option<(Vec<f64>, f64)>,
    /// Something to add to the solution's warnings.
    pub warning: Option<String>,
}

impl Verdict {
    /// Ends the run, with no choice of iterate and no warning.
    pub fn new(reason: Reason, message: String) -> Self {
        Self { reason, message, choice: None, warning: None }
    }
}

/// The objective whose value `f(x, grad)` returns, and whose gradient it writes.
pub fn from_fn(f: impl FnMut(&[f64], &mut [f64]) -> f64) -> impl Objective {
    struct WithGradient<F> {
        f: F,
        unused_grad: Vec<f64>,
    }

    impl<F: FnMut(&[f64], &mut [f64]) -> f64> Objective for WithGradient<F> {
        fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
            let grad = grad.unwrap_or_else(|| {
                self.unused_grad.resize(x.len(), 0.0);
                &mut self.unused_grad
            });
            Ok((self.f)(x, grad))
        }
    }

    WithGradient { f, unused_grad: Vec::new() }
}

/// The objective with the values `f(x)`, differentiated by finite differences that stay inside the domain.
pub fn from_values(f: impl FnMut(&[f64]) -> f64) -> impl Objective {
    struct ValuesOnly<F>(F);

    impl<F: FnMut(&[f64]) -> f64> Objective for ValuesOnly<F> {
        fn eval(&mut self, x: &[f64], _: Option<&mut [f64]>) -> Result<f64, UserError> {
            Ok((self.0)(x))
        }

        fn has_gradient(&self) -> bool {
            false
        }
    }

    ValuesOnly(f)
}
