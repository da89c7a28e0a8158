//! What a kernel's callbacks are handed.

use std::ffi::c_void;
use std::ptr;

use crate::Result;
use crate::base::error::check_limit;

/// The most dimensions of a shape.
pub const MAX_RANK: usize = 8;
const MAX_BYTES: u64 = 1 << 56;

/// A tensor's address, size and shape. The runtime never reads or writes through the address.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub struct View {
    /// Null where a tensor has no memory, or where only its shape is given.
    pub data: *mut c_void,
    /// Its size.
    pub bytes: u64,
    rank: usize,
    shape: [i64; MAX_RANK],
}

// SAFETY: the address is a plain number to a view; whoever follows it answers for that.
#[allow(unsafe_code)]
unsafe impl Send for View {}
// SAFETY: as above.
#[allow(unsafe_code)]
unsafe impl Sync for View {}

impl View {
    /// A view with no dimensions.
    pub fn new(data: *mut c_void, bytes: u64) -> Self {
        Self { data, bytes, rank: 0, shape: [0; MAX_RANK] }
    }

    /// The dimensions, which mean something only to the host.
    pub fn shape(&self) -> &[i64] {
        &self.shape[..self.rank.min(MAX_RANK)]
    }

    /// Sets the dimensions and the size that goes with them.
    pub fn set_shape(&mut self, shape: &[i64], bytes: u64) -> Result<()> {
        check_limit("dimensions", shape.len(), MAX_RANK)?;
        self.shape[..shape.len()].copy_from_slice(shape);
        (self.rank, self.bytes) = (shape.len(), bytes);
        Ok(())
    }

    pub(super) fn sized(bytes: u64) -> Self {
        Self::new(ptr::null_mut(), bytes)
    }

    pub(super) fn at(self, data: *mut c_void) -> Self {
        Self { data, ..self }
    }

    /// Takes another's size and dimensions, and says whether they differ from those it had.
    #[inline(always)]
    pub(super) fn take_shape(&mut self, other: &Self) -> bool {
        let mut differs = (self.bytes != other.bytes) | (self.rank != other.rank);
        (self.bytes, self.rank) = (other.bytes, other.rank);
        // With an exit of its own the loop stays a few moves, and becomes no call or vector code.
        for axis in 0..MAX_RANK {
            if axis >= other.rank {
                break;
            }
            differs |= self.shape[axis] != other.shape[axis];
            self.shape[axis] = other.shape[axis];
        }
        differs
    }

    #[inline(always)]
    pub(super) fn is_valid(&self) -> bool {
        self.rank <= MAX_RANK && self.bytes <= MAX_BYTES
    }

    /// A C host writes the fields directly.
    pub(crate) fn validate(&self) -> Result<()> {
        check_limit("dimensions", self.rank, MAX_RANK)?;
        check_limit("bytes", self.bytes, MAX_BYTES)
    }
}

/// Where one kernel's views lie in a list: its inputs from `inputs`, and so on up to `end`.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Frame {
    pub inputs: u32,
    pub outputs: u32,
    pub workspaces: u32,
    pub end: u32,
    pub kernel: u32,
    pub stream: u32,
}

impl Frame {
    pub fn moved(self, by: u32) -> Self {
        let [inputs, outputs, workspaces, end] =
            [self.inputs, self.outputs, self.workspaces, self.end].map(|at| at + by);
        Self { inputs, outputs, workspaces, end, ..self }
    }
}

/// One call of a kernel.
#[derive(Debug)]
pub struct Call<'a> {
    pub(super) views: &'a mut [View],
    pub(super) frame: &'a Frame,
}

impl Call<'_> {
    /// The kernel's index in the graph.
    #[inline]
    pub fn kernel(&self) -> usize {
        self.frame.kernel as usize
    }

    /// The stream to launch on.
    #[inline]
    pub fn stream(&self) -> u32 {
        self.frame.stream
    }

    /// Its inputs, and then its shape inputs.
    #[inline]
    pub fn inputs(&self) -> &[View] {
        &self.views[self.frame.inputs as usize..self.frame.outputs as usize]
    }

    /// Its outputs.
    #[inline]
    pub fn outputs(&self) -> &[View] {
        &self.views[self.frame.outputs as usize..self.frame.workspaces as usize]
    }

    /// Its workspaces.
    #[inline]
    pub fn workspaces(&self) -> &[View] {
        &self.views[self.frame.workspaces as usize..self.frame.end as usize]
    }

    /// Its outputs, for setting their shapes in `infer` and `settle`.
    pub fn outputs_mut(&mut self) -> &mut [View] {
        &mut self.views[self.frame.outputs as usize..self.frame.workspaces as usize]
    }

    /// Its workspaces, for setting their sizes in `resize`.
    pub fn workspaces_mut(&mut self) -> &mut [View] {
        &mut self.views[self.frame.workspaces as usize..self.frame.end as usize]
    }

    /// The first input, output and workspace, and how many there are of each.
    #[inline]
    pub(crate) fn raw(&mut self) -> [(*mut View, usize); 3] {
        let (views, Frame { inputs, outputs, workspaces, end, .. }) =
            (self.views.as_mut_ptr(), *self.frame);
        let part = |from: u32, to: u32| (views.wrapping_add(from as usize), (to - from) as usize);
        [part(inputs, outputs), part(outputs, workspaces), part(workspaces, end)]
    }
}

/// Kernels that are launched one after the other with nothing in between.
pub(crate) struct LaunchRow<'a> {
    pub(super) views: &'a mut [View],
    pub(super) frames: &'a [Frame],
}

/// A failure, and the position of its kernel in the row.
pub(crate) type RowResult = std::result::Result<(), (usize, crate::Error)>;

impl LaunchRow<'_> {
    #[inline]
    pub(crate) fn launch(
        self,
        mut launch: impl FnMut(usize, &mut Call) -> Result<()>,
    ) -> RowResult {
        for (position, frame) in self.frames.iter().enumerate() {
            launch(position, &mut Call { views: self.views, frame })
                .map_err(|error| (position, error))?;
        }
        Ok(())
    }
}
