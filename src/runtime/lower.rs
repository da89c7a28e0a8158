//! Rewrites a program's graph into the one that runs: with copies between devices, with the orders
//! that in-place writes need, and with no memory for skipped kernels.

use std::collections::HashMap;

use super::call::View;
use super::program::{Kernel, Program};
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::memory::{self, Analysis, Effects, Graph, Role, Tensor};

/// What a kernel of the rewritten graph does.
pub(super) enum Action {
    Host(Kernel),
    /// Copies its one input to its one output, both of which stand for this tensor of the user's.
    Copy(usize),
}

impl Action {
    pub fn is_launched(&self) -> bool {
        !matches!(self, Self::Host(Kernel { launch: None, .. }))
    }
}

pub(super) struct Lowered {
    /// The user's tensors keep their indices.
    pub graph: Graph,
    /// For each kernel, the user's kernel that it serves.
    pub origins: Vec<usize>,
    pub actions: Vec<Action>,
    pub declared: Vec<View>,
}

/// The last kernel to write a storage, and those that have read it since.
#[derive(Clone, Default)]
struct Accesses {
    writer: Option<usize>,
    readers: Vec<usize>,
}

struct Lowering<'a> {
    source: &'a Graph,
    analysis: Analysis,
    is_dynamic: bool,
    lowered: Lowered,
    /// For each of the user's kernels, the last of ours that serves it.
    last_of: Vec<usize>,
    accesses: Vec<Accesses>,
    /// The copy of a tensor on a device, and the writer of its storage when that was made.
    copies: HashMap<(usize, usize), (usize, Option<usize>)>,
}

pub(super) fn lower(program: &mut Program) -> Result<Lowered> {
    let source = &program.graph;
    let analysis = Analysis::new(source)?;
    let kernels =
        source.kernels().iter().zip(&mut program.kernels).map(|(kernel, code)| match code.take() {
            Some(code) => Ok(code),
            None => bail!(
                "kernel {:?}: it has no code; set its callbacks, or mark it as skipped",
                kernel.name
            ),
        });
    let kernels: Vec<Kernel> = kernels.collect::<Result<_>>()?;
    let effects = |index: usize| {
        let Kernel { launch, reads_values, .. } = &kernels[index];
        Effects { reads: launch.is_some() || *reads_values, writes: launch.is_some() }
    };
    let is_dynamic = kernels.iter().any(Kernel::is_dynamic);
    if let Some(hazard) = source.hazard_in_sequence(&analysis, is_dynamic, effects) {
        bail!("{hazard}");
    }
    let mut lowering = Lowering {
        lowered: Lowered {
            graph: pinned_tensors(source, &analysis, &kernels)?,
            origins: Vec::new(),
            actions: Vec::new(),
            declared: program.declared.clone(),
        },
        source,
        is_dynamic,
        last_of: Vec::new(),
        accesses: vec![Accesses::default(); analysis.storages.len()],
        copies: HashMap::new(),
        analysis,
    };
    for (index, code) in kernels.into_iter().enumerate() {
        lowering
            .add(index, code)
            .map_err(|error| error.at(format!("kernel {:?}", source.kernels()[index].name)))?;
        lowering.last_of.push(lowering.lowered.actions.len() - 1);
    }
    Ok(lowering.lowered)
}

/// The source's tensors and groups, each tensor tied to its device.
fn pinned_tensors(source: &Graph, analysis: &Analysis, code: &[Kernel]) -> Result<Graph> {
    let mut graph = Graph::new(source.device(), source.alignment())?;
    for (index, tensor) in source.tensors().iter().enumerate() {
        let storage = analysis.storage_of(index);
        let skipped =
            analysis.sources[storage.root].filter(|&writer| code[writer].launch.is_none());
        if let Some(writer) =
            skipped.filter(|_| index == storage.root && storage.role != Role::Lifelong)
        {
            let needs_values =
                |&user: &usize| code[user].launch.is_some() || code[user].reads_values;
            ensure!(
                storage.role != Role::Output && !storage.users[1..].iter().any(needs_values),
                "kernel {:?}: it is skipped, but the values of {:?} are needed; give that tensor a base",
                source.kernels()[writer].name,
                tensor.name
            );
        }
        graph.add_tensor(tensor.clone().with_device(&analysis.devices[storage.device]))?;
    }
    source.contiguous().iter().try_for_each(|group| graph.add_contiguous(group))?;
    Ok(graph)
}

