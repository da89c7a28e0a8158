//! A mapping whose temporal loops are known from the inside up to some point.

use std::sync::Arc;

use super::SearchTree;
use super::cost_to_go::Exponents;
use super::flow::{Flow, Phase, RemainingLoops, Words};
use super::setting::Setting;
use super::unrolling::{Forwarding, ForwardingClasses, MOST_LOOPS, Unrolling};
use crate::mapping::model::array::Array;
use crate::mapping::model::footprint::Extents;
use crate::mapping::model::nest::POINT;
use crate::mapping::search::objective::Figures;
use crate::mapping::spec::names::{has, members};
use crate::mapping::spec::row::Kind;
use crate::mapping::spec::workload::MAX_DIMENSIONS;

#[derive(Clone, Copy, Debug)]
struct PlacedLoop {
    level: u8,
    dimension: u8,
    count: u32,
}

/// Why a loop could not be added yet.
pub enum Undecided {
    /// The spatial orders differ in how they serve its steps.
    Order(ForwardingClasses),
    /// There are too many spatial orders to tell.
    TooManyOrders,
}

#[derive(Debug)]
pub struct PartialMapping {
    pub setting: Arc<Setting>,
    /// The level that takes the next loop.
    pub level: usize,
    pub rest: RemainingLoops,
    /// The dimensions that have a loop at this level.
    pub used: u32,
    /// The dimensions that may come next: others would break the permutation, or repeat an order
    /// that differs only by a swap that changes no count.
    pub next: u32,
    /// The box of the loops so far, for the cost-to-go tables.
    tile: Exponents,
    loops: Vec<PlacedLoop>,
    /// One for each of the setting's routes.
    flows: Vec<Flow>,
    /// The levels whose spatial orders have been narrowed, latest last.
    narrowed: Vec<Arc<Unrolling>>,
}

impl Clone for PartialMapping {
    fn clone(&self) -> Self {
        Self {
            setting: self.setting.clone(),
            loops: self.loops.clone(),
            flows: self.flows.clone(),
            narrowed: self.narrowed.clone(),
            ..*self
        }
    }

    fn clone_from(&mut self, source: &Self) {
        if !Arc::ptr_eq(&self.setting, &source.setting) {
            self.setting = source.setting.clone();
        }
        (self.level, self.rest, self.used, self.next, self.tile) =
            (source.level, source.rest, source.used, source.next, source.tile);
        self.loops.clone_from(&source.loops);
        self.flows.clone_from(&source.flows);
        self.narrowed.clone_from(&source.narrowed);
    }
}

impl PartialMapping {
    pub fn new(tree: &SearchTree, setting: Setting, forwarding: &mut Forwarding) -> Self {
        let (rest, flows) = (
            RemainingLoops::new(POINT, setting.temporal),
            vec![Flow::default(); setting.routes.len()],
        );
        let mut partial = Self {
            setting: Arc::new(setting),
            level: 0,
            rest,
            used: 0,
            next: 0,
            tile: 0,
            loops: Vec::new(),
            flows,
            narrowed: Vec::new(),
        };
        partial.enter(tree, 0, forwarding);
        partial
    }

    /// Closes the tile below a level, and adds the level's spatial loops.
    pub fn enter(&mut self, tree: &SearchTree, level: usize, forwarding: &mut Forwarding) {
        let (model, unrolling) = (&tree.space.model, &self.setting.unrollings[level]);
        (self.level, self.used, self.next) = (level, 0, u32::MAX);
        let loops = unrolling.loops(members(unrolling.used), &self.rest.extents);
        for (route, flow) in self
            .setting
            .routes
            .iter()
            .zip(&mut self.flows)
            .filter(|(route, _)| route.level == level)
        {
            let tensor = &model.tensors[route.tensor];
            let mut array = Array::new(
                tensor,
                &loops,
                1,
                !has(model.reuse[level].no_multicast, route.tensor),
                &mut forwarding.grid,
            );
            *flow = Flow::open(route, tensor, &self.rest.extents, array.all(), array.spans());
            flow.count_if_settled(route, tensor, self.rest.steps as f64);
        }
        members(unrolling.used)
            .for_each(|dimension| self.rest.extents[dimension] *= unrolling.factors[dimension]);
        self.tile += tree.cost_to_go.exponents_of(&unrolling.factors, unrolling.used);
    }

