//! `cycloid minimize`: a formula, with exact derivatives.

use cycloid::Domain;
use cycloid::formula::Formula;
use serde_json::json;

use super::space::{Space, SpaceFlags};
use crate::error::{Result, listed};
use crate::job::{Answer, Job, JobFlags, SolveFlags, Status, non_negative};
use crate::output::text;
use crate::report::{Figure, Path, Run};

/// The digits of a coordinate that are shown. The usual tolerance leaves no more of them right.
const DIGITS: usize = 7;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cycloid minimize \"100*(y-x^2)^2 + (1-x)^2\" --start x=-1.2,y=1")]
pub(super) struct Arguments {
    /// The function, in quotes: numbers, variables, + - * / ^, and functions such as exp, log and sqrt
    #[arg(allow_hyphen_values = true)]
    pub formula: String,
    /// Add this multiple of the sum of the variables' absolute values
    #[arg(long, value_name = "A", default_value = "0", value_parser = non_negative, allow_negative_numbers = true)]
    l1: f64,
    /// Declare the function convex, which gives a proven gap on a bounded domain
    #[arg(long)]
    convex: bool,
    #[command(flatten)]
    space: SpaceFlags,
    #[command(flatten)]
    pub solve: SolveFlags,
    #[command(flatten)]
    job: JobFlags,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    run_with(arguments, &arguments.solve)
}

/// As `run`, with other methods than the user named.
pub(super) fn run_with(arguments: &Arguments, solve: &SolveFlags) -> Result<Status> {
    let space = arguments.space.resolve()?;
    let formula = Formula::new(&arguments.formula, &space.names)?;
    let mut job = Job::new("The minimum of a formula", &arguments.job, &[])?;
    let unused = listed(formula.unused());
    if !unused.is_empty() {
        job.warn(format!("the formula does not use {unused}"));
    }
    let problem = || space.solver(formula.clone()).l1(arguments.l1).convex(arguments.convex);
    let solved = job.solve_drawn(solve, space.names.len(), problem)?;
    let row = |(name, &value): (&String, &f64)| vec![name.clone(), text::significant(value, DIGITS)];
    let text = text::table(&["variable", "value"], space.names.iter().zip(&solved.best().x).map(row));
    job.finish_solve(&solved, Answer { text, json: json!({ "variables": space.names }) }, |page| {
        let paths: Vec<Path> = solved.runs().iter().map(Run::path).collect();
        let values = || Figure::bars("The point", "value", &space.names, &solved.best().x);
        page.subject(formula.text()).figure(&landscape("The path", &formula, &space, &paths).unwrap_or_else(values));
        Ok(())
    })
}

/// Paths over the contours of a formula, if its variables span a plane or a triangle.
pub(super) fn landscape(title: &str, formula: &Formula, space: &Space, paths: &[Path]) -> Option<Figure> {
    let mut formula = formula.clone();
    let is_inside = |x: &[f64]| match &space.domain {
        Some(Domain::Box { lower, upper }) => (0..x.len()).all(|at| (lower[at]..=upper[at]).contains(&x[at])),
        Some(Domain::Orthant | Domain::Simplex) => x.iter().all(|&x| x >= 0.0),
        _ => true,
    };
    let value = |x: &[f64]| if is_inside(x) { formula.value(x) } else { f64::NAN };
    match (&space.names[..], &space.domain) {
        ([x, y], _) => Some(Figure::contours(title, [x, y], paths, value)),
        ([x, y, z], Some(Domain::Simplex)) => Some(Figure::simplex(title, [x, y, z], paths, value)),
        _ => None,
    }
}
