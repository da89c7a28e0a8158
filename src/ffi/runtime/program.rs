//! Kernels' callbacks, and the program that holds them.

use std::ffi::c_void;
use std::ptr::null_mut;

use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::memory::graph::plansmith_memory_graph;
use crate::ffi::support::{
    Growable, free, guard, item, put_handle, read_growable, required, slice, write_growable,
};
use crate::runtime::{Call, Callback, Kernel, LaunchRow, MAX_RANK, Program, View};
use crate::{Error, ErrorKind, Result};

/// The most dimensions of a shape.
pub const PLANSMITH_RUNTIME_MAX_RANK: usize = 8;

/// A tensor's address, size and shape. The runtime never reads or writes through the address, and
/// the dimensions mean something only to the host.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct plansmith_runtime_view {
    /// NULL where a tensor has no memory, or where only its shape is given.
    pub data: *mut c_void,
    pub bytes: u64,
    pub rank: usize,
    pub shape: [i64; 8],
}

// Lists of views cross without a copy: the two structs have the same fields in the same order.
const _: () = assert!(
    MAX_RANK == PLANSMITH_RUNTIME_MAX_RANK
        && size_of::<View>() == size_of::<plansmith_runtime_view>()
);

impl From<View> for plansmith_runtime_view {
    fn from(view: View) -> Self {
        let (rank, mut shape) = (view.shape().len(), [0; MAX_RANK]);
        shape[..rank].copy_from_slice(view.shape());
        Self { data: view.data, bytes: view.bytes, rank, shape }
    }
}

/// One call of a kernel, valid during the callback. Fields may be added at its end.
#[repr(C)]
pub struct plansmith_runtime_call {
    /// The size of this struct in the library.
    pub size: usize,
    /// The kernel's index in the graph.
    pub kernel: usize,
    /// Its inputs, and then its shape inputs.
    pub inputs: *const plansmith_runtime_view,
    pub input_count: usize,
    /// Only infer and settle may change these, and only their bytes, rank and shape.
    pub outputs: *mut plansmith_runtime_view,
    pub output_count: usize,
    /// Only resize may change these, and only their bytes.
    pub workspaces: *mut plansmith_runtime_view,
    pub workspace_count: usize,
    /// The stream to launch on.
    pub stream: u32,
}

/// Returns 0 on success; any other number stops the run. It must not throw or longjmp.
pub type plansmith_runtime_call_fn =
    Option<unsafe extern "C" fn(call: *const plansmith_runtime_call, user: *mut c_void) -> i32>;

#[inline]
pub(super) fn outcome(code: i32) -> Result<()> {
    #[cold]
    fn failure(code: i32) -> Error {
        Error::new(ErrorKind::Callback, format!("the callback returned {code}"))
    }
    if code == 0 { Ok(()) } else { Err(failure(code)) }
}

/// A host's pointer for its own callbacks.
#[derive(Clone, Copy)]
struct User(*mut c_void);

// SAFETY: the header says on which threads the callbacks run.
unsafe impl Send for User {}

#[inline(always)]
fn invoke(function: plansmith_runtime_call_fn, user: User, call: &mut Call) -> Result<()> {
    let [inputs, outputs, workspaces] = call.raw();
    let call = plansmith_runtime_call {
        size: size_of::<plansmith_runtime_call>(),
        kernel: call.kernel(),
        inputs: inputs.0.cast(),
        input_count: inputs.1,
        outputs: outputs.0.cast(),
        output_count: outputs.1,
        workspaces: workspaces.0.cast(),
        workspace_count: workspaces.1,
        stream: call.stream(),
    };
    let Some(function) = function else { return Ok(()) };
    // SAFETY: the host's own callback, with its own pointer.
    outcome(unsafe { function(&call, user.0) })
}

fn adapt(function: plansmith_runtime_call_fn, user: User) -> Option<Callback> {
    let function = function?;
    Some(Box::new(move |call: &mut Call| invoke(Some(function), user, call)))
}

/// The host's code for one kernel. Its callbacks never run at the same time as each other. One with
/// infer, resize or settle makes the whole graph dynamic.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct plansmith_runtime_kernel {
    /// Set by plansmith_runtime_kernel_init.
    pub size: usize,
    /// Starts it, on the caller's thread. NULL for a skipped or no-op kernel, which costs nothing.
    pub launch: plansmith_runtime_call_fn,
    /// Sets the outputs' shapes and sizes whenever an input's shape has changed, and in every run if
    /// the kernel reads values or settles; on the runtime's thread when pipelined. An output that it
    /// leaves alone has its declared size. So has a view that no kernel writes, whatever its base's
    /// size: for a view that follows its base, make it the output of a kernel with infer and no launch.
    pub infer: plansmith_runtime_call_fn,
    /// Sets the workspaces' sizes whenever a shape has changed; on another such thread.
    pub resize: plansmith_runtime_call_fn,
    /// Sets shapes that depend on results, once the kernel has ended; on the caller's thread.
    /// Infer then gives the largest they can be. The pipeline drains after such a kernel.
    pub settle: plansmith_runtime_call_fn,
    /// Handed to each callback.
    pub user: *mut c_void,
    /// If not 0, infer and resize get the inputs' addresses. The pipeline drains before such a kernel.
    pub reads_values: i32,
}

