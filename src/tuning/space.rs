//! The configurations to choose from.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::features::{Column, Flattener, check_size};
use crate::Result;
use crate::base::error::{check_limit, ensure};
use crate::formats::{files, json};

const MAX_CONFIGURATIONS: usize = 10_000_000;

/// Settings of DeepSpeed's whose value is a list, each with the section in which it is one.
const LIST_SETTINGS: [(&str, &[&str]); 8] = [
    ("elasticity", &["micro_batch_sizes"]),
    (
        "sparse_attention",
        &["local_window_blocks", "global_block_indices", "global_block_end_indices"],
    ),
    ("compression_training", &["modules", "teacher_layer", "other_module_name"]),
    ("comms_logger", &["prof_ops"]),
    ("schedule_config", &["difficulty", "max_step"]),
    ("random_ltd", &["random_ltd_layer_id"]),
    ("leaf_module", &["classes", "names", "name_suffixes"]),
    ("torch_autocast", &["lower_precision_safe_modules"]),
];

/// A list of configurations, or all combinations of a tuning space. Clones share their memory.
#[derive(Clone)]
pub struct Space(Arc<Contents>);

struct Contents {
    count: usize,
    source: Source,
    columns: Vec<Column>,
}

enum Source {
    List(Vec<Box<RawValue>>),
    Product(Value),
}

impl Space {
    /// Reads a JSON list of objects, or one object in which each list stands for its choices, as in
    /// DeepSpeed's tuning spaces. The last list varies fastest. Adam's `betas`, and DeepSpeed's other
    /// settings that are lists, are values.
    pub fn parse(text: &str) -> Result<Self> {
        let is_list = text.trim_start_matches('\u{feff}').trim_start().starts_with('[');
        let contents = if is_list { list(json::parse(text)?) } else { product(text) }?;
        Ok(Self(Arc::new(contents)))
    }

    /// Reads a space's file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        files::load(path.as_ref(), Self::parse)
    }

    /// How many configurations there are; at least 1.
    pub fn count(&self) -> usize {
        self.0.count
    }

    /// One configuration, as JSON text.
    pub fn config(&self, index: usize) -> Result<String> {
        self.check(index)?;
        Ok(match &self.0.source {
            Source::List(configs) => configs[index].get().into(),
            Source::Product(_) => self.value(index).to_string(),
        })
    }

    pub(super) fn check(&self, index: usize) -> Result<()> {
        let count = self.count();
        ensure!(index < count, "there is no configuration {index}: the space has {count}");
        Ok(())
    }

    pub(crate) fn value(&self, mut index: usize) -> Value {
        match &self.0.source {
            Source::List(configs) => json::parse(configs[index].get()).expect("it was flattened"),
            Source::Product(template) => {
                let mut config = template.clone();
                choose(&mut config, &mut index);
                config
            }
        }
    }

    /// The index of each of these configurations that the space holds.
    pub(super) fn find<'a>(
        &self,
        configs: impl Iterator<Item = &'a Value>,
    ) -> HashMap<&'a Value, usize> {
        let mut wanted: HashSet<&Value> = configs.collect();
        match &self.0.source {
            Source::Product(template) => {
                let found = |config| Some((config, index_in(template, config, 0)?));
                wanted.into_iter().filter_map(found).collect()
            }
            Source::List(_) => (0..self.count())
                .map_while(|index| {
                    (!wanted.is_empty()).then(|| Some((wanted.take(&self.value(index))?, index)))
                })
                .flatten()
                .collect(),
        }
    }

    pub(super) fn columns(&self) -> &[Column] {
        &self.0.columns
    }
}

impl fmt::Debug for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Space({} configurations)", self.count())
    }
}

