//! The flags that every search takes, and its progress bar.

use indicatif::{ProgressBar, ProgressStyle};

use super::signals::{self, Signals};
use crate::formats::quantity::count;
use crate::{Control, Progress, Result};

const BAR_STEPS: u64 = 1000;

#[derive(clap::Args)]
#[command(next_help_heading = "Search")]
pub(super) struct SearchFlags {
    /// Time limit [default: 5, or none with --evaluations]
    #[arg(long, allow_negative_numbers = true)]
    pub(super) seconds: Option<f64>,
    /// Evaluation limit; with it a search repeats exactly
    #[arg(long, value_name = "COUNT", value_parser = count::<u64>)]
    pub(super) evaluations: Option<u64>,
    /// Seed of every random choice
    #[arg(long, default_value_t = 0, value_parser = count::<u64>)]
    pub(super) seed: u64,
    /// Threads to use [default: one for each core]
    #[arg(long, value_name = "COUNT", value_parser = count::<usize>)]
    pub(super) threads: Option<usize>,
}

impl SearchFlags {
    /// Runs a search under a progress bar on which `show` words the objective. A signal ends the
    /// search with its best so far.
    pub(super) fn run<T>(
        &self,
        show: impl Fn(f64) -> String,
        search: impl FnOnce(&Control) -> Result<T>,
    ) -> Result<T> {
        let default_seconds =
            self.evaluations.map_or(Control::default().seconds, |_| f64::INFINITY);
        let seconds = self.seconds.unwrap_or(default_seconds);

        let _signals = Signals::catch();
        let style = ProgressStyle::with_template("{bar:30} {elapsed:>3} {msg}");
        let bar = ProgressBar::new(BAR_STEPS).with_style(style.expect("the template is valid"));
        let report = |progress: &Progress| {
            let spent =
                self.evaluations.map_or(0.0, |all| progress.evaluations as f64 / all as f64);
            bar.set_position((spent.max(progress.seconds / seconds) * BAR_STEPS as f64) as u64);
            let [best, bound] =
                [progress.best, progress.bound].map(|x| x.map_or("-".into(), &show));
            bar.set_message(format!("best {best}, bound {bound}"));
            !signals::received()
        };
        let result = search(&Control {
            seconds,
            evaluations: self.evaluations,
            seed: self.seed,
            threads: self.threads.unwrap_or(0),
            progress: Some(&report),
        });
        bar.finish_and_clear();
        result
    }
}
