//! `cycloid completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::error::Result;
use crate::job::Status;
use crate::output::OutputFile;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(cycloid completions bash)")]
pub(super) struct Arguments {
    /// The shell that will read the script
    shell: Shell,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    // The generator panics if it cannot write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "cycloid", &mut script);
    OutputFile::standard_output().write_bytes(script)?;
    Ok(Status::Succeeded)
}
