//! The components from which a prior is made.

use std::collections::BTreeSet;

use super::errors::{Components, WIDEST_SCALE, check, quantile};
use crate::Error;
use crate::error::require;
use crate::spec::{self, Entry, Spec};

const LOCATIONS: usize = 300;
/// Unless told otherwise, scales start at this share of the least standard error and rise by factors of √2.
const LEAST_SCALE: f64 = 0.1;
const MOST_COMPONENTS: usize = 100_000;
/// `auto` is as fine as this quantile of the standard errors calls for, so that a few precise rows do not enlarge it.
const PRECISE_SHARE: f64 = 0.05;
/// Its narrowest normals have these shares of that error, on and off the centre.
const NARROWEST_CENTRED: f64 = 0.25;
const NARROWEST_SHIFTED: f64 = 0.125;
/// A normal off the centre needs this many estimates within half its deviation, and those with the most are kept.
const FEWEST_ROWS: usize = 3;
const MOST_SHIFTED: usize = 256;

/// The components of a prior.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Grid {
    /// Point masses at these places, which can make a prior of any shape.
    Locations(Vec<f64>),
    /// Centred normals with these standard deviations, which make a prior that is symmetric and peaks at 0. A
    /// deviation of 0 is the point mass there.
    Scales(Vec<f64>),
    /// A point mass at 0, centred normals, and normals of several widths wherever the estimates gather. The fit leans
    /// towards the point mass, which keeps false sign rates calibrated.
    #[non_exhaustive]
    Auto {
        /// The mean of each component. The centred ones come first.
        means: Vec<f64>,
        /// Its standard deviation.
        deviations: Vec<f64>,
    },
}

type Build = fn(&Spec, &[f64], &[f64]) -> Result<Grid, Error>;

const KEYS: &[&str] = &["count", "from", "to"];
const GRIDS: &[Entry<Build>] = &[
    Entry { name: "auto", keys: &[], build: auto },
    Entry { name: "locations", keys: KEYS, build: locations },
    Entry { name: "scales", keys: KEYS, build: scales },
];

/// Components lie only where estimates do, so a far or vague row adds a few wide ones and moves none.
fn auto(_: &Spec, estimates: &[f64], errors: &[f64]) -> Result<Grid, Error> {
    let precise = quantile(errors.iter().copied(), PRECISE_SHARE).unwrap_or(1.0);
    let least = NARROWEST_CENTRED * precise;
    // Scales rise by factors of √2, and each estimate calls for those from a third of its size to just above it.
    let steps: BTreeSet<i32> = estimates.iter().map(|b| (2.0 * (b.abs() / least).max(1.0).log2()) as i32).collect();
    let steps: BTreeSet<i32> = steps.into_iter().flat_map(|step| (step - 3).max(0)..=step + 1).collect();
    let centred = steps.into_iter().map(|step| (0.0, least * (0.5 * f64::from(step)).exp2()));
    let shifted = shifted_normals(estimates, errors, NARROWEST_SHIFTED * precise);
    let (means, deviations) = std::iter::once((0.0, 0.0)).chain(centred).chain(shifted).unzip();
    Ok(Grid::Auto { means, deviations })
}

/// Means and deviations. The deviations double from the narrowest, and the means are their multiples.
fn shifted_normals(estimates: &[f64], errors: &[f64], narrowest: f64) -> Vec<(f64, f64)> {
    let mut rows: Vec<(f64, f64)> = estimates.iter().copied().zip(errors.iter().copied()).collect();
    rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut cells, mut deviation) = (Vec::new(), narrowest);
    while !rows.is_empty() {
        rows.retain(|row| row.0.abs() >= 0.5 * deviation);
        let sharp_enough = rows.iter().filter(|row| row.1 * NARROWEST_SHIFTED < 2.0 * deviation);
        let means: Vec<f64> = sharp_enough.map(|row| (row.0 / deviation).round() * deviation).collect();
        let crowded = means.chunk_by(|a, b| a == b).filter(|cell| cell.len() >= FEWEST_ROWS);
        cells.extend(crowded.map(|cell| (cell.len(), cell[0], deviation)));
        deviation *= 2.0;
    }
    cells.sort_by_key(|cell| std::cmp::Reverse(cell.0));
    cells.truncate(MOST_SHIFTED);
    cells.sort_by(|a, b| a.1.total_cmp(&b.1));
    cells.into_iter().map(|(_, mean, deviation)| (mean, deviation)).collect()
}

