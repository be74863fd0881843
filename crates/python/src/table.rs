//! Frames and vectors on their way to the kit's encoder, and saved models. Plans, surveys and what was learned from
//! them are JSON in Python, which does not look inside but may send them to another process.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cycloid::Threads;
use cycloid::model::Coefficients;
use cycloid_kit::model_file::{Fitted, Saved};
use cycloid_kit::observations::{Learned, Roles, Sample, Survey, Vector};
use cycloid_kit::predict::{NewRows, takes_exposure};
use cycloid_kit::table::{Cell, Declared, Table, as_label};
use cycloid_kit::terms::{Choice, Coding, Encoded, Encoder, ModelFormula, Plan, Variable};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::array::Layout;
use crate::borrowed::BorrowedArrays;
use crate::error::OrRaise;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<NativeSaved>()?;
    module.add_function(wrap_pyfunction!(features, module)?)?;
    module.add_function(wrap_pyfunction!(features_of, module)?)?;
    module.add_function(wrap_pyfunction!(keep_baselines, module)?)?;
    module.add_function(wrap_pyfunction!(fitted, module)?)?;
    module.add_function(wrap_pyfunction!(labels, module)?)?;
    module.add_function(wrap_pyfunction!(learn, module)?)?;
    module.add_function(wrap_pyfunction!(observe, module)?)?;
    module.add_function(wrap_pyfunction!(plan, module)?)?;
    module.add_function(wrap_pyfunction!(read, module)?)?;
    module.add_function(wrap_pyfunction!(survey, module)?)
}

/// The kit refuses only bad values.
pub fn refusal(error: cycloid_kit::Error) -> PyErr {
    PyValueError::new_err(error.0)
}

fn packed(value: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|cause| PyValueError::new_err(cause.to_string()))
}

fn unpacked<T: DeserializeOwned>(text: &str) -> PyResult<T> {
    serde_json::from_str(text).map_err(|cause| PyValueError::new_err(cause.to_string()))
}

#[derive(FromPyObject)]
enum Value {
    Text(String),
    Number(f64),
}

impl Value {
    fn cell(&self) -> Cell<'_> {
        match self {
            Self::Text(text) => Cell::Text(text),
            Self::Number(number) => Cell::Number(*number),
        }
    }
}

/// `cycloid.models._table.Column`.
#[derive(FromPyObject)]
struct Column<'py> {
    values: Bound<'py, PyAny>,
    cells: Option<Vec<Value>>,
    is_text: bool,
    order: Option<Vec<Value>>,
}

/// The kit's table of a `cycloid.models._table.Table`, whose columns are made one at a time.
pub fn table_of(table: &Bound<PyAny>) -> PyResult<Table> {
    let (name, names, rows, columns): (String, Vec<String>, usize, Bound<PyAny>) = table.extract()?;
    let mut table = Table::frame(&name, names, rows).map_err(refusal)?;
    for (at, column) in (0..table.width()).zip(columns.try_iter()?) {
        let Column { values, cells, is_text, order } = column?.extract()?;
        match cells {
            None => table.fill_numbers(at, values.extract::<PyReadonlyArray1<f64>>()?.as_slice()?),
            Some(cells) => {
                let cells: Vec<Cell> = cells.iter().map(Value::cell).collect();
                table.fill_coded(at, values.extract::<PyReadonlyArray1<u32>>()?.as_slice()?, &cells)
            }
        }
        .map_err(refusal)?;
        match order {
            Some(order) => table.declare(at, Declared::Categories(labels(order))),
            None if is_text => table.declare(at, Declared::Text),
            None => {}
        }
    }
    Ok(table)
}

/// How the kit spells each value when it is a level or a class.
#[pyfunction]
fn labels(cells: Vec<Value>) -> Vec<String> {
    cells.iter().map(|value| as_label(&value.cell().label())).collect()
}

/// The name of a column, or a table of one.
fn vector_of(value: &Bound<PyAny>, table: &Table) -> PyResult<Vector> {
    match value.extract::<String>() {
        Ok(name) => table.column(&name).map(Vector::Column).map_err(refusal),
        Err(_) => Ok(Vector::Apart(Box::new(table_of(value)?))),
    }
}

