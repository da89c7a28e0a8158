//! `plansmith tune`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use super::output::{self, Output};
use super::signals::{self, Signals};
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::formats::plot::printable;
use crate::formats::quantity::count;
use crate::formats::{files, json, outputs};
use crate::tuning::{Command, Goal, Limit, Noise, Options, Space, Strategy, Trial, Tuner, figure};

const DEFAULT_TRIALS: usize = 100;
const TABLE_ROWS: usize = 10;
const LISTED_CAUSES: usize = 5;

/// Find the best configuration in the fewest runs of a program
#[derive(clap::Args)]
#[command(after_help = "\
In COMMAND, {NAME} stands for that parameter's value, and {config} for a JSON file with all of them.
With neither, that file is added at the end. {slot} numbers the trials that run at once, from 0.
The program prints its metrics, or writes them to the file {result}. Run again to resume.

Example:
  plansmith tune examples/tuning/descent.json --objective loss:min --trials 25 -- python3 examples/tuning/_descent.py --rate {rate} --momentum {momentum}")]
pub(super) struct Arguments {
    /// A JSON file of parameters or configurations, a T1 file, or a DeepSpeed autotuning config
    space: PathBuf,
    /// Whether a higher or a lower metric is better [default: the journal's, the file's, or max]
    #[arg(long, value_parser = ["max", "min"])]
    goal: Option<String>,
    /// The key or word before the metric [default: the last line that is only a number]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// A metric to optimise, such as time:min. Several give a Pareto front
    #[arg(long, value_name = "NAME:GOAL", value_parser = objective, conflicts_with_all = ["goal", "metric"])]
    objective: Vec<(String, Goal)>,
    /// A bound on a metric that the program prints, such as 'memory <= 80GB'
    #[arg(long, value_name = "BOUND", value_parser = Limit::parse)]
    limit: Vec<Limit>,
    /// Whether results vary from run to run; auto finds out by measuring the leader twice
    #[arg(long, default_value = "auto", value_parser = ["auto", "none", "present"])]
    noise: String,
    /// How to choose; trees is DeepSpeed's way
    #[arg(long, default_value = "gaussian", value_parser = ["gaussian", "trees", "random", "grid"])]
    strategy: String,
    /// The most trials, with those in the journal [default: the file's, or 100]
    #[arg(long, visible_alias = "evaluations", value_name = "COUNT")]
    #[arg(value_parser = count::<usize>)]
    trials: Option<usize>,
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
    /// For the journal, the trials' files, best.json and the reports [default: ./SPACE.tuning]
    #[arg(long, short, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// Write the convergence plot here instead
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Write the report's page here instead
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// The program that measures one configuration, and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

fn objective(text: &str) -> Result<(String, Goal)> {
    match text.rsplit_once([':', '=']) {
        Some((name, "max")) => Ok((name.into(), Goal::Max)),
        Some((name, "min")) => Ok((name.into(), Goal::Min)),
        _ => bail!("write NAME:max or NAME:min"),
    }
}

impl Arguments {
    fn options(&self, space: &Space) -> Result<Options> {
        let read = |path| files::load(path, json::parse::<Vec<Option<f64>>>);
        let prior = self.prior.as_deref().map(read).transpose()?;
        let options = Options {
            goal: if self.goal.as_deref() == Some("min") { Goal::Min } else { Goal::Max },
            insists_on_goal: self.goal.is_some(),
            noise: match &*self.noise {
                "none" => Noise::None,
                "present" => Noise::Present,
                _ => Noise::Auto,
            },
            objectives: Vec::new(),
            limits: self.limit.clone(),
            strategy: match &*self.strategy {
                "trees" => Strategy::Trees,
                "random" => Strategy::Random,
                "grid" => Strategy::Grid,
                _ => Strategy::Gaussian,
            },
            seed: self.seed,
            max_trials: self.trials.or(space.presets().trials).or(Some(DEFAULT_TRIALS)),
            early_stopping: self.early_stopping,
            prior: prior.map(|all| all.iter().map(|one| one.unwrap_or(f64::NAN)).collect()),
        };
        Ok(self.objective.iter().fold(options, |all, (name, goal)| all.with_objective(name, *goal)))
    }
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    let space = Space::load(&arguments.space)?;
    let options = arguments.options(&space)?;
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
        page: arguments.report.as_deref(),
        seconds: arguments.seconds.or(space.presets().seconds).unwrap_or(f64::INFINITY),
        inputs: [&*arguments.space].into_iter().chain(arguments.prior.as_deref()).collect(),
        keeps_stored_goal: !options.has_goal(),
    };
    trials.run(&space, &options, output)
}

