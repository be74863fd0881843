//! Fewer points that look the same.

use std::collections::HashSet;

pub type Point = (f64, f64);

/// The most points kept of a curve that doubles back, or of a cloud.
const MOST_POINTS: usize = 4000;

/// Of a curve that runs from left to right, the ends and the extremes within each column of width `pixel.0`
/// (Jugel and others, 2014). Of any other curve, the points that are a pixel apart.
pub fn curve(points: &[Point], pixel: Point) -> Vec<Point> {
    if !points.is_sorted_by(|a, b| a.0 <= b.0) {
        return spaced(points, pixel).into_iter().map(|i| points[i]).collect();
    }
    let mut kept = Vec::new();
    for column in points.chunk_by(|a, b| (a.0 / pixel.0).floor() == (b.0 / pixel.0).floor()) {
        let by_height = |&a: &usize, &b: &usize| column[a].1.total_cmp(&column[b].1);
        let (lowest, highest) = ((0..column.len()).min_by(by_height), (0..column.len()).max_by(by_height));
        let mut chosen = [0, lowest.unwrap_or(0), highest.unwrap_or(0), column.len() - 1];
        chosen.sort_unstable();
        kept.extend(chosen.map(|i| column[i]));
    }
    kept.dedup();
    kept
}

/// The indices of the ends, and of the points between that have moved a pixel or more from the last one kept.
pub fn spaced(points: &[Point], pixel: Point) -> Vec<usize> {
    let mut moved: Vec<usize> = Vec::new();
    for (i, point) in points.iter().enumerate() {
        let is_near = |&j: &usize| (point.0 - points[j].0).abs() < pixel.0 && (point.1 - points[j].1).abs() < pixel.1;
        if !moved.last().is_some_and(is_near) {
            moved.push(i);
        }
    }
    // The first steps are usually the long ones, so they are all kept.
    let (early, late) = moved.split_at(moved.len().min(MOST_POINTS / 2));
    let late = late.iter().step_by(late.len().div_ceil(MOST_POINTS / 2).max(1));
    let mut kept: Vec<usize> = early.iter().chain(late).copied().chain(points.len().checked_sub(1)).collect();
    kept.dedup();
    kept
}

/// One dot for each occupied cell of a grid that is as fine as the limit allows. No outlier is lost.
pub fn cloud(points: &[Point], pixel: Point) -> Vec<Point> {
    let mut seen = HashSet::new();
    let is_new = |(x, y): &Point| seen.insert(((x / pixel.0) as i64, (y / pixel.1) as i64));
    let kept: Vec<Point> = points.iter().copied().filter(is_new).collect();
    if kept.len() > MOST_POINTS { cloud(&kept, (1.5 * pixel.0, 1.5 * pixel.1)) } else { kept }
}

/// The value that this share of the sorted ones lie below; NaN if there are none.
pub fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted.get((share * sorted.len().saturating_sub(1) as f64).round() as usize).copied().unwrap_or(f64::NAN)
}
