//! The slow twin of the closed forms: it runs the loops and keeps sets of words.

use std::collections::{BTreeSet, HashMap};

use plansmith::mapping::{Cost, Problem};

use crate::random::{Design, Loop, OUTPUT, Options, Rank, TENSORS};

type Point = Vec<i64>;
type Words = BTreeSet<Point>;

/// Every (origin, weight) of some loops, the innermost changing fastest. With `sampled`, as in
/// Timeloop, a loop's second iteration stands for all its later ones.
fn iterations<'a>(
    loops: impl Iterator<Item = &'a Loop>,
    dimensions: usize,
    sampled: bool,
) -> Vec<(Point, i64)> {
    let mut all = vec![(vec![0; dimensions], 1)];
    for each in loops {
        let indices = 0..if sampled { each.count.min(2) } else { each.count };
        let place = |index: i64, (mut origin, weight): (Point, i64)| {
            origin[each.dimension] += index * each.stride;
            (origin, if sampled && index == 1 { weight * (each.count - 1) } else { weight })
        };
        all = indices
            .flat_map(|index| all.iter().cloned().map(move |inner| place(index, inner)))
            .collect();
    }
    all
}

fn plus(a: &Point, b: &Point) -> Point {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

fn project(ranks: &[Rank], point: &Point) -> Point {
    ranks
        .iter()
        .map(|rank| rank.iter().map(|(dimension, step)| point[*dimension] * step).sum())
        .collect()
}

/// The words in the bounding box of the iterations from `low` to `high`.
fn tile(ranks: &[Rank], low: &Point, high: &Point) -> Words {
    let mut words = vec![Vec::new()];
    for (first, last) in project(ranks, low).into_iter().zip(project(ranks, high)) {
        words = words
            .iter()
            .flat_map(|word: &Point| (first..=last).map(|index| [&word[..], &[index]].concat()))
            .collect();
    }
    words.into_iter().collect()
}

/// The last iteration, from the origin, of the loops in the levels below `level`.
fn reach(design: &Design, level: usize) -> Point {
    let mut last = vec![0; design.sizes.len()];
    for each in
        design.levels[..level].iter().flat_map(|below| below.spatial.iter().chain(&below.temporal))
    {
        last[each.dimension] += (each.count - 1) * each.stride;
    }
    last
}

fn time_steps(design: &Design, level: usize, sampled: bool) -> Vec<(Point, i64)> {
    iterations(
        design.levels[level..].iter().flat_map(|each| &each.temporal),
        design.sizes.len(),
        sampled,
    )
}

fn instances(design: &Design, levels: std::ops::Range<usize>) -> Vec<Point> {
    iterations(
        design.levels[levels].iter().flat_map(|each| &each.spatial),
        design.sizes.len(),
        false,
    )
    .into_iter()
    .map(|each| each.0)
    .collect()
}

/// The words that one instance of `level` sends, and that its children receive and forward.
fn cross(design: &Design, level: usize, tensor: usize, sampled: bool) -> [f64; 3] {
    let (own, ranks, reach) =
        (&design.levels[level], &design.tensors[tensor], reach(design, level));
    let children = instances(design, level..level + 1);
    let remembers = level > 0 && !design.levels[level - 1].no_temporal_reuse[tensor];
    let width = own.fanout[0] as usize;
    let (mut held, mut last_needs) =
        (vec![Words::new(); children.len()], vec![Words::new(); children.len()]);
    let (mut last_corner, mut habit): (Option<Point>, Option<Point>) = (None, None);
    let mut totals = [0.0; 3];
    for (origin, weight) in time_steps(design, level, sampled) {
        let corner = project(ranks, &origin);
        let movement = last_corner
            .replace(corner.clone())
            .map(|last| corner.iter().zip(last).map(|(now, last)| now - last).collect::<Point>());
        let mut keeps_overlap = remembers;
        if let Some(movement) = movement.filter(|movement| movement.iter().any(|by| *by != 0)) {
            let is_habit = habit.as_ref().is_none_or(|habit| *habit == movement);
            keeps_overlap &= is_habit;
            habit = is_habit.then_some(movement);
        }
        let mut needs = Vec::new();
        for (child, held) in children.iter().zip(&mut held) {
            let low = plus(&origin, child);
            let words = tile(ranks, &low, &plus(&low, &reach));
            needs.push(if keeps_overlap { &words - held } else { words.clone() });
            *held = words;
        }
        let has_source = |child: usize| {
            let beside = [child.checked_sub(1), Some(child + 1)]
                .map(|other| other.filter(|other| other / width == child / width));
            let mut neighbours =
                beside.into_iter().chain([child.checked_sub(width), Some(child + width)]).flatten();
            !own.no_forwarding[tensor]
                && neighbours.any(|other| last_needs.get(other) == Some(&needs[child]))
        };
        let serve = |served: Vec<&Words>| {
            let received: usize = served.iter().map(|words| words.len()).sum();
            let sent: usize =
                served.into_iter().collect::<BTreeSet<_>>().iter().map(|words| words.len()).sum();
            (if own.no_multicast[tensor] { received } else { sent }, received)
        };
        let (all, rest) = (
            serve(needs.iter().collect()),
            serve(
                (0..needs.len())
                    .filter(|&child| !has_source(child))
                    .map(|child| &needs[child])
                    .collect(),
            ),
        );
        let (sent, received) = if rest.0 < all.0 { rest } else { all };
        for (total, words) in totals.iter_mut().zip([sent, received, all.1 - received]) {
            *total += (words as i64 * weight) as f64;
        }
        last_needs = needs;
    }
    totals
}

/// The reads, fills and updates of one instance of a level.
fn accesses(design: &Design, level: usize, tensor: usize, crossings: &[[f64; 3]]) -> [u64; 3] {
    let depth = design.levels.len();
    let children = |level: usize| instances(design, level..level + 1).len() as f64;
    let holds = |level: usize| {
        design.levels[level].keeps[tensor] && !design.levels[level].no_coalescing[tensor]
    };
    let mut served = crossings[0][0];
    for (above, [sent, received, _]) in crossings.iter().enumerate().take(level + 1).skip(1) {
        served = if holds(above - 1) { *sent } else { served * children(above) * sent / received };
    }
    let (fetched, forwarded) =
        crossings.get(level + 1).map_or((0.0, 0.0), |[_, received, forwarded]| {
            (
                received / children(level + 1),
                if holds(level) {
                    forwarded / instances(design, level + 1..depth).len() as f64
                } else {
                    0.0
                },
            )
        });
    let round = |count: f64| (count + 1e-9).round() as u64;
    if tensor != OUTPUT {
        return [round(served + forwarded), (fetched + forwarded + 1e-9) as u64, 0];
    }
    if !holds(level) {
        return [round(served); 3];
    }
    let reach = reach(design, level + 1);
    let ever_held: Words = time_steps(design, level + 1, false)
        .iter()
        .flat_map(|(low, _)| tile(&design.tensors[tensor], low, &plus(low, &reach)))
        .collect();
    let fresh = if design.levels[level].reads_first_update { 0 } else { ever_held.len() as u64 };
    [
        round(served + forwarded).saturating_sub(fresh),
        round(fetched + forwarded).saturating_sub(fresh),
        round(served),
    ]
}

fn cost(design: &Design) -> Cost {
    Problem::parse(&design.to_json().to_string())
        .unwrap()
        .evaluate_given()
        .unwrap()
        .outcome
        .unwrap()
}

fn assert_walk_agrees(seed: u64, design: &Design, sampled: bool) {
    let cost = cost(design);
    for (tensor, name) in TENSORS.into_iter().enumerate() {
        let crossings: Vec<_> =
            (0..design.levels.len()).map(|level| cross(design, level, tensor, sampled)).collect();
        for (level, found) in cost.levels.iter().enumerate() {
            let Some(found) = found.tensors.iter().find(|each| each.name == name) else { continue };
            let words = tile(
                &design.tensors[tensor],
                &vec![0; design.sizes.len()],
                &reach(design, level + 1),
            )
            .len() as u64;
            let expected = (words, accesses(design, level, tensor, &crossings));
            assert_eq!(
                (found.capacity, [found.reads, found.fills, found.updates]),
                expected,
                "seed {seed}, {name} at L{level}: {}",
                design.to_json()
            );
        }
    }
}

#[test]
fn without_windows_the_counts_are_those_of_every_iteration() {
    for seed in 0..200 {
        assert_walk_agrees(
            seed,
            &Design::random(seed, Options { windows: false, switches: true, most_computes: 600 }),
            false,
        );
    }
}

#[test]
fn with_windows_the_counts_are_those_of_timeloops_sampled_walk() {
    for seed in 0..500 {
        assert_walk_agrees(
            seed,
            &Design::random(
                seed,
                Options { windows: true, switches: seed % 2 == 0, most_computes: 1200 },
            ),
            true,
        );
    }
}

/// The words that all the instances of `parent` send to the level below `consumer`, and that those
/// receive, counting only the iterations inside the workload.
fn real_traffic(design: &Design, tensor: usize, consumer: usize, parent: usize) -> [u64; 2] {
    let (ranks, reach) = (&design.tensors[tensor], reach(design, consumer));
    let (mut sent, mut received) = (0, 0);
    for outer in instances(design, parent + 1..design.levels.len()) {
        let children = instances(design, consumer..parent + 1);
        let mut held = HashMap::new();
        for (origin, _) in time_steps(design, consumer, false) {
            let mut wanted = Words::new();
            for child in &children {
                let low = plus(&plus(&outer, child), &origin);
                let is_new = held.insert(child, project(ranks, &low)) != Some(project(ranks, &low));
                if (is_new || consumer == 0)
                    && low.iter().zip(&design.sizes).all(|(at, size)| at < size)
                {
                    let high = plus(&low, &reach)
                        .iter()
                        .zip(&design.sizes)
                        .map(|(at, size)| *at.min(&(size - 1)))
                        .collect();
                    let words = tile(ranks, &low, &high);
                    received += words.len() as u64;
                    wanted.extend(words);
                }
            }
            sent += wanted.len() as u64;
        }
    }
    [sent, received]
}

#[test]
fn imperfect_factors_count_only_the_work_that_exists() {
    for seed in 0..200 {
        let mut design =
            Design::random(seed, Options { windows: false, switches: false, most_computes: 600 })
                .with_ragged_edges(seed);
        design.levels[0].no_forwarding = [true; 3];
        let cost = cost(&design);
        assert_eq!(cost.computes as i64, design.sizes.iter().product::<i64>());
        for (tensor, name) in TENSORS.into_iter().enumerate() {
            let mut below: Option<(usize, u64)> = None;
            for (level, found) in cost.levels.iter().enumerate() {
                let Some(found) = found.tensors.iter().find(|each| each.name == name) else {
                    continue;
                };
                let [sent, received] =
                    real_traffic(&design, tensor, below.map_or(0, |(child, _)| child + 1), level);
                let context = format!("seed {seed}, {name} at L{level}: {}", design.to_json());
                assert_eq!(
                    if tensor == OUTPUT { found.total_updates } else { found.total_reads },
                    sent,
                    "{context}"
                );
                assert!(
                    tensor == OUTPUT || below.is_none_or(|(_, fills)| fills == received),
                    "{context}"
                );
                below = Some((level, found.total_fills));
            }
        }
    }
}
