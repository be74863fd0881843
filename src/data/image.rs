//! Grey values from PNG and TIFF files, as they are stored: nothing is scaled or cut off.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use clap::ValueEnum;
use cycloid::model::Image;
use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;

use crate::error::{Error, Result};

/// Why a file cannot be read, in the decoder's words or ours.
type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// The greatest image, in four channels of eight bytes.
const MOST_BYTES: usize = Image::MOST_PIXELS.saturating_mul(32);

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Channel {
    Red,
    Green,
    Blue,
}

/// An image or a stack.
pub(crate) struct Picture {
    /// Row after row. A fully transparent pixel is NaN.
    pub pixels: Vec<f64>,
    /// (rows, columns) or (planes, rows, columns).
    pub shape: Vec<usize>,
    /// The bits of a stored value.
    pub depth: u8,
}

impl Picture {
    pub(crate) fn size(&self) -> String {
        self.shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" × ")
    }
}

/// Tells the format by the first bytes. A colour image needs a `channel`, unless all of them are equal.
pub(crate) fn read(path: &Path, channel: Option<Channel>) -> Result<Picture> {
    let decode = || {
        let mut file = BufReader::new(File::open(path)?);
        match file.fill_buf()? {
            [0x89, b'P', b'N', b'G', ..] => read_png(file, channel),
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => read_tiff(file, channel),
            [0xff, 0xd8, ..] => {
                Err("it is a JPEG file, whose compression has altered the counts; use PNG or TIFF".into())
            }
            [b'S', b'I', b'M', b'P', b'L', b'E', ..] => {
                Err("it is a FITS file; save it as TIFF, or pass its array to cycloid.models.Deconvolution".into())
            }
            _ => Err("it is not a PNG or TIFF file".into()),
        }
    };
    decode().map_err(|cause| Error::reading(path, cause))
}

fn read_png(file: BufReader<File>, channel: Option<Channel>) -> Outcome<Picture> {
    let mut decoder = png::Decoder::new_with_limits(file, png::Limits { bytes: MOST_BYTES });
    decoder.set_transformations(png::Transformations::EXPAND);
    let mut reader = decoder.read_info()?;
    let shape = vec![reader.info().height as usize, reader.info().width as usize];
    let count = Image::count(&shape)?;
    if reader.info().is_animated() {
        return Err("it is an animation; save a stack as TIFF".into());
    }
    let mut bytes = Vec::new();
    let len = reader.output_buffer_size().unwrap_or(usize::MAX);
    bytes.try_reserve_exact(len)?;
    bytes.resize(len, 0);
    let frame = reader.next_frame(&mut bytes)?;
    let (depth, samples) = (frame.bit_depth as u8, frame.color_type.samples());
    let mut pixels = Vec::new();
    append_grey(&mut pixels, count, samples, channel, |pixel, sample| match pixel * samples + sample {
        at if depth == 16 => u16::from_be_bytes([bytes[2 * at], bytes[2 * at + 1]]).into(),
        at => bytes[at].into(),
    })?;
    Ok(Picture { pixels, shape, depth })
}

fn read_tiff(file: BufReader<File>, channel: Option<Channel>) -> Outcome<Picture> {
    let mut limits = Limits::default();
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (MOST_BYTES, MOST_BYTES);
    let mut decoder = Decoder::new(file)?.with_limits(limits);
    let description = decoder.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default();
    let (mut picture, mut planes) = (Picture { pixels: Vec::new(), shape: Vec::new(), depth: 0 }, 0);
    loop {
        let is_thumbnail = decoder.find_tag_unsigned::<u32>(Tag::NewSubfileType)?.is_some_and(|kind| kind & 1 == 1);
        if !is_thumbnail {
            planes += 1;
            append_page(&mut decoder, &mut picture, planes, channel)?;
        }
        if !decoder.more_images() {
            break;
        }
        decoder.next_image()?;
    }
    if planes > 1 {
        picture.shape.insert(0, planes);
    }
    Image::count(&picture.shape)?;
    require_plain_stack(&description, planes)?;
    Ok(picture)
}