/// `cycloid.models._observations.Recipe`.
#[derive(FromPyObject)]
struct Recipe {
    loss: String,
    plan: String,
    missing: String,
    is_matrix: bool,
    /// The vectors that hold labels, apart from the target.
    labels: Vec<String>,
}

type Vectors<'py> = BTreeMap<String, Bound<'py, PyAny>>;

impl Recipe {
    fn sample<'p>(&self, plan: &'p Plan, table: &Bound<PyAny>, vectors: Vectors) -> PyResult<Sample<'p>> {
        let (py, table, loss) = (table.py(), table_of(table)?, self.loss.parse().or_raise()?);
        let mut roles = Roles { loss: Some(loss), ..Roles::default() };
        for (name, value) in vectors {
            let vector = vector_of(&value, &table)?;
            match name.as_str() {
                "y" => roles.target = Some(vector),
                "weights" => roles.weights = Some(vector),
                "offset" => roles.offset = Some(vector),
                "exposure" if takes_exposure(loss) => roles.exposure = Some(vector),
                "exposure" => return Err(PyValueError::new_err(format!("{} has no exposure; try offset", self.loss))),
                _ if self.labels.contains(&name) => drop(roles.labels.insert(name, vector)),
                _ => drop(roles.numbers.insert(name, vector)),
            }
        }
        py.detach(|| Sample::new(table, plan, roles)).map_err(refusal)
    }
}

/// What each column of a frame without rows is for. `named` are those with roles. `is_matrix` leaves out the features.
#[pyfunction]
fn plan<'py>(
    header: &Bound<'py, PyAny>,
    formula: Option<&str>,
    named: Vec<String>,
    intercept: bool,
    is_matrix: bool,
) -> PyResult<Bound<'py, PyDict>> {
    let (fields, header) = (PyDict::new(header.py()), table_of(header)?);
    let formula = formula.map(ModelFormula::parse).transpose().map_err(refusal)?;
    let excluded = named.iter().map(|name| header.column(name)).collect::<Result<Vec<_>, _>>().map_err(refusal)?;
    let features = is_matrix.then_some(&[][..]);
    let choice =
        Choice { formula: formula.as_ref(), features, excluded: &excluded, categorical: &[], no_intercept: !intercept };
    let plan = Plan::new(&header, choice).map_err(refusal)?;
    let categories = plan.variables().iter().filter(|variable| matches!(variable, Variable::Category { .. }));
    let places = |names: Vec<&str>| header.find_all(names).map_err(refusal);
    let response = plan.response.iter().filter(|response| !matches!(response, Variable::Computed { .. }));
    fields.set_item("response_column", places(response.map(Variable::name).collect())?.pop().flatten())?;
    fields.set_item("text", packed(&plan)?)?;
    fields.set_item("columns", places(plan.columns())?)?;
    fields.set_item("named", excluded)?;
    fields.set_item("categories", places(categories.map(Variable::name).collect())?)?;
    fields.set_item("response", plan.response.as_ref().map(Variable::name))?;
    fields.set_item("intercept", plan.intercept)?;
    fields.set_item("has_offsets", !plan.offsets().is_empty())?;
    Ok(fields)
}

/// What one partition's rows show.
#[pyfunction]
fn survey(table: &Bound<PyAny>, vectors: Vectors, recipe: Recipe) -> PyResult<String> {
    let plan = unpacked(&recipe.plan)?;
    let sample = recipe.sample(&plan, table, vectors)?;
    packed(&table.py().detach(|| sample.survey()).map_err(refusal)?)
}

/// All that was learned, and from it the classes, the warnings and `dropped_rows`.
type Lesson = (String, Vec<String>, Vec<String>, String);

fn lesson(learned: &Learned) -> PyResult<Lesson> {
    Ok((packed(learned)?, learned.classes.clone(), learned.warnings.clone(), learned.dropped.json().to_string()))
}

#[pyfunction]
fn learn(surveys: Vec<String>, recipe: Recipe) -> PyResult<Lesson> {
    let (plan, mut surveys): (Plan, _) = (unpacked(&recipe.plan)?, surveys.iter().map(|text| unpacked::<Survey>(text)));
    let first = surveys.next().ok_or_else(|| PyValueError::new_err("X has no partitions"))??;
    let all = surveys.try_fold(first, |all, next| all.merge(next?, &plan).map_err(refusal))?;
    let missing = recipe.missing.parse().map_err(refusal)?;
    lesson(&all.learn(&plan, Some(recipe.loss.parse().or_raise()?), missing).map_err(refusal)?)
}

