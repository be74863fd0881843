//! The iteration x ← G(x): the gradient method for p = 2, cubic-regularised Newton for p = 3 (Nesterov and Polyak,
//! 2006) and the third-order method for p = 4. For a convex f, f(xₖ) − f* ≤ p^(p−1)(N + 1)Rᵖ/(ε·k^(p−1)), where R is
//! the radius of the first sublevel set. Without a step, ε adapts as in Cartis, Gould and Toint (2011).

use super::step::{MOST_FAILURES, Order, TaylorStep};
use crate::descent::line_search::ROUNDING;
use crate::descent::saddle;
use crate::method::{Spelling, named};
use crate::spec::Entry;
use crate::vector::norm;
use crate::{Halt, Iterate, Method, Outlook, Problem};

pub(in crate::method) const SPELLING: Spelling =
    Entry { name: "taylor", keys: &["p", "step", "N"], build: |spec| named(Taylor(Order::parse("taylor", spec)?)) };

/// The shares of the forecast decrease at which a step stands, and at which ε grows.
const ACCEPTABLE: f64 = 0.1;
const GOOD: f64 = 0.6;
/// The factor by which a change of ε changes the length of a regularised step.
const STRETCH: f64 = 2.0;

struct Taylor(Order);

struct State {
    step: TaylorStep,
    epsilon: f64,
    next: Iterate,
}

impl Method for Taylor {
    type State = State;

    fn name(&self) -> String {
        self.0.name("taylor")
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some(self.name())
    }

    fn is_textbook(&self) -> bool {
        self.0.epsilon.is_some()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        problem.require_euclidean("taylor")?;
        Ok(State {
            step: TaylorStep::new(problem, self.0, "taylor")?,
            epsilon: self.0.first_epsilon(now),
            next: now.clone(),
        })
    }

    fn step(
        &self,
        problem: &mut Problem,
        State { step, epsilon, next }: &mut State,
        now: &mut Iterate,
    ) -> Result<(), Halt> {
        let factor = STRETCH.powi(self.0.p - 1);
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
                if !self.is_textbook() && (is_rounding || gain >= GOOD * forecast.decrease) {
                    *epsilon = (*epsilon * factor).min(1e300);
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
        if self.0.p == 2 || problem.is_convex() {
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