fn append_page(
    decoder: &mut Decoder<BufReader<File>>,
    picture: &mut Picture,
    page: usize,
    channel: Option<Channel>,
) -> Outcome<()> {
    let (columns, rows) = decoder.dimensions().map(|(width, height)| (width as usize, height as usize))?;
    if page > 1 && picture.shape != [rows, columns] {
        return Err(format!("page {page} is {rows} × {columns}, but the first is {}", picture.size()).into());
    }
    picture.shape = vec![rows, columns];
    let count = Image::count(&picture.shape)?;
    Image::count(&[page, rows, columns])?;
    let (depth, samples) = match decoder.colortype()? {
        ColorType::Gray(depth) => (depth, 1),
        ColorType::GrayA(depth) => (depth, 2),
        ColorType::RGB(depth) => (depth, 3),
        ColorType::RGBA(depth) => (depth, 4),
        other => return Err(format!("its pixels are {other:?}; save one channel in grey").into()),
    };
    let mut stored = DecodingResult::U8(Vec::new());
    let is_planar = decoder.read_image_to_buffer(&mut stored)?.planes > 1;
    let place = |pixel: usize, sample: usize| if is_planar { sample * count + pixel } else { pixel * samples + sample };
    let value = |pixel, sample| match (&stored, place(pixel, sample)) {
        (DecodingResult::U8(bytes), _) if depth == 1 => {
            let (row, column) = (pixel / columns, pixel % columns);
            (bytes[row * columns.div_ceil(8) + column / 8] >> (7 - column % 8) & 1).into()
        }
        (DecodingResult::U8(values), at) => values[at].into(),
        (DecodingResult::U16(values), at) => values[at].into(),
        (DecodingResult::U32(values), at) => values[at].into(),
        (DecodingResult::U64(values), at) => values[at] as f64,
        (DecodingResult::I8(values), at) => values[at].into(),
        (DecodingResult::I16(values), at) => values[at].into(),
        (DecodingResult::I32(values), at) => values[at].into(),
        (DecodingResult::I64(values), at) => values[at] as f64,
        (DecodingResult::F16(values), at) => values[at].into(),
        (DecodingResult::F32(values), at) => values[at].into(),
        (DecodingResult::F64(values), at) => values[at],
    };
    if !matches!((depth, samples), (1, 1) | (8 | 16 | 32 | 64, _)) {
        return Err(format!("its values are packed in {depth} bits; save it with 8, 16 or 32").into());
    }
    picture.depth = picture.depth.max(depth);
    append_grey(&mut picture.pixels, count, samples, channel, value)
}

/// ImageJ and OME store channels and times as further pages, which must not be blurred into each other as planes.
fn require_plain_stack(description: &str, pages: usize) -> Outcome<()> {
    let stated = |keys: &[&str]| {
        let after = keys.iter().find_map(|key| Some(description.split_once(key)?.1));
        after.and_then(|text| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()).unwrap_or(1_usize)
    };
    let [channels, planes, times] =
        [["\nchannels=", " SizeC=\""], ["\nslices=", " SizeZ=\""], ["\nframes=", " SizeT=\""]]
            .map(|keys| stated(&keys));
    if pages > planes.saturating_mul(times) && channels > 1 {
        Err(format!("it holds {channels} channels; split them, and deconvolve each with its own PSF").into())
    } else if planes > 1 && times > 1 {
        Err(format!("it holds {times} stacks in time; split them, and deconvolve each").into())
    } else if stated(&["\nimages="]) > pages {
        Err(format!("it should hold {} pages, but has {pages}; save it again", stated(&["\nimages="])).into())
    } else {
        Ok(())
    }
}

/// Appends `count` pixels of grey or of red, green and blue, with or without alpha, given as `value(pixel, sample)`.
fn append_grey(
    pixels: &mut Vec<f64>,
    count: usize,
    samples: usize,
    channel: Option<Channel>,
    value: impl Fn(usize, usize) -> f64,
) -> Outcome<()> {
    let (is_colour, has_alpha) = (samples > 2, samples.is_multiple_of(2));
    let is_grey = |pixel| (1..3).all(|sample| value(pixel, sample).to_bits() == value(pixel, 0).to_bits());
    if is_colour && channel.is_none() && !(0..count).all(is_grey) {
        return Err(
            "it is a colour image; deconvolve one --channel at a time (red, green or blue), or convert it to grey"
                .into(),
        );
    }
    let wanted = channel.filter(|_| is_colour).map_or(0, |channel| channel as usize);
    let grey = |pixel| if has_alpha && value(pixel, samples - 1) == 0.0 { f64::NAN } else { value(pixel, wanted) };
    pixels.try_reserve(count)?;
    pixels.extend((0..count).map(grey));
    Ok(())
}
