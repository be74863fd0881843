//! The numbers behind a figure, for those who want to draw it their own way.

use super::OutputFile;
use crate::error::Result;
use crate::report::Figure;

impl OutputFile {
    /// Writes a row for each point. Series are numbered, since a name may be empty or appear twice.
    pub(crate) fn write_points(&self, figure: &Figure) -> Result<()> {
        let [x, y] = figure.labels();
        self.write_csv(["series", "name", x, y], |rows| {
            for (number, (name, points)) in (1..).zip(figure.data()) {
                for &(x, y) in points {
                    rows.number(f64::from(number))?;
                    rows.text(name)?;
                    rows.numbers(&[x, y])?;
                    rows.end_row()?;
                }
            }
            Ok(())
        })
    }
}
