//! The part of a layer's mapping that lies under the buffer: the array, and the levels inside it.
//!
//! Partial mappings grow from the compute units outwards. Each step stores one tensor or spreads
//! loops over children, and those that ask more of the levels above for no gain are dropped.

use foldhash::HashMap;

use super::lattice::Shape;
use super::layer::Layer;
use super::prices::Goal;
use crate::base::monitor::Stop;
use crate::mapping::fusion::cascade::{MAX_OPERANDS, Role};
use crate::mapping::fusion::machine::{Accesses, Machine, PORTS, Storage};
use crate::mapping::spec::names::{has, members};

const NO_STEP: u32 = u32::MAX;

/// Spatial loops over the children of one level.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub level: usize,
    pub factor: Shape,
    /// The part of `factor` that lies along X.
    pub along_x: Shape,
    /// For each operand, the share of the children's accesses that is left after multicast.
    shares: [f64; MAX_OPERANDS],
    /// The children that add to one output.
    reduction: f64,
    children: f64,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// A tile of `shape`, which slides across `run` if that is larger.
    Store { level: usize, operand: usize, shape: Shape, run: Shape },
    /// The spread with this index, over tiles of `shape`.
    Spread { index: usize, shape: Shape },
}

/// A mapping of the inner levels, with its figures for the whole layer as if nothing above it were spatial.
#[derive(Clone, Copy, Debug, Default)]
pub struct PartialArray {
    /// The least tile that the level above must give it.
    pub shape: Shape,
    pub step: u32,
    energy: f64,
    /// What first updates save. Each further spatial reduction starts as many more sums from zero.
    saved: f64,
    /// The values of each operand that it asks for.
    pub demands: [f64; MAX_OPERANDS],
    pub cycles: f64,
    /// The words and the port cycles of the level that is being filled.
    words: u64,
    ports: [f64; PORTS],
}

/// All that can lie under the buffer: each of `partials` under each of `last_spreads` that fits.
#[derive(Default)]
pub struct Array {
    pub partials: Vec<PartialArray>,
    pub spreads: Vec<Spread>,
    pub last_spreads: std::ops::Range<usize>,
    /// Each step, and the one before it.
    steps: Vec<(u32, Step)>,
    /// Whether partial mappings were dropped that might have been the best.
    pub is_narrowed: bool,
    /// Whether a wider beam has run out of memory.
    pub is_widest: bool,
}

/// How the partial mappings are chosen.
#[derive(Clone, Copy)]
pub struct Beam {
    /// How many go on from each step, for each power of two in the size of their tile.
    pub width: usize,
    /// The weight of a cycle in their ranking.
    pub cycle_price: f64,
    /// The steps that there is memory for.
    pub max_steps: usize,
}

struct ArrayBuilder<'a> {
    layer: &'a Layer,
    machine: &'a Machine,
    goal: Goal,
    beam: Beam,
    stop: &'a Stop,
    array: Array,
    /// The children of all the levels that are still to come.
    children_left: f64,
}

/// The partial mappings of each shape that no other dominates.
type Cells = HashMap<Shape, Vec<PartialArray>>;

impl PartialArray {
    pub fn energy(&self) -> f64 {
        self.energy - self.saved
    }

    /// This under spatial loops, if the layer has that much left.
    #[inline]
    pub fn spread(&self, layer: &Layer, spread: &Spread) -> Option<Self> {
        Some(Self {
            shape: layer.lattice.times(self.shape, spread.factor)?,
            saved: self.saved * spread.reduction,
            demands: std::array::from_fn(|each| self.demands[each] * spread.shares[each]),
            cycles: self.cycles / spread.children,
            ..*self
        })
    }

    fn dominates(&self, other: &Self, most_reduction: f64) -> bool {
        let (dearer, saves) = (self.energy - other.energy, self.saved - other.saved);
        let within = |own: &[f64], others: &[f64]| own.iter().zip(others).all(|(a, b)| a <= b);
        dearer <= saves.min(saves * most_reduction)
            && self.words <= other.words
            && self.cycles <= other.cycles
            && within(&self.demands, &other.demands)
            && within(&self.ports, &other.ports)
    }
}

