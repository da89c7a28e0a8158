//! A model from its Hugging Face `config.json`.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::keys::{self, Keys, Names};
use super::layer::{Indexer, Reach};
use super::layout::{self, BlockKind};
use super::{Attention, Experts, Layer, MAX_LAYERS, Mixer, Model, Projections, Recurrent};
use crate::base::error::{bail, check_limit, ensure};
use crate::formats::{json, yaml};
use crate::{Error, Result};

const LAYERS: Names = &["num_hidden_layers", "n_layer", "num_layers", "n_layers"];
const HIDDEN: Names = &["hidden_size", "n_embd", "n_embed"];
const HEADS: Names = &["num_attention_heads", "n_head", "n_heads"];
const KV_HEADS: Names = &["num_key_value_heads", "num_kv_heads", "n_kv_heads"];
const HEAD_SIZE: Names = &["head_dim", "attention_head_dim"];
const FFN: Names = &["intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size"];
const EXPERTS: Names = &["num_experts", "num_local_experts", "n_routed_experts"];
const CHOSEN: Names =
    &["num_experts_per_tok", "experts_per_token", "num_experts_per_token", "top_k_experts"];
const SHARED_WIDTH: Names = &[
    "shared_expert_intermediate_size",
    "moe_shared_expert_intermediate_size",
    "shared_intermediate_size",
    "share_expert_dim",
];
const MTP: Names = &["num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_layers"];
const TIED: &str = "tie_word_embeddings";

/// Keys that a model may carry without having the layers that they describe.
const DORMANT: Names = &[
    "model_type",
    "attention_head_dim",
    "attention_k_eq_v",
    "compress_rates",
    "decoder_sparse_step",
    "global_head_dim",
    "head_dim",
    "interleave_moe_layer_step",
    "intermediate_size_mlp",
    "moe_layer_freq",
    "mtp_hybrid_override_pattern",
    "mtp_layers_block_type",
    "num_global_key_value_heads",
    "num_key_value_heads",
    "per_layer_config",
    "sliding_window",
    "swa_head_dim",
    "swa_num_attention_heads",
    "swa_num_key_value_heads",
    "swa_v_head_dim",
    "use_double_wide_mlp",
    "vocab_size_per_layer_input",
];

impl Model {
    /// Figures with no `model_type` stand for a model like Llama.
    pub(crate) fn from_config(config: &Value) -> Result<Self> {
        let (given, mut notes) = language_model(config)?;
        let family = given.get("model_type").map(json::as_typed);
        let classes = yaml::to_json("classes.yaml", include_str!("classes.yaml"))?;
        let class = family.as_ref().and_then(|family| {
            classes.get(family.strip_suffix("_text").unwrap_or(family))?.as_object()
        });
        let no_defaults = Map::new();
        let keys = Keys::new(&given, class.unwrap_or(&no_defaults));
        keys.allow(DORMANT);

        let model = ConfigReader::new(&keys, class.is_some()).and_then(|reader| reader.model());
        // A misspelt key is the likelier cause of a missing one.
        let mut model = match (model, keys.refuse_unread(class.is_some())) {
            (Err(_), Err(unread)) if unread.to_string().ends_with("meant?") => Err(unread),
            (model, unread) => model.and_then(|model| unread.map(|()| model)),
        }?;
        if let Some(family) = family.as_ref().filter(|_| class.is_none()) {
            ensure!(
                keys.states(TIED) || model.head_parameters() < 0.01 * model.parameters(),
                "{TIED} is missing, and the default of the model_type {family:?} is not known"
            );
            notes.push(format!("the model_type {family:?} is new to us, and is read by its keys"));
        }
        (model.family, model.notes) = (family.unwrap_or_default(), notes);
        Ok(model)
    }
}

