//! The bound on sparse designs and priced networks, against every mapping of a small space.

use plansmith::Status;
use plansmith::mapping::{Evaluator, Method, Objective, Problem, Score, SearchOptions, Violation};
use rand::prelude::*;
use serde_json::{Value, json};

use crate::exhaustive::{every_row, seeds, small, unmapped};
use crate::random::{Design, Generator, Options, TENSORS};
use crate::random_sparse::with_sparsity;
use crate::search::limit;

const OBJECTIVES: [Objective; 4] =
    [Objective::Edp, Objective::Energy, Objective::Latency, Objective::Utilization];

/// A figure of an objective, so that less is better.
fn minimised(objective: Objective, shown: f64) -> f64 {
    if objective == Objective::Utilization { shown.recip() } else { shown }
}

/// The least of each objective over every row.
fn enumerate(design: &Design, problem: &Problem) -> [f64; 4] {
    let (evaluator, mut least) = (Evaluator::new(problem), [f64::INFINITY; 4]);
    let sizes: Vec<u32> = design.sizes.iter().map(|&size| size as u32).collect();
    every_row(design, &mut Vec::new(), &sizes, 0, &mut |row| {
        let mut score: [Result<Score, Violation>; 1] = [Err(Violation::Malformed)];
        evaluator.score(row, &mut score, 1).unwrap();
        if let [Ok(Score { cycles, energy_pj, utilization, .. })] = score {
            let values = [energy_pj * cycles as f64, energy_pj, cycles as f64, utilization.recip()];
            least = std::array::from_fn(|at| least[at].min(values[at]));
        }
    });
    least
}

fn options(objective: Objective, method: Method) -> SearchOptions {
    let mut options = SearchOptions::default();
    (options.objectives, options.method) = (vec![objective], method);
    options
}

/// `vary` makes a small dense design's file into one to test. It may widen the spatial loops that
/// are enumerated. A bound of 0 would pass, so half of the energy bounds must reach `tightness`.
fn assert_bounds_hold(
    cases: u64,
    method: Method,
    tightness: f64,
    vary: impl Fn(Value, &mut Design, &mut Generator) -> Value,
) {
    let mut shares = Vec::new();
    for seed in seeds(cases) {
        let (mut design, file) = small(seed + 3000);
        let file = vary(file, &mut design, &mut Generator::seed_from_u64(seed));
        let problem = Problem::parse(&file.to_string()).unwrap();
        let optima = OBJECTIVES.into_iter().zip(enumerate(&design, &problem));
        for (objective, least) in optima.filter(|(_, least)| least.is_finite()) {
            let evaluations = if method == Method::Exact { u64::MAX } else { 1000 };
            let found = problem.search(&options(objective, method), &limit(evaluations)).unwrap();
            let context =
                format!("seed {seed}, {objective:?} {least}: {file}\n{}", found.to_json());
            let bound = minimised(objective, found.bound.expect(&context));
            assert!(bound <= least * (1.0 + 1e-9), "{context}");
            if found.status == Status::Optimal {
                assert!(
                    minimised(objective, found.objective.unwrap()) <= least * (1.0 + 1e-9),
                    "{context}"
                );
            }
            shares.extend((objective == Objective::Energy).then_some(bound / least));
        }
    }
    shares.sort_by(f64::total_cmp);
    assert!(shares.len() as u64 > cases / 2 && shares[shares.len() / 2] > tightness, "{shares:?}");
}

#[test]
fn no_mapping_of_a_sparse_design_beats_the_bound() {
    assert_bounds_hold(30, Method::Exact, 0.4, |file, design, random| {
        with_sparsity(file, design, random.random())
    });
}

#[test]
fn nor_with_real_data() {
    assert_bounds_hold(15, Method::Exact, 0.3, |file, design, random| {
        let mut file = with_sparsity(file, design, random.random());
        for (name, ranks) in TENSORS.iter().zip(&design.tensors).take(random.random_range(1..=2)) {
            let length = |terms: &Vec<(usize, i64)>| {
                1 + terms.iter().map(|&(each, step)| step * (design.sizes[each] - 1)).sum::<i64>()
            };
            let (words, share) =
                (ranks.iter().map(length).product(), random.random_range(0.1..0.9));
            let digit = |at: i64| if at == 0 || random.random_bool(share) { '1' } else { '0' };
            let mask: String = (0..words).map(digit).collect();
            file["problem"]["instance"]["densities"][name] =
                json!({"distribution": "real-data", "mask": mask});
        }
        file
    });
}

#[test]
fn nor_with_skipping_across_an_array() {
    assert_bounds_hold(10, Method::Both, 0.05, |file, design, random| {
        let mut file = with_sparsity(file, design, random.random());
        let level = random.random_range(0..design.levels.len());
        let skip =
            |target| json!({"type": "skipping-spatial", "target": target, "condition_on": ["A"]});
        let actions = match random.random() {
            true => vec![skip("B"), skip("Z")],
            false => vec![json!({"type": "position-skipping", "target": "A"})],
        };
        let listed = &mut file["sparse_optimizations"]["targets"][level]["action-optimization"];
        listed.as_array_mut().unwrap().extend(actions);
        design.levels[level].fanout[0] *= 4;
        file
    });
}

#[test]
fn nor_with_priced_networks() {
    assert_bounds_hold(10, Method::Exact, 0.6, |mut file, _, random| {
        for level in file["arch"]["storage"].as_array_mut().unwrap() {
            level["energy_per_hop"] = json!(random.random_range(0.1..2.0));
        }
        file
    });
}

/// Too large to enumerate, and so large that no count rounds to nothing.
#[test]
fn no_genetic_search_beats_the_bound_on_larger_sparse_spaces() {
    let mut compared = 0;
    for seed in seeds(30) {
        let random = &mut Generator::seed_from_u64(seed);
        let shape =
            Options { windows: seed % 2 == 0, switches: seed % 3 == 0, most_computes: 3000 };
        let mut design = Design::random(seed, shape);
        let file = with_sparsity(unmapped(&mut design, random), &design, seed);
        let objective = [Objective::Edp, Objective::Energy, Objective::LastLevelAccesses]
            [seed as usize / 2 % 3];
        let problem = Problem::parse(&file.to_string()).unwrap();
        let bound =
            problem.search(&options(objective, Method::Exact), &limit(20_000)).unwrap().bound;
        let bred = problem.search(&options(objective, Method::Genetic), &limit(10_000)).unwrap();
        if let Some(reached) = bred.objective {
            let context = format!("seed {seed}, {bound:?}: {file}\n{}", bred.to_json());
            assert!(bound.unwrap() <= reached * (1.0 + 1e-9), "{context}");
            // The mapping that is returned costs what the search took it to.
            let cost = bred.cost().expect(&context);
            assert!(objective != Objective::Energy || cost.energy_pj == reached, "{context}");
            assert!(objective != Objective::Edp || cost.edp == reached, "{context}");
            compared += 1;
        }
    }
    assert!(compared >= 25, "{compared}");
}
