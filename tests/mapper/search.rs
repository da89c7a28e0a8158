//! Objectives, limits, and the reasons given when there is no mapping.

use std::cell::Cell;

use plansmith::mapping::{Inputs, Method, Objective, Problem, SearchOptions, Solution, Violation};
use plansmith::{Control, Progress, Status};

use crate::common::repository;

const GEMM: &str = "
problem:
  shape:
    dimensions: [M, N, K]
    data_spaces:
    - {name: A, projection: [[[M]], [[K]]]}
    - {name: B, projection: [[[N]], [[K]]]}
    - {name: Z, projection: [[[M]], [[N]]], read_write: true}
  instance: {M: 34, N: 48, K: 32}
arch:
  arithmetic: {name: MAC, instances: 36, meshX: 6}
  storage:
  - {name: RF, instances: 36, meshX: 6, entries: 16}
  - {name: GLB, entries: 1024}
  - {name: DRAM, technology: DRAM}
ART:
  tables: [{name: MAC, area: 10}, {name: RF, area: 20}, {name: GLB, area: 500}]
";

fn gemm(more: &str) -> Problem {
    Problem::parse(&format!("{GEMM}{more}")).unwrap()
}

fn convolution() -> Problem {
    let files = ["accelerator", "tables", "conv"];
    Problem::load(files.map(|name| repository(&format!("examples/mapping/{name}.yaml")))).unwrap()
}

pub fn limit(evaluations: u64) -> Control<'static> {
    Control::default().with_seconds(f64::INFINITY).with_evaluations(evaluations)
}

fn search(problem: &Problem, set: impl FnOnce(&mut SearchOptions)) -> Solution {
    let mut options = SearchOptions::default();
    set(&mut options);
    problem.search(&options, &limit(200_000)).unwrap()
}

#[test]
fn each_objective_wins_on_its_own_figure() {
    use Objective::*;
    let problem = gemm("");
    let [edp, energy, latency, busy, area] =
        [Edp, Energy, Latency, Utilization, Area].map(|each| {
            let solution = search(&problem, |options| options.objectives = vec![each]);
            assert_eq!((solution.status, solution.gap), (Status::Optimal, Some(0.0)), "{each}");
            solution
        });
    assert_eq!(area.bound, Some(10.0));
    let [edp, energy, latency, busy] = [&edp, &energy, &latency, &busy].map(|x| x.cost().unwrap());
    for other in [edp, energy, latency, busy] {
        assert!(edp.edp <= other.edp && energy.energy_pj <= other.energy_pj);
        assert!(latency.cycles <= other.cycles && busy.utilization >= other.utilization);
    }
}

#[test]
fn the_mapper_section_sets_the_default_objective() {
    let problem = gemm("mapper: {optimization-metrics: [delay, energy], timeout: 5}");
    assert_eq!(search(&problem, |_| ()).objectives, [Objective::Latency, Objective::Energy]);
    let fewest = gemm("mapper: {optimization_metrics: [last_level_accesses]}");
    assert_eq!(search(&fewest, |_| ()).objectives, [Objective::LastLevelAccesses]);
    let odd = gemm("mapper: {optimization_metrics: [ordered_accesses]}");
    let refusal = odd.search(&SearchOptions::default(), &limit(1)).unwrap_err();
    assert!(refusal.to_string().contains("ordered_accesses"), "{refusal}");
    assert!(search(&odd, |options| options.objectives = vec![Objective::Edp]).best.is_some());
}

#[test]
fn the_genetic_search_reaches_the_optimum_and_claims_no_proof() {
    let problem = gemm("");
    let [genetic, exact] =
        [Method::Genetic, Method::Exact].map(|each| search(&problem, |x| x.method = each));
    assert_eq!((genetic.status, exact.status), (Status::Feasible, Status::Optimal));
    assert!((genetic.cost().unwrap().edp / exact.cost().unwrap().edp - 1.0).abs() < 1e-9);
}

#[test]
fn a_search_repeats_whatever_the_threads_and_keeps_its_limit() {
    let (problem, options) = (convolution(), SearchOptions::default());
    let [one, three] =
        [1, 3].map(|count| problem.search(&options, &limit(30_000).with_threads(count)).unwrap());
    assert_eq!(one.to_json(), three.to_json());
    assert!(one.evaluations <= 30_000 && one.bound.unwrap() <= one.cost().unwrap().edp);
}

