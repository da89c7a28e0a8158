//! One row of a table of runs, read into a cost, with a note of everything assumed.

use std::fmt::Display;

use super::constants::UNSTATED_FLASH_SPEED;
use super::layer::Attention;
use super::{
    Cost, Degrees, Engine, GIB, Generation, Gpu, Hardware, Kernels, Model, Recompute, Shard,
    Training,
};
use crate::Result;
use crate::base::error::{bail, check_limit, ensure};
use crate::formats::quantity;
use crate::formats::table::{Row, Table};

pub(super) const COLUMNS: [&str; 31] = [
    "layers",
    "hidden",
    "ffn",
    "gated_mlp",
    "heads",
    "kv_heads",
    "vocab",
    "tied_embeddings",
    "seq_len",
    "global_batch",
    "micro_batch",
    "grad_accum",
    "dp",
    "tp",
    "pp",
    "layers_per_virtual_stage",
    "zero_stage",
    "activation_checkpointing",
    "sequence_parallel",
    "attention_kernel",
    "rms_kernel",
    "dtype",
    "gpu",
    "gpu_memory_gb",
    "gpus",
    "gpus_per_node",
    "interconnect",
    "framework",
    "batch",
    "input_tokens",
    "output_tokens",
];
const TRAINING_ONLY: [&str; 6] = [
    "seq_len",
    "global_batch",
    "micro_batch",
    "grad_accum",
    "layers_per_virtual_stage",
    "zero_stage",
];
const MAX_GPUS: u64 = 1 << 20;
const MAX_COUNT: u32 = 1 << 24;

const ENGINES: [(&str, Engine); 5] = [
    ("vllm", Engine::Python),
    ("sglang", Engine::Python),
    ("tensorrt-llm", Engine::Native),
    ("trt-llm", Engine::Native),
    ("tensorrt", Engine::Native),
];
/// Each trainer with the ZeRO stage that it usually runs, and whether it splits a pipeline by work
/// and not by layers.
const TRAINERS: [(&str, (u8, bool)); 8] = [
    ("megatron", (1, false)),
    ("megatron-lm", (1, false)),
    ("nemo", (1, false)),
    ("nanotron", (1, true)),
    ("deepspeed", (1, true)),
    ("fsdp", (3, true)),
    ("llm-foundry", (3, true)),
    ("torchtitan", (3, true)),
];
/// Each type with whether the products run in FP8.
const DTYPES: [(&str, bool); 8] = [
    ("bf16", false),
    ("fp16", false),
    ("bfloat16", false),
    ("float16", false),
    ("amp_bf16", false),
    ("amp_fp16", false),
    ("fp8", true),
    ("amp_fp8", true),
];
const SWITCHES: [(&str, bool); 10] = [
    ("1", true),
    ("0", false),
    ("1.0", true),
    ("0.0", false),
    ("true", true),
    ("false", false),
    ("yes", true),
    ("no", false),
    ("on", true),
    ("off", false),
];

/// The speeds of the FlashAttention versions are their papers'. Scores take 5 bytes with a fused
/// softmax and dropout (Korthikanti et al.), and more with a softmax in 32 bits.
const ATTENTION_KERNELS: [(&str, Attention); 9] = {
    let (fused, plain) = (
        Attention::Scores { kept: 5.0, moved: 13.0 },
        Attention::Scores { kept: 8.0, moved: 28.0 },
    );
    [
        ("flash", Attention::Flash(UNSTATED_FLASH_SPEED)),
        ("flash_unversioned", Attention::Flash(UNSTATED_FLASH_SPEED)),
        ("flash1", Attention::Flash(0.5)),
        ("flash2", Attention::Flash(1.0)),
        ("flash3", Attention::Flash(1.5)),
        ("sdpa", Attention::Flash(1.0)),
        ("fused", fused),
        ("torch", plain),
        ("eager", plain),
    ]
};

fn one_of<T: Copy>(cell: &str, known: &[(&str, T)]) -> Result<T> {
    let plain = |text: &str| text.to_lowercase().replace(['-', '_', ' '], "");
    match known.iter().find(|(name, _)| plain(name) == plain(cell) && !cell.starts_with('-')) {
        Some(&(_, value)) => Ok(value),
        None => bail!(
            "{cell:?} is none of {}",
            known.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
        ),
    }
}

pub(super) struct RowReader<'a> {
    pub(super) table: &'a Table,
    pub(super) row: &'a Row,
    /// Each empty cell that mattered, with what stood in for it.
    pub(super) assumed: Vec<(String, String)>,
}

