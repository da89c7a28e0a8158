//! Kernels and the tensors between them.

mod analysis;
mod check;
mod choose;
mod format;
mod hazards;
mod liveness;
mod lower;
mod model;
mod order;
mod overlay;
mod reorder;
mod sharing;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

pub(crate) use analysis::Analysis;
use analysis::Storage;
pub(crate) use hazards::Effects;

use super::banks::{self, Bank};
use super::{MAX_COUNT, Settings, Share, Sharing, add_bytes};
use crate::Result;
use crate::base::error::{bail, check_limit, ensure};

/// Who owns a tensor's memory, and for how long.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// In the arena, from the kernel that writes it to the last that reads it.
    #[default]
    Intermediate,
    /// The host's, given anew for each run.
    Input,
    /// The host's, kept from run to run.
    Weight,
    /// In the arena, from the kernel that writes it to the end.
    Output,
    /// In the arena, and never shared with another tensor.
    Lifelong,
}

impl Role {
    pub(crate) fn is_hosts(self) -> bool {
        matches!(self, Self::Input | Self::Weight)
    }
}

/// A value that kernels write and read.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tensor {
    /// Unique among the graph's tensors.
    pub name: String,
    /// Its size; may be 0.
    pub bytes: u64,
    /// Who owns it.
    pub role: Role,
    /// By default, that of its base, or of the kernel that writes it, or of the graph.
    pub device: Option<String>,
    /// A power of two. The graph's holds where it is larger.
    pub alignment: u64,
    /// An earlier tensor whose memory this one shares, as a view or as an in-place result.
    pub base: Option<usize>,
    /// Where it starts inside its base.
    pub base_offset: u64,
    /// Its dimensions, which the runtime shows to kernels.
    pub shape: Option<Vec<u64>>,
    /// The type of its elements, as a label.
    pub element: Option<String>,
}

impl Tensor {
    /// An intermediate tensor with memory of its own.
    pub fn new(name: impl Into<String>, bytes: u64) -> Self {
        Self {
            name: name.into(),
            bytes,
            role: Role::Intermediate,
            device: None,
            alignment: 1,
            base: None,
            base_offset: 0,
            shape: None,
            element: None,
        }
    }

    /// Sets the role.
    pub fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Sets the device.
    pub fn with_device(self, device: impl Into<String>) -> Self {
        Self { device: Some(device.into()), ..self }
    }

    /// Sets the alignment.
    pub fn with_alignment(self, alignment: u64) -> Self {
        Self { alignment, ..self }
    }

    /// Makes it share the memory of `base`, from `offset` on.
    pub fn with_base(self, base: usize, offset: u64) -> Self {
        Self { base: Some(base), base_offset: offset, ..self }
    }
}

/// One launch. Tensors and kernels are named by the indices that the graph gave them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kernel {
    /// Unique among the graph's kernels.
    pub name: String,
    /// The tensors that it reads.
    pub inputs: Vec<usize>,
    /// Tensors of which it needs only the shape. They hold no memory for it, and order nothing.
    pub shape_inputs: Vec<usize>,
    /// The tensors that it writes.
    pub outputs: Vec<usize>,
    /// The sizes of its scratch buffers.
    pub workspaces: Vec<u64>,
    /// By default, the graph's.
    pub device: Option<String>,
    /// The kernels on one stream of one device run in the order they were added.
    pub stream: u32,
    /// Earlier kernels that it waits for through events.
    pub after: Vec<usize>,
    /// The ways in which it lets an output share an input's memory, for the planner to choose from.
    pub may_share: Vec<Sharing>,
    /// What it computes, as a label.
    pub operator: Option<String>,
}

impl Kernel {
    /// A kernel on stream 0 of the graph's device.
    pub fn new(name: impl Into<String>, inputs: &[usize], outputs: &[usize]) -> Self {
        Self {
            name: name.into(),
            inputs: inputs.into(),
            outputs: outputs.into(),
            ..Self::default()
        }
    }

    /// Sets the inputs that are read only for their shape.
    pub fn with_shape_inputs(self, tensors: &[usize]) -> Self {
        Self { shape_inputs: tensors.into(), ..self }
    }

    /// Sets the sizes of the workspaces.
    pub fn with_workspaces(self, bytes: &[u64]) -> Self {
        Self { workspaces: bytes.into(), ..self }
    }

    /// Sets the device.
    pub fn with_device(self, device: impl Into<String>) -> Self {
        Self { device: Some(device.into()), ..self }
    }

    /// Sets the stream.
    pub fn with_stream(self, stream: u32) -> Self {
        Self { stream, ..self }
    }

    /// Adds a way in which an output may share an input's memory.
    pub fn with_sharing(mut self, way: Sharing) -> Self {
        self.may_share.push(way);
        self
    }

