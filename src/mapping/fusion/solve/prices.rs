//! What a search minimises, and what each value that moves adds to it.

use super::front::Usage;
use super::layer::{Access, Layer};
use crate::mapping::fusion::machine::{Accesses, Machine, PORTS};

/// The array, then the ports of the buffer, then those of the outermost level.
pub const RESOURCES: usize = 1 + 2 * PORTS;

/// The index of a level's first port among the resources.
pub fn first_port(machine: &Machine, level: usize) -> usize {
    if level == machine.off_chip() { 1 + PORTS } else { 1 }
}

/// An objective, in terms of a weighted energy and the cycles.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    /// The weights of a picojoule, and of an access of the outermost level, in that energy.
    pub per_picojoule: f64,
    pub per_access: f64,
    /// What each cycle adds to it, leakage included.
    pub per_cycle: f64,
    /// Whether the sum is multiplied by the cycles.
    pub is_product: bool,
}

impl Goal {
    #[inline]
    pub fn value(&self, energy: f64, cycles: f64) -> f64 {
        (energy + self.per_cycle * cycles) * if self.is_product { cycles } else { 1.0 }
    }

    pub fn counts_time(&self) -> bool {
        self.is_product || self.per_cycle > 0.0
    }
}

/// A cost that is linear in the values moved.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tariff<const N: usize> {
    pub per_value: Usage<N>,
    /// Negative: what an output saves because its first updates need no read.
    pub once: Usage<N>,
}

impl<const N: usize> Tariff<N> {
    #[inline]
    pub fn of(&self, values: f64) -> Usage<N> {
        self.per_value * values + self.once
    }
}

/// What moving one operand of one layer costs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prices<const N: usize> {
    /// Between the outermost level and the buffer.
    pub fetch: Tariff<N>,
    /// Between the array and the outermost level (0) or the buffer (1).
    pub serve: [Tariff<N>; 2],
}

/// The resources that a pass keeps time for; leaving one out can only shorten the time.
#[derive(Clone, Copy)]
pub struct Pricing<'a, const N: usize> {
    pub machine: &'a Machine,
    pub goal: Goal,
    pub resources: [usize; N],
}

impl<const N: usize> Pricing<'_, N> {
    /// The cost of accesses to the buffer or the outermost level, counted in values.
    fn charge(&self, level: usize, access: &Access, values: Accesses) -> Usage<N> {
        let storage = &self.machine.levels[level];
        let mut energy = storage.energy(access.role, values) * self.goal.per_picojoule;
        if level == self.machine.off_chip() {
            energy += (values.reads + values.fills + values.updates) * self.goal.per_access;
        }
        let mut cycles = [0.0; RESOURCES];
        cycles[first_port(self.machine, level)..][..PORTS]
            .copy_from_slice(&storage.cycles(access.design_tensor, values));
        Usage { energy, cycles: self.resources.map(|each| cycles[each]) }
            * storage.words_per_value(access.bits) as f64
    }

    pub fn prices(&self, layer: &Layer, operand: usize) -> Prices<N> {
        let access = &layer.operands()[operand];
        let (buffer, off_chip) = (self.machine.above_array(), self.machine.off_chip());
        let tariff = |cost: &dyn Fn(f64, f64) -> Usage<N>| Tariff {
            per_value: cost(1.0, 0.0),
            once: cost(0.0, layer.size(operand)),
        };
        let serve = |level, values, fresh| {
            self.charge(level, access, Accesses::serving(access.role, values, fresh))
        };
        Prices {
            fetch: tariff(&|values, fresh| {
                serve(off_chip, values, fresh)
                    + self.charge(buffer, access, Accesses::fetching(access.role, values, fresh))
            }),
            serve: [off_chip, buffer].map(|at| tariff(&|values, fresh| serve(at, values, fresh))),
        }
    }

    /// The cost of keeping the array busy.
    pub fn array(&self, energy: f64, cycles: f64) -> Usage<N> {
        Usage { energy, cycles: self.resources.map(|each| if each == 0 { cycles } else { 0.0 }) }
    }
}
