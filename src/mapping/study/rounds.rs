//! How the searches of a study share one time limit.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::{LayerResult, Study, Survey};
use crate::base::monitor::{Monitor, Stop};
use crate::mapping::search::{Method, SearchOptions, Solution};
use crate::mapping::spec::Problem;
use crate::{Control, Progress, Result, Status};

/// A repeated search starts afresh, so it pays only with this many times the seconds it had.
const WORTH_REPEATING: f64 = 2.0;
/// A full search takes about this long before it first reads the clock.
const SHORTEST_FULL_SEARCH: f64 = 4e-3;
/// A shorter one is bounded by a count instead, at a cautious rate.
const EVALUATIONS_A_SECOND: f64 = 1e5;
const FEWEST_EVALUATIONS: u64 = 16;

struct Attempt<'a> {
    problem: &'a Problem,
    solution: Option<Result<Solution>>,
    /// The seconds that its last search had, if they ran out before a proof.
    cut_off_after: Option<f64>,
}

impl Attempt<'_> {
    /// Searches once more and keeps the better answer. Gives the evaluations that it took.
    fn search(&mut self, options: &SearchOptions, share: &Control) -> u64 {
        let started = Instant::now();
        let is_short = share.seconds < SHORTEST_FULL_SEARCH && options.method != Method::Exact;
        let found = if is_short && options.method != Method::Given {
            let count = ((share.seconds * EVALUATIONS_A_SECOND) as u64).max(FEWEST_EVALUATIONS);
            let evaluations = Some(share.evaluations.map_or(count, |limit| limit.min(count)));
            let brief = Control {
                seconds: f64::INFINITY,
                evaluations,
                threads: 1,
                progress: None,
                ..*share
            };
            self.problem
                .search(&SearchOptions { method: Method::Genetic, ..options.clone() }, &brief)
        } else {
            self.problem.search(options, share)
        };
        let is_open = |found: &Solution| matches!(found.status, Status::Feasible | Status::Unknown);
        let is_late = is_short || started.elapsed().as_secs_f64() >= share.seconds;
        self.cut_off_after =
            (is_late && found.as_ref().is_ok_and(is_open)).then_some(share.seconds);
        let spent = found.as_ref().map_or(0, |found| found.evaluations);
        self.solution = Some(match (self.solution.take(), found) {
            (Some(Ok(earlier)), Ok(later)) => Ok(later.after(earlier)),
            (_, found) => found,
        });
        spent
    }
}

impl Study {
    /// The limits of each search, for those who search [`Study::problems`] elsewhere: an equal
    /// part of the time, so that the limit holds even with one worker, and one thread unless the
    /// control names a number.
    pub fn share(&self, control: &Control) -> Result<Control<'static>> {
        // Refuses the limits that a search would refuse.
        Monitor::start(control)?;
        Ok(Control {
            seconds: control.seconds / self.problems.len() as f64,
            evaluations: control.evaluations,
            seed: control.seed,
            threads: control.threads.max(1),
            progress: None,
        })
    }

    /// Searches every problem. They share the time limit; the evaluation limit is for each.
    /// The time that quick proofs leave over goes to the searches that were cut off.
    pub fn search(&self, options: &SearchOptions, control: &Control) -> Result<Survey> {
        let monitor = Monitor::start(control)?;
        let spent = AtomicU64::new(0);
        let Control { evaluations, seed, .. } = *control;
        let (threads, may_cancel) = (monitor.threads, control.progress.is_some());
        let seconds_each =
            |waiting: usize, stop: &Stop| stop.seconds_left() / waiting.div_ceil(threads) as f64;
        let attempt = |problem| Attempt { problem, solution: None, cut_off_after: None };
        let mut attempts: Vec<_> = self.problems.iter().map(attempt).collect();
        let mut open: Vec<_> = attempts.iter_mut().collect();
        while !open.is_empty() {
            let count = open.len();
            let search = |(index, attempt): &mut (usize, &mut &mut Attempt), stop: &Stop| {
                // One search always runs, so that bad options are refused.
                if stop.is_due() && (*index > 0 || attempt.solution.is_some()) {
                    return;
                }
                let relay = |_: &Progress| !stop.is_due();
                let share = Control {
                    seconds: seconds_each(count - *index, stop),
                    evaluations,
                    seed,
                    threads: threads / threads.min(count),
                    progress: may_cancel.then_some(&relay),
                };
                spent.fetch_add(attempt.search(options, &share), Relaxed);
            };
            let progress = || Progress { evaluations: spent.load(Relaxed), ..Progress::default() };
            monitor.run(&mut Vec::from_iter(open.iter_mut().enumerate()), search, progress);

            let had = |attempt: &Attempt| attempt.cut_off_after.unwrap_or(f64::INFINITY);
            open.sort_by(|a, b| had(a).total_cmp(&had(b)));
            while let Some(last) = open.last()
                && seconds_each(open.len(), &monitor.stop) <= WORTH_REPEATING * had(last)
            {
                open.pop();
            }
        }
        let result = |Attempt { problem, solution, .. }: Attempt| {
            solution.map_or_else(
                || Ok(LayerResult::unsearched(problem)),
                |found| found.map(LayerResult::from),
            )
        };
        Ok(self.gather(attempts.into_iter().map(result).collect::<Result<_>>()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_search_keeps_the_better_answer() {
        let text = "
            arch:
              arithmetic: {name: MAC, instances: 16}
              storage:
              - {name: Registers, instances: 16, entries: 16}
              - {name: Buffer, instances: 1, entries: 4096}
              - {name: DRAM, technology: DRAM, instances: 1}
            problem: {shape: gemm_ABZ, instance: {M: 360, N: 240, K: 720}}";
        let problem = &Problem::parse(text).unwrap();
        let after = |limits: &[u64]| {
            let mut attempt = Attempt { problem, solution: None, cut_off_after: None };
            for &limit in limits {
                let control = Control::default().with_seconds(600.0).with_evaluations(limit);
                attempt.search(&SearchOptions::default(), &control);
            }
            assert_eq!(attempt.cut_off_after, None);
            let solution = attempt.solution.unwrap().unwrap();
            (solution.cost().map_or(f64::INFINITY, |cost| cost.edp), solution.evaluations)
        };
        let (short, long) = (after(&[20]), after(&[20_000]));
        assert!(long.0 < short.0);
        assert_eq!(after(&[20, 20_000]), (long.0, short.1 + long.1));
        assert_eq!(after(&[20_000, 20]), (long.0, short.1 + long.1));
    }
}
