//! For each tile and each set of operands that the buffer holds, the best mappings of the array.

use std::ops::Range;

use super::array::Array;
use super::floor::{Allowance, Floor};
use super::front::{Dominance, Usage};
use super::lattice::Shape;
use super::layer::Layer;
use super::prices::Pricing;
use crate::base::monitor::Stop;
use crate::mapping::spec::names::{has, members};

/// One mapping of the array, by its index in the [`Array`]'s partial mappings and spreads.
#[derive(Clone, Copy, Debug)]
pub struct PricedArray<const N: usize> {
    pub cost: Usage<N>,
    pub partial: u32,
    pub spread: u32,
}

pub struct ArrayTable<const N: usize> {
    entries: Vec<PricedArray<N>>,
    /// By set of held operands, then by shape; empty for a set that is forbidden or too dear.
    cells: Vec<Vec<Range<u32>>>,
    /// No larger tile makes the array cheaper.
    pub needed: Shape,
    /// The operands that the buffer may hold.
    pub holdable: u32,
}

impl<const N: usize> ArrayTable<N> {
    /// `whole` is the allowance of the whole cascade. `None` if time ran out.
    pub fn new(
        (layer, array, floor): (&Layer, &Array, &Floor<N>),
        pricing: &Pricing<N>,
        dominance: Dominance,
        whole: Allowance,
        stop: &Stop,
    ) -> Option<Self> {
        let (machine, lattice, count) = (pricing.machine, &layer.lattice, layer.operands().len());
        let (mut holdable, mut required) = (0, 0);
        for (operand, access) in layer.operands().iter().enumerate() {
            let Some(buffer) = machine.buffer.map(|level| &machine.levels[level]) else { break };
            holdable |= u32::from(buffer.may_keep(access.design_tensor)) << operand;
            required |= u32::from(has(buffer.keep, access.design_tensor)) << operand;
        }
        let sets = (0..1 << count).filter(|held| held & !holdable == 0 && required & !held == 0);
        let sets: Vec<_> =
            sets.map(|held| (held, layer_allowance(layer, floor, held, whole))).collect();
        let on_chip = whole.without(floor.at(lattice.whole()), layer.signature.repeats);

        let mut found: Vec<Vec<Vec<PricedArray<N>>>> = vec![Vec::new(); 1 << count];
        for (index, partial) in array.partials.iter().enumerate() {
            for spread in array.last_spreads.clone() {
                let Some(wider) = partial.spread(layer, &array.spreads[spread]) else { continue };
                if !on_chip.admits_floor([floor.energy_of(&wider), wider.cycles]) {
                    continue;
                }
                for (held, allowance) in &sets {
                    let mut cost = pricing.array(wider.energy(), wider.cycles);
                    for (operand, prices) in floor.prices.iter().enumerate() {
                        cost = cost
                            + prices.serve[usize::from(has(*held, operand))]
                                .of(wider.demands[operand]);
                    }
                    if allowance.admits(&cost) {
                        let cells = &mut found[*held as usize];
                        cells.resize(lattice.len(), Vec::new());
                        let entry =
                            PricedArray { cost, partial: index as u32, spread: spread as u32 };
                        dominance
                            .insert(&mut cells[wider.shape as usize], entry, |entry| &entry.cost);
                    }
                }
            }
            (!stop.is_due()).then_some(())?;
        }
        let mut table = Self { entries: Vec::new(), cells: Vec::new(), needed: 0, holdable };
        found.into_iter().for_each(|cells| table.add_set(layer, cells, dominance));
        Some(table)
    }

    /// Gives each shape the mappings of its divisors too.
    fn add_set(&mut self, layer: &Layer, found: Vec<Vec<PricedArray<N>>>, dominance: Dominance) {
        let lattice = &layer.lattice;
        let (mut cells, mut best): (Vec<Range<u32>>, Vec<PricedArray<N>>) =
            (Vec::new(), Vec::new());
        for (shape, own) in (0..).zip(found) {
            let digits = lattice.digits.iter().filter(|digit| lattice.exceeds(shape, 0, digit));
            // The cell that `best` is a copy of, which this shape can then share.
            let mut same: Option<Range<u32>> = None;
            best.clear();
            for cell in digits.map(|digit| &cells[(shape - digit.unit) as usize]) {
                if best.is_empty() {
                    best.extend(self.in_range(cell));
                    same = Some(cell.clone());
                } else if same.as_ref() != Some(cell) {
                    for &entry in self.in_range(cell) {
                        if dominance.insert(&mut best, entry, |entry| &entry.cost) {
                            same = None;
                        }
                    }
                }
            }
            for entry in own {
                if dominance.insert(&mut best, entry, |entry| &entry.cost) {
                    (same, self.needed) = (None, lattice.union(self.needed, shape));
                }
            }
            cells.push(same.unwrap_or_else(|| {
                self.entries.extend(&best);
                (self.entries.len() - best.len()) as u32..self.entries.len() as u32
            }));
        }
        self.cells.push(cells);
    }

    fn in_range(&self, range: &Range<u32>) -> &[PricedArray<N>] {
        &self.entries[range.start as usize..range.end as usize]
    }

    pub fn at(&self, shape: Shape, held: u32) -> &[PricedArray<N>] {
        self.cells[held as usize].get(shape as usize).map_or(&[], |range| self.in_range(range))
    }
}

/// The allowance of a layer, with the off-chip traffic of the operands that are not yet `held`.
pub fn layer_allowance<const N: usize>(
    layer: &Layer,
    floor: &Floor<N>,
    held: u32,
    whole: Allowance,
) -> Allowance {
    whole.without(layer_floor(layer, floor, layer.lattice.whole(), held), layer.signature.repeats)
}

/// The least that this part can cost under loops that leave a shape.
pub fn layer_floor<const N: usize>(
    layer: &Layer,
    floor: &Floor<N>,
    shape: Shape,
    held: u32,
) -> [f64; 2] {
    let [energy, cycles] = floor.at(shape);
    let fetched = members(!held & ((1 << layer.operands().len()) - 1));
    [energy + fetched.map(|operand| floor.off_chip(layer, operand, shape)).sum::<f64>(), cycles]
}
