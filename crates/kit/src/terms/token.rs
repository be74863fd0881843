//! The words of a model formula, and errors that point at one.

use std::ops::Range;

use crate::error::{Error, Result, printable, require};

/// The longest formula, in bytes, and its deepest brackets.
const MOST_BYTES: usize = 100_000;
const MOST_DEPTH: usize = 50;
/// How many characters are shown on each side of a fault.
const CONTEXT: usize = 36;

/// Each spelling with the symbol that it stands for, the longer ones first.
const SYMBOLS: [(&str, &str); 33] = [
    ("%in%", "%in%"),
    ("**", "^"),
    ("==", "=="),
    ("!=", "!="),
    ("<=", "<="),
    (">=", ">="),
    ("~", "~"),
    ("+", "+"),
    ("-", "-"),
    ("*", "*"),
    ("/", "/"),
    (":", ":"),
    ("^", "^"),
    ("(", "("),
    (")", ")"),
    ("[", "["),
    ("]", "]"),
    ("{", "{"),
    ("}", "}"),
    (",", ","),
    ("=", "="),
    ("<", "<"),
    (">", ">"),
    (".", "."),
    // What a word processor or a PDF file makes of them.
    ("−", "-"),
    ("–", "-"),
    ("×", "*"),
    ("∗", "*"),
    ("∼", "~"),
    ("˜", "~"),
    ("～", "~"),
    ("≤", "<="),
    ("≥", ">="),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Word<'t> {
    Name(&'t str),
    /// A name in backticks, or in patsy's `Q("…")`.
    Column(&'t str),
    Text(&'t str),
    Number(f64),
    Symbol(&'static str),
}

#[derive(Clone, Debug)]
pub(super) struct Token<'t> {
    pub word: Word<'t>,
    pub bytes: Range<usize>,
}

impl Token<'_> {
    pub(super) fn is(&self, symbol: &str) -> bool {
        matches!(self.word, Word::Symbol(own) if own == symbol)
    }
}

/// The tokens of a text whose brackets pair up.
pub(super) fn tokens(text: &str) -> Result<Vec<Token<'_>>> {
    require!(text.len() <= MOST_BYTES, "the formula is past the limit of {MOST_BYTES} bytes");
    let (mut tokens, mut at) = (Vec::<Token>::new(), 0);
    while let Some(first) = text[at..].chars().next() {
        if first.is_whitespace() || matches!(first, '\u{200b}' | '\u{feff}') {
            at += first.len_utf8();
            continue;
        }
        let (length, word) = word(&text[at..], first).map_err(|cause| fault(text, at, &cause))?;
        tokens.push(Token { word, bytes: at..at + length });
        at += length;
        if let [.., call, open, name, close] = &tokens[..]
            && let (Word::Name("Q"), Word::Text(name)) = (call.word, name.word)
            && open.is("(")
            && close.is(")")
        {
            let column = Token { word: Word::Column(name), bytes: call.bytes.start..at };
            tokens.truncate(tokens.len() - 4);
            tokens.push(column);
        }
    }
    check_brackets(text, &tokens)?;
    Ok(tokens)
}

fn word(rest: &str, first: char) -> Result<(usize, Word<'_>), String> {
    let after_point = rest.strip_prefix('.').unwrap_or(rest);
    if after_point.starts_with(|c: char| c.is_ascii_digit()) {
        let (value, length) = fast_float2::parse_partial::<f64, _>(rest).map_err(|_| "this is not a number")?;
        if !value.is_finite() || rest[length..].starts_with(|c: char| c.is_alphabetic() || c == '_') {
            return Err("this is not a number; put a name that begins with a digit in backticks".into());
        }
        return Ok((length, Word::Number(value)));
    }
    if after_point.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        let is_accent = |c| ('\u{300}'..'\u{370}').contains(&c);
        let length = rest.find(|c: char| !(c.is_alphanumeric() || "._".contains(c) || is_accent(c)));
        let length = length.unwrap_or(rest.len());
        return Ok((length, Word::Name(&rest[..length])));
    }
    if let Some((_, close)) =
        [('`', '`'), ('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')].iter().find(|q| q.0 == first)
    {
        let start = first.len_utf8();
        let inside = &rest[start..start + rest[start..].find(*close).ok_or("this quote is never closed")?];
        let word = if first == '`' { Word::Column(inside) } else { Word::Text(inside) };
        return Ok((start + inside.len() + close.len_utf8(), word));
    }
    match SYMBOLS.iter().find(|(spelling, _)| rest.starts_with(spelling)) {
        Some((spelling, symbol)) => Ok((spelling.len(), Word::Symbol(symbol))),
        None if first == '|' => {
            Err("there are no random effects or instruments; a group's own level is C(group)".into())
        }
        None => Err(format!("{first:?} cannot appear here; put a name that holds it in backticks")),
    }
}

