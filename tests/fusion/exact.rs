//! The counts equal a walk of the tree, and the optimum equals enumeration.

use plansmith::Status;
use plansmith::mapping::{Fused, Objective};
use proptest::prelude::*;
use proptest::sample::select;

use crate::case::{Case, Einsum, Level, assert_close, options, patient};
use crate::common::seeded;
use crate::enumeration::{Candidate, candidates};
use crate::tree::Tree;
use crate::walker::walk;

type Texts = &'static [&'static str];

const OBJECTIVES: [Objective; 4] =
    [Objective::Energy, Objective::Edp, Objective::Latency, Objective::LastLevelAccesses];
const PRODUCT: Texts = &["Y[m, n] = X[m, k] W[k, n]"];
const CONVOLUTION: Texts = &["Y[p] = X[H: p + r] W[r]"];
const STRIDED: Texts = &["Y[p] = X[H: 2*p + r] W[r]"];
const TWO_PRODUCTS: Texts = &["A[m, n] = X[m, k] W[k, n]", "Y[m, j] = A[m, n] V[n, j]"];
const SCALED: Texts = &["A[m, n] = X[m] W[n]", "Y[m] = A[m, n] V[n]"];
const SIBLINGS: Texts = &["A[m] = X[m, k] W[k]", "B[m] = X[m, k] V[k]"];
const RESIDUAL: Texts = &["A[m, n] = X[m] W[n]", "B[m] = A[m, n]", "Y[m] = B[m] + X[m]"];
const SOFTMAX: Texts = &["A[m, n] = X[m, n]", "S[m] = A[m, n]", "Y[m, n] = A[m, n] / S[m]"];
const GATED: Texts = &[
    "G[m, n] = X[m, k] W[k, n]",
    "U[m, n] = X[m, k] V[k, n]",
    "H[m, n] = G[m, n] U[m, n]",
    "D[m, k] = H[m, n] Z[n, k]",
    "Y[m, k] = D[m, k] + X[m, k]",
];
const ATTENTION: Texts = &[
    "K[m, e] = X[m, d] W[d, e]",
    "S[m, t] = X[m, D: e] K[M: t, e]",
    "A[m, t] = S[m, t]",
    "Y[m, f] = A[m, t] V[t, f]",
];
const TWO_CONVOLUTIONS: Texts =
    &["A[c, h] = X[I: h + s] W[c, s]", "Y[n, p] = A[c, H: p + r] V[n, c, r]"];

fn machines(
    registers: impl Strategy<Value = Option<u64>>,
    children: &'static [u64],
) -> impl Strategy<Value = Vec<Level>> {
    let bandwidth = |limits: &'static [f64]| proptest::option::of(select(limits));
    let figures = (1..60_u64, select(&[1.0, 6.0][..]), select(&[8.0, 100.0][..]));
    (registers, select(children), figures, bandwidth(&[2.0, 5.0]), bandwidth(&[0.5, 1.0, 2.0]))
        .prop_map(|(registers, children, (words, near, far), inner, outer)| {
            let buffer = Level { bandwidth: inner, children, ..Level::new("Buffer", words, near) };
            let dram = Level { bandwidth: outer, ..Level::new("DRAM", 1 << 20, far) };
            let registers = registers.map(|words| Level::new("Registers", words, 0.25));
            registers.into_iter().chain([buffer, dram]).collect()
        })
}

fn cases(
    workloads: &'static [Texts],
    sizes: &'static [u64],
    machines: impl Strategy<Value = Vec<Level>>,
) -> impl Strategy<Value = Case> {
    let sizes = proptest::collection::vec(select(sizes), 26);
    (select(workloads), sizes, machines).prop_map(|(texts, sizes, levels)| {
        let einsums: Vec<Einsum> = texts.iter().map(|text| Einsum::parse(text)).collect();
        let mut case = Case { einsums, sizes: ('a'..='z').zip(sizes).collect(), levels };
        // Variables that index one rank agree on its size.
        let size = |variable: char| case.sizes[&variable];
        case.sizes.extend([('t', size('m')), ('d', size('e')), ('h', size('p') + size('r') - 1)]);
        case.sizes.retain(|name, _| case.einsums.iter().any(|it| it.variables.contains(name)));
        case
    })
}

fn check_counts(case: &Case, fused: &Fused, objective: Objective) {
    let context = || format!("{objective}\n{}", fused.loop_nest);
    let counts = walk(case, &Tree::read(case, &fused.mapping));
    let counts = counts.unwrap_or_else(|| panic!("the tree is not legal: {}", context()));
    for (index, (ours, level)) in fused.levels.iter().zip(&case.levels).enumerate() {
        assert_eq!([ours.reads, ours.fills, ours.updates], counts.at(index), "{}", context());
        assert_eq!(ours.peak_words, counts.peaks[index], "{}", context());
        assert!(ours.peak_words <= level.words, "{}", context());
    }
    assert_close(fused.energy_pj.unwrap(), counts.energy, context);
    assert_eq!(fused.cycles.unwrap() as f64, counts.value(Objective::Latency), "{}", context());
    assert_close(fused.summary.objective.unwrap(), counts.value(objective), context);
}

