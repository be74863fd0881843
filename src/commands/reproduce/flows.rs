//! The figures in continuous time.

use std::f64::consts::{PI, TAU};

use cycloid::Schedule;
use cycloid::flow::{Flow, Trajectory};
use cycloid::schedule::Polynomial;

use super::evidence::{Evidence, Exhibit, distance, envelope, even, geometric, largest, map, slope, slope_of_peaks};
use super::problems::{
    BOWL_CENTRE, BOWL_START, VALLEY_CURVATURES, VALLEY_START, bowl, coordinate, diagonal, follow, for_steps, height,
    valley,
};
use crate::error::Result;
use crate::report::{Figure, Path};

pub(super) const HIGH_RESOLUTION: Exhibit = Exhibit {
    name: "high-resolution",
    title: "Short steps trace a curve",
    story: "Let the step s shrink, and read iteration k at the time t = k√s. Nesterov's iterates then follow \
        ẍ + 3ẋ/t + ∇f(x) = 0 (Su, Boyd and Candès, 2016): a ball under a friction that fades. Keeping the terms of \
        size √s adds a damping by the Hessian (Shi, Du, Jordan and Su, 2022). Both are compared with the method on \
        the valley, up to t = 20.",
    claim: "The method is within O(√s) of the flow, and within O(s) of the high-resolution flow.",
    corrections: &[],
    gather: high_resolution,
};

fn high_resolution(evidence: &mut Evidence, _: u64) -> Result<()> {
    let steps = [1e-2_f64, 1e-3, 1e-4];
    let (mut plain, mut sharp) = (Vec::new(), Vec::new());
    let mut curves = Figure::new("Nesterov's iterates follow the flow", "t", "x");
    for s in steps {
        let (root, count) = (s.sqrt(), (20.0 / s.sqrt()).round() as usize);
        let iterates = |method: &str| {
            let solver = cycloid::minimize(valley(), &VALLEY_START).keep_iterates();
            for_steps(solver, &format!("{method}:step={s}"), count).run().map(|run| run.trace.x)
        };
        let times = even(0.0, count as f64 * root, count as u32 + 1);
        let (nesterov, path) = (iterates("nesterov")?, follow(&mut Flow::new(valley()), &VALLEY_START, &times)?);
        plain.push(distance(&nesterov, &path.x));
        if s == steps[0] {
            curves = curves.line("the flow", &times, &coordinate(&path.x, 0, 2));
            curves = curves.thin_line("nesterov, s = 0.01", &times, &coordinate(&nesterov, 0, 2));
        }
        // Along an axis of the valley the Hessian's damping is a friction, which a schedule can supply.
        let (method, mut errors) = (iterates("high-resolution")?, Vec::new());
        for (i, curvature) in VALLEY_CURVATURES.into_iter().enumerate() {
            let schedule = format!("alpha=0,beta=log1p(1.5*{root}/t),gamma=3*log(t)+{root}*{curvature}*t");
            let mut flow = Flow::new(diagonal(&[curvature])).schedule(&schedule).velocity(&[-root * curvature]);
            let path = follow(&mut flow, &[1.0], &map(&times, |t| t + 1.5 * root))?;
            errors.push(distance(&coordinate(&method, i, 2), &path.x));
        }
        sharp.push(largest(errors));
    }
    evidence.near("distance to the flow: its power of s", slope(&steps, &plain), 0.5, 0.05);
    evidence.near("distance to the high-resolution flow: its power of s", slope(&steps, &sharp), 1.0, 0.05);
    let errors =
        Figure::new("Both flows near the method as the step shrinks", "step s", "largest distance").log_x().log_y();
    evidence.plots = vec![errors.line("the flow", &steps, &plain).line("high-resolution flow", &steps, &sharp), curves];
    Ok(())
}

