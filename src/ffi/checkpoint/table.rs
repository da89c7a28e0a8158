//! Rotor's tables.

use super::chain::plansmith_checkpoint_chain;
use crate::checkpoint::{Choice, Table};
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::{plansmith_control, with_control};
use crate::ffi::support::{free, guard, put_handle, put_value, required, slice_mut};

/// A back-pointer: keep the first stage whole. One above 0 is the stage whose input is checkpointed.
pub const PLANSMITH_CHECKPOINT_KEEP: i32 = -1;
/// The back-pointer of a single stage, and of a cell whose cost is infinite.
pub const PLANSMITH_CHECKPOINT_NO_CHOICE: i32 = 0;

/// For each memory from 0 to slots and each first <= last from 0 to L (the loss), the least time of
/// those stages and its back-pointer. It never changes and does not need its chain. The caller
/// frees it with plansmith_checkpoint_table_free.
pub struct plansmith_checkpoint_table(Table);

/// Fills the tables of a chain whose sizes are in slots, as ColossalAI's Python solver does. The
/// control's limits do not apply; cancelling gives PLANSMITH_ERROR_CANCELLED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_table_new(
    chain: Option<&plansmith_checkpoint_chain>,
    slots: usize,
    control: *const plansmith_control,
    table: Option<&mut *mut plansmith_checkpoint_table>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(table, error, || {
        let chain = &required(chain, "chain")?.0;
        // SAFETY: the control is NULL or set up.
        unsafe { with_control(control, |control| Table::new(chain, slots, control)) }
            .map(plansmith_checkpoint_table)
    })
}

/// L: the stages, without the loss.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_table_stages(
    table: Option<&plansmith_checkpoint_table>,
    stages: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(stages, error, || Ok(required(table, "table")?.0.stages()))
}

/// One cost; INFINITY where the stages do not fit.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_table_cost(
    table: Option<&plansmith_checkpoint_table>,
    memory: usize,
    first: usize,
    last: usize,
    cost: Option<&mut f64>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(cost, error, || required(table, "table")?.0.cost(memory, first, last))
}

/// One back-pointer: PLANSMITH_CHECKPOINT_KEEP, PLANSMITH_CHECKPOINT_NO_CHOICE or a stage.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_table_choice(
    table: Option<&plansmith_checkpoint_table>,
    memory: usize,
    first: usize,
    last: usize,
    choice: Option<&mut i32>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(choice, error, || {
        Ok(match required(table, "table")?.0.choice(memory, first, last)? {
            Some(Choice::Keep) => PLANSMITH_CHECKPOINT_KEEP,
            Some(Choice::Split(stage)) => stage as i32,
            None => PLANSMITH_CHECKPOINT_NO_CHOICE,
        })
    })
}

/// Writes all costs, indexed by memory, first and last in that order, with INFINITY where
/// last < first. `count` must be (slots + 1) * (L + 1) * (L + 1).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_table_costs(
    table: Option<&plansmith_checkpoint_table>,
    costs: *mut f64,
    count: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the array holds `count` items.
    let costs = unsafe { slice_mut(costs, count, "costs") };
    guard(error, || required(table, "table")?.0.write_costs(costs?))
}

/// Writes all back-pointers, laid out as the costs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_checkpoint_table_choices(
    table: Option<&plansmith_checkpoint_table>,
    choices: *mut i32,
    count: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the array holds `count` items.
    let choices = unsafe { slice_mut(choices, count, "choices") };
    guard(error, || required(table, "table")?.0.write_choices(choices?))
}

/// Frees a table.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_checkpoint_table_free(table: Option<Box<plansmith_checkpoint_table>>) {
    free(table);
}
