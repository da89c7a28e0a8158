//! The mapper: the best mapping under the constraints, and how far from the best it can be.

mod driver;
mod exact;
mod genetic;
mod objective;
mod obstacle;
mod space;
mod variation;

use crate::mapping::spec::Objective;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::error::ensure;
use crate::base::monitor::Monitor;
use crate::base::summary;
use crate::mapping::model::{Cost, Evaluation, Invalid};
use crate::mapping::spec::{Mapping, Problem, constraints};
use crate::{Control, Result, Status, Summary};
use objective::{Candidate, Figures};
use space::Space;

/// Which searches run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    /// The genetic search seeds the exact one, and then they run side by side.
    #[default]
    Both,
    /// The genetic search alone, which proves nothing.
    Genetic,
    /// Branch-and-bound alone. On a sparse design or a priced network it is sure only of its bound.
    Exact,
    /// No search: the mapping that the files gave, as when sweeping the designs under one mapping.
    Given,
}

/// What to search for.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SearchOptions {
    /// Ranked: a later one only settles ties. If empty, the `mapper` section's metrics, or else `Edp`.
    pub objectives: Vec<Objective>,
    /// Whether to keep every mapping that no other beats on all the objectives.
    pub pareto: bool,
    /// Which searches run.
    pub method: Method,
    /// Whether factors may overshoot their dimension, to fill an array. No bound covers those mappings.
    pub imperfect: bool,
}

/// A mapping on a Pareto front.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FrontPoint {
    /// The mapping.
    pub mapping: Mapping,
    /// Its figure for each objective.
    pub values: Vec<f64>,
    /// Its cost.
    pub cost: Cost,
}

/// How a search ended, and what it found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution {
    /// `Optimal` only if proved. With a Pareto front, that no point is missing or beaten.
    pub status: Status,
    /// The objectives, as ranked.
    pub objectives: Vec<Objective>,
    /// The best mapping and its evaluation, if any was found.
    pub best: Option<(Mapping, Evaluation)>,
    /// Why none was found, if a cause is known.
    pub obstacle: Option<Invalid>,
    /// The best mapping's figure in the first objective.
    pub objective: Option<f64>,
    /// No mapping is better than this in the first objective.
    pub bound: Option<f64>,
    /// How far the bound lies from the best, as a share of the best.
    pub gap: Option<f64>,
    /// Mappings scored and nodes of the exact search opened.
    pub evaluations: u64,
    /// The Pareto front, if it was asked for, in ranked order.
    pub front: Vec<FrontPoint>,
    /// What a user should know about the inputs.
    pub warnings: Vec<String>,
    /// The directives of the best mapping, then of each point on the front.
    pub(super) directives: Vec<Value>,
    /// The best mapping as the search ranked it.
    figures: Option<Figures>,
}

impl Solution {
    /// The figures with which every search's result starts.
    pub fn summary(&self) -> Summary {
        let Self { status, objective, bound, gap, evaluations, .. } = *self;
        Summary { status, objective, bound, gap, evaluations }
    }

    /// The cost of the best mapping.
    pub fn cost(&self) -> Option<&Cost> {
        self.best.as_ref()?.1.outcome.as_ref().ok()
    }

    /// The better of two searches of one problem, with the evaluations of both.
    pub(super) fn after(self, earlier: Self) -> Self {
        let is_worse = earlier.figures.is_some_and(|old| {
            self.figures.is_none_or(|new| objective::compare(&self.objectives, &new, &old).is_gt())
        });
        let evaluations = self.evaluations + earlier.evaluations;
        Self { evaluations, ..if is_worse { earlier } else { self } }
    }

    /// The object that `plansmith map search --json` prints.
    pub fn to_json(&self) -> String {
        self.to_value().to_string()
    }

    pub(crate) fn to_value(&self) -> Value {
        let mut object = self.summary().followed_by(json!({"objectives": self.objectives}));
        let details = self
            .best
            .as_ref()
            .map_or_else(|| json!(self.obstacle), |(_, evaluation)| evaluation.to_value());
        for (key, value) in details.as_object().into_iter().flatten() {
            object[key] = value.clone();
        }
        (object["mapping"], object["warnings"]) =
            (json!(self.directives.first()), json!(self.warnings));
        let point = |(point, mapping): (&FrontPoint, &Value)| {
            let Cost { cycles, energy_pj, edp, utilization, .. } = point.cost;
            json!({"values": point.values, "cycles": cycles, "energy_pj": energy_pj, "edp": edp, "utilization": utilization, "mapping": mapping})
        };
        if !self.front.is_empty() {
            object["front"] = self.front.iter().zip(&self.directives[1..]).map(point).collect();
        }
        object
    }
}