fn list(configs: Vec<Box<RawValue>>) -> Result<Contents> {
    let count = configs.len();
    ensure!(count > 0, "the list of configurations is empty");
    check_limit("configurations", count, MAX_CONFIGURATIONS)?;
    let mut flattener = Flattener::default();
    for (index, config) in configs.iter().enumerate() {
        ensure!(config.get().starts_with('{'), "configuration {index}: it must be an object");
        flattener.add(config.get()).map_err(|e| e.at(format!("configuration {index}")))?;
    }
    let columns = flattener.into_columns();
    check_size(count, columns.len())?;
    Ok(Contents { count, source: Source::List(configs), columns })
}

fn product(text: &str) -> Result<Contents> {
    let mut template: Value = json::parse(text)?;
    ensure!(template.is_object(), "a space is a list of objects, or an object with lists in it");
    // A tree keeps only the last of a repeated key.
    Flattener::default().add(text.trim_start_matches('\u{feff}'))?;
    keep_list_settings(&mut template, &[]);
    let mut axes = Vec::new();
    find_axes(&template, &mut axes)?;
    let count = axes.iter().fold(1, |count: usize, axis| count.saturating_mul(axis.len()));
    check_limit("configurations", count, MAX_CONFIGURATIONS)?;

    let (mut by_choice, mut period) = (Vec::new(), count);
    for axis in axes {
        period /= axis.len();
        let mut flattener = Flattener::default();
        // Twice over, since text that never repeats is taken for a name.
        axis.iter().chain(axis).try_for_each(|choice| flattener.add(&choice.to_string()))?;
        by_choice.extend(flattener.into_columns().into_iter().map(|c| (c, period, axis.len())));
    }
    check_size(count, by_choice.len())?;
    let expand = |(column, period, choices): &(Column, usize, usize)| {
        column.select((0..count).map(|index| index / period % choices))
    };
    let columns = by_choice.iter().map(expand).collect();
    Ok(Contents { count, source: Source::Product(template), columns })
}

/// Makes a single choice of each list that is a value; `settings` are the keys that hold such here.
fn keep_list_settings(node: &mut Value, settings: &[&str]) {
    for (key, entry) in node.as_object_mut().into_iter().flatten() {
        if let Value::Array(items) = entry {
            let is_betas = (key == "betas" || key.ends_with("_betas"))
                && (2..=3).contains(&items.len())
                && items
                    .iter()
                    .all(|beta| beta.as_f64().is_some_and(|beta| (0.0..1.0).contains(&beta)));
            if is_betas || (settings.contains(&key.as_str()) && !items.iter().any(Value::is_array))
            {
                *entry = Value::Array(vec![entry.take()]);
            }
        } else {
            let section = LIST_SETTINGS.iter().find(|section| section.0 == key);
            keep_list_settings(entry, section.map_or(settings, |section| section.1));
        }
    }
}

/// The inverse of [`choose`]: appends the digit of each list to `index`.
fn index_in(template: &Value, config: &Value, index: usize) -> Option<usize> {
    match template {
        Value::Array(choices) => {
            Some(index * choices.len() + choices.iter().position(|choice| choice == config)?)
        }
        Value::Object(entries) => {
            let given = config.as_object().filter(|given| given.len() == entries.len())?;
            entries
                .iter()
                .try_fold(index, |index, (key, entry)| index_in(entry, given.get(key)?, index))
        }
        _ => (template == config).then_some(index),
    }
}

fn find_axes<'a>(node: &'a Value, axes: &mut Vec<&'a [Value]>) -> Result<()> {
    match node {
        Value::Array(choices) => {
            ensure!(!choices.is_empty(), "the list has no choices; write [[]] for an empty list");
            axes.push(choices);
        }
        Value::Object(entries) => {
            for (key, entry) in entries {
                find_axes(entry, axes).map_err(|error| error.at(key))?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// Replaces each list by one of its choices, taking digits off `index` from the last list back.
fn choose(node: &mut Value, index: &mut usize) {
    match node {
        Value::Array(choices) => {
            let choice = *index % choices.len();
            *index /= choices.len();
            *node = choices.swap_remove(choice);
        }
        Value::Object(entries) => entries.values_mut().rev().for_each(|entry| choose(entry, index)),
        _ => {}
    }
}
