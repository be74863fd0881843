//! The search for a lower value of the merit function along a step.
//!
//! Near curved constraints a good step may raise the merit function (the Maratos effect). Such a step is taken on
//! trust if the last one that was has paid off (Chamberlain, Powell, Lemaréchal and Pedersen, 1982), and is otherwise
//! bent back towards the constraints (Fletcher, 1982).

use std::ops::Range;

use super::site::{Site, penalty};
use super::state::State;
use crate::vector::{add_scaled, all_finite, sum_pairs};
use crate::{Halt, Problem};

const SUFFICIENT_DECREASE: f64 = 1e-4;
const MOST_TRIALS: usize = 30;
/// The least and the greatest share of a step that fails which the next trial keeps.
const SHARES: (f64, f64) = (0.1, 0.5);
/// The same after each trial that has no usable value. The first has often just touched a bound, and loses little.
const RETREATS: [f64; 3] = [0.95, 0.5, 0.1];
/// A trial may violate a row by at most this many times its unit, or its present violation; one on trust by this many.
const WILD: f64 = 1e3;
const TRUSTED: f64 = 0.1;
/// The corrections of a step and their greatest relative length. A kept row can be followed only along the arc,
/// so it has more of both, and they overshoot so that the step ends inside.
const CORRECTIONS: (usize, f64) = (1, 0.5);
const KEPT_CORRECTIONS: (usize, f64) = (3, 4.0);
const OVERSHOOT: f64 = 1.5;
/// The factor by which the longest step grows when it has been taken.
const REACH_GROWTH: f64 = 4.0;
/// The rounding errors of a row that the merit function may carry, with the margin of a kept one.
const ROW_ERRORS: f64 = 32.0;
/// The lengths of a trial, in sizes of the variables, that show the curvature of f.
const SHORT: Range<f64> = 1e-4..0.2;

/// The arc x + t·d + t²·(corrected − d).
struct Arc {
    d: Vec<f64>,
    corrected: Vec<f64>,
    corrections: usize,
    merit: f64,
    decrease: f64,
    noise: f64,
}

impl Arc {
    fn at(&self, t: f64) -> Vec<f64> {
        self.d.iter().zip(&self.corrected).map(|(d, corrected)| t * ((1.0 - t) * d + t * corrected)).collect()
    }

    fn accepts(&self, merit: f64, t: f64) -> bool {
        merit <= self.merit - SUFFICIENT_DECREASE * t * self.decrease + self.noise
    }

    /// The minimiser of the parabola through the two values and the first slope, as a share of t.
    fn share(&self, merit: f64, t: f64) -> f64 {
        (0.5 * t * self.decrease / (merit - self.merit + t * self.decrease)).clamp(SHARES.0, SHARES.1)
    }
}

impl State {
    /// The rounding error of the merit function.
    pub fn noise(&self) -> f64 {
        let of_rows = sum_pairs(&self.direction.multipliers, &self.units.noise_of_rows, |y, noise| y.abs() * noise);
        self.units.noise_of_f + ROW_ERRORS * of_rows
    }

    /// Evaluates a point, which may then be the best one.
    pub fn visit(&self, problem: &mut Problem, x: Vec<f64>) -> Result<Site, Halt> {
        let site = Site::at(problem, x)?;
        problem.offer_constrained(&site.x, site.fun, &site.values, &self.direction.multipliers);
        Ok(site)
    }

