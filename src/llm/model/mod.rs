//! A decoder-only language model, layer by layer.

mod config;
mod keys;
mod layer;
mod layout;
mod sizes;
mod source;

pub use sizes::Sizes;

pub(crate) use layer::{
    Attention, Experts, Indexer, Layer, MatrixSplit, Mixer, Projections, Reach, Recurrent,
};
pub(crate) use source::find_config;

use crate::Result;
use crate::base::error::{check_limit, ensure};

pub(crate) const MAX_LAYERS: u32 = 1024;
/// Layers of more shapes than this would slow every estimate.
pub(crate) const MAX_KINDS: usize = 32;

/// A language model's shape. Norms and biases, under 0.2% of the parameters, are left out.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// The `model_type` of its configuration.
    pub(crate) family: String,
    pub(crate) hidden: u32,
    pub(crate) vocab: u32,
    pub(crate) tied_embeddings: bool,
    /// A critic or a reward model ends in one number, not in logits.
    pub(crate) has_value_head: bool,
    /// Further tables that are looked up and not multiplied, such as learned positions.
    pub(crate) other_embeddings: u64,
    /// The longest sequence that it takes, if its configuration says.
    pub(crate) context: Option<u32>,
    /// Each distinct shape of layer.
    pub(crate) kinds: Vec<Layer>,
    /// The kind of each layer, in order.
    pub(crate) layers: Vec<u8>,
    /// How many further tokens it learns to predict, and the layers that predict each.
    pub(crate) mtp_depth: u32,
    pub(crate) mtp_layers: Vec<u8>,
    /// What was left out or assumed in reading it.
    pub(crate) notes: Vec<String>,
}

impl Model {
    /// The index of a layer's kind, which is added if it is new.
    fn kind_of(&mut self, layer: Layer) -> Result<u8> {
        if let Some(known) = self.kinds.iter().position(|kind| *kind == layer) {
            return Ok(known as u8);
        }
        check_limit("shapes of layer", self.kinds.len() + 1, MAX_KINDS)?;
        if let Mixer::Attention(Attention { heads, kv_heads, .. }) = layer.mixer {
            ensure!(kv_heads <= heads, "kv_heads ({kv_heads}) is more than heads ({heads})");
        }
        ensure!(
            layer.experts.is_none_or(|experts| experts.chosen <= experts.count),
            "a token visits more experts than there are"
        );
        self.kinds.push(layer);
        Ok(self.kinds.len() as u8 - 1)
    }

    pub(crate) fn depth(&self) -> u32 {
        self.layers.len() as u32
    }

    /// The sum of a figure over all layers.
    pub(crate) fn sum(&self, figure: impl Fn(&Layer) -> f64) -> f64 {
        let by_kind: Vec<f64> = self.kinds.iter().map(figure).collect();
        self.layers.iter().map(|&kind| by_kind[usize::from(kind)]).sum()
    }

    pub(crate) fn attentions(&self) -> impl Iterator<Item = &Attention> {
        self.kinds.iter().filter_map(|kind| match &kind.mixer {
            Mixer::Attention(attention) => Some(attention),
            _ => None,
        })
    }

    /// The routed experts of a layer that has them; 1 for a dense model.
    pub(crate) fn experts(&self) -> u32 {
        self.kinds.iter().filter_map(|kind| Some(kind.experts?.count)).min().unwrap_or(1)
    }

    /// What Megatron's selective recomputation runs again in this model, by its own names.
    pub(crate) fn selective_modules(&self) -> Vec<&'static str> {
        let has_latents =
            self.attentions().any(|it| matches!(it.projections, Projections::Latent { .. }));
        let modules =
            [("layernorm", true), ("moe_act", self.experts() > 1), ("mla_up_proj", has_latents)];
        modules.iter().filter(|module| module.1).map(|module| module.0).collect()
    }

    pub(crate) fn outputs(&self) -> f64 {
        if self.has_value_head { 1.0 } else { self.vocab.into() }
    }

    pub(crate) fn embedding_parameters(&self) -> f64 {
        f64::from(self.hidden) * f64::from(self.vocab) + self.other_embeddings as f64
    }

    pub(crate) fn head_parameters(&self) -> f64 {
        f64::from(self.hidden) * self.outputs()
    }

    pub(crate) fn shares_head(&self) -> bool {
        self.tied_embeddings && !self.has_value_head
    }

    /// Without multi-token prediction, and with tied weights counted once.
    pub(crate) fn parameters(&self) -> f64 {
        let head = if self.shares_head() { 0.0 } else { self.head_parameters() };
        self.embedding_parameters() + head + self.sum(|layer| layer.parameters(self.hidden))
    }
}
