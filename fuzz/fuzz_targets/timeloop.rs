//! Timeloop's files: YAML, templates, expressions, components, directives and tables.
#![no_main]

use plansmith::mapping::Problem;
use plansmith_fuzz::{brief, stored};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = Problem::parse(stored!("mapping-flat.yaml")).unwrap().parse_mapping(text);
    let Ok(problem) = Problem::parse(text) else { return };
    if let Ok(evaluation) = problem.evaluate_given() {
        evaluation.to_json();
    }
    if let Ok(written) = problem.to_yaml() {
        Problem::parse(&written).unwrap();
    }
    if let Ok(solution) = problem.search(&Default::default(), &brief()) {
        solution.to_json();
    }
});
