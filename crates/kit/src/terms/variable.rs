//! The operands of a model formula: a column, or a call such as `C(zone, base=4)` or `bs(age, df=5)`.

use serde::{Deserialize, Serialize};

use super::Expression;
use super::basis::{Knots, Shape};
use super::token::{Token, Word, bracketed, call, fault, items, source};
use crate::error::{Error, Result};
use crate::rows::Expect;
use crate::table::{as_label, number};

/// The highest degree of a polynomial or a spline, and the most features of a spline.
pub(super) const MOST_DEGREE: usize = 20;
const MOST_DF: usize = 1000;
const CUBIC: usize = 3;

/// What a term multiplies, before any rows have been seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Variable {
    /// Numbers or labels, whichever it holds.
    Column(String),
    Category {
        column: String,
        base: Option<String>,
        /// The levels in their order, if the formula lists them.
        order: Vec<String>,
        /// Whether a word such as NA is a level.
        has_any_labels: bool,
    },
    Computed {
        name: String,
        expression: Expression,
        shape: Option<Shape>,
    },
}

impl Variable {
    pub fn name(&self) -> &str {
        let (Self::Column(name) | Self::Category { column: name, .. } | Self::Computed { name, .. }) = self;
        name
    }

    /// The columns that it reads, and what they must hold.
    pub(crate) fn needs(&self) -> Result<Vec<(&str, Expect<'static>)>> {
        Ok(match self {
            Self::Column(column) => vec![(column, Expect::Either)],
            Self::Category { column, has_any_labels: true, .. } => vec![(column, Expect::AnyLabels)],
            Self::Category { column, .. } => vec![(column, Expect::Labels)],
            Self::Computed { expression, .. } => expression.needs()?,
        })
    }

    pub(super) fn columns(&self) -> Vec<&String> {
        match self {
            Self::Column(column) | Self::Category { column, .. } => vec![column],
            Self::Computed { expression, .. } => expression.columns.values().collect(),
        }
    }

    /// Reads an operand, which is not empty.
    pub(super) fn parse(text: &str, tokens: &[Token]) -> Result<Self> {
        if let Some(column) = column(tokens) {
            return Ok(Self::Column(column.into()));
        }
        let name = source(text, tokens);
        let computed =
            |inner, shape| Ok(Self::Computed { name: name.into(), expression: Expression::parse(inner)?, shape });
        if let Some(inner) = bracketed(tokens, "{") {
            return computed(source(text, inner), None);
        }
        let Some((function, inner)) = call(tokens) else { return Err(misplaced(text, tokens)) };
        let mut call = Call::new(text, &tokens[0], inner);
        let shape = match function {
            "C" | "factor" | "as.factor" | "relevel" => return call.category(),
            "bs" => call.spline()?,
            "ns" => Shape::Natural(call.knots(1)?),
            "poly" => {
                let degree = call.count(&["degree"], MOST_DEGREE)?.unwrap_or(1);
                Shape::Polynomial { degree, is_raw: call.truth(&["raw"])? }
            }
            "center" => Shape::Centred,
            "scale" => Shape::Scaled { lost_degrees: 1 },
            "standardize" => Shape::Scaled { lost_degrees: 0 },
            "cr" | "cc" | "s" | "te" | "rcs" => return Err(call.fault("the splines are bs(x, df=5) and ns(x, df=5)")),
            "cbind" => return Err(call.fault("name the successes alone as the target, and give the trials apart")),
            _ => return computed(name, None),
        };
        computed(source(text, call.finish()?), Some(shape))
    }
}

fn column<'t>(tokens: &[Token<'t>]) -> Option<&'t str> {
    if let [Token { word: Word::Name(name) | Word::Column(name), .. }] = tokens { Some(name) } else { None }
}

/// Why some tokens are no operand.
fn misplaced(text: &str, tokens: &[Token]) -> Error {
    let (at, cause) = match (tokens[0].word, tokens.get(1)) {
        (Word::Number(_), _) => (&tokens[0], "a number is no term; put arithmetic in I(), and a name in backticks"),
        (Word::Text(_), _) => (&tokens[0], "put the name of a column in backticks, not in quotes"),
        (Word::Symbol(_), _) | (_, None) => (&tokens[0], "a column or a function is needed here"),
        (_, Some(next)) if matches!(next.word, Word::Symbol("<" | ">" | "<=" | ">=" | "==" | "!=")) => {
            (next, "put a comparison in I(), as in I(age > 65)")
        }
        (_, Some(next)) => (next, "an operator is missing; join terms with +, and put a name with spaces in backticks"),
    };
    fault(text, at.bytes.start, cause)
}

