//! What is fixed once the spatial factors and the bypass are chosen: the price of each word.

use std::sync::Arc;

use super::cost_to_go::Lookup;
use super::unrolling::Unrolling;
use crate::mapping::model::footprint::{Extents, Footprint};
use crate::mapping::model::sparse::{SparseModel, Survival};
use crate::mapping::model::{LevelModel, Model};
use crate::mapping::search::space::Space;
use crate::mapping::spec::names::{has, members};

/// One tensor crossing from a level to its children. The compute units are the innermost level's.
#[derive(Clone, Debug)]
pub struct Route {
    pub tensor: usize,
    pub level: usize,
    /// The level that serves the children's accesses; `None` if they only pass them on.
    pub source: Option<usize>,
    /// Whether a child keeps its tile from one step to the next.
    pub has_temporal_reuse: bool,
    /// Whether a child may take words from a neighbour.
    pub forwards: bool,
    /// The different tiles that the array holds at the least, from the loops that cannot overlap.
    pub disjoint_tiles: f64,
    /// The least that the array can multiply a child's accesses by.
    pub least_ratio: f64,
    /// The same for the arrays between this level and the source, together.
    pub least_onward_ratio: f64,
    /// Whether the cost-to-go tables count it: its children keep their tiles, and forward none.
    pub is_tabulated: bool,
    /// The different words that one child, and one instance of the level, ever need.
    pub child_words: f64,
    pub level_words: f64,
    /// Picojoules for each word that one child is filled with, one child gives to a neighbour, and
    /// one instance of the source serves.
    pub fill_price: f64,
    pub give_price: f64,
    pub serve_price: f64,
    /// The bandwidth that a word takes at the child, and at the source.
    pub child_demand: f64,
    pub source_demand: f64,
    /// The children of one instance, and of all instances.
    pub children: f64,
    pub all_children: f64,
}

/// A choice of the spatial factors and the bypass, with no temporal loop.
#[derive(Debug)]
pub struct Setting {
    pub unrollings: Vec<Arc<Unrolling>>,
    /// For each level: the tensors that it keeps.
    pub keep: Vec<u32>,
    /// For each level: the tensors that no level above keeps, and the least words that they take.
    pub residents: Vec<(u32, u64)>,
    /// By tensor, then from the innermost level outwards.
    pub routes: Vec<Route>,
    /// The product of each dimension's temporal factors.
    pub temporal: Extents,
    pub compute_cycles: f64,
    pub compute_energy: f64,
    /// The least energy of the undecided tensors, less that of the accesses that first updates save.
    pub base_energy: f64,
    /// The reads and writes that first updates save, at each level with a bandwidth.
    pub base_demands: Vec<[f64; 2]>,
    /// Picojoules in each cycle.
    pub leak_rate: f64,
    pub area: f64,
    /// For each level, once every tensor has its place.
    pub cost_to_go: Vec<Lookup>,
}

/// What one dense access of one instance costs at the least, with that of every other instance.
#[derive(Default)]
struct Prices {
    read: f64,
    fill: f64,
    update: f64,
    address: f64,
    /// The bandwidth that it takes in one instance.
    demand: f64,
}

impl Prices {
    #[inline]
    fn new(hardware: &LevelModel, instances: u64, tensor: usize, survival: Survival) -> Self {
        let Survival { served, filled, priced } = survival;
        let memories = instances.min(hardware.clusters) as f64;
        let [read, fill, update] = hardware
            .access_energy
            .map(|energy| energy / hardware.block_size as f64 * memories * priced);
        Self {
            read: read * served,
            fill: fill * filled,
            update: update * served,
            address: hardware.address_energy * memories * served,
            demand: hardware.bandwidth_scale[tensor] * served,
        }
    }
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
    let non_sliding: u64 =
        members(tensor.non_sliding()).map(|dimension| extents[dimension]).product();
    (non_sliding * if tensor.is_simple { windows.product() } else { windows.max().unwrap_or(1) })
        as f64
}

