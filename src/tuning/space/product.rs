//! An object in which each list stands for its choices, as in DeepSpeed's tuning spaces.

use serde_json::{Map, Value};

use super::domain::Domain;
use super::format::MARKER;
use super::parameters::Parameter;
use crate::Result;
use crate::base::error::{bail, ensure};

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

/// The names that other tuners give to the two ends of a range.
const BOUNDS: [[&str; 2]; 6] = [
    ["low", "high"],
    ["min", "max"],
    ["lower", "upper"],
    ["from", "to"],
    ["start", "stop"],
    ["min_value", "max_value"],
];
/// What may stand beside them. With any other key, they are taken for settings of the program.
const BESIDE_BOUNDS: &str = "type log step scale distribution q base default name when prior";
const DISTRIBUTIONS: &str = "uniform loguniform quniform qloguniform randint lograndint range \
    linspace logspace suggest_float suggest_int";

/// A parameter for each leaf, in the order of the text.
pub(super) fn parameters(mut template: Value) -> Result<Vec<Parameter>> {
    keep_list_settings(&mut template, &[]);
    let mut found = Vec::new();
    for (key, entry) in template.as_object().into_iter().flatten() {
        collect(entry, vec![key.clone()], &mut found)?;
    }
    Ok(found)
}

fn collect(node: &Value, path: Vec<String>, found: &mut Vec<Parameter>) -> Result<()> {
    let choices = match node {
        Value::Object(entries) if !entries.is_empty() => {
            let inner = |key: &String| [&path[..], std::slice::from_ref(key)].concat();
            return entries.iter().try_for_each(|(key, entry)| collect(entry, inner(key), found));
        }
        Value::Array(choices) => choices.clone(),
        constant => vec![constant.clone()],
    };
    let domain = Domain::choices(choices).map_err(|error| error.at(path.join(": ")))?;
    found.push(Parameter::new(path, domain));
    Ok(())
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

/// Refuses a range in another tuner's words, which would otherwise be handed to each trial as it is.
pub(super) fn refuse_ranges(node: &Value, name: &str) -> Result<()> {
    let bounds = match node {
        Value::Object(entries) => bounds_of(entries),
        Value::String(text) => bounds_in(text),
        _ => None,
    };
    if let Some([low, high]) = bounds.filter(|_| !name.is_empty()) {
        let name = name.strip_prefix("parameters.").unwrap_or(name);
        bail!(
            "{name} looks like a range, but in this form only a list has choices. Write \
             {{\"{MARKER}\": 2, \"parameters\": {{\"{name}\": {{\"type\": \"float\", \"low\": {low}, \
             \"high\": {high}}}}}}}, with \"int\" for whole numbers and \"log\": true for a log \
             scale. If it is one value, put it in a list of its own"
        );
    }
    for (key, entry) in node.as_object().into_iter().flatten() {
        refuse_ranges(entry, &if name.is_empty() { key.clone() } else { format!("{name}.{key}") })?;
    }
    Ok(())
}

fn bounds_of(entries: &Map<String, Value>) -> Option<[String; 2]> {
    let number = |key: &str| {
        let value = entries.get(key)?;
        let is_number = value.is_number() || value.as_str()?.parse::<f64>().is_ok();
        is_number.then(|| value.to_string().replace('"', ""))
    };
    let named = BOUNDS.iter().find_map(|ends| {
        let is_known = |key: &String| ends.contains(&&**key) || is_among(key, BESIDE_BOUNDS);
        entries.keys().all(is_known).then_some([number(ends[0])?, number(ends[1])?])
    });
    // NNI writes {"_type": "uniform", "_value": [0, 1]}, and Ax {"type": "range", "bounds": [0, 1]}.
    let names_one = |value: &Value| value.as_str().is_some_and(|it| is_among(it, DISTRIBUTIONS));
    let is_typed = ["type", "_type"].iter().filter_map(|key| entries.get(*key)).any(names_one);
    let listed = entries.iter().find_map(|(key, value)| {
        let holds_bounds = (is_typed && is_among(key, "_value bounds"))
            || (is_among(key, DISTRIBUTIONS)
                && entries.keys().all(|other| other == key || is_among(other, BESIDE_BOUNDS)));
        let [low, high, ..] = &value.as_array().filter(|it| it.len() <= 3)?[..] else {
            return None;
        };
        (holds_bounds && low.is_number()).then(|| [low.to_string(), high.to_string()])
    });
    named.or(listed)
}

/// As in `loguniform(1e-5, 0.1)` or `0..10`.
fn bounds_in(text: &str) -> Option<[String; 2]> {
    let (low, high) = match text.split_once('(') {
        Some((call, inside)) if is_among(call.rsplit('.').next()?, DISTRIBUTIONS) => {
            let mut arguments = inside.strip_suffix(')')?.split(',');
            (arguments.next()?, arguments.next()?)
        }
        _ => text.split_once("..")?,
    };
    let ends = [low.trim(), high.trim()];
    ends.iter().all(|end| end.parse::<f64>().is_ok()).then(|| ends.map(String::from))
}

fn is_among(word: &str, words: &str) -> bool {
    words
        .split_whitespace()
        .any(|known| word.replace('_', "").eq_ignore_ascii_case(&known.replace('_', "")))
}

pub(super) fn refuse_constant(parameters: &[Parameter]) -> Result<()> {
    ensure!(
        parameters.iter().any(|parameter| parameter.domain.varies()),
        "the space has one configuration, so there is nothing to tune. Write choices as a list, \
         as in {{\"batch\": [1, 2, 4]}}, or ranges under {{\"{MARKER}\": 2, \"parameters\": ...}}. \
         To run just this configuration, put it in a list"
    );
    Ok(())
}
