//! One depth-first walk of the tree, which can pause and give away half of its work.

use std::sync::Arc;

use super::SearchTree;
use super::bypass::{BypassPrices, optional_levels};
use super::cost_to_go::Lookup;
use super::partial::{PartialMapping, Undecided};
use super::setting::Setting;
use super::unrolling::{Forwarding, Unrolling};
use crate::base::monitor::Stop;
use crate::mapping::model::footprint::Extents;
use crate::mapping::model::nest::POINT;
use crate::mapping::model::{Fault, Scratch};
use crate::mapping::search::objective::{Candidate, Figures, Front, compare, improves};
use crate::mapping::search::obstacle::Rejections;
use crate::mapping::spec::names::{has, members};
use crate::mapping::spec::row::Kind;

enum Node {
    /// The spatial factors of the inner levels, and of the first dimensions of the next.
    Spatial {
        done: Vec<Arc<Unrolling>>,
        factors: Box<Extents>,
        dimension: usize,
    },
    /// Where the first tensors are kept, and the next in its inner levels.
    Keep {
        prices: Arc<BypassPrices>,
        keep: Vec<u32>,
        tensor: usize,
        level: usize,
    },
    Loops(Box<PartialMapping>),
}

pub struct Walk<'a> {
    tree: &'a SearchTree<'a>,
    /// The most promising node is last.
    pending: Vec<(Figures, Node)>,
    /// A node is dropped unless it may beat the best by this share.
    pub tolerance: f64,
    /// The least bound of the nodes that were dropped and might have beaten the best.
    pub dropped: f64,
    /// In a relaxed tree, its figures are those of its bound.
    pub best: Option<Candidate>,
    /// With a front, a node is kept unless some point of it covers the node's bound.
    pub front: Option<Front>,
    pub rejections: Rejections,
    pub evaluations: u64,
    forwarding: Forwarding,
    #[allow(clippy::vec_box, reason = "the boxes are what is reused")]
    spare: Vec<Box<PartialMapping>>,
    demands: Vec<[f64; 2]>,
    row: Vec<u32>,
    scratch: Scratch,
}

impl<'a> Walk<'a> {
    /// A walk with nothing to do.
    pub fn new(tree: &'a SearchTree<'a>) -> Self {
        Self {
            tree,
            pending: Vec::new(),
            tolerance: 0.0,
            dropped: f64::INFINITY,
            best: None,
            front: None,
            rejections: Rejections::default(),
            evaluations: 0,
            forwarding: Forwarding::default(),
            spare: Vec::new(),
            demands: Vec::new(),
            row: Vec::new(),
            scratch: tree.space.model.scratch(),
        }
    }

    pub fn start_at_root(&mut self) {
        let root = Node::Spatial { done: Vec::new(), factors: Box::new(POINT), dimension: 0 };
        self.pending.push((self.tree.bound_on(self.tree.space.model.compute_instances()), root));
    }

    pub fn backlog(&self) -> usize {
        self.pending.len()
    }

    /// Hands every other pending node to an idle walk.
    pub fn share_with(&mut self, idle: &mut Self) {
        let mut turns = [true, false].into_iter().cycle();
        idle.pending.extend(self.pending.extract_if(.., |_| turns.next() == Some(true)));
    }

    /// The least that the first objective can be in what this walk has dropped or has yet to see.
    pub fn bound(&self) -> f64 {
        self.pending
            .iter()
            .fold(self.dropped, |least, (bound, _)| least.min(self.tree.objectives[0].of(bound)))
    }

