//! How each RL framework runs a step: which calls share GPUs, and what it adds to their time.

use std::str::FromStr;

use super::{Call, Job};
use crate::formats::spelling;
use crate::llm::Driver;
use crate::llm::cost::Drain;
use crate::placement::problem::Rule;
use crate::placement::search::bound::Partial;
use crate::placement::{Kind, Problem};
use crate::{Error, Result};

/// An RL framework. As a search's target, it also gets its settings written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// AReaL.
    Areal,
    /// verl.
    Verl,
    /// ReaLHF.
    Realhf,
    /// NeMo-RL.
    NemoRl,
}

const NAMES: [(&str, Target); 4] = [
    ("areal", Target::Areal),
    ("verl", Target::Verl),
    ("realhf", Target::Realhf),
    ("nemo-rl", Target::NemoRl),
];

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        spelling::one_of(name, &NAMES)
    }
}

impl Target {
    /// As a job's file names it.
    pub(super) fn key(self) -> &'static str {
        spelling::name_of(self, &NAMES)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Areal => "AReaL",
            Self::Verl => "verl",
            Self::Realhf => "ReaLHF",
            Self::NemoRl => "NeMo-RL",
        }
    }

    /// Whether its controller waits for each of the trainer's calls before it starts the next.
    pub(super) fn is_sequential(self) -> bool {
        self != Self::Realhf
    }

    /// Whether actor, reference and critic share processes, and so GPUs and degrees.
    pub(super) fn has_one_pool(self) -> bool {
        matches!(self, Self::Verl | Self::NemoRl)
    }

    /// Whether a serving engine, and not a trainer's, runs the call.
    pub(super) fn serves(self, call: &Call) -> bool {
        self != Self::Realhf && (call.kind == Kind::Generate || call.name.ends_with("reward_inf"))
    }
}

impl Job {
    pub(super) fn drain(&self) -> Drain {
        // NeMo-RL's collector hands over whole steps, and ReaLHF has no continuous batching.
        let is_usual = self.framework != Some(Target::NemoRl)
            && self.algorithm != super::algorithm::Algorithm::Custom;
        match self.framework {
            Some(Target::Realhf) => Drain::Static,
            _ if self.lag > 0 && self.partial_rollouts.unwrap_or(is_usual) => Drain::Partial,
            _ => Drain::Continuous,
        }
    }

    /// What the framework adds. Where that was not measured, it is the least that was.
    pub(super) fn driver(&self) -> Driver {
        let (verl, nemo_rl) = (self.constants.rl.verl, self.constants.rl.nemo_rl);
        match self.framework {
            Some(Target::Verl) => verl,
            Some(Target::NemoRl) => nemo_rl,
            _ => Driver {
                step_s: verl.step_s.min(nemo_rl.step_s),
                slowdown: verl.slowdown.min(nemo_rl.slowdown),
            },
        }
    }

    /// Whether the framework settles the offload of a call's model: NeMo-RL swaps the reference in
    /// from the host, and moves the policy out for a generator on the same GPUs.
    pub(super) fn usual_offload(&self, call: usize) -> Option<bool> {
        let is_trained = self.trainer_of(call).is_some();
        match self.framework? {
            Target::NemoRl => Some(!is_trained || self.lag == 0),
            Target::Realhf if is_trained => Some(false),
            _ => None,
        }
    }

    /// The frameworks but ReaLHF name no GPUs, so the actor may as well start at the first.
    pub(super) fn starts_at_first_gpu(&self, call: usize) -> bool {
        self.framework.is_some_and(Target::is_sequential)
            && self.calls[self.leader_of(call)].name == "actor_train"
    }

    /// The framework's conditions on which calls share GPUs.
    pub(super) fn rule(&self) -> Option<Box<dyn Rule>> {
        let framework = self.framework.filter(|it| it.is_sequential())?;
        let actor = self.call_named("actor_train")?;
        let is_engine = |&call: &usize| call != actor && self.calls[call].leader.is_none();
        let engines: Vec<usize> = (0..self.calls.len()).filter(is_engine).collect();
        let mut ties = Vec::new();
        for (position, &engine) in engines.iter().enumerate() {
            let call = &self.calls[engine];
            let with_actor: &[Tie] = match (framework, framework.serves(call), call.kind) {
                (Target::Areal, true, Kind::Generate) if self.lag == 0 => {
                    &[Tie::TogetherOrApart, Tie::UnsplitIfTogether]
                }
                (_, true, _) if self.lag > 0 => &[Tie::Apart],
                (_, true, Kind::Generate) => &[Tie::Together],
                (Target::Areal | Target::NemoRl, true, _) => &[Tie::Apart],
                _ => &[Tie::TogetherOrApart],
            };
            ties.extend(with_actor.iter().map(|&tie| (tie, engine, actor)));
            ties.extend(
                engines[..position]
                    .iter()
                    .map(|&other| (Tie::ApartUnlessWith(actor), engine, other)),
            );
        }
        Some(Box::new(Ties(ties)))
    }
}

/// A condition on a first call and a second.
#[derive(Debug, Clone, Copy)]
enum Tie {
    Together,
    Apart,
    TogetherOrApart,
    /// They share no GPU, unless both have the GPUs of this third call.
    ApartUnlessWith(usize),
    /// On the second's GPUs, the first has a replica on each GPU.
    UnsplitIfTogether,
}

#[derive(Debug)]
struct Ties(Vec<(Tie, usize, usize)>);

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
                layout(a).is_some_and(|it| it.tp * it.pp > 1) && overlap(a, b)
            }
        };
        self.0.iter().filter(is_broken).count() as u32
    }
}

fn differs<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a != b)
}
