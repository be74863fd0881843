//! Models over weights, intensities and states.

use cycloid::model::{
    Deconvolution, Design, Grid, Image, Mixture, NormalMeans, PoissonInverse, Portfolio, Posterior, Runs, Tomography,
};
use cycloid::{Domain, Field, Model};
use cycloid_kit::design::{Candidates, Request};
use cycloid_kit::prices::{self, History};
use cycloid_kit::terms::ModelFormula;
use numpy::prelude::*;
use numpy::{PyArray1, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Layout;
use crate::borrowed::BorrowedArrays;
use crate::error::OrRaise;
use crate::model::{Exposed, NativeModel};
use crate::table::{refusal, table_of};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(mixture, module)?)?;
    module.add_function(wrap_pyfunction!(normal_means, module)?)?;
    module.add_function(wrap_pyfunction!(portfolio, module)?)?;
    module.add_function(wrap_pyfunction!(price_history, module)?)?;
    module.add_function(wrap_pyfunction!(regressors, module)?)?;
    module.add_function(wrap_pyfunction!(run_order, module)?)?;
    module.add_function(wrap_pyfunction!(design, module)?)?;
    module.add_function(wrap_pyfunction!(round_design, module)?)?;
    module.add_function(wrap_pyfunction!(deconvolution, module)?)?;
    module.add_function(wrap_pyfunction!(poisson_inverse, module)?)?;
    module.add_function(wrap_pyfunction!(tomography, module)?)
}

impl Exposed for Mixture<'_> {}

#[pyfunction]
fn mixture(matrix: &Bound<PyAny>, weights: Option<&Bound<PyAny>>, log: bool) -> PyResult<NativeModel> {
    NativeModel::new(|borrowed| {
        let (py, matrix, weights) = (matrix.py(), borrowed.matrix(matrix)?, borrowed.optional(weights)?);
        let build = || if log { Mixture::from_logs(&matrix, weights) } else { Mixture::new(matrix, weights) };
        Ok(Box::new(py.detach(build).or_raise()?))
    })
}

impl Exposed for NormalMeans<'_> {
    fn describe(&self, x: &[f64], fields: &Bound<PyDict>) -> PyResult<()> {
        let py = fields.py();
        let rows = py.detach(|| self.posterior(x)).or_raise()?;
        let grid = self.grid();
        fields.set_item("grid", PyArray1::from_slice(py, grid.points()))?;
        fields.set_item("grid_kind", grid.name())?;
        fields.set_item("grid_mean", PyArray1::from_vec(py, grid.means()))?;
        fields.set_item("grid_sd", PyArray1::from_vec(py, grid.deviations()))?;
        fields.set_item("null_share", grid.null_share(x))?;
        fields.set_item("moderated_stderr", self.moderation().map(|_| PyArray1::from_slice(py, self.errors())))?;
        let set = |(name, field): (&str, fn(&Posterior) -> f64)| {
            fields.set_item(name, PyArray1::from_iter(py, rows.iter().map(field)))
        };
        Posterior::COLUMNS.into_iter().try_for_each(set)
    }
}

/// `grid` is the text form, or only `locations` or `scales` if the `points` are given.
#[pyfunction]
fn normal_means(
    estimates: &Bound<PyAny>,
    errors: &Bound<PyAny>,
    df: &Bound<PyAny>,
    grid: &str,
    points: Option<Vec<f64>>,
    level: f64,
) -> PyResult<NativeModel> {
    NativeModel::new(|borrowed| {
        let (py, estimates, errors) = (errors.py(), borrowed.slice::<f64>(estimates)?, borrowed.slice::<f64>(errors)?);
        let grid = match (grid, points) {
            (_, None) => Grid::parse(grid, estimates, errors).or_raise()?,
            ("scales", Some(points)) => Grid::Scales(points),
            ("locations" | "auto", Some(points)) => Grid::Locations(points),
            (_, Some(_)) => {
                let message = format!("with points, grid must be 'locations' or 'scales', not '{grid}'");
                return Err(pyo3::exceptions::PyValueError::new_err(message));
            }
        };
        let df = borrowed.slice::<f64>(df)?;
        Ok(Box::new(py.detach(|| NormalMeans::student(estimates, errors, df, grid)?.level(level)).or_raise()?))
    })
}