    /// Opens up to `budget` nodes.
    pub fn run(&mut self, budget: u64, stop: &Stop) {
        let end = self.evaluations + budget;
        while self.evaluations < end {
            // Only the nodes that add a loop are sure to be quick.
            let is_quick = matches!(self.pending.last(), Some((_, Node::Loops(_))));
            if (!is_quick || self.evaluations.is_multiple_of(16)) && stop.is_due() {
                return;
            }
            let Some((bound, node)) = self.pending.pop() else { return };
            if !self.is_promising(&bound) {
                continue;
            }
            self.evaluations += 1;
            let first = self.pending.len();
            match node {
                Node::Spatial { done, factors, dimension } => {
                    self.choose_spatial(done, factors, dimension)
                }
                Node::Keep { prices, keep, tensor, level } => {
                    self.choose_keep(bound, &prices, &keep, tensor, level)
                }
                Node::Loops(partial) => {
                    self.choose_loop(bound, &partial);
                    self.spare.push(partial);
                }
            }
            let objectives = self.tree.objectives;
            self.pending[first..].sort_by(|a, b| {
                objectives[0]
                    .of(&b.0)
                    .total_cmp(&objectives[0].of(&a.0))
                    .then(b.0.energy.total_cmp(&a.0.energy))
            });
        }
    }

    #[inline]
    fn is_promising(&mut self, bound: &Figures) -> bool {
        let objectives = self.tree.objectives;
        if bound.energy == f64::INFINITY {
            return false;
        }
        if let Some(front) = &self.front {
            return !front.covers(objectives, bound);
        }
        let Some(best) = &self.best else { return true };
        if compare(objectives, bound, &best.figures).is_ge() {
            return false;
        }
        let least = objectives[0].of(bound);
        if self.tolerance > 0.0 && least >= objectives[0].of(&best.figures) * (1.0 - self.tolerance)
        {
            self.dropped = self.dropped.min(least);
            return false;
        }
        true
    }

    fn choose_spatial(
        &mut self,
        mut done: Vec<Arc<Unrolling>>,
        mut factors: Box<Extents>,
        mut dimension: usize,
    ) {
        let (space, layout) = (self.tree.space, self.tree.space.layout);
        let fanout = |level: usize| space.model.levels[level].fanout.iter().product::<u64>();
        while done.len() < layout.levels
            && (dimension == layout.dimensions || fanout(done.len()) == 1)
        {
            done.push(Arc::new(Unrolling::new(
                done.len(),
                std::mem::replace(&mut *factors, POINT),
                &self.tree.ids,
            )));
            dimension = 0;
        }
        let (level, inner) = (done.len(), done.iter().map(|each| each.children).product::<u64>());
        if level == layout.levels {
            return self.begin_bypass(done, inner);
        }
        let left = |dimension: usize| {
            done.iter()
                .fold(space.model.sizes[dimension], |left, each| left / each.factors[dimension])
        };
        let rules = space.rules.loops(level, Kind::Spatial);
        let later = (dimension + 1..layout.dimensions)
            .fold(1_u64, |all, later| all.saturating_mul(left(later).min(rules.bounds[later].1)));
        let outer: u64 = (level + 1..layout.levels).map(fanout).product();
        for &factor in space.divisors[dimension].iter().filter(|&&factor| {
            left(dimension).is_multiple_of(factor) && rules.allows(dimension, factor)
        }) {
            factors[dimension] = factor;
            let used =
                (0..=dimension).fold(0, |set, each| set | u32::from(factors[each] > 1) << each);
            let here = factors.iter().product::<u64>();
            let bound =
                self.tree.bound_on(inner * here * later.min(fanout(level) / here).max(1) * outer);
            if space.axes(level, |each| factors[each], used).is_some() && self.is_promising(&bound)
            {
                self.pending.push((
                    bound,
                    Node::Spatial {
                        done: done.clone(),
                        factors: factors.clone(),
                        dimension: dimension + 1,
                    },
                ));
            }
        }
    }

    /// Goes on from the spatial factors of all levels, which use so many compute units.
    fn begin_bypass(&mut self, unrollings: Vec<Arc<Unrolling>>, units: u64) {
        let (space, bound) = (self.tree.space, self.tree.bound_on(units));
        if !space.is_parallel_enough(units) {
            self.rejections.too_serial = true;
        } else if self.is_promising(&bound) {
            let prices = Arc::new(BypassPrices::new(self.tree, unrollings, &mut self.forwarding));
            let bound = bound.plus_energy(prices.cheapest_from(0));
            let node = Node::Keep { prices, keep: space.required_keep(), tensor: 0, level: 0 };
            self.pending.push((bound, node));
        }
    }

