//! Making a placement problem call by call.

use std::ffi::c_char;
use std::ptr;

use super::plan::plansmith_placement_plan;
use super::problem::plansmith_placement_problem;
use crate::base::error::{bail, check_limit};
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::support::{
    Growable, free, guard, put_handle, read_growable, required, slice, text, write_growable,
};
use crate::placement::{Builder, Kind, Layout, Mesh};

/// A call that samples responses.
pub const PLANSMITH_PLACEMENT_GENERATE: i32 = 0;
/// A call that makes one forward pass.
pub const PLANSMITH_PLACEMENT_INFERENCE: i32 = 1;
/// A call that updates the weights.
pub const PLANSMITH_PLACEMENT_TRAIN: i32 = 2;

/// Collects the parts of a placement problem, for one thread at a time. A call is added before
/// anything that names it; the rest is checked by plansmith_placement_builder_build.
pub struct plansmith_placement_builder(pub(super) Builder);

/// One way to run a call, on any mesh of dp * tp * pp GPUs.
#[repr(C)]
pub struct plansmith_placement_layout {
    /// Set by plansmith_placement_layout_init.
    pub size: usize,
    /// Data-parallel degree; 1 by default.
    pub dp: u32,
    /// Tensor-parallel degree; 1 by default.
    pub tp: u32,
    /// Pipeline-parallel degree; 1 by default.
    pub pp: u32,
    /// How long the call takes.
    pub time_us: u64,
    /// The peak on each GPU while the call runs, its static memory included.
    pub memory_bytes: u64,
    /// What each GPU holds for the call at all times.
    pub static_memory_bytes: u64,
    /// Unless NULL, the indices of the only meshes on which it may run.
    pub meshes: *const usize,
    /// How many those are.
    pub mesh_count: usize,
}

impl Default for plansmith_placement_layout {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            dp: 1,
            tp: 1,
            pp: 1,
            time_us: 0,
            memory_bytes: 0,
            static_memory_bytes: 0,
            meshes: ptr::null(),
            mesh_count: 0,
        }
    }
}

// SAFETY: it starts with its size and holds numbers and a nullable pointer.
unsafe impl Growable for plansmith_placement_layout {}

/// Sets the defaults. Pass sizeof *layout as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_layout_init(
    layout: *mut plansmith_placement_layout,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(layout, size, Default::default()) })
}

/// Begins a problem of one iteration on this cluster.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_builder_new(
    nodes: u32,
    gpus_per_node: u32,
    gpu_memory_bytes: u64,
    builder: Option<&mut *mut plansmith_placement_builder>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(builder, error, || {
        Ok(plansmith_placement_builder(Builder::new(nodes, gpus_per_node, gpu_memory_bytes)))
    })
}

/// Frees a builder.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_builder_free(
    builder: Option<Box<plansmith_placement_builder>>,
) {
    free(builder);
}

/// Sets how many times the graph is unrolled.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_builder_set_iterations(
    builder: Option<&mut plansmith_placement_builder>,
    iterations: u32,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        required(builder, "builder").map(|builder| builder.0.set_iterations(iterations))
    })
}

/// Adds a mesh of consecutive GPUs. Meshes are numbered from 0 as they are added.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_builder_add_mesh(
    builder: Option<&mut plansmith_placement_builder>,
    first_gpu: u32,
    gpus: u32,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        required(builder, "builder")?.0.add_mesh(Mesh::range(first_gpu, gpus));
        Ok(())
    })
}

/// Adds a mesh of any GPUs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_builder_add_mesh_of(
    builder: Option<&mut plansmith_placement_builder>,
    gpu_ids: *const u32,
    gpus: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the caller gives `gpus` numbers.
        let gpu_ids = unsafe { slice(gpu_ids, gpus, "gpu_ids") }?;
        required(builder, "builder")?.0.add_mesh(Mesh::of(gpu_ids));
        Ok(())
    })
}

/// Adds a call, whose kind is PLANSMITH_PLACEMENT_GENERATE, _INFERENCE or _TRAIN. Ties in the
/// schedule go to the call that was added first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_builder_add_call(
    builder: Option<&mut plansmith_placement_builder>,
    name: *const c_char,
    model: *const c_char,
    kind: i32,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the caller gives C strings.
        let (name, model) = unsafe { (text(name, "name")?, text(model, "model")?) };
        let kind = match kind {
            PLANSMITH_PLACEMENT_GENERATE => Kind::Generate,
            PLANSMITH_PLACEMENT_INFERENCE => Kind::Inference,
            PLANSMITH_PLACEMENT_TRAIN => Kind::Train,
            _ => bail!("call {name:?}: {kind} is no kind of call"),
        };
        required(builder, "builder")?.0.add_call(name, model, kind)
    })
}

