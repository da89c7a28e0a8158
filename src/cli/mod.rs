//! The `plansmith` command: one file for each subcommand, and no planning logic.

mod output;
mod search;
mod signals;

mod checkpoint;
mod completions;
mod estimate;
mod map;
mod memory;
mod model;
mod place;
mod train;
mod tune;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use output::Output;

/// Makes the planning decisions of an ML system.
#[derive(Parser)]
#[command(name = "plansmith", version, after_help = EXIT_STATUSES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object in place of the report for people
    #[arg(long, global = true)]
    json: bool,
}

const EXIT_STATUSES: &str =
    "Exit status: 0 answered; 1 no valid answer exists or was found; 2 bad input, or past a limit.";

#[derive(Subcommand)]
enum Command {
    Place(place::Arguments),
    Estimate(estimate::Arguments),
    Model(model::Arguments),
    Train(train::Arguments),
    Checkpoint(checkpoint::Arguments),
    Map(map::Arguments),
    Memory(memory::Arguments),
    Tune(tune::Arguments),
    Completions(completions::Arguments),
}

/// Runs the command and returns its exit status.
pub fn main(words: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let arguments = match Arguments::try_parse_from(words) {
        Ok(arguments) => arguments,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    let output = Output { json: arguments.json };
    // Each subcommand says whether it has a valid answer.
    let answered = match &arguments.command {
        Command::Place(arguments) => place::run(arguments, output),
        Command::Estimate(arguments) => estimate::run(arguments, output),
        Command::Model(arguments) => model::run(arguments, output),
        Command::Train(arguments) => train::run(arguments, output),
        Command::Checkpoint(arguments) => checkpoint::run(arguments, output),
        Command::Map(arguments) => map::run(arguments, output),
        Command::Memory(arguments) => memory::run(arguments, output),
        Command::Tune(arguments) => tune::run(arguments, output),
        Command::Completions(arguments) => completions::run(arguments, output),
    };
    crate::formats::outputs::release();
    match answered {
        Ok(answered) => u8::from(!answered),
        Err(error) => {
            output::note("error", error);
            2
        }
    }
}
