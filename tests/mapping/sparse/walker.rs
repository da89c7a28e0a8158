//! The slow twin: places the nonzeros of a matrix in every possible way, and for each runs the
//! loop nest and builds the fibers word by word.

use std::collections::{BTreeMap, BTreeSet};

use plansmith::mapping::{Cost, Problem};
use rand::prelude::*;
use serde_json::json;

use crate::random::Generator;

const NAMES: [&str; 3] = ["M", "K", "N"];
const LEVELS: [&str; 2] = ["RF", "DRAM"];
/// An outermost loop over B and Z repeats the nest, so that the model's rounding is small.
const REPEATS: u64 = 100_000;
const POINTER_BITS: usize = 8;

/// Z[M][N] += A[M][K] × B[K][N], with A in bitmasks under offsets, and B skipped where A is empty.
struct Design {
    sizes: [usize; 3],
    /// The (dimension, count) of three loops at each level, innermost first.
    loops: Vec<(usize, usize)>,
    nonzeros: u32,
    skips_at: usize,
}

/// What one placement gives, or the sum over several.
#[derive(Default)]
struct Tally {
    fullest_tile: usize,
    /// For each level: the tiles that are not empty, and their metadata.
    tiles: [usize; 2],
    metadata_bits: [usize; 2],
    transfers: usize,
    useful_transfers: usize,
    computes: usize,
    useful_computes: usize,
}

impl Design {
    fn random(seed: u64) -> Self {
        let random = &mut Generator::seed_from_u64(seed);
        let [rows, columns] =
            *[[2, 6], [4, 3], [3, 4], [6, 2], [2, 4], [1, 8]].choose(random).unwrap();
        let sizes = [rows, columns, 4];
        let inner =
            sizes.map(|size| (1..=size).filter(|part| size % part == 0).choose(random).unwrap());
        let mut loops = Vec::new();
        for counts in [inner, std::array::from_fn(|at| sizes[at] / inner[at])] {
            let mut level: Vec<_> = counts.into_iter().enumerate().collect();
            level.shuffle(random);
            loops.extend(level);
        }
        Self {
            sizes,
            loops,
            nonzeros: random.random_range(1..7),
            skips_at: random.random_range(0..2),
        }
    }

    fn model(&self) -> Cost {
        let [rows, columns, width] = self.sizes;
        let storage = LEVELS.map(|name| json!({"name": name, "metadata_storage_width": 8, "metadata_datawidth": POINTER_BITS}));
        let mut targets =
            vec![json!({"name": "MAC", "compute_optimization": [{"type": "skipping"}]})];
        let mut mapping = Vec::new();
        for (level, (name, loops)) in LEVELS.iter().zip(self.loops.chunks(3)).enumerate() {
            let ranks =
                [vec![json!({"format": "UOP"}); 2 * level + 1], vec![json!({"format": "B"})]]
                    .concat();
            let format =
                json!({"name": "A", "rank_application_order": "inner_to_outer", "ranks": ranks});
            targets.push(json!({"name": name, "representation_format": {"data_spaces": [format]}}));
            let factors: String =
                loops.iter().map(|(at, count)| format!("{}={count} ", NAMES[*at])).collect();
            let order: String = loops.iter().map(|each| NAMES[each.0]).collect();
            let factors = format!("{factors}G={}", [1, REPEATS][level]);
            mapping.push(json!({"target": name, "type": "temporal", "factors": factors, "permutation": order + "G"}));
        }
        let skip = json!({"type": "skipping", "target": "B", "condition_on": ["A"]});
        targets.push(json!({"name": LEVELS[self.skips_at], "action_optimization": [skip]}));
        let density = (f64::from(self.nonzeros) - 0.5) / (rows * columns) as f64;
        let document = json!({
            "arch": {"arithmetic": {"name": "MAC"}, "storage": storage},
            "problem": {
                "shape": {"dimensions": ["M", "K", "N", "G"], "data_spaces": [
                    {"name": "A", "projection": ["M", "K"]},
                    {"name": "B", "projection": ["K", "N", "G"]},
                    {"name": "Z", "projection": ["M", "N", "G"], "read_write": true},
                ]},
                "instance": {"M": rows, "K": columns, "N": width, "G": REPEATS,
                    "densities": {"A": {"distribution": "hypergeometric", "density": density}}},
            },
            "sparse_optimizations": targets,
            "mapping": mapping,
        });
        Problem::parse(&document.to_string()).unwrap().evaluate_given().unwrap().outcome.unwrap()
    }

    /// Each iteration's loop indices, innermost first, and the word of A that it uses.
    fn iterations(&self) -> Vec<(Vec<usize>, usize)> {
        let iteration = |mut number: usize| {
            let (mut point, mut strides, mut indices) = ([0; 3], [1; 3], Vec::new());
            for &(dimension, count) in &self.loops {
                indices.push(number % count);
                point[dimension] += number % count * strides[dimension];
                strides[dimension] *= count;
                number /= count;
            }
            (indices, point[0] * self.sizes[1] + point[1])
        };
        (0..self.sizes.iter().product()).map(iteration).collect()
    }

