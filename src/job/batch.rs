//! A step's batch: its sizes, and the lengths of its responses.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::algorithm::Algorithm;
use crate::base::error::{bail, check_count, check_limit, ensure};
use crate::formats::table::Table;
use crate::formats::{files, json, quantity};
use crate::llm::Lengths;
use crate::{Error, Result};

pub(super) const MAX_COUNT: u32 = 1 << 24;
/// Where a job gives no cap, it is at most so many times the mean.
const RESPONSE_CAP_OVER_MEAN: u32 = 4;
const PROMPT_CAP_OVER_MEAN: u32 = 2;
const LENGTH_COLUMNS: [&str; 6] = [
    "response_tokens",
    "response_length",
    "output_tokens",
    "completion_tokens",
    "length",
    "tokens",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BatchKeys {
    prompts: u32,
    generated_prompts: Option<u32>,
    samples_per_prompt: Option<u32>,
    prompt_tokens: u32,
    response_tokens: Option<u32>,
    #[serde(alias = "max_prompt_length")]
    max_prompt_tokens: Option<u32>,
    #[serde(alias = "max_response_length")]
    max_response_tokens: Option<u32>,
    response_quantiles: Option<Map<String, Value>>,
    response_lengths: Option<Value>,
    minibatches: Option<u32>,
    epochs: Option<u32>,
    turns: Option<u32>,
    wait_per_turn_s: Option<f64>,
}

#[derive(Debug, Clone)]
pub(super) struct Batch {
    pub(super) prompts: u32,
    /// More than `prompts` where dynamic sampling discards some groups.
    pub(super) generated_prompts: u32,
    pub(super) samples_per_prompt: u32,
    pub(super) prompt_tokens: u32,
    pub(super) max_prompt_tokens: u32,
    pub(super) responses: Lengths,
    /// Whether only the mean and the cap of those were given.
    pub(super) has_usual_tail: bool,
    pub(super) minibatches: u32,
    pub(super) epochs: u32,
    /// What each response spends waiting for tools or rewards, over all its turns.
    pub(super) wait_s: f64,
}

fn checked(key: &str, value: u32) -> Result<u32> {
    check_count(format_args!("batch.{key}"), value, MAX_COUNT)
}

/// What reading a batch needs of the rest of its job.
pub(super) struct Context<'a> {
    pub(super) algorithm: Algorithm,
    /// The longest sequence that the models take, if they say.
    pub(super) longest: Option<u32>,
    pub(super) spread: f64,
    pub(super) folder: &'a Path,
}

