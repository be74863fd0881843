//! The figure of what the choice of h is worth.

use cycloid::{Domain, Objective, Solution, objective};

use super::evidence::{Evidence, Exhibit, even, map, share_of_bound};
use super::problems::{dot, for_steps};
use crate::error::Result;
use crate::report::Figure;

pub(super) const GEOMETRY: Exhibit = Exhibit {
    name: "geometry",
    title: "The geometry matters more than the momentum",
    story: "The other half of the Lagrangian is h. Here 30 intensities from 0.01 to 100 are recovered from their blur, \
        by the Poisson likelihood. Its curvature near the answer is about 1/x, which is that of the entropy. The \
        baselines are those of the package accbpg, in Burg's geometry with the step 1/Σb that their theory allows: BPG \
        (Bauschke, Bolte and Teboulle, 2017), which is the method gradient, and ABPG with the exponent 2 (Hanzely, \
        Richtárik and Xiao, 2021), which is nesterov. The other three runs are nesterov, finding its own step.",
    claim: "One method needs a tenth of the calls in the geometry that fits the problem, and BPG keeps its bound Σb·D/k.",
    corrections: &[],
    gather: geometry,
};

const SIZE: u32 = 30;
const STEPS: usize = 4000;
/// The share of the first error at which the calls are counted.
const TARGET: f64 = 1e-6;

fn blur(x: &[f64]) -> Vec<f64> {
    /// The share of an intensity that reaches each next neighbour.
    const SPREAD: f64 = 0.24;
    let (mut sums, mut running) = (vec![0.0; x.len()], [0.0; 2]);
    for (i, j) in (0..x.len()).zip((0..x.len()).rev()) {
        running = [SPREAD * running[0] + x[i], SPREAD * running[1] + x[j]];
        sums[i] += running[0];
        sums[j] += running[1] - x[j];
    }
    sums
}

/// Σ b log(b/m) + m − b for m = Ax, which is 0 at the truth.
fn deviance(counts: &[f64]) -> impl Objective {
    objective::from_fn(move |x, grad| {
        let ratios: Vec<f64> = counts.iter().zip(blur(x)).map(|(b, m)| b / m).collect();
        grad.copy_from_slice(&blur(&map(&ratios, |ratio| 1.0 - ratio)));
        dot(counts, &map(&ratios, |ratio| ratio.ln() + ratio.recip() - 1.0))
    })
}

/// The calls after which the error was first at the target; infinite if it never was.
fn calls(run: &Solution) -> f64 {
    let reached = run.trace.fun.iter().position(|&f| f <= TARGET * run.trace.fun[0]);
    reached.map_or(f64::INFINITY, |k| run.trace.cost()[k] as f64)
}

fn geometry(evidence: &mut Evidence, _: u64) -> Result<()> {
    let truth = map(&even(0.0, f64::from(SIZE - 1), SIZE), |i| 100_f64.powf((i / 3.0).sin()));
    let (counts, mean) = (blur(&truth), truth.iter().sum::<f64>() / f64::from(SIZE));
    let smoothness: f64 = counts.iter().sum();
    let run = |geometry: &str, method: &str| {
        let solver = cycloid::minimize(deviance(&counts), &[mean; SIZE as usize]).domain(Domain::Orthant);
        for_steps(solver.geometry(geometry), method, STEPS).run()
    };
    let runs = [
        ("entropy", run("entropy", "nesterov")?),
        ("burg", run("burg", "nesterov")?),
        ("euclidean", run("euclidean", "nesterov")?),
        ("accbpg's ABPG", run("burg", &format!("nesterov:step={}", smoothness.recip()))?),
        ("accbpg's BPG", run("burg", &format!("gradient:step={}", smoothness.recip()))?),
    ];
    let needed = runs.each_ref().map(|(_, run)| calls(run));
    for ((name, _), other) in runs.iter().zip(needed).take(4).skip(1) {
        evidence.at_least(format!("calls to 10⁻⁶: {name} / entropy"), other / needed[0], 10.0);
    }
    let divergence: f64 = map(&truth, |x| x / mean - 1.0 - (x / mean).ln()).iter().sum();
    let bound = map(&even(1.0, STEPS as f64, STEPS as u32), |k| smoothness * divergence / k);
    evidence.at_most("BPG: largest f / bound", share_of_bound(&runs[4].1.trace.fun[1..], &bound), 1.0);

    let mut plot = Figure::new("One problem in three geometries", "calls", "error / first error").log_x().log_y();
    for (i, (name, Solution { trace, .. })) in runs.iter().enumerate() {
        let cost: Vec<f64> = trace.cost().into_iter().map(|cost| cost as f64).collect();
        let (cost, errors) = (&cost[1..], &map(&trace.fun[1..], |f| f / trace.fun[0]));
        plot = if i < 3 { plot.line(name, cost, errors) } else { plot.dashed(name, cost, errors) };
    }
    let names: Vec<String> =
        runs.iter().zip(needed).take(4).map(|((name, _), calls)| format!("{name}: {calls}")).collect();
    let bars = Figure::bars("Calls to cut the error a millionfold", "calls", &names, &needed[..4]);
    let missing = format!("BPG does not get there in {STEPS} calls.");
    evidence.plots = vec![plot.y_range(1e-9, 2.0), if needed[4].is_finite() { bars } else { bars.caption(&missing) }];
    Ok(())
}
