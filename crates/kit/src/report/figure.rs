//! What a figure shows, in the data's own units. `draw` turns it into SVG.

use super::axis::Scale;
use super::landscape::Field;
use super::thin::quantile;

/// More bars than this cannot be labelled legibly.
const MOST_BARS: usize = 30;
const BAR_THICKNESS: f64 = 0.7;
const BINS: usize = 40;
/// The share of the values at each end that a histogram leaves out, so that a heavy tail does not flatten it.
const TAIL: f64 = 0.002;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Style {
    Line,
    Dashed,
    /// A thin line, for many or noisy series.
    Faint,
    Points,
    /// The area between the points and as many more that follow them.
    Area,
}

#[derive(Clone, Debug)]
pub(super) struct Series {
    pub name: String,
    pub style: Style,
    /// A position in the palette, or `None` for grey.
    pub colour: Option<usize>,
    pub points: Vec<(f64, f64)>,
    /// The time of each point, if the page's slider is to move along it.
    pub times: Vec<f64>,
    /// Whether the axes must make room for it.
    pub sets_range: bool,
}

/// One plot. Series with an empty name are left out of the legend.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Figure {
    pub(super) title: String,
    pub(super) caption: String,
    pub(super) x: Scale,
    pub(super) y: Scale,
    pub(super) series: Vec<Series>,
    pub(super) field: Option<Field>,
    /// The names of the simplex's corners, which replace the axes.
    pub(super) corners: Option<[String; 3]>,
    colours: usize,
}

impl Figure {
    /// Empty linear axes.
    pub fn new(title: &str, x_label: &str, y_label: &str) -> Self {
        Self { title: title.into(), x: Scale::new(x_label), y: Scale::new(y_label), ..Self::default() }
    }

    /// The labels of the two axes.
    pub fn labels(&self) -> [&str; 2] {
        [&self.x.label, &self.y.label]
    }

    /// The name and the points of each series.
    pub fn data(&self) -> impl Iterator<Item = (&str, &[(f64, f64)])> {
        self.series.iter().map(|series| (series.name.as_str(), series.points.as_slice()))
    }

    /// Horizontal bars for coefficients or weights. Of many, only the largest are shown, and the caption says so.
    pub fn bars(title: &str, label: &str, names: &[impl AsRef<str>], values: &[f64]) -> Self {
        Self::bars_with_errors(title, label, names, values, &[])
    }

    /// [`bars`](Self::bars), each with a whisker of that half-length.
    pub fn bars_with_errors(
        title: &str,
        label: &str,
        names: &[impl AsRef<str>],
        values: &[f64],
        errors: &[f64],
    ) -> Self {
        let mut figure = Self::new(title, label, "");
        let mut shown: Vec<usize> = (0..values.len().min(names.len())).collect();
        if shown.len() > MOST_BARS {
            shown.sort_by(|&a, &b| values[b].abs().total_cmp(&values[a].abs()));
            let nonzero = shown.iter().filter(|&&i| values[i] != 0.0).count();
            shown.truncate(nonzero.clamp(1, MOST_BARS));
            figure.caption = format!("The {} largest of {}; {nonzero} are not zero.", shown.len(), values.len());
        }
        // The first bar goes on top.
        shown.reverse();
        for (row, &i) in shown.iter().enumerate() {
            let (row, value) = (row as f64, values[i]);
            let (low, high) = (row - BAR_THICKNESS / 2.0, row + BAR_THICKNESS / 2.0);
            let outline = vec![(0.0, low), (value, low), (0.0, high), (value, high)];
            figure.push("", Style::Area, Some(usize::from(value < 0.0)), outline);
            if let Some(error) = errors.get(i).filter(|error| error.is_finite()) {
                figure.push("", Style::Line, None, vec![(value - error, row), (value + error, row)]);
            }
        }
        figure.y.range = Some((-0.6, shown.len() as f64 - 0.4));
        figure.y.names = shown.iter().map(|&i| names[i].as_ref().to_owned()).collect();
        figure
    }

    /// The density of some draws.
    pub fn histogram(title: &str, label: &str, values: &[f64]) -> Self {
        let mut figure = Self::new(title, label, "density");
        let mut sorted: Vec<f64> = values.iter().copied().filter(|value| value.is_finite()).collect();
        sorted.sort_by(f64::total_cmp);
        let (low, high) = (quantile(&sorted, TAIL), quantile(&sorted, 1.0 - TAIL));
        let width = (high - low) / BINS as f64;
        if !width.is_normal() {
            return figure.caption("The values do not vary.");
        }
        let mut heights = [0.0; BINS];
        for value in sorted.iter().filter(|value| (low..=high).contains(value)) {
            heights[(((value - low) / width) as usize).min(BINS - 1)] += 1.0 / (width * sorted.len() as f64);
        }
        let edge = |bin: usize| low + width * bin as f64;
        let top: Vec<_> =
            (0..BINS).flat_map(|bin| [(edge(bin), heights[bin]), (edge(bin + 1), heights[bin])]).collect();
        figure.push("", Style::Area, Some(0), top.iter().map(|&(x, _)| (x, 0.0)).chain(top.clone()).collect());
        figure.colours = 1;
        figure
    }

