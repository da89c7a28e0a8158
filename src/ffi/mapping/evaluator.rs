//! Scoring flat arrays of mappings.

use super::evaluation::{PLANSMITH_MAPPING_VALID, c_violation};
use super::parts::plansmith_mapping_nest;
use super::problem::plansmith_mapping_problem;
use crate::base::error::ensure;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::support::{free, guard, put_handle, put_value, required, slice, slice_mut};
use crate::mapping::{Evaluator, Score};

/// A problem made ready to score mappings that are given as rows of numbers. Threads may share it.
/// Free it with plansmith_mapping_evaluator_free.
///
/// For each level, innermost first, a row holds 4 * dimensions + 2 numbers: the temporal factor of
/// each dimension; the dimensions' indices from the innermost temporal loop outwards; the same two
/// lists for the spatial loops; how many of the spatial order lie along X; and the kept tensors,
/// bit i for tensor i.
pub struct plansmith_mapping_evaluator(Evaluator);

/// The score of one row. It is kept in arrays, so it will never grow.
#[repr(C)]
pub struct plansmith_mapping_score {
    /// UINT64_MAX for an invalid mapping.
    pub cycles: u64,
    /// Infinity for an invalid mapping.
    pub energy_pj: f64,
    /// 0 for an invalid mapping.
    pub utilization: f64,
    /// PLANSMITH_MAPPING_VALID, or a PLANSMITH_MAPPING_INVALID_.
    pub invalid: i32,
    /// Always 0.
    pub reserved: i32,
}

/// Prepares a copy of a problem.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_evaluator_new(
    problem: Option<&plansmith_mapping_problem>,
    evaluator: Option<&mut *mut plansmith_mapping_evaluator>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(evaluator, error, || {
        Ok(plansmith_mapping_evaluator(Evaluator::new(&required(problem, "problem")?.0)))
    })
}

/// The numbers in one row.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_evaluator_row_length(
    evaluator: Option<&plansmith_mapping_evaluator>,
    length: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(length, error, || Ok(required(evaluator, "evaluator")?.0.row_len()))
}

/// Writes the row of a mapping.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_evaluator_encode(
    evaluator: Option<&plansmith_mapping_evaluator>,
    nest: Option<&plansmith_mapping_nest>,
    row: *mut u32,
    length: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        let encoded = required(evaluator, "evaluator")?.0.encode(&required(nest, "nest")?.0)?;
        ensure!(length == encoded.len(), "a row has {} numbers, not {length}", encoded.len());
        // SAFETY: the array holds `length` items.
        unsafe { slice_mut(row, length, "row") }.map(|row| row.copy_from_slice(&encoded))
    })
}

/// Makes the mapping in a row.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_evaluator_decode(
    evaluator: Option<&plansmith_mapping_evaluator>,
    row: *const u32,
    length: usize,
    nest: Option<&mut *mut plansmith_mapping_nest>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(nest, error, || {
        // SAFETY: the array holds `length` items.
        required(evaluator, "evaluator")?
            .0
            .decode(unsafe { slice(row, length, "row") }?)
            .map(plansmith_mapping_nest)
    })
}

/// Scores `count` rows into `count` scores, on `threads` threads (0: one for each core). Nothing is
/// allocated for a row, and on one thread nothing for a call once it is warm.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_evaluator_score(
    evaluator: Option<&plansmith_mapping_evaluator>,
    rows: *const u32,
    count: usize,
    threads: usize,
    scores: *mut plansmith_mapping_score,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        let evaluator = &required(evaluator, "evaluator")?.0;
        // SAFETY: the arrays hold `count` rows and `count` scores.
        let (rows, scores) = unsafe {
            (
                slice(rows, count.saturating_mul(evaluator.row_len()), "rows")?,
                slice_mut(scores, count, "scores")?,
            )
        };
        evaluator.score_into(rows, scores, threads, |outcome| {
            let invalid = outcome.err().map_or(PLANSMITH_MAPPING_VALID, c_violation);
            let Score { cycles, energy_pj, utilization } = outcome.unwrap_or(Score {
                cycles: u64::MAX,
                energy_pj: f64::INFINITY,
                utilization: 0.0,
            });
            plansmith_mapping_score { cycles, energy_pj, utilization, invalid, reserved: 0 }
        })
    })
}

/// Frees an evaluator; NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_evaluator_free(
    evaluator: Option<Box<plansmith_mapping_evaluator>>,
) {
    free(evaluator)
}
