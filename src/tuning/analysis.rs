//! The trials as a table of parameters, and where among those they failed.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

use super::{Trial, Tuner};
use crate::formats::json::as_typed;

/// A parameter with more values than this is cut into `BINS` ranges.
const MOST_VALUES: usize = 8;
const BINS: usize = 4;
const SHOWN_PARAMETERS: usize = 4;

/// The trials that had one value of a parameter, or a range of its values.
#[derive(Serialize)]
pub(super) struct Bin {
    pub values: String,
    pub trials: usize,
    pub failed: usize,
}

/// Six significant digits.
pub(crate) fn figure(value: f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    let is_plain = rounded == 0.0 || (1e-5..1e15).contains(&rounded.abs());
    if is_plain { rounded.to_string() } else { format!("{rounded:e}") }
}

/// A parameter's value in a table.
pub(crate) fn cell(value: Option<&Value>) -> String {
    match value {
        None => "-".into(),
        Some(Value::Number(number)) if number.is_f64() => {
            figure(number.as_f64().unwrap_or_default())
        }
        Some(value) => as_typed(value),
    }
}

fn leaves(path: &str, node: Value, found: &mut Map<String, Value>) {
    let Value::Object(entries) = node else {
        found.insert(path[1..].into(), node);
        return;
    };
    entries.into_iter().for_each(|(key, entry)| leaves(&format!("{path}.{key}"), entry, found));
}

impl Tuner {
    /// A configuration's values under their dotted names.
    pub(crate) fn leaves(&self, index: usize) -> Map<String, Value> {
        let mut found = Map::new();
        leaves("", self.catalog.value(index), &mut found);
        found
    }

    /// The names of the parameters in which the trials differ.
    pub(crate) fn varied(&self) -> Vec<String> {
        let all: Vec<_> = self.trials().iter().map(|trial| self.leaves(trial.index)).collect();
        let keys: Map<_, _> =
            all.iter().flatten().map(|(key, _)| (key.clone(), Value::Null)).collect();
        let varies = |key: &String| all.iter().any(|config| config.get(key) != all[0].get(key));
        keys.into_iter().map(|entry| entry.0).filter(varies).collect()
    }

    /// A header and a row for each of these trials: its number, metrics and varied parameters.
    pub(crate) fn table(&self, trials: &[Trial]) -> (Vec<String>, Vec<Vec<String>>) {
        let (keys, main) = (self.varied(), self.options.main_metric());
        let mut others: Vec<&str> = Vec::new();
        for name in self.options.metrics().filter(|&name| name != main) {
            others.extend((!others.contains(&name)).then_some(name));
        }
        let has_repeats = self.repeats() > 0;
        let row = |trial: &Trial| {
            let config = self.leaves(trial.index);
            let metrics = others.iter().map(|&name| trial.metrics.get(name).copied());
            let figures =
                [trial.value].into_iter().chain(metrics).map(|it| it.map_or("-".into(), figure));
            let results = has_repeats.then(|| self.results_of(trial.index).to_string());
            let values = keys.iter().map(|key| cell(config.get(key)));
            [trial.index.to_string()]
                .into_iter()
                .chain(figures)
                .chain(results)
                .chain(values)
                .collect()
        };
        let names =
            ["configuration", self.metric_label()].into_iter().chain(others.iter().copied());
        let header = names.chain(has_repeats.then_some("trials")).map(String::from);
        (header.chain(keys.iter().cloned()).collect(), trials.iter().map(row).collect())
    }

    /// The parameters that best tell failures from successes, by the Gini impurity of their bins.
    pub(super) fn failures_by_parameter(&self) -> Vec<(String, Vec<Bin>)> {
        let outcome = |trial: &Trial| (self.leaves(trial.index), trial.value.is_none());
        let trials: Vec<_> = self.trials().iter().map(outcome).collect();
        if trials.iter().all(|trial| trial.1 == trials[0].1) {
            return Vec::new();
        }
        let binned = |name: String| {
            let bins = bins(trials.iter().map(|(config, failed)| (config.get(&name), *failed)));
            // With one success and one failure added to each, tiny bins do not look pure.
            let impurity = |bin: &Bin| {
                let share = (bin.failed + 1) as f64 / (bin.trials + 2) as f64;
                bin.trials as f64 * share * (1.0 - share)
            };
            (bins.iter().map(impurity).sum::<f64>(), name, bins)
        };
        let mut all: Vec<_> = self.varied().into_iter().map(binned).collect();
        all.retain(|(_, _, bins)| bins.len() <= 4 * MOST_VALUES);
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all.into_iter().take(SHOWN_PARAMETERS).map(|(_, name, bins)| (name, bins)).collect()
    }
}

/// From each trial's value, and whether it failed. Numbers come first, in rising order.
fn bins<'a>(trials: impl Iterator<Item = (Option<&'a Value>, bool)>) -> Vec<Bin> {
    let (mut numbers, mut others) = (Vec::new(), BTreeMap::<String, Vec<bool>>::new());
    for (value, failed) in trials {
        match value.and_then(Value::as_f64) {
            Some(number) => numbers.push((number, failed)),
            None => others.entry(value.map_or("absent".into(), as_typed)).or_default().push(failed),
        }
    }
    numbers.sort_by(|a, b| a.0.total_cmp(&b.0));
    let levels: Vec<_> = numbers.chunk_by(|a, b| a.0 == b.0).collect();
    let width = if levels.len() > MOST_VALUES { levels.len().div_ceil(BINS) } else { 1 };
    let range = |levels: &[&[(f64, bool)]]| {
        let mut ends = vec![figure(levels[0][0].0), figure(levels[levels.len() - 1][0].0)];
        ends.dedup();
        (ends.join(" to "), levels.concat().iter().map(|trial| trial.1).collect())
    };
    let bin = |(values, failed): (String, Vec<bool>)| Bin {
        values,
        trials: failed.len(),
        failed: failed.iter().filter(|&&failed| failed).count(),
    };
    levels.chunks(width).map(range).chain(others).map(bin).collect()
}
