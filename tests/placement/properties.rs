//! The fast paths against their literal twins.

use plansmith::placement::{Options, Plan, Problem};
use plansmith::{Control, Status};
use proptest::prelude::*;
use serde_json::Value;

use crate::common::seeded;
use crate::literal::{all_plans, replay};
use crate::random::{self, Size};

const TINY: Size = Size { calls: 4, gpus: 5, meshes: 4, layouts: 3, iterations: 3 };
const MEDIUM: Size = Size { calls: 10, gpus: 12, meshes: 8, layouts: 4, iterations: 5 };
const WIDE: Size = Size { calls: 80, gpus: 40, meshes: 12, layouts: 3, iterations: 2 };

fn parse(document: &Value) -> Problem {
    Problem::parse(&document.to_string()).unwrap()
}

fn control(seed: u64) -> Control<'static> {
    Control::default().with_seconds(f64::INFINITY).with_seed(seed).with_threads(1)
}

fn check_score(seed: u64, size: &Size) {
    let document = random::problem(seed, size);
    let plan = random::plan(seed, &document);
    let expected = replay(&document, &plan);
    // Through its own file, so that writing is checked too.
    let problem = Problem::parse(&parse(&document).to_json()).unwrap();
    let score = problem.score(&Plan::parse(&plan.to_string()).unwrap()).unwrap();
    assert_eq!(score.makespan_us, expected.makespan);
    assert_eq!(Some(&score.peak_memory_bytes), expected.gpu_memory.iter().max());
    assert_eq!(score.gpu_memory_bytes, expected.gpu_memory);
    let spans: Vec<_> = score.timeline.iter().map(|task| (task.start_us, task.end_us)).collect();
    assert_eq!(spans, expected.spans);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn score_equals_the_literal_replay(seed: u64) {
        check_score(seed, &MEDIUM);
    }

    #[test]
    fn search_equals_enumeration(seed: u64, wanted in 1..5usize, stop_after in 1..400u64) {
        let document = random::problem(seed, &TINY);
        let capacity = document["cluster"]["gpu_memory_bytes"].as_u64().unwrap();
        let figures = all_plans(&document).into_iter().map(|plan| replay(&document, &plan));
        let mut figures: Vec<(u64, u64)> = figures.map(|x| (x.makespan, *x.gpu_memory.iter().max().unwrap())).collect();
        figures.sort_unstable();
        let fitting = figures.iter().filter(|&&(_, peak)| peak <= capacity);
        let best: Vec<u64> = fitting.map(|&(makespan, _)| makespan).take(wanted).collect();

        let problem = parse(&document);
        let solution = problem.search(&Options::default().with_plans(wanted), &control(seed)).unwrap();
        prop_assert_eq!(&solution.plans.iter().map(|x| x.makespan_us).collect::<Vec<_>>(), &best);
        prop_assert_eq!(solution.lower_bound_us, best.first().copied());
        prop_assert_eq!(solution.status, if best.is_empty() { Status::Infeasible } else { Status::Optimal });
        for (rank, ranked) in solution.plans.iter().enumerate() {
            prop_assert!(solution.plans[..rank].iter().all(|other| other.plan != ranked.plan));
        }
        let least_peak = figures.iter().map(|&(_, peak)| peak).min().unwrap();
        let excess = least_peak.checked_sub(capacity).filter(|&excess| excess > 0);
        prop_assert_eq!(solution.overflow.map(|overflow| overflow.excess_bytes), excess);

        let early = problem.search(&Options::default(), &control(seed).with_evaluations(stop_after)).unwrap();
        if let Some(&optimum) = best.first() {
            prop_assert!(early.lower_bound_us.unwrap() <= optimum);
        }
    }
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn score_equals_the_literal_replay_with_many_calls(seed: u64) {
        check_score(seed, &WIDE);
    }
}
