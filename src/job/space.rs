//! A job's meshes and offers as a placement problem.

use super::offers::Offer;
use super::{Job, Target};
use crate::Result;
use crate::estimate::weight_transfer_s;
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

fn microseconds(seconds: f64) -> u64 {
    (seconds * 1e6).ceil() as u64
}

/// `value` for each offer, computed once for a run of offers that split the weights alike.
fn each_split<T: Clone>(offers: &[&Offer], value: impl Fn(&Offer) -> T) -> Vec<T> {
    let runs = offers.chunk_by(|a, b| (a.degrees, a.zero_stage) == (b.degrees, b.zero_stage));
    runs.flat_map(|run| std::iter::repeat_n(value(run[0]), run.len())).collect()
}

impl Job {
    /// Runs of whole nodes and, on a small cluster, parts of a node.
    pub(super) fn meshes(&self, target: Option<Target>) -> Vec<Mesh> {
        let node = self.hardware.gpus_per_node;
        let step = if self.nodes == 1 && target != Some(Target::Realhf) {
            node.div_ceil(BORDERS)
        } else {
            self.nodes.div_ceil(BORDERS) * node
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
        for gpus in parts.filter(|_| self.nodes <= NODES_WITH_PARTS && step >= node) {
            meshes.extend(
                (0..self.gpus()).step_by(gpus as usize).map(|first| Mesh::range(first, gpus)),
            );
        }
        meshes
    }

    fn graph(&self) -> Result<Builder> {
        let mut builder =
            Builder::new(self.nodes, self.hardware.gpus_per_node, self.usable_bytes() as u64);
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
            let only_on = only_on(index);
            let mut previous: Option<Layout> = None;
            for offer in &self.offers[index] {
                let degrees = [offer.degrees.dp, offer.degrees.tp, offer.degrees.pp];
                let mut layout = Layout::new(
                    degrees,
                    microseconds(offer.time_s()),
                    offer.memory_bytes as u64,
                    offer.resident_bytes as u64,
                );
                // A measured time holds for every budget; the roomiest that fits should win the tie.
                if let Some(before) = previous.filter(|before| {
                    before.degrees() == degrees && call.measured.contains_key(&degrees)
                }) {
                    layout.time_us = before.time_us + 1;
                }
                previous = Some(layout.clone());
                let sized = |meshes: &Vec<usize>| {
                    meshes
                        .iter()
                        .copied()
                        .filter(|&at| self.meshes[at].gpus() == offer.degrees.gpus())
                        .collect()
                };
                layout.meshes = only_on.as_ref().map(sized);
                builder.add_layout(&call.name, layout)?;
            }
            if let Some(trainer) = job.trainer_of(index).filter(|_| call.kind != Kind::Train) {
                let [together, apart] =
                    [true, false].map(|stays| self.transfers(job, trainer, index, stays));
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

    fn transfers(&self, job: &Job, from: usize, to: usize, stays: bool) -> Vec<Vec<u64>> {
        let model = &job.roles[job.calls[from].role].model;
        let time = |from: &Offer, to: &Offer| {
            let crosses_nodes =
                if stays { to.degrees.gpus() > job.hardware.gpus_per_node } else { job.nodes > 1 };
            let ends = [from, to].map(|offer| (offer.degrees, offer.zero_stage));
            microseconds(weight_transfer_s(model, &job.hardware, ends, stays, crosses_nodes))
        };
        each_split(&self.offers[from], |from| each_split(&self.offers[to], |to| time(from, to)))
    }

    /// A plan of another space in this one, if it has its meshes and offers.
    pub(super) fn adopt(&self, other: &Self, plan: &[Choice]) -> Option<Vec<Choice>> {
        let translate = |(call, choice): (usize, &Choice)| {
            let offer = other.offers[call][choice.layout as usize];
            let is_alike = |ours: &&Offer| {
                let key = |offer: &Offer| {
                    (offer.degrees, offer.zero_stage, offer.micro_batch, offer.recomputed_layers)
                };
                key(ours) == key(offer)
            };
            Some(Choice {
                mesh: self
                    .meshes
                    .iter()
                    .position(|mesh| *mesh == other.meshes[choice.mesh as usize])?
                    as u32,
                layout: self.offers[call].iter().position(is_alike)? as u32,
            })
        };
        plan.iter().enumerate().map(translate).collect()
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
