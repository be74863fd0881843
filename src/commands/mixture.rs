//! `cycloid mixture`.

use crate::error::{Result, refuse};
use crate::job::Status;

#[derive(clap::Args)]
pub(super) struct Arguments {}

pub(super) fn run(_: &Arguments) -> Result<Status> {
    refuse!("mixture is not available yet")
}
