//! A checked problem, with names turned into indices.

pub(crate) mod builder;
pub(crate) mod candidates;
pub(crate) mod graph;
pub(crate) mod mesh;
pub(crate) mod plan;
pub(crate) mod spec;

use std::collections::HashMap;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;

use crate::base::error::{bail, check_limit, ensure};
use crate::formats::{files, json};
use crate::placement::problem::candidates::{Candidates, Choice};
use crate::placement::problem::graph::Graph;
use crate::placement::problem::spec::{Call, Kind, Layout, Spec, VERSION};
use crate::placement::search::bound::Partial;
use crate::placement::{Builder, Placement, Plan};
use crate::{Error, Result};

pub(crate) const MAX_CALLS: usize = 256;
const MAX_GPUS: u64 = 1 << 20;
const MAX_MESHES: usize = 1 << 22;
const MAX_LAYOUTS: usize = 1 << 20;
const MAX_REALLOCATIONS: usize = 1024;
const MAX_BYTES: u64 = 1 << 50;

/// A cluster, a graph of calls, and the ways to run each call.
#[derive(Debug)]
pub struct Problem {
    pub(crate) spec: Spec,
    pub(crate) graph: Graph,
    pub(crate) candidates: Candidates,
    /// For each call, what one of its instances does, in order.
    pub(crate) steps: Vec<Vec<Step>>,
    pub(crate) rule: Option<Box<dyn Rule>>,
}

/// A condition across calls that every plan must meet, such as a framework's.
pub(crate) trait Rule: std::fmt::Debug + Send + Sync + RefUnwindSafe + UnwindSafe {
    /// How many of its parts are already broken by what is decided about each call.
    fn violations(&self, problem: &Problem, decided: &dyn Fn(usize) -> Partial) -> u32;
}

/// A call's own work, or a reallocation that is tied to it. It holds the GPUs of both calls.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Step {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) reallocation: Option<usize>,
}

/// The index of each call.
pub(crate) struct Names<'a>(HashMap<&'a str, usize>);

impl<'a> Names<'a> {
    fn new(calls: &'a [Call]) -> Result<Self> {
        let mut indices = HashMap::new();
        for (index, Call { name, .. }) in calls.iter().enumerate() {
            ensure!(indices.insert(name.as_str(), index).is_none(), "two calls are named {name:?}");
        }
        Ok(Self(indices))
    }

    pub(crate) fn index(&self, name: &str) -> Result<usize> {
        let index = self.0.get(name).copied();
        index.ok_or_else(|| Error::invalid(format!("there is no call named {name:?}")))
    }
}

impl Problem {
    /// Reads a problem from JSON text.
    pub fn parse(text: &str) -> Result<Self> {
        Self::new(json::parse_versioned(text, VERSION)?)
    }

    /// Reads a problem from a JSON file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        files::load(path.as_ref(), Self::parse)
    }

    /// The problem in its file format.
    pub fn to_json(&self) -> String {
        json::to_string(&self.spec)
    }

    /// Writes the problem's file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::write(path.as_ref(), self.to_json())
    }

    /// A builder that holds this problem, to pin a call or add to it.
    pub fn to_builder(&self) -> Builder {
        Builder { spec: self.spec.clone() }
    }

    /// The names of the calls, in order.
    pub fn calls(&self) -> impl ExactSizeIterator<Item = &str> {
        self.spec.calls.iter().map(|call| call.name.as_str())
    }

    /// The layout that a placement of a call stands for, with its time and memory.
    pub fn layout(&self, call: &str, placement: &Placement) -> Result<&Layout> {
        let call = Names::new(&self.spec.calls)?.index(call)?;
        Ok(self.chosen(call, self.choice(call, placement)?))
    }

    pub(crate) fn new(mut spec: Spec) -> Result<Self> {
        spec.version = Some(VERSION);
        check_cluster(&spec)?;
        ensure!(!spec.calls.is_empty(), "calls: there is none");
        check_limit("calls", spec.calls.len(), MAX_CALLS)?;
        for call in &spec.calls {
            check_layouts(call).map_err(|error| error.at(format_args!("call {:?}", call.name)))?;
        }
        let names = Names::new(&spec.calls)?;
        let steps = steps(&spec, &names)?;
        let graph = Graph::new(&spec, &names)?;
        let candidates = Candidates::new(&spec)?;
        let problem = Self { spec, graph, candidates, steps, rule: None };
        check_limit(
            "microseconds for the slowest candidates, one after another,",
            problem.longest_makespan(),
            problem.graph.latest_time().into(),
        )?;
        Ok(problem)
    }

    fn longest_makespan(&self) -> u128 {
        let slowest = |step: &Step| match step.reallocation.map(|i| &self.spec.reallocations[i]) {
            None => self.spec.calls[step.to].layouts.iter().map(|layout| layout.time_us).max(),
            Some(moved) => {
                moved.matrix(false).iter().chain(moved.matrix(true)).flatten().copied().max()
            }
        };
        let by_call: Vec<u128> = self
            .steps
            .iter()
            .map(|steps| steps.iter().filter_map(slowest).map(u128::from).sum())
            .collect();
        let phases = self.graph.phases.iter();
        phases
            .flat_map(|phase| {
                phase.calls.iter().map(|&call| by_call[call] * phase.repeats() as u128)
            })
            .sum()
    }

    pub(crate) fn chosen(&self, call: usize, choice: Choice) -> &Layout {
        &self.spec.calls[call].layouts[choice.layout as usize]
    }

    pub(crate) fn violations(&self, plan: &[Choice]) -> u32 {
        let decided = |call: usize| Partial { choice: plan[call], ..Partial::OPEN };
        self.rule.as_ref().map_or(0, |rule| rule.violations(self, &decided))
    }

    /// The calls that make their own choice.
    pub(crate) fn leaders(&self) -> impl Iterator<Item = usize> {
        (0..self.steps.len()).filter(|&call| self.spec.calls[call].leader.is_none())
    }

    /// Each call that takes another's choice, with that call.
    pub(crate) fn followers(&self) -> Vec<(usize, usize)> {
        let calls = self.spec.calls.iter().enumerate();
        calls.filter_map(|(index, call)| Some((index, call.leader?))).collect()
    }

    /// How long a step takes under a plan.
    #[inline(always)]
    pub(crate) fn duration(&self, step: &Step, from: Choice, to: Choice) -> u64 {
        match step.reallocation {
            None => self.chosen(step.to, to).time_us,
            Some(index) => self.spec.reallocations[index].matrix(from.mesh != to.mesh)
                [from.layout as usize][to.layout as usize],
        }
    }

    fn choice(&self, call: usize, placement: &Placement) -> Result<Choice> {
        let call = &self.spec.calls[call];
        let choice = self.candidates.meshes.find(call, placement);
        choice.map_err(|error| error.at(format_args!("call {:?}", call.name)))
    }

    pub(crate) fn choices(&self, plan: &Plan) -> Result<Vec<Choice>> {
        let names = Names::new(&self.spec.calls)?;
        plan.iter().try_for_each(|(call, _)| names.index(call).map(drop))?;
        let choose = |(index, call)| match plan.get(call) {
            Some(placement) => self.choice(index, placement),
            None => bail!("the plan does not place the call {call:?}"),
        };
        self.calls().enumerate().map(choose).collect()
    }

    pub(crate) fn plan(&self, choices: &[Choice]) -> Plan {
        let mut plan = Plan::default();
        for (index, (call, &choice)) in self.calls().zip(choices).enumerate() {
            let mesh = self.spec.meshes[choice.mesh as usize].clone();
            let [dp, tp, pp, cp, ep] = self.chosen(index, choice).degrees();
            plan.set(call, Placement { mesh, dp, tp, pp, cp, ep });
        }
        plan
    }
}

