//! `plansmith tune`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use super::output::{self, Output};
use super::signals::{self, Signals};
use crate::Result;
use crate::base::error::ensure;
use crate::formats::plot::printable;
use crate::formats::quantity::count;
use crate::formats::{files, json, outputs};
use crate::tuning::{Command, Goal, Options, Space, Strategy, Trial, Tuner};

const TABLE_ROWS: usize = 10;
const LISTED_CAUSES: usize = 5;

/// Find the best configuration in the fewest runs of a program
#[derive(clap::Args)]
#[command(after_help = "\
In COMMAND, {config} stands for the configuration's file, which is otherwise added at the end.
The program prints its metric, or writes it to the file {result}. Run again to resume.")]
pub(super) struct Arguments {
    /// A JSON list of configurations, or an object whose lists are expanded
    space: PathBuf,
    /// Whether a higher or a lower metric is better [default: the journal's, or max]
    #[arg(long, value_parser = ["max", "min"])]
    goal: Option<String>,
    /// The key or word before the metric [default: the last line that is only a number]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// How to choose; trees is DeepSpeed's way
    #[arg(long, default_value = "gaussian", value_parser = ["gaussian", "trees", "random", "grid"])]
    strategy: String,
    /// The most trials, with those in the journal
    #[arg(long, visible_alias = "evaluations", value_name = "COUNT", default_value_t = 100)]
    #[arg(value_parser = count::<usize>)]
    trials: usize,
    /// Stop once this many results have followed the best
    #[arg(long, value_name = "COUNT", value_parser = count::<usize>)]
    early_stopping: Option<usize>,
    /// End a trial and its children after this long
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    timeout: Option<f64>,
    /// End the whole run after this long
    #[arg(long, allow_negative_numbers = true)]
    seconds: Option<f64>,
    /// Trials to run at once
    #[arg(long, visible_alias = "threads", value_name = "COUNT", default_value_t = 1)]
    #[arg(value_parser = count::<usize>)]
    parallel: usize,
    /// Seed of every random choice
    #[arg(long, default_value_t = 0, value_parser = count::<u64>)]
    seed: u64,
    /// A JSON list with an estimate of the metric, or null, for each configuration
    #[arg(long, value_name = "FILE")]
    prior: Option<PathBuf>,
    /// For the journal, the trials' files, best.json and convergence.svg [default: ./SPACE.tuning]
    #[arg(long, short, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// Write the convergence plot here instead
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// The program that measures one configuration, and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl Arguments {
    fn options(&self) -> Result<Options> {
        let read = |path| files::load(path, json::parse::<Vec<Option<f64>>>);
        let prior = self.prior.as_deref().map(read).transpose()?;
        Ok(Options {
            goal: if self.goal.as_deref() == Some("min") { Goal::Min } else { Goal::Max },
            strategy: match &*self.strategy {
                "trees" => Strategy::Trees,
                "random" => Strategy::Random,
                "grid" => Strategy::Grid,
                _ => Strategy::Gaussian,
            },
            seed: self.seed,
            max_trials: Some(self.trials),
            early_stopping: self.early_stopping,
            prior: prior.map(|all| all.iter().map(|one| one.unwrap_or(f64::NAN)).collect()),
        })
    }
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    let (space, options) = (Space::load(&arguments.space)?, arguments.options()?);
    let beside =
        || Path::new(arguments.space.file_name().unwrap_or_default()).with_extension("tuning");
    let folder = &arguments.output.clone().unwrap_or_else(beside);
    let command = Command {
        metric: arguments.metric.clone(),
        timeout_s: arguments.timeout,
        parallel: arguments.parallel,
        ..Command::new(&arguments.command, folder)
    };
    let trials = Trials {
        command,
        folder,
        plot: arguments.plot.as_deref(),
        seconds: arguments.seconds.unwrap_or(f64::INFINITY),
        inputs: [&*arguments.space].into_iter().chain(arguments.prior.as_deref()).collect(),
        keeps_stored_goal: arguments.goal.is_none(),
    };
    trials.run(&space, &options, output)
}

/// A run of the tuner from the command, with its folder of results.
pub(super) struct Trials<'a> {
    pub(super) command: Command,
    pub(super) folder: &'a Path,
    pub(super) plot: Option<&'a Path>,
    pub(super) seconds: f64,
    /// The files that were read, which no output may overwrite.
    pub(super) inputs: Vec<&'a Path>,
    /// Whether a journal's goal wins over that of the options.
    pub(super) keeps_stored_goal: bool,
}

impl Trials<'_> {
    pub(super) fn run(self, space: &Space, options: &Options, output: Output) -> Result<bool> {
        let Self { command, folder, plot, seconds, inputs, keeps_stored_goal } = self;
        command.check()?;
        ensure!(seconds >= 0.0, "the time limit is {seconds} seconds; it must be 0 or more");
        std::fs::create_dir_all(folder).map_err(|cause| files::io_error(folder, cause))?;
        let plot = &plot.map_or_else(|| folder.join("convergence.svg"), PathBuf::from);
        output::reserve(
            &[folder.join("journal.jsonl"), folder.join("best.json"), plot.clone()].map(Some),
        )?;
        let words = command.words.iter().map(Path::new);
        words.chain(inputs).try_for_each(outputs::check_input)?;
        let of = command.metric.as_ref().map_or(String::new(), |name| format!("{name} of "));
        let label = of + &command.words.join(" ");
        let goal = |stored: Option<Goal>, trials: &[Trial]| {
            let earlier = || stored.or_else(|| goal_of_best_file(folder, space, trials));
            Ok(keeps_stored_goal.then(earlier).flatten().unwrap_or(options.goal))
        };
        let mut tuner =
            Tuner::resume_with(space, options, &folder.join("journal.jsonl"), &label, goal)?;
        if tuner.results_left_out() > 0 {
            let count = tuner.results_left_out();
            output::note(
                "note",
                format!("{count} results are of configurations that the space no longer has"),
            );
        }
        if !tuner.trials().is_empty() {
            output::note(
                "resuming",
                format!("{} results in {}", tuner.trials().len(), folder.display()),
            );
        }
        run_trials(&command, &mut tuner, seconds)?;

        if let Some(best) = tuner.best() {
            files::write(&folder.join("best.json"), format!("{:#}\n", space.value(best.index)))?;
            files::write(plot, tuner.to_svg())?;
        } else if output.json {
            output::note("warning", describe(&tuner, folder, plot));
        }
        output.print(|| tuner.to_json(), || describe(&tuner, folder, plot))?;
        Ok(tuner.best().is_some())
    }
}

