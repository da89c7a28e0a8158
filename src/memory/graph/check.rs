//! Checks a graph's plan: whatever overwrites a storage must start after its every use has ended.

use std::collections::BTreeMap;

use super::order::Order;
use super::overlay::Overlay;
use super::{Analysis, Effects, Graph, Role};
use crate::Result;
use crate::base::error::ensure;
use crate::memory::StoredPlan;
use crate::memory::check::{Verdict, misplaced};
use crate::memory::plan::Options;

struct Check<'a> {
    graph: &'a Graph,
    analysis: &'a Analysis,
    offsets: &'a [u64],
    names: Vec<String>,
}

impl Graph {
    /// Checks offsets from any source: one for each tensor, then one for each workspace, as in a
    /// plan's placements. Those of tensors that the host owns are not read. The kernels run in their
    /// listed order.
    pub fn check(&self, offsets: &[u64], options: &Options) -> Result<Verdict> {
        ensure!(self.banks.is_empty(), "offsets do not say their banks; check the whole plan");
        self.check_whole(&Analysis::new(self)?, offsets, &|_| *options)
    }

    /// Checks a plan's JSON, or a table with the columns `id` and `offset`. That has `device` too
    /// for banks, and `kernel` and `step` for another order.
    pub fn check_plan(&self, text: &str, options: &Options) -> Result<Verdict> {
        let plan = StoredPlan::parse(text)?;
        let own = Analysis::new(self)?;
        if let Some(order) = self.order_in(&plan)? {
            // The listed order says which value each reader is meant to get.
            let hazard = self.hazard(&own, &Order::new(self, &own)?);
            let graph =
                self.reordered(&order).and_then(|graph| Ok((Analysis::new(&graph)?, graph)));
            return match (hazard, graph) {
                (Some(hazard), _) => Ok(Verdict::new(Some(hazard), 0)),
                (_, Err(error)) => Ok(Verdict::new(Some(format!("the order: {error}")), 0)),
                (_, Ok((analysis, graph))) => graph.check_stored(analysis, &plan, options),
            };
        }
        self.check_stored(own, &plan, options)
    }

    /// The plan's order, if it has one that is not the listed one.
    pub(crate) fn order_in(&self, plan: &StoredPlan) -> Result<Option<Vec<usize>>> {
        let indices = |names: &Vec<String>| names.iter().map(|name| self.kernel(name)).collect();
        let order: Option<Vec<usize>> = plan.order.as_ref().map(indices).transpose()?;
        Ok(order.filter(|order| !order.iter().copied().eq(0..self.kernels.len())))
    }

    /// The plan's offset for each tensor and workspace, and 0 for the host's.
    pub(crate) fn offsets_in(&self, analysis: &Analysis, plan: &StoredPlan) -> Result<Vec<u64>> {
        let offset = |(index, (name, _)): (usize, (String, u64))| {
            if analysis.storage_of(index).role.is_hosts() { Ok(0) } else { plan.offset(&name) }
        };
        self.placed().enumerate().map(offset).collect()
    }

    fn check_stored(
        &self,
        mut analysis: Analysis,
        plan: &StoredPlan,
        options: &Options,
    ) -> Result<Verdict> {
        let offsets = self.offsets_in(&analysis, plan)?;
        if self.banks.is_empty() {
            return self.check_whole(&analysis, &offsets, &|_| *options);
        }
        let names: Vec<String> = self.placed().map(|(name, _)| name).collect();
        for storage in analysis.storages.iter_mut().filter(|storage| !storage.role.is_hosts()) {
            storage.device = plan.bank(&names[storage.root], &self.banks)?;
        }
        let groups = analysis.groups.iter().flat_map(|members| members.windows(2));
        let pairs = groups.map(|pair| (analysis.storages[pair[0]].root, pair[1]));
        for (placement, storage) in
            analysis.homes.iter().map(|home| home.0).enumerate().chain(pairs)
        {
            let (name, storage) = (&names[placement], &analysis.storages[storage]);
            if !storage.role.is_hosts() && plan.bank(name, &self.banks)? != storage.device {
                return Ok(Verdict::new(
                    Some(format!("{name:?} is not in the bank of {:?}", names[storage.root])),
                    0,
                ));
            }
        }
        self.check_whole(&analysis, &offsets, &|bank| Options {
            capacity: self.banks[bank].capacity_bytes,
        })
    }

    fn check_whole(
        &self,
        analysis: &Analysis,
        offsets: &[u64],
        limit: &dyn Fn(usize) -> Options,
    ) -> Result<Verdict> {
        let (violation, heights) =
            self.check_storages(analysis, offsets, limit, &|_| Effects::ALL)?;
        let hazard = self.hazard(analysis, &Order::new(self, analysis)?);
        Ok(Verdict::new(hazard.or(violation), heights.into_iter().fold(0, u64::saturating_add)))
    }

