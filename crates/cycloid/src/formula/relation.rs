//! Constraints written as text, such as `x^2 + y^2 <= 25`, with exact derivatives.

use super::Formula;
use super::token::fault;
use crate::objective::Curvature;
use crate::sparse::SparseMatrix;
use crate::{Constraints, Error, Objective, UserError};

/// The spellings of each comparison, longest first, with the bounds that it puts on left − right.
const COMPARISONS: [(&str, (f64, f64)); 12] = {
    let (at_most, at_least, equal) = ((f64::NEG_INFINITY, 0.0), (0.0, f64::INFINITY), (0.0, 0.0));
    [
        ("<=", at_most),
        ("=<", at_most),
        (">=", at_least),
        ("=>", at_least),
        ("==", equal),
        ("≤", at_most),
        ("⩽", at_most),
        ("≥", at_least),
        ("⩾", at_least),
        ("<", at_most),
        (">", at_least),
        ("=", equal),
    ]
};

/// One constraint: two formulas and `<=`, `>=` or `=` between them, or a formula between two numbers.
///
/// Its function c is the side with variables if there is only one such, and otherwise left − right.
///
/// ```
/// use cycloid::formula::{Formula, Relation};
///
/// let (objective, disc) = (Formula::new("-3*x - 4*y", &["x", "y"])?, Relation::new("x^2 + y^2 <= 25", &["x", "y"])?);
/// let solution = cycloid::minimize(objective, &[0.0, 0.0]).constraints(disc).run()?;
/// assert!((solution.x[0] - 3.0).abs() < 1e-6 && (solution.multipliers[0] + 0.5).abs() < 1e-6);
/// # Ok::<(), cycloid::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Relation {
    function: Formula,
    bounds: (f64, f64),
    /// The gradient and the value at 0, if c is linear.
    linear: Option<(SparseMatrix, f64)>,
}

impl Relation {
    /// Reads a constraint on the variables that are named, in that order. `<` and `>` mean `<=` and `>=`.
    pub fn new(text: &str, variables: &[impl AsRef<str>]) -> Result<Self, Error> {
        let (mut sides, mut comparisons, mut start) = (Vec::new(), Vec::new(), 0);
        for (at, _) in text.char_indices() {
            if text[at..].starts_with("!=") || text[at..].starts_with('≠') {
                return Err(fault(text, at, "a constraint cannot exclude one value; use <=, >= or ="));
            }
            let found = COMPARISONS.iter().find(|(spelling, _)| at >= start && text[at..].starts_with(spelling));
            if let Some((spelling, bounds)) = found {
                sides.push((start, &text[start..at]));
                comparisons.push((at, *bounds));
                start = at + spelling.len();
            }
        }
        sides.push((start, &text[start..]));
        if let Some((at, _)) = sides.iter().find(|(_, side)| side.trim().is_empty()) {
            return Err(fault(text, *at, "a formula or a number is missing here"));
        }
        let sides =
            sides.iter().map(|(_, side)| Formula::new(side.trim(), variables)).collect::<Result<Vec<_>, _>>()?;
        let origin = vec![0.0; variables.len()];
        let number = |side: &Formula| (side.unused().len() == origin.len()).then(|| side.clone().value(&origin));
        let numbers: Vec<Option<f64>> = sides.iter().map(number).collect();
        if numbers.iter().flatten().any(|number| !number.is_finite()) {
            return Err(fault(text, 0, "a side of this constraint is not a finite number"));
        }
        let (mut function, bounds) = match (&numbers[..], &comparisons[..]) {
            (_, []) => return Err(fault(text, text.len(), "a constraint needs <=, >= or =, as in x + y <= 1")),
            ([Some(_), Some(_)], _) => return Err(fault(text, 0, "this constraint has no variable")),
            ([None, Some(b)], [(_, (low, high))]) => (sides[0].clone(), (b + low, b + high)),
            ([Some(a), None], [(_, (low, high))]) => (sides[1].clone(), (a - high, a - low)),
            (_, [(_, bounds)]) => {
                (Formula::new(&format!("({}) - ({})", sides[0].text, sides[1].text), variables)?, *bounds)
            }
            ([Some(a), None, Some(b)], [(_, first), (_, second)]) if first == second && first.0 < first.1 => {
                (sides[1].clone(), if first.1 == 0.0 { (*a, *b) } else { (*b, *a) })
            }
            (_, [_, (at, _), ..]) => {
                return Err(fault(
                    text,
                    *at,
                    "a chain must be a formula between two numbers, as in 1 <= x*y <= 2; split it",
                ));
            }
        };
        if bounds.0 > bounds.1 {
            return Err(fault(text, 0, "nothing lies between these two numbers"));
        }
        let mut grad = origin.clone();
        let offset = (function.tape.degree(0..origin.len()) <= 1.0)
            .then(|| function.eval(&origin, Some(&mut grad)))
            .transpose()?;
        let linear = offset.map(|offset| (SparseMatrix::from_dense(grad.len(), &grad), offset));
        Ok(Self { function, bounds, linear })
    }

    /// The function c.
    pub fn function(&self) -> &Formula {
        &self.function
    }

    /// The least and the greatest value that c may take.
    pub fn range(&self) -> (f64, f64) {
        self.bounds
    }

    /// A linear c is given to the solver without its constant.
    fn offset(&self) -> f64 {
        self.linear.as_ref().map_or(0.0, |(_, offset)| *offset)
    }
}

impl Constraints for Relation {
    fn bounds(&self) -> (Vec<f64>, Vec<f64>) {
        (vec![self.bounds.0 - self.offset()], vec![self.bounds.1 - self.offset()])
    }

    fn eval(&mut self, x: &[f64], values: &mut [f64]) -> Result<(), UserError> {
        values[0] = self.function.eval(x, None)? - self.offset();
        Ok(())
    }

    fn matrix(&self) -> Option<&SparseMatrix> {
        self.linear.as_ref().map(|(matrix, _)| matrix)
    }

    fn jacobian(&mut self, x: &[f64], rows: &mut [f64]) -> Result<bool, UserError> {
        self.function.eval(x, Some(rows)).map(|_| true)
    }

    fn hessian(&mut self, x: &[f64], weights: &[f64]) -> Result<Option<SparseMatrix>, UserError> {
        let (mut hessian, mut row) = (SparseMatrix::zeros(0, x.len()), vec![0.0; x.len()]);
        let mut along = row.clone();
        for (j, is_used) in self.function.tape.used().into_iter().enumerate() {
            let is_curved = is_used && weights[0] != 0.0;
            if is_curved {
                along[j] = weights[0];
                self.function.product(x, &along, &mut row)?;
                along[j] = 0.0;
            }
            hessian.push_row(row.iter().copied().enumerate().filter(|&(_, entry)| is_curved && entry != 0.0));
        }
        Ok(Some(hessian))
    }
}
