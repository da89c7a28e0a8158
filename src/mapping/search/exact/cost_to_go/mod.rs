//! The least that the traffic above a level can cost, for every tile of that level.
//!
//! The search builds tiles from the inside, so it would learn the large costs of the outer levels
//! last. Dynamic programming over the lattice of divisors gives them at once, from the outermost
//! level inwards. The tables are a pattern database (Culberson and Schaeffer, 1998): the exact costs
//! of a simpler problem, here one without constraints, bandwidth or forwarding.

mod builder;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::setting::{Route, Setting};
use crate::mapping::model::footprint::Extents;
use crate::mapping::search::space::Space;
use crate::mapping::spec::names::members;
use builder::Builder;

/// The cache starts afresh when its tables hold this many numbers: 32 MB.
const MOST_CACHED_ENTRIES: usize = 1 << 22;
const MOST_AXES: usize = size_of::<Exponents>();

/// A box as the power of each prime in each dimension, a byte each. Adding two multiplies the boxes.
pub type Exponents = u128;

/// One prime of one dimension.
struct PrimeAxis {
    dimension: usize,
    prime: u64,
}

/// One level's entries. Each is an energy beyond the compulsory, on all the routes above the level,
/// and is infinite if no tile that it covers fits.
#[derive(Debug)]
struct LevelTable {
    /// Names it in the keys of the tables below.
    id: u64,
    /// For each axis: how many powers there are, 1 included, and the distance between their entries.
    shape: SmallVec<[(usize, usize); 8]>,
    /// For each box: the least over the tiles that contain it.
    excess: Vec<f64>,
    /// For each tensor and box: the least if that tensor stays stationary from the box to the
    /// level's tile, and during the loop after it. Empty if no table will be built on this one.
    excess_if_stationary: Vec<Vec<f64>>,
}

/// The table that serves a level: its own, or one further out.
#[derive(Clone, Debug, Default)]
pub struct Lookup {
    table: Option<Arc<LevelTable>>,
    /// The spatial loops between the level and that of the table.
    spatial: Exponents,
}

impl Lookup {
    /// The least energy beyond the compulsory on the routes above the level, if its tile contains
    /// this box. It is infinite if no such tile fits.
    #[inline]
    pub fn excess(&self, tile: Exponents) -> f64 {
        let Some(table) = &self.table else { return 0.0 };
        table.index(tile + self.spatial).map_or(f64::INFINITY, |index| table.excess[index])
    }
}

impl LevelTable {
    #[inline]
    fn index(&self, tile: Exponents) -> Option<usize> {
        let mut axes = self.shape.iter().zip(tile.to_le_bytes().map(usize::from));
        axes.try_fold(0, |index, (&(powers, stride), power)| {
            (power < powers).then_some(index + power * stride)
        })
    }

    fn entries(&self) -> usize {
        self.excess.len() * (1 + self.excess_if_stationary.len())
    }
}

/// All that a table depends on.
type Key = SmallVec<[u64; 32]>;

#[derive(Default)]
struct TableCache {
    tables: HashMap<Key, Option<Arc<LevelTable>>>,
    entries: usize,
    built: u64,
}

/// The tables of one search. Settings that agree from a level outwards share that level's table.
pub struct CostToGo {
    /// Empty if there are too many, and then there are no tables.
    axes: Vec<PrimeAxis>,
    cache: Mutex<TableCache>,
}

fn power_in(mut number: u64, prime: u64) -> usize {
    std::iter::from_fn(|| number.is_multiple_of(prime).then(|| number /= prime)).count()
}

impl CostToGo {
    pub fn new(space: &Space) -> Self {
        let of_dimension = |(dimension, primes): (usize, &Vec<u64>)| {
            primes.iter().map(|&prime| PrimeAxis { dimension, prime }).collect::<Vec<_>>()
        };
        let mut axes: Vec<_> = space.primes.iter().enumerate().flat_map(of_dimension).collect();
        if axes.len() > MOST_AXES {
            axes.clear();
        }
        Self { axes, cache: Mutex::default() }
    }

    /// The exponents of a box that has this extent in one dimension.
    #[inline]
    pub fn exponents(&self, dimension: usize, extent: u64) -> Exponents {
        let axes = self.axes.iter().enumerate().filter(|(_, axis)| axis.dimension == dimension);
        axes.map(|(at, axis)| (power_in(extent, axis.prime) as Exponents) << (8 * at)).sum()
    }

    pub fn exponents_of(&self, extents: &Extents, dimensions: u32) -> Exponents {
        members(dimensions).map(|dimension| self.exponents(dimension, extents[dimension])).sum()
    }

    /// The lookup of a level that has no table of its own, from that of the level above.
    pub fn pass_down(&self, setting: &Setting, level: usize) -> Lookup {
        let (unrolling, above) = (&setting.unrollings[level + 1], &setting.cost_to_go[level + 1]);
        let spatial = above.spatial + self.exponents_of(&unrolling.factors, unrolling.used);
        Lookup { table: above.table.clone(), spatial }
    }

    /// A level's own table, on top of the one that [`Self::pass_down`] gives it. `None` if it would
    /// add nothing, or be too large.
    pub fn table(
        &self,
        space: &Space,
        setting: &Setting,
        level: usize,
        above: &Lookup,
    ) -> Option<Lookup> {
        let keep = setting.keep[level];
        if self.axes.is_empty() || keep == 0 {
            return None;
        }
        let routes =
            setting.routes.iter().filter(|each| each.level == level + 1 && each.is_tabulated);
        let routes: SmallVec<[&Route; 4]> = routes.collect();
        let share = setting.share(space, level);
        let mut key = Key::from_slice(&[level as u64, keep.into()]);
        if let Some(table) = &above.table {
            key.extend([table.id, above.spatial as u64, (above.spatial >> 64) as u64]);
        } else {
            key.push(0);
        }
        key.extend_from_slice(&share[..space.layout.dimensions]);
        for route in &routes {
            let serving = route.serve_price * route.least_onward_ratio;
            let figures = [
                route.fill_price,
                serving,
                route.least_ratio,
                route.child_words,
                route.level_words,
            ];
            key.push(route.tensor as u64);
            key.extend(figures.map(f64::to_bits));
        }
        let own = |table| Lookup { table: Some(table), spatial: 0 };
        if let Some(known) = self.cache.lock().tables.get(&key) {
            return known.clone().map(own);
        }
        // Two walks may build one table at once. It is the same, so the search still repeats.
        let builder =
            Builder { axes: &self.axes, space, level, keep, share, routes: &routes, above };
        let filled = builder.build(level > 0);
        let mut cache = self.cache.lock();
        if cache.entries > MOST_CACHED_ENTRIES {
            *cache = TableCache { built: cache.built, ..TableCache::default() };
        }
        cache.built += 1;
        let table = filled.map(|table| Arc::new(LevelTable { id: cache.built, ..table }));
        cache.entries += key.len() + table.as_ref().map_or(0, |table| table.entries());
        cache.tables.insert(key, table.clone());
        table.map(own)
    }
}
