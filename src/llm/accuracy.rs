//! How far off the estimates were on runs that played no part in fitting them.

use super::{Backend, Gpu, fitted};

/// The held-out errors of one sort of estimate, as `scripts/fit` measured them.
#[derive(Debug, PartialEq)]
pub(crate) struct Accuracy {
    /// The runs, as in "Megatron training runs".
    pub(super) of: &'static str,
    pub(super) runs: u32,
    pub(super) gpus: &'static [&'static str],
    pub(super) median_error: f64,
    /// Four measured times in five lay between these multiples of the estimate.
    pub(super) range: [f64; 2],
}

impl Accuracy {
    pub(crate) const RL_STEP: &Self = &fitted::RL_STEPS;
    pub(crate) const GENERATION: &Self = &fitted::GENERATION;

    pub(crate) fn of_training(backend: Backend) -> &'static Self {
        match backend {
            Backend::Plain | Backend::PlainSharded => &fitted::PLAIN,
            Backend::Megatron => &fitted::MEGATRON,
            Backend::Fsdp => &fitted::FSDP,
            Backend::Torchtitan => &fitted::TORCHTITAN,
        }
    }

    /// The range that should hold four runs in five.
    pub(crate) fn range_s(&self, time_s: f64) -> [f64; 2] {
        self.range.map(|factor| factor * time_s)
    }

    /// The sentence that is printed beside an estimate for this GPU.
    pub(crate) fn sentence(&self, gpu: &Gpu) -> String {
        let Self { of, runs, median_error, range: [low, high], .. } = self;
        let chip = gpu.name.split('-').next().unwrap_or_default();
        format!(
            "Times are estimates. On {runs} {of}, each held out of the fit, the median error was \
             {:.0}%, and four in five took {low:.2} to {high:.2} times their estimate.{}",
            100.0 * median_error,
            if self.gpus.contains(&chip) { "" } else { " None of them ran on this GPU." }
        )
    }
}
