//! The call graphs of the usual algorithms.

use super::{Call, Job, Target};
use crate::base::error::ensure;
use crate::formats::spelling;
use crate::placement::Kind;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Algorithm {
    Ppo,
    Grpo,
    Dapo,
    Gspo,
    Rloo,
    ReinforcePlusPlus,
    Dpo,
    Remax,
    /// The job lists its own calls.
    Custom,
}

const NAMES: [(&str, Algorithm); 10] = [
    ("ppo", Algorithm::Ppo),
    ("grpo", Algorithm::Grpo),
    ("dapo", Algorithm::Dapo),
    ("gspo", Algorithm::Gspo),
    ("rloo", Algorithm::Rloo),
    ("reinforce++", Algorithm::ReinforcePlusPlus),
    ("dpo", Algorithm::Dpo),
    ("remax", Algorithm::Remax),
    ("custom", Algorithm::Custom),
    ("reinforce_plus_plus", Algorithm::ReinforcePlusPlus),
];

impl Algorithm {
    pub(super) fn named(name: &str) -> Result<Self> {
        spelling::one_of(name, &NAMES).map_err(|error| {
            Error::invalid(format!("algorithm: {error}; for another, list its calls"))
        })
    }

    pub(super) fn name(self) -> &'static str {
        spelling::name_of(self, &NAMES)
    }

    /// Whether its advantages compare the samples of a prompt.
    pub(super) fn has_groups(self) -> bool {
        matches!(self, Self::Grpo | Self::Dapo | Self::Gspo | Self::Rloo)
    }

    /// The models that it can use, and for each whether it has the actor's shape unless stated.
    /// DAPO and GSPO have no KL term.
    pub(super) fn roles(self) -> &'static [(&'static str, bool)] {
        match self {
            Self::Ppo => &[("actor", false), ("critic", true), ("ref", true), ("reward", false)],
            Self::Dapo | Self::Gspo => &[("actor", false), ("ref", false), ("reward", false)],
            Self::Dpo => &[("actor", false), ("ref", true)],
            Self::Custom => &[],
            _ => &[("actor", false), ("ref", true), ("reward", false)],
        }
    }
}

impl Job {
    /// The same job as this framework runs it.
    pub(super) fn under(&self, framework: Option<Target>) -> Result<Self> {
        let mut job = Self { framework, ..self.clone() };
        if job.algorithm != Algorithm::Custom {
            job.calls = job.usual_calls()?;
        }
        Ok(job)
    }

    /// The algorithm that a list of calls spells out, if it has the usual names and no lag.
    pub(super) fn spelled_out(&self) -> Option<Self> {
        let algorithm = match self.call_named("critic_train") {
            Some(_) => Algorithm::Ppo,
            None => Algorithm::Grpo,
        };
        let usual = Self { algorithm, ..self.clone() }.under(None).ok()?;
        let is_usual = |call: &Call| {
            let twin = usual.call_named(&call.name).map(|at| &usual.calls[at]);
            twin.is_some_and(|it| {
                (it.role, it.kind, it.sequences) == (call.role, call.kind, call.sequences)
            })
        };
        let is_listed =
            |call: &Call| call.name == "actor_inf" || self.call_named(&call.name).is_some();
        (self.lag == 0 && self.calls.iter().all(is_usual) && usual.calls.iter().all(is_listed))
            .then_some(usual)
    }

