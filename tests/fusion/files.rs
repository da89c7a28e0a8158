//! AccelForge's `workload` form, and the designs that a cascade runs on.

use plansmith::mapping::{FuseOptions, Fused, Inputs, Objective};
use plansmith::{Control, Result, Status};
use serde_json::Value;

use crate::case::{options, patient};
use crate::common::{repository, shared};

const DESIGN: &str = "
arch:
  arithmetic: {name: MAC, energy: 0}
  storage:
  - {name: Buffer, entries: 600, word_bits: 8, vector_access_energy: 0}
  - {name: DRAM, technology: DRAM, word_bits: 8, vector_access_energy: 1}
";
const SHORT: &str = "
workload:
  rank_sizes: {M: 64, K: 8, N: 32}
  einsums:
  - A[m, n] = X[m, k] * W[k, n]
  - Y[m, k] = A[m, n] * V[n, k]
";
/// X, W, V and Y once each.
const COMPULSORY: u64 = 2 * 64 * 8 + 2 * 8 * 32;

fn fuse(texts: &[&str]) -> Result<Fused> {
    let mut inputs = Inputs::new();
    for (index, text) in texts.iter().enumerate() {
        inputs.text(&format!("file{index}"), text);
    }
    inputs.fuse(&options(Objective::Energy), &patient())
}

fn words(workload: &str) -> u64 {
    fuse(&[DESIGN, workload]).unwrap().off_chip_words.unwrap()
}

#[test]
fn an_intermediate_stays_on_chip() {
    let fused = fuse(&[DESIGN, SHORT]).unwrap();
    assert_eq!(fused.on_chip, ["A"]);
    assert_eq!(fused.off_chip_words, Some(COMPULSORY));
    assert_eq!(fused.unfused_off_chip_words, Some(COMPULSORY + 2 * 64 * 32));
    assert_eq!(fused.blocks[0].einsums, ["A", "Y"]);
}

#[test]
fn each_spelling_gives_the_same_traffic() {
    let long = "
workload:
  iteration_space_shape: {m: 0 <= m < 64, k: 0 <= k <= 7, n: N > n >= 0}
  bits_per_value: {All: 8}
  einsums:
  - name: Copy
    is_copy_operation: true
    tensor_accesses:
    - {name: In, projection: [m, k]}
    - {name: X, projection: [m, k], output: true}
  - name: Up
    tensor_accesses:
    - {name: X, projection: [m, k]}
    - {name: W, projection: {K: k, N: n}}
    - {name: A, projection: [m, n], output: True}
  - einsum: Y[m, k] = A[m, n] * V[n, k]
variables: {N: 32}
";
    let template = "
{% set ROWS = ROWS | default(64) %}
{% assert ROWS > 1, 'too few rows' %}
";
    let template = template.to_owned() + &SHORT.replace("64", "{{ROWS}}");
    let windows = format!("\u{feff}{}", SHORT.replace('\n', "\r\n"));
    for workload in [long, &template, &windows] {
        assert_eq!(words(workload), COMPULSORY, "{workload}");
    }
    let mut inputs = Inputs::new();
    inputs.text("design", DESIGN).text("workload", &template).define("ROWS", "32");
    assert_eq!(inputs.fuse(&FuseOptions::default(), &patient()).unwrap().warnings, [""; 0]);
    let error = inputs.define("ROWS", "1").fuse(&FuseOptions::default(), &patient()).unwrap_err();
    assert!(error.to_string().contains("too few rows"), "{error}");
}

#[test]
fn keys_that_change_the_traffic_are_honoured() {
    assert_eq!(words(&format!("{SHORT}  n_instances: 3")), 3 * COMPULSORY);
    assert_eq!(words(&format!("{SHORT}  persistent_tensors: A")), COMPULSORY + 64 * 32);
    assert_eq!(
        words(&format!("{SHORT}  bits_per_value: {{Y: 16, Other: 8}}")),
        COMPULSORY + 64 * 8
    );
}

#[test]
fn a_bypassed_role_cannot_stay_on_chip() {
    let bypass = "constraints: [{target: Buffer, type: datatype, bypass: [Outputs]}]";
    assert!(fuse(&[DESIGN, SHORT, bypass]).unwrap().on_chip.is_empty());
    let keep = "constraints: [{target: Buffer, type: datatype, keep: [Inputs, Weights, Outputs]}]";
    let fused = fuse(&[&DESIGN.replace("600", "2"), SHORT, keep]).unwrap();
    assert_eq!((fused.summary.status, fused.energy_pj), (Status::Infeasible, None));
}

