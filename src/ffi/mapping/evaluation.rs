//! The cost of one mapping.

use std::ffi::c_char;

use super::parts::plansmith_mapping_nest;
use super::problem::plansmith_mapping_problem;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::support::{
    Growable, free, guard, put_handle, put_string, required, text, write_growable,
};
use crate::mapping::{Cost, Evaluation, Problem, Violation};
use crate::{Error, Result};

/// A mapping's cost, or why it has none. Threads may share it. Free it with
/// plansmith_mapping_evaluation_free.
pub struct plansmith_mapping_evaluation(pub(super) Evaluation);

/// The mapping is valid.
pub const PLANSMITH_MAPPING_VALID: i32 = 0;
/// The tiles do not fit a buffer.
pub const PLANSMITH_MAPPING_INVALID_CAPACITY: i32 = 1;
/// The spatial loops need more instances than there are.
pub const PLANSMITH_MAPPING_INVALID_FANOUT: i32 = 2;
/// A dimension's factors do not multiply to its size.
pub const PLANSMITH_MAPPING_INVALID_FACTORS: i32 = 3;
/// No level keeps one of the tensors.
pub const PLANSMITH_MAPPING_INVALID_BYPASS: i32 = 4;
/// The tiles fill less of a buffer than its min_utilization.
pub const PLANSMITH_MAPPING_INVALID_UNDERUSED: i32 = 5;
/// A row's order is not a permutation, or its set of kept tensors has a stray bit.
pub const PLANSMITH_MAPPING_INVALID_MALFORMED: i32 = 6;
/// A count would not fit 64 bits.
pub const PLANSMITH_MAPPING_INVALID_OVERFLOW: i32 = 7;
/// A sparse format has too few ranks for the loops, or does not match that of the next level.
pub const PLANSMITH_MAPPING_INVALID_FORMAT: i32 = 8;

pub(super) fn c_violation(violation: Violation) -> i32 {
    match violation {
        Violation::Capacity => PLANSMITH_MAPPING_INVALID_CAPACITY,
        Violation::Fanout => PLANSMITH_MAPPING_INVALID_FANOUT,
        Violation::Factors => PLANSMITH_MAPPING_INVALID_FACTORS,
        Violation::Bypass => PLANSMITH_MAPPING_INVALID_BYPASS,
        Violation::Underused => PLANSMITH_MAPPING_INVALID_UNDERUSED,
        Violation::Malformed => PLANSMITH_MAPPING_INVALID_MALFORMED,
        Violation::Format => PLANSMITH_MAPPING_INVALID_FORMAT,
        Violation::Overflow => PLANSMITH_MAPPING_INVALID_OVERFLOW,
    }
}

/// An evaluation's totals. The figures of a valid mapping are 0 for an invalid one, and the reverse.
#[repr(C)]
#[derive(Default)]
pub struct plansmith_mapping_summary {
    /// The size of this struct.
    pub size: usize,
    /// PLANSMITH_MAPPING_VALID, or a PLANSMITH_MAPPING_INVALID_.
    pub invalid: i32,
    /// Always 0.
    pub reserved: i32,
    /// What an invalid mapping needs: words, instances, or the product of its factors.
    pub needed: u64,
    /// How much of that there is.
    pub available: u64,
    /// Cycles from start to finish.
    pub cycles: u64,
    /// The multiply-accumulates that run.
    pub computes: u64,
    /// Leakage included.
    pub energy_pj: f64,
    /// From 0 to 1.
    pub utilization: f64,
    /// In picojoules times cycles.
    pub edp: f64,
    /// The area of the whole architecture.
    pub area_um2: f64,
    /// No dense mapping of this layer takes fewer cycles.
    pub ideal_cycles: u64,
    /// No dense mapping of this layer takes less energy.
    pub ideal_energy_pj: f64,
    /// The product of the dimensions, of which a sparse design runs only `computes`.
    pub algorithmic_computes: u64,
    /// The computes that take a cycle and do nothing.
    pub gated_computes: u64,
    /// The computes that the compute unit jumps over.
    pub skipped_computes: u64,
}

/// One tensor at one level, in words and for one instance. All is 0 if the tensor bypasses it.
#[repr(C)]
#[derive(Default)]
pub struct plansmith_mapping_accesses {
    /// The size of this struct.
    pub size: usize,
    /// The words of the buffer in use.
    pub capacity: u64,
    /// The instances in use.
    pub instances: u64,
    /// Words read.
    pub reads: u64,
    /// Words written from above.
    pub fills: u64,
    /// Words written from below.
    pub updates: u64,
    /// The energy of all instances' accesses, metadata included.
    pub energy_pj: f64,
    /// The reads of a dense design.
    pub algorithmic_reads: u64,
    /// The fills of a dense design.
    pub algorithmic_fills: u64,
    /// The updates of a dense design.
    pub algorithmic_updates: u64,
    /// Reads that this level idles through.
    pub gated_reads: u64,
    /// Updates that this level idles through.
    pub gated_updates: u64,
    /// Reads that this level jumps over.
    pub skipped_reads: u64,
    /// Updates that this level jumps over.
    pub skipped_updates: u64,
    /// The metadata of the fullest tile, in bits.
    pub metadata_bits: u64,
}