impl Default for plansmith_runtime_kernel {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            launch: None,
            infer: None,
            resize: None,
            settle: None,
            user: null_mut(),
            reads_values: 0,
        }
    }
}

// SAFETY: it starts with its size and holds numbers and nullable pointers.
unsafe impl Growable for plansmith_runtime_kernel {}

/// Sets the defaults. Pass sizeof *kernel as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_runtime_kernel_init(
    kernel: *mut plansmith_runtime_kernel,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(kernel, size, Default::default()) })
}

/// A graph and the host's code for it. The caller frees it with plansmith_runtime_program_free.
pub struct plansmith_runtime_program {
    graph: crate::memory::Graph,
    kernels: Vec<Option<plansmith_runtime_kernel>>,
    descriptions: Vec<(usize, Vec<i64>, u32)>,
    whole: (plansmith_runtime_call_fn, User),
    debug: (plansmith_runtime_call_fn, User),
}

impl plansmith_runtime_program {
    pub(super) fn build(&self) -> Result<Program> {
        let mut program = Program::new(self.graph.clone());
        for (index, kernel) in self.kernels.iter().enumerate() {
            let Some(kernel) = kernel else { continue };
            let [launch, infer, resize, settle] =
                [kernel.launch, kernel.infer, kernel.resize, kernel.settle]
                    .map(|function| adapt(function, User(kernel.user)));
            program.set_kernel(
                index,
                Kernel { launch, infer, resize, settle, reads_values: kernel.reads_values != 0 },
            )?;
        }
        for (tensor, shape, format) in &self.descriptions {
            program.describe(*tensor, shape, *format)?;
        }
        [program.whole, program.debug] =
            [self.whole, self.debug].map(|(function, user)| adapt(function, user));
        let kernels = self.kernels.iter().map(|kernel| kernel.unwrap_or_default());
        let launches: Vec<_> = kernels.map(|kernel| (kernel.launch, User(kernel.user))).collect();
        program.rows = Some(Box::new(move |row: LaunchRow| {
            let launches = &launches[..];
            row.launch(|_, call| {
                let (function, user) = launches[call.kernel()];
                invoke(function, user, call)
            })
        }));
        Ok(program)
    }
}

/// Makes a program with no code yet, from a copy of the graph.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_program_new(
    graph: Option<&plansmith_memory_graph>,
    program: Option<&mut *mut plansmith_runtime_program>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(program, error, || {
        let graph = required(graph, "graph")?.0.clone();
        let none = (None, User(null_mut()));
        Ok(plansmith_runtime_program {
            kernels: vec![None; graph.kernels().len()],
            graph,
            descriptions: Vec::new(),
            whole: none,
            debug: none,
        })
    })
}

/// Gives a kernel its code; NULL marks it as skipped. Every kernel needs this, unless the graph is
/// launched whole. Its user pointer must outlive the runtimes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_runtime_program_set_kernel(
    program: Option<&mut plansmith_runtime_program>,
    index: usize,
    kernel: *const plansmith_runtime_kernel,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        let program = required(program, "program")?;
        item(&program.kernels, index, "kernel")?;
        // SAFETY: the struct is NULL or set up.
        program.kernels[index] = Some(unsafe { read_growable(kernel, "kernel") }?);
        Ok(())
    })
}

/// Gives a tensor the dimensions that its views show, and its format: a number of the host's for
/// its layout, 0 by default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_runtime_program_describe(
    program: Option<&mut plansmith_runtime_program>,
    tensor: usize,
    shape: *const i64,
    rank: usize,
    format: u32,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        let program = required(program, "program")?;
        item(program.graph.tensors(), tensor, "tensor")?;
        // SAFETY: the caller gives `rank` dimensions.
        program.descriptions.push((tensor, unsafe { slice(shape, rank, "shape") }?.into(), format));
        Ok(())
    })
}

/// Launches the whole graph through one callback, in place of its kernels. The call's inputs are
/// all tensors by index, and its workspaces those of all kernels.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_program_set_graph_launch(
    program: Option<&mut plansmith_runtime_program>,
    callback: plansmith_runtime_call_fn,
    user: *mut c_void,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        required(program, "program")?.whole = (callback, User(user));
        Ok(())
    })
}

/// Sets a callback that runs after each run, with the devices idle. The call's outputs are the
/// graph's, in order.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_program_set_debug(
    program: Option<&mut plansmith_runtime_program>,
    callback: plansmith_runtime_call_fn,
    user: *mut c_void,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        required(program, "program")?.debug = (callback, User(user));
        Ok(())
    })
}

/// Frees a program. Its runtimes do not need it.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_runtime_program_free(program: Option<Box<plansmith_runtime_program>>) {
    free(program);
}
