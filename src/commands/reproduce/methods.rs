//! The figures of Nesterov's method and of the discretisations that do and do not keep its rate.

use cycloid::formula::Formula;
use cycloid::objective;

use super::evidence::{Evidence, Exhibit, entry, even, first, indices, largest, map, steps_to_settle};
use super::problems::{CHAIN_L, CHAIN_LENGTH, VALLEY_START, chain, dot, neighbours, valley, values};
use crate::error::Result;
use crate::report::Figure;

pub(super) const WORST_CASE: Exhibit = Exhibit {
    name: "worst-case",
    title: "Nesterov's method on the worst function",
    story: "Gradient descent lowers the error of a smooth convex f as 1/k. Nesterov's method takes each gradient a \
        little ahead, along its last move, and gets 1/k². No method that combines gradients can do better on this \
        quadratic in 201 variables, whose Hessian is tridiagonal: each step reaches only one more coordinate.",
    claim: "Nesterov's method lies between its bound 2R²/(k + 1)² and the limit for any gradient method, and beats gradient descent.",
    corrections: &[(
        "The next point is (1 − λ)y⁺ + λy, an average.",
        "λ = −k/(k + 3) is negative, so it is an extrapolation. With the other sign the method is slower than gradient descent.",
    )],
    gather: worst_case,
};

const WORST_SIZE: usize = 201;

fn worst_minimiser() -> Vec<f64> {
    (1..=WORST_SIZE).map(|i| 1.0 - i as f64 / (WORST_SIZE + 1) as f64).collect()
}

/// ½(x − x*)ᵀH(x − x*) for H = tridiag(−1, 2, −1)/4.
fn worst(x: &[f64], grad: &mut [f64]) -> f64 {
    let error: Vec<f64> = x.iter().zip(worst_minimiser()).map(|(x, best)| x - best).collect();
    (0..x.len()).for_each(|i| grad[i] = 0.5 * error[i] - 0.25 * neighbours(&error, i));
    0.5 * dot(&error, grad)
}

/// The foil: Nesterov's method with its extrapolation turned into an average.
fn wrong_sign(steps: usize) -> Vec<f64> {
    let [mut x, mut y, mut grad] = [[0.0; WORST_SIZE]; 3];
    let mut values = vec![worst(&y, &mut grad)];
    for k in 0..steps {
        worst(&x, &mut grad);
        for i in 0..WORST_SIZE {
            let (next, weight) = (x[i] - grad[i], k as f64 / (k as f64 + 3.0));
            (x[i], y[i]) = ((1.0 - weight) * next + weight * y[i], next);
        }
        values.push(worst(&y, &mut grad));
    }
    values
}

fn worst_case(evidence: &mut Evidence, _: u64) -> Result<()> {
    let run = |method| values(objective::from_fn(worst), &[0.0; WORST_SIZE], method, 100);
    let (nesterov, steps, best) = (run("nesterov:step=1")?, even(1.0, 100.0, 100), worst_minimiser());
    let mut plot = Figure::new("The worst function", "step k", "f − f*").log_x().log_y();
    let runs = [
        ("nesterov", &nesterov, 2.006e-3),
        ("gradient", &run("gradient:step=1")?, 9.324e-3),
        ("wrong sign", &wrong_sign(100), 1.29e-2),
    ];
    for (name, values, expected) in runs {
        evidence.near(format!("{name}: f − f* after 100 steps"), entry(values, 100), expected, 0.001);
        plot = plot.line(name, &steps, &values[1..]);
    }
    let upper = map(&steps, |k| 2.0 * dot(&best, &best) / (k + 1.0).powi(2));
    let lower = map(&steps, |k| ((k + 1.0).recip() - ((WORST_SIZE + 1) as f64).recip()) / 8.0);
    evidence.at_most(
        "largest f / upper bound",
        largest(nesterov[1..].iter().zip(&upper).map(|(f, bound)| f / bound)),
        1.0,
    );
    evidence.at_most(
        "largest lower limit / f",
        largest(nesterov[1..].iter().zip(&lower).map(|(f, limit)| limit / f)),
        1.0,
    );
    evidence.plots = vec![plot.dashed("lower limit", &steps, &lower).guide("upper bound", &steps, &upper)];
    Ok(())
}

