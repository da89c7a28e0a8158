//! Random einsums, architectures and mappings, written as Timeloop's files.

use rand::prelude::*;
use serde_json::{Value, json};

pub type Generator = rand_pcg::Pcg64Mcg;

pub const NAMES: [&str; 6] = ["M", "C", "P", "R", "Q", "S"];
pub const TENSORS: [&str; 3] = ["A", "B", "Z"];
pub const OUTPUT: usize = 2;

/// A sum of (dimension, coefficient) terms.
pub type Rank = Vec<(usize, i64)>;

#[derive(Clone, Copy, Debug)]
pub struct Loop {
    pub dimension: usize,
    pub count: i64,
    pub stride: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Level {
    /// Innermost first, factors of 1 included.
    pub temporal: Vec<Loop>,
    pub spatial: Vec<Loop>,
    pub split: usize,
    /// The children that the hardware has along X and Y.
    pub fanout: [i64; 2],
    pub keeps: [bool; 3],
    pub no_temporal_reuse: [bool; 3],
    pub no_multicast: [bool; 3],
    pub no_forwarding: [bool; 3],
    pub no_coalescing: [bool; 3],
    pub reads_first_update: bool,
    pub attributes: Value,
}

#[derive(Clone, Debug)]
pub struct Design {
    pub sizes: Vec<i64>,
    pub tensors: [Vec<Rank>; 3],
    /// Innermost first.
    pub levels: Vec<Level>,
}

#[derive(Clone, Copy)]
pub struct Options {
    pub windows: bool,
    /// Whether levels may forgo reuse.
    pub switches: bool,
    pub most_computes: i64,
}

fn einsum(random: &mut Generator, windows: bool) -> (usize, [Vec<Rank>; 3]) {
    let lone = |dimensions: &[usize]| {
        dimensions.iter().map(|&dimension| vec![(dimension, 1)]).collect::<Vec<_>>()
    };
    let mut step = || *[1, 1, 1, 2, 3].choose(random).unwrap();
    let (rows, columns) = (vec![(3, step()), (2, step())], vec![(5, step()), (4, step())]);
    match random.random_range(if windows { 2..7 } else { 0..2 }) {
        0 => (3, [lone(&[0, 1]), lone(&[1, 2]), lone(&[0, 2])]),
        1 => (5, [lone(&[0, 1, 3]), lone(&[3, 1, 2, 4]), lone(&[0, 2, 3])]),
        2 | 3 => (4, [lone(&[0, 1, 3]), vec![vec![(1, 1)], rows], lone(&[0, 2])]),
        4 => (4, [lone(&[1, 3]), vec![[rows, vec![(1, 2)]].concat()], lone(&[0, 2])]),
        _ => (6, [lone(&[0, 1, 3, 5]), vec![vec![(1, 1)], rows, columns], lone(&[0, 2, 4])]),
    }
}

fn attributes(random: &mut Generator) -> Value {
    let mut attributes =
        json!({"entries": 1 << 20, "block_size": *[1, 2, 4].choose(random).unwrap()});
    let choices = [
        ("read_bandwidth", json!(1.5)),
        ("write_bandwidth", json!(1)),
        ("shared_bandwidth", json!(2.25)),
        ("multiple_buffering", json!(2)),
        ("word_bits", json!(8)),
        ("addr_gen_energy", json!(0.25)),
        ("vector_access_energy", json!(3.5)),
        ("network_fill_latency", json!(7)),
        ("per_dataspace_bandwidth_consumption_scale", json!({"A": 0.5})),
    ];
    for (key, value) in choices.into_iter().filter(|_| random.random_bool(0.2)) {
        attributes[key] = value;
    }
    attributes
}

impl Design {
    pub fn random(seed: u64, options: Options) -> Self {
        let random = &mut Generator::seed_from_u64(seed);
        let (dimensions, tensors) = einsum(random, options.windows);
        let depth = random.random_range(1..=4);
        let mut counts = vec![[vec![1; dimensions], vec![1; dimensions]]; depth];
        let mut computes = 1;
        for _ in 0..14 {
            let factor = *[2, 2, 2, 3, 3, 5].choose(random).unwrap();
            let is_spatial = random.random_bool(0.4);
            let group = &mut counts[random.random_range(0..depth)][usize::from(!is_spatial)];
            if computes * factor <= options.most_computes
                && (!is_spatial || group.iter().product::<i64>() * factor <= 36)
            {
                group[random.random_range(0..dimensions)] *= factor;
                computes *= factor;
            }
        }
        let mut sizes = vec![1; dimensions];
        let mut levels = Vec::new();
        for (index, groups) in counts.into_iter().enumerate() {
            let [spatial, temporal] = groups.map(|counts| {
                let place = |(dimension, count): (usize, i64)| {
                    sizes[dimension] *= count;
                    Loop { dimension, count, stride: sizes[dimension] / count }
                };
                let mut loops: Vec<Loop> = counts.into_iter().enumerate().map(place).collect();
                loops.shuffle(random);
                loops
            });
            let split = random.random_range(0..=dimensions);
            let fanout = [&spatial[..split], &spatial[split..]].map(|loops| {
                loops.iter().map(|each| each.count).product::<i64>()
                    + i64::from(random.random_bool(0.3))
            });
            let is_outermost = index + 1 == depth;
            let mut some = |chance: f64| [0; 3].map(|_| random.random_bool(chance));
            let chance = if options.switches { 0.1 } else { 0.0 };
            let keeps = some(if is_outermost { 1.0 } else { 0.7 });
            let [no_temporal_reuse, no_multicast, no_forwarding, rest] =
                [0; 4].map(|_| some(chance));
            let no_coalescing = some(if is_outermost { 0.0 } else { chance });
            let (reads_first_update, attributes) = (rest[0], attributes(random));
            levels.push(Level {
                temporal,
                spatial,
                split,
                fanout,
                keeps,
                no_temporal_reuse,
                no_multicast,
                no_forwarding,
                no_coalescing,
                reads_first_update,
                attributes,
            });
        }
        Self { sizes, tensors, levels }
    }

