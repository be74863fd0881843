//! `cycloid flow`: the continuous-time flow of a formula, for each schedule, mass and geometry that is named.

use std::path::PathBuf;
use std::time::Instant;

use cycloid::Reason;
use cycloid::flow::{Flow, Trajectory};
use cycloid::formula::Formula;
use serde_json::{Value, json};

use super::explorer;
use super::space::{Space, SpaceFlags};
use crate::error::{Result, listed, require};
use crate::job::{Answer, Job, JobFlags, Status, non_negative};
use crate::output::{OutputFile, text};
use crate::signals;

/// More flows than this cannot be told apart in a picture.
const MOST_FLOWS: usize = 64;
/// The times of all flows together, beyond which the JSON text would need gigabytes.
const MOST_TIMES: usize = 2_000_000;
/// The budget of the search for the minimiser about which the Lyapunov function is taken.
const SEARCH_ITERATIONS: usize = 2000;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  cycloid flow \"x^2/2 + y^2/50\" --start x=1,y=1 --until 20 --out trajectory.csv
  cycloid flow \"x^2/2 + y^2/50\" --start x=1,y=1 --until 20 --mass 1,0.1,0 --report flows.html

--schedule, --mass and --geometry may each be given several times, and every combination is followed.")]
pub(super) struct Arguments {
    /// The function, in quotes: numbers, variables, + - * / ^, and functions such as exp, log and sqrt
    #[arg(allow_hyphen_values = true)]
    formula: String,
    /// The last time
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    until: f64,
    /// The time of the start
    #[arg(long, value_name = "T", default_value = "0", allow_negative_numbers = true)]
    from: f64,
    /// polynomial:p=2,C=0.25 (the default), exponential:c=1, friction:r=3, strongly-convex:mu=0.1, or formulas in t
    /// as in "alpha=log(2/t),beta=2*log(t),gamma=2*log(t)". The key clock=FORMULA dilates any of them
    #[arg(long)]
    schedule: Vec<String>,
    /// From 1, the accelerated flow, down to 0, gradient flow [default: 1]
    #[arg(long, value_name = "M", value_delimiter = ',', value_parser = non_negative, allow_negative_numbers = true)]
    mass: Vec<f64>,
    /// Add the noise under which x comes to have the density exp(-f/T). --seed fixes it
    #[arg(long, value_name = "T", default_value = "0", value_parser = non_negative, allow_negative_numbers = true)]
    temperature: f64,
    /// accelerated, or a flow of first order: gradient, mirror or rescaled:p=3
    #[arg(long, default_value = "accelerated")]
    dynamics: String,
    /// The velocity at the start, which needs a --from above 0 for the usual schedules [default: rest]
    #[arg(long, value_name = "NAME=VALUE,...", allow_hyphen_values = true)]
    velocity: Vec<String>,
    /// The point about which the Lyapunov function is taken [default: the minimiser near the end of the flow]
    #[arg(long, value_name = "NAME=VALUE,...", allow_hyphen_values = true)]
    minimizer: Vec<String>,
    /// How many evenly spaced times are kept, both ends included
    #[arg(long, value_name = "N", default_value = "1001")]
    points: usize,
    /// Write the time, the variables, the objective, the Lyapunov function and the velocities
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,
    #[command(flatten)]
    space: SpaceFlags,
    #[command(flatten)]
    solver: SolverFlags,
    #[command(flatten)]
    job: JobFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Solver")]
struct SolverFlags {
    /// adaptive, or euler, runge-kutta or symplectic with a step, as in symplectic:step=0.1,order=4
    #[arg(long, visible_alias = "method", default_value = "adaptive")]
    integrator: String,
    /// The step of an integrator other than adaptive
    #[arg(long, allow_negative_numbers = true)]
    step: Option<f64>,
    /// The relative accuracy of the adaptive integrator [default: 1e-9]
    #[arg(long, visible_alias = "tol", allow_negative_numbers = true)]
    rtol: Option<f64>,
    /// The most calls of the function in each flow [default: 10000000]
    #[arg(long, visible_alias = "max-iter", value_name = "N")]
    max_evaluations: Option<usize>,
    /// The most time that each flow may take
    #[arg(long, value_name = "SECONDS", value_parser = non_negative, allow_negative_numbers = true)]
    max_time: Option<f64>,
}

/// One combination of a schedule, a mass and a geometry, with its flow.
pub(super) struct Followed {
    /// What sets it apart from the others.
    pub label: String,
    pub mass: f64,
    pub path: Trajectory,
    /// The minimiser near its end, if one was given or found.
    pub x_star: Option<Vec<f64>>,
    pub lyapunov: Option<Vec<f64>>,
}

/// Each of the values, or the default alone.
fn choices<T>(given: &[T]) -> Vec<Option<&T>> {
    if given.is_empty() { vec![None] } else { given.iter().map(Some).collect() }
}

impl Arguments {
    fn times(&self, flows: usize) -> Result<Vec<f64>> {
        let Self { from, until, points, .. } = *self;
        require!(from < until && (until - from).is_finite(), "--until must be a time after {from}, not {until}");
        require!(
            flows <= MOST_FLOWS,
            "these are {flows} combinations of schedule, mass and geometry; the most is {MOST_FLOWS}"
        );
        require!((2..=MOST_TIMES / flows).contains(&points), "--points must be from 2 to {}", MOST_TIMES / flows);
        let time =
            |k: usize| if k + 1 == points { until } else { from + (until - from) * k as f64 / (points - 1) as f64 };
        Ok((0..points).map(time).collect())
    }

