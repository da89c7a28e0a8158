//! The slow twin of the exact search: every mapping of a small space.

use plansmith::mapping::{
    Cost, Evaluator, Method, Objective, Problem, Score, SearchOptions, Violation,
};
use plansmith::{Control, Status};
use rand::prelude::*;
use serde_json::{Value, json};

use crate::random::{Design, Generator, NAMES, Options, TENSORS};

fn orders(items: &[u32]) -> Vec<Vec<u32>> {
    let after = |first: &u32| {
        orders(&items.iter().copied().filter(|item| item != first).collect::<Vec<_>>())
            .into_iter()
            .map(|rest| [vec![*first], rest].concat())
            .collect::<Vec<_>>()
    };
    if items.is_empty() { vec![Vec::new()] } else { items.iter().flat_map(after).collect() }
}

/// Every (factors, order) of one group of loops that divides `left`, all of it if `is_last`.
fn groups(left: &[u32], is_last: bool) -> Vec<(Vec<u32>, Vec<u32>)> {
    let mut choices = vec![Vec::new()];
    for &size in left {
        let factors =
            || (if is_last { size } else { 1 }..=size).filter(|factor| size % factor == 0);
        choices = choices
            .iter()
            .flat_map(|start: &Vec<u32>| factors().map(|factor| [&start[..], &[factor]].concat()))
            .collect();
    }
    let ordered = |factors: Vec<u32>| {
        let (busy, idle): (Vec<u32>, Vec<u32>) =
            (0..left.len() as u32).partition(|&dimension| factors[dimension as usize] > 1);
        orders(&busy)
            .into_iter()
            .map(move |order| (factors.clone(), [order, idle.clone()].concat()))
    };
    choices.into_iter().flat_map(ordered).collect()
}

/// Calls `visit` with every row whose spatial loops fit and whose outermost level keeps everything.
/// With more than three levels, the others keep what the design says.
pub fn every_row(
    design: &Design,
    row: &mut Vec<u32>,
    left: &[u32],
    level: usize,
    visit: &mut impl FnMut(&[u32]),
) {
    let Some(hardware) = design.levels.get(level) else { return visit(row) };
    let (start, is_top) = (row.len(), level + 1 == design.levels.len());
    let kept = (0..3).map(|tensor| u32::from(hardware.keeps[tensor]) << tensor).sum();
    let keeps = match design.levels.len() {
        _ if is_top => 7..=7,
        ..=3 => 0..=7,
        _ => kept..=kept,
    };
    let divide = |left: &[u32], factors: &[u32]| {
        left.iter().zip(factors).map(|(left, factor)| left / factor).collect::<Vec<_>>()
    };
    for (spatial, spatial_order) in groups(left, false) {
        let size = |dimensions: &[u32]| {
            dimensions
                .iter()
                .map(|&dimension| i64::from(spatial[dimension as usize]))
                .product::<i64>()
        };
        let fits = |split: &usize| {
            size(&spatial_order[..*split]) <= hardware.fanout[0]
                && size(&spatial_order[*split..]) <= hardware.fanout[1]
        };
        let Some(split) = (0..=left.len()).find(fits) else { continue };
        let left = divide(left, &spatial);
        for (temporal, temporal_order) in groups(&left, is_top) {
            for keep in keeps.clone() {
                row.truncate(start);
                row.extend(
                    [
                        &temporal[..],
                        &temporal_order,
                        &spatial,
                        &spatial_order,
                        &[split as u32, keep],
                    ]
                    .concat(),
                );
                every_row(design, row, &divide(&left, &temporal), level + 1, visit);
            }
        }
    }
}

