//! Searches and sweeps of sparse designs.

use plansmith::Status;
use plansmith::mapping::{Inputs, Method, SearchOptions, Study, Survey};

use crate::common::repository;
use crate::search::limit;

fn inputs() -> Inputs {
    let mut inputs = Inputs::new();
    for name in ["accelerator", "gemm", "mapping"] {
        inputs.file(repository(&format!("examples/sparse/{name}.yaml")));
    }
    inputs
}

fn by(method: Method) -> SearchOptions {
    let mut options = SearchOptions::default();
    options.method = method;
    options
}

fn sweep(inputs: &Inputs, sweeps: &[&str], method: Method) -> plansmith::Result<Survey> {
    let sweeps: Vec<_> = sweeps.iter().map(|text| text.parse().unwrap()).collect();
    Study::new(inputs, &[], &sweeps)?.search(&by(method), &limit(5000))
}

#[test]
fn a_search_beats_the_given_mapping_and_gives_a_gap() {
    let problem = inputs().load().unwrap();
    let solution = problem.search(&by(Method::Both), &limit(20_000)).unwrap();
    assert_eq!(solution.status, Status::Feasible);
    assert!(solution.bound < solution.objective && solution.gap < Some(0.5), "{solution:?}");
    let given = problem.evaluate_given().unwrap().outcome.unwrap();
    assert!(solution.cost().unwrap().edp < given.edp);
    let alone = problem.search(&by(Method::Exact), &limit(u64::MAX)).unwrap();
    assert!(solution.bound <= alone.bound && alone.bound < solution.objective, "{alone:?}");
}

#[test]
fn a_sweep_under_the_given_mapping_costs_more_with_each_density() {
    let survey = sweep(&inputs(), &["density:A=0.1,0.25,1"], Method::Given).unwrap();
    let totals: Vec<_> = survey.designs.iter().map(|design| design.totals.unwrap()).collect();
    let given = inputs().load().unwrap().evaluate_given().unwrap().outcome.unwrap();
    assert_eq!(totals[1].edp, given.edp);
    assert!(totals[0].cycles < totals[1].cycles && totals[1].energy_pj < totals[2].energy_pj);
    assert!(survey.to_svg().contains("A density") && survey.to_csv().starts_with("A density,"));
}

#[test]
fn designs_compete_only_under_one_density() {
    let sweeps = ["array:PE=4x1,16x1", "density:A+B=0.1,1"];
    let survey = sweep(&inputs(), &sweeps, Method::Both).unwrap();
    let on_front: Vec<_> = survey.designs.iter().map(|design| design.on_front).collect();
    assert_eq!(on_front, [false, false, true, true]);
    assert!(survey.to_svg().contains("PE array 4x1"));
}

#[test]
fn a_density_that_cannot_count_is_refused() {
    let refusal = |inputs, text| sweep(inputs, &[text], Method::Given).unwrap_err().to_string();
    let (sparse, mut dense) = (inputs(), Inputs::new());
    dense.file(repository("examples/mapping/accelerator.yaml"));
    dense.file(repository("examples/mapping/conv.yaml"));
    assert!(refusal(&sparse, "density:A=0.5,2").contains("the density of A is 2"));
    assert!(refusal(&sparse, "density:W=0.5").contains("`W`"));
    assert!(refusal(&dense, "density:Weights=0.5").contains("no `sparse_optimizations`"));
}