    /// Sets the kernels that it waits for.
    pub fn with_after(self, kernels: &[usize]) -> Self {
        Self { after: kernels.into(), ..self }
    }
}

/// Kernels in the order of their launch. A call that fails leaves the graph as it was.
#[derive(Debug, Clone)]
pub struct Graph {
    device: String,
    alignment: u64,
    tensors: Vec<Tensor>,
    kernels: Vec<Kernel>,
    groups: Vec<Vec<usize>>,
    tensor_names: HashMap<String, usize>,
    kernel_names: HashMap<String, usize>,
    /// The kernel that writes each tensor.
    writers: Vec<Option<usize>>,
    total_bytes: u64,
    pub(crate) may_reorder: bool,
    pub(crate) inputs_in_arena: bool,
    pub(crate) banks: Vec<Bank>,
}

impl Default for Graph {
    /// An empty graph on the device `cpu`, aligned to 64 bytes.
    fn default() -> Self {
        Self {
            device: "cpu".into(),
            alignment: 64,
            tensors: Vec::new(),
            kernels: Vec::new(),
            groups: Vec::new(),
            tensor_names: HashMap::new(),
            kernel_names: HashMap::new(),
            writers: Vec::new(),
            total_bytes: 0,
            may_reorder: false,
            inputs_in_arena: false,
            banks: Vec::new(),
        }
    }
}

impl Graph {
    /// An empty graph. Offsets are multiples of `alignment`, a power of two, and sizes are rounded up to it.
    pub fn new(device: impl Into<String>, alignment: u64) -> Result<Self> {
        ensure!(alignment.is_power_of_two(), "the alignment {alignment} is not a power of two");
        Ok(Self { device: device.into(), alignment, ..Self::default() })
    }

    /// Adds a tensor and returns its index.
    pub fn add_tensor(&mut self, tensor: Tensor) -> Result<usize> {
        self.total_bytes = self
            .admit_tensor(&tensor)
            .map_err(|error| error.at(format!("tensor {:?}", tensor.name)))?;
        self.tensor_names.insert(tensor.name.clone(), self.tensors.len());
        self.tensors.push(tensor);
        self.writers.push(None);
        Ok(self.tensors.len() - 1)
    }

    /// Adds the next kernel to launch and returns its index.
    pub fn add_kernel(&mut self, kernel: Kernel) -> Result<usize> {
        self.total_bytes = self
            .admit_kernel(&kernel)
            .map_err(|error| error.at(format!("kernel {:?}", kernel.name)))?;
        let index = self.kernels.len();
        for &output in &kernel.outputs {
            self.writers[output] = Some(index);
        }
        self.kernel_names.insert(kernel.name.clone(), index);
        self.kernels.push(kernel);
        Ok(index)
    }

    /// Makes tensors lie one after the other, each padded to the alignment, as a collective needs.
    pub fn add_contiguous(&mut self, tensors: &[usize]) -> Result<()> {
        self.ensure_tensors(tensors.iter()).map_err(|error| error.at("contiguous group"))?;
        self.groups.push(tensors.into());
        Ok(())
    }

    /// Lets the planner run the kernels in any order that their tensors and `after` allow.
    pub fn set_reorder(&mut self, may_reorder: bool) {
        self.may_reorder = may_reorder;
    }

    /// Gives the inputs places in the arena, from the start to their last readers.
    pub fn set_inputs_in_arena(&mut self, inputs_in_arena: bool) {
        self.inputs_in_arena = inputs_in_arena;
    }

    /// Spreads the tensors over these banks, in place of one arena.
    pub fn set_banks(&mut self, banks: &[Bank]) -> Result<()> {
        self.banks = banks::validated(banks)?;
        Ok(())
    }

    pub(super) fn apply(&mut self, settings: &Settings) -> Result<()> {
        self.inputs_in_arena |= settings.inputs_in_arena;
        self.may_reorder &= !settings.keep_order;
        self.kernels
            .iter_mut()
            .filter(|_| settings.no_sharing)
            .for_each(|kernel| kernel.may_share.clear());
        if settings.banks.is_empty() { Ok(()) } else { self.set_banks(&settings.banks) }
    }

    /// The device of the kernels and tensors that name none.
    pub fn device(&self) -> &str {
        &self.device
    }

    /// What every offset is a multiple of.
    pub fn alignment(&self) -> u64 {
        self.alignment
    }

    /// The tensors, by index.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// The kernels, by index.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The contiguous groups.
    pub fn contiguous(&self) -> &[Vec<usize>] {
        &self.groups
    }

    /// The index of the tensor with this name.
    pub fn tensor(&self, name: &str) -> Result<usize> {
        let Some(&index) = self.tensor_names.get(name) else {
            bail!("there is no tensor {name:?}")
        };
        Ok(index)
    }

    /// The index of the kernel with this name.
    pub fn kernel(&self, name: &str) -> Result<usize> {
        let Some(&index) = self.kernel_names.get(name) else {
            bail!("no kernel {name:?} has been added")
        };
        Ok(index)
    }

