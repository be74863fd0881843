//! A figure as SVG. This is the only file that hands anything to the plotting library.

use std::sync::Arc;

use kuva::backend::svg::SvgBackend;
use kuva::plot::line::LineStyle;
use kuva::plot::{BandPlot, ContourPlot, LinePlot, ScatterPlot};
use kuva::render::layout::{ComputedLayout, Layout, TickFormat};
use kuva::render::plots::Plot;
use kuva::render::render::{Primitive, Scene, TextAnchor, render_multiple};
use kuva::render::theme::Theme;

use super::axis::{Axis, shorten};
use super::figure::{Figure, Series, Style};
use super::landscape::{CORNERS, Field};
use super::thin::{self, Point};

/// Narrow enough that the text can still be read when a phone shrinks it.
pub const WIDTH: f64 = 460.0;
pub const HEIGHT: f64 = 320.0;
const FONT_SIZE: u32 = 13;
/// A generous mean width of a character at that size.
const CHARACTER: f64 = 7.2;
const ROW: f64 = 19.0;
const LONGEST_LABEL: usize = 56;
/// Okabe and Ito's colours for colour-blind readers, less the yellow, and three more.
const PALETTE: [&str; 9] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c6d31", "#222222"];
const GREY: &str = "#5b6470";
const CONTOUR: &str = "#c3cbd6";
const DASHES: &str = "6 4";

pub struct Drawing {
    pub svg: String,
    pub height: f64,
    /// Points that an axis cannot show.
    pub omitted: usize,
}

struct Axes {
    x: Axis,
    y: Axis,
}

impl Axes {
    fn place(&self, (x, y): Point) -> Option<Point> {
        self.x.place(x).zip(self.y.place(y))
    }

    fn pixel(&self) -> Point {
        ((self.x.high - self.x.low) / WIDTH, (self.y.high - self.y.low) / HEIGHT)
    }
}

