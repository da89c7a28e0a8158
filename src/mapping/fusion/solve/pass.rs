//! One pass of the search: the arrays of all layers, then ever longer blocks.

use super::Search;
use super::array::{Array, Beam};
use super::floor::{Allowance, Floor};
use super::front::{Dominance, Label, Usage};
use super::lattice::Shape;
use super::prices::Pricing;
use super::schedule::{Schedule, Scope};
use super::solver::Solver;
use super::span::Structure;
use super::states::{Grain, Setting};
use super::table::ArrayTable;
use super::trace::trace;
use crate::base::monitor::Stop;
use crate::mapping::fusion::cascade::Role;

/// Blocks of up to so many einsums are tried first, and then of twice as many, and so on.
const FIRST_LONGEST: usize = 2;
const QUICK_LONGEST: usize = 8;
/// The steps of the arrays of all layers, and the least and most for one; each takes about 60 bytes.
const ALL_STEPS: usize = 8_000_000;
const LAYER_STEPS: (usize, usize) = (100_000, 1_200_000);

/// How hard a pass tries.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// Above 0, the pass proves nothing, and tries only short blocks.
    pub tolerance: f64,
    /// Words of the buffer that count as one.
    pub grain: u64,
    /// Whether shared loops take each variable's primes in one order only.
    pub is_rough: bool,
}

impl Search<'_> {
    /// Maps the array again for each layer that a wider beam can help. `None` once a limit is reached.
    pub(super) fn widen(&mut self, arrays: &mut Vec<Array>, width: usize) -> Option<()> {
        let (layers, machine, goal) = (&self.structure.layers, self.machine, self.goal);
        let max_steps = (ALL_STEPS / layers.len()).clamp(LAYER_STEPS.0, LAYER_STEPS.1);
        let beam = Beam { width, cycle_price: self.cycle_price(), max_steps };
        let can_gain = |index: usize| arrays.get(index).is_none_or(Array::can_widen);
        let wider = self.for_each_layer(|index, stop| {
            let made =
                can_gain(index).then(|| Array::new(&layers[index], machine, goal, beam, stop));
            (!stop.is_due()).then_some(made.flatten())
        })?;
        self.evaluations += wider.iter().flatten().map(|it| it.partials.len() as u64).sum::<u64>();
        let mut known = std::mem::take(arrays).into_iter();
        for wider in wider {
            let widest = known.next().map(|mut array| {
                array.is_widest = true;
                array
            });
            arrays.push(wider.or(widest)?);
        }
        Some(())
    }

    /// Keeps time for `resources` alone. `None` once a limit is reached.
    pub(super) fn pass<const N: usize>(
        &mut self,
        arrays: &[Array],
        effort: Effort,
        resources: [usize; N],
    ) -> Option<()> {
        let (structure, machine, goal) = (self.structure, self.machine, self.goal);
        let pricing = Pricing { machine, goal, resources };
        let floors = self.for_each_layer(|index, stop| {
            Floor::new(&structure.layers[index], &arrays[index], &pricing, stop)
        })?;
        let is_narrowed = arrays.iter().any(|array| array.is_narrowed);

        let proved = cascade_floor(structure, &floors, &pricing, |floor, _| floor.proved);
        self.raise_bounds(proved.bound(0.0, 0.0, 0.0));
        let mut whole = cascade_floor(structure, &floors, &pricing, Floor::at);
        whole.ceiling = self.ceiling();
        let proves = !is_narrowed
            && effort.tolerance == 0.0
            && (whole.ceiling.is_finite() || !goal.is_product);
        let dominance =
            Dominance { cycle_price: cycle_prices(&whole, proves), tolerance: effort.tolerance };
        let tables = self.for_each_layer(|index, stop| {
            let parts = (&structure.layers[index], &arrays[index], &floors[index]);
            ArrayTable::new(parts, &pricing, dominance, whole, stop)
        })?;
        let grain = if proves { Grain::Down(effort.grain) } else { Grain::Up(effort.grain) };
        let setting =
            Setting { structure, machine, floors, tables, grain, is_rough: effort.is_rough };
        let mut solver = Solver::new(&setting, (whole, dominance), (self.monitor, self.progress()));
        let outcome = self.lengthen(&mut solver, arrays, proves, effort);
        self.evaluations = solver.progress.evaluations;
        outcome
    }

    /// Solves the cascade unfused, and then with ever longer blocks.
    fn lengthen<const N: usize>(
        &mut self,
        solver: &mut Solver<N>,
        arrays: &[Array],
        proves: bool,
        effort: Effort,
    ) -> Option<()> {
        let mut longest = if self.unfused.is_proved() { FIRST_LONGEST } else { 0 };
        while longest == 0 || !self.fused.is_proved() {
            solver.whole.ceiling =
                if longest == 0 { self.unfused.value() } else { self.fused.value() };
            let schedule = Schedule::solve(solver, Scope { longest, is_curve: false })?;
            let value = |label: &Label<1>| self.goal.value(label.cost.energy, label.cost.cycles[0]);
            let best =
                schedule.front().iter().copied().min_by(|a, b| value(a).total_cmp(&value(b)));
            let least = best.as_ref().map_or(f64::INFINITY, value).min(solver.whole.ceiling);
            if let Some(label) = best {
                self.offer(trace(solver, arrays, &schedule, label)?, longest == 0);
            }
            if proves && longest == 0 {
                self.unfused.bound = self.unfused.bound.max(least);
            }
            if proves
                && (longest > 0 || !self.can_fuse())
                && !schedule.has_longer
                && !schedule.is_cut
            {
                self.fused.bound = self.fused.bound.max(least);
            }
            solver.progress =
                crate::Progress { evaluations: solver.progress.evaluations, ..self.progress() };
            if longest > 0
                && (!schedule.has_longer || effort.tolerance > 0.0 && longest >= QUICK_LONGEST)
            {
                break;
            }
            longest = FIRST_LONGEST.max(2 * longest);
        }
        Some(())
    }

    /// The fronts of off-chip words against the buffer's words: unfused, and fused with the longest
    /// blocks that there was time for. Says whether there are no longer ones.
    pub(super) fn curves(&mut self) -> Option<([Vec<Label<1>>; 2], bool)> {
        let (structure, machine, goal) = (self.structure, self.machine, self.goal);
        let pricing = Pricing::<0> { machine, goal, resources: [] };
        let (mut arrays, stop) = (Vec::new(), &self.monitor.stop);
        self.widen(&mut arrays, usize::MAX)?;
        let dominance = Dominance { cycle_price: (0.0, 0.0), tolerance: 0.0 };
        let whole = Allowance {
            goal,
            ceiling: f64::INFINITY,
            rest: [0.0; 2],
            least_cycles: 0.0,
            repeats: 1.0,
        };
        let (mut floors, mut tables) = (Vec::new(), Vec::new());
        for (layer, array) in structure.layers.iter().zip(&arrays) {
            let floor = Floor::new(layer, array, &pricing, stop)?;
            tables.push(ArrayTable::new((layer, array, &floor), &pricing, dominance, whole, stop)?);
            floors.push(floor);
        }
        let setting =
            Setting { structure, machine, floors, tables, grain: Grain::Up(1), is_rough: false };
        let mut solver = Solver::new(&setting, (whole, dominance), (self.monitor, self.progress()));
        let mut solve = |longest| Schedule::solve(&mut solver, Scope { longest, is_curve: true });
        let unfused = solve(0)?.front().to_vec();
        let (mut fused, mut is_whole, mut longest) = (unfused.clone(), false, 1);
        while let Some(schedule) = solve(longest) {
            (fused, longest) = (schedule.front().to_vec(), 2 * longest);
            if !schedule.has_longer {
                is_whole = !schedule.is_cut;
                break;
            }
        }
        Some(([unfused, fused], is_whole))
    }

    /// Does something for each layer, across the threads.
    fn for_each_layer<T: Send>(
        &self,
        work: impl Fn(usize, &Stop) -> Option<T> + Sync,
    ) -> Option<Vec<T>> {
        let mut results: Vec<_> =
            (0..self.structure.layers.len()).map(|index| (index, None)).collect();
        let each = |result: &mut (usize, Option<T>), stop: &Stop| result.1 = work(result.0, stop);
        if self.has_array() {
            self.monitor.run(&mut results, each, || self.progress());
        } else {
            // With no array the work is less than that of starting a thread.
            results.iter_mut().for_each(|result| each(result, &self.monitor.stop));
        }
        results.into_iter().map(|result| result.1).collect()
    }
}

