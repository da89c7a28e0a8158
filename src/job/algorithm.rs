//! The call graphs of the usual algorithms.

use super::{Batch, Call, Role};
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::placement::Kind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Algorithm {
    Ppo,
    Grpo,
    Dpo,
    Remax,
    /// The job lists its own calls.
    Custom,
}

impl Algorithm {
    pub(super) fn named(name: &str) -> Result<Self> {
        Ok(match &*name.to_lowercase() {
            "ppo" => Self::Ppo,
            "grpo" => Self::Grpo,
            "dpo" => Self::Dpo,
            "remax" => Self::Remax,
            "custom" => Self::Custom,
            _ => bail!(
                "algorithm: {name:?} is none of ppo, grpo, dpo and remax; for another, list its calls"
            ),
        })
    }

    /// The models that it can use, and for each whether it has the actor's shape unless stated.
    pub(super) fn roles(self) -> &'static [(&'static str, bool)] {
        match self {
            Self::Ppo => &[("actor", false), ("critic", true), ("ref", true), ("reward", false)],
            Self::Grpo | Self::Remax => &[("actor", false), ("ref", true), ("reward", false)],
            Self::Dpo => &[("actor", false), ("ref", true)],
            Self::Custom => &[],
        }
    }

    /// With a lag, generation may use weights that are so many steps old.
    pub(super) fn calls(self, roles: &[Role], batch: &Batch, lag: u32) -> Result<Vec<Call>> {
        let has = |name: &str| roles.iter().any(|role| role.name == name);
        ensure!(has("actor"), "models: there is no actor");
        ensure!(self != Self::Ppo || has("critic"), "models: ppo needs a critic");
        ensure!(self != Self::Dpo || lag == 0, "lag: dpo generates nothing, so it has no lag");

        let mut calls: Vec<Call> = Vec::new();
        let mut add = |name: &str, role: &str, kind, sequences, after: &[(&str, u32)]| {
            let Some(role) = roles.iter().position(|known| known.name == role) else { return };
            let mut after: Vec<_> =
                after.iter().map(|&(name, lag)| (name.to_string(), lag)).collect();
            if kind == Kind::Train {
                after.extend(
                    calls
                        .iter()
                        .filter(|call| call.kind != Kind::Train)
                        .map(|call| (call.name.clone(), 0)),
                );
            }
            // One engine runs one batch at a time.
            after.push((name.into(), 1));
            calls.push(Call {
                name: name.into(),
                role,
                kind,
                sequences,
                after,
                measured: Default::default(),
            });
        };

        let all = batch.sequences();
        let fresh_weights = [("actor_train", 1 + lag)];
        let responses = if self == Self::Dpo { &[][..] } else { &[("actor_gen", 0)] };
        if self != Self::Dpo {
            add("actor_gen", "actor", Kind::Generate, all, &fresh_weights);
        }
        if self == Self::Remax {
            add("greedy_gen", "actor", Kind::Generate, batch.prompts, &fresh_weights);
            add(
                "greedy_reward_inf",
                "reward",
                Kind::Inference,
                batch.prompts,
                &[("greedy_gen", 0)],
            );
        }
        add("reward_inf", "reward", Kind::Inference, all, responses);
        add("ref_inf", "ref", Kind::Inference, all, responses);
        add("critic_inf", "critic", Kind::Inference, all, &[("actor_gen", 0), ("critic_train", 1)]);
        add("actor_train", "actor", Kind::Train, all, &[]);
        add("critic_train", "critic", Kind::Train, all, &[]);
        Ok(calls)
    }
}
