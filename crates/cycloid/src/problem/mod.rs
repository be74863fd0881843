//! A method's only way to the objective, the domain, the geometry and the l1 term.
//!
//! Every call passes through here, so a method cannot miscount, overrun a budget, lose the best point or evaluate f
//! outside the domain.

mod budget;
mod constraints;
mod derivatives;
mod differences;
mod iterate;
mod mirror;
mod noise;
mod scales;
mod study;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

pub(crate) use budget::Budget;
pub(crate) use constraints::{Row, Stack, Standing};
use differences::Differences;
pub use iterate::{Iterate, Outlook};
pub use mirror::Mirrored;
use scales::Scales;
pub(crate) use scales::{Knowledge, Levels, magnitude, variation};

use crate::domain::Region;
use crate::error::require;
use crate::objective::{Bound, Certificate};
use crate::vector::{all_finite, sum_pairs, weighted_l1};
use crate::{Counts, Domain, Error, Geometry, Halt, Objective, Schedule};

/// The objective f + Σ l1ᵢ|xᵢ| on a domain with a geometry, as a method sees it.
pub struct Problem<'a> {
    objective: &'a mut dyn Objective,
    geometry: &'a mut dyn Geometry,
    /// The start, which also gives a first guess at the size of each variable.
    x0: Vec<f64>,
    pub(crate) region: Region,
    pub(crate) budget: Budget<'a>,
    /// Empty if there is no l1 term.
    pub(crate) l1: Vec<f64>,
    pub(crate) declared_convex: bool,
    pub(crate) geometry_chosen: bool,
    /// Whether the user set neither a tolerance nor a budget of iterations.
    pub(crate) default_stopping: bool,
    /// Whether the method moves by mirror steps, and so must stay where h is differentiable.
    pub(crate) stay_interior: bool,
    /// Whether a start on the boundary, such as an earlier answer, is left there if f is finite.
    pub(crate) keeps_zeros: bool,
    /// Whether the method takes the start's gradient itself, if it needs it.
    pub(crate) starts_without_gradient: bool,
    pub(crate) counts: Counts,
    /// The calls among `counts` that the method itself did not need.
    uncharged: Counts,
    pub(crate) schedule: Option<&'a dyn Schedule>,
    notes: Option<Box<study::Notes>>,
    pub(crate) constraints: Stack<'a>,
    /// How the method's point stands with the constraints, if there are any.
    pub(crate) standing: Option<Standing>,
    pub(crate) best: Best,
    pub(crate) bound: Option<Bound>,
    /// The relative accuracy that counts as success.
    pub(crate) tol: f64,
    /// The decrease that the stopping test would now overlook: a guide to the accuracy that inner solves need.
    pub(crate) accuracy: f64,
    /// The least curvature that the method has found at its point.
    pub(crate) least_curvature: Option<f64>,
    pub(crate) warnings: Vec<String>,
    pub(crate) rng: Xoshiro256PlusPlus,
    pub(crate) scales: Scales,
    differences: Option<Differences>,
    /// The last Hessian that was taken for its products, and where.
    kept_hessian: Option<(Vec<f64>, crate::sparse::SparseMatrix)>,
    probe: Vec<f64>,
}

/// The lowest point evaluated so far.
pub(crate) struct Best {
    pub x: Vec<f64>,
    pub fun: f64,
    /// Under constraints a lower point need not be better, and `Problem::offer_constrained` chooses.
    pub standing: Option<Standing>,
}

impl Best {
    pub(crate) fn offer(&mut self, x: &[f64], fun: f64) {
        if fun < self.fun && fun.is_finite() && self.standing.is_none() {
            self.fun = fun;
            self.x.copy_from_slice(x);
        }
    }
}

impl<'a> Problem<'a> {
    /// The problem on the geometry's domain, with no l1 term and no budget. Fails if `x0` is outside the domain.
    pub(crate) fn new(
        objective: &'a mut dyn Objective,
        geometry: &'a mut dyn Geometry,
        mut x0: Vec<f64>,
    ) -> Result<Self, Error> {
        require!(!x0.is_empty(), "the start is empty; there must be at least one variable");
        crate::geometry::check_dimension(geometry, x0.len())?;
        let mut region = Region::new(geometry.domain(), x0.len());
        region.admit(&mut x0)?;
        Ok(Self {
            differences: (!objective.has_gradient()).then(Differences::default),
            scales: Scales::default(),
            kept_hessian: None,
            objective,
            geometry,
            region,
            budget: Budget::unlimited(),
            l1: Vec::new(),
            declared_convex: false,
            geometry_chosen: false,
            default_stopping: false,
            stay_interior: true,
            keeps_zeros: false,
            starts_without_gradient: false,
            counts: Counts::default(),
            uncharged: Counts::default(),
            schedule: None,
            notes: None,
            constraints: Stack::default(),
            standing: None,
            best: Best { x: x0.clone(), fun: f64::INFINITY, standing: None },
            bound: None,
            tol: 0.0,
            accuracy: 0.0,
            least_curvature: None,
            warnings: Vec::new(),
            rng: Xoshiro256PlusPlus::seed_from_u64(0),
            probe: Vec::new(),
            x0,
        })
    }