pub(super) const RESTART: Exhibit = Exhibit {
    name: "restart",
    title: "Momentum overshoots, and a restart cures it",
    story: "Near a minimum of positive curvature the momentum builds up until the iterates swing to and fro, and the \
        method is hardly better than gradient descent. Starting afresh whenever a move goes uphill (O'Donoghue and \
        Candès, 2015) needs no knowledge of μ. This is the chain; the leapfrog, which returns later, gains as much.",
    claim: "Restarts cut the steps to an error of 10⁻¹² more than tenfold.",
    corrections: &[],
    gather: restart,
};

fn restart(evidence: &mut Evidence, _: u64) -> Result<()> {
    let (s, delta) = (CHAIN_L.recip(), CHAIN_L.sqrt().recip());
    let mut plot = Figure::new("The chain", "step", "f / f₀").log_y().y_range(1e-16, 2.0).x_range(0.0, 4500.0);
    for (name, method, expected) in [
        ("gradient", format!("gradient:step={s}"), 4144.0),
        ("nesterov", format!("nesterov:step={s}"), 3702.0),
        ("nesterov, restarted", format!("nesterov:step={s},restart=true"), 269.0),
        ("leapfrog at 1/√L, restarted", format!("symplectic:step={delta},restart=true"), 322.0),
        ("leapfrog at 1.9/√L, restarted", format!("symplectic:step={},restart=true", 1.9 * delta), 168.0),
    ] {
        let values = values(chain(), &[1.0; CHAIN_LENGTH], &method, (2.0 * expected) as usize)?;
        evidence.near(format!("{name}: steps until f/f₀ stays below 10⁻¹²"), steps_to_settle(&values), expected, 0.03);
        plot = plot.line(name, &indices(&values), &map(&values, |f| f / values[0]));
    }
    evidence.plots = vec![plot];
    Ok(())
}

pub(super) const INSTABILITY: Exhibit = Exhibit {
    name: "instability",
    title: "A fast clock breaks every fixed step",
    story: "So can a computer have the rate 1/t⁴ by integrating the flow of p = 4? A mode of curvature L swings at the \
        frequency ω = p√(CL) t^(p/2 − 1), which grows for p > 2. A step δ is stable only while ωδ < 2, or 2√2 for \
        Runge-Kutta. On the valley with δ = 0.1 and p = 4 that time runs out at step 100, or 141.",
    claim: "Euler, Runge-Kutta and the leapfrog all blow up for p > 2, soon after the predicted step, and none does for p = 2.",
    corrections: &[(
        "Euler and Runge-Kutta lose stability, and symplectic integrators keep it.",
        "On a quadratic all three are stable for p = 2, and all three fail for p > 2, Runge-Kutta last.",
    )],
    gather: instability,
};

fn instability(evidence: &mut Evidence, _: u64) -> Result<()> {
    let run = |scheme, p: u32| values(valley(), &VALLEY_START, &format!("{scheme}:p={p},step=0.1"), 20_000);
    let axes = |title| Figure::new(title, "step", "f").log_y().y_range(1e-10, 1e4);
    let (mut fast, mut slower) = (axes("p = 4"), axes("p = 3"));
    for (scheme, for_4, limit) in
        [("euler", 113.0, 2.0_f64), ("symplectic", 116.0, 2.0), ("runge-kutta", 181.0, 8_f64.sqrt())]
    {
        let (fourth, third, for_3) = (run(scheme, 4)?, run(scheme, 3)?, 10.0 * (limit / 0.15).powi(2));
        evidence.near(
            format!("{scheme}, p = 4: the step at which f passes 1000"),
            first(&fourth, |f| f > 1e3),
            for_4,
            0.01,
        );
        // The stiff mode grows from the predicted step on. Runge-Kutta has damped it until then, so it shows latest.
        let (quantity, delay) =
            (format!("{scheme}, p = 3: that step / the predicted one"), first(&third, |f| f > 1e3) / for_3);
        evidence.at_least(quantity.clone(), delay, 1.0);
        evidence.at_most(quantity, delay, if scheme == "runge-kutta" { 1.5 } else { 1.04 });
        evidence.at_most(format!("{scheme}, p = 2: f after 20,000 steps"), entry(&run(scheme, 2)?, 20_000), 1e-6);
        fast = fast.line(scheme, &indices(&fourth), &fourth);
        slower = slower.thin_line(scheme, &indices(&third), &third);
    }
    evidence.plots = vec![fast, slower];
    Ok(())
}

