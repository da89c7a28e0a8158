//! The least that the outermost level's traffic can cost, for every tile of the level below it.
//!
//! The search builds tiles from the inside, so it would learn this large cost last. A table over
//! all the ways to divide the dimensions gives it at once: the best over the tiles that fit and
//! contain a given box.

use std::sync::OnceLock;

use super::flow::{Flow, Rest};
use super::setting::{Route, Setting};
use crate::mapping::model::array::Served;
use crate::mapping::model::nest::POINT;
use crate::mapping::search::space::Space;
use crate::mapping::spec::names::members;

const MOST_TILES: usize = 1 << 17;
const MOST_TENSORS: usize = 6;

/// One prime of one dimension.
struct Axis {
    dimension: usize,
    prime: u64,
    /// How many powers of it there are, 1 included.
    powers: usize,
    stride: usize,
}

pub struct Outer {
    axes: Vec<Axis>,
    /// For each set of tensors that the level keeps: the energy above the compulsory.
    tables: Vec<OnceLock<Vec<f64>>>,
}

fn power_in(mut number: u64, prime: u64) -> usize {
    std::iter::from_fn(|| number.is_multiple_of(prime).then(|| number /= prime)).count()
}

impl Outer {
    pub fn new(space: &Space) -> Self {
        let (model, mut axes, mut tiles) = (&space.model, Vec::new(), 1_usize);
        for (dimension, primes) in space.primes.iter().enumerate() {
            for &prime in primes {
                let powers = power_in(model.sizes[dimension], prime) + 1;
                axes.push(Axis { dimension, prime, powers, stride: tiles });
                tiles = tiles.saturating_mul(powers);
            }
        }
        let is_alone =
            space.top().checked_sub(1).is_some_and(|below| model.levels[below].mesh == [1, 1]);
        if !is_alone || tiles > MOST_TILES || model.tensors.len() > MOST_TENSORS {
            return Self { axes: Vec::new(), tables: Vec::new() };
        }
        // Not `vec![..; n]`: valgrind reports the optimised clone of an empty lock.
        let tables = (0..1_usize << model.tensors.len()).map(|_| OnceLock::new()).collect();
        Self { axes, tables }
    }

    /// What multiplying a dimension's extent by `factor` adds to a tile's index.
    #[inline]
    pub fn offset(&self, dimension: usize, factor: u64) -> usize {
        self.axes
            .iter()
            .filter(|axis| axis.dimension == dimension)
            .map(|axis| axis.stride * power_in(factor, axis.prime))
            .sum()
    }

    /// The least energy above the compulsory for a tile that contains the one at `index`; infinite if none fits.
    #[inline]
    pub fn excess(&self, space: &Space, setting: &Setting, index: usize) -> f64 {
        let table = space
            .top()
            .checked_sub(1)
            .and_then(|below| self.tables.get(setting.keep[below] as usize));
        table.map_or(0.0, |table| table.get_or_init(|| self.build(space, setting))[index])
    }

    fn build(&self, space: &Space, setting: &Setting) -> Vec<f64> {
        let (model, below) = (&space.model, space.top() - 1);
        let routes: Vec<&Route> = setting
            .routes
            .iter()
            .filter(|route| route.level == space.top() && route.source.is_some() && route.remembers)
            .collect();
        let mut table = vec![f64::INFINITY; self.axes.iter().map(|axis| axis.powers).product()];
        for index in (0..table.len()).rev() {
            let mut extents = POINT;
            let mut best = f64::INFINITY;
            for axis in &self.axes {
                let power = index / axis.stride % axis.powers;
                extents[axis.dimension] *= axis.prime.pow(power as u32);
                best = if power + 1 < axis.powers {
                    best.min(table[index + axis.stride])
                } else {
                    best
                };
            }
            if best > 0.0
                && space.words(setting.keep[below], &extents) <= model.levels[below].capacity
            {
                let rest = Rest::new(
                    extents,
                    std::array::from_fn(|dimension| model.sizes[dimension] / extents[dimension]),
                );
                let mut by_next = [0.0; 16];
                for route in &routes {
                    let tensor = &model.tensors[route.tensor];
                    let flow = Flow::open(
                        route,
                        tensor,
                        &extents,
                        Served { children: 1, tiles: 1 },
                        Default::default(),
                    );
                    flow.outlook(
                        route,
                        tensor,
                        &rest,
                        |dimension| space.smallest_prime(dimension, rest.left[dimension]),
                        |dimensions, words| {
                            let excess = (words.needed - route.child_words) * route.fill_price
                                + (words.sent - route.level_words) * route.serve_price;
                            members(dimensions & rest.open)
                                .for_each(|dimension| by_next[dimension] += excess);
                        },
                    );
                }
                best = best.min(
                    members(rest.open)
                        .map(|dimension| by_next[dimension])
                        .reduce(f64::min)
                        .unwrap_or(0.0),
                );
            }
            table[index] = best;
        }
        table
    }
}
