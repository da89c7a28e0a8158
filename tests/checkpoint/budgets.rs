//! Solving in bytes: true peaks, the 99% promise, proofs and the curve.

use plansmith::checkpoint::{
    Chain, Op, Operation, Options, Schedule, Solution, curve, smallest_budget, solve,
};
use plansmith::{Control, Status};
use proptest::prelude::*;

use crate::{chains, common, literal, reference, with_options};

const SLACK: f64 = 1.0 + 1e-9;

fn unlimited() -> Control<'static> {
    Control::default().with_seconds(f64::INFINITY)
}

fn answer(chain: &Chain, budget: u64) -> Solution {
    solve(chain, budget, &Options::default(), &unlimited()).unwrap()
}

/// The smallest budget, and the one that needs no recomputation.
fn range(chain: &Chain) -> (u64, u64) {
    let smallest = smallest_budget(chain, &Options::default()).unwrap().unwrap();
    (smallest, answer(chain, u64::MAX).schedule.unwrap().peak_memory_bytes())
}

fn assert_keeps_its_promises(chain: &Chain, budget: u64, optimum: impl Fn(u64) -> Option<f64>) {
    let solution = answer(chain, budget);
    let (schedule, best) = (solution.schedule.unwrap(), optimum(budget).unwrap());
    assert!(schedule.peak_memory_bytes() <= budget);
    assert!(solution.within_one_percent);
    let at_99 = optimum((budget * 99).div_ceil(100)).unwrap_or(f64::INFINITY);
    assert!(schedule.time_s() <= at_99 * SLACK && best <= schedule.time_s() * SLACK);
    assert!(solution.lower_bound_s.unwrap() <= best * SLACK);
    assert!(solution.status != Status::Optimal || schedule.time_s() <= best * SLACK);
}

proptest! {
    #![proptest_config(common::seeded(600))]

    #[test]
    fn small_chains_match_brute_force(
        chain in prop_oneof![
            chains(1..8, 6),
            chains(1..8, 1 << 30),
            with_options(chains(1..6, 12), 3),
            with_options(chains(1..5, 1 << 30), 4),
        ],
        share in 0..20u64,
    ) {
        let (smallest, plenty) = range(&chain);
        let budget = smallest + (plenty - smallest) * share / 20;
        assert_keeps_its_promises(&chain, budget, |budget| literal::brute_force(&chain, budget));
        assert_eq!(answer(&chain, smallest).schedule.unwrap().peak_memory_bytes(), smallest);
        if smallest > 0 {
            assert_eq!(literal::brute_force(&chain, smallest - 1), None);
            assert_eq!(answer(&chain, smallest - 1).smallest_budget_bytes, Some(smallest));
        }
    }
}

proptest! {
    #![proptest_config(common::seeded(8))]

    #[test]
    fn longer_chains_match_the_recurrence_at_every_byte(
        chain in prop_oneof![chains(20..40, 150), with_options(chains(20..40, 150), 12)],
    ) {
        let (smallest, plenty) = range(&chain);
        let cells = literal::recurrence(&chain, plenty as usize, false);
        let optimum = |budget: u64| {
            let free = budget.checked_sub(chain.x()[0])? as usize;
            Some(cells[0][chain.stages()][free].0).filter(|cost| cost.is_finite())
        };
        for share in 0..12 {
            let budget = smallest + (plenty - smallest) * share * share / 144;
            assert_keeps_its_promises(&chain, budget, optimum);
        }

        let curve = curve(&chain, &unlimited()).unwrap();
        let points = curve.points();
        assert_eq!(points[0].memory_bytes, smallest);
        assert!(points[points.len() - 1].time_s <= optimum(plenty).unwrap() * SLACK);
        assert!(points.is_sorted_by(|a, b| a.memory_bytes < b.memory_bytes && a.time_s > b.time_s));
        for point in points {
            let best = optimum(point.memory_bytes).unwrap();
            let at_99 = optimum(point.memory_bytes * 99 / 100).unwrap_or(f64::INFINITY);
            assert!(best <= point.time_s * SLACK && point.time_s <= at_99 * SLACK);
        }
    }
}

