//! The user's own times, and how they correct the estimates.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Job;
use super::algorithm::Algorithm;
use super::current::Current;
use super::file::MAX_LAG;
use super::offers::Enumerator;
use crate::Result;
use crate::base::error::{bail, check_count, check_limit, ensure};
use crate::base::monitor::Monitor;
use crate::llm::{Cluster, Parallelism};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MeasuredKeys {
    call: Option<String>,
    dp: Option<u32>,
    tp: Option<u32>,
    pp: Option<u32>,
    cp: Option<u32>,
    ep: Option<u32>,
    time_s: Option<f64>,
    step_time_s: Option<f64>,
    current: Option<Map<String, Value>>,
    nodes: Option<u32>,
    lag: Option<u32>,
}

/// A whole step. Without an allocation of its own, it is a step of the one in use.
#[derive(Debug, Clone)]
struct MeasuredStep {
    time_s: f64,
    current: Option<Current>,
    nodes: u32,
    lag: u32,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Measured {
    /// By call and degrees. Each replaces its estimate.
    pub(super) at_degrees: BTreeMap<(String, Parallelism), f64>,
    /// By call, in the allocation in use.
    in_current: BTreeMap<String, f64>,
    steps: Vec<MeasuredStep>,
    pub(super) correction: Correction,
}

/// What the measurements say of the estimates.
#[derive(Debug, Clone, Default)]
pub(super) struct Correction {
    /// The logarithm of measured over estimated: by call, and for all that was not measured.
    by_call: BTreeMap<String, f64>,
    overall: f64,
    /// The part of a step that its measured calls do not account for.
    pub(super) unexplained_s: f64,
}

impl Correction {
    pub(super) fn overall(&self) -> f64 {
        libm::exp(self.overall)
    }
}

fn seconds(key: &str, value: f64) -> Result<f64> {
    ensure!(
        (1e-3..=1e6).contains(&value),
        "{key} is {value}; it must lie between 0.001 and 1,000,000"
    );
    Ok(value)
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

impl Job {
    pub(super) fn add_measured(&mut self, keys: &MeasuredKeys) -> Result<()> {
        let degrees = [keys.dp, keys.tp, keys.pp, keys.cp, keys.ep];
        let has_degrees = degrees.iter().any(Option::is_some);
        let is_run = keys.current.is_some() || keys.nodes.is_some() || keys.lag.is_some();
        match (&keys.call, keys.time_s, keys.step_time_s) {
            (Some(name), Some(time_s), None) if !is_run => {
                let (call, time_s) = (self.require_call(name)?, seconds("time_s", time_s)?);
                let earlier = if has_degrees {
                    let [dp, tp, pp, cp, ep] = degrees.map(|degree| degree.unwrap_or(1));
                    let at = Parallelism { dp, tp, pp, cp, ep };
                    at.check(&self.role_of(call).model)?;
                    self.measured.at_degrees.insert((name.clone(), at), time_s)
                } else {
                    ensure!(self.current.is_some(), "give its dp, tp and pp, or the job's current");
                    self.measured.in_current.insert(name.clone(), time_s)
                };
                ensure!(earlier.is_none(), "{name} has two times for one layout");
            }
            (None, None, Some(time_s)) if !has_degrees => {
                ensure!(
                    keys.lag.is_none() || self.algorithm != Algorithm::Custom,
                    "lag: a list of calls has its own"
                );
                let nodes = check_count(
                    "nodes",
                    keys.nodes.unwrap_or(self.cluster.nodes),
                    Cluster::MAX_NODES,
                )?;
                let (time_s, lag) = (seconds("step_time_s", time_s)?, keys.lag.unwrap_or(self.lag));
                check_limit("steps of lag", lag, MAX_LAG)?;
                let mut step = MeasuredStep { time_s, current: None, nodes, lag };
                step.current = match &keys.current {
                    Some(entries) => Some(
                        self.as_run(&step)?.read_current(entries).map_err(|it| it.at("current"))?,
                    ),
                    None if self.current.is_some() && keys.nodes.is_none() => self.current.clone(),
                    None => bail!("give the allocation that took this time, as current"),
                };
                self.measured.steps.push(step);
            }
            _ => bail!(
                "give either call and time_s, with any degrees, or step_time_s, with any current, nodes and lag"
            ),
        }
        Ok(())
    }

    fn as_run(&self, step: &MeasuredStep) -> Result<Self> {
        let cluster = Cluster { nodes: step.nodes, ..self.cluster };
        Self { cluster, lag: step.lag, current: step.current.clone(), ..self.clone() }
            .under(self.framework)
    }

    /// What a call's estimates are multiplied by. An unmeasured pass is as far off as its trainer.
    pub(super) fn correction(&self, call: usize) -> f64 {
        let correction = &self.measured.correction;
        let of = |call: usize| correction.by_call.get(&self.calls[call].name).copied();
        libm::exp(
            of(call).or_else(|| of(self.calls[call].leader?)).unwrap_or(0.0) + correction.overall,
        )
    }

    /// The same job, with estimates that agree with its measurements.
    pub(super) fn corrected(&self, monitor: &Monitor) -> Result<Self> {
        let (mut job, measured) = (self.clone(), &self.measured);
        let plain = Self { measured: Measured::default(), ..self.clone() };
        let mut ratios: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        for ((name, at), time_s) in &measured.at_degrees {
            let Some(call) = self.call_named(name) else { continue };
            let estimate = Enumerator::new(&plain, None)?.usual_time_s(call, *at);
            ratios.entry(name).or_default().push(libm::log(time_s / estimate));
        }
        if !measured.in_current.is_empty() {
            for call in
                plain.score_current(monitor)?.iter().flat_map(|allocation| &allocation.calls)
            {
                if let Some((name, time_s)) = measured.in_current.get_key_value(&call.call) {
                    ratios.entry(name).or_default().push(libm::log(time_s / call.time_s));
                }
            }
        }
        job.measured.correction.by_call =
            ratios.iter().map(|(&name, logs)| (name.into(), mean(logs))).collect();

        let mut pairs = Vec::new();
        for step in &measured.steps {
            let scored = job.as_run(step)?.score_current(monitor)?;
            pairs.extend(scored.map(|allocation| (step.time_s, allocation.step_time_s)));
        }
        let over = |gap: fn(f64, f64) -> f64| {
            mean(&pairs.iter().map(|&(a, b)| gap(a, b)).collect::<Vec<_>>())
        };
        if ratios.is_empty() {
            job.measured.correction.overall =
                over(|measured, estimated| libm::log(measured / estimated));
        } else {
            job.measured.correction.unexplained_s =
                over(|measured, estimated| measured - estimated);
        }
        Ok(job)
    }
}
