//! What each framework can run.

use std::str::FromStr;

use super::algorithm::Algorithm;
use super::space::Space;
use super::{Call, Job};
use crate::base::error::{bail, ensure};
use crate::estimate::Degrees;
use crate::placement::problem::Rule;
use crate::placement::search::bound::Partial;
use crate::placement::{Kind, Problem};
use crate::{Error, Result};

/// A framework to which the search is kept, and whose settings are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// AReaL.
    Areal,
    /// verl.
    Verl,
    /// ReaLHF.
    Realhf,
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match &*name.to_lowercase() {
            "areal" => Self::Areal,
            "verl" => Self::Verl,
            "realhf" => Self::Realhf,
            _ => bail!("the target {name:?} is none of areal, verl and realhf"),
        })
    }
}

impl Target {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Areal => "AReaL",
            Self::Verl => "verl",
            Self::Realhf => "ReaLHF",
        }
    }

    /// Refuses a job that the framework cannot run at all.
    pub(super) fn check(self, job: &Job) -> Result<()> {
        use Algorithm::{Dpo, Grpo, Ppo, Remax};
        let name = self.name();
        let (algorithms, listed): (&[Algorithm], _) = match self {
            Self::Areal => (&[Ppo, Grpo], "ppo and grpo"),
            Self::Verl => (&[Ppo, Grpo, Remax], "ppo, grpo and remax"),
            Self::Realhf => (&[Ppo, Grpo, Dpo], "ppo, grpo and dpo"),
        };
        ensure!(
            algorithms.contains(&job.algorithm),
            "settings for {name} are written for {listed} only"
        );
        let batch = &job.batch;
        ensure!(
            batch.prompts.is_multiple_of(batch.minibatches),
            "{name} needs batch.minibatches to divide batch.prompts"
        );
        for role in &job.roles {
            let stages = if self == Self::Realhf { &[1][..] } else { &[1, 3] };
            ensure!(
                role.zero_stage.is_none_or(|stage| stages.contains(&stage)),
                "models.{}.zero_stage: for {name} it must be among {stages:?}",
                role.name
            );
        }
        if self == Self::Realhf {
            ensure!(job.lag == 0, "ReaLHF is synchronous, so lag must be 0");
            let trained = job.calls.iter().filter(|call| call.kind == Kind::Train);
            if let Some(role) = trained.map(|call| &job.roles[call.role]).find(|role| role.offload)
            {
                bail!(
                    "models.{}.offload: ReaLHF offloads only models that it does not train",
                    role.name
                );
            }
            let missing = job
                .algorithm
                .roles()
                .iter()
                .find(|(name, _)| job.roles.iter().all(|role| role.name != *name));
            if let Some((role, _)) = missing {
                bail!("ReaLHF needs models.{role}");
            }
        }
        Ok(())
    }

    /// Whether a serving engine, and not a trainer's, runs the call.
    fn is_served(self, call: &Call) -> bool {
        self != Self::Realhf && (call.kind == Kind::Generate || call.name.ends_with("reward_inf"))
    }

    pub(super) fn has_fsdp(self, call: &Call) -> bool {
        self != Self::Realhf && !self.is_served(call)
    }

    pub(super) fn allows(self, job: &Job, index: usize, degrees: Degrees) -> bool {
        let call = &job.calls[index];
        let role = &job.roles[call.role];
        if self.is_served(call) {
            let splits = role.zero_stage == Some(3) && call.kind == Kind::Inference;
            return !splits && (self == Self::Areal || degrees.pp == 1);
        }
        let steps = if call.kind == Kind::Train { job.batch.minibatches } else { 1 };
        (call.sequences / steps).is_multiple_of(degrees.dp)
            && (self == Self::Realhf || role.model.layers.is_multiple_of(degrees.pp))
            && (role.zero_stage != Some(3) || degrees.tp * degrees.pp == 1)
    }

    /// AReaL and verl name no GPUs, so the actor may as well start at the first.
    pub(super) fn starts_at_first_gpu(self, call: &Call) -> bool {
        match self {
            Self::Areal => call.name == "actor_train",
            Self::Verl => !self.is_served(call),
            Self::Realhf => false,
        }
    }

    pub(super) fn rule(self, job: &Job, space: &Space) -> Option<Box<dyn Rule>> {
        let actor = job.call_named("actor_train").filter(|_| self != Self::Realhf)?;
        // Each call that shares another's engine, and so its GPUs and degrees.
        let shared = [
            ("critic_inf", "critic_train"),
            ("greedy_gen", "actor_gen"),
            ("greedy_reward_inf", "reward_inf"),
        ];
        let shared: Vec<_> =
            shared.iter().filter_map(|(a, b)| job.call_named(a).zip(job.call_named(b))).collect();
        let mut ties: Vec<_> = shared
            .iter()
            .flat_map(|&(a, b)| {
                [Tie::Together, Tie::SameDegrees, Tie::SameEngine].map(|tie| (tie, a, b))
            })
            .collect();

        let engines: Vec<usize> = (0..job.calls.len())
            .filter(|&at| at != actor && shared.iter().all(|&(a, _)| a != at))
            .collect();
        for (position, &engine) in engines.iter().enumerate() {
            let call = &job.calls[engine];
            let with_actor: &[Tie] = match (self, self.is_served(call), call.kind) {
                (Self::Verl, false, _) => &[Tie::Together, Tie::SameEngine],
                (Self::Verl, true, _) if job.lag > 0 => &[Tie::Apart],
                (Self::Verl, true, Kind::Generate) => &[Tie::Together],
                (Self::Areal, true, Kind::Generate) => {
                    &[Tie::TogetherOrApart, Tie::UnsplitIfTogether]
                }
                (Self::Areal, true, _) => &[Tie::Apart],
                _ => &[Tie::TogetherOrApart],
            };
            ties.extend(with_actor.iter().map(|&tie| (tie, engine, actor)));
            ties.extend(
                engines[..position]
                    .iter()
                    .map(|&other| (Tie::ApartUnlessWith(actor), engine, other)),
            );
        }
        let splits_weights = space
            .offers
            .iter()
            .map(|offers| offers.iter().map(|offer| offer.splits_weights()).collect());
        Some(Box::new(Ties { ties, splits_weights: splits_weights.collect() }))
    }
}

