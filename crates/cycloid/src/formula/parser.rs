//! From tokens to a tape, by precedence climbing (Pratt, 1973). Constant parts are computed on the way.

use std::collections::HashMap;
use std::f64::consts::{E, PI};

use super::function;
use super::tape::{Operation, Slot, Tape};
use super::token::{Token, fault, name_length, tokens};
use crate::Error;
use crate::error::require;

/// More than a command line holds, and read in milliseconds.
const MOST_BYTES: usize = 1_000_000;
/// The parser recurses; this depth fits the smallest usual stack many times over.
const MOST_NESTING: usize = 200;
/// How many variables an error lists.
const LISTED: usize = 8;

pub const BINARY: [&str; 3] = ["min", "max", "pow"];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Any,
    Sum,
    Product,
    Power,
}

#[derive(Clone, Copy)]
enum Term {
    Constant(f64),
    Stored(Slot),
}

struct Parser<'t> {
    text: &'t str,
    tokens: Vec<(usize, Token<'t>)>,
    next: usize,
    depth: usize,
    variables: Vec<String>,
    positions: HashMap<String, usize>,
    /// Whether an unknown name is a new variable.
    is_open: bool,
    steps: Vec<(Operation, [Option<Slot>; 2])>,
}

/// The tape and its variables: those given, or else the names that appear.
pub fn parse(text: &str, variables: Option<Vec<String>>) -> Result<(Tape, Vec<String>), Error> {
    require!(text.len() <= MOST_BYTES, "the formula has {} bytes, and the limit is {MOST_BYTES}", text.len());
    require!(!text.trim().is_empty(), "the formula is empty");
    let (is_open, variables) = (variables.is_none(), variables.unwrap_or_default());
    let mut positions = HashMap::new();
    for (i, name) in variables.iter().enumerate() {
        let is_name = !name.is_empty() && name_length(name) == name.len();
        require!(is_name, "'{name}' cannot name a variable; use a letter followed by letters, digits or _");
        require!(positions.insert(name.clone(), i).is_none(), "the variable {name} is named twice");
    }
    let tokens = tokens(text)?;
    let mut parser = Parser { text, tokens, next: 0, depth: 0, variables, positions, is_open, steps: Vec::new() };
    let whole = parser.expression(Binding::Any)?;
    if parser.peek().1 != Token::End {
        return Err(parser.unexpected());
    }
    let result = parser.store(whole);
    Ok((Tape::new(parser.variables.len(), &parser.steps, result), parser.variables))
}

impl<'t> Parser<'t> {
    fn peek(&self) -> (usize, Token<'t>) {
        self.tokens[self.next]
    }

    fn accept(&mut self, symbol: char) -> bool {
        let found = self.peek().1 == Token::Symbol(symbol);
        self.next += usize::from(found);
        found
    }

