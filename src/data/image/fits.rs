//! FITS files: headers of 80-character cards, each followed by its big-endian array, in blocks of 2880 bytes.

use super::samples::{Kind, Samples};
use super::{Axis, Origin, Outcome, Picture, count_values};

pub(crate) const CARD: usize = 80;
pub(crate) const BLOCK: usize = 2880;
const CUT_SHORT: &str = "it is cut short; copy or save it again";
/// The names that pipelines give to the errors, weights and flags that they store beside an image.
const COMPANIONS: [&str; 14] =
    ["ERR", "ERROR", "UNCERT", "SIGMA", "VAR", "IVAR", "STAT", "DQ", "QUAL", "FLAGS", "MASK", "WHT", "WEIGHT", "CON"];
/// The keywords that tell how the values are stored, and so do not hold for a result. NAXISn is one too.
const STORAGE: [&str; 13] = [
    "SIMPLE", "XTENSION", "BITPIX", "EXTEND", "PCOUNT", "GCOUNT", "BSCALE", "BZERO", "BLANK", "DATAMIN", "DATAMAX",
    "CHECKSUM", "DATASUM",
];

fn keyword(card: &str) -> &str {
    card[..8].trim_end()
}

struct Header(Vec<String>);

impl Header {
    fn text(&self, key: &str) -> Option<&str> {
        let value = self.0.iter().find(|card| keyword(card) == key)?[8..].strip_prefix('=')?.trim_start();
        let end = if value.starts_with('\'') { '\'' } else { '/' };
        value.strip_prefix('\'').unwrap_or(value).split(end).next().map(str::trim)
    }

    fn number(&self, key: &str) -> Outcome<Option<f64>> {
        let parse =
            |text: &str| text.replace('D', "E").parse().map_err(|_| format!("its {key} is '{text}', not a number"));
        Ok(self.text(key).filter(|text| !text.is_empty()).map(parse).transpose()?)
    }

    fn size(&self, key: &str) -> Outcome<usize> {
        Ok(self.text(key).and_then(|text| text.parse().ok()).ok_or_else(|| format!("its header has no valid {key}"))?)
    }

    fn kept(&self) -> Vec<String> {
        let holds = |card: &&String| !STORAGE.contains(&keyword(card)) && !card.starts_with("NAXIS");
        self.0.iter().filter(holds).cloned().collect()
    }

    /// From the slowest.
    fn axes(&self) -> Outcome<Vec<Axis>> {
        let axis = |number: usize| {
            let name = match (number, self.text(&format!("CTYPE{number}")).unwrap_or_default()) {
                (1, _) => 'X',
                (2, _) => 'Y',
                (_, "" | "LINEAR" | "PIXEL") => 'Q',
                (_, "Z") => 'Z',
                (_, "TIME" | "UTC" | "MJD") => 'T',
                (_, "CHANNEL" | "STOKES" | "RGB") => 'C',
                _ => 'E',
            };
            Ok(Axis { name, len: self.size(&format!("NAXIS{number}"))? })
        };
        (1..=self.size("NAXIS")?).rev().map(axis).collect()
    }
}

/// An array with its header.
struct Unit<'b> {
    header: Header,
    axes: Vec<Axis>,
    samples: Samples,
    data: &'b [u8],
}

fn units(mut bytes: &[u8]) -> Outcome<Vec<Unit<'_>>> {
    let mut units = Vec::new();
    while units.is_empty() || bytes.starts_with(b"XTENSION") {
        let count = bytes.chunks_exact(CARD).position(|card| card.starts_with(b"END     ")).ok_or(CUT_SHORT)?;
        let text =
            |card: &[u8]| card.iter().map(|&byte| if (32..127).contains(&byte) { byte as char } else { '?' }).collect();
        let header = Header(bytes.chunks_exact(CARD).take(count).map(text).collect());
        let (bits, axes) = (header.number("BITPIX")?.unwrap_or(0.0), header.axes()?);
        let kind = if bits < 0.0 {
            Kind::Float
        } else if bits == 8.0 {
            Kind::Unsigned
        } else {
            Kind::Signed
        };
        let samples = Samples::new(bits.abs() as usize, kind, true)?;
        let values = axes.iter().map(|axis| axis.len).reduce(usize::saturating_mul).unwrap_or(0);
        let len = samples.row_bytes(values.saturating_add(header.size("PCOUNT").unwrap_or(0)));
        let rest = bytes.get(((count + 1) * CARD).next_multiple_of(BLOCK)..).unwrap_or_default();
        units.push(Unit { header, axes, samples, data: rest.get(..len).ok_or(CUT_SHORT)? });
        bytes = rest.get(len.next_multiple_of(BLOCK)..).unwrap_or_default();
    }
    Ok(units)
}

/// The images of a file, without their errors and flags. Rows are in the stored order, the bottom one first.
pub(super) fn read(bytes: &[u8]) -> Outcome<Vec<Picture>> {
    let units = units(bytes)?;
    let primary = units[0].data.is_empty().then(|| units[0].header.kept());
    let is_image = |unit: &&Unit| !unit.data.is_empty() && matches!(unit.header.text("XTENSION"), None | Some("IMAGE"));
    let mut images: Vec<&Unit> = units.iter().filter(is_image).collect();
    let name = |unit: &Unit| unit.header.text("EXTNAME").unwrap_or_default().to_uppercase();
    let tests: [&dyn Fn(&&Unit) -> bool; 3] =
        [&|unit| unit.axes.len() > 1, &|unit| name(unit) == "SCI", &|unit| !COMPANIONS.contains(&name(unit).as_str())];
    for is_wanted in tests {
        if images.iter().any(is_wanted) {
            images.retain(is_wanted);
        }
    }
    if images.is_empty() {
        let is_packed = units.iter().any(|unit| unit.header.text("ZIMAGE") == Some("T"));
        return Err(if is_packed {
            "its image is tile-compressed; unpack it with funpack"
        } else {
            "it holds no image"
        }
        .into());
    }
    let (mut pictures, mut values) = (Vec::new(), 0);
    for Unit { header, axes, samples, data } in images {
        let mut pixels = vec![0.0; count_values(axes.iter().map(|axis| axis.len), values)?];
        values += pixels.len();
        samples.decode(data, &mut pixels);
        let (scale, zero) = (header.number("BSCALE")?.unwrap_or(1.0), header.number("BZERO")?.unwrap_or(0.0));
        let blank =
            header.number("BLANK")?.filter(|_| header.text("BITPIX").is_some_and(|bits| !bits.starts_with('-')));
        pixels
            .iter_mut()
            .for_each(|pixel| *pixel = if Some(*pixel) == blank { f64::NAN } else { zero + scale * *pixel });
        let row = (axes.len() == 1).then_some(Axis { name: 'Y', len: 1 });
        let (axes, origin) = (
            row.into_iter().chain(axes.clone()).collect(),
            Origin::Fits { cards: header.kept(), primary: primary.clone() },
        );
        pictures.push(Picture { pixels, axes, depth: samples.bits as u8, resolution: None, origin });
    }
    Ok(pictures)
}
