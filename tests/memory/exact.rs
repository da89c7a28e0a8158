//! The search against brute force, and on plans that are known to exist.

use std::ops::Range;

use plansmith::memory::{Buffer, Options, Problem};
use plansmith::{Control, Status};
use proptest::prelude::*;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::common::{seeded, shared};
use crate::{counted, literal};

fn problem(buffers: &[Buffer]) -> Problem {
    let mut problem = Problem::new();
    for buffer in buffers {
        problem.add_buffer(buffer.clone()).unwrap();
    }
    problem
}

/// Each bit of `features` allows one more complication.
fn small_case(seed: u64, features: u8) -> Vec<Buffer> {
    let rng = &mut Pcg64Mcg::seed_from_u64(seed);
    let buffer = |index: usize| {
        let (lower, size) = (rng.random_range(0..6), rng.random_range(0..5));
        let upper = lower + rng.random_range(0..6);
        let mut buffer = Buffer::new(index.to_string(), lower..upper, size);
        let mut chance = |bit: u8, one_in: u32| features & bit != 0 && rng.random_ratio(1, one_in);
        let [aligned, fixed, gap, window, hint] =
            [(1, 2), (2, 5), (4, 2), (8, 2), (16, 2)].map(|(bit, odds)| chance(bit, odds));
        buffer.alignment =
            if aligned { rng.random_range(2..5) } else { 1 + u64::from(features & 32 != 0) };
        buffer.offset = fixed.then(|| buffer.alignment * rng.random_range(0..4));
        buffer.hint = hint.then(|| rng.random_range(0..8));
        if gap || window {
            let (start, from) = (rng.random_range(lower..=upper), rng.random_range(0..=size));
            let to = if window { rng.random_range(from..=size) } else { from };
            buffer = buffer.with_gap(start..rng.random_range(start..=upper), from..to);
        }
        buffer
    };
    (0..6).map(buffer).collect()
}

/// Cuts a full arena into buffers, as falling blocks, so that `height` is enough and is needed.
fn perfect_packing(rng: &mut Pcg64Mcg, times: usize, height: u64, largest: u64) -> Vec<Buffer> {
    let (mut floor, mut buffers) = (vec![0; times], Vec::new());
    while let Some(level) = floor.iter().copied().min().filter(|&level| level < height) {
        let left = floor.iter().position(|&at| at == level).unwrap();
        let right = left + floor[left..].iter().take_while(|&&at| at == level).count();
        let start = rng.random_range(left..right);
        let end = rng.random_range(start + 1..=right);
        let size = rng.random_range(1..=largest).min(height - level);
        floor[start..end].fill(level + size);
        buffers.push(
            Buffer::new(buffers.len().to_string(), start as i64..end as i64, size).with_hint(level),
        );
    }
    buffers.shuffle(rng);
    buffers
}

/// Every moment is equally full, but the sizes are drawn freely, so the bound is often out of reach.
fn evenly_loaded(rng: &mut Pcg64Mcg, times: i64, load: u64) -> Vec<Buffer> {
    let mut buffers: Vec<Buffer> = Vec::new();
    for time in 0..times {
        let live = buffers.iter().filter(|buffer| buffer.lifetime.contains(&time));
        let mut free = load - live.map(|buffer| buffer.size).sum::<u64>();
        while free > 0 {
            let size = if free < 4 { free } else { rng.random_range(2..=(free - 2).min(5)) };
            let size = if free <= 5 && rng.random() { free } else { size };
            buffers.push(Buffer::new(
                buffers.len().to_string(),
                time..time + rng.random_range(1..4),
                size,
            ));
            free -= size;
        }
    }
    buffers
}

