//! A fitted curve's parameters, their errors and the quality of the fit, as text and as JSON.

use cycloid::Domain;
use cycloid::curve::Curve;
use cycloid::least_squares::{Covariance, Noise};
use serde_json::{Value, json};
use statrs::distribution::{ChiSquared, ContinuousCDF, Normal, StudentsT};

use super::equation::Equation;
use crate::error::listed;
use crate::output::text::{self, counted, significant};

/// The digits shown of a value, which has more if its error is smaller than they can show, and of an error.
const DIGITS: usize = 6;
const ERROR_DIGITS: usize = 4;
/// Of more parameters than this, the text shows no correlations.
const MOST_CORRELATED: usize = 12;
/// A χ² this improbable is worth a warning.
const IMPROBABLE: f64 = 1e-3;
/// Beyond this Student's law is the normal one to five digits, and its quantiles are slow to compute.
const MANY_DEGREES: usize = 100_000;

pub(super) struct Summary<'a> {
    pub equation: &'a Equation,
    pub curve: &'a Curve,
    pub x: &'a [f64],
    pub fitted: Vec<f64>,
    pub sigma: Option<&'a [f64]>,
    /// `None` if the solve did not end at a fit.
    pub covariance: Option<Covariance>,
    pub noise: Noise,
    pub level: f64,
    /// The name and the scale of a robust loss.
    pub loss: Option<(&'a str, f64)>,
}

/// A table's header and rows.
pub(super) type Cells = (Vec<String>, Vec<Vec<String>>);

