//! Images as TIFF, FITS and PNG files. No value is cut off or rescaled unasked.

mod fits;
mod tiff;

use std::io;

use super::{OutputFile, text};
use crate::data::image::{Origin, Picture, Resolution};
use crate::error::{Error, Result};

/// Single precision holds the whole range of an image whose brightest value is in here.
const SINGLE_RANGE: std::ops::Range<f64> = 1e-25..1e38;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Tiff,
    Fits,
    Png,
}

/// A file that can hold the result for a given input.
pub(crate) struct ImageFile {
    file: OutputFile,
    format: Format,
    clips: bool,
}

impl ImageFile {
    /// The file for images like `input`, in the format that its name ends in. A stream takes the input's, or TIFF.
    pub(crate) fn new(file: OutputFile, input: &[Picture], clips: bool) -> Result<Self> {
        let refuse = |fault| Err(Error::writing(file.path(), fault));
        let ending = file.path().extension().map(|ending| ending.to_string_lossy().to_lowercase());
        let format = match ending.as_deref() {
            Some("png") => Format::Png,
            Some("fits" | "fit" | "fts") => Format::Fits,
            Some("tif" | "tiff") => Format::Tiff,
            _ if file.identity().is_some() => return refuse("its name must end in .tif, .tiff, .fits or .png"),
            _ if matches!(input[0].origin, Origin::Fits { .. }) => Format::Fits,
            _ => Format::Tiff,
        };
        let names = |picture: &Picture| -> String {
            picture.axes.iter().filter(|axis| axis.len > 1 || axis.is_in_plane()).map(|axis| axis.name).collect()
        };
        let is_flat = |picture: &Picture| names(picture) == "YX" || (names(picture) == "YXS" && colours(picture) == 3);
        let fits_png = |pixel: &f64| pixel.is_nan() || (pixel.fract() == 0.0 && *pixel <= u16::MAX.into());
        match format {
            Format::Png if input.len() > 1 || !is_flat(&input[0]) => {
                refuse("a PNG file cannot hold a stack; name a .tif file")
            }
            Format::Png if !input[0].pixels.iter().all(fits_png) => {
                refuse("a PNG file holds only whole numbers up to 65535, and the image has others; name a .tif file")
            }
            Format::Fits if !input.iter().all(|picture| names(picture).ends_with("YX")) => {
                refuse("a FITS file cannot hold colours side by side; name a .tif file, or take one --channel")
            }
            _ => Ok(Self { file, format, clips }),
        }
    }

    /// Writes the series, and returns what the user should know about the file.
    pub(crate) fn save(&self, series: &[Picture]) -> Result<Option<String>> {
        let brightest = series.iter().flat_map(|picture| &picture.pixels).copied().fold(0.0, f64::max);
        let is_double =
            series.iter().any(|picture| picture.depth > 32) || !(brightest == 0.0 || SINGLE_RANGE.contains(&brightest));
        let write_tiff = |file: &OutputFile| {
            file.write(|sink| sink.write_all(&tiff::encode(series, is_double).map_err(io::Error::other)?))
        };
        let picture = match self.format {
            Format::Tiff => return write_tiff(&self.file).map(|()| None),
            Format::Fits => return self.file.write(|sink| fits::write(sink, series, is_double)).map(|()| None),
            Format::Png => &series[0],
        };
        let (fits, shown) = (|most: f64| self.clips || brightest.round() <= most, text::number(brightest));
        if picture.depth <= 8 && fits(u8::MAX.into()) {
            let bytes = picture.pixels.iter().map(|pixel| pixel.round() as u8);
            self.write_png(picture, png::BitDepth::Eight, bytes.collect())?;
            Ok(None)
        } else if fits(u16::MAX.into()) {
            let bytes = picture.pixels.iter().flat_map(|pixel| (pixel.round() as u16).to_be_bytes());
            self.write_png(picture, png::BitDepth::Sixteen, bytes.collect())?;
            let remedy = "which some viewers show as nearly black; --clip keeps 8";
            Ok((picture.depth <= 8).then(|| format!("the result reaches {shown}, so it is saved in 16 bits, {remedy}")))
        } else {
            // The solve may have taken long, so its result is kept beside the file that cannot hold it.
            let spare = self.file.path().with_extension("tif");
            let is_kept = !spare.exists() && write_tiff(&OutputFile::check(&spare)?).is_ok();
            let remedy =
                if is_kept { format!("it is in {} instead", spare.display()) } else { "name a .tif file".into() };
            let cause =
                format!("the result reaches {shown}, and PNG ends at 65535; {remedy} (--clip would cut it off)");
            Err(Error::writing(self.file.path(), cause))
        }
    }

    fn write_png(&self, picture: &Picture, depth: png::BitDepth, bytes: Vec<u8>) -> Result<()> {
        let [width, height] = ['X', 'Y'].map(|name| picture.find(name).map_or(1, |axis| picture.axes[axis].len as u32));
        self.file.write(|sink| {
            let mut encoder = png::Encoder::new(sink, width, height);
            encoder.set_color(if colours(picture) == 3 { png::ColorType::Rgb } else { png::ColorType::Grayscale });
            encoder.set_depth(depth);
            encoder.set_pixel_dims(picture.resolution.and_then(pixels_to_the_metre));
            let mut writer = encoder.write_header()?;
            writer.write_image_data(&bytes)?;
            Ok(writer.finish()?)
        })
    }
}

fn colours(picture: &Picture) -> usize {
    picture.find('S').map_or(1, |axis| picture.axes[axis].len)
}

fn pixels_to_the_metre(Resolution { x, y, unit }: Resolution) -> Option<png::PixelDimensions> {
    let metres = match unit {
        Resolution::INCH => 0.0254,
        Resolution::CENTIMETRE => 0.01,
        _ => return None,
    };
    let [xppu, yppu] = [x, y].map(|[pixels, units]| (f64::from(pixels) / f64::from(units) / metres).round() as u32);
    Some(png::PixelDimensions { xppu, yppu, unit: png::Unit::Meter })
}
