//! A model's shape from its Hugging Face `config.json`.

use serde_json::Value;

use super::Model;
use crate::base::error::{bail, ensure};
use crate::{Error, Result};

/// The values of `model_type` whose layers are attention and then an MLP: with a gate, and without.
const GATED: [&str; 22] = [
    "llama",
    "mistral",
    "mixtral",
    "ministral",
    "qwen2",
    "qwen2_moe",
    "qwen3",
    "qwen3_moe",
    "gemma",
    "gemma2",
    "gemma3_text",
    "phi3",
    "phimoe",
    "olmo",
    "olmo2",
    "olmoe",
    "granite",
    "granitemoe",
    "internlm2",
    "glm4",
    "smollm3",
    "stablelm",
];
const UNGATED: [&str; 7] = ["gpt2", "gpt_neox", "gptj", "opt", "phi", "starcoder2", "bloom"];
/// The types whose configurations tie the embeddings unless they say otherwise.
const TIED: [&str; 8] =
    ["gemma", "gemma2", "gemma3_text", "smollm3", "gpt2", "opt", "starcoder2", "bloom"];

const FIGURES: &str = "num_hidden_layers, hidden_size, intermediate_size, num_attention_heads, \
    num_key_value_heads and vocab_size (and for experts, num_experts, num_experts_per_tok and moe_intermediate_size)";

impl Model {
    /// Figures with no `model_type` stand for a model like Llama.
    pub(crate) fn from_config(config: &Value) -> Result<Self> {
        ensure!(config.is_object(), "a model's configuration is an object with {FIGURES}");
        let family = config["model_type"].as_str().unwrap_or("llama");
        let gated_mlp = GATED.contains(&family);
        ensure!(
            gated_mlp || UNGATED.contains(&family),
            "model_type: the architecture {family:?} is not known; in place of this configuration, give the {FIGURES} of a model like it"
        );
        ensure!(
            config["quantization_config"].is_null(),
            "quantization_config: only 16-bit weights are estimated; give the configuration of the unquantised model"
        );

        let optional = |keys: &[&str]| match keys.iter().find(|&&key| !config[key].is_null()) {
            None => Ok(None),
            Some(&key) => {
                match config[key].as_u64().and_then(|figure| u32::try_from(figure).ok()) {
                    Some(figure) => Ok(Some(figure)),
                    None => bail!("{key}: {} is not a count", config[key]),
                }
            }
        };
        let required = |keys: &[&str]| {
            optional(keys)?.ok_or_else(|| {
                Error::invalid(format!("{} is missing; a model needs {FIGURES}", keys[0]))
            })
        };
        let hidden = required(&["hidden_size", "n_embd", "n_embed"])?;
        let heads = required(&["num_attention_heads", "n_head"])?;
        let experts = optional(&["num_experts", "num_local_experts"])?.unwrap_or(1).max(1);
        let ffn = match (experts > 1, gated_mlp) {
            (true, _) => required(&["moe_intermediate_size", "intermediate_size"])?,
            (false, true) => required(&["intermediate_size"])?,
            (false, false) => optional(&["intermediate_size", "n_inner", "ffn_dim"])?
                .unwrap_or(hidden.saturating_mul(4)),
        };
        let has_dense_layers = optional(&["decoder_sparse_step"])?.is_some_and(|step| step != 1)
            || config["mlp_only_layers"].as_array().is_some_and(|layers| !layers.is_empty());
        ensure!(
            !has_dense_layers,
            "decoder_sparse_step and mlp_only_layers: every layer must have the same experts"
        );
        Self {
            layers: required(&["num_hidden_layers", "n_layer"])?,
            hidden,
            heads,
            kv_heads: optional(&["num_key_value_heads"])?.unwrap_or(heads),
            head_size: optional(&["head_dim"])?.unwrap_or(hidden / heads.max(1)),
            ffn,
            gated_mlp,
            experts,
            experts_per_token: if experts > 1 { required(&["num_experts_per_tok"])? } else { 1 },
            shared_ffn: optional(&["shared_expert_intermediate_size"])?.unwrap_or(0),
            vocab: required(&["vocab_size"])?,
            tied_embeddings: config["tie_word_embeddings"]
                .as_bool()
                .unwrap_or(TIED.contains(&family)),
            has_value_head: false,
        }
        .checked()
    }
}
