//! From a graph's storages to items for the packer, one arena for each device.

use std::ops::Range;

use super::analysis::Storage;
use super::order::Order;
use super::{Analysis, Graph, Role};
use crate::base::watch::Watch;
use crate::memory::pack::{Item, Piece, Shapes};
use crate::memory::plan::{Layout, Options, Placement, Plan};
use crate::{Control, Error, Result};

impl Graph {
    /// Finds an offset for every tensor and workspace that the host does not own.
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
        let watch = Watch::start(control)?;
        let order = Order::new(self, analysis)?;
        let streams = if order.streams.len() > 1 { order.streams.len() } else { 0 };
        let mut problems = vec![Shapes::with_streams(streams); analysis.devices.len()];
        let mut layout = Layout::new(analysis.devices.clone());
        let mut homes = vec![None; analysis.storages.len()];

        for (index, storage) in analysis.storages.iter().enumerate() {
            if storage.role.is_hosts() || homes[index].is_some() {
                continue;
            }
            let members =
                storage.group.map_or(std::slice::from_ref(&index), |group| &analysis.groups[group]);
            let starts = analysis.member_offsets(self, members);
            let members = members.iter().zip(starts).map(|(&member, start)| {
                let storage = &analysis.storages[member];
                (
                    member,
                    storage,
                    start as i64..(start + storage.bytes.next_multiple_of(self.alignment)) as i64,
                )
            });
            let shapes = &mut problems[storage.device];
            shapes.add_item(Item {
                size: members.clone().map(|(.., bytes)| bytes.end).max().unwrap_or(0),
                alignment: members
                    .clone()
                    .map(|(_, storage, _)| storage.alignment as i64)
                    .max()
                    .unwrap_or(1),
                fixed: None,
                hint: None,
            });
            for (member, storage, bytes) in members {
                homes[member] = Some((storage.device, shapes.items.len() - 1, bytes.start as u64));
                if !bytes.is_empty() {
                    let (piece, free_from) = self.piece(storage, bytes, &order);
                    shapes.add_piece(piece, &free_from);
                    layout.piece_names[storage.device].push(storage.root);
                }
            }
        }
        for ((name, bytes), &(storage, start)) in self.placed().zip(&analysis.homes) {
            let home = homes[storage].map(|(arena, item, member)| (arena, item, member + start));
            layout
                .add(Placement::new(name, self.lifetime(&analysis.storages[storage]), bytes), home);
        }
        Ok(layout.solve(&problems, options, &watch))
    }

    /// The name and size of each tensor, and then of each workspace.
    pub(super) fn placed(&self) -> impl Iterator<Item = (String, u64)> {
        let workspaces = self.kernels.iter().flat_map(|kernel| {
            let sizes = kernel.workspaces.iter().enumerate();
            sizes.map(|(index, &bytes)| (format!("{}/workspace{index}", kernel.name), bytes))
        });
        self.tensors.iter().map(|tensor| (tensor.name.clone(), tensor.bytes)).chain(workspaces)
    }

    /// In launch order, with a time for each kernel.
    pub(super) fn lifetime(&self, storage: &Storage) -> Range<i64> {
        let end = self.kernels.len().max(1) as i64;
        match (storage.role, storage.users.first(), storage.users.last()) {
            (Role::Intermediate, Some(&first), Some(&last)) => first as i64..last as i64 + 1,
            (Role::Output, Some(&first), _) => first as i64..end,
            _ => 0..end,
        }
    }

    /// A storage's piece, and the time from which each stream's kernels all start after its last use.
    fn piece(&self, storage: &Storage, bytes: Range<i64>, order: &Order) -> (Piece, Vec<i64>) {
        let mut piece = Piece::new(self.lifetime(storage), bytes);
        if order.streams.len() < 2 {
            return (piece, Vec::new());
        }
        piece.stream = order.stream_of[piece.lower as usize];
        let last_users = order.last_users(&storage.users);
        let too_early =
            |&kernel: &usize| !last_users.iter().all(|&user| order.ends_before(user, kernel));
        let free_from: Vec<i64> = (order.streams.iter())
            .map(|kernels| {
                kernels[..kernels.partition_point(too_early)]
                    .last()
                    .map_or(0, |&kernel| kernel as i64 + 1)
            })
            .collect();
        piece.horizon = free_from.iter().copied().fold(piece.upper, i64::max);
        (piece, free_from)
    }
}
