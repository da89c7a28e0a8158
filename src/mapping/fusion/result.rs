//! What a search of a cascade found, in names.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cascade::{Cascade, Counted};
use super::cost::Figures;
use super::machine::{Machine, PORTS};
use super::nest::{Named, Nest, TreeNode};
use super::solve::{Best, Optima};
use crate::mapping::spec::Objective;
use crate::{Report, Status, Summary};

/// The best mapping of a cascade, beside the best in which nothing stays on chip between einsums.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fused {
    /// How the search ended, in the terms of the objective.
    #[serde(flatten)]
    pub summary: Summary,
    /// The energy, with leakage.
    pub energy_pj: Option<f64>,
    /// The cycles, rounded up.
    pub cycles: Option<u64>,
    /// The product of the energy and the cycles, before they are rounded.
    pub edp: Option<f64>,
    /// The reads and updates of the outermost level.
    pub off_chip_words: Option<u64>,
    /// How the search for the unfused mapping ended.
    pub unfused_status: Status,
    /// The energy of the unfused mapping.
    pub unfused_energy_pj: Option<f64>,
    /// Its cycles.
    pub unfused_cycles: Option<u64>,
    /// Its reads and updates of the outermost level.
    pub unfused_off_chip_words: Option<u64>,
    /// The intermediates that never leave the chip.
    pub on_chip: Vec<String>,
    /// The runs of einsums that share their outermost loops, in order.
    pub blocks: Vec<FusedBlock>,
    /// Each tensor's traffic.
    pub tensors: Vec<FusedTensor>,
    /// Each level's accesses, innermost first.
    pub levels: Vec<FusedLevel>,
    /// The operations of all einsums.
    pub computes: u64,
    /// How many different einsums had to be mapped.
    pub distinct_einsums: usize,
    /// The operators that are not einsums, and how they were counted.
    pub operators: Vec<Counted>,
    /// The loop tree: a list of nodes, of which the last is a compute or a sequence of such lists.
    pub mapping: Value,
    /// The same as text.
    pub loop_nest: String,
    /// Off-chip traffic against the buffer's size, if it was asked for.
    pub curve: Option<TrafficCurve>,
    /// The name of each sweep. With any, the figures above are those of the best design.
    pub sweeps: Vec<String>,
    /// One for each combination of the sweeps' values.
    pub designs: Vec<FusedDesign>,
    /// Why there is no mapping.
    pub message: Option<String>,
    /// What was assumed.
    pub notes: Vec<String>,
    /// What a user should know about the inputs.
    pub warnings: Vec<String>,
}

/// Einsums that share their outermost loops, or one einsum. Figures cover all its repeats.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FusedBlock {
    /// Their names.
    pub einsums: Vec<String>,
    /// How often it runs.
    pub repeats: u64,
    /// Its energy, without leakage.
    pub energy_pj: f64,
    /// Its cycles, which may end in a fraction.
    pub cycles: f64,
    /// `array`, or the level whose bandwidth sets the cycles.
    pub bound_by: String,
}

/// One tensor's traffic.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FusedTensor {
    /// Its name.
    pub name: String,
    /// Its values.
    pub size: u64,
    /// Its words that cross the chip's edge.
    pub off_chip_words: u64,
    /// Whether one copy on chip serves several einsums.
    pub is_shared: bool,
}

/// One level's accesses, in words over all instances.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FusedLevel {
    /// Its name.
    pub name: String,
    /// The most words in one instance at once; 0 for the outermost level.
    pub peak_words: u64,
    /// Words sent down.
    pub reads: u64,
    /// Words taken from above.
    pub fills: u64,
    /// Words taken from below.
    pub updates: u64,
    /// Their energy.
    pub energy_pj: f64,
}

/// The least off-chip traffic at each size of buffer, as (buffer words, off-chip words) points. Each
/// holds from its size up to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TrafficCurve {
    /// `Feasible` if the time did not reach the longest blocks.
    pub status: Status,
    /// With fusion.
    pub fused: Vec<(u64, u64)>,
    /// Without.
    pub unfused: Vec<(u64, u64)>,
}

/// One design of a sweep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FusedDesign {
    /// The value of each sweep.
    pub settings: Vec<String>,
    /// How its search ended.
    pub status: Status,
    /// The area of the architecture.
    pub area_um2: f64,
    /// The fused mapping's energy.
    pub energy_pj: Option<f64>,
    /// Its cycles.
    pub cycles: Option<u64>,
    /// Their product.
    pub edp: Option<f64>,
    /// The unfused mapping's energy.
    pub unfused_energy_pj: Option<f64>,
    /// Its cycles.
    pub unfused_cycles: Option<u64>,
    /// Whether no other design is at least as good in area and energy-delay product, and better in one.
    pub on_front: bool,
}

