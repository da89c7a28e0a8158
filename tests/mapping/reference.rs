//! Timeloop's recorded answers.

use std::path::{Path, PathBuf};

use plansmith::mapping::{Inputs, Problem};
use serde_json::Value;

use crate::cases::{self, exact_differences, sparse_differences, suite};
use crate::common::{repository, shared};

fn assert_suite_is_exact(path: &Path) {
    let wrong = |case: &cases::Case| {
        Some(format!("{}: {:?}", case.record["id"], case.differences()))
            .filter(|line| !line.ends_with("[]"))
    };
    // Timeloop lets a level borrow the children of idle instances.
    let borrows = |case: &&cases::Case| {
        case.answer()["invalid"] == "fanout" && case.record["expected"]["invalid"].is_null()
    };
    let cases = suite(path);
    assert!(cases.iter().filter(borrows).count() <= 2);
    let wrong: Vec<_> = cases.iter().filter(|case| !borrows(case)).filter_map(wrong).collect();
    assert!(wrong.is_empty(), "{} cases differ:\n{}", wrong.len(), wrong.join("\n"));
}

#[test]
fn the_sample_of_recorded_cases_is_exact() {
    assert_suite_is_exact(&repository("tests/mapping/data/sample.jsonl"));
}

#[test]
fn plain_and_sliding_cases_are_exact() {
    for name in ["plain", "sliding"] {
        let Some(path) = shared(&format!("reference/mapping/{name}.jsonl")) else { return };
        assert_suite_is_exact(&path);
    }
}

#[test]
fn sparse_cases_are_within_one_percent() {
    let sample = repository("tests/mapping/data/sparse-sample.jsonl");
    for path in [Some(sample), shared("reference/mapping/sparse.jsonl")].into_iter().flatten() {
        for case in suite(&path) {
            let differences = sparse_differences(&case.record["expected"], &case.answer());
            assert_eq!(differences, [""; 0], "{}", case.record["id"]);
        }
    }
}

#[test]
fn imperfect_cases_have_timeloops_cycles_and_true_totals() {
    let Some(path) = shared("reference/mapping/imperfect.jsonl") else { return };
    let cases = suite(&path);
    let mut same_cycles = 0;
    for case in &cases {
        let answer = case.answer();
        assert_eq!(answer["computes"], case.record["true_computes"]);
        for tensor in answer["breakdown"][0]["tensors"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|_| case.record["files"][0] == "arch/array.yaml")
        {
            assert!(
                tensor["total_reads"] == answer["computes"]
                    || tensor["total_updates"] == answer["computes"],
                "{answer}"
            );
        }
        same_cycles += usize::from(answer["cycles"] == case.record["expected"]["cycles"]);
    }
    assert!(same_cycles * 10 >= cases.len() * 9, "{same_cycles} of {}", cases.len());
}

