//! Losses ρ(z) of a squared, scaled residual z = r²/c², under SciPy's names.

use std::str::FromStr;
use std::sync::Arc;

use crate::error::require;
use crate::vector::{dot, max_abs};
use crate::{Error, UserError};

/// Given every z, it writes all the ρ(z), then all the ρ′(z), then all the ρ″(z).
pub type LossFunction = Arc<dyn Fn(&[f64], &mut [f64]) -> Result<(), UserError> + Send + Sync>;

/// How a residual counts. All agree with z where it is small.
#[derive(Clone)]
#[non_exhaustive]
pub enum RobustLoss {
    /// z: plain least squares.
    Linear,
    /// z up to 1, and then 2√z − 1.
    Huber,
    /// 2(√(1 + z) − 1).
    SoftL1,
    /// log(1 + z).
    Cauchy,
    /// arctan z.
    Arctan,
    /// Your own.
    Custom(LossFunction),
}

impl FromStr for RobustLoss {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "linear" => Ok(Self::Linear),
            "huber" => Ok(Self::Huber),
            "soft_l1" | "soft-l1" => Ok(Self::SoftL1),
            "cauchy" => Ok(Self::Cauchy),
            "arctan" => Ok(Self::Arctan),
            _ => Err(Error::unknown("loss", text, vec!["linear", "huber", "soft_l1", "cauchy", "arctan"])),
        }
    }
}

/// The derivatives of f in each residual. All are empty for plain squares.
#[derive(Clone, Default)]
pub(crate) struct Weights {
    /// ρ′, the weights of iteratively reweighted least squares.
    pub slopes: Vec<f64>,
    /// ∂²f/∂r² = ρ′ + 2zρ″.
    pub curvatures: Vec<f64>,
    pulls: Vec<f64>,
}

impl Weights {
    /// ∂f/∂r = ρ′r.
    pub fn pulls<'a>(&'a self, residuals: &'a [f64]) -> &'a [f64] {
        if self.pulls.is_empty() { residuals } else { &self.pulls }
    }
}

impl RobustLoss {
    /// The scale at which this loss keeps 95% of the efficiency of least squares under normal errors, whose deviation
    /// is taken from the median residual of a fit with so many parameters.
    pub fn efficient_scale(&self, residuals: &[f64], parameters: usize) -> f64 {
        /// The median size of a standard normal number.
        const MEDIAN: f64 = 0.674_489_75;
        /// Where most points are fitted exactly, the scale is this share of the largest residual.
        const LEAST: f64 = 1e-9;
        let deviations = match self {
            Self::SoftL1 => 1.287,
            Self::Cauchy => 2.385,
            Self::Arctan => 2.571,
            _ => 1.345,
        };
        let mut sizes: Vec<f64> = residuals.iter().map(|residual| residual.abs()).collect();
        sizes.sort_by(f64::total_cmp);
        // A fit can make as many residuals small as it has parameters.
        let median = sizes.get((sizes.len() + parameters) / 2).or(sizes.last()).copied().unwrap_or(0.0);
        Some((deviations * median / MEDIAN).max(LEAST * max_abs(residuals)))
            .filter(|scale| scale.is_normal())
            .unwrap_or(1.0)
    }

    pub(crate) fn check_scale(scale: f64) -> Result<(), Error> {
        require!(scale > 0.0 && scale.is_finite(), "the scale of the loss must be a positive number, not {scale}");
        Ok(())
    }

    /// Visits z, ρ, ρ′ and ρ″ for each residual.
    fn for_each(&self, scale: f64, residuals: &[f64], mut visit: impl FnMut(f64, [f64; 3])) -> Result<(), UserError> {
        let squares = residuals.iter().map(|r| (r / scale).powi(2));
        let rho: fn(f64) -> [f64; 3] = match self {
            Self::Linear => |z| [z, 1.0, 0.0],
            Self::Huber => |z| {
                let root = z.sqrt();
                if z <= 1.0 { [z, 1.0, 0.0] } else { [2.0 * root - 1.0, 1.0 / root, -0.5 / root / z] }
            },
            Self::SoftL1 => |z| {
                let root = (1.0 + z).sqrt();
                [2.0 * z / (root + 1.0), 1.0 / root, -0.5 / root / (1.0 + z)]
            },
            Self::Cauchy => |z| [z.ln_1p(), 1.0 / (1.0 + z), -1.0 / (1.0 + z).powi(2)],
            Self::Arctan => |z| [z.atan(), 1.0 / (1.0 + z * z), -2.0 * z / (1.0 + z * z).powi(2)],
            Self::Custom(function) => {
                let (z, m): (Vec<f64>, _) = (squares.collect(), residuals.len());
                let mut rho = vec![0.0; 3 * m];
                function(&z, &mut rho)?;
                (0..m).for_each(|i| visit(z[i], [rho[i], rho[m + i], rho[2 * m + i]]));
                return Ok(());
            }
        };
        squares.for_each(|z| visit(z, rho(z)));
        Ok(())
    }

    /// ½ Σ c²ρ.
    pub(crate) fn total(&self, scale: f64, residuals: &[f64]) -> Result<f64, UserError> {
        if matches!(self, Self::Linear) {
            return Ok(0.5 * dot(residuals, residuals));
        }
        let mut sum = 0.0;
        self.for_each(scale, residuals, |_, [rho, ..]| sum += rho)?;
        Ok(0.5 * scale * scale * sum)
    }

    pub(super) fn weigh(&self, scale: f64, residuals: &[f64], weights: &mut Weights) -> Result<(), UserError> {
        let Weights { slopes, curvatures, pulls } = weights;
        slopes.clear();
        curvatures.clear();
        if !matches!(self, Self::Linear) {
            self.for_each(scale, residuals, |z, [_, slope, second]| {
                slopes.push(slope);
                curvatures.push(slope + 2.0 * z * second);
            })?;
        }
        pulls.clear();
        pulls.extend(slopes.iter().zip(residuals).map(|(slope, r)| slope * r));
        Ok(())
    }
}