/// The share of a compute unit, then that of an instance of each level.
fn shares(model: &Model, unrollings: &[Arc<Unrolling>]) -> Vec<Share> {
    let whole = Share { extents: model.sizes, divided: 0, instances: 1 };
    let mut shares = vec![whole; unrollings.len() + 1];
    for (level, unrolling) in unrollings.iter().enumerate().rev() {
        let mut share = shares[level + 1];
        members(unrolling.used)
            .for_each(|dimension| share.extents[dimension] /= unrolling.factors[dimension]);
        share.divided |= unrolling.used;
        share.instances *= unrolling.children;
        shares[level] = share;
    }
    shares
}

/// One tensor's way from the outermost level that keeps it, its backing store, to the compute units.
struct TensorPath<'a> {
    model: &'a Model,
    shares: &'a [Share],
    keep: &'a [u32],
    tensor: usize,
    backing_level: usize,
}

impl TensorPath<'_> {
    /// Whether a level serves its children's accesses itself, and does not just pass them on.
    fn serves(&self, level: usize) -> bool {
        let coalesced = self.keep[level] & !self.model.reuse[level].no_coalescing;
        level == self.backing_level || has(coalesced, self.tensor)
    }

    fn prices(&self, level: usize) -> Prices {
        let Self { model, keep, tensor, .. } = *self;
        let sparse = model.sparse.as_ref();
        let survival =
            sparse.map_or(Survival::ALL, |each| each.survival(model, keep, level, tensor));
        Prices::new(&model.levels[level], self.shares[level + 1].instances, tensor, survival)
    }

    /// The least room that the tensor takes in an instance of its backing store.
    fn resident_words(&self) -> u64 {
        let Self { model, tensor, backing_level, .. } = *self;
        let all = model.tensors[tensor].words(&self.shares[backing_level + 1].extents);
        let stored =
            |sparse: &SparseModel| sparse.stored(model.cell(backing_level, tensor), tensor, all);
        model.sparse.as_deref().map_or(all, stored)
    }

    /// The route below a level, unless it changes nothing.
    fn route(&self, level: usize, unrolling: &Unrolling) -> Option<Route> {
        let Self { model, shares, tensor, .. } = *self;
        let (footprint, child) = (&model.tensors[tensor], level.checked_sub(1));
        let source = (level..=self.backing_level)
            .find(|&above| self.serves(above))
            .filter(|_| child.is_none_or(|child| self.serves(child)));
        if source.is_none() && unrolling.children == 1 {
            return None;
        }
        let disjoint_tiles: u64 = members(footprint.non_sliding())
            .map(|dimension| unrolling.factors[dimension])
            .product();
        let widest = |terms: &Vec<(usize, u64)>| {
            terms.iter().map(|term| unrolling.factors[term.0]).max().unwrap_or(1)
        };
        let least_ratio = match (has(model.reuse[level].no_multicast, tensor), footprint.is_simple)
        {
            (true, _) => unrolling.children,
            (_, true) => disjoint_tiles * footprint.windows.iter().map(widest).product::<u64>(),
            _ => disjoint_tiles,
        };
        let [of_child, of_source] = [child, source]
            .map(|level| level.map_or(Prices::default(), |level| self.prices(level)));
        let has_temporal_reuse =
            child.is_some_and(|child| !has(model.reuse[child].no_temporal, tensor));
        let has_halos = unrolling.used & footprint.sliding != 0
            || (!footprint.is_simple && footprint.sliding != 0 && unrolling.children > 1);
        Some(Route {
            tensor,
            level,
            source,
            has_temporal_reuse,
            least_onward_ratio: 1.0,
            is_tabulated: source.is_some() && has_temporal_reuse && !has_halos,
            forwards: unrolling.children > 1 && !has(model.reuse[level].no_forwarding, tensor),
            disjoint_tiles: disjoint_tiles as f64,
            least_ratio: least_ratio as f64,
            child_words: distinct_words(footprint, &shares[level]),
            level_words: distinct_words(footprint, &shares[level + 1]),
            fill_price: of_child.fill + of_child.address,
            give_price: of_child.read,
            serve_price: of_source.read
                + of_source.address
                + if footprint.is_output { of_source.update } else { 0.0 },
            child_demand: of_child.demand,
            source_demand: of_source.demand,
            children: unrolling.children as f64,
            all_children: shares[level].instances as f64,
        })
    }

    /// The routes price a read and a fill for every update of an output, but the first of each word
    /// needs neither. This takes off the most that those can be at a level.
    fn refund_first_updates(&self, level: usize, setting: &mut Setting) {
        let Self { model, tensor, .. } = *self;
        let (footprint, share) = (&model.tensors[tensor], &self.shares[level + 1]);
        if self.serves(level) && !has(model.reuse[level].reads_first_update, tensor) {
            let is_contiguous = footprint.is_simple
                && footprint.windows.is_empty()
                && footprint.single_term_ranks.iter().all(|rank| rank.1 == 1);
            let words = match is_contiguous {
                true => distinct_words(footprint, share),
                false => footprint.words(&model.sizes) as f64,
            };
            let Prices { read, fill, address, demand, .. } = self.prices(level);
            let is_filled = f64::from(level != self.backing_level);
            setting.base_energy -= words * (read + is_filled * (fill + address));
            setting.base_demands[level][0] -= words * demand;
            setting.base_demands[level][1] -= words * demand * is_filled;
        }
        // The reads of an output that are gated or skipped are rounded up, by less than one.
        if !model.is_dense() && has(self.keep[level], tensor) {
            let dense = Prices::new(&model.levels[level], share.instances, tensor, Survival::ALL);
            setting.base_energy -= dense.read;
            setting.base_demands[level][0] -= dense.demand;
        }
    }
}