/// The keys of the language model, which may lie inside a multimodal one's.
pub(super) fn language_model(config: &Value) -> Result<(Map<String, Value>, Vec<String>)> {
    let Some(outer) = config.as_object() else {
        bail!(
            "a model's configuration is an object, with num_hidden_layers, hidden_size and so on"
        );
    };
    let nested = ["text_config", "llm_config", "language_config"];
    let mut keys = nested.iter().find_map(|&key| config[key].as_object()).unwrap_or(outer).clone();
    if let Some(family) = outer.get("model_type") {
        keys.entry("model_type").or_insert(family.clone());
    }
    keys.extend(outer.get_key_value(TIED).map(|(key, tied)| (key.clone(), tied.clone())));

    let has = |key: &str| config[key].is_object() || keys.get(key).is_some_and(Value::is_object);
    let notes = [
        (has("vision_config"), "the vision tower is left out"),
        (has("audio_config"), "the audio tower is left out"),
        (
            has("quantization_config"),
            "quantization_config is left out: a run's dtype sets precision",
        ),
    ];
    let notes = notes.iter().filter(|note| note.0).map(|note| note.1.into()).collect();
    Ok((keys, notes))
}

struct ConfigReader<'a> {
    keys: &'a Keys<'a>,
    hidden: u32,
    gated_mlp: bool,
}

impl<'a> ConfigReader<'a> {
    fn new(keys: &'a Keys<'a>, is_known_class: bool) -> Result<Self> {
        let activation = keys.read(&["hidden_act"], |name| Ok(json::as_typed(name)))?;
        let gated_mlp = match keys.switch(&["gated_mlp"])? {
            Some(gated) => gated,
            None if is_known_class || !keys.states("model_type") => true,
            // SiLU is hardly ever used without a gate, and the others are used both ways.
            None if activation.as_ref().is_some_and(|name| name.starts_with(['s', 'S'])) => true,
            None if activation.is_none() && keys.count(EXPERTS)?.is_some() => true,
            None => bail!(
                "this model_type is not known, and its keys do not say whether its MLP has a gate; \
                 add gated_mlp, true or false, beside num_hidden_layers and the other sizes"
            ),
        };
        Ok(Self { keys, hidden: keys.required(HIDDEN)?, gated_mlp })
    }

    fn model(&self) -> Result<Model> {
        let keys = self.keys;
        ensure!(
            keys.switch(&["is_encoder_decoder"])? != Some(true),
            "is_encoder_decoder: only decoders are modelled"
        );
        let context = keys.count(&["max_position_embeddings", "n_positions"])?;
        let has_positions = keys.switch(&["learned_positions"])? == Some(true);
        let width = keys.count(&["word_embed_proj_dim"])?.unwrap_or(self.hidden);
        ensure!(width == self.hidden, "word_embed_proj_dim: a narrow embedding is not modelled");
        let mut model = Model {
            family: String::new(),
            hidden: self.hidden,
            vocab: keys.required(&["vocab_size"])?,
            tied_embeddings: keys.switch(&[TIED])?.unwrap_or(false),
            has_value_head: false,
            other_embeddings: u64::from(context.filter(|_| has_positions).unwrap_or(0))
                * u64::from(self.hidden),
            context,
            kinds: Vec::new(),
            layers: Vec::new(),
            mtp_depth: keys.count(MTP)?.or(keys.count(&["num_mtp_modules"])?).unwrap_or(0).min(16),
            mtp_layers: Vec::new(),
            notes: Vec::new(),
        };
        let (layers, predicting) = match keys.switch(&["one_block_a_layer"])? {
            Some(true) => self.single_blocks()?,
            _ => {
                let layers = self.layers()?;
                let last = layers[layers.len() - 1..].to_vec();
                (layers, last)
            }
        };
        for layer in layers {
            let own_vocab = keys.count(&["vocab_size_per_layer_input"])?.unwrap_or(model.vocab);
            model.other_embeddings += u64::from(own_vocab) * u64::from(layer.own_input);
            let kind = model.kind_of(layer)?;
            model.layers.push(kind);
        }
        if model.mtp_depth > 0 {
            let kinds = predicting.into_iter().map(|layer| model.kind_of(layer));
            model.mtp_layers = kinds.collect::<Result<_>>()?;
        }
        Ok(model)
    }