impl RowReader<'_> {
    fn cell<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.table.read(self.row, self.table.column(name), parse)
    }

    fn count(&self, name: &str) -> Result<Option<u32>> {
        self.cell(name, |cell| {
            let count = quantity::count(cell)?;
            ensure!(count > 0, "it must be 1 or more");
            check_limit("as a count", count, MAX_COUNT).map(|()| count)
        })
    }

    fn assume<T: Display>(&mut self, name: &str, value: T) -> T {
        self.assumed.push((name.into(), value.to_string()));
        value
    }

    fn count_or(&mut self, name: &str, default: u32) -> Result<u32> {
        Ok(self.count(name)?.unwrap_or_else(|| self.assume(name, default)))
    }

    fn choice_or<T: Copy>(&mut self, name: &str, known: &[(&str, T)], default: &str) -> Result<T> {
        match self.cell(name, |cell| one_of(cell, known))? {
            Some(value) => Ok(value),
            None => one_of(self.assume(name, default), known),
        }
    }

    fn switch_or(&mut self, name: &str, default: bool) -> Result<bool> {
        self.choice_or(name, &SWITCHES, if default { "1" } else { "0" })
    }

    fn in_row<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.at(format_args!("line {}", self.row.line)))
    }

    fn require(&self, holds: bool, fault: impl FnOnce() -> String) -> Result<()> {
        self.in_row(if holds { Ok(()) } else { Err(crate::Error::invalid(fault())) })
    }

    /// The row's cost, and the memory of its GPU.
    pub(super) fn cost(&mut self) -> Result<(Cost, f64)> {
        let (model, hardware, degrees) = (&self.model()?, &self.hardware()?, self.degrees()?);
        let fp8 = self.choice_or("dtype", &DTYPES, "bf16")?;
        self.require(!fp8 || hardware.gpu.has_fp8, || {
            "dtype is fp8, which this GPU does not have".into()
        })?;
        let generates = self.count("input_tokens")?.or(self.count("output_tokens")?).is_some()
            || self.cell("framework", |cell| Ok(one_of(cell, &ENGINES).is_ok()))? == Some(true);
        let kernels = Kernels {
            attention: self.choice_or(
                "attention_kernel",
                &ATTENTION_KERNELS,
                if generates { "flash2" } else { "flash" },
            )?,
            fused_norm: self.switch_or("rms_kernel", true)?,
            sequence_parallel: degrees.tp > 1 && self.switch_or("sequence_parallel", false)?,
            fp8,
        };
        let shard = Shard { model, hardware, degrees, kernels };
        Ok((
            if generates { self.generation(shard)? } else { self.training(shard)? },
            hardware.gpu.memory_bytes,
        ))
    }

    fn model(&mut self) -> Result<Model> {
        // Most models have heads of 128, and about as many layers as heads.
        let width = self.count("hidden")?.map(|hidden| hidden.div_ceil(128));
        let size = width.or(self.count("heads")?).or(self.count("layers")?);
        self.require(size.is_some(), || "the architecture is unknown: give layers and hidden, and if you can ffn, heads, kv_heads and vocab".into())?;
        let size = size.unwrap_or(1);
        let hidden = self.count_or("hidden", size.saturating_mul(128))?;
        let heads = self.count_or("heads", size.max(self.count("kv_heads")?.unwrap_or(1)))?;
        let gated_mlp = self.switch_or("gated_mlp", true)?;
        let model = Model {
            layers: self.count_or("layers", size)?,
            hidden,
            heads,
            kv_heads: self.count_or("kv_heads", heads)?,
            head_size: hidden.div_ceil(heads),
            ffn: self.count_or(
                "ffn",
                if gated_mlp { hidden.saturating_mul(8) / 3 } else { hidden.saturating_mul(4) },
            )?,
            gated_mlp,
            experts: 1,
            experts_per_token: 1,
            shared_ffn: 0,
            vocab: self.count_or("vocab", 32_000)?,
            tied_embeddings: self.switch_or("tied_embeddings", false)?,
            has_value_head: false,
        };
        self.in_row(model.checked())
    }

    fn hardware(&mut self) -> Result<Hardware> {
        let preset = |name: &str| {
            Gpu::preset(
                name,
                "name the nearest and give gpu_memory_gb, or write a job file with its tflops, memory_gb and memory_gb_per_s",
            )
        };
        let mut gpu = match self.cell("gpu", preset)? {
            Some(gpu) => gpu,
            None => preset(self.assume("gpu", "H100"))?,
        };
        let memory = |cell: &str| {
            let gibibytes = quantity::number(cell)?;
            ensure!(gibibytes > 0.0 && gibibytes <= 1e6, "{cell} is not a GPU's memory in GB");
            Ok(gibibytes)
        };
        match self.cell("gpu_memory_gb", memory)? {
            Some(gibibytes) => gpu = gpu.with_memory(gibibytes),
            None => drop(self.assume("gpu_memory_gb", (gpu.memory_bytes / GIB).to_string())),
        }
        let hardware = Hardware { gpu, gpus_per_node: self.count_or("gpus_per_node", 8)? };
        Ok(self.cell("interconnect", |cell| hardware.with_interconnect(cell))?.unwrap_or_else(
            || {
                let [node, network] = [gpu.node_link, gpu.network_link].map(|rate| rate / 1e9);
                self.assume(
                    "interconnect",
                    format!("{node} GB/s for a GPU in a node, {network} GB/s between nodes"),
                );
                hardware
            },
        ))
    }

    fn degrees(&mut self) -> Result<Degrees> {
        let gpus = self.count("gpus")?;
        let mut given = [self.count("dp")?, self.count("tp")?, self.count("pp")?];
        let product = |given: &[Option<u32>; 3]| {
            given.iter().flatten().fold(1u64, |all, &degree| all.saturating_mul(degree.into()))
        };
        // The GPUs left over go to the first degree that is not given.
        for (index, name) in ["dp", "tp", "pp"].into_iter().enumerate() {
            if given[index].is_none() {
                let left = gpus.map_or(1, |gpus| (u64::from(gpus) / product(&given)).max(1));
                given[index] = Some(self.assume(name, left as u32));
            }
        }
        let used = product(&given);
        self.in_row(check_limit("GPUs", used, MAX_GPUS))?;
        let gpus = self.count_or("gpus", used as u32)?;
        self.require(u64::from(gpus) == used, || {
            format!("gpus is {gpus}, but dp · tp · pp is {used}")
        })?;
        let [dp, tp, pp] = given.map(|degree| degree.unwrap_or(1));
        Ok(Degrees { dp, tp, pp })
    }

    fn training(&mut self, shard: Shard) -> Result<Cost> {
        let dp = shard.degrees.dp;
        let (global, batch) = (self.count("global_batch")?, self.count("batch")?);
        self.require(global.zip(batch).is_none_or(|(a, b)| a == b), || {
            "batch and global_batch differ".into()
        })?;
        let global = global.or(batch);
        let share = |parts: u32| global.map_or(1, |global| global.div_ceil(dp).div_ceil(parts));
        let micro_batch =
            self.count_or("micro_batch", self.count("grad_accum")?.map_or(1, share))?;
        let micro_batches = self.count_or("grad_accum", share(micro_batch))?;
        let whole = u128::from(dp) * u128::from(micro_batch) * u128::from(micro_batches);
        match global {
            Some(global) => self.require(micro_batches == share(micro_batch), || {
                format!("global_batch is {global}, but dp · micro_batch · grad_accum is {whole}")
            })?,
            None => drop(self.assume("global_batch", whole.to_string())),
        }

        let trainer = self.cell("framework", |cell| one_of(cell, &TRAINERS))?;
        let (usual_stage, balances_head) = trainer.unwrap_or_else(|| {
            self.assume("framework", "one that balances its stages by their work");
            (1, true)
        });
        let zero_stage = self
            .cell("zero_stage", quantity::count)?
            .unwrap_or_else(|| self.assume("zero_stage", usual_stage));
        self.require(zero_stage <= 3, || {
            format!("zero_stage is {zero_stage}; the stages are 0 to 3")
        })?;
        let stage_layers = shard.stage_layers();
        let piece = if shard.degrees.pp > 1 {
            self.count_or("layers_per_virtual_stage", stage_layers)?
        } else {
            stage_layers
        };
        let sequence = self.count_or("seq_len", 2048)?.into();
        let recompute = match self.switch_or("activation_checkpointing", false)? {
            true => Recompute::every_layer(&shard, sequence),
            false => Recompute::none(&shard, sequence),
        };
        let (micro_batch, micro_batches) = (micro_batch.into(), micro_batches.into());
        let virtual_stages = stage_layers.div_ceil(piece).into();
        Ok(Training {
            shard,
            sequence,
            micro_batch,
            micro_batches,
            zero_stage,
            virtual_stages,
            recompute,
            balances_head,
        }
        .cost())
    }

    fn generation(&mut self, shard: Shard) -> Result<Cost> {
        for name in TRAINING_ONLY {
            let is_set = self.cell(name, |cell| Ok(cell != "0"))? == Some(true);
            self.require(!is_set, || {
                format!("{name} is for training, and this row is one of generation")
            })?;
        }
        let generation = Generation {
            shard,
            engine: self.choice_or("framework", &ENGINES, "vllm")?,
            sequences: self.count_or("batch", shard.degrees.dp)?.div_ceil(shard.degrees.dp).into(),
            input_tokens: self.count_or("input_tokens", 1024)?.into(),
            output_tokens: self.count_or("output_tokens", 1024)?.into(),
        };
        Ok(generation.cost(generation.waves_within(shard.hardware.gpu.memory_bytes).unwrap_or(1.0)))
    }
}
