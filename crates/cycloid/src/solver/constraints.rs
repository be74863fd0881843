//! The setting of a solve under general constraints.

use super::{DEFAULT_TOL, Options, Setting};
use crate::constrained::{Multipliers, Sqp};
use crate::method::{Choice, erased};
use crate::problem::Stack;
use crate::sparse::SparseMatrix;
use crate::vector::squared_distance;
use crate::{Constraints, Domain, Error, Objective, Solution, UserError, geometry, objective};

/// A start that violates a kept row is moved inside it by this share of the violation or of the bound.
const INSIDE: f64 = 1e-6;

impl<'a> Setting<'a> {
    /// The same problem under constraints, with the method that meets them. `x0` becomes a start that it may use.
    pub(super) fn constrained(
        mut self,
        mut sources: Vec<Box<dyn Constraints + 'a>>,
        objective: &mut dyn Objective,
        x0: &mut Vec<f64>,
        options: &Options,
    ) -> Result<Self, Error> {
        let (n, domain) = (x0.len(), self.geometry.domain().clone());
        *x0 = self.admit(objective, std::mem::take(x0))?;
        enter_kept_rows(&mut sources, &domain, x0)?;
        let constraints = Stack::new(sources, n)?;
        if constraints.is_empty() {
            return Ok(self);
        }
        if matches!(self.choice, Choice::Auto) && !self.geometry_chosen && domain.is_rectangular() {
            let sqp = Sqp { gtol: options.gtol, central_differences: options.central_differences };
            return Ok(Self { choice: Choice::Named(erased(sqp)), constraints, ..self });
        }
        let outer = Self {
            geometry: geometry::default_on(&domain, n)?,
            geometry_chosen: false,
            schedule: None,
            l1: self.l1.clone(),
            choice: Choice::Auto,
            constraints,
            interrupt: self.interrupt.take(),
            ..self
        };
        (self.convex, self.is_model) = (false, false);
        let (start, round) =
            (x0.clone(), Options { seed: options.seed, max_iterations: options.max_iterations, ..Options::default() });
        let subsolver = move |objective: &mut dyn Objective, x, tol| {
            self.run(objective, x, Some(start.clone()), &Options { tol: Some(tol), ..round.clone() }, None)
        };
        Ok(Self { choice: Choice::Named(erased(Multipliers::around(Box::new(subsolver), solve_by_default))), ..outer })
    }
}

fn solve_by_default(
    objective: &mut dyn Objective,
    x: Vec<f64>,
    domain: &Domain,
    l1: &[f64],
) -> Result<Solution, Error> {
    let mut setting = Setting {
        geometry: geometry::default_on(domain, x.len())?,
        geometry_chosen: false,
        schedule: None,
        l1: l1.to_vec(),
        convex: false,
        constraints: Stack::default(),
        choice: Choice::Auto,
        default_tol: DEFAULT_TOL,
        unit: 1.0,
        is_model: false,
        interrupt: None,
    };
    setting.run(objective, x, None, &Options::default(), None)
}

/// Moves x0 to the nearest point at which f may be called, without calling f.
fn enter_kept_rows(sources: &mut [Box<dyn Constraints + '_>], domain: &Domain, x0: &mut Vec<f64>) -> Result<(), Error> {
    let start = x0.clone();
    let distance = objective::from_fn(|x, grad| {
        crate::vector::combine(grad, x, &start, |x, start| 2.0 * (x - start));
        squared_distance(x, &start)
    });
    let (mut solver, mut is_outside) = (super::minimize(distance, &start).domain(domain.clone()), false);
    for source in sources {
        let (mut lower, mut upper) = source.bounds();
        let is_malformed = lower.len() != upper.len()
            || source.matrix().is_some_and(|matrix| matrix.columns() != start.len() || matrix.rows() != lower.len());
        if is_malformed || !(0..lower.len()).any(|i| source.keeps_feasible(i)) {
            continue;
        }
        let mut values = vec![0.0; lower.len()];
        source.eval(&start, &mut values)?;
        for (i, ((lower, upper), value)) in lower.iter_mut().zip(&mut upper).zip(values).enumerate() {
            if !(source.keeps_feasible(i) && *lower < *upper) {
                (*lower, *upper) = (f64::NEG_INFINITY, f64::INFINITY);
                continue;
            }
            let nearest = value.clamp(*lower, *upper);
            let margin = (INSIDE * nearest.abs().max((value - nearest).abs())).min(0.25 * (*upper - *lower));
            (*lower, *upper) = (*lower + margin, *upper - margin);
            is_outside |= (value - nearest).abs() > 0.0;
        }
        solver = solver.constraints(Narrowed { source: &mut **source, bounds: (lower, upper) });
    }
    if is_outside {
        *x0 = solver.run()?.x;
    }
    Ok(())
}

/// The same functions within other bounds, none of which must be kept.
struct Narrowed<'s> {
    source: &'s mut dyn Constraints,
    bounds: (Vec<f64>, Vec<f64>),
}

impl Constraints for Narrowed<'_> {
    fn bounds(&self) -> (Vec<f64>, Vec<f64>) {
        self.bounds.clone()
    }

    fn eval(&mut self, x: &[f64], values: &mut [f64]) -> Result<(), UserError> {
        self.source.eval(x, values)
    }

    fn matrix(&self) -> Option<&SparseMatrix> {
        self.source.matrix()
    }

    fn sparse_jacobian(&mut self, x: &[f64]) -> Result<Option<SparseMatrix>, UserError> {
        self.source.sparse_jacobian(x)
    }

    fn jacobian(&mut self, x: &[f64], rows: &mut [f64]) -> Result<bool, UserError> {
        self.source.jacobian(x, rows)
    }
}