pub(super) const RATES: Exhibit = Exhibit {
    name: "rates",
    title: "One Lagrangian gives every rate",
    story: "That curve makes the action of the Bregman Lagrangian, e^(α+γ) (D(x + e^(−α)ẋ, x) − e^β f(x)), stationary \
        (Wibisono, Wilson and Jordan, 2016). The schedule with e^β = Ctᵖ guarantees f − f* ≤ D(x*, x₀)/(Ctᵖ) for every \
        convex f, whatever p is. Here f = x²/2 and C = ¼, for which the flow is known: x = 2J₁(u)/u with u = t^(p/2).",
    claim: "The flow of order p stays under its bound 1/tᵖ, and on a quadratic its peaks fall as t^(−3p/2).",
    corrections: &[
        ("p = 2 gives the equation of Su, Boyd and Candès.", "Only with C = ¼ and the Euclidean h."),
        ("The Euclidean kinetic term is ½‖ẋ‖².", "The divergence gives ½e^(−2α)‖ẋ‖²."),
        (
            "The path minimises the action.",
            "It makes the action stationary. The last row of the table is a variation that lowers it.",
        ),
    ],
    gather: rates,
};

/// 2J₁(u)/u = (2/π)∫ cos(u cos θ) sin²θ dθ over [0, π]. With more than u points the trapezoid rule is exact to rounding.
fn bessel_ratio(u: f64) -> f64 {
    let count = u as u32 + 32;
    let term = |angle: f64| (u * angle.cos()).cos() * angle.sin().powi(2);
    2.0 * even(0.0, PI, count + 1).into_iter().map(term).sum::<f64>() / f64::from(count)
}

fn rates(evidence: &mut Evidence, _: u64) -> Result<()> {
    let mut plot = Figure::new("A higher p falls faster in time", "t", "f").log_x().log_y().y_range(1e-13, 1.0);
    let mut peaks =
        Figure::new("The peaks stay under their bounds (dashed)", "t", "highest f from t on").log_x().log_y();
    for p in [2.0, 3.0, 4.0] {
        // Even steps in u, some ten to each swing of f.
        let phases =
            [vec![0.0], geometric(1.0, 9.9, 100), even(10.0, 100_f64.powf(p / 2.0), 3 * 10_u32.pow(p as u32))].concat();
        let times = map(&phases, |u| u.powf(2.0 / p));
        let path = follow(&mut Flow::new(diagonal(&[1.0])).schedule(&format!("polynomial:p={p}")), &[1.0], &times)?;
        let bound = map(&times, |t| 2.0 / t.powf(p));
        evidence.near(
            format!("p = {p}: slope of the peaks"),
            slope_of_peaks(&times, &path.fun, 10.0, 100.0),
            -1.5 * p,
            0.02,
        );
        evidence.at_most(
            format!("p = {p}: largest f / bound"),
            largest(path.fun.iter().zip(&bound).map(|(f, b)| f / b)),
            1.0,
        );
        let errors = phases.iter().zip(&path.x).step_by(phases.len() / 100).map(|(&u, x)| (x - bessel_ratio(u)).abs());
        evidence.at_most(format!("p = {p}: distance from 2J₁(u)/u"), largest(errors), 1e-8);
        plot = plot.thin_line(&format!("p = {p}"), &times[1..], &path.fun[1..]);
        peaks = peaks.line(&format!("p = {p}"), &times[1..], &envelope(&path.fun[1..]));
        peaks = peaks.dashed("", &[1.0, 100.0], &[2.0, 2.0 / 100_f64.powf(p)]).same_colour();
    }
    evidence.at_most("change of the action / amplitude², for t^(−3/2) sin((t − 1)/2)", second_variation()?, 0.0);
    evidence.plots = vec![plot, peaks.y_range(1e-13, 3.0)];
    Ok(())
}

fn second_variation() -> Result<f64> {
    const AMPLITUDE: f64 = 0.01;
    let (mut flow, times) = (Flow::new(diagonal(&[1.0])), even(1.0, 1.0 + TAU, 1001));
    let Trajectory { mut x, mut v, .. } = follow(&mut flow, &[1.0], &times)?;
    let action = flow.action(&times, &x, &v)?;
    for (i, t) in times.iter().enumerate() {
        let ((sin, cos), size) = ((0.5 * (t - 1.0)).sin_cos(), AMPLITUDE * t.powf(-1.5));
        x[i] += size * sin;
        v[i] += size * (0.5 * cos - 1.5 * sin / t);
    }
    Ok((flow.action(&times, &x, &v)? - action) / (AMPLITUDE * AMPLITUDE))
}

