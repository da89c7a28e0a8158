//! Finding a model's configuration: a file, a folder, the Hugging Face cache or a preset.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Map, Value};

use super::Model;
use super::config::language_model;
use crate::formats::{files, json, yaml};
use crate::{Error, Result};

/// Words of a hub name that say who made a model or how it was trained, and nothing of its shape.
const NOISE: &str =
    "meta deepseek instruct chat base hf it thinking fp8 bf16 v0.1 v0.2 v0.3 2507 0324 0528";

static PRESETS: LazyLock<Map<String, Value>> =
    LazyLock::new(|| match yaml::to_json("presets.yaml", include_str!("presets.yaml")) {
        Ok(Value::Object(presets)) => presets,
        other => panic!("presets.yaml maps names to configurations, but gave {other:?}"),
    });

impl Model {
    /// Reads the text of a `config.json`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_config(&parse_config(text)?)
    }

    /// Reads a `config.json`, the folder that holds one, or a model by its preset or hub name.
    pub fn load(source: impl AsRef<Path>) -> Result<Self> {
        Self::find(&source.as_ref().to_string_lossy(), Path::new(""))
    }

    /// Like [`Self::load`], with paths that start at `folder`.
    pub(crate) fn find(source: &str, folder: &Path) -> Result<Self> {
        Self::from_config(&locate(source, folder)?).map_err(|error| error.at(source))
    }
}

/// The keys of a named model's language model, to which a table's columns may add.
pub(crate) fn find_config(source: &str, folder: &Path) -> Result<Map<String, Value>> {
    Ok(language_model(&locate(source, folder)?).map_err(|error| error.at(source))?.0)
}

/// Python writes `Infinity` and `NaN`, which JSON lacks. No size is either.
fn parse_config(text: &str) -> Result<Value> {
    json::parse(&text.replace("Infinity", "1e308").replace("NaN", "1e308"))
}

fn locate(source: &str, folder: &Path) -> Result<Value> {
    let path = folder.join(source);
    let path = if path.is_dir() { path.join("config.json") } else { path };
    let local = (path.exists() || folder.join(source).is_dir()).then_some(path);
    // A log may name the model by its path in another machine's cache.
    let in_cache = source.split('/').find_map(|part| part.strip_prefix("models--"));
    let source = &in_cache.map_or(source.into(), |name| name.replacen("--", "/", 1));
    if let Some(path) = local.or_else(|| cached(source)) {
        return files::load(&path, parse_config);
    }
    let wanted = shape_name(source);
    let found = PRESETS.iter().find(|(name, _)| shape_name(name) == wanted);
    found.map(|(_, config)| config.clone()).ok_or_else(|| {
        let names: Vec<&str> = PRESETS.keys().map(String::as_str).collect();
        Error::invalid(format!(
            "{source:?} is no file, folder or preset, and is not in the Hugging Face cache; give \
             the path of its config.json, or one of {}",
            names.join(", ")
        ))
    })
}

fn shape_name(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or(name).to_lowercase();
    name.split(['-', '_']).filter(|word| !NOISE.split(' ').any(|noise| noise == *word)).collect()
}

/// Where `huggingface_hub` keeps the main revision of `owner/name`, if it has it.
fn cached(name: &str) -> Option<PathBuf> {
    let under = |variable: &str, rest: &str| Some(Path::new(&env::var_os(variable)?).join(rest));
    let hub = under("HF_HUB_CACHE", "")
        .or_else(|| under("HF_HOME", "hub"))
        .or_else(|| under("XDG_CACHE_HOME", "huggingface/hub"))
        .or_else(|| under("HOME", ".cache/huggingface/hub"))?;
    let repository = hub.join(format!("models--{}", name.replace('/', "--")));
    let revision = files::read_text(&repository.join("refs/main")).ok()?;
    let config = repository.join("snapshots").join(revision.trim()).join("config.json");
    config.exists().then_some(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_preset_has_about_the_parameters_that_it_is_named_for() {
        for name in PRESETS.keys() {
            let billions = match &**name {
                "mixtral-8x7b" => 46.7,
                "mixtral-8x22b" => 141.0,
                "llama-3.2-1b" => 1.24,
                "deepseek-r1-distill-qwen-1.5b" => 1.78,
                "deepseek-v3" | "deepseek-v3.1" | "deepseek-v3.2" | "deepseek-r1" => 671.0,
                "kimi-k2" => 1026.0,
                _ => name.split('-').find_map(|word| word.strip_suffix('b')?.parse().ok()).unwrap(),
            };
            let ratio = Model::load(name).unwrap().parameters() / 1e9 / billions;
            assert!((0.93..1.1).contains(&ratio), "{name}: {ratio}");
        }
    }
}
