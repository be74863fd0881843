//! The two ways in which work ends early: an [`Error`] has no answer, a [`Halt`] keeps the best point.

use crate::Reason;

/// An error raised by the user's own code. It reaches the caller unchanged, inside [`Error::User`].
pub type UserError = Box<dyn std::error::Error + Send + Sync>;

/// Why there is no solution to return. Failing to converge is not an error but a [`Reason`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input cannot be used, for a cause that has no variant of its own. The text says what was found, where, and
    /// what to do. [`is_input`](Self::is_input) also covers the next four.
    #[error("{0}")]
    Input(String),
    /// A name in a text form, or one of its keys, is not known.
    #[error("{message}")]
    #[non_exhaustive]
    UnknownName {
        /// What was to be named, such as `method`, `geometry` or `key`.
        kind: String,
        /// The name that was given.
        name: String,
        /// The names that are known.
        choices: Vec<&'static str>,
        /// All of it in words.
        message: String,
    },
    /// An input has more or fewer entries than the rest of the problem calls for.
    #[error("{message}")]
    #[non_exhaustive]
    WrongLength {
        /// How many it has.
        found: usize,
        /// How many it should have.
        expected: usize,
        /// Which input it is, in words.
        message: String,
    },
    /// The data or the start has a NaN or an infinity.
    #[error("{message}")]
    #[non_exhaustive]
    NotFinite {
        /// The row of a matrix or the index in a vector, from 0.
        row: usize,
        /// The column, if the input is a matrix.
        column: Option<usize>,
        /// What is there.
        value: f64,
        /// Which input it is, in words.
        message: String,
    },
    /// The start is outside the domain, or on a boundary from which the geometry cannot move.
    #[error("{message}")]
    #[non_exhaustive]
    OutsideDomain {
        /// The entry at fault, if it is a single one.
        entry: Option<usize>,
        /// The cause in words.
        message: String,
    },
    /// A checkpoint could not be read or written.
    #[error("{0}")]
    Checkpoint(String),
    /// The user's objective, geometry, schedule or callback failed.
    #[error(transparent)]
    User(#[from] UserError),
}

impl Error {
    /// Whether the input was refused, for any cause.
    pub fn is_input(&self) -> bool {
        !matches!(self, Self::Checkpoint(_) | Self::User(_))
    }

    pub(crate) fn unknown(kind: &str, name: &str, choices: Vec<&'static str>) -> Self {
        let message = format!("unknown {kind} '{name}'; choose one of: {}", choices.join(", "));
        Self::UnknownName { kind: kind.into(), name: name.into(), choices, message }
    }

    /// An entry that cannot be used, whether or not it is finite.
    pub(crate) fn entry(row: usize, column: Option<usize>, value: f64, message: String) -> Self {
        if value.is_finite() { Self::Input(message) } else { Self::NotFinite { row, column, value, message } }
    }

    pub(crate) fn outside(message: String) -> Self {
        Self::OutsideDomain { entry: None, message }
    }
}

/// Returned by the user's own code as its [`UserError`], this ends the run like the interruption hook, with its best point.
#[derive(Debug, thiserror::Error)]
#[error("interrupted; x is the best point so far")]
pub struct Interrupted;

/// The engine's own error, on its way through [`Objective::eval`](crate::Objective::eval).
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Refusal(Error);

/// What ends a run from inside a step, so that `?` leaves any line search.
#[derive(Debug)]
#[non_exhaustive]
pub enum Halt {
    /// The run ends with this reason and message, and returns its best point.
    Ended(Reason, String),
    /// The run ends without a solution.
    Failed(Error),
}

impl Halt {
    /// The method can make no more progress.
    pub fn stalled(cause: impl Into<String>) -> Self {
        Self::Ended(Reason::Stalled, cause.into())
    }

    /// The iterates have left the region where the method is stable or defined.
    pub fn diverged(cause: impl Into<String>) -> Self {
        Self::Ended(Reason::Diverged, cause.into())
    }

    /// For work outside a run, which has no best point to return.
    pub(crate) fn into_error(self) -> Error {
        match self {
            Self::Failed(error) => error,
            Self::Ended(Reason::Interrupted, _) => Error::User(Interrupted.into()),
            Self::Ended(_, message) => Error::Input(message),
        }
    }

    /// For an objective of the engine's own. The run recovers the halt from it.
    pub(crate) fn into_user_error(self) -> UserError {
        match self.into_error() {
            Error::User(error) => error,
            error => Box::new(Refusal(error)),
        }
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error {
            Error::User(error) => error.into(),
            error => Self::Failed(error),
        }
    }
}

impl From<UserError> for Halt {
    fn from(error: UserError) -> Self {
        if error.is::<Interrupted>() {
            Self::Ended(Reason::Interrupted, error.to_string())
        } else {
            Self::Failed(error.downcast::<Refusal>().map_or_else(Error::User, |refusal| refusal.0))
        }
    }
}

/// Returns [`Error::Input`] with a formatted message unless the condition holds. NaN fails any comparison.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Input(format!($($message)+)).into());
        }
    };
}
pub(crate) use require;

/// Returns [`Error::WrongLength`] with a formatted message unless the two lengths agree.
macro_rules! require_length {
    ($found:expr, $expected:expr, $($message:tt)+) => {
        let (found, expected): (usize, usize) = ($found, $expected);
        if found != expected {
            return Err($crate::Error::WrongLength { found, expected, message: format!($($message)+) }.into());
        }
    };
}
pub(crate) use require_length;
