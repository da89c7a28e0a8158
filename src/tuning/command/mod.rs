//! Trials that are runs of a program.

mod metric;
mod process;
mod words;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Instant;

use process::{POLL, Process};
use words::{Filling, Template};

use super::failures::TIMED_OUT;
use super::reading::Reading;
use super::{Trial, Tuner};
use crate::Result;
use crate::base::error::{check_limit, ensure};
use crate::formats::files::{self, io_error};

const MAX_PARALLEL: usize = 1024;
/// How much of the end of a trial's output is searched.
const TAIL_BYTES: u64 = 16 << 20;
const CAUSE_CHARACTERS: usize = 200;

/// A program that measures one configuration. No shell is involved.
///
/// In a word, `{name}` stands for that parameter's value, and `{config}` for the path of the
/// configuration's file. With neither, that path is added as a last word. `{slot}` is a number below
/// `parallel` that no other running trial has, and `{slot+29500}` adds to it. The program prints its
/// metrics, or writes them to the file `{result}`. The environment has `PLANSMITH_CONFIG`,
/// `PLANSMITH_RESULT` and `PLANSMITH_SLOT`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Command {
    /// The program and its arguments.
    pub words: Vec<String>,
    /// Gets a folder for each trial, with its configuration and its output.
    pub folder: PathBuf,
    /// The key or word before the metric. With none it is a bare number, or called `metric`.
    /// A tuner that has objectives reads those instead.
    pub metric: Option<String>,
    /// After this long a trial and its children are ended, and it has failed.
    pub timeout_s: Option<f64>,
    /// How many trials run at once.
    pub parallel: usize,
}

