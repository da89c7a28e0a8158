//! Densities from real data.

use plansmith::mapping::{Density, Problem};
use rand::prelude::*;

use crate::files::{assert_refused, cost, load};
use crate::random::Generator;

const SIZES: [usize; 3] = [4, 3, 6];
/// A[M, K] × B[N, K], both compressed. B's reads skip on A's zeros, and Z's on those of either.
const DESIGN: &str = "
problem: {shape: gemm_ABZ, instance: {M: 4, N: 3, K: 6, densities: DENSITIES}}
arch:
  arithmetic: {name: MAC}
  storage:
  - {name: Buffer, entries: 64, metadata_storage_width: 8, metadata_storage_depth: 64, metadata_datawidth: 4}
  - {name: DRAM, technology: DRAM, metadata_storage_width: 8, metadata_datawidth: 4}
mapping:
- {target: Buffer, type: temporal, factors: M=2 N=1 K=3, permutation: KMN}
- {target: DRAM, type: temporal, factors: M=2 N=3 K=2}
sparse_optimizations:
  targets:
  - name: DRAM
    representation_format: &formats
      data_spaces:
      - {name: A, ranks: &ranks [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}], rank_application_order: inner_to_outer}
      - {name: B, ranks: *ranks, rank_application_order: inner_to_outer}
  - name: Buffer
    representation_format:
      data_spaces:
      - {name: A, ranks: [{format: UOP}, {format: CP}], rank_application_order: inner_to_outer}
      - {name: B, ranks: [{format: UOP}, {format: CP}], rank_application_order: inner_to_outer}
    action_optimization:
    - {type: skipping, target: B, condition_on: [A]}
    - {type: skipping, target: Z, condition_on: [A, B]}
  - {name: MAC, compute_optimization: [{type: skipping}]}";

fn with_a(density: &str) -> String {
    DESIGN.replace("DENSITIES", &format!("{{A: {{distribution: real-data, {density}}}}}"))
}

#[test]
fn the_work_is_that_of_walking_the_masks() {
    let [rows, columns, depth] = SIZES;
    for seed in 0..50 {
        let random = &mut Generator::seed_from_u64(seed);
        // Zeros that gather at the same depths in both operands.
        let shares: Vec<f64> = (0..depth).map(|_| random.random()).collect();
        let [a, b] = [rows, columns].map(|length| {
            let words = 0..length * depth;
            words.map(|at| at == 0 || random.random_bool(shares[at / length])).collect::<Vec<_>>()
        });
        let problem = load(&[&DESIGN.replace("DENSITIES", "{}")]).unwrap();
        let problem = problem.with_mask("A", &a).unwrap().with_mask("B", &b).unwrap();
        let found = problem.evaluate_given().unwrap().outcome.unwrap();

        let count = |flags: &[bool]| flags.iter().filter(|&&flag| flag).count() as u64;
        let slices = a.chunks(rows).zip(b.chunks(columns));
        let effectual: u64 = slices.map(|(a, b)| count(a) * count(b)).sum();
        assert_eq!((found.computes, found.cycles), (effectual, effectual), "seed {seed}");
        let buffer = found.levels.iter().find(|level| level.name == "Buffer").unwrap();
        // Each share that is left out is rounded down.
        assert!(buffer.tensors[1].total_reads.abs_diff(effectual) <= 2, "seed {seed}: {buffer:?}");
        assert!(buffer.tensors[2].updates.abs_diff(effectual) <= 1, "seed {seed}: {buffer:?}");
        let in_tile = |[m, k]: [usize; 2]| (k..k + 3).map(|k| count(&a[k * rows + m..][..2])).sum();
        let fullest = [[0, 0], [2, 0], [0, 3], [2, 3]].map(in_tile).into_iter().max();
        assert_eq!(Some(buffer.tensors[0].capacity), fullest, "seed {seed}");

        assert_eq!(cost(&[&problem.to_yaml().unwrap()]), found, "seed {seed}");
    }
}

#[test]
fn a_mask_is_read_from_beside_its_problem_however_it_is_saved() {
    let (folder, digits) = (tempfile::tempdir().unwrap(), "000100100000111100010000");
    let expected = cost(&[&with_a(&format!("mask: {digits}"))]);
    let (layer, mask) = (folder.path().join("layer.yaml"), folder.path().join("a.txt"));
    std::fs::write(&layer, with_a("data_file_path: a.txt")).unwrap();
    let listed = "\u{feff}0,0,0,1\r\n0,0,1,0\r\n0 0 0 0\r\n\r\n1;1;1;1\n0\t0\t0\t1\n0000\n";
    for text in [digits, listed] {
        std::fs::write(&mask, text).unwrap();
        let found = Problem::load([&layer]).unwrap().evaluate_given().unwrap().outcome.unwrap();
        assert_eq!(found, expected);
    }
    std::fs::write(&mask, "0001\n0.5 1").unwrap();
    let message = Problem::load([&layer]).unwrap_err().to_string();
    assert!(message.contains("a.txt: line 2, column 2"), "{message}");
    assert_refused(&[&with_a(&format!("data_file_path: {mask:?}"))], "text reads no file");
}

#[test]
fn a_mask_that_cannot_be_the_tensors_is_refused() {
    assert_refused(&[&with_a("mask: 0110")], "the mask has 4 digits, and A has 24 words");
    assert_refused(&[&with_a(&format!("mask: {}", "0".repeat(24)))], "no nonzero");
    assert_refused(&[&with_a("")], "either a `data_file_path` or a `mask`");
    assert_refused(&[&with_a("mask: 1, density: 0.5")], "`density`");
    let plain = load(&[&DESIGN.replace("DENSITIES", "{}")]).unwrap();
    let message = plain.with_density("A", Density::RealData).unwrap_err().to_string();
    assert!(message.contains("needs the mask of A"), "{message}");
}
