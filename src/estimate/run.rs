//! One run, and what it costs.

use std::sync::Arc;

use crate::llm::accuracy::Accuracy;
use crate::llm::cost::{Cost, Drain, Generation, Load, Requests, Shard};
use crate::llm::{
    AttentionKernel, Backend, Constants, Hardware, Lengths, Model, Precision, Setup, Software,
};

#[derive(Debug, Clone)]
pub(super) struct Run {
    pub(super) model: Arc<Model>,
    pub(super) hardware: Hardware,
    pub(super) setup: Setup,
    pub(super) precision: Precision,
    pub(super) attention: AttentionKernel,
    pub(super) fused_norm: bool,
    pub(super) sequence_parallel: bool,
    pub(super) work: Work,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Work {
    Training { backend: Backend, load: Load, lora_rank: u32, mtp_depth: u32, reduced_bytes: f64 },
    Generation { is_native: bool, batch: u32, input_tokens: u32, output_tokens: u32 },
}

impl Run {
    fn software<'a>(&self, constants: &'a Constants, backend: Backend) -> Software<'a> {
        let Self { precision, attention, fused_norm, sequence_parallel, .. } = *self;
        let usual = Software::new(constants, backend);
        Software { precision, attention, fused_norm, sequence_parallel, ..usual }
    }

    /// Its cost, and the bytes that its GPU has for it.
    pub(super) fn cost(&self, constants: &Constants) -> (Cost, f64) {
        let hardware = &Hardware { headroom: constants.headroom, ..self.hardware };
        let usable = hardware.usable_bytes();
        let cost = match self.work {
            Work::Training { backend, load, lora_rank, mtp_depth, reduced_bytes } => {
                let software = self.software(constants, backend);
                let software = Software { lora_rank, mtp_depth, reduced_bytes, ..software };
                Shard::new(&self.model, hardware, software, &self.setup)
                    .training(&self.setup, &load)
            }
            Work::Generation { is_native, batch, input_tokens, output_tokens } => {
                let software = self.software(constants, Backend::Megatron);
                let shard = Shard::new(&self.model, hardware, software, &self.setup);
                let engine =
                    if is_native { constants.native_engine } else { constants.python_engine };
                let requests = Requests {
                    sequences: batch.into(),
                    samples_per_prompt: 1.0,
                    prompt_tokens: input_tokens.into(),
                    max_prompt_tokens: input_tokens.into(),
                    responses: &Lengths::fixed(output_tokens.into()),
                    drain: Drain::Continuous,
                    batches: 1.0,
                    wait_s: 0.0,
                };
                let generation = Generation::new(&shard, engine, requests);
                generation.cost(usable - generation.fixed_memory().total())
            }
        };
        (cost, usable)
    }

    pub(super) fn accuracy(&self) -> &'static Accuracy {
        match self.work {
            Work::Training { backend, .. } => Accuracy::of_training(backend),
            Work::Generation { .. } => Accuracy::GENERATION,
        }
    }
}