    /// The first rule that the storages in the arenas break, and the height of each arena.
    pub(crate) fn check_storages(
        &self,
        analysis: &Analysis,
        offsets: &[u64],
        limit: &dyn Fn(usize) -> Options,
        effects: &dyn Fn(usize) -> Effects,
    ) -> Result<(Option<String>, Vec<u64>)> {
        let (given, count) = (offsets.len(), analysis.homes.len());
        ensure!(given == count, "there are {given} offsets for {count} tensors and workspaces");
        let order = Order::new(self, analysis)?;
        let check = Check {
            graph: self,
            analysis,
            offsets,
            names: self.placed().map(|(name, _)| name).collect(),
        };
        let mut heights = vec![0; analysis.devices.len().max(self.banks.len())];
        let mut violation = None;
        for storage in analysis.storages.iter().filter(|storage| !storage.role.is_hosts()) {
            let (offset, bytes) =
                (offsets[storage.root], storage.bytes.next_multiple_of(self.alignment));
            heights[storage.device] = offset.saturating_add(bytes).max(heights[storage.device]);
            violation = violation.or_else(|| {
                misplaced(
                    &check.names[storage.root],
                    offset,
                    bytes,
                    storage.alignment,
                    &limit(storage.device),
                )
            });
        }
        let overlaps = || {
            if !self.inputs_in_arena
                && self.kernels.iter().all(|kernel| kernel.may_share.is_empty())
            {
                return check.reuse(&order);
            }
            let overlay =
                Overlay { graph: self, analysis, offsets, placed: self.placed().collect() };
            overlay.check(&order, effects).err()
        };
        Ok((
            violation.or_else(|| check.views()).or_else(|| check.groups()).or_else(overlaps),
            heights,
        ))
    }
}

impl Check<'_> {
    fn expect(
        &self,
        placement: usize,
        anchor: usize,
        distance: u64,
        relation: &str,
    ) -> Option<String> {
        let (offset, expected) =
            (self.offsets[placement], self.offsets[anchor].saturating_add(distance));
        let (name, anchor) = (&self.names[placement], &self.names[anchor]);
        (offset != expected).then(|| {
            format!("{name:?} is at {offset}, but {relation} {anchor:?} puts it at {expected}")
        })
    }

    fn views(&self) -> Option<String> {
        let planned = |&(index, _): &(usize, _)| !self.analysis.storage_of(index).role.is_hosts();
        let mut tensors = self.graph.tensors.iter().enumerate().filter(planned);
        tensors.find_map(|(index, tensor)| {
            self.expect(index, tensor.base?, tensor.base_offset, "its base")
        })
    }

    fn groups(&self) -> Option<String> {
        let root = |storage: usize| self.analysis.storages[storage].root;
        self.analysis.groups.iter().find_map(|members| {
            let mut starts = members.iter().zip(self.analysis.member_offsets(self.graph, members));
            starts.find_map(|(&member, start)| {
                self.expect(root(member), root(members[0]), start, "its group with")
            })
        })
    }

    /// Paints the storages over each other in launch order. The order between kernels is transitive,
    /// so each need only be compared with those whose bytes it takes over directly.
    fn reuse(&self, order: &Order) -> Option<String> {
        let storages = self
            .analysis
            .storages
            .iter()
            .filter(|storage| !storage.role.is_hosts() && storage.bytes > 0);
        let mut storages: Vec<_> =
            storages.map(|storage| (storage, order.last_users(&storage.users))).collect();
        storages
            .sort_by_key(|(storage, _)| (storage.role != Role::Lifelong, storage.users.first()));
        let mut painted: BTreeMap<(usize, u64), (u64, usize)> = BTreeMap::new();
        for (rank, (storage, _)) in storages.iter().enumerate() {
            let (device, from) = (storage.device, self.offsets[storage.root]);
            let to = from + storage.bytes;
            while let Some((&(_, start), &(end, earlier))) = painted
                .range((device, 0)..(device, to))
                .next_back()
                .filter(|(_, (end, _))| *end > from)
            {
                let (old, last_users) = &storages[earlier];
                let free = old.role == Role::Intermediate
                    && last_users.iter().all(|&user| order.ends_before(user, storage.users[0]));
                if !free {
                    let (old, new) = (&self.names[old.root], &self.names[storage.root]);
                    return Some(format!(
                        "{old:?} and {new:?} share byte {}, and may be in use at once",
                        from.max(start)
                    ));
                }
                painted.remove(&(device, start));
                if start < from {
                    painted.insert((device, start), (from, earlier));
                }
                if end > to {
                    painted.insert((device, to), (end, earlier));
                }
            }
            painted.insert((device, from), (to, rank));
        }
        None
    }
}
