//! `plansmith place`.

use super::output::Output;
use crate::Result;

#[derive(clap::Args)]
pub(super) struct Arguments {}

pub(super) fn run(_: &Arguments, _: Output) -> Result<bool> {
    Err(crate::Error::invalid("this subcommand is not in this build"))
}
