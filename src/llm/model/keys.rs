//! The keys of a `config.json`, over its class's defaults, with a record of those that were read.

use std::cell::RefCell;
use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::base::error::{bail, check_limit, ensure};
use crate::formats::{json, quantity, spelling};
use crate::{Error, Result};

const MAX_FIGURE: u32 = 1 << 24;

/// A key with one of these words sets how values are computed or stored, and no size.
const INERT_WORDS: &str = "act activation alpha architectures auto aux beam beams bias biases bos \
    causal classifier clip coef decay dropout dtype early eos eps epsilon epsilons finetuning flash \
    fn fp32 func generate id id2label ids implementation init initializer jitter kernels \
    label2id labels layerdrop layernorm logit logits loss mrope multiplier name ngram norm \
    normalize output_attentions pad pdrop penalty pretraining problem prob quantization \
    renormalize repeat rescale return rope rotary sample scalar scale scaling scoring \
    softcapping summary suppress swiglu task temperature theta time token_index tokenizer torchscript \
    unsloth version";
/// Whole keys of that sort.
const INERT_KEYS: &str = "_remove_final_layer_norm cache_implementation chunk_size \
    chunk_size_feed_forward conv_kernel ep_size expand hc_mult hc_sinkhorn_iters hidden_dropout \
    index_share_for_mtp_iteration initial_context_length is_decoder linear_conv_kernel_dim \
    max_length min_length moe_shared_expert_overlap mtp_transformer_layers \
    mtp_use_dedicated_embeddings n_ctx n_group n_special num_expert_group num_hash_layers \
    num_return_sequences original_max_position_embeddings output_hidden_states output_scores \
    qk_head_dim tie_encoder_decoder seq_length sliding_window_size top_k top_p topk_group topk_method use_bfloat16 \
    use_bidirectional_attention use_cache use_grouped_topk use_mtp use_parallel_residual \
    vision_config audio_config";
/// In a known class, only a key with one of these words is suspected of holding a size.
const SIZE_WORDS: &str = "attention attn block blocks channels config configs dim dims embed \
    embedding embeddings expert experts ffn freq gate gated groups head heads hidden intermediate \
    kv latent layer layers lora mamba mla mlp moe n num pattern rank size sizes sparse ssm state \
    tie topk vocab width window";

pub(super) struct Keys<'a> {
    given: &'a Map<String, Value>,
    defaults: &'a Map<String, Value>,
    asked: RefCell<HashSet<&'static str>>,
}

/// The spellings of one key, the usual one first.
pub(super) type Names = &'static [&'static str];

impl<'a> Keys<'a> {
    pub(super) fn new(given: &'a Map<String, Value>, defaults: &'a Map<String, Value>) -> Self {
        Self { given, defaults, asked: RefCell::default() }
    }

    /// A null in the file stands, and hides the default.
    fn find(&self, names: Names) -> Result<Option<(&'static str, &'a Value)>> {
        self.asked.borrow_mut().extend(names);
        let is_given = names.iter().any(|&name| self.given.contains_key(name));
        let keys = if is_given { self.given } else { self.defaults };
        let mut found = names.iter().filter_map(|&name| Some((name, keys.get(name)?)));
        let first = found.find(|(_, value)| !value.is_null());
        if let Some((name, value)) = first
            && let Some((other, _)) = found.find(|(_, other)| !other.is_null() && *other != value)
        {
            bail!("{name} and {other} are one figure, and they differ");
        }
        Ok(first)
    }

    pub(super) fn read<T>(
        &self,
        names: Names,
        convert: impl FnOnce(&'a Value) -> Result<T>,
    ) -> Result<Option<T>> {
        let found = self.find(names)?;
        found.map(|(name, value)| convert(value).map_err(|error| error.at(name))).transpose()
    }

    /// Whether the file itself, and not its class, has the key.
    pub(super) fn states(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    /// A count; 0 is taken for none.
    pub(super) fn count(&self, names: Names) -> Result<Option<u32>> {
        Ok(self.read(names, count)?.filter(|&count| count > 0))
    }

    pub(super) fn required(&self, names: Names) -> Result<u32> {
        self.count(names)?.ok_or_else(|| {
            Error::invalid(format!("{} is missing or 0, and this model needs it", names[0]))
        })
    }

    pub(super) fn switch(&self, names: Names) -> Result<Option<bool>> {
        self.read(names, |value| quantity::switch(&json::as_typed(value)))
    }

    /// A list, or a text of one letter for each item.
    pub(super) fn list(&self, names: Names) -> Result<Option<Vec<String>>> {
        self.read(names, |value| match value {
            Value::Array(items) => Ok(items.iter().map(json::as_typed).collect()),
            Value::String(letters) => Ok(letters.chars().map(String::from).collect()),
            _ => bail!("{value} is not a list"),
        })
    }

    /// A list with an item for each layer.
    pub(super) fn by_layer(&self, names: Names, layers: usize) -> Result<Option<Vec<String>>> {
        let items = self.list(names)?;
        let count = items.as_ref().map_or(layers, Vec::len);
        ensure!(count >= layers, "{} has {count} items, for {layers} layers", names[0]);
        Ok(items)
    }

    /// Marks keys that matter only to layers which this model may not have.
    pub(super) fn allow(&self, names: Names) {
        self.asked.borrow_mut().extend(names);
    }

    /// Refuses a key that was not read and may hold a size. Of a class that we do not know, any may.
    pub(super) fn refuse_unread(&self, is_known_class: bool) -> Result<()> {
        let asked = self.asked.borrow();
        for (key, value) in self.given.iter().filter(|(key, _)| !asked.contains(key.as_str())) {
            let lower = key.to_lowercase();
            let has = |words: &str| {
                let padded = format!("_{lower}_");
                words.split(' ').any(|word| padded.contains(&format!("_{word}_")))
            };
            let is_off = match value {
                Value::Null | Value::Bool(false) => true,
                Value::Number(number) => number.as_f64() == Some(0.0),
                Value::Array(items) => items.is_empty(),
                Value::Object(keys) => keys.is_empty(),
                _ => false,
            };
            if INERT_KEYS.split(' ').any(|inert| inert == key) || has(INERT_WORDS) {
                continue;
            }
            if let Some(meant) = spelling::near_miss(key, asked.iter().copied()) {
                bail!("{key} is not a key of a model; was {meant} meant?");
            }
            ensure!(
                is_off || (is_known_class && !has(SIZE_WORDS)),
                "{key} may change the model's size, and is not understood"
            );
        }
        Ok(())
    }
}

pub(super) fn count(value: &Value) -> Result<u32> {
    let count = quantity::tokens(&json::as_typed(value))?;
    check_limit("as a size", count, MAX_FIGURE).map(|()| count)
}
