//! The shapes of well-known models.

use super::Model;

/// Name; layers, hidden, heads, kv_heads, head size, ffn, vocab, experts, experts for a token; and
/// whether the embeddings are tied.
const PRESETS: [(&str, [u32; 9], bool); 26] = [
    ("llama-2-7b", [32, 4096, 32, 32, 128, 11008, 32000, 1, 1], false),
    ("llama-2-13b", [40, 5120, 40, 40, 128, 13824, 32000, 1, 1], false),
    ("llama-2-70b", [80, 8192, 64, 8, 128, 28672, 32000, 1, 1], false),
    ("llama-3-8b", [32, 4096, 32, 8, 128, 14336, 128256, 1, 1], false),
    ("llama-3-70b", [80, 8192, 64, 8, 128, 28672, 128256, 1, 1], false),
    ("llama-3.1-8b", [32, 4096, 32, 8, 128, 14336, 128256, 1, 1], false),
    ("llama-3.1-70b", [80, 8192, 64, 8, 128, 28672, 128256, 1, 1], false),
    ("llama-3.1-405b", [126, 16384, 128, 8, 128, 53248, 128256, 1, 1], false),
    ("llama-3.2-1b", [16, 2048, 32, 8, 64, 8192, 128256, 1, 1], true),
    ("llama-3.2-3b", [28, 3072, 24, 8, 128, 8192, 128256, 1, 1], true),
    ("mistral-7b", [32, 4096, 32, 8, 128, 14336, 32000, 1, 1], false),
    ("mixtral-8x7b", [32, 4096, 32, 8, 128, 14336, 32000, 8, 2], false),
    ("mixtral-8x22b", [56, 6144, 48, 8, 128, 16384, 32768, 8, 2], false),
    ("qwen2.5-0.5b", [24, 896, 14, 2, 64, 4864, 151936, 1, 1], true),
    ("qwen2.5-1.5b", [28, 1536, 12, 2, 128, 8960, 151936, 1, 1], true),
    ("qwen2.5-3b", [36, 2048, 16, 2, 128, 11008, 151936, 1, 1], true),
    ("qwen2.5-7b", [28, 3584, 28, 4, 128, 18944, 152064, 1, 1], false),
    ("qwen2.5-14b", [48, 5120, 40, 8, 128, 13824, 152064, 1, 1], false),
    ("qwen2.5-32b", [64, 5120, 40, 8, 128, 27648, 152064, 1, 1], false),
    ("qwen2.5-72b", [80, 8192, 64, 8, 128, 29568, 152064, 1, 1], false),
    ("qwen3-4b", [36, 2560, 32, 8, 128, 9728, 151936, 1, 1], true),
    ("qwen3-8b", [36, 4096, 32, 8, 128, 12288, 151936, 1, 1], false),
    ("qwen3-14b", [40, 5120, 40, 8, 128, 17408, 151936, 1, 1], false),
    ("qwen3-32b", [64, 5120, 64, 8, 128, 25600, 151936, 1, 1], false),
    ("qwen3-30b-a3b", [48, 2048, 32, 4, 128, 768, 151936, 128, 8], false),
    ("qwen3-235b-a22b", [94, 4096, 64, 4, 128, 1536, 151936, 128, 8], false),
];

impl Model {
    pub(crate) fn preset_names() -> String {
        PRESETS.map(|(name, ..)| name).join(", ")
    }

    /// A preset by its name, or by a hub's such as `Qwen/Qwen2.5-7B-Instruct`.
    pub(crate) fn preset(name: &str) -> Option<Self> {
        let plain = |name: &str| {
            let name = name.rsplit('/').next().unwrap_or(name).to_lowercase();
            let is_noise =
                |word: &&str| ["meta", "instruct", "chat", "base", "hf", "v0.1"].contains(word);
            name.split(['-', '_']).filter(|word| !is_noise(word)).collect::<String>()
        };
        let &(_, figures, tied_embeddings) =
            PRESETS.iter().find(|(known, ..)| plain(known) == plain(name))?;
        let [layers, hidden, heads, kv_heads, head_size, ffn, vocab, experts, experts_per_token] =
            figures;
        Some(Self {
            layers,
            hidden,
            heads,
            kv_heads,
            head_size,
            ffn,
            gated_mlp: true,
            experts,
            experts_per_token,
            shared_ffn: 0,
            vocab,
            tied_embeddings,
            has_value_head: false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_preset_has_about_the_parameters_that_it_is_named_for() {
        for (name, ..) in PRESETS {
            let billions = match name {
                "mixtral-8x7b" => 46.7,
                "mixtral-8x22b" => 141.0,
                "llama-3.2-1b" => 1.24,
                _ => name.split('-').find_map(|word| word.strip_suffix('b')?.parse().ok()).unwrap(),
            };
            let ratio = Model::preset(name).unwrap().parameters() / 1e9 / billions;
            assert!((0.95..1.1).contains(&ratio), "{name}: {ratio}");
        }
    }
}
