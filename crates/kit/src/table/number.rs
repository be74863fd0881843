//! Numbers as people and spreadsheets write them.

use std::str::FromStr;

use crate::error::quoted;

/// What stands between thousands in some locale, besides the point or comma that is not the decimal mark.
const GROUP_SPACES: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// The decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Point,
    Comma,
}

impl FromStr for Mark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "." | "point" => Ok(Self::Point),
            "," | "comma" => Ok(Self::Comma),
            _ => Err("give point or comma"),
        }
    }
}

/// A finite number in the notation of programming languages.
#[inline]
pub fn plain(bytes: &[u8]) -> Option<f64> {
    fast_float2::parse(bytes).ok().filter(|value: &f64| value.is_finite())
}

/// The plain number with which the bytes begin, and its length.
#[inline]
pub fn leading(bytes: &[u8]) -> Option<(f64, usize)> {
    short(bytes)
        .or_else(|| fast_float2::parse_partial(bytes).ok().filter(|(value, _): &(f64, usize)| value.is_finite()))
}

/// The same for a sign and at most seven digits and point, which is most of what is measured. They are read from one
/// word, since a loop over so few digits mispredicts its end nearly every time.
#[inline(always)]
fn short(bytes: &[u8]) -> Option<(f64, usize)> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    const POWERS: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
    let sign = usize::from(*bytes.first()? == b'-');
    let word: &[u8; 8] = bytes.get(sign..)?.first_chunk()?;
    let digits = u64::from_le_bytes(*word) ^ (EACH * u64::from(b'0'));
    // The top bit of each byte that is no digit. A carry can only come from a byte that ends the number.
    let others = (digits.wrapping_add(EACH * (0x80 - 10)) | digits) & (EACH * 0x80);
    let whole = others.trailing_zeros() as usize / 8;
    let has_point = *word.get(whole)? == b'.';
    let end = (if has_point { others & (others - 1) } else { others }).trailing_zeros() as usize / 8;
    let count = end - usize::from(has_point);
    if count == 0 || word.get(end)?.eq_ignore_ascii_case(&b'e') {
        return None;
    }
    // Close the gap of the point, align the digits on the right, and add them up in pairs, fours and eights.
    let before = (1 << (8 * whole)) - 1;
    let eight = ((digits & before) | ((digits >> 8) & !before)) << (8 * (8 - count));
    let pairs = (eight.wrapping_mul(10) + (eight >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let number = (fours.wrapping_mul(10_000) + (fours >> 32)) as u32;
    // Both are exact, so the quotient is rounded correctly.
    let size = f64::from(number) / POWERS[count - whole];
    Some((f64::from_bits(size.to_bits() | (sign as u64) << 63), sign + end))
}

/// A finite number with this decimal mark, whose thousands may be grouped and whose minus may be typographic.
pub fn localised(text: &str, mark: Mark) -> Option<f64> {
    let (decimal, group) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
    let (sign, unsigned) = match text.strip_prefix(['-', '−', '–']) {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == decimal) {
        return None;
    }
    let (whole, fraction) = unsigned.split_once(decimal).map_or((unsigned, None), |(whole, rest)| (whole, Some(rest)));
    let mut groups = whole.split(|c| c == group || GROUP_SPACES.contains(&c));
    let leading = groups.next()?;
    let may_lead = (1..=3).contains(&leading.len()) && is_digits(leading) && !leading.starts_with('0');
    let mut digits = [sign, leading].concat();
    for three in groups {
        (may_lead && three.len() == 3 && is_digits(three)).then(|| digits.push_str(three))?;
    }
    if let Some(fraction) = fraction {
        digits.extend([".", fraction]);
    }
    plain(digits.as_bytes())
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the text is a number under each mark, but not the same one, as 1,234 is.
pub fn is_ambiguous(text: &str) -> bool {
    matches!((localised(text, Mark::Point), localised(text, Mark::Comma)), (Some(a), Some(b)) if a != b)
}

/// Whether the text is a number with something about it, such as $12, 12%, (12) or 12-.
pub fn is_decorated(text: &str) -> bool {
    let bare = text.trim_matches(|c: char| c.is_whitespace() || "$€£¥₹%()+-−'".contains(c));
    let is_wide = |c: char| ('０'..='９').contains(&c);
    [Mark::Point, Mark::Comma].iter().any(|&mark| localised(bare, mark).is_some())
        || (bare.contains(is_wide) && !bare.contains(char::is_alphabetic))
}

/// How programs write that there is no value. The letter case matters: Nat is a name, and Na is sodium.
const MISSING: [&str; 15] =
    ["", "NA", "na", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "#N/A", "NaT", "?"];

/// Whether the text is one of the usual ways to say that there is no value.
pub fn is_missing(text: &str) -> bool {
    MISSING.contains(&text) || (text.starts_with('#') && text.ends_with(['!', '?']))
}

/// The same among numbers, where no word could be a label.
pub fn is_missing_number(text: &str) -> bool {
    is_missing(text) || MISSING.iter().chain(&["none", ".", "-", "–", "—"]).any(|word| word.eq_ignore_ascii_case(text))
}

/// The shortest text that reads back as the same number, with an exponent where that is easier to read.
pub fn exact(value: f64) -> String {
    let is_moderate = value == 0.0 || (1e-5..1e16).contains(&value.abs());
    // Adding zero turns −0 into 0.
    if is_moderate { (value + 0.0).to_string() } else { format!("{value:e}") }
}

/// What to say about a cell such as 1,234.
pub fn ambiguity(cell: &str) -> String {
    format!("{} may have decimals or thousands; pass --decimal point or --decimal comma", quoted(cell))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_short_number_is_read_as_any_other(text in "[-+]?[0-9]{0,8}[.]?[0-9]{0,8}[,eE.é/:-][0-9,]{0,9}") {
            let bits = |found: Option<(f64, usize)>| found.map(|(value, length)| (value.to_bits(), length));
            let general = fast_float2::parse_partial(&text).ok().filter(|found: &(f64, usize)| found.0.is_finite());
            prop_assert_eq!(bits(super::leading(text.as_bytes())), bits(general));
        }
    }
}
