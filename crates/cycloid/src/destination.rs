//! The one way in which checkpoints, models, reports and tables reach a path.

use std::fs::{self, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

/// As in Linux.
const MOST_LINKS: usize = 40;

/// What a path leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// This process's standard output, as `/dev/stdout` names it.
    StandardOutput,
    /// This process's standard error.
    StandardError,
    /// A device, a pipe or an open descriptor. It is written into, after whatever it holds.
    Stream(PathBuf),
    /// A regular file, which need not exist, by its one name. The symbolic links that lead to it are left alone.
    File(PathBuf),
}

impl Destination {
    /// Follows the path's links one by one, since the last may dangle or be a descriptor.
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut path = path.to_owned();
        for _ in 0..MOST_LINKS {
            let names_folder = path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
            let Some(name) = path.file_name().filter(|_| !names_folder) else {
                return Err(io::Error::other("it names a folder; give a file name"));
            };
            let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
            let missing =
                |_| io::Error::new(ErrorKind::NotFound, format!("the folder {} does not exist", folder.display()));
            let folder = folder.canonicalize().map_err(missing)?;
            let resolved = folder.join(name);
            if folder == Path::new("/dev/fd") || (folder.starts_with("/proc") && folder.ends_with("fd")) {
                let is_own = Path::new("/dev/fd").canonicalize().is_ok_and(|own| own == folder);
                return match name.to_str() {
                    Some("1") if is_own => Ok(Self::StandardOutput),
                    Some("2") if is_own => Ok(Self::StandardError),
                    _ if resolved.symlink_metadata().is_ok() => Ok(Self::Stream(resolved)),
                    _ => Err(io::Error::other("no such descriptor is open")),
                };
            }
            match fs::symlink_metadata(&resolved) {
                Ok(found) if found.is_symlink() => path = folder.join(fs::read_link(&resolved)?),
                Ok(found) if !found.is_file() => return Ok(Self::Stream(resolved)),
                Ok(found) if found.permissions().readonly() => {
                    return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
                }
                Ok(_) => return resolved.canonicalize().map(Self::File),
                Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Self::File(resolved)),
                Err(cause) => return Err(cause),
            }
        }
        Err(io::Error::other("its symbolic links go round in a circle"))
    }

    /// The regular file, if that is what this is.
    pub fn file(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// Finds out whether a file can be written, without changing what is there.
    pub fn try_out(&self) -> io::Result<()> {
        self.file().map_or(Ok(()), |path| AtomicWriteFile::open(path)?.discard())
    }

    /// Writes the contents. A file is replaced only once they are complete.
    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let buffered = |sink: &mut dyn Write| {
            let mut writer = BufWriter::new(sink);
            contents(&mut writer)?;
            writer.flush()
        };
        match self {
            Self::StandardOutput => buffered(&mut io::stdout().lock()),
            Self::StandardError => buffered(&mut io::stderr().lock()),
            Self::Stream(path) => buffered(&mut OpenOptions::new().append(true).open(path)?),
            Self::File(path) => {
                let mut file = AtomicWriteFile::open(path)?;
                buffered(&mut file)?;
                file.commit()
            }
        }
    }
}
