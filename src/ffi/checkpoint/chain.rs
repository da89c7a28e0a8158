//! Chains.

use std::ffi::c_char;
use std::ptr::null;

use crate::checkpoint::Chain;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::support::{
    Growable, free, guard, path, put_handle, put_string, read_growable, required, slice, text,
    write_growable,
};

/// The times and sizes of L stages and of the loss after them. It never changes. The caller frees
/// it with plansmith_checkpoint_chain_free.
pub struct plansmith_checkpoint_chain(pub(super) Chain);

/// A chain's lists, laid out as in ColossalAI's Chain.
#[repr(C)]
pub struct plansmith_checkpoint_lists {
    /// Set by plansmith_checkpoint_lists_init.
    pub size: usize,
    /// L, without the loss.
    pub stages: usize,
    /// L forward times.
    pub ftime: *const f64,
    /// L + 1 backward times; the last is that of the loss.
    pub btime: *const f64,
    /// L + 1 sizes: the input, then each stage's output.
    pub x: *const u64,
    /// L + 1 sizes: an unused one, then all that each stage saves, with its output.
    pub xbar: *const u64,
    /// L sizes: each forward's peak above its xbar.
    pub ftmp: *const u64,
    /// L + 1 sizes: the peak of each backward, and of the loss, above the level at its start.
    pub btmp: *const u64,
    /// L sizes: the peak above its output of each forward that saves nothing. NULL stands for ftmp.
    pub ftmp_nograd: *const u64,
}

impl Default for plansmith_checkpoint_lists {
    fn default() -> Self {
        let [x, xbar, ftmp, btmp, ftmp_nograd] = [null(); 5];
        let (size, ftime, btime) = (size_of::<Self>(), null(), null());
        Self { size, stages: 0, ftime, btime, x, xbar, ftmp, btmp, ftmp_nograd }
    }
}

// SAFETY: it starts with its size and holds numbers and nullable pointers.
unsafe impl Growable for plansmith_checkpoint_lists {}

/// Sets the defaults. Pass sizeof *lists as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_lists_init(
    lists: *mut plansmith_checkpoint_lists,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(lists, size, Default::default()) })
}

/// Makes a chain from a copy of the lists.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_chain_new(
    lists: *const plansmith_checkpoint_lists,
    chain: Option<&mut *mut plansmith_checkpoint_chain>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the struct is set up, and each list has the length that the header states.
    put_handle(chain, error, || unsafe {
        required((!lists.is_null()).then_some(()), "lists")?;
        let lists = read_growable(lists, "lists")?;
        let stages = lists.stages;
        Chain::check_stages(stages)?;
        let sizes = |list, count, name| slice(list, count, name).map(<[u64]>::to_vec);
        let mut chain = Chain::new(
            slice(lists.ftime, stages, "ftime")?.to_vec(),
            slice(lists.btime, stages + 1, "btime")?.to_vec(),
            sizes(lists.x, stages + 1, "x")?,
            sizes(lists.xbar, stages + 1, "xbar")?,
            sizes(lists.ftmp, stages, "ftmp")?,
            sizes(lists.btmp, stages + 1, "btmp")?,
        )?;
        if !lists.ftmp_nograd.is_null() {
            chain = chain.with_ftmp_nograd(sizes(lists.ftmp_nograd, stages, "ftmp_nograd")?)?;
        }
        Ok(plansmith_checkpoint_chain(chain))
    })
}

/// Reads a chain from the text of its file, in which a stage may have several options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_chain_parse(
    json: *const c_char,
    chain: Option<&mut *mut plansmith_checkpoint_chain>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the argument is NULL or a C string.
    let json = unsafe { text(json, "json") };
    put_handle(chain, error, || Chain::parse(json?).map(plansmith_checkpoint_chain))
}

/// Reads a chain's file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_chain_load(
    file: *const c_char,
    chain: Option<&mut *mut plansmith_checkpoint_chain>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the argument is NULL or a C string.
    let file = unsafe { path(file, "file") };
    put_handle(chain, error, || Chain::load(file?).map(plansmith_checkpoint_chain))
}

/// Writes a chain's file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_chain_save(
    chain: Option<&plansmith_checkpoint_chain>,
    file: *const c_char,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the argument is NULL or a C string.
    guard(error, || required(chain, "chain")?.0.save(unsafe { path(file, "file") }?))
}

/// The text of a chain's file, for plansmith_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_chain_to_json(
    chain: Option<&plansmith_checkpoint_chain>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(chain, "chain")?.0.to_json()))
}

/// A new chain with every size divided by `unit` and rounded up.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_chain_in_units(
    chain: Option<&plansmith_checkpoint_chain>,
    unit: u64,
    rounded: Option<&mut *mut plansmith_checkpoint_chain>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(rounded, error, || {
        required(chain, "chain")?.0.in_units(unit).map(plansmith_checkpoint_chain)
    })
}

/// Frees a chain.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_chain_free(chain: Option<Box<plansmith_checkpoint_chain>>) {
    free(chain);
}
