//! The page: one file that needs no network.

use askama::Template;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::axis::extent;
use super::draw::draw;
use super::figure::Figure;
use super::image::{Plane, common_scale};
use super::sheet::Sheet;

/// Longer tables belong in a data file.
const MOST_ROWS: usize = 200;

/// Rows of text under a header. Columns of numbers are set flush right.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
    left_out: usize,
}

impl Table {
    /// A table with these columns. Rows after the first 200 are counted, not shown.
    pub fn new(header: &[impl AsRef<str>], rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>) -> Self {
        let mut rows = rows.into_iter();
        let shown = rows.by_ref().take(MOST_ROWS).map(|row| row.into_iter().collect()).collect();
        Self {
            header: header.iter().map(|name| name.as_ref().to_owned()).collect(),
            rows: shown,
            left_out: rows.count(),
        }
    }

    fn alignment(&self, column: &usize) -> &'static str {
        let mut cells = self.rows.iter().filter_map(|row| row.get(*column));
        if *column > 0 && cells.any(|cell| cell.parse::<f64>().is_ok()) { "number" } else { "words" }
    }
}

pub(super) struct Panel {
    pub title: String,
    caption: String,
    pub picture: Picture,
}

pub(super) enum Picture {
    Svg { svg: String, height: f64 },
    Png(Vec<u8>),
}

impl Picture {
    pub fn address(&self) -> String {
        match self {
            Self::Svg { svg, .. } => format!("data:image/svg+xml;base64,{}", STANDARD.encode(svg)),
            Self::Png(png) => format!("data:image/png;base64,{}", STANDARD.encode(png)),
        }
    }
}

enum Block {
    Heading(String),
    Text(String),
    Note(String),
    Code(String),
    Verdict(bool, String),
    Warning(String),
    Facts(Vec<(String, String)>),
    Table(Table),
    Panels(Vec<Panel>),
}

/// A report, built from the top down. Figures that follow each other share rows.
#[derive(Template)]
#[template(path = "report.html")]
pub struct Page {
    title: String,
    blocks: Vec<Block>,
    /// How the answer was found, which comes after it whenever it is set.
    appendix: Vec<Block>,
    /// The first and last time of the timed series, which get a slider.
    times: Option<(f64, f64)>,
}

#[derive(Template)]
#[template(path = "fragment.html")]
struct Fragment<'p> {
    blocks: Vec<&'p Block>,
}

impl Page {
    /// An empty page.
    pub fn new(title: &str) -> Self {
        Self { title: title.into(), blocks: Vec::new(), appendix: Vec::new(), times: None }
    }

    /// Starts a section.
    pub fn heading(&mut self, text: &str) -> &mut Self {
        self.block(Block::Heading(text.into()))
    }

