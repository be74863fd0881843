//! A problem's general constraints as one list of rows, and the best point under them.

use std::ops::Range;

use super::{Iterate, Problem};
use crate::error::require;
use crate::sparse::SparseMatrix;
use crate::vector::all_finite;
use crate::{Constraints, Error, Halt};

/// A dense Jacobian is not asked for if it has more entries than this (1 GiB).
const MOST_DENSE_ENTRIES: usize = 1 << 27;
/// A Hessian that is not sparse is used only through its products beyond this many variables.
const MOST_DENSE_ORDER: usize = 2000;
/// The violation that counts as none until a method has measured the rows.
const FIRST_TOLERANCE: f64 = 1e-8;

struct Block<'a> {
    source: Box<dyn Constraints + 'a>,
    rows: Range<usize>,
}

/// One constraint, lower ≤ cᵢ(x) ≤ upper.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub lower: f64,
    pub upper: f64,
    pub is_linear: bool,
    /// Whether f may be called only where it holds.
    pub is_kept: bool,
    /// A point that violates it by no more than this is feasible, when the best point is chosen.
    pub tolerance: f64,
    /// How far a method has moved both bounds outwards, within the accuracy asked for.
    pub slack: f64,
}

impl Row {
    /// The distance of a value from the bounds; +∞ for NaN.
    pub fn distance(&self, value: f64) -> f64 {
        if value.is_finite() { (self.lower - value).max(value - self.upper).max(0.0) } else { f64::INFINITY }
    }

    /// The part of that distance which the slack does not cover.
    pub fn violation(&self, value: f64) -> f64 {
        (self.distance(value) - self.slack).max(0.0)
    }
}

/// How a point stands with the constraints.
#[derive(Clone, Default)]
pub(crate) struct Standing {
    pub violation: f64,
    pub is_feasible: bool,
    /// The last estimate of the λ for which f + Σ λᵢcᵢ is stationary.
    pub multipliers: Vec<f64>,
}

/// All the constraints, one after another.
#[derive(Default)]
pub(crate) struct Stack<'a> {
    blocks: Vec<Block<'a>>,
    pub rows: Vec<Row>,
    /// The last point at which they were evaluated, and their values.
    last: (Vec<f64>, Vec<f64>),
}

/// The rows of the Jacobian that the constraints give. The others are empty.
pub(crate) struct GivenJacobian {
    pub matrix: SparseMatrix,
    pub missing: Vec<usize>,
}

/// Σ λᵢ∇²cᵢ over the constraints that give it, and the nonlinear rows that do not.
pub(crate) struct GivenHessian {
    pub matrix: Option<SparseMatrix>,
    pub missing: Vec<usize>,
}