impl Summary<'_> {
    fn deviation(&self, row: usize) -> f64 {
        self.sigma.map_or(1.0, |sigma| sigma[row])
    }

    /// (y − fitted)/σ.
    pub(super) fn residuals(&self) -> impl Iterator<Item = f64> {
        self.curve
            .target()
            .iter()
            .zip(&self.fitted)
            .enumerate()
            .map(|(row, (y, fitted))| (y - fitted) / self.deviation(row))
    }

    fn rss(&self) -> f64 {
        self.residuals().map(|residual| residual * residual).sum()
    }

    fn degrees(&self) -> usize {
        self.covariance.as_ref().map_or(self.fitted.len().saturating_sub(self.x.len()), |covariance| covariance.degrees)
    }

    fn r_squared(&self) -> f64 {
        let weighted = || self.curve.target().iter().enumerate().map(|(row, &y)| (y, self.deviation(row).powi(-2)));
        let mean = weighted().map(|(y, weight)| y * weight).sum::<f64>() / weighted().map(|point| point.1).sum::<f64>();
        1.0 - self.rss() / weighted().map(|(y, weight)| weight * (y - mean).powi(2)).sum::<f64>()
    }

    /// The chance of a χ² as large, if σ is right and so is the formula.
    fn p_value(&self) -> Option<f64> {
        let law = ChiSquared::new(self.degrees() as f64).ok().filter(|_| self.sigma.is_some() && self.loss.is_none());
        law.zip(Some(self.rss()).filter(|rss| rss.is_finite())).map(|(law, rss)| law.sf(rss))
    }

    /// The half-width of an interval, in standard errors.
    pub(super) fn quantile(&self) -> f64 {
        let share = f64::midpoint(1.0, self.level);
        if self.noise == Noise::Known || self.degrees() > MANY_DEGREES {
            return Normal::standard().inverse_cdf(share);
        }
        StudentsT::new(0.0, 1.0, self.degrees() as f64).map_or(f64::NAN, |law| law.inverse_cdf(share))
    }

    fn errors(&self) -> Vec<f64> {
        self.covariance.as_ref().map_or(vec![f64::NAN; self.x.len()], Covariance::standard_errors)
    }

    fn undetermined(&self) -> Vec<&String> {
        let indices = self.covariance.iter().flat_map(|covariance| &covariance.undetermined);
        indices.map(|&j| &self.equation.parameters[j]).collect()
    }

    fn correlations(&self) -> Option<Vec<Vec<f64>>> {
        let (errors, rows) = (self.errors(), self.covariance.as_ref()?.matrix.chunks(self.x.len()));
        let row =
            |(row, own): (&[f64], &f64)| row.iter().zip(&errors).map(|(entry, error)| entry / error / own).collect();
        Some(rows.zip(&errors).map(row).collect())
    }

    /// What the reader should know before quoting the errors.
    pub(super) fn doubts(&self, domain: &Domain) -> Vec<String> {
        let (mut doubts, undetermined) = (Vec::new(), self.undetermined());
        if self.covariance.is_none() {
            return doubts;
        }
        if !undetermined.is_empty() {
            let remedy = "simplify the formula, or fix one with equal --bounds";
            doubts.push(format!(
                "the data cannot determine {}: other values fit as well; {remedy}",
                listed(undetermined)
            ));
        }
        if self.degrees() == 0 && self.noise == Noise::Estimated {
            doubts.push("there are as many parameters as points, so the scatter gives no standard errors".into());
        }
        if let Domain::Box { lower, upper } = domain {
            let is_held = |&j: &usize| lower[j] < upper[j] && (self.x[j] <= lower[j] || self.x[j] >= upper[j]);
            for j in (0..self.x.len()).filter(is_held) {
                let name = &self.equation.parameters[j];
                doubts.push(format!("{name} lies on its bound; the errors are those of a fit without that bound"));
            }
        }
        if self.noise == Noise::Known && self.p_value().is_some_and(|p| p < IMPROBABLE) {
            doubts.push(
                "the scatter is larger than --sigma allows, so the formula is wrong or the errors are too small".into(),
            );
        }
        doubts
    }

    pub(super) fn parameters(&self) -> Cells {
        let (percent, quantile, undetermined) =
            (text::number(100.0 * self.level), self.quantile(), self.undetermined());
        let header = [
            "parameter".into(),
            "value".into(),
            "standard error".into(),
            format!("lower {percent}%"),
            format!("upper {percent}%"),
        ];
        let row = |((name, &x), error): ((&String, &f64), f64)| {
            let needed = (x / error).abs().log10().ceil() + 2.0;
            let shown =
                |value: f64| significant(value, if error > 0.0 { (needed as usize).clamp(DIGITS, 15) } else { DIGITS });
            let rest = match error {
                _ if undetermined.contains(&name) => ["not determined".into(), String::new(), String::new()],
                _ if !error.is_finite() => Default::default(),
                _ => [significant(error, ERROR_DIGITS), shown(x - quantile * error), shown(x + quantile * error)],
            };
            [name.clone(), shown(x)].into_iter().chain(rest).collect()
        };
        (header.into(), self.equation.parameters.iter().zip(self.x).zip(self.errors()).map(row).collect())
    }

    /// The lower triangle, if there is one and it is small enough to read.
    pub(super) fn correlation_table(&self) -> Option<Cells> {
        let (names, n) = (&self.equation.parameters, self.x.len());
        let correlations = self.correlations().filter(|_| (2..=MOST_CORRELATED).contains(&n))?;
        let cell = |i: usize, j: usize| match correlations[i][j] {
            correlation if j < i && correlation.is_finite() => format!("{correlation:.3}"),
            _ => String::new(),
        };
        let row = |i: usize| [names[i].clone()].into_iter().chain((0..n - 1).map(|j| cell(i, j))).collect::<Vec<_>>();
        let rows: Vec<_> = (1..n).map(row).collect();
        let header = ["correlation".to_owned()].into_iter().chain(names[..n - 1].iter().cloned()).collect();
        rows.iter().any(|row| row[1..].iter().any(|cell| !cell.is_empty())).then_some((header, rows))
    }

    pub(super) fn facts(&self) -> Vec<(&'static str, String)> {
        let (rss, degrees) = (self.rss(), self.degrees());
        let freedom = format!("{} of freedom", counted(degrees, "degree"));
        let mut facts = vec![("points", format!("{}, which leave {freedom}", self.fitted.len()))];
        facts.push((if self.sigma.is_some() { "χ²" } else { "sum of squares" }, significant(rss, 10)));
        if degrees > 0 {
            let chance = self.p_value().map(|p| format!(" (p = {})", significant(p, 2))).unwrap_or_default();
            facts.push(match self.sigma {
                Some(_) => ("χ² per degree", format!("{}{chance}", significant(rss / degrees as f64, ERROR_DIGITS))),
                None => ("residual deviation", significant((rss / degrees as f64).sqrt(), ERROR_DIGITS)),
            });
        }
        facts.extend(Some(self.r_squared()).filter(|share| share.is_finite()).map(|share| ("R²", text::number(share))));
        if let Some((name, scale)) = self.loss {
            let beyond = counted(self.residuals().filter(|residual| residual.abs() > scale).count(), "point");
            facts.push((
                "loss",
                format!("{name}, with {beyond} beyond its scale of {}", significant(scale, ERROR_DIGITS)),
            ));
        }
        let source = match (self.loss, self.noise, self.sigma) {
            _ if self.covariance.is_none() => "none, since the solve did not end at a fit",
            (Some(_), ..) => "from the scatter, under the loss",
            (_, Noise::Known, _) => "from sigma",
            (.., Some(_)) => "from sigma, scaled to the scatter (--absolute-sigma does not scale them)",
            (.., None) => "from the scatter",
        };
        facts.push(("errors", source.into()));
        facts
    }

    pub(super) fn text(&self) -> String {
        let table = |(header, rows): Cells| text::table(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows);
        let parts =
            [Some(table(self.parameters())), self.correlation_table().map(table), Some(text::facts(self.facts()))];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    /// What is not finite, such as the error of a parameter that is not determined, is `null`.
    pub(super) fn json(&self) -> Value {
        let (errors, quantile, rss) = (self.errors(), self.quantile(), self.rss());
        let intervals: Vec<_> =
            self.x.iter().zip(&errors).map(|(x, error)| [x - quantile * error, x + quantile * error]).collect();
        let covariance =
            self.covariance.as_ref().map(|covariance| covariance.matrix.chunks(self.x.len()).collect::<Vec<_>>());
        json!({
            "parameters": self.equation.parameters,
            "x": self.x,
            "standard_errors": errors,
            "intervals": intervals,
            "level": self.level,
            "covariance": covariance,
            "correlations": self.correlations(),
            "undetermined": self.undetermined(),
            "rows": self.fitted.len(),
            "rss": rss,
            "residual_degrees": self.degrees(),
            "residual_deviation": (rss / self.degrees() as f64).sqrt(),
            "r_squared": self.r_squared(),
            "p_value": self.p_value(),
            "absolute_sigma": self.noise == Noise::Known,
            "loss": self.loss.map_or("linear", |loss| loss.0),
            "f_scale": self.loss.map(|loss| loss.1),
        })
    }
}