    /// The longest expression whose operators bind more tightly than `outer`.
    fn expression(&mut self, outer: Binding) -> Result<Term, Error> {
        if self.depth > MOST_NESTING {
            return Err(fault(self.text, self.peek().0, &format!("it is nested more than {MOST_NESTING} deep")));
        }
        self.depth += 1;
        let mut left = self.operand()?;
        loop {
            let (at, token) = self.peek();
            let (operation, binding, right_binding) = match token {
                Token::Symbol('+') => (Operation::Add, Binding::Sum, Binding::Sum),
                Token::Symbol('-') => (Operation::Subtract, Binding::Sum, Binding::Sum),
                Token::Symbol('*') => (Operation::Multiply, Binding::Product, Binding::Product),
                Token::Symbol('/') => (Operation::Divide, Binding::Product, Binding::Product),
                Token::Symbol('^') => (Operation::Power, Binding::Power, Binding::Product),
                _ => break,
            };
            if binding <= outer {
                break;
            }
            self.next += 1;
            let right = self.expression(right_binding)?;
            left = self.apply(at, operation, left, Some(right))?;
        }
        self.depth -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Term, Error> {
        let (at, token) = self.peek();
        self.next += 1;
        match token {
            Token::Number(value) => Ok(Term::Constant(value)),
            Token::Symbol('+') => self.expression(Binding::Product),
            Token::Symbol('-') => {
                let operand = self.expression(Binding::Product)?;
                self.apply(at, Operation::Negate, operand, None)
            }
            Token::Symbol('(') => {
                let inner = self.expression(Binding::Any)?;
                self.close(at).map(|()| inner)
            }
            Token::Name(name) if self.peek().1 == Token::Symbol('(') => self.call(at, name),
            Token::Name(name) => self.name(at, name),
            Token::Symbol(_) => Err(fault(self.text, at, "a number, a name or ( must come here")),
            Token::End => Err(fault(self.text, at, "it ends where a number, a name or ( must follow")),
        }
    }

    fn close(&mut self, opened: usize) -> Result<(), Error> {
        match self.peek().1 {
            Token::End => Err(fault(self.text, opened, "this ( is never closed")),
            _ if self.accept(')') => Ok(()),
            _ => Err(self.unexpected()),
        }
    }

    /// The error for a token that follows a whole expression.
    fn unexpected(&self) -> Error {
        let (at, token) = self.peek();
        let cause = match token {
            Token::Symbol(')') => "this ) closes nothing",
            Token::Symbol(',') => "a comma only separates a function's arguments; write decimals with a point",
            _ => "an operator is missing; write a product with *, as in 2*x",
        };
        fault(self.text, at, cause)
    }

    fn call(&mut self, at: usize, name: &str) -> Result<Term, Error> {
        let (operation, counts, wanted) = match (function::find(name), name.to_ascii_lowercase().as_str()) {
            (_, "exp") => (Operation::Exp, 1..=1, "one argument"),
            (Some(function), _) => (Operation::Call(function), 1..=1, "one argument"),
            (_, "pow") => (Operation::Power, 2..=2, "two arguments"),
            (_, "min") => (Operation::Min, 2..=usize::MAX, "two or more arguments"),
            (_, "max") => (Operation::Max, 2..=usize::MAX, "two or more arguments"),
            _ => {
                let known = super::functions().join(", ");
                let cause = format!("'{name}' is not a function; write a product with *, or choose one of: {known}");
                return Err(fault(self.text, at, &cause));
            }
        };
        let opened = self.peek().0;
        self.next += 1;
        let mut arguments = vec![self.expression(Binding::Any)?];
        while self.accept(',') {
            arguments.push(self.expression(Binding::Any)?);
        }
        self.close(opened)?;
        if !counts.contains(&arguments.len()) {
            return Err(fault(self.text, at, &format!("{name} takes {wanted}, not {}", arguments.len())));
        }
        match arguments[..] {
            [only] => self.apply(at, operation, only, None),
            _ => arguments[1..].iter().try_fold(arguments[0], |a, &b| self.apply(at, operation, a, Some(b))),
        }
    }

    fn name(&mut self, at: usize, name: &str) -> Result<Term, Error> {
        let position = match (self.positions.get(name), name) {
            (Some(&position), _) => position,
            (_, "pi" | "π") => return Ok(Term::Constant(PI)),
            (_, "e") => return Ok(Term::Constant(E)),
            _ if function::find(name).is_some() || BINARY.contains(&name) => {
                return Err(fault(self.text, at, &format!("{name} is a function; write {name}(...)")));
            }
            _ if self.is_open => {
                self.positions.insert(name.to_owned(), self.variables.len());
                self.variables.push(name.to_owned());
                self.variables.len() - 1
            }
            _ => {
                let listed = self.variables[..self.variables.len().min(LISTED)].join(", ");
                let more = if self.variables.len() > LISTED { ", ..." } else { "" };
                let known = if listed.is_empty() { "none" } else { &listed };
                let cause = format!("'{name}' has no value; the variables are: {known}{more}");
                return Err(fault(self.text, at, &cause));
            }
        };
        Ok(Term::Stored(Slot::Variable(position)))
    }

    fn apply(&mut self, at: usize, operation: Operation, a: Term, b: Option<Term>) -> Result<Term, Error> {
        let constant = |b| match a {
            Term::Constant(a) => Some(operation.apply(a, b).0),
            Term::Stored(_) => None,
        };
        let value = match b {
            None => constant(0.0),
            Some(Term::Constant(b)) => constant(b),
            Some(Term::Stored(_)) => None,
        };
        let (operation, b) = match (value, operation, b) {
            (Some(value), ..) if value.is_finite() => return Ok(Term::Constant(value)),
            (Some(value), ..) => {
                return Err(fault(self.text, at, &format!("this is {value} whatever the variables are")));
            }
            (_, Operation::Divide, Some(Term::Constant(0.0))) => return Err(fault(self.text, at, "this divides by 0")),
            (_, Operation::Power, Some(Term::Constant(p))) => (Operation::PowerOf(p), None),
            _ => (operation, b),
        };
        let arguments = [Some(self.store(a)), b.map(|b| self.store(b))];
        Ok(Term::Stored(self.push(operation, arguments)))
    }

    fn store(&mut self, term: Term) -> Slot {
        match term {
            Term::Constant(value) => self.push(Operation::Constant(value), [None, None]),
            Term::Stored(slot) => slot,
        }
    }

    fn push(&mut self, operation: Operation, arguments: [Option<Slot>; 2]) -> Slot {
        self.steps.push((operation, arguments));
        Slot::Step(self.steps.len() - 1)
    }
}
