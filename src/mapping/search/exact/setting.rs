//! What is fixed once the spatial factors and the bypass are chosen: the price of each word.

use std::sync::Arc;

use super::grid::Unrolling;
use crate::mapping::model::footprint::{Extents, Footprint};
use crate::mapping::search::space::Space;
use crate::mapping::spec::names::{has, members};

/// One tensor crossing from a level to its children.
#[derive(Clone, Debug)]
pub struct Route {
    pub tensor: usize,
    pub level: usize,
    /// The level that serves the children's accesses; `None` if they only pass them on.
    pub source: Option<usize>,
    pub remembers: bool,
    pub forwards: bool,
    /// The different tiles that the array holds at the least, from the loops that cannot overlap.
    pub lone_tiles: f64,
    /// The least that the array can multiply a child's accesses by.
    pub least_ratio: f64,
    /// The different words that one child, and one instance of the level, ever need.
    pub child_words: f64,
    pub level_words: f64,
    /// Picojoules for each word that one child is filled with, one child gives to a neighbour, and
    /// one instance of the source serves.
    pub fill_price: f64,
    pub give_price: f64,
    pub serve_price: f64,
    /// The children of one instance, and of all instances.
    pub children: f64,
    pub all_children: f64,
}

#[derive(Debug)]
pub struct Setting {
    pub unrollings: Vec<Arc<Unrolling>>,
    pub keep: Vec<u32>,
    /// For each level: the tensors that no level above keeps, and the least words that they take.
    pub residents: Vec<(u32, u64)>,
    /// By tensor, then from the innermost level outwards.
    pub routes: Vec<Route>,
    /// The product of each dimension's temporal factors.
    pub temporal: Extents,
    pub compute_cycles: f64,
    /// The computes, less the accesses that first updates save.
    pub base_energy: f64,
    /// The reads and writes that first updates save, at each level with a bandwidth.
    pub base_demands: Vec<[f64; 2]>,
    pub leak_rate: f64,
    pub area: f64,
}

/// The work of one instance.
#[derive(Clone, Copy)]
struct Share {
    extents: Extents,
    /// The dimensions that spatial loops divide among the instances.
    divided: u32,
    instances: u64,
}

/// A lower bound on the different words of one instance.
fn distinct_words(tensor: &Footprint, Share { extents, divided, .. }: &Share) -> f64 {
    if tensor.sliding != 0 && tensor.sliding & divided == 0 {
        return tensor.distinct_words(extents) as f64;
    }
    // The instance's indices may not be contiguous, but sums of sets of `a` and `b` numbers take `a + b − 1` values.
    let width = |terms: &Vec<(usize, u64)>| {
        terms
            .iter()
            .filter(|term| has(tensor.sliding, term.0))
            .map(|term| extents[term.0] - 1)
            .sum::<u64>()
            + 1
    };
    let windows = tensor.windows.iter().map(width);
    let lone: u64 =
        members(tensor.relevant & !tensor.sliding).map(|dimension| extents[dimension]).product();
    (lone * if tensor.is_simple { windows.product() } else { windows.max().unwrap_or(1) }) as f64
}