    fn ensure_tensors<'a>(&self, mut indices: impl Iterator<Item = &'a usize>) -> Result<()> {
        let count = self.tensors.len();
        let Some(index) = indices.find(|&&index| index >= count) else { return Ok(()) };
        bail!("no tensor {index}: there are {count}")
    }

    /// Returns the graph's bytes with the tensor.
    fn admit_tensor(&self, tensor: &Tensor) -> Result<u64> {
        let Tensor { bytes, alignment, base_offset, .. } = *tensor;
        check_limit("tensors", self.tensors.len() + 1, MAX_COUNT)?;
        ensure!(!tensor.name.is_empty(), "its name is empty");
        ensure!(
            !self.tensor_names.contains_key(&tensor.name),
            "an earlier tensor has the same name"
        );
        ensure!(alignment.is_power_of_two(), "its alignment {alignment} is not a power of two");
        self.ensure_tensors(tensor.base.iter())?;
        let Some(base) = tensor.base.map(|base| &self.tensors[base]) else {
            ensure!(base_offset == 0, "it has an offset into a base, but no base");
            return add_bytes(self.total_bytes, [bytes, alignment, self.alignment]);
        };
        ensure!(!tensor.role.is_hosts(), "an input or a weight cannot have a base");
        ensure!(
            base_offset.checked_add(bytes).is_some_and(|end| end <= base.bytes),
            "its {bytes} bytes from {base_offset} on do not fit in the {} of its base {:?}",
            base.bytes,
            base.name
        );
        add_bytes(self.total_bytes, [0, alignment, 0])
    }

    fn admit_sharing(&self, kernel: &Kernel) -> Result<()> {
        let mut ways = kernel.may_share.clone();
        ways.sort_by_key(|way| (way.output, way.offset));
        let mut before: Option<(&Sharing, u64)> = None;
        for way in &ways {
            let is_own = kernel.outputs.contains(&way.output) && kernel.inputs.contains(&way.input);
            ensure!(is_own, "only one of its outputs may share, and only with one of its inputs");
            let (output, input) = (&self.tensors[way.output], &self.tensors[way.input]);
            let (inner, outer) =
                if way.kind == Share::Part { (input, output) } else { (output, input) };
            let end = way.offset.saturating_add(inner.bytes);
            ensure!(
                end <= outer.bytes,
                "{:?} does not fit in {:?} from {} on",
                inner.name,
                outer.name,
                way.offset
            );
            ensure!(
                way.kind != Share::InPlace || way.offset == 0,
                "a result in place starts where its input does"
            );
            let (agrees, reach) = match before.filter(|(other, _)| other.output == way.output) {
                Some((other, reach)) => {
                    let is_apart = way.offset >= reach || inner.bytes == 0;
                    let is_more =
                        way.kind == Share::InPlace || (way.kind == Share::Part && is_apart);
                    (other.kind == way.kind && is_more, reach)
                }
                None => (true, 0),
            };
            ensure!(
                agrees,
                "{:?} may be in place on any inputs, or one view, or have parts that lie apart",
                output.name
            );
            before = Some((way, end.max(reach)));
        }
        Ok(())
    }

    /// Returns the graph's bytes with the kernel's workspaces.
    fn admit_kernel(&self, kernel: &Kernel) -> Result<u64> {
        check_limit("kernels", self.kernels.len() + 1, MAX_COUNT)?;
        ensure!(!kernel.name.is_empty(), "its name is empty");
        ensure!(
            !self.kernel_names.contains_key(&kernel.name),
            "an earlier kernel has the same name"
        );
        self.ensure_tensors(
            kernel.inputs.iter().chain(&kernel.shape_inputs).chain(&kernel.outputs),
        )?;
        if let Some(later) = kernel.after.iter().find(|&&other| other >= self.kernels.len()) {
            bail!("it waits for kernel {later}, which is not an earlier one");
        }
        let mut outputs = kernel.outputs.clone();
        outputs.sort_unstable();
        for (rank, &output) in outputs.iter().enumerate() {
            let Tensor { name, role, .. } = &self.tensors[output];
            ensure!(outputs.get(rank + 1) != Some(&output), "it lists the output {name:?} twice");
            ensure!(
                !role.is_hosts(),
                "{name:?} is the host's; to change it, write a tensor that has it as its base"
            );
            if let Some(writer) = self.writers[output] {
                bail!(
                    "kernel {:?} writes {name:?} too; to change it, write a tensor that has it as its base",
                    self.kernels[writer].name
                );
            }
        }
        self.admit_sharing(kernel)?;
        (kernel.workspaces.iter()).try_fold(self.total_bytes, |total, &bytes| {
            add_bytes(total, [bytes, self.alignment, 0])
        })
    }
}