/// A small design with tight buffers and costly outer levels, and no mapping.
pub fn small(seed: u64) -> (Design, Value) {
    let random = &mut Generator::seed_from_u64(!seed);
    let mut design = Design::random(
        seed,
        Options {
            windows: !seed.is_multiple_of(4),
            switches: seed.is_multiple_of(5),
            most_computes: 1,
        },
    );
    design.levels.truncate(3);
    for _ in 0..if design.levels.len() == 3 { 4 } else { 6 } {
        let dimension = *[0, 1, 2, 2, 2, 3, 3, 4, 5].choose(random).unwrap() % design.sizes.len();
        design.sizes[dimension] *= *[2, 2, 3].choose(random).unwrap();
    }
    let top = design.levels.len() - 1;
    for (index, level) in design.levels.iter_mut().enumerate() {
        level.fanout = *[[1, 1], [1, 1], [2, 1], [4, 1], [3, 2], [2, 4]].choose(random).unwrap();
        level.no_coalescing = level.no_coalescing.map(|set| set && index < top);
        if index < top {
            level.attributes["entries"] = json!(random.random_range(3..12 << index));
        }
    }
    let file = unmapped(&mut design, random);
    (design, file)
}

/// A design's file with costly outer levels, and of its mapping only the reuse that it forgoes.
pub fn unmapped(design: &mut Design, random: &mut Generator) -> Value {
    for (index, level) in design.levels.iter_mut().enumerate() {
        level.attributes["vector_access_energy"] =
            json!(random.random_range(1..4) * 6_u32.pow(index as u32));
    }
    let mut file = design.to_json();
    let mut switches = file["mapping"].take();
    for directive in switches.as_array_mut().unwrap() {
        directive.as_object_mut().unwrap().retain(|key, _| {
            !["factors", "permutation", "split", "bypass"].contains(&key.as_str())
        });
    }
    file["constraints"] = switches;
    file["ERT"]["tables"][0]["actions"][0]["energy"] = json!(0.5);
    file
}

fn exact(objectives: Vec<Objective>) -> SearchOptions {
    let mut options = SearchOptions::default();
    (options.objectives, options.method) = (objectives, Method::Exact);
    options
}

fn unlimited() -> Control<'static> {
    Control::default().with_seconds(f64::INFINITY).with_threads(1)
}

fn ranked(objectives: &[Objective], cycles: u64, energy: f64) -> Vec<f64> {
    let value = |objective: &Objective| match objective {
        Objective::Energy => energy,
        Objective::Latency => cycles as f64,
        _ => energy * cycles as f64,
    };
    // Single precision hides the last bits, in which sums in another order differ.
    objectives.iter().map(|objective| f64::from(value(objective) as f32)).collect()
}

fn assert_search_finds_the_best(
    seed: u64,
    design: &Design,
    problem: &Problem,
    is_allowed: impl Fn(&Evaluator, &[u32]) -> bool,
) {
    use Objective::*;
    let objectives = [vec![Edp], vec![Energy], vec![Latency, Energy]][seed as usize % 3].clone();
    let evaluator = Evaluator::new(problem);
    let mut best: Option<Vec<f64>> = None;
    let sizes: Vec<u32> = design.sizes.iter().map(|&size| size as u32).collect();
    every_row(design, &mut Vec::new(), &sizes, 0, &mut |row| {
        let mut score: [Result<Score, Violation>; 1] = [Err(Violation::Malformed)];
        evaluator.score(row, &mut score, 1).unwrap();
        let values = score[0].ok().map(|score| ranked(&objectives, score.cycles, score.energy_pj));
        if values.is_some() && (best.is_none() || values < best) && is_allowed(&evaluator, row) {
            best = values;
        }
    });
    let solution = problem.search(&exact(objectives.clone()), &unlimited()).unwrap();
    let context = format!("seed {seed}: {}\n{}", problem.to_yaml().unwrap(), solution.to_json());
    assert_eq!(
        solution.cost().map(|cost| ranked(&objectives, cost.cycles, cost.energy_pj)),
        best,
        "{context}"
    );
    assert_eq!(
        solution.status,
        if best.is_some() { Status::Optimal } else { Status::Infeasible },
        "{context}"
    );
    assert!(solution.warnings.iter().all(|warning| !warning.contains("breaks")), "{context}");
}

