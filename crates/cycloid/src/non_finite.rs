//! Serde for numbers that may be NaN or infinite, which JSON cannot hold: `#[serde(with = "crate::non_finite")]`.
//!
//! Text formats get the strings `"NaN"`, `"inf"` and `"-inf"`. Binary formats get the number itself.

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<T: Numbers, S: Serializer>(numbers: &T, serializer: S) -> Result<S::Ok, S::Error> {
    numbers.wrapped().serialize(serializer)
}

pub fn deserialize<'de, T: Numbers, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::Wrapped::deserialize(deserializer).map(T::unwrapped)
}

pub struct Number(f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_finite() || !serializer.is_human_readable() {
            serializer.serialize_f64(self.0)
        } else {
            serializer.collect_str(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a number, \"NaN\", \"inf\" or \"-inf\"")]
        enum Written {
            Number(f64),
            Text(String),
        }

        if !deserializer.is_human_readable() {
            return f64::deserialize(deserializer).map(Self);
        }
        match Written::deserialize(deserializer)? {
            Written::Number(number) => Ok(Self(number)),
            Written::Text(text) => text.parse().map(Self).map_err(de::Error::custom),
        }
    }
}

/// A number or a container of numbers, and the same with each `f64` as a [`Number`].
pub trait Numbers {
    type Wrapped: Serialize + DeserializeOwned;

    fn wrapped(&self) -> Self::Wrapped;

    fn unwrapped(wrapped: Self::Wrapped) -> Self;
}

impl Numbers for f64 {
    type Wrapped = Number;

    fn wrapped(&self) -> Number {
        Number(*self)
    }

    fn unwrapped(wrapped: Number) -> Self {
        wrapped.0
    }
}

impl Numbers for (f64, f64) {
    type Wrapped = (Number, Number);

    fn wrapped(&self) -> Self::Wrapped {
        (Number(self.0), Number(self.1))
    }

    fn unwrapped((first, second): Self::Wrapped) -> Self {
        (first.0, second.0)
    }
}

impl Numbers for [f64; 3] {
    type Wrapped = [Number; 3];

    fn wrapped(&self) -> Self::Wrapped {
        self.map(Number)
    }

    fn unwrapped(wrapped: Self::Wrapped) -> Self {
        wrapped.map(f64::unwrapped)
    }
}

impl<T: Numbers> Numbers for Option<T> {
    type Wrapped = Option<T::Wrapped>;

    fn wrapped(&self) -> Self::Wrapped {
        self.as_ref().map(T::wrapped)
    }

    fn unwrapped(wrapped: Self::Wrapped) -> Self {
        wrapped.map(T::unwrapped)
    }
}

impl<T: Numbers> Numbers for Vec<T> {
    type Wrapped = Vec<T::Wrapped>;

    fn wrapped(&self) -> Self::Wrapped {
        self.iter().map(T::wrapped).collect()
    }

    fn unwrapped(wrapped: Self::Wrapped) -> Self {
        wrapped.into_iter().map(T::unwrapped).collect()
    }
}