    /// The indices of the loops from `from` outwards, other than those over one dimension.
    fn position(&self, indices: &[usize], from: usize, without: usize) -> Vec<usize> {
        (from..6).filter(|&at| self.loops[at].0 != without).map(|at| indices[at]).collect()
    }

    fn walk(&self, iterations: &[(Vec<usize>, usize)], placement: u32, tally: &mut Tally) {
        let is_nonzero = |word: usize| placement >> word & 1 == 1;
        let nonzeros = || iterations.iter().filter(|each| is_nonzero(each.1));
        let distinct = |from: usize| {
            nonzeros().map(|each| self.position(&each.0, from, 2)).collect::<BTreeSet<_>>().len()
        };
        let mut tiles = BTreeMap::<_, BTreeSet<_>>::new();
        for (indices, word) in nonzeros() {
            tiles.entry(self.position(indices, 3, 2)).or_default().insert(word);
        }
        tally.fullest_tile = tiles.values().map(BTreeSet::len).fold(tally.fullest_tile, usize::max);
        for level in 0..2 {
            let end = 3 * level + 3;
            let ranks: Vec<_> =
                (0..end).filter(|&at| self.loops[at].0 != 2 && self.loops[at].1 > 1).collect();
            tally.tiles[level] += distinct(end);
            tally.metadata_bits[level] += if ranks.is_empty() { distinct(end) } else { 0 };
            for (rank, &at) in ranks.iter().enumerate() {
                let length = self.loops[at].1;
                let bits = if rank == 0 { length } else { (length + 1) * POINTER_BITS };
                tally.metadata_bits[level] += distinct(at + 1) * bits;
            }
        }

        // A piece of B is wanted if any compute during its stay below has a nonzero of A.
        let mut stays: Vec<Vec<usize>> = Vec::new();
        let mut held = None;
        for (indices, word) in iterations {
            let piece = Some(self.position(indices, 3, 0));
            if self.skips_at == 0 || piece != held {
                stays.push(Vec::new());
            }
            stays.last_mut().unwrap().push(*word);
            held = piece;
        }
        for stay in stays {
            let is_wanted = stay.iter().any(|&word| is_nonzero(word));
            tally.transfers += 1;
            tally.useful_transfers += usize::from(is_wanted);
        }
        tally.computes += iterations.len();
        tally.useful_computes += nonzeros().count();
    }
}

#[test]
fn expected_counts_equal_the_mean_over_every_placement() {
    for seed in 0..40 {
        let design = Design::random(seed);
        let (cost, iterations, mut tally) = (design.model(), design.iterations(), Tally::default());
        let placements = 0..1_u32 << (design.sizes[0] * design.sizes[1]);
        for placement in placements.filter(|each| each.count_ones() == design.nonzeros) {
            design.walk(&iterations, placement, &mut tally);
        }
        let at = |level: usize, tensor: &str| cost.find(LEVELS[level], tensor).unwrap().1.unwrap();
        let assert_share =
            |what: &str, [part, whole]: [u64; 2], [literal, all]: [usize; 2], slack: f64| {
                let expected = whole as f64 * literal as f64 / all as f64;
                assert!(
                    (part as f64 - expected).abs() <= slack + 1e-5 * expected,
                    "seed {seed}: {what} {part}, not {expected}"
                );
            };
        let useful = [tally.useful_computes, tally.computes];
        assert_eq!(at(0, "A").capacity, tally.fullest_tile as u64);
        assert_share("computes", [cost.computes, cost.algorithmic_computes], useful, 2.0);
        assert_share(
            "reads of A",
            [at(0, "A").total_reads, at(0, "A").algorithmic_reads],
            useful,
            2.0,
        );
        let (b, sent) = (at(design.skips_at, "B"), [tally.useful_transfers, tally.transfers]);
        assert_share("reads of B", [b.reads, b.algorithmic_reads], sent, 1.0);
        assert_eq!(b.reads + b.skipped_reads, b.algorithmic_reads);
        assert_share(
            "computes that arrive",
            [cost.computes + cost.skipped_computes, cost.algorithmic_computes],
            sent,
            2.0,
        );
        if design.skips_at == 1 {
            assert_share("fills of B", [at(0, "B").fills, at(0, "B").algorithmic_fills], sent, 1.0);
        }
        for level in 0..2 {
            let (a, literal) = (at(level, "A"), [tally.metadata_bits[level], tally.tiles[level]]);
            assert_share(
                "metadata",
                [a.metadata_read_bits, a.algorithmic_reads / a.tile],
                literal,
                25.0,
            );
        }
    }
}
