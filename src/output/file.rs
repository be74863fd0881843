//! Output files: checked before the work starts, and replaced only when the new contents are complete.

use std::fs::{self, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use super::CsvWriter;
use crate::error::{Error, Result};
use crate::signals;

/// A path that could be written when it was checked.
pub(crate) struct OutputFile {
    path: PathBuf,
    target: Target,
}

enum Target {
    StandardOutput,
    /// A device or a pipe, which must be written in place.
    Stream,
    /// A regular file, with symbolic links followed so that they survive.
    File(PathBuf),
}

impl OutputFile {
    pub(crate) fn standard_output() -> Self {
        Self { path: "standard output".into(), target: Target::StandardOutput }
    }

    /// Tries the path without changing what is there. `-` is standard output.
    pub(crate) fn check(path: &Path) -> Result<Self> {
        if path == "-" || path == "/dev/stdout" {
            return Ok(Self::standard_output());
        }
        let target = Self::locate(path).map_err(|cause| Error::writing(path, cause))?;
        Ok(Self { path: path.to_owned(), target })
    }

    fn locate(path: &Path) -> io::Result<Target> {
        let names_folder = path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
        let Some(name) = path.file_name().filter(|_| !names_folder) else {
            return Err(io::Error::other("it names a folder; give a file name"));
        };
        let resolved = match fs::metadata(path) {
            Ok(found) if !found.is_file() => return Ok(Target::Stream),
            Ok(found) if found.permissions().readonly() => return Err(io::Error::other("the file is read-only")),
            Ok(_) => path.canonicalize()?,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
                let missing = |_| io::Error::other(format!("the folder {} does not exist", folder.display()));
                folder.canonicalize().map_err(missing)?.join(name)
            }
            Err(cause) => return Err(cause),
        };
        AtomicWriteFile::open(&resolved)?.discard()?;
        Ok(Target::File(resolved))
    }

    /// The path as the user gave it.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The one name of a regular file, by which two paths to it are recognised.
    pub(crate) fn identity(&self) -> Option<&Path> {
        if let Target::File(path) = &self.target { Some(path) } else { None }
    }

    pub(crate) fn is_standard_output(&self) -> bool {
        matches!(self.target, Target::StandardOutput)
    }

    /// Writes the contents. If anything fails, a file that was there before is left as it was.
    pub(crate) fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let buffered = |sink: &mut dyn Write| {
            let mut writer = BufWriter::new(sink);
            contents(&mut writer)?;
            writer.flush()
        };
        match &self.target {
            Target::StandardOutput => buffered(&mut io::stdout().lock()),
            Target::Stream => OpenOptions::new().write(true).open(&self.path).and_then(|mut file| buffered(&mut file)),
            Target::File(path) => signals::sheltered(|| {
                let mut file = AtomicWriteFile::open(path)?;
                buffered(&mut file)?;
                file.commit()
            }),
        }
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