    fn unrolling(&self, level: usize) -> &Unrolling {
        self.narrowed
            .iter()
            .rfind(|each| each.level == level)
            .unwrap_or(&self.setting.unrollings[level])
    }

    pub fn narrow(&mut self, unrolling: Arc<Unrolling>) {
        self.narrowed.push(unrolling);
    }

    /// The box that one child of a level holds.
    fn child_extents(&self, level: usize) -> Extents {
        let mut extents = POINT;
        for each in &self.setting.unrollings[..level] {
            members(each.used).for_each(|dimension| extents[dimension] *= each.factors[dimension]);
        }
        self.loops
            .iter()
            .take_while(|each| usize::from(each.level) < level)
            .for_each(|each| extents[usize::from(each.dimension)] *= u64::from(each.count));
        extents
    }

    /// Adds a loop outside the others. After an error the state is of no use.
    pub fn add_loop(
        &mut self,
        tree: &SearchTree,
        dimension: usize,
        count: u64,
        forwarding: &mut Forwarding,
    ) -> Result<(), Undecided> {
        let space = tree.space;
        // The earlier dimensions that play the same part as this one on every open route. Their
        // loops commute with it, so they need not be tried after it too.
        let mut swaps_freely = (1 << dimension) - 1;
        for index in 0..self.flows.len() {
            if matches!(self.flows[index].phase, Phase::TileGrowing | Phase::Counted) {
                continue;
            }
            let (route, mut flow) = (&self.setting.routes[index], self.flows[index]);
            let tensor = &space.model.tensors[route.tensor];
            let roles = [tensor.non_sliding(), !tensor.relevant];
            swaps_freely &= roles.into_iter().find(|&role| has(role, dimension)).unwrap_or(0);
            let mut undecided = Undecided::TooManyOrders;
            let added = flow.add_loop(route, tensor, &self.rest, (dimension, count), |shift| {
                let unrolling = Some(self.unrolling(route.level))
                    .filter(|each| each.used.count_ones() <= MOST_LOOPS)?;
                let outcomes = forwarding.outcomes(
                    space,
                    &tree.ids,
                    unrolling,
                    route.tensor,
                    &self.child_extents(route.level),
                    shift,
                );
                let agreed = (outcomes.len() == 1).then(|| outcomes[0].0);
                undecided = Undecided::Order(outcomes);
                agreed
            });
            added.ok_or(undecided)?;
            self.flows[index] = flow;
        }
        let (later, equal) = tree.followers[self.level][dimension];
        self.used |= 1 << dimension;
        self.next = (later | (equal & !swaps_freely)) & !self.used;
        self.loops.push(PlacedLoop {
            level: self.level as u8,
            dimension: dimension as u8,
            count: count as u32,
        });
        self.rest.take(dimension, count);
        if self.level < space.top() {
            self.tile += tree.cost_to_go.exponents(dimension, count);
        }
        Ok(())
    }

