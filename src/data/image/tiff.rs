//! TIFF files: their pages, and the series that the descriptions make of them.

use std::io::Cursor;
use std::ops::Range;

use tiff::decoder::{Decoder, Limits, ifd::Value};
use tiff::tags::Tag;

use super::description::{self, Series};
use super::samples::{Kind, Samples};
use super::{Axis, MOST_BYTES, Outcome, Picture, Resolution, count_values};

const CUT_SHORT: &str = "it is cut short; copy or save it again";
const BLACK_IS_ZERO: u16 = 1;
const RGB: u16 = 2;
/// The photometric interpretations whose samples are counts: grey either way, RGB, a palette and a mask.
const STORED_AS_COUNTS: Range<u16> = 0..5;

type File<'a> = Decoder<Cursor<&'a [u8]>>;

/// The pages that can be planes of one series have the same form.
#[derive(Clone, PartialEq)]
pub(super) struct Form {
    /// Y and X, with S before or after them.
    pub axes: Vec<Axis>,
    samples: Samples,
    has_alpha: bool,
}

impl Form {
    pub(super) fn values(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).fold(1, usize::saturating_mul)
    }
}

pub(super) struct Page {
    /// Among all directories, thumbnails included.
    index: usize,
    pub form: Form,
    pub description: String,
    resolution: Option<Resolution>,
}

fn open(bytes: &[u8]) -> Outcome<File<'_>> {
    let mut limits = Limits::default();
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (MOST_BYTES, MOST_BYTES);
    limits.ifd_value_size = MOST_BYTES;
    Ok(Decoder::new(Cursor::new(bytes))?.with_limits(limits))
}

pub(super) fn read(mut bytes: Vec<u8>) -> Outcome<Vec<Picture>> {
    let (mut file, mut pages, mut directories) = (open(&bytes)?, Vec::new(), Vec::new());
    for index in 0.. {
        if file.find_tag_unsigned::<u32>(Tag::NewSubfileType)?.is_none_or(|kind| kind & 1 == 0) {
            pages.push(page(&mut file, index, bytes[0] == b'M')?);
            directories.extend(file.ifd_pointer().map(|pointer| pointer.0 as usize));
        }
        if !file.more_images() {
            break;
        }
        file.next_image()?;
    }
    directories.into_iter().for_each(|directory| mark_as_grey(&mut bytes, directory));
    let (mut file, mut values) = (open(&bytes)?, 0);
    let mut pictures = Vec::new();
    for Series { axes, pages: members, origin } in description::series(&pages)? {
        let Page { form, resolution, .. } = &pages[members[0]];
        let mut pixels = vec![0.0; count_values(axes.iter().map(|axis| axis.len), values)?];
        values += pixels.len();
        if members.len() * form.values() < pixels.len() {
            file.seek_to_image(pages[members[0]].index)?;
            read_run(&mut file, &bytes, form, &mut pixels)?;
        } else {
            for (member, plane) in members.iter().zip(pixels.chunks_mut(form.values())) {
                file.seek_to_image(pages[*member].index)?;
                read_page(&mut file, &bytes, form, plane)?;
            }
        }
        let mut picture = Picture { pixels, axes, depth: form.samples.bits as u8, resolution: *resolution, origin };
        if form.has_alpha {
            picture.remove_alpha();
        }
        pictures.push(picture);
    }
    Ok(pictures)
}

fn page(file: &mut File, index: usize, is_big_endian: bool) -> Outcome<Page> {
    let mut first = |tag| Outcome::Ok(file.find_tag_unsigned_vec::<u16>(tag)?.and_then(|all| all.first().copied()));
    let photometric = first(Tag::PhotometricInterpretation)?.unwrap_or(BLACK_IS_ZERO);
    if matches!(first(Tag::Compression)?, Some(6 | 7)) {
        return Err("its JPEG compression has altered the counts; save it uncompressed, or with LZW or deflate".into());
    }
    if !STORED_AS_COUNTS.contains(&photometric) {
        return Err("its colours are CMYK, YCbCr or Lab, which are not counts; save it as RGB or grey".into());
    }
    let kind = match first(Tag::SampleFormat)? {
        Some(2) => Kind::Signed,
        Some(3) => Kind::Float,
        Some(5 | 6) => return Err("its values are complex; save their squared magnitude".into()),
        _ => Kind::Unsigned,
    };
    let samples = Samples::new(first(Tag::BitsPerSample)?.unwrap_or(1).into(), kind, is_big_endian)?;
    let colours = Axis { name: 'S', len: first(Tag::SamplesPerPixel)?.unwrap_or(1).into() };
    let is_planar = first(Tag::PlanarConfiguration)? == Some(2);
    let has_alpha =
        matches!(first(Tag::ExtraSamples)?, Some(1 | 2)) && colours.len == if photometric == RGB { 4 } else { 2 };
    let unit = first(Tag::ResolutionUnit)?.unwrap_or(Resolution::INCH);
    let (columns, rows) = file.dimensions()?;
    let mut axes = vec![Axis { name: 'Y', len: rows as usize }, Axis { name: 'X', len: columns as usize }];
    if colours.len > 1 {
        axes.insert(if is_planar { 0 } else { 2 }, colours);
    }
    count_values(axes.iter().map(|axis| axis.len), 0)?;
    let mut fraction = |tag| if let Ok(Some(Value::Rational(n, d))) = file.find_tag(tag) { Some([n, d]) } else { None };
    let resolution = fraction(Tag::XResolution).zip(fraction(Tag::YResolution)).map(|(x, y)| Resolution { x, y, unit });
    Ok(Page { index, form: Form { axes, samples, has_alpha }, description: description_of(file)?, resolution })
}

