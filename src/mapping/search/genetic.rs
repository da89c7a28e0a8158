//! The genetic search: islands that each breed one population and start again when it stalls.
//!
//! It is a steady-state genetic algorithm with binary tournaments. Its operators on tiles, orders
//! and parallel dimensions follow GAMMA (Kao and Krishna, 2020). For a Pareto front, each population
//! minimises a weighted product of the objectives, with weights drawn at random.

use rand::prelude::*;

use super::objective::{Candidate, Figures, Front, compare, improves};
use super::obstacle::Rejections;
use super::space::Space;
use super::variation::Variation;
use crate::base::monitor::{Generator, Stop};
use crate::mapping::model::Scratch;
use crate::mapping::spec::Objective;
use crate::mapping::spec::row::Kind;

const POPULATION: usize = 24;
const MOST_REPAIRS: usize = 48;
/// Evaluations without a better elite after which a population is given up.
const PATIENCE: u64 = 5000;

pub struct Island<'a> {
    space: &'a Space,
    variation: &'a Variation<'a>,
    objectives: &'a [Objective],
    /// For a Pareto front: the weight of each objective's logarithm in this population.
    weights: Option<Vec<f64>>,
    random: Generator,
    /// Best first, so the elites are never replaced.
    population: Vec<Candidate>,
    stalled: u64,
    child: Vec<u32>,
    scratch: Scratch,
    pub best: Option<Candidate>,
    pub front: Front,
    pub rejections: Rejections,
    pub evaluations: u64,
}

impl<'a> Island<'a> {
    pub fn new(
        space: &'a Space,
        variation: &'a Variation<'a>,
        objectives: &'a [Objective],
        pareto: bool,
        random: Generator,
    ) -> Self {
        let mut island = Self {
            space,
            variation,
            objectives,
            weights: pareto.then(Vec::new),
            random,
            population: Vec::new(),
            stalled: 0,
            child: space.blank.clone(),
            scratch: space.model.scratch(),
            best: None,
            front: Front::default(),
            rejections: Rejections::default(),
            evaluations: 0,
        };
        island.restart();
        island
    }

    /// Breeds until `budget` more evaluations are spent.
    pub fn run(&mut self, budget: u64, stop: &Stop) {
        let end = self.evaluations + budget;
        for birth in 1.. {
            if self.evaluations >= end || (birth % 32 == 0 && stop.is_due()) {
                return;
            }
            if self.stalled > PATIENCE {
                self.restart();
            }
            self.breed();
            let before = self.evaluations;
            let figures = self.repair_and_score(end);
            self.stalled += self.evaluations - before;
            figures.into_iter().for_each(|figures| self.admit(figures));
        }
    }

    /// Empties the population. Now and then it starts from a mapping that is known to be good.
    fn restart(&mut self) {
        self.stalled = 0;
        self.population.clear();
        if let Some(weights) = &mut self.weights {
            *weights =
                self.objectives.iter().map(|_| self.random.random::<f64>().powi(3)).collect();
        }
        if self.random.random_ratio(1, 3) {
            self.population
                .extend(self.front.points.choose(&mut self.random).or(self.best.as_ref()).cloned());
        }
    }

    fn breed(&mut self) {
        let Self { variation, population, child, random, .. } = self;
        if population.len() < POPULATION && (population.is_empty() || random.random()) {
            let mutations = if self.evaluations == 0 { 0 } else { random.random_range(1..24) };
            return variation.fresh(child, mutations, random);
        }
        let mut tournament = || {
            &population[random
                .random_range(0..population.len())
                .min(random.random_range(0..population.len()))]
            .row
        };
        let (mother, father) = (tournament(), tournament());
        child.copy_from_slice(mother);
        if random.random_ratio(1, 6) {
            variation.cross(child, father, random);
        }
        variation.mutate(child, random);
        while random.random_bool(0.5) {
            variation.mutate(child, random);
        }
    }

    /// Repairs the child until it is valid. Each attempt is an evaluation.
    fn repair_and_score(&mut self, end: u64) -> Option<Figures> {
        let (space, layout) = (self.space, self.space.layout);
        for repairs in 0.. {
            self.evaluations += 1;
            let arranged = self.variation.arrange(&mut self.child, &mut self.random);
            let fault = match arranged.and_then(|()| space.evaluate(&self.child, &mut self.scratch))
            {
                Ok(figures) => {
                    let units = || {
                        (0..layout.levels)
                            .flat_map(|level| layout.loops(&self.child, level, Kind::Spatial))
                            .map(|each| each.2)
                            .product()
                    };
                    let is_allowed =
                        space.rules.least_parallelism == 0.0 || space.is_parallel_enough(units());
                    self.rejections.too_serial |= !is_allowed;
                    return is_allowed.then_some(figures);
                }
                Err(fault) => fault,
            };
            if repairs == MOST_REPAIRS
                || self.evaluations >= end
                || !self.variation.repair(&mut self.child, fault, &mut self.random)
            {
                self.rejections.add(1, fault);
                break;
            }
        }
        None
    }

    fn order(&self, a: &Figures, b: &Figures) -> std::cmp::Ordering {
        let Some(weights) = &self.weights else {
            return compare(self.objectives, a, b).then_with(|| compare(&[Objective::Edp], a, b));
        };
        let blend = |figures| {
            self.objectives
                .iter()
                .zip(weights)
                .map(|(each, weight)| weight * each.of(figures).max(1e-300).ln())
                .sum::<f64>()
        };
        blend(a).total_cmp(&blend(b))
    }

    fn admit(&mut self, figures: Figures) {
        if improves(self.objectives, &figures, self.best.as_ref()) {
            self.best = Some(Candidate { row: self.child.clone(), figures });
        }
        if self.weights.is_some() {
            self.front.offer(self.objectives, &self.child, figures);
        }
        let at =
            self.population.partition_point(|known| self.order(&known.figures, &figures).is_lt());
        if let Some(twin) = self
            .population
            .get(at)
            .filter(|known| self.order(&known.figures, &figures).is_eq())
            .map(|_| at)
        {
            // An equal replaces its twin: the population stays varied and drifts across plateaus.
            self.population[twin].row.copy_from_slice(&self.child);
        } else if at < POPULATION {
            let mut row = if self.population.len() == POPULATION {
                self.population.pop().map(|worst| worst.row).unwrap_or_default()
            } else {
                Vec::new()
            };
            row.clone_from(&self.child);
            self.population.insert(at, Candidate { row, figures });
            self.stalled = if at == 0 { 0 } else { self.stalled };
        }
    }
}
