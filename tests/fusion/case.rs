//! Small cascades and machines, in the tests' own terms and as files.

use std::collections::BTreeMap;

use plansmith::Control;
use plansmith::mapping::{FuseOptions, Fused, Inputs, Objective};
use serde_json::{Value, json};

pub const COMPUTE_ENERGY: f64 = 0.5;

/// A tensor, and the (variable, coefficient) terms of each rank's index.
#[derive(Clone, Debug)]
pub struct Access {
    pub tensor: char,
    pub ranks: Vec<Vec<(char, u64)>>,
}

/// Its output comes first, and gives it its name.
#[derive(Clone, Debug)]
pub struct Einsum {
    pub text: &'static str,
    pub accesses: Vec<Access>,
    pub variables: Vec<char>,
}

#[derive(Clone, Debug)]
pub struct Level {
    pub name: &'static str,
    pub words: u64,
    pub energy: f64,
    pub bandwidth: Option<f64>,
    pub children: u64,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub einsums: Vec<Einsum>,
    pub sizes: BTreeMap<char, u64>,
    /// Innermost first. The last two are the buffer and DRAM.
    pub levels: Vec<Level>,
}

impl Access {
    pub fn has(&self, variable: char) -> bool {
        self.ranks.iter().flatten().any(|term| term.0 == variable)
    }
}

impl Einsum {
    /// Every name is one letter, as in `Y[p] = X[H: 2*p + r] W[r]`.
    pub fn parse(text: &'static str) -> Self {
        let last = |text: &str| text.trim().chars().last().unwrap();
        let term = |term: &str| {
            (last(term), term.split_once('*').map_or(1, |(step, _)| step.trim().parse().unwrap()))
        };
        let access = |(name, indices): (&str, &str)| Access {
            tensor: last(name),
            ranks: indices
                .split(',')
                .map(|rank| rank.rsplit(':').next().unwrap().split('+').map(term).collect())
                .collect(),
        };
        let accesses: Vec<_> =
            text.split(']').filter_map(|part| part.split_once('[')).map(access).collect();
        let variables = ('a'..='z').filter(|&it| accesses.iter().any(|at| at.has(it))).collect();
        Self { text, accesses, variables }
    }

    pub fn output(&self) -> char {
        self.accesses[0].tensor
    }

    pub fn access(&self, tensor: char) -> Option<&Access> {
        self.accesses.iter().find(|access| access.tensor == tensor)
    }
}

impl Level {
    pub fn new(name: &'static str, words: u64, energy: f64) -> Self {
        Self { name, words, energy, bandwidth: None, children: 1 }
    }
}

impl Case {
    pub fn buffer(&self) -> usize {
        self.levels.len() - 2
    }

    /// The einsums that use a tensor.
    pub fn users(&self, tensor: char) -> Vec<usize> {
        (0..self.einsums.len()).filter(|&at| self.einsums[at].access(tensor).is_some()).collect()
    }

    pub fn architecture(&self) -> Value {
        let instances =
            |from: usize| self.levels[from..].iter().map(|it| it.children).product::<u64>();
        let level = |(index, level): (usize, &Level)| {
            json!({
                "name": level.name,
                "entries": level.words,
                "instances": instances(index + 1),
                "vector_access_energy": level.energy,
                "shared_bandwidth": level.bandwidth,
            })
        };
        json!({
            "arithmetic": {"name": "MAC", "instances": instances(0), "energy": COMPUTE_ENERGY},
            "storage": self.levels.iter().enumerate().map(level).collect::<Value>(),
        })
    }

    pub fn inputs(&self) -> Inputs {
        let bound =
            |(name, size): (&char, &u64)| (name.to_string(), format!("0 <= {name} < {size}"));
        let workload = json!({
            "iteration_space_shape": self.sizes.iter().map(bound).collect::<Value>(),
            "einsums": self.einsums.iter().map(|einsum| einsum.text).collect::<Value>(),
        });
        let mut inputs = Inputs::new();
        inputs
            .text("case", &json!({"arch": self.architecture(), "workload": workload}).to_string());
        inputs
    }

    pub fn fuse(&self, objective: Objective) -> Fused {
        self.inputs().fuse(&options(objective), &patient()).unwrap()
    }
}

pub fn options(objective: Objective) -> FuseOptions {
    let mut options = FuseOptions::default();
    options.objective = Some(objective);
    options
}

/// Time enough for any proof in these tests, on a busy machine.
pub fn patient() -> Control<'static> {
    Control::default().with_seconds(300.0).with_threads(1)
}

pub fn assert_close(ours: f64, expected: f64, context: impl FnOnce() -> String) {
    assert!((ours - expected).abs() <= 1e-9 * expected, "{ours} is not {expected}\n{}", context());
}
