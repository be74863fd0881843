//! The flags that commands share.

use std::num::NonZero;
use std::path::PathBuf;

use clap::Args;
use cycloid::{Options, Solver};

/// The flags of every command that computes something.
#[derive(Args)]
#[command(next_help_heading = "Output and resources")]
pub(crate) struct JobFlags {
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
    /// Write a self-contained page with the verdict and pictures, or to FILE.svg the pictures alone
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Show no progress and no warnings; the result and errors still appear
    #[arg(long, short)]
    pub quiet: bool,
    /// How many threads to use, which never changes the result [default: RAYON_NUM_THREADS, or one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZero<usize>>,
    /// The seed of all random choices [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

/// The flags of every command that minimises.
#[derive(Args, Clone)]
#[command(next_help_heading = "Solver")]
pub(crate) struct SolveFlags {
    #[arg(long, help = method_help())]
    pub method: Vec<String>,
    /// The schedule of the methods that follow one, such as polynomial:p=3. With it auto runs symplectic
    #[arg(long)]
    pub schedule: Option<String>,
    /// The relative accuracy that counts as converged; 0 runs until a budget or a stall [default: 1e-8; images 1e-2]
    #[arg(long, value_parser = non_negative, allow_negative_numbers = true)]
    pub tol: Option<f64>,
    /// The most iterations [default: 100000]
    #[arg(long, value_name = "N")]
    pub max_iter: Option<usize>,
    /// The most time that a solve may take
    #[arg(long, value_name = "SECONDS", value_parser = non_negative, allow_negative_numbers = true)]
    pub max_time: Option<f64>,
    /// Save the run here at intervals, and resume from here if the file exists
    #[arg(long, value_name = "FILE")]
    pub checkpoint: Option<PathBuf>,
}

fn method_help() -> String {
    let names = cycloid::method::names().join(", ");
    format!("One of {names}; with keys, as in nesterov:step=0.1. Give it again to compare methods [default: auto]")
}

/// Parses the value of a flag that is zero or a positive number.
pub(crate) fn non_negative(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0).ok_or("give zero or a positive number")
}

impl SolveFlags {
    /// The methods that were asked for, which is at least one.
    pub(crate) fn methods(&self) -> Vec<&str> {
        if self.method.is_empty() { vec!["auto"] } else { self.method.iter().map(String::as_str).collect() }
    }

    /// The schedule, if there is one and this method follows it.
    pub(super) fn schedule_for(&self, method: &str) -> Option<&str> {
        self.schedule.as_deref().filter(|_| cycloid::method::takes_schedule(method).unwrap_or(false))
    }

    /// Gives a solver one of the methods, with its schedule.
    pub(super) fn choose<'a>(&self, solver: Solver<'a>, method: &str) -> Solver<'a> {
        match self.schedule_for(method) {
            Some(schedule) => solver.method(method).schedule(schedule),
            None => solver.method(method),
        }
    }

    pub(super) fn options(&self, job: &JobFlags) -> Options {
        let mut options = Options::default();
        options.tol = self.tol;
        options.max_iterations = self.max_iter;
        options.max_time = self.max_time;
        options.checkpoint = self.checkpoint.clone();
        options.threads = job.threads.map(NonZero::get);
        options.seed = job.seed;
        options
    }
}
