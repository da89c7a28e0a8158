//! Whole networks, and sweeps over designs.

use std::ffi::c_char;

use super::problem::{plansmith_mapping_inputs, plansmith_mapping_problem};
use super::search::{plansmith_mapping_options, read_options};
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::{plansmith_control, with_control};
use crate::ffi::support::{free, item, put_handle, put_string, put_value, required, slice, text};
use crate::mapping::{Study, Survey};
use crate::{Control, Result};

/// The searches for every layer of a network on every design of a sweep; equal ones count once.
/// Threads may share it. Free it with plansmith_mapping_study_free.
pub struct plansmith_mapping_study(Study);

/// What a study found. Threads may share it. Free it with plansmith_mapping_survey_free.
pub struct plansmith_mapping_survey(Survey);

/// `array` must hold `count` C strings.
unsafe fn texts<'a>(array: *const *const c_char, count: usize, name: &str) -> Result<Vec<&'a str>> {
    // SAFETY: the same contract.
    unsafe { slice(array, count, name)?.iter().map(|&each| text(each, name)).collect() }
}

/// Prepares a study. Each of `layers` is a file or a folder of them, and takes the place of the
/// inputs' own problem. Each of `sweeps` is a JSON object: {"size": "Global", "values": [4096, 8192]},
/// {"array": "PE", "values": [[8, 8], [16, 16]]}, {"density": ["A", "B"], "values": [0.1, 0.5]} or
/// {"define": "BITS", "values": [8, 16]}. The short form "size:Global=4096,8192" serves where no
/// value holds a comma. Either list may be empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_study_new(
    inputs: Option<&plansmith_mapping_inputs>,
    layers: *const *const c_char,
    layer_count: usize,
    sweeps: *const *const c_char,
    sweep_count: usize,
    study: Option<&mut *mut plansmith_mapping_study>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(study, error, || {
        // SAFETY: the arrays hold that many C strings.
        let (layers, sweeps) = unsafe {
            (texts(layers, layer_count, "layers")?, texts(sweeps, sweep_count, "sweeps")?)
        };
        let layers: Vec<_> = layers.into_iter().map(Into::into).collect();
        let sweeps = sweeps.into_iter().map(str::parse).collect::<Result<Vec<_>>>()?;
        Study::new(&required(inputs, "inputs")?.0, &layers, &sweeps).map(plansmith_mapping_study)
    })
}

/// Searches every problem. They share the time limit; the evaluation limit is for each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_study_search(
    study: Option<&plansmith_mapping_study>,
    options: *const plansmith_mapping_options,
    control: *const plansmith_control,
    survey: Option<&mut *mut plansmith_mapping_survey>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the structs were set up by their `_init`.
    put_handle(survey, error, || unsafe {
        let (study, options) = (required(study, "study")?, read_options(options)?);
        with_control(control, |control| study.0.search(&options, control))
            .map(plansmith_mapping_survey)
    })
}

/// How many different problems the study has.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_study_problem_count(
    study: Option<&plansmith_mapping_study>,
    count: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(count, error, || Ok(required(study, "study")?.0.problems().len()))
}

/// A copy of one of them, for those who search them elsewhere.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_study_problem(
    study: Option<&plansmith_mapping_study>,
    index: usize,
    problem: Option<&mut *mut plansmith_mapping_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(problem, error, || {
        item(required(study, "study")?.0.problems(), index, "problem")
            .cloned()
            .map(plansmith_mapping_problem)
    })
}

/// Each problem's part of the control's limits, for those who search them elsewhere: an object with
/// `seconds` and `evaluations` (null for no limit), `seed` and `threads`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_study_share(
    study: Option<&plansmith_mapping_study>,
    control: *const plansmith_control,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || {
        let study = &required(study, "study")?.0;
        // SAFETY: the control was set up by its `_init`.
        let Control { seconds, evaluations, seed, threads, .. } =
            unsafe { with_control(control, |control| study.share(control)) }?;
        let share = serde_json::json!({
            "seconds": seconds, "evaluations": evaluations, "seed": seed, "threads": threads,
        });
        Ok(share.to_string())
    })
}

/// The results, from the JSON of a solution for each problem in order. A search that could not be
/// run is {"status": "unknown", "message": "the cause"}.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_study_survey(
    study: Option<&plansmith_mapping_study>,
    solutions: *const *const c_char,
    count: usize,
    survey: Option<&mut *mut plansmith_mapping_survey>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the array holds `count` C strings.
    put_handle(survey, error, || unsafe {
        required(study, "study")?
            .0
            .survey(&texts(solutions, count, "solutions")?)
            .map(plansmith_mapping_survey)
    })
}

/// Frees a study; NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_study_free(study: Option<Box<plansmith_mapping_study>>) {
    free(study)
}

/// The object that `plansmith map network --json` or `map sweep --json` prints.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_survey_to_json(
    survey: Option<&plansmith_mapping_survey>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(survey, "survey")?.0.to_json()))
}

/// A row for each design or, without sweeps, for each layer.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_survey_to_csv(
    survey: Option<&plansmith_mapping_survey>,
    csv: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(csv, error, || Ok(required(survey, "survey")?.0.to_csv()))
}

/// A chart of the designs or, without sweeps, of the layers.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_survey_to_svg(
    survey: Option<&plansmith_mapping_survey>,
    svg: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(svg, error, || Ok(required(survey, "survey")?.0.to_svg()))
}

/// Frees a survey; NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_survey_free(survey: Option<Box<plansmith_mapping_survey>>) {
    free(survey)
}
