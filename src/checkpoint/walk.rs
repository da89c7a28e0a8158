//! From choices to operations.

use super::needs::{Needs, Spans};
use super::{Chain, Op, Operation, Schedule};
use crate::Result;

/// Times that differ by less than this share are equal but for the order of their sums.
pub(super) const ROUNDING: f64 = 1e-11;

/// What a span does first, and the memory that its parts then have.
pub(super) enum Step<Memory> {
    Keep { option: usize, rest: Memory },
    Split { next: usize, tail: Memory, head: Memory },
}

/// The schedule of a whole chain, where `decide` settles each span but the loss alone.
pub(super) fn unfold<Memory>(
    chain: &Chain,
    memory: Memory,
    mut decide: impl FnMut(usize, usize, Memory) -> Step<Memory>,
) -> Result<Schedule> {
    enum Pending<Memory> {
        Span(usize, usize, Memory),
        Backward(usize),
    }
    let stages = chain.stages();
    let (mut operations, mut options) = (Vec::new(), vec![0; stages]);
    let mut emit = |op, stage| operations.push(Operation { op, stage });
    let mut tasks = vec![Pending::Span(0, stages, memory)];
    while let Some(task) = tasks.pop() {
        match task {
            Pending::Backward(stage) => emit(Op::Backward, stage),
            Pending::Span(first, _, _) if first == stages => emit(Op::Loss, first),
            Pending::Span(first, last, memory) => match decide(first, last, memory) {
                Step::Keep { option, rest } => {
                    emit(Op::ForwardAll, first);
                    options[first] = option;
                    tasks.push(Pending::Backward(first));
                    tasks.extend((first < last).then(|| Pending::Span(first + 1, last, rest)));
                }
                Step::Split { next, tail, head } => {
                    emit(Op::ForwardInput, first);
                    (first + 1..next).for_each(|stage| emit(Op::ForwardNone, stage));
                    tasks.extend([
                        Pending::Span(first, next - 1, head),
                        Pending::Span(next, last, tail),
                    ]);
                }
            },
        }
    }
    Schedule::replay_with_options(chain, operations, options)
}

/// The fastest schedule of all.
pub(super) fn keep_all(chain: &Chain) -> Result<Schedule> {
    unfold(chain, (), |first, _, ()| Step::Keep { option: chain.fastest(first), rest: () })
}

/// Approximate costs of spans.
pub(super) trait Guide {
    /// Finite wherever the span fits in `bytes`.
    fn cost(&self, first: usize, last: usize, bytes: i64) -> f64;

    /// The memory that the cost at `bytes` was worked out for.
    fn round(&self, _first: usize, _last: usize, bytes: i64) -> i64 {
        bytes
    }
}

/// How a walk consults its guide.
#[derive(Clone, Copy)]
pub(super) enum Reading {
    /// Start at this much memory and round as the guide did: while the guide's own choices fit,
    /// the schedule is no slower than the guide's cost there.
    Follow(i64),
    /// At each step, look at the memory that is really free, less this much.
    Spare(i64),
}

/// A schedule that fits in `free`, which is at least the least memory of the chain. Only choices
/// that fit byte for byte are considered, so the guide decides the time but never the peak.
pub(super) fn walk(
    needs: &Needs,
    least: &Spans<i64>,
    guide: &impl Guide,
    free: i64,
    reading: Reading,
) -> Result<Schedule> {
    let choose = |first: usize, last: usize, free: i64, seen: i64| {
        let less = |held: i64| (free - held, seen - held);
        let mut best = (None, f64::INFINITY);
        for (option, kept) in needs.chain.options(first).iter().enumerate() {
            if needs.keep_with_rest((first, last), kept, least) <= free {
                let rest = less(kept.xbar as i64);
                let later = if first < last { guide.cost(first + 1, last, rest.1) } else { 0.0 };
                if kept.time() + later < best.1 * (1.0 - f64::EPSILON * 16.0) {
                    best = (Some(Step::Keep { option, rest }), kept.time() + later);
                }
            }
        }
        for next in (first + 1..=last).take_while(|&next| needs.split(first, next, last) <= free) {
            let input = needs.input(next);
            if least[(first, next - 1)].max(input + least[(next, last)]) <= free {
                let cost = needs.sweep_time[(first, next)]
                    + guide.cost(next, last, seen - input)
                    + guide.cost(first, next - 1, seen);
                if cost < best.1 * (1.0 - f64::EPSILON * 16.0) {
                    best = (Some(Step::Split { next, tail: less(input), head: less(0) }), cost);
                }
            }
        }
        best.0
    };
    let start = if let Reading::Follow(seen) = reading { seen } else { free };
    unfold(needs.chain, (free, start), |first, last, (free, seen)| {
        let seen = match reading {
            Reading::Follow(_) => guide.round(first, last, seen),
            Reading::Spare(spare) => free - spare,
        };
        choose(first, last, free, seen)
            .or_else(|| choose(first, last, free, free))
            .expect("a span that fits has a choice that fits")
    })
}
