//! The search for a direction along which f falls for ever.
//!
//! A run on such data drives some rows towards certainty. The others are pinned, and the part of x that leaves them
//! where they are is the candidate. Rows that it harms are pinned too, and the search goes on. Only a direction that has
//! been checked on every row is reported.

use super::{Direction, Evaluator, Link, Request, Shape, Weighting};
use crate::UserError;
use crate::vector::{add_scaled, combine, dot, max_abs};

/// A row may be separated if its curvature is below these shares of the usual one. The first finds rows whose loss is
/// too small a part of f for the run to have driven them far; the second is less often misled.
const SATURATED: [f64; 2] = [1e-2, 1e-5];
/// How often the search may pin more rows, or hold more coefficients.
const MOST_ATTEMPTS: usize = 8;
/// The share of x below which an entry of its projection is an error: of a factor, and of conjugate gradients.
const FACTORED_ERROR: f64 = 1e-12;
const ITERATED_ERROR: f64 = 1e-7;
/// Conjugate gradients end when the pinned rows move by this share of what they did, or after this many steps.
const STILL: f64 = 1e-15;
const MOST_STEPS: usize = 1000;

/// How a direction fares on the rows.
#[derive(PartialEq)]
pub(super) enum Outcome {
    Harms,
    Idle,
    HelpsSome,
    HelpsAll,
}