pub(super) const DILATION: Exhibit = Exhibit {
    name: "dilation",
    title: "All those flows are one path",
    story: "A rate that can be made as fast as one likes must be hiding a cost. It is: a higher p only runs the clock \
        faster. On the valley the flows of p = 2, 3 and 4 are one curve, and the dots show where each is at \
        t = 1.5, 2, …, 4. On the bowl too, they coincide once they are plotted against τ = 2√C t^(p/2).",
    claim: "In a non-Euclidean geometry too, the flow of (p, C) at time t is the flow of (2, ¼) at time 2√C t^(p/2).",
    corrections: &[
        (
            "Reparametrising gradient flow changes its path.",
            "No change of clock alters a path. What is special is that a Bregman Lagrangian on another clock is again one.",
        ),
        (
            "Ideal scaling leaves a single path.",
            "Only if β̇ = e^α and the start is at rest where e^β = 0. The friction 5/t is ideal too, and takes another path.",
        ),
    ],
    gather: dilation,
};

/// How far the first path in the plane strays from the second, which must be sampled finely.
fn separation(first: &Trajectory, second: &Trajectory) -> f64 {
    let nearest = |x: &[f64]| second.points().map(|y| (x[0] - y[0]).hypot(x[1] - y[1])).fold(f64::INFINITY, f64::min);
    largest(first.points().map(nearest))
}

/// The one path with each flow's places at the same times, and the clocks that put them there.
fn three_clocks() -> Result<Vec<Figure>> {
    let (ticks, times) = ([vec![0.0], even(1.5, 4.0, 6)].concat(), even(0.0, 4.0, 81));
    let curve = follow(&mut Flow::new(valley()), &VALLEY_START, &even(0.0, 17.0, 341))?;
    let path = Path { name: "", x: &curve.x, times: &[] };
    let mut picture = Figure::contours("One path, three clocks", ["x", "y"], &[path], height(valley()));
    let mut clocks = Figure::new("The clocks", "t", "time τ of the flow of p = 2").line("", &[], &[]);
    for p in [2.0, 3.0, 4.0] {
        let own = follow(&mut Flow::new(valley()).schedule(&format!("polynomial:p={p}")), &VALLEY_START, &ticks)?;
        let (x, y) = (coordinate(&own.x[2..], 0, 2), coordinate(&own.x[2..], 1, 2));
        picture = picture.points(&format!("p = {p} at t = 1.5, 2, …, 4"), &x, &y);
        clocks = clocks.line(&format!("p = {p}"), &times, &map(&times, |t| t.powf(p / 2.0)));
    }
    Ok(vec![picture, clocks])
}

fn dilation(evidence: &mut Evidence, _: u64) -> Result<()> {
    let (times, long) = (even(0.0, 5.0, 201), even(0.0, 11.2, 225));
    let usual = coordinate(&follow(&mut bowl()?, &BOWL_START, &long)?.x, 0, 3);
    let mut together = Figure::new("The same in the entropy, on the common clock", "τ", "first weight of the bowl")
        .line("p = 2", &long, &usual);
    for (p, c) in [(3.0, 0.1_f64), (4.0, 0.05)] {
        let (name, clock) = (format!("p = {p}, C = {c}"), map(&times, |t| 2.0 * c.sqrt() * t.powf(p / 2.0)));
        let own = follow(&mut bowl()?.schedule(&format!("polynomial:p={p},C={c}")), &BOWL_START, &times)?;
        let common = follow(&mut bowl()?, &BOWL_START, &clock)?;
        evidence.at_most(format!("{name}: distance from the dilated flow"), distance(&own.x, &common.x), 1e-8);
        together = together.points(&name, &coordinate(&clock, 0, 5), &coordinate(&own.x, 0, 15));
    }
    let friction = |r, times: &[f64]| follow(&mut Flow::new(valley()).schedule(r), &VALLEY_START, times);
    let (usual, other) =
        (friction("friction:r=3", &even(0.0, 15.0, 301))?, friction("friction:r=5", &even(0.0, 40.0, 4001))?);
    evidence.at_least("distance of the valley's paths for the frictions 3/t and 5/t", separation(&usual, &other), 0.01);
    evidence.plots = three_clocks()?;
    evidence.plots.push(together);
    Ok(())
}