impl Lowering<'_> {
    fn add(&mut self, origin: usize, code: Kernel) -> Result<()> {
        let mut kernel = self.source.kernels()[origin].clone();
        kernel.after.iter_mut().for_each(|earlier| *earlier = self.last_of[*earlier]);
        if code.launch.is_none() {
            kernel.workspaces.clear();
            if !code.reads_values {
                // It still passes on the order that its edges stand for.
                let writers =
                    kernel.inputs.iter().filter_map(|&input| self.analysis.sources[input]);
                kernel.after.extend(writers.map(|writer| self.last_of[writer]));
                kernel.shape_inputs.splice(..0, kernel.inputs.drain(..));
                return self.push(kernel, origin, Action::Host(code));
            }
        }
        let (reads, writes) = (
            kernel.inputs.clone(),
            if code.launch.is_some() { kernel.outputs.clone() } else { Vec::new() },
        );
        kernel.after.extend(self.hazards(&reads, &writes));

        let device = self.analysis.kernel_devices[origin];
        let is_foreign =
            |lowering: &Self, tensor: usize| lowering.analysis.storage_of(tensor).device != device;
        for input in &mut kernel.inputs {
            if is_foreign(self, *input) {
                *input = self.fetch(*input, origin, &kernel.after)?;
            }
        }
        // A base comes before the tensors that share it, which may be outputs of this same kernel.
        let mut sent: Vec<(usize, usize)> = Vec::new();
        let mut foreign: Vec<usize> =
            writes.iter().copied().filter(|&output| is_foreign(self, output)).collect();
        foreign.sort_unstable();
        for output in foreign {
            let base = match self.source.tensors()[output].base {
                Some(base) => match sent.iter().find(|pair| pair.0 == base) {
                    Some(pair) => Some(pair.1),
                    None => Some(self.fetch(base, origin, &kernel.after)?),
                },
                None => None,
            };
            let local = self.stand_in(output, origin, base)?;
            kernel
                .outputs
                .iter_mut()
                .filter(|tensor| **tensor == output)
                .for_each(|tensor| *tensor = local);
            sent.push((output, local));
        }
        let after = kernel.after.clone();
        self.push(kernel, origin, Action::Host(code))?;
        for (output, local) in sent {
            self.push_copy(output, [local, output], origin, &after)?;
        }
        self.record(&reads, &writes);
        Ok(())
    }

    /// The earlier kernels whose accesses must end first, so that all streams see launch order.
    fn hazards(&self, reads: &[usize], writes: &[usize]) -> Vec<usize> {
        let of = |&tensor: &usize| &self.accesses[self.analysis.homes[tensor].0];
        let writers = reads.iter().chain(writes).filter_map(|tensor| of(tensor).writer);
        writers.chain(writes.iter().flat_map(|tensor| of(tensor).readers.iter().copied())).collect()
    }

    fn record(&mut self, reads: &[usize], writes: &[usize]) {
        let last = self.lowered.actions.len() - 1;
        for &tensor in reads {
            self.accesses[self.analysis.homes[tensor].0].readers.push(last);
        }
        for &tensor in writes {
            self.accesses[self.analysis.homes[tensor].0] =
                Accesses { writer: Some(last), readers: Vec::new() };
        }
    }

    /// A current copy of `tensor` on the device of the user's kernel `origin`.
    fn fetch(&mut self, tensor: usize, origin: usize, after: &[usize]) -> Result<usize> {
        let key = (tensor, self.analysis.kernel_devices[origin]);
        let writer = self.accesses[self.analysis.homes[tensor].0].writer;
        if let Some(&(copy, _)) = self.copies.get(&key).filter(|copy| copy.1 == writer) {
            return Ok(copy);
        }
        let copy = self.stand_in(tensor, origin, None)?;
        self.push_copy(tensor, [tensor, copy], origin, after)?;
        self.copies.insert(key, (copy, writer));
        Ok(copy)
    }

    /// A new tensor like `tensor`, on the device of the user's kernel `origin`.
    fn stand_in(&mut self, tensor: usize, origin: usize, base: Option<usize>) -> Result<usize> {
        let like = &self.source.tensors()[tensor];
        let device = &self.analysis.devices[self.analysis.kernel_devices[origin]];
        let name = format!("{} on {device} #{}", like.name, self.lowered.declared.len());
        let mut local = Tensor::new(name, like.bytes).with_device(device);
        match base {
            Some(base) => local = local.with_base(base, like.base_offset),
            None => local.alignment = like.alignment,
        }
        self.lowered.declared.push(self.lowered.declared[tensor]);
        self.lowered.graph.add_tensor(local)
    }

    fn push_copy(
        &mut self,
        tensor: usize,
        [from, to]: [usize; 2],
        origin: usize,
        after: &[usize],
    ) -> Result<()> {
        let served = &self.source.kernels()[origin];
        let name = format!(
            "{}: copy of {} #{}",
            served.name,
            self.source.tensors()[tensor].name,
            self.lowered.actions.len()
        );
        let mut copy =
            memory::Kernel::new(name, &[from], &[to]).with_stream(served.stream).with_after(after);
        copy.device.clone_from(&served.device);
        self.push(copy, origin, Action::Copy(tensor))
    }

    fn push(&mut self, mut kernel: memory::Kernel, origin: usize, action: Action) -> Result<()> {
        // Sharing is chosen for declared sizes, and for arguments that have not been replaced.
        let may_share = action.is_launched() && !self.is_dynamic;
        let memory::Kernel { inputs, outputs, may_share: ways, .. } = &mut kernel;
        ways.retain(|way| {
            may_share && inputs.contains(&way.input) && outputs.contains(&way.output)
        });
        self.lowered.graph.add_kernel(kernel)?;
        self.lowered.origins.push(origin);
        self.lowered.actions.push(action);
        Ok(())
    }
}