impl Problem {
    /// Searches for the best mapping under the constraints. A mapping in the files is only a starting point.
    pub fn search(&self, options: &SearchOptions, control: &Control) -> Result<Solution> {
        let monitor = Monitor::start(control)?;
        if options.method == Method::Given {
            return self.given(options);
        }
        if let Some(refusal) = &self.constraints.unsearchable {
            return Err(refusal.clone());
        }
        let objectives = self.objectives(options)?;
        let imperfect = options.imperfect || self.allows_imperfect;
        let space = Space::new(self);
        ensure!(
            options.method != Method::Exact || (space.is_enumerable() && !imperfect),
            "the exact search alone covers neither imperfect factors nor skipping across an array"
        );
        let obstacle = obstacle::find(self, &space, imperfect);
        let is_hopeless = obstacle.is_some();
        let plan = driver::Plan {
            objectives: &objectives,
            genetic: options.method != Method::Exact,
            exact: options.method != Method::Genetic
                && (!imperfect
                    || (space.is_exact() && obstacle::find(self, &space, false).is_none())),
            pareto: options.pareto,
            imperfect,
        };
        let outcome = if is_hopeless {
            driver::Outcome::default()
        } else {
            driver::run(&space, &plan, self.seed(&space, imperfect), &monitor)
        };

        let finish = |candidate: &Candidate| {
            let mut row = candidate.row.clone();
            // Their places change a sparse design's cost, so there the search has chosen them.
            if space.model.is_dense() {
                space.place_unit_loops(&mut row);
            }
            let mapping = Mapping::from_row(self, &row, &space.model.reuse);
            self.evaluate(&mapping).map(|evaluation| (mapping, evaluation))
        };
        let best = outcome.best.as_ref().map(finish).transpose()?;
        let mut front = Vec::new();
        for candidate in &outcome.front.points {
            let (mapping, evaluation) = finish(candidate)?;
            let values =
                objectives.iter().map(|each| each.shown(each.of(&candidate.figures))).collect();
            front.extend(evaluation.outcome.ok().map(|cost| FrontPoint { mapping, values, cost }));
        }
        let status = Status::of(best.is_some(), is_hopeless || (outcome.is_proved && !imperfect));
        let bound = outcome.bound.filter(|bound| !imperfect && bound.is_finite());
        let reached = outcome.best.as_ref().map(|best| objectives[0].of(&best.figures));
        let shown = |minimised: f64| objectives[0].shown(minimised);
        let mappings =
            best.iter().map(|best| &best.0).chain(front.iter().map(|point| &point.mapping));
        Ok(Solution {
            status,
            objective: reached.map(shown),
            bound: bound.map(shown),
            gap: bound
                .zip(reached)
                .map(|(bound, reached)| summary::gap(shown(reached), shown(bound.min(reached)))),
            obstacle: obstacle
                .or_else(|| outcome.rejections.explain(self, &space))
                .filter(|_| best.is_none()),
            evaluations: outcome.evaluations,
            warnings: best.as_ref().map_or(&self.warnings, |best| &best.1.warnings).clone(),
            directives: mappings.map(|mapping| self.directives(mapping)).collect::<Result<_>>()?,
            figures: outcome.best.map(|best| best.figures),
            objectives,
            best,
            front,
        })
    }

    fn given(&self, options: &SearchOptions) -> Result<Solution> {
        ensure!(!options.pareto, "a Pareto front needs a search, and the method `given` has none");
        let evaluation = self.evaluate_given()?;
        let obstacle = evaluation.outcome.as_ref().err().cloned();
        let mapping = self.mapping.clone().filter(|_| obstacle.is_none());
        let objectives = self.objectives(options)?;
        let mut objective = None;
        if let Some(resolved) = mapping.as_ref().map(|each| each.resolve(self)).transpose()? {
            let space = Space { model: self.model(resolved.reuse), ..Space::new(self) };
            let figures = space.evaluate(&resolved.row, &mut space.model.scratch()).ok();
            objective = figures.map(|figures| objectives[0].shown(objectives[0].of(&figures)));
        }
        Ok(Solution {
            status: if mapping.is_some() { Status::Feasible } else { Status::Infeasible },
            objective,
            objectives,
            directives: mapping.iter().map(|each| self.directives(each)).collect::<Result<_>>()?,
            warnings: evaluation.warnings.clone(),
            best: mapping.map(|mapping| (mapping, evaluation)),
            obstacle,
            bound: None,
            gap: None,
            evaluations: 1,
            front: Vec::new(),
            figures: None,
        })
    }

    pub(crate) fn objectives(&self, options: &SearchOptions) -> Result<Vec<Objective>> {
        let listed = if options.objectives.is_empty() {
            self.metrics.clone()?
        } else {
            options.objectives.clone()
        };
        let mut objectives = Vec::new();
        for objective in listed {
            objectives.extend((!objectives.contains(&objective)).then_some(objective));
        }
        if options.pareto && objectives.len() < 2 {
            ensure!(options.objectives.is_empty(), "a Pareto front needs two objectives or more");
            return Ok(vec![Objective::Energy, Objective::Latency]);
        }
        Ok(if objectives.is_empty() { vec![Objective::Edp] } else { objectives })
    }

    /// The files' mapping, if it lies in the space.
    fn seed(&self, space: &Space, imperfect: bool) -> Option<Candidate> {
        let resolved =
            self.mapping.as_ref()?.resolve(self).ok().filter(|each| each.uncovered.is_none())?;
        let (row, mut scratch) = (resolved.row, space.model.scratch());
        let figures = space.evaluate(&row, &mut scratch).ok()?;
        let mut levels = scratch.nest.tiers.iter().zip(&space.rules.levels);
        let fits = levels.all(|(tier, rules)| rules.keep & !tier.keep == 0);
        (fits
            && (imperfect || scratch.nest.padded == 0)
            && constraints::broken(self, &row).is_empty())
        .then_some(Candidate { row, figures })
    }
}