fn check_brackets(text: &str, tokens: &[Token]) -> Result<()> {
    let mut open: Vec<&Token> = Vec::new();
    for token in tokens {
        if nesting(token) > 0 {
            open.push(token);
            if open.len() > MOST_DEPTH {
                return Err(fault(
                    text,
                    token.bytes.start,
                    &format!("brackets are past the limit of {MOST_DEPTH} deep"),
                ));
            }
        } else if nesting(token) < 0 {
            let pairs =
                |left: &Token| [("(", ")"), ("[", "]"), ("{", "}")].iter().any(|p| left.is(p.0) && token.is(p.1));
            if !open.pop().is_some_and(pairs) {
                return Err(fault(text, token.bytes.start, "this bracket closes nothing"));
            }
        }
    }
    open.last().map_or(Ok(()), |token| Err(fault(text, token.bytes.start, "this bracket is never closed")))
}

fn nesting(token: &Token) -> i32 {
    match token.word {
        Word::Symbol("(" | "[" | "{") => 1,
        Word::Symbol(")" | "]" | "}") => -1,
        _ => 0,
    }
}

/// The positions of these symbols outside all brackets.
pub(super) fn outermost(tokens: &[Token], symbols: &[&str]) -> Vec<usize> {
    let mut depth = 0;
    let is_wanted = |&at: &usize| {
        depth += nesting(&tokens[at]);
        depth == 0 && symbols.iter().any(|symbol| tokens[at].is(symbol))
    };
    (0..tokens.len()).filter(is_wanted).collect()
}

/// What lies within a pair of brackets, if the tokens are just that.
pub(super) fn bracketed<'s, 't>(tokens: &'s [Token<'t>], open: &str) -> Option<&'s [Token<'t>]> {
    let is_one_pair = tokens.first()?.is(open) && outermost(tokens, &[")", "]", "}"]) == [tokens.len() - 1];
    is_one_pair.then(|| &tokens[1..tokens.len() - 1])
}

/// The function's name and what lies within its brackets, if the tokens are one call.
pub(super) fn call<'s, 't>(tokens: &'s [Token<'t>]) -> Option<(&'t str, &'s [Token<'t>])> {
    let Word::Name(name) = tokens.first()?.word else { return None };
    Some((name, bracketed(&tokens[1..], "(")?))
}

/// The parts between the commas that are outside all brackets.
pub(super) fn items<'s, 't>(tokens: &'s [Token<'t>]) -> Vec<&'s [Token<'t>]> {
    let mut start = 0;
    let ends = outermost(tokens, &[","]).into_iter().chain([tokens.len()]);
    ends.map(|end| &tokens[std::mem::replace(&mut start, end + 1)..end]).filter(|item| !item.is_empty()).collect()
}

/// The text that the tokens cover.
pub(super) fn source<'t>(text: &'t str, tokens: &[Token]) -> &'t str {
    tokens.first().zip(tokens.last()).map_or("", |(first, last)| &text[first.bytes.start..last.bytes.end])
}

/// The error with that cause, followed by the text around byte `at` and a caret under it.
pub(super) fn fault(text: &str, at: usize, cause: &str) -> Error {
    let plain = |part: String| printable(&part.replace(char::is_whitespace, " "));
    let column = text[..at].chars().count();
    let before = plain(text[..at].chars().skip(column.saturating_sub(CONTEXT)).collect());
    let after = plain(text[at..].chars().take(CONTEXT).collect());
    let indent = " ".repeat(before.chars().count());
    Error(format!("in the formula at character {}: {cause}\n  {before}{after}\n  {indent}^", column + 1))
}
