//! Intensities as grey pictures inside a page.

use super::thin::quantile;
use crate::text::number;

/// No wider than it is shown on a fine screen.
const LONGEST_SIDE: usize = 900;
/// The share of the pixels at each end that saturate, so that one star or dead pixel does not set the contrast.
const SATURATED: f64 = 0.002;

/// A plane of intensities.
pub struct Plane {
    pixels: Vec<f64>,
    width: usize,
}

impl Plane {
    /// The brightest value over the leading axes of `shape`, and over blocks of pixels if the image is large.
    pub fn new(values: &[f64], shape: &[usize]) -> Self {
        let side = |from_last: usize| shape.iter().rev().nth(from_last).map_or(1, |&side| side.max(1));
        let (columns, rows) = (side(0), side(1));
        let block = columns.max(rows).div_ceil(LONGEST_SIDE);
        let width = columns.div_ceil(block);
        let mut pixels = vec![f64::NAN; width * rows.div_ceil(block)];
        for (i, value) in values.iter().enumerate().filter(|(_, value)| value.is_finite()) {
            let pixel = &mut pixels[i / columns % rows / block * width + i % columns / block];
            *pixel = pixel.max(*value);
        }
        Self { pixels, width }
    }

    /// A PNG file. Grey grows as the square root of the intensity, which shows faint detail.
    pub fn png(&self, (black, white): (f64, f64)) -> Result<Vec<u8>, png::EncodingError> {
        let grey = |value: &f64| (255.0 * ((value - black) / (white - black)).sqrt()).round() as u8;
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.width as u32, (self.pixels.len() / self.width) as u32);
        encoder.set_color(png::ColorType::Grayscale);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&self.pixels.iter().map(grey).collect::<Vec<_>>())?;
        writer.finish()?;
        Ok(file)
    }
}

/// The values shown as black and as white in all of these planes, and a sentence that says so.
pub fn common_scale(planes: &[Plane]) -> ((f64, f64), String) {
    let mut sorted: Vec<f64> = planes.iter().flat_map(|plane| &plane.pixels).copied().filter(|v| !v.is_nan()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let range = |share: f64| (quantile(&sorted, share), quantile(&sorted, 1.0 - share));
    let (black, white) =
        [range(SATURATED), range(0.0)].into_iter().find(|(low, high)| low < high).unwrap_or_else(|| {
            let flat = quantile(&sorted, 0.5);
            (flat.min(0.0), flat.max(0.0) + flat.abs().max(1.0))
        });
    ((black, white), format!("Black is {} and white is {}, on a square-root scale.", number(black), number(white)))
}
