//! The mappings that the hardware and the constraints allow.

use super::objective::Figures;
use crate::mapping::model::footprint::Extents;
use crate::mapping::model::sparse::LeastWork;
use crate::mapping::model::{Fault, Model, Scratch};
use crate::mapping::spec::Problem;
use crate::mapping::spec::constraints::{Constraints, LoopRules};
use crate::mapping::spec::divisors::{divisors, primes};
use crate::mapping::spec::names::{has, members};
use crate::mapping::spec::row::{Kind, Layout};

pub struct Space {
    pub model: Model,
    pub layout: Layout,
    /// The constraints, with the outermost level keeping whatever may stay there.
    pub rules: Constraints,
    /// How far each level's spatial loops may reach along X and Y: its children, or more if it skips some.
    pub spans: Vec<[u64; 2]>,
    /// For each dimension.
    pub divisors: Vec<Vec<u64>>,
    pub primes: Vec<Vec<u64>>,
    pub blank: Vec<u32>,
    /// The area of one instance of each level, and last of a compute unit.
    pub areas: Vec<f64>,
}

impl Space {
    pub fn new(problem: &Problem) -> Self {
        let (architecture, workload) = (&problem.architecture, &problem.workload);
        let mut rules = problem.constraints.clone();
        if let Some(outermost) = rules.levels.last_mut() {
            outermost.keep = workload.all_tensors() & !outermost.bypass;
        }
        let model = problem.model(problem.reuse());
        let span = |level: usize| {
            let widening = model.sparse.as_ref().map_or(1.0, |sparse| sparse.widening(level));
            let fanout = architecture.fanout(level);
            fanout.map(|children| {
                if fanout == [1, 1] { 1 } else { (children as f64 * widening).min(1e9) as u64 }
            })
        };
        let spans: Vec<[u64; 2]> = (0..rules.levels.len()).map(span).collect();
        for (rules, &[x, y]) in rules.levels.iter_mut().zip(&spans) {
            for (_, most) in &mut rules.loops[Kind::Spatial as usize].bounds {
                *most = x.max(y).min(*most);
            }
        }
        Self {
            model,
            spans,
            layout: problem.layout(),
            rules,
            divisors: workload.sizes.iter().map(|&size| divisors(size)).collect(),
            primes: workload.sizes.iter().map(|&size| primes(size)).collect(),
            blank: problem.layout().blank(workload),
            areas: architecture
                .levels
                .iter()
                .map(|level| level.area_um2)
                .chain([architecture.compute.area_um2])
                .collect(),
        }
    }

    /// Whether the exact search tells apart all mappings that differ in cost. It does not see where
    /// loops of one iteration stand, which formats do, nor the hops of a network.
    pub fn is_exact(&self) -> bool {
        self.model.is_dense() && self.model.networks.is_none()
    }

    /// Whether the exact search's tree holds every mapping. It lacks those that span more children
    /// than there are, as skipping across an array allows.
    pub fn is_enumerable(&self) -> bool {
        self.model.sparse.as_ref().is_none_or(|sparse| !sparse.skips_spatially())
    }

    pub fn top(&self) -> usize {
        self.layout.levels - 1
    }

    /// For each level: the tensors that it must keep.
    pub fn required_keep(&self) -> Vec<u32> {
        self.rules.levels.iter().map(|rules| rules.keep).collect()
    }

    /// Every group of loops, innermost first.
    pub fn slots(&self) -> impl DoubleEndedIterator<Item = (usize, Kind)> + Clone + use<> {
        (0..self.layout.levels).flat_map(|level| [(level, Kind::Spatial), (level, Kind::Temporal)])
    }

    /// The words that a level's kept tiles take.
    #[inline]
    pub fn words(&self, keep: u32, extents: &Extents) -> u64 {
        members(keep)
            .fold(0, |sum, tensor| self.model.tensors[tensor].words(extents).saturating_add(sum))
    }