/// As bytes, since instruments write µ in any encoding.
fn description_of(file: &mut File) -> Outcome<String> {
    let mut directory = file.image_ifd();
    let Some(entry) = directory.find_entry(Tag::ImageDescription) else { return Ok(String::new()) };
    let mut bytes = vec![0; (entry.count() as usize).min(MOST_BYTES)];
    directory.find_tag_bytes(Tag::ImageDescription, &mut bytes, 0)?;
    Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').into())
}

/// The decoder inverts MinIsWhite pages, refuses palettes and drops extra samples, all for the sake of display. With
/// the directory's photometric interpretation overwritten it hands over what is stored.
fn mark_as_grey(bytes: &mut [u8], directory: usize) {
    let (is_big_endian, is_big_tiff) = (bytes[0] == b'M', bytes[2..4].contains(&43));
    let short = |value: u16| if is_big_endian { value.to_be_bytes() } else { value.to_le_bytes() };
    let (header, entry_bytes, value_at) = if is_big_tiff { (8, 20, 12) } else { (2, 12, 8) };
    let key = [short(Tag::PhotometricInterpretation.to_u16()), short(tiff::tags::Type::SHORT.to_u16())].concat();
    let entries = bytes.get_mut(directory + header..).unwrap_or_default().chunks_exact_mut(entry_bytes);
    // The tags ascend, and few come before this one.
    if let Some(entry) = entries.take(16).find(|entry| entry.starts_with(&key)) {
        entry[value_at..][..2].copy_from_slice(&short(BLACK_IS_ZERO));
    }
}

fn is_compressed(file: &mut File) -> Outcome<bool> {
    Ok(file.find_tag_unsigned::<u16>(Tag::Compression)?.is_some_and(|method| method != 1))
}

/// The values in a stored row of the page.
fn row_values(form: &Form) -> usize {
    form.axes.iter().skip_while(|axis| axis.name != 'X').map(|axis| axis.len).product()
}

/// Reads a stack that has one directory for all its planes, as ImageJ writes large ones.
fn read_run(file: &mut File, bytes: &[u8], form: &Form, pixels: &mut [f64]) -> Outcome<()> {
    let start = file.find_tag_unsigned_vec::<usize>(Tag::StripOffsets)?.and_then(|offsets| offsets.first().copied());
    let start = start.filter(|_| !is_compressed(file).unwrap_or(true)).ok_or("it lacks some of its pages")?;
    let (width, stride) = (row_values(form), form.samples.row_bytes(row_values(form)));
    let stored = bytes.get(start..).and_then(|rest| rest.get(..pixels.len() / width * stride)).ok_or(CUT_SHORT)?;
    stored.chunks(stride).zip(pixels.chunks_mut(width)).for_each(|(row, out)| form.samples.decode(row, out));
    Ok(())
}

/// Reads the strips or tiles of a page.
fn read_page(file: &mut File, bytes: &[u8], form: &Form, pixels: &mut [f64]) -> Outcome<()> {
    let ((columns, rows), (tile_columns, tile_rows)) = (file.dimensions()?, file.chunk_dimensions());
    let [columns, rows, tile_columns, tile_rows] =
        [columns, rows, tile_columns, tile_rows].map(|len| len.max(1) as usize);
    let (width, is_compressed) = (row_values(form), is_compressed(file)?);
    let (per_pixel, across, down) = (width / columns, columns.div_ceil(tile_columns), rows.div_ceil(tile_rows));
    let offsets = match file.find_tag_unsigned_vec::<usize>(Tag::TileOffsets)? {
        Some(offsets) => offsets,
        None => file.find_tag_unsigned_vec(Tag::StripOffsets)?.unwrap_or_default(),
    };
    for (plane, pixels) in pixels.chunks_mut(rows * width).enumerate() {
        for tile in 0..across * down {
            let (index, top, left) =
                (plane * across * down + tile, tile / across * tile_rows, tile % across * tile_columns);
            let (height, values) = (tile_rows.min(rows - top), per_pixel * tile_columns.min(columns - left));
            let start = *offsets.get(index).ok_or(CUT_SHORT)?;
            let mut decoded = is_compressed.then(|| file.read_chunk(index as u32)).transpose()?;
            let buffer = decoded.as_mut().map(|decoded| decoded.as_buffer(0));
            let mut samples = form.samples;
            let (stored, stride) = match &buffer {
                Some(buffer) => {
                    samples.is_big_endian = cfg!(target_endian = "big");
                    (buffer.as_bytes(), samples.row_bytes(values))
                }
                None => (bytes.get(start..).unwrap_or_default(), samples.row_bytes(per_pixel * tile_columns)),
            };
            let stored = stored.get(..height.saturating_mul(stride)).ok_or(CUT_SHORT)?;
            for (row, out) in stored.chunks(stride).zip(pixels[top * width..].chunks_mut(width)) {
                samples.decode(row, &mut out[per_pixel * left..][..values]);
            }
        }
    }
    Ok(())
}
