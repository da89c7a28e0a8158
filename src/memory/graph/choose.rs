//! Planning a graph that leaves choices: which memory is shared, and in which order kernels run.
//!
//! A few combinations are packed, those with the lowest peak first, since a block of shared memory
//! is rigid and may pack worse than its members would alone.

use super::liveness::Liveness;
use super::order::Order;
use super::sharing::Blocks;
use super::{Analysis, Graph};
use crate::base::error::ensure;
use crate::base::monitor::Monitor;
use crate::graph::Share::{self, InPlace, Part, View};
use crate::memory::pack::{Shapes, lower_bound};
use crate::memory::plan::{NameMap, Options, Plan, Saving, Shared};
use crate::{Control, Error, Result};

const KINDS: [Share; 3] = [View, InPlace, Part];
const CAUSES: [&str; 4] = ["reuse", "views", "in_place", "concatenation"];
/// Evaluations that each combination gets before the most promising one gets the rest.
const FIRST_LOOK: u64 = 40_000;

struct Combination {
    /// How many of [`KINDS`] it takes.
    kinds: usize,
    is_reordered: bool,
    problems: Vec<Shapes>,
    name_map: NameMap,
    shared: Vec<Shared>,
    /// No packing of it is smaller.
    bound: u64,
    peak: u64,
}

impl Graph {
    /// Finds an offset for every tensor and workspace that the host does not own. Where the graph
    /// allows it, it also chooses which tensors share their memory, and the order of the kernels.
    ///
    /// A graph in which an in-place write destroys a value that is still needed is refused.
    pub fn plan(&self, options: &Options, control: &Control) -> Result<Plan> {
        let analysis = Analysis::new(self)?;
        self.refuse_hazards(&analysis)?;
        self.plan_storages(&analysis, options, control)
    }

    pub(crate) fn refuse_hazards(&self, analysis: &Analysis) -> Result<()> {
        let hazard = self.hazard(analysis, &Order::new(self, analysis)?);
        hazard.map_or(Ok(()), |hazard| Err(Error::invalid(hazard)))
    }

    /// Plans the storages to which `analysis` gives a role in the arena.
    pub(crate) fn plan_storages(
        &self,
        analysis: &Analysis,
        options: &Options,
        control: &Control,
    ) -> Result<Plan> {
        let monitor = Monitor::start(control)?;
        let (order, count) = (Order::new(self, analysis)?, self.kernels.len());
        let may_share = (0..count).any(|kernel| analysis.ways(self, kernel).next().is_some());
        if !may_share && !self.may_reorder {
            let (problems, name_map) =
                self.lower(analysis, &order, &Blocks::new(self, analysis, &order, &[]));
            return name_map.solve(&problems, &self.banks, options, &monitor);
        }
        ensure!(
            !self.may_reorder || (order.streams.len() <= 1 && analysis.devices.len() == 1),
            "only kernels on one stream of the graph's own device can be reordered"
        );
        let (mut bounds, mut better) = (Vec::new(), None);
        for device in 0..analysis.devices.len() {
            bounds.push(match Liveness::new(self, analysis, device) {
                Some(model) if self.may_reorder => {
                    let found = self.search_orders(analysis, &model, &monitor.stop);
                    better = found.order;
                    found.bound
                }
                Some(model) if order.streams.len() > 1 => {
                    model.peak().max(model.peak_on_streams(analysis, &order))
                }
                model => model.map_or(0, |model| model.peak()),
            });
        }
        let mut combinations = self.combinations(analysis, false)?;
        let mut savings = vec![Saving::new("unshared", self.unshared_bytes(analysis))];
        savings.extend(combinations.iter().map(|each| Saving::new(CAUSES[each.kinds], each.peak)));
        if let Some(order) = &better {
            let graph = self.reordered(order)?;
            combinations.extend(graph.combinations(&Analysis::new(&graph)?, true)?);
        }
        combinations.sort_by_key(|each| (each.peak, each.is_reordered, each.kinds));

        let (mut plan, index) = match self.banks.is_empty() {
            true => race(&mut combinations, &bounds, options, &monitor)?,
            false => (self.in_banks(&combinations, &bounds, options, &monitor)?, 0),
        };
        let chosen = combinations.swap_remove(index);
        savings.truncate(chosen.kinds + 2);
        let order = better.filter(|_| chosen.is_reordered);
        if let Some(order) = &order {
            savings.push(Saving::new("order", chosen.peak));
            plan.renumber(&self.placements_in(order));
        }
        let order = order.unwrap_or_else(|| (0..count).collect());
        plan.order = self
            .may_reorder
            .then(|| order.iter().map(|&at| self.kernels[at].name.clone()).collect());
        Ok(Plan { shared: chosen.shared, savings, ..plan })
    }