    /// The least energy of the levels' accesses, however the mapping is finished. If the tree is
    /// throttled, `demands` is set to the least reads and writes of an instance of each level.
    #[inline]
    pub fn access_energy(&self, tree: &SearchTree, demands: &mut Vec<[f64; 2]>) -> f64 {
        let (space, setting, rest) = (tree.space, &*self.setting, &self.rest);
        let mut energy = setting.base_energy;
        energy += setting.cost_to_go.get(self.level).map_or(0.0, |table| table.excess(self.tile));
        demands.clone_from(&setting.base_demands);
        // A tile stays in place only while the next loop does not index it, and one loop comes next for all.
        let mut by_next = [0.0; MAX_DIMENSIONS];
        // What the arrays passed so far multiply a child's accesses by, on the way to their source.
        let mut onward_ratio = 1.0;
        for (route, flow) in setting.routes.iter().zip(&self.flows).rev() {
            let Some(source) = route.source else {
                onward_ratio *= flow.least_ratio(route);
                continue;
            };
            let tensor = &space.model.tensors[route.tensor];
            let ratio = std::mem::replace(&mut onward_ratio, 1.0);
            // The model rounds these two means to whole accesses, and may round them down.
            let is_whole_ratio = ratio == ratio as i64 as f64;
            let served = |sent: f64| if is_whole_ratio { sent * ratio } else { sent * ratio - 0.5 };
            let filled = flow.least_filled_share(route, tensor);
            let fills = |needed: f64| if filled == 1.0 { needed } else { needed * filled - 1.0 };
            let price = |words: Words| {
                fills(words.needed) * route.fill_price + served(words.sent) * route.serve_price
            };
            let words = if flow.phase == Phase::Stationary && rest.open != 0 {
                let smallest_prime =
                    |dimension: usize| space.smallest_prime(dimension, rest.left[dimension]);
                flow.least_by_next_loop(route, tensor, rest, smallest_prime, |dimensions, words| {
                    let cost = price(words);
                    members(dimensions & rest.open)
                        .for_each(|dimension| by_next[dimension] += cost);
                })
            } else {
                let words = flow.least(route, tensor, rest);
                energy += price(words);
                words
            };
            let given = if flow.forwarded > 0.0 {
                (flow.forwarded / route.all_children).floor()
            } else {
                0.0
            };
            energy += given * route.give_price;
            if tree.is_throttled {
                let at_source = served(words.sent) * route.source_demand;
                demands[source][0] += at_source;
                demands[source][1] += if tensor.is_output { at_source } else { 0.0 };
                if let Some(child) = route.level.checked_sub(1) {
                    demands[child][0] += given * route.child_demand;
                    demands[child][1] += fills(words.needed) * route.child_demand;
                }
            }
        }
        energy
            + members(rest.open).map(|dimension| by_next[dimension]).reduce(f64::min).unwrap_or(0.0)
    }

    /// Figures that no way to finish the mapping beats.
    pub fn bound(&self, tree: &SearchTree, demands: &mut Vec<[f64; 2]>) -> Figures {
        let (space, setting, model) = (tree.space, &*self.setting, &tree.space.model);
        let energy = setting.compute_energy + self.access_energy(tree, demands);
        let levels = model.levels.iter().zip(&*demands).filter(|_| tree.is_throttled);
        let cycles = levels
            .map(|(hardware, &demand)| hardware.least_cycles(demand))
            .fold(setting.compute_cycles.max(tree.least_cycles), f64::max);
        let figures = tree.figures(energy + cycles * setting.leak_rate, cycles, setting.area);
        // The demands count accesses only where every word takes one unit of bandwidth.
        let scales = &model.levels[space.top()].bandwidth_scale;
        let words = demands[space.top()].iter().sum::<f64>();
        let is_counted = tree.is_throttled && scales.iter().all(|&scale| scale == 1.0);
        Figures { accesses: if is_counted { words.max(0.0) } else { 0.0 }, ..figures }
    }

    /// The row of a finished mapping.
    pub fn write(&self, tree: &SearchTree, row: &mut Vec<u32>) {
        let layout = tree.space.layout;
        row.clone_from(&tree.space.blank);
        for level in 0..layout.levels {
            let loops = self.loops.iter().filter(|each| usize::from(each.level) == level);
            loops.clone().for_each(|each| {
                row[layout.factor(level, Kind::Temporal, each.dimension.into())] = each.count
            });
            layout.set_order(row, level, Kind::Temporal, loops.map(|each| each.dimension.into()));
            self.unrolling(level).write(tree.space, row);
            row[layout.keep(level)] = self.setting.keep[level];
        }
    }
}
