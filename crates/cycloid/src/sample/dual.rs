//! A target in the dual point w = ∇h(x) of a geometry that the user chose, where its potential is
//! W(w) = f(∇h*(w)) − log det ∇²h*(w). Any sampler can run on W, and its draws are mapped back to x.

use std::cell::RefCell;
use std::rc::Rc;

use crate::flow::metric::{Coordinates, Metric};
use crate::geometry::MirrorError;
use crate::vector::{add_scaled, all_finite};
use crate::{Domain, Error, Geometry, Objective, UserError};

/// The most coordinates of a Hessian that is not diagonal. The gradient of its determinant factors it for each.
const LARGEST_DENSE: usize = 100;
/// The relative step of that gradient, long enough for a Hessian that is itself a difference. Metropolis's test makes
/// up for its error.
const DIFFERENCE: f64 = 1e-5;

/// The variables are as many as those of x. One that is no dual coordinate is an independent standard normal.
pub struct Dual {
    geometry: Box<dyn Geometry + Send>,
    basis: Coordinates,
    /// The variables that are no coordinates.
    spare: Vec<usize>,
    /// For each coordinate, whether the range of ∇h ends at 0, as Burg's does.
    has_wall: Vec<bool>,
    /// The metric of a quadratic h.
    constant: Option<Rc<Metric>>,
    n: usize,
}

/// A dual point's image, with the metric there.
struct Image {
    x: Vec<f64>,
    metric: Rc<Metric>,
}

impl Dual {
    /// The chart of this geometry, and the variables at the start.
    pub fn new(mut geometry: Box<dyn Geometry + Send>, x0: &[f64]) -> Result<(Self, Vec<f64>), Error> {
        let (n, name) = (x0.len(), geometry.name());
        if !geometry.contains(x0)? {
            return Err(Error::outside(format!("the start is on the boundary of the geometry {name}; move it inside")));
        }
        let (basis, mut dual, mut start) = (Coordinates::of(geometry.domain(), n)?, vec![0.0; n], vec![0.0; n]);
        geometry.to_dual(x0, &mut dual)?;
        let mut coordinates = basis.of_dual(&dual);
        basis.add_to_dual(&coordinates, &mut start);
        let mut is_spare = vec![true; n];
        basis.indices().for_each(|i| is_spare[i] = false);
        let spare = (0..n).filter(|&i| is_spare[i]).collect();
        let mut chart = Self { geometry, basis, spare, has_wall: Vec::new(), constant: None, n };
        let Some(Image { metric, .. }) = chart.image(&coordinates)? else {
            return Err(Error::Input(format!(
                "the geometry {name} has a singular Hessian at the start; start elsewhere"
            )));
        };
        let is_quadratic = chart.geometry.is_quadratic();
        for j in 0..coordinates.len() {
            let own = std::mem::replace(&mut coordinates[j], 0.0);
            let has_wall = !is_quadratic && chart.primal(&coordinates)?.is_none();
            chart.has_wall.push(has_wall);
            coordinates[j] = own;
        }
        chart.constant = is_quadratic.then_some(metric);
        Ok((chart, start))
    }

    pub fn name(&self) -> String {
        self.geometry.name()
    }

    /// Where the variables live, given a point of it. The chart of that box takes the walls out of a chain's way.
    pub fn range(&self, inside: &[f64]) -> Domain {
        let (mut lower, mut upper) = (vec![f64::NEG_INFINITY; self.n], vec![f64::INFINITY; self.n]);
        for (i, _) in self.basis.indices().zip(&self.has_wall).filter(|(_, has_wall)| **has_wall) {
            *if inside[i] < 0.0 { &mut upper[i] } else { &mut lower[i] } = 0.0;
        }
        Domain::Box { lower, upper }
    }

    fn coordinates(&self, variables: &[f64]) -> Vec<f64> {
        self.basis.indices().map(|i| variables[i]).collect()
    }

    /// ∇h*, inside the range of ∇h.
    fn primal(&mut self, coordinates: &[f64]) -> Result<Option<Vec<f64>>, UserError> {
        let (mut dual, mut x) = (vec![0.0; self.n], vec![0.0; self.n]);
        self.basis.add_to_dual(coordinates, &mut dual);
        match self.geometry.to_primal(&mut dual, &mut x) {
            Err(MirrorError::User(error)) => return Err(error),
            Err(_) => return Ok(None),
            Ok(()) => {}
        }
        let is_kept = all_finite(&x) && self.basis.is_kept(coordinates, &dual);
        Ok((is_kept && self.geometry.contains(&x)?).then_some(x))
    }

