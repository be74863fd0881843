//! The search for a way down along the constraints, which tells a minimum from a saddle.
//!
//! It looks at the curvature of the Lagrangian in the directions that no multiplier holds. Vectors here are measured in
//! sizes of the variables.

use rand::RngExt;

use super::programme::{Analysis, Hessian, Side, Status, System};
use super::recovery::contradicts_derivatives;
use super::sides::{Sides, inside_kept_rows};
use super::site::Site;
use super::state::State;
use crate::linalg::{Eigen, symmetrise};
use crate::vector::{add_scaled, combine, dot, max_abs, norm, scale};
use crate::{Field, Halt, Problem};

/// The products of the Hessian that are spent if each costs a gradient, and if it is at hand.
const FEW_PRODUCTS: usize = 12;
const MANY_PRODUCTS: usize = 60;
/// A difference of gradients is this many times as long as the root of their precision, and no shorter than this.
const PROBE_FACTOR: f64 = 10.0;
const SHORTEST_PROBE: f64 = 1e-5;
/// A side holds the point if its multiplier does this share of the work of the gradient of f.
const FIRM: f64 = 1e-7;
/// Curvature below this share of the greatest may be zero, so that higher derivatives decide.
const FLAT: f64 = 1e-4;
/// The search ends once a product adds no more than this share of the least curvature, or of its own length.
const SETTLED: f64 = 0.1;
const SPANNED: f64 = 1e-6;
const PROJECTION_ACCURACY: f64 = 1e-13;
/// Two steps that shrink the next by less than this factor are creeping.
const CREEPING: f64 = 0.1;
/// The moves that try a way down. The shorter ones are kept for curvature that is clearly negative.
const NUDGES: [f64; 4] = [0.05, -0.05, 0.005, -0.005];

/// The sides that the point lies on.
struct Contact {
    /// ∞ for each subject that a multiplier holds, and 0 for the others.
    stiffness: Vec<f64>,
    /// The sides that are touched, but with no multiplier.
    loose: Vec<usize>,
    /// The length of a difference of gradients.
    probe: f64,
}

struct Suspect {
    direction: Vec<f64>,
    is_negative: bool,
}

/// An orthonormal basis of a Krylov space, with the spectrum of the Hessian on it (Lanczos, 1950).
struct Krylov {
    basis: Vec<Vec<f64>>,
    products: Vec<Vec<f64>>,
    spectrum: Eigen,
}

impl Krylov {
    /// The part of v that the basis lacks, normalised, unless it is negligible beside a vector of this `length`.
    fn complement(&self, mut v: Vec<f64>, length: f64) -> Option<Vec<f64>> {
        for row in self.basis.iter().chain(&self.basis) {
            let overlap = dot(&v, row);
            add_scaled(&mut v, -overlap, row);
        }
        let (rest, least) = (norm(&v), if self.basis.is_empty() { 0.0 } else { self.spectrum.values()[0].abs() });
        scale(&mut v, rest.recip());
        (rest > (SETTLED * least).max(SPANNED * length)).then_some(v)
    }

    /// False if the product is not finite.
    fn extend(&mut self, v: Vec<f64>, product: Vec<f64>) -> bool {
        self.basis.push(v);
        self.products.push(product);
        let row = |v| self.products.iter().map(move |product: &Vec<f64>| dot(v, product));
        let mut reduced: Vec<f64> = self.basis.iter().map(Vec::as_slice).flat_map(row).collect();
        symmetrise(&mut reduced, self.basis.len());
        self.spectrum.decompose(&reduced)
    }

    /// The direction of least curvature, unless that is clearly positive beside the greatest and beside `unit`.
    fn suspect(&self, unit: f64) -> Option<Suspect> {
        let mut direction = vec![0.0; self.basis.first()?.len()];
        let (least, flat) = (self.spectrum.values()[0], FLAT * max_abs(self.spectrum.values()).max(unit));
        self.basis.iter().zip(self.spectrum.vector(0)).for_each(|(v, &share)| add_scaled(&mut direction, share, v));
        (least <= flat).then_some(Suspect { direction, is_negative: least < -flat })
    }
}

