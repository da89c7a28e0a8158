//! `plansmith completions`.

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::output::Output;
use crate::Result;

/// Print the script with which a shell completes subcommands and flags
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  plansmith completions bash > ~/.local/share/bash-completion/completions/plansmith")]
pub(super) struct Arguments {
    /// The shell that will read the script
    shell: Shell,
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    let mut script = Vec::new();
    let mut command = super::Arguments::command();
    clap_complete::generate(arguments.shell, &mut command, "plansmith", &mut script);
    let script = String::from_utf8_lossy(&script);
    output.print(|| json!({ "script": script }).to_string(), || script.to_string())?;
    Ok(true)
}