    fn image(&mut self, coordinates: &[f64]) -> Result<Option<Image>, Error> {
        let Some(x) = self.primal(coordinates)? else { return Ok(None) };
        let largest = if self.geometry.is_quadratic() { usize::MAX } else { LARGEST_DENSE };
        let metric = match &self.constant {
            Some(metric) => Some(metric.clone()),
            None => Metric::at(&mut *self.geometry, &self.basis, &x, largest)?.map(Rc::new),
        };
        Ok(metric.map(|metric| Image { x, metric }))
    }

    /// The gradient of log det M, by differences. A diagonal M belongs to a separable h, which needs only one.
    fn volume_slope(&mut self, coordinates: &[f64], metric: &Metric) -> Result<Vec<f64>, Error> {
        let mut slope = vec![0.0; coordinates.len()];
        if self.constant.is_some() {
            return Ok(slope);
        }
        let step = |(c, has_wall): (&f64, &bool)| DIFFERENCE * if *has_wall { *c } else { c.abs().max(1.0) };
        let (steps, mut ahead): (Vec<f64>, _) =
            (coordinates.iter().zip(&self.has_wall).map(step).collect(), coordinates.to_vec());
        if let Metric::Diagonal(here) = metric {
            add_scaled(&mut ahead, 1.0, &steps);
            if let Some(image) = self.image(&ahead)?
                && let Metric::Diagonal(there) = &*image.metric
            {
                return Ok((0..steps.len()).map(|j| (there[j] / here[j]).ln() / steps[j]).collect());
            }
            ahead.copy_from_slice(coordinates);
        }
        for j in 0..steps.len() {
            ahead[j] += steps[j];
            if let Some(image) = self.image(&ahead)? {
                slope[j] = (image.metric.log_determinant() - metric.log_determinant()) / steps[j];
            }
            ahead[j] = coordinates[j];
        }
        Ok(slope)
    }

    /// W − f.
    fn correction(&self, variables: &[f64], metric: &Metric) -> f64 {
        self.spare.iter().map(|&i| 0.5 * variables[i].powi(2)).sum::<f64>() - metric.log_determinant()
    }

    /// x and f at a point that a chain has reached, where W is `potential`.
    pub fn draw(&mut self, variables: &[f64], potential: f64) -> Result<(Vec<f64>, f64), Error> {
        let image = self.image(&self.coordinates(variables))?;
        let image = image.ok_or_else(|| Error::Input("the geometry gave two answers at the same point".into()))?;
        Ok((image.x, potential - self.correction(variables, &image.metric)))
    }

    /// The textbook's step, w += −δ∇f(x) + √(2δ)[∇²h(x)]^½ ξ, from ∇W = M∇f − ∇log det M and standard normal `noise`.
    pub fn mirror_step(
        &mut self,
        variables: &mut [f64],
        slope: &[f64],
        delta: f64,
        noise: &[f64],
    ) -> Result<(), Error> {
        let coordinates = self.coordinates(variables);
        let Some(Image { metric, .. }) = self.image(&coordinates)? else { return Ok(()) };
        let (mut force, mut noise) = (self.volume_slope(&coordinates, &metric)?, self.coordinates(noise));
        add_scaled(&mut force, 1.0, &self.coordinates(slope));
        metric.solve(&mut force);
        metric.colour(&mut noise);
        for (j, i) in self.basis.indices().enumerate() {
            variables[i] += (2.0 * delta).sqrt() * noise[j] - delta * force[j];
        }
        Ok(())
    }
}

/// W as an objective.
pub struct DualPotential<'d, O> {
    pub dual: &'d RefCell<Dual>,
    pub potential: O,
}

impl<O: Objective> Objective for DualPotential<'_, O> {
    fn eval(&mut self, variables: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let dual = &mut *self.dual.borrow_mut();
        let unwrapped = |error| match error {
            Error::User(own) => own,
            other => UserError::from(other),
        };
        let coordinates = dual.coordinates(variables);
        let Some(Image { x, metric }) = dual.image(&coordinates).map_err(unwrapped)? else { return Ok(f64::INFINITY) };
        let Some(grad) = grad else { return Ok(self.potential.eval(&x, None)? + dual.correction(variables, &metric)) };
        let fun = self.potential.eval(&x, Some(grad))?;
        let mut slope = metric.times(&dual.basis.of_dual(grad));
        add_scaled(&mut slope, -1.0, &dual.volume_slope(&coordinates, &metric).map_err(unwrapped)?);
        grad.copy_from_slice(variables);
        dual.basis.indices().zip(slope).for_each(|(i, slope)| grad[i] = slope);
        Ok(fun + dual.correction(variables, &metric))
    }

    fn has_gradient(&self) -> bool {
        self.potential.has_gradient()
    }
}