    /// A sentence or two under the plot.
    pub fn caption(mut self, caption: &str) -> Self {
        self.caption = caption.into();
        self
    }

    /// A logarithmic horizontal axis.
    pub fn log_x(mut self) -> Self {
        self.x.is_log = true;
        self
    }

    /// A logarithmic vertical axis.
    pub fn log_y(mut self) -> Self {
        self.y.is_log = true;
        self
    }

    /// Fixes the horizontal range. What lies outside is cut off.
    pub fn x_range(mut self, low: f64, high: f64) -> Self {
        self.x.range = Some((low, high));
        self
    }

    /// Fixes the vertical range. What lies outside is cut off.
    pub fn y_range(mut self, low: f64, high: f64) -> Self {
        self.y.range = Some((low, high));
        self
    }

    /// Labels x = 0, 1, … with these names, such as dates. A few of them are shown.
    pub fn x_names(mut self, names: &[impl AsRef<str>]) -> Self {
        self.x.names = names.iter().map(|name| name.as_ref().to_owned()).collect();
        self
    }

    /// A line through the points, in the next colour.
    pub fn line(self, name: &str, x: &[f64], y: &[f64]) -> Self {
        self.coloured(name, Style::Line, x, y)
    }

    /// A thin line, for noisy traces or many curves.
    pub fn thin_line(self, name: &str, x: &[f64], y: &[f64]) -> Self {
        self.coloured(name, Style::Faint, x, y)
    }

    /// A dashed line.
    pub fn dashed(self, name: &str, x: &[f64], y: &[f64]) -> Self {
        self.coloured(name, Style::Dashed, x, y)
    }

    /// Dots.
    pub fn points(self, name: &str, x: &[f64], y: &[f64]) -> Self {
        self.coloured(name, Style::Points, x, y)
    }

    /// A grey dashed line for reference, such as a theoretical slope. The axes make no room for it.
    pub fn guide(mut self, name: &str, x: &[f64], y: &[f64]) -> Self {
        self.push(name, Style::Dashed, None, pairs(x, y)).sets_range = false;
        self
    }

    /// A vertical stroke from 0 to each point, for a discrete distribution.
    pub fn stems(mut self, name: &str, x: &[f64], y: &[f64]) -> Self {
        let colour = self.next_colour();
        let strokes = pairs(x, y).into_iter().flat_map(|(x, y)| [(x, 0.0), (x, y), (x, 0.0)]).collect();
        self.push(name, Style::Line, colour, strokes);
        self
    }

    /// The area between two curves.
    pub fn band(mut self, name: &str, x: &[f64], lower: &[f64], upper: &[f64]) -> Self {
        let (colour, x) = (self.next_colour(), &x[..x.len().min(lower.len()).min(upper.len())]);
        self.push(name, Style::Area, colour, [pairs(x, lower), pairs(x, upper)].concat());
        self
    }

    /// Gives the last series the colour of the one before it.
    pub fn same_colour(mut self) -> Self {
        if let [.., before, last] = &mut self.series[..] {
            self.colours = last.colour.unwrap_or(self.colours);
            last.colour = before.colour;
        }
        self
    }

    /// Gives the points of the last series these increasing times, so that the page's slider moves along it.
    pub fn timed(mut self, times: &[f64]) -> Self {
        if let Some(last) = self.series.last_mut() {
            last.times = times.to_vec();
        }
        self
    }

    /// The figure with its title and legend, as the text of an SVG file.
    pub fn svg(&self) -> String {
        super::draw::draw(self, true).svg
    }

    fn coloured(mut self, name: &str, style: Style, x: &[f64], y: &[f64]) -> Self {
        let colour = self.next_colour();
        self.push(name, style, colour, pairs(x, y));
        self
    }

    pub(super) fn next_colour(&mut self) -> Option<usize> {
        self.colours += 1;
        Some(self.colours - 1)
    }

    pub(super) fn push(
        &mut self,
        name: &str,
        style: Style,
        colour: Option<usize>,
        points: Vec<(f64, f64)>,
    ) -> &mut Series {
        self.series.push_mut(Series { name: name.into(), style, colour, points, times: Vec::new(), sets_range: true })
    }
}

fn pairs(x: &[f64], y: &[f64]) -> Vec<(f64, f64)> {
    x.iter().copied().zip(y.iter().copied()).collect()
}
