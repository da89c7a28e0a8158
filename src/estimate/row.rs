//! One row of a table, read into a run, with a note of everything assumed.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::columns::Columns;
use super::interconnect::with_interconnect;
use super::run::{Run, Work};
use crate::base::error::check_limit;
use crate::formats::table::Row;
use crate::formats::{quantity, spelling};
use crate::llm::cost::{Load, Shard};
use crate::llm::model::find_config;
use crate::llm::{
    AttentionKernel, Backend, ContextStyle, FITTED, GIB, Gpu, Hardware, Model, Parallelism,
    Precision, Recompute, Setup, SetupKeys,
};
use crate::{Error, Result};

const MAX_COUNT: u32 = 1 << 24;
/// Each column of a model's shape, with the keys of a `config.json` that it replaces.
const SHAPE: [(&str, &[&str]); 14] = [
    ("layers", &["num_hidden_layers", "n_layer"]),
    ("hidden", &["hidden_size", "n_embd"]),
    ("ffn", &["intermediate_size", "n_inner", "ffn_dim"]),
    ("gated_mlp", &["gated_mlp"]),
    ("heads", &["num_attention_heads", "n_head"]),
    ("kv_heads", &["num_key_value_heads"]),
    ("head_dim", &["head_dim"]),
    ("vocab", &["vocab_size"]),
    ("tied_embeddings", &["tie_word_embeddings"]),
    ("experts", &["num_experts", "num_local_experts", "n_routed_experts"]),
    ("experts_per_token", &["num_experts_per_tok", "experts_per_token", "top_k_experts"]),
    ("expert_ffn", &["moe_intermediate_size"]),
    ("shared_experts", &["n_shared_experts"]),
    ("sliding_window", &["sliding_window"]),
];
const TRAINING_ONLY: [&str; 15] = [
    "seq_len",
    "global_batch",
    "micro_batch",
    "grad_accum",
    "virtual_stages",
    "layers_per_virtual_stage",
    "first_stage_layers",
    "last_stage_layers",
    "zero_stage",
    "fsdp_sharding",
    "shard_gpus",
    "activation_checkpointing",
    "optimizer_on_cpu",
    "lora_rank",
    "mtp_layers",
];
/// Each serving engine, with whether it schedules in native code.
const ENGINES: [(&str, bool); 5] = [
    ("vllm", false),
    ("sglang", false),
    ("tensorrt-llm", true),
    ("trt-llm", true),
    ("tensorrt", true),
];
/// FSDP's strategies as ZeRO's stages, with whether they shard inside a node only.
const SHARDING: [(&str, (u8, bool)); 4] = [
    ("full_shard", (3, false)),
    ("shard_grad_op", (2, false)),
    ("no_shard", (0, false)),
    ("hybrid_shard", (3, true)),
];
/// Composer's settings, by the bytes of a gradient as it is reduced.
const MIXED_PRECISION: [(&str, f64); 2] = [("pure", 2.0), ("default", 4.0)];

pub(super) type Assumed = Vec<(&'static str, String)>;
/// The models read so far, by their cells, each with what was assumed for it.
pub(super) type Models = HashMap<String, (Arc<Model>, Assumed)>;

pub(super) struct RowReader<'a> {
    pub(super) columns: &'a Columns,
    pub(super) row: &'a Row,
    /// Each empty cell that mattered, with what stood in for it.
    pub(super) assumed: Assumed,
}

