//! Jobs: models, a batch and a cluster, from which the candidates are estimated.

use std::ffi::c_char;

use super::answer::plansmith_placement_answer;
use super::plan::plansmith_placement_plan;
use super::problem::{plansmith_placement_options, read_options};
use super::sweep::plansmith_placement_sweep;
use crate::Result;
use crate::base::error::bail;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::{plansmith_control, with_control};
use crate::ffi::support::{free, path, put_handle, put_string, required, text};
use crate::job::{Job, Target};

/// An RLHF job: its algorithm, models, batch and cluster. It never changes.
pub struct plansmith_placement_job(Job);

/// The search is kept to no framework.
pub const PLANSMITH_PLACEMENT_TARGET_NONE: i32 = 0;
/// The search is kept to what AReaL can run.
pub const PLANSMITH_PLACEMENT_TARGET_AREAL: i32 = 1;
/// The search is kept to what verl can run.
pub const PLANSMITH_PLACEMENT_TARGET_VERL: i32 = 2;
/// The search is kept to what ReaLHF can run.
pub const PLANSMITH_PLACEMENT_TARGET_REALHF: i32 = 3;
/// The search is kept to what NeMo-RL can run.
pub const PLANSMITH_PLACEMENT_TARGET_NEMO_RL: i32 = 4;

fn read_target(target: i32) -> Result<Option<Target>> {
    Ok(match target {
        PLANSMITH_PLACEMENT_TARGET_NONE => None,
        PLANSMITH_PLACEMENT_TARGET_AREAL => Some(Target::Areal),
        PLANSMITH_PLACEMENT_TARGET_VERL => Some(Target::Verl),
        PLANSMITH_PLACEMENT_TARGET_REALHF => Some(Target::Realhf),
        PLANSMITH_PLACEMENT_TARGET_NEMO_RL => Some(Target::NemoRl),
        _ => bail!("the target {target} is no PLANSMITH_PLACEMENT_TARGET_ value"),
    })
}

/// Reads a job from YAML or JSON text. Paths in it start at the working directory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_job_parse(
    yaml: *const c_char,
    job: Option<&mut *mut plansmith_placement_job>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(job, error, || {
        // SAFETY: the caller gives a C string.
        Job::parse(unsafe { text(yaml, "yaml") }?).map(plansmith_placement_job)
    })
}

/// Reads a job from a YAML or JSON file. Paths in it start at its folder.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_job_load(
    file: *const c_char,
    job: Option<&mut *mut plansmith_placement_job>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(job, error, || {
        // SAFETY: the caller gives a C string.
        Job::load(unsafe { path(file, "file") }?).map(plansmith_placement_job)
    })
}

/// Reads a job from the text of a framework's resolved config, overrides or console log; nothing in
/// it is executed. `given` is a part of a job, as YAML or JSON, with what the run does not say.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_job_from_run(
    run: *const c_char,
    given: *const c_char,
    job: Option<&mut *mut plansmith_placement_job>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(job, error, || {
        // SAFETY: the caller gives C strings.
        unsafe { Job::from_run(text(run, "run")?, text(given, "given")?) }
            .map(plansmith_placement_job)
    })
}

/// The same from a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_job_from_run_file(
    file: *const c_char,
    given: *const c_char,
    job: Option<&mut *mut plansmith_placement_job>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(job, error, || {
        // SAFETY: the caller gives C strings.
        unsafe { Job::from_run_file(path(file, "file")?, text(given, "given")?) }
            .map(plansmith_placement_job)
    })
}

/// The job's file, as JSON.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_job_to_json(
    job: Option<&plansmith_placement_job>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(job, "job")?.0.to_json()))
}

/// Frees a job.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_job_free(job: Option<Box<plansmith_placement_job>>) {
    free(job);
}

/// Makes a copy of a job with the allocation in use, which a search compares with the best.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_placement_job_with_current(
    job: Option<&plansmith_placement_job>,
    plan: Option<&plansmith_placement_plan>,
    copy: Option<&mut *mut plansmith_placement_job>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(copy, error, || {
        let plan = required(plan, "plan")?.0.clone();
        required(job, "job")?.0.with_current(plan).map(plansmith_placement_job)
    })
}

/// Estimates the candidates and finds the best plan among them. `target` is a
/// PLANSMITH_PLACEMENT_TARGET_ value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_job_search(
    job: Option<&plansmith_placement_job>,
    target: i32,
    options: *const plansmith_placement_options,
    control: *const plansmith_control,
    answer: Option<&mut *mut plansmith_placement_answer>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(answer, error, || {
        let (job, target) = (&required(job, "job")?.0, read_target(target)?);
        // SAFETY: each struct is NULL or set up by its `_init`.
        let found = unsafe {
            with_control(control, |control| job.search(target, &read_options(options)?, control))
        };
        found.map(plansmith_placement_answer)
    })
}

/// Searches clusters of several sizes, for the fewest nodes that fit and the throughput of each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_placement_job_sweep(
    job: Option<&plansmith_placement_job>,
    target: i32,
    control: *const plansmith_control,
    sweep: Option<&mut *mut plansmith_placement_sweep>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(sweep, error, || {
        let (job, target) = (&required(job, "job")?.0, read_target(target)?);
        // SAFETY: the control is NULL or set up by its `_init`.
        unsafe { with_control(control, |control| job.sweep(target, control)) }
            .map(plansmith_placement_sweep)
    })
}
