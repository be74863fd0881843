//! What happens between the rounds: the multipliers move, the penalty grows, and the accuracy tightens.

use super::failure::{self, NEARLY_FEASIBLE};
use super::gauss_newton::Learned;
use super::lagrangian::Point;
use super::rounds::Rounds;
use super::{saddle, units};
use crate::solver::DEFAULT_TOL;
use crate::vector::max_abs;
use crate::{Halt, Reason, Solution};

const MOST_ROUNDS: usize = 100;
/// The first penalty, in units of f, and the one that keeps to the constraints whatever f does.
const FIRST_STRENGTH: f64 = 100.0;
const FULL_STRENGTH: f64 = 1e6;
/// Far from the constraints the first penalty is weaker, by up to this factor.
const MOST_RELIEF: f64 = 100.0;
const GROWTH: f64 = 10.0;
/// The tolerance of the first round, and the least factor by which each next one is finer.
const FIRST_TOL: f64 = 1e-3;
const TIGHTENING: f64 = 0.01;
/// A round must cut the violation to this share, or else the penalty grows.
const ENOUGH_PROGRESS: f64 = 0.1;
/// If the penalty has grown this often without halving the violation, the constraints cannot be met from here.
const HOPELESS_ROUNDS: usize = 6;
const MOST_SADDLES: usize = 3;

/// How the violation has fallen since the rounds set out from their present start.
struct Descent {
    /// The tolerance of the next round.
    tol: f64,
    previous: f64,
    /// The residual when it last halved, and the rounds since then.
    hope: f64,
    futile: usize,
}

impl Descent {
    fn new(tol: f64) -> Self {
        Self { tol, previous: f64::INFINITY, hope: f64::INFINITY, futile: 0 }
    }
}

struct Course<'s, 'r, 'a, 'c> {
    rounds: &'s mut Rounds<'r, 'a, 'c>,
    tol: f64,
    descent: Descent,
    saddles: usize,
    has_restarted: bool,
}

/// Makes rounds until one ends feasible, complementary and stationary. Returns the message of success.
pub fn follow(rounds: &mut Rounds) -> Result<String, Halt> {
    let tol = rounds.options.tol.unwrap_or(DEFAULT_TOL);
    let mut course = Course { rounds, tol, descent: Descent::new(FIRST_TOL), saddles: 0, has_restarted: false };
    course.set_out(FIRST_STRENGTH)?;
    for _ in 0..MOST_ROUNDS {
        let from = course.rounds.point.clone();
        let round = course.rounds.minimise(course.descent.tol)?;
        if round.reason == Reason::Unbounded {
            course.retreat(from, round)?;
            continue;
        }
        let (residual, is_settled) =
            course.rounds.lagrangian.borrow().penalty.residual(&course.rounds.point.values, tol);
        if course.prepare_to_repeat(&round, is_settled)? {
            continue;
        }
        course.move_multipliers(&round);
        if !(is_settled && course.descent.tol <= tol && round.success()) {
            course.tighten(residual, is_settled)?;
        } else if !course.leave_saddle()? {
            let violation = course.rounds.lagrangian.borrow().penalty.violation(&course.rounds.point.values);
            return Ok(format!("the constraints hold to {violation:.1e}, {}", round.message));
        }
    }
    Err(course.stall(&format!("the multipliers did not settle in {MOST_ROUNDS} rounds"))?)
}

impl Course<'_, '_, '_, '_> {
    /// Measures the units at the present point, and sets the penalty to `strength` units of f.
    fn set_out(&mut self, strength: f64) -> Result<(), Halt> {
        let (lagrangian, point) = (&mut *self.rounds.lagrangian.borrow_mut(), &self.rounds.point);
        let sizes = units::sizes(lagrangian, &point.x);
        let unit = units::measure(lagrangian, &point.x, &sizes)?;
        let penalty = &mut lagrangian.penalty;
        penalty.weight = strength * unit / penalty.worst(&point.values).1.clamp(1.0, MOST_RELIEF);
        penalty.multipliers.fill(0.0);
        if let Some(learned) = self.rounds.learned {
            learned.replace(Learned::new(lagrangian, sizes.iter().map(|size| unit / size / size).collect()));
        }
        (self.rounds.unit, self.descent) = (unit, Descent::new(FIRST_TOL));
        Ok(())
    }

    /// Too weak a penalty lets a non-convex f escape, so the round is made again, unless it kept to the constraints.
    fn retreat(&mut self, from: Point, round: Solution) -> Result<(), Halt> {
        let (mut lagrangian, point) = (self.rounds.lagrangian.borrow_mut(), &mut self.rounds.point);
        let reach = max_abs(&point.x) / max_abs(&units::sizes(&lagrangian, &from.x));
        if lagrangian.penalty.worst(&point.values).1 <= NEARLY_FEASIBLE * reach
            || self.descent.futile >= HOPELESS_ROUNDS
        {
            return Err(Halt::Ended(round.reason, round.message));
        }
        *point = from;
        self.descent.futile += 1;
        lagrangian.penalty.weight *= GROWTH * GROWTH;
        self.rounds.learned.iter().for_each(|learned| learned.borrow_mut().forget());
        Ok(())
    }

