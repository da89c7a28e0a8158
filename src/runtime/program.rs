//! A graph with the host's code attached, ready to compile.

use super::call::{Call, LaunchRow, RowResult, View};
use super::host::Host;
use super::running::Runtime;
use crate::base::error::{bail, ensure};
use crate::memory::Graph;
use crate::{Control, Result};

/// Launches get the call as `&mut` too, so that one type serves all; the public ones see `&Call`.
pub(crate) type Callback = Box<dyn FnMut(&mut Call) -> Result<()> + Send>;

/// Does what the launches of a row's kernels do, with one indirect call fewer for each.
pub(crate) type RowLauncher = Box<dyn FnMut(LaunchRow) -> RowResult + Send>;

/// The host's code for one kernel. Its callbacks never run at the same time as each other.
/// One with `infer`, `resize` or `settle` makes the whole graph dynamic.
#[derive(Default)]
pub struct Kernel {
    pub(crate) launch: Option<Callback>,
    pub(crate) infer: Option<Callback>,
    pub(crate) resize: Option<Callback>,
    pub(crate) settle: Option<Callback>,
    pub(crate) reads_values: bool,
}

impl Kernel {
    /// A kernel that `launch` starts, on the thread that called the runtime.
    pub fn new(mut launch: impl FnMut(&Call) -> Result<()> + Send + 'static) -> Self {
        Self { launch: Some(Box::new(move |call| launch(call))), ..Self::default() }
    }

    /// A kernel that is never launched: a no-op whose outputs have bases, or one whose outputs are
    /// read only for their shapes. It takes no time and no memory.
    pub fn skipped() -> Self {
        Self::default()
    }

    /// Sets the outputs' shapes and sizes from the inputs' shapes, whenever one of those has changed.
    pub fn with_infer(self, infer: impl FnMut(&mut Call) -> Result<()> + Send + 'static) -> Self {
        Self { infer: Some(Box::new(infer)), ..self }
    }

    /// Prepares for new shapes and sets the workspaces' sizes, whenever a shape has changed.
    pub fn with_resize(self, resize: impl FnMut(&mut Call) -> Result<()> + Send + 'static) -> Self {
        Self { resize: Some(Box::new(resize)), ..self }
    }

    /// For outputs whose shapes depend on the results: `infer` gives the largest they can be, and
    /// this sets the true ones once the kernel has ended. The pipeline drains after such a kernel.
    pub fn with_settle(self, settle: impl FnMut(&mut Call) -> Result<()> + Send + 'static) -> Self {
        Self { settle: Some(Box::new(settle)), ..self }
    }

    /// Gives `infer` and `resize` the inputs' addresses. The pipeline drains before such a kernel.
    pub fn reading_values(self) -> Self {
        Self { reads_values: true, ..self }
    }

    pub(super) fn is_dynamic(&self) -> bool {
        self.infer.is_some() || self.resize.is_some() || self.settle.is_some()
    }
}

/// How a graph is compiled and run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Whether `infer` and `resize` run ahead of the launches, each on a thread of its own, while
    /// that is measured to be faster. On by default.
    pub pipelined: bool,
    /// Whether a run's allocations are merged into one block for each device, which later runs use
    /// until they outgrow it. Off by default.
    pub replay: bool,
    /// The bytes that each arena of a static graph may take. Planning ends at the first plan that
    /// fits, and compiling fails if there is none.
    pub capacity: Option<u64>,
    /// Whether a static graph's outputs and lifelong tensors have blocks of their own beside the
    /// arena, so that taking an output or giving the arena back copies nothing. Off by default.
    pub separate_outputs: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { pipelined: true, replay: false, capacity: None, separate_outputs: false }
    }
}

impl Options {
    /// Turns the pipeline's threads on or off.
    pub fn with_pipelined(self, pipelined: bool) -> Self {
        Self { pipelined, ..self }
    }

    /// Sets the capacity.
    pub fn with_capacity(self, capacity: u64) -> Self {
        Self { capacity: Some(capacity), ..self }
    }

