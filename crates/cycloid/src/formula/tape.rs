//! A formula as a list of operations, and reverse differentiation of it.
//!
//! The sweep is generic over the scalar. Over `f64` it gives ∇f(x). Over x + εv it gives ∇f(x + εv), whose
//! derivatives in ε are ∇²f(x)v and ∇³f(x)\[v, v\].

use std::ops::{Add, Div, Mul, Neg, Sub};

use num_dual::{Dual2_64, Dual64};

use super::function::{self, Function};

/// A number that may carry derivatives along one direction.
pub trait Scalar:
    Copy
    + From<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    fn real(self) -> f64;

    /// g(self), given g, g′ and g″ at the real part.
    fn chain(self, g: [f64; 3]) -> Self;
}

impl Scalar for f64 {
    fn real(self) -> f64 {
        self
    }

    fn chain(self, g: [f64; 3]) -> Self {
        g[0]
    }
}

impl Scalar for Dual64 {
    fn real(self) -> f64 {
        self.re
    }

    fn chain(self, g: [f64; 3]) -> Self {
        Self::new(g[0], g[1] * self.eps)
    }
}

impl Scalar for Dual2_64 {
    fn real(self) -> f64 {
        self.re
    }

    fn chain(self, g: [f64; 3]) -> Self {
        Self::new(g[0], g[1] * self.v1, g[1] * self.v2 + g[2] * self.v1 * self.v1)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Constant(f64),
    Add,
    Subtract,
    Multiply,
    Divide,
    Negate,
    /// The first argument to a constant power, which may then be negative or zero.
    PowerOf(f64),
    Power,
    Min,
    Max,
    /// Apart from the other functions, since it has a kernel for many rows at once.
    Exp,
    Call(Function),
}

impl Operation {
    /// The value at (a, b), and its partial derivatives.
    #[inline(always)]
    pub fn apply<S: Scalar>(self, a: S, b: S) -> (S, [S; 2]) {
        let (zero, one) = (S::from(0.0), S::from(1.0));
        let unary = |[g, g1, g2, g3]: [f64; 4]| (a.chain([g, g1, g2]), [a.chain([g1, g2, g3]), zero]);
        // An undefined argument makes the result undefined, unlike in `f64::min`.
        let choose = |first: bool| if first || a.real().is_nan() { (a, [one, zero]) } else { (b, [zero, one]) };
        match self {
            Self::Constant(value) => (S::from(value), [zero, zero]),
            Self::Add => (a + b, [one, one]),
            Self::Subtract => (a - b, [one, -one]),
            Self::Multiply => (a * b, [b, a]),
            Self::Divide => (a / b, [one / b, -(a / b) / b]),
            Self::Negate => (-a, [-one, zero]),
            Self::PowerOf(p) => unary(function::power(a.real(), p)),
            Self::Power if a.real() == 0.0 => unary(function::power(0.0, b.real())),
            Self::Power => {
                let (log, _) = unary(function::log(a.real()));
                let value = (log * b).chain([a.real().powf(b.real()); 3]);
                (value, [value * b / a, value * log])
            }
            Self::Min => choose(a.real() <= b.real()),
            Self::Max => choose(a.real() >= b.real()),
            Self::Exp => unary([a.real().exp(); 4]),
            Self::Call(function) => unary(function(a.real())),
        }
    }
}

/// Where a value is kept.
#[derive(Clone, Copy, Debug)]
pub enum Slot {
    Variable(usize),
    Step(usize),
}

/// Operations in an order of evaluation. Each step is used once, so the steps form a tree over the variables.
#[derive(Clone, Debug)]
pub struct Tape {
    variables: usize,
    /// Arguments index the variables followed by the steps.
    steps: Vec<(Operation, [Option<usize>; 2])>,
    result: usize,
}

impl Tape {
    pub fn new(variables: usize, steps: &[(Operation, [Option<Slot>; 2])], result: Slot) -> Self {
        let index = |slot| match slot {
            Slot::Variable(i) => i,
            Slot::Step(i) => variables + i,
        };
        let steps = steps.iter().map(|(operation, arguments)| (*operation, arguments.map(|slot| slot.map(index))));
        Self { variables, steps: steps.collect(), result: index(result) }
    }