#[test]
fn bad_input_is_refused_with_its_place_and_cause() {
    let cases = [
        (("rank_sizes", "rank_size"), "rank_sizes"),
        ((", N: 32", ""), "file1:5: nothing bounds n"),
        (("K: 8", "K: 0"), "k takes no value"),
        (("K: 8", "K: 1e12"), "values of k"),
        (("Y[m, k] =", "X[m, k] ="), "file1:6: einsum X: it writes X"),
        (("Y[m, k] =", "A[m, k] ="), "two einsums named A"),
        (("Y[m, k] =", "Y[H:m + k] ="), "no sum or stride"),
        (("V[n, k]", "V[N: n, k]"), "in quotes"),
        (("Y[m, k] =", "Y[m, k]"), "must have one `=`"),
        (("V[n, k]", "V[N:n * k, k]"), "a sum of variables"),
        (("V[n, k]", "A[M:k, n]"), "indexes A in two ways"),
        (("  einsums", "  bits_per_value: {Al: 8}\n  einsums"), "`Al` is no tensor"),
        (("  einsums", "  iteration_space_shape: {m: 2 <= m < 9}\n  einsums"), "from 0"),
        (("workload", "notes"), "there is no `workload`"),
    ];
    for ((old, new), cause) in cases {
        let error = fuse(&[DESIGN, &SHORT.replace(old, new)]).unwrap_err().to_string();
        assert!(error.contains(cause), "{new}: {error}");
    }
    let theirs = "arch:\n  nodes:\n  - !Memory {name: DRAM, size: inf}";
    assert!(fuse(&[theirs, SHORT]).unwrap_err().to_string().contains("AccelForge's `arch`"));
}

#[test]
fn a_search_that_is_cut_short_keeps_a_true_bound() {
    let mut inputs = Inputs::new();
    inputs.file(repository("examples/fusion/accelerator.yaml"));
    inputs.file(repository("examples/fusion/attention.yaml"));
    let run = |control: Control| inputs.fuse(&FuseOptions::default(), &control).unwrap().summary;
    let best = run(patient());
    assert_eq!(best.status, Status::Optimal);
    let cut = [1, best.evaluations / 2, best.evaluations * 9 / 10]
        .map(|most| run(patient().with_evaluations(most)));
    assert_eq!(cut[0].status, Status::Feasible);
    for summary in cut {
        assert!(summary.status == Status::Feasible || summary.objective == best.objective);
        assert!(summary.objective >= best.objective && summary.bound <= best.objective);
        assert!(summary.bound > Some(0.0));
    }
}

#[test]
fn a_sweep_maps_each_design() {
    let mut inputs = Inputs::new();
    inputs.text("design", &DESIGN.replace("600", "WORDS")).text("workload", SHORT);
    let sweep =
        r#"{"objective": "energy", "sweeps": [{"define": "WORDS", "values": ["40", "600"]}]}"#;
    let swept = inputs.fuse(&FuseOptions::parse(sweep).unwrap(), &patient()).unwrap();
    let small = fuse(&[&DESIGN.replace("600", "40"), SHORT]).unwrap();
    let energies: Vec<_> = swept.designs.iter().map(|design| design.energy_pj).collect();
    assert_eq!(energies, [small.energy_pj, Some(COMPULSORY as f64)]);
    assert_eq!((swept.summary.status, swept.off_chip_words), (Status::Optimal, Some(COMPULSORY)));
}

#[test]
fn no_reference_case_moves_more_words_than_accelforge() {
    let Some(folder) = shared("reference/fusion") else { return };
    let text = std::fs::read_to_string(folder.join("cases.json")).unwrap();
    let reference: Value = serde_json::from_str(&text).unwrap();
    for case in reference["cases"].as_array().unwrap() {
        let mut inputs = Inputs::new();
        inputs
            .file(folder.join("machine.yaml"))
            .file(folder.join(case["workload"].as_str().unwrap()));
        inputs.define("WORDS", &case["buffer_words"].to_string());
        let fused = inputs.fuse(&options(Objective::Energy), &patient()).unwrap();
        assert_eq!(fused.summary.status, Status::Optimal, "{case}");
        let allowed = case["compulsory_words"].as_f64()..=case["fused_words"].as_f64();
        assert!(allowed.contains(&fused.energy_pj), "{:?} on {case}", fused.energy_pj);
        assert_eq!(fused.unfused_energy_pj, case["unfused_words"].as_f64(), "{case}");
    }
}

#[test]
fn the_published_designs_fuse_attention() {
    let Some(reference) = shared("reference") else { return };
    let designs = reference.join("mapping/exercises/example_designs/example_designs");
    for design in ["eyeriss_like", "simba_like", "simple_weight_stationary"] {
        let mut inputs = Inputs::new();
        inputs.file(designs.join("top.yaml.jinja2")).define("architecture", design);
        inputs.file(reference.join("fusion/attention.yaml"));
        let fused = inputs.fuse(&FuseOptions::default(), &patient()).unwrap();
        assert_eq!(fused.summary.status, Status::Optimal, "{design}");
        assert!(fused.energy_pj < fused.unfused_energy_pj, "{design}");
    }
}