    /// Branches on whether the tensor's next optional level, from `from` outwards, keeps it.
    fn choose_keep(
        &mut self,
        bound: Figures,
        prices: &Arc<BypassPrices>,
        keep: &[u32],
        tensor: usize,
        from: usize,
    ) {
        let mut optional = optional_levels(self.tree.space, tensor).filter(|&level| level >= from);
        let Some(level) = optional.next() else {
            return self.place_tensor(bound, prices, keep, tensor);
        };
        let is_last = optional.next().is_none();
        for kept in [0, 1] {
            let mut keep = keep.to_vec();
            keep[level] |= kept << tensor;
            if is_last {
                self.place_tensor(bound, prices, &keep, tensor);
            } else {
                let node = Node::Keep { prices: prices.clone(), keep, tensor, level: level + 1 };
                self.pending.push((bound, node));
            }
        }
    }

    /// Goes on from the levels that keep a tensor. `bound` took it to have its cheapest choice.
    fn place_tensor(
        &mut self,
        bound: Figures,
        prices: &Arc<BypassPrices>,
        keep: &[u32],
        tensor: usize,
    ) {
        let space = self.tree.space;
        let is_kept = keep.iter().any(|&set| has(set, tensor));
        if !is_kept || !self.is_promising(&bound.plus_energy(prices.surcharge(space, keep, tensor)))
        {
            return;
        }
        let setting = Setting::new(space, &prices.unrollings, keep, (2 << tensor) - 1);
        let mut partial = PartialMapping::new(self.tree, setting, &mut self.forwarding);
        let bound = partial
            .bound(self.tree, &mut self.demands)
            .plus_energy(prices.cheapest_from(tensor + 1));
        if !(self.residents_fit(&partial.setting)
            && self.fits(&partial, &partial.rest.extents)
            && self.is_promising(&bound))
        {
            return;
        }
        if tensor + 1 < space.model.tensors.len() {
            let node = Node::Keep {
                prices: prices.clone(),
                keep: keep.to_vec(),
                tensor: tensor + 1,
                level: 0,
            };
            self.pending.push((bound, node));
        } else if let Some(bound) = self.add_tables(&mut partial, bound) {
            self.pending.push((bound, Node::Loops(Box::new(partial))));
        }
    }

    /// Gives a mapping with no temporal loop yet its cost-to-go tables, and gives its new bound.
    /// It stops as soon as one rules the mapping out: the inner tables are the least shared.
    fn add_tables(&mut self, partial: &mut PartialMapping, mut bound: Figures) -> Option<Figures> {
        let (tree, top) = (self.tree, self.tree.space.top());
        Arc::get_mut(&mut partial.setting)?.cost_to_go = vec![Lookup::default(); top + 1];
        for level in (0..top).rev() {
            let setting = Arc::get_mut(&mut partial.setting)?;
            let above = tree.cost_to_go.pass_down(setting, level);
            let Some(own) = tree.cost_to_go.table(tree.space, setting, level, &above) else {
                setting.cost_to_go[level] = above;
                continue;
            };
            setting.cost_to_go[level] = own;
            for inner in (0..level).rev() {
                setting.cost_to_go[inner] = tree.cost_to_go.pass_down(setting, inner);
            }
            bound = partial.bound(tree, &mut self.demands);
            if !self.is_promising(&bound) {
                return None;
            }
        }
        Some(bound)
    }

    /// Whether the tensors that stay on chip fit their outermost keepers.
    fn residents_fit(&mut self, setting: &Setting) -> bool {
        let levels = setting.residents.iter().zip(&self.tree.space.model.levels).enumerate();
        let mut overfull = levels.filter(|(_, (held, hardware))| held.1 > hardware.capacity);
        let Some((level, (&(_, needed), _))) = overfull.next() else { return true };
        self.rejections.add(1, Fault::Capacity { level, needed });
        false
    }

