//! A long chain as a short one, whose schedules come quickly and carry over.
//!
//! Each run of stages becomes one stage, and a few schedules of that run become its options. So a
//! run need not fit in memory whole, and a schedule of the short chain is a real one of the long.

use std::ops::Range;

use super::meter::Meter;
use super::needs::{Accounting, Needs};
use super::search::Search;
use super::walk::{Reading, keep_all};
use super::{Chain, Op, Operation, Schedule};
use crate::Result;

/// The lengths that are tried in turn. Each takes several times as long as the one before.
const LENGTHS: [usize; 3] = [80, 200, 400];
/// The schedules of a run, beside the one that keeps all.
const OPTIONS: i32 = 7;
const RUN_SLOTS: usize = 120;

pub(super) struct Coarse<'a> {
    fine: &'a Chain,
    pub(super) chain: Chain,
    /// For each stage of `chain`: the stages that it stands for, and the schedule of each option.
    runs: Vec<(Range<usize>, Vec<Schedule>)>,
}

/// The lengths to which it pays to shorten `chain`.
pub(super) fn lengths(chain: &Chain) -> impl Iterator<Item = usize> {
    let stages = chain.stages();
    LENGTHS.into_iter().filter(move |length| stages >= 300.max(length * 9 / 4))
}

impl<'a> Coarse<'a> {
    /// `None` if the search must stop.
    pub(super) fn new(fine: &'a Chain, length: usize, meter: &Meter) -> Result<Option<Self>> {
        let (x, loss) = (fine.x(), fine.stages());
        let cuts = cuts(fine, length);
        let (mut runs, mut options, mut nograd) = (Vec::new(), Vec::new(), Vec::new());
        for run in cuts.windows(2).map(|ends| ends[0]..ends[1]) {
            let part = fine.part(run.clone());
            let Some(schedules) = frontier(&part, meter)? else { return Ok(None) };
            let each = schedules.iter().map(|schedule| schedule.as_option(&part));
            options.push(each.collect::<Result<Vec<_>>>()?);
            let peak = |at: usize| part.x()[at] + part.x()[at + 1] + part.ftmp_nograd()[at];
            nograd.push((0..run.len()).map(peak).max().unwrap_or(0) - x[run.end]);
            runs.push((run, schedules));
        }
        let ftime = runs.iter().map(|(run, _)| fine.ftime()[run.clone()].iter().sum()).collect();
        let inputs = cuts.iter().map(|&cut| x[cut]).collect();
        let chain = Chain::of_options(ftime, inputs, nograd, options, fine.options(loss)[0]);
        Ok(Some(Self { fine, chain, runs }))
    }

    /// The long chain's schedule. It needs no more time and no more memory than `coarse`.
    pub(super) fn expand(&self, coarse: &Schedule) -> Result<Schedule> {
        let (mut operations, mut options) = (Vec::new(), Vec::new());
        for ((_, schedules), &option) in self.runs.iter().zip(coarse.options()) {
            options.extend(schedules[option].options());
        }
        let steps = coarse.operations();
        for (index, &Operation { op, stage }) in steps.iter().enumerate() {
            let Some((run, schedules)) = self.runs.get(stage) else {
                operations.push(Operation::new(Op::Loss, self.fine.stages()));
                continue;
            };
            let (forward, backward) = schedules[coarse.options()[stage]].halves();
            let inner = match op {
                // Before its own backward, a run need not reach its output.
                Op::ForwardAll if steps[index + 1].op == Op::Backward => {
                    let last_kept = forward.iter().rposition(|step| step.op != Op::ForwardNone);
                    let sweep = last_kept.filter(|&at| forward[at].op == Op::ForwardInput);
                    &forward[..sweep.unwrap_or(forward.len())]
                }
                Op::ForwardAll => forward,
                Op::Backward => backward,
                _ => {
                    operations.push(Operation::new(op, run.start));
                    let rest = run.start + 1..run.end;
                    operations.extend(rest.map(|stage| Operation::new(Op::ForwardNone, stage)));
                    continue;
                }
            };
            let placed = |step: &Operation| Operation::new(step.op, run.start + step.stage);
            operations.extend(inner.iter().map(placed));
        }
        Schedule::replay_with_options(self.fine, operations, options)
    }
}

/// About evenly spaced, each at the smallest input near it: those make the cheapest checkpoints.
fn cuts(chain: &Chain, length: usize) -> Vec<usize> {
    let stages = chain.stages();
    let window = |cut: usize| {
        let edge = |halves: usize| (halves * stages).div_ceil(2 * length);
        let middle = cut * stages / length;
        (edge(2 * cut - 1)..edge(2 * cut + 1))
            .min_by_key(|&stage| (chain.x()[stage], stage.abs_diff(middle)))
    };
    [0].into_iter().chain((1..length).filter_map(window)).chain([stages]).collect()
}

/// Schedules from the one that keeps all down to the one that needs least.
fn frontier(part: &Chain, meter: &Meter) -> Result<Option<Vec<Schedule>>> {
    let mut schedules = vec![keep_all(part)?];
    let needs = &Needs::new(part, Accounting::Exact)?;
    let least = &needs.least()?;
    let (lowest, free) = (least[(0, part.stages())], schedules[0].peak_memory_bytes() as i64);
    let search = Search { needs, least, meter, free };
    let Some(bounds) = search.bounds(RUN_SLOTS)? else { return Ok(None) };
    for step in (0..OPTIONS).rev() {
        let share = (f64::from(step) / f64::from(OPTIONS)).powi(2);
        let free = lowest + ((free - lowest) as f64 * share) as i64;
        let schedule = search.walk(&bounds, free, Reading::Spare(0))?;
        if !schedules.contains(&schedule) {
            schedules.push(schedule);
        }
    }
    Ok(Some(schedules))
}

/// The fastest schedule that shortened chains give before the search must stop.
pub(super) fn solve(chain: &Chain, budget: u64, meter: &Meter) -> Result<Option<Schedule>> {
    let mut best = None;
    for length in lengths(chain) {
        let Some(coarse) = Coarse::new(chain, length, meter)? else { break };
        let needs = &Needs::new(&coarse.chain, Accounting::Exact)?;
        let (least, free) = (&needs.least()?, budget as i64 - needs.input(0));
        if least[(0, coarse.chain.stages())] <= free {
            let found = coarse.expand(&Search { needs, least, meter, free }.one_round()?)?;
            meter.offer(found.time_s());
            best = Schedule::faster(best, Some(found));
        }
    }
    Ok(best)
}
