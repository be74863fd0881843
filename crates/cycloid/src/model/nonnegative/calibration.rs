//! What real images and PSFs need before they fit the model: a background, and a way with negative values.

use super::image::{coordinates, volume};

/// Noise reaches this many deviations below zero, and ringing this share of the brightest pixel.
const NOISE_REACH: f64 = 8.0;
const RINGING: f64 = 0.01;
/// The side of the blocks whose means are compared, in one, two and three dimensions.
const BLOCK_SIDES: [usize; 3] = [32, 6, 4];
/// The share of the blocks that is taken to be unlit at least. That quantile of a flat ground is 2 standard errors
/// below its level, so the ground reaches to twice as far above it.
const UNLIT: f64 = 0.02;
const GROUND_WIDTH: f64 = 4.0;
/// Objects stand on a ground if half of the blocks lie within this share of the way from the darkest to the brightest.
/// In photographs and textures it takes 0.2 to 0.7 of the way.
const LOW: f64 = 0.15;

fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    let rank = (share * values.len() as f64) as usize;
    (rank < values.len()).then(|| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// The lowest value that noise around a subtracted background explains.
pub fn lowest_plausible(pixels: &[f64]) -> f64 {
    /// The median of |a − b| for independent standard normal numbers.
    const MEDIAN_DIFFERENCE: f64 = 0.954;
    let differences = pixels.windows(2).map(|pair| (pair[1] - pair[0]).abs());
    let mut differences: Vec<f64> = differences.filter(|difference| difference.is_finite()).collect();
    let deviation = quantile(&mut differences, 0.5).unwrap_or(0.0) / MEDIAN_DIFFERENCE;
    let brightest = pixels.iter().copied().filter(|pixel| pixel.is_finite()).fold(0.0, f64::max);
    // A few values cannot show their noise, but many can dip as far as they rise.
    let deepest = if differences.len() < 100 { 0.5 } else { 2.0 };
    -(NOISE_REACH * deviation).max(RINGING * brightest).min(deepest * brightest)
}

/// The level of the darkest part of an image, free of the bias that picking the darkest noise would bring. `None` if
/// the scene fills the frame: its darkest part is then lit too, and blur has made that brighter than the scene's least.
pub fn background(pixels: &[f64], shape: &[usize]) -> Option<f64> {
    #[derive(Clone, Default)]
    struct Block {
        count: f64,
        mean: f64,
        squares: f64,
    }
    let shape = volume(shape);
    let side = BLOCK_SIDES[shape.iter().filter(|&&len| len > 1).count().saturating_sub(1)];
    let grid = shape.map(|len| (len / side).max(1));
    let mut blocks = vec![Block::default(); grid.iter().product()];
    for (at, &pixel) in pixels.iter().enumerate().filter(|(_, pixel)| !pixel.is_nan()) {
        let place = coordinates(shape, at);
        let block =
            &mut blocks[(0..3).fold(0, |index, axis| index * grid[axis] + place[axis] * grid[axis] / shape[axis])];
        let step = pixel - block.mean;
        block.count += 1.0;
        block.mean += step / block.count;
        block.squares += step * (pixel - block.mean);
    }
    let fullest = blocks.iter().map(|block| block.count).fold(0.0, f64::max);
    blocks.retain(|block| 2.0 * block.count > fullest);
    let mut means: Vec<f64> = blocks.iter().map(|block| block.mean).collect();
    let (dark, median) = (quantile(&mut means, UNLIT)?, quantile(&mut means, 0.5)?);
    if median - dark > LOW * (means.iter().copied().fold(dark, f64::max) - dark) {
        return None;
    }
    let darkest = blocks.iter().filter(|block| block.mean <= dark);
    let mut errors: Vec<f64> = darkest.map(|block| block.squares.sqrt() / block.count).collect();
    let ceiling = dark + GROUND_WIDTH * quantile(&mut errors, 0.5).unwrap_or(0.0);
    means.retain(|&mean| mean <= ceiling);
    quantile(&mut means, 0.5)
}

/// Sets the negative values of a measured PSF to zero, and as much light in its faintest positive ones: that is the
/// other half of the same noise, and would be left as a haze. Returns how many were negative.
pub fn clean_psf(psf: &mut [f64]) -> usize {
    let mut sorted = psf.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let mut total = 0.0;
    let is_signal = |value: &&f64| {
        total += **value;
        total > 0.0
    };
    let faintest = sorted.iter().find(is_signal).copied().unwrap_or(f64::INFINITY);
    psf.iter_mut().filter(|value| **value < faintest).for_each(|value| *value = 0.0);
    sorted.partition_point(|&value| value < 0.0)
}
