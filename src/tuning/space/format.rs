//! Our own form of a space: parameters with ranges or choices, conditions and constraints.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::domain::{Domain, Range};
use super::parameters::{Parameter, Parameters, Rule};
use crate::Result;
use crate::base::error::{bail, check_limit, ensure};
use crate::formats::json;
use crate::formats::spelling::{near_miss, one_of};

/// The key that tells this form from an object of lists. Its value is the version.
pub(super) const MARKER: &str = "plansmith_space";
const VERSION: u64 = 2;
const KEYS: [&str; 8] = ["type", "low", "high", "log", "step", "choices", "value", "when"];
const MAX_PATH: usize = 32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "plansmith_space")]
    _version: u64,
    parameters: Map<String, Value>,
    #[serde(default)]
    constraints: Vec<String>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(alias = "min")]
    low: Option<f64>,
    #[serde(alias = "max")]
    high: Option<f64>,
    log: Option<bool>,
    step: Option<f64>,
    #[serde(alias = "values")]
    choices: Option<Vec<Value>>,
    when: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Int,
    Float,
    Choice,
    Bool,
}

const TYPES: [(&str, Type); 8] = [
    ("int", Type::Int),
    ("integer", Type::Int),
    ("float", Type::Float),
    ("real", Type::Float),
    ("choice", Type::Choice),
    ("categorical", Type::Choice),
    ("bool", Type::Bool),
    ("boolean", Type::Bool),
];

pub(super) fn read(document: &Value) -> Result<Parameters> {
    let version = &document[MARKER];
    ensure!(*version == VERSION, "{MARKER}: it is {version}, and this release reads {VERSION}");
    let file: File = json::from_value(document)?;
    ensure!(!file.parameters.is_empty(), "parameters: there are none");
    let (mut all, mut conditions) = (Vec::new(), Vec::new());
    for (name, entry) in &file.parameters {
        let (domain, when) = parameter(entry).map_err(|error| error.at(name))?;
        let path: Vec<String> = name.split('.').map(String::from).collect();
        check_limit("parts of a name", path.len(), MAX_PATH).map_err(|error| error.at(name))?;
        all.push(Parameter::new(path, domain));
        conditions.push(when);
    }
    for (at, when) in conditions.iter().enumerate() {
        let Some(when) = when else { continue };
        let name = &all[at].name;
        let rule = Rule::parse(when, &all).map_err(|error| error.at("when").at(name))?;
        if let Some(&later) = rule.parameters.last().filter(|&&last| last >= at) {
            bail!("{name}: when: it reads {}, which must come before it", all[later].name);
        }
        all[at].when = Some(rule);
    }
    Parameters::new(all, &file.constraints)
}

/// Its values, and its condition.
fn parameter(given: &Value) -> Result<(Domain, Option<String>)> {
    let keys = match given {
        Value::Object(keys) => keys,
        Value::Array(choices) => return Ok((distinct(choices.clone())?, None)),
        constant => return Ok((Domain::choices(vec![constant.clone()])?, None)),
    };
    let is_known =
        |key: &&String| KEYS.contains(&&***key) || ["min", "max", "values"].contains(&&***key);
    if let Some(key) = keys.keys().find(|key| !is_known(key)) {
        match near_miss(key, KEYS) {
            Some(meant) => bail!("`{key}` is not a key of a parameter; is `{meant}` meant?"),
            None => bail!(
                "`{key}` is none of {}. A nested setting has a dot in its name, as in \"zero.stage\"",
                KEYS.join(", ")
            ),
        }
    }
    let Entry { kind, low, high, log, step, choices, when } = json::from_value(given)?;
    let kind =
        kind.map(|kind| one_of(&kind, &TYPES).map_err(|error| error.at("type"))).transpose()?;
    let is_range = low.or(high).or(step).is_some() || log.is_some();
    let domain = match (is_range, choices, keys.get("value"), kind) {
        (false, Some(choices), None, _) => distinct(choices)?,
        (false, None, Some(value), _) => Domain::choices(vec![value.clone()])?,
        (false, None, None, Some(Type::Bool)) => Domain::choices(vec![false.into(), true.into()])?,
        (true, None, None, None | Some(Type::Int | Type::Float)) => {
            let (Some(low), Some(high)) = (low, high) else { bail!("a range needs low and high") };
            let has_fraction = [low, high, step.unwrap_or(1.0)].iter().any(|it| it.fract() != 0.0);
            ensure!(
                kind.is_some() || has_fraction,
                "say whether it takes only whole numbers: \"type\": \"int\", or \"float\""
            );
            let (is_whole, is_log) = (kind == Some(Type::Int), log.unwrap_or(false));
            Domain::range(Range { low, high, step, is_whole, is_log })?
        }
        _ => bail!("give one of: low and high, choices, value, or \"type\": \"bool\""),
    };
    Ok((domain, when))
}

/// A trial is known by its configuration, so a choice that is given twice counts once.
pub(super) fn distinct(mut choices: Vec<Value>) -> Result<Domain> {
    let mut seen = std::collections::HashSet::new();
    choices.retain(|choice| seen.insert(choice.to_string()));
    Domain::choices(choices)
}
