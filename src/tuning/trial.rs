//! Results: of one trial, and of all the trials of one configuration.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Options;
use crate::Result;
use crate::base::error::bail;
use crate::formats::spelling::near_miss;

/// The result of one trial.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The number of its configuration.
    pub index: usize,
    /// The metric, or that of the first objective; `None` for a failure.
    pub value: Option<f64>,
    /// Why it failed, if that was told.
    pub error: Option<String>,
    /// The time from asking to telling; `None` if it was never asked for.
    pub seconds: Option<f64>,
    /// The unit in which a program printed the metric, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// All that it reported by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
    /// The units of those that a program printed with one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub units: BTreeMap<String, String>,
    /// How many results of its configuration came before it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub repeat: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Trial {
    /// From a number, an object of named numbers, the cause of a failure, or null for a failure.
    pub(super) fn of_json(index: usize, result: &Value) -> Result<Self> {
        let mut trial = Self { index, ..Self::default() };
        match result {
            Value::Null => {}
            Value::Number(value) => trial.value = value.as_f64(),
            Value::String(cause) => trial.error = Some(cause.clone()),
            Value::Object(metrics) if !metrics.is_empty() => {
                for (name, value) in metrics {
                    let Some(value) = value.as_f64() else {
                        bail!("the metric {name} is {value}, not a number")
                    };
                    trial.metrics.insert(name.clone(), value);
                }
            }
            _ => {
                bail!("a result is a number, an object of numbers, the cause of a failure, or null")
            }
        }
        Ok(trial)
    }

    /// Takes the value from the named metrics, and refuses a success that lacks one of them.
    pub(super) fn complete(&mut self, options: &Options) -> Result<()> {
        if self.value.is_none() && self.metrics.is_empty() {
            return Ok(());
        }
        let main = options.main_metric();
        if self.metrics.is_empty() && options.metrics().all(|name| name == main) {
            return Ok(());
        }
        // A value with no name may have been told beside the named ones.
        let unnamed = self.value.filter(|_| options.objectives.is_empty());
        self.value = self.metrics.get(main).copied().or(unnamed);
        let lacks = |name: &&str| {
            if *name == main { self.value.is_none() } else { !self.metrics.contains_key(*name) }
        };
        if let Some(name) = options.metrics().find(lacks) {
            match near_miss(name, self.metrics.keys().map(String::as_str)) {
                Some(given) => bail!("the result has {given}, but no {name}"),
                None => bail!("the result has no metric named {name}"),
            }
        }
        Ok(())
    }

    /// Its figures in the order of [`Options::metrics`]; `None` for a failure.
    pub(super) fn figures(&self, options: &Options) -> Option<Vec<f64>> {
        let value = self.value?;
        let figure =
            |name| self.metrics.get(name).copied().filter(|_| name != options.main_metric());
        Some(options.metrics().map(|name| figure(name).unwrap_or(value)).collect())
    }
}

/// All the trials of one configuration.
#[derive(Clone)]
pub(super) struct Record {
    pub index: usize,
    /// The position of its first success, or else of its first trial.
    pub first: usize,
    /// The value of each success.
    pub values: Vec<f64>,
    /// The mean of each metric, in the order of [`Options::metrics`]; none if every trial failed.
    pub means: Vec<f64>,
    pub has_failed: bool,
    /// Whether it has succeeded, and keeps the limits.
    pub counts: bool,
}

/// In the order of first trials.
pub(super) fn records(trials: &[Trial], options: &Options) -> Vec<Record> {
    let (mut records, mut positions) = (Vec::<Record>::new(), HashMap::new());
    for (first, trial) in trials.iter().enumerate() {
        let position = *positions.entry(trial.index).or_insert(records.len());
        if position == records.len() {
            let (index, values, means) = (trial.index, Vec::new(), Vec::new());
            records.push(Record { index, first, values, means, has_failed: false, counts: false });
        }
        let record = &mut records[position];
        let Some(figures) = trial.figures(options) else {
            record.has_failed = true;
            continue;
        };
        record.values.push(figures[0]);
        if record.means.is_empty() {
            (record.first, record.means) = (first, figures);
        } else {
            let count = record.values.len() as f64;
            let means = record.means.iter_mut().zip(figures);
            means.for_each(|(mean, figure)| *mean += figure / count - *mean / count);
        }
        record.counts = options.allows(&record.means);
    }
    records
}