impl Batch {
    pub(super) fn read(
        keys: &BatchKeys,
        context: &Context,
        assumed: &mut Vec<String>,
    ) -> Result<Self> {
        let algorithm = context.algorithm;
        let samples = match keys.samples_per_prompt {
            Some(samples) => samples,
            None if algorithm.has_groups() => {
                bail!("batch.samples_per_prompt: {} needs the size of its groups", algorithm.name())
            }
            None => 1 + u32::from(algorithm == Algorithm::Dpo),
        };
        let (prompts, samples) =
            (checked("prompts", keys.prompts)?, checked("samples_per_prompt", samples)?);
        let generated_prompts =
            checked("generated_prompts", keys.generated_prompts.unwrap_or(prompts))?;
        ensure!(generated_prompts >= prompts, "batch.generated_prompts is less than batch.prompts");
        if algorithm == Algorithm::Dapo && keys.generated_prompts.is_none() {
            assumed.push(format!(
                "batch.generated_prompts is {prompts}: dynamic sampling discards none"
            ));
        }
        check_limit(
            "sequences in a batch",
            u64::from(generated_prompts) * u64::from(samples),
            MAX_COUNT.into(),
        )?;
        let minibatches = checked("minibatches", keys.minibatches.unwrap_or(1))?;
        ensure!(
            minibatches <= prompts * samples,
            "batch.minibatches is more than the batch's sequences"
        );

        let prompt_tokens = checked("prompt_tokens", keys.prompt_tokens)?;
        let responses = responses(keys, context, assumed)?;
        let max_prompt_tokens = keys.max_prompt_tokens.unwrap_or_else(|| {
            let room = context.longest.map(|longest| longest.saturating_sub(responses.cap as u32));
            let cap =
                room.unwrap_or(u32::MAX).clamp(prompt_tokens, PROMPT_CAP_OVER_MEAN * prompt_tokens);
            assumed.push(format!("batch.max_prompt_tokens is {cap}"));
            cap
        });
        ensure!(
            max_prompt_tokens >= prompt_tokens,
            "batch.max_prompt_tokens is less than the mean, batch.prompt_tokens"
        );
        let wait_s = keys.wait_per_turn_s.unwrap_or(0.0);
        ensure!(
            (0.0..=1e6).contains(&wait_s),
            "batch.wait_per_turn_s is {wait_s}; it must lie between 0 and 1,000,000"
        );
        ensure!(
            keys.turns.is_none_or(|turns| turns == 1) || keys.wait_per_turn_s.is_some(),
            "batch.turns counts only with batch.wait_per_turn_s, which may be 0"
        );
        Ok(Self {
            prompts,
            generated_prompts,
            samples_per_prompt: samples,
            prompt_tokens,
            max_prompt_tokens: checked("max_prompt_tokens", max_prompt_tokens)?,
            responses,
            has_usual_tail: keys.response_quantiles.is_none() && keys.response_lengths.is_none(),
            minibatches,
            epochs: checked("epochs", keys.epochs.unwrap_or(1))?,
            wait_s: wait_s * f64::from(checked("turns", keys.turns.unwrap_or(1))?),
        })
    }

    pub(super) fn sequences(&self) -> u32 {
        self.prompts * self.samples_per_prompt
    }

    pub(super) fn generated_sequences(&self) -> u32 {
        self.generated_prompts * self.samples_per_prompt
    }

    pub(super) fn max_response_tokens(&self) -> u32 {
        self.responses.cap as u32
    }

    /// Of a prompt and its response together.
    pub(super) fn mean_tokens(&self) -> f64 {
        f64::from(self.prompt_tokens) + self.responses.mean
    }

    pub(super) fn max_tokens(&self) -> u32 {
        self.max_prompt_tokens + self.max_response_tokens()
    }
}

/// Published runs set a power of two, from 4,096 up, that is not far above a long mean.
fn usual_cap(mean: u32) -> u32 {
    (RESPONSE_CAP_OVER_MEAN * mean).min((mean + mean * 2 / 5).max(4096).next_power_of_two())
}

