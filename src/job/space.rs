//! A job's meshes and offers as a placement problem.

use super::cost::{Offer, microseconds};
use super::{Job, Target};
use crate::Result;
use crate::llm::Parallelism;
use crate::llm::cost::transfer;
use crate::placement::problem::candidates::Choice;
use crate::placement::{Builder, Kind, Layout, Mesh, Problem};

/// A large cluster is divided at no more than this many places.
const BORDERS: u32 = 32;
/// Up to this many nodes, a call may also take part of a node.
const NODES_WITH_PARTS: u32 = 4;

/// Some meshes, and for each call some offers. A layout's index is its offer's.
pub(super) struct Space<'a> {
    pub(super) meshes: Vec<Mesh>,
    pub(super) offers: Vec<Vec<&'a Offer>>,
}

/// `value` for each offer, computed once for a run of offers that split the weights alike.
fn each_split<T: Clone>(offers: &[&Offer], value: impl Fn(&Offer) -> T) -> Vec<T> {
    let key = |offer: &Offer| {
        let (setup, state) = (&offer.setup, offer.cost.state_bytes as u64);
        (setup.parallelism.gpus(), transfer::pieces(setup), offer.offload, state)
    };
    let runs = offers.chunk_by(|a, b| key(a) == key(b));
    runs.flat_map(|run| std::iter::repeat_n(value(run[0]), run.len())).collect()
}

impl Job {
    /// Runs of whole nodes and, on a small cluster, parts of a node, if the framework can take them.
    pub(super) fn meshes(&self) -> Vec<Mesh> {
        let (node, nodes) = (self.cluster.hardware.gpus_per_node, self.cluster.nodes);
        let takes_parts =
            nodes <= NODES_WITH_PARTS && !self.framework.is_some_and(Target::is_sequential);
        let step = if nodes == 1 && self.framework != Some(Target::Realhf) {
            node.div_ceil(BORDERS)
        } else {
            nodes.div_ceil(BORDERS) * node
        };
        let borders: Vec<u32> =
            (0..self.gpus()).step_by(step as usize).chain([self.gpus()]).collect();
        let mut meshes = Vec::new();
        for (index, &first) in borders.iter().enumerate() {
            meshes.extend(borders[index + 1..].iter().map(|&end| Mesh::range(first, end - first)));
        }
        let parts = (0..)
            .map(|power| 1 << power)
            .take_while(|&gpus| gpus < node && node.is_multiple_of(gpus));
        for gpus in parts.filter(|_| takes_parts && step >= node) {
            meshes.extend(
                (0..self.gpus()).step_by(gpus as usize).map(|first| Mesh::range(first, gpus)),
            );
        }
        meshes
    }

    fn graph(&self) -> Result<Builder> {
        let mut builder = Builder::new(
            self.cluster.nodes,
            self.cluster.hardware.gpus_per_node,
            self.usable_bytes() as u64,
        );
        builder.set_iterations(self.iterations);
        for call in &self.calls {
            builder.add_call(&call.name, &self.roles[call.role].name, call.kind)?;
        }
        for call in &self.calls {
            for (parent, lag) in &call.after {
                builder
                    .add_edge(parent, &call.name, *lag)
                    .map_err(|error| error.at(format_args!("call {:?}", call.name)))?;
            }
        }
        Ok(builder)
    }

    /// Refuses a cycle or an unknown name before anything is estimated.
    pub(super) fn check_graph(&self) -> Result<()> {
        let mut builder = self.graph()?;
        builder.add_mesh(Mesh::range(0, 1));
        self.calls
            .iter()
            .try_for_each(|call| builder.add_layout(&call.name, Layout::new([1; 3], 0, 0, 0)))?;
        builder.build().map(drop)
    }
}

