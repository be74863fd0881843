//! Paths over the contours of a function, in the plane or on the simplex of three weights.

use super::axis::{extent, padded};
use super::figure::{Figure, Style};
use super::thin::{Point, quantile};

/// Grid points on each side: fine enough for Rosenbrock's valley, and evaluated in milliseconds.
const GRID: usize = 140;
const LEVELS: usize = 12;
/// The room around the paths, as a share of their extent.
const SURROUNDINGS: f64 = 0.2;
/// A coordinate this many times further from the start than the path's lowest point is has run away.
const RUNAWAY: f64 = 10.0;
/// A path with at most this many points shows each as a dot.
const FEW_POINTS: usize = 80;
/// The corners of the simplex, drawn as an equilateral triangle.
pub const CORNERS: [Point; 3] = [(0.0, 0.0), (1.0, 0.0), (0.5, 0.866_025_403_784_438_6)];

/// Iterates, or the points of a flow.
#[derive(Clone, Copy)]
pub struct Path<'a> {
    /// Its name in the legend.
    pub name: &'a str,
    /// The points one after another, with two coordinates each, or three on the simplex.
    pub x: &'a [f64],
    /// The time of each point, for the page's slider; or empty.
    pub times: &'a [f64],
}

/// Heights on a grid, scaled so that linear interpolation suits a quadratic bowl. NaN is outside the domain.
#[derive(Clone, Debug)]
pub struct Field {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub heights: Vec<Vec<f64>>,
    pub levels: Vec<f64>,
}

impl Field {
    fn sample(x: Point, y: Point, mut f: impl FnMut(f64, f64) -> f64) -> Self {
        let grid = |(low, high): Point| (0..=GRID).map(|i| low + (high - low) * i as f64 / GRID as f64).collect();
        let (x, y): (Vec<f64>, Vec<f64>) = (grid(x), grid(y));
        let mut heights: Vec<Vec<f64>> = y.iter().map(|&y| x.iter().map(|&x| f(x, y)).collect()).collect();
        let mut sorted: Vec<f64> = heights.iter().flatten().copied().filter(|z| z.is_finite()).collect();
        sorted.sort_by(f64::total_cmp);
        let (bottom, top) = (quantile(&sorted, 0.0), quantile(&sorted, 0.9));
        let height = |z: f64| if z.is_finite() { ((z - bottom) / (top - bottom)).sqrt() } else { f64::NAN };
        heights.iter_mut().flatten().for_each(|z| *z = height(*z));
        // The enclosed area grows as the square of the level's number, so the rings of a bowl are evenly spaced.
        let levels = (1..=LEVELS).map(|k| height(quantile(&sorted, (k as f64 / (LEVELS as f64 + 0.3)).powi(2))));
        Self { x, y, heights, levels: levels.collect() }
    }
}

impl Figure {
    /// Paths in two variables over the contours of `f`, which returns NaN outside its domain.
    pub fn contours(title: &str, names: [&str; 2], paths: &[Path], mut f: impl FnMut(&[f64]) -> f64) -> Self {
        let tame: Vec<[f64; 2]> = paths.iter().flat_map(|path| before_runaway(path.x.as_chunks().0, &mut f)).collect();
        let [x, y] = [0, 1].map(|i| {
            let (low, high) = extent(tame.iter().map(|point| point[i])).unwrap_or((0.0, 0.0));
            padded(low, high, SURROUNDINGS)
        });
        let mut figure = Self::new(title, names[0], names[1]).x_range(x.0, x.1).y_range(y.0, y.1);
        figure.field = Some(Field::sample(x, y, |x, y| f(&[x, y])));
        paths.iter().fold(figure, |figure, path| figure.path(path, path.x.as_chunks().0.iter().map(|&[x, y]| (x, y))))
    }

    /// Paths of three weights that sum to 1, over the contours of `f`.
    pub fn simplex(title: &str, names: [&str; 3], paths: &[Path], mut f: impl FnMut(&[f64]) -> f64) -> Self {
        let height = CORNERS[2].1;
        let mut figure = Self::new(title, "", "").x_range(-0.2, 1.2).y_range(-0.09, 0.95);
        figure.corners = Some(names.map(String::from));
        figure.field = Some(Field::sample((0.0, 1.0), (0.0, height), |x, y| {
            let weights = [1.0 - x - 0.5 * y / height, x - 0.5 * y / height, y / height];
            if weights.iter().all(|&weight| weight >= 0.0) { f(&weights) } else { f64::NAN }
        }));
        figure.push("", Style::Line, None, [&CORNERS[..], &CORNERS[..1]].concat());
        let project = |&[_, b, c]: &[f64; 3]| (b + 0.5 * c, height * c);
        paths.iter().fold(figure, |figure, path| figure.path(path, path.x.as_chunks().0.iter().map(project)))
    }

    fn path(mut self, path: &Path, points: impl Iterator<Item = Point>) -> Self {
        let (points, colour): (Vec<Point>, _) = (points.collect(), self.next_colour());
        if path.times.is_empty() {
            let ends = || points.first().into_iter().chain(points.last()).copied().collect();
            self.push("", Style::Points, colour, if points.len() <= FEW_POINTS { points.clone() } else { ends() });
        }
        self.push(path.name, Style::Line, colour, points).times = path.times.to_vec();
        self
    }
}

/// The points that the view must hold: all, unless the path ends higher than it began, far from where it was lowest.
fn before_runaway(points: &[[f64; 2]], f: &mut impl FnMut(&[f64]) -> f64) -> Vec<[f64; 2]> {
    let (Some(start), Some(end)) = (points.first(), points.last()) else { return Vec::new() };
    if f(end) <= f(start) {
        return points.to_vec();
    }
    let heights = points.iter().map(|point| (f(point), point)).filter(|(height, _)| height.is_finite());
    let lowest = heights.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(start, |(_, point)| point);
    let distance = |point: &[f64; 2]| (point[0] - start[0]).hypot(point[1] - start[1]);
    let reach = (RUNAWAY * distance(lowest)).min(distance(&[0.0; 2]).max(1.0) + distance(lowest)).max(distance(lowest));
    points.iter().copied().take_while(|point| distance(point) <= reach).chain([*lowest]).collect()
}
