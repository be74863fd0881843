//! The one error of the interfaces: a sentence that says what was found, where, and what to do.

use std::fmt::Display;
use std::path::Path;

/// Bad input, bad usage or a failed write. The command prints it and exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn reading(path: &Path, cause: impl Display) -> Self {
        Self(format!("cannot read {}: {cause}", path.display()))
    }

    pub fn writing(path: &Path, cause: impl Display) -> Self {
        Self(format!("cannot write {}: {cause}", path.display()))
    }
}

impl From<cycloid::Error> for Error {
    fn from(error: cycloid::Error) -> Self {
        Self(error.to_string())
    }
}

/// Returns an [`Error`] with a formatted message.
#[macro_export]
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::error::Error(format!($($message)+)))
    };
}
pub use crate::refuse;

/// Returns an [`Error`] with a formatted message unless the condition holds. NaN fails any comparison.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::error::refuse!($($message)+);
        }
    }};
}
pub use crate::require;

/// The user's text in quotes, shortened and with control characters spelled out, fit for a message.
pub fn quoted(text: &str) -> String {
    const MOST_CHARACTERS: usize = 60;
    let shown: String = text.chars().take(MOST_CHARACTERS).collect();
    format!("'{}{}'", printable(&shown), if shown.len() < text.len() { "…" } else { "" })
}

/// Text that cannot move the cursor or colour a terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// The first few of some names, quoted, and a count of the rest.
pub fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const MOST_NAMES: usize = 12;
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(MOST_NAMES).map(|name| quoted(name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}