/// A run of the tuner from the command, with its folder of results.
pub(super) struct Trials<'a> {
    pub(super) command: Command,
    pub(super) folder: &'a Path,
    pub(super) plot: Option<&'a Path>,
    pub(super) page: Option<&'a Path>,
    pub(super) seconds: f64,
    /// The files that were read, which no output may overwrite.
    pub(super) inputs: Vec<&'a Path>,
    /// Whether a journal's goal wins over that of the options.
    pub(super) keeps_stored_goal: bool,
}

impl Trials<'_> {
    pub(super) fn run(self, space: &Space, options: &Options, output: Output) -> Result<bool> {
        let Self { command, folder, plot, page, seconds, inputs, keeps_stored_goal } = self;
        command.check()?;
        let options = &options.settled(space)?;
        ensure!(seconds >= 0.0, "the time limit is {seconds} seconds; it must be 0 or more");
        std::fs::create_dir_all(folder).map_err(|cause| files::io_error(folder, cause))?;
        let plot = &plot.map_or_else(|| folder.join("convergence.svg"), PathBuf::from);
        let page = &page.map_or_else(|| folder.join("report.html"), PathBuf::from);
        output::reserve(
            &[folder.join("journal.jsonl"), folder.join("best.json"), plot.clone(), page.clone()]
                .map(Some),
        )?;
        let words = command.words.iter().map(Path::new);
        words.chain(inputs).try_for_each(outputs::check_input)?;
        let name = options.objectives.first().map(|it| &it.metric).or(command.metric.as_ref());
        let label =
            name.map_or(String::new(), |name| format!("{name} of ")) + &command.words.join(" ");
        let goal = |stored: Option<Goal>, successes: &mut dyn Iterator<Item = (Value, f64)>| {
            let earlier = || stored.or_else(|| goal_of_best_file(folder, successes.collect()));
            Ok(keeps_stored_goal.then(earlier).flatten().unwrap_or(options.goal))
        };
        let mut tuner =
            Tuner::resume_with(space, options, &folder.join("journal.jsonl"), &label, goal)?;
        space.presets().assumed.iter().for_each(|line| output::note("assumed", line));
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

        let places = format!("the plot is {}, and the report {}", plot.display(), page.display());
        if let Some(best) = tuner.best() {
            let mut config: Value = json::parse(&tuner.config(best.index)?)?;
            // With that section, DeepSpeed would end the training after a few steps.
            if let Some(keys) = config.as_object_mut().filter(|_| space.presets().is_deepspeed) {
                keys.shift_remove("autotuning");
            }
            files::write(&folder.join("best.json"), format!("{config:#}\n"))?;
            files::write(plot, tuner.to_svg())?;
        } else if output.json {
            output::note("warning", describe(&tuner, folder, &places));
        }
        if !tuner.trials().is_empty() {
            files::write(page, tuner.to_html()?)?;
        }
        output.print(|| tuner.to_json(), || describe(&tuner, folder, &places))?;
        Ok(tuner.best().is_some())
    }
}