    /// One for each number of [`KINDS`].
    fn combinations(&self, analysis: &Analysis, is_reordered: bool) -> Result<Vec<Combination>> {
        let order = Order::new(self, analysis)?;
        let combination = |kinds: usize| {
            let blocks = Blocks::new(self, analysis, &order, &KINDS[..kinds]);
            let (problems, name_map) = self.lower(analysis, &order, &blocks);
            let name = |tensor: usize| self.tensors[tensor].name.clone();
            let shared = blocks.taken.iter().map(|(kernel, way)| Shared {
                kernel: self.kernels[*kernel].name.clone(),
                output: name(way.output),
                input: name(way.input),
                kind: way.kind,
            });
            let peak = problems.iter().map(|shapes| lower_bound(shapes) as u64).sum();
            Combination {
                kinds,
                is_reordered,
                problems,
                name_map,
                shared: shared.collect(),
                bound: peak,
                peak,
            }
        };
        Ok((0..=KINDS.len()).map(combination).collect())
    }

    fn unshared_bytes(&self, analysis: &Analysis) -> u64 {
        let ours = analysis.storages.iter().filter(|storage| !storage.role.is_hosts());
        ours.map(|storage| storage.bytes.next_multiple_of(self.alignment)).sum()
    }

    /// Spreads the combination with the lowest peak over the banks. Another might spread better.
    fn in_banks(
        &self,
        combinations: &[Combination],
        bounds: &[u64],
        options: &Options,
        monitor: &Monitor,
    ) -> Result<Plan> {
        let Combination { name_map, problems, .. } = &combinations[0];
        let mut plan = name_map.clone().solve(problems, &self.banks, options, monitor)?;
        plan.allow_for_choices(&self.banks, bounds.iter().sum());
        Ok(plan)
    }
}

/// The best plan, and its combination. `bounds` holds for each device whatever is chosen.
fn race(
    combinations: &mut [Combination],
    bounds: &[u64],
    options: &Options,
    monitor: &Monitor,
) -> Result<(Plan, usize)> {
    let (mut best, mut spent): (Option<(Plan, usize)>, u64) = (None, 0);
    let is_settled = |plan: &Plan| options.capacity.is_some() && plan.status.has_answer();
    for turn in 0..=combinations.len() {
        let most_promising =
            || (0..combinations.len()).min_by_key(|&index| combinations[index].bound);
        let is_last = turn == combinations.len();
        let index = if is_last { most_promising().unwrap_or(0) } else { turn };
        let combination = &mut combinations[index];
        if best
            .as_ref()
            .is_some_and(|(plan, _)| is_settled(plan) || plan.arena_bytes <= combination.bound)
        {
            continue;
        }
        let pieces: usize = combination.problems.iter().map(|shapes| shapes.pieces.len()).sum();
        let allowed = (!is_last).then_some(FIRST_LOOK + 4 * pieces as u64);
        let mut plan = crate::memory::within(monitor, &mut spent, allowed, |monitor| {
            let plan =
                combination.name_map.clone().solve(&combination.problems, &[], options, monitor)?;
            Ok((plan.evaluations, plan))
        })?;
        combination.bound = combination.bound.max(plan.lower_bound_bytes);
        plan.set_bounds(bounds);
        let rank = |plan: &Plan| (!plan.status.has_answer(), plan.arena_bytes);
        if best.as_ref().is_none_or(|(best, _)| rank(&plan) < rank(best)) {
            best = Some((plan, index));
        }
    }
    let (plan, index) = best.expect("the first combination is always packed");
    Ok((Plan { evaluations: spent, ..plan }, index))
}