    /// The number of variables.
    pub fn dimension(&self) -> usize {
        self.x0.len()
    }

    /// Where x lives.
    pub fn domain(&self) -> &Domain {
        self.geometry.domain()
    }

    /// The function h.
    pub fn geometry(&mut self) -> &mut dyn Geometry {
        self.geometry
    }

    /// The weight of each |xᵢ| in the objective; empty if there is no such term.
    pub fn l1(&self) -> &[f64] {
        &self.l1
    }

    /// Σ l1ᵢ|xᵢ|.
    pub fn penalty(&self, x: &[f64]) -> f64 {
        weighted_l1(&self.l1, x)
    }

    /// The objective with its l1 term. It is +∞, unevaluated, outside the domain, and also stands for NaN.
    pub fn value(&mut self, x: &[f64]) -> Result<f64, Halt> {
        Ok(self.smooth(x, None)? + self.penalty(x))
    }

    /// [`value`](Self::value), and the gradient of the smooth part. The value is +∞ if the gradient is not finite.
    pub fn value_and_gradient(&mut self, x: &[f64], grad: &mut [f64]) -> Result<f64, Halt> {
        let smooth = self.smooth(x, self.has_exact_gradient().then_some(&mut *grad))?;
        self.finish_gradient(x, smooth, grad)
    }

    /// The same where the value `fun` is known, which finite differences need not take again.
    pub(crate) fn gradient_after_value(&mut self, x: &[f64], fun: f64, grad: &mut [f64]) -> Result<f64, Halt> {
        if self.has_exact_gradient() || !self.l1.is_empty() {
            return self.value_and_gradient(x, grad);
        }
        self.finish_gradient(x, fun, grad)
    }

    fn finish_gradient(&mut self, x: &[f64], smooth: f64, grad: &mut [f64]) -> Result<f64, Halt> {
        if !smooth.is_finite() {
            return Ok(smooth);
        }
        self.take_differences(x, smooth, grad)?;
        if !all_finite(grad) {
            return Ok(f64::INFINITY);
        }
        self.region.symmetrise(grad);
        let fun = smooth + self.penalty(x);
        if self.certificate() == Certificate::Cheap {
            self.certify(x, fun, grad)?;
        }
        Ok(fun)
    }

    /// Ends the run if time is up or the user has interrupted it. Long work without evaluations calls this.
    pub fn poll(&mut self) -> Result<(), Halt> {
        self.budget.poll()
    }

