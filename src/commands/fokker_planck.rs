//! `cycloid fokker-planck`: the exact law of the overdamped and the underdamped diffusion on a Gaussian target.

use std::path::PathBuf;

use cycloid::formula::Formula;
use cycloid::sample::{Diffusion, FokkerPlanck, Law};
use serde_json::{Value, json};

use super::minimize::landscape;
use super::space::SpaceFlags;
use crate::error::{Result, require};
use crate::job::{Answer, Job, JobFlags, Status, non_negative};
use crate::output::text::{self, significant};
use crate::report::{Figure, Path};

/// The intervals of time that are computed, and how many of them make a row of the printed table.
const INTERVALS: usize = 400;
const STRIDE: usize = 40;
/// Unless the user says otherwise, time runs until the faster diffusion has shrunk the mean by e to this power.
const RELAXATIONS: f64 = 10.0;
/// Each time costs a few eigendecompositions and stores a covariance.
const MOST_VARIABLES: usize = 100;
const EXAMPLE: &str = "Example:\n  cycloid fokker-planck \"(0.04*x^2 + y^2)/2\" --start x=20,y=3 --report law.html";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
#[command(mut_arg("bounds", |flag| flag.hide(true)), mut_arg("domain", |flag| flag.hide(true)))]
#[command(mut_arg("geometry", |flag| flag.hide(true)))]
pub(super) struct Arguments {
    /// A quadratic potential f, in quotes. The target is exp(-f)
    #[arg(allow_hyphen_values = true)]
    formula: String,
    /// The standard deviation of each variable at the start, around --start
    #[arg(long, value_name = "SD", default_value = "1", value_parser = non_negative, allow_negative_numbers = true)]
    spread: f64,
    /// The friction of the underdamped diffusion [default: the one that relaxes fastest]
    #[arg(long, value_parser = non_negative, allow_negative_numbers = true)]
    friction: Option<f64>,
    /// The last time [default: ten relaxation times of the faster diffusion]
    #[arg(long, value_name = "T", value_parser = non_negative, allow_negative_numbers = true)]
    until: Option<f64>,
    /// Write the divergence, and each variable's mean and standard deviation, at every time
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,
    #[command(flatten)]
    space: SpaceFlags,
    #[command(flatten)]
    job: JobFlags,
}

/// One diffusion at every time.
struct Evolution {
    name: &'static str,
    rate: f64,
    laws: Vec<Law>,
}

impl Evolution {
    fn each<T>(&self, part: impl Fn(&Law) -> T) -> Vec<T> {
        self.laws.iter().map(part).collect()
    }

