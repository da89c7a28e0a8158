//! What the host does for the runtime, and what is done by default: host memory.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;

use super::call::View;
use crate::base::error::ensure;
use crate::{Error, ErrorKind, Result};

/// The one device whose memory is the host's own.
const CPU: &str = "cpu";

/// A block from a host's allocator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocation {
    /// Its start; null if it has no bytes, and then there is nothing to free.
    pub data: *mut c_void,
    /// The size that was asked of the allocator.
    pub bytes: u64,
}

// SAFETY: the address is a plain number to an allocation; whoever follows it answers for that.
unsafe impl Send for Allocation {}

impl Allocation {
    pub(super) const NONE: Self = Self { data: ptr::null_mut(), bytes: 0 };
}

/// One end of a copy.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Place<'a> {
    /// The address, size and shape.
    pub view: View,
    /// The device.
    pub device: &'a str,
    /// A number of the host's for the layout.
    pub format: u32,
}

/// A copy between devices or formats.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Transfer<'a> {
    /// The tensor's index in the graph.
    pub tensor: usize,
    /// What to read.
    pub from: Place<'a>,
    /// What to write.
    pub to: Place<'a>,
    /// The copy may be queued on this stream; it must come after the stream's earlier work.
    pub stream: Stream<'a>,
}

/// A queue of kernels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stream<'a> {
    /// Its device.
    pub device: &'a str,
    /// Its number on that device.
    pub index: u32,
}

/// Memory and devices. Every method runs on the thread that called the runtime, and by default
/// serves the device `cpu` from host memory.
///
/// # Safety
/// `allocate` gives memory that nothing else uses until it is freed; on `cpu`, it is host memory.
pub unsafe trait Host: Send {
    /// Gives `bytes`, never 0, at a multiple of `alignment`.
    fn allocate(&mut self, device: &str, bytes: u64, alignment: u64) -> Result<*mut c_void> {
        ensure!(device == CPU, "only {CPU:?} has a default allocator; give one for {device:?}");
        let mut data = ptr::null_mut();
        if let (Ok(bytes), Ok(alignment)) = (usize::try_from(bytes), usize::try_from(alignment)) {
            // SAFETY: it only writes to `data`, and only on success.
            unsafe { libc::posix_memalign(&mut data, alignment.max(size_of::<usize>()), bytes) };
        }
        if data.is_null() {
            Err(Error::new(ErrorKind::OutOfMemory, "host memory is exhausted"))
        } else {
            Ok(data)
        }
    }

    /// Takes a block back.
    ///
    /// # Safety
    /// The block came from this host's `allocate`, and is freed once.
    unsafe fn free(&mut self, _device: &str, block: Allocation) {
        // SAFETY: the default `allocate` made it.
        unsafe { libc::free(block.data) }
    }

    /// Copies a tensor, changing its format if the two differ.
    ///
    /// # Safety
    /// Both places hold their bytes.
    unsafe fn copy(&mut self, transfer: &Transfer) -> Result<()> {
        let Transfer { from, to, .. } = transfer;
        let plain = from.device == CPU && to.device == CPU && from.format == to.format;
        ensure!(
            plain,
            "only a copy within {CPU:?} and one format has a default; give a copy callback"
        );
        // SAFETY: both are host memory, and the runtime gives them one size.
        unsafe {
            to.view.data.cast::<u8>().copy_from(from.view.data.cast(), from.view.bytes as usize)
        };
        Ok(())
    }

    /// Whether [`Self::copy`] serves two places on this device. Where it does not, outputs have
    /// blocks of their own, since they could not be taken out of the arena.
    fn copies_within(&self, device: &str) -> bool {
        device == CPU
    }

    /// Returns once all work on the device has ended. That is the work of all its streams.
    fn synchronize(&mut self, _device: &str) -> Result<()> {
        Ok(())
    }

    /// Makes later work on `stream` wait for all that has been launched on `on`, as an event does.
    fn wait(&mut self, _stream: Stream, on: Stream) -> Result<()> {
        self.synchronize(on.device)
    }
}

/// The host of a graph that runs on `cpu` alone. C's `free` takes its blocks back.
#[derive(Debug, Clone, Copy, Default)]
pub struct HostMemory;

// SAFETY: the defaults keep the contract.
unsafe impl Host for HostMemory {}