impl State {
    /// A site nearby at which the Lagrangian is lower by more than `worthwhile`, if the search finds one.
    pub fn way_down(&mut self, problem: &mut Problem, worthwhile: f64) -> Result<Option<Site>, Halt> {
        let contact = self.contact(&self.sides(problem, &self.here.values));
        for suspect in [self.least_curvature(problem, &contact)?, self.creep()].into_iter().flatten() {
            let longest = max_abs(&suspect.direction);
            for nudge in &NUDGES[..if suspect.is_negative { NUDGES.len() } else { 2 }] {
                let target = self.times_sizes(&suspect.direction, nudge / longest);
                let Some(x) = self.along(problem, &contact, &target, 0.0)?.filter(|x| *x != self.here.x) else {
                    continue;
                };
                let site = self.visit_inside(problem, x)?;
                let changes = site.values.iter().zip(&self.here.values).map(|(there, here)| there - here);
                let work: f64 = changes.zip(&self.direction.multipliers).map(|(change, y)| change * y).sum();
                if self.here.fun - site.fun - work > worthwhile + self.noise() {
                    return Ok(Some(site));
                }
            }
        }
        Ok(None)
    }

    fn times_sizes(&self, v: &[f64], factor: f64) -> Vec<f64> {
        v.iter().zip(&self.units.sizes).map(|(v, size)| factor * v * size).collect()
    }

    fn in_sizes(&self, v: &[f64]) -> Vec<f64> {
        v.iter().zip(&self.units.sizes).map(|(v, size)| v / size).collect()
    }

    fn unit_of(&self, side: &Side) -> f64 {
        let row = side.subject.checked_sub(self.here.x.len());
        row.map_or_else(|| self.units.sizes[side.subject], |i| self.units.of_rows[i])
    }

