//! The variables of a formula: their names, where they start and where they live.

use clap::Args;
use cycloid::{Domain, Objective, Solver};

use crate::data::number;
use crate::error::{Error, Result, listed, quoted, refuse, require};

#[derive(Args)]
#[command(next_help_heading = "Variables")]
pub(super) struct SpaceFlags {
    /// Every variable with its first value, as in x=-1.2,y=1. A matrix is listed row after row
    #[arg(long, required = true, value_name = "NAME=VALUE,...", allow_hyphen_values = true)]
    pub start: Vec<String>,
    /// Bounds on some variables, as in x=0:1,y=:5
    #[arg(long, value_name = "NAME=LOW:HIGH,...", allow_hyphen_values = true)]
    pub bounds: Vec<String>,
    /// Where the variables live: reals, box, orthant, simplex, spectraplex, psd, sphere or stiefel:p=COLUMNS [default: reals]
    #[arg(long)]
    pub domain: Option<String>,
    /// The function h, such as entropy or power:p=3 [default: the one that suits the domain]
    #[arg(long)]
    pub geometry: Vec<String>,
}

/// The variables, in the order of `--start`.
#[derive(Clone)]
pub(super) struct Space {
    pub names: Vec<String>,
    pub x0: Vec<f64>,
    /// `None` leaves the choice to the geometry.
    pub domain: Option<Domain>,
    pub geometry: Option<String>,
}

impl SpaceFlags {
    pub(super) fn resolve(&self) -> Result<Space> {
        require!(
            self.geometry.len() <= 1,
            "--geometry is given {} times; only flow takes several",
            self.geometry.len()
        );
        Ok(self.resolve_each()?.remove(0))
    }

    /// The variables in each geometry that is named, or in the default one.
    pub(super) fn resolve_each(&self) -> Result<Vec<Space>> {
        let (mut names, mut x0) = (Vec::new(), Vec::new());
        for (name, value) in assignments("--start", "x=-1.2,y=1", &self.start)? {
            names.push(name.to_owned());
            x0.push(finite("--start", name, value)?);
        }
        require!(!names.is_empty(), "--start is empty; give each variable a value, as in --start x=-1.2,y=1");
        let domain = match &self.domain {
            named if self.bounds.is_empty() => named.as_deref().map(str::parse).transpose()?,
            Some(named) if !named.trim().eq_ignore_ascii_case("box") => {
                refuse!("--bounds makes the domain a box, so it cannot go with --domain {named}")
            }
            _ => Some(bounded(&names, &self.bounds)?),
        };
        let plain = Space { names, x0, domain, geometry: None };
        let named = |geometry: &String| Space { geometry: Some(geometry.clone()), ..plain.clone() };
        Ok(if self.geometry.is_empty() { vec![plain] } else { self.geometry.iter().map(named).collect() })
    }
}

/// The box that `--bounds` describes.
pub(super) fn bounded(names: &[String], lists: &[String]) -> Result<Domain> {
    let (mut lower, mut upper) = (vec![f64::NEG_INFINITY; names.len()], vec![f64::INFINITY; names.len()]);
    for (name, range) in assignments("--bounds", "x=0:1,y=:5", lists)? {
        let at = position("--bounds", names, name)?;
        let Some((low, high)) = range.split_once(':') else {
            refuse!("--bounds: {name} has {}; write LOW:HIGH, and leave a side empty for no bound", quoted(range))
        };
        for (text, bound) in [(low.trim(), &mut lower[at]), (high.trim(), &mut upper[at])] {
            if !text.is_empty() && text.parse() != Ok(*bound) {
                *bound = finite("--bounds", name, text)?;
            }
        }
        require!(lower[at] <= upper[at], "--bounds: {name} cannot be at least {low} and at most {high}");
    }
    Ok(Domain::Box { lower, upper })
}

impl Space {
    /// The solve of an objective over these variables.
    pub(super) fn solver<'a>(&self, objective: impl Objective + 'a) -> Solver<'a> {
        let mut solver = cycloid::minimize(objective, &self.x0);
        if let Some(domain) = &self.domain {
            solver = solver.domain(domain.clone());
        }
        match &self.geometry {
            Some(geometry) => solver.geometry(geometry),
            None => solver,
        }
    }

    /// Another vector over the variables, such as a velocity, from a flag of the form `x=1,y=2`. The rest are 0.
    pub(super) fn vector(&self, flag: &str, lists: &[String]) -> Result<Vec<f64>> {
        let mut vector = vec![0.0; self.names.len()];
        for (name, value) in assignments(flag, "x=1,y=2", lists)? {
            vector[position(flag, &self.names, name)?] = finite(flag, name, value)?;
        }
        Ok(vector)
    }
}

pub(super) fn assignments<'t>(flag: &str, example: &str, lists: &'t [String]) -> Result<Vec<(&'t str, &'t str)>> {
    let mut seen = std::collections::HashSet::new();
    let items = lists.iter().flat_map(|list| list.split([',', ';'])).filter(|item| !item.trim().is_empty());
    let assignment = |item: &'t str| match item.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
        Some(("", _)) | None => refuse!("{flag}: {} names no variable; write {flag} {example}", quoted(item.trim())),
        Some((name, _)) if !seen.insert(name) => refuse!("{flag}: {} is given twice", quoted(name)),
        Some(pair) => Ok(pair),
    };
    items.map(assignment).collect()
}

fn position(flag: &str, names: &[String], name: &str) -> Result<usize> {
    let unknown = || Error(format!("{flag}: {} is not among the variables {}", quoted(name), listed(names)));
    names.iter().position(|known| known == name).ok_or_else(unknown)
}

pub(super) fn finite(flag: &str, name: &str, text: &str) -> Result<f64> {
    number::plain(text.replace('−', "-").as_bytes())
        .ok_or_else(|| Error(format!("{flag}: {name} must be a finite number, not {}", quoted(text))))
}
