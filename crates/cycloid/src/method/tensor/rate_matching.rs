//! The discretisation that keeps the flow's rate (Wibisono, Wilson and Jordan, 2016). It needs only that y = G(x) has
//!
//! ⟨g, x − y⟩ ≥ M·ε^(1/(p−1))·‖g‖^(p/(p−1))  for g = ∇f(y),                                                  (P)
//!
//! and an h with D(y, x) ≥ ‖y − x‖ᵖ/p. Then f(yₖ) − f* ≤ D(x*, x₀)/(C·ε·k(k+1)…(k+p−1)) for C ≤ M^(p−1)/pᵖ.
//! Without a step, ε is whatever passes (P), and f(y) − f* ≤ D(x*, x₀)/A, where A is the sum of the kicks.
//! On a convex domain the same holds with the domain's normal at y added to g.

use super::confined::Confined;
use super::step::{MOST_FAILURES, Order, TaylorStep, USUAL_ORDER};
use crate::error::require;
use crate::method::parts::step_size::LONGEST_STEP;
use crate::method::settings::{settings, validate};
use crate::method::{Choice, named};
use crate::vector::{add_scaled, between, combine, dot_difference, norm, squared_distance};
use crate::{Error, Halt, Iterate, Method, Mirrored, Problem, Rate};

const NAME: &str = "rate-matching";
/// A C this much above the largest is the same constant, written with few digits.
const ROUNDED: f64 = 1.0001;

settings! {
    /// The accelerated Taylor method, whose error is O(1/kᵖ). The orders 2 and 3 also run on a convex domain.
    RateMatching = "rate-matching" {
        /// The order: 2, 3 (the default) or 4.
        "p" p: usize = integer,
        /// The theorem's ε ≤ (p − 1)!/L, in place of one that adapts.
        "step" step: f64 = positive,
        /// How many times the regulariser outweighs the Taylor remainder: by default 1, 2 and 6 for p = 2, 3 and 4.
        "N" n: f64 = positive,
        /// With a step, the constant of the rate. The default is the largest that the theorem allows.
        "C" c: f64 = positive,
        /// Whether it starts again when it goes uphill. It does, unless there is a step.
        "restart" restart: bool = flag,
        /// With a step, the uniform convexity of f, which fixes the period of restarts.
        "sigma" sigma: f64 = positive,
    }
}

/// The constants of the theorem.
#[derive(Clone, Copy)]
struct Constants {
    order: Order,
    p: f64,
    m: f64,
    c: f64,
    largest_c: f64,
}

pub struct State {
    constants: Constants,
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
    /// The g of (P).
    slope: Vec<f64>,
}

enum Mirror {
    /// h = 2^(p−2)‖z − centre‖ᵖ/p.
    Centred(Vec<f64>),
    /// The problem's h, divided by its modulus of uniform convexity.
    Chosen { modulus: f64 },
}

impl RateMatching {
    fn checked(self) -> Result<Choice<'static>, Error> {
        let Order { p, n, .. } = self.constants()?.order;
        require!(p == 2 || n > 1.0, "{NAME}: N must exceed 1 for p > 2");
        require!(
            self.step.is_some() || (self.c.is_none() && self.sigma.is_none()),
            "{NAME}: C and sigma need a step; without one the constants adapt"
        );
        named(self)
    }

    fn constants(&self) -> Result<Constants, Error> {
        let order = Order::new(NAME, self.p, self.step, self.n)?;
        let (p, n) = (f64::from(order.p), order.n);
        // For p = 2 and N = 1 convexity doubles the general value.
        let m = if p == 2.0 && n == 1.0 { 1.0 } else { (n * n - 1.0).powf((p - 2.0) / (2.0 * p - 2.0)) / (2.0 * n) };
        let largest_c = m.powi(order.p - 1) / p.powi(order.p);
        Ok(Constants { order, p, m, c: self.c.unwrap_or(largest_c), largest_c })
    }

    fn is_restart_due(&self, state: &State, before: &Iterate) -> bool {
        let Constants { p, c, .. } = state.constants;
        self.restart.unwrap_or(self.step.is_none() || self.sigma.is_some())
            && match self.sigma {
                // Each round then divides ‖y − x*‖ᵖ by e or more.
                Some(sigma) => {
                    state.k as f64
                        >= ((1.0 + (p - 2.0) * 2_f64.ln()).exp() / (c * state.epsilon * sigma)).powf(p.recip())
                }
                None => dot_difference(&state.slope, &state.y.x, &before.x) > 0.0 || state.y.fun > before.fun,
            }
    }
}