    /// The least room that they take at a level, where a sparse design may compress them.
    #[inline]
    pub fn least_occupied(&self, level: usize, keep: u32, extents: &Extents) -> u64 {
        let Some(sparse) = &self.model.sparse else { return self.words(keep, extents) };
        let stored = |tensor: usize| {
            let words = self.model.tensors[tensor].words(extents);
            sparse.least_stored(self.model.cell(level, tensor), tensor, words)
        };
        members(keep).map(stored).fold(0, u64::saturating_add)
    }

    /// The least that the compute units do, given where the tensors in `decided` are kept.
    pub fn least_work(&self, keep: &[u32], decided: u32) -> LeastWork {
        let Model { computes, compute_energy, .. } = self.model;
        let innermost = |tensor| keep.iter().position(|set| has(set & decided, tensor));
        match &self.model.sparse {
            None => LeastWork { energy: computes as f64 * compute_energy, busy: computes },
            Some(sparse) => sparse.least_work(&self.model, innermost),
        }
    }

    /// The area in use, given each level's (instances, kept tensors) and the compute units.
    pub fn area(&self, levels: impl Iterator<Item = (u64, u32)>, units: u64) -> f64 {
        let used =
            levels.map(|(instances, keep)| if keep == 0 { 0 } else { instances }).chain([units]);
        used.zip(&self.areas).map(|(count, area)| count as f64 * area).sum()
    }

    #[inline]
    pub fn smallest_prime(&self, dimension: usize, factor: u64) -> u64 {
        self.primes[dimension]
            .iter()
            .copied()
            .find(|&prime| factor.is_multiple_of(prime))
            .unwrap_or(factor)
    }

    /// The least words of a tensor that an instance of the outermost level serves, whatever the mapping.
    fn least_outermost_words(&self, tensor: usize) -> f64 {
        let (model, footprint) = (&self.model, &self.model.tensors[tensor]);
        // Forwarding past a bypassed level can average a window below its true width, never below its longest term.
        let longest = |terms: &Vec<(usize, u64)>| {
            terms.iter().map(|term| model.sizes[term.0]).max().unwrap_or(1)
        };
        let windows = footprint.windows.iter().filter(|_| footprint.is_simple).map(longest);
        let others = members(footprint.non_sliding()).map(|dimension| model.sizes[dimension]);
        let surviving =
            model.sparse.as_ref().map_or(1.0, |each| each.outermost_survival(model, tensor));
        windows.chain(others).product::<u64>() as f64 * surviving
            / model.levels[self.top()].instances() as f64
    }

    /// The least that the outermost level spends on some tensors, whatever the mapping.
    pub fn least_energy(&self, tensors: u32) -> f64 {
        let (outermost, keep) =
            (&self.model.levels[self.top()], self.rules.levels[self.top()].keep);
        let of_tensor = |tensor: usize| {
            let [read, _, update] = outermost.access_energy;
            let price = if self.model.tensors[tensor].is_output { update } else { read };
            self.least_outermost_words(tensor) / outermost.block_size as f64
                * price
                * outermost.clusters as f64
        };
        members(keep & tensors).map(of_tensor).sum()
    }

    /// The least cycles that the outermost level's bandwidth allows, whatever the mapping.
    pub fn least_cycles(&self) -> f64 {
        let (outermost, mut demands) = (&self.model.levels[self.top()], [0.0; 2]);
        for tensor in members(self.rules.levels[self.top()].keep) {
            demands[usize::from(self.model.tensors[tensor].is_output)] +=
                self.least_outermost_words(tensor) * outermost.bandwidth_scale[tensor];
        }
        outermost.least_cycles(demands)
    }

    pub fn is_parallel_enough(&self, units: u64) -> bool {
        units as f64 / self.model.compute_instances() as f64 >= self.rules.least_parallelism
    }