/// A journal of version 1 holds no goal, but the `best.json` beside it shows one.
fn goal_of_best_file(folder: &Path, successes: Vec<(Value, f64)>) -> Option<Goal> {
    let best: Value = json::parse(&std::fs::read_to_string(folder.join("best.json")).ok()?).ok()?;
    let value = successes.iter().find(|success| success.0 == best)?.1;
    let values = successes.iter().map(|success| success.1);
    let is_least = values.clone().all(|other| other >= value);
    (is_least && values.into_iter().any(|other| other > value)).then_some(Goal::Min)
}

/// Shows each result as it comes. A signal ends the running trials, and the run with what it has.
fn run_trials(command: &Command, tuner: &mut Tuner, seconds: f64) -> Result<()> {
    let _signals = Signals::catch();
    let (started, mut shown) = (Instant::now(), tuner.told);
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed:>3} {msg}");
    let bar = ProgressBar::new(tuner.most_trials() as u64)
        .with_style(style.expect("the template is valid"));
    let outcome = command.run(tuner, |tuner| {
        let (done, most) = (tuner.trials().len(), tuner.most_trials());
        if let Some(trial) = tuner.trials().last().filter(|_| tuner.told > shown) {
            shown = tuner.told;
            let mark = match tuner.best() {
                _ if tuner.breaks_a_limit(trial) => " (past a limit)",
                Some(best) if best.index == trial.index && trial.value.is_some() => " (best)",
                _ => "",
            };
            let again = if trial.repeat > 0 { " again" } else { "" };
            let line = format!("configuration {}{again}: {}{mark}", trial.index, outcome(trial));
            bar.suspend(|| output::note(&format!("trial {done} of {most}"), line));
        }
        bar.set_length(most as u64);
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

fn describe(tuner: &Tuner, folder: &Path, places: &str) -> String {
    let (tried, folder, failures) = (tuner.trials().len(), folder.display(), tuner.failures());
    let cause = |(cause, count): &(&str, usize)| format!("  {count} x {}\n", printable(cause));
    let causes: String = failures.iter().take(LISTED_CAUSES).map(cause).collect();
    let failed: usize = failures.iter().map(|failure| failure.1).sum();
    let Some(best) = tuner.best() else {
        return match tried {
            0 => "no trial has finished".into(),
            _ if failed < tried => {
                let limits: Vec<_> = tuner.options.limits.iter().map(ToString::to_string).collect();
                let limits = printable(&limits.join(", "));
                format!(
                    "none of {tried} trials kept the limits: {limits}\n{causes}their output is in {folder}"
                )
            }
            _ => format!(
                "all {tried} trials failed{}:\n{causes}their output is in {folder}; run again to retry them",
                if tuner.has_given_up() { ", so no more were run" } else { "" }
            ),
        };
    };
    let mut report = match (tuner.space().count(), tuner.repeats()) {
        (0, _) => format!("best after {tried} trials: "),
        (count, 0) => format!("best after {tried} of {count} configurations: "),
        (count, repeats) => {
            format!("best after {tried} trials, of {} of {count} configurations: ", tried - repeats)
        }
    } + &outcome(best);
    if let Some([low, high]) = tuner.interval().map(|ends| ends.map(figure)) {
        report += &format!(" (an estimated mean; likely {low} to {high})");
    }
    let config = tuner.config(best.index).and_then(|text| json::parse::<Value>(&text));
    report += &format!("\n{:#}\n\n", config.unwrap_or_default());
    let shown = if tuner.options.objectives.len() > 1 {
        report += "the Pareto front:\n";
        tuner.front()
    } else {
        tuner.ranked().into_iter().take(TABLE_ROWS).collect()
    };
    let (header, rows) = tuner.table(&shown);
    report += &output::table(&header.iter().map(String::as_str).collect::<Vec<_>>(), 0, rows);
    if failed > 0 {
        report += &format!("\n\n{failed} failed:\n{}", causes.trim_end());
    }
    report + &format!("\n\nbest.json and the journal are in {folder}; {places}")
}
