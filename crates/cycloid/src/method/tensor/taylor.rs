//! The iteration x ← G(x): the gradient method for p = 2, cubic-regularised Newton for p = 3 (Nesterov and Polyak,
//! 2006) and the third-order method for p = 4. For a convex f, f(xₖ) − f* ≤ p^(p−1)(N + 1)Rᵖ/(ε·k^(p−1)), where R is
//! the radius of the first sublevel set. Without a step, ε adapts as in Cartis, Gould and Toint (2011).

use super::step::{MOST_FAILURES, Order, TaylorStep, USUAL_ORDER};
use crate::descent::line_search::ROUNDING;
use crate::descent::saddle;
use crate::method::parts::step_size::LONGEST_STEP;
use crate::method::settings::{settings, validate};
use crate::method::{Choice, named};
use crate::vector::norm;
use crate::{Error, Halt, Iterate, Method, Outlook, Problem, Rate};

settings! {
    /// Steps to the minimiser of a regularised Taylor model, on the reals.
    Taylor = "taylor" {
        /// The order: 2 for the gradient method, 3 (the default) for cubic Newton, or 4.
        "p" p: usize = integer,
        /// The theorem's ε ≤ (p − 1)!/L, in place of one that adapts.
        "step" step: f64 = positive,
        /// How many times the regulariser outweighs the Taylor remainder: by default 1, 2 and 6 for p = 2, 3 and 4.
        "N" n: f64 = positive,
    }
}

/// The shares of the forecast decrease at which a step stands, and at which ε grows.
const ACCEPTABLE: f64 = 0.1;
const GOOD: f64 = 0.6;
/// The factor by which a change of ε changes the length of a regularised step.
const STRETCH: f64 = 2.0;

impl Taylor {
    fn order(&self) -> Result<Order, Error> {
        Order::new("taylor", self.p, self.step, self.n)
    }

    fn checked(self) -> Result<Choice<'static>, Error> {
        self.order().and_then(|_| named(self))
    }
}

pub struct State {
    order: Order,
    step: TaylorStep,
    epsilon: f64,
    next: Iterate,
}

impl Method for Taylor {
    type State = State;

    fn name(&self) -> String {
        self.p(self.p.unwrap_or(USUAL_ORDER)).to_string()
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some(self.name())
    }

    fn is_textbook(&self) -> bool {
        self.step.is_some()
    }

    fn rate(&self, _: &mut Problem) -> Option<Rate> {
        Some(Rate::Power(f64::from(self.order().ok()?.p - 1)))
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        validate(self)?;
        problem.require_euclidean("taylor")?;
        let order = self.order()?;
        Ok(State {
            order,
            step: TaylorStep::new(problem, order, "taylor")?,
            epsilon: order.first_epsilon(now),
            next: now.clone(),
        })
    }

    fn step(
        &self,
        problem: &mut Problem,
        State { order, step, epsilon, next }: &mut State,
        now: &mut Iterate,
    ) -> Result<(), Halt> {
        let factor = STRETCH.powi(order.p - 1);
        step.expand(problem, now)?;
        for _ in 0..MOST_FAILURES {
            let forecast = step.take(problem, now, *epsilon, next)?;
            let gain = now.fun - next.fun;
            let is_rounding = gain.abs().max(forecast.decrease.abs()) <= ROUNDING * now.fun.abs();
            let stands = if is_rounding {
                norm(&next.grad) < norm(&now.grad)
            } else {
                gain >= ACCEPTABLE * forecast.decrease.abs()
            };
            if self.is_textbook() || stands {
                problem.note_step(*epsilon);
                if !self.is_textbook() && (is_rounding || gain >= GOOD * forecast.decrease) {
                    *epsilon = (*epsilon * factor).min(LONGEST_STEP);
                }
                now.take_point(next);
                now.outlook = if forecast.is_newton { Outlook::Expects(forecast.decrease) } else { Outlook::Unknown };
                return Ok(());
            }
            if next.x == now.x {
                break;
            }
            *epsilon /= if forecast.is_newton { factor.powi(4) } else { factor };
        }
        Err(Halt::stalled("no regularised step lowers the objective"))
    }

    /// A step of order 3 or 4 leaves a saddle even where the gradient is zero.
    fn confirm(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<bool, Halt> {
        if state.order.p == 2 || problem.is_convex() {
            return Ok(true);
        }
        if self.is_textbook() {
            // The iterates must stay the theorem's, so the point is only refused.
            state.next.clone_from(now);
            return Ok(!saddle::escape(problem, &mut state.next, saddle::FEW_PRODUCTS)?);
        }
        Ok(!saddle::escape(problem, now, saddle::FEW_PRODUCTS)?)
    }
}
