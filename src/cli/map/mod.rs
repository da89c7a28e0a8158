//! `plansmith map`.

mod eval;

use std::path::PathBuf;

use super::output::Output;
use crate::Result;
use crate::mapping::Inputs;

/// Cost or find the loop nest of a layer on an accelerator, from Timeloop's files
#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Eval(eval::Arguments),
}

#[derive(clap::Args)]
struct InputFlags {
    /// YAML files or Jinja templates, merged: architecture, problem, mapping, constraints, ERT, ART
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Set a name for templates and expressions
    #[arg(short = 'D', long = "define", value_name = "NAME=VALUE", value_parser = parse_definition)]
    defines: Vec<(String, String)>,
    /// Run the installed Accelergy for the energy and area tables
    #[arg(long)]
    accelergy: bool,
}

fn parse_definition(text: &str) -> Result<(String, String), String> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

impl InputFlags {
    fn inputs(&self) -> Inputs {
        let mut inputs = Inputs::new();
        for path in &self.files {
            inputs.file(path);
        }
        for (name, value) in &self.defines {
            inputs.define(name, value);
        }
        inputs.accelergy(self.accelergy);
        inputs
    }
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    match &arguments.action {
        Action::Eval(arguments) => eval::run(arguments, output),
    }
}