impl State {
    /// The weight of z in x, and the kick a that w gets.
    fn weights(&self) -> (f64, f64) {
        let (Constants { order, p, m, c, .. }, k) = (self.constants, self.k as f64 + 1.0);
        if order.epsilon.is_some() {
            let rising: f64 = (0..order.p - 1).map(|i| k + f64::from(i)).product();
            return (p / (k - 1.0 + p), self.epsilon * c * p * rising);
        }
        // aᵖ = εM^(p−1)(A + a)^(p−1) reads r·θᵖ + θ = 1 for θ = a/(A + a). Newton's method descends to its root.
        let unit = self.epsilon * m.powf(p - 1.0);
        let r = self.weight / unit;
        let mut theta = r.powf(-p.recip()).min(1.0);
        for _ in 0..8 {
            theta -= (r * theta.powf(p) + theta - 1.0) / (r * p * theta.powf(p - 1.0) + 1.0);
        }
        (theta, unit / theta.powf(p - 1.0))
    }

    fn passes(&self) -> bool {
        let (Constants { p, m, .. }, size) = (self.constants, norm(&self.slope));
        let needed = m * (self.epsilon * size).powf((p - 1.0).recip()) * size;
        self.y.has_grad && dot_difference(&self.slope, &self.x.x, &self.y.x) >= needed
    }

    fn restart(&mut self, problem: &mut Problem, from: &[f64]) -> Result<(), Halt> {
        (self.k, self.weight) = (0, 0.0);
        if let Mirror::Centred(centre) = &mut self.mirror {
            centre.copy_from_slice(from);
            self.z.primal.copy_from_slice(from);
            self.z.dual.fill(0.0);
            return Ok(());
        }
        // A step may end on the boundary, where h has no gradient. The point that it came from lies inside.
        if problem.geometry().contains(from)? {
            problem.reset_mirror(&mut self.z, from)
        } else if problem.geometry().contains(&self.x.x)? {
            problem.reset_mirror(&mut self.z, &self.x.x)
        } else {
            Ok(())
        }
    }

    /// w −= kick·g, z = ∇h*(w).
    fn kick(&mut self, problem: &mut Problem, kick: f64) -> Result<(), Halt> {
        let centre = match &self.mirror {
            Mirror::Centred(centre) => centre,
            Mirror::Chosen { modulus } => {
                if !problem.mirror_step(&self.z, &self.slope, kick * modulus, &mut self.next_z)? {
                    return Err(Halt::diverged("a mirror step left the dual domain"));
                }
                std::mem::swap(&mut self.z, &mut self.next_z);
                return Ok(());
            }
        };
        let (p, Mirrored { primal, dual }) = (self.constants.p, &mut self.z);
        add_scaled(dual, -kick, &self.slope);
        let length = norm(dual).max(f64::MIN_POSITIVE);
        let radius = (length / (p - 2.0).exp2()).powf((p - 1.0).recip());
        match &mut self.step.confined {
            None => combine(primal, centre, dual, |centre, w| centre + radius * (w / length)),
            Some(confined) if p == 2.0 => confined.project(centre, 1.0, dual, primal)?,
            Some(confined) => cubic_mirror(confined, centre, dual, 2.0 * radius, primal)?,
        }
        Ok(())
    }

    /// Notes w and E = D(x*, z) + A(f(y) − f*).
    fn note(&self, problem: &mut Problem, fun: f64) -> Result<(), Halt> {
        let centre = match &self.mirror {
            Mirror::Centred(centre) => centre,
            Mirror::Chosen { modulus } => {
                return problem.note_state(&self.z, fun, modulus * self.weight, modulus.recip());
            }
        };
        let (p, Mirrored { primal: z, dual: w }) = (self.constants.p, &self.z);
        problem.note_dual(w);
        if let Some((x_star, f_star)) = problem.optimum() {
            let h = |x: &[f64]| (p - 2.0).exp2() * squared_distance(x, centre).powf(p / 2.0) / p;
            problem.note_lyapunov(h(x_star) - h(z) - dot_difference(w, x_star, z) + self.weight * (fun - f_star));
        }
        Ok(())
    }
}

/// The mirror map of 2‖z − centre‖³/3 over the domain: z is the projection of centre + w/σ, with σ = 2‖z − centre‖.
/// That σ is found by bisection, below the `largest` value, which it has on the reals.
fn cubic_mirror(confined: &mut Confined, centre: &[f64], w: &[f64], largest: f64, z: &mut [f64]) -> Result<(), Halt> {
    let (mut low, mut high) = (0.0, largest);
    for _ in 0..f64::MANTISSA_DIGITS {
        let sigma = 0.5 * (low + high);
        confined.project(centre, sigma.recip(), w, z)?;
        if 2.0 * squared_distance(z, centre).sqrt() > sigma { low = sigma } else { high = sigma }
    }
    Ok(())
}