    fn flow<'a>(&self, formula: &Formula, space: &Space, schedule: Option<&str>, mass: f64) -> Result<Flow<'a>> {
        let SolverFlags { ref integrator, step, rtol, max_evaluations, max_time } = self.solver;
        let mut flow = Flow::new(formula.clone()).mass(mass).dynamics(&self.dynamics).integrator(integrator);
        flow = flow.temperature(self.temperature).seed(self.job.seed.unwrap_or(0));
        flow = flow.velocity(&space.vector("--velocity", &self.velocity)?);
        flow = space.domain.clone().into_iter().fold(flow, Flow::domain);
        flow = space.geometry.as_deref().into_iter().fold(flow, Flow::geometry);
        flow = schedule.into_iter().fold(flow, Flow::schedule);
        flow = step.into_iter().fold(flow, Flow::step);
        flow = rtol.into_iter().fold(flow, Flow::rtol);
        flow = max_evaluations.into_iter().fold(flow, Flow::max_evaluations);
        Ok(max_time.into_iter().fold(flow, Flow::max_time))
    }

    fn label(&self, path: &Trajectory, mass: f64) -> String {
        let varied = [
            (self.schedule.len(), path.schedule.clone()),
            (self.mass.len(), format!("mass {mass}")),
            (self.space.geometry.len(), path.geometry.clone()),
        ];
        let names: Vec<String> = varied.into_iter().filter(|(count, _)| *count > 1).map(|(_, name)| name).collect();
        if names.is_empty() { "flow".into() } else { names.join(", ") }
    }

