//! The figures of symplectic integration.

use cycloid::formula::Formula;

use super::evidence::{
    Evidence, Exhibit, distance, entry, envelope, even, geometric, indices, largest, map, slope, slope_of_peaks,
    steps_to_settle,
};
use super::problems::{BOWL_START, CHAIN_L, CHAIN_LENGTH, bowl, chain, follow, values};
use crate::error::Result;
use crate::report::Figure;

pub(super) const ORDER: Exhibit = Exhibit {
    name: "order",
    title: "A leapfrog for every geometry",
    story: "Mechanics offers another way to discretise. In the variables q = e^γ x and w = ∇h(z) the Bregman Hamiltonian \
        splits into two parts that can each be solved exactly, whatever h is. Alternating them gives a symplectic step \
        for one gradient, and five such steps make one of order 4. This is the error on the bowl at t = 5.",
    claim: "The leapfrog has order 2 and its composition order 4, from the singular start and on the simplex.",
    corrections: &[],
    gather: order,
};

fn order(evidence: &mut Evidence, _: u64) -> Result<()> {
    let (times, counts) = ([0.0, 5.0], [50.0, 100.0, 200.0]);
    let exact = follow(&mut bowl()?.rtol(1e-13), &BOWL_START, &times)?;
    let mut plot = Figure::new("The error falls with the slopes −2 and −4", "steps", "error at t = 5")
        .log_x()
        .log_y()
        .x_range(40.0, 250.0);
    for order in [2.0, 4.0] {
        let error = |count: &f64| {
            let mut flow = bowl()?.integrator(&format!("symplectic:order={order}")).step(times[1] / count);
            Ok(distance(&follow(&mut flow, &BOWL_START, &times)?.x, &exact.x))
        };
        let errors = counts.iter().map(error).collect::<Result<Vec<_>>>()?;
        evidence.near(format!("order {order}: observed order"), -slope(&counts, &errors), order, 0.02);
        plot = plot.line(&format!("order {order}"), &counts, &errors);
    }
    evidence.plots = vec![plot];
    Ok(())
}

pub(super) const SYMPLECTIC: Exhibit = Exhibit {
    name: "symplectic",
    title: "The experiment of Betancourt, Jordan and Wilson",
    story: "They ran a leapfrog on the chain with p = 2, C = 1/16 and δ = 0.1, and saw the error fall as k^(−2.95) \
        (2018). Rate matching at the same step falls as fast at first, and then geometrically. A small gradient step \
        gives the leapfrog the same tail. The start here is xᵢ = sin(i²).",
    claim: "Both leapfrogs fall as the flow does, as k⁻³; rate matching and the gradient term end a thousand times lower.",
    corrections: &[(
        "The leapfrog beats Nesterov's method, with the rate k^(−2.95).",
        "That exponent is the flow's own t^(−3) on any quadratic, and Nesterov's method at the step 1/L is far faster here.",
    )],
    gather: symplectic,
};

fn scattered_start() -> Vec<f64> {
    (1..=CHAIN_LENGTH).map(|i| ((i * i) as f64).sin()).collect()
}

/// The highest of the values in the last tenth of a run of so many steps; NaN if it diverged before its end.
fn tail(values: &[f64], steps: usize) -> f64 {
    largest((steps - steps / 10..=steps).map(|k| entry(values, k)))
}

fn symplectic(evidence: &mut Evidence, _: u64) -> Result<()> {
    const STEPS: usize = 10_000;
    let run = |method: &str| values(chain(), &scattered_start(), method, STEPS);
    let runs = [
        ("leapfrog", run("symplectic:C=0.0625,step=0.1")?),
        ("their leapfrog", run("symplectic:C=0.0625,step=0.1,variant=bjw")?),
        ("theirs with a gradient step", run("symplectic:C=0.0625,step=0.1,variant=bjw-gradient")?),
        ("rate matching", run("rate-matching:p=2,C=0.0625,N=2,step=0.01")?),
        ("nesterov at 1/L", run(&format!("nesterov:step={}", CHAIN_L.recip()))?),
    ];
    for (name, values) in &runs[..2] {
        evidence.near(format!("{name}: slope"), slope_of_peaks(&indices(values), values, 1e2, 1e4), -3.0, 0.03);
    }
    for (name, values) in &runs[2..] {
        let share = tail(values, STEPS) / tail(&runs[0].1, STEPS);
        evidence.at_most(format!("{name}: highest f of the last 1000 steps / the leapfrog's"), share, 1e-3);
    }
    let axes = Figure::new("A gradient step adds a geometric tail", "step k", "highest f from k on")
        .log_x()
        .log_y()
        .y_range(1e-14, 1e3);
    let line = |plot: Figure, (name, values): &(&str, Vec<f64>)| {
        plot.line(name, &indices(values)[1..], &envelope(&values[1..]))
    };
    evidence.plots = vec![runs.iter().fold(axes, line)];
    Ok(())
}

