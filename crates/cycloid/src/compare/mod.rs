//! Several methods on one problem, from one start.

mod rate;

pub use rate::Rate;

use crate::error::require;
use crate::{Error, Reason, Solution, Solver, method};

/// The runs of [`compare`], measured against the lowest value that any of them reached.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// Each method as it was spelled, with its outcome.
    pub runs: Vec<(String, Solution)>,
    /// The value from which errors are measured. Put f* here if you know it.
    pub optimum: f64,
}

/// Runs the solve that `problem` sets up once with each of the `methods`. One that diverges does not spoil the rest.
///
/// ```
/// use cycloid::formula::Formula;
///
/// let quartic = Formula::parse("x^4/4")?;
/// let problem = || cycloid::minimize(quartic.clone(), &[1.0]).tol(0.0).max_iterations(5000);
/// let race = cycloid::compare(problem, &["auto", "gradient:step=0.3"])?;
/// assert!(matches!(race.rate(1), Some(cycloid::Rate::Power(power)) if (power - 2.0).abs() < 0.05));
/// # Ok::<(), cycloid::Error>(())
/// ```
pub fn compare<'a>(mut problem: impl FnMut() -> Solver<'a>, methods: &[&str]) -> Result<Comparison, Error> {
    require!(!methods.is_empty(), "a comparison needs at least one method");
    methods.iter().try_for_each(|text| method::check(text))?;
    let mut runs = Vec::new();
    for &text in methods {
        let solution = problem().method(text).run()?;
        let is_interrupted = solution.reason == Reason::Interrupted;
        runs.push((text.to_owned(), solution));
        if is_interrupted {
            break;
        }
    }
    let solutions = || runs.iter().map(|(_, solution)| solution);
    let is_sound = |run: &&Solution| !matches!(run.reason, Reason::Diverged | Reason::Unbounded | Reason::Infeasible);
    let lowest = |values: &mut dyn Iterator<Item = &Solution>| values.map(|run| run.fun).reduce(f64::min);
    let optimum = lowest(&mut solutions().filter(is_sound)).or_else(|| lowest(&mut solutions())).unwrap_or(f64::NAN);
    Ok(Comparison { runs, optimum })
}

impl Comparison {
    /// f − [`optimum`](Self::optimum) at each iteration of a run. Its trace has the evaluations and times to go with it.
    ///
    /// # Panics
    /// If there is no run at that position.
    pub fn errors(&self, run: usize) -> Vec<f64> {
        self.runs[run].1.trace.fun.iter().map(|fun| fun - self.optimum).collect()
    }

    /// The rate at which a run's error fell, unless it diverged or was too short to show one.
    ///
    /// # Panics
    /// If there is no run at that position.
    pub fn rate(&self, run: usize) -> Option<Rate> {
        Rate::fit(&self.errors(run), self.optimum).filter(|_| self.runs[run].1.reason != Reason::Diverged)
    }
}
