//! The discretisation that keeps the flow's rate (Wibisono, Wilson and Jordan, 2016). It needs only that y = G(x) has
//!
//! ⟨∇f(y), x − y⟩ ≥ M·ε^(1/(p−1))·‖∇f(y)‖^(p/(p−1)),                                                         (P)
//!
//! and an h with D(y, x) ≥ ‖y − x‖ᵖ/p. Then f(yₖ) − f* ≤ D(x*, x₀)/(C·ε·k(k+1)…(k+p−1)) for C ≤ M^(p−1)/pᵖ.
//! Without a step, ε is whatever passes (P), and f(y) − f* ≤ D(x*, x₀)/A, where A is the sum of the kicks.

use super::step::{MOST_FAILURES, Order, TaylorStep};
use crate::error::require;
use crate::method::{Spelling, named};
use crate::spec::Entry;
use crate::vector::{add_scaled, between, combine, dot_difference, norm};
use crate::{Error, Halt, Iterate, Method, Mirrored, Problem};

const NAME: &str = "rate-matching";

pub(in crate::method) const SPELLING: Spelling = Entry {
    name: NAME,
    keys: &["p", "step", "N", "C", "restart", "sigma"],
    build: |spec| {
        let (order, c, sigma) = (Order::parse(NAME, spec)?, spec.positive("C")?, spec.positive("sigma")?);
        require!(order.p == 2 || order.n > 1.0, "{NAME}: N must exceed 1 for p > 2");
        require!(
            order.epsilon.is_some() || (c.is_none() && sigma.is_none()),
            "{NAME}: C and sigma need a step; without one the constants adapt"
        );
        named(RateMatching {
            order,
            c,
            sigma,
            restart: spec.flag("restart")?.unwrap_or(order.epsilon.is_none() || sigma.is_some()),
        })
    },
};

struct RateMatching {
    order: Order,
    c: Option<f64>,
    /// The modulus of uniform convexity of f, which fixes the period of restarts.
    sigma: Option<f64>,
    restart: bool,
}

struct State {
    step: TaylorStep,
    epsilon: f64,
    /// How fast ε grows: quickly until (P) first fails.
    growth: f64,
    /// The steps since the last restart, and the sum of their kicks.
    k: usize,
    weight: f64,
    mirror: Mirror,
    z: Mirrored,
    next_z: Mirrored,
    x: Iterate,
    y: Iterate,
}

enum Mirror {
    /// h = 2^(p−2)‖z − centre‖ᵖ/p.
    Centred(Vec<f64>),
    /// The problem's h, divided by its modulus of uniform convexity.
    Chosen { modulus: f64 },
}

impl RateMatching {
    /// The constant of (P). For p = 2 and N = 1 convexity doubles the general value.
    fn m(&self) -> f64 {
        let Order { p, n, .. } = self.order;
        if p == 2 && n == 1.0 { 1.0 } else { (n * n - 1.0).powf(f64::from(p - 2) / f64::from(2 * p - 2)) / (2.0 * n) }
    }

    fn largest_c(&self) -> f64 {
        self.m().powi(self.order.p - 1) / f64::from(self.order.p).powi(self.order.p)
    }

    fn c(&self) -> f64 {
        self.c.unwrap_or(self.largest_c())
    }

    /// The weight of z in x, and the kick a that w gets.
    fn weights(&self, state: &State) -> (f64, f64) {
        let (p, k) = (f64::from(self.order.p), state.k as f64 + 1.0);
        if self.is_textbook() {
            let rising: f64 = (0..self.order.p - 1).map(|i| k + f64::from(i)).product();
            return (p / (k - 1.0 + p), state.epsilon * self.c() * p * rising);
        }
        // aᵖ = εM^(p−1)(A + a)^(p−1) reads r·θᵖ + θ = 1 for θ = a/(A + a). Newton's method descends to its root.
        let unit = state.epsilon * self.m().powf(p - 1.0);
        let r = state.weight / unit;
        let mut theta = r.powf(-p.recip()).min(1.0);
        for _ in 0..8 {
            theta -= (r * theta.powf(p) + theta - 1.0) / (r * p * theta.powf(p - 1.0) + 1.0);
        }
        (theta, unit / theta.powf(p - 1.0))
    }

    fn passes(&self, State { epsilon, x, y, .. }: &State) -> bool {
        let exponent = f64::from(self.order.p - 1).recip();
        let slope = norm(&y.grad);
        y.has_grad && dot_difference(&y.grad, &x.x, &y.x) >= self.m() * (epsilon * slope).powf(exponent) * slope
    }

    fn is_restart_due(&self, state: &State, before: &Iterate) -> bool {
        let p = f64::from(self.order.p);
        self.restart
            && match self.sigma {
                // Each round then divides ‖y − x*‖ᵖ by e or more.
                Some(sigma) => {
                    state.k as f64
                        >= ((1.0 + (p - 2.0) * 2_f64.ln()).exp() / (self.c() * state.epsilon * sigma)).powf(p.recip())
                }
                None => dot_difference(&state.y.grad, &state.y.x, &before.x) > 0.0 || state.y.fun > before.fun,
            }
    }
}

