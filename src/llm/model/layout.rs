//! Which layers have which attention, and which have experts: families say it in many ways.

use serde_json::Value;

use super::keys::{self, Keys};
use crate::base::error::{bail, ensure};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum BlockKind {
    Full,
    Window,
    Chunk,
    Linear,
    /// DeepSeek-V4's two sorts.
    CompressedSparse,
    HeavilyCompressed,
    /// In a model whose layers have one block each.
    Mlp,
    Experts,
}

fn named(name: &str) -> Result<BlockKind> {
    Ok(match name {
        "full_attention" | "attention" | "deepseek_sparse_attention" | "*" | "G" => BlockKind::Full,
        "sliding_attention" | "L" => BlockKind::Window,
        "chunked_attention" => BlockKind::Chunk,
        "linear_attention" | "mamba" | "M" => BlockKind::Linear,
        "compressed_sparse_attention" => BlockKind::CompressedSparse,
        "heavily_compressed_attention" => BlockKind::HeavilyCompressed,
        "mlp" | "-" => BlockKind::Mlp,
        "moe" | "E" => BlockKind::Experts,
        _ => bail!("the type of layer {name:?} is not understood"),
    })
}

/// Blocks from a list of their names, or from a pattern of letters. The first that is given counts.
pub(super) fn listed(keys: &Keys, spellings: [keys::Names; 2]) -> Result<Option<Vec<BlockKind>>> {
    let [first, second] = spellings.map(|names| keys.list(names));
    let (first, second) = (first?, second?);
    let is_second = keys.states(spellings[1][0]) && !keys.states(spellings[0][0]);
    let names = if is_second { second } else { first.or(second) };
    let blocks = names.map(|names| names.iter().map(|name| named(name)).collect::<Result<_>>());
    blocks.transpose().map_err(|error| error.at(spellings[usize::from(is_second)][0]))
}

/// How each layer mixes tokens.
pub(super) fn mixers(keys: &Keys, layers: usize) -> Result<Vec<BlockKind>> {
    let coded = |names: keys::Names,
                 codes: &[(&str, BlockKind)]|
     -> Result<Option<Vec<BlockKind>>> {
        let decode = |code: &String| {
            let found = codes.iter().find(|(known, _)| known == code).map(|&(_, block)| block);
            found.ok_or_else(|| Error::invalid(format!("{}: {code} is not understood", names[0])))
        };
        keys.by_layer(names, layers)?.map(|codes| codes.iter().map(decode).collect()).transpose()
    };
    let every = |period: u32, others: BlockKind| -> Vec<BlockKind> {
        let block = |at: u32| if at.is_multiple_of(period) { BlockKind::Full } else { others };
        (1..=layers as u32).map(block).collect()
    };
    let types = keys.by_layer(&["layer_types"], layers)?;
    let types = types.map(|names| names.iter().map(|name| named(name)).collect::<Result<_>>());
    let ratios = [
        ("0", BlockKind::Window),
        ("4", BlockKind::CompressedSparse),
        ("128", BlockKind::HeavilyCompressed),
    ];
    let has_chunks = keys.count(&["attention_chunk_size"])?.is_some();
    let without_rope = keys.list(&["no_rope_layers"])?.filter(|list| list.len() >= layers);
    let chunked = |code: &String| if code == "0" { BlockKind::Full } else { BlockKind::Chunk };
    let patterned = keys.read(&["sliding_window_pattern", "_sliding_window_pattern"], |value| {
        Ok(match value {
            Value::String(letters) if letters.contains('G') => {
                let cycle = letters.chars().cycle().take(layers);
                cycle.map(|letter| named(&letter.to_string())).collect::<Result<_>>()?
            }
            period => every(keys::count(period)?, BlockKind::Window),
        })
    })?;
    let stated = [
        types.transpose().map_err(|error| error.at("layer_types"))?,
        coded(&["compress_ratios"], &ratios)?,
        coded(&["hybrid_layer_pattern"], &[("0", BlockKind::Full), ("1", BlockKind::Window)])?,
        coded(&["attn_type_list"], &[("1", BlockKind::Full)])?,
        keys.count(&["full_attention_interval"])?.map(|period| every(period, BlockKind::Linear)),
        without_rope.filter(|_| has_chunks).map(|codes| codes.iter().map(chunked).collect()),
        (keys.count(&["no_rope_layer_interval"])?)
            .filter(|_| has_chunks)
            .map(|period| every(period, BlockKind::Chunk)),
        patterned,
    ];
    // Qwen's window is off unless it is switched on, and then spares the first layers.
    let slides = keys.switch(&["use_sliding_window"])? != Some(false);
    let spared = keys.read(&["max_window_layers"], keys::count)?.unwrap_or(0) as usize;
    let must_state = keys.switch(&["needs_layer_types"])? == Some(true);
    let mut blocks = match stated.into_iter().flatten().next() {
        Some(blocks) => blocks,
        None if must_state || has_chunks => {
            bail!("layer_types is missing, and this model needs it")
        }
        None => (0..layers)
            .map(|at| if slides && at >= spared { BlockKind::Window } else { BlockKind::Full })
            .collect(),
    };
    blocks.truncate(layers);
    ensure!(
        !blocks.iter().any(|block| matches!(block, BlockKind::Mlp | BlockKind::Experts)),
        "layer_types: layers with no attention are not understood in this model_type"
    );
    Ok(blocks)
}