/// Returns the smallest arena.
fn agrees_with_brute_force(buffers: &[Buffer], seed: u64) -> u64 {
    let (problem, control) = (problem(buffers), counted(50_000_000).with_seed(seed));
    let plan = problem.plan(&Options::default(), &control).unwrap();
    if plan.placements.is_empty() {
        let fixed: Vec<_> =
            buffers.iter().filter(|buffer| buffer.offset.is_some()).cloned().collect();
        assert!(plan.status == Status::Infeasible && !literal::fits(&fixed, 64));
        return 0;
    }
    assert_eq!(plan.status, Status::Optimal, "{buffers:?}");
    assert!(literal::is_valid(buffers, &plan.offsets()), "{buffers:?}");
    let verdict = problem.check(&plan.offsets(), &Options::default()).unwrap();
    assert_eq!((verdict.valid, verdict.arena_bytes), (true, plan.arena_bytes));
    let status = |capacity| {
        problem.plan(&Options::default().with_capacity(capacity), &control).unwrap().status
    };
    assert!(status(plan.arena_bytes).has_answer());
    if let Some(less) = plan.arena_bytes.checked_sub(1) {
        assert!(!literal::fits(buffers, less), "{buffers:?}");
        assert_eq!(status(less), Status::Infeasible);
    }
    plan.arena_bytes
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn small_cases_match_brute_force(seed: u64, features in 0..64u8) {
        agrees_with_brute_force(&small_case(seed, features), seed);
    }

    #[test]
    fn the_checker_matches_the_literal_one(seed: u64, features in 0..64u8, offsets in [0..14u64, 0..14, 0..14]) {
        let buffers = &small_case(seed, features)[..3];
        let verdict = problem(buffers).check(&offsets, &Options::default()).unwrap();
        prop_assert_eq!(verdict.valid, literal::is_valid(buffers, &offsets));
    }

    /// A wrong pruning rule would call these infeasible.
    #[test]
    fn perfect_packings_are_found(seed: u64, features in 0..8u8) {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let mut buffers = perfect_packing(rng, 8, 24, 7);
        for buffer in &mut buffers {
            let (known, Range { start, end }) = (buffer.hint.take().unwrap(), buffer.lifetime.clone());
            if features & 1 != 0 && known.is_multiple_of(2) && rng.random() {
                buffer.alignment = 2;
            }
            buffer.offset = (features & 2 != 0 && rng.random_ratio(1, 8)).then_some(known);
            if features & 4 != 0 && end - start > 2 {
                *buffer = buffer.clone().with_gap(start + 1..start + 2, 0..0);
            }
        }
        let plan = problem(&buffers).plan(&Options::default(), &counted(50_000_000)).unwrap();
        prop_assert_eq!((plan.status, plan.arena_bytes), (Status::Optimal, 24));
        prop_assert!(literal::is_valid(&buffers, &plan.offsets()));
    }
}

#[test]
fn optima_above_the_peak_are_proved() {
    let above_the_peak = (0..8000).filter(|&seed| {
        let buffers = evenly_loaded(&mut Pcg64Mcg::seed_from_u64(seed), 14, 9);
        let plan = problem(&buffers).plan(&Options::default(), &counted(50_000_000)).unwrap();
        plan.arena_bytes > 9 && agrees_with_brute_force(&buffers, seed) > 9
    });
    assert!(above_the_peak.count() >= 10);
}

#[test]
fn threads_do_not_change_the_answer() {
    let problem = problem(&evenly_loaded(&mut Pcg64Mcg::seed_from_u64(1), 200, 13));
    for evaluations in [1, 3000, 200_000] {
        let plan = |threads| {
            problem.plan(&Options::default(), &counted(evaluations).with_threads(threads)).unwrap()
        };
        assert!(plan(1).evaluations <= evaluations);
        assert_eq!(plan(1), plan(5));
    }
}

#[test]
fn hints_that_make_a_best_plan_are_kept() {
    let buffers = perfect_packing(&mut Pcg64Mcg::seed_from_u64(2), 200, 5000, 300);
    let plan = problem(&buffers).plan(&Options::default(), &counted(1)).unwrap();
    assert!(
        plan.placements
            .iter()
            .map(|placed| placed.offset)
            .eq(buffers.iter().map(|buffer| buffer.hint))
    );
}

#[test]
fn a_search_with_no_time_or_cancelled_still_gives_a_valid_plan() {
    let rng = &mut Pcg64Mcg::seed_from_u64(3);
    let buffer = |index: usize| {
        let lower = rng.random_range(0..5000);
        Buffer::new(
            index.to_string(),
            lower..lower + rng.random_range(1..900),
            rng.random_range(1..9999),
        )
        .with_alignment(1 << rng.random_range(0..7))
    };
    let problem = problem(&(0..5000).map(buffer).collect::<Vec<_>>());
    let endless = Control::default().with_seconds(f64::INFINITY);
    for control in [endless.with_seconds(0.0), endless.with_progress(&|_| false), counted(400_000)]
    {
        let plan = problem.plan(&Options::default(), &control).unwrap();
        assert_eq!(plan.status, Status::Feasible);
        assert!(problem.check(&plan.offsets(), &Options::default()).unwrap().valid);
    }
}

#[test]
fn the_reference_cases_match_the_best_peer() {
    let Some(folder) = shared("reference/memory") else { return };
    let peers: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.join("peers.json")).unwrap()).unwrap();
    for (name, case) in peers["instances"].as_object().unwrap() {
        let problem = Problem::load(folder.join(name)).unwrap();
        let options = Options::default().with_capacity(case["best_peer_arena"].as_u64().unwrap());
        let plan = problem.plan(&options, &counted(20_000_000).with_threads(2)).unwrap();
        assert!(plan.status.has_answer(), "{name}");
        assert!(problem.check(&plan.offsets(), &options).unwrap().valid, "{name}");
        assert_eq!(plan.arenas[0].peak_bytes, case["lower_bound"], "{name}");
    }
}
