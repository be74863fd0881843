//! Where the Hessian is given, the direction minimises gᵀd + ½dᵀ∇²f·d + (ν/3)‖d‖³ on the free variables
//! (Nesterov and Polyak, 2006), and the line search corrects ν.

use crate::descent::Descent;
use crate::numeric::regularised::Spectrum;
use crate::vector::{dot, norm};
use crate::{Halt, Iterate, Outlook, Problem};

/// A Hessian is dear, so the search gets more out of each.
pub const FLATNESS: f64 = 0.25;
/// Above this many variables an eigendecomposition costs more than the iterations that it saves.
const MOST_VARIABLES: usize = 1000;

pub struct Newton {
    /// Whether the present direction is Newton's.
    pub is_aimed: bool,
    hessian: Vec<f64>,
    spectrum: Spectrum,
    /// The free variables, and the gradient and the direction on them.
    free: Vec<usize>,
    slope: Vec<f64>,
    step: Vec<f64>,
    nu: Option<f64>,
}

impl Newton {
    pub fn if_possible(problem: &mut Problem) -> Option<Self> {
        let n = problem.dimension();
        (n <= MOST_VARIABLES && problem.has_hessian()).then(|| Self {
            is_aimed: false,
            hessian: vec![0.0; n * n],
            spectrum: Spectrum::new(n),
            free: Vec::with_capacity(n),
            slope: Vec::with_capacity(n),
            step: Vec::with_capacity(n),
            nu: None,
        })
    }

    /// Replaces the direction of `descent`, unless the Hessian is not finite or no variable is free.
    pub fn aim(&mut self, problem: &mut Problem, descent: &mut Descent, now: &mut Iterate) -> Result<(), Halt> {
        let Self { hessian, spectrum, free, slope, step, .. } = self;
        let n = now.x.len();
        free.clear();
        free.extend((0..n).filter(|&i| descent.face.free().is_none_or(|free| free[i] > 0.0)));
        slope.clear();
        slope.extend(free.iter().map(|&i| descent.face.slope[i]));
        self.is_aimed = false;
        if norm(slope) == 0.0 {
            return Ok(());
        }
        problem.hessian(&now.x, hessian)?;
        // The free block is packed in place: no entry moves backwards.
        for (to, from) in free.iter().flat_map(|i| free.iter().map(move |j| i * n + j)).enumerate() {
            hessian[to] = hessian[from];
        }
        if !spectrum.decompose(&hessian[..free.len().pow(2)]) {
            return Ok(());
        }
        let nu = *self.nu.get_or_insert_with(|| 0.01 * norm(slope) / dot(&now.x, &now.x).max(1.0));
        step.resize(free.len(), 0.0);
        spectrum.minimise(slope, nu, 3, step);
        descent.direction.fill(0.0);
        free.iter().zip(&*step).for_each(|(&i, &step)| descent.direction[i] = step);
        descent.face.trim(&now.x, &mut descent.direction);
        now.outlook = Outlook::Expects(spectrum.newton_decrease(slope).max(-0.5 * dot(slope, step)));
        self.is_aimed = true;
        Ok(())
    }

    /// Sets ν to what would have proposed the multiple `t` of the direction that the search took.
    pub fn adapt(&mut self, t: f64) {
        let cut = 0.1 * dot(&self.slope, &self.step).abs() * (1.0 - t) / (t * t * norm(&self.step).powi(3));
        let adapted = |nu: f64| if t >= 1.0 { nu / (10.0 * t * t) } else { cut.max(nu / t) };
        self.nu = self.nu.map(|nu| adapted(nu).clamp(1e-300, 1e300));
    }
}
