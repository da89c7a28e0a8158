//! The shape of a decoder-only transformer.

use crate::Result;
use crate::base::error::{check_limit, ensure};

const MAX_LAYERS: u32 = 1024;
const MAX_WIDTH: u32 = 1 << 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Model {
    pub(crate) layers: u32,
    pub(crate) hidden: u32,
    pub(crate) heads: u32,
    pub(crate) kv_heads: u32,
    pub(crate) head_size: u32,
    /// The inner width of the MLP, or of one expert.
    pub(crate) ffn: u32,
    pub(crate) gated_mlp: bool,
    /// A dense model has one expert, always chosen.
    pub(crate) experts: u32,
    pub(crate) experts_per_token: u32,
    /// The inner width of the experts that every token visits.
    pub(crate) shared_ffn: u32,
    pub(crate) vocab: u32,
    pub(crate) tied_embeddings: bool,
    /// A critic or a reward model ends in one number, not in logits.
    pub(crate) has_value_head: bool,
}

impl Model {
    pub(crate) fn checked(self) -> Result<Self> {
        let figures = [
            ("layers", self.layers),
            ("hidden", self.hidden),
            ("heads", self.heads),
            ("kv_heads", self.kv_heads),
            ("head size", self.head_size),
            ("ffn", self.ffn),
            ("experts", self.experts),
            ("experts for a token", self.experts_per_token),
            ("vocab", self.vocab),
        ];
        for (name, figure) in figures {
            ensure!(figure > 0, "{name} must be 1 or more");
            check_limit(name, figure, if name == "layers" { MAX_LAYERS } else { MAX_WIDTH })?;
        }
        ensure!(
            self.kv_heads <= self.heads,
            "kv_heads ({}) is more than heads ({})",
            self.kv_heads,
            self.heads
        );
        ensure!(
            self.experts_per_token <= self.experts,
            "a token visits more experts than there are"
        );
        Ok(self)
    }

    pub(super) fn mlp_matrices(&self) -> f64 {
        if self.gated_mlp { 3.0 } else { 2.0 }
    }

    pub(super) fn outputs(&self) -> f64 {
        if self.has_value_head { 1.0 } else { self.vocab.into() }
    }

    pub(crate) fn parameters(&self) -> f64 {
        let hidden = f64::from(self.hidden);
        let attention = 2.0 * f64::from(self.head_size) * f64::from(self.heads + self.kv_heads);
        let mlp = self.mlp_matrices()
            * (f64::from(self.experts) * f64::from(self.ffn) + f64::from(self.shared_ffn));
        let head = if self.tied_embeddings && !self.has_value_head { 0.0 } else { self.outputs() };
        hidden * (f64::from(self.layers) * (attention + mlp) + f64::from(self.vocab) + head)
    }
}