pub(super) const LYAPUNOV: Exhibit = Exhibit {
    name: "lyapunov",
    title: "An energy that only falls",
    story: "The flow overshoots, so f is no measure of its progress. The proof of the rate uses the energy \
        E = D(x*, z) + e^β (f − f*), where z = x + e^(−α)ẋ is the point that x is heading for. Here it is on the bowl.",
    claim: "f rises at times but E never does, so f − f* stays under E(0) e^(−β).",
    corrections: &[],
    gather: lyapunov,
};

fn largest_rise(values: &[f64]) -> f64 {
    largest(values.windows(2).map(|pair| pair[1] - pair[0]))
}

/// e^β f under the default schedule.
fn weighted(path: &Trajectory) -> Vec<f64> {
    path.t.iter().zip(&path.fun).map(|(t, fun)| 0.25 * t * t * fun).collect()
}

fn lyapunov(evidence: &mut Evidence, _: u64) -> Result<()> {
    let (mut flow, times) = (bowl()?, even(0.0, 20.0, 201));
    let path = follow(&mut flow, &BOWL_START, &times)?;
    let energy = flow.lyapunov(&path, &BOWL_CENTRE)?;
    evidence.at_most("largest change of E in a step of 0.1", largest_rise(&energy), 0.0);
    evidence.at_least("largest change of f", largest_rise(&path.fun), 1e-5);
    evidence.at_most("largest e^β f / E(0)", largest(weighted(&path)) / energy[0], 1.0);
    let parts = Figure::new("E never rises, though its potential part does", "t", "energy").line("E", &times, &energy);
    let values = Figure::new("So f stays under its bound", "t", "f").log_y().line("f", &times, &path.fun);
    let bound = map(&times[1..], |t| 4.0 * energy[0] / (t * t));
    evidence.plots =
        vec![parts.line("e^β f", &times, &weighted(&path)), values.guide("E(0) e^(−β)", &times[1..], &bound)];
    Ok(())
}

pub(super) const MASS: Exhibit = Exhibit {
    name: "mass",
    title: "From Nesterov's flow to gradient flow",
    story: "Give the ball a mass m, so that mẍ + (2 + m)ẋ/t + ∇f(x) = 0. At m = 1 this is Nesterov's flow, and at m = 0 \
        it is gradient flow read at the time t²/4. With one more term, ((1 − m)/m) D(x, z), the energy falls for every \
        mass in between. These are the paths on the valley.",
    claim: "The flow tends to gradient flow as O(m), and every mass from 0 to 1 obeys the same bound.",
    corrections: &[],
    gather: mass,
};

fn mass(evidence: &mut Evidence, _: u64) -> Result<()> {
    let times = even(0.0, 20.0, 201);
    let massless = follow(&mut Flow::new(valley()).mass(0.0), &VALLEY_START, &times)?;
    let (mut paths, mut energies) = (
        Figure::new("Less mass, nearer to gradient flow", "x", "y"),
        Figure::new("The energy falls for every mass", "t", "E"),
    );
    let (masses, mut gaps) = ([1.0, 0.5, 0.1, 0.01], Vec::new());
    for mass in masses {
        let (name, mut flow) = (format!("m = {mass}"), Flow::new(valley()).mass(mass));
        let path = follow(&mut flow, &VALLEY_START, &times)?;
        let energy = flow.lyapunov(&path, &[0.0, 0.0])?;
        gaps.push(distance(&path.x, &massless.x));
        evidence.at_most(format!("{name}: largest f / bound"), largest(weighted(&path)) / energy[0], 1.0);
        evidence.at_most(format!("{name}: largest change of E"), largest_rise(&energy), 0.0);
        paths = paths.line(&name, &coordinate(&path.x, 0, 2), &coordinate(&path.x, 1, 2));
        energies = energies.line(&name, &times, &energy);
    }
    evidence.near("distance from m = 0: its power of m", slope(&masses, &gaps), 1.0, 0.05);
    evidence.plots =
        vec![paths.guide("m = 0", &coordinate(&massless.x, 0, 2), &coordinate(&massless.x, 1, 2)), energies];
    Ok(())
}

