//! The figures of Nesterov's method and of the discretisations that do and do not keep its rate.

use cycloid::formula::Formula;
use cycloid::objective;

use super::evidence::{
    Evidence, Exhibit, entry, even, first, geometric, indices, largest, map, share_of_bound, slope, steps_to_settle,
};
use super::problems::{CHAIN_L, CHAIN_LENGTH, CHAIN_MU, VALLEY_START, chain, dot, neighbours, valley, values};
use crate::error::Result;
use crate::report::Figure;

pub(super) const WORST_CASE: Exhibit = Exhibit {
    name: "worst-case",
    title: "Nesterov's method on the worst function",
    story: "Gradient descent lowers the error of a smooth convex f as 1/k. Nesterov's method takes each gradient a \
        little ahead, along its last move, and gets 1/k². No method that combines gradients can do better on a \
        quadratic in 2k + 1 variables whose Hessian is tridiagonal: each step reaches only one more coordinate. The \
        optimised gradient method, ogm, halves the constant of the bound.",
    claim: "Nesterov's method lies between its bound 2R²/(k + 1)² and the limit for any gradient method, and beats gradient descent.",
    corrections: &[(
        "The next point is (1 − λ)y⁺ + λy, an average.",
        "λ = −k/(k + 3) is negative, so it is an extrapolation. With the other sign the method is slower than gradient descent.",
    )],
    gather: worst_case,
};

const WORST_SIZE: usize = 201;

fn worst_minimiser(n: usize) -> Vec<f64> {
    (1..=n).map(|i| 1.0 - i as f64 / (n + 1) as f64).collect()
}