impl Setting {
    /// Only the tensors in `decided` have their place in `keep`; the others cost what they must.
    pub fn new(space: &Space, unrollings: &[Arc<Unrolling>], keep: &[u32], decided: u32) -> Self {
        let (model, levels) = (&space.model, space.layout.levels);
        // First the share of a compute unit, then that of an instance of each level.
        let mut shares = vec![Share { extents: model.sizes, divided: 0, instances: 1 }; levels + 1];
        for (level, unrolling) in unrollings.iter().enumerate().rev() {
            let mut share = shares[level + 1];
            members(unrolling.used)
                .for_each(|dimension| share.extents[dimension] /= unrolling.factors[dimension]);
            share.divided |= unrolling.used;
            share.instances *= unrolling.children;
            shares[level] = share;
        }
        let above = |level: usize| &shares[level + 1];
        let price = |level: usize| {
            let hardware = &model.levels[level];
            let memories = above(level).instances.min(hardware.clusters) as f64;
            (
                hardware.access_energy.map(|energy| energy / hardware.block_size as f64 * memories),
                hardware.address_energy * memories,
            )
        };
        let leak = |(level, hardware): (usize, &crate::mapping::model::LevelModel)| {
            let (switch, sharing) = hardware.power_gate.unwrap_or((level, 1.0));
            hardware.leak_energy * sharing * above(switch).instances as f64
        };
        let mut setting = Self {
            unrollings: unrollings.to_vec(),
            keep: keep.to_vec(),
            residents: vec![(0, 0); levels],
            routes: Vec::with_capacity(levels * decided.count_ones() as usize),
            temporal: shares[0].extents,
            compute_cycles: (model.computes / shares[0].instances) as f64,
            base_energy: model.computes as f64 * model.compute_energy
                + space.least_energy(!decided),
            base_demands: vec![[0.0; 2]; levels],
            leak_rate: model.levels.iter().enumerate().map(leak).sum(),
            area: space.area(
                shares[1..]
                    .iter()
                    .map(|share| share.instances)
                    .zip(keep.iter().map(|keep| keep & decided)),
                shares[0].instances,
            ),
        };
        for tensor in members(decided) {
            let footprint = &model.tensors[tensor];
            let home = (0..levels).rfind(|&level| has(keep[level], tensor)).unwrap_or(0);
            if home < space.top() {
                let (set, words) = &mut setting.residents[home];
                *set |= 1 << tensor;
                *words = words.saturating_add(footprint.words(&above(home).extents));
            }
            let holds = |level: usize| {
                level == home || has(keep[level] & !model.reuse[level].no_coalescing, tensor)
            };
            for (level, unrolling) in unrollings.iter().enumerate().take(home + 1) {
                let child = level.checked_sub(1);
                let source =
                    (level..=home).find(|&above| holds(above)).filter(|_| child.is_none_or(holds));
                if source.is_none() && unrolling.children == 1 {
                    continue;
                }
                let lone_tiles: u64 = members(footprint.relevant & !footprint.sliding)
                    .map(|dimension| unrolling.factors[dimension])
                    .product();
                let widest = |terms: &Vec<(usize, u64)>| {
                    terms.iter().map(|term| unrolling.factors[term.0]).max().unwrap_or(1)
                };
                let least_ratio =
                    match (has(model.reuse[level].no_multicast, tensor), footprint.is_simple) {
                        (true, _) => unrolling.children,
                        (_, true) => {
                            lone_tiles * footprint.windows.iter().map(widest).product::<u64>()
                        }
                        _ => lone_tiles,
                    };
                let ([give, fill, _], child_address) = child.map_or(([0.0; 3], 0.0), price);
                let ([read, _, update], address) = source.map_or(([0.0; 3], 0.0), price);
                setting.routes.push(Route {
                    tensor,
                    level,
                    source,
                    remembers: child
                        .is_some_and(|child| !has(model.reuse[child].no_temporal, tensor)),
                    forwards: unrolling.children > 1
                        && !has(model.reuse[level].no_forwarding, tensor),
                    lone_tiles: lone_tiles as f64,
                    least_ratio: least_ratio as f64,
                    child_words: distinct_words(footprint, &shares[level]),
                    level_words: distinct_words(footprint, above(level)),
                    fill_price: fill + child_address,
                    give_price: give,
                    serve_price: read + address + if footprint.is_output { update } else { 0.0 },
                    children: unrolling.children as f64,
                    all_children: shares[level].instances as f64,
                });
            }
            for level in (0..=home).filter(|&level| {
                footprint.is_output
                    && holds(level)
                    && !has(model.reuse[level].reads_first_update, tensor)
            }) {
                let is_solid = footprint.is_simple
                    && footprint.windows.is_empty()
                    && footprint.lone_ranks.iter().all(|rank| rank.1 == 1);
                let fresh = if is_solid {
                    distinct_words(footprint, above(level))
                } else {
                    footprint.words(&model.sizes) as f64
                };
                let (([read, fill, _], address), scale) =
                    (price(level), model.levels[level].bandwidth_scale[tensor]);
                let is_filled = f64::from(level != home);
                setting.base_energy -= fresh * (read + is_filled * (fill + address));
                setting.base_demands[level][0] -= fresh * scale;
                setting.base_demands[level][1] -= fresh * scale * is_filled;
            }
        }
        setting
    }
}
