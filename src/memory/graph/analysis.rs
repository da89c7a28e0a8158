//! From tensors to storages: who shares memory with whom, on which device, and which kernels use it.

use super::{Graph, Role};
use crate::base::error::{bail, check_limit, ensure};
use crate::memory::{MAX_DEVICES, Sharing};
use crate::{Error, Result};

/// A tensor without a base, with its views; or a workspace.
#[derive(Debug, Clone)]
pub(crate) struct Storage {
    /// The tensor or workspace that it is named after, as an index into the plan's placements.
    pub root: usize,
    pub bytes: u64,
    pub alignment: u64,
    pub device: usize,
    /// The longest-lived among its tensors' roles.
    pub role: Role,
    /// The kernels that read or write it, ascending. Its reference count starts at their number.
    pub users: Vec<usize>,
    /// Its contiguous group, as an index into [`Analysis::groups`].
    pub group: Option<usize>,
    /// An input in the arena, which is there before the first kernel.
    pub is_preloaded: bool,
    /// Whether some tensor has a base in it.
    has_views: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Analysis {
    /// The graph's own device first.
    pub devices: Vec<String>,
    pub kernel_devices: Vec<usize>,
    pub storages: Vec<Storage>,
    /// The storage of each tensor and then of each workspace, and where in it that starts.
    pub homes: Vec<(usize, u64)>,
    /// The kernel whose result each tensor holds: its writer, or its base's.
    pub sources: Vec<Option<usize>>,
    /// Contiguous groups of storages.
    pub groups: Vec<Vec<usize>>,
}

impl Analysis {
    pub fn new(graph: &Graph) -> Result<Self> {
        let mut analysis = Self {
            devices: vec![graph.device.clone()],
            kernel_devices: Vec::new(),
            storages: Vec::new(),
            homes: Vec::new(),
            sources: Vec::new(),
            groups: Vec::new(),
        };
        for kernel in &graph.kernels {
            let device = analysis.device(kernel.device.as_deref())?.unwrap_or(0);
            analysis.kernel_devices.push(device);
        }
        for (index, tensor) in graph.tensors.iter().enumerate() {
            analysis
                .add_tensor(graph, index)
                .map_err(|error| error.at(format!("tensor {:?}", tensor.name)))?;
        }
        for (index, kernel) in graph.kernels.iter().enumerate() {
            analysis
                .add_kernel(graph, index)
                .map_err(|error| error.at(format!("kernel {:?}", kernel.name)))?;
        }
        for (index, tensors) in graph.groups.iter().enumerate() {
            analysis
                .add_group(graph, tensors)
                .map_err(|error| error.at(format!("contiguous group {index}")))?;
        }
        Ok(analysis)
    }

    pub fn storage_of(&self, placement: usize) -> &Storage {
        &self.storages[self.homes[placement].0]
    }