impl<'a> Stack<'a> {
    pub fn new(sources: Vec<Box<dyn Constraints + 'a>>, n: usize) -> Result<Self, Error> {
        let mut stack = Self::default();
        for source in sources {
            let ((lower, upper), first) = (source.bounds(), stack.rows.len());
            let m = lower.len();
            require!(m == upper.len(), "constraint {first} has {m} lower bounds but {} upper ones", upper.len());
            if let Some(matrix) = source.matrix() {
                check_shape(matrix, (m, n), "matrix", first)?;
                require!(all_finite(matrix.values()), "the matrix of constraint {first} is not finite");
            }
            for (at, (lower, upper)) in lower.into_iter().zip(upper).enumerate() {
                require!(
                    lower <= upper && lower < f64::INFINITY && upper > f64::NEG_INFINITY,
                    "constraint {} cannot be at least {lower} and at most {upper}",
                    first + at
                );
                let (is_linear, is_kept) = (source.matrix().is_some(), lower < upper && source.keeps_feasible(at));
                stack.rows.push(Row { lower, upper, is_linear, is_kept, tolerance: FIRST_TOLERANCE, slack: 0.0 });
            }
            stack.blocks.push(Block { source, rows: first..first + m });
        }
        Ok(stack)
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn is_linear(&self) -> bool {
        self.blocks.iter().all(|block| block.source.matrix().is_some())
    }

    /// c(x).
    pub fn values(&mut self, x: &[f64]) -> Result<Vec<f64>, Halt> {
        if self.last.0 != x {
            let mut values = vec![0.0; self.rows.len()];
            self.update(x, &mut values, |_| true)?;
            self.last = (x.to_vec(), values);
        }
        Ok(self.last.1.clone())
    }

    /// Evaluates the constraints that have a wanted row, and leaves the other values as they are.
    pub fn update(&mut self, x: &[f64], values: &mut [f64], is_wanted: impl Fn(usize) -> bool) -> Result<(), Halt> {
        for Block { source, rows } in self.blocks.iter_mut().filter(|block| block.rows.clone().any(&is_wanted)) {
            match source.matrix() {
                Some(matrix) => matrix.multiply(x, &mut values[rows.clone()]),
                None => source.eval(x, &mut values[rows.clone()])?,
            }
        }
        Ok(())
    }

    /// Whether f may be called where the constraints have these values.
    pub fn admits(&self, values: &[f64]) -> bool {
        self.rows.iter().zip(values).all(|(row, &value)| !row.is_kept || row.violation(value) == 0.0)
    }

    pub fn jacobian(&mut self, x: &[f64]) -> Result<GivenJacobian, Halt> {
        let mut given = GivenJacobian { matrix: SparseMatrix::zeros(0, x.len()), missing: Vec::new() };
        for block in &mut self.blocks {
            let mut append = |part: &SparseMatrix| (0..part.rows()).for_each(|i| given.matrix.push_row(part.row(i)));
            if let Some(matrix) = block.source.matrix() {
                append(matrix);
            } else if let Some(matrix) = block.jacobian(x)? {
                append(&matrix);
            } else {
                append(&SparseMatrix::zeros(block.rows.len(), x.len()));
                given.missing.extend(block.rows.clone());
            }
        }
        Ok(given)
    }

    pub fn hessian(&mut self, x: &[f64], multipliers: &[f64]) -> Result<GivenHessian, Halt> {
        let mut given = GivenHessian { matrix: None, missing: Vec::new() };
        for Block { source, rows } in self.blocks.iter_mut().filter(|block| block.source.matrix().is_none()) {
            let Some(term) = source.hessian(x, &multipliers[rows.clone()])? else {
                given.missing.extend(rows.clone());
                continue;
            };
            check_shape(&term, (x.len(), x.len()), "Hessian", rows.start)?;
            given.matrix = Some(given.matrix.map(|sum| sum.plus(1.0, &term)).unwrap_or(term));
        }
        Ok(given)
    }

    pub fn standing(&self, values: &[f64], multipliers: &[f64]) -> Standing {
        let mut standing = Standing { violation: 0.0, is_feasible: true, multipliers: multipliers.to_vec() };
        for (row, &value) in self.rows.iter().zip(values) {
            standing.violation = standing.violation.max(row.distance(value));
            standing.is_feasible &= row.violation(value) <= row.tolerance;
        }
        standing
    }
}

impl Block<'_> {
    /// The Jacobian, from whichever form is offered.
    fn jacobian(&mut self, x: &[f64]) -> Result<Option<SparseMatrix>, Halt> {
        let (m, n) = (self.rows.len(), x.len());
        if let Some(matrix) = self.source.sparse_jacobian(x)? {
            check_shape(&matrix, (m, n), "Jacobian", self.rows.start)?;
            return Ok(Some(matrix));
        }
        if m.saturating_mul(n) <= MOST_DENSE_ENTRIES {
            let mut dense = vec![0.0; m * n];
            if self.source.jacobian(x, &mut dense)? {
                return Ok(Some(SparseMatrix::from_dense(n, &dense)));
            }
        }
        let (mut matrix, mut weights) = (SparseMatrix::zeros(0, n), vec![0.0; m]);
        for i in 0..m {
            let mut grad = vec![0.0; n];
            weights[i] = 1.0;
            if !self.source.add_gradient(x, &weights, &mut grad)? {
                return Ok(None);
            }
            weights[i] = 0.0;
            matrix.push_row(grad.into_iter().enumerate().filter(|&(_, slope)| slope != 0.0));
        }
        Ok(Some(matrix))
    }
}

