//! The `cycloid` command as a library, so that the binary and the Python package run the same code.
#![warn(missing_docs)]

mod commands;
mod data;
mod job;
mod output;
mod signals;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use clap::Parser;
use cycloid_kit::{error, report};

/// The exit status for bad input, bad usage or a failed write.
const REFUSED: u8 = 2;

/// Runs a command line, whose first item is the program's name, and returns the exit status: 0 converged, 1 ran but
/// did not converge, 2 bad input, usage or a failed write, 130 interrupted.
///
/// It may be called again in the same process, but not from two threads at once. While it runs it answers SIGINT and
/// SIGTERM; one that comes before there is a result to keep ends the process.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    let _watch = signals::Watch::start();
    match commands::Cli::try_parse_from(args).map(commands::Cli::run) {
        Ok(Ok(status)) => status as u8,
        Ok(Err(error)) => {
            // There is nowhere left to report a failure to write this.
            let _ = writeln!(io::stderr(), "error: {error}");
            REFUSED
        }
        Err(usage) => match usage.print().and_then(|()| io::stdout().flush()) {
            Ok(()) if !usage.use_stderr() => 0,
            _ => REFUSED,
        },
    }
}

/// Writes a file as the command writes its outputs: if that fails, a file that was there before is left as it was.
pub fn write_file(path: &Path, contents: &str) -> Result<(), error::Error> {
    output::OutputFile::check(path)?.write_bytes(contents)
}
