//! A mapping whose temporal loops are known from the inside up to some point.

use std::sync::Arc;

use super::Tree;
use super::flow::{Flow, Phase, Rest};
use super::grid::{Forwarding, MOST_LOOPS, Outcomes, Unrolling};
use super::setting::Setting;
use crate::mapping::model::array::Array;
use crate::mapping::model::footprint::Extents;
use crate::mapping::model::nest::POINT;
use crate::mapping::search::objective::Figures;
use crate::mapping::spec::names::{has, members};
use crate::mapping::spec::row::Kind;
use crate::mapping::spec::workload::MAX_DIMENSIONS;

#[derive(Clone, Copy, Debug)]
struct Placed {
    level: u8,
    dimension: u8,
    count: u32,
}

/// Why a loop could not be added yet.
pub enum Undecided {
    /// The spatial orders differ in how they serve its steps.
    Order(Outcomes),
    /// There are too many spatial orders to tell.
    TooManyOrders,
}

#[derive(Debug)]
pub struct Partial {
    pub setting: Arc<Setting>,
    /// The level that takes the next loop.
    pub level: usize,
    pub rest: Rest,
    /// The dimensions that have a loop at this level.
    pub used: u32,
    /// The dimensions that may come next: others would break the permutation, or repeat an order
    /// that differs only by a swap that changes no count.
    pub next: u32,
    /// The index of the smallest tile that the level below the outermost can still have.
    outer_index: usize,
    loops: Vec<Placed>,
    flows: Vec<Flow>,
    /// The levels whose spatial orders have been narrowed, latest last.
    narrowed: Vec<Arc<Unrolling>>,
}

impl Clone for Partial {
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
        (self.level, self.rest, self.used, self.next, self.outer_index) =
            (source.level, source.rest, source.used, source.next, source.outer_index);
        self.loops.clone_from(&source.loops);
        self.flows.clone_from(&source.flows);
        self.narrowed.clone_from(&source.narrowed);
    }
}

impl Partial {
    pub fn new(tree: &Tree, setting: Setting, forwarding: &mut Forwarding) -> Self {
        let inner = setting.unrollings[..tree.space.top()].iter();
        let outer_index = inner
            .flat_map(|each| {
                members(each.used)
                    .map(|dimension| tree.outer.offset(dimension, each.factors[dimension]))
            })
            .sum();
        let (rest, flows) =
            (Rest::new(POINT, setting.temporal), vec![Flow::default(); setting.routes.len()]);
        let mut partial = Self {
            setting: Arc::new(setting),
            level: 0,
            rest,
            used: 0,
            next: 0,
            outer_index,
            loops: Vec::new(),
            flows,
            narrowed: Vec::new(),
        };
        partial.enter(tree, 0, forwarding);
        partial
    }

