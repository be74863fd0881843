//! The search for a way down along the constraints, which tells a minimum from a saddle.
//!
//! It looks at the curvature of the Lagrangian in the directions that no multiplier holds. A descent ends at a saddle
//! only if symmetry has kept it from some of them, so those that the last steps have explored are passed over.

use rand::RngExt;

use super::curvature::Given;
use super::direction::Sides;
use super::programme::{Analysis, Hessian, Side, Status, System};
use super::site::Site;
use super::sqp::State;
use crate::linalg::{Eigen, symmetrise};
use crate::vector::{add_scaled, dot, max_abs, norm, scale};
use crate::{Field, Halt, Problem};

/// The products of the Hessian that are spent if each costs a gradient, and if it is at hand.
const FEW_PRODUCTS: usize = 12;
const MANY_PRODUCTS: usize = 100;
/// A side holds the point if its multiplier does this share of the work of the gradient of f.
const FIRM: f64 = 1e-7;
/// Steps up to this length, in sizes of the variables, have explored the neighbourhood of the point.
const NEAR: f64 = 0.3;
/// A step explores a direction that makes up this share of it.
const EXPLORED: f64 = 1e-2;
/// Curvature below this share of the greatest may be zero, so that higher derivatives decide.
const FLAT: f64 = 1e-4;
/// The search ends early once the least curvature is known to this relative error.
const SETTLED: f64 = 0.1;
/// The move that tries a way down, in sizes of the variables.
const NUDGE: f64 = 0.05;

/// Adds to an orthonormal basis the part of v that it lacks, if that is longer than `least`.
fn extend(basis: &mut Vec<Vec<f64>>, mut v: Vec<f64>, least: f64) -> bool {
    for row in basis.iter().chain(&*basis) {
        let overlap = dot(&v, row);
        add_scaled(&mut v, -overlap, row);
    }
    let rest = norm(&v);
    scale(&mut v, rest.recip());
    basis.extend((rest > least).then_some(v));
    rest > least
}

/// The sides that the point lies on.
struct Contact {
    /// ∞ for each subject that a multiplier holds, and 0 for the others.
    stiffness: Vec<f64>,
    /// The sides that are touched, but with no multiplier.
    loose: Vec<usize>,
}

/// A direction in sizes of the variables, and whether the curvature along it is clearly negative.
struct Weakest {
    direction: Vec<f64>,
    is_negative: bool,
}

impl State {
    fn unit_of(&self, side: &Side) -> f64 {
        let row = side.subject.checked_sub(self.here.x.len());
        row.map_or_else(|| self.units.sizes[side.subject], |i| self.units.of_rows[i])
    }

    fn contact(&self, sides: &Sides, probe: f64) -> Contact {
        let (step, subjects) = (&self.direction.step, self.here.x.len() + self.here.values.len());
        let mut contact = Contact { stiffness: vec![0.0; subjects], loose: Vec::new() };
        sides.fixed.iter().for_each(|&j| contact.stiffness[j] = f64::INFINITY);
        let work =
            self.units.of_f.max(self.units.accuracy / FIRM) * if self.direction.is_elastic { self.price } else { 1.0 };
        for (s, side) in sides.list.iter().enumerate() {
            let is_firm = side.is_equation() || step.y[s] * self.unit_of(side) > FIRM * work;
            if step.status[s] == Status::Held && is_firm {
                contact.stiffness[side.subject] = f64::INFINITY;
            } else if !side.is_equation() && side.gap.abs() < probe * self.unit_of(side) {
                contact.loose.push(s);
            }
        }
        contact.loose.retain(|&s| contact.stiffness[sides.list[s].subject] == 0.0);
        contact
    }

    /// The point nearest to x + `target` that keeps the held subjects, and has `margin` units to spare on loose sides.
    fn along(
        &self,
        problem: &mut Problem,
        contact: &Contact,
        target: &[f64],
        margin: f64,
    ) -> Result<Option<Vec<f64>>, Halt> {
        let (n, mut sides) = (target.len(), Sides::for_projection(problem, &self.here, &self.units));
        for &s in &contact.loose {
            sides.list[s].gap -= sides.list[s].sign * margin * self.unit_of(&sides.list[s]);
        }
        sides.list.retain(|side| {
            contact.stiffness[side.subject] == 0.0
                && (side.subject < n || side.sign * side.gap > -FLAT * self.unit_of(side) - margin * self.unit_of(side))
                && !side.is_equation()
        });
        sides.fixed = (0..contact.stiffness.len()).filter(|&subject| contact.stiffness[subject] > 0.0).collect();
        let held_rows = sides.fixed.split_off(sides.fixed.partition_point(|&subject| subject < n));
        for subject in held_rows {
            let price = 1e5 / self.units.of_rows[subject - n];
            let noise = self.units.noise_of_rows[subject - n];
            sides.list.push(Side { subject, sign: 1.0, gap: 0.0, low: -price, high: price, noise });
        }
        sides.nearest(problem, &self.here, &self.units.sizes, target)
    }