    /// One counted call of f.
    fn smooth(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, Halt> {
        if !self.contains(x)? {
            return Ok(f64::INFINITY);
        }
        self.admit_call()?;
        self.counts.nfev += 1;
        self.counts.njev += usize::from(grad.is_some());
        let smooth = self.objective.eval(x, grad)?;
        self.best.offer(x, smooth + self.penalty(x));
        if self.scales.first_value.is_none() && smooth.is_finite() {
            self.scales.first_value = Some(self.best.fun);
        }
        Ok(if smooth.is_nan() { f64::INFINITY } else { smooth })
    }

    /// Ends the run unless the budgets allow one more call of f.
    pub(crate) fn admit_call(&mut self) -> Result<(), Halt> {
        self.budget.admit(self.total_counts().nfev)
    }

    /// Whether f may be called at x.
    pub fn contains(&mut self, x: &[f64]) -> Result<bool, Halt> {
        Ok(self.region.contains(x) && (!self.stay_interior || self.geometry.contains(x)?))
    }

    /// Lets f be called on the boundary of the domain, for a method that projects onto it.
    pub fn allow_boundary(&mut self) {
        self.stay_interior = false;
    }

    /// Whether the iterates can land on the boundary of the domain, rather than only tend to it.
    pub(crate) fn reaches_boundary(&self) -> bool {
        !self.stay_interior || self.geometry.is_quadratic()
    }

    pub(crate) fn x0(&self) -> &[f64] {
        &self.x0
    }

    /// For its structure. Work done through it is counted by [`Objective::extra_work`].
    pub(crate) fn objective(&mut self) -> &mut dyn Objective {
        self.objective
    }

    pub(crate) fn total_counts(&self) -> Counts {
        self.counts + self.objective.extra_work()
    }

    /// Whether f is known or declared to be convex.
    pub fn is_convex(&self) -> bool {
        (self.declared_convex || self.objective.is_convex()) && !self.domain().is_curved()
    }

    /// Whether the gradient is the objective's own, and not a difference.
    pub fn has_exact_gradient(&self) -> bool {
        self.objective.has_gradient()
    }

    /// Whether the user, and not the domain or the model, named the geometry.
    pub(crate) fn geometry_is_chosen(&self) -> bool {
        self.geometry_chosen
    }

    /// The objective's own certificate, or else the linearisation of a convex f over a bounded domain.
    pub(crate) fn certificate(&self) -> Certificate {
        match self.objective.certificate() {
            // Constraints raise the optimum that it would bound.
            _ if self.is_constrained() => Certificate::None,
            Certificate::None if self.linearisation_bounds() => Certificate::Cheap,
            own => own,
        }
    }

    fn linearisation_bounds(&self) -> bool {
        self.declared_convex && self.has_exact_gradient() && self.l1.is_empty() && self.domain().is_bounded()
    }

    /// Takes the lower bound that a point and its gradient give.
    pub(crate) fn certify(&mut self, x: &[f64], fun: f64, grad: &[f64]) -> Result<(), Halt> {
        let bound = if self.objective.certificate() == Certificate::None {
            let magnitude = fun.abs() + sum_pairs(grad, x, |g, x| (g * x).abs());
            Some(Bound::new(fun - self.linear_gain(x, grad), magnitude))
        } else {
            self.objective.lower_bound(x, fun, grad)?
        };
        if let Some(bound) = bound {
            self.raise_bound(bound);
        }
        Ok(())
    }

    /// Keeps the greater of this proven bound and the one before.
    pub(crate) fn raise_bound(&mut self, bound: Bound) {
        let proven = |bound: Bound| bound.value - bound.rounding;
        if proven(bound).is_finite() && self.bound.is_none_or(|old| proven(bound) > proven(old)) {
            self.bound = Some(bound);
        }
    }

    /// The proven bound on `fun` − f*, if there is one yet.
    pub(crate) fn gap(&self, fun: f64) -> Option<f64> {
        self.bound.filter(|bound| bound.is_proven).map(|bound| bound.gap(fun))
    }

    /// See [`Region::linear_gain`].
    pub(crate) fn linear_gain(&mut self, x: &[f64], grad: &[f64]) -> f64 {
        self.region.linear_gain(x, &self.x0, grad)
    }

    /// Entry i of the shortest subgradient of the objective over a rectangular domain: 0 if xᵢ cannot usefully move.
    #[inline]
    pub(crate) fn steepest(&self, domain: &Domain, i: usize, x: f64, grad: f64) -> f64 {
        let l1 = self.l1.get(i).copied().unwrap_or(0.0);
        let slope = if x == 0.0 { crate::vector::soft_threshold(grad, l1) } else { grad + l1.copysign(x) };
        let (lower, upper) = domain.bounds(i);
        if (x <= lower && slope > 0.0) || (x >= upper && slope < 0.0) { 0.0 } else { slope }
    }

    /// Whether h is ½‖x‖², or was not the user's choice and so may be taken to be.
    pub(crate) fn allows_euclidean(&self) -> bool {
        !self.geometry_chosen || self.geometry.is_euclidean()
    }

    /// Refuses, before the first step, a problem on which a Euclidean `method` is not defined.
    pub fn require_euclidean(&self, method: &str) -> Result<(), Error> {
        self.require_unconstrained(method)?;
        let name = self.geometry.name();
        require!(
            self.allows_euclidean(),
            "{method} needs the geometry euclidean, not {name}; use nesterov or symplectic"
        );
        Ok(())
    }

    /// Refuses, before the first step, a problem with constraints or an l1 term.
    pub fn require_unconstrained(&self, method: &str) -> Result<(), Error> {
        let (domain, remedy) = (self.domain().name(), "use auto, gradient or nesterov");
        require!(*self.domain() == Domain::Reals, "{method} needs the domain reals, not {domain}; {remedy}");
        require!(self.l1.is_empty(), "{method} needs a smooth objective, without l1; {remedy}");
        Ok(())
    }
}
