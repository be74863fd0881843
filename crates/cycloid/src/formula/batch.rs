//! A formula over many rows at once. Each operation runs on a block of rows, so the tape is read once for each block.

use super::tape::{Operation, Tape};
use crate::kernel::{LANES, exp, load, store, vectorized};
use crate::vector::combine;

/// The numbers in one array of scratch, which should stay in the cache, and the range of rows in a block.
const SCRATCH: usize = 1 << 15;
const HEIGHTS: (usize, usize) = (LANES, 256);

/// The values of one variable.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    /// One for each row.
    Column(&'a [f64]),
    /// The same in all rows. Derivatives are taken in these variables, in their order.
    Parameter(f64),
}

pub struct Batch<'t> {
    tape: &'t Tape,
    /// The rows in a block, and so the distance from one slot's numbers to the next's.
    height: usize,
    values: Vec<f64>,
    adjoints: Vec<f64>,
    /// For each slot, whether it depends on a parameter.
    is_active: Vec<bool>,
}

/// A branch that does not count contributes nothing, even if its slope is infinite, as that of √(b·t) is at t = 0.
#[inline(always)]
fn chained(adjoint: f64, partial: f64) -> f64 {
    if adjoint == 0.0 || partial == 0.0 { 0.0 } else { adjoint * partial }
}

impl<'t> Batch<'t> {
    pub(super) fn new(tape: &'t Tape, variables: &[Values]) -> Self {
        let mut is_active: Vec<bool> = variables.iter().map(|values| matches!(values, Values::Parameter(_))).collect();
        for (_, arguments) in tape.steps() {
            is_active.push(arguments.iter().flatten().any(|&slot| is_active[slot]));
        }
        let height = (SCRATCH / is_active.len()).clamp(HEIGHTS.0, HEIGHTS.1);
        let scratch = || vec![0.0; height * is_active.len()];
        Self { tape, height, values: scratch(), adjoints: scratch(), is_active }
    }

    /// The formula in the rows from `first` on.
    pub fn evaluate(&mut self, variables: &[Values], first: usize, out: &mut [f64]) {
        for (block, out) in out.chunks_mut(self.height).enumerate() {
            self.forward(variables, first + block * self.height, out.len());
            out.copy_from_slice(&self.values[self.tape.result() * self.height..][..out.len()]);
        }
    }

    /// The derivative in each parameter, in the rows from `first` on.
    pub fn differentiate(&mut self, variables: &[Values], first: usize, columns: &mut [&mut [f64]]) {
        let rows = columns.first().map_or(0, |column| column.len());
        for start in (0..rows).step_by(self.height) {
            let len = self.height.min(rows - start);
            self.forward(variables, first + start, len);
            self.reverse(variables.len(), len);
            let parameters = (0..variables.len()).filter(|&slot| self.is_active[slot]);
            for (column, slot) in columns.iter_mut().zip(parameters) {
                column[start..][..len].copy_from_slice(&self.adjoints[slot * self.height..][..len]);
            }
        }
    }

    fn forward(&mut self, variables: &[Values], first: usize, len: usize) {
        let height = self.height;
        for (slot, values) in self.values.chunks_exact_mut(height).zip(variables) {
            match values {
                Values::Column(column) => slot[..len].copy_from_slice(&column[first..][..len]),
                Values::Parameter(value) => slot[..len].fill(*value),
            }
        }
        vectorized!(simd => for (step, &(operation, arguments)) in self.tape.steps().iter().enumerate() {
            let (earlier, rest) = self.values.split_at_mut((variables.len() + step) * height);
            let out = &mut rest[..len];
            let Some(left) = arguments[0] else {
                out.fill(operation.apply(0.0, 0.0).0);
                continue;
            };
            let (a, b) = (&earlier[left * height..][..len], &earlier[arguments[1].unwrap_or(left) * height..][..len]);
            match operation {
                Operation::Add => combine(out, a, b, |a, b| a + b),
                Operation::Subtract => combine(out, a, b, |a, b| a - b),
                Operation::Multiply | Operation::PowerOf(2.0) => combine(out, a, b, |a, b| a * b),
                Operation::Divide => combine(out, a, b, |a, b| a / b),
                Operation::Negate => combine(out, a, b, |a, _| -a),
                Operation::Power => combine(out, a, b, f64::powf),
                Operation::Exp => {
                    for at in (0..len).step_by(LANES) {
                        store(exp(load(simd, a, at)), out, at);
                    }
                }
                _ => combine(out, a, b, |a, b| operation.apply(a, b).0),
            }
        });
    }

    fn reverse(&mut self, variables: usize, len: usize) {
        let height = self.height;
        for (adjoints, _) in self.adjoints.chunks_exact_mut(height).zip(&self.is_active).filter(|slot| *slot.1) {
            adjoints[..len].fill(0.0);
        }
        self.adjoints[self.tape.result() * height..][..len].fill(1.0);
        vectorized!(_ => for (step, &(operation, arguments)) in self.tape.steps().iter().enumerate().rev() {
            let (at, Some(left)) = (variables + step, arguments[0]) else { continue };
            let (earlier, rest) = self.adjoints.split_at_mut(at * height);
            let of = |slot: usize| &self.values[slot * height..][..len];
            let (adjoint, value, a, b) = (&rest[..len], of(at), of(left), of(arguments[1].unwrap_or(left)));
            for (side, argument) in arguments.into_iter().enumerate() {
                let Some(slot) = argument.filter(|&slot| self.is_active[slot]) else { continue };
                let out = &mut earlier[slot * height..][..len];
                match (operation, side) {
                    (Operation::Add, _) | (Operation::Subtract, 0) => pull(out, adjoint, a, b, |_, _| 1.0),
                    (Operation::Subtract | Operation::Negate, _) => pull(out, adjoint, a, b, |_, _| -1.0),
                    (Operation::Multiply, 0) => pull(out, adjoint, a, b, |_, b| b),
                    (Operation::Multiply, _) => pull(out, adjoint, a, b, |a, _| a),
                    (Operation::Divide, 0) => pull(out, adjoint, a, b, |_, b| 1.0 / b),
                    (Operation::Divide, _) => pull(out, adjoint, value, b, |value, b| -value / b),
                    (Operation::PowerOf(2.0), _) => pull(out, adjoint, a, b, |a, _| 2.0 * a),
                    (Operation::Exp, _) => pull(out, adjoint, value, b, |value, _| value),
                    _ => pull(out, adjoint, a, b, |a, b| operation.apply(a, b).1[side]),
                }
            }
        });
    }
}

/// out += adjoint · partial(a, b).
#[inline(always)]
fn pull(out: &mut [f64], adjoint: &[f64], a: &[f64], b: &[f64], partial: impl Fn(f64, f64) -> f64) {
    for (((out, &adjoint), &a), &b) in out.iter_mut().zip(adjoint).zip(a).zip(b) {
        *out += chained(adjoint, partial(a, b));
    }
}
