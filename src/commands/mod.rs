//! The commands, each with its arguments and its `run`.

mod compare;
mod completions;
mod curve;
mod deconvolve;
mod design;
mod explorer;
mod flow;
mod fokker_planck;
mod minimize;
mod mixture;
mod portfolio;
mod regression;
mod reproduce;
mod sample;
mod space;

use clap::{Parser, Subcommand};

use crate::error::Result;
use crate::job::Status;
use regression::{fit, predict};

/// Optimisation with no tuning, in the problem's own geometry, to a certified optimum.
#[derive(Parser)]
#[command(name = "cycloid", bin_name = "cycloid", version, arg_required_else_help = true)]
#[command(after_help = "Exit status: 0 converged, 1 did not converge, 2 bad input or a failed write, 130 interrupted.")]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Fit a regression for numbers, labels, counts or amounts
    Fit(Box<fit::Arguments>),
    /// Fit a formula to a table, with the errors of its parameters
    Curve(Box<curve::Arguments>),
    /// Apply a fitted model to new rows
    Predict(Box<predict::Arguments>),
    /// Minimise a formula
    Minimize(Box<minimize::Arguments>),
    /// Find the portfolio that would have grown fastest
    Portfolio(Box<portfolio::Arguments>),
    /// Estimate the prior behind noisy estimates, and shrink them
    Mixture(Box<mixture::Arguments>),
    /// Choose the D-optimal runs of an experiment
    Design(Box<design::Arguments>),
    /// Deblur an image or a stack
    Deconvolve(Box<deconvolve::Arguments>),
    /// Integrate the accelerated flow of a formula
    Flow(Box<flow::Arguments>),
    /// Run several methods on one formula
    Compare(Box<compare::Arguments>),
    /// Draw from the density exp(-f) of a formula, or from the posterior of a regression
    Sample(Box<sample::Arguments>),
    /// Follow the exact law of both Langevin diffusions on a quadratic formula
    FokkerPlanck(Box<fokker_planck::Arguments>),
    /// Compute the figures of the theory, and check their claims
    Reproduce(Box<reproduce::Arguments>),
    /// Print the script that completes this command in a shell
    Completions(completions::Arguments),
}

impl Cli {
    pub(crate) fn run(self) -> Result<Status> {
        match self.command {
            Command::Fit(arguments) => fit::run(&arguments),
            Command::Curve(arguments) => curve::run(&arguments),
            Command::Predict(arguments) => predict::run(&arguments),
            Command::Minimize(arguments) => minimize::run(&arguments),
            Command::Portfolio(arguments) => portfolio::run(&arguments),
            Command::Mixture(arguments) => mixture::run(&arguments),
            Command::Design(arguments) => design::run(&arguments),
            Command::Deconvolve(arguments) => deconvolve::run(&arguments),
            Command::Flow(arguments) => flow::run(&arguments),
            Command::Compare(arguments) => compare::run(&arguments),
            Command::Sample(arguments) => sample::run(&arguments),
            Command::FokkerPlanck(arguments) => fokker_planck::run(&arguments),
            Command::Reproduce(arguments) => reproduce::run(&arguments),
            Command::Completions(arguments) => completions::run(&arguments),
        }
    }
}