/// With every objective, and with each size of buffer up to one that holds all that could help.
fn check_optimum(mut case: Case) {
    let (all, buffer) = (candidates(&case), case.buffer());
    let least = |words: u64, objective: Objective, is_allowed: &dyn Fn(&Candidate) -> bool| {
        let fitting = all.iter().filter(|it| it.counts.peaks[buffer] <= words && is_allowed(it));
        fitting.map(|it| it.counts.value(objective)).fold(f64::INFINITY, f64::min)
    };
    let sizes = [1, 2, 3, 4, 5, 6, 7, 9, 11, 14, 20, 64];
    for (words, objective) in sizes.into_iter().flat_map(|words| OBJECTIVES.map(|it| (words, it))) {
        case.levels[buffer].words = words;
        let fused = case.fuse(objective);
        let context = || format!("{objective} in {words} words\n{}", fused.loop_nest);
        assert_eq!(
            [fused.summary.status, fused.unfused_status],
            [Status::Optimal; 2],
            "{}",
            context()
        );
        check_counts(&case, &fused, objective);
        // Einsums that share nothing but a loop would overlap in time, which the space leaves out.
        let counts_time = matches!(objective, Objective::Edp | Objective::Latency);
        let best = least(words, objective, &|it| it.is_joined || !counts_time);
        assert_close(fused.summary.objective.unwrap(), best, context);
        let unfused = match objective {
            Objective::Energy => fused.unfused_energy_pj,
            Objective::Edp => continue,
            Objective::Latency => fused.unfused_cycles.map(|it| it as f64),
            _ => fused.unfused_off_chip_words.map(|it| it as f64),
        };
        assert_close(unfused.unwrap(), least(words, objective, &|it| it.is_unfused), context);
    }
    if case.levels.len() > 2 || case.levels[0].children > 1 {
        return;
    }
    let mut options = options(Objective::Energy);
    options.curve = true;
    let curve = case.inputs().fuse(&options, &patient()).unwrap().curve.unwrap();
    assert_eq!(curve.status, Status::Optimal);
    for words in 0..64 {
        for (points, only_unfused) in [(&curve.fused, false), (&curve.unfused, true)] {
            let ours = points.iter().rfind(|point| point.0 <= words).unwrap().1;
            let best =
                least(words, Objective::LastLevelAccesses, &|it| it.is_unfused || !only_unfused);
            assert_eq!(ours as f64, best, "{words} words on {points:?}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    /// Only a large buffer is searched in grains. The curve is found word by word, and without floors.
    #[test]
    fn a_search_in_grains_ends_on_the_curve(
        mut case in cases(&[PRODUCT, STRIDED, TWO_PRODUCTS, GATED, TWO_CONVOLUTIONS], &[6, 16, 24, 40], machines(Just(None), &[4])),
        words in 600..5000_u64,
    ) {
        case.levels[0].words = words;
        let mut options = options(Objective::LastLevelAccesses);
        options.curve = true;
        let fused = case.inputs().fuse(&options, &patient()).unwrap();
        let least = fused.curve.unwrap().fused.into_iter().rfind(|point| point.0 <= words).unwrap();
        assert_eq!(fused.summary.status, Status::Optimal);
        // The array's multicast can only save more.
        assert!(fused.off_chip_words.unwrap() <= least.1);
        (case.levels[0].children, case.levels[0].bandwidth, case.levels[1].bandwidth) = (1, None, None);
        // With one unit and no limit on bandwidth, every mapping takes the same cycles.
        let [timed, plain] = [Objective::Edp, Objective::Energy].map(|it| case.fuse(it));
        assert_close(timed.energy_pj.unwrap(), plain.energy_pj.unwrap(), || timed.loop_nest.clone());
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn the_counts_equal_a_walk_of_the_tree(
        case in cases(
            &[PRODUCT, CONVOLUTION, STRIDED, TWO_PRODUCTS, SIBLINGS, RESIDUAL, SOFTMAX, GATED, ATTENTION, TWO_CONVOLUTIONS],
            &[1, 2, 3, 4, 6, 8],
            machines(proptest::option::of(1..8_u64), &[1, 1, 2, 4, 6]),
        ),
        objective in select(&OBJECTIVES[..]),
    ) {
        let fused = case.fuse(objective);
        assert_eq!(fused.summary.status, Status::Optimal);
        check_counts(&case, &fused, objective);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(12) })]

    #[test]
    fn one_einsum_equals_enumeration(
        case in cases(&[PRODUCT, CONVOLUTION, STRIDED], &[2, 3, 4], machines(Just(None), &[1, 1, 4])),
    ) {
        check_optimum(case);
    }

    #[test]
    fn two_einsums_equal_enumeration(
        case in cases(&[TWO_PRODUCTS, SCALED, SIBLINGS], &[2, 2, 3], machines(Just(None), &[1, 1, 2])),
    ) {
        check_optimum(case);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(4) })]

    #[test]
    fn branches_equal_enumeration(case in cases(&[RESIDUAL, SOFTMAX], &[2, 3], machines(Just(None), &[1]))) {
        check_optimum(case);
    }

    #[test]
    fn an_array_with_registers_equals_enumeration(
        case in cases(&[PRODUCT, CONVOLUTION, SCALED], &[2], machines((1..4_u64).prop_map(Some), &[2, 4])),
    ) {
        check_optimum(case);
    }
}
