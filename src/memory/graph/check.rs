//! Checks a graph's plan: whatever overwrites a storage must start after its every use has ended.

use std::collections::BTreeMap;

use super::order::Order;
use super::{Analysis, Graph, Role};
use crate::Result;
use crate::base::error::ensure;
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
    /// plan's placements. Those of tensors that the host owns are not read.
    pub fn check(&self, offsets: &[u64], options: &Options) -> Result<Verdict> {
        let analysis = Analysis::new(self)?;
        let (given, count) = (offsets.len(), analysis.homes.len());
        ensure!(given == count, "there are {given} offsets for {count} tensors and workspaces");
        let order = Order::new(self, &analysis)?;
        let check = Check {
            graph: self,
            analysis: &analysis,
            offsets,
            names: self.placed().map(|(name, _)| name).collect(),
        };
        let mut heights = vec![0; analysis.devices.len()];
        let mut violation = self.hazard(&analysis, &order);
        for storage in analysis.storages.iter().filter(|storage| !storage.role.is_hosts()) {
            let (offset, bytes) =
                (offsets[storage.root], storage.bytes.next_multiple_of(self.alignment));
            heights[storage.device] = offset.saturating_add(bytes).max(heights[storage.device]);
            violation = violation.or_else(|| {
                misplaced(&check.names[storage.root], offset, bytes, storage.alignment, options)
            });
        }
        let violation = violation
            .or_else(|| check.views())
            .or_else(|| check.groups())
            .or_else(|| check.reuse(&order));
        Ok(Verdict::new(violation, heights.into_iter().fold(0, u64::saturating_add)))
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
