//! Skipping across an array.

use plansmith::Control;
use plansmith::mapping::{Problem, SearchOptions, Violation};

use crate::files::{cost, load};

/// One dot product of sixteen words on four units.
const DESIGN: &str = "
problem: {shape: gemm_ABZ, instance: {M: 1, N: 1, K: 16, densities: {A: DENSITY}}}
arch:
  arithmetic: {name: MAC, instances: 4}
  storage: [{name: Buffer, entries: 64, metadata_storage_width: 8, metadata_storage_depth: 64, metadata_datawidth: 4}]
mapping:
- {target: Buffer, type: spatial, factors: K=LANES}
- {target: Buffer, type: temporal, factors: K=16/LANES}
sparse_optimizations:
  targets:
  - name: Buffer
    representation_format:
      data_spaces: [{name: A, ranks: [{format: UOP}, {format: B}], rank_application_order: inner_to_outer}]
    action_optimization: ACTIONS
  - {name: MAC, compute_optimization: [{type: skipping}]}";
const SPATIAL: &str = "[{type: skipping-spatial, target: B, condition_on: [A]}, {type: skipping-spatial, target: Z, condition_on: [A]}]";
const BY_POSITION: &str = "[{type: position-skipping, target: A, condition_on: []}]";

fn design(density: &str, lanes: u32, actions: &str) -> String {
    DESIGN
        .replace("DENSITY", density)
        .replace("16/LANES", &(16 / lanes).to_string())
        .replace("LANES", &lanes.to_string())
        .replace("ACTIONS", actions)
}

#[test]
fn two_in_four_lets_an_array_span_twice_its_width() {
    let pruned = design("0.5", 8, SPATIAL);
    let found = cost(&[&pruned]);
    assert_eq!((found.cycles, found.computes, found.utilization), (2, 8, 1.0));
    assert_eq!(cost(&[&Problem::parse(&pruned).unwrap().to_yaml().unwrap()]), found);
    let control = Control::default().with_evaluations(2000);
    let best =
        Problem::parse(&pruned).unwrap().search(&SearchOptions::default(), &control).unwrap();
    assert_eq!(best.cost().unwrap().cycles, 2);
    for text in [design("0.75", 8, SPATIAL), design("0.5", 16, SPATIAL), design("0.5", 8, "[]")] {
        let outcome = load(&[&text]).unwrap().evaluate_given().unwrap().outcome;
        assert_eq!(outcome.unwrap_err().violation, Violation::Fanout, "{text}");
    }
}

#[test]
fn a_spelling_that_the_release_of_2022_does_not_read_is_named() {
    for (key, actions, is_named) in [
        ("flattened_rankIDs", BY_POSITION, true),
        ("flattened-rankIDs", BY_POSITION, false),
        ("flattened_rankIDs", SPATIAL, false),
    ] {
        let text =
            design("0.5", 4, actions).replace("format: B", &format!("format: B, {key}: [K]"));
        let warnings = load(&[&text]).unwrap().evaluate_given().unwrap().warnings;
        assert_eq!(
            warnings.iter().any(|each| each.contains("only with a hyphen")),
            is_named,
            "{text}"
        );
    }
}

#[test]
fn nonzeros_that_are_dealt_out_take_the_steps_that_dealing_them_does() {
    for nonzeros in 1..=16 {
        let (mut left, mut steps) = (nonzeros, 0);
        while left > 0 {
            (left, steps) = (left - 4, steps + 1);
        }
        let found = cost(&[&design(&(f64::from(nonzeros) / 16.0).to_string(), 4, BY_POSITION)]);
        assert_eq!((found.cycles, found.computes), (steps, nonzeros as u64));
    }
}
