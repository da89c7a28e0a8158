//! Finding the configuration with the highest score, in a space that is too large to score whole.
//!
//! Random draws and the leaders' neighbours give a few starts. Each climbs as a (1 + λ) evolution
//! strategy whose step adapts itself (Beyer and Schwefel, 2002), and the lower ones are dropped.

use rand::Rng;

use super::Tuner;
use super::choice::Scorer;
use super::model::Evidence;
use super::space::{Parameters, Point, Sampler};
use crate::base::monitor::Generator;

const DRAWN: usize = 256;
const LEADERS: usize = 4;
const NEIGHBOURS: usize = 64;
const OFFSPRING: usize = 32;
/// How many climbers go on, and for how many generations, stage by stage.
const STAGES: [(usize, usize); 3] = [(5, 4), (2, 6), (1, 16)];
/// A model of more results than this is slow, so it gets half the draws and generations.
const MANY_RESULTS: usize = 128;
/// A climber stops after this many generations in a row without a gain.
const PATIENCE: usize = 3;
/// The evaluations of constraints that one choice may spend on repairs.
const EFFORT: usize = 200_000;
/// Tries to find one untried configuration, before the space is taken to be spent.
const ATTEMPTS: usize = 20_000;

struct Climber {
    point: Point,
    score: f64,
    /// The length of a step, as a share of each range.
    reach: f64,
    stalled: usize,
}

pub(super) struct Search<'a> {
    tuner: &'a Tuner,
    sampler: Sampler<'a>,
}

impl<'a> Search<'a> {
    pub fn new(tuner: &'a Tuner, space: &'a Parameters, random: &'a mut Generator) -> Self {
        Self { tuner, sampler: Sampler { space, random, effort: EFFORT } }
    }

    fn is_untried(&self, point: &[f64]) -> bool {
        self.tuner.catalog.index(point).is_none_or(|index| self.tuner.is_untried(index))
    }

    /// An untried configuration. Where constraints defeat random draws, it walks from a valid one.
    pub fn any(&mut self) -> Option<Point> {
        self.sampler.effort = EFFORT;
        let mut walker = self.sampler.example();
        for _ in 0..ATTEMPTS {
            let drawn = (self.sampler.effort > 0).then(|| self.sampler.draw()).flatten();
            if let Some(point) = drawn.or_else(|| self.sampler.near(&walker, 0.1)) {
                walker = point;
            }
            if self.is_untried(&walker) {
                return Some(walker);
            }
        }
        None
    }

    pub fn best_of(&mut self, draws: usize, scorer: &Scorer) -> Option<Point> {
        let drawn = self.drawn(draws);
        self.best(drawn, scorer).map(|best| best.point).or_else(|| self.any())
    }

    pub fn climb(&mut self, scorer: &Scorer, evidence: &Evidence) -> Option<Point> {
        let (mut climbers, haste) =
            (Vec::new(), 1 + usize::from(evidence.records.len() > MANY_RESULTS));
        for leader in evidence.records.iter().take(LEADERS) {
            let from = self.tuner.catalog.point(leader.index);
            let neighbours = self.offspring(&from, NEIGHBOURS / haste, 0.5, 8.0);
            climbers.extend(self.best(neighbours, scorer));
        }
        for _ in 0..LEADERS {
            let drawn = self.drawn(DRAWN / LEADERS / haste);
            climbers.extend(self.best(drawn, scorer));
        }
        for (count, generations) in STAGES {
            climbers.sort_by(|a, b| b.score.total_cmp(&a.score));
            climbers.truncate(count);
            for climber in &mut climbers {
                for _ in 0..generations / haste {
                    if climber.stalled == PATIENCE {
                        break;
                    }
                    let offspring = self.offspring(
                        &climber.point,
                        OFFSPRING,
                        (3.0 * climber.reach).min(0.5),
                        4.0,
                    );
                    match self.best(offspring, scorer).filter(|best| best.score > climber.score) {
                        Some(best) => *climber = best,
                        None => {
                            (climber.reach, climber.stalled) =
                                (0.3 * climber.reach, climber.stalled + 1)
                        }
                    }
                }
            }
        }
        climbers.pop().map(|best| best.point).or_else(|| self.any())
    }

    /// Each with a reach. They may spend an eighth of the effort that is left.
    fn drawn(&mut self, count: usize) -> Vec<(Point, f64)> {
        let spared = self.sampler.effort - self.sampler.effort / 8;
        let draw = |_| Some(((self.sampler.effort > spared).then(|| self.sampler.draw())??, 0.1));
        (0..count).filter_map(draw).collect()
    }

    /// Each with its reach, which lies up to `octaves` below `most`.
    fn offspring(
        &mut self,
        from: &[f64],
        count: usize,
        most: f64,
        octaves: f64,
    ) -> Vec<(Point, f64)> {
        let child = |_| {
            let reach = most * (-octaves * self.sampler.random.random::<f64>()).exp2();
            Some((self.sampler.near(from, reach)?, reach))
        };
        (0..count).filter_map(child).collect()
    }

    /// The untried candidate with the highest score.
    fn best(&self, candidates: Vec<(Point, f64)>, scorer: &Scorer) -> Option<Climber> {
        let (mut points, reaches): (Vec<_>, Vec<_>) = candidates.into_iter().unzip();
        let scores = scorer(&self.sampler.space.columns(&points), points.len());
        let mut order: Vec<usize> = (0..points.len()).collect();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let at = order.into_iter().find(|&at| self.is_untried(&points[at]))?;
        Some(Climber {
            point: points.swap_remove(at),
            score: scores[at],
            reach: reaches[at],
            stalled: 0,
        })
    }
}
