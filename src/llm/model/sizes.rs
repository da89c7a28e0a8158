//! A model's sizes, as `plansmith model` prints them.

use std::fmt;

use serde::Serialize;

use super::layer::Reach;
use super::{Layer, Mixer, Model, Projections};
use crate::base::error::ensure;
use crate::formats::json;
use crate::{Report, Result};

/// What a model holds and computes.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sizes {
    /// The `model_type` of its configuration; empty if that has none.
    pub model_type: String,
    /// Of the language model: no vision tower, no multi-token prediction, tied weights once.
    pub parameters: u64,
    /// The same, less the routed experts that a token skips.
    pub active_parameters: u64,
    /// Of the layers that predict further tokens.
    pub mtp_parameters: u64,
    /// The length of the sequence for which the cache and the FLOPs are given.
    pub tokens: u32,
    /// The 16-bit cache of that sequence, with the keys of sparse attention's indexers.
    pub cache_bytes: u64,
    /// The 32-bit state that linear attention and Mamba keep for a sequence of any length.
    pub state_bytes: u64,
    /// One forward pass, for the mean token of that sequence. Training takes three times as many.
    pub flops_per_token: f64,
    /// Each shape of layer in words, after the number of them.
    pub layers: Vec<String>,
    /// What was left out or assumed.
    pub notes: Vec<String>,
}

impl Model {
    /// The length of sequence for which sizes are given, unless another is asked for.
    pub const USUAL_TOKENS: u32 = 32_768;

    /// Its sizes, with the cache and the FLOPs of a sequence of so many tokens.
    pub fn sizes(&self, tokens: u32) -> Result<Sizes> {
        ensure!(tokens > 0, "tokens must be 1 or more");
        let (hidden, length) = (self.hidden, f64::from(tokens));
        let skipped = self.sum(|layer| layer.parameters(hidden) - layer.active_parameters(hidden));
        let kind = |&kind: &u8| self.kinds[usize::from(kind)].parameters(hidden);
        let joining = 2.0 * f64::from(hidden) * f64::from(hidden);
        let predicting = joining + self.mtp_layers.iter().map(kind).sum::<f64>();
        let described = self.kinds.iter().enumerate().filter_map(|(kind, layer)| {
            let count = self.layers.iter().filter(|&&at| usize::from(at) == kind).count();
            (count > 0).then(|| format!("{count} × {}", describe(layer)))
        });
        Ok(Sizes {
            model_type: self.family.clone(),
            parameters: self.parameters() as u64,
            active_parameters: (self.parameters() - skipped) as u64,
            mtp_parameters: (f64::from(self.mtp_depth) * predicting) as u64,
            tokens,
            cache_bytes: self.sum(|layer| match layer.mixer {
                Mixer::Attention(attention) => 2.0 * attention.cache_values(length, 1),
                _ => 0.0,
            }) as u64,
            state_bytes: self.sum(|layer| match layer.mixer {
                Mixer::Recurrent(recurrent) => 4.0 * recurrent.state_values(),
                _ => 0.0,
            }) as u64,
            flops_per_token: self.sum(|layer| layer.flops(hidden, length))
                + 2.0 * self.head_parameters(),
            layers: described.collect(),
            notes: self.notes.clone(),
        })
    }
}

impl Sizes {
    /// What `plansmith model --json` prints.
    pub fn to_json(&self) -> String {
        json::to_string(self)
    }

    /// The same, to be read by JSON pointer.
    pub fn to_report(&self) -> Report {
        Report::of(self)
    }
}

/// The parameters in a few words, such as `30.5B parameters (3.35B active)`.
impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let billions = |count: u64| {
            let decimals = if count < 10_000_000_000 { 2 } else { 1 };
            format!("{:.decimals$}B", count as f64 / 1e9)
        };
        write!(f, "{} parameters", billions(self.parameters))?;
        if self.active_parameters < self.parameters {
            write!(f, " ({} active)", billions(self.active_parameters))?;
        }
        Ok(())
    }
}

fn describe(layer: &Layer) -> String {
    let mixer = match layer.mixer {
        Mixer::None => None,
        Mixer::Recurrent(it) if it.is_mamba => Some(format!("Mamba with {} heads", it.heads)),
        Mixer::Recurrent(it) => Some(format!("linear attention with {} heads", it.heads)),
        Mixer::Attention(it) => {
            let heads = match it.projections {
                Projections::Latent { .. } => format!("MLA with {} heads", it.heads),
                _ => format!("attention with {} heads, {} for keys", it.heads, it.kv_heads),
            };
            let reach = match it.reach {
                Reach::All => String::new(),
                Reach::Window(size) => format!(", in a window of {size}"),
                Reach::Chunk(size) => format!(", in chunks of {size}"),
                Reach::Best(count) => format!(", on the best {count} tokens"),
                Reach::Compressed { ratio, .. } => format!(", compressed {ratio} times"),
            };
            Some(heads + &reach + if it.indexer.is_some() { ", with an indexer" } else { "" })
        }
    };
    let experts =
        layer.experts.map(|it| format!("{} of {} experts of {}", it.chosen, it.count, it.width));
    let sort = if experts.is_some() { "a shared MLP" } else { "an MLP" };
    let mlp = (layer.mlp > 0).then(|| format!("{sort} of {}", layer.mlp));
    [mixer, experts, mlp].into_iter().flatten().collect::<Vec<_>>().join("; ")
}