impl Evaluator<'_> {
    /// Whether some margin could go on gaining for ever.
    pub(super) fn may_separate(&self) -> bool {
        self.profile.loss.link() != Link::Identity && self.penalty.has_unpenalised()
    }

    pub(super) fn try_direction(&mut self, x: &[f64], direction: &Direction) -> Result<Outcome, UserError> {
        let (unsure, [harmed, helped]) = self.ask_sums(x, &Request::Recession(direction.clone()))?;
        self.work.nfev += 1;
        Ok(match (harmed > 0.0, unsure[0] > 0.0, helped > 0.0) {
            (true, ..) => Outcome::Harms,
            (false, false, _) => Outcome::HelpsAll,
            (false, true, true) => Outcome::HelpsSome,
            (false, true, false) => Outcome::Idle,
        })
    }

    /// Holds the places that cannot go on for ever in the direction of their entry, and says whether any is new.
    pub(super) fn hold_bounded(&self, direction: &[f64], is_active: &mut [bool]) -> bool {
        let (profile, mut has_held) = (&*self.profile, false);
        for (place, (entry, is_active)) in direction.iter().zip(is_active).enumerate() {
            let j = place % profile.block_size();
            if j == profile.columns || !*is_active {
                continue;
            }
            let (is_floored, is_capped) =
                (self.penalty.term(j).lower.is_finite(), self.penalty.term(j).upper.is_finite());
            // A softmax can meet a bound on one side by moving all its classes.
            let is_in_the_way = profile.outputs == 1 && ((is_floored && *entry < 0.0) || (is_capped && *entry > 0.0));
            if is_in_the_way || (is_floored && is_capped) {
                (*is_active, has_held) = (false, true);
            }
        }
        has_held
    }

    /// The part of x in the active places, with the last class of a softmax at 0.
    pub(super) fn active_part(&self, x: &[f64], is_active: &[bool]) -> Direction {
        let (profile, mut values) = (&*self.profile, vec![0.0; is_active.len()]);
        profile.shift_point(x, &mut values);
        values.iter_mut().zip(is_active).filter(|(_, is)| !**is).for_each(|(entry, _)| *entry = 0.0);
        if profile.outputs > 1 {
            let last = values[values.len() - profile.block_size()..].to_vec();
            values.chunks_exact_mut(last.len()).for_each(|class| add_scaled(class, -1.0, &last));
        }
        Direction { values, shift: profile.shift.clone() }
    }

    pub(super) fn separating_direction(&mut self, x: &[f64]) -> Result<Option<Direction>, UserError> {
        for share in SATURATED {
            let (threshold, mut refuted) = (share * self.profile.usual_curvature(), Vec::new());
            let mut is_active = self.unpenalised();
            self.hold_bounded(&vec![0.0; is_active.len()], &mut is_active);
            for attempt in 0..MOST_ATTEMPTS {
                let mut direction = self.active_part(x, &is_active);
                self.project(
                    x,
                    &is_active,
                    &Weighting::Pinned { threshold, refuted: refuted.clone() },
                    &mut direction,
                )?;
                if self.hold_bounded(&direction.values, &mut is_active) {
                    continue;
                }
                let is_zero = max_abs(&direction.values) == 0.0;
                match if is_zero { Outcome::Idle } else { self.try_direction(x, &direction)? } {
                    Outcome::HelpsSome | Outcome::HelpsAll => return Ok(Some(direction)),
                    Outcome::Harms => refuted.push(direction),
                    // With more rows pinned there would be no direction either.
                    Outcome::Idle if attempt == 0 => return Ok(None),
                    Outcome::Idle => break,
                }
            }
        }
        Ok(None)
    }

    /// Leaves of a direction a part that moves none of the pinned rows.
    pub(super) fn project(
        &mut self,
        x: &[f64],
        is_active: &[bool],
        pinned: &Weighting,
        direction: &mut Direction,
    ) -> Result<(), UserError> {
        let start = direction.values.clone();
        let (units, error) = match self.split(is_active, true) {
            Some(layout) => {
                let factor = self.factor(x, is_active, &layout, pinned)?;
                let Some(factor) = factor.filter(|factor| factor.null.is_some() || !factor.flat.is_empty()) else {
                    direction.values.fill(0.0);
                    return Ok(());
                };
                direction.values = self.remainder(x, &factor, pinned, start.clone())?.direction;
                (factor.units, FACTORED_ERROR)
            }
            None => (self.project_by_iteration(x, is_active, pinned, direction)?, ITERATED_ERROR),
        };
        let least = error * start.iter().zip(&units).map(|(entry, unit)| (entry * unit).abs()).fold(0.0, f64::max);
        let entries = direction.values.iter_mut().zip(&units);
        entries
            .filter(|(entry, unit)| **unit > 0.0 && entry.abs() * **unit <= least)
            .for_each(|(entry, _)| *entry = 0.0);
        Ok(())
    }

    /// Minimises the pinned rows' squared moves by conjugate gradients. Returns the sizes of their columns.
    fn project_by_iteration(
        &mut self,
        x: &[f64],
        is_active: &[bool],
        pinned: &Weighting,
        direction: &mut Direction,
    ) -> Result<Vec<f64>, UserError> {
        let (size, shift) = (self.profile.block_size(), direction.shift.clone());
        let request = Request::Hessian { shape: Shape::Diagonal, shift: (&shift).into(), weighting: pinned.clone() };
        let blocks = self.ask(x, &request)?.0;
        let squares = blocks.chunks_exact(Shape::Diagonal.block_len(size)).flat_map(|block| &block[..size]);
        let units: Vec<f64> =
            squares.zip(is_active).map(|(square, &is)| if is { square.sqrt() } else { 0.0 }).collect();
        let mut multiply = |values: &[f64]| {
            let direction = Direction { values: values.to_vec(), shift: shift.clone() };
            self.work.nhev += 1;
            self.ask(x, &Request::Combination { direction, low: None, weighting: pinned.clone() })
                .map(|answer| answer.0)
        };
        let mut slope = multiply(&direction.values)?;
        let (mut step, mut steepest) = (vec![0.0; units.len()], vec![0.0; units.len()]);
        let (mut first, mut last) = (None, f64::INFINITY);
        for _ in 0..MOST_STEPS {
            combine(&mut steepest, &slope, &units, |slope, unit| if unit > 0.0 { slope / unit / unit } else { 0.0 });
            let square = dot(&slope, &steepest);
            if square.is_nan() || square <= STILL * STILL * *first.get_or_insert(square) {
                break;
            }
            step.iter_mut().zip(&steepest).for_each(|(step, steepest)| *step = square / last * *step - steepest);
            let product = multiply(&step)?;
            let length = square / dot(&step, &product);
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            add_scaled(&mut direction.values, length, &step);
            add_scaled(&mut slope, length, &product);
            last = square;
        }
        Ok(units)
    }
}
