//! The configurations to choose from.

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
    /// DeepSpeed's tuning spaces. The last list varies fastest.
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
    let template: Value = json::parse(text)?;
    ensure!(template.is_object(), "a space is a list of objects, or an object with lists in it");
    // A tree keeps only the last of a repeated key.
    Flattener::default().add(text.trim_start_matches('\u{feff}'))?;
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
