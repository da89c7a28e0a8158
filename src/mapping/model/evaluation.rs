//! The full account of one mapping, with names.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Fault, Model, Score, Scratch, ideal};
use crate::mapping::spec::Density;
use crate::mapping::spec::loops::{Resolved, Uncovered};
use crate::mapping::spec::names::{index_of, members};
use crate::mapping::spec::workload::Tensor;
use crate::mapping::spec::{Mapping, Problem, constraints};
use crate::{Error, Result};

/// What makes a mapping invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Violation {
    /// The tiles, or their metadata, do not fit a buffer.
    Capacity,
    /// The spatial loops need more instances than there are.
    Fanout,
    /// A dimension's factors do not multiply to its size.
    Factors,
    /// No level keeps one of the tensors.
    Bypass,
    /// The tiles fill less of a buffer than its `min_utilization`.
    Underused,
    /// A row's order is not a permutation, or its set of kept tensors has a stray bit.
    Malformed,
    /// A count would not fit 64 bits.
    Overflow,
    /// A sparse format has too few ranks for the loops, or does not match that of the next level.
    Format,
}

/// Why a mapping is invalid.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Invalid {
    /// The kind of cause.
    #[serde(rename = "invalid")]
    pub violation: Violation,
    /// The level at fault, if one is.
    pub level: Option<String>,
    /// How much the mapping needs: words, bits of metadata, instances, ranks, or the product of its factors.
    pub needed: u64,
    /// How much there is.
    pub available: u64,
    /// The cause as a sentence.
    pub message: String,
}

/// Where the energy of each access comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum EnergySource {
    /// An energy reference table, such as Accelergy's.
    #[serde(rename = "ert")]
    Table,
    /// Timeloop's built-in figures.
    BuiltIn,
    /// An attribute of the component.
    Attribute,
    /// Plansmith's own model of the component.
    Estimate,
    /// More than one of those.
    Mixed,
}

/// One kept tensor at one level. Counts are scalar and for one instance, unless they say total.
///
/// They are the actual ones, unless they say otherwise. What the algorithmic ones have beyond the
/// actual, gated and skipped is lost to compression or left out by a level above.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TensorCost {
    /// The tensor's name.
    pub name: String,
    /// The words in a tile's bounding box.
    pub tile: u64,
    /// The words of the buffer in use.
    pub capacity: u64,
    /// Words read.
    pub reads: u64,
    /// Words written from above.
    pub fills: u64,
    /// Words written from below.
    pub updates: u64,
    /// Reads of all instances.
    pub total_reads: u64,
    /// Fills of all instances.
    pub total_fills: u64,
    /// Updates of all instances.
    pub total_updates: u64,
    /// The energy of all instances' accesses, metadata included.
    pub energy_pj: f64,
    /// The reads of a dense design.
    pub algorithmic_reads: u64,
    /// The fills of a dense design.
    pub algorithmic_fills: u64,
    /// The updates of a dense design.
    pub algorithmic_updates: u64,
    /// Reads that this level idles through.
    pub gated_reads: u64,
    /// Updates that this level idles through.
    pub gated_updates: u64,
    /// Reads that this level jumps over.
    pub skipped_reads: u64,
    /// Updates that this level jumps over.
    pub skipped_updates: u64,
    /// The metadata of the fullest tile.
    pub metadata_bits: u64,
    /// Metadata read.
    pub metadata_read_bits: u64,
    /// Metadata written from above.
    pub metadata_fill_bits: u64,
    /// Metadata written from below.
    pub metadata_update_bits: u64,
    /// The part of the energy that goes to metadata.
    pub metadata_energy_pj: f64,
}

/// One storage level.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LevelCost {
    /// The level's name.
    pub name: String,
    /// The instances in use.
    pub instances: u64,
    /// The cycles that its bandwidth allows, never fewer than the compute cycles.
    pub cycles: u64,
    /// Accesses, leakage and the network below it together.
    pub energy_pj: f64,
    /// Leakage alone.
    pub leakage_pj: f64,
    /// The network to its children alone.
    pub network_pj: f64,
    /// Where its energies come from.
    pub energy_source: EnergySource,
    /// The area of all its instances, in use or not.
    pub area_um2: f64,
    /// The tensors that it keeps.
    pub tensors: Vec<TensorCost>,
}

