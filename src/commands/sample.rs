//! `cycloid sample`: draws from e^(−f) for a formula, or from the posterior of a regression.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use cycloid::formula::Formula;
use cycloid::model::{Loss, Regression};
use cycloid::sample::{self, Sampler, Samples, Summary};
use serde_json::{Value, json};

use super::regression::observations::{ModelFlags, Needs, Observations};
use super::regression::penalty::PenaltyFlags;
use super::space::SpaceFlags;
use crate::data::ReadFlags;
use crate::error::{Result, listed};
use crate::job::{Answer, Job, JobFlags, Status};
use crate::output::{OutputFile, text};
use crate::report::Chains;
use crate::signals;

const EXAMPLES: &str = "Examples:
  cycloid sample \"2*x - 5*log(x)\" --start x=1 --domain orthant --report gamma.html
  cycloid sample logistic examples/wdbc.csv --target diagnosis --l2 0.002 --out draws.csv";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("start", |start| start.required(false).required_unless_present("data")))]
#[command(mut_group("SpaceFlags", |flags| flags.conflicts_with("data")))]
#[command(mut_group("ModelFlags", |flags| flags.requires("data")))]
#[command(mut_group("PenaltyFlags", |flags| flags.requires("data")))]
pub(super) struct Arguments {
    /// The potential f, in quotes; or a model of `cycloid fit`, such as linear, followed by a file
    #[arg(value_name = "FORMULA|MODEL", allow_hyphen_values = true)]
    subject: String,
    /// The data of a regression, as for `cycloid fit`. Its potential is the objective times the number of rows
    data: Option<PathBuf>,
    #[arg(long, default_value = "auto", hide_default_value = true, help = method_help())]
    method: String,
    /// The draws to keep from each chain [default: 1000, and up to 16,000 if the checks ask for more]
    #[arg(long, value_name = "N")]
    draws: Option<usize>,
    /// The number of chains
    #[arg(long, value_name = "N", default_value = "4")]
    chains: usize,
    /// The iterations that tune each chain and are discarded [default: 600; more for long runs of single steps]
    #[arg(long, value_name = "N")]
    warmup: Option<usize>,
    /// Sample exp(-f/T). For a linear model this fixes the variance of the noise, which is otherwise sampled as `sigma`
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    temperature: Option<f64>,
    /// Stop after this long, and keep the draws made so far
    #[arg(long, value_name = "SECONDS", value_parser = crate::job::non_negative, allow_negative_numbers = true)]
    max_time: Option<f64>,
    /// Write the draws, one to a row
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,
    #[command(flatten)]
    space: SpaceFlags,
    #[command(flatten)]
    terms: ModelFlags,
    #[command(flatten)]
    penalty: PenaltyFlags,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    read: ReadFlags,
}

fn method_help() -> String {
    format!("One of {}; with keys, as in underdamped:step=0.1,friction=2 [default: auto]", sample::names().join(", "))
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let Arguments { subject, terms, penalty, .. } = arguments;
    let Some(data) = &arguments.data else { return formula(arguments) };
    let (loss, inputs): (_, Vec<&Path>) = (subject.to_lowercase().parse()?, terms.files().chain([&**data]).collect());
    let mut job = Job::new(format!("The posterior of a {subject} model"), &arguments.job, &inputs)?;
    let out = job.output(arguments.out.as_deref())?;
    let observations = Observations::read(loss, data, &arguments.read, terms, penalty, &Needs::default(), &mut job)?;
    let fit = |model: &Regression, start: &[f64]| {
        cycloid::solve(model).start(start).interrupt(crate::signals::interrupted).run()
    };
    let model = observations.build(observations.builder(terms, penalty, &job.threads())?, fit)?;
    let names = variables(&observations, loss, observations.has_intercept());
    draw(sample::model(&model), &names, &data.display().to_string(), arguments, job, out)
}

/// The names of a regression's variables, in the order of x.
fn variables(observations: &Observations, loss: Loss, has_intercept: bool) -> Vec<String> {
    let outputs: Vec<String> = match loss {
        Loss::Softmax => observations.learned.classes.iter().map(|class| format!(" for {class}")).collect(),
        _ => vec![String::new()],
    };
    let features = observations.feature_names();
    let coefficients = outputs.iter().flat_map(|output| features.iter().map(move |name| format!("{name}{output}")));
    coefficients.chain(outputs.iter().filter(|_| has_intercept).map(|output| format!("(intercept){output}"))).collect()
}

