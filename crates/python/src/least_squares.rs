//! Python functions as residuals, the two solves on them, and the error bars of any other function.

use std::sync::Arc;

use cycloid::least_squares::{Jacobian, Noise, Products, Residuals, RobustLoss, SumOfSquares};
use cycloid::{Domain, Reason, Solution, UserError};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2};
use pyo3::exceptions::{PyBaseException, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};

use crate::array::{Layout, arrays, sparse};
use crate::error::{OrRaise, call_python};
use crate::function::{Bounds, domain};
use crate::solve::{Outcome, Settings, Signals};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(solve, module)?)?;
    module.add_function(wrap_pyfunction!(inverse_hessian, module)?)?;
    module.add_function(wrap_pyfunction!(fit, module)?)
}

/// `cycloid._curves.residuals.Squares`.
#[derive(FromPyObject)]
struct Squares<'py> {
    fun: Bound<'py, PyAny>,
    x0: Bound<'py, PyArray1<f64>>,
    curve: Option<Bound<'py, PyAny>>,
    jac: Option<Bound<'py, PyAny>>,
    derivative: Option<Bound<'py, PyAny>>,
    expect: Option<Bound<'py, PyAny>>,
    central: bool,
    steps: Option<Vec<f64>>,
    sparsity: Option<Bound<'py, PyAny>>,
    loss: Bound<'py, PyAny>,
    f_scale: f64,
}

/// `cycloid._curves.residuals.Curve`. A model is called from here, since a wrapper would double the time of a small fit.
struct Curve<'py> {
    f: Bound<'py, PyAny>,
    xdata: Bound<'py, PyAny>,
    y: Vec<f64>,
    /// 1/σ. Empty if it is 1.
    weights: Vec<f64>,
    source: Bound<'py, PyAny>,
}

struct Function<'py> {
    fun: Bound<'py, PyAny>,
    curve: Option<Curve<'py>>,
    jac: Option<Bound<'py, PyAny>>,
    derivative: Option<Bound<'py, PyAny>>,
    expect: Option<Bound<'py, PyAny>>,
    rows: usize,
}

/// Appends a vector of any length.
fn extend(out: &mut Vec<f64>, value: &Bound<PyAny>) -> PyResult<()> {
    let converted;
    let array = match value.cast_exact::<PyArray1<f64>>() {
        Ok(array) if array.is_c_contiguous() && array.is_aligned() => array,
        _ => {
            let read =
                value.py().import(intern!(value.py(), "cycloid._curves.residuals"))?.getattr("residual_vector")?;
            converted = read.call1((value,))?.cast_into::<PyArray1<f64>>()?;
            &converted
        }
    };
    // SAFETY: no Python runs between taking the slice and copying it.
    out.extend_from_slice(unsafe { array.as_slice() }?);
    Ok(())
}

impl<'py> Curve<'py> {
    fn new(source: Bound<'py, PyAny>) -> PyResult<Self> {
        let (f, xdata, given_y, given_weights): (_, _, Bound<PyAny>, Option<Bound<PyAny>>) = source.extract()?;
        let (mut y, mut weights) = (Vec::new(), Vec::new());
        extend(&mut y, &given_y.call_method0(intern!(source.py(), "ravel"))?)?;
        given_weights.map(|given| extend(&mut weights, &given)).transpose()?;
        Ok(Self { f, xdata, y, weights, source })
    }

    fn residuals(&self, parameters: Bound<'py, PyArray1<f64>>, out: &mut Vec<f64>) -> PyResult<()> {
        let py = parameters.py();
        // NumPy's scalars, as in SciPy: they give NaN where Python's floats would raise or turn complex.
        let mut arguments = vec![self.xdata.clone()];
        for j in 0..parameters.len() {
            arguments.push(parameters.get_item(j)?);
        }
        let mut values = self.f.call1(PyTuple::new(py, arguments)?)?;
        if !values.cast_exact::<PyArray1<f64>>().is_ok_and(|values| values.len() == self.y.len()) {
            values = self.source.call_method1(intern!(py, "values"), (values,))?;
        }
        extend(out, &values)?;
        out.iter_mut().zip(&self.y).for_each(|(value, y)| *value -= y);
        out.iter_mut().zip(&self.weights).for_each(|(residual, weight)| *residual *= weight);
        Ok(())
    }
}