/// Figures that no mapping beats, if the design is dense and the outermost level keeps every tensor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ideal {
    /// With every compute unit busy, or at the outermost level's bandwidth.
    pub cycles: u64,
    /// The computes, and one access to each word in the outermost level.
    pub energy_pj: f64,
    /// The product of the two.
    pub edp: f64,
}

/// The cost of a valid mapping.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// Cycles from start to finish.
    pub cycles: u64,
    /// Energy in picojoules, leakage included.
    pub energy_pj: f64,
    /// The share of the compute units' cycles that do work.
    pub utilization: f64,
    /// The multiply-accumulates that run.
    pub computes: u64,
    /// The product of the dimensions.
    pub algorithmic_computes: u64,
    /// The computes that take a cycle and do nothing.
    pub gated_computes: u64,
    /// The computes that the compute unit jumps over.
    pub skipped_computes: u64,
    /// The energy-delay product, in picojoules × cycles.
    pub edp: f64,
    /// The area of the whole architecture.
    pub area_um2: f64,
    /// The level whose bandwidth sets the cycles, or the compute unit.
    pub bound_by: String,
    /// The cycles that the computes alone take.
    pub compute_cycles: u64,
    /// The energy of the computes.
    pub compute_energy_pj: f64,
    /// Where the energies come from.
    pub energy_source: EnergySource,
    /// The bound for this layer on this architecture.
    pub ideal: Ideal,
    /// The storage levels, innermost first.
    #[serde(rename = "breakdown")]
    pub levels: Vec<LevelCost>,
}

/// A mapping's cost, or why it has none.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The cost of a valid mapping, or the cause of an invalid one.
    pub outcome: Result<Cost, Invalid>,
    /// The loop nest, laid out for people.
    pub loop_nest: String,
    /// The problem's warnings, and each constraint that the mapping breaks.
    pub warnings: Vec<String>,
}

impl Evaluation {
    /// The object that `plansmith map eval --json` prints.
    pub fn to_json(&self) -> String {
        self.to_value().to_string()
    }

    pub(crate) fn to_value(&self) -> Value {
        let mut object =
            self.outcome.as_ref().map_or_else(|invalid| json!(invalid), |cost| json!(cost));
        if let Ok(cost) = &self.outcome {
            let counts = |level: &LevelCost| {
                let of = |each: &TensorCost| {
                    let TensorCost { capacity, reads, fills, updates, .. } = each;
                    json!({"capacity": capacity, "instances": level.instances, "reads": reads, "fills": fills, "updates": updates})
                };
                level
                    .tensors
                    .iter()
                    .map(|each| (each.name.clone(), of(each)))
                    .collect::<Map<_, _>>()
                    .into()
            };
            let used = cost.levels.iter().filter(|level| !level.tensors.is_empty());
            object["levels"] =
                used.map(|level| (level.name.clone(), counts(level))).collect::<Map<_, _>>().into();
        }
        object["loop_nest"] = json!(self.loop_nest);
        object["warnings"] = json!(self.warnings);
        object
    }
}

impl Cost {
    /// A level, and a tensor's figures there unless it bypasses the level.
    pub fn find(&self, level: &str, tensor: &str) -> Result<(&LevelCost, Option<&TensorCost>)> {
        let mut tensors: Vec<&str> = self
            .levels
            .iter()
            .flat_map(|level| &level.tensors)
            .map(|each| each.name.as_str())
            .collect();
        tensors.sort_unstable();
        tensors.dedup();
        index_of("tensor", tensor, tensors.into_iter())?;
        let level = &self.levels
            [index_of("level", level, self.levels.iter().map(|each| each.name.as_str()))?];
        Ok((level, level.tensors.iter().find(|each| each.name == tensor)))
    }
}

impl Fault {
    pub(crate) fn violation(self) -> Violation {
        match self {
            Fault::Malformed { .. } => Violation::Malformed,
            Fault::Factors { .. } => Violation::Factors,
            Fault::BypassedEverywhere { .. } => Violation::Bypass,
            Fault::Fanout { .. } => Violation::Fanout,
            Fault::Format { .. } => Violation::Format,
            Fault::Capacity { .. } | Fault::Metadata { .. } => Violation::Capacity,
            Fault::Underused { .. } => Violation::Underused,
            Fault::Overflow => Violation::Overflow,
        }
    }
}

