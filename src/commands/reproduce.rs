//! `cycloid reproduce`.

use crate::error::{Result, refuse};
use crate::job::Status;

#[derive(clap::Args)]
pub(super) struct Arguments {}

pub(super) fn run(_: &Arguments) -> Result<Status> {
    refuse!("reproduce is not available yet")
}
