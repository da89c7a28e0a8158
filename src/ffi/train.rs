//! Layouts for pretraining, fine-tuning and LoRA.

use std::ffi::c_char;

use serde_json::json;

use super::common::{plansmith_code, plansmith_error};
use super::control::{plansmith_control, with_control};
use super::report::plansmith_report;
use super::support::{free, path, put_handle, put_string, required, text};
use crate::train::{Job, Options, Solution};
use crate::{Report, Result};

/// A training job: a model, a batch and a cluster. It never changes.
pub struct plansmith_train_job(Job);

/// Reads a job from YAML or JSON text. Paths in it start at the working directory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_train_job_parse(
    yaml: *const c_char,
    job: Option<&mut *mut plansmith_train_job>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_handle(job, error, || Job::parse(unsafe { text(yaml, "yaml") }?).map(plansmith_train_job))
}

/// Reads a job from a YAML or JSON file. Paths in it start at its folder.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_train_job_load(
    file: *const c_char,
    job: Option<&mut *mut plansmith_train_job>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string.
    put_handle(job, error, || Job::load(unsafe { path(file, "file") }?).map(plansmith_train_job))
}

/// Frees a job.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_train_job_free(job: Option<Box<plansmith_train_job>>) {
    free(job);
}

/// `options` must be NULL or a C string, and `control` NULL or set up by its `_init`.
unsafe fn search(
    job: Option<&plansmith_train_job>,
    options: *const c_char,
    control: *const plansmith_control,
) -> Result<Solution> {
    let job = &required(job, "job")?.0;
    // SAFETY: the same contract.
    unsafe {
        let options = if options.is_null() { "{}" } else { text(options, "options")? };
        with_control(control, |control| job.search(&Options::parse(options)?, control))
    }
}

/// Finds the fastest layouts that fit. `options` is NULL, or a JSON object such as {"plans": 3}.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_train_job_search(
    job: Option<&plansmith_train_job>,
    options: *const c_char,
    control: *const plansmith_control,
    report: Option<&mut *mut plansmith_report>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(report, error, || {
        // SAFETY: the caller gives a C string, and a control that is set up.
        Ok(plansmith_report(unsafe { search(job, options, control) }?.to_report()))
    })
}

/// The same search, as one self-contained page. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_train_job_to_html(
    job: Option<&plansmith_train_job>,
    options: *const c_char,
    control: *const plansmith_control,
    html: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the caller gives a C string, and a control that is set up.
    put_string(html, error, || unsafe { search(job, options, control) }?.to_html())
}

/// Finds the best layout on clusters of several sizes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_train_job_sweep(
    job: Option<&plansmith_train_job>,
    control: *const plansmith_control,
    report: Option<&mut *mut plansmith_report>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(report, error, || {
        let job = &required(job, "job")?.0;
        // SAFETY: the control is NULL or set up by its `_init`.
        let sweep = unsafe { with_control(control, |control| job.sweep(control)) }?;
        Ok(plansmith_report(sweep.to_report()))
    })
}

/// The most promising layouts, for a tuner that minimises the step's seconds: its space is at
/// "/configs", and its prior at "/prior".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_train_job_tuning(
    job: Option<&plansmith_train_job>,
    control: *const plansmith_control,
    report: Option<&mut *mut plansmith_report>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(report, error, || {
        let job = &required(job, "job")?.0;
        // SAFETY: the control is NULL or set up by its `_init`.
        let (space, options) = unsafe { with_control(control, |control| job.tuning(control)) }?;
        let configs: Vec<_> = (0..space.count()).map(|index| space.value(index)).collect();
        Ok(plansmith_report(Report::of(&json!({"configs": configs, "prior": options.prior}))))
    })
}
