//! What each trainer can run, and a layout in its own terms.

mod deepspeed;
mod megatron;
mod torchtitan;

use std::ops::RangeInclusive;

use super::Job;
use crate::Result;
use crate::llm::{Backend, ContextStyle, Setup};

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Framework {
    pub(super) name: String,
    pub(super) backend: Backend,
    pub(super) usual_stage: u8,
    launcher: Option<Launcher>,
}

/// A framework for which settings are written.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Launcher {
    Megatron,
    Torchtitan,
    DeepSpeed,
}

/// The settings hold only numbers and our own words.
pub(super) struct Launch {
    pub(super) settings: String,
    pub(super) requires: Vec<String>,
}

impl Framework {
    pub(super) fn named(name: &str) -> Result<Self> {
        let (backend, usual_stage) = Backend::named(name)?;
        let name = name.trim().to_lowercase();
        let launcher = match backend {
            Backend::Megatron => Some(Launcher::Megatron),
            Backend::Torchtitan => Some(Launcher::Torchtitan),
            _ => (name.replace(['-', '_', ' '], "") == "deepspeed").then_some(Launcher::DeepSpeed),
        };
        Ok(Self { name, backend, usual_stage, launcher })
    }

    pub(super) fn zero_stages(&self) -> RangeInclusive<u8> {
        match self.launcher {
            Some(Launcher::DeepSpeed) => 1..=3,
            _ => self.usual_stage..=self.usual_stage,
        }
    }

    pub(super) fn allows(&self, job: &Job, setup: &Setup) -> bool {
        let parallelism = setup.parallelism;
        let group = parallelism.tp * parallelism.cp;
        // A ring gives each GPU two pieces of a sequence, to even out the causal mask.
        let pieces = if parallelism.cp > 1 { 2 * group } else { group };
        let has_heads = setup.cp_style == ContextStyle::Ring
            || job.model.attentions().all(|it| it.kv_heads.is_multiple_of(group));
        let fills_pipeline =
            setup.virtual_stages == 1 || job.micro_batches(setup).is_multiple_of(parallelism.pp);
        job.seq_len.is_multiple_of(pieces)
            && has_heads
            && fills_pipeline
            && match self.launcher {
                Some(Launcher::Megatron) => megatron::allows(job, setup),
                Some(Launcher::Torchtitan) => torchtitan::allows(job, setup),
                Some(Launcher::DeepSpeed) => deepspeed::allows(setup),
                None => true,
            }
    }

    pub(super) fn launch(&self, job: &Job, setup: &Setup) -> Option<Launch> {
        Some(match self.launcher.filter(|_| self.allows(job, setup))? {
            Launcher::Megatron => megatron::launch(job, setup),
            Launcher::Torchtitan => torchtitan::launch(job, setup),
            Launcher::DeepSpeed => deepspeed::launch(job, setup),
        })
    }
}