pub fn seeds(count: u64) -> std::ops::Range<u64> {
    0..std::env::var("EXHAUSTIVE_CASES").map_or(count, |text| text.parse().unwrap())
}

#[test]
fn the_exact_search_finds_the_best_of_every_mapping() {
    for seed in seeds(60) {
        let (design, file) = small(seed);
        assert_search_finds_the_best(
            seed,
            &design,
            &Problem::parse(&file.to_string()).unwrap(),
            |_, _| true,
        );
    }
}

#[test]
fn it_finds_the_fewest_accesses_of_the_last_level() {
    let accesses = |cost: &Cost| {
        let tensors = cost.levels.last().unwrap().tensors.iter();
        tensors.map(|each| each.total_reads + each.total_fills + each.total_updates).sum::<u64>()
    };
    let designs = (2000..).map(small).filter(|(design, _)| design.levels.len() == 2);
    for (design, file) in designs.take(3) {
        let problem = Problem::parse(&file.to_string()).unwrap();
        let (evaluator, mut all) = (Evaluator::new(&problem), Vec::new());
        let sizes: Vec<u32> = design.sizes.iter().map(|&size| size as u32).collect();
        every_row(&design, &mut Vec::new(), &sizes, 0, &mut |row| {
            let outcome = problem.evaluate(&evaluator.decode(row).unwrap()).unwrap().outcome;
            all.extend(outcome.as_ref().map(accesses));
        });
        let found =
            problem.search(&exact(vec![Objective::LastLevelAccesses]), &unlimited()).unwrap();
        assert_eq!(
            (found.cost().map(accesses), found.status),
            (all.into_iter().min(), Status::Optimal),
            "{file}"
        );
    }
}

#[test]
fn it_does_so_under_constraints_too() {
    for seed in seeds(40) {
        let random = &mut Generator::seed_from_u64(seed);
        let (design, mut file) = small(seed + 1000);
        for level in 0..design.levels.len() {
            let (target, names) = (
                format!("L{level}"),
                NAMES[..design.sizes.len()].choose_multiple(random, 3).copied().collect::<Vec<_>>(),
            );
            let kind = *["temporal", "temporal", "spatial"].choose(random).unwrap();
            let factors =
                format!("{}{}", names[0], ["=1", "<=2", ">=2", "=2"].choose(random).unwrap());
            let permutation =
                [format!("{}{}", names[1], names[2]), format!("{}_{}", names[0], names[1])]
                    .choose(random)
                    .cloned();
            let directives = file["constraints"].as_array_mut().unwrap();
            directives.push(json!({"target": target, "type": kind, "factors": factors, "permutation": permutation}));
            directives.push(json!({"target": target, "type": "dataspace", "keep": ["A"], "bypass": (level + 2 == design.levels.len()).then_some(["B"])}));
        }
        let problem = Problem::parse(&file.to_string()).unwrap();
        let obeys = |evaluator: &Evaluator, row: &[u32]| {
            problem
                .evaluate(&evaluator.decode(row).unwrap())
                .unwrap()
                .warnings
                .iter()
                .all(|warning| !warning.contains("breaks"))
        };
        assert_search_finds_the_best(seed, &design, &problem, obeys);
    }
}