#[test]
fn a_cancelled_search_returns_its_best_so_far() {
    let seen = Cell::new(None);
    let stop = |progress: &Progress| {
        seen.set(progress.best);
        progress.best.is_none()
    };
    let mut options = SearchOptions::default();
    options.method = Method::Genetic;
    let control = Control::default().with_seconds(f64::INFINITY).with_progress(&stop);
    let solution = convolution().search(&options, &control).unwrap();
    assert!(solution.cost().unwrap().edp <= seen.get().unwrap());
}

#[test]
fn no_point_of_a_pareto_front_beats_another() {
    let problem = gemm("");
    let solution = search(&problem, |options| {
        (options.pareto, options.objectives) = (true, vec![Objective::Latency, Objective::Area]);
    });
    assert_eq!(solution.status, Status::Optimal);
    assert!(solution.front.len() > 5 && solution.to_svg().unwrap().contains("Pareto"));
    for pair in solution.front.windows(2) {
        assert!(pair[0].values[0] < pair[1].values[0] && pair[0].values[1] > pair[1].values[1]);
        assert_eq!(problem.evaluate(&pair[1].mapping).unwrap().outcome.unwrap(), pair[1].cost);
    }
    assert_eq!(solution.front[0].cost.cycles, solution.cost().unwrap().cycles);
}

#[test]
fn imperfect_factors_fill_an_array_that_divisors_cannot() {
    let problem = gemm("constraints: [{target: GLB, type: spatial, factors: N=1 K=1}]");
    let [perfect, imperfect] = [false, true].map(|each| {
        search(&problem, |x| (x.imperfect, x.objectives) = (each, vec![Objective::Latency]))
    });
    assert_eq!(perfect.cost().unwrap().cycles, 17 * 48 * 32);
    assert_eq!(imperfect.cost().unwrap().cycles, 6 * 48 * 32);
    assert_eq!(imperfect.cost().unwrap().computes, 34 * 48 * 32);
    assert_eq!(imperfect.status, Status::Feasible);
}

#[test]
fn an_empty_space_names_its_cause() {
    let bypass = |level| format!("{{target: {level}, type: bypass, bypass: [B]}}");
    let cases = [
        ("{target: RF, type: temporal, factors: M=5}".into(), Violation::Factors, "M=5 (temporal at RF)"),
        ("{target: GLB, type: spatial, factors: N=8}".into(), Violation::Fanout, "GLB (N=8)"),
        (
            "{target: RF, type: temporal, factors: K=32}, {target: RF, type: bypass, keep: [A]}".into(),
            Violation::Capacity,
            "RF must keep A",
        ),
        (["RF", "GLB", "DRAM"].map(bypass).join(", "), Violation::Bypass, "B bypass every level"),
        (
            "{target: GLB, type: spatial, factors: N=1}, {target: GLB, type: utilization, min: 0.9}".into(),
            Violation::Fanout,
            "utilization 0.9",
        ),
    ];
    for (constraints, violation, words) in cases {
        let solution = search(&gemm(&format!("constraints: [{constraints}]")), |_| ());
        let cause = solution.obstacle.unwrap();
        assert_eq!((solution.status, cause.violation), (Status::Infeasible, violation));
        assert!(cause.message.contains(words), "{}", cause.message);
    }
}

#[test]
fn a_constraint_that_cannot_be_honoured_is_refused_by_name() {
    for (more, name) in [
        ("constraints: [{target: GLB, type: spatial, remainders: 2}]", "remainders"),
        ("constraints: [{target: GLB, type: spatial, colour: red}]", "colour"),
        ("mapper: {max_temporal_loops_in_a_mapping: 4}", "max_temporal_loops_in_a_mapping"),
    ] {
        let problem = Inputs::new().text("gemm", GEMM).text("more", more).load();
        let refusal = problem.and_then(|each| each.search(&SearchOptions::default(), &limit(1)));
        assert!(refusal.unwrap_err().to_string().contains(name));
    }
}