impl Residuals for Function<'_> {
    fn eval(&mut self, x: &[f64], residuals: &mut Vec<f64>) -> Result<(), UserError> {
        let x = PyArray1::from_slice(self.fun.py(), x);
        call_python(|_| match &self.curve {
            Some(curve) => curve.residuals(x, residuals),
            None => extend(residuals, &self.fun.call1((x,))?),
        })?;
        self.rows = residuals.len();
        Ok(())
    }

    fn jacobian(&mut self, x: &[f64], jacobian: &mut Jacobian) -> Result<bool, UserError> {
        let Some(jac) = &self.jac else { return Ok(false) };
        call_python(|py| read_jacobian(&jac.call1((PyArray1::from_slice(py, x),))?, (self.rows, x.len()), jacobian))?;
        Ok(true)
    }

    fn derivative(&mut self, x: &[f64], v: &[f64], out: &mut Vec<f64>) -> Result<bool, UserError> {
        let Some(derivative) = &self.derivative else { return Ok(false) };
        call_python(|py| extend(out, &derivative.call1((PyArray1::from_slice(py, x), PyArray1::from_slice(py, v)))?))?;
        Ok(true)
    }

    fn expect(&mut self, points: &mut dyn Iterator<Item = Vec<f64>>) -> Result<(), UserError> {
        let Some(expect) = &self.expect else { return Ok(()) };
        call_python(|py| {
            let points: Vec<_> = points.map(|point| PyArray1::from_vec(py, point)).collect();
            expect.call1((PyList::new(py, points)?,)).map(drop)
        })
    }
}

fn read_jacobian(value: &Bound<PyAny>, shape: (usize, usize), jacobian: &mut Jacobian) -> PyResult<()> {
    const NAME: &str = "the result of jac";
    let (py, (rows, columns)) = (value.py(), shape);
    let mut value = value.clone();
    if !value.cast_exact::<PyArray2<f64>>().is_ok_and(|array| array.is_aligned()) {
        if value.hasattr(intern!(py, "tocsr"))? {
            *jacobian = Jacobian::Sparse(sparse(&value, NAME, rows, columns)?);
            return Ok(());
        }
        if value.hasattr(intern!(py, "rmatvec"))? {
            let shape = value.getattr(intern!(py, "shape"))?.extract()?;
            *jacobian = Jacobian::Operator(Arc::new(Operator { shape, operator: value.unbind() }));
            return Ok(());
        }
        value = arrays(py)?.call_method1(intern!(py, "floats"), (value, NAME))?;
        if value.getattr(intern!(py, "ndim"))?.extract::<usize>()? < 2 {
            value = value.call_method1(intern!(py, "reshape"), (if columns == 1 { (-1, 1) } else { (1, -1) },))?;
        }
    }
    let Some(array) = value.cast::<PyArray2<f64>>().ok().filter(|array| array.shape() == [rows, columns]) else {
        let found = value.getattr(intern!(py, "shape"))?;
        let needed = "a row for each residual and a column for each variable";
        return Err(PyValueError::new_err(format!("{NAME} has the shape {found}, but {shape:?} is needed: {needed}")));
    };
    let array = array.try_readonly()?;
    for (column, given) in jacobian.dense(rows, columns).chunks_exact_mut(rows).zip(array.as_array().columns()) {
        column.iter_mut().zip(given).for_each(|(entry, given)| *entry = *given);
    }
    Ok(())
}

/// SciPy's `LinearOperator`.
struct Operator {
    shape: (usize, usize),
    operator: Py<PyAny>,
}

impl Operator {
    fn apply(&self, method: &str, v: &[f64], out: &mut [f64]) -> Result<(), UserError> {
        call_python(|py| {
            let product = self.operator.bind(py).call_method1(method, (PyArray1::from_slice(py, v),))?;
            Layout::real(&[out.len()]).read(&product, "the Jacobian's product", out)
        })
    }
}

impl Products for Operator {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn product(&self, v: &[f64], out: &mut [f64]) -> Result<(), UserError> {
        self.apply("matvec", v, out)
    }

    fn transposed_product(&self, w: &[f64], out: &mut [f64]) -> Result<(), UserError> {
        self.apply("rmatvec", w, out)
    }
}

fn loss(given: Bound<PyAny>) -> PyResult<RobustLoss> {
    if let Ok(name) = given.cast::<PyString>() {
        return name.to_cow()?.parse().or_raise();
    }
    let function = given.unbind();
    Ok(RobustLoss::Custom(Arc::new(move |z, rho| {
        call_python(|py| {
            let values = function.bind(py).call1((PyArray1::from_slice(py, z),))?;
            Layout::real(&[3, z.len()]).read(&values, "the result of loss", rho)
        })
    })))
}

/// A solve that has ended.
struct Solved<'py> {
    squares: SumOfSquares<Function<'py>>,
    solution: Solution,
    exception: Option<Py<PyBaseException>>,
}

impl<'py> Solved<'py> {
    fn new(given: Squares<'py>, settings: &Settings, bounds: Option<Bounds>) -> PyResult<Self> {
        let Squares { fun, x0, curve, jac, derivative, expect, central, steps, sparsity, f_scale, .. } = given;
        let (py, x0) = (fun.py(), x0.to_vec()?);
        let function = Function { fun, curve: curve.map(Curve::new).transpose()?, jac, derivative, expect, rows: 0 };
        let mut squares = SumOfSquares::new(function).loss(loss(given.loss)?, f_scale).or_raise()?;
        squares = squares.central_differences(central).difference_steps(steps.unwrap_or_default());
        if let Some(pattern) = sparsity {
            let (rows, columns) = pattern.getattr(intern!(py, "shape"))?.extract()?;
            squares = squares.sparsity(&sparse(&pattern, "jac_sparsity", rows, columns)?);
        }
        let (layout, mut signals) = (Layout::real(&[x0.len()]), Signals::default());
        let domain = domain(None, bounds, &layout)?.unwrap_or(Domain::Reals);
        let solver = cycloid::minimize(&mut squares, &x0).domain(domain.clone());
        let solution = settings.run(solver, Some(&domain), &layout, &mut signals).or_raise()?;
        let exception = signals.exception(py, solution.reason == Reason::Interrupted);
        Ok(Self { squares, solution, exception })
    }

