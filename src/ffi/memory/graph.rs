//! Kernel graphs.

use std::ffi::c_char;
use std::ptr::null;

use super::plan::{plansmith_memory_options, plansmith_memory_plan, read_options, search};
use crate::base::error::bail;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::plansmith_control;
use crate::ffi::support::{
    Growable, free, guard, optional_text, path, put_handle, put_string, put_value, read_growable,
    required, slice, text, write_growable,
};
use crate::memory::{Graph, Kernel, Role, Tensor};

/// In the arena, from the kernel that writes it to the last that reads it.
pub const PLANSMITH_MEMORY_INTERMEDIATE: i32 = 0;
/// The host's, given anew for each run.
pub const PLANSMITH_MEMORY_INPUT: i32 = 1;
/// The host's, kept from run to run.
pub const PLANSMITH_MEMORY_WEIGHT: i32 = 2;
/// In the arena, from the kernel that writes it to the end.
pub const PLANSMITH_MEMORY_OUTPUT: i32 = 3;
/// In the arena, and never shared with another tensor.
pub const PLANSMITH_MEMORY_LIFELONG: i32 = 4;

/// Kernels in the order of their launch, and the tensors between them. A call that fails leaves it
/// as it was. The caller frees it with plansmith_memory_graph_free.
pub struct plansmith_memory_graph(pub(in crate::ffi) Graph);

/// A value that kernels write and read.
#[repr(C)]
pub struct plansmith_memory_tensor {
    /// Set by plansmith_memory_tensor_init.
    pub size: usize,
    /// Unique among the graph's tensors.
    pub name: *const c_char,
    /// Its size; may be 0.
    pub bytes: u64,
    /// NULL for that of its base, or of the kernel that writes it, or of the graph.
    pub device: *const c_char,
    /// A power of two. The graph's holds where it is larger.
    pub alignment: u64,
    /// An earlier tensor whose memory it shares, as a view or in place; SIZE_MAX for none.
    pub base: usize,
    /// Where it starts inside its base.
    pub base_offset: u64,
    /// PLANSMITH_MEMORY_INTERMEDIATE, the default, _INPUT, _WEIGHT, _OUTPUT or _LIFELONG.
    pub role: i32,
}

impl Default for plansmith_memory_tensor {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            name: null(),
            bytes: 0,
            device: null(),
            alignment: 1,
            base: usize::MAX,
            base_offset: 0,
            role: 0,
        }
    }
}

// SAFETY: it starts with its size and holds numbers and nullable pointers.
unsafe impl Growable for plansmith_memory_tensor {}

/// Sets the defaults. Pass sizeof *tensor as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_tensor_init(
    tensor: *mut plansmith_memory_tensor,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(tensor, size, Default::default()) })
}

/// One launch. Tensors and kernels are named by the indices that the graph gave them.
#[repr(C)]
pub struct plansmith_memory_kernel {
    /// Set by plansmith_memory_kernel_init.
    pub size: usize,
    /// Unique among the graph's kernels.
    pub name: *const c_char,
    /// The tensors that it reads.
    pub inputs: *const usize,
    /// How many.
    pub input_count: usize,
    /// Tensors of which it needs only the shape. They hold no memory for it.
    pub shape_inputs: *const usize,
    /// How many.
    pub shape_input_count: usize,
    /// The tensors that it writes.
    pub outputs: *const usize,
    /// How many.
    pub output_count: usize,
    /// The sizes of its scratch buffers.
    pub workspaces: *const u64,
    /// How many.
    pub workspace_count: usize,
    /// Earlier kernels that it waits for through events.
    pub after: *const usize,
    /// How many.
    pub after_count: usize,
    /// NULL for the graph's.
    pub device: *const c_char,
    /// The kernels on one stream of one device run in the order they were added.
    pub stream: u32,
}

impl Default for plansmith_memory_kernel {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            name: null(),
            inputs: null(),
            input_count: 0,
            shape_inputs: null(),
            shape_input_count: 0,
            outputs: null(),
            output_count: 0,
            workspaces: null(),
            workspace_count: 0,
            after: null(),
            after_count: 0,
            device: null(),
            stream: 0,
        }
    }
}

// SAFETY: it starts with its size and holds numbers and nullable pointers.
unsafe impl Growable for plansmith_memory_kernel {}

/// Sets the defaults. Pass sizeof *kernel as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_kernel_init(
    kernel: *mut plansmith_memory_kernel,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(kernel, size, Default::default()) })
}

/// Makes an empty graph. Its kernels run on `device` unless they name another. Offsets are multiples
/// of `alignment`, a power of two, and sizes are rounded up to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_graph_new(
    device: *const c_char,
    alignment: u64,
    graph: Option<&mut *mut plansmith_memory_graph>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(graph, error, || {
        // SAFETY: the caller gives a C string.
        Graph::new(unsafe { text(device, "device") }?, alignment).map(plansmith_memory_graph)
    })
}