fn check_shape(matrix: &SparseMatrix, needed: (usize, usize), kind: &str, row: usize) -> Result<(), Error> {
    let shape = (matrix.rows(), matrix.columns());
    require!(shape == needed, "the {kind} of constraint {row} has the shape {shape:?}, but {needed:?} is needed");
    Ok(())
}

impl<'a> Problem<'a> {
    pub(crate) fn is_constrained(&self) -> bool {
        !self.constraints.is_empty()
    }

    pub(crate) fn constrain(&mut self, constraints: Stack<'a>) {
        self.stay_interior &= constraints.is_empty();
        self.constraints = constraints;
    }

    /// Evaluates a point that the run starts or resumes from. Under constraints, differences are left to the method.
    pub(crate) fn begin_at(&mut self, now: &mut Iterate) -> Result<(), Halt> {
        if !self.is_constrained() {
            return if self.starts_without_gradient { now.evaluate(self) } else { now.differentiate(self) };
        }
        let values = self.constraints.values(&now.x)?;
        if let Some(i) = values.iter().position(|value| !value.is_finite()) {
            require!(false, "constraint {i} is not finite at the start; start where it is defined");
        }
        require!(
            self.constraints.admits(&values),
            "no point was found that satisfies the constraints with keep_feasible; check them, or start at one"
        );
        if self.has_exact_gradient() {
            now.differentiate(self)?
        } else {
            now.evaluate(self)?
        }
        self.stand_at(&now.x, now.fun, &values, &vec![0.0; values.len()]);
        Ok(())
    }

    pub(crate) fn violation(&self) -> Option<f64> {
        self.standing.as_ref().map(|standing| standing.violation)
    }

    /// With the user's sign, for which f − Σ λᵢcᵢ is stationary.
    pub(crate) fn multipliers(&self) -> Vec<f64> {
        self.standing.iter().flat_map(|standing| &standing.multipliers).map(|multiplier| 0.0 - multiplier).collect()
    }

    pub(crate) fn has_seen_feasible(&self) -> bool {
        self.best.standing.as_ref().is_some_and(|standing| standing.is_feasible)
    }

    /// Records the method's present point, for the callback and the result.
    pub(crate) fn stand_at(&mut self, x: &[f64], fun: f64, values: &[f64], multipliers: &[f64]) {
        self.offer_constrained(x, fun, values, multipliers);
        self.standing = Some(self.constraints.standing(values, multipliers));
    }

    /// The best point is the lowest feasible one or, until there is one, the nearest to being feasible.
    pub(crate) fn offer_constrained(&mut self, x: &[f64], fun: f64, values: &[f64], multipliers: &[f64]) {
        let standing = self.constraints.standing(values, multipliers);
        let rank = |standing: &Standing, fun| (if standing.is_feasible { 0.0 } else { standing.violation }, fun);
        let best = &mut self.best;
        let is_better = best.standing.as_ref().is_none_or(|old| rank(&standing, fun) < rank(old, best.fun));
        if fun.is_finite() && (is_better || best.x == x) {
            best.x.copy_from_slice(x);
            (best.fun, best.standing) = (fun, Some(standing));
        }
    }

    /// The Hessian of f, if it is given as a matrix.
    pub(crate) fn given_hessian(&mut self, x: &[f64]) -> Result<Option<SparseMatrix>, Halt> {
        if !self.has_hessian() {
            return Ok(None);
        }
        if let Some(matrix) = self.sparse_hessian(x)? {
            return Ok(Some(matrix));
        }
        if x.len() > MOST_DENSE_ORDER {
            return Ok(None);
        }
        let mut dense = vec![0.0; x.len() * x.len()];
        self.hessian(x, &mut dense)?;
        Ok(Some(SparseMatrix::from_dense(x.len(), &dense)))
    }
}
