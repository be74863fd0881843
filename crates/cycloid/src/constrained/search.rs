//! The search for a lower value of the merit function along a step.
//!
//! Near curved constraints a good step may raise the merit function (the Maratos effect). Such a step is taken on
//! trust if the last one that was has paid off (Chamberlain, Powell, Lemaréchal and Pedersen, 1982), and is otherwise
//! bent back towards the constraints (Fletcher, 1982).

use super::site::{Site, penalty};
use super::sqp::State;
use crate::vector::add_scaled;
use crate::{Halt, Problem};

const SUFFICIENT_DECREASE: f64 = 1e-4;
const MOST_TRIALS: usize = 30;
const MOST_CORRECTIONS: usize = 3;
/// The correction for a kept row overshoots by this factor, so that the step ends inside.
const OVERSHOOT: f64 = 1.5;
/// The factor by which the longest step grows when it has been taken.
const REACH_GROWTH: f64 = 4.0;
/// A step that ends where f or a derivative is undefined has often just touched a bound, so it first loses little.
const FIRST_RETREAT: f64 = 0.95;

/// The arc x + t·d + t²·(corrected − d).
struct Arc {
    d: Vec<f64>,
    corrected: Vec<f64>,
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
}

impl State {
    /// The rounding error of the merit function.
    pub fn noise(&self) -> f64 {
        let rows = self.direction.multipliers.iter().zip(&self.units.noise_of_rows);
        self.units.noise_of_f + 32.0 * rows.map(|(multiplier, noise)| multiplier.abs() * noise).sum::<f64>()
    }

    /// Evaluates a point, which may then be the best one.
    pub fn visit(&self, problem: &mut Problem, x: Vec<f64>) -> Result<Site, Halt> {
        let site = Site::at(problem, x)?;
        problem.offer_constrained(&site.x, site.fun, &site.values, &self.direction.multipliers);
        Ok(site)
    }

    /// A better site along the direction, differentiated, if there is one.
    pub fn search(&mut self, problem: &mut Problem) -> Result<Option<Site>, Halt> {
        let d = self.direction.step.d.clone();
        let (merit, decrease) = (self.here.merit(problem, &self.weights), self.direction.decrease.max(0.0));
        let longest = (self.reach / self.units.length(&d)).min(1.0);
        let mut arc = Arc { corrected: d.clone(), d, merit, decrease, noise: self.noise() };
        let (mut t, mut corrections, mut undefined) = (longest, 0, 0);
        for _ in 0..MOST_TRIALS {
            let x = self.here.displaced(problem, &arc.at(t));
            if x == self.here.x || !crate::vector::all_finite(&x) {
                break;
            }
            let mut trial = self.visit(problem, x)?;
            let merit = trial.merit(problem, &self.weights);
            let is_wild = self.units.worst(problem, &trial.values).1
                > 1e3_f64 * self.units.worst(problem, &self.here.values).1.max(1.0);
            let is_curved =
                t == 1.0 && !is_wild && !arc.accepts(merit, t) && self.is_spoilt_by_curvature(problem, &arc, &trial);
            let is_trusted = is_curved && corrections == 0 && self.may_trust(problem, &trial);
            if (arc.accepts(merit, t) && !is_wild) || is_trusted {
                if self.differentiate(problem, &mut trial)? {
                    if is_trusted {
                        self.trusted_from = Some((self.here.fun, self.here.values.clone()));
                    }
                    if t == longest && t < 1.0 && self.caution == 0 {
                        self.reach *= REACH_GROWTH;
                    }
                    self.trace_step = t;
                    return Ok(Some(trial));
                }
            } else if is_curved && corrections < (if trial.fun.is_finite() { 1 } else { MOST_CORRECTIONS }) {
                corrections += 1;
                if self.correct(problem, &mut arc, &trial)? {
                    continue;
                }
            }
            corrections = MOST_CORRECTIONS;
            t *= if merit.is_finite() && !arc.accepts(merit, t) {
                // The minimiser of the parabola through the two values and the first slope.
                let share = 0.5 * t * decrease / (merit - arc.merit + t * decrease);
                share.clamp(0.1_f64, 0.5)
            } else {
                undefined += 1;
                [FIRST_RETREAT, 0.5, 0.1][(undefined - 1 + usize::from(is_wild)).min(2)]
            };
        }
        Ok(None)
    }

    /// Whether the trial would do if only the rows were where their linearisation put them.
    fn is_spoilt_by_curvature(&self, problem: &Problem, arc: &Arc, trial: &Site) -> bool {
        if !problem.constraints.admits(&trial.values) {
            return crate::vector::all_finite(&trial.values);
        }
        let linear = self.here.linearised(&arc.d);
        let bends = trial.values.iter().zip(&linear).map(|(found, linear)| found - linear);
        let lagrangian = trial.fun + bends.zip(&self.direction.multipliers).map(|(bend, y)| bend * y).sum::<f64>();
        arc.accepts(lagrangian + penalty(problem, &self.weights, &linear), 1.0)
    }

    fn may_trust(&self, problem: &Problem, trial: &Site) -> bool {
        let has_paid_off = |(fun, values): &(f64, Vec<f64>)| {
            self.here.merit(problem, &self.weights) < fun + penalty(problem, &self.weights, values)
        };
        trial.fun.is_finite()
            && self.caution == 0
            && !self.direction.is_elastic
            && self.units.worst(problem, &trial.values).1 <= 0.1_f64
            && self.trusted_from.as_ref().is_none_or(has_paid_off)
    }

    /// Solves the programme again with the rows as they were found at the trial. False if that is no small change.
    fn correct(&mut self, problem: &mut Problem, arc: &mut Arc, trial: &Site) -> Result<bool, Halt> {
        let (linear, mut values) = (self.here.linearised(&arc.corrected), self.here.values.clone());
        for (i, row) in problem.constraints.rows.iter().enumerate() {
            let bend = trial.values[i] - linear[i];
            let is_outwards = if bend > 0.0 {
                row.upper - linear[i] < linear[i] - row.lower
            } else {
                row.upper - linear[i] > linear[i] - row.lower
            };
            values[i] += if row.is_kept && is_outwards { OVERSHOOT * bend } else { bend };
        }
        let (sides, Some(hessian)) = (self.sides(problem, &values), &self.hessian) else { return Ok(false) };
        let programme = sides.programme(&self.here, hessian, 1e-3 * self.units.noise_of_f);
        let Some(step) = programme.solve(&self.direction.step, &mut self.analysis, &mut || problem.poll())? else {
            return Ok(false);
        };
        let mut change = step.d.clone();
        add_scaled(&mut change, -1.0, &arc.d);
        // A kept row can be followed only along the arc, however far that bends.
        let is_small = self.units.length(&change) <= 0.5_f64 * self.units.length(&arc.d);
        if is_small || !trial.fun.is_finite() {
            arc.corrected = step.d;
        }
        Ok(is_small || (!trial.fun.is_finite() && self.units.length(&change) <= 4.0 * self.units.length(&arc.d)))
    }
}