/// The arrays of a model. If nothing has been `learned` yet, these rows are all, and the lesson comes with them.
#[pyfunction]
fn observe<'py>(
    table: &Bound<'py, PyAny>,
    vectors: Vectors,
    recipe: Recipe,
    learned: Option<&str>,
    penalised: bool,
) -> PyResult<(Bound<'py, PyDict>, Option<Lesson>)> {
    let (py, plan, missing) = (table.py(), unpacked(&recipe.plan)?, recipe.missing.parse().map_err(refusal)?);
    let (sample, earlier) = (recipe.sample(&plan, table, vectors)?, learned.map(unpacked::<Learned>).transpose()?);
    let all = sample.table().rows();
    let encode = || {
        let learned = earlier.map_or_else(|| sample.learn(missing), Ok)?;
        Ok((sample.observe(&learned, &learned.encoder(Coding::for_penalty(penalised))?)?, learned))
    };
    let (mut data, now) = py.detach(encode).map_err(refusal)?;
    if recipe.is_matrix {
        data.restore_absent_rows(all);
    }
    let (fields, array) = (PyDict::new(py), |values| PyArray1::<f64>::from_vec(py, values));
    let Encoded { rows, width, values, pattern } = data.features;
    let (indices, pointers) = pattern.map(|(i, p)| (PyArray1::from_vec(py, i), PyArray1::from_vec(py, p))).unzip();
    fields.set_item("X", ((rows, width), true, array(values), indices, pointers))?;
    fields.set_item("y", array(data.target))?;
    fields.set_item("weights", data.weights.map(array))?;
    fields.set_item("offset", data.offset.map(array))?;
    fields.set_item("others", data.others.into_iter().map(|(name, v)| (name, array(v))).collect::<BTreeMap<_, _>>())?;
    let kept = (data.rows.len() < all).then(|| PyArray1::from_iter(py, data.rows.iter().map(|&row| row as i64)));
    fields.set_item("kept", kept)?;
    Ok((fields, learned.is_none().then(|| lesson(&now)).transpose()?))
}

#[pyfunction]
fn features(learned: &str, penalised: bool) -> PyResult<Vec<String>> {
    Ok(unpacked::<Learned>(learned)?.encoder(Coding::for_penalty(penalised)).map_err(refusal)?.features())
}

/// The places of the features that an argument means by a name.
#[pyfunction]
fn features_of(learned: &str, penalised: bool, argument: &str, name: &str) -> PyResult<Vec<usize>> {
    let encoder = unpacked::<Learned>(learned)?.encoder(Coding::for_penalty(penalised));
    encoder.and_then(|encoder| encoder.features_of(argument, name)).map_err(refusal)
}

/// What was learned, with a baseline for the categories among these columns even under a penalty.
#[pyfunction]
fn keep_baselines(learned: &str, names: Vec<String>) -> PyResult<String> {
    let mut learned: Learned = unpacked(learned)?;
    learned.keep_baselines(names.iter().map(String::as_str));
    packed(&learned)
}

/// `cycloid.models._saved.Fit`.
#[derive(FromPyObject)]
struct Fit<'py> {
    loss: String,
    target: String,
    learned: String,
    penalised: bool,
    /// Those of features that were a matrix already. Without names, its columns are numbered.
    is_matrix: bool,
    names: Option<Vec<String>>,
    coef: PyReadonlyArray1<'py, f64>,
    intercept: Vec<f64>,
    offset: Option<String>,
    exposure: Option<String>,
    l1: f64,
    l2: f64,
    positive: bool,
    reason: String,
    /// A JSON object.
    settings: String,
}

