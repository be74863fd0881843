//! The bounds, the kinks of the l1 term and the linearised rows around a site, as the sides of a programme.

use super::programme::{Analysis, Hessian, Programme, Side, Step};
use super::site::Site;
use super::units::Units;
use crate::vector::scale;
use crate::{Halt, Problem};

/// A kept row is aimed at from this many rounding errors inside.
const KEPT_MARGIN: f64 = 16.0;
/// The price of violating a row by its unit, in a projection.
const PROJECTION_PRICE: f64 = 1e5;

pub struct Sides {
    pub list: Vec<Side>,
    pub fixed: Vec<usize>,
    /// The gradient of f, and of the l1 term where it has no kink within the bounds.
    pub grad: Vec<f64>,
}

impl Sides {
    /// The rows are taken to have these `values`, and these `prices` for a violation.
    pub fn new(problem: &Problem, site: &Site, units: &Units, values: &[f64], prices: &[f64]) -> Self {
        let (n, mut sides) = (site.x.len(), Self { list: Vec::new(), fixed: Vec::new(), grad: site.grad.clone() });
        for (j, &x) in site.x.iter().enumerate() {
            let ((lower, upper), l1) = (problem.domain().bounds(j), problem.l1().get(j).copied().unwrap_or(0.0));
            if lower == upper {
                sides.fixed.push(j);
                continue;
            }
            sides.add_inequalities(j, (lower - x, upper - x), f64::INFINITY, 0.0);
            if l1 > 0.0 && lower < 0.0 && upper > 0.0 {
                sides.list.push(Side::equation(j, -x, l1, 0.0));
            } else {
                sides.grad[j] += if upper <= 0.0 { -l1 } else { l1 };
            }
        }
        for (i, (row, value)) in problem.constraints.rows.iter().zip(values).enumerate() {
            let noise = units.noise_of_rows[i];
            let margin =
                if row.is_kept { KEPT_MARGIN * noise.max(f64::EPSILON * units.of_rows[i]) } else { -row.slack };
            if row.lower == row.upper && row.slack == 0.0 {
                sides.list.push(Side::equation(n + i, row.lower - value, prices[i], noise));
            } else {
                sides.add_inequalities(
                    n + i,
                    (row.lower - value + margin, row.upper - value - margin),
                    prices[i],
                    noise,
                );
            }
        }
        sides
    }

    /// Those of a projection, in which every row has a high price.
    pub fn for_projection(problem: &Problem, site: &Site, units: &Units) -> Self {
        let prices: Vec<f64> = units.of_rows.iter().map(|unit| PROJECTION_PRICE / unit).collect();
        Self::new(problem, site, units, &site.values, &prices)
    }

    fn add_inequalities(&mut self, subject: usize, (lower, upper): (f64, f64), price: f64, noise: f64) {
        for (sign, gap) in [(-1.0, lower), (1.0, upper)].into_iter().filter(|side| side.1.is_finite()) {
            self.list.push(Side { subject, sign, gap, low: 0.0, high: price, noise });
        }
    }

    pub fn programme<'a>(&'a self, site: &'a Site, hessian: &'a Hessian, negligible: f64) -> Programme<'a> {
        let Self { list: sides, fixed, grad } = self;
        Programme { hessian, grad, jacobian: &site.jacobian, sides, fixed, negligible }
    }

    /// The point nearest to x + `target` that satisfies the sides, the kinks apart.
    pub fn nearest(
        mut self,
        problem: &mut Problem,
        site: &Site,
        sizes: &[f64],
        target: &[f64],
    ) -> Result<Option<Vec<f64>>, Halt> {
        let metric = Hessian::of_sizes(sizes);
        self.grad = metric.times(target);
        scale(&mut self.grad, -1.0);
        self.list.retain(|side| side.subject >= sizes.len() || !side.is_equation());
        let (programme, cold) =
            (self.programme(site, &metric, f64::EPSILON.powi(2)), Step::cold(sizes.len(), &self.list));
        let step = programme.solve(&cold, &mut Analysis::default(), &mut || problem.poll())?;
        Ok(step.map(|step| site.displaced(problem, &step.d)))
    }
}

/// A point near the site that has this share of their units to spare in all kept rows.
pub fn inside_kept_rows(
    problem: &mut Problem,
    site: &Site,
    sizes: &[f64],
    share: f64,
) -> Result<Option<Vec<f64>>, Halt> {
    let (n, mut units) = (sizes.len(), Units::new(problem, site));
    units.measure(problem, site, false);
    let mut sides = Sides::for_projection(problem, site, &units);
    sides.list.retain(|side| side.subject < n || problem.constraints.rows[side.subject - n].is_kept);
    for side in sides.list.iter_mut().filter(|side| side.subject >= n) {
        side.gap -= side.sign * share * units.of_rows[side.subject - n];
    }
    sides.nearest(problem, site, sizes, &vec![0.0; n])
}
