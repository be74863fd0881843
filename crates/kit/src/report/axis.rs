//! From the data's units to the plot's, in which ticks are one apart.
//!
//! The plotting library sees only small, finite, linear coordinates: its own log axes stop at 10⁻¹⁰.

use kuva::render::render_utils::compute_tick_step;

use crate::text::significant;

const TICKS: usize = 5;
/// The gaps between names, such as dates, that fit along an axis.
const NAMED_TICKS: f64 = 3.5;
/// Larger values are treated as infinite, so that no difference of two overflows.
const LARGEST: f64 = 1e305;
/// The room left around the data, as a share of its range.
const PADDING: f64 = 0.03;
/// A range narrower than this share of its values is rounding.
const FLAT: f64 = 1e-13;
/// Points further outside than this many ticks are moved in, to coordinates that a browser can draw.
const FAR: f64 = 1e4;
const LONGEST_NAME: usize = 22;

/// What was asked of an axis.
#[derive(Clone, Debug, Default)]
pub struct Scale {
    pub label: String,
    pub is_log: bool,
    pub range: Option<(f64, f64)>,
    /// The labels of 0, 1, …, in place of numbers.
    pub names: Vec<String>,
}

impl Scale {
    pub fn new(label: &str) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    /// The value or its logarithm, if the axis can show it.
    fn straighten(&self, value: f64) -> Option<f64> {
        Some(if self.is_log { value.log10() } else { value }).filter(|value| value.abs() < LARGEST)
    }
}

/// A scale fitted to its data.
#[derive(Clone)]
pub struct Axis {
    scale: Scale,
    step: f64,
    /// The number of steps from zero to the tick at position 0.
    origin: f64,
    pub low: f64,
    pub high: f64,
}

impl Axis {
    /// With `label_all`, every name has a tick.
    pub fn fit(scale: &Scale, values: impl Iterator<Item = f64>, label_all: bool) -> Self {
        let fixed = scale.range.and_then(|(low, high)| scale.straighten(low).zip(scale.straighten(high)));
        let (low, high) = fixed.filter(|(low, high)| low < high).unwrap_or_else(|| {
            let (low, high) = extent(values.filter_map(|value| scale.straighten(value))).unwrap_or((0.0, 1.0));
            match high - low {
                ..2.0 if scale.is_log => (low.floor() - PADDING, high.ceil().max(low.floor() + 1.0) + PADDING),
                _ => padded(low, high, PADDING),
            }
        });
        let step = match compute_tick_step(low, high, TICKS) {
            _ if !scale.names.is_empty() && label_all => 1.0,
            _ if !scale.names.is_empty() => ((high - low) / NAMED_TICKS).ceil(),
            step if scale.is_log => step.floor().max(1.0),
            step => step,
        };
        let origin = (low / step).floor();
        Self { scale: scale.clone(), step, origin, low: low / step - origin, high: high / step - origin }
    }

    /// The position of a value, if the axis can show it.
    pub fn place(&self, value: f64) -> Option<f64> {
        self.scale.straighten(value).map(|value| (value / self.step - self.origin).clamp(-FAR, FAR))
    }

    /// The label of the tick at a position.
    pub fn label(&self, position: f64) -> String {
        let steps = position.round() + self.origin;
        let value = steps * self.step;
        if !self.scale.names.is_empty() {
            let name = (value >= 0.0).then(|| self.scale.names.get(value as usize)).flatten();
            name.map_or_else(String::new, |name| shorten(name, LONGEST_NAME))
        } else if self.scale.is_log {
            power_of_ten(value as i32)
        } else {
            // A step has at most two digits, and the count of steps adds its own.
            significant(value, 3 + steps.abs().max(1.0).log10() as usize).replace('-', "−")
        }
    }

    /// The number of characters in the longest label.
    pub fn longest_label(&self) -> usize {
        let ticks = self.low.ceil() as i32..=self.high.floor() as i32;
        ticks.map(|tick| self.label(tick.into()).chars().count()).max().unwrap_or(0)
    }
}

/// The least and the greatest value.
pub fn extent(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let values = values.filter(|value| value.abs() < LARGEST);
    values.map(|value| (value, value)).reduce(|(low, high), (value, _)| (low.min(value), high.max(value)))
}

/// The interval widened by a share of its length, or by its own size if it is a point.
pub fn padded(low: f64, high: f64, share: f64) -> (f64, f64) {
    let size = low.abs().max(high.abs());
    let room = match high - low {
        _ if size < 1.0 / LARGEST => 1.0,
        length if length > FLAT * size => share * length,
        _ => 0.5 * size,
    };
    (low - room, high + room)
}

/// The text cut in the middle, since names often differ only at their ends.
pub fn shorten(text: &str, most: usize) -> String {
    let characters: Vec<char> = text.chars().collect();
    if characters.len() <= most {
        return text.into();
    }
    characters[..most / 2].iter().chain(&['…']).chain(&characters[characters.len() + 1 - most / 2..]).collect()
}

fn power_of_ten(exponent: i32) -> String {
    const RAISED: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let raise = |c: char| c.to_digit(10).map_or('⁻', |digit| RAISED[digit as usize]);
    match exponent {
        0 => "1".into(),
        1 => "10".into(),
        _ => "10".chars().chain(exponent.to_string().chars().map(raise)).collect(),
    }
}
