//! The numbers behind a figure, for those who want to draw it their own way.

use super::figure::Figure;
use crate::error::Result;
use crate::output::OutputFile;

impl Figure {
    /// Writes a row for each point. Series are numbered, since a name may be empty or appear twice.
    pub(crate) fn write_csv(&self, file: &OutputFile) -> Result<()> {
        file.write_csv(["series", "name", &self.x.label, &self.y.label], |rows| {
            for (number, series) in (1..).zip(&self.series) {
                for &(x, y) in &series.points {
                    rows.number(f64::from(number))?;
                    rows.text(&series.name)?;
                    rows.numbers(&[x, y])?;
                    rows.end_row()?;
                }
            }
            Ok(())
        })
    }
}
