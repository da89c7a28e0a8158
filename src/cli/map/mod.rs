//! `plansmith map`.

mod eval;
mod export;
mod fuse;
mod model;
mod search;
mod study;

use std::path::PathBuf;

use super::output::Output;
use crate::Result;
use crate::base::error::ensure;
use crate::mapping::{Inputs, Problem, is_model};

/// Cost or find the loop nests of a layer or a model on an accelerator, from Timeloop's files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  plansmith map search accelerator.yaml conv.yaml")]
pub(super) struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Eval(eval::Arguments),
    Search(search::Arguments),
    Network(study::Network),
    Sweep(study::Designs),
    Fuse(fuse::Arguments),
}

#[derive(clap::Args)]
struct InputFlags {
    /// YAML files, Jinja templates, .cfg files or a map.txt, merged: architecture, problem, mapping, constraints, ERT, ART; for fuse, network and sweep, also a workload or a model
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Set a name for templates and expressions
    #[arg(short = 'D', long = "define", value_name = "NAME=VALUE", value_parser = parse_definition)]
    defines: Vec<(String, String)>,
    /// Take energies and areas from the installed Accelergy, in place of the tables or estimates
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
    fn load(&self) -> Result<Problem> {
        self.inputs()?.load()
    }

    fn inputs(&self) -> Result<Inputs> {
        let (inputs, folders) = self.inputs_and_folders();
        ensure!(
            folders.is_empty(),
            "{} is a folder; `plansmith map network` takes a folder of layers",
            folders[0].display()
        );
        Ok(inputs)
    }

    fn inputs_and_folders(&self) -> (Inputs, Vec<PathBuf>) {
        let (folders, files): (Vec<_>, Vec<_>) =
            self.files.iter().cloned().partition(|path| path.is_dir() && !is_model(path));
        let mut inputs = Inputs::new();
        for path in files {
            inputs.file(path);
        }
        for (name, value) in &self.defines {
            inputs.define(name, value);
        }
        inputs.accelergy(self.accelergy);
        (inputs, folders)
    }
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    match &arguments.action {
        Action::Eval(arguments) => eval::run(arguments, output),
        Action::Search(arguments) => search::run(arguments, output),
        Action::Network(arguments) => study::run(arguments, &[], output),
        Action::Fuse(arguments) => fuse::run(arguments, output),
        Action::Sweep(arguments) => study::run_designs(arguments, output),
    }
}