impl Array {
    /// `None` if time or memory ran out.
    pub fn new(
        layer: &Layer,
        machine: &Machine,
        goal: Goal,
        beam: Beam,
        stop: &Stop,
    ) -> Option<Self> {
        let top = machine.above_array();
        let children_left = machine.levels[..=top].iter().map(|it| it.children() as f64).product();
        let mut builder = ArrayBuilder {
            layer,
            machine,
            goal,
            beam,
            stop,
            array: Self::default(),
            children_left,
        };
        let computes = layer.computes();
        let mut partials = vec![PartialArray {
            step: NO_STEP,
            energy: computes * machine.compute_energy * goal.per_picojoule,
            demands: std::array::from_fn(
                |at| if at < layer.operands().len() { computes } else { 0.0 },
            ),
            cycles: if goal.counts_time() { computes } else { 0.0 },
            ..PartialArray::default()
        }];
        // The last spread is left to the caller, which prices its products without keeping them.
        let stores = |level: &usize| {
            layer.operands().iter().any(|it| machine.levels[*level].may_keep(it.design_tensor))
        };
        let lowest_idle = (0..top).rfind(stores).map_or(0, |level| level + 1);
        let last =
            (lowest_idle..=top).rfind(|&at| machine.levels[at].children() > 1).unwrap_or(top);
        for level in 0..last {
            partials = builder.spread(level, partials)?;
            partials = builder.store(level, partials)?;
        }
        let last_spreads = builder.add_spreads(last);
        Some(Self { partials, last_spreads, ..builder.array })
    }

    pub fn can_widen(&self) -> bool {
        self.is_narrowed && !self.is_widest
    }

    /// The steps of a partial mapping, from the outermost.
    pub fn steps(&self, last: u32) -> impl Iterator<Item = Step> {
        let at = |index: u32| self.steps.get(index as usize);
        std::iter::successors(at(last), move |step| at(step.0)).map(|step| step.1)
    }
}

