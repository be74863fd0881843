//! CSV whose numbers read back exactly and whose text a spreadsheet will not run as a formula.

use std::io::{self, Write};

use crate::data::number;

pub(crate) struct CsvWriter<'w>(csv::Writer<&'w mut dyn Write>);

impl<'w> CsvWriter<'w> {
    pub(super) fn new(sink: &'w mut dyn Write, delimiter: u8) -> Self {
        Self(csv::WriterBuilder::new().delimiter(delimiter).from_writer(sink))
    }

    /// Text that could start a formula gets the apostrophe with which spreadsheets mark a cell as text.
    pub(crate) fn text(&mut self, text: &str) -> io::Result<()> {
        const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
        let is_formula = text.trim_start().starts_with(FORMULA_STARTS) && number::plain(text.as_bytes()).is_none();
        if is_formula || text.starts_with(['\t', '\r']) {
            return Ok(self.0.write_field(format!("'{text}"))?);
        }
        Ok(self.0.write_field(text)?)
    }

    pub(crate) fn number(&mut self, value: f64) -> io::Result<()> {
        Ok(self.0.write_field(number::exact(value))?)
    }

    pub(crate) fn numbers(&mut self, values: &[f64]) -> io::Result<()> {
        values.iter().try_for_each(|&value| self.number(value))
    }

    pub(crate) fn end_row(&mut self) -> io::Result<()> {
        Ok(self.0.write_record(None::<&[u8]>)?)
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}
