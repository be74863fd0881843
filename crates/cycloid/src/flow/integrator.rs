//! Schemes that advance the flow by one given step. [`Flow`](super::Flow) and the methods of the same names share them.
//!
//! Under ideal scaling the Hamiltonian separates in q = e^γ x and w, for every h:
//! K = e^(α+γ) h*(w) + e^(α+β+γ) f(e^(−γ)q). The leapfrog for K is written here in x, so that e^γ is never formed.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::equation::{Equation, Phase, Rates, Refusal, Stop, insist};
use crate::error::require;
use crate::spec::{Entry, Spec};
use crate::vector::{add_scaled, all_finite, blend, combine};
use crate::{Domain, Error, Problem, Schedule, UserError, schedule};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scheme {
    /// The naive scheme of Wibisono, Wilson and Jordan (2016): w first, then x with the new w.
    Euler,
    /// The classical four stages.
    RungeKutta,
    /// Half a kick, the exact drift, half a kick.
    Leapfrog,
    /// Five leapfrog steps that make one of order 4 (Suzuki, 1990). The third goes backwards.
    Composed,
    /// The leapfrog of Betancourt, Jordan and Wilson (2018), with a gradient step of δᵖ/N if N is given.
    Direct { descent: Option<f64> },
}

/// Which leapfrog [`Symplectic`](crate::method::Symplectic) takes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Variant {
    /// The one that is explicit in every geometry.
    Separable,
    /// That of Betancourt, Jordan and Wilson (2018), for a quadratic h.
    Bjw,
    /// The same with their gradient step.
    BjwGradient,
}

impl Variant {
    const ALL: [Self; 3] = [Self::Separable, Self::Bjw, Self::BjwGradient];

    fn name(self) -> &'static str {
        match self {
            Self::Separable => "separable",
            Self::Bjw => "bjw",
            Self::BjwGradient => "bjw-gradient",
        }
    }

    fn parse(text: &str) -> Result<Self, Error> {
        let (name, choices) = (text.to_ascii_lowercase(), Self::ALL.map(Self::name).to_vec());
        Self::ALL.into_iter().find(|variant| variant.name() == name).ok_or_else(|| {
            let message = format!("symplectic: unknown variant '{name}'; choose one of: {}", choices.join(", "));
            Error::UnknownName { kind: "variant".into(), name, choices, message }
        })
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// A scheme with its keys.
pub(crate) struct Integrator {
    pub scheme: Scheme,
    pub step: Option<f64>,
    /// The order p̊ of the polynomial schedule in whose time the steps are even (Duruisseaux, Schmitt and Leok, 2021).
    pub pace: Option<f64>,
    pub schedule: Option<Box<dyn Schedule + Send>>,
    /// The text form.
    pub name: String,
}

pub(crate) const NAIVE_KEYS: &[&str] = &["step", "schedule", "p", "C", "t0", "mass", "restart"];
pub(crate) const SYMPLECTIC_KEYS: &[&str] =
    &["step", "order", "variant", "N", "pace", "schedule", "p", "C", "t0", "mass", "restart", "looping"];

type Build = fn(&Spec) -> Result<Option<Integrator>, Error>;

pub(crate) const INTEGRATORS: &[Entry<Build>] = &[
    Entry { name: "adaptive", keys: &[], build: |_| Ok(None) },
    Entry { name: "euler", keys: NAIVE_KEYS, build: |spec| Integrator::euler(spec).map(Some) },
    Entry { name: "runge-kutta", keys: NAIVE_KEYS, build: |spec| Integrator::runge_kutta(spec).map(Some) },
    Entry { name: "symplectic", keys: SYMPLECTIC_KEYS, build: |spec| Integrator::symplectic(spec).map(Some) },
];

/// The stages of Runge and Kutta's scheme, each ẋ followed by ẇ.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stages {
    start: Vec<f64>,
    slope: Vec<f64>,
    mean: Vec<f64>,
}

impl Stages {
    pub fn new(n: usize) -> Self {
        Self { start: vec![0.0; 2 * n], slope: vec![0.0; 2 * n], mean: vec![0.0; 2 * n] }
    }
}

impl Integrator {
    pub fn euler(spec: &Spec) -> Result<Self, Error> {
        Self::new("euler", Scheme::Euler, spec)
    }

    pub fn runge_kutta(spec: &Spec) -> Result<Self, Error> {
        Self::new("runge-kutta", Scheme::RungeKutta, spec)
    }

    pub fn symplectic(spec: &Spec) -> Result<Self, Error> {
        let (order, descent) = (spec.integer("order")?.unwrap_or(2), spec.positive("N")?);
        let variant = spec.text("variant").map_or(Ok(Variant::Separable), Variant::parse)?;
        require!(order == 2 || order == 4, "symplectic: order must be 2 or 4, not {order}");
        require!(order == 2 || variant == Variant::Separable, "symplectic: only the variant separable has order 4");
        require!(descent.is_none() || variant == Variant::BjwGradient, "symplectic: N belongs to variant=bjw-gradient");
        let scheme = match variant {
            Variant::Separable if order == 2 => Scheme::Leapfrog,
            Variant::Separable => Scheme::Composed,
            Variant::Bjw => Scheme::Direct { descent: None },
            Variant::BjwGradient => Scheme::Direct { descent: descent.or(Some(2.0)) },
        };
        Self::new("symplectic", scheme, spec)
    }

