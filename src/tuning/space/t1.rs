//! The T1 input format of Kernel Tuner and KTT. Its values and conditions are Python expressions.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Presets;
use super::format::distinct;
use super::parameters::{Parameter, Parameters};
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::formats::expression::{self, Value as Operand};
use crate::formats::json;
use crate::tuning::Goal;

/// The other sections say how to build and launch the kernel, which is the trial's business.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct File {
    configuration_space: Section,
    #[serde(default)]
    budget: Vec<Budget>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Section {
    tuning_parameters: Vec<Entry>,
    #[serde(default)]
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    name: String,
    values: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Condition {
    expression: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Budget {
    r#type: String,
    budget_value: f64,
}

pub(super) fn is_one(document: &Value) -> bool {
    document["ConfigurationSpace"].get("TuningParameters").is_some()
}

pub(super) fn read(document: &Value) -> Result<(Parameters, Presets)> {
    let File { configuration_space: section, budget } = json::from_value(document)?;
    ensure!(!section.tuning_parameters.is_empty(), "TuningParameters: there are none");
    let parameter = |(name, values): (String, Value)| {
        let domain = choices(values).and_then(distinct).map_err(|e| e.at("Values").at(&name))?;
        Ok(Parameter::new(vec![name], domain))
    };
    // As in Kernel Tuner, a name that comes again keeps its place and takes the later values.
    let mut entries = Map::new();
    let mut assumed = Vec::new();
    for Entry { name, values } in section.tuning_parameters {
        if entries.insert(name.clone(), values).is_some() {
            assumed.push(format!(
                "{name} is listed twice; as in Kernel Tuner, its later values count"
            ));
        }
    }
    let all = entries.into_iter().map(parameter).collect::<Result<_>>()?;
    let constraints: Vec<_> = section.conditions.into_iter().map(|it| it.expression).collect();
    // Kernel Tuner minimises the kernel's time.
    let mut presets = Presets { goal: Some(Goal::Min), assumed, ..Presets::default() };
    for Budget { r#type, budget_value: value } in budget {
        ensure!(value > 0.0, "Budget: BudgetValue is {value}; it must be above 0");
        match &*r#type {
            "ConfigurationCount" => presets.trials = Some(value.ceil() as usize),
            "ConfigurationFraction" => presets.share_of_space = Some(value),
            "TuningDuration" => presets.seconds = Some(value),
            other => bail!(
                "Budget: {other:?} is none of ConfigurationCount, ConfigurationFraction, TuningDuration"
            ),
        }
    }
    Ok((Parameters::new(all, &constraints)?, presets))
}

fn choices(values: Value) -> Result<Vec<Value>> {
    let values = match values {
        // A long list of numbers is JSON too, and may be longer than an expression.
        Value::String(text) => match text.parse() {
            Ok(plain) => plain,
            Err(_) => to_json(&expression::evaluate(&text, &|_| None)?)?,
        },
        values => values,
    };
    match values {
        Value::Array(choices) => Ok(choices),
        other => bail!("{other} is not a list"),
    }
}

fn to_json(value: &Operand) -> Result<Value> {
    Ok(match value {
        Operand::None => Value::Null,
        Operand::Bool(on) => (*on).into(),
        Operand::Text(text) => (**text).into(),
        Operand::List(items) => items.iter().map(to_json).collect::<Result<_>>()?,
        Operand::Float(number) if number.is_finite() => (*number).into(),
        other => match other.as_int().and_then(serde_json::Number::from_i128) {
            Some(whole) => whole.into(),
            None => bail!("{other} cannot be written in a configuration"),
        },
    })
}
