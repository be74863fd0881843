//! The svmlight (LIBSVM) format: a line is `label index:value index:value ... # comment`.

use std::io::{BufRead, Read};
use std::path::Path;

use super::records::MOST_ROW_BYTES;
use super::{Table, Text, number, reserve};
use crate::error::{Error, Result, quoted, refuse, require};

/// The greatest feature index, as in LIBSVM.
const MOST_INDEX: u64 = i32::MAX as u64;
/// The name of the labels' column.
pub(crate) const LABEL: &str = "label";

/// Rows in compressed sparse form. The indices are as the file has them, and ascend within a row.
pub(crate) struct SparseRows {
    pub values: Vec<f64>,
    pub indices: Vec<i64>,
    pub pointers: Vec<i64>,
}

fn tokens(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let content = line.split(|&byte| byte == b'#').next().unwrap_or_default();
    content.split(u8::is_ascii_whitespace).filter(|token| !token.is_empty() && !token.starts_with(b"qid:"))
}

/// The index, which is `u64::MAX` if it is any greater, and the text of the value.
fn entry(token: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, value) = token.split_at(token.iter().position(|byte| !byte.is_ascii_digit()).filter(|&end| end > 0)?);
    let append = |index: u64, digit: &u8| index.saturating_mul(10).saturating_add((digit - b'0').into());
    Some((digits.iter().fold(0, append), value.strip_prefix(b":")?))
}

/// Whether most of the first lines that have more than a label go on with `index:value`. A title or a time of day may
/// look so too, but not line after line.
pub(super) fn resembles(sample: &[u8]) -> bool {
    const LINES: usize = 21;
    let is_entry = |token| entry(token).is_some_and(|(_, value)| !value.iter().any(|byte| b",;|:".contains(byte)));
    let verdict = |line| match tokens(line).take(3).collect::<Vec<_>>()[..] {
        [] => None,
        [only] if number::plain(only).is_some() => None,
        [only] => Some(is_entry(only)),
        [_, ref entries @ ..] => Some(entries.iter().all(|token| is_entry(token))),
    };
    let verdicts: Vec<bool> =
        sample.split(|byte| matches!(byte, b'\n' | b'\r')).filter_map(verdict).take(LINES).collect();
    let agreeing = verdicts.iter().filter(|&&verdict| verdict).count();
    2 * agreeing + usize::from(verdicts.first() == Some(&true)) > verdicts.len()
}

/// The labels, which are blank where a line has none, and the features.
pub(crate) fn read(path: &Path, text: Text) -> Result<(Table, SparseRows)> {
    let mut labels = Table::new(path, vec![LABEL.into()]);
    let mut rows = SparseRows { values: Vec::new(), indices: Vec::new(), pointers: vec![0] };
    let has_line_feeds = text.sample().contains(&b'\n') || !text.sample().contains(&b'\r');
    let line_end = if has_line_feeds { b'\n' } else { b'\r' };
    let (mut reader, mut line, mut entries) = (text.into_reader(), Vec::new(), Vec::new());
    for number in 1.. {
        line.clear();
        let mut limited = reader.by_ref().take(MOST_ROW_BYTES as u64);
        if limited.read_until(line_end, &mut line).map_err(|cause| Error::reading(path, cause))? == 0 {
            break;
        }
        let located = |Error(cause)| Error(format!("{}, line {number}: {cause}", path.display()));
        if let Some(label) = parse_row(&line, &mut entries).map_err(located)? {
            reserve(&mut rows.values, entries.len(), path)?;
            reserve(&mut rows.indices, entries.len(), path)?;
            rows.indices.extend(entries.iter().map(|entry| entry.0));
            rows.values.extend(entries.iter().map(|entry| entry.1));
            rows.pointers.push(rows.values.len() as i64);
            let cell = if label.is_nan() { labels.text_cell("")? } else { label };
            labels.cells.push(cell);
            labels.end_row(Some(number));
        }
    }
    Ok((labels.finished(None)?, rows))
}

/// The label or NaN, with the entries sorted by index. `None` for a blank line.
fn parse_row(line: &[u8], entries: &mut Vec<(i64, f64)>) -> Result<Option<f64>> {
    require!(line.len() < MOST_ROW_BYTES, "the row is past the limit of {MOST_ROW_BYTES} bytes");
    let shown = |token| quoted(&String::from_utf8_lossy(token));
    let mut tokens = tokens(line).peekable();
    if tokens.peek().is_none() {
        return Ok(None);
    }
    let label = match tokens.next_if(|token| !token.contains(&b':')) {
        Some(token) => {
            number::plain(token).ok_or_else(|| Error(format!("the label {} is not a number", shown(token))))?
        }
        None => f64::NAN,
    };
    entries.clear();
    for token in tokens {
        let Some((index, value)) = entry(token) else { refuse!("{} is not of the form index:value", shown(token)) };
        require!(
            index <= MOST_INDEX,
            "the index of {} is past the limit of {MOST_INDEX}; renumber the features",
            shown(token)
        );
        let Some(value) = number::plain(value) else {
            refuse!("feature {index}: {} is not a finite number", shown(value))
        };
        entries.push((index as i64, value));
    }
    entries.sort_unstable_by_key(|entry| entry.0);
    if let Some(pair) = entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        refuse!("feature {} occurs twice; keep one of its values", pair[0].0);
    }
    Ok(Some(label))
}
