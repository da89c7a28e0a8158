//! A run's settings by their dotted keys, with OmegaConf's references between them.

use std::collections::BTreeMap;

use crate::base::error::{bail, ensure};
use crate::formats::quantity;
use crate::job::Target;
use crate::{Error, Result};

/// References nest no deeper than this, which also ends a circle of them.
const MAX_DEPTH: usize = 16;
/// What stands for a value that a script sets differently in its branches.
pub(super) const BRANCHES: &str = "$(one of several values)";

pub(super) type Values = BTreeMap<String, String>;

#[derive(Debug)]
pub(in crate::job) struct Settings {
    pub(in crate::job) framework: Target,
    values: Values,
}

impl Settings {
    pub(super) fn new(mut values: Values) -> Result<Self> {
        let has = |start: &str| values.keys().any(|key| key.starts_with(start));
        let framework = match () {
            () if has("actor_rollout_ref.") => Target::Verl,
            () if has("policy.") || has("grpo.") => Target::NemoRl,
            () if has("actor_train.") => Target::Realhf,
            () if has("actor.backend") || has("gconfig.") => Target::Areal,
            () => bail!(
                "it holds no settings of verl, NeMo-RL, AReaL or ReaLHF, as a configuration, as overrides or in a log"
            ),
        };
        // A resolved configuration shows which engine was chosen only by its strategy.
        if let Some(strategy) = values.get("actor_rollout_ref.actor.strategy").cloned() {
            let engine = if strategy.starts_with("fsdp") { "dp".into() } else { strategy };
            values.entry("model_engine".into()).or_insert(engine);
        }
        Ok(Self { framework, values })
    }

    /// Whether the run is known to have this value, in any spelling.
    pub(in crate::job) fn already_has(&self, key: &str, value: &str) -> bool {
        let plain = |text: &str| {
            let text = text.to_lowercase().replace(['\'', '"', ' '], "");
            text.parse::<f64>().map_or(text, |number| number.to_string())
        };
        let held = self.text(key).ok().filter(|_| self.values.contains_key(key));
        held.is_some_and(|held| plain(held.as_deref().unwrap_or("null")) == plain(value))
    }

    /// A key's value; `None` if it is absent or null.
    pub(super) fn text(&self, key: &str) -> Result<Option<String>> {
        self.resolved(key, 0).map_err(|error| error.at(key))
    }

    fn resolved(&self, key: &str, depth: usize) -> Result<Option<String>> {
        ensure!(depth < MAX_DEPTH, "its references go round in a circle");
        let Some(mut value) = self.values.get(key).cloned() else { return Ok(None) };
        // The innermost reference first.
        for _ in 0..MAX_DEPTH {
            let Some((start, end)) = value
                .rfind("${")
                .and_then(|start| Some((start, start + value[start..].find('}')?)))
            else {
                break;
            };
            let inner = self.reference(key, &value[start + 2..end], depth)?;
            value.replace_range(start..=end, inner.as_deref().unwrap_or("null"));
        }
        ensure!(
            !value.contains('$'),
            "{value} is worked out when the script runs; give its log or its resolved configuration instead"
        );
        Ok(Some(value)
            .filter(|value| !["null", "none", "???", "~"].contains(&&*value.to_lowercase())))
    }

    fn reference(&self, from: &str, expression: &str, depth: usize) -> Result<Option<String>> {
        let absolute = |key: &str| {
            let rest = key.trim().trim_start_matches('.');
            let parts: Vec<&str> = from.split('.').collect();
            let kept = parts.len().saturating_sub(key.trim().len() - rest.len());
            if kept == parts.len() {
                rest.into()
            } else {
                [&parts[..kept], &[rest]].concat().join(".")
            }
        };
        let Some((resolver, arguments)) = expression.split_once(':') else {
            ensure!(
                self.values.contains_key(&absolute(expression)),
                "${{{expression}}} is not set here"
            );
            return self.resolved(&absolute(expression), depth + 1);
        };
        let (first, second) = arguments.split_once(',').unwrap_or((arguments, "null"));
        let operation: fn(f64, f64) -> f64 = match resolver {
            "oc.select" => {
                return Ok(self
                    .resolved(&absolute(first), depth + 1)?
                    .or(Some(second.trim().into())));
            }
            "mul" => |a, b| a * b,
            "add" => |a, b| a + b,
            "div" => |a, b| a / b,
            "max" => f64::max,
            _ => bail!("${{{expression}}} is not understood; give the resolved configuration"),
        };
        Ok(Some(operation(quantity::number(first)?, quantity::number(second)?).to_string()))
    }

    fn read<T>(&self, key: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.text(key)?.map(|text| parse(&text).map_err(|error| error.at(key))).transpose()
    }

    /// A count; 0 and a negative number stand for none.
    pub(super) fn optional_count(&self, key: &str) -> Result<Option<u32>> {
        let count = self.read(key, quantity::signed)?.filter(|&count| count > 0);
        let too_large = |_| Error::limit(format!("{key} is past the limit of {}", u32::MAX));
        count.map(|count| u32::try_from(count).map_err(too_large)).transpose()
    }

    /// `default` is the framework's own.
    pub(super) fn count(&self, key: &str, default: u32) -> Result<u32> {
        Ok(self.optional_count(key)?.unwrap_or(default))
    }

    pub(super) fn number(&self, key: &str, default: f64) -> Result<f64> {
        Ok(self.read(key, quantity::number)?.unwrap_or(default))
    }

    pub(super) fn switch(&self, key: &str, default: bool) -> Result<bool> {
        Ok(self.read(key, quantity::switch)?.unwrap_or(default))
    }

    pub(super) fn is(&self, key: &str, value: &str) -> Result<bool> {
        Ok(self.text(key)?.is_some_and(|text| text == value))
    }

    pub(super) fn has_under(&self, prefix: &str) -> bool {
        self.values
            .range(prefix.to_string()..)
            .next()
            .is_some_and(|(key, _)| key.starts_with(prefix))
    }
}
