//! The one text form, `name:key=value,key=value`, in which a nested form goes in brackets.

use std::str::FromStr;

use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};

use crate::error::require;
use crate::{Error, Reason};

/// One row of the table that lists the spellings of a word, for parsing and for help.
pub struct Entry<Build> {
    /// The name before the colon.
    pub name: &'static str,
    /// The keys that may follow it.
    pub keys: &'static [&'static str],
    /// What makes the object.
    pub build: Build,
}

/// The keys that were given, each of them known to the entry.
pub struct Spec<'t> {
    name: &'static str,
    values: Vec<(&'static str, &'t str)>,
}

/// Finds `text` in the table of a word such as "method". Letter case and spaces do not matter.
pub fn lookup<'t, 'e, B>(word: &str, table: &'e [Entry<B>], text: &'t str) -> Result<(&'e B, Spec<'t>), Error> {
    let (name, rest) = text.split_once(':').unwrap_or((text, ""));
    let entry = table
        .iter()
        .find(|entry| entry.name.eq_ignore_ascii_case(name.trim()))
        .ok_or_else(|| Error::unknown(word, name.trim(), names(table)))?;
    let mut spec = Spec { name: entry.name, values: Vec::new() };
    for pair in split_outside_brackets(rest)?.into_iter().filter(|pair| !pair.trim().is_empty()) {
        let (given, value) = pair.split_once('=').map_or((pair.trim(), ""), |(key, value)| (key.trim(), value.trim()));
        let key = *entry.keys.iter().find(|key| key.eq_ignore_ascii_case(given)).ok_or_else(|| {
            let valid = if entry.keys.is_empty() { "none".into() } else { entry.keys.join(", ") };
            let message = format!("unknown key '{given}' for the {word} {}; its keys are: {valid}", entry.name);
            Error::UnknownName { kind: "key".into(), name: given.into(), choices: entry.keys.to_vec(), message }
        })?;
        require!(!value.is_empty(), "{}: {key} has no value; write {key}=VALUE", entry.name);
        require!(spec.text(key).is_none(), "{}: {key} is given twice", entry.name);
        spec.values.push((key, value.strip_prefix('[').and_then(|value| value.strip_suffix(']')).unwrap_or(value)));
    }
    Ok((&entry.build, spec))
}

/// The names in a table.
pub fn names<B>(table: &[Entry<B>]) -> Vec<&'static str> {
    table.iter().map(|entry| entry.name).collect()
}

fn split_outside_brackets(text: &str) -> Result<Vec<&str>, Error> {
    let mut depth = 0_isize;
    let mut balanced = true;
    let parts = text.split(|c| {
        depth += isize::from(matches!(c, '[' | '(')) - isize::from(matches!(c, ']' | ')'));
        balanced &= depth >= 0;
        c == ',' && depth == 0
    });
    let parts = parts.collect();
    require!(balanced && depth == 0, "the brackets in '{text}' do not match");
    Ok(parts)
}

impl<'t> Spec<'t> {
    /// The value as written, without its brackets.
    pub fn text(&self, key: &str) -> Option<&'t str> {
        self.values.iter().find(|(name, _)| *name == key).map(|(_, value)| *value)
    }

    /// A finite number.
    pub fn number(&self, key: &str) -> Result<Option<f64>, Error> {
        self.parsed(key, "a finite number", |text| text.parse().ok().filter(|value: &f64| value.is_finite()))
    }

    /// A finite number above zero.
    pub fn positive(&self, key: &str) -> Result<Option<f64>, Error> {
        self.parsed(key, "a positive number", |text| text.parse().ok().filter(|v: &f64| v.is_finite() && *v > 0.0))
    }

    /// A whole number.
    pub fn integer(&self, key: &str) -> Result<Option<usize>, Error> {
        self.parsed(key, "a whole number", |text| text.strip_suffix(".0").unwrap_or(text).parse().ok())
    }

    /// `true` or `false`.
    pub fn flag(&self, key: &str) -> Result<Option<bool>, Error> {
        self.parsed(key, "true or false", |text| text.to_ascii_lowercase().parse().ok())
    }

    fn parsed<T>(&self, key: &str, kind: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Error> {
        let refuse = |text| Error::Input(format!("{}: {key} must be {kind}, not '{text}'", self.name));
        self.text(key).map(|text| parse(text).ok_or_else(|| refuse(text))).transpose()
    }
}

impl FromStr for Reason {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::deserialize(StrDeserializer::<value::Error>::new(name))
            .map_err(|cause| Error::Input(format!("the reason cannot be read: {cause}")))
    }
}
