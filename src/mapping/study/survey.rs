//! The results of a study: tables, totals and the Pareto front of designs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Study, Sweep};
use crate::base::error::ensure;
use crate::formats::{json, table};
use crate::mapping::search::Solution;
use crate::mapping::spec::{Objective, Problem};
use crate::{Result, Status, Summary};

/// The best mapping of one layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LayerResult {
    /// The layer's file, without its folder and ending.
    #[serde(default)]
    pub name: String,
    /// How its search ended.
    pub status: Status,
    /// The mapping's cycles.
    pub cycles: Option<u64>,
    /// Its energy.
    pub energy_pj: Option<f64>,
    /// Their product.
    pub edp: Option<f64>,
    /// The share of the compute units' cycles that do work.
    pub utilization: Option<f64>,
    /// The multiply-accumulates that run.
    pub computes: Option<u64>,
    /// How far the bound lies from the best.
    pub gap: Option<f64>,
    /// The earlier, equal layer whose search this one shares.
    pub same_as: Option<String>,
    /// Why no mapping was found.
    pub message: Option<String>,
    /// Timeloop's directives.
    #[serde(default)]
    pub mapping: Value,
    #[serde(default, skip_serializing)]
    warnings: Vec<String>,
    #[serde(default, skip_serializing)]
    objectives: Vec<Objective>,
    #[serde(skip_serializing)]
    bound: Option<f64>,
    #[serde(default, skip_serializing)]
    evaluations: u64,
}

impl From<Solution> for LayerResult {
    fn from(mut solution: Solution) -> Self {
        let mapping = solution.directives.drain(..).next().unwrap_or_default();
        let cost = solution.cost();
        Self {
            name: String::new(),
            status: solution.status,
            cycles: cost.map(|cost| cost.cycles),
            energy_pj: cost.map(|cost| cost.energy_pj),
            edp: cost.map(|cost| cost.edp),
            utilization: cost.map(|cost| cost.utilization),
            computes: cost.map(|cost| cost.computes),
            gap: solution.gap,
            same_as: None,
            message: solution.obstacle.map(|cause| cause.message),
            mapping,
            warnings: solution.warnings,
            objectives: solution.objectives,
            bound: solution.bound,
            evaluations: solution.evaluations,
        }
    }
}

impl LayerResult {
    pub(super) fn unsearched(problem: &Problem) -> Self {
        let warning = "the time ran out before every layer was searched; give more seconds";
        Self {
            name: String::new(),
            status: Status::Unknown,
            cycles: None,
            energy_pj: None,
            edp: None,
            utilization: None,
            computes: None,
            gap: None,
            same_as: None,
            message: None,
            mapping: Value::Null,
            warnings: problem.warnings.iter().cloned().chain([warning.into()]).collect(),
            objectives: Vec::new(),
            bound: None,
            evaluations: 0,
        }
    }
}

/// The layers of a network, one after another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// The sum of their cycles.
    pub cycles: u64,
    /// The sum of their energies.
    pub energy_pj: f64,
    /// The product of those two sums.
    pub edp: f64,
}

/// One design, with every layer on it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DesignResult {
    /// The value of each sweep.
    pub settings: Vec<String>,
    /// The weakest status of its layers.
    pub status: Status,
    /// The area of the architecture.
    pub area_um2: f64,
    /// `None` if some layer has no mapping.
    pub totals: Option<Totals>,
    /// Whether no other design is at least as good in area and energy-delay product, and better in one.
    /// Only designs under the same densities are compared.
    pub on_front: bool,
    /// The layers in order.
    pub layers: Vec<LayerResult>,
}

/// What a study found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Survey {
    /// `Optimal` if some design has a mapping for every layer, and every design's result is proved.
    pub status: Status,
    /// The name of each sweep.
    pub sweeps: Vec<String>,
    /// One for each combination of the sweeps' values; one in all without sweeps.
    pub designs: Vec<DesignResult>,
    /// The different searches.
    pub searches: usize,
    /// Where the figures of resized parts come from.
    pub notes: Vec<String>,
    /// What a user should know about the inputs.
    pub warnings: Vec<String>,
    #[serde(skip)]
    summary: Summary,
    /// The positions of the sweeps that vary a density.
    #[serde(skip)]
    pub(crate) densities: Vec<usize>,
}

fn weakest(statuses: impl Iterator<Item = Status>) -> Option<Status> {
    statuses.max_by_key(|status| {
        [Status::Optimal, Status::Feasible, Status::Unknown, Status::Infeasible]
            .iter()
            .position(|each| each == status)
    })
}

