//! From a graph's blocks to items for the packer, one arena for each device.

use std::ops::Range;

use super::order::Order;
use super::sharing::{Block, Blocks};
use super::{Analysis, Graph, Role, Storage};
use crate::memory::pack::{Item, Piece, Shapes};
use crate::memory::plan::{NameMap, Placement};

impl Graph {
    /// Makes an item of each block.
    pub(super) fn lower(
        &self,
        analysis: &Analysis,
        order: &Order,
        blocks: &Blocks,
    ) -> (Vec<Shapes>, NameMap) {
        let streams = if order.streams.len() > 1 { order.streams.len() } else { 0 };
        let mut problems = vec![Shapes::with_streams(streams); analysis.devices.len()];
        let mut name_map = NameMap::new(analysis.devices.clone());
        let mut homes = vec![None; analysis.storages.len()];

        for block in blocks.members.iter().filter(|block| !block.is_empty()) {
            let storages = block.iter().map(|&(member, _)| &analysis.storages[member]);
            let (device, layers) =
                (analysis.storages[block[0].0].device, self.layers(analysis, block));
            let shapes = &mut problems[device];
            shapes.add_item(Item {
                size: layers.last().map_or(0, |(bytes, _)| bytes.end),
                alignment: storages
                    .clone()
                    .map(|storage| storage.alignment as i64)
                    .fold(1, i64::max),
                fixed: None,
                hint: None,
            });
            let traffic = storages.map(|storage| storage.bytes as f64 * storage.users.len() as f64);
            name_map.traffic[device].push(traffic.sum());
            for (bytes, storage) in layers {
                let Some(storage) = storage else { continue };
                let (piece, free_from) = self.piece(&storage, bytes, order);
                shapes.add_piece(piece, &free_from);
                name_map.piece_names[device].push(storage.root);
            }
            for &(member, start) in block {
                homes[member] = Some((device, shapes.items.len() - 1, start));
            }
        }
        for ((name, bytes), &(storage, start)) in self.placed().zip(&analysis.homes) {
            let home = homes[storage].map(|(arena, item, member)| (arena, item, member + start));
            name_map
                .add(Placement::new(name, self.lifetime(&analysis.storages[storage]), bytes), home);
        }
        (problems, name_map)
    }

    /// Cuts a block at its members' ends. All that lies in one layer in turn counts as one storage.
    fn layers(&self, analysis: &Analysis, block: &Block) -> Vec<(Range<i64>, Option<Storage>)> {
        let ends = |&(member, start): &(usize, u64)| {
            [start, start + analysis.storages[member].bytes.next_multiple_of(self.alignment)]
                .map(|end| end as i64)
        };
        let mut cuts: Vec<i64> = block.iter().flat_map(ends).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let mut layers: Vec<(_, Option<Storage>)> =
            cuts.windows(2).map(|ends| (ends[0]..ends[1], None)).collect();
        for member in block {
            let [from, to] = ends(member).map(|end| cuts.partition_point(|&cut| cut < end));
            let storage = &analysis.storages[member.0];
            for (_, layer) in &mut layers[from..to] {
                let Some(joint) = layer else {
                    *layer = Some(storage.clone());
                    continue;
                };
                joint.users.extend(&storage.users);
                joint.is_preloaded |= storage.is_preloaded;
                if storage.role == Role::Output {
                    joint.role = Role::Output;
                }
            }
        }
        layers
            .iter_mut()
            .flat_map(|(_, layer)| layer)
            .for_each(|joint| joint.users.sort_unstable());
        layers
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
            (Role::Intermediate, _, last) if storage.is_preloaded => {
                0..last.map_or(1, |&last| last as i64 + 1)
            }
            _ if storage.is_preloaded => 0..end,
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
        let free_from = order.free_from(too_early);
        piece.horizon = free_from.iter().copied().fold(piece.upper, i64::max);
        (piece, free_from)
    }
}