    /// A site nearby at which the Lagrangian is lower by more than `worthwhile`, if the search finds one.
    pub fn way_down(&mut self, problem: &mut Problem, worthwhile: f64) -> Result<Option<Site>, Halt> {
        let probe = self.differences.rough().precision().sqrt().max(1e-6) * 10.0;
        let contact = self.contact(&self.sides(problem, &self.here.values), probe);
        let Some(Weakest { direction, is_negative }) = self.weakest(problem, &contact, probe)? else { return Ok(None) };
        let multipliers = &self.direction.multipliers;
        for length in [NUDGE, -NUDGE, 0.1 * NUDGE, -0.1 * NUDGE] {
            let length = length / max_abs(&direction);
            let target: Vec<f64> = direction.iter().zip(&self.units.sizes).map(|(v, size)| length * v * size).collect();
            let Some(x) = self.along(problem, &contact, &target, 0.0)?.filter(|x| *x != self.here.x) else { continue };
            let site = self.visit_inside(problem, x)?;
            let changes = site.values.iter().zip(&self.here.values).map(|(there, here)| there - here);
            let gain = self.here.fun - site.fun - changes.zip(multipliers).map(|(change, y)| change * y).sum::<f64>();
            if gain > worthwhile.max(10.0 * self.noise()) {
                return Ok(Some(site));
            }
            if length < 0.0 && !is_negative {
                break;
            }
        }
        Ok(None)
    }

    /// Visits x or, if a kept row curves away beneath it, the nearest point on the linearisation there.
    fn visit_inside(&self, problem: &mut Problem, x: Vec<f64>) -> Result<Site, Halt> {
        let mut site = self.visit(problem, x)?;
        if problem.constraints.admits(&site.values) {
            return Ok(site);
        }
        let depth = self.units.worst(problem, &site.values).1;
        (site.fun, site.jacobian) = (self.here.fun, self.here.jacobian.clone());
        match super::direction::inside_kept_rows(problem, &site, &self.units.sizes, depth)? {
            Some(inside) => self.visit(problem, inside),
            None => Ok(Site { fun: f64::INFINITY, ..site }),
        }
    }

    /// A site at which only derivatives are wanted, with those of the Lagrangian. `None` if they are not finite.
    fn gradient_at(&self, problem: &mut Problem, x: Vec<f64>) -> Result<Option<(Site, Vec<f64>)>, Halt> {
        let (mut site, wants_f) = (self.visit_inside(problem, x)?, !problem.has_exact_gradient());
        let is_finite = site.fun.is_finite()
            && self.differences.rough().complete(problem, &mut site, &self.units.sizes, wants_f)?;
        let grad = is_finite.then(|| site.lagrangian_gradient(&self.direction.multipliers));
        Ok(grad.map(|grad| (site, grad)))
    }