    /// Whether a box fits the level that is being built.
    #[inline]
    fn fits(&mut self, partial: &PartialMapping, extents: &Extents) -> bool {
        let (space, level) = (self.tree.space, partial.level);
        let capacity = space.model.levels[level].capacity;
        let needed = if capacity == u64::MAX {
            0
        } else {
            let (residents, words) = partial.setting.residents[level];
            space
                .least_occupied(level, partial.setting.keep[level] & !residents, extents)
                .saturating_add(words)
        };
        if needed > capacity && self.best.is_none() {
            self.rejections.add(1, Fault::Capacity { level, needed });
        }
        needed <= capacity
    }

    fn copy(&mut self, partial: &PartialMapping) -> Box<PartialMapping> {
        let Some(mut copy) = self.spare.pop() else { return Box::new(partial.clone()) };
        (*copy).clone_from(partial);
        copy
    }

    fn offer(&mut self, partial: Box<PartialMapping>) {
        let bound = partial.bound(self.tree, &mut self.demands);
        if self.is_promising(&bound) {
            self.pending.push((bound, Node::Loops(partial)));
        } else {
            self.spare.push(partial);
        }
    }

    fn choose_loop(&mut self, bound: Figures, partial: &PartialMapping) {
        let (tree, space, level, rest) = (self.tree, self.tree.space, partial.level, &partial.rest);
        let rules = space.rules.loops(level, Kind::Temporal);
        let is_top = level == space.top();
        for dimension in members(partial.next & rest.open) {
            let (mut extents, left) = (rest.extents, rest.left[dimension]);
            let (least, most) = rules.bounds[dimension];
            let counts = space.divisors[dimension]
                .iter()
                .skip_while(|&&count| count < least.max(if is_top { left } else { 2 }));
            for &count in counts
                .take_while(|&&count| count <= most.min(left))
                .filter(|&&count| left.is_multiple_of(count))
            {
                extents[dimension] = rest.extents[dimension] * count;
                if !self.fits(partial, &extents) {
                    break;
                }
                self.add_loop(bound, partial, dimension, count);
            }
        }
        let may_close = (0..space.layout.dimensions)
            .all(|dimension| has(partial.used, dimension) || rules.bounds[dimension].0 == 1);
        if !may_close || !tree.can_complete(level, &rest.extents) {
            return;
        }
        if is_top {
            return self.finish(bound, partial);
        }
        let mut above = self.copy(partial);
        above.enter(tree, level + 1, &mut self.forwarding);
        if self.fits(&above, &above.rest.extents) {
            self.offer(above)
        } else {
            self.spare.push(above)
        }
    }

    fn add_loop(&mut self, bound: Figures, partial: &PartialMapping, dimension: usize, count: u64) {
        let mut child = self.copy(partial);
        match child.add_loop(self.tree, dimension, count, &mut self.forwarding) {
            Ok(()) => return self.offer(child),
            Err(Undecided::TooManyOrders) => {
                self.dropped = self.dropped.min(self.tree.objectives[0].of(&bound))
            }
            Err(Undecided::Order(outcomes)) => {
                for (_, unrolling) in outcomes.iter() {
                    (*child).clone_from(partial);
                    child.narrow(unrolling.clone());
                    self.add_loop(bound, &child, dimension, count);
                }
            }
        }
        self.spare.push(child);
    }

    fn finish(&mut self, bound: Figures, partial: &PartialMapping) {
        partial.write(self.tree, &mut self.row);
        if self.tree.is_relaxed {
            // It was opened, so its bound beats the best.
            self.best = Some(Candidate { row: self.row.clone(), figures: bound });
            return;
        }
        match self.tree.space.evaluate(&self.row, &mut self.scratch) {
            Ok(figures) => {
                let objectives = self.tree.objectives;
                if improves(objectives, &figures, self.best.as_ref()) {
                    self.best = Some(Candidate { row: self.row.clone(), figures });
                }
                self.front.iter_mut().for_each(|front| front.offer(objectives, &self.row, figures));
            }
            Err(fault) => self.rejections.add(1, fault),
        }
    }
}