    fn contact(&self, sides: &Sides) -> Contact {
        let probe = (PROBE_FACTOR * self.differences.rough().precision().sqrt()).max(SHORTEST_PROBE);
        let (step, subjects) = (&self.direction.step, self.here.x.len() + self.here.values.len());
        let mut contact = Contact { stiffness: vec![0.0; subjects], loose: Vec::new(), probe };
        sides.fixed.iter().for_each(|&j| contact.stiffness[j] = f64::INFINITY);
        let price = if self.direction.is_elastic { self.price } else { 1.0 };
        let least_work = price * (FIRM * self.units.of_f).max(self.units.accuracy);
        for (s, side) in sides.list.iter().enumerate() {
            if step.status[s] == Status::Held && (side.is_equation() || step.y[s] * self.unit_of(side) > least_work) {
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
        let is_held = |subject: usize| contact.stiffness[subject] > 0.0;
        let is_met = |side: &Side| !side.is_equation() && side.sign * side.gap > -contact.probe * self.unit_of(side);
        let mut kept = Vec::<Side>::new();
        for (s, side) in sides.list.iter().enumerate() {
            if !is_held(side.subject) && is_met(side) {
                let margin = if contact.loose.binary_search(&s).is_ok() { margin } else { 0.0 };
                kept.push(Side { gap: side.gap - side.sign * margin * self.unit_of(side), ..*side });
            } else if is_held(side.subject)
                && side.subject >= n
                && kept.last().is_none_or(|last| last.subject != side.subject)
            {
                kept.push(Side::equation(side.subject, 0.0, side.high, side.noise));
            }
        }
        (sides.list, sides.fixed) = (kept, (0..n).filter(|&j| is_held(j)).collect());
        sides.nearest(problem, &self.here, &self.units.sizes, target)
    }

    /// The direction of the last steps, if they shrank slowly: the curvature vanishes that way, as that of x³ does.
    fn creep(&self) -> Option<Suspect> {
        let (last, before) = (self.memory.steps().next()?, self.memory.steps().nth(2)?);
        let is_slow = self.units.length(last) > CREEPING * self.units.length(before);
        is_slow.then(|| Suspect { direction: self.in_sizes(last), is_negative: false })
    }

    /// Visits x or, if a kept row curves away beneath it, the nearest point inside.
    fn visit_inside(&self, problem: &mut Problem, x: Vec<f64>) -> Result<Site, Halt> {
        let site = self.visit(problem, x)?;
        if problem.constraints.admits(&site.values) {
            return Ok(site);
        }
        let depth = self.units.worst(problem, &site.values).1;
        let outside = Site { fun: self.here.fun, jacobian: self.here.jacobian.clone(), ..site.clone() };
        inside_kept_rows(problem, &outside, &self.units.sizes, depth)?.map_or(Ok(site), |x| self.visit(problem, x))
    }

    /// The differentiated site at or near x, if all is finite there.
    fn probe(&mut self, problem: &mut Problem, x: Vec<f64>) -> Result<Option<Site>, Halt> {
        let (mut site, wants_f) = (self.visit_inside(problem, x)?, !problem.has_exact_gradient());
        if !(site.fun.is_finite()
            && self.differences.rough().complete(problem, &mut site, &self.units.sizes, wants_f)?)
        {
            return Ok(None);
        }
        self.doubts_derivatives |= contradicts_derivatives(problem, &self.here, &site, &self.units);
        Ok(Some(site))
    }

    /// The product of the Lagrangian's Hessian with v, from a `base` that is moved off the loose sides on first use, so
    /// that a difference may go either way.
    fn product_by_difference(
        &mut self,
        problem: &mut Problem,
        contact: &Contact,
        base: &mut Option<Site>,
        v: &[f64],
    ) -> Result<Option<Vec<f64>>, Halt> {
        if base.is_none() && contact.loose.is_empty() {
            *base = Some(self.here.clone());
        } else if base.is_none()
            && let Some(x) = self.along(problem, contact, &vec![0.0; v.len()], contact.probe)?
        {
            *base = self.probe(problem, x)?;
        }
        let Some(base) = base else { return Ok(None) };
        let x = base.displaced(problem, &self.times_sizes(v, contact.probe));
        let Some(there) = self.probe(problem, x)? else { return Ok(None) };
        let [there, here] = [&there, &*base].map(|site| site.lagrangian_gradient(&self.direction.multipliers));
        let mut product = here.clone();
        combine(&mut product, &there, &here, |there, here| (there - here) / contact.probe);
        Ok(Some(product))
    }

    /// The free direction of least curvature, unless that curvature is clearly positive.
    fn least_curvature(&mut self, problem: &mut Problem, contact: &Contact) -> Result<Option<Suspect>, Halt> {
        let exact = self.direction.is_newton.then(|| self.direction.hessian.shifted(-self.direction.shift));
        if let Some(exact) = exact.as_ref().filter(|exact| max_abs(exact.sparse.values()) > 0.0)
            && System::new(exact, &self.here.jacobian, &mut self.analysis)?.factor(&contact.stiffness)
        {
            return Ok(None);
        }
        let (metric, jacobian, mut analysis) =
            (Hessian::of_sizes(&self.units.sizes), self.here.jacobian.clone(), Analysis::default());
        let mut projection = System::new(&metric, &jacobian, &mut analysis)?;
        if !projection.factor(&contact.stiffness) {
            return Ok(None);
        }
        let (n, most) = (self.here.x.len(), if exact.is_some() { MANY_PRODUCTS } else { FEW_PRODUCTS });
        let mut krylov = Krylov { basis: Vec::new(), products: Vec::new(), spectrum: Eigen::new(most, Field::Real) };
        let (mut next, mut base) = ((0..n).map(|_| problem.rng.random_range(-1.0..1.0)).collect::<Vec<f64>>(), None);
        let unit = self.units.of_f / n as f64;
        while krylov.basis.len() < most && !krylov.suspect(unit).is_some_and(|suspect| suspect.is_negative) {
            problem.poll()?;
            let mut b = self.in_sizes(&next);
            b.resize(contact.stiffness.len(), 0.0);
            let free = self.in_sizes(&projection.solve(&b, PROJECTION_ACCURACY).0);
            let Some(v) = krylov.complement(free, norm(&next)) else { break };
            let product = match &exact {
                Some(exact) => Some(exact.times(&self.times_sizes(&v, 1.0))),
                None => self.product_by_difference(problem, contact, &mut base, &v)?,
            };
            let Some(product) = product else { break };
            next = self.times_sizes(&product, 1.0);
            if !krylov.extend(v, next.clone()) {
                return Ok(None);
            }
        }
        Ok(krylov.suspect(unit))
    }
}
