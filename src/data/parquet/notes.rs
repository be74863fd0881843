//! What pandas and Arrow note in a Parquet file about its columns, which Parquet's own types cannot say.

use std::collections::HashMap;

use base64::Engine;
use chrono::{DateTime, Days, Months, NaiveDate, TimeDelta};
use parquet::file::metadata::FileMetaData;
use serde_json::Value;

#[derive(Default)]
pub(super) struct Note {
    pub is_index: bool,
    pub categories: Option<Order>,
    /// pandas' name for the length of a period, if the numbers count periods since 1970.
    pub period: Option<String>,
}

/// Where the order of a column's categories is.
pub(super) enum Order {
    Unstated,
    InDictionary,
    Listed(Vec<String>),
}

/// By the columns' names. Notes that cannot be understood are passed over, as other readers do.
pub(super) fn read(metadata: &FileMetaData) -> HashMap<String, Note> {
    let entry = |key: &str| metadata.key_value_metadata()?.iter().find(|entry| entry.key == key)?.value.as_deref();
    let mut notes: HashMap<String, Note> = HashMap::new();
    let arrow = entry("ARROW:schema").and_then(|text| base64::prelude::BASE64_STANDARD.decode(text).ok());
    for (name, order) in arrow.as_deref().and_then(dictionaries).unwrap_or_default() {
        notes.entry(name).or_default().categories = Some(order);
    }
    let pandas: Value = entry("pandas").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let list = |key: &str| pandas[key].as_array().into_iter().flatten();
    for name in list("index_columns").filter_map(Value::as_str) {
        notes.entry(name.into()).or_default().is_index = true;
    }
    for column in list("columns") {
        let Some(name) = column["field_name"].as_str().or(column["name"].as_str()) else { continue };
        let note = notes.entry(name.into()).or_default();
        if column["pandas_type"] == "categorical" {
            note.categories = Some(Order::InDictionary);
        }
        let period = column["numpy_type"].as_str().and_then(|kind| kind.strip_prefix("period[")?.strip_suffix(']'));
        note.period = period.map(String::from);
    }
    notes
}

/// A table of a FlatBuffer, which is the encoding of Arrow's schema. Arrow's own reader is a larger build than this
/// whole program, and only three fields are wanted.
#[derive(Clone, Copy)]
struct Flat<'b> {
    bytes: &'b [u8],
    at: usize,
}

impl<'b> Flat<'b> {
    fn word<const N: usize>(self, at: usize) -> Option<[u8; N]> {
        self.bytes.get(at..)?.first_chunk().copied()
    }

    /// What the offset at this place points to.
    fn follow(self, at: usize) -> Option<Self> {
        Some(Self { at: at + u32::from_le_bytes(self.word(at)?) as usize, ..self })
    }

    fn field(self, slot: usize) -> Option<usize> {
        let slots = self.at.checked_add_signed(-(i32::from_le_bytes(self.word(self.at)?) as isize))?;
        let short = |at: usize| self.word(slots + at).map(u16::from_le_bytes).map(usize::from);
        let place = Some(4 + 2 * slot).filter(|&place| short(0).is_some_and(|size| place < size))?;
        short(place).filter(|&offset| offset > 0).map(|offset| self.at + offset)
    }

    fn child(self, slot: usize) -> Option<Self> {
        self.follow(self.field(slot)?)
    }

    fn length(self) -> usize {
        self.word(self.at).map_or(0, u32::from_le_bytes) as usize
    }

    fn children(self, slot: usize) -> impl Iterator<Item = Self> {
        let items = |list: Self| (1..=list.length()).map_while(move |item| list.follow(list.at + 4 * item));
        self.child(slot).into_iter().flat_map(items)
    }

    fn text(self, slot: usize) -> Option<&'b str> {
        let text = self.child(slot)?;
        str::from_utf8(self.bytes.get(text.at + 4..)?.get(..text.length())?).ok()
    }
}

