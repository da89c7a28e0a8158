//! Reading and writing sparse designs, and the causes of their refusals.

use plansmith::mapping::{Cost, Density, Problem, Violation};

use crate::common::{plansmith, repository};

const FILES: [&str; 3] = [
    "examples/sparse/accelerator.yaml",
    "examples/sparse/gemm.yaml",
    "examples/sparse/mapping.yaml",
];

fn edited(old: &str, new: &str) -> plansmith::Result<Problem> {
    let text = FILES.map(|file| std::fs::read_to_string(repository(file)).unwrap()).concat();
    assert!(text.contains(old), "{old}");
    Problem::parse(&text.replacen(old, new, 1))
}

fn cost(problem: &Problem) -> Cost {
    problem.evaluate_given().unwrap().outcome.unwrap()
}

#[test]
fn both_spellings_give_one_cost() {
    let on_nodes = edited("", "").unwrap();
    let as_section = Problem::parse(&on_nodes.to_yaml().unwrap()).unwrap();
    assert_eq!(cost(&on_nodes), cost(&as_section));
    assert_eq!(cost(&on_nodes), cost(&edited("condition_on", "condition-on").unwrap()));
}

#[test]
fn a_structured_operand_leaves_its_share_of_the_work() {
    let problem = edited("", "").unwrap().with_density("A", Density::FixedStructured(0.5)).unwrap();
    let (sparse, dense) = (cost(&problem), cost(&problem.with_sparse_optimizations("[]").unwrap()));
    assert_eq!((sparse.computes * 2, sparse.cycles * 2), (dense.computes, dense.cycles));
    assert_eq!(sparse.algorithmic_computes, dense.computes);
    let [a, b, _] = &sparse.levels[0].tensors[..] else { panic!() };
    assert_eq!((a.capacity * 2, b.reads + b.skipped_reads), (a.tile, b.algorithmic_reads));
}

#[test]
fn a_format_with_too_few_ranks_makes_the_mapping_invalid() {
    let problem = edited("[{format: UOP}, {format: CP}]", "[{format: CP}]").unwrap();
    let invalid = problem.evaluate_given().unwrap().outcome.unwrap_err();
    assert_eq!((invalid.violation, invalid.needed, invalid.available), (Violation::Format, 2, 1));
    assert!(invalid.message.contains("A at Buffer has too few ranks"), "{}", invalid.message);
}

#[test]
fn what_is_unknown_or_out_of_range_is_named() {
    let elsewhere = "sparse_optimizations: [{name: Cache, action_optimization: []}]\nproblem:";
    for (old, new, cause) in [
        ("density: 0.25", "density: 0", "the density of A is 0"),
        ("density: 0.25", "density: 1.5", "the density of A is 1.5"),
        ("A: {distribution", "C: {distribution", "`C`"),
        ("hypergeometric", "poisson", "`poisson`"),
        ("hypergeometric", "banded", "A is banded"),
        ("format: CP", "format: CSR", "`CSR`"),
        ("target: B", "target: W", "`W`"),
        ("type: skipping", "type: pruning", "`pruning`"),
        ("problem:", elsewhere, "`Cache`"),
    ] {
        let message = edited(old, new).unwrap_err().to_string();
        assert!(message.contains(cause) && message.starts_with("text:"), "{message}");
    }
}

#[test]
fn the_command_reports_what_is_skipped() {
    let run = plansmith(&[&["map", "eval"], &FILES[..]].concat());
    assert!(run.stdout.contains("algorithmic") && run.stdout.contains("skipped"), "{run:?}");
}
