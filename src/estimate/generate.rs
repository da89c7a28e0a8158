//! Prefill and decoding of a batch, in waves when its KV cache does not fit at once.

use super::constants::{NATIVE_ENGINE_S, PYTHON_ENGINE_S};
use super::hardware::RUNTIME_BYTES;
use super::layer::VALUE_BYTES;
use super::{Breakdown, Cost, Shard};

/// Engines prefill about this many tokens at a time.
const PREFILL_TOKENS: f64 = 8192.0;

/// How a serving engine drives the GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Engine {
    /// It schedules and samples in Python, as vLLM and SGLang do.
    Python,
    /// It does so in native code, as TensorRT-LLM does.
    Native,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Generation<'a> {
    pub(crate) shard: Shard<'a>,
    pub(crate) engine: Engine,
    /// Sequences of each replica.
    pub(crate) sequences: f64,
    pub(crate) input_tokens: f64,
    pub(crate) output_tokens: f64,
}

impl Generation<'_> {
    fn cache_bytes_per_token(&self) -> f64 {
        VALUE_BYTES * self.shard.cache_width() * f64::from(self.shard.stage_layers())
    }

    fn cache_bytes_per_sequence(&self) -> f64 {
        self.cache_bytes_per_token() * (self.input_tokens + self.output_tokens)
    }

    /// The fewest waves that fit in this memory; `None` if not even one sequence does.
    pub(crate) fn waves_within(&self, memory_bytes: f64) -> Option<f64> {
        let alone = self.cost(self.sequences).memory_bytes();
        let at_once = 1.0 + ((memory_bytes - alone) / self.cache_bytes_per_sequence()).floor();
        (at_once >= 1.0).then(|| (self.sequences / at_once).ceil())
    }

    pub(crate) fn cost(&self, waves: f64) -> Cost {
        let shard = &self.shard;
        let (layers, stages) = (f64::from(shard.stage_layers()), f64::from(shard.degrees.pp));
        let prompt_tokens = self.sequences * self.input_tokens;
        let chunk = prompt_tokens.clamp(1.0, PREFILL_TOKENS);
        let chunk_s = layers * shard.forward(chunk, self.input_tokens / 2.0).total()
            + shard.handover_s(chunk);
        let prefill = chunk_s * (prompt_tokens / chunk + stages - 1.0);

        // A wave goes round the pipeline in as many groups as there are stages, each of which reads
        // the weights for itself.
        let wave = self.sequences / waves;
        let group = (wave / stages).max(1.0);
        let pass = shard.forward(group, 0.0);
        let context = self.input_tokens + self.output_tokens / 2.0;
        let [per_step, per_sequence] = match self.engine {
            Engine::Python => PYTHON_ENGINE_S,
            Engine::Native => NATIVE_ENGINE_S,
        };
        let step = Breakdown::default()
            .with("compute", layers * pass.matmuls)
            .with("memory_traffic", layers * pass.traffic)
            .with("tensor_parallel", layers * pass.collectives)
            .with("kv_cache_reads", shard.traffic_s(group * context * self.cache_bytes_per_token()))
            .with("pipeline_transfers", shard.handover_s(group))
            .with("logits", shard.head_forward_s(group) / stages)
            .with("engine", (per_step + per_sequence * wave) / stages);

        let [first, last] = shard.stage_parameters();
        Cost {
            time: Breakdown::default()
                .with("prefill", prefill)
                .plus(&step, waves * stages * self.output_tokens),
            state: Breakdown::default().with("weights", VALUE_BYTES * first.max(last)),
            working: Breakdown::default()
                .with("kv_cache", wave.ceil() * self.cache_bytes_per_sequence())
                .with("activations", chunk * shard.kept_bytes(self.input_tokens))
                .with("overhead", RUNTIME_BYTES),
        }
    }
}
