//! Buffers with lifetimes.

use std::ffi::c_char;
use std::ptr::null;

use super::plan::{
    PLANSMITH_MEMORY_NONE, plansmith_memory_options, plansmith_memory_plan, read_options, search,
    unless_none,
};
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::plansmith_control;
use crate::ffi::support::{
    Growable, free, guard, optional_text, path, put_handle, put_string, put_value, read_growable,
    required, slice, text, write_growable,
};
use crate::memory::{Buffer, Gap, Problem};

/// Buffers that share one arena. The caller frees it with plansmith_memory_problem_free.
pub struct plansmith_memory_problem(pub(super) Problem);

/// A pause in a buffer's life, during [lower, upper). Only its bytes [window_start, window_end) stay
/// in use; leave both 0 for none.
#[repr(C)]
pub struct plansmith_memory_gap {
    pub lower: i64,
    pub upper: i64,
    pub window_start: u64,
    pub window_end: u64,
}

/// A block of memory that is in use during [lower, upper).
#[repr(C)]
pub struct plansmith_memory_buffer {
    /// Set by plansmith_memory_buffer_init.
    pub size: usize,
    /// Unique in its problem.
    pub id: *const c_char,
    /// In any unit of time.
    pub lower: i64,
    /// The first time after its life.
    pub upper: i64,
    /// Its size.
    pub bytes: u64,
    /// The offset is a multiple of this; 1 by default.
    pub alignment: u64,
    /// An offset that the plan must keep; PLANSMITH_MEMORY_NONE by default.
    pub offset: u64,
    /// An offset to try first; PLANSMITH_MEMORY_NONE by default.
    pub hint: u64,
    /// Pauses in its life.
    pub gaps: *const plansmith_memory_gap,
    /// How many.
    pub gap_count: usize,
    /// NULL, or a name; each device has an arena of its own.
    pub device: *const c_char,
    /// How often each byte is read or written, which decides its bank; 1 by default.
    pub uses: u64,
}

impl Default for plansmith_memory_buffer {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            id: null(),
            lower: 0,
            upper: 0,
            bytes: 0,
            alignment: 1,
            offset: PLANSMITH_MEMORY_NONE,
            hint: PLANSMITH_MEMORY_NONE,
            gaps: null(),
            gap_count: 0,
            device: null(),
            uses: 1,
        }
    }
}

// SAFETY: it starts with its size and holds numbers and nullable pointers.
unsafe impl Growable for plansmith_memory_buffer {}

/// Sets the defaults. Pass sizeof *buffer as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_buffer_init(
    buffer: *mut plansmith_memory_buffer,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(buffer, size, Default::default()) })
}

/// Makes a problem with no buffers.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_memory_problem_new(
    problem: Option<&mut *mut plansmith_memory_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(problem, error, || Ok(plansmith_memory_problem(Problem::new())))
}

/// Adds a buffer and gives its index; they count from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_problem_add_buffer(
    problem: Option<&mut plansmith_memory_problem>,
    buffer: *const plansmith_memory_buffer,
    index: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the struct is set up, and its pointers are as it describes them.
    put_value(index, error, || unsafe {
        let given = read_growable(buffer, "buffer")?;
        let gap = |gap: &plansmith_memory_gap| Gap {
            time: gap.lower..gap.upper,
            window: gap.window_start..gap.window_end,
        };
        required(problem, "problem")?.0.add_buffer(Buffer {
            id: text(given.id, "the buffer's id")?.into(),
            uses: given.uses,
            lifetime: given.lower..given.upper,
            size: given.bytes,
            alignment: given.alignment,
            offset: unless_none(given.offset),
            hint: unless_none(given.hint),
            gaps: slice(given.gaps, given.gap_count, "gaps")?.iter().map(gap).collect(),
            device: optional_text(given.device, "device")?.unwrap_or_default().into(),
        })
    })
}

/// Writes MiniMalloc's CSV, with the plan's offsets unless the plan is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_memory_problem_to_csv(
    problem: Option<&plansmith_memory_problem>,
    plan: Option<&plansmith_memory_plan>,
    csv: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(csv, error, || required(problem, "problem")?.0.to_csv(plan.map(|plan| &plan.0)))
}

/// Reads a file of MiniMalloc's CSV.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_problem_load(
    file: *const c_char,
    problem: Option<&mut *mut plansmith_memory_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(problem, error, || {
        // SAFETY: the caller gives a C string.
        Problem::load(unsafe { path(file, "file") }?).map(plansmith_memory_problem)
    })
}

/// Writes MiniMalloc's CSV to a file, whole or not at all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_problem_save(
    problem: Option<&plansmith_memory_problem>,
    file: *const c_char,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    guard(error, || required(problem, "problem")?.0.save(unsafe { path(file, "file") }?))
}

/// Reads the text of MiniMalloc's CSV.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_problem_parse(
    csv: *const c_char,
    problem: Option<&mut *mut plansmith_memory_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(problem, error, || {
        // SAFETY: the caller gives a C string.
        Problem::parse(unsafe { text(csv, "csv") }?).map(plansmith_memory_problem)
    })
}

/// Searches for offsets.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_problem_plan(
    problem: Option<&plansmith_memory_problem>,
    options: *const plansmith_memory_options,
    control: *const plansmith_control,
    plan: Option<&mut *mut plansmith_memory_plan>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the structs are NULL or set up.
    put_handle(plan, error, || unsafe {
        search(options, control, |options, control| {
            required(problem, "problem")?.0.plan(options, control)
        })
    })
}

/// Checks offsets from any source, one for each buffer.
/// Gives the first broken rule; empty text means that the plan is valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_memory_problem_check(
    problem: Option<&plansmith_memory_problem>,
    offsets: *const u64,
    count: usize,
    options: *const plansmith_memory_options,
    violation: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives `count` offsets, and options that are NULL or set up.
    put_string(violation, error, || unsafe {
        let verdict = required(problem, "problem")?
            .0
            .check(slice(offsets, count, "offsets")?, &read_options(options)?)?;
        Ok(verdict.violation.unwrap_or_default())
    })
}

/// Frees a problem.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_memory_problem_free(problem: Option<Box<plansmith_memory_problem>>) {
    free(problem);
}