    fn new(word: &str, scheme: Scheme, spec: &Spec) -> Result<Self, Error> {
        let is_polynomial = spec.text("p").or(spec.text("C")).is_some();
        let schedule = match spec.text("schedule") {
            Some(text) => {
                require!(
                    !is_polynomial,
                    "{word}: p and C are short for the schedule polynomial; give them or a schedule"
                );
                Some(schedule::parse(text)?)
            }
            None => is_polynomial.then(|| schedule::polynomial(spec)).transpose()?,
        };
        let spell = |key: &&str| {
            spec.text(key)
                .map(|text| if *key == "schedule" { format!("{key}=[{text}]") } else { format!("{key}={text}") })
        };
        let keys: Vec<String> = SYMPLECTIC_KEYS.iter().filter_map(spell).collect();
        let name = if keys.is_empty() { word.into() } else { format!("{word}:{}", keys.join(",")) };
        Ok(Self { scheme, step: spec.positive("step")?, pace: spec.positive("pace")?, schedule, name })
    }

    /// Refuses, before the first step, what the scheme cannot integrate.
    pub fn check(&self, equation: &Equation, problem: &mut Problem) -> Result<(), Error> {
        let (name, mass) = (&self.name, equation.mass);
        require!(
            problem.l1().is_empty(),
            "{name} needs a smooth objective, without l1; use auto, gradient or nesterov"
        );
        require!(self.scheme != Scheme::Composed || mass > 0.0, "{name} steps backwards, which needs a mass above 0");
        if matches!(self.scheme, Scheme::Direct { .. }) {
            require!(
                problem.geometry().is_quadratic() && *problem.domain() == Domain::Reals && mass == 1.0,
                "{name} is explicit only for a quadratic geometry on the reals and mass 1; leave out the variant"
            );
        }
        require!(
            self.pace.is_none() || equation.schedule.is_singular(0.0)?,
            "{name}: pace needs a polynomial or friction schedule, not {}",
            equation.schedule.name()
        );
        Ok(())
    }

    /// The end of a step of the given size from t.
    pub fn next_time(&self, equation: &Equation, t: f64, step: f64) -> Result<f64, UserError> {
        let power = self.clock_power(equation)?;
        Ok(if power == 1.0 { t + step } else { (t.powf(power) + step).powf(power.recip()) })
    }

    /// The power of t in which the steps are even.
    pub fn clock_power(&self, equation: &Equation) -> Result<f64, UserError> {
        self.pace.map_or(Ok(1.0), |pace| Ok(degree(equation)? / pace))
    }
}

/// The p of a polynomial schedule: t·β̇ at t = 1.
fn degree(equation: &Equation) -> Result<f64, UserError> {
    Ok(equation.schedule.at(1.0)?.beta_rate)
}

/// The rates at the start of a step. At a singular time the flow is at rest, and its right side counts as zero.
fn opening_rates(equation: &Equation, t: f64) -> Result<Rates, Stop> {
    if t == 0.0 && equation.schedule.is_singular(t)? { Ok(Rates::default()) } else { equation.rates(t) }
}

impl Scheme {
    /// Gradients in a step.
    pub fn cost(self) -> f64 {
        match self {
            Self::Euler | Self::Leapfrog | Self::Direct { descent: None } => 1.0,
            Self::Direct { .. } => 2.0,
            Self::RungeKutta => 4.0,
            Self::Composed => 5.0,
        }
    }

    /// Moves `phase`, which has its gradient, to the time `to`, and takes the gradient there.
    pub fn advance(
        self,
        equation: &Equation,
        problem: &mut Problem,
        phase: &mut Phase,
        stages: &mut Stages,
        to: f64,
    ) -> Result<(), Stop> {
        match self {
            Self::Euler => euler(equation, problem, phase, stages, to)?,
            Self::RungeKutta => runge_kutta(equation, problem, phase, stages, to)?,
            Self::Leapfrog => leapfrog(equation, problem, phase, to)?,
            Self::Composed => {
                let (from, d) = (phase.t, 1.0 / (4.0 - 4_f64.cbrt()));
                for share in [d, 2.0 * d, 1.0 - 2.0 * d, 1.0 - d, 1.0] {
                    let end = from + share * (to - from);
                    leapfrog(equation, problem, phase, end)?;
                    phase.t = end;
                }
            }
            Self::Direct { descent } => direct(equation, problem, phase, descent, to)?,
        }
        phase.t = to;
        Ok(())
    }
}

fn euler(
    equation: &Equation,
    problem: &mut Problem,
    phase: &mut Phase,
    stages: &mut Stages,
    to: f64,
) -> Result<(), Stop> {
    let (rates, step) = (opening_rates(equation, phase.t)?, to - phase.t);
    let force = &mut stages.slope[..phase.x.len()];
    equation.force(problem, rates, phase, force)?;
    add_scaled(&mut phase.w, step, force);
    phase.settle(problem)?;
    blend(&mut phase.x, &phase.z.primal, if equation.mass == 0.0 { 1.0 } else { step * rates.pull / equation.mass });
    equation.differentiate(problem, phase)
}

