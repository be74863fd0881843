//! Numbers and tables for people.

use unicode_width::UnicodeWidthStr;

use crate::error::printable;

/// A table of more rows is cut short. `--json` and `--out` have them all.
pub const MOST_ROWS: usize = 60;
/// A weight below this is left out of a table, since first-order methods never make exact zeros.
pub const LEAST_WEIGHT: f64 = 1e-9;

/// A number to six significant digits.
pub fn number(value: f64) -> String {
    significant(value, 6)
}

/// A number to that many significant digits, with an exponent only if it is very large or small.
pub fn significant(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e9).contains(&rounded.abs()) {
        (rounded + 0.0).to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// A count with its noun, as in "1 row" and "2 rows".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Aligned columns under a header: the first to the left, the others to the right and on their decimal points.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut rows = rows.into_iter();
    let header = header.iter().map(|name| name.to_string()).collect();
    let mut shown: Vec<Vec<String>> = std::iter::once(header).chain(rows.by_ref().take(MOST_ROWS)).collect();
    (1..shown[0].len()).for_each(|column| pad_fractions(&mut shown[1..], column));
    let text = aligned(shown, |column| column == 0);
    match rows.count() {
        0 => text,
        rest => format!("{text}… and {rest} more; --json has them all\n"),
    }
}

/// One line for each fact: its name, then its value.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> String {
    aligned(facts.into_iter().map(|(name, value)| vec![name.into(), value]).collect(), |_| true)
}

/// Gives the numbers of a column equally long tails after their whole parts.
fn pad_fractions(rows: &mut [Vec<String>], column: usize) {
    let tail = |cell: &str| cell.find(['.', 'e']).map_or(0, |point| cell.len() - point);
    let cells = rows.iter_mut().filter_map(|row| row.get_mut(column));
    let numbers: Vec<&mut String> = cells.filter(|cell| cell.parse().is_ok_and(f64::is_finite)).collect();
    let longest = numbers.iter().map(|cell| tail(cell)).max().unwrap_or(0);
    numbers.into_iter().for_each(|cell| *cell += &" ".repeat(longest - tail(cell)));
}

fn aligned(mut rows: Vec<Vec<String>>, is_left: impl Fn(usize) -> bool) -> String {
    rows.iter_mut().flatten().for_each(|cell| *cell = printable(cell));
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max();
    let widths: Vec<usize> = (0..columns).filter_map(width).collect();
    let padded = |(column, cell): (usize, &String)| {
        let padding = " ".repeat(widths[column] - cell.width());
        if is_left(column) { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
    };
    let line = |row: &Vec<String>| row.iter().enumerate().map(padded).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}
