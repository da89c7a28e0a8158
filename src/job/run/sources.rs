//! The three forms in which a run's settings come: a configuration, overrides, and a log.

use std::path::Path;

use serde_json::Value;

use super::log::{self, Logged};
use super::settings::{BRANCHES, Settings, Values};
use crate::Result;
use crate::base::error::{check_limit, ensure};
use crate::formats::{files, json, yaml};

/// Configurations that one builds on, all told.
const MAX_FILES: usize = 32;
const MAX_VALUE_BYTES: usize = 4096;

pub(super) fn read(text: &str, folder: Option<&Path>) -> Result<(Settings, Logged)> {
    let text = &text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    if let Some((printed, logged)) = log::read(text) {
        let commands =
            text.lines().filter(|line| line.contains(" -m verl.") || line.contains("run_grpo"));
        let mut values = overrides(&commands.collect::<Vec<_>>().join("\n"));
        values.extend(printed);
        return Ok((Settings::new(values)?, logged));
    }
    let is_configuration = text.trim_start().starts_with('{')
        || text.lines().any(|line| {
            let key = line.split_once(':').map(|(key, _)| key.trim_matches('"'));
            key.is_some_and(|key| {
                ["actor_rollout_ref", "policy", "grpo", "defaults", "actor", "actor_train"]
                    .contains(&key)
            })
        });
    let mut values = Values::new();
    if is_configuration {
        configuration(text, folder, &mut values, &mut 0)?;
    } else {
        values = overrides(text);
    }
    Ok((Settings::new(values)?, Logged::default()))
}

/// NeMo-RL's configurations name the files that they build on under `defaults`.
fn configuration(
    text: &str,
    folder: Option<&Path>,
    values: &mut Values,
    files_read: &mut usize,
) -> Result<()> {
    let document = yaml::document(text, Some(Path::new("the configuration")))?;
    let bases = match &document["defaults"] {
        Value::Array(bases) => bases.clone(),
        Value::Null => Vec::new(),
        base => vec![base.clone()],
    };
    for base in bases {
        let path = base.as_str().filter(|name| name.ends_with(".yaml") || name.ends_with(".yml"));
        let Some(path) = folder.zip(path).map(|(folder, path)| folder.join(path)) else {
            crate::base::error::bail!(
                "defaults: it builds on {base}, which cannot be read from here; give the resolved configuration"
            );
        };
        *files_read += 1;
        check_limit("files under defaults", *files_read, MAX_FILES)?;
        files::load(&path, |text| configuration(text, path.parent(), values, files_read))?;
    }
    ensure!(document.is_object(), "a configuration is a map of settings");
    flatten("", &document, values);
    Ok(())
}

fn flatten(key: &str, value: &Value, values: &mut Values) {
    match value {
        Value::Object(inner) => {
            for (name, value) in inner {
                flatten(
                    &if key.is_empty() { name.clone() } else { format!("{key}.{name}") },
                    value,
                    values,
                );
            }
        }
        _ => drop(values.insert(key.into(), json::as_typed(value))),
    }
}

/// The `key=value` words of a command line or a script. A script's variables are filled in where it
/// gives them one plain value, or one default.
fn overrides(text: &str) -> Values {
    let is_branch =
        |line: &str| ["if ", "case "].iter().any(|word| line.trim_start().starts_with(word));
    let has_branches = text.lines().any(is_branch);
    let mut values = Values::new();
    for line in text.lines() {
        let line = line.trim_end().trim_end_matches('\\');
        // An arithmetic expansion may have spaces in it, and must not be cut there.
        let words = shlex::split(line)
            .filter(|_| !line.contains("$(("))
            .unwrap_or_else(|| vec![line.trim().into()]);
        for (key, value) in
            words.iter().filter_map(|word| word.trim_start_matches('+').split_once('='))
        {
            if key.is_empty()
                || !key.chars().all(|it| it.is_ascii_alphanumeric() || "._".contains(it))
            {
                continue;
            }
            let mut value = expand(value.trim_matches(['\'', '"']), &values);
            if has_branches && values.get(key).is_some_and(|held| *held != value) {
                value = BRANCHES.into();
            }
            values.insert(key.into(), value);
        }
    }
    values
}

/// Fills in `$name`, `${name}` and `${name:-default}`, and leaves whatever else there is.
fn expand(value: &str, variables: &Values) -> String {
    let mut value = value.to_string();
    let mut before = value.len();
    while let Some(start) = value[..before].rfind('$').filter(|_| value.len() < MAX_VALUE_BYTES) {
        let rest = &value[start + 1..];
        let is_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let (inner, length) = match rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
            Some((inner, _)) => (inner, inner.len() + 2),
            None => rest.split(|it| !is_name(it)).next().map_or(("", 0), |name| (name, name.len())),
        };
        let (name, default) =
            inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
        let known = variables
            .get(name)
            .map(String::as_str)
            .filter(|held| !held.is_empty() || default.is_none());
        if let Some(known) = known.or(default).map(String::from) {
            value.replace_range(start..start + 1 + length, &known);
        }
        before = start;
    }
    // Scripts write lengths as products, such as $((1024 * 8)).
    let product =
        value.strip_prefix("$((").and_then(|it| it.strip_suffix("))")).and_then(|terms| {
            let number = |term: &str| {
                variables.get(term.trim()).map_or(term, String::as_str).trim().parse::<u64>().ok()
            };
            let multiplied =
                |term: &str| term.split('*').try_fold(1u64, |all, it| all.checked_mul(number(it)?));
            terms.split('+').try_fold(0u64, |sum, term| sum.checked_add(multiplied(term)?))
        });
    product.map_or(value, |number| number.to_string())
}
