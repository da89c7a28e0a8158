//! Ask and tell.

use std::ffi::c_char;
use std::ptr::null;

use super::space::plansmith_tuning_space;
use crate::Result;
use crate::base::error::ensure;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::report::plansmith_report;
use crate::ffi::support::{
    Growable, free, guard, item, meaning, optional_text, put_handle, put_string, put_value,
    read_growable, required, slice, text, write_growable,
};
use crate::tuning::{Goal, Options, Space, Strategy, Trial, Tuner};

/// A higher metric is better.
pub const PLANSMITH_TUNING_MAX: i32 = 0;
/// A lower metric is better.
pub const PLANSMITH_TUNING_MIN: i32 = 1;

/// Expected improvement times the chance of success, under Gaussian processes.
pub const PLANSMITH_TUNING_GAUSSIAN: i32 = 0;
/// DeepSpeed's: boosted trees with a pairwise rank loss, and 20% random trials.
pub const PLANSMITH_TUNING_TREES: i32 = 1;
/// Uniformly, without repeats.
pub const PLANSMITH_TUNING_RANDOM: i32 = 2;
/// In the order of the space.
pub const PLANSMITH_TUNING_GRID: i32 = 3;

const GOALS: [(i32, Goal); 2] =
    [(PLANSMITH_TUNING_MAX, Goal::Max), (PLANSMITH_TUNING_MIN, Goal::Min)];
const STRATEGIES: [(i32, Strategy); 4] = [
    (PLANSMITH_TUNING_GAUSSIAN, Strategy::Gaussian),
    (PLANSMITH_TUNING_TREES, Strategy::Trees),
    (PLANSMITH_TUNING_RANDOM, Strategy::Random),
    (PLANSMITH_TUNING_GRID, Strategy::Grid),
];

/// Learns from the trials so far, and chooses the next. One thread may use it at a time. The caller
/// frees it with plansmith_tuning_tuner_free.
pub struct plansmith_tuning_tuner(pub(super) Tuner);

/// The settings of a tuner; NULL stands for the defaults.
#[repr(C)]
pub struct plansmith_tuning_options {
    /// Set by plansmith_tuning_options_init.
    pub size: usize,
    /// PLANSMITH_TUNING_MAX, the default, or _MIN.
    pub goal: i32,
    /// PLANSMITH_TUNING_GAUSSIAN, the default, _TREES, _RANDOM or _GRID.
    pub strategy: i32,
    /// Seeds every random choice.
    pub seed: u64,
    /// The most trials, pending ones included; 0 for no limit.
    pub max_trials: usize,
    /// Stop once this many results have followed the best without beating it; 0 for never.
    pub early_stopping: usize,
    /// NULL, or an estimate of the metric for each configuration, NaN where there is none. Only
    /// their order counts.
    pub prior: *const f64,
    /// How many.
    pub prior_count: usize,
    /// NULL, or a file whose results the tuner starts with, and to which it appends each new one.
    pub journal: *const c_char,
    /// NULL, or what is measured; a journal with results under another label is refused. So is one
    /// whose goal is _MIN, unless `goal` says so too. Its failures that have a cause are asked for again.
    pub label: *const c_char,
}

impl Default for plansmith_tuning_options {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            goal: PLANSMITH_TUNING_MAX,
            strategy: PLANSMITH_TUNING_GAUSSIAN,
            seed: 0,
            max_trials: 0,
            early_stopping: 0,
            prior: null(),
            prior_count: 0,
            journal: null(),
            label: null(),
        }
    }
}

// SAFETY: it starts with its size and holds numbers and nullable pointers.
unsafe impl Growable for plansmith_tuning_options {}

/// Sets the defaults. Pass sizeof *options as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_tuning_options_init(
    options: *mut plansmith_tuning_options,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(options, size, Default::default()) })
}

/// The result of one trial.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct plansmith_tuning_trial {
    /// Its configuration in the space.
    pub index: usize,
    /// The metric; NaN for a failure.
    pub value: f64,
}

impl From<&Trial> for plansmith_tuning_trial {
    fn from(trial: &Trial) -> Self {
        Self { index: trial.index, value: trial.value.unwrap_or(f64::NAN) }
    }
}