#[pyfunction]
fn fitted(fit: Fit) -> PyResult<NativeSaved> {
    let Fit { loss, target, learned, penalised, is_matrix, names, coef, intercept, offset, exposure, .. } = fit;
    let (loss, learned): (_, Learned) = (loss.parse().or_raise()?, unpacked(&learned)?);
    let width = coef.as_slice()?.len() / intercept.len().max(1);
    let coefficients = Coefficients::new(loss, coef.as_slice()?.to_vec(), intercept).or_raise()?;
    let columns = match names {
        _ if !is_matrix => learned.encoder(Coding::for_penalty(penalised)).map_err(refusal)?,
        Some(names) => Encoder::of_numbers(names),
        None => Encoder::of_numbers((1..=width).map(|number| number.to_string())),
    };
    let fitted = Fitted {
        offset,
        exposure,
        l1: fit.l1,
        l2: fit.l2,
        positive: fit.positive,
        reason: fit.reason,
        settings: unpacked(&fit.settings)?,
        ..Fitted::new(loss, &target, &learned, columns, &coefficients)
    };
    fitted.coefficients().map_err(|_| PyValueError::new_err("the result does not belong to this model"))?;
    Ok(NativeSaved(Saved::Regression(Box::new(fitted))))
}

/// The model in the contents of a file, which messages call `name`.
#[pyfunction]
fn read(contents: &[u8], name: &str) -> PyResult<NativeSaved> {
    Saved::read(contents, &name).map(NativeSaved).map_err(refusal)
}

#[pyclass(name = "Saved", module = "cycloid._native.table", frozen)]
struct NativeSaved(Saved);

#[pymethods]
impl NativeSaved {
    fn text(&self) -> PyResult<String> {
        self.0.text().map_err(refusal)
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        cycloid_cli::write_file(&path, &self.text()?).map_err(|error| PyOSError::new_err(error.0))
    }

    fn features(&self) -> Option<Vec<String>> {
        self.0.regression().map(|fitted| fitted.columns.features())
    }

    fn outputs(&self) -> usize {
        self.0.regression().map_or(1, |fitted| fitted.intercept.len())
    }

    /// The columns that its terms read, and whether they hold labels.
    fn columns(&self) -> PyResult<Vec<(&str, bool)>> {
        self.0.columns().map_err(refusal)
    }

    /// Where those are in a frame without rows, followed by the `named` and any offset or exposure that it has.
    fn locate(&self, header: &Bound<PyAny>, named: Vec<String>) -> PyResult<Vec<usize>> {
        let (header, columns) = (table_of(header)?, self.columns()?);
        let names: Vec<&str> = columns.iter().map(|column| column.0).chain(named.iter().map(String::as_str)).collect();
        let found = names.iter().zip(header.find_all(names.iter().copied()).map_err(refusal)?);
        let needed = found.map(|(name, at)| at.map_or_else(|| header.column(name), Ok));
        let remembered =
            self.0.regression().into_iter().flat_map(|fitted| fitted.offset.iter().chain(&fitted.exposure));
        needed
            .chain(remembered.filter_map(|name| header.find(name).transpose()))
            .collect::<Result<_, _>>()
            .map_err(refusal)
    }

    /// The predictions and the warnings. `rules` are those for missing values and for unseen categories.
    fn predict<'py>(
        &self,
        table: &Bound<'py, PyAny>,
        matrix: Option<&Bound<PyAny>>,
        vectors: Vectors,
        class_offsets: Option<&Bound<PyAny>>,
        rules: (String, String),
    ) -> PyResult<(Bound<'py, PyAny>, Vec<String>)> {
        let (py, table, borrowed) = (table.py(), table_of(table)?, BorrowedArrays::default());
        let vector = |name| vectors.get(name).map(|value| vector_of(value, &table)).transpose();
        let (rows, offset, exposure) = (table.rows(), vector("offset")?, vector("exposure")?);
        let (matrix, class_offsets) =
            (matrix.map(|matrix| borrowed.matrix(matrix)).transpose()?, borrowed.optional(class_offsets)?);
        let (missing, unseen) = (rules.0.parse().map_err(refusal)?, rules.1.parse().map_err(refusal)?);
        let new = NewRows { table, matrix, offset, exposure, class_offsets, missing, unseen };
        let found = py.detach(|| self.0.predict(new, &Threads::default())).map_err(refusal)?;
        Ok((
            Layout::real(&[rows, found.outputs][..found.outputs.min(2)]).owned_array(py, found.values)?,
            found.warnings,
        ))
    }
}