/// Sums of whole cycles may end a little above them.
fn whole_cycles(figures: &Figures) -> u64 {
    (figures.cycles * (1.0 - 1e-14)).ceil() as u64
}

fn figures(best: &Best) -> Option<&Figures> {
    best.found.as_ref().map(|found| &found.1)
}

impl Fused {
    pub(super) fn new(
        cascade: &Cascade,
        machine: &Machine,
        objective: Objective,
        outcome: &Optima,
    ) -> Self {
        let (fused, unfused) = (figures(&outcome.fused), figures(&outcome.unfused));
        let value = fused.map(|figures| match objective {
            Objective::Energy => figures.energy_pj,
            Objective::Edp => figures.energy_pj * figures.cycles,
            Objective::Latency => whole_cycles(figures) as f64,
            _ => figures.off_chip_words(),
        });
        let (status, words) =
            (outcome.fused.status(), |it: &Figures| it.off_chip_words().round() as u64);
        let message = match status {
            Status::Infeasible => Some("no mapping fits the levels under their constraints"),
            Status::Unknown => Some("no mapping was found in the time given"),
            _ => None,
        };
        let bound = value.map(|value| value * outcome.fused.proved_share());
        let mut result = Self {
            summary: Summary::new(status, value, bound, outcome.evaluations),
            energy_pj: fused.map(|it| it.energy_pj),
            cycles: fused.map(whole_cycles),
            edp: fused.map(|it| it.energy_pj * it.cycles),
            off_chip_words: fused.map(words),
            unfused_status: outcome.unfused.status(),
            unfused_energy_pj: unfused.map(|it| it.energy_pj),
            unfused_cycles: unfused.map(whole_cycles),
            unfused_off_chip_words: unfused.map(words),
            on_chip: Vec::new(),
            blocks: Vec::new(),
            tensors: Vec::new(),
            levels: Vec::new(),
            computes: cascade.einsums.iter().map(|einsum| einsum.computes() * einsum.repeats).sum(),
            distinct_einsums: outcome.layers,
            operators: cascade.operators.clone(),
            mapping: Value::Null,
            loop_nest: String::new(),
            curve: None,
            sweeps: Vec::new(),
            designs: Vec::new(),
            message: message.map(String::from),
            notes: cascade.notes.clone(),
            warnings: machine.warnings.clone(),
        };
        if let Some((nest, figures)) = &outcome.fused.found {
            result.describe(&Named { cascade, machine }, nest, figures);
        }
        result
    }

    fn describe(&mut self, named: &Named, nest: &Nest, figures: &Figures) {
        let Named { cascade, machine } = named;
        (self.mapping, self.loop_nest) = (named.to_json(nest), named.to_text(nest));
        let mut is_shared = vec![false; cascade.tensors.len()];
        nest.for_each_node(&mut |node| {
            if let TreeNode::Store { tensor, einsums, .. } = node {
                is_shared[*tensor] |=
                    cascade.tensors[*tensor].users.iter().filter(|it| einsums.contains(it)).count()
                        > 1;
            }
        });
        for ((tensor, &words), is_shared) in
            cascade.tensors.iter().zip(&figures.off_chip).zip(is_shared)
        {
            if !tensor.users.is_empty() {
                self.on_chip.extend((words == 0.0).then(|| tensor.name.clone()));
                let (name, off_chip_words) = (tensor.name.clone(), words.round() as u64);
                self.tensors.push(FusedTensor {
                    name,
                    size: tensor.size,
                    off_chip_words,
                    is_shared,
                });
            }
        }
        for (block, &(cycles, resource)) in nest.children.iter().zip(&figures.blocks) {
            let einsums = &cascade.einsums[block.einsums.clone()];
            let level = if resource > PORTS { machine.off_chip() } else { machine.above_array() };
            self.blocks.push(FusedBlock {
                einsums: einsums.iter().map(|einsum| einsum.name.clone()).collect(),
                repeats: einsums[0].repeats,
                energy_pj: figures.einsum_energies[block.einsums.clone()].iter().sum(),
                cycles,
                bound_by: if resource == 0 {
                    "array".into()
                } else {
                    machine.levels[level].name.clone()
                },
            });
        }
        let level = |(index, accesses): (usize, &super::machine::Accesses)| FusedLevel {
            name: machine.levels[index].name.clone(),
            peak_words: figures.peaks[index],
            reads: accesses.reads.round() as u64,
            fills: accesses.fills.round() as u64,
            updates: accesses.updates.round() as u64,
            energy_pj: figures.level_energies[index],
        };
        self.levels = figures.accesses.iter().enumerate().map(level).collect();
    }

    /// What `plansmith map fuse --json` prints.
    pub fn to_report(&self) -> Report {
        Report::of(self)
    }
}