pub fn draw(figure: &Figure, with_title: bool) -> Drawing {
    let points = || figure.series.iter().filter(|series| series.sets_range).flat_map(|series| &series.points);
    let shown = |(x, y): &&Point| (*x > 0.0 || !figure.x.is_log) && (*y > 0.0 || !figure.y.is_log) && !y.is_nan();
    let axes = Axes {
        x: Axis::fit(&figure.x, points().filter(shown).map(|point| point.0), false),
        y: Axis::fit(&figure.y, points().filter(shown).map(|point| point.1), true),
    };
    let layout = layout(figure, &axes, with_title);
    let frame = ComputedLayout::from_layout(&layout);
    let to_screen = |point| axes.place(point).map(|(x, y)| (frame.map_x(x), frame.map_y(y)));

    let mut plots: Vec<Plot> = figure.field.iter().map(|field| contours(field, &axes)).collect();
    plots.extend(figure.series.iter().flat_map(|series| marks(series, figure, &axes)));
    // With nothing to draw, the library would leave out the axes too.
    plots.push(Plot::Line(LinePlot::new()));
    let mut scene = render_multiple(plots, layout);
    drop_undefined_contours(&mut scene);
    for (name, corner) in figure.corners.iter().flatten().zip(CORNERS) {
        let (x, y) = to_screen(corner).unwrap_or_default();
        let shift = if corner.1 > 0.0 { -8.0 } else { 18.0 };
        scene.add(text((x, y + shift), &shorten(name, 18), TextAnchor::Middle));
    }
    for series in figure.series.iter().filter(|series| !series.times.is_empty()) {
        add_track(&mut scene, series, to_screen);
    }
    add_legend(&mut scene, figure);

    let view = format!(r#"<svg viewBox="0 0 {} {}" role="img""#, scene.width, scene.height);
    let svg = SvgBackend::new().render_scene(&scene).replacen("<svg", &view, 1);
    Drawing { svg, height: scene.height, omitted: points().filter(|&&point| axes.place(point).is_none()).count() }
}

fn layout(figure: &Figure, Axes { x, y }: &Axes, with_title: bool) -> Layout {
    let has_axes = figure.corners.is_none();
    let ticks = |axis: &Axis| {
        let axis = axis.clone();
        TickFormat::Custom(Arc::new(move |at| if has_axes { literal(&axis.label(at)) } else { String::new() }))
    };
    let ink = |colour: &str| if has_axes { colour } else { "none" }.to_owned();
    let theme = Theme {
        axis_color: ink("#8a93a0"),
        tick_color: ink("#8a93a0"),
        grid_color: "#eceff3".into(),
        text_color: "#2b313a".into(),
        ..Theme::light()
    };
    let room_for = |label: &str| if label.is_empty() { 0.0 } else { 22.0 };
    let left = 16.0 + CHARACTER * y.longest_label() as f64 + room_for(&figure.y.label);
    let right = (0.4 * CHARACTER * x.longest_label() as f64).max(14.0);
    let (top, bottom) = (if with_title { 36.0 } else { 10.0 }, 26.0 + room_for(&figure.x.label));
    let (left, right, bottom) = if has_axes { (left, right, bottom) } else { (22.0, 22.0, 0.0) };
    let height = match figure.y.names.len() {
        0 => HEIGHT - 10.0 + top,
        rows => top + bottom + (ROW * rows as f64).max(4.0 * ROW),
    };
    let mut layout = Layout::new((x.low, x.high), (y.low, y.high))
        .with_theme(theme)
        .with_show_grid(figure.field.is_none())
        .with_font_family("system-ui, Helvetica, Arial, sans-serif")
        .with_title_size(FONT_SIZE + 2)
        .with_label_size(FONT_SIZE)
        .with_tick_size(FONT_SIZE)
        .with_width(WIDTH)
        .with_height(height)
        .with_force_margins(left, right)
        .with_force_margins_y(top, bottom)
        .with_x_axis_min(x.low)
        .with_x_axis_max(x.high)
        .with_y_axis_min(y.low)
        .with_y_axis_max(y.high)
        .with_x_tick_step(1.0)
        .with_y_tick_step(1.0)
        .with_x_tick_format(ticks(x))
        .with_y_tick_format(ticks(y));
    let label = |text: &str, most| (!text.is_empty()).then(|| literal(&shorten(text, most)));
    layout.title = label(&figure.title, LONGEST_LABEL).filter(|_| with_title);
    (layout.x_label, layout.y_label) = (label(&figure.x.label, LONGEST_LABEL), label(&figure.y.label, 42));
    layout
}

fn colour(series: &Series) -> &'static str {
    series.colour.map_or(GREY, |i| PALETTE[i % PALETTE.len()])
}

fn marks(series: &Series, figure: &Figure, axes: &Axes) -> Vec<Plot> {
    let placed: Vec<Option<Point>> = series.points.iter().map(|&point| axes.place(point)).collect();
    let dots = |points: &[Point]| {
        let points = thin::cloud(points, axes.pixel());
        let (size, opacity) = if points.len() > 300 { (1.7, 0.55) } else { (2.8, 1.0) };
        let dots = ScatterPlot::new().with_data(points).with_size(size).with_marker_opacity(opacity);
        Plot::Scatter(dots.with_color(colour(series)))
    };
    match series.style {
        Style::Points => vec![dots(&placed.into_iter().flatten().collect::<Vec<_>>())],
        Style::Area => {
            let (lower, upper) = placed.split_at(placed.len() / 2);
            let edges = lower.iter().zip(upper).filter_map(|(lower, upper)| lower.zip(*upper));
            let edges: Vec<_> = edges.step_by(lower.len().div_ceil(2 * WIDTH as usize).max(1)).collect();
            let side = |pick: fn(&(Point, Point)) -> f64| edges.iter().map(pick);
            let band = BandPlot::new(side(|edge| edge.0.0), side(|edge| edge.0.1), side(|edge| edge.1.1));
            let opacity = if figure.y.names.is_empty() { 0.4 } else { 0.8 };
            vec![Plot::Band(band.with_color(colour(series)).with_opacity(opacity))]
        }
        Style::Line | Style::Dashed | Style::Faint => {
            let mut pieces: Vec<Vec<Point>> =
                placed.split(Option::is_none).map(|piece| piece.iter().flatten().copied().collect()).collect();
            pieces.retain(|piece| !piece.is_empty());
            // More gaps than pixels cannot be seen, and would only make the page large.
            if pieces.len() > WIDTH as usize {
                pieces = vec![pieces.concat()];
            }
            let width = if series.style == Style::Faint || !series.times.is_empty() { 0.9 } else { 1.8 };
            let style = if series.style == Style::Dashed { LineStyle::Custom(DASHES.into()) } else { LineStyle::Solid };
            let line = LinePlot::new().with_color(colour(series)).with_stroke_width(width).with_line_style(style);
            let plot = |piece: &Vec<Point>| match piece.len() {
                1 => dots(piece),
                _ => Plot::Line(line.clone().with_data(thin::curve(piece, axes.pixel()))),
            };
            pieces.iter().map(plot).collect()
        }
    }
}