    /// Shortens each dimension by less than one iteration of its outermost loop.
    pub fn with_ragged_edges(mut self, seed: u64) -> Self {
        let random = &mut Generator::seed_from_u64(seed);
        for (dimension, size) in self.sizes.iter_mut().enumerate() {
            let loops =
                self.levels.iter().flat_map(|level| level.spatial.iter().chain(&level.temporal));
            let widest = loops
                .filter(|each| each.dimension == dimension && each.count > 1)
                .map(|each| each.stride)
                .max();
            *size -= random.random_range(0..widest.unwrap_or(1));
        }
        self
    }

    fn directives(&self, index: usize) -> Vec<Value> {
        let level = &self.levels[index];
        let target = format!("L{index}");
        let names = |set: [bool; 3]| {
            TENSORS
                .into_iter()
                .zip(set)
                .filter(|each| each.1)
                .map(|each| each.0)
                .collect::<Vec<_>>()
        };
        let group = |kind: &str, loops: &[Loop], no_reuse: [bool; 3]| {
            let spell = |each: &Loop| {
                format!(
                    "{}={},{}",
                    NAMES[each.dimension],
                    each.count,
                    (self.sizes[each.dimension] - 1) / each.stride % each.count + 1
                )
            };
            let permutation: String = loops.iter().map(|each| NAMES[each.dimension]).collect();
            let factors = loops.iter().map(spell).collect::<Vec<_>>().join(" ");
            json!({"target": target, "type": kind, "factors": factors, "permutation": permutation, "no_reuse": names(no_reuse)})
        };
        let mut temporal = group("temporal", &level.temporal, level.no_temporal_reuse);
        temporal["rmw_first_update"] = json!(names([false, false, level.reads_first_update]));
        let mut spatial = group("spatial", &level.spatial, level.no_multicast);
        spatial["split"] = json!(level.split);
        spatial["no_link_transfer"] = json!(names(level.no_forwarding));
        let bypass = json!({"target": target, "type": "bypass", "bypass": names(level.keeps.map(|keeps| !keeps)), "no_coalesce": names(level.no_coalescing)});
        [temporal, bypass].into_iter().chain((level.fanout != [1, 1]).then_some(spatial)).collect()
    }

    /// The design as one file.
    pub fn to_json(&self) -> Value {
        let mut mesh = [1, 1];
        let mut storage = Vec::new();
        let mut tables =
            vec![json!({"name": "top.MAC", "actions": [{"name": "compute", "energy": 40.0}]})];
        for (index, level) in self.levels.iter().enumerate().rev() {
            let mut entry = level.attributes.clone();
            (entry["name"], entry["instances"], entry["meshX"]) =
                (json!(format!("L{index}")), json!(mesh[0] * mesh[1]), json!(mesh[0]));
            if index == 0 && mesh[0] % 2 == 0 {
                (entry["cluster_size"], entry["power_gated_at"]) = (json!(2), json!("L1"));
            }
            storage.insert(0, entry);
            let actions = [("read", 2.5), ("write", 3.25), ("update", 4.0), ("leak", 0.125)]
                .map(|(name, energy)| json!({"name": name, "energy": energy}));
            tables.extend(
                (index % 2 == 0)
                    .then(|| json!({"name": format!("top.L{index}"), "actions": actions})),
            );
            mesh = [mesh[0] * level.fanout[0], mesh[1] * level.fanout[1]];
        }
        let tensor = |(index, ranks): (usize, &Vec<Rank>)| {
            let terms = |rank: &Rank| {
                rank.iter()
                    .map(|(dimension, step)| json!([NAMES[*dimension], format!("by{step}")]))
                    .collect::<Vec<_>>()
            };
            json!({"name": TENSORS[index], "projection": ranks.iter().map(terms).collect::<Vec<_>>(), "read_write": index == OUTPUT})
        };
        json!({
            "arch": {"arithmetic": {"name": "MAC", "instances": mesh[0] * mesh[1], "meshX": mesh[0]}, "storage": storage},
            "ERT": {"version": 0.4, "tables": tables},
            "problem": {
                "shape": {
                    "dimensions": NAMES[..self.sizes.len()],
                    "coefficients": ([1, 2, 3].map(|step| json!({"name": format!("by{step}"), "default": step}))),
                    "data_spaces": self.tensors.iter().enumerate().map(tensor).collect::<Vec<_>>(),
                },
                "instance": NAMES.iter().zip(&self.sizes).map(|(name, size)| (name.to_string(), json!(size))).collect::<serde_json::Map<_, _>>(),
            },
            "mapping": (0..self.levels.len()).flat_map(|index| self.directives(index)).collect::<Vec<_>>(),
        })
    }
}