// SAFETY: it starts with its size and holds numbers.
unsafe impl Growable for plansmith_mapping_summary {}
// SAFETY: it starts with its size and holds numbers.
unsafe impl Growable for plansmith_mapping_accesses {}

fn cost(evaluation: Option<&plansmith_mapping_evaluation>) -> Result<&Cost> {
    let outcome = required(evaluation, "evaluation")?.0.outcome.as_ref();
    outcome
        .map_err(|invalid| Error::invalid(format!("the mapping is invalid: {}", invalid.message)))
}

/// Evaluates a mapping; NULL means the one that the problem's files gave. An invalid mapping is a
/// result, not an error.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_problem_evaluate(
    problem: Option<&plansmith_mapping_problem>,
    nest: Option<&plansmith_mapping_nest>,
    evaluation: Option<&mut *mut plansmith_mapping_evaluation>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(evaluation, error, || {
        let problem = &required(problem, "problem")?.0;
        nest.map_or_else(|| problem.evaluate_given(), |nest| problem.evaluate(&nest.0))
            .map(plansmith_mapping_evaluation)
    })
}

/// Writes the totals. Pass sizeof *summary as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_evaluation_summary(
    evaluation: Option<&plansmith_mapping_evaluation>,
    summary: *mut plansmith_mapping_summary,
    size: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        let value = match &required(evaluation, "evaluation")?.0.outcome {
            Ok(cost) => plansmith_mapping_summary {
                cycles: cost.cycles,
                computes: cost.computes,
                energy_pj: cost.energy_pj,
                utilization: cost.utilization,
                edp: cost.edp,
                area_um2: cost.area_um2,
                ideal_cycles: cost.ideal.cycles,
                ideal_energy_pj: cost.ideal.energy_pj,
                algorithmic_computes: cost.algorithmic_computes,
                gated_computes: cost.gated_computes,
                skipped_computes: cost.skipped_computes,
                ..Default::default()
            },
            Err(cause) => plansmith_mapping_summary {
                invalid: c_violation(cause.violation),
                needed: cause.needed,
                available: cause.available,
                ..Default::default()
            },
        };
        // SAFETY: the caller owns `size` bytes.
        unsafe { write_growable(summary, size, value) }
    })
}

/// Writes the accesses of a tensor at a level. Pass sizeof *accesses as the size. It fails for an
/// invalid mapping, and for a level or tensor that the problem lacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_evaluation_accesses(
    evaluation: Option<&plansmith_mapping_evaluation>,
    level: *const c_char,
    tensor: *const c_char,
    accesses: *mut plansmith_mapping_accesses,
    size: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the names are C strings.
        let (level, tensor) =
            unsafe { cost(evaluation)?.find(text(level, "level")?, text(tensor, "tensor")?) }?;
        let value = tensor.map_or_else(Default::default, |each| plansmith_mapping_accesses {
            size,
            capacity: each.capacity,
            instances: level.instances,
            reads: each.reads,
            fills: each.fills,
            updates: each.updates,
            energy_pj: each.energy_pj,
            algorithmic_reads: each.algorithmic_reads,
            algorithmic_fills: each.algorithmic_fills,
            algorithmic_updates: each.algorithmic_updates,
            gated_reads: each.gated_reads,
            gated_updates: each.gated_updates,
            skipped_reads: each.skipped_reads,
            skipped_updates: each.skipped_updates,
            metadata_bits: each.metadata_bits,
        });
        // SAFETY: the caller owns `size` bytes.
        unsafe { write_growable(accesses, size, value) }
    })
}

/// The object that `plansmith map eval --json` prints, with the loop nest, the warnings and the
/// message for an invalid mapping.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_evaluation_to_json(
    evaluation: Option<&plansmith_mapping_evaluation>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(evaluation, "evaluation")?.0.to_json()))
}

/// A chart of the energy by level and tensor. It fails for an invalid mapping.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_evaluation_to_svg(
    evaluation: Option<&plansmith_mapping_evaluation>,
    svg: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(svg, error, || Ok(cost(evaluation)?.to_svg()))
}

/// Frees an evaluation; NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_evaluation_free(
    evaluation: Option<Box<plansmith_mapping_evaluation>>,
) {
    free(evaluation)
}

/// What `plansmith map eval --json` prints for one YAML or JSON text that holds the architecture,
/// the problem and the mapping.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_map_eval_json(
    problem: *const c_char,
    result: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(result, error, || {
        // SAFETY: the text is a C string.
        Ok(Problem::parse(unsafe { text(problem, "problem") }?)?.evaluate_given()?.to_json())
    })
}