fn responses(keys: &BatchKeys, context: &Context, assumed: &mut Vec<String>) -> Result<Lengths> {
    let mean = keys.response_tokens.map(|mean| checked("response_tokens", mean)).transpose()?;
    let stated_cap =
        keys.max_response_tokens.map(|cap| checked("max_response_tokens", cap)).transpose()?;
    let mut cap_or = |usual: f64| {
        stated_cap.map(f64::from).unwrap_or_else(|| {
            assumed.push(format!("batch.max_response_tokens is {usual}"));
            usual
        })
    };
    let lengths = match (&keys.response_quantiles, &keys.response_lengths, mean) {
        (Some(_), Some(_), _) => {
            bail!("batch: give response_quantiles or response_lengths, not both")
        }
        (Some(quantiles), None, _) => {
            let in_key = |error: Error| error.at("batch.response_quantiles");
            let pairs = quantile_pairs(quantiles).map_err(in_key)?;
            let longest = pairs.iter().map(|pair| pair.1).fold(1.0, f64::max);
            // The highest quantile is the cap only if it is the maximum.
            let has_maximum = pairs.last().is_some_and(|pair| pair.0 == 1.0);
            let cap = cap_or(if has_maximum {
                longest
            } else {
                f64::from(RESPONSE_CAP_OVER_MEAN) * longest
            });
            Lengths::from_quantiles(&pairs, cap, context.spread).map_err(in_key)?
        }
        (None, Some(source), _) => {
            let samples = samples(source, context.folder)
                .map_err(|error| error.at("batch.response_lengths"))?;
            let cap = cap_or(samples.iter().copied().fold(1.0, f64::max));
            Lengths::from_samples(samples, cap)
        }
        (None, None, Some(mean)) => {
            let room = context.longest.map(|longest| longest.saturating_sub(keys.prompt_tokens));
            let cap = cap_or(room.unwrap_or(u32::MAX).clamp(mean, usual_cap(mean)).into());
            ensure!(
                cap >= mean.into(),
                "batch.max_response_tokens is less than the mean, batch.response_tokens"
            );
            Lengths::long_tailed(mean.into(), cap, context.spread)
        }
        (None, None, None) => {
            bail!(
                "batch: missing field `response_tokens`; or give response_quantiles or response_lengths"
            )
        }
    };
    if let Some(mean) = mean.filter(|&mean| (lengths.mean / f64::from(mean) - 1.0).abs() > 0.1) {
        bail!(
            "batch.response_tokens is {mean}, but the lengths that are given have a mean of {:.0}; leave it out",
            lengths.mean
        );
    }
    Ok(lengths)
}

/// Keys such as `0.9`, `p90`, `90%`, `median` and `max`, as shares with their lengths.
fn quantile_pairs(quantiles: &Map<String, Value>) -> Result<Vec<(f64, f64)>> {
    let pair = |(key, length): (&String, &Value)| {
        let lower = key.to_lowercase();
        let share = match (&*lower, lower.strip_prefix('p').or(lower.strip_suffix('%'))) {
            ("min", _) => 0.0,
            ("median", _) => 0.5,
            ("max", _) => 1.0,
            (_, Some(percent)) => quantity::number(percent)? / 100.0,
            (share, None) => quantity::number(share)?,
        };
        ensure!((0.0..=1.0).contains(&share), "{key} is no quantile; write it as p90 or 0.9");
        Ok((share, length_of(length).map_err(|error| error.at(key))?))
    };
    let mut pairs = quantiles.iter().map(pair).collect::<Result<Vec<_>>>()?;
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(pairs)
}

fn length_of(value: &Value) -> Result<f64> {
    length_in(&json::as_typed(value))
}

/// An empty response still takes a step.
fn length_in(text: &str) -> Result<f64> {
    let length = quantity::tokens::<u32>(text)?;
    check_limit("tokens", length, MAX_COUNT).map(|()| length.max(1).into())
}

/// A list in place, or a file: a JSON list, a table with a column of lengths, or one on each line.
fn samples(source: &Value, folder: &Path) -> Result<Vec<f64>> {
    let in_file = |text: &str| {
        if text.trim_start().starts_with('[') {
            return json::parse::<Vec<Value>>(text)?.iter().map(length_of).collect();
        }
        let first = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        if length_in(first).is_ok() {
            let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
            let at_line = |(line, number): (&str, u64)| {
                length_in(line).map_err(|it| it.at(format_args!("line {number}")))
            };
            return lines.map(at_line).collect();
        }
        let table = Table::parse(text, &LENGTH_COLUMNS)?;
        let column = LENGTH_COLUMNS.iter().find_map(|name| table.column(name));
        table.rows.iter().filter_map(|row| table.read(row, column, length_in).transpose()).collect()
    };
    let samples: Vec<f64> = match source {
        Value::Array(lengths) => lengths.iter().map(length_of).collect::<Result<_>>()?,
        Value::String(path) => files::load(&folder.join(path), in_file)?,
        _ => bail!("give a list of lengths, or the path of a file of them"),
    };
    ensure!(!samples.is_empty(), "there is no length");
    Ok(samples)
}
