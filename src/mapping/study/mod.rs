//! Many searches as one: the layers of a network, on each design of a sweep.

mod fused;
mod rounds;
mod survey;
mod sweep;

pub use fused::FuseOptions;
pub use survey::{DesignResult, LayerResult, Survey, Totals};
pub use sweep::Sweep;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::base::error::{check_limit, ensure};
use crate::formats::files;
use crate::mapping::energy::Layer;
use crate::mapping::spec::Problem;
use crate::mapping::timeloop::Inputs;

const MAX_SEARCHES: usize = 100_000;

#[derive(Clone, Debug)]
struct SweptDesign {
    /// The value of each sweep.
    settings: Vec<String>,
    /// Each layer's name, and the index of its problem.
    layers: Vec<(String, usize)>,
}

/// The searches for every layer on every design. Equal ones are done once.
#[derive(Clone, Debug)]
pub struct Study {
    sweeps: Vec<Sweep>,
    designs: Vec<SweptDesign>,
    problems: Vec<Problem>,
    notes: Vec<String>,
}

/// A folder's YAML files in the order of their numbers, or a file alone.
fn layer_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let listing = path
        .read_dir()
        .map_err(|cause| files::io_error(path, cause))?
        .flatten()
        .map(|entry| entry.path());
    let is_layer = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.')
            && [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending))
    };
    let mut found: Vec<PathBuf> = listing.filter(is_layer).collect();
    ensure!(!found.is_empty(), "{}: the folder holds no .yaml file", path.display());
    found.sort_by_cached_key(|file| {
        let name = file.to_string_lossy();
        name.as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
            .map(|run| (run.len() * usize::from(run[0].is_ascii_digit()), run.to_vec()))
            .collect::<Vec<_>>()
    });
    Ok(found)
}

/// One value of each sweep.
struct Combination {
    /// With the definitions among them.
    inputs: Inputs,
    choices: Vec<usize>,
    settings: Vec<String>,
    /// The choices of the definitions, which decide what the files say.
    defined: Vec<usize>,
}

/// Every combination of the sweeps' values, for each of which so many layers will be searched.
fn combinations<'a>(
    inputs: &'a Inputs,
    sweeps: &'a [Sweep],
    layers: usize,
) -> Result<impl Iterator<Item = Combination> + 'a> {
    let columns: Vec<Vec<String>> = sweeps.iter().map(|sweep| sweep.column().1).collect();
    let count = columns.iter().fold(1_usize, |count, values| count.saturating_mul(values.len()));
    ensure!(count > 0, "a sweep has no values");
    check_limit("searches", count.saturating_mul(layers.max(1)), MAX_SEARCHES)?;
    Ok((0..count).map(move |number| {
        let mut stride = count;
        let mut choose = |values: &Vec<String>| {
            stride /= values.len();
            number / stride % values.len()
        };
        let choices: Vec<usize> = columns.iter().map(&mut choose).collect();
        let (mut inputs, mut defined) = (inputs.clone(), Vec::new());
        for (sweep, &choice) in sweeps.iter().zip(&choices) {
            if let Sweep::Define(name, values) = sweep {
                inputs.define(name, &values[choice]);
                defined.push(choice);
            }
        }
        let settings = columns.iter().zip(&choices).map(|(values, &at)| values[at].clone());
        Combination { inputs, settings: settings.collect(), choices, defined }
    }))
}

impl Study {
    /// Prepares every combination of the sweeps' values. Each of `layers` is a file or a folder of
    /// them, and takes the place of the inputs' own `problem`; with none, that is the one layer.
    /// If the inputs hold a model or a `workload`, its matrix products and convolutions are the layers.
    pub fn new(inputs: &Inputs, layers: &[PathBuf], sweeps: &[Sweep]) -> Result<Self> {
        let layers =
            layers.iter().map(|path| layer_files(path)).collect::<Result<Vec<_>>>()?.concat();
        let mut study = Self {
            sweeps: sweeps.to_vec(),
            designs: Vec::new(),
            problems: Vec::new(),
            notes: Vec::new(),
        };
        let (mut loaded, mut texts, mut known) = (HashMap::new(), HashMap::new(), HashMap::new());
        let mut resized = sweep::Resized::default();
        for Combination { inputs, choices, settings, defined } in
            combinations(inputs, sweeps, layers.len())?
        {
            if !loaded.contains_key(&defined) {
                let mut named = Vec::new();
                let network = if layers.is_empty() { inputs.load_network()? } else { None };
                let (found, notes) = match network {
                    Some(network) => network,
                    None => (inputs.load_layers(&layers)?, Vec::new()),
                };
                study.notes.extend(notes.into_iter().filter(|_| loaded.is_empty()));
                for layer in found {
                    // The refusal would not survive a trip to another process.
                    layer.problem.constraints.unsearchable.clone().map_or(Ok(()), Err)?;
                    let kinds = texts.len();
                    named.push((*texts.entry(layer.problem.to_yaml()?).or_insert(kinds), layer));
                }
                loaded.insert(defined.clone(), named);
            }
            let mut design = SweptDesign { settings, layers: Vec::new() };
            let is_applied = |(sweep, _): &(&Sweep, _)| !matches!(sweep, Sweep::Define(..));
            let changes: Vec<String> = sweeps
                .iter()
                .zip(&design.settings)
                .filter(is_applied)
                .map(|each| each.1.clone())
                .collect();
            for (kind, Layer { name, problem, estimator }) in &loaded[&defined] {
                let index = *known.entry((*kind, changes.clone())).or_insert(study.problems.len());
                design.layers.push((name.clone(), index));
                if index == study.problems.len() {
                    let mut problem = problem.clone();
                    for (sweep, &choice) in sweeps.iter().zip(&choices) {
                        let note = sweep.apply(choice, &mut problem, estimator, &mut resized)?;
                        study.notes.extend(note.filter(|note| !study.notes.contains(note)));
                    }
                    study.problems.push(problem);
                }
            }
            study.designs.push(design);
        }
        Ok(study)
    }

    /// The different problems, for those who search them elsewhere.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }
}