fn runge_kutta(
    equation: &Equation,
    problem: &mut Problem,
    phase: &mut Phase,
    Stages { start, slope, mean }: &mut Stages,
    to: f64,
) -> Result<(), Stop> {
    /// For each stage: its weight, and the share of the step at which the next one is taken.
    const TABLEAU: [(f64, f64); 4] = [(1.0 / 6.0, 0.5), (1.0 / 3.0, 0.5), (1.0 / 3.0, 1.0), (1.0 / 6.0, 1.0)];
    let (n, step) = (phase.x.len(), to - phase.t);
    start[..n].copy_from_slice(&phase.x);
    start[n..].copy_from_slice(&phase.w);
    mean.fill(0.0);
    phase.settle(problem)?;
    let mut rates = opening_rates(equation, phase.t)?;
    for (stage, (weight, share)) in TABLEAU.into_iter().enumerate() {
        equation.velocity(rates, phase, &mut slope[..n]);
        equation.force(problem, rates, phase, &mut slope[n..])?;
        add_scaled(mean, weight, slope);
        let direction = if stage + 1 == TABLEAU.len() { &*mean } else { &*slope };
        combine(&mut phase.x, &start[..n], &direction[..n], |x, slope| x + share * step * slope);
        combine(&mut phase.w, &start[n..], &direction[n..], |w, slope| w + share * step * slope);
        phase.settle(problem)?;
        if equation.mass == 0.0 {
            phase.x.copy_from_slice(&phase.z.primal);
        }
        equation.differentiate(problem, phase)?;
        rates = equation.rates(phase.t + share * step)?;
    }
    Ok(())
}

fn leapfrog(equation: &Equation, problem: &mut Problem, phase: &mut Phase, to: f64) -> Result<(), Stop> {
    let (from, middle) = (phase.t, 0.5 * (phase.t + to));
    kick(equation, problem, phase, from, middle)?;
    phase.settle(problem)?;
    blend(&mut phase.x, &phase.z.primal, equation.drift_share(from, to)?);
    equation.differentiate(problem, phase)?;
    kick(equation, problem, phase, middle, to)
}

/// Solves the equation for w between two times, with x frozen.
fn kick(equation: &Equation, problem: &mut Problem, phase: &mut Phase, from: f64, to: f64) -> Result<(), Stop> {
    let mut weight = equation.schedule.kick(from, to)?;
    let leaked = if equation.mass == 0.0 { 0.0 } else { equation.rates(0.5 * (from + to))?.leak * (to - from) };
    if leaked != 0.0 {
        phase.grow_momentum(problem, leaked.exp_m1())?;
        weight *= leaked.exp_m1() / leaked;
    }
    insist(weight.is_finite(), Refusal::Schedule)?;
    add_scaled(&mut phase.w, -weight, &phase.grad);
    Ok(())
}

/// The momentum r is kept as e^(−γ)r = w − ∇h(x). As ∇h is linear, e^(−γ)[∇²h]⁻¹r is z − x.
fn direct(
    equation: &Equation,
    problem: &mut Problem,
    phase: &mut Phase,
    descent: Option<f64>,
    to: f64,
) -> Result<(), Stop> {
    let (schedule, step, opening) = (equation.schedule, to - phase.t, opening_rates(equation, phase.t)?);
    let gamma = if opening.pull == 0.0 { f64::NEG_INFINITY } else { schedule.at(phase.t)?.gamma };
    let (middle, end) = (schedule.at(phase.t + 0.5 * step)?, schedule.at(to)?);
    add_scaled(&mut phase.w, -0.5 * step * opening.push, &phase.grad);
    phase.settle(problem)?;
    problem.geometry().to_dual(&phase.x, &mut phase.anchor)?;
    let kept = (gamma - end.gamma).exp();
    phase.w.iter_mut().zip(&phase.anchor).for_each(|(w, anchor)| *w = kept * (*w - anchor));
    blend(&mut phase.x, &phase.z.primal, step * (middle.alpha + gamma - middle.gamma).exp());
    equation.differentiate(problem, phase)?;
    if let Some(divisor) = descent {
        let power = if schedule.is_singular(0.0)? { degree(equation)? } else { 2.0 };
        let is_solved = problem.geometry().hessian_solve(&phase.x, &phase.grad, &mut phase.anchor).is_ok();
        insist(is_solved && all_finite(&phase.anchor), Refusal::Mirror)?;
        add_scaled(&mut phase.x, -step.powf(power) / divisor, &phase.anchor);
        equation.differentiate(problem, phase)?;
    }
    problem.geometry().to_dual(&phase.x, &mut phase.anchor)?;
    add_scaled(&mut phase.w, 1.0, &phase.anchor);
    add_scaled(&mut phase.w, -0.5 * step * equation.rates(to)?.push, &phase.grad);
    Ok(())
}
