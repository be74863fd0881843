//! A fitted model, and the JSON file that holds it. docs/files.md describes the fields.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use cycloid::model::{Coefficients, Loss};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::columns::Column;
use crate::error::{Error, Result, refuse, require};
use crate::output::OutputFile;

const FORMAT: &str = "cycloid-model";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Fitted {
    /// The name of the loss.
    pub model: String,
    pub target: String,
    /// In sorted order, so that a logistic model gives the probability of the second. Empty unless it classifies.
    pub classes: Vec<String>,
    pub columns: Vec<Column>,
    pub offset: Option<String>,
    pub exposure: Option<String>,
    /// A row for each class of a softmax, and otherwise one row.
    pub coef: Vec<Vec<f64>>,
    pub intercept: Vec<f64>,
    pub l1: f64,
    pub l2: f64,
    pub positive: bool,
    pub rows: usize,
    /// How the fit ended.
    pub reason: String,
}

#[derive(Serialize)]
struct Stored<'m> {
    format: &'static str,
    version: u64,
    #[serde(flatten)]
    fitted: &'m Fitted,
}

impl Fitted {
    pub(super) fn save(&self, file: &OutputFile) -> Result<()> {
        file.write(|out| {
            serde_json::to_writer_pretty(&mut *out, &Stored { format: FORMAT, version: VERSION, fitted: self })?;
            writeln!(out)
        })
    }

    pub(super) fn load(path: &Path) -> Result<Self> {
        let name = path.display();
        let foreign = |cause: &dyn std::fmt::Display| {
            Error(format!("{name} is damaged or is not a model file ({cause}); make one with `cycloid fit --out`"))
        };
        let file = File::open(path).map_err(|cause| Error::reading(path, cause))?;
        let text = encoding_rs_io::DecodeReaderBytes::new(file);
        let stored: Value = serde_json::from_reader(BufReader::new(text)).map_err(|cause| foreign(&cause))?;
        match (stored["format"].as_str(), stored["version"].as_u64()) {
            (Some(FORMAT), Some(VERSION)) => {}
            (Some(FORMAT), Some(newer @ VERSION..)) => {
                refuse!("{name} has version {newer}, from a newer cycloid (this one reads {VERSION}); upgrade cycloid")
            }
            _ => return Err(foreign(&"it states no known format and version")),
        }
        let fitted = Self::deserialize(stored).map_err(|cause| foreign(&cause))?;
        fitted.coefficients().map_err(|cause| foreign(&cause))?;
        Ok(fitted)
    }

    pub(super) fn features(&self) -> Vec<String> {
        self.columns.iter().flat_map(Column::features).collect()
    }

    pub(super) fn is_softmax(&self) -> bool {
        self.coef.len() > 1
    }

    pub(super) fn coefficients(&self) -> Result<Coefficients> {
        let loss: Loss = self.model.parse()?;
        let (outputs, classes) = match loss {
            Loss::Softmax => (self.classes.len().max(2), self.classes.len().max(2)),
            Loss::Logistic => (1, 2),
            _ => (1, 0),
        };
        let width: usize = self.columns.iter().map(Column::width).sum();
        require!(
            [self.coef.len(), self.intercept.len(), self.classes.len()] == [outputs, outputs, classes]
                && width > 0
                && self.coef.iter().all(|row| row.len() == width),
            "its coefficients do not match its columns and classes"
        );
        Ok(Coefficients::new(loss, self.coef.concat(), self.intercept.clone())?)
    }

    /// The classes for JSON: as numbers if they all are.
    pub(super) fn class_values(&self) -> Vec<Value> {
        let numbers: Option<Vec<_>> = self.classes.iter().map(|class| class.parse().ok().map(Value::Number)).collect();
        numbers.unwrap_or_else(|| self.classes.iter().map(|class| class.as_str().into()).collect())
    }
}