    /// Gives outputs and lifelong tensors blocks of their own, or not.
    pub fn with_separate_outputs(self, separate_outputs: bool) -> Self {
        Self { separate_outputs, ..self }
    }

    /// Turns replay on or off.
    pub fn with_replay(self, replay: bool) -> Self {
        Self { replay, ..self }
    }
}

/// A graph and the host's code for it.
pub struct Program {
    pub(super) graph: Graph,
    pub(super) kernels: Vec<Option<Kernel>>,
    /// Each tensor's size and shape, until a run finds others.
    pub(super) declared: Vec<View>,
    pub(super) formats: Vec<u32>,
    pub(crate) whole: Option<Callback>,
    pub(crate) debug: Option<Callback>,
    pub(crate) rows: Option<RowLauncher>,
    pub(super) plan: Option<String>,
}

impl Program {
    /// A program with no code yet.
    pub fn new(graph: Graph) -> Self {
        let view = |tensor: &crate::memory::Tensor| {
            let mut view = View::sized(tensor.bytes);
            let shape: Vec<i64> = tensor.shape.iter().flatten().map(|&size| size as i64).collect();
            // A shape of too many dimensions is not shown.
            let _ = view.set_shape(&shape, tensor.bytes);
            view
        };
        Self {
            kernels: graph.kernels().iter().map(|_| None).collect(),
            declared: graph.tensors().iter().map(view).collect(),
            formats: vec![0; graph.tensors().len()],
            graph,
            whole: None,
            debug: None,
            rows: None,
            plan: None,
        }
    }

    /// Gives a kernel its code. Every kernel needs some, unless the graph is launched whole.
    pub fn set_kernel(&mut self, index: usize, kernel: Kernel) -> Result<()> {
        let Some(slot) = self.kernels.get_mut(index) else {
            bail!("no kernel {index}: there are {}", self.kernels.len())
        };
        let name = &self.graph.kernels()[index].name;
        ensure!(
            kernel.launch.is_some() || kernel.settle.is_none(),
            "kernel {name:?}: it is never launched, so it has no results to settle"
        );
        *slot = Some(kernel);
        Ok(())
    }

    /// Gives a tensor the dimensions that its views show, and its format: a number of the host's
    /// for its layout, 0 by default.
    pub fn describe(&mut self, tensor: usize, shape: &[i64], format: u32) -> Result<()> {
        let Some(view) = self.declared.get_mut(tensor) else {
            bail!("no tensor {tensor}: there are {}", self.formats.len())
        };
        view.set_shape(shape, view.bytes)
            .map_err(|error| error.at(format!("tensor {:?}", self.graph.tensors()[tensor].name)))?;
        self.formats[tensor] = format;
        Ok(())
    }

    /// Launches the whole graph through one callback, in place of its kernels. The call's inputs
    /// are all tensors by index, and its workspaces those of all kernels.
    pub fn set_graph_launch(
        &mut self,
        mut launch: impl FnMut(&Call) -> Result<()> + Send + 'static,
    ) {
        self.whole = Some(Box::new(move |call| launch(call)));
    }

    /// Runs after each run, with the devices idle. The call's outputs are the graph's, in order.
    pub fn set_debug(&mut self, mut debug: impl FnMut(&Call) -> Result<()> + Send + 'static) {
        self.debug = Some(Box::new(move |call| debug(call)));
    }

    /// Gives a static graph a stored plan, which `compile` then only checks: the JSON of
    /// [`Runtime::plan`] or of the memory planner, or the planner's table.
    pub fn set_plan(&mut self, text: impl Into<String>) {
        self.plan = Some(text.into());
    }

    /// Orders the work and, for static shapes, plans the arena under `control`. Takes no memory yet.
    pub fn compile(
        self,
        host: impl Host + 'static,
        options: &Options,
        control: &Control,
    ) -> Result<Runtime> {
        Runtime::new(self, Box::new(host), options, control)
    }
}
