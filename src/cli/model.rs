//! `plansmith model`.

use std::path::PathBuf;

use super::output::{Output, bytes};
use crate::Result;
use crate::formats::plot::printable;
use crate::formats::quantity;
use crate::llm::{Model, Sizes};

/// Count a language model's parameters, cache and FLOPs
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  plansmith model llama-3-8b --tokens 8k")]
pub(super) struct Arguments {
    /// A config.json, its folder, a preset, or a name in the Hugging Face cache
    config: PathBuf,
    /// The length of the sequence for which the cache and the FLOPs are counted
    #[arg(long, value_name = "COUNT", default_value_t = Model::USUAL_TOKENS, value_parser = quantity::tokens::<u32>)]
    tokens: u32,
}

pub(super) fn run(arguments: &Arguments, output: Output) -> Result<bool> {
    let sizes = Model::load(&arguments.config)?.sizes(arguments.tokens)?;
    output.print(|| sizes.to_json(), || describe(&sizes))?;
    Ok(true)
}

fn describe(sizes: &Sizes) -> String {
    let Sizes { tokens, flops_per_token, mtp_parameters, .. } = *sizes;
    let mut lines = vec![sizes.to_string()];
    lines.extend(sizes.layers.iter().map(|layers| format!("  {layers}")));
    if mtp_parameters > 0 {
        lines.push(format!("Multi-token prediction adds {:.2}B.", mtp_parameters as f64 / 1e9));
    }
    let state =
        (sizes.state_bytes > 0).then(|| format!(" and {} of state", bytes(sizes.state_bytes)));
    lines.push(format!(
        "A sequence of {tokens} tokens has {} of cache{}.",
        bytes(sizes.cache_bytes),
        state.unwrap_or_default()
    ));
    lines.push(format!(
        "Its forward pass takes {:.1} GFLOP a token, and training three times that.",
        flops_per_token / 1e9
    ));
    lines.extend(sizes.notes.iter().map(|note| format!("Note: {}.", printable(note))));
    lines.join("\n")
}