    /// Closes the tile below a level, and adds the level's spatial loops.
    pub fn enter(&mut self, tree: &Tree, level: usize, forwarding: &mut Forwarding) {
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
            flow.settle(route, tensor, self.rest.steps as f64);
        }
        members(unrolling.used)
            .for_each(|dimension| self.rest.extents[dimension] *= unrolling.factors[dimension]);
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
        tree: &Tree,
        dimension: usize,
        count: u64,
        forwarding: &mut Forwarding,
    ) -> Result<(), Undecided> {
        let space = tree.space;
        let mut swaps_freely = (1 << dimension) - 1;
        for index in 0..self.flows.len() {
            if matches!(self.flows[index].phase, Phase::Unopened | Phase::Sealed) {
                continue;
            }
            let (route, mut flow) = (&self.setting.routes[index], self.flows[index]);
            let tensor = &space.model.tensors[route.tensor];
            let roles = [tensor.relevant & !tensor.sliding, !tensor.relevant];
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
        self.loops.push(Placed {
            level: self.level as u8,
            dimension: dimension as u8,
            count: count as u32,
        });
        self.rest.take(dimension, count);
        if self.level < space.top() {
            self.outer_index += tree.outer.offset(dimension, count);
        }
        Ok(())
    }

    /// Figures that no way to finish the mapping beats. `is_whole` says that every tensor has its routes.
    pub fn bound(&self, tree: &Tree, is_whole: bool, demands: &mut Vec<[f64; 2]>) -> Figures {
        let (space, setting, rest) = (tree.space, &*self.setting, &self.rest);
        let model = &space.model;
        let mut energy = setting.base_energy;
        if is_whole && self.level < space.top() {
            energy += tree.outer.excess(space, setting, self.outer_index);
        }
        demands.clone_from(&setting.base_demands);
        // A tile stays in place only while the next loop does not index it, and one loop comes next for all.
        let mut by_next = [0.0; MAX_DIMENSIONS];
        let mut onward = 1.0;
        for (route, flow) in setting.routes.iter().zip(&self.flows).rev() {
            let Some(source) = route.source else {
                onward *= match flow.phase {
                    Phase::Sealed if flow.forwarded > 0.0 => {
                        route.children * flow.known.sent
                            / (flow.known.needed * route.children - flow.forwarded)
                    }
                    Phase::Sealed => flow.tiles,
                    _ => route.least_ratio,
                };
                continue;
            };
            let tensor = &model.tensors[route.tensor];
            let ratio = std::mem::replace(&mut onward, 1.0);
            // The model spreads what one array forwards over the children of all arrays.
            let may_forward = if flow.phase == Phase::Unopened {
                route.forwards && (tensor.sliding != 0 || !route.remembers)
            } else {
                flow.links
            };
            let filled = if may_forward { route.children / route.all_children } else { 1.0 };
            let is_whole_ratio = ratio == ratio as i64 as f64;
            let served = |sent: f64| if is_whole_ratio { sent * ratio } else { sent * ratio - 0.5 };
            let fills = |needed: f64| if filled == 1.0 { needed } else { needed * filled - 1.0 };
            let price = |words: super::flow::Words| {
                fills(words.needed) * route.fill_price + served(words.sent) * route.serve_price
            };
            let words = if flow.phase == Phase::Still && rest.open != 0 {
                let smallest_prime =
                    |dimension: usize| space.smallest_prime(dimension, rest.left[dimension]);
                flow.outlook(route, tensor, rest, smallest_prime, |dimensions, words| {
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
                let scale = |level: usize| model.levels[level].bandwidth_scale[route.tensor];
                demands[source][0] += served(words.sent) * scale(source);
                demands[source][1] +=
                    if tensor.is_output { served(words.sent) * scale(source) } else { 0.0 };
                if let Some(child) = route.level.checked_sub(1) {
                    demands[child][0] += given * scale(child);
                    demands[child][1] += fills(words.needed) * scale(child);
                }
            }
        }
        energy +=
            members(rest.open).map(|dimension| by_next[dimension]).reduce(f64::min).unwrap_or(0.0);
        let mut cycles = setting.compute_cycles;
        for (hardware, &[reads, writes]) in
            model.levels.iter().zip(&*demands).filter(|_| tree.is_throttled)
        {
            let [read, write, shared] = hardware.bandwidth;
            let needed = (reads / read).max(writes / write).max((reads + writes) / shared);
            cycles = if needed > cycles { (needed * (1.0 - 1e-13)).ceil() } else { cycles };
        }
        let figures = tree.figures(energy + cycles * setting.leak_rate, cycles, setting.area);
        let scales = &model.levels[space.top()].bandwidth_scale;
        let words = demands[space.top()].iter().sum::<f64>();
        let is_counted = tree.is_throttled && scales.iter().all(|&scale| scale == 1.0);
        Figures { accesses: if is_counted { words.max(0.0) } else { 0.0 }, ..figures }
    }

    /// The row of a finished mapping.
    pub fn write(&self, tree: &Tree, row: &mut Vec<u32>) {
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