    /// A paragraph.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.block(Block::Text(text.into()))
    }

    /// A remark in small print.
    pub fn note(&mut self, text: &str) -> &mut Self {
        self.block(Block::Note(text.into()))
    }

    /// What the page is about, such as the formula or the file. It goes under the title, whenever it is set.
    pub fn subject(&mut self, text: &str) -> &mut Self {
        self.blocks.insert(0, Block::Code(text.into()));
        self
    }

    /// A formula or a command, in fixed width.
    pub fn code(&mut self, text: &str) -> &mut Self {
        self.block(Block::Code(text.into()))
    }

    /// The outcome in a sentence, marked as good or bad.
    pub fn verdict(&mut self, is_good: bool, sentence: &str) -> &mut Self {
        self.block(Block::Verdict(is_good, sentence.into()))
    }

    /// What the reader should know before trusting the rest.
    pub fn warnings(&mut self, warnings: &[impl AsRef<str>]) -> &mut Self {
        warnings.iter().fold(self, |page, warning| page.block(Block::Warning(warning.as_ref().into())))
    }

    /// A name and its value, beside the facts just before it.
    pub fn fact(&mut self, name: &str, value: impl ToString) -> &mut Self {
        let fact = (name.to_owned(), value.to_string());
        match self.blocks.last_mut() {
            Some(Block::Facts(facts)) => facts.push(fact),
            _ => self.blocks.push(Block::Facts(vec![fact])),
        }
        self
    }

    /// A table.
    pub fn table(&mut self, table: Table) -> &mut Self {
        self.block(Block::Table(table))
    }

    /// A plot. If any plot has a [timed](Figure::timed) series, the page has a slider for all of them.
    pub fn figure(&mut self, figure: &Figure) -> &mut Self {
        let times = figure.series.iter().flat_map(|series| &series.times).copied();
        self.times = extent(times.chain(self.times.into_iter().flat_map(<[f64; 2]>::from)));
        let drawing = draw(figure, false);
        let caption = match drawing.omitted {
            0 => figure.caption.clone(),
            1 => format!("{} One point that the axes cannot show is left out.", figure.caption),
            count => format!("{} {count} points that the axes cannot show are left out.", figure.caption),
        };
        let panel = Panel {
            title: figure.title.clone(),
            caption,
            picture: Picture::Svg { svg: drawing.svg, height: drawing.height },
        };
        match self.blocks.last_mut() {
            Some(Block::Panels(panels)) => panels.push(panel),
            _ => self.blocks.push(Block::Panels(vec![panel])),
        }
        self
    }

    /// Several plots.
    pub fn figures(&mut self, figures: impl IntoIterator<Item = Figure>) -> &mut Self {
        figures.into_iter().fold(self, |page, figure| page.figure(&figure))
    }

    /// Titled images of one `shape`, row after row, on one grey scale. A stack is shown by its brightest values.
    /// They get rows of their own, above any plots just before them.
    pub fn images(&mut self, shape: &[usize], images: &[(&str, &[f64])]) -> &mut Self {
        let planes: Vec<Plane> = images.iter().map(|(_, values)| Plane::new(values, shape)).collect();
        let (range, mut caption) = common_scale(&planes);
        if shape.len() > 2 {
            caption.push_str(" Each pixel is the brightest of the stack.");
        }
        let panel = |(&(title, _), plane): (&(&str, _), &Plane)| {
            plane.png(range).map(|png| Panel {
                title: title.into(),
                caption: caption.clone(),
                picture: Picture::Png(png),
            })
        };
        let block = match images.iter().zip(&planes).map(panel).collect() {
            Ok(panels) => Block::Panels(panels),
            Err(error) => Block::Warning(format!("the images cannot be shown: {error}")),
        };
        let plots = usize::from(matches!(self.blocks.last(), Some(Block::Panels(_))));
        self.blocks.insert(self.blocks.len() - plots, block);
        self
    }

    /// What `fill` adds goes in the last section, which tells how the answer was found.
    pub fn appendix(&mut self, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        std::mem::swap(&mut self.blocks, &mut self.appendix);
        if self.blocks.is_empty() {
            self.heading("How it was found");
        }
        fill(self);
        std::mem::swap(&mut self.blocks, &mut self.appendix);
        self
    }

    /// The text of the HTML file.
    pub fn render(&self) -> String {
        self.to_string()
    }

    /// The text of a file of this name: the HTML page, or the pictures alone if the name ends in `.svg`.
    pub fn contents(&self, path: &std::path::Path) -> String {
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg")) {
            return self.render();
        }
        let panels =
            self.in_order().flat_map(|block| if let Block::Panels(panels) = block { &panels[..] } else { &[] });
        Sheet::new(&self.title, &panels.collect::<Vec<_>>()).to_string()
    }

    /// HTML for a notebook's cell, which brings no script and no style sheet into the page around it.
    pub fn fragment(&self) -> String {
        Fragment { blocks: self.in_order().collect() }.to_string()
    }

    fn in_order(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().chain(&self.appendix)
    }

    fn block(&mut self, block: Block) -> &mut Self {
        self.blocks.push(block);
        self
    }
}
