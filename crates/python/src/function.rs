//! A Python function as an objective, and the domain that its caller names.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cycloid::objective::Curvature;
use cycloid::sparse::SparseMatrix;
use cycloid::{Domain, Field, Objective, UserError};
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::array::{Layout, arrays, scalar, sparse};
use crate::error::{OrRaise, call_python};

/// What `cycloid._objective.function.function` returns. Each call gives the user fresh arrays and copies the answer in.
pub struct Function {
    pub x0: Vec<f64>,
    pub layout: Layout,
    pub spared: Arc<Spared>,
    /// Told the points of finite differences beforehand.
    pub expect: Option<Py<PyAny>>,
    fun: Py<PyAny>,
    args: Py<PyTuple>,
    jac: Jac,
    hess: Option<Py<PyAny>>,
    hessp: Option<Py<PyAny>>,
    /// The last point at which `hess` was called for products or for its form, and what it returned.
    last_hessian: Option<(Vec<f64>, Py<PyAny>)>,
    /// Whether that call only looked for a sparse matrix, and so has yet to be counted.
    is_uncounted: bool,
}

/// Calls that the engine counted but that were never made.
#[derive(Default)]
pub struct Spared {
    pub gradients: AtomicUsize,
    pub hessians: AtomicUsize,
}

enum Jac {
    Absent,
    WithValue,
    Separate(Py<PyAny>),
}

impl FromPyObject<'_, '_> for Function {
    type Error = PyErr;

    fn extract(function: Borrowed<PyAny>) -> PyResult<Self> {
        let (fun, x0, args, jac, hess, hessp): (_, Bound<PyUntypedArray>, _, Option<Bound<PyAny>>, _, _) =
            function.extract()?;
        let jac = match jac {
            None => Jac::Absent,
            Some(jac) if jac.is_callable() => Jac::Separate(jac.unbind()),
            Some(_) => Jac::WithValue,
        };
        let layout = Layout::of(&x0);
        let x0 = layout.to_vec(&x0, "x0")?;
        Ok(Self {
            x0,
            layout,
            spared: Arc::default(),
            expect: None,
            fun,
            args,
            jac,
            hess,
            hessp,
            last_hessian: None,
            is_uncounted: false,
        })
    }
}

impl Function {
    /// `callee(*points, *args)`.
    fn call<'py>(&self, py: Python<'py>, callee: &Py<PyAny>, points: &[&[f64]]) -> PyResult<Bound<'py, PyAny>> {
        let (callee, args) = (callee.bind(py), self.args.bind(py));
        if let ([x], true) = (points, args.is_empty()) {
            return callee.call1((self.layout.array(py, x)?,));
        }
        let points = points.iter().map(|x| self.layout.array(py, x));
        callee.call1(PyTuple::new(py, points.chain(args.iter().map(Ok)).collect::<PyResult<Vec<_>>>()?)?)
    }

    fn evaluate(&mut self, py: Python<'_>, x: &[f64], grad: Option<&mut [f64]>) -> PyResult<f64> {
        let returned = self.call(py, &self.fun, &[x])?;
        let (value, gradient) = match self.jac {
            Jac::WithValue => split_pair(&returned).map(|(value, gradient)| (value, Some(gradient)))?,
            _ if returned.cast::<PyTuple>().is_ok_and(|tuple| tuple.len() == 2) => {
                let remedy = "if it is the value and the gradient, pass jac=True";
                return Err(PyValueError::new_err(format!("fun must return one number, not a pair; {remedy}")));
            }
            _ => (returned, None),
        };
        let value = scalar(&value, "the value of fun")?;
        let Some(grad) = grad else { return Ok(value) };
        let gradient = match &self.jac {
            // Where f is undefined its gradient is too, and the user's code for it may well raise.
            jac if !value.is_finite() => {
                self.spared.gradients.fetch_add(usize::from(matches!(jac, Jac::Separate(_))), Relaxed);
                None
            }
            Jac::Separate(jac) => Some(self.call(py, jac, &[x])?),
            _ => gradient,
        };
        match gradient {
            Some(gradient) => self.layout.read(&gradient, "the gradient", grad)?,
            None => grad.fill(f64::NAN),
        }
        Ok(value)
    }

    fn multiply<'py>(&mut self, py: Python<'py>, x: &[f64], v: &[f64]) -> PyResult<Option<Bound<'py, PyAny>>> {
        let hess = match (&self.hessp, &self.hess) {
            (Some(hessp), _) => return self.call(py, hessp, &[x, v]).map(|out| (!out.is_none()).then_some(out)),
            (None, Some(hess)) if self.layout.field == Field::Real => hess,
            _ => return Ok(None),
        };
        let hessian = match self.last_hessian.take() {
            Some((at, hessian)) if at == x => {
                self.spared.hessians.fetch_add(usize::from(!std::mem::take(&mut self.is_uncounted)), Relaxed);
                (at, hessian)
            }
            _ => {
                self.is_uncounted = false;
                (x.to_vec(), self.call(py, hess, &[x])?.unbind())
            }
        };
        let product = arrays(py)?.call_method1("times", (&hessian.1, self.layout.array(py, v)?))?;
        self.last_hessian = Some(hessian);
        Ok(Some(product))
    }
}