/// A condition on a first call and a second.
#[derive(Debug, Clone, Copy)]
enum Tie {
    Together,
    Apart,
    TogetherOrApart,
    /// They share no GPU, unless the first has the GPUs of this third call.
    ApartUnlessWith(usize),
    /// On the second's GPUs, the first has a replica on each GPU.
    UnsplitIfTogether,
    SameDegrees,
    /// Both run on FSDP, or neither.
    SameEngine,
}

#[derive(Debug)]
struct Ties {
    ties: Vec<(Tie, usize, usize)>,
    /// By call and layout.
    splits_weights: Vec<Vec<bool>>,
}

impl Rule for Ties {
    fn violations(&self, problem: &Problem, decided: &dyn Fn(usize) -> Partial) -> u32 {
        let mesh = |call| problem.spec.meshes.get(decided(call).choice.mesh as usize);
        let gpus = |call: usize| {
            let group = problem.candidates.calls[call].groups.get(decided(call).group as usize);
            group.map(|group| group.gpus).or_else(|| Some(mesh(call)?.gpus().into()))
        };
        let layout = |call: usize| {
            problem.spec.calls[call].layouts.get(decided(call).choice.layout as usize)
        };
        let splits =
            |call: usize| self.splits_weights[call].get(decided(call).choice.layout as usize);
        // Each is true only once it is certain.
        let differ = |a, b| differs(gpus(a), gpus(b)) || differs(mesh(a), mesh(b));
        let overlap = |a, b| match mesh(a).zip(mesh(b)) {
            Some((a, b)) => a.overlaps(b),
            None => gpus(a).unwrap_or(0) + gpus(b).unwrap_or(0) > problem.spec.cluster.gpus(),
        };
        let is_broken = |&&(tie, a, b): &&(Tie, usize, usize)| match tie {
            Tie::Together => differ(a, b),
            Tie::Apart => overlap(a, b),
            Tie::TogetherOrApart => differ(a, b) && overlap(a, b),
            Tie::ApartUnlessWith(third) => differ(a, third) && overlap(a, b),
            Tie::UnsplitIfTogether => {
                layout(a).is_some_and(|layout| layout.tp * layout.pp > 1) && overlap(a, b)
            }
            Tie::SameDegrees => differs(
                layout(a).map(|layout| layout.degrees()),
                layout(b).map(|layout| layout.degrees()),
            ),
            Tie::SameEngine => differs(splits(a), splits(b)),
        };
        self.ties.iter().filter(is_broken).count() as u32
    }
}

fn differs<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a != b)
}
