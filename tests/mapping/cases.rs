//! Recorded cases, and how an answer is compared with Timeloop's. The benchmarks share this.

use std::path::Path;

use plansmith::mapping::{Mapping, Problem};
use serde_json::Value;

pub struct Case {
    pub record: Value,
    pub problem: Problem,
    pub mapping: Mapping,
}

pub fn files(folder: &Path, record: &Value) -> Vec<std::path::PathBuf> {
    record["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| folder.join(file.as_str().unwrap()))
        .collect()
}

/// The cases of a `.jsonl` suite, whose files are named from its folder.
pub fn suite(path: &Path) -> Vec<Case> {
    let mut problems = std::collections::HashMap::new();
    let read = |line: &str| {
        let record: Value = serde_json::from_str(line).unwrap();
        let files = files(path.parent().unwrap(), &record);
        let problem: &Problem =
            problems.entry(files.clone()).or_insert_with(|| Problem::load(&files).unwrap());
        let mapping = problem.parse_mapping(&record["mapping"].to_string()).unwrap();
        Case { record, problem: problem.clone(), mapping }
    };
    std::fs::read_to_string(path).unwrap().lines().map(read).collect()
}

pub fn answer(problem: &Problem, mapping: &Mapping) -> Value {
    serde_json::from_str(&problem.evaluate(mapping).unwrap().to_json()).unwrap()
}

/// Where an answer differs from what is expected. Whole numbers may be off by `slack`, and every
/// number by the share `tolerance(is_whole)`.
pub fn differences(
    expected: &Value,
    found: &Value,
    tolerance: &impl Fn(bool) -> f64,
    slack: f64,
) -> Vec<String> {
    if let Value::Object(entries) = expected {
        let inside = |(key, value): (&String, &Value)| {
            differences(value, &found[key], tolerance, slack)
                .into_iter()
                .map(|rest| format!("{key} {rest}"))
                .collect::<Vec<_>>()
        };
        return entries.iter().flat_map(inside).collect();
    }
    let is_close = expected.as_f64().zip(found.as_f64()).is_some_and(|(a, b)| {
        (a - b).abs()
            <= (a.abs() * tolerance(expected.is_u64())).max(if expected.is_u64() {
                slack
            } else {
                0.0
            })
    });
    if is_close || expected == found {
        Vec::new()
    } else {
        vec![format!("is {found}, not {expected}")]
    }
}

/// Counts must be equal, and energy within 1e-6.
pub fn exact_differences(expected: &Value, found: &Value) -> Vec<String> {
    differences(expected, found, &|is_whole| if is_whole { 0.0 } else { 1e-6 }, 0.0)
}

/// Every figure must be within 1%, or one count.
pub fn sparse_differences(expected: &Value, found: &Value) -> Vec<String> {
    differences(expected, found, &|_| 0.01, 1.0)
}

impl Case {
    pub fn answer(&self) -> Value {
        answer(&self.problem, &self.mapping)
    }

    pub fn differences(&self) -> Vec<String> {
        exact_differences(&self.record["expected"], &self.answer())
    }
}