    /// Layers that each mix tokens and then have a feed-forward part.
    fn layers(&self) -> Result<Vec<Layer>> {
        let keys = self.keys;
        let count = keys.required(LAYERS)?;
        check_limit("layers", count, MAX_LAYERS)?;
        let count = count as usize;
        if let Some(blocks) = keys.read(&["block_configs"], json::from_value::<Vec<PrunedBlock>>)? {
            ensure!(blocks.len() >= count, "block_configs has fewer items than there are layers");
            return blocks[..count].iter().map(|block| self.pruned(block)).collect();
        }
        let (mixers, indexed) = (layout::mixers(keys, count)?, layout::indexed(keys, count)?);
        let beside_mlp = keys.switch(&["enable_moe_block"])?;
        let has_experts = keys.count(EXPERTS)?.is_some() && beside_mlp != Some(false);
        let routed = if has_experts { layout::routed(keys, count)? } else { vec![false; count] };
        let borrowing = keys.count(&["num_kv_shared_layers"])?.unwrap_or(0) as usize;
        let doubles = keys.switch(&["use_double_wide_mlp"])? == Some(true);
        let own_input = keys.count(&["hidden_size_per_layer_input"])?.unwrap_or(0);

        let layer = |at: usize| {
            let borrows = at + borrowing >= count;
            let mixer = self.mixer(mixers[at], at, indexed[at], borrows)?;
            let mut layer = if routed[at] { self.routed()? } else { self.dense()? };
            if beside_mlp == Some(true) {
                layer.mlp = self.dense()?.mlp;
            }
            layer.mlp *= if borrows && doubles { 2 } else { 1 };
            Ok(Layer { mixer, own_input, ..layer })
        };
        // A model cut down to its dense layers, or one with none, still carries these.
        if has_experts {
            keys.allow(FFN);
            self.routed()?;
        }
        (0..count).map(layer).collect()
    }

    /// Nemotron-H's layers and those of its multi-token prediction.
    fn single_blocks(&self) -> Result<(Vec<Layer>, Vec<Layer>)> {
        let keys = self.keys;
        let names: [Names; 2] = [&["layers_block_type"], &["hybrid_override_pattern"]];
        let Some(mut blocks) = layout::listed(keys, names)? else {
            bail!("hybrid_override_pattern is missing, and this model needs it");
        };
        blocks.truncate(keys.count(LAYERS)?.map_or(usize::MAX, |count| count as usize));
        ensure!(!blocks.is_empty(), "hybrid_override_pattern is empty");
        check_limit("layers", blocks.len(), MAX_LAYERS as usize)?;
        let names: [Names; 2] = [&["mtp_layers_block_type"], &["mtp_hybrid_override_pattern"]];
        let predicting = layout::listed(keys, names)?.filter(|blocks| blocks.len() <= 16);
        let layer = |&block: &BlockKind| match block {
            BlockKind::Mlp => self.dense(),
            BlockKind::Experts => self.routed(),
            _ => Ok(Layer { mixer: self.mixer(block, 0, false, false)?, ..Layer::default() }),
        };
        // Its class has a default for every sort of block, and writes them all.
        for block in [BlockKind::Full, BlockKind::Linear, BlockKind::Mlp, BlockKind::Experts] {
            layer(&block)?;
        }
        let layers = |blocks: &[BlockKind]| blocks.iter().map(layer).collect::<Result<Vec<_>>>();
        Ok((layers(&blocks)?, layers(&predicting.unwrap_or_default())?))
    }

    fn dense(&self) -> Result<Layer> {
        let mlp = match (self.keys.count(&["intermediate_size_mlp"])?, self.keys.count(FFN)?) {
            (Some(width), _) | (None, Some(width)) => width,
            (None, None) if !self.gated_mlp => 4 * self.hidden,
            (None, None) => self.keys.required(FFN)?,
        };
        Ok(Layer { mlp, gated_mlp: self.gated_mlp, ..Layer::default() })
    }