impl Setting {
    /// Only the tensors in `decided` have their place in `keep`; the others cost what they must.
    pub fn new(space: &Space, unrollings: &[Arc<Unrolling>], keep: &[u32], decided: u32) -> Self {
        let (model, levels) = (&space.model, space.layout.levels);
        let (shares, work) = (shares(model, unrollings), space.least_work(keep, decided));
        let presence = model.sparse.as_ref().map_or(1.0, |sparse| sparse.least_presence(model));
        let leak = |(level, hardware): (usize, &LevelModel)| {
            let (switch, sharing) = hardware.power_gate.unwrap_or((level, 1.0));
            hardware.leak_energy * sharing * shares[switch + 1].instances as f64
        };
        let in_use =
            shares[1..].iter().zip(keep).map(|(share, keep)| (share.instances, keep & decided));
        let mut setting = Self {
            unrollings: unrollings.to_vec(),
            keep: keep.to_vec(),
            residents: vec![(0, 0); levels],
            routes: Vec::with_capacity(levels * decided.count_ones() as usize),
            temporal: shares[0].extents,
            compute_cycles: work.busy.div_ceil(shares[0].instances) as f64,
            compute_energy: work.energy,
            base_energy: space.least_energy(!decided),
            base_demands: vec![[0.0; 2]; levels],
            leak_rate: model.levels.iter().enumerate().map(leak).sum::<f64>() * presence,
            cost_to_go: Vec::new(),
            area: space.area(in_use, shares[0].instances),
        };
        for tensor in members(decided) {
            let backing_level = (0..levels).rfind(|&level| has(keep[level], tensor)).unwrap_or(0);
            let path = TensorPath { model, shares: &shares, keep, tensor, backing_level };
            if backing_level < space.top() {
                let (set, words) = &mut setting.residents[backing_level];
                (*set, *words) = (*set | 1 << tensor, words.saturating_add(path.resident_words()));
            }
            for (level, unrolling) in unrollings.iter().enumerate().take(backing_level + 1) {
                setting.routes.extend(path.route(level, unrolling));
                if model.tensors[tensor].is_output {
                    path.refund_first_updates(level, &mut setting);
                }
            }
        }
        let mut onward = 1.0;
        for route in setting.routes.iter_mut().rev() {
            match route.source {
                Some(_) => route.least_onward_ratio = std::mem::replace(&mut onward, 1.0),
                None => onward *= route.least_ratio,
            }
        }
        setting
    }

    /// The box of all the work of one instance of a level.
    pub fn share(&self, space: &Space, level: usize) -> Extents {
        let mut extents = space.model.sizes;
        for unrolling in &self.unrollings[level + 1..] {
            members(unrolling.used).for_each(|each| extents[each] /= unrolling.factors[each]);
        }
        extents
    }
}