/// The arguments of a call that have not yet been taken.
struct Call<'s, 't> {
    text: &'t str,
    function: &'s Token<'t>,
    /// The first argument.
    subject: &'s [Token<'t>],
    arguments: Vec<(Option<&'t str>, &'s [Token<'t>])>,
}

impl<'s, 't> Call<'s, 't> {
    fn new(text: &'t str, function: &'s Token<'t>, inner: &'s [Token<'t>]) -> Self {
        let mut items = items(inner).into_iter();
        let subject = items.next().unwrap_or_default();
        Self { text, function, subject, arguments: items.map(keyword).collect() }
    }

    fn fault(&self, cause: &str) -> Error {
        fault(self.text, self.function.bytes.start, cause)
    }

    /// The argument with one of these keywords.
    fn named(&mut self, keywords: &[&str]) -> Option<&'s [Token<'t>]> {
        let at = self.arguments.iter().position(|(keyword, _)| keyword.is_some_and(|own| keywords.contains(&own)))?;
        Some(self.arguments.remove(at).1)
    }

    /// The same, or else the next argument that has no keyword.
    fn named_or_next(&mut self, keywords: &[&str]) -> Option<&'s [Token<'t>]> {
        self.named(keywords).or_else(|| {
            let at = self.arguments.iter().position(|(keyword, _)| keyword.is_none())?;
            Some(self.arguments.remove(at).1)
        })
    }

    /// The first argument, once every other has been understood.
    fn finish(&self) -> Result<&'s [Token<'t>]> {
        match self.arguments.first() {
            Some((Some(keyword), _)) => Err(self.fault(&format!("this function has no argument '{keyword}'"))),
            Some((None, _)) => Err(self.fault("this function has too many arguments; give them by name")),
            None if self.subject.is_empty() => Err(self.fault("this function needs a column")),
            None => Ok(self.subject),
        }
    }

    fn number(&self, tokens: &[Token], keyword: &str) -> Result<f64> {
        signed(tokens).ok_or_else(|| self.fault(&format!("{keyword} must be given in numbers")))
    }

    fn whole(&self, tokens: &[Token], keyword: &str, most: usize) -> Result<usize> {
        let count = signed(tokens).filter(|count| count.fract() == 0.0 && (1.0..=most as f64).contains(count));
        let refusal = || self.fault(&format!("{keyword} must be a whole number from 1 to {most}"));
        count.map(|count| count as usize).ok_or_else(refusal)
    }

    fn count(&mut self, keywords: &[&str], most: usize) -> Result<Option<usize>> {
        self.named_or_next(keywords).map(|tokens| self.whole(tokens, keywords[0], most)).transpose()
    }

    fn numbers(&mut self, keyword: &str) -> Result<Option<Vec<f64>>> {
        let tokens = self.named(&[keyword]);
        tokens.map(|tokens| list(tokens).iter().map(|item| self.number(item, keyword)).collect()).transpose()
    }

    fn truth(&mut self, keywords: &[&str]) -> Result<bool> {
        match self.named(keywords).map(column) {
            None | Some(Some("FALSE" | "False" | "false" | "F")) => Ok(false),
            Some(Some("TRUE" | "True" | "true" | "T")) => Ok(true),
            Some(_) => Err(self.fault(&format!("{} must be TRUE or FALSE", keywords[0]))),
        }
    }

    fn spline(&mut self) -> Result<Shape> {
        let degree = self.named(&["degree"]).map(|tokens| self.whole(tokens, "degree", MOST_DEGREE)).transpose()?;
        let (degree, has_first) = (degree.unwrap_or(CUBIC), self.truth(&["intercept", "include_intercept"])?);
        Ok(Shape::Spline { degree, has_first, knots: self.knots(degree + usize::from(has_first))? })
    }

    /// The knots of a spline that has `least` features when it has no inner knot.
    fn knots(&mut self, least: usize) -> Result<Knots> {
        let (df, given) = (self.count(&["df"], MOST_DF)?, self.numbers("knots")?);
        let mut bound = |keyword| self.named(&[keyword]).map(|tokens| self.number(tokens, keyword)).transpose();
        let (mut lower, mut upper) = (bound("lower_bound")?, bound("upper_bound")?);
        match self.numbers("Boundary.knots")?.as_deref() {
            Some(&[first, last]) => (lower, upper) = (Some(first), Some(last)),
            Some(_) => return Err(self.fault("Boundary.knots must be two numbers")),
            None => {}
        }
        let quantiles = match (df, &given) {
            (Some(df), None) if df >= least => df - least,
            (Some(_), None) => return Err(self.fault(&format!("df must be at least {least}, or the degree lower"))),
            (_, Some(given)) if given.len() > MOST_DF => {
                return Err(self.fault(&format!("the knots are past the limit of {MOST_DF}")));
            }
            (Some(df), Some(given)) if df != least + given.len() => {
                return Err(self.fault("df does not match the knots; give only one of the two"));
            }
            _ => 0,
        };
        Ok(Knots { quantiles, given: given.unwrap_or_default(), lower, upper })
    }

    fn category(&mut self) -> Result<Variable> {
        let order = self.named(&["levels"]).map(list).unwrap_or_default();
        let order = order.iter().map(|item| self.label(item)).collect::<Result<_>>()?;
        let base = match self.named_or_next(&["base", "ref", "reference"]) {
            // As patsy and formulaic spell it.
            Some(tokens) if matches!(column(tokens), Some("Treatment" | "contr.treatment")) => None,
            Some(tokens) => match call(tokens) {
                Some(("Treatment" | "contr.treatment", [])) => None,
                Some(("Treatment" | "contr.treatment", inner)) => Some(self.label(keyword(inner).1)?),
                None if !matches!(column(tokens), Some("Sum" | "Poly" | "Helmert" | "Diff" | "contr.sum")) => {
                    Some(self.label(tokens)?)
                }
                _ => return Err(self.fault("levels are compared with a baseline, as in C(zone, base=4), only")),
            },
            None => None,
        };
        let subject = self.finish()?;
        let subject =
            call(subject).filter(|call| matches!(call.0, "factor" | "as.factor")).map_or(subject, |call| call.1);
        let column = column(subject).ok_or_else(|| self.fault("this function takes the name of a column"))?;
        Ok(Variable::Category { column: column.into(), base, order, has_any_labels: false })
    }

    fn label(&self, tokens: &[Token]) -> Result<String> {
        match (tokens, signed(tokens)) {
            // A code such as 007 keeps its digits.
            ([token], Some(_)) => Ok(self.text[token.bytes.clone()].into()),
            (_, Some(value)) => Ok(number::exact(value)),
            ([Token { word: Word::Text(text) | Word::Name(text) | Word::Column(text), .. }], _) => Ok(as_label(text)),
            _ => Err(self.fault("a level must be a number, or text in quotes")),
        }
    }
}

fn keyword<'s, 't>(argument: &'s [Token<'t>]) -> (Option<&'t str>, &'s [Token<'t>]) {
    match argument {
        [Token { word: Word::Name(keyword), .. }, sign, value @ ..] if sign.is("=") => (Some(keyword), value),
        _ => (None, argument),
    }
}

fn signed(tokens: &[Token]) -> Option<f64> {
    match tokens {
        [Token { word: Word::Number(value), .. }] => Some(*value),
        [sign, Token { word: Word::Number(value), .. }] if sign.is("-") => Some(-value),
        _ => None,
    }
}

/// The items of `c(1, 2)`, `[1, 2]` or `(1, 2)`. Anything else is a list of one.
fn list<'s, 't>(tokens: &'s [Token<'t>]) -> Vec<&'s [Token<'t>]> {
    let of_r = call(tokens).filter(|call| call.0 == "c").map(|call| call.1);
    items(of_r.or(bracketed(tokens, "[")).or(bracketed(tokens, "(")).unwrap_or(tokens))
}
