//! PNG files.

use std::io::Cursor;

use png::{ColorType, Decoder, Limits, Transformations, Unit};

use super::samples::{Kind, Samples};
use super::{Axis, MOST_BYTES, Origin, Outcome, Picture, Resolution, count_values};

/// The colours of a look-up table change by no more than this from one count to the next.
const SMOOTH: u8 = 16;

/// A palette that only colours the counts for display, unlike one that lists an image's colours.
fn is_look_up_table(palette: &[u8]) -> bool {
    palette.len() == 3 * 256 && palette.iter().zip(&palette[3..]).all(|(one, next)| one.abs_diff(*next) <= SMOOTH)
}

pub(super) fn read(file: &[u8]) -> Outcome<Picture> {
    let open = |transformations| {
        let mut decoder = Decoder::new_with_limits(Cursor::new(file), Limits { bytes: MOST_BYTES });
        decoder.set_transformations(transformations);
        decoder.read_info()
    };
    let mut reader = open(Transformations::IDENTITY)?;
    let info = reader.info().clone();
    if info.is_animated() {
        return Err("it is an animation; save a stack as TIFF".into());
    }
    let holds_counts = match info.color_type {
        ColorType::Indexed => info.palette.as_deref().is_some_and(is_look_up_table),
        colour => colour == ColorType::Grayscale,
    };
    if !holds_counts {
        reader = open(Transformations::EXPAND)?;
    }
    let (rows, columns, (colour, depth)) = (info.height as usize, info.width as usize, reader.output_color_type());
    let mut pixels = vec![0.0; count_values([rows, columns, colour.samples()], 0)?];
    let mut bytes = vec![0; reader.output_buffer_size().unwrap_or(0)];
    let line = reader.next_frame(&mut bytes)?.line_size;
    let samples = Samples::new(depth as usize, Kind::Unsigned, true)?;
    bytes
        .chunks(line)
        .zip(pixels.chunks_mut(columns * colour.samples()))
        .for_each(|(row, out)| samples.decode(row, out));
    if let Some(clear) = info.trns.filter(|_| holds_counts) {
        let grey = clear.iter().fold(0.0, |value, &byte| 256.0 * value + f64::from(byte));
        let is_clear = |value: f64| {
            if colour == ColorType::Indexed { clear.get(value as usize) == Some(&0) } else { value == grey }
        };
        pixels.iter_mut().filter(|pixel| is_clear(**pixel)).for_each(|pixel| *pixel = f64::NAN);
    }
    let mut axes = vec![Axis { name: 'Y', len: rows }, Axis { name: 'X', len: columns }];
    axes.extend((colour.samples() > 1).then_some(Axis { name: 'S', len: colour.samples() }));
    let resolution = info.pixel_dims.filter(|size| size.unit == Unit::Meter).map(|size| Resolution {
        x: [size.xppu, 100],
        y: [size.yppu, 100],
        unit: Resolution::CENTIMETRE,
    });
    let mut picture = Picture { pixels, axes, depth: depth as u8, resolution, origin: Origin::Plain };
    if matches!(colour, ColorType::GrayscaleAlpha | ColorType::Rgba) {
        picture.remove_alpha();
    }
    Ok(picture)
}
