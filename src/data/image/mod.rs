//! Images from PNG, TIFF and FITS files, with their axes. Values are those that are stored: nothing is scaled to a
//! range, inverted or looked up for display.

pub(crate) mod description;
pub(crate) mod fits;
mod picture;
mod png;
mod samples;
mod tiff;

use std::io::Read;
use std::path::Path;

use flate2::read::MultiGzDecoder;
pub(crate) use picture::{Axis, Origin, Picture, Resolution};

use crate::error::{Error, Result};

/// Why a file cannot be read, in the decoder's words or ours.
type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// The most values in a file, over all its frames, channels and series: 2 GB of doubles.
const MOST_VALUES: usize = 1 << 28;
/// Those in eight bytes each, and room for headers.
const MOST_BYTES: usize = MOST_VALUES * 9;

/// The series of a file, of which there is at least one. The format is told by the first bytes.
pub(crate) fn read(path: &Path) -> Result<Vec<Picture>> {
    let decode = || {
        let mut bytes = whole(std::fs::File::open(path)?)?;
        if bytes.starts_with(&[0x1f, 0x8b]) {
            bytes = whole(MultiGzDecoder::new(bytes.as_slice()))?;
        }
        let mut series = match bytes.as_slice() {
            [0x89, b'P', b'N', b'G', ..] => vec![png::read(&bytes)?],
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => tiff::read(bytes)?,
            [b'S', b'I', b'M', b'P', b'L', b'E', ..] => fits::read(&bytes)?,
            [0xff, 0xd8, ..] => Err("it is a JPEG file, whose compression has altered the counts; use PNG or TIFF")?,
            _ => Err("it is not a PNG, TIFF or FITS file")?,
        };
        series.iter_mut().for_each(Picture::merge_equal_colours);
        Outcome::Ok(series)
    };
    decode().map_err(|cause| Error::reading(path, cause))
}

fn whole(file: impl Read) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MOST_BYTES {
        return Err(format!("it is past the limit of {} MB; split it", MOST_BYTES / 1_000_000).into());
    }
    Ok(bytes)
}

/// The values of an array of these lengths, if the file may hold them beside the `earlier` ones.
fn count_values(lengths: impl IntoIterator<Item = usize>, earlier: usize) -> Outcome<usize> {
    match lengths.into_iter().fold(1, usize::saturating_mul) {
        0 => Err("it holds an empty image".into()),
        count if count.saturating_add(earlier) > MOST_VALUES => {
            Err(format!("it is past the limit of {MOST_VALUES} values; split it").into())
        }
        count => Ok(count),
    }
}