impl Method for RateMatching {
    type State = State;

    fn name(&self) -> String {
        self.p(self.p.unwrap_or(USUAL_ORDER)).to_string()
    }

    fn describe(&self, state: &State) -> Option<String> {
        let is_centred = matches!(state.mirror, Mirror::Centred(_));
        is_centred
            .then(|| format!("{} in the geometry power:p={} centred at the start", self.name(), state.constants.p))
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    /// With restarts the bound holds from each to the next.
    fn rate(&self, _: &mut Problem) -> Option<Rate> {
        let Constants { p, c, largest_c, .. } = self.constants().ok()?;
        (c <= ROUNDED * largest_c).then_some(Rate::Power(p))
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        validate(self)?;
        require!(
            problem.l1().is_empty(),
            "{NAME} needs a smooth objective, without l1; use auto, gradient or nesterov"
        );
        let constants = self.constants()?;
        let Constants { order, p, c, largest_c, .. } = constants;
        let mirror = match problem.geometry().uniform_convexity(p) {
            _ if problem.allows_euclidean() => Mirror::Centred(now.x.clone()),
            Some(modulus) => Mirror::Chosen { modulus },
            None => {
                let name = problem.geometry().name();
                let message = format!(
                    "{NAME} with p = {p} needs an h that is uniformly convex of order {p}, which {name} is not known to be; \
                     leave the geometry out, or declare its uniform_convexity"
                );
                return Err(Error::Input(message).into());
            }
        };
        if c > ROUNDED * largest_c {
            problem.warn(format!("the rate is proven only for C ≤ {largest_c:.5}, and C is {c}"));
        }
        let (step, z) = (TaylorStep::new(problem, order, NAME)?, problem.mirror(&now.x)?);
        if step.confined.is_some() {
            problem.allow_boundary();
        }
        let (epsilon, x, y, slope) = (order.first_epsilon(now), now.clone(), now.clone(), now.grad.clone());
        let mut state = State {
            constants,
            step,
            epsilon,
            growth: 4.0,
            k: 0,
            weight: 0.0,
            mirror,
            next_z: z.clone(),
            z,
            x,
            y,
            slope,
        };
        state.restart(problem, &now.x)?;
        state.note(problem, now.fun).map(|()| state)
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let p = state.constants.order.p;
        for failures in 0..MOST_FAILURES {
            let (theta, kick) = state.weights();
            // After a restart x does not depend on ε, so a retry keeps its expansion.
            if state.k > 0 || failures == 0 {
                combine(&mut state.x.x, &now.x, state.z.primal(), |y, z| between(y, z, theta));
                state.x.differentiate_beside(problem, now)?;
                if !state.x.has_grad {
                    if self.is_textbook() || state.k == 0 {
                        return Err(Halt::diverged(
                            "a step left the region where f is finite; shorten the step, or leave it out",
                        ));
                    }
                    state.restart(problem, &now.x)?;
                    return Method::step(self, problem, state, now);
                }
                state.step.expand(problem, &state.x)?;
            }
            state.step.take_within(problem, &state.x, state.epsilon, &mut state.y, &mut state.slope)?;
            if !self.is_textbook() && state.y.x == now.x {
                if state.k == 0 {
                    break;
                }
                // The momentum has only pushed the step back into the corner that it came from.
                state.restart(problem, &now.x)?;
                return Method::step(self, problem, state, now);
            }
            if self.is_textbook() || state.passes() {
                (state.k, state.weight) = (state.k + 1, state.weight + kick);
                if state.y.has_grad {
                    state.kick(problem, kick)?;
                }
                let must_restart = self.is_restart_due(state, now);
                now.take_point(&mut state.y);
                problem.note_step(state.epsilon);
                state.epsilon = self.step.unwrap_or((state.epsilon * state.growth).min(LONGEST_STEP));
                if must_restart {
                    state.restart(problem, &now.x)?;
                }
                return state.note(problem, now.fun);
            }
            state.epsilon /= f64::from(1 << (p - 1)) * (failures + 1) as f64;
            state.growth = 1.2_f64.powi(p - 1);
        }
        Err(Halt::stalled("no regularised step makes enough progress"))
    }
}
