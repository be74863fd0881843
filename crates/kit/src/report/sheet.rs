//! The pictures of a page side by side in one SVG file, for a paper or a slide.

use askama::Template;

use super::draw::{HEIGHT, WIDTH, plain};
use super::page::{Panel, Picture};

const COLUMNS: usize = 2;
/// The room above each picture, for its title, and under the last row.
const HEADING: f64 = 32.0;
const FOOT: f64 = 8.0;

struct Cell<'p> {
    x: f64,
    y: f64,
    title: String,
    picture: &'p Picture,
}

#[derive(Template)]
#[template(path = "sheet.svg", escape = "html")]
pub struct Sheet<'p> {
    title: String,
    width: f64,
    height: f64,
    cells: Vec<Cell<'p>>,
}

impl<'p> Sheet<'p> {
    pub fn new(title: &str, panels: &[&'p Panel]) -> Self {
        let height = |panel: &&Panel| if let Picture::Svg { height, .. } = panel.picture { height } else { HEIGHT };
        let (mut cells, mut top) = (Vec::new(), 0.0);
        for row in panels.chunks(COLUMNS) {
            cells.extend(row.iter().zip(0..).map(|(panel, column)| Cell {
                x: WIDTH * f64::from(column),
                y: top + HEADING,
                title: plain(&panel.title),
                picture: &panel.picture,
            }));
            top += HEADING + row.iter().map(height).fold(0.0, f64::max);
        }
        Self { title: plain(title), width: WIDTH * panels.len().clamp(1, COLUMNS) as f64, height: top + FOOT, cells }
    }
}