pub(super) const STEPS: Exhibit = Exhibit {
    name: "steps",
    title: "Each method at its best step",
    story: "A comparison at one step size says little, so this sweeps it. Nesterov's step s is the time step δ = √s of \
        the same flow. Its extra gradient step damps the stiff modes, and costs it some of its range. With restarts the \
        damping is not needed, and the leapfrog's longer steps pay. The problem is again the chain.",
    claim: "The leapfrog is stable up to δ√L = 2 and Nesterov's method up to 2/√3; bare, Nesterov's wins, and restarted, the leapfrog.",
    corrections: &[],
    gather: steps,
};

fn steps(evidence: &mut Evidence, _: u64) -> Result<()> {
    const BUDGET: usize = 2000;
    let (sizes, start) = (even(0.21, 2.19, 100), scattered_start());
    let mut bare =
        Figure::new("Without restarts, Nesterov's method wins", "δ√L", "highest f of steps 1800 to 2000").log_y();
    let mut restarted =
        Figure::new("With restarts, the leapfrog's longer steps win", "δ√L", "steps to 10⁻¹² of f₀").log_y();
    let mut bests = Vec::new();
    for (name, scheme, power, limit) in
        [("nesterov", "nesterov", 2, 2.0 / 3_f64.sqrt()), ("leapfrog", "symplectic", 1, 2.0)]
    {
        let (mut stable, mut errors, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        for &size in &sizes {
            let method = format!("{scheme}:step={}", (size / CHAIN_L.sqrt()).powi(power));
            let plain = values(chain(), &start, &method, BUDGET)?;
            if tail(&plain, BUDGET) < plain[0] {
                stable.push(size);
                errors.push(tail(&plain, BUDGET));
                counts.push(steps_to_settle(&values(chain(), &start, &format!("{method},restart=true"), BUDGET)?));
            }
        }
        evidence.near(format!("{name}: longest stable δ√L"), largest(stable.iter().copied()), limit, 0.02);
        bests.push([&errors, &counts].map(|values| values.iter().copied().fold(f64::NAN, f64::min)));
        bare = bare.line(name, &stable, &errors);
        restarted = restarted.line(name, &stable, &counts);
    }
    evidence.at_most("bare: Nesterov's best error / the leapfrog's", bests[0][0] / bests[1][0], 1.0);
    evidence.at_most("restarted: the leapfrog's fewest steps / Nesterov's", bests[1][1] / bests[0][1], 1.0);
    evidence.plots = vec![bare, restarted];
    Ok(())
}

pub(super) const RESONANCE: Exhibit = Exhibit {
    name: "resonance",
    title: "Symplectic is not a guarantee",
    story: "Away from quadratics a step can fall into rhythm with the swing, and feed it as fast as the friction drains \
        it. The function is log cosh x, the step δ = 1 is half the stable limit, and the 40 starts lie between 100 and \
        1000. Which of them are caught is chaotic. This is why cycloid's symplectic restarts unless it is given a step.",
    claim: "The bare leapfrog stays far from the minimum from many starts; with restarts it never does.",
    corrections: &[(
        "Symplectic integration keeps the rate with no further assumption.",
        "It keeps a 2-form. It conserves neither the energy nor the rate, whose proof needs Nesterov's gradient step.",
    )],
    gather: resonance,
};

fn resonance(evidence: &mut Evidence, _: u64) -> Result<()> {
    const BUDGET: usize = 20_000;
    /// Where smaller values are drawn, since a logarithmic axis has no 0.
    const FLOOR: f64 = 1e-16;
    let (f, starts) = (Formula::parse("logcosh(x)")?, geometric(100.0, 1000.0, 40));
    let ends = |method| {
        starts.iter().map(|&x| Ok(entry(&values(f.clone(), &[x], method, BUDGET)?, BUDGET))).collect::<Result<Vec<_>>>()
    };
    let (bare, restarted) = (ends("symplectic:step=1")?, ends("symplectic:step=1,restart=true")?);
    evidence.at_least("bare: starts that end with f > 1", bare.iter().filter(|&&f| f > 1.0).count() as f64, 5.0);
    evidence.at_most("restarted: highest final f", largest(restarted.iter().copied()), 1e-12);
    evidence.at_most("nesterov: highest final f", largest(ends("nesterov:step=1")?), 1e-12);
    let plot = Figure::new("The bare leapfrog can fail to converge", "start", "f after 20,000 steps")
        .log_y()
        .caption("Values below 10⁻¹⁶ are drawn there.");
    let floored = |values: &[f64]| map(values, |f| f.max(FLOOR));
    evidence.plots =
        vec![plot.points("bare", &starts, &floored(&bare)).points("restarted", &starts, &floored(&restarted))];
    Ok(())
}