/// The allowance of a whole cascade: each einsum at its best on chip, and each tensor that comes from
/// outside, or must go there, crossing once.
fn cascade_floor<const N: usize>(
    structure: &Structure,
    floors: &[Floor<N>],
    pricing: &Pricing<N>,
    on_chip: fn(&Floor<N>, Shape) -> [f64; 2],
) -> Allowance {
    let (goal, start_cycles) = (pricing.goal, pricing.machine.start_cycles);
    let (cascade, mut rest, mut ports) = (structure.cascade, [0.0; 2], Usage::<N>::default());
    for (index, einsum) in cascade.einsums.iter().enumerate() {
        let (layer, floor) = (structure.layer(index), &floors[structure.members[index].layer]);
        let (whole, repeats) = (layer.lattice.whole(), einsum.repeats as f64);
        rest = std::array::from_fn(|each| rest[each] + repeats * on_chip(floor, whole)[each]);
        for (at, operand) in einsum.operands.iter().enumerate() {
            let tensor = &cascade.tensors[operand.tensor];
            let crosses = operand.role != Role::Output || tensor.is_needed_after(usize::MAX);
            if tensor.users[0] == index && crosses && layer.operands()[at].is_plain() {
                rest[0] += repeats * floor.off_chip(layer, at, whole);
                ports = ports + floor.prices[at].serve[0].of(layer.size(at)) * repeats;
            }
        }
    }
    let least_cycles = if N == 0 { 0.0 } else { ports.longest().max(rest[1]) + start_cycles };
    Allowance { goal, ceiling: f64::INFINITY, rest, least_cycles, repeats: 1.0 }
}

/// The range of prices of a cycle at which the best mapping is the cheapest.
///
/// The least product also has the least `energy + price × cycles` at the price energy ÷ cycles of
/// its own. Both are above their floors, and their product is under the ceiling.
fn cycle_prices(whole: &Allowance, must_prove: bool) -> (f64, f64) {
    let (goal, cycles) = (whole.goal, whole.least_cycles);
    let energy = whole.rest[0] + goal.per_cycle * cycles;
    let (least, most) = match (goal.is_product && energy.is_finite(), must_prove) {
        (false, _) => (0.0, 0.0),
        (true, false) => (energy / cycles, energy / cycles),
        (true, true) => (
            energy * energy / whole.ceiling.max(f64::MIN_POSITIVE),
            whole.ceiling / (cycles * cycles),
        ),
    };
    (goal.per_cycle + least, goal.per_cycle + most)
}
