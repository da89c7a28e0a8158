//! A compiled graph.

use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};

use parking_lot::{Mutex, MutexGuard};

use super::host::{ForeignHost, plansmith_runtime_host};
use super::program::{plansmith_runtime_program, plansmith_runtime_view};
use crate::base::error::ensure;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::{plansmith_control, with_control};
use crate::ffi::support::{
    Growable, free, guard, optional_text, put_handle, put_string, put_value, read_growable,
    required, slice, text, write_growable,
};
use crate::runtime::{Binding, Options, Runtime, View};
use crate::{Error, Result};

/// A compiled graph. It serves one call at a time, from any thread, and refuses a second, also from
/// its own callbacks. The caller frees it with plansmith_runtime_free. Its threads block the host's
/// signals. After a fork between two calls, the child may use and free it, and runs on one thread.
pub struct plansmith_runtime(Mutex<Runtime>);

fn enter(runtime: Option<&plansmith_runtime>) -> Result<MutexGuard<'_, Runtime>> {
    required(runtime, "runtime")?
        .0
        .try_lock()
        .ok_or_else(|| Error::invalid("the runtime is in another call"))
}

/// How a graph is compiled and run; NULL stands for the defaults.
#[repr(C)]
pub struct plansmith_runtime_options {
    /// Set by plansmith_runtime_options_init.
    pub size: usize,
    /// If not 0, the default, infer and resize run ahead of the launches, each on its own thread,
    /// while that is measured to be faster.
    pub pipelined: i32,
    /// If not 0, a run's allocations are merged into one block for each device, which later runs use
    /// until they outgrow it.
    pub replay: i32,
    /// The bytes that each arena of a static graph may take; compiling fails if no plan fits.
    /// PLANSMITH_MEMORY_NONE by default.
    pub capacity: u64,
    /// NULL, or a static graph's stored plan, which is then only checked: the text of
    /// plansmith_runtime_plan_json or of plansmith_memory_plan_to_json, or the planner's table.
    pub plan: *const c_char,
    /// If not 0, a static graph's outputs and lifelong tensors have blocks of their own beside the
    /// arena, so that taking an output or giving the arena back copies nothing.
    pub separate_outputs: i32,
}

impl Default for plansmith_runtime_options {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            pipelined: 1,
            replay: 0,
            capacity: u64::MAX,
            plan: null(),
            separate_outputs: 0,
        }
    }
}

// SAFETY: it starts with its size and holds numbers and nullable pointers.
unsafe impl Growable for plansmith_runtime_options {}

/// Sets the defaults. Pass sizeof *options as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_runtime_options_init(
    options: *mut plansmith_runtime_options,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(options, size, Default::default()) })
}

/// The host's memory for an input, a weight or an output.
#[repr(C)]
pub struct plansmith_runtime_binding {
    /// Set by plansmith_runtime_binding_init.
    pub size: usize,
    /// NULL unbinds; a dry run still takes the shape.
    pub data: *mut c_void,
    /// Its size; for an output, the room there is.
    pub bytes: u64,
    /// Its dimensions; may be NULL.
    pub shape: *const i64,
    /// How many.
    pub rank: usize,
    /// NULL for the tensor's own.
    pub device: *const c_char,
    /// A number of the host's for the layout.
    pub format: u32,
}

impl Default for plansmith_runtime_binding {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            data: null_mut(),
            bytes: 0,
            shape: null(),
            rank: 0,
            device: null(),
            format: 0,
        }
    }
}

// SAFETY: it starts with its size and holds numbers and nullable pointers.
unsafe impl Growable for plansmith_runtime_binding {}

/// Sets the defaults. Pass sizeof *binding as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_runtime_binding_init(
    binding: *mut plansmith_runtime_binding,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(binding, size, Default::default()) })
}

/// Orders the work and, for static shapes, plans the arena under the control. Takes no memory yet.
/// A static graph then takes exactly its plan's bytes. A lifelong tensor starts with whatever the
/// allocator's block held, on the first run and after each release or failed run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_runtime_program_compile(
    program: Option<&plansmith_runtime_program>,
    host: *const plansmith_runtime_host,
    options: *const plansmith_runtime_options,
    control: *const plansmith_control,
    runtime: Option<&mut *mut plansmith_runtime>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the structs are NULL or set up.
    put_handle(runtime, error, || unsafe {
        let (host, options) = (read_growable(host, "host")?, read_growable(options, "options")?);
        ensure!(
            host.allocate.is_some() == host.free.is_some(),
            "host: give both allocate and free, or neither"
        );
        let mut program = required(program, "program")?.build()?;
        if let Some(plan) = optional_text(options.plan, "plan")? {
            program.set_plan(plan);
        }
        let options = Options {
            pipelined: options.pipelined != 0,
            replay: options.replay != 0,
            capacity: Some(options.capacity).filter(|&bytes| bytes != u64::MAX),
            separate_outputs: options.separate_outputs != 0,
        };
        let runtime = with_control(control, |control| {
            program.compile(ForeignHost::new(host), &options, control)
        })?;
        Ok(plansmith_runtime(Mutex::new(runtime)))
    })
}

