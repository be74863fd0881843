//! TIFF files of floats, with the axes and the pixel size of the input.

use std::io::Cursor;

use tiff::TiffResult;
use tiff::encoder::{Rational, TiffEncoder};
use tiff::tags::{Tag, Type};

use crate::data::image::description::{self, Paging};
use crate::data::image::{Picture, Resolution};

const FLOAT: u16 = 3;

pub(super) fn encode(series: &[Picture], is_double: bool) -> TiffResult<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut bytes)?;
    let width: usize = if is_double { 8 } else { 4 };
    for (picture, mut description) in series.iter().zip(description::write(series, is_double)) {
        let paging @ Paging { rows, columns, samples, is_planar, .. } = Paging::of(picture);
        let strips = if is_planar { samples } else { 1 };
        let (strip_bytes, colours) = (width * rows * columns * samples / strips, if samples == 3 { 3 } else { 1 });
        let mut offset = 0;
        for page in 0..paging.pages() {
            let mut directory = encoder.image_directory()?;
            // ImageJ reads a stack as one run of bytes, so all the planes go with the first page.
            if page == 0 && is_double {
                offset = directory.write_data(picture.pixels.as_slice())?;
            } else if page == 0 {
                offset =
                    directory.write_data(&*picture.pixels.iter().map(|&pixel| pixel as f32).collect::<Vec<_>>())?;
            }
            let starts = (0..strips).map(|strip| (offset as usize + (page * strips + strip) * strip_bytes) as u32);
            directory.write_tag(Tag::ImageWidth, columns as u32)?;
            directory.write_tag(Tag::ImageLength, rows as u32)?;
            directory.write_tag(Tag::BitsPerSample, &*vec![8 * width as u16; samples])?;
            directory.write_tag(Tag::Compression, 1_u16)?;
            directory.write_tag(Tag::PhotometricInterpretation, if colours == 3 { 2_u16 } else { 1 })?;
            directory.write_tag(Tag::StripOffsets, &*starts.collect::<Vec<_>>())?;
            directory.write_tag(Tag::SamplesPerPixel, samples as u16)?;
            directory.write_tag(Tag::RowsPerStrip, rows as u32)?;
            directory.write_tag(Tag::StripByteCounts, &*vec![strip_bytes as u32; strips])?;
            directory.write_tag(Tag::PlanarConfiguration, 1 + u16::from(is_planar))?;
            directory.write_tag(Tag::SampleFormat, &*vec![FLOAT; samples])?;
            if samples > colours {
                directory.write_tag(Tag::ExtraSamples, &*vec![0_u16; samples - colours])?;
            }
            if let Some(Resolution { x, y, unit }) = picture.resolution {
                directory.write_tag(Tag::XResolution, Rational { n: x[0], d: x[1] })?;
                directory.write_tag(Tag::YResolution, Rational { n: y[0], d: y[1] })?;
                directory.write_tag(Tag::ResolutionUnit, unit)?;
            }
            if let Some(text) = description.take() {
                // As bytes, since the encoder refuses a µ in text.
                let entry = directory.write_entry_bytes(Type::ASCII, format!("{text}\0").as_bytes())?;
                directory.extend_from(&[(Tag::ImageDescription, entry)].into_iter().collect());
            }
            directory.finish()?;
        }
    }
    Ok(bytes.into_inner())
}