struct Running {
    index: usize,
    slot: usize,
    folder: PathBuf,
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
        ensure!(
            self.metric
                .as_ref()
                .zip(tuner.options.objectives.first())
                .is_none_or(|(name, first)| *name == first.metric),
            "the objectives name the metrics, so the command takes no other"
        );
        let (template, mut running) = (Template::new(&self.words, tuner.space())?, Vec::new());
        let outcome = self.supervise(tuner, &template, &mut running, &mut proceed);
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
        template: &Template,
        running: &mut Vec<Running>,
        proceed: &mut dyn FnMut(&Tuner) -> bool,
    ) -> Result<()> {
        while proceed(tuner) {
            if let Some((position, result)) = self.first_result(tuner, running)? {
                let Running { index, process, .. } = running.remove(position);
                match result {
                    Ok(trial) => tuner.add(trial, None)?,
                    Err(cause) => tuner.fail(index, &cause)?,
                }
                drop(process);
            } else if let Some(index) =
                (running.len() < self.parallel).then(|| tuner.ask()).flatten()
            {
                let is_free = |slot: &usize| running.iter().all(|trial| trial.slot != *slot);
                let slot = (0..running.len()).find(is_free).unwrap_or(running.len());
                match self.start(tuner, template, index, slot) {
                    Ok(trial) => running.push(trial),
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

    fn start(
        &self,
        tuner: &Tuner,
        template: &Template,
        index: usize,
        slot: usize,
    ) -> Result<Running> {
        let folder = self.folder.join(match tuner.next_repeat(index) {
            0 => format!("trial-{index}"),
            repeat => format!("trial-{index}-repeat-{repeat}"),
        });
        let failed = |cause| io_error(&folder, cause);
        fs::create_dir_all(&folder).map_err(failed)?;
        let absolute = std::path::absolute(&folder).map_err(failed)?;
        let (config_file, result_file) =
            (&absolute.join("config.json"), &absolute.join("result.json"));
        let (mut config, mut text) = (tuner.catalog.value(index), tuner.config(index)?);
        if tuner.space().presets().is_deepspeed {
            // DeepSpeed's engine writes its metrics there.
            config["autotuning"]["metric_path"] = result_file.to_string_lossy().into();
            text = config.to_string();
        }
        files::write(config_file, text + "\n")?;
        // New files, since a trial that outlived a killed run may still write to the old.
        for stale in ["result.json", "stdout.txt", "stderr.txt"] {
            let _ = fs::remove_file(folder.join(stale));
        }
        let log = |name| File::create_new(folder.join(name)).map_err(failed);

        let words = template.fill(&Filling { config: &config, config_file, result_file, slot });
        let mut command = std::process::Command::new(&words[0]);
        command.args(&words[1..]).env("PLANSMITH_SLOT", slot.to_string());
        command.env("PLANSMITH_CONFIG", config_file).env("PLANSMITH_RESULT", result_file);
        command.stdin(Stdio::null()).stdout(log("stdout.txt")?).stderr(log("stderr.txt")?);
        let process = Process::start(&mut command).map_err(|cause| self.program_error(cause))?;
        Ok(Running { index, slot, folder, process, started: Instant::now() })
    }

    fn program_error(&self, cause: io::Error) -> crate::Error {
        io_error(Path::new(&self.words[0]), cause).at("the trial cannot run")
    }

    /// A trial that is over, by its position, with its metric or the cause of its failure.
    fn first_result(
        &self,
        tuner: &Tuner,
        running: &mut [Running],
    ) -> Result<Option<(usize, Result<Trial, String>)>> {
        for (position, trial) in running.iter_mut().enumerate() {
            if let Some(status) =
                trial.process.ended().map_err(|cause| self.program_error(cause))?
            {
                return Ok(Some((position, self.judge(tuner, trial, status))));
            }
            let elapsed = trial.started.elapsed().as_secs_f64();
            if let Some(limit) = self.timeout_s.filter(|&limit| elapsed >= limit) {
                return Ok(Some((position, Err(format!("{TIMED_OUT} after {limit} s")))));
            }
        }
        Ok(None)
    }

    fn judge(&self, tuner: &Tuner, run: &Running, status: ExitStatus) -> Result<Trial, String> {
        let read = |name| tail(&run.folder.join(name)).unwrap_or_default();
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
        let texts = [read("result.json"), read("stdout.txt"), read("stderr.txt")];
        let reading = |found: Option<metric::Found>, name: Option<&str>| match found {
            Some(Ok(reading)) => Ok(reading),
            Some(Err(text)) => Err(format!("the metric {text:?} is no plain number")),
            None => {
                let wanted = name
                    .map_or("line with only a number".into(), |name| format!("\"{name}: NUMBER\""));
                let ending = last_words("stdout.txt").or_else(|| last_words("stderr.txt"));
                Err(format!(
                    "printed no {wanted}; it ended with{}",
                    ending.unwrap_or(": nothing".into())
                ))
            }
        };
        let (options, main) = (&tuner.options, tuner.options.main_metric());
        let name = options.objectives.first().map(|it| &*it.metric).or(self.metric.as_deref());
        let preset = tuner.space().presets().metric.as_deref().filter(|_| name.is_none());
        let found = metric::alone(texts[0].trim()).map(|(_, found)| found);
        let found = found
            .or_else(|| metric::find(&texts, Some(preset?)))
            .or_else(|| metric::find(&texts, name));
        let Reading { value, unit } =
            in_common_unit(tuner, main, reading(found, name.or(preset))?)?;
        let mut trial = Trial { index: run.index, value: Some(value), unit, ..Trial::default() };
        for name in options.metrics().filter(|&name| name != main) {
            let found = reading(metric::find(&texts, Some(name)), Some(name))?;
            let Reading { value, unit } = in_common_unit(tuner, name, found)?;
            trial.metrics.insert(name.into(), value);
            trial.units.extend(unit.map(|unit| (name.into(), unit)));
        }
        trial.metrics.extend(options.objectives.first().map(|first| (first.metric.clone(), value)));
        Ok(trial)
    }
}

/// In the unit of the metric's limit, or else in that of the first trial that printed one.
fn in_common_unit(tuner: &Tuner, name: &str, reading: Reading) -> Result<Reading, String> {
    let is_main = name == tuner.options.main_metric();
    let mut limits = tuner.options.limits.iter().filter(|limit| limit.metric == name);
    let limited = limits.find_map(|limit| limit.unit.as_deref());
    let mut earlier = tuner.trials().iter();
    let first = earlier.find_map(|it| if is_main { it.unit.as_ref() } else { it.units.get(name) });
    let reading = reading.in_unit(limited.or(first.map(String::as_str)));
    match (reading.unit.as_deref(), limited) {
        _ if !reading.value.is_finite() => {
            Err(format!("{} is {}", if is_main { "the metric" } else { name }, reading.value))
        }
        (Some(unit), Some(wanted)) if unit != wanted => {
            Err(format!("{name} is in {unit}, and its limit in {wanted}"))
        }
        _ => Ok(reading),
    }
}

fn tail(path: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