    /// Whether the round must be made again, with finer differences, a reachable tolerance or the general method.
    fn prepare_to_repeat(&mut self, round: &Solution, is_settled: bool) -> Result<bool, Halt> {
        let (mut lagrangian, round_tol) = (self.rounds.lagrangian.borrow_mut(), &mut self.descent.tol);
        let is_strict = *round_tol <= self.tol;
        if (*round_tol <= self.tol.sqrt().max(1e-6) || !round.success()) && lagrangian.f.gradient_is_rough() {
            lagrangian.f.use_central_differences();
            lagrangian.last.grad.clear();
            if is_settled {
                *round_tol = round_tol.min(self.tol);
            }
            return Ok(is_settled || !round.success());
        }
        if !(round.reason == Reason::Stalled && is_settled && is_strict) {
            return Ok(false);
        }
        if lagrangian.f.sharpen_gradient(&self.rounds.point.x)? {
            lagrangian.last.grad.clear();
        } else if *round_tol < self.tol {
            *round_tol = self.tol;
        } else if self.rounds.learned.take().is_none() {
            drop(lagrangian);
            return Err(self.stall(&round.message)?);
        }
        Ok(true)
    }

    fn move_multipliers(&mut self, round: &Solution) {
        let penalty = &mut self.rounds.lagrangian.borrow_mut().penalty;
        let mut multipliers = penalty.multipliers.clone();
        match self.rounds.learned.filter(|_| round.success()) {
            Some(learned) => multipliers.clone_from(&learned.borrow().multipliers),
            None => penalty.slopes(&self.rounds.point.values, &mut multipliers),
        }
        penalty.multipliers = multipliers;
    }

    /// Moves off the point if it is a saddle along the constraints.
    fn leave_saddle(&mut self) -> Result<bool, Halt> {
        let (lagrangian, point) = (&mut *self.rounds.lagrangian.borrow_mut(), &mut self.rounds.point);
        let can_look = lagrangian.can_hold_jacobian()
            && lagrangian.f.domain().is_rectangular()
            && self.rounds.setting.l1.is_empty();
        let sizes = units::sizes(lagrangian, &point.x);
        if !(can_look && self.saddles < MOST_SADDLES && saddle::step_down(lagrangian, &point.x, &sizes)?) {
            return Ok(false);
        }
        point.clone_from(&lagrangian.last);
        lagrangian.penalty.weight = FIRST_STRENGTH * self.rounds.unit;
        (self.descent, self.saddles) = (Descent::new(self.tol), self.saddles + 1);
        Ok(true)
    }

    /// Sets the penalty and the tolerance of the next round.
    fn tighten(&mut self, residual: f64, is_settled: bool) -> Result<(), Halt> {
        let descent = &mut self.descent;
        (descent.hope, descent.futile) = if residual < 0.5 * descent.hope || is_settled {
            (residual, 0)
        } else {
            (descent.hope, descent.futile + 1)
        };
        if descent.futile >= HOPELESS_ROUNDS {
            return self.restart();
        }
        if is_settled {
            descent.tol = descent.tol.min(self.tol);
        } else {
            // The Jacobian's geometry takes a steep penalty in its stride, and meets the constraints without a finer tol.
            let (weight, is_learned) =
                (&mut self.rounds.lagrangian.borrow_mut().penalty.weight, self.rounds.learned.is_some());
            if residual > ENOUGH_PROGRESS * descent.previous
                || (is_learned && *weight < FULL_STRENGTH * self.rounds.unit)
            {
                *weight *= GROWTH;
            }
            let finest = if is_learned { self.tol } else { self.tol * self.tol };
            descent.tol = (TIGHTENING * descent.tol).min(residual * residual).max(finest);
        }
        descent.previous = residual;
        Ok(())
    }

    /// A weak first penalty may have let f draw x into a hollow of the violation, so there is one more try.
    fn restart(&mut self) -> Result<(), Halt> {
        let (mut lagrangian, point) = (self.rounds.lagrangian.borrow_mut(), &mut self.rounds.point);
        if std::mem::replace(&mut self.has_restarted, true)
            || lagrangian.penalty.worst(&point.values).1 <= NEARLY_FEASIBLE
        {
            return Err(failure::of_violation(&mut lagrangian, &point.x)?);
        }
        point.clone_from(&lagrangian.start);
        drop(lagrangian);
        self.set_out(FULL_STRENGTH)
    }

    fn stall(&self, cause: &str) -> Result<Halt, Halt> {
        failure::of_stall(&mut self.rounds.lagrangian.borrow_mut(), &self.rounds.point.x, cause)
    }
}