/// Adds a way to run a call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_builder_add_layout(
    builder: Option<&mut plansmith_placement_builder>,
    call: *const c_char,
    layout: *const plansmith_placement_layout,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        required((!layout.is_null()).then_some(()), "layout")?;
        // SAFETY: the caller gives a C string, and a struct that is set up and whose array is whole.
        let (call, given, meshes) = unsafe {
            let given = read_growable(layout, "layout")?;
            let meshes = slice(given.meshes, given.mesh_count, "meshes")?;
            (text(call, "call")?, given, meshes)
        };
        let degrees = [given.dp, given.tp, given.pp];
        let mut layout =
            Layout::new(degrees, given.time_us, given.memory_bytes, given.static_memory_bytes);
        layout.meshes = (!given.meshes.is_null()).then(|| meshes.to_vec());
        required(builder, "builder")?.0.add_layout(call, layout)
    })
}

/// Makes `to` wait for the `from` of `lag` iterations before; 0 is the same iteration.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_builder_add_edge(
    builder: Option<&mut plansmith_placement_builder>,
    from: *const c_char,
    to: *const c_char,
    lag: u32,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the caller gives C strings.
        let (from, to) = unsafe { (text(from, "from")?, text(to, "to")?) };
        required(builder, "builder")?.0.add_edge(from, to, lag)
    })
}

/// Adds a node of an explicit graph, which stands in place of iterations and edges. It waits for
/// the `after_count` instances that the two arrays name, which may be added later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_builder_add_instance(
    builder: Option<&mut plansmith_placement_builder>,
    call: *const c_char,
    iteration: u32,
    after_calls: *const *const c_char,
    after_iterations: *const u32,
    after_count: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the caller gives C strings, and `after_count` items in each array.
        let (call, after) = unsafe {
            let calls = slice(after_calls, after_count, "after_calls")?.iter();
            let pairs = calls.zip(slice(after_iterations, after_count, "after_iterations")?);
            let after =
                pairs.map(|(&call, &iteration)| Ok((text(call, "after_calls")?, iteration)));
            (text(call, "call")?, after.collect::<crate::Result<Vec<_>>>()?)
        };
        required(builder, "builder")?.0.add_instance(call, iteration, &after)
    })
}

/// Adds a move of weights between a train call and another. Each matrix is stored row by row, with
/// a row for each layout of `from` and a column for each of `to`. `time_us_apart` holds when the two
/// calls' GPUs differ; if it is NULL, `time_us` serves then too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_builder_add_reallocation(
    builder: Option<&mut plansmith_placement_builder>,
    from: *const c_char,
    to: *const c_char,
    time_us: *const u64,
    time_us_apart: *const u64,
    rows: usize,
    columns: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        let cells = rows.saturating_mul(columns);
        check_limit("cells of a matrix", cells, 1 << 28)?;
        let matrix = |first: *const u64, name| {
            // SAFETY: the caller gives `cells` numbers.
            let cells = unsafe { slice(first, cells, name) }?;
            Ok::<_, crate::Error>(cells.chunks(columns.max(1)).map(<[u64]>::to_vec).collect())
        };
        let apart = (!time_us_apart.is_null()).then(|| matrix(time_us_apart, "time_us_apart"));
        // SAFETY: the caller gives C strings.
        let (from, to) = unsafe { (text(from, "from")?, text(to, "to")?) };
        required(builder, "builder")?.0.add_reallocation(
            from,
            to,
            matrix(time_us, "time_us")?,
            apart.transpose()?,
        )
    })
}

/// Makes the search keep each call that `plan` places where it is; the plan may be partial.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_builder_pin(
    builder: Option<&mut plansmith_placement_builder>,
    plan: Option<&plansmith_placement_plan>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || required(builder, "builder")?.0.pin(&required(plan, "plan")?.0))
}

/// Checks everything and makes the problem. The builder stays usable.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_builder_build(
    builder: Option<&plansmith_placement_builder>,
    problem: Option<&mut *mut plansmith_placement_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(problem, error, || {
        required(builder, "builder")?.0.clone().build().map(plansmith_placement_problem)
    })
}