impl Space<'_> {
    /// `only_on` gives the meshes to which a call is kept, if it is.
    pub(super) fn problem(
        &self,
        job: &Job,
        only_on: impl Fn(usize) -> Option<Vec<usize>>,
    ) -> Result<Problem> {
        let mut builder = job.graph()?;
        builder.spec.has_variants = true;
        builder.spec.meshes = self.meshes.clone();
        for (index, call) in job.calls.iter().enumerate() {
            let only_on = only_on(job.leader_of(index));
            let layout = |offer: &&Offer| {
                let Parallelism { dp, tp, pp, cp, ep } = offer.setup.parallelism;
                let is_sized =
                    |&at: &usize| self.meshes[at].gpus() == offer.setup.parallelism.gpus();
                let meshes =
                    only_on.as_ref().map(|all| all.iter().copied().filter(is_sized).collect());
                let layout = Layout::new(
                    [dp, tp, pp],
                    offer.time_us,
                    offer.memory_bytes,
                    offer.resident_bytes,
                );
                Layout { cp, ep, meshes, ..layout }
            };
            builder.spec.calls[index].layouts = self.offers[index].iter().map(layout).collect();
            builder.spec.calls[index].leader = call.leader;
            let has_copy = call.kind != Kind::Train && job.holder_of(index) == index;
            if let Some(trainer) = job.trainer_of(index).filter(|_| has_copy) {
                let [together, apart] = [true, false].map(|together| {
                    each_split(&self.offers[trainer], |from| {
                        each_split(&self.offers[index], |to| {
                            microseconds(job.transfer_s(index, from, to, together))
                        })
                    })
                });
                builder.add_reallocation(
                    &job.calls[trainer].name,
                    &call.name,
                    together,
                    Some(apart),
                )?;
            }
        }
        builder.build()
    }

    /// A plan of another space in this one, if it has its meshes and offers.
    pub(super) fn adopt(&self, job: &Job, other: &Self, plan: &[Choice]) -> Option<Vec<Choice>> {
        let key =
            |offer: &Offer| (offer.setup, offer.time_us, offer.memory_bytes, offer.resident_bytes);
        let translate = |call: usize| {
            let (members, choice) = (job.members(job.leader_of(call)), plan[job.leader_of(call)]);
            let is_alike = |&at: &usize| {
                members.iter().all(|&it| {
                    key(self.offers[it][at]) == key(other.offers[it][plan[it].layout as usize])
                })
            };
            let mesh =
                self.meshes.iter().position(|mesh| *mesh == other.meshes[choice.mesh as usize])?;
            Some(Choice {
                mesh: mesh as u32,
                layout: (0..self.offers[call].len()).find(is_alike)? as u32,
            })
        };
        (0..plan.len()).map(translate).collect()
    }
}

/// A problem that a file can hold, with one layout for each set of degrees: the plan's, or else the
/// first.
pub(super) fn without_variants(problem: &Problem, plan: &[Choice]) -> Result<Problem> {
    let mut spec = problem.spec.clone();
    let kept = |(call, choice): (&crate::placement::problem::spec::Call, &Choice)| -> Vec<usize> {
        let chosen = choice.layout as usize;
        let mut seen = std::collections::HashSet::from([call.layouts[chosen].degrees()]);
        (0..call.layouts.len())
            .filter(|&at| at == chosen || seen.insert(call.layouts[at].degrees()))
            .collect()
    };
    let kept: Vec<Vec<usize>> = spec.calls.iter().zip(plan).map(kept).collect();
    for (call, kept) in spec.calls.iter_mut().zip(&kept) {
        call.leader = None;
        call.layouts = kept.iter().map(|&at| call.layouts[at].clone()).collect();
    }
    for step in problem.steps.iter().flatten() {
        let Some(moved) = step.reallocation.map(|index| &mut spec.reallocations[index]) else {
            continue;
        };
        for matrix in [&mut moved.time_us].into_iter().chain(&mut moved.time_us_apart) {
            *matrix = kept[step.from]
                .iter()
                .map(|&row| kept[step.to].iter().map(|&column| matrix[row][column]).collect())
                .collect();
        }
    }
    Problem::new(crate::placement::problem::spec::Spec { has_variants: false, ..spec })
}