    /// With a lag, a step's generation makes a later step's batch. So it runs beside the training of
    /// an earlier batch, and every step is alike, with no start-up to average out.
    fn usual_calls(&self) -> Result<Vec<Call>> {
        let role = |name: &str| self.roles.iter().position(|role| role.name == name);
        let (algorithm, batch) = (self.algorithm, &self.batch);
        ensure!(role("actor").is_some(), "models: there is no actor");
        ensure!(
            algorithm != Algorithm::Ppo || role("critic").is_some(),
            "models: ppo needs a critic"
        );
        ensure!(
            algorithm != Algorithm::Dpo || self.lag == 0,
            "lag: dpo generates nothing, so it has no lag"
        );

        let (all, generates) = (batch.sequences(), algorithm != Algorithm::Dpo);
        let is_greedy = algorithm == Algorithm::Remax;
        let takes_old_log_probs = generates && self.framework != Some(Target::Realhf);
        let listed = [
            ("actor_gen", "actor", Kind::Generate, batch.generated_sequences(), generates),
            ("greedy_gen", "actor", Kind::Generate, batch.prompts, is_greedy),
            ("greedy_reward_inf", "reward", Kind::Inference, batch.prompts, is_greedy),
            ("reward_inf", "reward", Kind::Inference, batch.generated_sequences(), true),
            ("ref_inf", "ref", Kind::Inference, all, true),
            ("critic_inf", "critic", Kind::Inference, all, true),
            ("actor_inf", "actor", Kind::Inference, all, takes_old_log_probs),
            ("actor_train", "actor", Kind::Train, all, true),
            ("critic_train", "critic", Kind::Train, all, true),
        ];
        let call = |&(name, model, kind, sequences, runs): &(&str, &str, Kind, u32, bool)| {
            let role = role(model).filter(|_| runs)?;
            Some(Call { name: name.into(), role, kind, sequences, after: Vec::new(), leader: None })
        };
        let mut calls: Vec<Call> = listed.iter().filter_map(call).collect();
        for index in 0..calls.len() {
            calls[index].after = self.waits_of(&calls, index);
            let leader = self.engine_of(&calls[index]);
            calls[index].leader = calls.iter().position(|call| Some(&*call.name) == leader);
        }
        Ok(calls)
    }

    fn waits_of(&self, calls: &[Call], index: usize) -> Vec<(String, u32)> {
        let (call, stale) = (&calls[index], u32::from(self.lag > 0));
        let named = |keep: &dyn Fn(&Call) -> bool, lag: u32| {
            calls
                .iter()
                .filter(|other| keep(other))
                .map(|other| (other.name.clone(), lag))
                .collect::<Vec<_>>()
        };
        let is_greedy = |call: &Call| call.name.starts_with("greedy");
        let mut after = match call.kind {
            Kind::Generate => Vec::new(),
            Kind::Inference => named(
                &|other| other.kind == Kind::Generate && is_greedy(other) == is_greedy(call),
                stale,
            ),
            Kind::Train => {
                let passes = named(&|other| other.kind == Kind::Inference, 0);
                [passes, named(&|other| other.kind == Kind::Generate, stale)].concat()
            }
        };
        // One engine runs one batch at a time, with the weights of the step before.
        after.extend(named(&|other| other.name == call.name, 1));
        if self.framework.is_some_and(Target::is_sequential) {
            after.extend(named(&|other| other.kind == Kind::Train, 1));
            let earlier = calls[..index].iter().rfind(|other| other.kind != Kind::Generate);
            after.extend(earlier.map(|other| (other.name.clone(), 0)));
        } else {
            let sets_the_pace = |other: &Call| {
                other.role == call.role || (stale > 0 && other.name == "actor_train")
            };
            after.extend(named(&|other| other.kind == Kind::Train && sets_the_pace(other), 1));
        }
        after.sort();
        after.dedup();
        after
    }

    /// The call in whose engine this one runs.
    fn engine_of(&self, call: &Call) -> Option<&'static str> {
        let shares_pool = self.framework.is_some_and(Target::has_one_pool);
        match &*call.name {
            _ if self.framework == Some(Target::Realhf) => None,
            "greedy_gen" => Some("actor_gen"),
            "greedy_reward_inf" => Some("reward_inf"),
            "actor_inf" => Some("actor_train"),
            "ref_inf"
                if self.roles[call.role].adapter_of.is_some()
                    && self.framework != Some(Target::Areal) =>
            {
                Some("actor_train")
            }
            "ref_inf" | "critic_inf" | "critic_train" if shares_pool => Some("actor_train"),
            "critic_inf" => Some("critic_train"),
            _ => None,
        }
    }
}