pub(super) unsafe fn new_tuner(
    space: &Space,
    options: *const plansmith_tuning_options,
) -> Result<Tuner> {
    // SAFETY: the options are NULL or set up, with pointers as the header states.
    unsafe {
        let (is_default, given) = (options.is_null(), read_growable(options, "options")?);
        let prior = slice(given.prior, given.prior_count, "prior")?;
        let options = Options {
            goal: meaning(&GOALS, given.goal, "goal")?,
            strategy: meaning(&STRATEGIES, given.strategy, "strategy")?,
            seed: given.seed,
            max_trials: (given.max_trials > 0).then_some(given.max_trials),
            early_stopping: (given.early_stopping > 0).then_some(given.early_stopping),
            prior: (!given.prior.is_null()).then(|| prior.to_vec()),
            ..Options::default()
        };
        // The struct cannot tell the default from a choice.
        ensure!(
            is_default || (options.goal, space.presets().goal) != (Goal::Max, Some(Goal::Min)),
            "goal: the space's file minimises; give that goal, or give the options as JSON"
        );
        let label = optional_text(given.label, "label")?.unwrap_or_default();
        match optional_text(given.journal, "journal")? {
            Some(journal) => Tuner::resume(space, &options, journal, label),
            None => Tuner::new(space, &options),
        }
    }
}

/// Makes a tuner.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_tuning_tuner_new(
    space: Option<&plansmith_tuning_space>,
    options: *const plansmith_tuning_options,
    tuner: Option<&mut *mut plansmith_tuning_tuner>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the options are NULL or set up.
    let make = || unsafe { new_tuner(&required(space, "space")?.0, options) };
    put_handle(tuner, error, || make().map(plansmith_tuning_tuner))
}

/// Makes a tuner whose options are one JSON object, or NULL for the defaults. It has the keys of
/// plansmith_tuning_options, and also "objectives": {"time": "min", ...}, "limits": ["memory <=
/// 80GB", ...], and "noise": "auto", "none" or "present".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_tuning_space_tuner(
    space: Option<&plansmith_tuning_space>,
    options: *const c_char,
    tuner: Option<&mut *mut plansmith_tuning_tuner>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(tuner, error, || {
        // SAFETY: the options are NULL or a C string.
        let options = unsafe { optional_text(options, "options") }?.unwrap_or("{}");
        Tuner::with_json_options(&required(space, "space")?.0, options).map(plansmith_tuning_tuner)
    })
}

/// The configuration to try next as JSON, for plansmith_string_free. It is then pending. The text is
/// empty where plansmith_tuning_tuner_ask would give SIZE_MAX.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_suggest(
    tuner: Option<&mut plansmith_tuning_tuner>,
    config: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(config, error, || Ok(required(tuner, "tuner")?.0.suggest().unwrap_or_default()))
}

/// Gives a result of a configuration, whether or not it was suggested, or has one already. Both are
/// JSON. The result is a number, an object of named metrics, the cause of a failure as a string, or
/// null for a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_tuning_tuner_observe(
    tuner: Option<&mut plansmith_tuning_tuner>,
    config: *const c_char,
    result: *const c_char,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: both are NULL or C strings.
    guard(error, || unsafe {
        required(tuner, "tuner")?.0.observe(text(config, "config")?, text(result, "result")?)
    })
}

/// The configuration with this index as JSON, for plansmith_string_free. In a space that is not
/// counted, a tuner numbers the configurations as it meets them.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_config(
    tuner: Option<&plansmith_tuning_tuner>,
    index: usize,
    config: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(config, error, || required(tuner, "tuner")?.0.config(index))
}

/// The index of a configuration that is given as JSON. It fails, with the cause, if the space does
/// not hold it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_tuning_tuner_index_of(
    tuner: Option<&mut plansmith_tuning_tuner>,
    config: *const c_char,
    index: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(index, error, || {
        // SAFETY: the configuration is NULL or a C string.
        required(tuner, "tuner")?.0.index_of(unsafe { text(config, "config") }?)
    })
}

