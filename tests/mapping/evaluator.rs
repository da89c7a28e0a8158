//! The prepared evaluator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use plansmith::mapping::{Evaluator, Problem, Violation};
use rand::prelude::*;

use crate::random::{Design, Generator, Options};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

#[allow(unsafe_code)]
// SAFETY: every call goes to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn problem(seed: u64) -> Problem {
    let design =
        Design::random(seed, Options { windows: true, switches: false, most_computes: 100_000 });
    Problem::parse(
        &if seed.is_multiple_of(2) { design } else { design.with_ragged_edges(seed) }
            .to_json()
            .to_string(),
    )
    .unwrap()
}

#[test]
fn rows_score_as_their_mappings_do_without_allocating() {
    for seed in 0..40 {
        let problem = problem(seed);
        let (evaluator, cost) =
            (Evaluator::new(&problem), problem.evaluate_given().unwrap().outcome.unwrap());
        assert!(cost.ideal.cycles <= cost.cycles && cost.ideal.energy_pj <= cost.energy_pj);
        let row = evaluator.encode(problem.mapping().unwrap()).unwrap();
        let written = problem.mapping_to_yaml(&evaluator.decode(&row).unwrap()).unwrap();
        assert_eq!(
            problem.evaluate(&problem.parse_mapping(&written).unwrap()).unwrap().outcome.unwrap(),
            cost
        );

        let (rows, mut scores) = (row.repeat(600), vec![Err(Violation::Malformed); 600]);
        evaluator.score(&rows, &mut scores, 2).unwrap();
        assert!(scores.iter().all(|score| score.is_ok_and(|score| (
            score.cycles,
            score.energy_pj
        ) == (
            cost.cycles,
            cost.energy_pj
        ))));
        evaluator.score(&rows, &mut scores, 1).unwrap();
        let before = ALLOCATIONS.get();
        evaluator.score(&rows, &mut scores, 1).unwrap();
        assert_eq!(ALLOCATIONS.get(), before);
    }
}

#[test]
fn a_row_may_hold_anything() {
    let random = &mut Generator::seed_from_u64(0);
    let mut invalid = 0;
    for seed in 0..40 {
        let problem = problem(seed);
        let evaluator = Evaluator::new(&problem);
        let row = evaluator.encode(problem.mapping().unwrap()).unwrap();
        for _ in 0..200 {
            let (mut row, mut score) = (row.clone(), [Err(Violation::Malformed)]);
            for _ in 0..random.random_range(1..4) {
                *row.choose_mut(random).unwrap() =
                    *[0, 1, 2, 3, 7, 40, u32::MAX].choose(random).unwrap();
            }
            evaluator.score(&row, &mut score, 1).unwrap();
            let outcome =
                evaluator.decode(&row).map(|mapping| problem.evaluate(&mapping).unwrap().outcome);
            assert_eq!(
                outcome.ok().and_then(Result::ok).map(|cost| cost.energy_pj),
                score[0].ok().map(|score| score.energy_pj)
            );
            invalid += usize::from(score[0].is_err());
        }
    }
    assert!(invalid > 1000);
}
