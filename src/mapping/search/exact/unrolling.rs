//! The spatial loops of one level. Their order matters only to forwarding, so it stays undecided
//! until a step could be forwarded, and then only as far as the outcome differs.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::mapping::model::array::{Array, Grid, Served};
use crate::mapping::model::footprint::{Extents, Shift};
use crate::mapping::model::nest::Loop;
use crate::mapping::search::space::Space;
use crate::mapping::spec::names::{has, members};
use crate::mapping::spec::row::Kind;

/// More spatial loops than this at one level have too many orders to list.
pub const MOST_LOOPS: u32 = 7;
/// About how many bytes of outcomes one walk remembers.
const MOST_REMEMBERED: usize = 3 << 20;

/// Dimensions from the innermost loop outwards, in the first few places.
type SpatialOrder = [u8; MOST_LOOPS as usize];

/// The spatial factors of one level, and the orders of them that are still possible.
#[derive(Debug)]
pub struct Unrolling {
    /// Names it among the remembered outcomes.
    id: u64,
    pub level: usize,
    pub factors: Extents,
    /// The dimensions with a factor above 1.
    pub used: u32,
    pub children: u64,
    orders: OnceLock<Vec<SpatialOrder>>,
    /// Whether some orders have been ruled out.
    is_narrowed: bool,
}

/// Each way in which a step can be served, with the orders that serve it so.
pub type ForwardingClasses = Arc<[(Served, Arc<Unrolling>)]>;

impl Unrolling {
    pub fn new(level: usize, factors: Extents, ids: &AtomicU64) -> Self {
        let used = factors
            .iter()
            .enumerate()
            .fold(0, |set, (dimension, &factor)| set | u32::from(factor > 1) << dimension);
        Self {
            id: ids.fetch_add(1, Relaxed),
            level,
            factors,
            used,
            children: factors.iter().product(),
            orders: OnceLock::new(),
            is_narrowed: false,
        }
    }

    /// The loops in an order, over children whose tiles have these extents.
    pub fn loops(
        &self,
        order: impl Iterator<Item = usize>,
        extents: &Extents,
    ) -> SmallVec<[Loop; 8]> {
        order
            .map(|dimension| Loop {
                dimension,
                count: self.factors[dimension],
                stride: extents[dimension],
            })
            .collect()
    }

    fn dimensions<'o>(&self, order: &'o SpatialOrder) -> impl Iterator<Item = usize> + use<'o> {
        order[..self.used.count_ones() as usize].iter().map(|&dimension| dimension.into())
    }

    fn orders(&self, space: &Space) -> &[SpatialOrder] {
        self.orders.get_or_init(|| {
            let rules = space.rules.loops(self.level, Kind::Spatial);
            let mut orders = vec![(SpatialOrder::default(), self.used)];
            for position in 0..self.used.count_ones() as usize {
                let extend = |(order, rest): (SpatialOrder, u32)| {
                    let first = members(rest).map(|dimension| rules.rank(dimension)).min();
                    let next = members(rest).filter(move |&each| Some(rules.rank(each)) == first);
                    next.map(move |dimension| {
                        let mut order = order;
                        order[position] = dimension as u8;
                        (order, rest & !(1 << dimension))
                    })
                };
                orders = orders.into_iter().flat_map(extend).collect();
            }
            let fits = |order: &SpatialOrder| {
                let order: SmallVec<[usize; 8]> = self.dimensions(order).collect();
                space.split(self.level, |dimension| self.factors[dimension], &order).is_some()
            };
            orders.into_iter().map(|(order, _)| order).filter(fits).collect()
        })
    }

    /// Writes the factors, and one of the possible orders, into a row.
    pub fn write(&self, space: &Space, row: &mut [u32]) {
        let (layout, factor) = (space.layout, |dimension: usize| self.factors[dimension]);
        let order = self
            .orders
            .get()
            .and_then(|orders| orders.first())
            .map(|order| self.dimensions(order).collect())
            .filter(|_| self.is_narrowed)
            .unwrap_or_else(|| {
                let along_x = space.axes(self.level, factor, self.used).unwrap_or(self.used);
                let mut order: Vec<usize> = members(self.used).collect();
                order.sort_by_key(|&dimension| {
                    (
                        !has(along_x, dimension),
                        space.rules.loops(self.level, Kind::Spatial).rank(dimension),
                    )
                });
                order
            });
        order.iter().for_each(|&dimension| {
            row[layout.factor(self.level, Kind::Spatial, dimension)] = factor(dimension) as u32
        });
        row[layout.split(self.level)] = space.split(self.level, factor, &order).unwrap_or(0) as u32;
        layout.set_order(row, self.level, Kind::Spatial, order);
    }
}

/// An unrolling's id, a tensor, its move, and the strides of the spatial loops that can overlap.
type ForwardingKey = (u64, usize, Shift, SmallVec<[u64; 4]>);

/// Works out, and remembers, how each order forwards a step.
#[derive(Default)]
pub struct Forwarding {
    pub grid: Grid,
    known: HashMap<ForwardingKey, ForwardingClasses>,
    bytes: usize,
}

impl Forwarding {
    pub fn outcomes(
        &mut self,
        space: &Space,
        ids: &AtomicU64,
        unrolling: &Unrolling,
        tensor: usize,
        extents: &Extents,
        shift: Shift,
    ) -> ForwardingClasses {
        let (model, level) = (&space.model, unrolling.level);
        let footprint = &model.tensors[tensor];
        let strides = members(
            unrolling.used
                & footprint.relevant
                & (footprint.sliding | u32::from(!footprint.is_simple).wrapping_neg()),
        )
        .map(|dimension| extents[dimension]);
        if self.bytes > MOST_REMEMBERED {
            self.bytes = 0;
            self.known.clear();
        }
        let work_out = || {
            let mut classes: Vec<(Served, Vec<SpatialOrder>)> = Vec::new();
            for order in unrolling.orders(space) {
                let loops = unrolling.loops(unrolling.dimensions(order), extents);
                let multicasts = !has(model.reuse[level].no_multicast, tensor);
                let mut array = Array::new(
                    footprint,
                    &loops,
                    model.levels[level].fanout[0],
                    multicasts,
                    &mut self.grid,
                );
                let all = array.all();
                let served = array.after_forwarding(&shift, all).unwrap_or(all);
                match classes.iter_mut().find(|class| class.0 == served) {
                    Some(class) => class.1.push(*order),
                    None => classes.push((served, vec![*order])),
                }
            }
            self.bytes += size_of::<ForwardingKey>()
                + classes.len() * size_of::<Unrolling>()
                + size_of_val(unrolling.orders(space));
            let narrowed = |orders: Vec<_>| Unrolling {
                orders: orders.into(),
                is_narrowed: true,
                ..Unrolling::new(level, unrolling.factors, ids)
            };
            classes
                .into_iter()
                .map(|(served, orders)| (served, Arc::new(narrowed(orders))))
                .collect()
        };
        self.known
            .entry((unrolling.id, tensor, shift, strides.collect()))
            .or_insert_with(work_out)
            .clone()
    }
}