fn contours(field: &Field, axes: &Axes) -> Plot {
    let place = |axis: &Axis, grid: &[f64]| grid.iter().map(|&at| axis.place(at).unwrap_or(f64::NAN)).collect();
    let grid = ContourPlot::new().with_grid(field.heights.clone(), place(&axes.x, &field.x), place(&axes.y, &field.y));
    Plot::Contour(grid.with_levels(&field.levels).with_line_color(CONTOUR).with_line_width(1.0))
}

/// The library draws a contour into cells outside the function's domain, with NaN for the coordinates.
fn drop_undefined_contours(scene: &mut Scene) {
    for element in &mut scene.elements {
        if let Primitive::Path(path) = element {
            path.d = path.d.split('M').filter(|segment| !segment.contains("NaN")).collect::<Vec<_>>().join("M");
        }
    }
}

/// An empty group that carries a series' times and screen positions, for the slider's script to draw in.
fn add_track(scene: &mut Scene, series: &Series, to_screen: impl Fn(Point) -> Option<Point>) {
    let timed = series.times.iter().zip(&series.points).filter(|(time, _)| time.is_finite());
    let (times, points): (Vec<f64>, Vec<Point>) = timed.filter_map(|(&t, &at)| Some((t, to_screen(at)?))).unzip();
    let stop = |i: usize| format!("[{:e},{:.1},{:.1}]", times[i], points[i].0, points[i].1);
    let stops: Vec<String> = thin::spaced(&points, (0.5, 0.5)).into_iter().map(stop).collect();
    let attributes = format!(r#"color="{}" data-track="[{}]""#, colour(series), stops.join(","));
    scene.add(Primitive::GroupStart { transform: None, title: None, extra_attrs: Some(attributes) });
    scene.add(Primitive::GroupEnd);
}

/// Entries flow in rows under the plot, where they hide no data and leave the plot its whole width.
fn add_legend(scene: &mut Scene, figure: &Figure) {
    const SWATCH: f64 = 20.0;
    const MARGIN: f64 = 14.0;
    const MOST_ENTRIES: usize = 24;
    let mut x = WIDTH;
    for series in figure.series.iter().filter(|series| !series.name.is_empty()).take(MOST_ENTRIES) {
        let name = shorten(&series.name, LONGEST_LABEL);
        let width = SWATCH + 6.0 + CHARACTER * name.chars().count() as f64;
        if x + width > WIDTH {
            (x, scene.height) = (MARGIN, scene.height + ROW);
        }
        let y = scene.height - ROW / 2.0 - 1.0;
        let (stroke_width, dashes) = match series.style {
            Style::Points => (5.0, Some("0 8 5 20")),
            Style::Area => (9.0, None),
            Style::Dashed => (2.0, Some(DASHES)),
            Style::Line | Style::Faint => (2.5, None),
        };
        let (stroke, stroke_dasharray) = (colour(series).into(), dashes.map(String::from));
        scene.add(Primitive::Line { x1: x, y1: y, x2: x + SWATCH, y2: y, stroke, stroke_width, stroke_dasharray });
        scene.add(text((x + SWATCH + 6.0, y + 4.5), &name, TextAnchor::Start));
        x += width + MARGIN;
    }
}

fn text((x, y): Point, content: &str, anchor: TextAnchor) -> Primitive {
    Primitive::Text { x, y, content: literal(content), size: FONT_SIZE, anchor, rotate: None, bold: false, color: None }
}

/// The library escapes markup, but reads `$…$` as mathematics.
fn literal(text: &str) -> String {
    plain(text).replace('$', r"\$")
}

/// The text without the characters that XML forbids.
pub fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}
