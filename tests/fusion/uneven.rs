//! One layer with uneven tiles, beside the search of Timeloop's space.

use plansmith::Status;
use plansmith::mapping::{Objective, Problem, SearchOptions, Uneven};
use proptest::prelude::*;
use proptest::sample::select;

use crate::case::{assert_close, patient};
use crate::common::seeded;

const NO_REGISTERS: &str = "{target: Registers, type: datatype, bypass: [A, B, Z]}";

fn search(
    [m, n, k]: [u64; 3],
    [inner, outer]: [u64; 2],
    constraints: &str,
) -> plansmith::Result<Uneven> {
    let text = format!(
        "
arch:
  arithmetic: {{name: MAC, instances: 4, energy: 1}}
  storage:
  - {{name: Registers, instances: 4, entries: {inner}, vector_access_energy: 1}}
  - {{name: Buffer, entries: {outer}, vector_access_energy: 6}}
  - {{name: DRAM, technology: DRAM, vector_access_energy: 200}}
problem: {{shape: gemm_ABZ, instance: {{M: {m}, N: {n}, K: {k}}}}}
constraints: [{constraints}]"
    );
    let mut options = SearchOptions::default();
    options.objectives = vec![Objective::Energy];
    Problem::parse(&text)?.search_uneven(&options, &patient())
}

fn sizes() -> impl Strategy<Value = [u64; 3]> {
    proptest::array::uniform3(select(&[2, 4, 6, 9, 16][..]))
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn with_one_buffer_loop_trees_cover_timeloop_s_space(sizes in sizes(), words in 3..90_u64) {
        let found = search(sizes, [1, words], NO_REGISTERS).unwrap();
        let [even, uneven] = [found.even.objective, found.uneven.summary.objective].map(Option::unwrap);
        assert_eq!(found.summary().status, Status::Optimal);
        assert!(uneven <= even * (1.0 + 1e-9), "{uneven} is over {even}");
        assert_eq!(found.has_timeloop_form(), uneven > even * (1.0 - 1e-9));
    }

    /// The two spaces are then the same, so the two cost models must agree.
    #[test]
    fn one_stored_tensor_costs_what_timeloop_says(
        sizes in sizes(),
        words in [1..12_u64, 3..90_u64],
        kept in 0..3_usize,
    ) {
        let rule = |level: &str| {
            let mut others = vec!["A", "B", "Z"];
            let kept = others.remove(kept);
            format!("{{target: {level}, type: datatype, keep: [{kept}], bypass: {others:?}}}")
        };
        let rules = ["Registers", "Buffer"].map(rule);
        let found = search(sizes, words, &rules.join(", ")).unwrap();
        let context = || found.uneven.loop_nest.clone();
        assert_close(found.uneven.energy_pj.unwrap(), found.even.objective.unwrap(), context);
        assert!(found.has_timeloop_form());
    }
}

#[test]
fn a_mapping_without_a_timeloop_form_says_so() {
    let report = search([1024, 512, 128], [1, 8320], NO_REGISTERS).unwrap().to_report();
    assert!(!report.bool("/timeloop_form").unwrap());
    assert!(report.f64("/energy_pj").unwrap() < report.f64("/even/energy_pj").unwrap());
}

#[test]
fn spatial_constraints_bind_and_a_permutation_is_refused() {
    let narrow = "{target: Buffer, type: spatial, factors: M1 N1 K1}";
    assert!(!search([8; 3], [4, 40], narrow).unwrap().uneven.loop_nest.contains("across"));
    let error =
        search([8; 3], [4, 40], "{target: Buffer, type: temporal, permutation: KM}").unwrap_err();
    assert!(error.to_string().contains("`permutation` of Buffer"), "{error}");
}
