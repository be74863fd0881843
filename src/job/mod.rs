//! The frame of every command: check the outputs, read, compute, and deliver the answer with its exit status.

mod flags;
mod solve;

use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use cycloid::Threads;
use serde_json::Value;

use crate::data::{ReadFlags, Source, Table};
use crate::error::{Error, Result, printable, require};
use crate::output::{Meter, OutputFile};
use crate::report::Page;
use crate::signals;
pub(crate) use flags::{JobFlags, SolveFlags, non_negative};
pub(crate) use solve::Solved;

/// How a command that ran to its end went, as its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Status {
    Succeeded = 0,
    /// A solve did not converge, or a claim did not hold.
    FellShort = 1,
    Interrupted = signals::INTERRUPTED,
}

/// A result in its two forms.
pub(crate) struct Answer {
    /// For people. It ends with a line break.
    pub text: String,
    /// An object, for `--json`.
    pub json: Value,
}

pub(crate) struct Job<'f> {
    flags: &'f JobFlags,
    title: String,
    report: Option<OutputFile>,
    /// The files that are read or written, each with its role.
    claimed: Vec<(PathBuf, &'static str)>,
    /// Whether an output file is standard output, so that the answer must go to standard error.
    is_piping: bool,
    has_checkpoint: bool,
    warnings: Vec<String>,
    failed_write: Option<Error>,
}

impl<'f> Job<'f> {
    /// `title` heads the report. No output may replace one of the `inputs`.
    pub(crate) fn new(title: impl Into<String>, flags: &'f JobFlags, inputs: &[&Path]) -> Result<Self> {
        let claimed = inputs.iter().filter_map(|path| Some((path.canonicalize().ok()?, "an input"))).collect();
        let mut job = Self {
            flags,
            title: title.into(),
            report: None,
            claimed,
            is_piping: false,
            has_checkpoint: false,
            warnings: Vec::new(),
            failed_write: None,
        };
        job.report = job.output(flags.report.as_deref())?;
        Ok(job)
    }

    /// Checks that a file can be written. Call it before the work starts.
    pub(crate) fn output(&mut self, path: Option<&Path>) -> Result<Option<OutputFile>> {
        let Some(path) = path else { return Ok(None) };
        let file = OutputFile::check(path)?;
        self.claim(&file)?;
        Ok(Some(file))
    }

    fn claim(&mut self, file: &OutputFile) -> Result<()> {
        if let Some(identity) = file.identity() {
            if let Some((_, role)) = self.claimed.iter().find(|(claimed, _)| claimed == identity) {
                return Err(Error::writing(file.path(), format!("it is also {role}; choose another name")));
            }
            self.claimed.push((identity.to_owned(), "another output"));
        }
        if file.is_standard_output() {
            require!(!self.is_piping && !self.flags.json, "two results cannot both go to standard output; name a file");
            self.is_piping = true;
        }
        Ok(())
    }

    /// Takes the outcome of writing a file. A failure is reported after the answer, which is thus not lost with it.
    pub(crate) fn saved(&mut self, outcome: Result<()>) {
        self.failed_write = self.failed_write.take().or(outcome.err());
    }

    /// Opens a data file, with a progress bar if reading it takes long.
    pub(crate) fn open(&self, path: &Path, flags: &ReadFlags) -> Result<Source> {
        Source::open(path, flags, self.meter("reading"))
    }

    /// Reads a table, and passes on its warnings.
    pub(crate) fn read_table(&mut self, path: &Path, flags: &ReadFlags) -> Result<Table> {
        let table = self.open(path, flags)?.into_table(path, flags)?;
        table.warnings().iter().for_each(|warning| self.warn(warning));
        Ok(table)
    }

    /// Says something once, now on standard error and later in the JSON object and the report.
    pub(crate) fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if !self.warnings.contains(&warning) {
            if !self.flags.quiet {
                // A closed standard error is no reason to give up the work.
                let _ = writeln!(io::stderr(), "warning: {}", printable(&warning));
            }
            self.warnings.push(warning);
        }
    }

    pub(crate) fn meter(&self, label: &str) -> Meter {
        Meter::new(label, self.flags.quiet)
    }

    pub(crate) fn threads(&self) -> Threads {
        Threads::new(self.flags.threads.map(NonZero::get))
    }

    pub(crate) fn seed(&self) -> u64 {
        self.flags.seed.unwrap_or(0)
    }

    pub(crate) fn wants_report(&self) -> bool {
        self.report.is_some()
    }

    /// Prints the answer and, if a report was asked for, has `illustrate` fill its page.
    pub(crate) fn finish(
        mut self,
        status: Status,
        mut answer: Answer,
        illustrate: impl FnOnce(&mut Page) -> Result<()>,
    ) -> Result<Status> {
        if let Some(file) = self.report.take() {
            let mut page = Page::new(&self.title);
            page.warnings(&self.warnings);
            self.saved(illustrate(&mut page).and_then(|()| file.write_bytes(page.contents(file.path()))));
        }
        let printed = if self.flags.json {
            answer.json["warnings"] = std::mem::take(&mut self.warnings).into();
            OutputFile::standard_output().write(|out| {
                serde_json::to_writer(&mut *out, &answer.json)?;
                writeln!(out)
            })
        } else if self.is_piping {
            let _ = io::stderr().write_all(answer.text.as_bytes());
            Ok(())
        } else {
            OutputFile::standard_output().write_bytes(answer.text)
        };
        self.saved(printed);
        self.failed_write.map_or(Ok(status), Err)
    }
}
