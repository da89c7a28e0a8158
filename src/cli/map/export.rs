//! The flags that write Accelergy's and Timeloop's files.

use std::path::PathBuf;

use crate::Result;
use crate::cli::output::{reserve, save};
use crate::formats::files;
use crate::mapping::{Export, Mapping, Problem};

#[derive(clap::Args)]
pub(super) struct ExportFlags {
    /// Write the energies and areas in use: as ERT.yaml and ART.yaml in a folder, or together in a .yaml file
    #[arg(long, value_name = "PATH")]
    pub(super) save_tables: Option<PathBuf>,
    /// Write the stats.txt and the map.txt that Timeloop would into a folder
    #[arg(long, value_name = "FOLDER")]
    save_stats: Option<PathBuf>,
}

/// Each file to write, and what goes into it.
pub(super) struct Exports(Vec<(Option<PathBuf>, &'static [Export])>);

impl ExportFlags {
    /// Makes the folders and reserves the files. `program` is the one of Timeloop's that would write them.
    pub(super) fn reserve(&self, program: &str) -> Result<Exports> {
        let mut exports: Vec<(_, &[Export])> = Vec::new();
        let is_file = |path: &&PathBuf| {
            path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml")
        };
        let (file, folder) = (
            self.save_tables.as_ref().filter(is_file),
            self.save_tables.as_ref().filter(|path| !is_file(path)),
        );
        for folder in folder.into_iter().chain(&self.save_stats) {
            std::fs::create_dir_all(folder).map_err(|cause| files::io_error(folder, cause))?;
        }
        exports.push((file.cloned(), &[Export::Ert, Export::Art]));
        exports.push((folder.map(|folder| folder.join("ERT.yaml")), &[Export::Ert]));
        exports.push((folder.map(|folder| folder.join("ART.yaml")), &[Export::Art]));
        let named = |ending: &str| {
            self.save_stats.as_ref().map(|folder| folder.join(format!("{program}.{ending}")))
        };
        exports.push((named("stats.txt"), &[Export::Stats]));
        exports.push((named("map.txt"), &[Export::Map]));
        reserve(exports.iter().map(|export| &export.0))?;
        Ok(Exports(exports))
    }
}

impl Exports {
    /// Without a valid mapping, only the tables are written.
    pub(super) fn save(&self, problem: &Problem, mapping: Option<&Mapping>) -> Result<()> {
        let is_ready =
            |parts: &[Export]| mapping.is_some() || matches!(parts[0], Export::Ert | Export::Art);
        self.0.iter().filter(|export| is_ready(export.1)).try_for_each(|(path, parts)| {
            save(path.as_deref(), || {
                parts.iter().map(|&part| problem.export(part, mapping)).collect()
            })
        })
    }
}
