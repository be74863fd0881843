//! Self-contained HTML pages and SVG figures.
//!
//! A [`Page`] is a verdict followed by figures, tables and text. Every string given to this module is shown as
//! text, and any numbers may be plotted: long series are thinned, and what an axis cannot show is left out and counted.

mod axis;
mod draw;
mod figure;
mod image;
mod landscape;
mod page;
mod run;
mod thin;

pub use figure::Figure;
pub use landscape::Path;
pub use page::{Page, Table};
pub use run::Run;

/// A number with up to six significant digits, for people.
pub fn number(value: f64) -> String {
    rounded(value, 6)
}

/// A number with up to that many significant digits, and an exponent if it is very small or large.
pub fn rounded(value: f64, digits: usize) -> String {
    let value: f64 = format!("{value:.*e}", digits.saturating_sub(1)).parse().unwrap_or(value);
    match value.abs() {
        0.0 => "0".into(),
        1e-4..1e7 => value.to_string(),
        _ => format!("{value:e}"),
    }
}
