//! A fitted model, and the JSON file that holds it. docs/files.md describes the fields.
//!
//! Version 2 adds to version 1 and changes nothing in it. A file states the lowest version that can hold its model, so
//! that older releases refuse only what they would misread.

use std::fmt::Display;
use std::io::Read;

use cycloid::model::{Coefficients, Loss};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Error, Result, refuse, require};
use crate::observations::Learned;
use crate::terms::{Encoder, Expression};

const FORMAT: &str = "cycloid-model";
const VERSION: u64 = 2;
const CURVE: &str = "curve";
const MODELS_OF_VERSION_1: [&str; 4] = ["linear", "logistic", "softmax", "poisson"];

/// What a model file holds.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Saved {
    Regression(Box<Fitted>),
    Curve(Curve),
}

/// A regression.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fitted {
    /// The name of the loss.
    pub model: String,
    pub target: String,
    /// As the user wrote it, for people: the terms below are what predicts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub formula: Option<String>,
    /// In order, so that a logistic model gives the probability of the second. Empty unless it classifies.
    pub classes: Vec<String>,
    pub columns: Encoder,
    pub offset: Option<String>,
    pub exposure: Option<String>,
    /// Those of the formula.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offset_terms: Vec<Expression>,
    /// A row for each class of a softmax, and otherwise one row.
    pub coef: Vec<Vec<f64>>,
    pub intercept: Vec<f64>,
    pub l1: f64,
    pub l2: f64,
    pub positive: bool,
    pub rows: usize,
    /// How the fit ended.
    pub reason: String,
    /// Whatever else tells how it was fitted, such as a family's `power`. None of it may bear on a prediction.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub settings: Map<String, Value>,
}

/// A function of some columns, with fitted parameters.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "model", rename = "curve")]
pub struct Curve {
    pub target: String,
    pub function: Expression,
    pub rows: usize,
    /// How the fit ended.
    pub reason: String,
    /// Whatever else tells how it was fitted, such as the covariance.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub settings: Map<String, Value>,
}

#[derive(Serialize)]
struct Stored<'m> {
    format: &'static str,
    version: u64,
    #[serde(flatten)]
    saved: &'m Saved,
}

impl Saved {
    /// The contents of the file.
    pub fn text(&self) -> Result<String> {
        let is_first = matches!(self, Self::Regression(fitted) if fitted.fits_version_1());
        let stored = Stored { format: FORMAT, version: if is_first { 1 } else { VERSION }, saved: self };
        Ok(serde_json::to_string_pretty(&stored).map_err(|cause| Error(cause.to_string()))? + "\n")
    }

    /// Reads a file of any version, which messages call `name`.
    pub fn read(bytes: impl Read, name: &dyn Display) -> Result<Self> {
        let foreign = |cause: &dyn Display| {
            Error(format!("{name} is damaged or is not a model file ({cause}); make one with `cycloid fit --out`"))
        };
        let text = std::io::BufReader::new(encoding_rs_io::DecodeReaderBytes::new(bytes));
        let stored: Value = serde_json::from_reader(text).map_err(|cause| foreign(&cause))?;
        match (stored["format"].as_str(), stored["version"].as_u64()) {
            (Some(FORMAT), Some(1..=VERSION)) => {}
            (Some(FORMAT), Some(newer)) if newer > VERSION => {
                refuse!("{name} has version {newer}, from a newer cycloid (this one reads {VERSION}); upgrade cycloid")
            }
            _ => return Err(foreign(&"it states no known format and version")),
        }
        let saved = if stored["model"] == CURVE {
            Curve::deserialize(stored).map(Self::Curve)
        } else {
            Fitted::deserialize(stored).map(|fitted| Self::Regression(Box::new(fitted)))
        };
        let saved = saved.map_err(|cause| foreign(&cause))?;
        if let Self::Regression(fitted) = &saved {
            fitted.columns.check().and_then(|()| fitted.coefficients()).map_err(|cause| foreign(&cause))?;
        }
        saved.needs().map_err(|cause| foreign(&cause))?;
        Ok(saved)
    }

    /// The name of the loss, or `curve`.
    pub fn model(&self) -> &str {
        self.regression().map_or(CURVE, |fitted| &fitted.model)
    }

    pub fn target(&self) -> &str {
        match self {
            Self::Regression(fitted) => &fitted.target,
            Self::Curve(curve) => &curve.target,
        }
    }

    pub fn classes(&self) -> &[String] {
        self.regression().map_or(&[], |fitted| &fitted.classes)
    }

    pub fn reason(&self) -> &str {
        match self {
            Self::Regression(fitted) => &fitted.reason,
            Self::Curve(curve) => &curve.reason,
        }
    }

    pub fn regression(&self) -> Option<&Fitted> {
        if let Self::Regression(fitted) = self { Some(fitted) } else { None }
    }
}

impl Fitted {
    /// A converged fit without a penalty, an offset or an exposure, for the caller to complete.
    pub fn new(loss: Loss, target: &str, learned: &Learned, columns: Encoder, coefficients: &Coefficients) -> Self {
        let (width, coef) = (coefficients.coef().len() / coefficients.intercept().len(), coefficients.coef());
        Self {
            model: loss.name().into(),
            target: target.into(),
            formula: learned.plan.formula.clone(),
            classes: learned.classes.clone(),
            columns,
            offset: None,
            exposure: None,
            offset_terms: learned.plan.offsets.clone(),
            coef: (0..coefficients.intercept().len()).map(|output| coef[output * width..][..width].to_vec()).collect(),
            intercept: coefficients.intercept().to_vec(),
            l1: 0.0,
            l2: 0.0,
            positive: false,
            rows: learned.rows,
            reason: cycloid::Reason::Converged.name().into(),
            settings: Map::new(),
        }
    }

    fn fits_version_1(&self) -> bool {
        MODELS_OF_VERSION_1.contains(&self.model.as_str())
            && self.columns.is_plain()
            && self.offset_terms.is_empty()
            && self.columns.width() > 0
    }

    pub fn is_softmax(&self) -> bool {
        self.coef.len() > 1
    }

    pub fn coefficients(&self) -> Result<Coefficients> {
        let loss: Loss = self.model.parse()?;
        let classes =
            if loss == Loss::Softmax { self.classes.len().max(2) } else { 2 * usize::from(loss.is_classifier()) };
        let (outputs, width) = (if loss == Loss::Softmax { classes } else { 1 }, self.columns.width());
        require!(
            [self.coef.len(), self.intercept.len(), self.classes.len()] == [outputs, outputs, classes]
                && self.coef.iter().all(|row| row.len() == width),
            "its coefficients do not match its columns and classes"
        );
        Ok(Coefficients::new(loss, self.coef.concat(), self.intercept.clone())?)
    }
}

/// Classes for JSON: as numbers if they all are.
pub fn class_values(classes: &[String]) -> Vec<Value> {
    let numbers: Option<Vec<_>> = classes.iter().map(|class| class.parse().ok().map(Value::Number)).collect();
    numbers.unwrap_or_else(|| classes.iter().map(|class| class.as_str().into()).collect())
}