    fn routed(&self) -> Result<Layer> {
        let keys = self.keys;
        let own_width = keys.count(&["moe_intermediate_size"])?;
        let width = own_width.map_or_else(|| keys.required(FFN), Ok)?;
        let experts = Experts {
            count: keys.required(EXPERTS)?,
            chosen: keys.required(CHOSEN)?,
            width,
            latent: keys.count(&["moe_latent_size"])?,
        };
        let shared = keys.count(&["n_shared_experts", "num_shared_experts"])?.unwrap_or(0);
        check_limit("shared experts", shared, 64)?;
        let mlp = keys.count(SHARED_WIDTH)?.unwrap_or(shared * width);
        Ok(Layer { mlp, experts: Some(experts), gated_mlp: self.gated_mlp, ..Layer::default() })
    }

    fn mixer(&self, block: BlockKind, at: usize, is_indexed: bool, borrows: bool) -> Result<Mixer> {
        if block == BlockKind::Linear {
            return self.recurrent().map(Mixer::Recurrent);
        }
        let keys = self.keys;
        let mut attention = self.heads(block, at, borrows)?;
        let window = keys.count(&["sliding_window"])?;
        let best = keys.count(&["index_topk"])?;
        let compressed = |sort: &'static str, usual: u32, best| {
            let ratio = keys.read(&["compress_rates"], |rates| keys::count(&rates[sort]))?;
            let (window, ratio) = (window.unwrap_or(0), ratio.unwrap_or(usual).max(1));
            Ok::<_, Error>(Reach::Compressed { window, ratio, best })
        };
        attention.reach = match block {
            BlockKind::Window if window.is_some() => window.map_or(Reach::All, Reach::Window),
            BlockKind::Chunk => Reach::Chunk(keys.required(&["attention_chunk_size"])?),
            BlockKind::CompressedSparse => compressed("compressed_sparse_attention", 4, best)?,
            BlockKind::HeavilyCompressed => compressed("heavily_compressed_attention", 128, None)?,
            _ => best.map_or(Reach::All, Reach::Best),
        };
        if best.is_some() {
            let heads = keys.required(&["index_n_heads"])?;
            let indexer = Indexer { heads, size: keys.required(&["index_head_dim"])? };
            let chooses =
                matches!(attention.reach, Reach::Best(_) | Reach::Compressed { best: Some(_), .. });
            attention.indexer = (chooses && is_indexed).then_some(indexer);
        }
        Ok(Mixer::Attention(attention))
    }

    /// A layer's heads and projections, with a reach of all tokens.
    fn heads(&self, block: BlockKind, at: usize, borrows: bool) -> Result<Attention> {
        let keys = self.keys;
        // MiMo gives its windowed layers figures of their own, and Gemma 4 its full ones.
        let own = |windowed: Names, full: Names| match block {
            BlockKind::Window => keys.count(windowed),
            _ => keys.count(full),
        };
        let of_layer = |key: &str| {
            let found = keys.read(&["per_layer_config"], |layers| {
                let mut layers = layers.as_object().into_iter().flatten();
                let ours = layers.find(|(index, _)| index.parse() == Ok(at));
                ours.and_then(|(_, figures)| figures.get(key)).map(keys::count).transpose()
            });
            Ok::<_, Error>(found?.flatten().filter(|&count| count > 0))
        };
        let heads = keys.required(HEADS)?;
        let heads = own(&["swa_num_attention_heads"], &[])?.unwrap_or(heads);
        let keys_are_values =
            block == BlockKind::Full && keys.switch(&["attention_k_eq_v"])? == Some(true);
        let full_kv_heads: Names =
            if keys_are_values { &["num_global_key_value_heads"] } else { &[] };
        let kv_heads = of_layer("num_key_value_heads")?
            .or(own(&["swa_num_key_value_heads"], full_kv_heads)?)
            .or(keys.count(KV_HEADS)?)
            .unwrap_or(heads);
        let key_size = of_layer("head_dim")?
            .or(own(&["swa_head_dim"], &["global_head_dim"])?)
            .or(keys.count(HEAD_SIZE)?)
            .unwrap_or(self.hidden.div_ceil(heads));
        let value_size = own(&["swa_v_head_dim"], &[])?.or(keys.count(&["v_head_dim"])?);
        let mut attention = Attention {
            heads,
            kv_heads,
            key_size,
            value_size: value_size.unwrap_or(key_size),
            projections: Projections::Grouped {
                output_gate: keys.switch(&["attn_output_gate"])? == Some(true),
                kv_matrices: if borrows { 0 } else { 2 - u32::from(keys_are_values) },
            },
            reach: Reach::All,
            indexer: None,
        };
        if let Some(kv_rank) = keys.count(&["kv_lora_rank"])? {
            let query_rank = keys.count(&["q_lora_rank"])?.unwrap_or(0);
            let rope_size = keys.required(&["qk_rope_head_dim"])?;
            attention.key_size = keys.required(&["qk_nope_head_dim"])? + rope_size;
            attention.value_size = keys.required(&["v_head_dim"])?;
            attention.kv_heads = heads;
            attention.projections = Projections::Latent { query_rank, kv_rank, rope_size };
        } else if let Some(output_rank) = keys.count(&["o_lora_rank"])? {
            let query_rank = keys.required(&["q_lora_rank"])?;
            let output_groups = keys.required(&["o_groups"])?;
            attention.projections =
                Projections::SharedEntry { query_rank, output_rank, output_groups };
        }
        Ok(attention)
    }

    fn recurrent(&self) -> Result<Recurrent> {
        let is_mamba = self.keys.count(&["ssm_state_size"])?.is_some();
        let names: [Names; 4] = match is_mamba {
            true => [&["mamba_num_heads"], &["mamba_head_dim"], &["n_groups"], &["ssm_state_size"]],
            false => [
                &["linear_num_value_heads"],
                &["linear_value_head_dim"],
                &["linear_num_key_heads"],
                &["linear_key_head_dim"],
            ],
        };
        let [heads, head_size, groups, state_size] = names.map(|names| self.keys.required(names));
        let (heads, head_size, groups, state_size) = (heads?, head_size?, groups?, state_size?);
        Ok(Recurrent { is_mamba, heads, head_size, groups, state_size })
    }

    /// A layer of a Llama that architecture search has pruned.
    fn pruned(&self, block: &PrunedBlock) -> Result<Layer> {
        let PrunedBlock { attention, ffn } = block;
        ensure!(
            !attention.replace_with_linear && !ffn.replace_with_linear,
            "block_configs: replace_with_linear is not modelled"
        );
        self.keys.allow(FFN);
        let mut heads = self.heads(BlockKind::Full, 0, false)?;
        heads.kv_heads = heads.heads.div_ceil(attention.n_heads_in_group.unwrap_or(1).max(1));
        heads.reach = attention.window_length.map_or(Reach::All, Reach::Window);
        let width =
            2.0 * ffn.ffn_mult.unwrap_or(0.0).clamp(0.0, 64.0) * f64::from(self.hidden) / 3.0;
        Ok(Layer {
            mixer: if attention.no_op { Mixer::None } else { Mixer::Attention(heads) },
            mlp: if ffn.no_op { 0 } else { (width as u32).next_multiple_of(256) },
            gated_mlp: true,
            ..Layer::default()
        })
    }
}

#[derive(Deserialize)]
struct PrunedBlock {
    attention: PrunedPart,
    ffn: PrunedPart,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct PrunedPart {
    no_op: bool,
    replace_with_linear: bool,
    n_heads_in_group: Option<u32>,
    window_length: Option<u32>,
    ffn_mult: Option<f64>,
}