fn split_pair<'py>(pair: &Bound<'py, PyAny>) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    if (pair.is_instance_of::<PyTuple>() || pair.is_instance_of::<PyList>()) && pair.len()? == 2 {
        return Ok((pair.get_item(0)?, pair.get_item(1)?));
    }
    let found = pair.get_type().name()?;
    Err(PyTypeError::new_err(format!("with jac=True, fun must return the pair (value, gradient), not this {found}")))
}

impl Objective for Function {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        call_python(|py| self.evaluate(py, x, grad))
    }

    fn expect(&mut self, points: &mut dyn Iterator<Item = Vec<f64>>) -> Result<(), UserError> {
        let Some(expect) = &self.expect else { return Ok(()) };
        call_python(|py| {
            let points = points.map(|point| self.layout.owned_array(py, point)).collect::<PyResult<Vec<_>>>()?;
            expect.call1(py, (points,)).map(drop)
        })
    }

    fn has_gradient(&self) -> bool {
        !matches!(self.jac, Jac::Absent)
    }

    fn curvature(&mut self) -> Option<&mut dyn Curvature> {
        if self.hess.is_some() || self.hessp.is_some() { Some(self) } else { None }
    }
}

impl Curvature for Function {
    fn has_hessian(&self) -> bool {
        self.hess.is_some()
    }

    fn hessian(&mut self, x: &[f64], hessian: &mut [f64]) -> Result<bool, UserError> {
        let Some(hess) = &self.hess else { return Ok(false) };
        call_python(|py| {
            let given = match &self.last_hessian {
                Some((at, hessian)) if at == x => hessian.bind(py).clone(),
                _ => self.call(py, hess, &[x])?,
            };
            let entries = arrays(py)?.call_method1("dense", (given,))?;
            let by_axes = self.layout.stacked(&self.layout.shape);
            let has_axes = entries.getattr("ndim").and_then(|ndim| ndim.extract()).is_ok_and(|ndim: usize| ndim > 2);
            let layout = if has_axes && by_axes.len() == hessian.len() { by_axes } else { Layout::real(&[x.len(); 2]) };
            layout.read(&entries, "the result of hess", hessian).map(|()| true)
        })
    }

    fn sparse_hessian(&mut self, x: &[f64]) -> Result<Option<SparseMatrix>, UserError> {
        call_python(|py| {
            let Some(hess) = &self.hess else { return Ok(None) };
            let hessian = self.call(py, hess, &[x])?;
            if py.import("scipy.sparse")?.call_method1("issparse", (&hessian,))?.is_truthy()? {
                return sparse(&hessian, "the result of hess", x.len(), x.len()).map(Some);
            }
            (self.last_hessian, self.is_uncounted) = (Some((x.to_vec(), hessian.unbind())), true);
            Ok(None)
        })
    }

    fn product(&mut self, x: &[f64], v: &[f64], out: &mut [f64]) -> Result<bool, UserError> {
        call_python(|py| match self.multiply(py, x, v)? {
            Some(product) => self.layout.read(&product, "the Hessian's product", out).map(|()| true),
            None => Ok(false),
        })
    }
}

/// What `cycloid._objective.function.box` returns.
pub type Bounds<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>);

/// The domain that `domain=` and `bounds=` describe, if either is given.
pub fn domain(name: Option<&str>, bounds: Option<Bounds>, layout: &Layout) -> PyResult<Option<Domain>> {
    let domain = match (name, bounds) {
        (None, None) => return Ok(None),
        (Some(name), None) if name.trim().eq_ignore_ascii_case("stiefel") => match layout.shape[..] {
            [_] => Domain::Stiefel { columns: 1 },
            [_, columns] => Domain::Stiefel { columns },
            _ => return Err(PyValueError::new_err("the domain stiefel needs an x0 of shape (n, p)")),
        },
        (Some(name), None) => name.parse().or_raise()?,
        (None | Some("box"), Some((lower, upper))) => {
            let flat = Layout::real(&[layout.shape.iter().product()]);
            Domain::Box { lower: flat.to_vec(&lower, "bounds")?, upper: flat.to_vec(&upper, "bounds")? }
        }
        (Some(name), Some(_)) => {
            return Err(PyValueError::new_err(format!("bounds make the domain a box, so it cannot also be '{name}'")));
        }
    };
    match (domain, layout.field) {
        (Domain::Spectraplex(_), field) => Ok(Some(Domain::Spectraplex(field))),
        (Domain::Psd(_), field) => Ok(Some(Domain::Psd(field))),
        (domain @ (Domain::Reals | Domain::Sphere), _) | (domain, Field::Real) => Ok(Some(domain)),
        (domain, _) => Err(PyTypeError::new_err(format!("x0 must be real in the domain {}", domain.name()))),
    }
}
