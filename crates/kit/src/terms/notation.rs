//! Wilkinson's notation for the terms of a model, as R and formulaic read it.
//!
//! A term is a set of variables. `a + b` joins two lists of terms and `a - b` takes one from the other; `a:b` is every
//! product of a term of each; `a*b` is `a + b + a:b`; `a/b` is `a + a:b`; `a^n` is `a*a*…*a`.

use std::collections::HashSet;

use super::token::{Token, Word, bracketed, call, fault, outermost, source, tokens};
use super::{Expression, Variable};
use crate::error::{Result, require};

/// The most terms that products may make, and the most variables in one.
const MOST_TERMS: usize = 20_000;
const MOST_ORDER: usize = 8;
/// The most terms that are handled on the way, which bounds the time that any formula takes.
const MOST_WORK: usize = 4_000_000;
/// The operators, from the loosest to the tightest.
const OPERATORS: [&[&str]; 5] = [&["+", "-"], &["*", "/"], &["%in%"], &[":"], &["^"]];

/// A formula that has been read, but not yet matched with the columns of a table.
#[derive(Clone, Debug)]
pub struct ModelFormula {
    pub(super) text: String,
    pub(super) response: Option<Variable>,
    /// Every operand of the right side, in order.
    pub(super) variables: Vec<Variable>,
    pub(super) offsets: Vec<Expression>,
    root: Node,
}

#[derive(Clone, Debug)]
enum Node {
    Nothing,
    /// `1` or `0`.
    Intercept(bool),
    /// `.`
    Rest,
    Variable(usize),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Node>, Vec<(&'static str, Node)>),
    Power(Box<Node>, usize),
}

impl ModelFormula {
    /// Reads a formula. The left side may be empty, or absent together with the `~`.
    pub fn parse(text: &str) -> Result<Self> {
        let tokens = tokens(text)?;
        let (left, right) = match outermost(&tokens, &["~"])[..] {
            [] => (&[][..], &tokens[..]),
            [at] => (&tokens[..at], &tokens[at + 1..]),
            [_, second, ..] => return Err(fault(text, tokens[second].bytes.start, "a formula has only one ~")),
        };
        let response = (!left.is_empty()).then(|| response(text, left)).transpose()?;
        let mut formula =
            Self { text: text.into(), response, variables: Vec::new(), offsets: Vec::new(), root: Node::Nothing };
        formula.root = formula.node(text, right, 0, text.trim_end().len())?;
        Ok(formula)
    }

    /// The columns that are to be read as labels.
    pub fn categories(&self) -> impl Iterator<Item = &str> {
        let variables = self.variables.iter().chain(&self.response);
        variables.filter(|variable| matches!(variable, Variable::Category { .. })).map(Variable::name)
    }

    pub fn has_response(&self) -> bool {
        self.response.is_some()
    }

    /// Reads tokens that have no operator looser than those of `level`. `end` is the byte at which they stop.
    fn node(&mut self, text: &str, tokens: &[Token], level: usize, end: usize) -> Result<Node> {
        let Some(operators) = OPERATORS.get(level) else { return self.operand(text, tokens, end) };
        let places = outermost(tokens, operators);
        let Some(&first) = places.first() else { return self.node(text, tokens, level + 1, end) };
        let head = match first {
            0 if level == 0 => Node::Nothing,
            _ => self.node(text, &tokens[..first], level + 1, tokens[first].bytes.start)?,
        };
        if tokens[first].is("^") {
            return power(text, head, &tokens[first..]);
        }
        let (mut rest, mut is_negated) = (Vec::new(), false);
        for (&at, next) in places.iter().zip(places[1..].iter().copied().chain([tokens.len()])) {
            let Word::Symbol(mut operator) = tokens[at].word else { continue };
            // As in `a + -1`.
            if level == 0 {
                is_negated ^= operator == "-";
                if at + 1 == next && next < tokens.len() && tokens[next].is("-") {
                    continue;
                }
                operator = if std::mem::take(&mut is_negated) { "-" } else { "+" };
            }
            let (offsets, end) = (self.offsets.len(), tokens.get(next).map_or(end, |token| token.bytes.start));
            let operand = self.node(text, &tokens[at + 1..next], level + 1, end)?;
            if (operator != "+" && offsets < self.offsets.len()) || (level > 0 && matches!(head, Node::Nothing)) {
                return Err(fault(text, tokens[at].bytes.start, "an offset can only be added"));
            }
            rest.push((operator, operand));
        }
        Ok(Node::Chain(Box::new(head), rest))
    }

    fn operand(&mut self, text: &str, tokens: &[Token], end: usize) -> Result<Node> {
        if let Some(inner) = bracketed(tokens, "(") {
            return self.node(text, inner, 0, tokens[tokens.len() - 1].bytes.start);
        }
        if let Some(("offset", inner)) = call(tokens) {
            let offset = Expression::parse(source(text, inner))?;
            if !self.offsets.contains(&offset) {
                self.offsets.push(offset);
            }
            return Ok(Node::Nothing);
        }
        Ok(match tokens {
            [] => return Err(fault(text, end, "a term is missing here")),
            [Token { word: Word::Number(value @ (0.0 | 1.0)), .. }] => Node::Intercept(*value == 1.0),
            [dot] if dot.is(".") => Node::Rest,
            _ => {
                self.variables.push(Variable::parse(text, tokens)?);
                Node::Variable(self.variables.len() - 1)
            }
        })
    }