/// Gives an input, a weight or an output the host's memory, which must stay valid until the tensor is
/// bound anew. Memory of the tensor's device and format, with the alignment of the graph and of every
/// tensor that shares it, is used in place. Any other is copied before each run, and back after it if
/// the graph writes it; a weight of another device or format is copied only once. A run refuses
/// bindings that overlap, unless it only reads them or the graph makes them share their memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_runtime_bind(
    runtime: Option<&plansmith_runtime>,
    tensor: usize,
    binding: *const plansmith_runtime_binding,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the struct is NULL or set up, and the caller vouches for its memory.
    guard(error, || unsafe {
        let given = read_growable(binding, "binding")?;
        let binding = Binding {
            view: View::new(given.data, given.bytes),
            device: optional_text(given.device, "device")?,
            format: given.format,
        };
        enter(runtime)?.bind(tensor, &binding.with_shape(slice(given.shape, given.rank, "shape")?)?)
    })
}

/// Runs the graph, and returns once the devices are idle. If a callback or an allocation fails, the
/// error names the kernel and all memory is freed. The bindings stay, and the graph can run again.
/// Kernels that were launched before the failure are not cancelled: every device that was given work
/// is synchronized before anything is freed, so nothing is left queued unless synchronize itself fails.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_run(
    runtime: Option<&plansmith_runtime>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || enter(runtime)?.run())
}

/// As plansmith_runtime_run, keeping a trace of the run, even of a failed one.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_run_traced(
    runtime: Option<&plansmith_runtime>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || enter(runtime)?.run_traced())
}

/// The last traced run as Chrome trace JSON: each callback's time, and memory over time.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_chrome_trace(
    runtime: Option<&plansmith_runtime>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || enter(runtime)?.chrome_trace().map(String::from))
}

/// The memory that a run with the bound shapes needs, kernel by kernel. Nothing is launched or allocated.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_dry_run(
    runtime: Option<&plansmith_runtime>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(enter(runtime)?.dry_run()?.to_json()))
}

/// A dry run's arena, outputs and lifelong tensors on one device, as one number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_runtime_dry_run_bytes(
    runtime: Option<&plansmith_runtime>,
    device: *const c_char,
    bytes: Option<&mut u64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(bytes, error, || {
        // SAFETY: the caller gives a C string.
        let device = unsafe { text(device, "device") }?;
        let reports = enter(runtime)?.dry_run()?.devices;
        Ok(reports
            .iter()
            .find(|report| report.device == device)
            .map_or(0, |report| report.arena_bytes + report.kept_bytes))
    })
}

/// An output of the last run, on the tensor's own device. It stays until the next run.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_output(
    runtime: Option<&plansmith_runtime>,
    tensor: usize,
    view: Option<&mut plansmith_runtime_view>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(view, error, || Ok(enter(runtime)?.output(tensor)?.into()))
}

/// Hands an output over to the host, which frees it as a block of its allocator. `block` gets the
/// block's address and the size it was allocated with, and no shape: ask plansmith_runtime_output first.
/// An output that lies in the arena, or shares its memory, is copied.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_take_output(
    runtime: Option<&plansmith_runtime>,
    tensor: usize,
    block: Option<&mut plansmith_runtime_view>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(block, error, || {
        let block = enter(runtime)?.take_output(tensor)?;
        Ok(View::new(block.data, block.bytes).into())
    })
}

/// A static graph's plan as JSON, for the `plan` of the options at the next start.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_plan_json(
    runtime: Option<&plansmith_runtime>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || enter(runtime)?.plan())
}

/// Gives the arenas back until the next run. Outputs, lifelong tensors, shapes and what replay has
/// recorded all stay; ask again for the address of an output.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_release_arena(
    runtime: Option<&plansmith_runtime>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || enter(runtime)?.release_arena())
}

/// Frees all memory, with the outputs, the lifelong tensors and what replay has recorded. The next run
/// takes it anew.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_release(
    runtime: Option<&plansmith_runtime>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || enter(runtime)?.release())
}

/// Frees a runtime, and its memory through the host's callbacks.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_free(runtime: Option<Box<plansmith_runtime>>) {
    free(runtime);
}
