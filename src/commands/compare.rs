//! `cycloid compare`: `minimize` with several methods.

use super::minimize;
use crate::error::Result;
use crate::job::Status;

/// What runs unless the user names methods. A single named method is held against the first.
const USUAL_METHODS: [&str; 3] = ["auto", "nesterov", "gradient"];
const EXAMPLE: &str = "Example:
  cycloid compare \"100*(y-x^2)^2 + (1-x)^2\" --start x=-1.2,y=1 --method nesterov --method auto --report race.html";

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = EXAMPLE)]
#[command(mut_arg("method", |method| method.help(method_help())))]
pub(super) struct Arguments {
    #[command(flatten)]
    problem: minimize::Arguments,
}

fn method_help() -> String {
    let (names, usual) = (cycloid::method::names().join(", "), USUAL_METHODS.join(", "));
    format!("Give it once for each of {names}; with keys, as in nesterov:step=0.1 [default: {usual}]")
}

pub(super) fn run(Arguments { problem }: &Arguments) -> Result<Status> {
    let mut solve = problem.solve.clone();
    match &solve.method[..] {
        [] => solve.method = USUAL_METHODS.map(String::from).into(),
        [only] => solve.method.push(USUAL_METHODS[usize::from(only == USUAL_METHODS[0])].into()),
        _ => {}
    }
    minimize::run_with(problem, &solve)
}