/// Makes a configuration pending, as if it had been asked for: another process is running it.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_claim(
    tuner: Option<&mut plansmith_tuning_tuner>,
    index: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || required(tuner, "tuner")?.0.claim(index))
}

/// As plansmith_tuning_tuner_tell, with a result as plansmith_tuning_tuner_observe takes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_tuning_tuner_tell_metrics(
    tuner: Option<&mut plansmith_tuning_tuner>,
    index: usize,
    result: *const c_char,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the result is NULL or a C string.
        required(tuner, "tuner")?.0.tell_json(index, unsafe { text(result, "result") }?)
    })
}

/// The configuration to try next, which is then pending; SIZE_MAX when all are spent, when a limit is
/// reached, or when many have failed for one cause and none has succeeded. It may have a result
/// already: the tuner measures its leaders again to learn their noise.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_ask(
    tuner: Option<&mut plansmith_tuning_tuner>,
    index: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(index, error, || Ok(required(tuner, "tuner")?.0.ask().unwrap_or(usize::MAX)))
}

/// Gives the result of a configuration, whether or not it was asked for. A value that is not finite
/// is a failure.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_tell(
    tuner: Option<&mut plansmith_tuning_tuner>,
    index: usize,
    value: f64,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || required(tuner, "tuner")?.0.tell(index, Some(value)))
}

/// Tells a failure. Its cause may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_tuning_tuner_fail(
    tuner: Option<&mut plansmith_tuning_tuner>,
    index: usize,
    cause: *const c_char,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || match (required(tuner, "tuner")?, cause.is_null()) {
        (tuner, true) => tuner.0.tell(index, None),
        // SAFETY: the cause is a C string.
        (tuner, false) => tuner.0.fail(index, unsafe { text(cause, "cause") }?),
    })
}

/// Takes back a pending trial that will give no result, so that it may be asked for again.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_release(
    tuner: Option<&mut plansmith_tuning_tuner>,
    index: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || required(tuner, "tuner")?.0.release(index))
}

/// The first trial with the best value, or, once noise has shown, the configuration with the best
/// estimated mean. Until one succeeds, its index is SIZE_MAX and its value NaN.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_best(
    tuner: Option<&plansmith_tuning_tuner>,
    trial: Option<&mut plansmith_tuning_trial>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    let none = plansmith_tuning_trial { index: usize::MAX, value: f64::NAN };
    put_value(trial, error, || Ok(required(tuner, "tuner")?.0.best().map_or(none, Into::into)))
}

/// How many results have been told.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_trial_count(
    tuner: Option<&plansmith_tuning_tuner>,
    count: Option<&mut usize>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(count, error, || Ok(required(tuner, "tuner")?.0.trials().len()))
}

/// One result, by the order in which they were told.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_trial(
    tuner: Option<&plansmith_tuning_tuner>,
    position: usize,
    trial: Option<&mut plansmith_tuning_trial>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_value(trial, error, || {
        item(required(tuner, "tuner")?.0.trials(), position, "trial").map(Into::into)
    })
}

/// What `plansmith tune --json` prints, with the causes of failures, for plansmith_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_to_json(
    tuner: Option<&plansmith_tuning_tuner>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(tuner, "tuner")?.0.to_json()))
}

/// The same as a report: /best/config, /best/interval, /front, /importance and the rest.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_report(
    tuner: Option<&plansmith_tuning_tuner>,
    report: Option<&mut *mut plansmith_report>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(report, error, || Ok(plansmith_report(required(tuner, "tuner")?.0.report())))
}

/// A page that needs no other file, for plansmith_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_to_html(
    tuner: Option<&plansmith_tuning_tuner>,
    html: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(html, error, || required(tuner, "tuner")?.0.to_html())
}

/// The convergence plot, for plansmith_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_to_svg(
    tuner: Option<&plansmith_tuning_tuner>,
    svg: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(svg, error, || Ok(required(tuner, "tuner")?.0.to_svg()))
}

/// Frees a tuner, and lets go of its journal.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_tuning_tuner_free(tuner: Option<Box<plansmith_tuning_tuner>>) {
    free(tuner);
}
