//! The columns of a table of runs: those that are read, those that label a row, and the rest.

use std::collections::HashMap;

use crate::Result;
use crate::base::error::{bail, ensure};
use crate::formats::spelling;
use crate::formats::table::Table;

/// Each column, and then its other spellings.
const COLUMNS: [&str; 50] = [
    "model config model_name",
    "layers num_layers num_hidden_layers n_layers n_layer",
    "hidden hidden_size d_model",
    "ffn intermediate_size ffn_hidden_size ffn_size d_ff",
    "gated_mlp swiglu",
    "heads num_heads num_attention_heads n_heads n_head",
    "kv_heads num_kv_heads num_key_value_heads num_query_groups n_kv_heads",
    "head_dim head_size kv_channels",
    "vocab vocab_size",
    "tied_embeddings tie_word_embeddings",
    "experts num_experts num_local_experts n_routed_experts",
    "experts_per_token num_experts_per_tok top_k topk moe_router_topk",
    "expert_ffn moe_intermediate_size moe_ffn_hidden_size",
    "shared_experts n_shared_experts num_shared_experts",
    "sliding_window window",
    "mtp_layers mtp_num_layers",
    "seq_len seq_length sequence_length max_seq_len context_length",
    "global_batch global_batch_size gbs train_batch_size",
    "micro_batch micro_batch_size mbs per_device_train_batch_size train_micro_batch_size_per_gpu",
    "grad_accum gradient_accumulation_steps gradient_accumulation num_microbatches",
    "dp dp_size data_parallel data_parallel_size",
    "tp tp_size tensor_parallel tensor_parallel_size tensor_model_parallel_size",
    "pp pp_size pipeline_parallel pipeline_parallel_size pipeline_model_parallel_size",
    "cp cp_size context_parallel context_parallel_size",
    "ep ep_size expert_parallel expert_parallel_size expert_model_parallel_size",
    "cp_style cp_comm_type",
    "virtual_stages vp vpp virtual_pipeline_model_parallel_size",
    "layers_per_virtual_stage num_layers_per_virtual_pipeline_stage",
    "first_stage_layers decoder_first_pipeline_num_layers",
    "last_stage_layers decoder_last_pipeline_num_layers",
    "zero_stage zero",
    "fsdp_sharding sharding_strategy",
    "fsdp_mixed_precision",
    "shard_gpus fsdp_size",
    "activation_checkpointing gradient_checkpointing recompute recompute_granularity",
    "optimizer_on_cpu optimizer_offload offload_optimizer optimizer_cpu_offload cpu_offload",
    "lora_rank lora_r",
    "sequence_parallel sp",
    "attention_kernel attn_implementation",
    "rms_kernel",
    "dtype precision",
    "gpu gpu_type accelerator",
    "gpu_memory_gb",
    "gpus num_gpus n_gpus world_size",
    "nodes num_nodes nnodes",
    "gpus_per_node",
    "interconnect",
    "framework engine backend",
    "batch batch_size",
    "input_tokens input_length input_len isl prompt_tokens",
];
const OUTPUT_TOKENS: &str =
    "output_tokens output_length output_len osl response_tokens max_new_tokens";

/// A column with one of these words is a measurement or a label.
const LABEL_WORDS: &str = "after comment comments date description gbytes gib hfu id inferred latency licence \
    license link loss lr meas measured mem mfu name note notes oom owner parameters params peak \
    ratio reason releases remark remarks run s seed source status superseded sweep tag tflops \
    throughput time url version";
/// Failing that, one with any of these would change the answer.
const SETTING_WORDS: &str = "accum accumulation attention batch bits cache checkpoint checkpointing \
    context cp dim dp dtype ep etp expert experts ffn fp8 fsdp gpu gpus head heads hidden kv layer \
    layers len length lora moe nodes offload optimizer packing parallel parallelism pipeline pp \
    precision quant quantization rank recompute seq sequence shard sharding size stage stages \
    tokens tp vocab zero";

fn spellings() -> impl Iterator<Item = (&'static str, &'static str)> + Clone {
    COLUMNS.into_iter().chain([OUTPUT_TOKENS]).flat_map(|names| {
        let usual = names.split(' ').next().unwrap_or(names);
        names.split(' ').map(move |spelling| (spelling, usual))
    })
}

/// A table whose header has been understood.
pub(super) struct Columns {
    pub(super) table: Table,
    by_name: HashMap<&'static str, usize>,
    /// The columns that are not read, as the file names them.
    pub(super) labels: Vec<String>,
    /// One of those that is not plainly a label, and so might hold a figure that we lack.
    pub(super) doubtful: Option<String>,
}

impl Columns {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let known: Vec<&str> = spellings().map(|(spelling, _)| spelling).collect();
        let table = Table::parse(text, &known).map_err(|error| match error.to_string() {
            message if message.starts_with("no header") => crate::Error::invalid(
                "no header: no row names a column such as model, layers, hidden, gpu or seq_len",
            ),
            _ => error,
        })?;
        let mut by_name = HashMap::new();
        for (spelling, usual) in spellings() {
            let Some(index) = table.column(spelling) else { continue };
            if let Some(other) = by_name.insert(usual, index) {
                let [a, b] = [other, index].map(|at| &table.header[at]);
                bail!("the columns {a} and {b} both give {usual}; keep one");
            }
        }
        let (mut labels, mut doubtful) = (Vec::new(), None);
        for (index, name) in table.header.iter().enumerate() {
            if by_name.values().any(|&read| read == index) || name.is_empty() {
                continue;
            }
            let lower = name.to_lowercase();
            let has = |list: &str| {
                let mut words = lower.split(|letter: char| !letter.is_alphanumeric());
                words.any(|word| list.split(' ').any(|listed| listed == word))
            };
            if !has(LABEL_WORDS) {
                if let Some(meant) = spelling::near_miss(name, known.iter().copied()) {
                    bail!("the column {name} is not known; was {meant} meant?");
                }
                ensure!(
                    !has(SETTING_WORDS),
                    "the column {name} looks like a setting, and is not understood; rename it to \
                     a column that the manual lists or, to carry it along, to \"note {name}\""
                );
                doubtful.get_or_insert(name.clone());
            }
            labels.push(name.clone());
        }
        Ok(Self { table, by_name, labels, doubtful })
    }

    pub(super) fn index(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }
}