impl Exposed for Portfolio<'_> {
    fn describe(&self, x: &[f64], fields: &Bound<PyDict>) -> PyResult<()> {
        let record = self.record(x).or_raise()?;
        fields.set_item("best_asset", record.best_asset)?;
        for (name, path) in
            [("log_wealth", record.own), ("best_asset_log_wealth", record.best), ("equal_log_wealth", record.equal)]
        {
            fields.set_item(name, PyArray1::from_vec(fields.py(), path))?;
        }
        Ok(())
    }
}

type Names = Vec<String>;

/// The prices or relatives of a frame, oldest first, with their assets, their dates and the warnings.
#[pyfunction]
fn price_history<'py>(
    table: &Bound<'py, PyAny>,
    has_index: bool,
    are_prices: bool,
    missing: &str,
) -> PyResult<(Bound<'py, PyAny>, Names, Names, Names)> {
    let (py, mut table) = (table.py(), table_of(table)?);
    if has_index {
        table.take_as_index(0);
    }
    let request =
        prices::Request { are_relatives: Some(!are_prices), dropped: &[], missing: missing.parse().map_err(refusal)? };
    let History { values, assets, dates, warnings, .. } =
        py.detach(|| History::new(&table, request)).map_err(refusal)?;
    let values = Layout::real(&[values.len() / assets.len(), assets.len()]).owned_array(py, values)?;
    Ok((values, assets, dates.into_iter().map(|(_, spelled)| spelled).collect(), warnings))
}

#[pyfunction]
fn portfolio(matrix: &Bound<PyAny>, are_prices: bool, assets: Names, dates: Names) -> PyResult<NativeModel> {
    NativeModel::new(|borrowed| {
        let (py, matrix) = (matrix.py(), borrowed.matrix(matrix)?);
        let build = || if are_prices { Portfolio::from_prices(&matrix) } else { Portfolio::new(matrix) };
        Ok(Box::new(py.detach(build).or_raise()?.with_names(assets, dates)))
    })
}

impl Exposed for Design {
    fn describe(&self, x: &[f64], fields: &Bound<PyDict>) -> PyResult<()> {
        fields.set_item("efficiency", fields.py().detach(|| self.efficiency(x)).or_raise()?)
    }
}

#[pyfunction]
fn design(candidates: &Bound<PyAny>, names: Vec<String>) -> PyResult<NativeModel> {
    NativeModel::new(|borrowed| {
        let matrix = borrowed.matrix(candidates)?;
        Ok(Box::new(candidates.py().detach(|| Design::with_names(&matrix, &names)).or_raise()?))
    })
}

/// The regressors of a frame of candidates, with their names and the warnings.
#[pyfunction]
fn regressors<'py>(
    table: &Bound<'py, PyAny>,
    terms: Option<&str>,
    formula: Option<&str>,
    missing: &str,
) -> PyResult<(Bound<'py, PyAny>, Names, Names)> {
    let (py, table) = (table.py(), table_of(table)?);
    let build = || {
        let (terms, formula) = (terms.map(str::parse).transpose()?, formula.map(ModelFormula::parse).transpose()?);
        Candidates::new(
            &table,
            Request { terms, formula: formula.as_ref(), missing: missing.parse()?, ..Request::default() },
        )
    };
    let Candidates { regressors, terms, warnings, .. } = py.detach(build).map_err(refusal)?;
    Ok((Layout::real(&[table.rows(), terms.len()]).owned_array(py, regressors)?, terms, warnings))
}

