//! Self-contained HTML pages and SVG figures.
//!
//! A [`Page`] leads with the answer, and ends with how it was found. Every string given to this module is shown as
//! text, and any numbers may be plotted: long series are thinned, and what an axis cannot show is left out and counted.

mod axis;
mod chains;
mod compare;
mod draw;
mod explorer;
mod figure;
mod image;
mod landscape;
mod models;
mod page;
mod run;
mod sheet;
mod thin;

pub use chains::Chains;
pub use compare::{Comparison, Cost, Curve, MOST_DRAWN_VARIABLES};
pub use explorer::Motion;
pub use figure::Figure;
pub use landscape::Path;
pub use page::{Page, Table};
pub use run::Run;