#[test]
fn a_proved_front_is_the_front_of_every_mapping() {
    let objectives = vec![Objective::Latency, Objective::Energy];
    for seed in seeds(20) {
        let (design, file) = small(seed + 2000);
        let problem = Problem::parse(&file.to_string()).unwrap();
        let (evaluator, mut least) = (Evaluator::new(&problem), std::collections::BTreeMap::new());
        let sizes: Vec<u32> = design.sizes.iter().map(|&size| size as u32).collect();
        every_row(&design, &mut Vec::new(), &sizes, 0, &mut |row| {
            let mut score = [Err(Violation::Malformed)];
            evaluator.score(row, &mut score, 1).unwrap();
            if let [Ok(score)] = score {
                let energy = least.entry(score.cycles).or_insert(f64::INFINITY);
                *energy = score.energy_pj.min(*energy);
            }
        });
        let mut front: Vec<_> =
            least.into_iter().map(|(cycles, energy)| ranked(&objectives, cycles, energy)).collect();
        front.dedup_by(|slower, faster| slower[1] >= faster[1]);

        let mut options = exact(objectives.clone());
        options.pareto = true;
        let solution = problem.search(&options, &unlimited()).unwrap();
        let found =
            solution.front.iter().map(|x| ranked(&objectives, x.cost.cycles, x.cost.energy_pj));
        assert_eq!((solution.status, found.collect()), (Status::Optimal, front), "seed {seed}");
    }
}

/// Four levels, so that tables of the cost to go rest on one another. The bypass is fixed, which
/// keeps the enumeration short.
#[test]
fn it_does_so_through_four_levels() {
    for seed in seeds(40) {
        let random = &mut Generator::seed_from_u64(seed);
        let options = Options { windows: seed % 3 == 0, switches: false, most_computes: 1 };
        let mut design = Design::random(seed, options);
        for _ in 0..6 {
            let dimension = random.random_range(0..design.sizes.len().min(4));
            design.sizes[dimension] *= *[2, 2, 2, 3].choose(random).unwrap();
        }
        design.levels.resize(4, design.levels[0].clone());
        let spread = random.random_range(0..6);
        for (index, level) in design.levels.iter_mut().enumerate() {
            level.fanout = if index == spread { [2, 1] } else { [1, 1] };
            level.keeps = [0; 3].map(|_| index == 3 || random.random());
            level.attributes["entries"] =
                json!(if index == 3 { 1 << 20 } else { random.random_range(3..6 << index) });
        }
        let mut file = unmapped(&mut design, random);
        for (index, level) in design.levels.iter().enumerate() {
            let kept: Vec<_> =
                (0..3).filter(|&each| level.keeps[each]).map(|each| TENSORS[each]).collect();
            let directive =
                json!({"target": format!("L{index}"), "type": "dataspace", "keep_only": kept});
            file["constraints"].as_array_mut().unwrap().push(directive);
        }
        let problem = Problem::parse(&file.to_string()).unwrap();
        assert_search_finds_the_best(seed, &design, &problem, |_, _| true);
    }
}

/// Too large to enumerate: up to four levels, with arrays that forward. A bound that is too high
/// shows as a proof that the genetic search beats.
#[test]
fn no_genetic_search_beats_a_bound_on_larger_spaces() {
    for seed in seeds(30) {
        let random = &mut Generator::seed_from_u64(seed);
        let options =
            Options { windows: seed % 5 != 0, switches: seed % 3 == 0, most_computes: 3000 };
        let mut design = Design::random(seed, options);
        let top = design.levels.len() - 1;
        for (index, level) in design.levels[..top].iter_mut().enumerate() {
            level.attributes["entries"] = json!(random.random_range(3..16 << (2 * index)));
        }
        let problem = Problem::parse(&unmapped(&mut design, random).to_string()).unwrap();
        let mut options = exact(vec![[Objective::Edp, Objective::Energy][seed as usize % 2]]);
        let control = unlimited().with_evaluations(30_000);
        let bound = problem.search(&options, &control).unwrap().bound.unwrap();
        options.method = Method::Genetic;
        let bred = problem.search(&options, &control).unwrap();
        let cost = bred.cost().unwrap();
        let reached = [cost.edp, cost.energy_pj][seed as usize % 2];
        assert!(bound <= reached * (1.0 + 1e-9), "seed {seed}: {bound} above {}", bred.to_json());
    }
}