#[pyfunction]
fn run_order(py: Python<'_>, counts: Vec<usize>, seed: u64) -> Bound<'_, PyArray1<i64>> {
    PyArray1::from_iter(py, Runs::random_order(&counts, seed).map(|row| row as i64))
}

/// The counts, their objective and their efficiency.
#[pyfunction]
fn round_design(candidates: &Bound<PyAny>, x: &Bound<PyAny>, runs: usize) -> PyResult<(Vec<usize>, f64, f64)> {
    let borrowed = BorrowedArrays::default();
    let (matrix, x) = (borrowed.matrix(candidates)?, borrowed.slice::<f64>(x)?);
    let runs = candidates.py().detach(|| Design::new(&matrix)?.round(x, runs)).or_raise()?;
    Ok((runs.counts, runs.fun, runs.efficiency))
}

impl Exposed for Deconvolution<'_> {
    fn layout(&self) -> Layout {
        Layout::real(self.shape())
    }

    fn describe(&self, _: &[f64], fields: &Bound<PyDict>) -> PyResult<()> {
        self.estimated_background().map_or(Ok(()), |level| fields.set_item("background", level))
    }
}

fn image<'a>(borrowed: &'a BorrowedArrays, array: &Bound<PyUntypedArray>) -> PyResult<Image<'a>> {
    Image::new(borrowed.slice::<f64>(array)?, array.shape()).or_raise()
}

/// `psf` is an array or its text form. With no `background` it is estimated.
#[pyfunction]
fn deconvolution(
    blurred: &Bound<PyUntypedArray>,
    psf: &Bound<PyAny>,
    background: Option<&Bound<PyAny>>,
    tv: f64,
    boundary: &str,
    iterations: Option<usize>,
) -> PyResult<NativeModel> {
    NativeModel::new(|borrowed| {
        let observed = image(borrowed, blurred)?;
        let psf = match psf.extract::<String>() {
            Ok(text) => observed.point_spread(&text).or_raise()?,
            Err(_) => image(borrowed, psf.cast()?)?,
        };
        let mut builder = Deconvolution::builder(observed, psf).tv(tv).boundary(boundary.parse().or_raise()?);
        builder = match background {
            Some(levels) => builder.backgrounds(borrowed.slice::<f64>(levels)?),
            None => builder.estimate_background(),
        };
        if let Some(iterations) = iterations {
            builder = builder.iterations(iterations);
        }
        Ok(Box::new(blurred.py().detach(|| builder.build()).or_raise()?))
    })
}

impl Exposed for PoissonInverse<'_> {}

#[pyfunction]
fn poisson_inverse(
    operator: &Bound<PyAny>,
    counts: &Bound<PyAny>,
    background: &Bound<PyAny>,
    iterations: Option<usize>,
) -> PyResult<NativeModel> {
    NativeModel::new(|borrowed| {
        let (matrix, counts, background) =
            (borrowed.matrix(operator)?, borrowed.slice(counts)?, borrowed.slice(background)?);
        let model = operator.py().detach(|| PoissonInverse::new(matrix, counts, background)).or_raise()?;
        Ok(Box::new(if let Some(iterations) = iterations { model.iterations(iterations) } else { model }))
    })
}

impl Exposed for Tomography {
    fn layout(&self) -> Layout {
        let field = if self.domain() == Domain::Spectraplex(Field::Real) { Field::Real } else { Field::Complex };
        Layout { shape: vec![self.levels(); 2], field }
    }
}

/// Complex `effects` come as (re, im) pairs.
#[pyfunction]
fn tomography(effects: &Bound<PyAny>, is_complex: bool, counts: &Bound<PyAny>) -> PyResult<NativeModel> {
    NativeModel::new(|borrowed| {
        let (py, effects, counts) = (counts.py(), borrowed.slice(effects)?, borrowed.slice(counts)?);
        let field = if is_complex { Field::Complex } else { Field::Real };
        Ok(Box::new(py.detach(|| Tomography::new(effects, field, counts)).or_raise()?))
    })
}