    /// The kernels that one must wait for, apart from the order of its stream.
    pub fn predecessors<'a>(
        &'a self,
        graph: &'a Graph,
        index: usize,
    ) -> impl Iterator<Item = usize> + 'a {
        let kernel = &graph.kernels[index];
        let bases = kernel.outputs.iter().filter_map(|&output| graph.tensors[output].base);
        let writers =
            kernel.inputs.iter().copied().chain(bases).filter_map(|tensor| self.sources[tensor]);
        writers.chain(kernel.after.iter().copied()).filter(move |&other| other != index)
    }

    /// The ways of sharing that a kernel offers and that the format allows: at the graph's alignment,
    /// between tensors in one arena whose memory is not tied to anything else.
    pub fn ways<'a>(
        &'a self,
        graph: &'a Graph,
        kernel: usize,
    ) -> impl Iterator<Item = Sharing> + 'a {
        graph.kernels[kernel].may_share.iter().copied().filter(|way| {
            let [output, input] = [way.output, way.input].map(|tensor| self.storage_of(tensor));
            let is_free = |storage: &Storage| {
                matches!(storage.role, Role::Intermediate | Role::Output)
                    && storage.bytes > 0
                    && !storage.has_views
                    && storage.group.is_none()
            };
            is_free(output)
                && is_free(input)
                && output.device == input.device
                && way.offset.is_multiple_of(graph.alignment)
        })
    }

    /// Where each member of a group starts inside it.
    pub fn member_offsets(&self, graph: &Graph, members: &[usize]) -> Vec<u64> {
        let mut end = 0u64;
        let start = |&member: &usize| {
            let start = end.next_multiple_of(self.storages[member].alignment);
            end = start + self.storages[member].bytes.next_multiple_of(graph.alignment);
            start
        };
        members.iter().map(start).collect()
    }

    fn device(&mut self, name: Option<&str>) -> Result<Option<usize>> {
        let Some(name) = name else { return Ok(None) };
        if !self.devices.iter().any(|known| known == name) {
            check_limit("devices", self.devices.len() + 1, MAX_DEVICES)?;
            self.devices.push(name.into());
        }
        Ok(self.devices.iter().position(|known| known == name))
    }

    fn add_storage(
        &mut self,
        bytes: u64,
        alignment: u64,
        device: usize,
        role: Role,
        users: Vec<usize>,
    ) {
        let root = self.homes.len();
        self.homes.push((self.storages.len(), 0));
        self.storages.push(Storage {
            root,
            bytes,
            alignment,
            device,
            role,
            users,
            group: None,
            is_preloaded: false,
            has_views: false,
        });
    }

    fn add_tensor(&mut self, graph: &Graph, index: usize) -> Result<()> {
        let (tensor, writer) = (&graph.tensors[index], graph.writers[index]);
        let device = self.device(tensor.device.as_deref())?;
        let Some(base) = tensor.base else {
            let needs_writer = matches!(tensor.role, Role::Intermediate | Role::Output);
            ensure!(
                writer.is_some() || !needs_writer,
                "no kernel writes it; is its role input or weight?"
            );
            let device = device.or(writer.map(|kernel| self.kernel_devices[kernel])).unwrap_or(0);
            self.add_storage(
                tensor.bytes,
                tensor.alignment.max(graph.alignment),
                device,
                tensor.role,
                Vec::new(),
            );
            if let (Some(storage), Role::Input, true) =
                (self.storages.last_mut(), tensor.role, graph.inputs_in_arena)
            {
                (storage.role, storage.is_preloaded) = (Role::Intermediate, true);
            }
            self.sources.push(writer);
            return Ok(());
        };
        let base_name = &graph.tensors[base].name;
        let (home, start) = (self.homes[base].0, self.homes[base].1 + tensor.base_offset);
        let storage = &mut self.storages[home];
        ensure!(
            device.is_none_or(|device| device == storage.device),
            "it is not on the device of its base {base_name:?}"
        );
        ensure!(
            start.is_multiple_of(tensor.alignment),
            "it starts {start} bytes into its memory, which breaks its alignment"
        );
        ensure!(
            writer.is_none() || writer >= self.sources[base],
            "it is written before its base {base_name:?}"
        );
        storage.has_views = true;
        storage.alignment = storage.alignment.max(tensor.alignment);
        storage.role = match (storage.role, tensor.role) {
            (Role::Intermediate, role) | (Role::Output, role @ Role::Lifelong) => role,
            (role, _) => role,
        };
        self.homes.push((home, start));
        self.sources.push(writer.or(self.sources[base]));
        Ok(())
    }

    fn add_kernel(&mut self, graph: &Graph, index: usize) -> Result<()> {
        let kernel = &graph.kernels[index];
        for &input in kernel.inputs.iter().chain(&kernel.shape_inputs) {
            if let Some(writer) = self.sources[input].filter(|&writer| writer >= index) {
                bail!(
                    "it reads {:?} before kernel {:?} has written it; list kernels in the order of their launch",
                    graph.tensors[input].name,
                    graph.kernels[writer].name
                );
            }
        }
        for &tensor in kernel.inputs.iter().chain(&kernel.outputs) {
            let users = &mut self.storages[self.homes[tensor].0].users;
            if users.last() != Some(&index) {
                users.push(index);
            }
        }
        for &bytes in &kernel.workspaces {
            self.add_storage(
                bytes,
                graph.alignment,
                self.kernel_devices[index],
                Role::Intermediate,
                vec![index],
            );
        }
        Ok(())
    }

    fn add_group(&mut self, graph: &Graph, tensors: &[usize]) -> Result<()> {
        let members: Vec<usize> = tensors.iter().map(|&tensor| self.homes[tensor].0).collect();
        let Some(&first) = members.first() else { return Ok(()) };
        // An in-place collective states one group twice: by its inputs and by its outputs.
        let restated = self.storages[first].group.is_some_and(|group| {
            self.groups[group] == members
                && graph.groups.iter().filter(|&other| other == tensors).count() == 1
        });
        for (&tensor, &member) in tensors.iter().zip(&members) {
            let refuse = |cause: &str| {
                Err(Error::invalid(format!("tensor {:?} {cause}", graph.tensors[tensor].name)))
            };
            let storage = &self.storages[member];
            match storage.group {
                _ if storage.role.is_hosts() => {
                    return refuse("is the host's, so it has no place in the arena");
                }
                _ if graph.tensors[tensor].bytes != storage.bytes => {
                    return refuse("is only a part of its base");
                }
                _ if storage.device != self.storages[first].device => {
                    return refuse("is on another device than the first");
                }
                _ if restated => {}
                Some(group) if group == self.groups.len() => {
                    return refuse("is in the group twice, itself or through a view");
                }
                Some(_) => return refuse("is in two contiguous groups, itself or through a view"),
                None => self.storages[member].group = Some(self.groups.len()),
            }
        }
        if !restated {
            self.groups.push(members);
        }
        Ok(())
    }
}