/// A journal of version 1 holds no goal, but the `best.json` beside it shows one.
fn goal_of_best_file(folder: &Path, space: &Space, trials: &[Trial]) -> Option<Goal> {
    let best: Value = json::parse(&std::fs::read_to_string(folder.join("best.json")).ok()?).ok()?;
    let position = trials.iter().position(|trial| space.value(trial.index) == best)?;
    let (value, values) = (trials[position].value?, trials.iter().filter_map(|trial| trial.value));
    let is_least = values.clone().all(|other| other >= value);
    (is_least && values.into_iter().any(|other| other > value)).then_some(Goal::Min)
}

/// Shows each result as it comes. A signal ends the running trials, and the run with what it has.
fn run_trials(command: &Command, tuner: &mut Tuner, seconds: f64) -> Result<()> {
    let _signals = Signals::catch();
    let (started, most, mut shown) = (Instant::now(), tuner.most_trials(), tuner.told);
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed:>3} {msg}");
    let bar = ProgressBar::new(most as u64).with_style(style.expect("the template is valid"));
    let outcome = command.run(tuner, |tuner| {
        let done = tuner.trials().len();
        if let Some(trial) = tuner.trials().last().filter(|_| tuner.told > shown) {
            shown = tuner.told;
            let mark = if tuner.best() == Some(trial) { " (best)" } else { "" };
            let line = format!("configuration {}: {}{mark}", trial.index, outcome(trial));
            bar.suspend(|| output::note(&format!("trial {done} of {most}"), line));
        }
        bar.set_position(done as u64);
        bar.set_message(
            tuner.best().map_or(String::new(), |best| format!("best {}", outcome(best))),
        );
        !signals::received() && started.elapsed().as_secs_f64() < seconds
    });
    bar.finish_and_clear();
    outcome
}

fn outcome(trial: &Trial) -> String {
    let failed = || format!("failed: {}", printable(trial.error.as_deref().unwrap_or_default()));
    trial.value.map_or_else(failed, figure)
}

/// Six significant digits.
fn figure(value: f64) -> String {
    format!("{value:.5e}").parse().unwrap_or(value).to_string()
}

fn describe(tuner: &Tuner, folder: &Path, plot: &Path) -> String {
    let (tried, count, folder) = (tuner.trials().len(), tuner.space().count(), folder.display());
    let cause = |(cause, count): &(&str, usize)| format!("  {count} x {}\n", printable(cause));
    let causes: String = tuner.failures().iter().take(LISTED_CAUSES).map(cause).collect();
    let ranked = tuner.ranked();
    let Some(&(best, value)) = ranked.first() else {
        return match tried {
            0 => "no trial has finished".into(),
            _ => format!(
                "all {tried} trials failed{}:\n{causes}their output is in {folder}; run again to retry them",
                if tuner.has_given_up() { ", so no more were run" } else { "" }
            ),
        };
    };
    let (value, config) = (figure(value), tuner.space().value(best.index));
    let mut report =
        format!("best after {tried} of {count} configurations: {value}\n{config:#}\n\n");
    report += &leaders(tuner, &ranked[..ranked.len().min(TABLE_ROWS)]);
    if ranked.len() < tried {
        report += &format!("\n\n{} failed:\n{}", tried - ranked.len(), causes.trim_end());
    }
    report
        + &format!("\n\nbest.json and the journal are in {folder}; the plot is {}", plot.display())
}

/// The best trials, with the parameters in which the trials differ.
fn leaders(tuner: &Tuner, ranked: &[(&Trial, f64)]) -> String {
    let leaves_of = |trial: &Trial| {
        let mut found = serde_json::Map::new();
        leaves("", tuner.space().value(trial.index), &mut found);
        found
    };
    let all: Vec<_> = tuner.trials().iter().map(leaves_of).collect();
    let keys: serde_json::Map<_, _> =
        all.iter().flatten().map(|(key, _)| (key.clone(), Value::Null)).collect();
    let varies = |key: &&str| all.iter().any(|config| config.get(*key) != all[0].get(*key));
    let keys: Vec<_> = keys.keys().map(String::as_str).filter(varies).collect();
    let rows = ranked.iter().map(|&(trial, value)| {
        let config = leaves_of(trial);
        let cells = keys.iter().map(|&key| config.get(key).map_or("-".into(), Value::to_string));
        [trial.index.to_string(), figure(value)].into_iter().chain(cells).collect()
    });
    output::table(&[&["configuration", "metric"], &keys[..]].concat(), 0, rows)
}

fn leaves(path: &str, node: Value, found: &mut serde_json::Map<String, Value>) {
    let Value::Object(entries) = node else {
        found.insert(path[1..].into(), node);
        return;
    };
    entries.into_iter().for_each(|(key, entry)| leaves(&format!("{path}.{key}"), entry, found));
}