impl RowReader<'_> {
    fn cell<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.columns.table.read(self.row, self.columns.index(name), parse)
    }

    fn text(&self, name: &str) -> &str {
        self.columns.index(name).map_or("", |column| self.row.cell(column))
    }

    /// A count that may be 0.
    fn amount(&self, name: &str) -> Result<Option<u32>> {
        self.cell(name, |cell| {
            let count = quantity::tokens(cell)?;
            check_limit("as a count", count, MAX_COUNT).map(|()| count)
        })
    }

    fn count(&self, name: &str) -> Result<Option<u32>> {
        let count = self.amount(name)?;
        self.require(count != Some(0), || format!("{name} must be 1 or more")).map(|()| count)
    }

    fn assume<T: Display>(&mut self, name: &'static str, value: T) -> T {
        self.assumed.push((name, value.to_string()));
        value
    }

    /// A default for a figure that decides the answer, unless an unread column might hold it.
    fn assume_deciding<T: Display>(&mut self, name: &'static str, value: T) -> Result<T> {
        if let Some(column) = &self.columns.doubtful {
            let cause = format!(
                "there is no {name}, and the column {column}, which is not read, might hold it"
            );
            return self.in_row(Err(Error::invalid(cause)));
        }
        Ok(self.assume(name, value))
    }

    fn count_or(&mut self, name: &'static str, default: u32) -> Result<u32> {
        Ok(self.count(name)?.unwrap_or_else(|| self.assume(name, default)))
    }

    fn deciding_count(&mut self, name: &'static str, default: u32) -> Result<u32> {
        self.count(name)?.map_or_else(|| self.assume_deciding(name, default), Ok)
    }

    fn choice_or<T>(
        &mut self,
        name: &'static str,
        parse: impl Fn(&str) -> Result<T>,
        default: &str,
    ) -> Result<T> {
        self.cell(name, &parse)?.map_or_else(|| parse(self.assume(name, default)), Ok)
    }

    fn in_row<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.at(format_args!("line {}", self.row.line)))
    }

    fn require(&self, holds: bool, fault: impl FnOnce() -> String) -> Result<()> {
        self.in_row(if holds { Ok(()) } else { Err(Error::invalid(fault())) })
    }

    /// Paths in the row start at `folder`.
    pub(super) fn run(&mut self, folder: &Path, models: &mut Models) -> Result<Run> {
        let cells = SHAPE.iter().map(|(name, _)| self.text(name));
        let cells = cells.chain([self.text("model")]).collect::<Vec<_>>().join("\0");
        if !models.contains_key(&cells) {
            let model = self.model(folder)?;
            models.insert(cells.clone(), (model.into(), std::mem::take(&mut self.assumed)));
        }
        let model;
        (model, self.assumed) = models[&cells].clone();

        let hardware = self.hardware()?;
        let parallelism = self.parallelism(&hardware)?;
        self.in_row(parallelism.check(&model))?;
        let precision = self.choice_or("dtype", Precision::named, "bf16")?;
        self.in_row(hardware.gpu.require(precision))?;
        let generates = self.count("input_tokens")?.or(self.count("output_tokens")?).is_some()
            || spelling::one_of(self.text("framework"), &ENGINES).is_ok();
        let (setup, work) = match generates {
            true => (Setup::plain(parallelism, model.depth()), self.generation(parallelism)?),
            false => self.training(&model, &hardware, parallelism)?,
        };
        let is_tuned = matches!(work, Work::Training { backend, .. } if !backend.is_plain());
        let attention = self.choice_or("attention_kernel", AttentionKernel::named, "flash")?;
        let fused_norm = self.choice_or("rms_kernel", quantity::switch, "1")?;
        let sequence_parallel = parallelism.tp > 1
            && self.choice_or(
                "sequence_parallel",
                quantity::switch,
                if is_tuned { "1" } else { "0" },
            )?;
        Ok(Run {
            model,
            hardware,
            setup,
            precision,
            attention,
            fused_norm,
            sequence_parallel,
            work,
        })
    }

    fn model(&mut self, folder: &Path) -> Result<Model> {
        let named = self.cell("model", |source| find_config(source, folder));
        // Beside a shape of its own, a name that we cannot find is the row's label.
        let named = if self.text("hidden").is_empty() { named? } else { named.ok().flatten() };
        let mut config = named.clone().unwrap_or_default();
        for (column, keys) in SHAPE {
            let is_switch = ["gated_mlp", "tied_embeddings"].contains(&column);
            let value: Option<Value> = match is_switch {
                true => self.cell(column, quantity::switch)?.map(Into::into),
                false => self.amount(column)?.map(Into::into),
            };
            if let Some(value) = value {
                config.retain(|key, _| !keys.contains(&&**key));
                config.insert(keys[0].into(), value);
            }
        }
        if named.is_none() {
            self.follow_llama(&mut config)?;
        }
        let source = if named.is_some() { self.text("model") } else { "the model" };
        self.in_row(Model::from_config(&config.into()).map_err(|error| error.at(source)))
    }

    /// Fills in a shape with Llama's proportions: heads of 128, and about as many layers as heads.
    fn follow_llama(&mut self, config: &mut Map<String, Value>) -> Result<()> {
        let width = self.count("hidden")?.map(|hidden| hidden.div_ceil(128));
        let size = width.or(self.count("heads")?).or(self.count("layers")?);
        self.require(size.is_some(), || {
            "the architecture is unknown: name a model, or give layers and hidden, and if you can \
             ffn, heads, kv_heads and vocab"
                .into()
        })?;
        let size = size.unwrap_or(1);
        let hidden = self.deciding_count("hidden", size.saturating_mul(128).min(MAX_COUNT))?;
        let heads = self.count_or("heads", size.max(self.count("kv_heads")?.unwrap_or(1)))?;
        let is_gated = self.choice_or("gated_mlp", quantity::switch, "1")?;
        let figures = [
            ("hidden_size", hidden),
            ("num_attention_heads", heads),
            ("num_hidden_layers", self.deciding_count("layers", size)?),
            ("num_key_value_heads", self.count_or("kv_heads", heads)?),
            (
                "intermediate_size",
                self.count_or("ffn", if is_gated { hidden * 8 / 3 } else { hidden * 4 })?,
            ),
            ("vocab_size", self.count_or("vocab", 32_000)?),
        ];
        config.extend(figures.map(|(key, figure)| (key.to_string(), figure.into())));
        self.choice_or("tied_embeddings", quantity::switch, "0").map(drop)
    }

    fn hardware(&mut self) -> Result<Hardware> {
        let remedy = "name the nearest and give gpu_memory_gb, or write a job file with its tflops, memory_gb and memory_gb_per_s";
        let mut gpu = match self.cell("gpu", |name| Gpu::preset(name, remedy))? {
            Some(gpu) => gpu,
            None => Gpu::preset(self.assume_deciding("gpu", "H100")?, remedy)?,
        };
        match self.cell("gpu_memory_gb", Gpu::gibibytes)? {
            Some(gibibytes) => gpu = gpu.sold_with(gibibytes),
            None => {
                drop(self.assume("gpu_memory_gb", (gpu.memory_bytes / GIB).round().to_string()))
            }
        }
        let in_node = match (self.count("gpus")?, self.count("nodes")?) {
            (Some(gpus), Some(nodes)) => gpus.div_ceil(nodes),
            _ => gpu.usual_node(),
        };
        let hardware = Hardware::new(gpu, self.count_or("gpus_per_node", in_node)?, &FITTED);
        let stated = self.cell("interconnect", |cell| with_interconnect(hardware, cell))?;
        Ok(stated.unwrap_or_else(|| {
            let [node, network] = [gpu.node_link, gpu.network_link].map(|rate| rate / 1e9);
            let links = format!("{node} GB/s for a GPU in a node, {network} GB/s between nodes");
            self.assume("interconnect", links);
            hardware
        }))
    }

    fn parallelism(&mut self, hardware: &Hardware) -> Result<Parallelism> {
        let in_nodes =
            self.count("nodes")?.map(|nodes| nodes.saturating_mul(hardware.gpus_per_node));
        let gpus = self.count("gpus")?.or(in_nodes);
        let cp = self.count("cp")?.unwrap_or(1);
        let mut given = [self.count("dp")?, self.count("tp")?, self.count("pp")?];
        let product = |given: &[Option<u32>; 3]| {
            given.iter().flatten().fold(u64::from(cp), |all, &it| all.saturating_mul(it.into()))
        };
        // The GPUs left over go to the first degree that is not given.
        for (index, name) in ["dp", "tp", "pp"].into_iter().enumerate() {
            if given[index].is_none() {
                let left = gpus.map_or(1, |gpus| (u64::from(gpus) / product(&given)).max(1));
                given[index] = Some(self.assume(name, left as u32));
            }
        }
        let used = product(&given);
        match gpus {
            Some(gpus) => self.require(u64::from(gpus) == used, || {
                format!(
                    "gpus is {gpus}, but dp · tp · pp{} is {used}",
                    if cp > 1 { " · cp" } else { "" }
                )
            })?,
            None if used == 1 => drop(self.assume_deciding("gpus", used)?),
            None => drop(self.assume("gpus", used)),
        }
        let [dp, tp, pp] = given.map(|degree| degree.unwrap_or(1));
        Ok(Parallelism { dp, tp, pp, cp, ep: self.count("ep")?.unwrap_or(1) })
    }

    /// A micro-batch's sequences, and a replica's micro-batches.
    fn batches(&mut self, dp: u32) -> Result<(u32, u32)> {
        let (global, batch) = (self.count("global_batch")?, self.count("batch")?);
        self.require(global.zip(batch).is_none_or(|(a, b)| a == b), || {
            "batch and global_batch differ".into()
        })?;
        let global = global.or(batch);
        let share = |parts: u32| global.map_or(1, |global| global.div_ceil(dp).div_ceil(parts));
        let accumulated = self.count("grad_accum")?;
        let micro_batch = self.count_or("micro_batch", accumulated.map_or(1, share))?;
        let micro_batches = self.count_or("grad_accum", share(micro_batch))?;
        let whole = u128::from(dp) * u128::from(micro_batch) * u128::from(micro_batches);
        match global {
            Some(global) => self.require(micro_batches == share(micro_batch), || {
                format!("global_batch is {global}, but dp · micro_batch · grad_accum is {whole}")
            })?,
            None if accumulated.is_some() => drop(self.assume("global_batch", whole)),
            None => drop(self.assume_deciding("global_batch", whole)?),
        }
        Ok((micro_batch, micro_batches))
    }

    fn training(
        &mut self,
        model: &Model,
        hardware: &Hardware,
        parallelism: Parallelism,
    ) -> Result<(Setup, Work)> {
        let (micro_batch, micro_batches) = self.batches(parallelism.dp)?;
        let load = Load::even(self.deciding_count("seq_len", 2048)?, micro_batch, micro_batches);
        let (backend, usual_stage) = self.choice_or("framework", Backend::named, "pytorch")?;
        let mtp_depth = match self.amount("mtp_layers")? {
            None if model.mtp_depth > 0 => {
                self.assume("mtp_layers", backend.usual_mtp_depth(model))
            }
            depth => depth.unwrap_or(0),
        };
        self.require(mtp_depth == 0 || model.mtp_depth > 0, || {
            "mtp_layers is given, but the model has no multi-token prediction".into()
        })?;

        let sharding = self.cell("fsdp_sharding", |cell| spelling::one_of(cell, &SHARDING))?;
        let zero_stage = self.cell("zero_stage", quantity::count::<u8>)?;
        self.require(zero_stage.zip(sharding).is_none_or(|(a, b)| a == b.0), || {
            "zero_stage and fsdp_sharding differ".into()
        })?;
        let zero_stage = zero_stage.or(sharding.map(|it| it.0));
        let zero_stage = zero_stage.unwrap_or_else(|| self.assume("zero_stage", usual_stage));
        let (backend, plain) =
            (backend.at_stage(zero_stage), Setup::plain(parallelism, model.depth()));
        let in_node = (hardware.gpus_per_node / parallelism.tp).clamp(1, plain.shard_gpus);
        let shard_gpus = self.count("shard_gpus")?.or(sharding.filter(|it| it.1).map(|_| in_node));
        let mut setup = Setup {
            micro_batch,
            zero_stage,
            shard_gpus: shard_gpus.unwrap_or(plain.shard_gpus),
            cp_style: self
                .cell("cp_style", ContextStyle::named)?
                .unwrap_or(backend.usual_cp_style()),
            recompute: self.choice_or("activation_checkpointing", Recompute::named, "0")?,
            optimizer_on_cpu: self.cell("optimizer_on_cpu", quantity::switch)?.unwrap_or(false),
            ..plain
        };
        if parallelism.pp > 1 {
            self.stages(&mut setup, model, backend, mtp_depth)?;
        }
        self.in_row(SetupKeys::from(setup).check_with(parallelism, model.depth()))?;

        let mixed =
            self.cell("fsdp_mixed_precision", |cell| spelling::one_of(cell, &MIXED_PRECISION))?;
        let (lora_rank, reduced_bytes) =
            (self.amount("lora_rank")?.unwrap_or(0), mixed.unwrap_or(2.0));
        Ok((setup, Work::Training { backend, load, lora_rank, mtp_depth, reduced_bytes }))
    }

    fn stages(
        &mut self,
        setup: &mut Setup,
        model: &Model,
        backend: Backend,
        mtp_depth: u32,
    ) -> Result<()> {
        let (layers, stages) = (model.depth(), setup.parallelism.pp);
        // Megatron splits by layers wherever it can, and the others by work.
        if backend != Backend::Megatron || !setup.is_even(layers) {
            *setup = setup.with_light_head(layers, Shard::head_in_layers(model, mtp_depth));
        }
        let others = |end: u32| layers.saturating_sub(end) / (stages - 1);
        match (self.amount("first_stage_layers")?, self.amount("last_stage_layers")?) {
            (Some(first), Some(last)) => setup.end_stage_layers = [first, last],
            (Some(first), None) => setup.end_stage_layers = [first, others(first)],
            (None, Some(last)) => setup.end_stage_layers = [others(last), last],
            (None, None) => {}
        }
        let in_pieces = self.count("layers_per_virtual_stage")?;
        let in_pieces = in_pieces.map(|piece| layers.div_ceil(stages).div_ceil(piece));
        let pieces = self.count("virtual_stages")?;
        self.require(pieces.zip(in_pieces).is_none_or(|(a, b)| a == b), || {
            "virtual_stages and layers_per_virtual_stage disagree".into()
        })?;
        setup.virtual_stages =
            pieces.or(in_pieces).unwrap_or_else(|| self.assume("virtual_stages", 1));
        Ok(())
    }

    fn generation(&mut self, parallelism: Parallelism) -> Result<Work> {
        for name in TRAINING_ONLY {
            let is_unset = self.text(name).is_empty()
                || quantity::switch(self.text(name)).is_ok_and(|is_on| !is_on)
                || (name == "virtual_stages" && self.text(name) == "1");
            self.require(is_unset, || {
                format!("{name} is for training, and this row is one of generation")
            })?;
        }
        self.require(parallelism.cp == 1, || "cp is not modelled in generation".into())?;
        Ok(Work::Generation {
            is_native: self.choice_or(
                "framework",
                |name| spelling::one_of(name, &ENGINES),
                "vllm",
            )?,
            batch: self.deciding_count("batch", parallelism.dp)?,
            input_tokens: self.deciding_count("input_tokens", 1024)?,
            output_tokens: self.deciding_count("output_tokens", 1024)?,
        })
    }
}