impl EnergySource {
    fn of(from_table: &[Option<f64>], stated: Option<f64>, is_estimated: bool) -> Self {
        match from_table.iter().flatten().count() {
            _ if is_estimated => Self::Estimate,
            0 if stated.is_some() => Self::Attribute,
            0 => Self::BuiltIn,
            found if found == from_table.len() => Self::Table,
            _ => Self::Mixed,
        }
    }
}

impl Problem {
    /// The cost of a mapping. An invalid mapping is an outcome; a name that the problem lacks is an error.
    pub fn evaluate(&self, mapping: &Mapping) -> Result<Evaluation> {
        let Resolved { row, reuse, uncovered } = mapping.resolve(self)?;
        let model = self.model(reuse);
        let mut scratch = model.scratch();
        let score =
            uncovered.map_or_else(|| model.evaluate(&row, &mut scratch), |cause| Err(cause.into()));
        if score == Err(Fault::Overflow) {
            return Err(Error::limit(self.explain(Fault::Overflow, &model).message));
        }
        let warnings =
            [self.warnings.clone(), self.notes(&model), constraints::broken(self, &row)].concat();
        let outcome = score
            .map(|score| self.cost(&model, &scratch, score))
            .map_err(|fault| self.explain(fault, &model));
        Ok(Evaluation { loop_nest: self.loop_nest(&row, &outcome), outcome, warnings })
    }

    /// The cost of the mapping that the files gave.
    pub fn evaluate_given(&self) -> Result<Evaluation> {
        let missing = || {
            Error::invalid(
                "the files have no `mapping`; add one, or find one with `plansmith map search`",
            )
        };
        self.evaluate(self.mapping.as_ref().ok_or_else(missing)?)
    }

    /// The bound for this layer on this architecture.
    pub fn ideal(&self) -> Ideal {
        let (cycles, energy_pj) = ideal::bound(&self.model(self.reuse()));
        Ideal { cycles, energy_pj, edp: cycles as f64 * energy_pj }
    }

    /// What a user should know about how the sparse features were taken.
    fn notes(&self, model: &Model) -> Vec<String> {
        let is_unused =
            |tensor: &&Tensor| tensor.density != Density::FULL && self.optimizations.is_empty();
        let note = |tensor: &Tensor| {
            format!(
                "the density of {} changes nothing, since the design has no sparse optimizations",
                tensor.name
            )
        };
        let is_unstated =
            self.architecture.levels.iter().any(|level| level.network.estimates_hops.is_none());
        let hops = (model.networks.is_some() && self.optimizations.skips_positions() && is_unstated).then(|| {
            "position-skipping belongs to Sparseloop's release of 2022, so hops and the first fills of outputs are counted as there; \
             to compare hops with other designs, give every level the same `network_hops`".to_owned()
        });
        self.workload.tensors.iter().filter(is_unused).map(note).chain(hops).collect()
    }

    fn cost(&self, model: &Model, scratch: &Scratch, score: Score) -> Cost {
        let levels: Vec<_> =
            (0..model.levels.len()).map(|level| self.level_cost(model, scratch, level)).collect();
        let compute = &self.architecture.compute;
        let slowest = levels
            .iter()
            .filter(|level| level.cycles > scratch.compute_cycles)
            .max_by_key(|level| level.cycles);
        let source = EnergySource::of(
            &[compute.table_energy()],
            compute.stated_energy_pj,
            compute.is_estimated,
        );
        let is_uniform =
            levels.iter().all(|level| level.tensors.is_empty() || level.energy_source == source);
        let computes = scratch.sparse.computes;
        Cost {
            cycles: score.cycles,
            energy_pj: score.energy_pj,
            utilization: score.utilization,
            computes: if model.sparse.is_some() { computes.actual } else { model.computes },
            algorithmic_computes: model.computes,
            gated_computes: computes.gated,
            skipped_computes: computes.skipped,
            edp: score.energy_pj * score.cycles as f64,
            area_um2: self.architecture.area_um2(),
            bound_by: slowest.map_or(&compute.name, |level| &level.name).clone(),
            compute_cycles: scratch.compute_cycles,
            compute_energy_pj: scratch.compute_energy,
            energy_source: if is_uniform { source } else { EnergySource::Mixed },
            ideal: self.ideal(),
            levels,
        }
    }

