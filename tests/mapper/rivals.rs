//! The mappings that others have found for the reference problems. The benchmark shares this.

use std::path::{Path, PathBuf};

use plansmith::mapping::{Objective, Problem, SearchOptions};
use serde_json::Value;

pub struct Rival {
    pub name: String,
    pub problem: Problem,
    pub edp: f64,
    /// The constraints that the rival's own mapping breaks.
    pub breaches: Vec<String>,
}

pub fn least_edp() -> SearchOptions {
    let mut options = SearchOptions::default();
    options.objectives = vec![Objective::Edp];
    options
}

fn records(folder: &Path, file: &str) -> Vec<(Vec<PathBuf>, Value)> {
    let all: Value = serde_json::from_slice(&std::fs::read(folder.join(file)).unwrap()).unwrap();
    let with_files = |case: &Value| {
        let files = case["files"].as_array().unwrap().iter();
        (files.map(|file| folder.join(file.as_str().unwrap())).collect(), case.clone())
    };
    all["cases"].as_array().unwrap().iter().map(with_files).collect()
}

fn edp(cost: &Value) -> f64 {
    cost["cycles"].as_f64().unwrap() * cost["energy_pj"].as_f64().unwrap()
}

/// What timeloop-mapper found in 120 s.
pub fn timeloop_mapper(folder: &Path) -> Vec<Rival> {
    let rival = |(files, record): (Vec<PathBuf>, Value)| {
        let stems: Vec<_> =
            files.iter().map(|file| file.file_stem().unwrap().to_string_lossy()).collect();
        let (name, problem) = (stems.join(" "), Problem::load(&files).unwrap());
        Rival { name, problem, edp: edp(&record), breaches: Vec::new() }
    };
    records(folder, "mapper.json").into_iter().map(rival).collect()
}

/// The published mappings of the dense or the sparse exercises, with each design's own constraints.
pub fn exercises(folder: &Path, sparse: bool) -> Vec<Rival> {
    let rival = |(mut files, record): (Vec<PathBuf>, Value)| {
        let published = Problem::load(&files).unwrap().evaluate_given().unwrap();
        files.retain(|file| !file.to_string_lossy().ends_with(".map.yaml"));
        let folders = files[0].parent().unwrap().iter().map(|part| part.to_str().unwrap());
        let mut folders: Vec<_> =
            folders.filter(|part| !part.starts_with("ref") && *part != "default_problem").collect();
        let variant = folders.pop().unwrap();
        let exercise = folders.pop().filter(|part| part.contains(['-', '+']));
        Rival {
            name: exercise.map_or(variant.into(), |exercise| format!("{exercise}/{variant}")),
            problem: Problem::load(&files).unwrap(),
            edp: edp(&record["expected"]),
            breaches: published
                .warnings
                .into_iter()
                .filter(|each| each.contains("breaks"))
                .collect(),
        }
    };
    let all = records(folder, "exercises.json").into_iter();
    all.filter(|(_, record)| record["sparse"] == sparse).map(rival).collect()
}