impl ArrayBuilder<'_> {
    /// Lists the spatial loops that fit the children of a level.
    fn add_spreads(&mut self, level: usize) -> std::ops::Range<usize> {
        let (layer, storage) = (self.layer, &self.machine.levels[level]);
        let (lattice, groups) = (&layer.lattice, &layer.signature.groups);
        let along = |axis: usize| {
            let allowed = (0..groups.len()).filter(|&each| storage.groups[groups[each]].axes[axis]);
            allowed.fold(0, |set, each| set | 1 << each)
        };
        let (along_x, along_y, first) = (along(0), along(1), self.array.spreads.len());
        for factor in (0..=lattice.whole()).filter(|&it| lattice.volume(it) <= storage.children()) {
            let extents = lattice.extents(factor);
            let fits = |x: &Shape| {
                let y = factor - x;
                lattice.volume(*x) <= storage.fanout[0]
                    && lattice.volume(y) <= storage.fanout[1]
                    && lattice.clamp(y, 0, along_y) == 0
            };
            let obeys = |group: &usize| {
                let (least, most) = storage.groups[*group].spatial;
                (least..=most).contains(&self.product(extents, u32::MAX, *group))
            };
            let split = || lattice.divisors(factor, along_x).into_iter().rfind(fits);
            let Some(along_x) = groups.iter().all(obeys).then(split).flatten() else { continue };
            let copies = |relevant: u32| {
                (0..extents.len())
                    .filter(|&at| !has(relevant, at))
                    .map(|at| extents[at] as f64)
                    .product::<f64>()
            };
            let (mut shares, mut reduction) = ([1.0; MAX_OPERANDS], 1.0);
            for (share, access) in shares.iter_mut().zip(layer.operands()) {
                if !has(storage.no_multicast, access.design_tensor) {
                    *share /= copies(access.relevant);
                }
                if access.role == Role::Output {
                    reduction = copies(access.relevant);
                }
            }
            let children = lattice.volume(factor) as f64;
            self.array.spreads.push(Spread { level, factor, along_x, shares, reduction, children });
        }
        self.children_left /= storage.children() as f64;
        first..self.array.spreads.len()
    }

    /// The product of the extents of those of a set of dimensions that are in a group.
    fn product(&self, extents: &[u64], dimensions: u32, group: usize) -> u64 {
        let groups = self.layer.signature.groups.iter().enumerate();
        groups
            .filter(|&(at, &own)| own == group && has(dimensions, at))
            .map(|(at, _)| extents[at])
            .product()
    }

    fn spread(&mut self, level: usize, partials: Vec<PartialArray>) -> Option<Vec<PartialArray>> {
        if self.machine.levels[level].children() == 1 {
            return Some(partials);
        }
        let (spreads, mut cells) = (self.add_spreads(level), Cells::default());
        for partial in &partials {
            for index in spreads.clone() {
                if let Some(wider) = partial.spread(self.layer, &self.array.spreads[index]) {
                    self.insert(
                        &mut cells,
                        wider,
                        Some(Step::Spread { index, shape: partial.shape }),
                    );
                }
            }
            self.may_go_on()?;
        }
        Some(self.narrow(cells, level))
    }

    /// Stores each subset of the operands at a level, in each order.
    fn store(&mut self, level: usize, partials: Vec<PartialArray>) -> Option<Vec<PartialArray>> {
        let (storage, operands) = (&self.machine.levels[level], self.layer.operands());
        let set_of = |is_in: &dyn Fn(usize) -> bool| {
            (0..operands.len())
                .filter(|&at| is_in(operands[at].design_tensor))
                .fold(0, |set, at| set | 1 << at)
        };
        let allowed: u32 = set_of(&|tensor| storage.may_keep(tensor));
        let required: u32 = set_of(&|tensor| has(storage.keep, tensor));
        if allowed | required == 0 {
            return Some(partials);
        }
        let mut by_stored = vec![Cells::default(); 1 << operands.len()];
        let (mut partials, mut finished) = (partials, Cells::default());
        for stored in 0..by_stored.len() as u32 {
            if stored > 0 {
                partials = self.narrow(std::mem::take(&mut by_stored[stored as usize]), level + 1);
            }
            for operand in members(allowed & !stored) {
                self.store_one(
                    level,
                    operand,
                    &partials,
                    &mut by_stored[(stored | 1 << operand) as usize],
                )?;
            }
            for partial in partials.iter().filter(|_| required & !stored == 0) {
                let cycles = partial.ports.into_iter().fold(partial.cycles, f64::max);
                let done = PartialArray { cycles, words: 0, ports: [0.0; PORTS], ..*partial };
                self.insert(&mut finished, done, None);
            }
        }
        Some(self.narrow(finished, level + 1))
    }

    /// A loop that indexes the operand plainly belongs above its tile, which it makes smaller at no
    /// cost. So only loops over the other dimensions are tried beneath it.
    fn store_one(
        &mut self,
        level: usize,
        operand: usize,
        partials: &[PartialArray],
        cells: &mut Cells,
    ) -> Option<()> {
        let (layer, storage) = (self.layer, &self.machine.levels[level]);
        let (lattice, access) = (&layer.lattice, &layer.operands()[operand]);
        let loops = lattice.divisors(lattice.whole(), !access.plain);
        let along =
            |dimension: usize| lattice.divisors(lattice.whole(), 1 << dimension).split_off(1);
        let slides: Vec<Shape> =
            [0].into_iter().chain(members(access.sliding).flat_map(along)).collect();
        let words_per_value = storage.words_per_value(access.bits);
        for partial in partials {
            for shape in loops.iter().filter_map(|&factor| lattice.times(partial.shape, factor)) {
                let words = layer
                    .tile(operand, shape)
                    .saturating_mul(words_per_value)
                    .saturating_add(partial.words);
                let within = |group: &usize| {
                    self.product(lattice.extents(shape), access.relevant, *group)
                        <= storage.groups[*group].extent
                };
                if words > storage.capacity || !layer.signature.groups.iter().all(within) {
                    continue;
                }
                for run in slides.iter().filter_map(|&factor| lattice.times(shape, factor)) {
                    let fetched = layer.sliding_traffic(operand, shape, run);
                    if run == shape || fetched < layer.traffic(operand, shape) {
                        let stored = PartialArray {
                            shape: run,
                            words,
                            ..self.through(storage, operand, partial, fetched)
                        };
                        self.insert(
                            cells,
                            stored,
                            Some(Step::Store { level, operand, shape, run }),
                        );
                    }
                }
            }
            self.may_go_on()?;
        }
        Some(())
    }

    /// A partial mapping whose demand for an operand is served by a level that fetches so many values.
    fn through(
        &self,
        storage: &Storage,
        operand: usize,
        partial: &PartialArray,
        fetched: f64,
    ) -> PartialArray {
        let access = &self.layer.operands()[operand];
        let words = storage.words_per_value(access.bits) as f64;
        let accesses = |served: f64, fetched: f64, fresh: f64| Accesses {
            fills: Accesses::fetching(access.role, fetched * words, fresh * words).fills,
            ..Accesses::serving(access.role, served * words, fresh * words)
        };
        let energy = |accesses| storage.energy(access.role, accesses) * self.goal.per_picojoule;
        let all = accesses(partial.demands[operand], fetched, 0.0);
        let mut next = *partial;
        next.energy += energy(all);
        next.saved -= energy(accesses(0.0, 0.0, self.layer.size(operand)));
        next.demands[operand] = fetched;
        if self.goal.counts_time() {
            let cycles = storage.cycles(access.design_tensor, all);
            next.ports = std::array::from_fn(|port| partial.ports[port] + cycles[port]);
        }
        next
    }

    fn insert(&mut self, cells: &mut Cells, mut partial: PartialArray, step: Option<Step>) {
        let cell = cells.entry(partial.shape).or_default();
        if cell.iter().any(|known| known.dominates(&partial, self.children_left)) {
            return;
        }
        cell.retain(|known| !partial.dominates(known, self.children_left));
        if let Some(step) = step {
            self.array.steps.push((partial.step, step));
            partial.step = self.array.steps.len() as u32 - 1;
        }
        cell.push(partial);
    }

    fn may_go_on(&self) -> Option<()> {
        (self.array.steps.len() < self.beam.max_steps && !self.stop.is_due()).then_some(())
    }

    /// The best of each size of tile, as if the next level that can, from `level`, served them.
    fn narrow(&mut self, cells: Cells, level: usize) -> Vec<PartialArray> {
        let (lattice, levels) = (&self.layer.lattice, &self.machine.levels[level..]);
        let price = |access: &super::layer::Access| {
            let server = levels.iter().find(|it| it.may_keep(access.design_tensor));
            let one = Accesses::serving(access.role, 1.0, 0.0);
            server.map_or(0.0, |it| it.energy(access.role, one)) * self.goal.per_picojoule
        };
        let prices: Vec<f64> = self.layer.operands().iter().map(price).collect();
        let ranked = |partial: PartialArray| {
            let children = self.children_left.min(lattice.count(partial.shape) as f64);
            let cycles = partial.ports.into_iter().fold(partial.cycles, f64::max) / children;
            let asked: f64 =
                prices.iter().zip(partial.demands).map(|(price, demand)| price * demand).sum();
            let score = partial.energy() + asked / children.sqrt() + self.beam.cycle_price * cycles;
            (lattice.volume(partial.shape).ilog2(), score, partial)
        };
        let mut all: Vec<_> = cells.into_values().flatten().map(ranked).collect();
        all.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.step.cmp(&b.2.step))
        });
        let sizes = all.chunk_by(|a, b| a.0 == b.0);
        let kept: Vec<_> =
            sizes.flat_map(|alike| alike.iter().take(self.beam.width)).map(|it| it.2).collect();
        self.array.is_narrowed |= kept.len() < all.len();
        kept
    }
}