/// ½(x − x*)ᵀH(x − x*) for H = tridiag(−1, 2, −1)/4.
fn worst(x: &[f64], grad: &mut [f64]) -> f64 {
    let error: Vec<f64> = x.iter().zip(worst_minimiser(x.len())).map(|(x, best)| x - best).collect();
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

/// For each budget k, (f − f*)/R² after k steps on the function that is worst for it, in 2k + 1 variables.
fn worst_for_each(method: &str, budgets: &[f64]) -> Result<Vec<f64>> {
    let error = |&k: &f64| {
        let (k, best) = (k as usize, worst_minimiser(2 * k as usize + 1));
        Ok(entry(&values(objective::from_fn(worst), &vec![0.0; best.len()], method, k)?, k) / dot(&best, &best))
    };
    budgets.iter().map(error).collect()
}

fn worst_case(evidence: &mut Evidence, _: u64) -> Result<()> {
    let budgets = map(&geometric(2.0, 256.0, 8), f64::round);
    let bound = |constant: f64| map(&budgets, |k| constant / (k + 1.0).powi(2));
    let mut each = Figure::new("Each budget on its own worst function", "steps k", "(f − f*)/R²").log_x().log_y();
    for (name, constant) in [("nesterov", Some(2.0)), ("gradient", None), ("ogm", Some(1.0))] {
        let errors = worst_for_each(&format!("{name}:step=1"), &budgets)?;
        let upper = constant.map_or_else(|| map(&budgets, |k| 0.5 / k), bound);
        evidence.at_most(format!("{name}: largest f / its bound"), share_of_bound(&errors, &upper), 1.0);
        evidence.at_most(format!("{name}: largest lower limit / f"), share_of_bound(&bound(3.0 / 32.0), &errors), 1.0);
        each = each.line(name, &budgets, &errors);
    }
    let each = each.guide("lower limit 3/(32(k + 1)²)", &budgets, &bound(3.0 / 32.0));

    let run = |method| values(objective::from_fn(worst), &[0.0; WORST_SIZE], method, 100);
    let runs =
        [("nesterov", run("nesterov:step=1")?), ("gradient", run("gradient:step=1")?), ("wrong sign", wrong_sign(100))];
    for pair in runs.windows(2) {
        let share = entry(&pair[0].1, 100) / entry(&pair[1].1, 100);
        evidence.at_most(format!("after 100 steps: {} / {}", pair[0].0, pair[1].0), share, 1.0);
    }
    let (steps, best) = (even(1.0, 100.0, 100), worst_minimiser(WORST_SIZE));
    let upper = map(&steps, |k| 2.0 * dot(&best, &best) / (k + 1.0).powi(2));
    let lower = map(&steps, |k| ((k + 1.0).recip() - ((WORST_SIZE + 1) as f64).recip()) / 8.0);
    evidence.at_most("201 variables: largest f / upper bound", share_of_bound(&runs[0].1[1..], &upper), 1.0);
    evidence.at_most("201 variables: largest lower limit / f", share_of_bound(&lower, &runs[0].1[1..]), 1.0);
    let one = Figure::new("The worst function for 100 steps", "step k", "f − f*").log_x().log_y();
    let one = runs.iter().fold(one, |plot, (name, values)| plot.line(name, &steps, &values[1..]));
    evidence.plots = vec![
        each.dashed("Nesterov's bound 2/(k + 1)²", &budgets, &bound(2.0)).y_range(1e-6, 0.4),
        one.dashed("Nesterov's bound", &steps, &upper).guide("lower limit", &steps, &lower).y_range(4e-4, 50.0),
    ];
    Ok(())
}

pub(super) const RESTART: Exhibit = Exhibit {
    name: "restart",
    title: "Momentum overshoots, and a restart cures it",
    story: "Near a minimum of positive curvature the momentum builds up until the iterates swing to and fro, and the \
        method is hardly better than gradient descent. Starting afresh whenever a move goes uphill (O'Donoghue and \
        Candès, 2015) does as well as the constant momentum that needs μ. This is the chain; the leapfrog, which returns later, gains as much.",
    claim: "Restarts cut the steps to an error of 10⁻¹² more than tenfold.",
    corrections: &[],
    gather: restart,
};

fn restart(evidence: &mut Evidence, _: u64) -> Result<()> {
    let (s, delta) = (CHAIN_L.recip(), CHAIN_L.sqrt().recip());
    let mut plot = Figure::new("Restarts gain tenfold, as does knowing μ", "step", "f / f₀")
        .log_y()
        .y_range(1e-16, 2.0)
        .x_range(0.0, 4500.0);
    // The steps in which the theorems cut f by 10¹², from f₀ + μR²/2 ≤ 2f₀ where there is momentum.
    let (ratio, digits) = (CHAIN_MU / CHAIN_L, 1e12_f64.ln());
    let (plain, accelerated) = (digits / (2.0 * ratio), (digits + 2_f64.ln()) / ratio.sqrt());
    let mut counts = Vec::new();
    for (name, method, most) in [
        ("gradient", format!("gradient:step={s}"), Some(plain)),
        ("nesterov", format!("nesterov:step={s}"), None),
        ("nesterov, restarted", format!("nesterov:step={s},restart=true"), Some(accelerated)),
        ("nesterov, given μ", format!("nesterov:step={s},mu={CHAIN_MU}"), Some(accelerated)),
        ("leapfrog at 1.9/√L, restarted", format!("symplectic:step={},restart=true", 1.9 * delta), Some(accelerated)),
    ] {
        let values = values(chain(), &[1.0; CHAIN_LENGTH], &method, 2 * most.unwrap_or(plain) as usize)?;
        counts.push(steps_to_settle(&values));
        if let Some(most) = most {
            evidence.at_most(format!("{name}: steps until f/f₀ stays below 10⁻¹²"), steps_to_settle(&values), most);
        }
        plot = plot.line(name, &indices(&values), &map(&values, |f| f / values[0]));
    }
    evidence.at_least("nesterov: steps without restarts / with them", counts[1] / counts[2], 10.0);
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
    let (mut fast, mut slower) = (axes("For p = 4 every scheme blows up"), axes("For p = 3 they do so later"));
    for (scheme, limit) in [("euler", 2.0_f64), ("symplectic", 2.0), ("runge-kutta", 8_f64.sqrt())] {
        let (fourth, third) = (run(scheme, 4)?, run(scheme, 3)?);
        for (p, values) in [(4.0, &fourth), (3.0, &third)] {
            // ωδ reaches the limit at this step. The stiff mode grows from then on, and soon shows.
            let predicted = 10.0 * (limit / (0.05 * p)).powf(2.0 / (p - 2.0));
            let quantity = format!("{scheme}, p = {p}: the step at which f passes 1000 / the predicted one");
            evidence.between(quantity, first(values, |f| f > 1e3) / predicted, 1.0, 1.5);
        }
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
        a second sequence (Wibisono, Wilson and Jordan, 2016). For p = 3 this is accelerated cubic Newton. A rate is a \
        promise about the worst function, which for a long run is a shallow one. So each curve is the largest error \
        over the family τ·log cosh x with τ ≤ 1, from x = 1, with the largest constants that the theorem allows. The \
        slope nears −p from above, and slowly for p = 4, because early on the Taylor steps alone do much of the work.",
    claim: "For p = 2, 3 and 4 the worst error falls as 1/kᵖ, under the bound D(x*, x₀)/(Cε k(k + 1)…(k + p − 1)).",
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
            "Not near a well-conditioned minimum: the plain cubic step, taylor:p=3, wins on log cosh x itself.",
        ),
    ],
    gather: rate_matching,
};

