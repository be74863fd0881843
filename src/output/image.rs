//! Images as PNG and TIFF files. No value is cut off or rescaled unasked.

use std::io::{self, Cursor};

use tiff::TiffResult;
use tiff::encoder::colortype::{ColorType, Gray32Float, Gray64Float};
use tiff::encoder::{TiffEncoder, TiffValue};

use super::{OutputFile, text};
use crate::data::image::Picture;
use crate::error::{Error, Result};

/// Single precision holds the whole range of an image whose brightest value is in here.
const SINGLE_RANGE: std::ops::Range<f64> = 1e-25..1e38;

/// A file that can hold an image of a given shape.
pub(crate) struct ImageFile {
    file: OutputFile,
    is_png: bool,
    shape: Vec<usize>,
    /// The bits of a value in the input.
    depth: u8,
    clips: bool,
}

impl ImageFile {
    /// The file for an image like `input`, in the format that its name ends in.
    pub(crate) fn new(file: OutputFile, input: &Picture, clips: bool) -> Result<Self> {
        let ending = file.path().extension().map(|ending| ending.to_string_lossy().to_lowercase());
        let is_png = ending.as_deref() == Some("png");
        let fits_png = |pixel: &f64| pixel.is_nan() || (pixel.fract() == 0.0 && *pixel <= u16::MAX.into());
        let fault = if is_png && input.shape.len() > 2 {
            "a PNG file cannot hold a stack; name a .tif file"
        } else if is_png && !input.pixels.iter().all(fits_png) {
            "a PNG file holds only whole numbers up to 65535, and the image has others; name a .tif file"
        } else if !is_png && !matches!(ending.as_deref(), Some("tif" | "tiff")) && file.identity().is_some() {
            "its name must end in .tif, .tiff or .png"
        } else {
            return Ok(Self { file, is_png, shape: input.shape.clone(), depth: input.depth, clips });
        };
        Err(Error::writing(file.path(), fault))
    }

    /// Writes the pixels, and returns what the user should know about the file.
    pub(crate) fn save(&self, pixels: &[f64]) -> Result<Option<String>> {
        let brightest = pixels.iter().copied().fold(0.0, f64::max);
        if !self.is_png {
            return self.write_tiff(&self.file, pixels, brightest).map(|()| None);
        }
        let (fits, shown) = (|most: f64| self.clips || brightest.round() <= most, text::number(brightest));
        if self.depth <= 8 && fits(u8::MAX.into()) {
            self.write_png(png::BitDepth::Eight, pixels.iter().map(|pixel| pixel.round() as u8).collect())?;
            Ok(None)
        } else if fits(u16::MAX.into()) {
            let bytes = pixels.iter().flat_map(|pixel| (pixel.round() as u16).to_be_bytes());
            self.write_png(png::BitDepth::Sixteen, bytes.collect())?;
            let remedy = "which some viewers show as nearly black; --clip keeps 8";
            Ok((self.depth <= 8).then(|| format!("the result reaches {shown}, so it is saved in 16 bits, {remedy}")))
        } else {
            // The solve may have taken long, so its result is kept beside the file that cannot hold it.
            let spare = self.file.path().with_extension("tif");
            let is_kept = !spare.exists() && self.write_tiff(&OutputFile::check(&spare)?, pixels, brightest).is_ok();
            let remedy =
                if is_kept { format!("it is in {} instead", spare.display()) } else { "name a .tif file".into() };
            let cause =
                format!("the result reaches {shown}, and PNG ends at 65535; {remedy} (--clip would cut it off)");
            Err(Error::writing(self.file.path(), cause))
        }
    }

    /// (width, height).
    fn plane(&self) -> (u32, u32) {
        (self.shape[self.shape.len() - 1] as u32, self.shape[self.shape.len() - 2] as u32)
    }

    fn write_png(&self, depth: png::BitDepth, bytes: Vec<u8>) -> Result<()> {
        self.file.write(|sink| {
            let mut encoder = png::Encoder::new(sink, self.plane().0, self.plane().1);
            encoder.set_color(png::ColorType::Grayscale);
            encoder.set_depth(depth);
            let mut writer = encoder.write_header()?;
            writer.write_image_data(&bytes)?;
            Ok(writer.finish()?)
        })
    }

    fn write_tiff(&self, file: &OutputFile, pixels: &[f64], brightest: f64) -> Result<()> {
        let bytes = if self.depth <= 32 && (brightest == 0.0 || SINGLE_RANGE.contains(&brightest)) {
            self.pages::<Gray32Float>(&pixels.iter().map(|&pixel| pixel as f32).collect::<Vec<_>>())
        } else {
            self.pages::<Gray64Float>(pixels)
        };
        file.write(|sink| sink.write_all(&bytes.map_err(io::Error::other)?))
    }

    fn pages<C: ColorType>(&self, values: &[C::Inner]) -> TiffResult<Vec<u8>>
    where
        [C::Inner]: TiffValue,
    {
        let (mut bytes, (width, height)) = (Cursor::new(Vec::new()), self.plane());
        let mut encoder = TiffEncoder::new(&mut bytes)?;
        values.chunks((width * height) as usize).try_for_each(|page| encoder.write_image::<C>(width, height, page))?;
        Ok(bytes.into_inner())
    }
}
