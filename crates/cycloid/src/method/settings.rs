//! One list of a method's keys gives both its typed settings and its text form, so that the two cannot disagree.

/// Defines a public struct with a setter for each key, whose `Display` is the text form.
///
/// With `= reader` after each key, which names the function of [`Spec`](crate::spec::Spec) that reads it, it also
/// defines the struct's row in the table of methods. That row ends in the struct's own `checked`.
macro_rules! settings {
    (
        $(#[$about:meta])* $Type:ident = $word:literal {
            $($(#[$meaning:meta])* $key:literal $field:ident: $kind:ty = $reader:ident,)+
        }
    ) => {
        $crate::method::settings::settings! {
            $(#[$about])* $Type = $word { $($(#[$meaning])* $key $field: $kind,)+ }
        }

        impl $Type {
            pub(in crate::method) const SPELLING: $crate::method::Spelling = $crate::spec::Entry {
                name: $word,
                keys: &[$($key),+],
                build: |spec| Self { $($field: spec.$reader($key)?),+ }.checked(),
            };
        }
    };
    ($(#[$about:meta])* $Type:ident = $word:literal { $($(#[$meaning:meta])* $key:literal $field:ident: $kind:ty,)+ }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[must_use]
        pub struct $Type {
            $($field: Option<$kind>,)+
        }

        impl $Type {
            /// The method with no key set, which needs no tuning.
            pub const fn new() -> Self {
                Self { $($field: None,)+ }
            }

            $(
                $(#[$meaning])*
                pub const fn $field(mut self, $field: $kind) -> Self {
                    self.$field = Some($field);
                    self
                }
            )+
        }

        impl std::fmt::Display for $Type {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                let keys = [$(self.$field.map(|value| format!("{}={value}", $key))),+];
                let keys: Vec<String> = keys.into_iter().flatten().collect();
                write!(out, "{}{}{}", $word, if keys.is_empty() { "" } else { ":" }, keys.join(","))
            }
        }
    };
}
pub(super) use settings;

/// Holds typed settings to the rules of the text form.
pub(super) fn validate(settings: &impl std::fmt::Display) -> Result<(), crate::Error> {
    super::check(&settings.to_string())
}