    /// The given minimiser, or else the one that a solve finds from the lowest point of the flow.
    fn x_star(&self, formula: &Formula, space: &Space, path: &Trajectory) -> Result<Option<Vec<f64>>> {
        // Noise feeds the energy, so there is no Lyapunov function to show.
        if self.temperature > 0.0 {
            return Ok(None);
        }
        if !self.minimizer.is_empty() {
            return space.vector("--minimizer", &self.minimizer).map(Some);
        }
        let lowest = path.points().zip(&path.fun).min_by(|a, b| a.1.total_cmp(b.1)).map_or(&space.x0[..], |(x, _)| x);
        // The Lyapunov function multiplies the error in f* by e^β, so the solve runs until it stalls.
        let solve = |x: &[f64]| space.solver(formula.clone()).start(x).max_iterations(SEARCH_ITERATIONS);
        let found = solve(lowest).run().ok().filter(|found| found.success());
        Ok(found.map(|found| solve(&found.x).tol(0.0).run().map_or(found.x, |polished| polished.x)))
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let (spaces, schedules, masses) =
        (arguments.space.resolve_each()?, choices(&arguments.schedule), choices(&arguments.mass));
    let formula = Formula::new(&arguments.formula, &spaces[0].names)?;
    let count = spaces.len() * schedules.len() * masses.len();
    let times = arguments.times(count)?;
    let mut job = Job::new("The flow of a formula", &arguments.job, &[])?;
    let out = job.output(arguments.out.as_deref())?;
    let unused = listed(formula.unused());
    if !unused.is_empty() {
        job.warn(format!("the formula does not use {unused}"));
    }
    let (mut flows, started) = (Vec::new(), Instant::now());
    'combinations: for space in &spaces {
        for (schedule, mass) in schedules.iter().flat_map(|schedule| masses.iter().map(move |mass| (schedule, mass))) {
            let (mass, done, meter) = (mass.copied().unwrap_or(1.0), flows.len(), job.meter("flow"));
            let mut flow = arguments.flow(&formula, space, schedule.map(String::as_str), mass)?.interrupt(move || {
                meter.show(|| (done as f64 / count as f64, format!("{} of {count}", done + 1)));
                signals::interrupted()
            });
            let path = flow.run(&space.x0, &times)?;
            let (mut flow, x_star) = (flow.interrupt(|| false), arguments.x_star(&formula, space, &path)?);
            let lyapunov = x_star.as_ref().map(|x_star| flow.lyapunov(&path, x_star)).transpose()?;
            path.warnings.iter().for_each(|warning| job.warn(warning));
            flows.push(Followed { label: arguments.label(&path, mass), mass, path, x_star, lyapunov });
            if signals::interrupted() {
                break 'combinations;
            }
        }
    }
    let names = &spaces[0].names;
    if let Some(file) = out {
        job.saved(write_table(&file, names, &flows));
    }
    let status = match () {
        () if signals::interrupted() => Status::Interrupted,
        () if flows.iter().all(|flow| flow.path.success()) => Status::Succeeded,
        () => Status::FellShort,
    };
    let json = if arguments.job.json { fields(names, &flows) } else { json!({}) };
    let text = summary(names, &flows, started.elapsed().as_secs_f64());
    job.finish(status, Answer { text, json }, |page| {
        explorer::illustrate(page, &formula, &spaces[0], &flows);
        Ok(())
    })
}

fn write_table(file: &OutputFile, names: &[String], flows: &[Followed]) -> Result<()> {
    // A variable keeps its name, and a column of the same name gives way.
    let own = |name: &str| (0..).map(|marks| name.to_owned() + &"_".repeat(marks)).find(|name| !names.contains(name));
    let (has_labels, has_lyapunov) = (flows.len() > 1, flows.iter().any(|flow| flow.lyapunov.is_some()));
    let header = (own("flow").filter(|_| has_labels).into_iter().chain(own("t")).chain(names.iter().cloned()))
        .chain(own("fun"))
        .chain(own("lyapunov").filter(|_| has_lyapunov))
        .chain(names.iter().map(|name| format!("d{name}/dt")));
    file.write_csv(header, |rows| {
        for Followed { label, path, lyapunov, .. } in flows {
            for (i, (x, v)) in path.points().zip(path.v.chunks(names.len())).enumerate() {
                if has_labels {
                    rows.text(label)?;
                }
                rows.number(path.t[i])?;
                rows.numbers(x)?;
                rows.number(path.fun[i])?;
                match lyapunov {
                    Some(energy) => rows.number(energy[i])?,
                    None if has_lyapunov => rows.text("")?,
                    None => {}
                }
                rows.numbers(v)?;
                rows.end_row()?;
            }
        }
        Ok(())
    })
}

/// The fields of the first flow that ended early, or else of the first; and of each in `flows` if there are several.
fn fields(names: &[String], flows: &[Followed]) -> Value {
    let object = |Followed { label, mass, path, x_star, lyapunov }: &Followed| {
        json!({
            "success": path.success(),
            "status": path.ending.map_or(0, Reason::status),
            "reason": path.reason(),
            "message": path.message,
            "label": label,
            "geometry": path.geometry,
            "schedule": path.schedule,
            "mass": mass,
            "integrator": path.integrator,
            "nfev": path.counts.nfev,
            "njev": path.counts.njev,
            "variables": names,
            "x_star": x_star,
            "t": path.t,
            "x": path.points().collect::<Vec<_>>(),
            "v": path.v.chunks(names.len()).collect::<Vec<_>>(),
            "fun": path.fun,
            "lyapunov": lyapunov,
        })
    };
    let mut fields = object(flows.iter().find(|flow| !flow.path.success()).unwrap_or(&flows[0]));
    if flows.len() > 1 {
        fields["flows"] = flows.iter().map(object).collect();
    }
    fields
}

/// The start beside the end of each flow, and how each ended.
fn summary(names: &[String], flows: &[Followed], seconds: f64) -> String {
    let heading = |flow: &'_ Followed| if flows.len() == 1 { "end".into() } else { flow.label.clone() };
    let header: Vec<String> = [String::new(), "start".into()].into_iter().chain(flows.iter().map(heading)).collect();
    let columns = || [(&flows[0], 0)].into_iter().chain(flows.iter().map(|flow| (flow, flow.path.t.len() - 1)));
    let row = |name: &str, value: &dyn Fn(&Followed, usize) -> Option<f64>| {
        let cells = columns().map(|(flow, i)| value(flow, i).map_or_else(|| "-".into(), text::number));
        [name.to_owned()].into_iter().chain(cells).collect::<Vec<_>>()
    };
    let mut rows =
        vec![row("time", &|flow, i| Some(flow.path.t[i])), row("objective", &|flow, i| Some(flow.path.fun[i]))];
    if flows.iter().any(|flow| flow.lyapunov.is_some()) {
        rows.push(row("Lyapunov", &|flow, i| Some(flow.lyapunov.as_ref()?[i])));
    }
    rows.extend(names.iter().enumerate().map(|(j, name)| row(name, &|flow, i| Some(flow.path.x[i * names.len() + j]))));

    let distinct = |fact: &dyn Fn(&Followed) -> String| {
        let all: Vec<String> = flows.iter().map(fact).collect();
        let first = all.iter().enumerate().filter(|(i, fact)| !all[..*i].contains(fact));
        first.map(|(_, fact)| fact.as_str()).collect::<Vec<_>>().join("; ")
    };
    let ending = |Followed { label, path, .. }: &Followed| {
        let which = if flows.len() > 1 && !path.success() { format!(" ({label})") } else { String::new() };
        format!("{}{which}: {}", path.reason(), path.message)
    };
    let gradients = text::counted(flows.iter().map(|flow| flow.path.counts.njev).sum(), "gradient");
    let facts = [
        ("status", distinct(&ending)),
        ("schedule", distinct(&|flow| flow.path.schedule.clone())),
        ("geometry", distinct(&|flow| flow.path.geometry.clone())),
        ("integrator", distinct(&|flow| flow.path.integrator.clone())),
        ("work", format!("{gradients}; {} s", text::significant(seconds, 2))),
    ];
    format!("{}\n{}", text::table(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows), text::facts(facts))
}
