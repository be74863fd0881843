//! The flags of a regression's penalty.

use cycloid::model::RegressionBuilder;
use cycloid_kit::terms::Encoder;
use serde_json::{Map, Value};

use crate::error::{Result, quoted, refuse, require};
use crate::job::non_negative;

#[derive(clap::Args)]
#[command(next_help_heading = "Penalty")]
pub(crate) struct PenaltyFlags {
    /// The penalty on the sum of the coefficients' absolute values, which sets some to zero
    #[arg(long, value_name = "A", default_value = "0", value_parser = non_negative, allow_negative_numbers = true)]
    l1: f64,
    /// The penalty on half the sum of their squares
    #[arg(long, value_name = "A", default_value = "0", value_parser = non_negative, allow_negative_numbers = true)]
    l2: f64,
    /// A column or feature that the penalty leaves out. Repeat the flag, or separate names by commas
    #[arg(long, value_name = "COLUMN", alias = "unpenalized")]
    unpenalised: Vec<String>,
    /// Weigh the penalty by each column's standard deviation, as --cv and --path do by default
    #[arg(long, alias = "standardise", conflicts_with = "no_standardize")]
    standardize: bool,
    /// Let the penalty act on the coefficients in their own units, as a given --l1 or --l2 does by default
    #[arg(long, alias = "no-standardise")]
    no_standardize: bool,
    /// Keep the coefficients at zero or above
    #[arg(long)]
    pub positive: bool,
}

impl PenaltyFlags {
    pub(crate) fn is_penalised(&self) -> bool {
        self.l1 > 0.0 || self.l2 > 0.0
    }

    /// Each name as it was written, and then its parts between commas.
    pub(super) fn unpenalised_names(&self) -> impl Iterator<Item = &str> {
        self.unpenalised.iter().flat_map(|text| text.split(',').map(str::trim).chain([text.as_str()]))
    }

    pub(super) fn apply<'a>(&self, builder: RegressionBuilder<'a>, encoder: &Encoder) -> Result<RegressionBuilder<'a>> {
        let mut builder = builder.l1(self.l1).l2(self.l2).positive(self.positive);
        if self.standardize || self.no_standardize {
            builder = builder.standardize(self.standardize);
        }
        let mut unpenalised = Vec::new();
        for text in &self.unpenalised {
            // A name may have a comma of its own.
            match encoder.features_of("--unpenalised", text) {
                Ok(features) => unpenalised.extend(features),
                Err(_) => {
                    for name in text.split(',') {
                        unpenalised.extend(encoder.features_of("--unpenalised", name.trim())?);
                    }
                }
            }
        }
        Ok(builder.unpenalised(unpenalised))
    }

    /// How the model was penalised, beyond l1 and l2.
    pub(super) fn describe(&self, settings: &mut Map<String, Value>) {
        if !self.unpenalised.is_empty() {
            settings.insert("unpenalised".into(), self.unpenalised.clone().into());
        }
    }
}

/// Each feature's bounds, from texts such as age=0:,price=-1:0. Empty if there are none.
pub(super) fn bounds(texts: &[String], encoder: &Encoder) -> Result<Vec<(f64, f64)>> {
    let mut bounds = vec![(f64::NEG_INFINITY, f64::INFINITY); if texts.is_empty() { 0 } else { encoder.width() }];
    for text in texts {
        let is_list = text.split(',').all(|part| part.contains(':'));
        for part in text.splitn(if is_list { usize::MAX } else { 1 }, ',') {
            let (name, range) = parse_bounds(part)?;
            encoder.features_of("--bounds", name)?.into_iter().for_each(|feature| bounds[feature] = range);
        }
    }
    Ok(bounds)
}

fn parse_bounds(text: &str) -> Result<(&str, (f64, f64))> {
    let end = |text: &str, none: f64| if text.trim().is_empty() { Some(none) } else { text.trim().parse().ok() };
    let parsed = text.rsplit_once('=').and_then(|(name, range)| {
        let (low, high) = range.split_once(':')?;
        Some((name.trim(), (end(low, f64::NEG_INFINITY)?, end(high, f64::INFINITY)?)))
    });
    let Some((name, (low, high))) = parsed else {
        refuse!("--bounds has {}; write COLUMN=LOW:HIGH, and leave a side empty for no bound", quoted(text))
    };
    require!(low <= high, "--bounds: {} cannot be at least {low} and at most {high}", quoted(name));
    Ok((name, (low, high)))
}