fn formula(arguments: &Arguments) -> Result<Status> {
    let space = arguments.space.resolve()?;
    let formula = Formula::new(&arguments.subject, &space.names)?;
    let mut job = Job::new("Draws from exp(−f)", &arguments.job, &[])?;
    let out = job.output(arguments.out.as_deref())?;
    let unused = listed(formula.unused());
    if !unused.is_empty() && space.domain.is_none() {
        job.warn(format!("the formula does not use {unused}"));
    }
    let sampler = space.domain.into_iter().fold(sample::parallel(formula, &space.x0), Sampler::domain);
    let sampler = space.geometry.as_deref().into_iter().fold(sampler, Sampler::geometry);
    draw(sampler, &space.names, &arguments.subject, arguments, job, out)
}

fn draw(
    sampler: Sampler,
    names: &[String],
    subject: &str,
    arguments: &Arguments,
    mut job: Job,
    out: Option<OutputFile>,
) -> Result<Status> {
    let (meter, began, max_time) = (job.meter("sampling"), std::time::Instant::now(), arguments.max_time);
    let mut sampler =
        sampler.method(&arguments.method).chains(arguments.chains).seed(job.seed()).names(names.to_vec()).interrupt(
            move |share| {
                meter.show(|| (share, String::new()));
                signals::interrupted() || max_time.is_some_and(|seconds| began.elapsed().as_secs_f64() >= seconds)
            },
        );
    if let Some(draws) = arguments.draws {
        sampler = sampler.draws(draws);
    }
    if let Some(temperature) = arguments.temperature {
        sampler = sampler.temperature(temperature);
    }
    if let Some(warmup) = arguments.warmup {
        sampler = sampler.warmup(warmup);
    }
    if let Some(threads) = arguments.job.threads.map(NonZero::get) {
        sampler = sampler.threads(threads);
    }
    let samples = sampler.run()?;
    let names = &samples.names;
    let seconds = text::significant(began.elapsed().as_secs_f64(), 2);
    samples.warnings.iter().for_each(|warning| job.warn(warning));
    if let Some(out) = out {
        job.saved(write_draws(&out, names, &samples));
    }

    let chains = Chains::new(names, samples.chains, &samples.draws, Some(&samples.summary));
    let verdict = samples.message();
    let work = format!("{} gradients, {} of them in warm-up; {seconds} s", samples.njev, samples.warmup_njev);
    let facts = [("status", verdict.clone()), ("method", samples.method.clone()), ("work", work.clone())];
    let text = format!("{}\n{}", chains.text(), text::facts(facts));
    let json = if arguments.job.json { fields(&samples, names, &verdict) } else { json!({}) };
    let status = match samples.success {
        true => Status::Succeeded,
        false if signals::interrupted() => Status::Interrupted,
        false => Status::FellShort,
    };
    job.finish(status, Answer { text, json }, |page| {
        page.subject(subject).verdict(samples.success, &verdict);
        page.appendix(|page| page.fact("method", &samples.method).fact("work", work));
        page.table(chains.table()).traces(&chains);
        Ok(())
    })
}

fn write_draws(out: &OutputFile, names: &[String], samples: &Samples) -> Result<()> {
    // A formula's variable cannot begin with a point, so these never clash with one.
    let header = [".chain", ".draw"].into_iter().chain(names.iter().map(String::as_str));
    out.write_csv(header, |writer| {
        samples.draws.chunks(names.len()).enumerate().try_for_each(|(k, draw)| {
            [k / samples.length, k % samples.length]
                .iter()
                .try_for_each(|count| writer.text(&(count + 1).to_string()))?;
            writer.numbers(draw)?;
            writer.end_row()
        })
    })
}

fn fields(samples: &Samples, names: &[String], verdict: &str) -> Value {
    let each = |statistic: fn(&Summary) -> f64| samples.summary.iter().map(statistic).collect::<Vec<_>>();
    let rows: Vec<&[f64]> = samples.draws.chunks(names.len()).collect();
    json!({
        "success": samples.success,
        "message": verdict,
        "method": samples.method,
        "variables": names,
        "mean": each(|summary| summary.mean),
        "sd": each(|summary| summary.sd),
        "mcse": each(|summary| summary.mcse),
        "quantiles": samples.summary.iter().map(|summary| summary.quantiles).collect::<Vec<_>>(),
        "ess": each(|summary| summary.ess),
        "ess_tail": each(|summary| summary.ess_tail),
        "rhat": each(|summary| summary.rhat),
        "divergences": samples.diverging.iter().filter(|&&has_diverged| has_diverged).count(),
        "acceptance": samples.acceptance,
        "step": samples.step,
        "friction": samples.friction,
        "nfev": samples.nfev,
        "njev": samples.njev,
        "warmup_njev": samples.warmup_njev,
        "draws": rows.chunks(samples.length.max(1)).collect::<Vec<_>>(),
    })
}
