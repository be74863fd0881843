//! The samplers' names and keys.

use crate::Error;
use crate::error::require;
use crate::spec::{self, Entry};

const USUAL_WARMUP: usize = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Underdamped trajectories, accepted or rejected as a whole.
    Auto,
    Overdamped,
    Underdamped,
    Mirror,
}

/// How much of the metric is learned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Learning {
    Identity,
    Diagonal,
    Dense,
}

/// `None` is to be tuned.
#[derive(Clone, Copy, Debug)]
pub struct Scheme {
    pub kind: Kind,
    pub step: Option<f64>,
    pub friction: Option<f64>,
    pub is_adjusted: bool,
    pub metric: Learning,
    /// The mean acceptance probability at which the step is aimed.
    pub acceptance: f64,
    /// Whether the warm-up may raise that aim, because the user did not set it.
    pub may_slow_down: bool,
    /// Iterations for each draw that is kept.
    pub thin: usize,
}

const KEYS: &[&str] = &["step", "adjust", "metric", "accept", "thin"];
const SAMPLERS: &[Entry<Kind>] = &[
    Entry { name: "auto", keys: &["metric", "accept", "thin"], build: Kind::Auto },
    Entry { name: "overdamped", keys: KEYS, build: Kind::Overdamped },
    Entry {
        name: "underdamped",
        keys: &["step", "friction", "adjust", "metric", "accept", "thin"],
        build: Kind::Underdamped,
    },
    Entry { name: "mirror", keys: KEYS, build: Kind::Mirror },
];

/// The names of the samplers.
pub fn names() -> Vec<&'static str> {
    spec::names(SAMPLERS)
}

impl Scheme {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let (&kind, spec) = spec::lookup("sampler", SAMPLERS, text)?;
        let step = spec.positive("step")?;
        let is_adjusted = spec.flag("adjust")?.unwrap_or(step.is_none());
        require!(is_adjusted || step.is_some(), "adjust=false needs a step, since the step is tuned by its rejections");
        let metric = match spec.text("metric").map(str::to_ascii_lowercase).as_deref() {
            None if step.is_none() && matches!(kind, Kind::Auto | Kind::Mirror) => Learning::Dense,
            None | Some("identity") => Learning::Identity,
            Some("diagonal") => Learning::Diagonal,
            Some("dense") => Learning::Dense,
            Some(other) => {
                return Err(Error::Input(format!("metric must be identity, diagonal or dense, not '{other}'")));
            }
        };
        let is_textbook_mirror = kind == Kind::Mirror && !is_adjusted;
        require!(!is_textbook_mirror || metric == Learning::Identity, "unadjusted mirror Langevin has the metric ∇²h");
        // 0.574 is optimal for single overdamped steps (Roberts and Rosenthal, 1998). A rejected underdamped step
        // reverses the momentum, so it must be rare.
        let usual = match kind {
            Kind::Auto => 0.8,
            Kind::Underdamped => 0.95,
            Kind::Overdamped | Kind::Mirror => 0.574,
        };
        let (acceptance, thin) = (spec.positive("accept")?.unwrap_or(usual), spec.integer("thin")?.unwrap_or(1));
        require!(acceptance < 1.0, "accept must lie between 0 and 1, not {acceptance}");
        require!(thin > 0, "thin must be at least 1");
        let may_slow_down = kind == Kind::Auto && spec.text("accept").is_none();
        Ok(Self {
            kind,
            step,
            friction: spec.positive("friction")?,
            is_adjusted,
            metric,
            acceptance,
            may_slow_down,
            thin,
        })
    }

    pub fn usual_warmup(&self, draws: usize) -> usize {
        if self.kind == Kind::Auto { USUAL_WARMUP } else { USUAL_WARMUP.max(draws.saturating_mul(self.thin) / 4) }
    }

    /// The leapfrog's step for the user's, which for a first-order diffusion is the time δ = h²/2.
    pub fn leapfrog_step(&self, step: f64) -> f64 {
        if self.has_momentum() { step } else { (2.0 * step).sqrt() }
    }

    /// The inverse of [`leapfrog_step`](Self::leapfrog_step).
    pub fn own_step(&self, h: f64) -> f64 {
        if self.has_momentum() { h } else { 0.5 * h * h }
    }

    pub fn has_momentum(&self) -> bool {
        matches!(self.kind, Kind::Auto | Kind::Underdamped)
    }

    pub fn description(&self) -> String {
        let name = match self.kind {
            Kind::Auto => "auto: underdamped Langevin trajectories",
            Kind::Overdamped => "overdamped Langevin",
            Kind::Underdamped => "underdamped Langevin",
            Kind::Mirror => "mirror Langevin",
        };
        format!(
            "{name}, {}",
            if self.is_adjusted { "Metropolis-adjusted" } else { "unadjusted and so biased by its step" }
        )
    }
}
