//! `cycloid.Geometry` and its subclasses as geometries of the engine.

use cycloid::geometry::{self, Mahalanobis, MirrorError, Product};
use cycloid::{Domain, Field, Geometry, UserError};
use numpy::PyUntypedArray;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::array::{Layout, scalar};
use crate::error::{OrRaise, call_python};
use crate::function::{self, Bounds};

/// `cycloid._parts.geometry.Recipe`.
#[derive(FromPyObject)]
struct Recipe<'py> {
    domain: Option<String>,
    bounds: Option<Bounds<'py>>,
    text: Option<String>,
    matrix: Option<Bound<'py, PyUntypedArray>>,
    /// For each block, an array of its shape and its geometry.
    blocks: Option<Vec<(Bound<'py, PyUntypedArray>, Bound<'py, PyAny>)>>,
    own: Option<Maps>,
}

/// `cycloid._parts.geometry.Maps`: the user's functions.
#[derive(FromPyObject)]
struct Maps {
    name: String,
    value: Py<PyAny>,
    gradient: Py<PyAny>,
    mirror: Py<PyAny>,
    contains: Option<Py<PyAny>>,
    divergence: Option<Py<PyAny>>,
    hessian_solve: Option<Py<PyAny>>,
    /// Orders of uniform convexity, each with its modulus.
    moduli: Vec<(f64, f64)>,
}

/// The user's geometry with only its required functions, and so with the engine's defaults for the rest.
struct Required {
    maps: Maps,
    layout: Layout,
    domain: Domain,
}

struct Own(Required);

impl Required {
    fn call<'py>(&self, py: Python<'py>, map: &Py<PyAny>, points: &[&[f64]]) -> PyResult<Bound<'py, PyAny>> {
        let points = points.iter().map(|x| self.layout.array(py, x)).collect::<PyResult<Vec<_>>>()?;
        map.bind(py).call1(pyo3::types::PyTuple::new(py, points)?)
    }
}

impl Geometry for Required {
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        call_python(|py| scalar(&self.call(py, &self.maps.value, &[x])?, "the geometry's value"))
    }

    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
        call_python(|py| self.layout.read(&self.call(py, &self.maps.gradient, &[x])?, "the geometry's gradient", dual))
    }

    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
        let exists = call_python(|py| match self.call(py, &self.maps.mirror, &[dual])? {
            point if point.is_none() => Ok(false),
            point => self.layout.read(&point, "the geometry's mirror map", x).map(|()| true),
        })?;
        if exists && x.iter().all(|x| x.is_finite()) { Ok(()) } else { Err(MirrorError::NoMinimiser) }
    }
}

impl Geometry for Own {
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        self.0.value(x)
    }

    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
        self.0.to_dual(x, dual)
    }

    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
        self.0.to_primal(dual, x)?;
        if self.contains(x)? { Ok(()) } else { Err(MirrorError::NoMinimiser) }
    }

    fn name(&self) -> String {
        self.0.maps.name.clone()
    }

    fn domain(&self) -> &Domain {
        &self.0.domain
    }

    fn uniform_convexity(&self, order: f64) -> Option<f64> {
        self.0.maps.moduli.iter().find(|(declared, _)| *declared == order).map(|(_, modulus)| *modulus)
    }

    fn contains(&mut self, x: &[f64]) -> Result<bool, UserError> {
        let Some(contains) = &self.0.maps.contains else { return Ok(true) };
        call_python(|py| self.0.call(py, contains, &[x])?.is_truthy())
    }

    fn divergence(&mut self, y: &[f64], x: &[f64], dual: &[f64]) -> Result<f64, UserError> {
        let Some(divergence) = &self.0.maps.divergence else { return self.0.divergence(y, x, dual) };
        call_python(|py| scalar(&self.0.call(py, divergence, &[y, x])?, "the geometry's divergence"))
    }

    fn hessian_solve(&mut self, x: &[f64], g: &[f64], out: &mut [f64]) -> Result<(), MirrorError> {
        let Some(solve) = &self.0.maps.hessian_solve else { return self.0.hessian_solve(x, g, out) };
        Ok(call_python(|py| {
            self.0.layout.read(&self.0.call(py, solve, &[x, g])?, "the geometry's Hessian solve", out)
        })?)
    }
}