    pub fn evaluate(&self, row: &[u32], scratch: &mut Scratch) -> Result<Figures, Fault> {
        let score = self.model.evaluate(row, scratch)?;
        let tiers = &scratch.nest.tiers;
        let units = tiers[0].instances * tiers[0].fanout[0] * tiers[0].fanout[1];
        let area = self.area(tiers.iter().map(|tier| (tier.instances, tier.keep)), units);
        let accesses = |tensor| scratch.actual_total(&self.model, self.top(), tensor);
        Ok(Figures {
            accesses: members(tiers[self.top()].keep).map(accesses).sum(),
            energy: score.energy_pj,
            cycles: score.cycles as f64,
            idleness: score.utilization.recip(),
            area,
        })
    }

    /// Whether the spatial loops over these sets of dimensions may lie along X and Y.
    pub fn allows_axes(
        &self,
        level: usize,
        factor: impl Fn(usize) -> u64,
        along_x: u32,
        along_y: u32,
    ) -> bool {
        let rules = self.rules.loops(level, Kind::Spatial);
        let fits = |set: u32, axis: usize| {
            members(set).fold(1_u64, |all, dimension| all.saturating_mul(factor(dimension)))
                <= self.spans[level][axis]
        };
        let rank = |dimension| rules.rank(dimension);
        fits(along_x, 0)
            && fits(along_y, 1)
            && (along_y == 0
                || members(along_x).map(rank).max() <= members(along_y).map(rank).min())
            && rules.allows_axes(self.layout.dimensions, along_x, along_y)
    }

    /// How many of these spatial loops, in this order, can lie along X with the rest along Y.
    pub fn split(
        &self,
        level: usize,
        factor: impl Fn(usize) -> u64 + Copy,
        order: &[usize],
    ) -> Option<usize> {
        let set =
            |dimensions: &[usize]| dimensions.iter().fold(0, |set, dimension| set | 1 << dimension);
        (0..=order.len()).rev().find(|&count| {
            self.allows_axes(level, factor, set(&order[..count]), set(&order[count..]))
        })
    }

    /// A set of the dimensions in `used` that can lie along X with the rest along Y.
    pub fn axes(
        &self,
        level: usize,
        factor: impl Fn(usize) -> u64 + Copy,
        used: u32,
    ) -> Option<u32> {
        let [x, y] = self.spans[level];
        if members(used).fold(1_u64, |all, dimension| all.saturating_mul(factor(dimension))) > x * y
        {
            return None;
        }
        let subsets =
            std::iter::successors(Some(used), |&subset| (subset != 0).then(|| (subset - 1) & used));
        subsets
            .into_iter()
            .find(|&along_x| self.allows_axes(level, factor, along_x, used & !along_x))
    }

    /// Puts the loops of factor 1 where the constraints' permutations and splits name them.
    pub fn place_unit_loops(&self, row: &mut [u32]) {
        self.slots().for_each(|(level, kind)| self.place_unit_loops_at(row, level, kind));
    }

    pub fn place_unit_loops_at(&self, row: &mut [u32], level: usize, kind: Kind) {
        let layout = self.layout;
        let LoopRules { inner, outer, split, .. } = self.rules.loops(level, kind);
        let loops: Vec<_> = layout.loops(row, level, kind).collect();
        let is_free = |dimension: &usize| !inner.contains(dimension) && !outer.contains(dimension);
        let on_y = |position: usize| {
            kind == Kind::Spatial && position >= row[layout.split(level)] as usize
        };
        let along_y =
            loops.iter().filter(|each| on_y(each.0)).fold(0, |set, each| set | 1 << each.1);
        let (last, first): (Vec<usize>, Vec<usize>) = loops
            .iter()
            .map(|each| each.1)
            .filter(is_free)
            .partition(|&dimension| has(along_y, dimension));
        let idle = (0..layout.dimensions).filter(|dimension| {
            is_free(dimension) && loops.iter().all(|each| each.1 != *dimension)
        });
        let order: Vec<usize> =
            [inner.clone(), first, idle.collect(), last, outer.clone()].concat();
        if kind == Kind::Spatial {
            let first_y = order.iter().position(|&dimension| has(along_y, dimension));
            row[layout.split(level)] = split.or(first_y).unwrap_or(layout.dimensions) as u32;
        }
        layout.set_order(row, level, kind, order);
    }
}