impl State {
    fn restart(&mut self, problem: &mut Problem, from: &[f64]) -> Result<(), Halt> {
        (self.k, self.weight) = (0, 0.0);
        problem.reset_mirror(&mut self.z, from)?;
        if let Mirror::Centred(centre) = &mut self.mirror {
            centre.copy_from_slice(from);
            self.z.dual.fill(0.0);
        }
        Ok(())
    }

    /// w −= kick·∇f(y), z = ∇h*(w).
    fn kick(&mut self, problem: &mut Problem, kick: f64, p: f64) -> Result<(), Halt> {
        match &self.mirror {
            Mirror::Centred(centre) => {
                add_scaled(&mut self.z.dual, -kick, &self.y.grad);
                let length = norm(&self.z.dual).max(f64::MIN_POSITIVE);
                let radius = (length / (p - 2.0).exp2()).powf((p - 1.0).recip());
                combine(&mut self.z.primal, centre, &self.z.dual, |centre, w| centre + radius * (w / length));
            }
            Mirror::Chosen { modulus } => {
                if !problem.mirror_step(&self.z, &self.y.grad, kick * modulus, &mut self.next_z)? {
                    return Err(Halt::diverged("a mirror step left the dual domain"));
                }
                std::mem::swap(&mut self.z, &mut self.next_z);
            }
        }
        Ok(())
    }
}

impl Method for RateMatching {
    type State = State;

    fn name(&self) -> String {
        self.order.name(NAME)
    }

    fn describe(&self, state: &State) -> Option<String> {
        let is_centred = matches!(state.mirror, Mirror::Centred(_));
        is_centred.then(|| format!("{} in the geometry power:p={} centred at the start", self.name(), self.order.p))
    }

    fn is_textbook(&self) -> bool {
        self.order.epsilon.is_some()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        problem.require_unconstrained(NAME)?;
        let p = self.order.p;
        let mirror = match problem.geometry().uniform_convexity(f64::from(p)) {
            _ if problem.allows_euclidean() => Mirror::Centred(now.x.clone()),
            Some(modulus) => Mirror::Chosen { modulus },
            None => {
                let name = problem.geometry().name();
                let message = format!(
                    "{NAME} with p = {p} needs an h that is uniformly convex of order {p}, which {name} is not; leave the geometry out, or use power:p={p}"
                );
                return Err(Error::Input(message).into());
            }
        };
        if self.c() > 1.0001 * self.largest_c() {
            problem.warnings.push(format!(
                "the rate is proven only for C ≤ {:.5}, and C is {}",
                self.largest_c(),
                self.c()
            ));
        }
        let (step, z) = (TaylorStep::new(problem, self.order, NAME)?, problem.mirror(&now.x)?);
        let (epsilon, x, y) = (self.order.first_epsilon(now), now.clone(), now.clone());
        let mut state = State { step, epsilon, growth: 4.0, k: 0, weight: 0.0, mirror, next_z: z.clone(), z, x, y };
        state.restart(problem, &now.x).map(|()| state)
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        for failures in 0..MOST_FAILURES {
            let (theta, kick) = self.weights(state);
            // After a restart x does not depend on ε, so a retry keeps its expansion.
            if state.k > 0 || failures == 0 {
                combine(&mut state.x.x, &now.x, state.z.primal(), |y, z| between(y, z, theta));
                state.x.differentiate(problem)?;
                if !state.x.has_grad {
                    if self.is_textbook() || state.k == 0 {
                        return Err(Halt::diverged(
                            "a step left the region where f is finite; shorten the step, or leave it out",
                        ));
                    }
                    state.restart(problem, &now.x)?;
                    return self.step(problem, state, now);
                }
                state.step.expand(problem, &state.x)?;
            }
            state.step.take(problem, &state.x, state.epsilon, &mut state.y)?;
            if !self.is_textbook() && state.y.x == now.x {
                break;
            }
            if self.is_textbook() || self.passes(state) {
                (state.k, state.weight) = (state.k + 1, state.weight + kick);
                if state.y.has_grad {
                    state.kick(problem, kick, f64::from(self.order.p))?;
                }
                let must_restart = self.is_restart_due(state, now);
                now.take_point(&mut state.y);
                state.epsilon = self.order.epsilon.unwrap_or((state.epsilon * state.growth).min(1e300));
                return if must_restart { state.restart(problem, &now.x) } else { Ok(()) };
            }
            state.epsilon /= f64::from(1 << (self.order.p - 1)) * (failures + 1) as f64;
            state.growth = 1.2_f64.powi(self.order.p - 1);
        }
        Err(Halt::stalled("no regularised step makes enough progress"))
    }
}
