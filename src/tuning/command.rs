//! Trials that are runs of a program.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{self, ExitStatus, Stdio};
use std::time::Instant;

use super::failures::TIMED_OUT;
use super::process::{POLL, Process};
use super::reading::Reading;
use super::{Tuner, metric};
use crate::Result;
use crate::base::error::{check_limit, ensure};
use crate::formats::files::{self, io_error};

const MAX_PARALLEL: usize = 1024;
/// How much of the end of a trial's output is searched.
const TAIL_BYTES: u64 = 16 << 20;
const CAUSE_CHARACTERS: usize = 200;

/// A program that measures one configuration. No shell is involved.
///
/// `{config}` in a word stands for the path of the configuration's file, which is otherwise added
/// as a last word. The program prints its metric, or writes it to the file `{result}`. Both paths
/// are also in `PLANSMITH_CONFIG` and `PLANSMITH_RESULT`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Command {
    /// The program and its arguments.
    pub words: Vec<String>,
    /// Gets a folder for each trial, with its configuration and its output.
    pub folder: PathBuf,
    /// The key or word before the metric. With none it is a bare number, or called `metric`.
    pub metric: Option<String>,
    /// After this long a trial and its children are ended, and it has failed.
    pub timeout_s: Option<f64>,
    /// How many trials run at once.
    pub parallel: usize,
}

struct Running {
    index: usize,
    process: Process,
    started: Instant,
}

impl Command {
    /// One trial at a time, with no timeout.
    pub fn new(
        words: impl IntoIterator<Item = impl Into<String>>,
        folder: impl Into<PathBuf>,
    ) -> Self {
        let words = words.into_iter().map(Into::into).collect();
        Self { words, folder: folder.into(), metric: None, timeout_s: None, parallel: 1 }
    }

    /// Runs trials until `tuner` asks for no more. `proceed` is called every few milliseconds, and
    /// after each result; if it returns `false`, running trials are ended and released.
    pub fn run(&self, tuner: &mut Tuner, mut proceed: impl FnMut(&Tuner) -> bool) -> Result<()> {
        self.check()?;
        let mut running = Vec::new();
        let outcome = self.supervise(tuner, &mut running, &mut proceed);
        for trial in running {
            tuner.release(trial.index)?;
        }
        outcome
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!(!self.words.is_empty(), "the command is empty");
        ensure!(self.metric.as_deref() != Some(""), "the metric's name is empty");
        ensure!(self.timeout_s.is_none_or(|limit| limit > 0.0), "the timeout must be above 0");
        ensure!(self.parallel > 0, "at least 1 trial must run at once");
        check_limit("trials at once", self.parallel, MAX_PARALLEL)
    }

    fn supervise(
        &self,
        tuner: &mut Tuner,
        running: &mut Vec<Running>,
        proceed: &mut dyn FnMut(&Tuner) -> bool,
    ) -> Result<()> {
        while proceed(tuner) {
            if let Some((position, result)) = self.first_result(running)? {
                let Running { index, process, .. } = running.remove(position);
                match result {
                    Ok(reading) => tuner.tell_reading(index, reading)?,
                    Err(cause) => tuner.fail(index, &cause)?,
                }
                drop(process);
            } else if let Some(index) =
                (running.len() < self.parallel).then(|| tuner.ask()).flatten()
            {
                match self.start(tuner, index) {
                    Ok(process) => {
                        running.push(Running { index, process, started: Instant::now() })
                    }
                    Err(error) => return tuner.release(index).and(Err(error)),
                }
            } else if running.is_empty() {
                break;
            } else {
                std::thread::sleep(POLL);
            }
        }
        Ok(())
    }

    fn trial_folder(&self, index: usize) -> PathBuf {
        self.folder.join(format!("trial-{index}"))
    }

    fn start(&self, tuner: &Tuner, index: usize) -> Result<Process> {
        let folder = self.trial_folder(index);
        let failed = |cause| io_error(&folder, cause);
        fs::create_dir_all(&folder).map_err(failed)?;
        let absolute = std::path::absolute(&folder).map_err(failed)?;
        let (config, result) = (absolute.join("config.json"), absolute.join("result.json"));
        files::write(&config, tuner.space().config(index)? + "\n")?;
        // New files, since a trial that outlived a killed run may still write to the old.
        for stale in ["result.json", "stdout.txt", "stderr.txt"] {
            let _ = fs::remove_file(folder.join(stale));
        }
        let log = |name| File::create_new(folder.join(name)).map_err(failed);

        let fill = |word: &String| -> OsString {
            let word = word.replace("{result}", &result.to_string_lossy());
            word.replace("{config}", &config.to_string_lossy()).into()
        };
        let mut command = process::Command::new(&self.words[0]);
        command.args(self.words[1..].iter().map(fill));
        if !self.words.iter().any(|word| word.contains("{config}")) {
            command.arg(&config);
        }
        command.env("PLANSMITH_CONFIG", &config).env("PLANSMITH_RESULT", &result);
        command.stdin(Stdio::null()).stdout(log("stdout.txt")?).stderr(log("stderr.txt")?);
        Process::start(&mut command).map_err(|cause| self.program_error(cause))
    }

    fn program_error(&self, cause: io::Error) -> crate::Error {
        io_error(Path::new(&self.words[0]), cause).at("the trial cannot run")
    }

    /// A trial that is over, by its position, with its metric or the cause of its failure.
    fn first_result(
        &self,
        running: &mut [Running],
    ) -> Result<Option<(usize, Result<Reading, String>)>> {
        for (position, trial) in running.iter_mut().enumerate() {
            if let Some(status) =
                trial.process.ended().map_err(|cause| self.program_error(cause))?
            {
                return Ok(Some((position, self.judge(trial.index, status))));
            }
            let elapsed = trial.started.elapsed().as_secs_f64();
            if let Some(limit) = self.timeout_s.filter(|&limit| elapsed >= limit) {
                return Ok(Some((position, Err(format!("{TIMED_OUT} after {limit} s")))));
            }
        }
        Ok(None)
    }

    fn judge(&self, index: usize, status: ExitStatus) -> Result<Reading, String> {
        let read = |name| tail(&self.trial_folder(index).join(name)).unwrap_or_default();
        let last_words = |name| {
            let text = read(name);
            let text = metric::without_escapes(&text);
            let line = text.rsplit(['\n', '\r']).map(str::trim).find(|line| !line.is_empty())?;
            Some(format!(": {}", line.chars().take(CAUSE_CHARACTERS).collect::<String>()))
        };
        if !status.success() {
            let words = last_words("stderr.txt").or_else(|| last_words("stdout.txt"));
            return Err(format!("ended with {status}{}", words.unwrap_or_default()));
        }
        let name = self.metric.as_deref();
        let result = read("result.json");
        let written = metric::alone(result.trim()).map(|(_, found)| found);
        let printed = || metric::find(&[result, read("stdout.txt"), read("stderr.txt")], name);
        match written.or_else(printed) {
            Some(found) => found.map_err(|text| format!("the metric {text:?} is no plain number")),
            None => {
                let wanted = name
                    .map_or("line with only a number".into(), |name| format!("\"{name}: NUMBER\""));
                let ending = last_words("stdout.txt").or_else(|| last_words("stderr.txt"));
                Err(format!(
                    "printed no {wanted}; it ended with{}",
                    ending.unwrap_or(": nothing".into())
                ))
            }
        }
    }
}

fn tail(path: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
