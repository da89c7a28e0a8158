//! The energy of networks, against routing each word link by link.

use std::collections::{BTreeMap, BTreeSet};

use plansmith::mapping::Problem;
use rand::prelude::*;

use crate::files::{LAYER, assert_refused, cost, load};
use crate::random::Generator;

const ARRAY: &str = "
arch:
  arithmetic: {name: MAC, instances: 4, area: 250000}
  storage: [{name: Buffer, entries: 4096, NETWORK}]
mapping:
- {target: Buffer, type: spatial, factors: N=4}
- {target: Buffer, type: temporal, factors: M=8 K=6}";

/// The links that carry a word from the middle of the first column to each of the children. Rows
/// count in halves, since that middle may lie between two.
fn links(children: &[(u64, u64)], rows: u64) -> f64 {
    let (mut along, mut across) = (BTreeSet::new(), BTreeSet::new());
    for &(column, row) in children {
        along.extend(0..column);
        across
            .extend(((2 * row).min(rows - 1)..(2 * row).max(rows - 1)).map(|half| (column, half)));
    }
    along.len() as f64 + across.len() as f64 / 2.0
}

#[test]
fn hops_are_those_of_each_words_route() {
    for seed in 0..200 {
        let random = &mut Generator::seed_from_u64(seed);
        let mut order = [0, 1, 2];
        order.shuffle(random);
        let (sizes, split) =
            ([2, 1, 1].map(|least| random.random_range(least..5_u64)), random.random_range(0..=3));
        let span =
            |dimensions: &[usize]| dimensions.iter().map(|&each| sizes[each]).product::<u64>();
        let (columns, rows) =
            (span(&order[..split]), span(&order[split..]) + random.random_range(0..3));
        // For A, B and Z, the children that each word goes to.
        let mut words = BTreeMap::<_, Vec<_>>::new();
        for child in 0..span(&order) {
            let mut point = [0; 3];
            (0..3).for_each(|at| point[order[at]] = child / span(&order[..at]) % sizes[order[at]]);
            for ranks in [[0, 2], [1, 2], [0, 1]] {
                words
                    .entry((ranks, ranks.map(|each| point[each])))
                    .or_default()
                    .push((child % columns, child / columns));
            }
        }
        let expected: f64 = words.values().map(|children| links(children, rows)).sum();

        let ([m, n, k], permutation) = (sizes, order.map(|each| ["M", "N", "K"][each]).concat());
        let text = format!(
            "problem: {{shape: gemm_ABZ, instance: {{M: {m}, N: {n}, K: {k}}}}}
arch:
  arithmetic: {{name: MAC, meshX: {columns}, meshY: {rows}}}
  storage: [{{name: Buffer, entries: 4096, energy_per_hop: 1}}]
mapping: [{{target: Buffer, type: spatial, factors: M={m} N={n} K={k}, permutation: {permutation}, split: {split}}}]"
        );
        let found = cost(&[&text]).levels[0].network_pj;
        assert!((found - expected).abs() < 1e-9, "{found} for {expected}:\n{text}");
    }
}

#[test]
fn each_kind_of_network_has_its_price() {
    let plain = cost(&[&ARRAY.replace("NETWORK", ""), LAYER]).energy_pj;
    let energy = |network: &str, more: &str| {
        let problem = load(&[&ARRAY.replace("NETWORK", network), LAYER, more]).unwrap();
        let cost = problem.evaluate_given().unwrap().outcome.unwrap();
        let written = Problem::parse(&problem.to_yaml().unwrap()).unwrap();
        assert_eq!(written.evaluate_given().unwrap().outcome.unwrap().energy_pj, cost.energy_pj);
        assert!((cost.energy_pj - plain - cost.levels[0].network_pj).abs() < 1e-6);
        cost.levels[0].network_pj
    };
    // In each of 48 steps one word of A goes 3 hops, and four each of B and Z go 0 + 1 + 2 + 3.
    let hops = 48.0 * 15.0;
    assert_eq!(energy("energy_per_hop: 2", ""), 2.0 * hops);
    // A hop is 16 bits over half a millimetre.
    assert_eq!(energy("wire_energy: 0.25", ""), 2.0 * hops);
    let table =
        "ERT: {tables: [{name: system.wire, actions: [{name: transfer_random, energy: 0.25}]}]}";
    assert_eq!(energy("", table), 2.0 * hops);
    assert_eq!(energy("energy_per_ingress: 1", ""), 48.0 * 9.0);
    let named = "arch: {networks: [{name: Mesh, class: XY_NoC, energy_per_hop: 2}]}";
    assert_eq!(energy("network_read: Mesh", named), 2.0 * hops);
    assert_refused(
        &[&ARRAY.replace("NETWORK", "network_read: Ring"), LAYER, named],
        "no network `Ring`",
    );
}
