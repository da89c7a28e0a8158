//! Choosing the next trial. A choice depends only on the seed and the trials so far, so a resumed
//! run goes on as the first would have.

use rand::Rng;
use rand::seq::SliceRandom;

use super::model::{Acquisition, Evidence, Forest};
use super::search::Search;
use super::space::{Column, Kind, Point};
use super::{Strategy, Tuner, noise};
use crate::base::monitor::{Generator, generator};

/// DeepSpeed's share of random trials.
const EXPLORATION: f64 = 0.2;
/// Of a long list, a model scores this many configurations drawn at random, and those that are
/// nearest to a few of the best results.
const SAMPLED: usize = 20_000;
const LEADERS: usize = 4;
const NEIGHBOURS: usize = 1000;
/// The opening trials are each the best of this many random configurations: in a space of a few
/// values each, and in one with ranges.
const OPENING_DRAWS: [usize; 2] = [256, 32];

pub(super) enum Choice {
    Index(usize),
    Point(Point),
}

/// Gives a score for each of a number of configurations; the highest is the most worth trying.
pub(super) type Scorer<'a> = Box<dyn Fn(&[Column], usize) -> Vec<f64> + 'a>;

/// A configuration that is not pending; `None` if no trial is worth making.
pub(super) fn next(tuner: &Tuner) -> Option<Choice> {
    let again = |has_untried| noise::repeat(tuner, has_untried).map(Choice::Index);
    again(tuner.has_untried())
        .or_else(|| tuner.has_untried().then(|| untried(tuner).or_else(|| again(false)))?)
}

fn untried(tuner: &Tuner) -> Option<Choice> {
    let begun = tuner.trials().len() + tuner.pending.len();
    let random = &mut generator(tuner.options.seed, begun as u64);
    let (strategy, count) = (tuner.options.strategy, tuner.space().count());
    let is_blind = strategy == Strategy::Random
        || (strategy == Strategy::Trees && begun > 0 && random.random_bool(EXPLORATION));
    let searched = tuner.space().parameters().filter(|_| !tuner.is_listed());
    if strategy == Strategy::Grid {
        return Some(Choice::Index(tuner.first_untried));
    } else if is_blind {
        return match searched.filter(|_| count == 0) {
            Some(parameters) => Search::new(tuner, parameters, random).any().map(Choice::Point),
            None => Some(Choice::Index(any_untried(tuner, random))),
        };
    }
    let evidence = &Evidence::of(tuner, random);
    let has_ranges = evidence.columns.iter().any(|column| column.kind == Kind::Continuum);
    let design = if has_ranges { 5 + evidence.columns.len().min(20) / 2 } else { 1 };
    let draws = OPENING_DRAWS[usize::from(has_ranges)];
    let is_early = evidence.records.is_empty() || (begun < design && tuner.prior.is_none());
    let scorer: Scorer = match strategy {
        _ if is_early => opening(tuner, evidence, has_ranges),
        Strategy::Trees => {
            let forest = Forest::fit(evidence);
            Box::new(move |candidates, count| forest.scores(candidates, count))
        }
        _ => {
            let acquisition = Acquisition::fit(evidence, random);
            Box::new(move |candidates, count| acquisition.scores(candidates, count))
        }
    };
    if let Some(parameters) = searched {
        let mut search = Search::new(tuner, parameters, random);
        let found =
            if is_early { search.best_of(draws, &scorer) } else { search.climb(&scorer, evidence) };
        return found
            .map(Choice::Point)
            .or((count > 0).then_some(Choice::Index(tuner.first_untried)));
    }
    let mut candidates = candidates(tuner, evidence, random);
    // So that the order of the list does not settle ties.
    candidates.shuffle(random);
    if is_early && tuner.prior.is_none() {
        candidates.truncate(draws);
    }
    let scores = scorer(&tuner.columns(&candidates), candidates.len());
    let best = candidates.iter().zip(scores).max_by(|a, b| a.1.total_cmp(&b.1));
    best.map(|best| Choice::Index(*best.0))
}

/// Before there is enough to learn from, trials follow the prior estimates. Without those, each lies
/// far from those before it. Along ranges they keep towards the middle, where people put their guess.
/// Among a few values they go to the ends, which say most about trends.
fn opening<'a>(tuner: &'a Tuner, evidence: &'a Evidence, has_ranges: bool) -> Scorer<'a> {
    let score = move |candidates: &[Column], row: usize| {
        let nearest = |columns: &[Column], count: usize| {
            let distance = |other: usize| {
                let each = candidates.iter().zip(columns);
                each.map(|(a, b)| (a.values[row] - b.values[other]).powi(2).min(1.0)).sum::<f32>()
            };
            (0..count).map(distance).reduce(f32::min)
        };
        let begun = [
            (&evidence.columns, evidence.records.len()),
            (&evidence.pending, evidence.pending_count),
        ];
        let apart =
            begun.iter().filter_map(|(columns, count)| nearest(columns, *count)).reduce(f32::min);
        let numbers = candidates.iter().filter(|column| !column.is_categorical());
        let off_centre: f32 = numbers.map(|column| column.values[row].powi(2)).sum();
        f64::from(apart.unwrap_or(0.0) + if has_ranges { -off_centre } else { off_centre })
    };
    Box::new(move |candidates, count| match candidates.last().filter(|_| tuner.prior.is_some()) {
        Some(ranks) => ranks.values.iter().map(|&rank| rank.into()).collect(),
        None => (0..count).map(|row| score(candidates, row)).collect(),
    })
}

fn any_untried(tuner: &Tuner, random: &mut Generator) -> usize {
    let count = tuner.space().count();
    let draws = std::iter::repeat_with(|| match u32::try_from(count) {
        Ok(count) => random.random_range(0..count) as usize,
        Err(_) => random.random_range(0..count as u64) as usize,
    });
    { draws }.find(|&index| tuner.is_untried(index)).expect("it is endless")
}

fn candidates(tuner: &Tuner, evidence: &Evidence, random: &mut Generator) -> Vec<usize> {
    let mut all = tuner.untried();
    if all.len() <= SAMPLED + LEADERS * NEIGHBOURS {
        return all;
    }
    let mut chosen = Vec::new();
    for leader in evidence.records.iter().take(LEADERS) {
        // Each change counts, so that one long move comes before many short ones.
        let mut distances = vec![0.0f32; tuner.space().count()];
        for column in tuner.space().columns() {
            let own = column.values[leader.index];
            for (distance, &value) in distances.iter_mut().zip(&column.values) {
                *distance += f32::from(value != own) + (value - own).abs().min(1.0);
            }
        }
        all.select_nth_unstable_by_key(NEIGHBOURS, |&index| (distances[index].to_bits(), index));
        chosen.extend(&all[..NEIGHBOURS]);
    }
    if let Some(ranks) = &tuner.prior {
        all.select_nth_unstable_by(NEIGHBOURS, |&a, &b| {
            ranks.values[b].total_cmp(&ranks.values[a])
        });
        chosen.extend(&all[..NEIGHBOURS]);
    }
    chosen.extend(&*all.partial_shuffle(random, SAMPLED).0);
    chosen
}