    /// The terms, given a number for each of its own variables and those for which `.` stands.
    pub(super) fn terms(&self, own: &[usize], rest: &[usize]) -> Result<Terms> {
        Expansion { own, rest, work: 0 }.terms(&self.root)
    }
}

fn response(text: &str, tokens: &[Token]) -> Result<Variable> {
    if let Some(&at) = outermost(tokens, &OPERATORS.concat()).first() {
        return Err(fault(text, tokens[at].bytes.start, "the left side is one column; put arithmetic in I()"));
    }
    let variable = match bracketed(tokens, "(") {
        Some(_) => {
            let name = source(text, tokens);
            Variable::Computed { name: name.into(), expression: Expression::parse(name)?, shape: None }
        }
        None => Variable::parse(text, tokens)?,
    };
    if matches!(variable, Variable::Computed { shape: Some(_), .. }) {
        return Err(fault(text, tokens[0].bytes.start, "this function cannot be on the left side"));
    }
    Ok(variable)
}

/// `tokens` are the `^` and what follows it.
fn power(text: &str, base: Node, tokens: &[Token]) -> Result<Node> {
    let cause = match (&base, tokens) {
        // R would silently take x^2 for x.
        (Node::Variable(_), _) => "here ^ would cross a variable with itself; write a power as I(x^2)",
        (_, [_, Token { word: Word::Number(order), .. }]) if order.fract() == 0.0 && *order >= 1.0 => {
            return Ok(Node::Power(Box::new(base), (*order as usize).min(MOST_ORDER + 1)));
        }
        _ => "^ needs a whole number, as in (a + b + c)^2",
    };
    Err(fault(text, tokens[0].bytes.start, cause))
}

/// Distinct terms in order of appearance. The intercept is the term without variables.
#[derive(Clone, Default)]
pub(super) struct Terms {
    pub list: Vec<Vec<usize>>,
    sorted: HashSet<Vec<usize>>,
    /// What the formula last said of the intercept.
    pub intercept: Option<bool>,
}

pub(super) fn sorted(term: &[usize]) -> Vec<usize> {
    let mut term = term.to_vec();
    term.sort_unstable();
    term
}

impl Terms {
    fn of(terms: impl IntoIterator<Item = Vec<usize>>) -> Self {
        let mut all = Self::default();
        all.extend(terms);
        all
    }

    fn extend(&mut self, terms: impl IntoIterator<Item = Vec<usize>>) {
        self.list.extend(terms.into_iter().filter(|term| self.sorted.insert(sorted(term))));
    }
}

struct Expansion<'v> {
    own: &'v [usize],
    rest: &'v [usize],
    work: usize,
}

impl Expansion<'_> {
    fn spend(&mut self, terms: usize) -> Result<()> {
        self.work = self.work.saturating_add(terms);
        require!(self.work <= MOST_WORK, "the formula is past the limit of {MOST_TERMS} terms");
        Ok(())
    }

    fn terms(&mut self, node: &Node) -> Result<Terms> {
        let terms = match node {
            Node::Nothing => Terms::default(),
            &Node::Intercept(is_present) => {
                Terms { intercept: Some(is_present), ..Terms::of(is_present.then(Vec::new)) }
            }
            Node::Rest => Terms::of(self.rest.iter().map(|&variable| vec![variable])),
            &Node::Variable(at) => Terms::of([vec![self.own[at]]]),
            Node::Power(base, order) => {
                let base = self.terms(base)?;
                (1..*order).try_fold(base.clone(), |terms, _| self.apply(terms, "*", &base))?
            }
            Node::Chain(head, rest) => rest.iter().try_fold(self.terms(head)?, |terms, (operator, node)| {
                let operand = self.terms(node)?;
                self.apply(terms, operator, &operand)
            })?,
        };
        self.spend(terms.list.len())?;
        Ok(terms)
    }

    fn apply(&mut self, mut left: Terms, operator: &str, right: &Terms) -> Result<Terms> {
        left.intercept = match operator {
            "+" => right.intercept.or(left.intercept),
            "-" => right.intercept.map(|is_present| !is_present).or(left.intercept),
            _ => left.intercept.or(right.intercept).filter(|is_present| !is_present),
        };
        match operator {
            "+" => left.extend(right.list.iter().cloned()),
            "-" => {
                self.spend(left.list.len())?;
                let kept = left.list.into_iter().filter(|term| !right.sorted.contains(&sorted(term)));
                left = Terms { intercept: left.intercept, ..Terms::of(kept) };
            }
            "*" => {
                let products = self.products(&left.list, &right.list)?;
                left.extend(right.list.iter().cloned().chain(products));
            }
            "/" => {
                let mut seen = HashSet::new();
                let all = left.list.iter().flatten().copied().filter(|&variable| seen.insert(variable)).collect();
                let products = self.products(&[all], &right.list)?;
                left.extend(products);
            }
            _ => left = Terms { intercept: left.intercept, ..Terms::of(self.products(&left.list, &right.list)?) },
        }
        require!(
            matches!(operator, "+" | "-") || left.list.len() <= MOST_TERMS,
            "the formula is past the limit of {MOST_TERMS} terms"
        );
        Ok(left)
    }

    fn products(&mut self, left: &[Vec<usize>], right: &[Vec<usize>]) -> Result<Vec<Vec<usize>>> {
        self.spend(left.len().saturating_mul(right.len()))?;
        let product = |a: &Vec<usize>, b: &Vec<usize>| {
            let term: Vec<usize> = a.iter().chain(b.iter().filter(|variable| !a.contains(variable))).copied().collect();
            require!(term.len() <= MOST_ORDER, "a term of the formula is past the limit of {MOST_ORDER} variables");
            Ok(term)
        };
        left.iter().flat_map(|a| right.iter().map(move |b| product(a, b))).collect()
    }
}