    /// The direction of least curvature by Lanczos's method, unless that curvature is clearly positive.
    fn weakest(&mut self, problem: &mut Problem, contact: &Contact, probe: f64) -> Result<Option<Weakest>, Halt> {
        let (n, sizes) = (self.here.x.len(), &self.units.sizes);
        let exact = match self.has_whole_hessian {
            true => Given::at(problem, &self.here.x, &self.direction.multipliers)?.sum,
            false => None,
        };
        let (metric, mut analysis) =
            (Hessian::diagonal(sizes.iter().map(|size| size.powi(-2)).collect()), Analysis::default());
        if let Some(exact) = &exact {
            let typical = self.hessian.as_ref().unwrap_or(&metric).typical.clone();
            let hessian = Hessian { sparse: exact.plus(0.0, &metric.sparse), terms: Vec::new(), typical };
            let is_singular = hessian.sparse.values().iter().all(|&entry| entry == 0.0);
            if !is_singular
                && System::new(&hessian, &self.here.jacobian, &mut self.analysis)?.factor(&contact.stiffness)
            {
                return Ok(None);
            }
        }
        let mut system = System::new(&metric, &self.here.jacobian, &mut analysis)?;
        if !system.factor(&contact.stiffness) {
            return Ok(None);
        }
        // From here on, vectors are in sizes of the variables.
        let mut project = |v: &[f64]| -> Vec<f64> {
            let mut b: Vec<f64> = v.iter().zip(sizes).map(|(v, size)| v / size).collect();
            b.resize(contact.stiffness.len(), 0.0);
            system.solve(&b, 1e-13).0.iter().zip(sizes).map(|(v, size)| v / size).collect()
        };
        let mut basis = Vec::new();
        let is_near = |step: &&[f64]| contact.loose.is_empty() && exact.is_none() && self.units.length(step) <= NEAR;
        for step in self.memory.steps().take_while(is_near) {
            let step: Vec<f64> = step.iter().zip(sizes).map(|(s, size)| s / size).collect();
            if max_abs(&step) > probe * probe {
                extend(&mut basis, project(&step), EXPLORED * norm(&step));
            }
        }
        let (explored, mut products, mut base) = (basis.len(), Vec::<Vec<f64>>::new(), None);
        let mut next: Vec<f64> = (0..n).map(|_| problem.rng.random_range(-1.0..1.0)).collect();
        let mut eigen = Eigen::new(if exact.is_some() { MANY_PRODUCTS } else { FEW_PRODUCTS }, Field::Real);
        while products.len() < if exact.is_some() { MANY_PRODUCTS } else { FEW_PRODUCTS } {
            let settled = if products.is_empty() {
                1e-6 * norm(&next)
            } else {
                (SETTLED * eigen.values()[0].abs()).max(1e-6 * norm(&next))
            };
            if !extend(&mut basis, project(&next), settled) {
                break;
            }
            let v: Vec<f64> = basis[basis.len() - 1].iter().zip(sizes).map(|(v, size)| v * size).collect();
            let mut product = vec![0.0; n];
            if let Some(exact) = &exact {
                exact.multiply(&v, &mut product);
            } else {
                if base.is_none() {
                    base = self.base_of_probes(problem, contact, probe)?;
                }
                let Some((site, grad)) = &base else { return Ok(None) };
                let step: Vec<f64> = v.iter().map(|v| probe * v).collect();
                let Some((_, there)) = self.gradient_at(problem, site.displaced(problem, &step))? else {
                    return Ok(None);
                };
                crate::vector::combine(&mut product, &there, grad, |there, here| (there - here) / probe);
            }
            next = product.iter().zip(sizes).map(|(product, size)| product * size).collect();
            products.push(next.clone());
            let mut reduced: Vec<f64> =
                basis[explored..].iter().flat_map(|v| products.iter().map(|product| dot(v, product))).collect();
            symmetrise(&mut reduced, products.len());
            if !eigen.decompose(&reduced) {
                return Ok(None);
            }
            if eigen.values()[0] < -FLAT * max_abs(eigen.values()).max(self.units.of_f) {
                break;
            }
        }
        let greatest =
            if products.is_empty() { return Ok(None) } else { max_abs(eigen.values()).max(self.units.of_f / n as f64) };
        if eigen.values()[0] > FLAT * greatest {
            return Ok(None);
        }
        let is_negative = eigen.values()[0] < -FLAT * greatest;
        let mut direction = vec![0.0; n];
        basis[explored..].iter().zip(eigen.vector(0)).for_each(|(v, &share)| add_scaled(&mut direction, share, v));
        Ok(Some(Weakest { direction, is_negative }))
    }

    /// The present point, moved off the loose sides so that a probe may go either way, with the Lagrangian's gradient.
    fn base_of_probes(
        &self,
        problem: &mut Problem,
        contact: &Contact,
        probe: f64,
    ) -> Result<Option<(Site, Vec<f64>)>, Halt> {
        if contact.loose.is_empty() {
            return Ok(Some((self.here.clone(), self.here.lagrangian_gradient(&self.direction.multipliers))));
        }
        match self.along(problem, contact, &vec![0.0; self.here.x.len()], probe)? {
            Some(x) => self.gradient_at(problem, x),
            None => Ok(None),
        }
    }
}
