//! `cycloid minimize`: a formula, with exact derivatives.

use cycloid::formula::{Formula, Relation};
use cycloid::{Domain, Solution, Solver};
use serde_json::json;

use super::space::{Space, SpaceFlags};
use crate::error::{Error, Result, listed, quoted};
use crate::job::{Answer, Job, JobFlags, SolveFlags, Status, non_negative};
use crate::output::text;
use crate::report::{Figure, MOST_DRAWN_VARIABLES, Path, Run, Table};

/// The digits of a coordinate that are shown. The usual tolerance leaves no more of them right.
const DIGITS: usize = 7;
const CONSTRAINT_HEADER: [&str; 3] = ["constraint", "value", "multiplier"];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cycloid minimize \"100*(y-x^2)^2 + (1-x)^2\" --start x=-1.2,y=1")]
pub(super) struct Arguments {
    /// The function, in quotes: numbers, variables, + - * / ^, and functions such as exp, log and sqrt
    #[arg(allow_hyphen_values = true)]
    pub formula: String,
    /// A constraint, as in "x^2 + y^2 <= 25", "x + y = 1" or "1 <= x*y <= 2". Give the flag once for each
    #[arg(long, value_name = "RELATION", allow_hyphen_values = true)]
    constraint: Vec<String>,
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
    let relations = arguments.constraint.iter().map(|text| relation(text, &space)).collect::<Result<Vec<_>>>()?;
    let mut job = Job::new("The minimum of a formula", &arguments.job, &[])?;
    let is_unconstrained = |name: &&str| relations.iter().all(|relation| relation.function().unused().contains(name));
    let unused = listed(formula.unused().into_iter().filter(is_unconstrained));
    if !unused.is_empty() {
        job.warn(format!("the formula does not use {unused}"));
    }
    let problem = || {
        let solver = space.solver(formula.clone()).l1(arguments.l1).convex(arguments.convex);
        relations.iter().cloned().fold(solver, Solver::constraints)
    };
    let solved = job.solve_drawn(solve, space.names.len(), problem)?;
    let best = solved.best();
    let row = |(name, &value): (&String, &f64)| vec![name.clone(), text::significant(value, DIGITS)];
    let mut answer = Answer {
        text: text::table(&["variable", "value"], space.names.iter().zip(&best.x).map(row)),
        json: json!({ "variables": space.names }),
    };
    let rows = constraint_rows(&arguments.constraint, &relations, best);
    if !rows.is_empty() {
        answer.text = format!("{}\n{}", answer.text, text::table(&CONSTRAINT_HEADER, rows.clone()));
        answer.json["constraints"] = json!(arguments.constraint);
        answer.json["multipliers"] = json!(best.multipliers);
        answer.json["violation"] = json!(best.violation);
    }
    job.finish_solve(&solved, answer, |page| {
        let paths: Vec<Path> = solved.runs().iter().map(Run::path).collect();
        let values = || Figure::bars("The point", "value", &space.names, &best.x);
        let picture = landscape_within("The path", &formula, &relations, &space, &paths).unwrap_or_else(values);
        page.subject(formula.text()).fact("value", text::significant(best.fun, DIGITS));
        for (name, &value) in space.names.iter().zip(&best.x).filter(|_| best.x.len() <= MOST_DRAWN_VARIABLES) {
            page.fact(name, text::significant(value, DIGITS));
        }
        if let Some(violation) = best.violation {
            page.fact("largest violation", text::significant(violation, 2));
        }
        page.figure(&picture);
        if !rows.is_empty() {
            page.table(Table::new(&CONSTRAINT_HEADER, rows));
        }
        Ok(())
    })
}

fn relation(text: &str, space: &Space) -> Result<Relation> {
    Relation::new(text, &space.names).map_err(|error| Error(format!("--constraint {}: {error}", quoted(text))))
}

/// Each constraint with the value of its function, and the rate at which the minimum grows with its bound.
fn constraint_rows(texts: &[String], relations: &[Relation], solution: &Solution) -> Vec<Vec<String>> {
    let row = |((text, relation), &multiplier): ((&String, &Relation), &f64)| {
        let value = relation.function().clone().value(&solution.x);
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        vec![text, text::significant(value, DIGITS), text::significant(multiplier, DIGITS)]
    };
    texts.iter().zip(relations).zip(&solution.multipliers).map(row).collect()
}

/// Paths over the contours of a formula, if its variables span a plane or a triangle.
pub(super) fn landscape(title: &str, formula: &Formula, space: &Space, paths: &[Path]) -> Option<Figure> {
    landscape_within(title, formula, &[], space, paths)
}

/// The same, blank where an inequality is violated.
fn landscape_within(
    title: &str,
    formula: &Formula,
    relations: &[Relation],
    space: &Space,
    paths: &[Path],
) -> Option<Figure> {
    let is_inequality = |relation: &&Relation| relation.range().0 < relation.range().1;
    let mut inequalities: Vec<_> = relations
        .iter()
        .filter(is_inequality)
        .map(|relation| (relation.function().clone(), relation.range()))
        .collect();
    let mut formula = formula.clone();
    let is_inside = |x: &[f64]| match &space.domain {
        Some(Domain::Box { lower, upper }) => (0..x.len()).all(|at| (lower[at]..=upper[at]).contains(&x[at])),
        Some(Domain::Orthant | Domain::Simplex) => x.iter().all(|&x| x >= 0.0),
        _ => true,
    };
    let value = |x: &[f64]| {
        let is_feasible = inequalities.iter_mut().all(|(c, (lower, upper))| (*lower..=*upper).contains(&c.value(x)));
        if is_feasible && is_inside(x) { formula.value(x) } else { f64::NAN }
    };
    match (&space.names[..], &space.domain) {
        ([x, y], _) => Some(Figure::contours(title, [x, y], paths, value)),
        ([x, y, z], Some(Domain::Simplex)) => Some(Figure::simplex(title, [x, y, z], paths, value)),
        _ => None,
    }
}
