//! The C face of `estimate`.

use std::ffi::c_char;

use super::common::{plansmith_code, plansmith_error};
use super::support::{free, item, path, put_handle, put_string, put_value, required, text};
use crate::estimate::Estimates;

/// An estimate for each row of a table of runs. It never changes.
pub struct plansmith_estimate_table(Estimates);

/// What one training step, or one batch of generation, should take. The JSON has the parts of
/// each figure, and what was assumed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct plansmith_estimate_row {
    /// The row's line in the file, counted from 1.
    pub line: u64,
    /// Its time, even if it does not fit.
    pub time_s: f64,
    /// What its fullest GPU needs.
    pub memory_bytes: u64,
    /// 1 if the GPU has that much, and otherwise 0.
    pub fits: i32,
}

/// Estimates each row of CSV text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_estimate_table_parse(
    csv: *const c_char,
    table: Option<&mut *mut plansmith_estimate_table>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(table, error, || {
        // SAFETY: the caller gives a C string.
        Estimates::parse(unsafe { text(csv, "csv") }?).map(plansmith_estimate_table)
    })
}

/// Estimates each row of a CSV file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_estimate_table_load(
    file: *const c_char,
    table: Option<&mut *mut plansmith_estimate_table>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(table, error, || {
        // SAFETY: the caller gives a C string.
        Estimates::load(unsafe { path(file, "file") }?).map(plansmith_estimate_table)
    })
}

/// Frees a table.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_estimate_table_free(table: Option<Box<plansmith_estimate_table>>) {
    free(table);
}

/// How many rows there are.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_estimate_table_row_count(
    table: Option<&plansmith_estimate_table>,
    count: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(count, error, || Ok(required(table, "table")?.0.rows.len()))
}

/// The estimate for a row, in the table's order.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_estimate_table_row(
    table: Option<&plansmith_estimate_table>,
    index: usize,
    row: Option<&mut plansmith_estimate_row>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(row, error, || {
        let row = item(&required(table, "table")?.0.rows, index, "row")?;
        Ok(plansmith_estimate_row {
            line: row.line,
            time_s: row.time_s,
            memory_bytes: row.memory_bytes,
            fits: row.fits.into(),
        })
    })
}

/// What `plansmith estimate --json` prints.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_estimate_table_to_json(
    table: Option<&plansmith_estimate_table>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(table, "table")?.0.to_json()))
}

/// Estimates each row of CSV text, and gives what `plansmith estimate --json` prints.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_estimate_json(
    csv: *const c_char,
    result: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_string(result, error, || Ok(Estimates::parse(unsafe { text(csv, "csv") }?)?.to_json()))
}
