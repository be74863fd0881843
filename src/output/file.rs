//! Output files: checked before the work starts, and replaced only when the new contents are complete.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cycloid::destination::Destination;

use super::CsvWriter;
use crate::error::{Error, Result};
use crate::signals;

/// A path that could be written when it was checked.
pub(crate) struct OutputFile {
    path: PathBuf,
    destination: Destination,
}

impl OutputFile {
    pub(crate) fn standard_output() -> Self {
        Self { path: "standard output".into(), destination: Destination::StandardOutput }
    }

    /// Tries the path without changing what is there. `-` is standard output.
    pub(crate) fn check(path: &Path) -> Result<Self> {
        if path == "-" {
            return Ok(Self::standard_output());
        }
        let destination = Destination::of(path).and_then(|found| found.try_out().map(|()| found));
        Ok(Self { path: path.to_owned(), destination: destination.map_err(|cause| Error::writing(path, cause))? })
    }

    /// The path as the user gave it.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The one name of a regular file, by which two paths to it are recognised.
    pub(crate) fn identity(&self) -> Option<&Path> {
        self.destination.file()
    }

    pub(crate) fn is_standard_output(&self) -> bool {
        self.destination == Destination::StandardOutput
    }

    /// Writes the contents. If anything fails, a file that was there before is left as it was.
    pub(crate) fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let write = || self.destination.write(contents);
        if self.identity().is_some() { signals::sheltered(write) } else { write() }
            .map_err(|cause| Error::writing(&self.path, cause))
    }

    pub(crate) fn write_bytes(&self, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.write(|file| file.write_all(bytes.as_ref()))
    }

    /// Writes a header and then the rows, separated by tabs if the name ends in `.tsv`.
    pub(crate) fn write_csv(
        &self,
        header: impl IntoIterator<Item = impl AsRef<str>>,
        rows: impl FnOnce(&mut CsvWriter) -> io::Result<()>,
    ) -> Result<()> {
        let has_tabs = self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tsv"));
        self.write(|file| {
            let mut writer = CsvWriter::new(file, if has_tabs { b'\t' } else { b',' });
            header.into_iter().try_for_each(|name| writer.text(name.as_ref()))?;
            writer.end_row()?;
            rows(&mut writer)?;
            writer.finish()
        })
    }
}