    fn json(&self) -> Value {
        json!({
            "rate": self.rate,
            "kl": self.each(|law| law.kl),
            "joint_kl": self.each(|law| law.joint_kl),
            "mean": self.each(|law| json!(law.mean)),
            "covariance": self.each(|law| json!(law.covariance.chunks(law.mean.len()).collect::<Vec<_>>())),
        })
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let space = arguments.space.resolve()?;
    let n = space.names.len();
    require!(space.domain.is_none() && space.geometry.is_none(), "the exact law is known only on the reals");
    require!(n <= MOST_VARIABLES, "there are {n} variables, and the limit is {MOST_VARIABLES}");
    let formula = Formula::new(&arguments.formula, &space.names)?;
    let target = FokkerPlanck::of_formula(&formula)?;
    let mut job = Job::new("The law of a diffusion", &arguments.job, &[])?;
    let out = job.output(arguments.out.as_deref())?;

    let friction = arguments.friction.unwrap_or(target.best_friction());
    let diffusions = [("overdamped", Diffusion::Overdamped), ("underdamped", Diffusion::Underdamped { friction })];
    let [slow, fast] = diffusions.map(|(_, diffusion)| target.rate(diffusion));
    let until = arguments.until.unwrap_or(RELAXATIONS / slow.max(fast));
    let times: Vec<f64> = (0..=INTERVALS).map(|k| until * (k as f64 / INTERVALS as f64)).collect();
    let covariance: Vec<f64> = (0..n * n).map(|at| f64::from(at % (n + 1) == 0) * arguments.spread.powi(2)).collect();
    let [over, under] = diffusions.map(|(name, diffusion)| -> Result<_> {
        let laws = times.iter().map(|&t| target.evolve(diffusion, &space.x0, &covariance, t));
        Ok(Evolution { name, rate: target.rate(diffusion), laws: laws.collect::<Result<_, _>>()? })
    });
    let evolutions = [over?, under?];

    if let Some(out) = out {
        let moments =
            ["mean", "sd"].iter().flat_map(|part| space.names.iter().map(move |name| format!("{part} {name}")));
        job.saved(out.write_csv(["diffusion", "t", "kl"].map(String::from).into_iter().chain(moments), |writer| {
            for Evolution { name, laws, .. } in &evolutions {
                for (&t, law) in times.iter().zip(laws) {
                    writer.text(name)?;
                    writer.numbers(&[&[t, law.kl], &law.mean[..]].concat())?;
                    law.covariance
                        .iter()
                        .step_by(n + 1)
                        .try_for_each(|variance| writer.number(variance.max(0.0).sqrt()))?;
                    writer.end_row()?;
                }
            }
            Ok(())
        }));
    }
    let [over, under] = &evolutions;
    let facts = [
        ("best friction", target.best_friction()),
        ("friction", friction),
        ("overdamped rate", slow),
        ("underdamped rate", fast),
    ];
    let facts = facts.map(|(name, value)| (name, text::number(value)));
    let row = |k: usize| [times[k], over.laws[k].kl, under.laws[k].kl].map(|value| significant(value, 4)).into();
    let table = text::table(&["t", "KL, overdamped", "KL, underdamped"], (0..=INTERVALS).step_by(STRIDE).map(row));
    let mut json =
        json!({ "variables": space.names, "best_friction": target.best_friction(), "friction": friction, "t": times });
    for evolution in evolutions.iter().filter(|_| arguments.job.json) {
        json[evolution.name] = evolution.json();
    }
    job.finish(Status::Succeeded, Answer { text: format!("{table}\n{}", text::facts(facts.clone())), json }, |page| {
        let ratio = significant(fast / slow, 3);
        let verdict = format!(
            "With friction {}, the underdamped law relaxes {ratio} times as fast as the overdamped one.",
            facts[1].1
        );
        page.subject(formula.text()).verdict(true, &verdict);
        facts.iter().for_each(|(name, value)| _ = page.fact(name, value));
        let means = evolutions.each_ref().map(|evolution| evolution.each(|law| law.mean.clone()).concat());
        let paths = [0, 1].map(|i| Path { name: evolutions[i].name, x: &means[i], times: &times });
        let add =
            |figure: Figure, law: &Evolution| figure.line(law.name, &times, &law.each(|law| law.kl)).timed(&times);
        let divergence =
            evolutions.iter().fold(Figure::new("Distance from the target", "time t", "KL divergence").log_y(), add);
        page.figures(landscape("The mean", &formula, &space, &paths)).figures([divergence, rates(&target, friction)]);
        Ok(())
    })
}

/// The rate of relaxation for frictions from 1/30 to 30 times the best.
fn rates(target: &FokkerPlanck, chosen: f64) -> Figure {
    let rate = |friction: f64| target.rate(Diffusion::Underdamped { friction });
    let frictions: Vec<f64> = (-60..=60).map(|k| target.best_friction() * 10_f64.powf(f64::from(k) / 40.0)).collect();
    Figure::new("The best friction", "friction", "rate of relaxation")
        .log_x()
        .line("", &frictions, &frictions.iter().copied().map(rate).collect::<Vec<_>>())
        .points("this run", &[chosen], &[rate(chosen)])
        .caption("With less friction the law oscillates, and with more it creeps.")
}
