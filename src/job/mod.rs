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

mod algorithm;
mod answer;
mod export;
mod file;
mod input;
mod offers;
mod report;
mod search;
mod space;
mod sweep;
mod target;

pub use answer::{Allocation, Answer, CallEstimate};
pub use sweep::{Size, Sweep};
pub use target::Target;

pub(crate) use input::Input;

use std::collections::BTreeMap;

use crate::estimate::{Degrees, Hardware, Model};
use crate::placement::{Kind, Plan};

/// An RLHF job: its graph, models, batch and cluster.
#[derive(Debug, Clone)]
pub struct Job {
    algorithm: algorithm::Algorithm,
    lag: u32,
    iterations: u32,
    roles: Vec<Role>,
    calls: Vec<Call>,
    batch: Batch,
    hardware: Hardware,
    /// The share of each GPU's memory that plans leave free.
    headroom: f64,
    nodes: u32,
    /// The allocation in use, to be compared with the best.
    current: Option<Plan>,
    assumed: Vec<String>,
}

/// One set of weights.
#[derive(Debug, Clone)]
struct Role {
    name: String,
    model: Model,
    /// Whether its state waits in the host's memory between calls.
    offload: bool,
    zero_stage: Option<u8>,
}

#[derive(Debug, Clone)]
struct Call {
    name: String,
    role: usize,
    kind: Kind,
    sequences: u32,
    /// The calls that it waits for, each with its lag.
    after: Vec<(String, u32)>,
    /// The user's own times, in seconds.
    measured: BTreeMap<[u32; 3], f64>,
}

#[derive(Debug, Clone, Copy)]
struct Batch {
    prompts: u32,
    samples_per_prompt: u32,
    prompt_tokens: u32,
    response_tokens: u32,
    minibatches: u32,
    epochs: u32,
}

impl Batch {
    fn sequences(&self) -> u32 {
        self.prompts * self.samples_per_prompt
    }

    fn sequence_tokens(&self) -> u32 {
        self.prompt_tokens + self.response_tokens
    }
}

impl Job {
    fn gpus(&self) -> u32 {
        self.nodes * self.hardware.gpus_per_node
    }

    /// What a plan may take of each GPU.
    fn usable_bytes(&self) -> f64 {
        (self.hardware.gpu.memory_bytes * (1.0 - self.headroom)).floor()
    }

    fn call_named(&self, name: &str) -> Option<usize> {
        self.calls.iter().position(|call| call.name == name)
    }

    /// The call that trains the weights that this call uses.
    fn trainer_of(&self, call: usize) -> Option<usize> {
        let role = self.calls[call].role;
        self.calls.iter().position(|other| other.role == role && other.kind == Kind::Train)
    }
}

fn degrees([dp, tp, pp]: [u32; 3]) -> Degrees {
    Degrees { dp, tp, pp }
}
