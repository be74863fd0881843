//! A report's page, which Python fills from the top down.

use std::path::PathBuf;

use cycloid_kit::report::{Chains, Figure, Motion, Page, Path, Table};
use pyo3::exceptions::{PyException, PyOSError};
use pyo3::prelude::*;

use super::Numbers;
use super::compare::{NativeComparison, run};
use crate::array::{Layout, scalar};

#[pyclass(name = "Page", module = "cycloid._native.reports")]
pub struct NativePage(Page);

/// `cycloid._theory.explore.Motion`.
#[derive(FromPyObject)]
struct Flow {
    name: String,
    failure: Option<String>,
    t: Numbers,
    x: Numbers,
    fun: Numbers,
    energy: Numbers,
}

impl Flow {
    fn motion(&self) -> Motion<'_> {
        let Self { name, failure, t, x, fun, energy } = self;
        Motion { name, failure: failure.as_deref(), t: &t.0, x: &x.0, fun: &fun.0, energy: &energy.0 }
    }
}

/// Paths of two variables, or of three weights, over the contours of `fun` if there is one.
fn landscape(names: &[String], paths: &[Path], fun: Option<&Bound<PyAny>>) -> PyResult<Option<Figure>> {
    let mut escaped = None;
    let value = |x: &[f64]| {
        let Some(fun) = fun.filter(|_| escaped.is_none()) else { return f64::NAN };
        let value = Layout::real(&[x.len()]).array(fun.py(), x).and_then(|x| scalar(&fun.call1((x,))?, "fun"));
        // The view reaches beyond the paths, perhaps to where the function cannot be evaluated.
        value.unwrap_or_else(|error| {
            escaped = Some(error).filter(|error| !error.is_instance_of::<PyException>(fun.py()));
            f64::NAN
        })
    };
    let figure = match names {
        [x, y] => Some(Figure::contours("The path", [x, y], paths, value)),
        [x, y, z] => Some(Figure::simplex("The path", [x, y, z], paths, value)),
        _ => None,
    };
    escaped.map_or(Ok(figure), Err)
}

#[pymethods]
impl NativePage {
    #[new]
    fn new(title: &str, warnings: Vec<String>) -> Self {
        let mut page = Page::new(title);
        page.warnings(&warnings);
        Self(page)
    }

    fn verdict(&mut self, is_good: bool, sentence: &str) {
        self.0.verdict(is_good, sentence);
    }

    fn fact(&mut self, name: &str, value: &str) {
        self.0.fact(name, value);
    }

    /// A fact about how the answer was found.
    fn work(&mut self, name: &str, value: &str) {
        self.0.appendix(|page| page.fact(name, value));
    }

    fn deviance_per_pixel(&mut self, objective: f64, observed: Numbers) {
        self.0.deviance_per_pixel(objective, &observed.0);
    }

    fn table(&mut self, header: Vec<String>, rows: Vec<Vec<String>>) {
        self.0.table(Table::new(&header, rows));
    }

    fn run(&mut self, result: &Bound<PyAny>) -> PyResult<()> {
        self.0.run(&run("", result)?);
        Ok(())
    }

    fn comparison(&mut self, comparison: &NativeComparison) {
        self.0.comparison(&comparison.view());
    }

    fn chains(&mut self, names: Vec<String>, chains: usize, draws: Numbers, with_traces: bool) {
        let chains = Chains::new(&names, chains, &draws.0, None);
        self.0.table(chains.table());
        if with_traces {
            self.0.traces(&chains);
        }
    }

    fn bars(&mut self, title: &str, label: &str, names: Vec<String>, values: Numbers) {
        self.0.figure(&Figure::bars(title, label, &names, &values.0));
    }

    /// Named series against their index.
    fn lines(&mut self, title: &str, across: &str, series: Vec<(String, Numbers)>) {
        let add = |figure: Figure, (name, Numbers(y)): &(String, Numbers)| {
            figure.line(name, &(0..y.len()).map(|k| k as f64).collect::<Vec<_>>(), y)
        };
        self.0.figure(&series.iter().fold(Figure::new(title, across, "value"), add));
    }

    fn images(&mut self, shape: Vec<usize>, images: Vec<(String, Numbers)>) {
        self.0.images(&shape, &borrowed(&images));
    }

    fn wealth(&mut self, curves: Vec<(String, Numbers)>) {
        self.0.figure(&Figure::wealth(&[], &borrowed(&curves)));
    }

    fn prior(&mut self, means: Numbers, deviations: Numbers, weights: Numbers) {
        self.0.figure(&Figure::prior(&means.0, &deviations.0, &weights.0));
    }

    fn shrinkage(&mut self, estimates: Numbers, posterior_means: Numbers) {
        self.0.figure(&Figure::shrinkage(&estimates.0, &posterior_means.0));
    }

    fn paths(&mut self, names: Vec<String>, paths: Vec<(String, Numbers)>, fun: Option<&Bound<PyAny>>) -> PyResult<()> {
        let paths: Vec<Path> = borrowed(&paths).into_iter().map(|(name, x)| Path { name, x, times: &[] }).collect();
        self.0.figures(landscape(&names, &paths, fun)?);
        Ok(())
    }

    fn explorer(
        &mut self,
        names: Vec<String>,
        flows: Vec<Flow>,
        lowest: Option<f64>,
        is_plane: bool,
        fun: Option<&Bound<PyAny>>,
    ) -> PyResult<()> {
        let motions: Vec<Motion> = flows.iter().map(Flow::motion).collect();
        let paths: Vec<Path> = motions.iter().map(Motion::path).collect();
        self.0.explorer(&motions, &names, lowest, if is_plane { landscape(&names, &paths, fun)? } else { None });
        Ok(())
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        cycloid_cli::write_file(&path, &self.0.contents(&path)).map_err(|error| PyOSError::new_err(error.to_string()))
    }

    fn fragment(&self) -> String {
        self.0.fragment()
    }
}

fn borrowed(series: &[(String, Numbers)]) -> Vec<(&str, &[f64])> {
    series.iter().map(|(name, values)| (name.as_str(), values.0.as_slice())).collect()
}
