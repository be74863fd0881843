//! A sheet of a workbook, as the text that a careful export to CSV would give. Titles, headers and totals are then
//! found as in any text table, and a line of that text is the row of the sheet.

use std::io::Cursor;
use std::path::Path;

use calamine::{Data, Reader, SheetType, SheetVisible, Sheets};

use super::number;
use crate::error::{Error, Result, listed, quoted, refuse, require};

/// A sheet may have 2³⁴ cells, and one stray value in its far corner would make a table of them all.
const MOST_CELLS: usize = 1 << 28;

type Workbook<'b> = Sheets<Cursor<&'b [u8]>>;

struct Cell {
    row: usize,
    column: usize,
    text: String,
}

/// The sheet that is named, or else the only visible one that holds anything.
pub(super) fn as_csv(path: &Path, bytes: &[u8], wanted: Option<&str>) -> Result<Vec<u8>> {
    let file = path.display();
    let Ok(mut book) = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)) else {
        refuse!(
            "{file} is a compressed zip archive, or a workbook that is damaged or has a password; unpack it, or save it again"
        )
    };
    let sheets: Vec<_> =
        book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).cloned().collect();
    let mut read = |name: &str| cells(&mut book, name).map_err(|cause| Error::reading(path, cause));
    if let Some(wanted) = wanted {
        let names = || sheets.iter().map(|sheet| sheet.name.as_str());
        let alike = || names().find(|name| name.trim().to_lowercase() == wanted.trim().to_lowercase());
        let numbered = || names().nth(wanted.parse::<usize>().ok()?.checked_sub(1)?);
        let Some(name) = names().find(|&name| name == wanted).or_else(alike).or_else(numbered) else {
            refuse!("{file} has no sheet {}; its sheets are {}", quoted(wanted), listed(names()))
        };
        return csv(path, read(name)?);
    }
    let (mut names, mut filled) = (Vec::new(), Vec::new());
    for sheet in sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        let cells = read(&sheet.name)?;
        if !cells.is_empty() {
            names.push(&sheet.name);
            filled = cells;
        }
    }
    require!(names.len() < 2, "{file} has the sheets {}; name one with --sheet", listed(names));
    csv(path, filled)
}

/// Those that are not blank.
fn cells(book: &mut Workbook, sheet: &str) -> Result<Vec<Cell>, calamine::Error> {
    let mut cells = Vec::new();
    let mut add = |row: usize, column: usize, value: &Data| {
        cells.extend(Some(Cell { row, column, text: text(value) }).filter(|cell| !cell.text.is_empty()));
    };
    if let Sheets::Xlsx(book) = book {
        // Cell by cell, since the library's range would hold the blanks too.
        let mut reader = book.worksheet_cells_reader(sheet)?;
        while let Some(cell) = reader.next_cell()? {
            let (row, column) = cell.get_position();
            add(row as usize, column as usize, &cell.get_value().clone().into());
        }
    } else {
        let range = book.worksheet_range(sheet)?;
        let (top, left) = range.start().unwrap_or_default();
        range.used_cells().for_each(|(row, column, value)| add(top as usize + row, left as usize + column, value));
    }
    Ok(cells)
}

fn text(value: &Data) -> String {
    match value {
        Data::Float(value) => number::exact(*value),
        Data::DateTime(moment) if moment.is_datetime() => match moment.to_ymd_hms_milli() {
            (_, _, _, hour, minute, second, _) if moment.as_f64() < 1.0 => format!("{hour:02}:{minute:02}:{second:02}"),
            (year, month, day, 0, 0, 0, 0) => format!("{year:04}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        other => other.to_string().replace("\r\n", " ").replace(['\r', '\n'], " ").trim().into(),
    }
}

fn csv(path: &Path, mut cells: Vec<Cell>) -> Result<Vec<u8>> {
    cells.sort_by_key(|cell| (cell.row, cell.column));
    cells.dedup_by_key(|cell| (cell.row, cell.column));
    let mut columns: Vec<usize> = cells.iter().map(|cell| cell.column).collect();
    columns.sort_unstable();
    columns.dedup();
    let rows = || cells.chunk_by(|one, next| one.row == next.row);
    let (height, last) = (rows().count(), cells.last().map_or(0, |cell| cell.row));
    require!(
        height.saturating_mul(columns.len()).max(last) <= MOST_CELLS,
        "{}: the sheet is past the limit of {MOST_CELLS} cells; save it as CSV",
        path.display()
    );
    let (mut text, mut line) = (String::new(), 0);
    for row in rows() {
        text.extend(std::iter::repeat_n('\n', row[0].row - std::mem::replace(&mut line, row[0].row)));
        let mut row = row.iter().peekable();
        for (at, &column) in columns.iter().enumerate() {
            text.extend((at > 0).then_some(','));
            match row.next_if(|cell| cell.column == column) {
                Some(cell) if cell.text.contains([',', '"']) => {
                    text.extend(["\"", &cell.text.replace('"', "\"\""), "\""])
                }
                Some(cell) => text.push_str(&cell.text),
                None => {}
            }
        }
    }
    Ok(text.into_bytes())
}