    fn outcome(self, fields: Bound<'py, PyDict>) -> PyResult<Outcome<'py>> {
        let (py, solution) = (fields.py(), self.solution);
        fields.set_item(intern!(py, "x"), PyArray1::from_vec(py, solution.x))?;
        fields.set_item(intern!(py, "cost"), solution.fun)?;
        fields.set_item(intern!(py, "reason"), solution.reason.name())?;
        fields.set_item(intern!(py, "message"), solution.message)?;
        fields.set_item(intern!(py, "method"), solution.method)?;
        fields.set_item(intern!(py, "nit"), solution.nit)?;
        fields.set_item(intern!(py, "nfev"), solution.counts.nfev)?;
        fields.set_item(intern!(py, "njev"), solution.counts.njev)?;
        fields.set_item(intern!(py, "calls"), self.squares.calls())?;
        Ok((fields, self.exception))
    }
}

/// The minimiser, with its residuals and their Jacobian unless the run was interrupted.
#[pyfunction]
fn solve<'py>(
    py: Python<'py>,
    squares: Squares<'py>,
    settings: Settings,
    bounds: Option<Bounds>,
) -> PyResult<Outcome<'py>> {
    let (mut solved, fields) = (Solved::new(squares, &settings, bounds)?, PyDict::new(py));
    if solved.exception.is_none() {
        let linear = solved.squares.linearisation(&solved.solution.x).or_raise()?;
        let vector = |values: &[f64]| PyArray1::from_slice(py, values);
        fields.set_item(intern!(py, "fun"), vector(linear.residuals()))?;
        fields.set_item(intern!(py, "grad"), vector(linear.gradient()))?;
        fields.set_item(intern!(py, "curvatures"), vector(linear.curvatures()))?;
        let key = intern!(py, "jac");
        match linear.jacobian() {
            Jacobian::Dense { entries, .. } => fields.set_item(key, vector(entries))?,
            Jacobian::Sparse(matrix) => {
                let rows = 0..matrix.rows();
                let indices = PyArray1::from_iter(py, rows.clone().flat_map(|i| matrix.row(i).map(|(j, _)| j as i64)));
                let offsets = PyArray1::from_iter(py, [0].into_iter().chain(rows.map(|i| matrix.span(i).end as i64)));
                fields.set_item(key, (vector(matrix.values()), indices, offsets))?;
            }
            Jacobian::Operator(_) => fields.set_item(key, py.None())?,
        }
    }
    solved.outcome(fields)
}

/// The minimiser, with its residuals and its covariance if there is one.
#[pyfunction]
fn fit<'py>(
    py: Python<'py>,
    squares: Squares<'py>,
    settings: Settings,
    bounds: Option<Bounds>,
    absolute_sigma: bool,
) -> PyResult<Outcome<'py>> {
    let (mut solved, fields) = (Solved::new(squares, &settings, bounds)?, PyDict::new(py));
    if matches!(solved.solution.reason, Reason::Converged | Reason::NoMinimiser) {
        let (x, noise) = (&solved.solution.x, if absolute_sigma { Noise::Known } else { Noise::Estimated });
        let covariance = solved.squares.covariance(x, noise).or_raise()?;
        let residuals = solved.squares.linearisation(x).or_raise()?.residuals();
        fields.set_item(intern!(py, "fun"), PyArray1::from_slice(py, residuals))?;
        let matrix = PyArray1::from_slice(py, &covariance.matrix).reshape([x.len(); 2])?;
        fields.set_item(intern!(py, "covariance"), matrix)?;
        fields.set_item(intern!(py, "undetermined"), covariance.undetermined)?;
        fields.set_item(intern!(py, "degrees"), covariance.degrees)?;
    }
    solved.outcome(fields)
}

/// The inverse Hessian at the function's `x0`, the entries that are not determined, and whether it is a minimum.
#[pyfunction]
fn inverse_hessian<'py>(
    py: Python<'py>,
    mut function: crate::function::Function,
    domain: Option<&str>,
    bounds: Option<Bounds>,
) -> PyResult<(Bound<'py, PyArray1<f64>>, Vec<usize>, bool)> {
    let domain = self::domain(domain, bounds, &function.layout)?.unwrap_or_default();
    let x = std::mem::take(&mut function.x0);
    let inverse = cycloid::inverse_hessian(&mut function, &x, &domain).or_raise()?;
    Ok((PyArray1::from_vec(py, inverse.matrix), inverse.undetermined, inverse.is_minimum))
}