fn locations(spec: &Spec, estimates: &[f64], _: &[f64]) -> Result<Grid, Error> {
    let from = spec.number("from")?.unwrap_or_else(|| estimates.iter().copied().fold(f64::INFINITY, f64::min));
    let to = spec.number("to")?.unwrap_or_else(|| estimates.iter().copied().fold(f64::NEG_INFINITY, f64::max));
    let places = shares(from, to, spec.integer("count")?.unwrap_or(LOCATIONS))?
        .map(|share| crate::vector::between(from, to, share));
    // A grid that is meant to pass through 0 must do so exactly, since that point has neither sign.
    Ok(Grid::Locations(places.map(|at| if at.abs() < 4.0 * f64::EPSILON * (to - from) { 0.0 } else { at }).collect()))
}

fn scales(spec: &Spec, estimates: &[f64], errors: &[f64]) -> Result<Grid, Error> {
    let from =
        spec.positive("from")?.unwrap_or_else(|| LEAST_SCALE * errors.iter().copied().fold(f64::INFINITY, f64::min));
    let excess = estimates.iter().zip(errors).map(|(b, s)| b * b - s * s).fold(0.0, f64::max);
    let to = spec.positive("to")?.unwrap_or((2.0 * excess.sqrt()).max(8.0 * from));
    let count = spec.integer("count")?.unwrap_or(((2.0 * (to / from).log2() - 1e-9).ceil() as usize).saturating_add(1));
    let positive = shares(from, to, count)?.map(|share| from * (to / from).powf(share));
    Ok(Grid::Scales(std::iter::once(0.0).chain(positive).collect()))
}

/// Evenly spaced shares of the way between the ends of a grid.
fn shares(from: f64, to: f64, count: usize) -> Result<impl Iterator<Item = f64>, Error> {
    require!(from <= to, "the grid runs from {from} to {to}; its start must not be above its end");
    require!((1..=MOST_COMPONENTS).contains(&count), "a grid has from 1 to {MOST_COMPONENTS} points, not {count}");
    let count = if from == to { 1 } else { count };
    Ok((0..count).map(move |k| k as f64 / (count - 1).max(1) as f64))
}

impl Grid {
    /// The grid that `text` spells for this data.
    ///
    /// - `auto` is [`Grid::Auto`], which is the one to use unless you need one of the others.
    /// - `locations:count=300,from=A,to=B` is evenly spaced, by default over the range of the estimates.
    /// - `scales:count=N,from=A,to=B` is 0 and then a geometric series. By default it rises in steps of at most √2
    ///   from a tenth of the least standard error to twice the largest √(b² − s²).
    pub fn parse(text: &str, estimates: &[f64], errors: &[f64]) -> Result<Self, Error> {
        let (build, spec) = spec::lookup("grid", GRIDS, text)?;
        check(estimates, errors)?;
        build(&spec, estimates, errors)
    }

    /// `auto`, `locations` or `scales`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Auto { .. } => "auto",
            Self::Locations(_) => "locations",
            Self::Scales(_) => "scales",
        }
    }

    /// The locations or the scales; for `auto`, the means.
    pub fn points(&self) -> &[f64] {
        let (Self::Locations(points) | Self::Scales(points) | Self::Auto { means: points, .. }) = self;
        points
    }

    /// The mean of each component.
    pub fn means(&self) -> Vec<f64> {
        if let Self::Scales(scales) = self { vec![0.0; scales.len()] } else { self.points().to_vec() }
    }

    /// The standard deviation of each component, which is 0 for a point mass.
    pub fn deviations(&self) -> Vec<f64> {
        match self {
            Self::Locations(places) => vec![0.0; places.len()],
            Self::Scales(deviations) | Self::Auto { deviations, .. } => deviations.clone(),
        }
    }

    /// The share of the effects that are exactly 0 under the prior with the weights x.
    pub fn null_share(&self, x: &[f64]) -> f64 {
        let components = self.means().into_iter().zip(self.deviations());
        components.zip(x).filter(|(component, _)| *component == (0.0, 0.0)).fold(0.0, |share, (_, x)| share + x)
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        let least = if matches!(self, Self::Scales(_)) { 0.0 } else { -10.0 * WIDEST_SCALE };
        require!(!self.points().is_empty(), "the grid is empty");
        match self.points().iter().find(|point| !(least..=10.0 * WIDEST_SCALE).contains(point)) {
            Some(point) => Err(Error::Input(format!("{point:e} cannot be one of the grid's {}", self.name()))),
            None => Ok(()),
        }
    }

    /// `auto` without its normals off the centre, if it has any.
    pub(super) fn centred(&self) -> Option<Self> {
        let Self::Auto { means, deviations } = self else { return None };
        let count = means.iter().position(|&mean| mean != 0.0)?;
        Some(Self::Auto { means: means[..count].to_vec(), deviations: deviations[..count].to_vec() })
    }

    pub(super) fn components(&self) -> Components {
        let variances = self.deviations().iter().map(|deviation| deviation * deviation).collect();
        Components { means: self.means(), variances, are_points: matches!(self, Self::Locations(_)) }
    }
}
