//! Rotor's tables, and the schedules read from them.

use plansmith::checkpoint::{Chain, Choice, Options, Table, smallest_budget, solve};
use plansmith::{Control, Status};
use proptest::prelude::*;

use crate::{chains, common, literal, reference};

fn code(choice: Option<Choice>) -> i32 {
    match choice {
        Some(Choice::Keep) => -1,
        Some(Choice::Split(next)) => next as i32,
        _ => 0,
    }
}

fn assert_literal(chain: &Chain, slots: usize, threads: usize) {
    let table = Table::new(chain, slots, &Control::default().with_threads(threads)).unwrap();
    let side = chain.stages() + 1;
    let mut costs = vec![0.0; (slots + 1) * side * side];
    let mut choices = vec![7; costs.len()];
    table.write_costs(&mut costs).unwrap();
    table.write_choices(&mut choices).unwrap();
    for (first, spans) in literal::recurrence(chain, slots, true).iter().enumerate() {
        for (last, cells) in spans.iter().enumerate() {
            for (memory, &(cost, choice)) in cells.iter().enumerate() {
                let at = (memory, first, last);
                assert_eq!(table.cost(memory, first, last).unwrap(), cost, "{at:?}");
                assert_eq!(table.choice(memory, first, last).unwrap(), choice, "{at:?}");
                let index = (memory * side + first) * side + last;
                assert_eq!((costs[index], choices[index]), (cost, code(choice)));
            }
        }
    }
}

proptest! {
    #![proptest_config(common::seeded(60))]

    #[test]
    fn tables_equal_the_literal_recurrence(
        chain in chains(1..45, 8), slots in 0..200usize, threads in 1..4usize,
    ) {
        assert_literal(&chain, slots, threads);
    }

    #[test]
    fn long_rows_in_small_blocks_do_too(chain in chains(1..9, 2500), slots in 500..14_000usize) {
        assert_literal(&chain, slots, 2);
    }

    #[test]
    fn the_smallest_budget_with_slots_is_the_first_that_solves(
        chain in chains(1..12, 500), slots in 1..4000usize,
    ) {
        let options = Options::default().with_slots(slots * slots / 4000 + 1);
        let answer = |budget| solve(&chain, budget, &options, &Control::default()).unwrap();
        if let Some(smallest) = smallest_budget(&chain, &options).unwrap() {
            for budget in (0..12).map(|step| smallest + smallest * step * step / 100) {
                assert!(answer(budget).schedule.unwrap().peak_memory_bytes() <= budget);
            }
            assert_eq!(answer(smallest - 1).smallest_budget_bytes, Some(smallest));
        } else {
            assert_eq!(answer(u64::MAX).status, Status::Infeasible);
        }
    }
}

#[test]
fn tables_equal_the_originals() {
    let Some(reference) = reference("tables.json") else { return };
    for case in reference["tables"].as_array().unwrap() {
        let chain = Chain::parse(&case["chain"].to_string()).unwrap();
        let slots = case["mmax"].as_u64().unwrap() as usize;
        let table = Table::new(&chain, slots, &Control::default()).unwrap();
        for (memory, first) in (0..=slots).flat_map(|m| (0..=chain.stages()).map(move |i| (m, i))) {
            for last in first..=chain.stages() {
                let cell = |key: &str| &case[key][memory][first][last - first];
                let cost = cell("cost").as_f64().unwrap_or(f64::INFINITY);
                assert_eq!(table.cost(memory, first, last).unwrap().to_bits(), cost.to_bits());
                let choice = code(table.choice(memory, first, last).unwrap());
                assert_eq!(i64::from(choice), cell("split").as_i64().unwrap_or(0));
            }
        }
    }
}

#[test]
fn times_equal_the_originals() {
    let Some(expected) = reference("expected.json") else { return };
    for case in expected["cases"].as_array().unwrap() {
        let file = reference(&format!("chains/{}", case["chain"].as_str().unwrap())).unwrap();
        let chain = Chain::parse(&file.to_string()).unwrap();
        let options = Options::default().with_slots(case["slots"].as_u64().unwrap() as usize);
        let budget = case["budget_bytes"].as_u64().unwrap();
        let solution = solve(&chain, budget, &options, &Control::default()).unwrap();
        assert_eq!(solution.schedule.map(|s| s.time_s()), case["time_s"].as_f64(), "{case}");
    }
}

/// Stage 0 is recomputed while the large gradient of stage 1 is live; Rotor counts stage 0's.
#[test]
fn a_rounded_schedule_over_the_budget_is_replaced() {
    let (x, xbar) = (vec![0, 1, 10, 1], vec![0, 8, 10, 30]);
    let chain =
        Chain::new(vec![1.0; 3], vec![1.0; 4], x, xbar, vec![28, 0, 0], vec![0; 4]).unwrap();
    let rounded =
        solve(&chain, 41, &Options::default().with_slots(41), &Control::default()).unwrap();
    assert!(rounded.warning().unwrap().contains("46 bytes, which exceeds the budget of 41"));
    let exact = solve(&chain, 41, &Options::default(), &Control::default()).unwrap();
    assert_eq!((rounded.status, &rounded.schedule), (exact.status, &exact.schedule));
    assert!(exact.schedule.unwrap().peak_memory_bytes() <= 41);
}