    pub fn steps(&self) -> &[(Operation, [Option<usize>; 2])] {
        &self.steps
    }

    pub fn result(&self) -> usize {
        self.result
    }

    /// For each variable, whether it appears.
    pub fn used(&self) -> Vec<bool> {
        let mut used = vec![false; self.variables];
        let arguments = self.steps.iter().flat_map(|(_, arguments)| arguments.iter().flatten());
        arguments.chain([&self.result]).filter(|&&i| i < self.variables).for_each(|&i| used[i] = true);
        used
    }

    /// The degree in some variables as it is written, with no terms cancelled; infinite if it is no polynomial in them.
    pub fn degree(&self, counted: impl Iterator<Item = usize>) -> f64 {
        let mut degrees = vec![0.0_f64; self.variables];
        counted.for_each(|variable| degrees[variable] = 1.0);
        for (operation, arguments) in &self.steps {
            let [a, b] = arguments.map(|argument| argument.map_or(0.0, |i| degrees[i]));
            degrees.push(match *operation {
                Operation::Constant(_) | Operation::Add | Operation::Subtract | Operation::Negate => a.max(b),
                Operation::Multiply => a + b,
                Operation::Divide if b == 0.0 => a,
                Operation::PowerOf(p) if p > 0.0 && p.fract() == 0.0 => a * p,
                _ if a.max(b) == 0.0 => 0.0,
                _ => f64::INFINITY,
            });
        }
        degrees[self.result]
    }
}

/// The scratch of an evaluation, which grows on first use.
#[derive(Clone, Debug)]
pub struct Sweep<S> {
    values: Vec<S>,
    partials: Vec<[S; 2]>,
    adjoints: Vec<S>,
    /// False in the branches that `min` and `max` passed over, whose slopes may be infinite.
    live: Vec<bool>,
}

impl<S> Default for Sweep<S> {
    fn default() -> Self {
        Self { values: Vec::new(), partials: Vec::new(), adjoints: Vec::new(), live: Vec::new() }
    }
}

impl<S: Scalar> Sweep<S> {
    /// The value at the point whose coordinates are `x(i)`.
    pub fn forward(&mut self, tape: &Tape, x: impl Fn(usize) -> S) -> S {
        self.values.clear();
        self.values.extend((0..tape.variables).map(x));
        self.run(tape)
    }

    fn run(&mut self, tape: &Tape) -> S {
        self.partials.clear();
        for (operation, arguments) in &tape.steps {
            let argument = |k: usize| arguments[k].map_or(S::from(0.0), |i| self.values[i]);
            let (value, partials) = operation.apply(argument(0), argument(1));
            self.values.push(value);
            self.partials.push(partials);
        }
        self.values[tape.result]
    }

    /// The gradient at the point of the last [`forward`](Self::forward).
    pub fn reverse(&mut self, tape: &Tape) -> &[S] {
        self.adjoints.clear();
        self.adjoints.resize(self.values.len(), S::from(0.0));
        self.live.clear();
        self.live.resize(self.values.len(), false);
        (self.adjoints[tape.result], self.live[tape.result]) = (S::from(1.0), true);
        for (step, ((operation, arguments), partials)) in tape.steps.iter().zip(&self.partials).enumerate().rev() {
            let at = tape.variables + step;
            let is_choice = matches!(operation, Operation::Min | Operation::Max);
            for (&argument, &partial) in arguments.iter().zip(partials) {
                if let Some(i) = argument.filter(|_| self.live[at] && !(is_choice && partial.real() == 0.0)) {
                    self.adjoints[i] = self.adjoints[i] + self.adjoints[at] * partial;
                    self.live[i] = true;
                }
            }
        }
        &self.adjoints[..tape.variables]
    }
}