/// Adds a tensor and gives its index; they count from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_graph_add_tensor(
    graph: Option<&mut plansmith_memory_graph>,
    tensor: *const plansmith_memory_tensor,
    index: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the struct is set up, and its pointers are as it describes them.
    put_value(index, error, || unsafe {
        let given = read_growable(tensor, "tensor")?;
        let role = match given.role {
            PLANSMITH_MEMORY_INTERMEDIATE => Role::Intermediate,
            PLANSMITH_MEMORY_INPUT => Role::Input,
            PLANSMITH_MEMORY_WEIGHT => Role::Weight,
            PLANSMITH_MEMORY_OUTPUT => Role::Output,
            PLANSMITH_MEMORY_LIFELONG => Role::Lifelong,
            other => bail!("{other} is no role"),
        };
        required(graph, "graph")?.0.add_tensor(Tensor {
            name: text(given.name, "the tensor's name")?.into(),
            bytes: given.bytes,
            role,
            device: optional_text(given.device, "device")?.map(String::from),
            alignment: given.alignment,
            base: Some(given.base).filter(|&base| base != usize::MAX),
            base_offset: given.base_offset,
            shape: None,
            element: None,
        })
    })
}

/// Adds the next kernel to launch and gives its index; they count from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_graph_add_kernel(
    graph: Option<&mut plansmith_memory_graph>,
    kernel: *const plansmith_memory_kernel,
    index: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the struct is set up, and its pointers are as it describes them.
    put_value(index, error, || unsafe {
        let given = read_growable(kernel, "kernel")?;
        required(graph, "graph")?.0.add_kernel(Kernel {
            name: text(given.name, "the kernel's name")?.into(),
            inputs: slice(given.inputs, given.input_count, "inputs")?.into(),
            shape_inputs: slice(given.shape_inputs, given.shape_input_count, "shape_inputs")?
                .into(),
            outputs: slice(given.outputs, given.output_count, "outputs")?.into(),
            workspaces: slice(given.workspaces, given.workspace_count, "workspaces")?.into(),
            after: slice(given.after, given.after_count, "after")?.into(),
            device: optional_text(given.device, "device")?.map(String::from),
            stream: given.stream,
            ..Kernel::default()
        })
    })
}

/// Makes tensors lie one after the other, each padded to the alignment, as a collective needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_graph_add_contiguous(
    graph: Option<&mut plansmith_memory_graph>,
    tensors: *const usize,
    count: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the caller gives `count` indices.
        required(graph, "graph")?.0.add_contiguous(unsafe { slice(tensors, count, "tensors") }?)
    })
}

/// The index of the tensor with this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_graph_find_tensor(
    graph: Option<&plansmith_memory_graph>,
    name: *const c_char,
    index: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_value(index, error, || required(graph, "graph")?.0.tensor(unsafe { text(name, "name") }?))
}

/// The index of the kernel with this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_graph_find_kernel(
    graph: Option<&plansmith_memory_graph>,
    name: *const c_char,
    index: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_value(index, error, || required(graph, "graph")?.0.kernel(unsafe { text(name, "name") }?))
}

/// The graph's JSON.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_memory_graph_to_json(
    graph: Option<&plansmith_memory_graph>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(graph, "graph")?.0.to_json()))
}

/// Reads a file of a graph's JSON, or an ONNX model without symbolic dimensions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_graph_load(
    file: *const c_char,
    graph: Option<&mut *mut plansmith_memory_graph>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(graph, error, || {
        // SAFETY: the caller gives a C string.
        Graph::load(unsafe { path(file, "file") }?).map(plansmith_memory_graph)
    })
}

/// Writes the graph's JSON to a file, whole or not at all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_graph_save(
    graph: Option<&plansmith_memory_graph>,
    file: *const c_char,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    guard(error, || required(graph, "graph")?.0.save(unsafe { path(file, "file") }?))
}

/// Reads the text of a graph's JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_graph_parse(
    json: *const c_char,
    graph: Option<&mut *mut plansmith_memory_graph>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(graph, error, || {
        // SAFETY: the caller gives a C string.
        Graph::parse(unsafe { text(json, "json") }?).map(plansmith_memory_graph)
    })
}

/// Searches for offsets.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_graph_plan(
    graph: Option<&plansmith_memory_graph>,
    options: *const plansmith_memory_options,
    control: *const plansmith_control,
    plan: Option<&mut *mut plansmith_memory_plan>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the structs are NULL or set up.
    put_handle(plan, error, || unsafe {
        search(options, control, |options, control| {
            required(graph, "graph")?.0.plan(options, control)
        })
    })
}

/// Checks offsets from any source, one for each tensor and then for each workspace.
/// Gives the first broken rule; empty text means that the plan is valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_graph_check(
    graph: Option<&plansmith_memory_graph>,
    offsets: *const u64,
    count: usize,
    options: *const plansmith_memory_options,
    violation: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives `count` offsets, and options that are NULL or set up.
    put_string(violation, error, || unsafe {
        let verdict = required(graph, "graph")?
            .0
            .check(slice(offsets, count, "offsets")?, &read_options(options)?)?;
        Ok(verdict.violation.unwrap_or_default())
    })
}

/// Frees a graph.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_memory_graph_free(graph: Option<Box<plansmith_memory_graph>>) {
    free(graph);
}