fn check_cluster(spec: &Spec) -> Result<()> {
    let gpus = spec.cluster.gpus();
    ensure!(gpus > 0, "cluster: nodes and gpus_per_node must be 1 or more");
    check_limit("GPUs", gpus, MAX_GPUS).map_err(|error| error.at("cluster"))?;
    check_limit("meshes", spec.meshes.len(), MAX_MESHES)?;
    for (index, mesh) in spec.meshes.iter().enumerate() {
        ensure!(mesh.gpus() > 0, "meshes[{index}]: the mesh has no GPU");
        ensure!(
            mesh.span().end <= gpus,
            "meshes[{index}]: the mesh of GPUs {mesh} lies outside the cluster, whose last GPU is {}",
            gpus - 1
        );
    }
    Ok(())
}

fn check_layouts(call: &Call) -> Result<()> {
    check_limit("layouts", call.layouts.len(), MAX_LAYOUTS)?;
    for (index, layout) in call.layouts.iter().enumerate() {
        let Layout { memory_bytes, static_memory_bytes, .. } = *layout;
        ensure!(
            !layout.degrees().contains(&0),
            "layouts[{index}]: dp, tp and pp must be 1 or more, as must cp and ep"
        );
        ensure!(
            static_memory_bytes <= memory_bytes,
            "layouts[{index}]: memory_bytes ({memory_bytes}) includes static_memory_bytes \
             ({static_memory_bytes}), so it cannot be smaller"
        );
        check_limit("bytes", memory_bytes, MAX_BYTES)
            .map_err(|error| error.at(format_args!("layouts[{index}]")))?;
    }
    Ok(())
}

fn steps(spec: &Spec, names: &Names) -> Result<Vec<Vec<Step>>> {
    check_limit("reallocations", spec.reallocations.len(), MAX_REALLOCATIONS)?;
    let own = |call| vec![Step { from: call, to: call, reallocation: None }];
    let mut steps: Vec<Vec<Step>> = (0..spec.calls.len()).map(own).collect();
    for (index, moved) in spec.reallocations.iter().enumerate() {
        let mut add = || {
            let (from, to) = (names.index(&moved.from)?, names.index(&moved.to)?);
            let [source, target] = [from, to].map(|call| &spec.calls[call]);
            let leaves_train = source.kind == Kind::Train;
            ensure!(
                leaves_train != (target.kind == Kind::Train),
                "exactly one end must be a train call"
            );
            check_matrix("time_us", moved.matrix(false), source, target)?;
            check_matrix("time_us_apart", moved.matrix(true), source, target)?;
            let step = Step { from, to, reallocation: Some(index) };
            if leaves_train {
                steps[from].push(step);
            } else {
                let before_own =
                    steps[to].iter().take_while(|step| step.reallocation.is_some()).count();
                steps[to].insert(before_own, step);
            }
            Ok(())
        };
        let place = || format!("reallocations[{index}] ({} -> {})", moved.from, moved.to);
        add().map_err(|error: Error| error.at(place()))?;
    }
    Ok(steps)
}

fn check_matrix(key: &str, matrix: &[Vec<u64>], from: &Call, to: &Call) -> Result<()> {
    let (rows, columns) = (from.layouts.len(), to.layouts.len());
    ensure!(
        matrix.len() == rows,
        "{key} has {} rows, but {:?} has {rows} layouts",
        matrix.len(),
        from.name
    );
    if let Some(row) = matrix.iter().position(|row| row.len() != columns) {
        let length = matrix[row].len();
        bail!(
            "{key} is ragged: row {row} has {length} entries, but {:?} has {columns} layouts",
            to.name
        );
    }
    Ok(())
}