    /// A better site along the direction, differentiated, if there is one.
    pub fn search(&mut self, problem: &mut Problem) -> Result<Option<Site>, Halt> {
        let (d, decrease) = (self.direction.step.d.clone(), self.direction.decrease.max(0.0));
        let (merit, length) = (self.here.merit(problem, &self.weights), self.units.length(&d));
        let mut arc = Arc { corrected: d.clone(), d, corrections: 0, merit, decrease, noise: self.noise() };
        let most_violation = WILD * self.units.worst(problem, &self.here.values).1.max(1.0);
        let longest = (self.course.reach / length).min(1.0);
        let (mut t, mut retreats) = (longest, RETREATS.into_iter());
        for _ in 0..MOST_TRIALS {
            let x = self.here.displaced(problem, &arc.at(t));
            if x == self.here.x || !all_finite(&x) || (t < longest && t * length < f64::EPSILON) {
                break;
            }
            let mut trial = self.visit(problem, x)?;
            if self.memory.is_empty() && SHORT.contains(&(t * length)) {
                self.units.note_curvature((trial.fun - self.here.fun).abs() / (t * length).powi(2));
            }
            let merit = trial.merit(problem, &self.weights);
            let is_tame = self.units.worst(problem, &trial.values).1 <= most_violation;
            let is_lower = is_tame && arc.accepts(merit, t);
            let is_bent = t == 1.0 && is_tame && !is_lower && self.is_spoilt_by_curvature(problem, &arc, &trial);
            let is_trusted = is_bent && arc.corrections == 0 && self.may_trust(problem, &trial);
            if (is_lower || is_trusted) && self.differentiate(problem, &mut trial)? {
                if is_trusted {
                    self.course.trusted_from = Some((self.here.fun, self.here.values.clone()));
                }
                if t == longest && t < 1.0 && self.caution == 0 {
                    self.course.reach *= REACH_GROWTH;
                }
                return Ok(Some(trial));
            }
            if is_bent && !is_trusted && self.corrects(problem, &mut arc, &trial)? {
                continue;
            }
            t *= match merit.is_finite() {
                true if !is_tame => SHARES.0,
                true if !is_lower => arc.share(merit, t),
                _ => retreats.next().unwrap_or(SHARES.0),
            };
        }
        Ok(None)
    }

    /// Whether the trial would do if only the rows were where their linearisation put them.
    fn is_spoilt_by_curvature(&self, problem: &Problem, arc: &Arc, trial: &Site) -> bool {
        if !problem.constraints.admits(&trial.values) {
            return true;
        }
        let linear = self.here.linearised(&arc.d);
        let remainders = trial.values.iter().zip(&linear).map(|(found, linear)| found - linear);
        let lagrangian =
            trial.fun + remainders.zip(&self.direction.multipliers).map(|(remainder, y)| remainder * y).sum::<f64>();
        arc.accepts(lagrangian + penalty(problem, &self.weights, &linear), 1.0)
    }

    fn may_trust(&self, problem: &Problem, trial: &Site) -> bool {
        let has_paid_off = |(fun, values): &(f64, Vec<f64>)| {
            self.here.merit(problem, &self.weights) < fun + penalty(problem, &self.weights, values)
        };
        trial.fun.is_finite()
            && self.caution == 0
            && !self.direction.is_elastic
            && self.units.worst(problem, &trial.values).1 <= TRUSTED
            && self.course.trusted_from.as_ref().is_none_or(has_paid_off)
    }

    /// Solves the programme again with the rows as they were found at the trial. False if that is no small change.
    fn corrects(&mut self, problem: &mut Problem, arc: &mut Arc, trial: &Site) -> Result<bool, Halt> {
        let (most, longest) = if trial.fun.is_finite() { CORRECTIONS } else { KEPT_CORRECTIONS };
        arc.corrections += 1;
        if arc.corrections > most {
            return Ok(false);
        }
        let (linear, mut values) = (self.here.linearised(&arc.corrected), self.here.values.clone());
        for (i, row) in problem.constraints.rows.iter().enumerate() {
            let (remainder, is_near_upper) =
                (trial.values[i] - linear[i], row.upper - linear[i] < linear[i] - row.lower);
            values[i] +=
                if row.is_kept && (remainder > 0.0) == is_near_upper { OVERSHOOT * remainder } else { remainder };
        }
        let sides = self.sides(problem, &values);
        let programme = sides.programme(&self.here, &self.direction.hessian, self.units.negligible());
        let Some(step) = programme.solve(&self.direction.step, &mut self.analysis, &mut || problem.poll())? else {
            return Ok(false);
        };
        let mut change = step.d.clone();
        add_scaled(&mut change, -1.0, &arc.d);
        let is_small = self.units.length(&change) <= longest * self.units.length(&arc.d);
        if is_small || !trial.fun.is_finite() {
            arc.corrected = step.d;
        }
        Ok(is_small)
    }
}
