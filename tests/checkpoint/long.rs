//! Searches that stop early on long chains.

use plansmith::Control;
use plansmith::checkpoint::{Chain, Op, Operation, Options, Schedule, curve, solve};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::{chains, common, with_options};

fn after(chain: &Chain, budget: u64, rows: u64) -> Option<Schedule> {
    let control = Control::default().with_seconds(f64::INFINITY).with_evaluations(rows);
    solve(chain, budget, &Options::default(), &control.with_threads(1)).unwrap().schedule
}

/// Each segment but the last is one checkpoint.
fn in_segments(chain: &Chain, starts: &[usize]) -> Schedule {
    let loss = chain.stages();
    let (mut steps, ends) = (Vec::new(), [&starts[1..], &[loss]].concat());
    for stage in 0..starts[starts.len() - 1] {
        let op = if starts.contains(&stage) { Op::ForwardInput } else { Op::ForwardNone };
        steps.push(Operation::new(op, stage));
    }
    for (index, (&start, &end)) in starts.iter().zip(&ends).rev().enumerate() {
        steps.extend((start..end).map(|stage| Operation::new(Op::ForwardAll, stage)));
        steps.extend((index == 0).then(|| Operation::new(Op::Loss, loss)));
        steps.extend((start..end).rev().map(|stage| Operation::new(Op::Backward, stage)));
    }
    Schedule::replay(chain, steps).unwrap()
}

proptest! {
    #![proptest_config(common::seeded(300))]

    #[test]
    fn with_no_table_it_is_no_slower_than_any_segments(chain in chains(1..40, 1000), cuts: u64) {
        let is_cut = |&stage: &usize| stage == 0 || (cuts & cuts >> 20) >> stage & 1 == 1;
        let rival = in_segments(&chain, &(0..=chain.stages()).filter(is_cut).collect::<Vec<_>>());
        let budget = rival.peak_memory_bytes();
        let control = Control::default().with_seconds(0.0);
        let ours = solve(&chain, budget, &Options::default(), &control).unwrap().schedule.unwrap();
        assert!(ours.peak_memory_bytes() <= budget);
        assert!(ours.time_s() <= rival.time_s() * (1.0 + 1e-9));
    }
}

/// Enough rows for the first shortened chain, and a tenth of those of one table of the long one.
const FEW_ROWS: u64 = 4_700;

#[test]
fn a_shortened_chain_comes_within_five_percent() {
    let runner = &mut TestRunner::deterministic();
    let plain = chains(310..311, 1 << 20).new_tree(runner).unwrap().current();
    let optional = with_options(chains(310..311, 1 << 20), 3).new_tree(runner).unwrap().current();
    for (chain, budget) in [(&plain, 12 << 20), (&plain, 40 << 20), (&optional, 20 << 20)] {
        let (quick, proved) = (after(chain, budget, FEW_ROWS), after(chain, budget, 60_000));
        let (quick, proved) = (quick.unwrap(), proved.unwrap());
        assert!(quick.peak_memory_bytes() <= budget);
        assert!(quick.time_s() <= proved.time_s() * 1.05, "{budget}: {}", quick.time_s());
    }

    let control = Control::default().with_seconds(f64::INFINITY).with_evaluations(FEW_ROWS);
    let rough = curve(&plain, &control).unwrap();
    let point = rough.points().iter().rfind(|point| point.memory_bytes <= 20 << 20).unwrap();
    assert!(point.time_s <= after(&plain, point.memory_bytes, 60_000).unwrap().time_s() * 1.05);
}