pub(super) const PRICE: Exhibit = Exhibit {
    name: "price",
    title: "What acceleration really saves",
    story: "If every mass has the same guarantee, what is momentum for? It makes the curve cheaper to follow. A step is \
        stable while its drift θ and its kick ΔA have θ·ΔA·L < 4 − 2θ. Here L = 1, and each step is as long as that \
        allows, until the guarantee e^β has reached S. The leapfrog confirms the limit: it holds with steps a little \
        shorter, and blows up with steps a little longer.",
    claim: "Reaching e^β = S takes about √(S/m) gradients with the mass m, and S/2 without mass.",
    corrections: &[],
    gather: price,
};

/// The time at which a step from t has this share of the largest stable load, by bisection.
fn furthest(mass: f64, t: f64, share: f64) -> Result<f64, cycloid::Error> {
    let (schedule, mut stable, mut unstable) = (Polynomial::NESTEROV, t, t + 4.0);
    for _ in 0..50 {
        let to = 0.5 * (stable + unstable);
        let theta = -(-schedule.drift(t, to)? / mass).exp_m1();
        let is_stable = theta * schedule.kick(t, to)? <= share * (4.0 - 2.0 * theta);
        *if is_stable { &mut stable } else { &mut unstable } = to;
    }
    Ok(stable)
}

/// |x| after the leapfrog has taken such steps on x²/2 from 1.
fn size_after_steps(mass: f64, share: f64) -> Result<f64> {
    const STEPS: usize = 200;
    let mut flow = Flow::new(diagonal(&[1.0])).mass(mass).integrator("symplectic");
    let (mut t, mut x, mut w) = (0.0, vec![1.0], vec![1.0]);
    for _ in 0..STEPS {
        let to = furthest(mass, t, share)?;
        ((x, w), t) = (flow.advance(&x, &w, t, to)?, to);
    }
    Ok(x[0].abs())
}

fn price(evidence: &mut Evidence, _: u64) -> Result<()> {
    const GUARANTEE: f64 = 1e4;
    let mut plot = Figure::new("Mass takes the square root of the price", "guarantee S", "gradients").log_x().log_y();
    for mass in [1.0, 0.1, 0.01, 0.0] {
        let (mut t, mut guarantees) = (0.0, Vec::new());
        while 0.25 * t * t < GUARANTEE {
            t = furthest(mass, t, 1.0)?;
            guarantees.push(0.25 * t * t);
        }
        let (count, predicted) = (guarantees.len() as f64, (GUARANTEE / mass).sqrt().min(GUARANTEE / 2.0));
        evidence.near(format!("m = {mass}: gradients to S = 10,000"), count, predicted, 0.1);
        evidence.at_most(format!("m = {mass}: |x| at 90% of the limit"), size_after_steps(mass, 0.9)?, 1.0);
        evidence.at_least(format!("m = {mass}: |x| at 110% of the limit"), size_after_steps(mass, 1.1)?, 1e3);
        let name = if mass > 0.0 { format!("m = {mass}") } else { "m = 0: S/2".into() };
        plot = plot.line(&name, &guarantees, &even(1.0, count, count as u32));
    }
    evidence.plots = vec![plot.guide("√S", &[1.0, GUARANTEE], &[1.0, GUARANTEE.sqrt()])];
    Ok(())
}