fn totals(layers: &[LayerResult]) -> Option<Totals> {
    let cycles = layers.iter().try_fold(0_u64, |sum, layer| sum.checked_add(layer.cycles?))?;
    let energy_pj = layers.iter().map(|layer| layer.energy_pj).sum::<Option<f64>>()?;
    Some(Totals { cycles, energy_pj, edp: energy_pj * cycles as f64 })
}

/// A design's total in an objective that adds up over layers, and a bound on it.
fn total_and_bound(design: &DesignResult, objective: Objective) -> [Option<f64>; 2] {
    let bounds = || design.layers.iter().map(|layer| layer.bound);
    match objective {
        Objective::Energy => [design.totals.map(|all| all.energy_pj), bounds().sum()],
        Objective::Latency => [design.totals.map(|all| all.cycles as f64), bounds().sum()],
        // By Cauchy and Schwarz, ΣE × ΣT is at least (Σ√(E × T))².
        Objective::Edp => {
            let roots: Option<f64> = bounds().map(|bound| bound.map(f64::sqrt)).sum();
            [design.totals.map(|all| all.edp), roots.map(|sum| sum * sum)]
        }
        _ => [None, None],
    }
}

/// The best design's total, and the least bound of any design that may have a mapping.
fn summary(status: Status, designs: &[DesignResult], solved: &[LayerResult]) -> Summary {
    let objective = solved.iter().find_map(|layer| layer.objectives.first());
    let (mut best, mut least) = (f64::INFINITY, Some(f64::INFINITY));
    for design in designs.iter().filter(|design| design.status != Status::Infeasible) {
        let [total, bound] = objective.map_or([None; 2], |&each| total_and_bound(design, each));
        best = best.min(total.unwrap_or(best));
        least = least.zip(bound).map(|(least, bound)| least.min(bound).min(best));
    }
    // The bound on a product goes through square roots, which round.
    let least = least.map(|least| if least >= best * (1.0 - 1e-12) { best } else { least });
    let [best, least] = [Some(best), least].map(|figure| figure.filter(|each| each.is_finite()));
    Summary::new(
        status,
        best,
        least,
        solved.iter().fold(0, |sum, layer| layer.evaluations.saturating_add(sum)),
    )
}

/// Whether each (area, energy-delay product) point is on their Pareto front.
pub(super) fn on_front(points: &[Option<(f64, f64)>]) -> Vec<bool> {
    let mut ranked: Vec<_> = (0..points.len()).filter_map(|at| Some((points[at]?, at))).collect();
    ranked.sort_by(|a, b| a.0.0.total_cmp(&b.0.0).then(a.0.1.total_cmp(&b.0.1)));
    let (mut last, mut marks) = ((0.0, f64::INFINITY), vec![false; points.len()]);
    for (point, at) in ranked {
        marks[at] = point.1 < last.1 || point == last;
        last = if marks[at] { point } else { last };
    }
    marks
}

fn mark_front(designs: Vec<&mut DesignResult>) {
    let points: Vec<_> = designs.iter().map(|it| Some((it.area_um2, it.totals?.edp))).collect();
    designs.into_iter().zip(on_front(&points)).for_each(|(design, mark)| design.on_front = mark);
}

impl Study {
    /// The results, from the JSON of a solution for each of [`Study::problems`]. A search that
    /// could not be run is `{"status": "unknown", "message": ...}`, with the cause.
    pub fn survey(&self, solutions: &[impl AsRef<str>]) -> Result<Survey> {
        ensure!(
            solutions.len() == self.problems.len(),
            "the study has {} problems, and there are {} solutions",
            self.problems.len(),
            solutions.len()
        );
        let read = |(text, problem): (&str, &Problem)| {
            let mut layer: LayerResult = json::parse(text)?;
            let failure = layer.message.clone().filter(|_| layer.objectives.is_empty());
            // A problem that crossed to another process has lost the warnings about its files.
            layer.warnings.splice(0..0, problem.warnings.iter().cloned());
            layer.warnings.extend(failure);
            Ok(layer)
        };
        let texts = solutions.iter().map(AsRef::as_ref);
        let solved = texts.zip(&self.problems).map(read).collect::<Result<_>>()?;
        Ok(self.gather(solved))
    }

