//! Trials that are runs of a program.

use std::ffi::c_char;
use std::ptr::null;

use super::tuner::{new_tuner, plansmith_tuning_options, plansmith_tuning_tuner};
use crate::base::monitor::Monitor;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::control::{plansmith_control, with_control};
use crate::ffi::support::{
    Growable, guard, optional_text, path, put_string, read_growable, required, slice, text,
    write_growable,
};
use crate::tuning::{Command, Space, Tuner};
use crate::{Progress, Result};

/// A program that measures one configuration. No shell is involved. In a word, {NAME} stands for that
/// parameter's value, and {config} for the configuration's file; with neither, that file is added as
/// a last word. {slot} numbers the trials that run at once. The program prints its metrics, or writes
/// them to the file {result}.
#[repr(C)]
pub struct plansmith_tuning_command {
    /// Set by plansmith_tuning_command_init.
    pub size: usize,
    /// The program and its arguments.
    pub words: *const *const c_char,
    /// How many.
    pub word_count: usize,
    /// Gets a folder for each trial, with its configuration and its output.
    pub folder: *const c_char,
    /// The key or word before the metric. With NULL it is a bare number, or called "metric".
    pub metric: *const c_char,
    /// After this long a trial and its children are ended, and it has failed. INFINITY by default.
    pub timeout_s: f64,
    /// How many trials run at once; 1 by default.
    pub parallel: usize,
}

impl Default for plansmith_tuning_command {
    fn default() -> Self {
        let (size, words, folder, metric) = (size_of::<Self>(), null(), null(), null());
        Self { size, words, word_count: 0, folder, metric, timeout_s: f64::INFINITY, parallel: 1 }
    }
}

// SAFETY: it starts with its size and holds numbers and nullable pointers.
unsafe impl Growable for plansmith_tuning_command {}

/// Sets the defaults. Pass sizeof *command as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_tuning_command_init(
    command: *mut plansmith_tuning_command,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(command, size, Default::default()) })
}

unsafe fn run(
    tuner: &mut Tuner,
    command: *const plansmith_tuning_command,
    control: *const plansmith_control,
) -> Result<()> {
    // SAFETY: both structs are NULL or set up, with pointers as the header states.
    unsafe {
        let given = read_growable(command, "command")?;
        let words = slice(given.words, given.word_count, "words")?.iter();
        let words = words.map(|&word| text(word, "a word")).collect::<Result<Vec<_>>>()?;
        let command = Command {
            metric: optional_text(given.metric, "metric")?.map(String::from),
            timeout_s: Some(given.timeout_s),
            parallel: given.parallel,
            ..Command::new(words, path(given.folder, "folder")?)
        };
        with_control(control, |control| {
            let monitor = Monitor::start(control)?;
            command.run(tuner, |tuner| {
                let (evaluations, best) = (tuner.trials().len() as u64, tuner.best());
                let best = best.and_then(|trial| trial.value);
                monitor.proceed(Progress { evaluations, best, ..Progress::default() });
                !monitor.is_cancelled()
            })
        })
    }
}

/// Runs trials until the tuner asks for no more. Of the control only the progress callback applies,
/// since the limits are the tuner's; if it cancels, running trials are ended and released.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_tuning_tuner_run(
    tuner: Option<&mut plansmith_tuning_tuner>,
    command: *const plansmith_tuning_command,
    control: *const plansmith_control,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: both structs are NULL or set up.
    guard(error, || unsafe { run(&mut required(tuner, "tuner")?.0, command, control) })
}

/// From the text of a space to what `plansmith tune --json` prints, for plansmith_string_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_tune_json(
    space: *const c_char,
    command: *const plansmith_tuning_command,
    options: *const plansmith_tuning_options,
    control: *const plansmith_control,
    result: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the space is NULL or a C string, and the structs are NULL or set up.
    put_string(result, error, || unsafe {
        let mut tuner = new_tuner(&Space::parse(text(space, "space")?)?, options)?;
        run(&mut tuner, command, control)?;
        Ok(tuner.to_json())
    })
}