/// The listed files and the record of each exercise.
fn exercises(folder: &Path) -> Vec<(Vec<PathBuf>, Value)> {
    let all: Value =
        serde_json::from_str(&std::fs::read_to_string(folder.join("exercises.json")).unwrap())
            .unwrap();
    all["cases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|case| (cases::files(folder, case), case.clone()))
        .collect()
}

fn assert_gives(mut inputs: Inputs, files: &[PathBuf], record: &Value) {
    let problem = files.iter().fold(&mut inputs, |inputs, file| inputs.file(file)).load().unwrap();
    let answer = cases::answer(&problem, problem.mapping().unwrap());
    let compare = if record["sparse"] == true { sparse_differences } else { exact_differences };
    assert_eq!(compare(&record["expected"], &answer), [""; 0], "{inputs:?}\n{answer}");
}

#[test]
fn exercises_match_from_their_listed_files() {
    let Some(folder) = shared("reference/mapping") else { return };
    for (files, record) in exercises(&folder) {
        assert_gives(Inputs::new(), &files, &record);
    }
}

#[test]
fn the_example_designs_need_no_tables() {
    let Some(folder) = shared("reference/mapping") else { return };
    let all = exercises(&folder);
    let designs =
        all.iter().filter(|(files, _)| files[0].to_str().unwrap().contains("example_designs"));
    let cost = |files: &[&PathBuf]| {
        Problem::load(files).unwrap().evaluate_given().unwrap().outcome.unwrap()
    };
    let mut compared = 0;
    for (files, _) in designs {
        let (published, ours) = (cost(&Vec::from_iter(files)), cost(&[&files[0], &files[3]]));
        let ratios = [ours.energy_pj / published.energy_pj, ours.area_um2 / published.area_um2];
        assert!(ratios.iter().all(|ratio| (0.97..1.03).contains(ratio)), "{files:?}: {ratios:?}");
        compared += 1;
    }
    assert_eq!(compared, 16);
}

fn yaml_files(folder: &Path) -> Vec<PathBuf> {
    let entries =
        std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries
        .flat_map(|path| if path.is_dir() { yaml_files(&path) } else { vec![path] })
        .collect();
    files.sort();
    files
}

/// The hand-written sources behind a published result, without a mapper's constraints.
fn sources(processed: &Path) -> Inputs {
    let mut inputs = Inputs::new();
    let outputs = processed
        .ancestors()
        .find(|folder| folder.ends_with("ref_outputs") || folder.ends_with("ref-output"))
        .unwrap();
    let design = outputs.parent().unwrap();
    if outputs.ends_with("ref_outputs") {
        let top =
            design.ancestors().find(|folder| folder.join("top.yaml.jinja2").exists()).unwrap();
        inputs
            .file(top.join("top.yaml.jinja2"))
            .define("architecture", design.strip_prefix(top).unwrap().to_str().unwrap());
        return inputs;
    }
    let variant = processed.parent().unwrap().file_name().unwrap().to_str().unwrap();
    if let Some([operand, sum]) = [("fpmac", ["32", "32"]), ("intmac", ["8", "16"])]
        .iter()
        .find(|each| each.0 == variant)
        .map(|each| each.1)
    {
        inputs
            .define("mac_class", variant)
            .define("input_weight_datawidth", operand)
            .define("psum_datawidth", sum);
    }
    let is_wanted = |file: &PathBuf| {
        let name = file.file_name().unwrap().to_str().unwrap();
        match (file.parent().unwrap().file_name().unwrap().to_str().unwrap(), variant) {
            ("arch", "fpmac" | "intmac") => name == "arch.yaml",
            ("map", "no-tiling") => !name.contains("tiled"),
            ("map", "tiling") => name.contains("tiled"),
            ("map", "no-bypass") => !name.contains("bypass"),
            ("map", "os" | "ws" | "cp" | "kp" | "bypass") => name.contains(&format!("-{variant}")),
            _ => true,
        }
    };
    for file in ["arch", "prob", "map"]
        .iter()
        .flat_map(|part| yaml_files(&design.join(part)))
        .filter(is_wanted)
    {
        inputs.file(file);
    }
    inputs
}

#[test]
fn exercises_match_from_their_own_sources() {
    let Some(folder) = shared("reference/mapping") else { return };
    for (files, record) in exercises(&folder) {
        // This exercise was published with its PE array above GlobalBuffer; its source has it below.
        if files[0].to_str().unwrap().contains("04-model") {
            let outer_levels = |problem: Problem| problem.architecture().levels()[2].name.clone();
            assert_eq!(outer_levels(Problem::load(&files).unwrap()), "inter_PE_spatial");
            assert_eq!(outer_levels(sources(&files[0]).load().unwrap()), "GlobalBuffer");
            continue;
        }
        assert_gives(sources(&files[0]), &files[1..], &record);
    }
}

#[test]
fn every_layer_shape_loads_and_so_does_gamma() {
    let Some(folder) = shared("reference/mapping") else { return };
    let layers = yaml_files(&folder.join("exercises/example_designs/layer_shapes"));
    assert!(layers.len() > 300);
    for layer in layers {
        // The base holds only what the layers include, so it needs one of them beside it.
        let beside =
            layer.ends_with("problem_base.yaml").then(|| layer.with_file_name("resnet18/00.yaml"));
        Problem::load([folder.join("arch/array.yaml"), layer].into_iter().chain(beside)).unwrap();
    }
    let gamma = Problem::load(
        ["arch", "problem", "map"].map(|name| folder.join(format!("gamma/{name}.yaml"))),
    )
    .unwrap();
    assert_eq!(gamma.evaluate_given().unwrap().outcome.unwrap().computes, 16 * 144 * 9 * 56 * 56);
}
