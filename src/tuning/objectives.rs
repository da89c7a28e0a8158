//! What makes one result better than another: objectives, limits, and the Pareto front.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::reading;
use crate::Result;
use crate::base::error::{bail, ensure};

/// Which way a metric is better.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Goal {
    /// Higher, as with throughput.
    #[default]
    Max,
    /// Lower, as with latency.
    Min,
}

impl Goal {
    pub(super) fn sign(self) -> f64 {
        if self == Self::Max { 1.0 } else { -1.0 }
    }
}

/// A named metric to make as high or as low as it can be.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Objective {
    /// The name under which trials report it.
    pub metric: String,
    /// Which way it is better.
    pub goal: Goal,
}

/// A bound that a metric must keep for its configuration to count.
#[derive(Debug, Clone, PartialEq)]
pub struct Limit {
    pub(super) metric: String,
    /// The side of the bound that is allowed.
    pub(super) side: Goal,
    is_strict: bool,
    /// In `unit`.
    pub(super) bound: f64,
    /// The plain unit, such as `B` or `s`, if the bound was given in one.
    pub(super) unit: Option<String>,
    text: String,
}

impl Limit {
    /// Reads a limit such as `memory <= 80GB` or `accuracy > 0.9`. A size stands for bytes, and a
    /// time for seconds.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let parts =
            text.find(['<', '>']).map(|at| (text[..at].trim(), &text[at..=at], &text[at + 1..]));
        let Some((metric, sign, rest)) = parts.filter(|parts| !parts.0.is_empty()) else {
            bail!("the limit {text:?} is not like \"memory <= 80GB\" or \"accuracy >= 0.9\"");
        };
        let reading = match reading::read(rest.strip_prefix('=').unwrap_or(rest)) {
            Some(Ok((reading, ""))) => reading.in_plain_unit(),
            _ => bail!("the limit {text:?} does not end in a number, with or without a unit"),
        };
        ensure!(reading.value.is_finite(), "the limit {text:?} is not finite");
        Ok(Self {
            metric: metric.into(),
            side: if sign == "<" { Goal::Min } else { Goal::Max },
            is_strict: !rest.starts_with('='),
            bound: reading.value,
            unit: reading.unit,
            text: text.into(),
        })
    }

    pub(super) fn allows(&self, value: f64) -> bool {
        self.side.sign() * (value - self.bound) > 0.0 || (value == self.bound && !self.is_strict)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The positions of the rows that no other dominates, where higher is better in every column. They
/// come with the highest first column first, and of equal rows only the earliest.
pub(super) fn pareto_front(rows: &[Vec<f64>]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rows.len()).collect();
    order.sort_by(|&a, &b| rows[b].partial_cmp(&rows[a]).expect("metrics are finite"));
    let mut front: Vec<usize> = Vec::new();
    for row in order {
        // Only a row that sorts before this one can dominate it.
        if !front.iter().any(|&kept| rows[kept].iter().zip(&rows[row]).all(|(a, b)| a >= b)) {
            front.push(row);
        }
    }
    front
}
