//! The words of a formula, as people type and paste them, and errors that point at one.

use crate::Error;

/// How many characters are shown on each side of a fault.
const CONTEXT: usize = 36;
const SUPERSCRIPTS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'t> {
    Number(f64),
    Name(&'t str),
    /// One of `+ - * / ^ ( ) ,`.
    Symbol(char),
    End,
}

/// The tokens with their byte offsets, the last of them [`Token::End`].
pub fn tokens(text: &str) -> Result<Vec<(usize, Token<'_>)>, Error> {
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let symbol = |symbol| (first.len_utf8(), Token::Symbol(symbol));
        let (length, token) = match first {
            _ if first.is_whitespace() || matches!(first, '\u{200b}' | '\u{feff}') => {
                at += first.len_utf8();
                continue;
            }
            '*' if rest.starts_with("**") => (2, Token::Symbol('^')),
            '+' | '-' | '*' | '/' | '^' | '(' | ')' | ',' => symbol(first),
            '−' | '–' => symbol('-'),
            '×' | '·' | '⋅' => symbol('*'),
            '÷' => symbol('/'),
            _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) => {
                let length = number_length(rest);
                let value = rest[..length].parse().ok().filter(|value: &f64| value.is_finite());
                (length, Token::Number(value.ok_or_else(|| fault(text, at, "this is not a finite number"))?))
            }
            _ if superscript(first).is_some() => {
                tokens.push((at, Token::Symbol('^')));
                let power = rest.chars().map_while(superscript).fold(0.0, |power, digit| 10.0 * power + digit);
                (span(rest, |c| superscript(c).is_some()), Token::Number(power))
            }
            _ if name_length(rest) > 0 => (name_length(rest), Token::Name(&rest[..name_length(rest)])),
            _ => return Err(fault(text, at, &format!("{first:?} cannot appear here{}", advice(first)))),
        };
        tokens.push((at, token));
        at += length;
    }
    tokens.push((text.trim_end().len(), Token::End));
    Ok(tokens)
}

fn span(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

fn superscript(c: char) -> Option<f64> {
    SUPERSCRIPTS.chars().position(|digit| digit == c).map(|digit| digit as f64)
}

fn number_length(text: &str) -> usize {
    let mantissa = span(text, |c| c.is_ascii_digit() || c == '.');
    let exponent = text[mantissa..].strip_prefix(['e', 'E']).map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest));
    match exponent.map(|rest| (rest, span(rest, |c| c.is_ascii_digit()))) {
        Some((rest, digits)) if digits > 0 => text.len() - rest.len() + digits,
        _ => mantissa,
    }
}

/// The length of the name that opens the text, such as `x`, `θ_1` or `x[0]`; 0 if there is none.
pub fn name_length(text: &str) -> usize {
    if !text.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        return 0;
    }
    let word = span(text, |c| (c.is_alphanumeric() || c == '_') && superscript(c).is_none());
    let index = text[word..].strip_prefix('[').map(|rest| (rest, span(rest, |c| c.is_ascii_digit())));
    match index {
        Some((rest, digits)) if digits > 0 && rest[digits..].starts_with(']') => word + digits + 2,
        _ => word,
    }
}

fn advice(stray: char) -> &'static str {
    match stray {
        '[' | ']' | '{' | '}' => "; group with ( and )",
        '|' => "; write abs(x) for an absolute value",
        '=' => "; give only the right-hand side",
        '.' => "; write a function without a prefix, as in exp(x), and operators without a dot",
        '√' => "; write sqrt(x)",
        '<' | '>' => "; a formula has no comparisons, but it has min and max",
        _ => "",
    }
}

/// The error with that cause, followed by the text around byte `at` and a caret under it.
pub fn fault(text: &str, at: usize, cause: &str) -> Error {
    let visible = |c: char| if c.is_whitespace() || c.is_control() { ' ' } else { c };
    let column = text[..at].chars().count();
    let mut before: String = text[..at].chars().skip(column.saturating_sub(CONTEXT)).map(visible).collect();
    if column > CONTEXT {
        before.insert_str(0, "...");
    }
    let after: String = text[at..].chars().take(CONTEXT).map(visible).collect();
    let more = if text[at..].chars().nth(CONTEXT).is_some() { "..." } else { "" };
    let indent = " ".repeat(before.chars().count());
    Error::Input(format!("in the formula at character {}: {cause}\n  {before}{after}{more}\n  {indent}^", column + 1))
}