/// Whether each layer of a mixture of experts has them.
pub(super) fn routed(keys: &Keys, layers: usize) -> Result<Vec<bool>> {
    let types = keys.by_layer(&["mlp_layer_types"], layers)?;
    let leading = keys.count(&["first_k_dense_replace", "num_dense_layers"])?.unwrap_or(0) as usize;
    let step = keys.count(&["decoder_sparse_step", "interleave_moe_layer_step"])?.unwrap_or(1);
    let dense = keys.list(&["mlp_only_layers"])?.unwrap_or_default();
    let only = keys.list(&["moe_layers"])?;
    let frequency = keys.read(&["moe_layer_freq"], |value| match value {
        Value::Array(flags) => flags.iter().map(|flag| Ok(keys::count(flag)? > 0)).collect(),
        period => {
            let period = keys::count(period)?.max(1) as usize;
            Ok((0..layers).map(|at| at % period == 0).collect::<Vec<bool>>())
        }
    })?;
    ensure!(
        frequency.as_ref().is_none_or(|flags| flags.len() >= layers),
        "moe_layer_freq is short"
    );
    let is_routed = |at: usize| match (&types, &only) {
        (Some(types), _) => types[at] != "dense",
        (None, Some(only)) => only.contains(&at.to_string()),
        (None, None) => {
            at >= leading
                && (at + 1).is_multiple_of(step as usize)
                && !dense.contains(&at.to_string())
                && frequency.as_ref().is_none_or(|flags| flags[at])
        }
    };
    Ok((0..layers).map(is_routed).collect())
}

/// Whether each layer of sparse attention has an indexer, and does not reuse an earlier choice.
pub(super) fn indexed(keys: &Keys, layers: usize) -> Result<Vec<bool>> {
    let pattern = keys.by_layer(&["index_topk_pattern"], layers)?;
    let types = keys.by_layer(&["indexer_types"], layers)?.or(pattern);
    let period = keys.count(&["index_topk_freq"])?.unwrap_or(1) as usize;
    let offset = keys.read(&["index_skip_topk_offset"], keys::count)?.unwrap_or(2) as usize;
    let has_own = |at: usize| match &types {
        Some(types) => ["full", "F"].contains(&&*types[at]),
        None => (at + 1).saturating_sub(offset).is_multiple_of(period),
    };
    Ok((0..layers).map(has_own).collect())
}