/// The geometry that a user's `geometry=` stands for. Without a `domain` it takes the one that suits it.
pub fn geometry(given: &Bound<PyAny>, domain: Option<&Domain>, layout: &Layout) -> PyResult<Box<dyn Geometry + Send>> {
    let (py, n) = (given.py(), layout.len());
    let recipe: Recipe =
        py.import("cycloid._parts.geometry")?.call_method1("recipe", (given, &layout.shape))?.extract()?;
    let own_domain = function::domain(recipe.domain.as_deref(), recipe.bounds, layout)?;
    let domain = own_domain.as_ref().or(domain);
    if let Some(text) = recipe.text {
        let made =
            geometry::parse(&text, domain, n / if domain.is_none() && layout.field == Field::Complex { 2 } else { 1 });
        // Only now is it known whether the name means a domain of matrices, whose entries may be complex.
        return match made.or_raise()? {
            made if domain.is_some() || layout.field == Field::Real => Ok(made),
            made => geometry::parse(&text, function::domain(Some(made.domain().name()), None, layout)?.as_ref(), n)
                .or_raise(),
        };
    }
    if let Some(matrix) = recipe.matrix {
        return Ok(Box::new(
            Mahalanobis::new(Layout::real(Layout::of(&matrix).shape.as_slice()).to_vec(&matrix, "M")?).or_raise()?,
        ));
    }
    if let Some(maps) = recipe.own {
        return Ok(Box::new(Own(Required {
            maps,
            layout: layout.clone(),
            domain: domain.cloned().unwrap_or_default(),
        })));
    }
    let block = |(like, given): (Bound<PyUntypedArray>, Bound<PyAny>)| {
        let layout = Layout::of(&like);
        Ok((layout.len(), geometry(&given, None, &layout)?))
    };
    let blocks = recipe.blocks.into_iter().flatten().map(block).collect::<PyResult<Vec<_>>>()?;
    Ok(Box::new(Product::new(blocks).or_raise()?))
}

fn fitted(given: &Bound<PyAny>, layout: &Layout) -> PyResult<Box<dyn Geometry + Send>> {
    let made = geometry(given, None, layout)?;
    match made.dimension() {
        Some(n) if n != layout.len() => Err(PyValueError::new_err(format!(
            "the geometry is made for {n} variables, but there are {}",
            layout.len()
        ))),
        _ => Ok(made),
    }
}

/// One of the geometry's functions, by its Python name, at one point or two. None where it has no value.
#[pyfunction]
pub fn apply_geometry<'py>(
    given: &Bound<'py, PyAny>,
    name: &str,
    first: &Bound<'py, PyUntypedArray>,
    second: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let layout = Layout::of(first);
    apply(&mut *fitted(given, &layout)?, &layout, name, first, second)
}

pub fn apply<'py>(
    h: &mut dyn Geometry,
    layout: &Layout,
    name: &str,
    first: &Bound<'py, PyAny>,
    second: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, mut out) = (first.py(), vec![0.0; layout.len()]);
    let (mut first, second) = (layout.to_vec(first, "the point")?, layout.to_vec(second, "the second argument")?);
    let mapped = match name {
        "value" => return h.value(&first).or_raise()?.into_bound_py_any(py),
        "contains" => return h.contains(&first).or_raise()?.into_bound_py_any(py),
        "divergence" => {
            h.to_dual(&second, &mut out).or_raise()?;
            return h.divergence(&first, &second, &out).or_raise()?.into_bound_py_any(py);
        }
        "gradient" => h.to_dual(&first, &mut out).map_err(MirrorError::User),
        "mirror" => h.to_primal(&mut first, &mut out),
        _ => h.hessian_solve(&first, &second, &mut out),
    };
    match mapped {
        Ok(()) => layout.owned_array(py, out),
        Err(MirrorError::User(error)) => Err(error).or_raise(),
        Err(_) => Ok(py.None().into_bound(py)),
    }
}

#[pyfunction]
pub fn check_geometry(given: &Bound<PyAny>, points: Vec<Bound<PyUntypedArray>>) -> PyResult<()> {
    let layout = points.first().map_or(Layout::real(&[1]), Layout::of);
    let points = points.iter().map(|point| layout.to_vec(point, "a point")).collect::<PyResult<Vec<_>>>()?;
    geometry::check(&mut *fitted(given, &layout)?, &points.iter().map(Vec::as_slice).collect::<Vec<_>>()).or_raise()
}