#[test]
fn measured_chains_are_proved_within_one_percent() {
    let Some(expected) = reference("expected.json") else { return };
    for case in expected["timing"].as_array().unwrap() {
        let file = reference(&format!("chains/{}", case["chain"].as_str().unwrap())).unwrap();
        let chain = Chain::parse(&file.to_string()).unwrap();
        let (smallest, plenty) = range(&chain);
        for percent in [0, 2, 30, 99] {
            let budget = smallest + (plenty - smallest) * percent / 100;
            let solution = answer(&chain, budget);
            assert!(solution.within_one_percent, "{case} at {budget}");
            assert!(solution.schedule.unwrap().peak_memory_bytes() <= budget);
        }
    }
}

#[test]
fn a_search_stopped_early_still_fits_and_repeats() {
    let chain = Chain::load(common::repository("examples/checkpoint/resnet50.json")).unwrap();
    let (budget, cancel) = (300_000_000, |_: &_| false);
    let run = |control| solve(&chain, budget, &Options::default(), &control).unwrap();
    for control in [unlimited().with_seconds(0.0), unlimited().with_progress(&cancel)] {
        let solution = run(control);
        assert_eq!((solution.status, solution.within_one_percent), (Status::Feasible, false));
        assert!(solution.schedule.unwrap().peak_memory_bytes() <= budget);
    }
    let limited = unlimited().with_evaluations(400);
    assert_eq!(run(limited.with_threads(1)), run(limited.with_threads(3)));
}

#[test]
fn the_replay_counts_each_byte_and_finds_nested_regions() {
    use Op::*;
    let (x, xbar) = (vec![1, 2, 4, 8], vec![1, 20, 40, 80]);
    let chain = Chain::new(vec![1.0; 3], vec![2.0; 4], x, xbar, vec![0; 3], vec![0, 0, 5, 0]);
    let chain = chain.unwrap();
    let steps = [
        [(ForwardInput, 0), (ForwardNone, 1), (ForwardAll, 2), (Loss, 3), (Backward, 2)],
        [(ForwardInput, 0), (ForwardAll, 1), (Backward, 1), (ForwardAll, 0), (Backward, 0)],
    ];
    let mut steps: Vec<_> = steps.concat().iter().map(|&(op, at)| Operation::new(op, at)).collect();
    let schedule = Schedule::replay(&chain, steps.clone()).unwrap();
    assert_eq!((schedule.time_s(), schedule.peak_memory_bytes()), (14.0, 1 + 4 + 80 + 8 + 5));
    let regions: Vec<_> = schedule.regions().iter().map(|r| (r.first, r.last, r.depth)).collect();
    assert_eq!(regions, [(0, 1, 0), (0, 0, 1)]);

    steps.remove(5);
    let error = Schedule::replay(&chain, steps).unwrap_err().to_string();
    assert_eq!(error, "operation 5 (forward_all 1): its input is not in memory");
}

#[test]
fn a_stored_chain_with_options_solves_and_replays() {
    let chain = Chain::load(common::repository("tests/stored/chain-options.json")).unwrap();
    assert_eq!(Chain::parse(&chain.to_json()).unwrap(), chain);
    let solution = answer(&chain, 18);
    let schedule = solution.schedule.as_ref().unwrap();
    assert_eq!((schedule.time_s(), schedule.options()), (12.5, &[1, 0][..]));
    assert_eq!(&Schedule::parse(&chain, &solution.to_json()).unwrap(), schedule);

    let error = Schedule::replay_with_options(&chain, schedule.operations().into(), vec![1, 1]);
    assert_eq!(error.unwrap_err().to_string(), "options[1]: the stage has options 0 to 0");
    let rounded = solve(&chain, 18, &Options::default().with_slots(9), &unlimited());
    assert!(rounded.unwrap_err().to_string().contains("solve without slots"));
}