fn rate_matching(evidence: &mut Evidence, _: u64) -> Result<()> {
    const STEPS: usize = 3000;
    /// The ratio between two members of the family.
    const RATIO: f64 = 3.0;
    let steps = even(1.0, STEPS as f64, STEPS as u32);
    let mut plot = Figure::new("The worst error falls as k to the power −p", "step k", "f − f*").log_x().log_y();
    let mut easy = Figure::new("On an easy function, plain steps win", "step k", "log cosh x").log_y();
    let mut fewest = f64::INFINITY;
    // ε = (p − 1)!/L, for the Lipschitz constant L of the derivative of order p − 1.
    for (p, epsilon, c) in [(2, 1.0, 0.25), (3, 2.0 / 0.77, 0.004009), (4, 3.0, 7.9119e-5)] {
        let (method, divergence) = (format!("rate-matching:p={p},step={epsilon}"), 2_f64.powi(p - 2) / f64::from(p));
        let bound = map(&steps, |k| divergence / (c * epsilon * (0..p).map(|i| k + f64::from(i)).product::<f64>()));
        let (mut highest, mut tau) = (vec![0.0; STEPS], 1.0);
        // A function that starts far below the last bound is never the worst.
        while tau > bound[STEPS - 1] / (RATIO * RATIO) {
            // Nor is one that its bound has long left behind.
            let length = bound.iter().take_while(|&&bound| bound * RATIO.powi(4) > tau).count();
            let run = values(Formula::parse(&format!("{tau:e}*logcosh(x)"))?, &[1.0], &method, length)?;
            (0..length).for_each(|k| highest[k] = largest([highest[k], entry(&run, k + 1)]));
            tau /= RATIO;
        }
        let late = map(&geometric(STEPS as f64 / 10.0, STEPS as f64, 50), f64::floor);
        let measured = slope(&late, &map(&late, |k| highest[k as usize - 1]));
        evidence.near(format!("p = {p}: slope of the worst error"), measured, -f64::from(p), 0.1);
        evidence.at_most(format!("p = {p}: largest f / bound"), share_of_bound(&highest, &bound), 1.0);
        plot = plot.line(&format!("p = {p}: slope {measured:.1}").replace('-', "−"), &steps, &highest);
        plot = plot.dashed("its bound", &steps, &bound).same_colour();
        if p > 2 {
            let run = values(Formula::parse("logcosh(x)")?, &[3.0], &method, 60)?;
            fewest = fewest.min(first(&run, |f| f < 1e-12)).min(60.0);
            easy = easy.line(&format!("rate-matching:p={p}"), &indices(&run), &run);
        }
    }
    let plain = values(Formula::parse("logcosh(x)")?, &[3.0], &format!("taylor:p=3,step={}", 2.0 / 0.77), 12)?;
    evidence.at_most(
        "log cosh x: steps of taylor:p=3 to 10⁻¹², against rate-matching's",
        first(&plain, |f| f < 1e-12),
        fewest,
    );
    let easy = easy.line("taylor:p=3", &indices(&plain), &plain).y_range(1e-13, 10.0);
    evidence.plots = vec![plot.y_range(1e-12, 1.0), easy];
    Ok(())
}