/// The columns that Arrow holds as dictionaries: R's factors, and the categories of pandas and polars.
fn dictionaries(message: &[u8]) -> Option<Vec<(String, Order)>> {
    // The slots of Message.header, Schema.fields, and Field.name, dictionary and custom_metadata.
    const SCHEMA: usize = 2;
    const FIELDS: usize = 1;
    const NAME: usize = 0;
    const DICTIONARY: usize = 4;
    const METADATA: usize = 6;
    let root = Flat { bytes: message.strip_prefix(&[0xff; 4]).unwrap_or(message).get(4..)?, at: 0 }.follow(0)?;
    let dictionary = |field: Flat| {
        field.field(DICTIONARY)?;
        let note =
            |key: &str| field.children(METADATA).find(|pair| pair.text(0).is_some_and(|own| own.starts_with(key)));
        let order = match note("_PL_ENUM_VALUES").and_then(|pair| pair.text(1)) {
            Some(values) => Order::Listed(enum_values(values)),
            // polars lists those of a Categorical as it met them.
            None if note("_PL_CATEGORICAL").is_some() => Order::Unstated,
            None => Order::InDictionary,
        };
        Some((field.text(NAME)?.to_owned(), order))
    };
    Some(root.child(SCHEMA)?.children(FIELDS).filter_map(dictionary).collect())
}

/// polars writes them as `3;low4;high`.
fn enum_values(mut text: &str) -> Vec<String> {
    let next = || {
        let (length, rest) = text.split_once(';')?;
        let value;
        (value, text) = rest.split_at_checked(length.parse().ok()?)?;
        Some(value.into())
    };
    std::iter::from_fn(next).collect()
}

/// The time at which the period with this number begins, in microseconds. `None` for a missing one.
pub(super) fn period_start(length: &str, number: i64) -> Option<i64> {
    const MONTHS: [&str; 12] = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
    const WEEKDAYS: [&str; 7] = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"];
    let (unit, end) = length
        .trim_start_matches(|c: char| c.is_ascii_digit())
        .split_once('-')
        .unwrap_or((length.trim_start_matches(|c: char| c.is_ascii_digit()), ""));
    let epoch = DateTime::UNIX_EPOCH.naive_utc();
    // A financial year that ends in March begins nine months before the year that it is named for.
    let early = MONTHS.iter().position(|month| *month == end).map_or(0, |month| 11 - month as i64);
    let months = |each: i64| {
        let since_year_zero = number.checked_mul(each)?.checked_add(12 * 1970 - early)?;
        let first =
            NaiveDate::from_ymd_opt(0, 1, 1)?.checked_add_months(Months::new(since_year_zero.try_into().ok()?))?;
        first.and_hms_opt(0, 0, 0)
    };
    let after = |span: Option<TimeDelta>| epoch.checked_add_signed(span?);
    let start = match unit {
        "Y" | "A" => months(12),
        "Q" => months(3),
        "M" => months(1),
        "W" => {
            // Week 1 ends on the first such weekday from Sunday, 4 January 1970.
            let last_day = WEEKDAYS.iter().position(|day| *day == end).map_or(0, |day| (day + 1) % 7);
            after(TimeDelta::try_weeks(number))?.checked_sub_days(Days::new(10 - last_day as u64))
        }
        "B" => after(TimeDelta::try_days(number.checked_add(number.checked_add(3)?.div_euclid(5) * 2)?)),
        "D" => after(TimeDelta::try_days(number)),
        "h" | "H" => after(TimeDelta::try_hours(number)),
        "min" | "T" => after(TimeDelta::try_minutes(number)),
        "s" | "S" => after(TimeDelta::try_seconds(number)),
        "ms" | "L" => after(TimeDelta::try_milliseconds(number)),
        "us" | "U" => after(Some(TimeDelta::microseconds(number))),
        _ => after(Some(TimeDelta::nanoseconds(number))),
    };
    start.map(|start| start.and_utc().timestamp_micros())
}