pub(super) const RATE_MATCHING: Exhibit = Exhibit {
    name: "rate-matching",
    title: "Higher rates need higher derivatives",
    story: "The rate 1/kᵖ survives if each step also minimises a Taylor model of degree p − 1, and its gradient drives \
        a second sequence (Wibisono, Wilson and Jordan, 2016). For p = 3 this is accelerated cubic Newton. The function \
        is a sum of three log cosh terms, whose Lipschitz constants are known, with the largest constants that the \
        theorem allows.",
    claim: "For p = 2, 3 and 4, f − f* ≤ D(x*, x₀)/(Cε k(k + 1)…(k + p − 1)) at every step.",
    corrections: &[
        (
            "The rate e^(−β) cannot be had in discrete time.",
            "Each 1/kᵖ can, given p − 1 derivatives that are Lipschitz and can be computed. With gradients alone 1/k² is the limit.",
        ),
        (
            "The flow of p = 3 is accelerated cubic Newton.",
            "That flow is the curve of p = 2 on a faster clock. The gain comes from the Hessian in the step.",
        ),
        (
            "Accelerated means faster.",
            "Not near a well-conditioned minimum: the plain cubic step, taylor:p=3, wins here by far.",
        ),
    ],
    gather: rate_matching,
};

fn rate_matching(evidence: &mut Evidence, _: u64) -> Result<()> {
    let f = Formula::new("logcosh(x-1) + logcosh(0.6*(x-1) + 0.8*(y+1)) + logcosh(0.2*(y+1))", &["x", "y"])?;
    let (start, radius, steps) = ([4.0, 3.0], 5_f64, even(1.0, 300.0, 300));
    let mut plot = Figure::new("Rate matching and its bounds", "step k", "f − f*").log_x().log_y().y_range(1e-12, 1e6);
    // ε = (p − 1)!/L, for the Lipschitz constant L of the derivative of order p − 1.
    for (p, epsilon, c, share, tenth) in [
        (2, 1.0 / 1.6083, 0.25, 0.289, 2.25e-3),
        (3, 2.0 / 1.2381, 0.004009, 0.038, 0.244),
        (4, 6.0 / 3.2165, 7.9119e-5, 0.012, 1.85),
    ] {
        let values = values(f.clone(), &start, &format!("rate-matching:p={p},step={epsilon}"), 300)?;
        let divergence = 2_f64.powi(p - 2) * radius.powi(p) / f64::from(p);
        let bound = map(&steps, |k| divergence / (c * epsilon * (0..p).map(|i| k + f64::from(i)).product::<f64>()));
        let shares = bound.iter().enumerate().map(|(k, bound)| entry(&values, k + 1) / bound);
        evidence.near(format!("p = {p}: largest f / bound"), largest(shares), share, 0.05);
        evidence.near(format!("p = {p}: f after 10 steps"), entry(&values, 10), tenth, 0.01);
        plot = plot.line(&format!("p = {p}"), &steps, &values[1..]).dashed("bound", &steps, &bound).same_colour();
    }
    let plain = values(f, &start, &format!("taylor:p=3,step={}", 2.0 / 1.2381), 15)?;
    evidence.at_most("taylor:p=3: steps to 10⁻¹²", first(&plain, |f| f < 1e-12), 11.0);
    evidence.plots = vec![plot.line("taylor:p=3", &steps, &plain[1..])];
    Ok(())
}
