//! The control of a search, large problems, and the reference problems.

use std::cell::Cell;

use plansmith::placement::{Builder, Kind, Layout, Mesh, Options, Plan, Problem};
use plansmith::{Control, Progress, Status};
use serde_json::Value;

use crate::common::{repository, shared};

fn ppo() -> Problem {
    Problem::load(repository("examples/placement/ppo-8gpu.json")).unwrap()
}

fn untimed() -> Control<'static> {
    Control::default().with_seconds(f64::INFINITY)
}

#[test]
fn an_evaluation_limit_repeats_whatever_the_threads() {
    let problem = ppo();
    let run = |threads, seed| {
        let control = untimed().with_evaluations(9_001).with_seed(seed).with_threads(threads);
        problem.search(&Options::default().with_plans(20), &control).unwrap()
    };
    assert_eq!(run(1, 5).evaluations, 9_001);
    assert_eq!(run(1, 5).to_json(), run(3, 5).to_json());
    assert_ne!(run(1, 5).to_json(), run(1, 6).to_json());
}

#[test]
fn progress_runs_on_the_callers_thread_and_cancels() {
    let (caller, reports) = (std::thread::current().id(), Cell::new(0));
    let report = |_: &Progress| {
        assert_eq!(std::thread::current().id(), caller);
        reports.set(reports.get() + 1);
        reports.get() < 3
    };
    let options = Options::default().with_prove(false);
    let solution = ppo().search(&options, &untimed().with_progress(&report)).unwrap();
    assert_eq!(reports.get(), 3);
    assert!(solution.evaluations > 1);
}

#[test]
fn improvements_fall_to_the_best_plan() {
    let solution = ppo().search(&Options::default(), &untimed()).unwrap();
    assert_eq!((solution.status, solution.gap()), (Status::Optimal, Some(0.0)));
    assert!(solution.improvements.is_sorted_by(|a, b| a.best.makespan_us > b.best.makespan_us));
    assert_eq!(solution.improvements.last().unwrap().best, solution.plans[0]);
}

#[test]
fn distinct_layouts_leaves_out_mirror_images() {
    let options = Options::default().with_plans(2);
    let layouts = |options: &Options| -> Vec<Vec<_>> {
        let plans = ppo().search(options, &untimed()).unwrap().plans;
        plans.iter().map(|x| x.plan.iter().map(|(_, at)| (at.dp, at.tp, at.pp)).collect()).collect()
    };
    let distinct = layouts(&options.with_distinct_layouts(true));
    assert_ne!(distinct[0], distinct[1]);
}

#[test]
fn a_hundred_calls_on_16384_gpus() {
    let mut builder = Builder::new(2048, 8, 100);
    builder.set_iterations(3);
    let sizes = || (7..=14).map(|power| 1u32 << power);
    for gpus in sizes() {
        for first in (0..16_384).step_by(gpus as usize) {
            builder.add_mesh(Mesh::range(first, gpus));
        }
    }
    for call in 0..100 {
        let name = call.to_string();
        builder.add_call(&name, "model", Kind::Inference).unwrap();
        for gpus in sizes() {
            builder
                .add_layout(
                    &name,
                    Layout::new([gpus, 1, 1], (1 << 24) / u64::from(gpus) + 500, 20, 1),
                )
                .unwrap();
        }
        if call > 0 {
            builder.add_edge(&((call - 1) / 2).to_string(), &name, 0).unwrap();
        }
    }
    let problem = builder.build().unwrap();
    let solution = problem.search(&Options::default(), &untimed().with_evaluations(3000)).unwrap();
    let best = &solution.plans[0];
    assert_eq!(problem.score(&best.plan).unwrap().makespan_us, best.makespan_us);
    assert!(solution.lower_bound_us.unwrap() >= 300 * 1024);
}

#[test]
fn reference_problems_reach_the_best_known_plans() {
    let Some(folder) = shared("reference/placement") else { return };
    let peers: Value =
        serde_json::from_slice(&std::fs::read(folder.join("peers.json")).unwrap()).unwrap();
    for (name, peer) in peers["problems"].as_object().unwrap() {
        let problem = Problem::load(folder.join(name)).unwrap();
        for recorded in [&peer["best_known"], &peer["mdm_search"]] {
            let score =
                problem.score(&Plan::parse(&recorded["plan"].to_string()).unwrap()).unwrap();
            assert_eq!(score.makespan_us, recorded["makespan_us"], "{name}");
        }
        let target = peer["best_known"]["makespan_us"].as_f64().unwrap() * 1.002;
        let until_reached = |progress: &Progress| progress.best.is_none_or(|best| best > target);
        let control = untimed().with_evaluations(1_500_000).with_progress(&until_reached);
        let solution = problem.search(&Options::default(), &control).unwrap();
        assert!(solution.plans[0].makespan_us as f64 <= target, "{name}");
    }
}
