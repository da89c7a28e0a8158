//! The flags that say what a model runs on.

use serde_json::json;

use crate::formats::quantity::count;
use crate::mapping::Inputs;

#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub(super) struct ModelFlags {
    /// A language model by its preset or hub name; an ONNX file or a config.json can stand among the FILEs
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The tokens of each sequence: in the prompt, or with --decode in the cache
    #[arg(long, value_parser = count::<u64>)]
    tokens: Option<u64>,
    /// The sequences, or an ONNX file's dimension `batch` [default for a config: 1]
    #[arg(long, value_parser = count::<u64>)]
    batch: Option<u64>,
    /// Map the whole prompt (the default)
    #[arg(long)]
    prefill: bool,
    /// Map one new token of each sequence
    #[arg(long, conflicts_with = "prefill")]
    decode: bool,
    /// The size of an ONNX file's symbolic dimension
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = super::parse_definition)]
    dimensions: Vec<(String, String)>,
}

impl ModelFlags {
    /// The flags are keys of the `workload`.
    pub(super) fn add_to(&self, inputs: &mut Inputs) {
        let phase =
            [(self.prefill, "prefill"), (self.decode, "decode")].into_iter().find(|it| it.0);
        let dimensions: serde_json::Map<_, _> =
            self.dimensions.iter().map(|(name, size)| (name.clone(), json!(size))).collect();
        let keys = json!({
            "model": self.model,
            "tokens": self.tokens,
            "batch": self.batch,
            "phase": phase.map(|it| it.1),
            "dimensions": Some(dimensions).filter(|all| !all.is_empty()),
        });
        if keys.as_object().is_some_and(|keys| keys.values().any(|value| !value.is_null())) {
            inputs.text("the flags", &json!({"workload": keys}).to_string());
        }
    }
}