    pub(super) fn gather(&self, solved: Vec<LayerResult>) -> Survey {
        let mut designs = Vec::new();
        for design in &self.designs {
            let mut firsts = std::collections::HashMap::new();
            let layer = |(position, (name, index)): (usize, &(String, usize))| {
                let first = *firsts.entry(*index).or_insert(position);
                LayerResult {
                    name: name.clone(),
                    same_as: (first != position).then(|| design.layers[first].0.clone()),
                    ..solved[*index].clone()
                }
            };
            let layers: Vec<_> = design.layers.iter().enumerate().map(layer).collect();
            designs.push(DesignResult {
                settings: design.settings.clone(),
                status: weakest(layers.iter().map(|layer| layer.status)).unwrap_or(Status::Unknown),
                area_um2: self.problems[design.layers[0].1].architecture.area_um2(),
                totals: totals(&layers),
                on_front: false,
                layers,
            });
        }
        let is_density = |&at: &usize| matches!(self.sweeps[at], Sweep::Density(..));
        let densities: Vec<usize> = (0..self.sweeps.len()).filter(is_density).collect();
        let mut rivals = BTreeMap::<Vec<String>, Vec<&mut DesignResult>>::new();
        for design in &mut designs {
            let workload = densities.iter().map(|&at| design.settings[at].clone()).collect();
            rivals.entry(workload).or_default().push(design);
        }
        rivals.into_values().for_each(mark_front);
        let mut seen = std::collections::HashSet::new();
        let mut warnings: Vec<String> = solved
            .iter()
            .flat_map(|layer| &layer.warnings)
            .filter(|warning| seen.insert(*warning))
            .cloned()
            .collect();
        if !self.sweeps.is_empty()
            && !self.notes.is_empty()
            && designs.iter().all(|design| design.area_um2 == 0.0)
        {
            warnings.push("every area is 0, since the files have no ART and name no technology; the front holds only the least energy-delay product".into());
        }
        let any = |status: Status| designs.iter().any(|design| design.status == status);
        let status = match (any(Status::Optimal), any(Status::Feasible), any(Status::Unknown)) {
            (true, false, false) => Status::Optimal,
            (false, false, false) => Status::Infeasible,
            (false, false, true) => Status::Unknown,
            _ => Status::Feasible,
        };
        Survey {
            status,
            summary: summary(status, &designs, &solved),
            sweeps: self.sweeps.iter().map(|sweep| sweep.column().0).collect(),
            searches: solved.len(),
            notes: self.notes.clone(),
            designs,
            warnings,
            densities,
        }
    }
}

fn cell(value: Option<impl ToString>) -> String {
    value.map_or(String::new(), |value| value.to_string())
}

impl Survey {
    /// The figures with which every search's result starts: those of the best design's totals.
    pub fn summary(&self) -> Summary {
        self.summary
    }

    /// The object that `plansmith map network --json` and `map sweep --json` print. Without sweeps,
    /// the one design's keys stand in place of `designs`.
    pub fn to_json(&self) -> String {
        let mut object = self.summary.followed_by(json!(self));
        if let (Value::Object(keys), [design], []) =
            (&mut object, &self.designs[..], &self.sweeps[..])
        {
            keys.retain(|key, _| key != "designs");
            keys.extend([
                ("area_um2".into(), json!(design.area_um2)),
                ("totals".into(), json!(design.totals)),
                ("layers".into(), json!(design.layers)),
            ]);
        }
        object.to_string()
    }

    /// A header and a row for each design; without sweeps, a row for each layer and one of totals.
    pub(crate) fn rows(&self) -> Vec<Vec<String>> {
        let words = |names: &[&str]| names.iter().map(|name| name.to_string()).collect::<Vec<_>>();
        let sums = |design: &DesignResult| {
            let totals = design.totals;
            vec![
                design.status.to_string(),
                cell(totals.map(|all| all.cycles)),
                cell(totals.map(|all| all.energy_pj)),
                cell(totals.map(|all| all.edp)),
            ]
        };
        if let ([design], []) = (&self.designs[..], &self.sweeps[..]) {
            let row = |layer: &LayerResult| {
                let figures = [layer.energy_pj, layer.edp, layer.utilization, layer.gap].map(cell);
                [
                    vec![layer.name.clone(), layer.status.to_string(), cell(layer.cycles)],
                    figures.into(),
                    vec![cell(layer.same_as.as_ref())],
                ]
                .concat()
            };
            let header = words(&[
                "layer",
                "status",
                "cycles",
                "energy_pj",
                "edp",
                "utilization",
                "gap",
                "same_as",
            ]);
            let total = [words(&["total"]), sums(design), words(&[""; 3])].concat();
            return [header]
                .into_iter()
                .chain(design.layers.iter().map(row))
                .chain([total])
                .collect();
        }
        let header = [
            self.sweeps.clone(),
            words(&["status", "cycles", "energy_pj", "edp", "area_um2", "on_front"]),
        ]
        .concat();
        let row = |design: &DesignResult| {
            [
                design.settings.clone(),
                sums(design),
                vec![design.area_um2.to_string(), design.on_front.to_string()],
            ]
            .concat()
        };
        [header].into_iter().chain(self.designs.iter().map(row)).collect()
    }

    /// The table as CSV.
    pub fn to_csv(&self) -> String {
        table::to_csv(self.rows())
    }
}
