//! From models, a batch and a cluster to a placement: the candidates are enumerated and estimated.
//!
//! ```
//! use plansmith::placement::{Options, job::Job};
//!
//! let job = Job::parse(
//!     "algorithm: grpo
//! models: {actor: qwen2.5-7b}
//! batch: {prompts: 64, samples_per_prompt: 8, prompt_tokens: 512, response_tokens: 1024}
//! cluster: {gpu: H100, nodes: 1}",
//! )?;
//! let answer = job.search(None, &Options::default(), &Default::default())?;
//! assert!(answer.solution.status.has_answer());
//! # Ok::<(), plansmith::Error>(())
//! ```

mod advice;
mod algorithm;
mod answer;
mod batch;
mod cost;
mod current;
mod file;
mod framework;
mod frontier;
mod input;
mod measured;
mod offers;
mod report;
mod roles;
mod run;
mod search;
mod space;
mod sweep;
mod targets;

pub use advice::{Change, Limit};
pub use answer::{Allocation, Answer, CallEstimate};
pub use framework::Target;
pub use sweep::{Size, Sweep};

pub(crate) use input::Input;

use std::sync::Arc;

use serde_json::Value;

use crate::llm::{Cluster, Constants};
use crate::placement::Kind;
use roles::Role;

/// An RLHF job: its graph, models, batch and cluster.
#[derive(Debug, Clone)]
pub struct Job {
    algorithm: algorithm::Algorithm,
    /// It sets the calls that run, their order and their overheads.
    framework: Option<Target>,
    lag: u32,
    /// Whether a response may go on under newer weights; by default, as the framework has it.
    partial_rollouts: Option<bool>,
    iterations: u32,
    roles: Vec<Role>,
    calls: Vec<Call>,
    batch: batch::Batch,
    cluster: Cluster,
    constants: Constants,
    /// The allocation in use, to be compared with the best.
    current: Option<current::Current>,
    measured: measured::Measured,
    assumed: Vec<String>,
    /// The job as it was read.
    document: Arc<Value>,
    /// The settings of the run that it was read from, if it was.
    source: Option<Arc<run::Settings>>,
}

#[derive(Debug, Clone)]
struct Call {
    name: String,
    role: usize,
    kind: Kind,
    sequences: u32,
    /// The calls that it waits for, each with its lag.
    after: Vec<(String, u32)>,
    /// The call in whose engine it runs, and so on whose GPUs and with whose degrees.
    leader: Option<usize>,
}

impl Job {
    fn gpus(&self) -> u32 {
        self.cluster.gpus()
    }

    /// What a plan may take of each GPU.
    fn usable_bytes(&self) -> f64 {
        self.cluster.hardware.usable_bytes()
    }

    fn call_named(&self, name: &str) -> Option<usize> {
        self.calls.iter().position(|call| call.name == name)
    }

    fn role_of(&self, call: usize) -> &Role {
        &self.roles[self.calls[call].role]
    }

    /// The call that trains the weights that this call uses.
    fn trainer_of(&self, call: usize) -> Option<usize> {
        let role = self.calls[call].role;
        self.calls.iter().position(|other| other.role == role && other.kind == Kind::Train)
    }

    /// A call, and then those that run in its engine.
    fn members(&self, leader: usize) -> Vec<usize> {
        let followers =
            (0..self.calls.len()).filter(|&call| self.calls[call].leader == Some(leader));
        [leader].into_iter().chain(followers).collect()
    }

    fn leader_of(&self, call: usize) -> usize {
        self.calls[call].leader.unwrap_or(call)
    }

    /// The call of its engine whose weights this call uses: itself, if it has its own copy.
    fn holder_of(&self, call: usize) -> usize {
        let role = self.role_of(call).adapter_of.unwrap_or(self.calls[call].role);
        let mut members = self.members(self.leader_of(call)).into_iter();
        let first = members.clone().find(|&member| self.calls[member].role == role);
        let is_trainer = |&member: &usize| {
            self.calls[member].role == role && self.calls[member].kind == Kind::Train
        };
        members.find(is_trainer).or(first).unwrap_or(call)
    }
}
