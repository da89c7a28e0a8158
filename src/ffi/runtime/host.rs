//! The host's allocator and devices.

use std::ffi::{CString, c_char, c_void};
use std::ptr::null_mut;

use super::program::{outcome, plansmith_runtime_view};
use crate::Result;
use crate::ffi::common::plansmith_code;
use crate::ffi::support::{Growable, c_string, guard, write_growable};
use crate::runtime::{Allocation, Host, HostMemory, Stream, Transfer};

/// A copy between devices or formats, valid during the callback. Fields may be added at its end.
#[repr(C)]
pub struct plansmith_runtime_transfer {
    /// The size of this struct in the library.
    pub size: usize,
    /// The tensor's index in the graph.
    pub tensor: usize,
    /// What to read, with its size and shape.
    pub source: plansmith_runtime_view,
    /// Where to write it.
    pub destination: *mut c_void,
    pub source_device: *const c_char,
    pub destination_device: *const c_char,
    /// The copy may be queued on this device's `stream`; it must come after that stream's earlier work.
    pub stream_device: *const c_char,
    pub stream: u32,
    pub source_format: u32,
    pub destination_format: u32,
}

/// Gives `bytes`, never 0, at a multiple of `alignment`; NULL if there is no memory.
pub type plansmith_runtime_allocate_fn = Option<
    unsafe extern "C" fn(
        device: *const c_char,
        bytes: u64,
        alignment: u64,
        user: *mut c_void,
    ) -> *mut c_void,
>;
/// Takes back a block, which no work uses any more.
pub type plansmith_runtime_free_fn = Option<
    unsafe extern "C" fn(device: *const c_char, data: *mut c_void, bytes: u64, user: *mut c_void),
>;
/// Copies a tensor, changing its format if the two differ. Returns 0 on success.
pub type plansmith_runtime_copy_fn = Option<
    unsafe extern "C" fn(transfer: *const plansmith_runtime_transfer, user: *mut c_void) -> i32,
>;
/// Returns 0 once all work on the device has ended, on every one of its streams.
pub type plansmith_runtime_synchronize_fn =
    Option<unsafe extern "C" fn(device: *const c_char, user: *mut c_void) -> i32>;
/// Makes later work on one stream wait for all that has been launched on another. Returns 0 on success.
pub type plansmith_runtime_wait_fn = Option<
    unsafe extern "C" fn(
        device: *const c_char,
        stream: u32,
        on_device: *const c_char,
        on_stream: u32,
        user: *mut c_void,
    ) -> i32,
>;

/// Memory and devices; NULL stands for the defaults, which serve the device "cpu" from host memory.
/// Every callback runs on the thread that called the runtime, and must not throw or longjmp.
#[repr(C)]
pub struct plansmith_runtime_host {
    /// Set by plansmith_runtime_host_init.
    pub size: usize,
    /// NULL, together with `free`, for host memory, whose blocks C's free takes back.
    pub allocate: plansmith_runtime_allocate_fn,
    /// Given if and only if `allocate` is.
    pub free: plansmith_runtime_free_fn,
    /// NULL for memmove, which serves only copies within "cpu" and one format. Outputs on another
    /// device then have blocks of their own, beside the arena.
    pub copy: plansmith_runtime_copy_fn,
    /// Runs before memory is freed or handed over. NULL if launches end before they return.
    pub synchronize: plansmith_runtime_synchronize_fn,
    /// Runs for edges between streams. NULL to synchronize the other device instead.
    pub wait: plansmith_runtime_wait_fn,
    /// Handed to each callback.
    pub user: *mut c_void,
}

impl Default for plansmith_runtime_host {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            allocate: None,
            free: None,
            copy: None,
            synchronize: None,
            wait: None,
            user: null_mut(),
        }
    }
}

// SAFETY: it starts with its size and holds numbers and nullable pointers.
unsafe impl Growable for plansmith_runtime_host {}

/// Sets the defaults. Pass sizeof *host as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_runtime_host_init(
    host: *mut plansmith_runtime_host,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(host, size, Default::default()) })
}

/// Frees a block that was handed over by a runtime with the default allocator, as C's free does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_runtime_host_memory_free(data: *mut c_void) {
    // SAFETY: the block is NULL or the default allocator's.
    unsafe { libc::free(data) }
}

pub(super) struct ForeignHost {
    callbacks: plansmith_runtime_host,
    names: Vec<(String, CString)>,
}

// SAFETY: the header says on which threads the callbacks run.
unsafe impl Send for ForeignHost {}

impl ForeignHost {
    pub(super) fn new(callbacks: plansmith_runtime_host) -> Self {
        Self { callbacks, names: Vec::new() }
    }

    /// A device's name as a C string that lives as long as the runtime.
    fn name(&mut self, device: &str) -> *const c_char {
        let index = self.names.iter().position(|name| name.0 == device).unwrap_or_else(|| {
            self.names.push((device.into(), c_string(device)));
            self.names.len() - 1
        });
        self.names[index].1.as_ptr()
    }
}

// SAFETY: the header asks the same of the callbacks.
unsafe impl Host for ForeignHost {
    fn allocate(&mut self, device: &str, bytes: u64, alignment: u64) -> Result<*mut c_void> {
        match self.callbacks.allocate {
            Some(allocate) => {
                // SAFETY: the host's own callback, with its own pointer.
                Ok(unsafe { allocate(self.name(device), bytes, alignment, self.callbacks.user) })
            }
            None => HostMemory.allocate(device, bytes, alignment),
        }
    }

    unsafe fn free(&mut self, device: &str, block: Allocation) {
        // SAFETY: the block goes back to the allocator that gave it.
        unsafe {
            match self.callbacks.free {
                Some(free) => free(self.name(device), block.data, block.bytes, self.callbacks.user),
                None => HostMemory.free(device, block),
            }
        }
    }

    unsafe fn copy(&mut self, transfer: &Transfer) -> Result<()> {
        let Some(copy) = self.callbacks.copy else {
            // SAFETY: the same contract.
            return unsafe { HostMemory.copy(transfer) };
        };
        let Transfer { tensor, from, to, stream } = *transfer;
        let transfer = plansmith_runtime_transfer {
            size: size_of::<plansmith_runtime_transfer>(),
            tensor,
            source: from.view.into(),
            destination: to.view.data,
            source_device: self.name(from.device),
            destination_device: self.name(to.device),
            stream_device: self.name(stream.device),
            stream: stream.index,
            source_format: from.format,
            destination_format: to.format,
        };
        // SAFETY: the host's own callback, with its own pointer.
        outcome(unsafe { copy(&transfer, self.callbacks.user) })
    }

    fn copies_within(&self, device: &str) -> bool {
        self.callbacks.copy.is_some() || HostMemory.copies_within(device)
    }

    fn synchronize(&mut self, device: &str) -> Result<()> {
        let Some(synchronize) = self.callbacks.synchronize else { return Ok(()) };
        // SAFETY: the host's own callback, with its own pointer.
        outcome(unsafe { synchronize(self.name(device), self.callbacks.user) })
    }

    fn wait(&mut self, stream: Stream, on: Stream) -> Result<()> {
        let Some(wait) = self.callbacks.wait else { return self.synchronize(on.device) };
        // SAFETY: the host's own callback, with its own pointer.
        outcome(unsafe {
            wait(
                self.name(stream.device),
                stream.index,
                self.name(on.device),
                on.index,
                self.callbacks.user,
            )
        })
    }
}
