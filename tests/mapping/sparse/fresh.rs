//! Fresh random sparse cases against a real Timeloop.

use std::path::{Path, PathBuf};

use plansmith::mapping::{Evaluator, Mapping, Problem};
use rand::prelude::*;
use serde_json::{Value, json};

use crate::cases::{self, sparse_differences};
use crate::common::shared;
use crate::fresh::seeds;
use crate::random::{Generator, Options};
use crate::timeloop;

/// Our answer, with every count of the breakdown also under `levels`.
fn answer(problem: &Problem, mapping: &Mapping) -> Value {
    let mut answer = cases::answer(problem, mapping);
    for level in answer["breakdown"].as_array().cloned().unwrap_or_default() {
        for tensor in level["tensors"].as_array().unwrap() {
            let names = [&level, tensor].map(|each| each["name"].as_str().unwrap());
            let counts = answer["levels"][names[0]][names[1]].as_object_mut().unwrap();
            counts.extend(tensor.as_object().unwrap().clone());
        }
    }
    answer
}

/// Compares each case that Timeloop answers or calls invalid.
fn assert_agreement(program: &Path, case: impl Fn(u64) -> (Vec<PathBuf>, String, Value)) {
    let (mut valid, mut invalid, mut wrong) = (0, 0, Vec::new());
    for seed in seeds() {
        let (files, text, found) = case(seed);
        let differences = match timeloop::evaluate(program, &files, &text) {
            Ok(expected) => {
                valid += 1;
                sparse_differences(&expected, &found)
            }
            Err(said) if said.contains("couldn't map level") => {
                invalid += 1;
                Vec::from_iter(found["invalid"].is_null().then_some(said))
            }
            Err(said) => {
                println!("Timeloop stops on seed {seed}: {}", said.lines().last().unwrap_or(""));
                continue;
            }
        };
        wrong.extend((!differences.is_empty()).then(|| format!("seed {seed}: {differences:?}")));
    }
    println!(
        "{} differ, of {valid} valid and {invalid} invalid:\n{}",
        wrong.len(),
        wrong.join("\n")
    );
    assert!(valid * 2 >= seeds().count() && wrong.len() * 20 <= valid + invalid);
}

#[test]
fn random_sparse_designs_match_timeloop() {
    let Some(program) = timeloop::program() else { return };
    assert_agreement(&program, |seed| {
        let options = Options { windows: seed % 3 != 0, switches: false, most_computes: 50_000 };
        let text = timeloop::as_yaml(&super::random::design(seed, options));
        let problem = Problem::parse(&text).unwrap();
        // Every other case goes through our own writer.
        let text = if seed % 2 == 0 { text } else { problem.to_yaml().unwrap() };
        (Vec::new(), text, answer(&problem, problem.mapping().unwrap()))
    });
}

/// Deals each dimension's primes out to the loops of a row, and shuffles every order.
fn deal(problem: &Problem, row: &mut [u32], random: &mut Generator) {
    let (sizes, levels) = (problem.workload().sizes(), problem.architecture().levels());
    let count = sizes.len();
    let mut slots = Vec::new();
    for (level, part) in row.chunks_mut(4 * count + 2).enumerate() {
        for start in [0, 2 * count] {
            part[start..start + count].fill(1);
            part[start + count..start + 2 * count].shuffle(random);
        }
        part[4 * count] = random.random_range(0..=count as u32);
        let fans_out = level > 0 && levels[level].mesh_x != levels[level - 1].mesh_x;
        slots.extend(
            [0, 2 * count]
                .iter()
                .take(1 + usize::from(fans_out))
                .map(|start| level * part.len() + start),
        );
    }
    for (dimension, mut size) in sizes.iter().map(|&size| size as u32).enumerate() {
        while let Some(prime) = (2..=size).find(|&prime| size.is_multiple_of(prime)) {
            row[slots.choose(random).unwrap() + dimension] *= prime;
            size /= prime;
        }
    }
}

#[test]
fn new_mappings_of_the_recorded_sparse_designs_match_timeloop() {
    let Some(program) = timeloop::program() else { return };
    let Some(path) = shared("reference/mapping/sparse.jsonl") else { return };
    let suite = cases::suite(&path);
    assert_agreement(&program, |seed| {
        let random = &mut Generator::seed_from_u64(seed);
        let cases::Case { record, problem, mapping } = suite.choose(random).unwrap();
        let evaluator = Evaluator::new(problem);
        let (mut row, mut score) =
            (evaluator.encode(mapping).unwrap(), [Err(plansmith::mapping::Violation::Factors)]);
        while score[0].is_err() {
            deal(problem, &mut row, random);
            evaluator.score(&row, &mut score, 1).unwrap();
        }
        let mapping = evaluator.decode(&row).unwrap();
        let directives: Value =
            serde_json::from_str(&problem.mapping_to_json(&mapping).unwrap()).unwrap();
        let text = timeloop::as_yaml(&json!({"mapping": directives}));
        (cases::files(path.parent().unwrap(), record), text, answer(problem, &mapping))
    });
}
