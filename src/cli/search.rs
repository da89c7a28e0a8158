//! The flags that every search takes, its progress bar, and Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::{consts::SIGINT, flag};

use crate::{Control, Progress, Result};

const BAR_STEPS: u64 = 1000;

#[derive(clap::Args)]
#[command(next_help_heading = "Search")]
pub(super) struct SearchFlags {
    /// Time limit [default: 5, or none with --evaluations]
    #[arg(long, allow_negative_numbers = true)]
    pub(super) seconds: Option<f64>,
    /// Evaluation limit; with it a search repeats exactly
    #[arg(long, value_name = "COUNT")]
    pub(super) evaluations: Option<u64>,
    /// Seed of every random choice
    #[arg(long, default_value_t = 0)]
    pub(super) seed: u64,
    /// Threads to use [default: one for each core]
    #[arg(long, value_name = "COUNT")]
    pub(super) threads: Option<usize>,
}

impl SearchFlags {
    /// Runs a search under a progress bar on which `show` words the objective. Ctrl-C ends the
    /// search with its best so far, and a second one ends the process.
    pub(super) fn run<T>(
        &self,
        show: impl Fn(f64) -> String,
        search: impl FnOnce(&Control) -> Result<T>,
    ) -> Result<T> {
        let default_seconds =
            self.evaluations.map_or(Control::default().seconds, |_| f64::INFINITY);
        let seconds = self.seconds.unwrap_or(default_seconds);

        let interrupted = Arc::new(AtomicBool::new(false));
        // Without the handlers Ctrl-C still ends the process, so a failure here loses nothing.
        let _ = flag::register_conditional_default(SIGINT, interrupted.clone());
        let _ = flag::register(SIGINT, interrupted.clone());

        let style = ProgressStyle::with_template("{bar:30} {elapsed:>3} {msg}");
        let bar = ProgressBar::new(BAR_STEPS).with_style(style.expect("the template is valid"));
        let report = |progress: &Progress| {
            let spent =
                self.evaluations.map_or(0.0, |all| progress.evaluations as f64 / all as f64);
            bar.set_position((spent.max(progress.seconds / seconds) * BAR_STEPS as f64) as u64);
            let [best, bound] =
                [progress.best, progress.bound].map(|x| x.map_or("-".into(), &show));
            bar.set_message(format!("best {best}, bound {bound}"));
            !interrupted.load(SeqCst)
        };
        let result = search(&Control {
            seconds,
            evaluations: self.evaluations,
            seed: self.seed,
            threads: self.threads.unwrap_or(0),
            progress: Some(&report),
        });
        bar.finish_and_clear();
        interrupted.store(true, SeqCst);
        result
    }
}