    fn level_cost(&self, model: &Model, scratch: &Scratch, level: usize) -> LevelCost {
        let (hardware, tier) = (&self.architecture.levels[level], &scratch.nest.tiers[level]);
        let tensor_cost = |tensor: usize| {
            let cell = model.cell(level, tensor);
            let (each, total) = (scratch.accesses[cell], scratch.total(model, level, tensor));
            let dense = TensorCost {
                name: self.workload.tensors[tensor].name.clone(),
                tile: model.tensors[tensor].words(&model.clipped(&tier.extents)),
                capacity: scratch.occupied[cell],
                reads: each.reads,
                fills: each.fills,
                updates: each.updates,
                total_reads: total.reads,
                total_fills: total.fills,
                total_updates: total.updates,
                energy_pj: scratch.energies[cell],
                algorithmic_reads: each.reads,
                algorithmic_fills: each.fills,
                algorithmic_updates: each.updates,
                ..TensorCost::default()
            };
            scratch.sparse.amend(cell, dense)
        };
        let tensors: Vec<_> = members(tier.keep).map(tensor_cost).collect();
        LevelCost {
            name: hardware.name.clone(),
            instances: tier.instances.min(hardware.instances()),
            cycles: scratch.cycles[level],
            energy_pj: tensors
                .iter()
                .fold(scratch.leakage[level] + scratch.network_energies[level], |sum, tensor| {
                    sum + tensor.energy_pj
                }),
            leakage_pj: scratch.leakage[level],
            network_pj: scratch.network_energies[level],
            energy_source: EnergySource::of(
                &hardware.table_energies(),
                hardware.stated_energy_pj,
                hardware.is_estimated,
            ),
            area_um2: hardware.area_um2 * hardware.instances() as f64,
            tensors,
        }
    }

    pub(crate) fn explain(&self, fault: Fault, model: &Model) -> Invalid {
        let name = |level: usize| &self.architecture.levels[level].name;
        let (level, needed, available, message) = match fault {
            Fault::Capacity { level, needed } => {
                let (available, copies) = (
                    model.levels[level].capacity,
                    self.architecture.levels[level].multiple_buffering,
                );
                let buffering = if copies == 1.0 {
                    String::new()
                } else {
                    format!(" with {copies}-fold buffering")
                };
                (
                    Some(level),
                    needed,
                    available,
                    format!(
                        "the tiles at {} need {needed} words, and it holds {available}{buffering}",
                        name(level)
                    ),
                )
            }
            Fault::Fanout { level, axis, needed, available } => {
                let axis = ["X", "Y"][axis];
                (
                    Some(level),
                    needed,
                    available,
                    format!(
                        "the spatial loops of {} need {needed} instances along {axis}, and it has {available}",
                        name(level)
                    ),
                )
            }
            Fault::Underused { level, used } => {
                let least = model.levels[level].least_use;
                (
                    Some(level),
                    least,
                    used,
                    format!(
                        "the tiles at {} take {used} words, and its min_utilization asks for {least}",
                        name(level)
                    ),
                )
            }
            Fault::Factors { dimension, product } => {
                let message = Uncovered { dimension, product }.explain(&self.workload);
                (None, product, self.workload.sizes[dimension], message)
            }
            Fault::Format { level, tensor, cause } => {
                let (needed, available, message) = cause.explain(self, level, tensor);
                (Some(level), needed, available, message)
            }
            Fault::Metadata { level, needed } => {
                let available = self.architecture.levels[level].usable_metadata_bits();
                let message = format!(
                    "the metadata at {} needs {needed} bits, and its metadata_storage_depth and _width hold {available}",
                    name(level)
                );
                (Some(level), needed, available, message)
            }
            Fault::BypassedEverywhere { tensor } => {
                (None, 1, 0, format!("{} bypasses every level", self.workload.tensors[tensor].name))
            }
            Fault::Malformed { level } => (
                Some(level),
                0,
                0,
                format!("the row has an impossible order or set of tensors for {}", name(level)),
            ),
            Fault::Overflow => {
                (None, 0, 0, "the mapping's counts or cycles pass the limit of 64 bits".into())
            }
        };
        Invalid {
            violation: fault.violation(),
            level: level.map(|level| name(level).clone()),
            needed,
            available,
            message,
        }
    }
}
