//! What each probe of a round tries, and at which height it aims.
//!
//! No one tactic wins on all problems, and the time of each varies widely with its seed, so a round
//! runs an algorithm portfolio (Gomes and Selman, 2001). The *goal* is the lower bound, or the capacity
//! if that is higher. The *gap* lies between the goal and the best plan so far.

use rand::Rng;

use super::subproblem::Tactic::{self, *};
use Aim::*;

/// Where in the gap a probe aims.
#[derive(Clone, Copy)]
enum Aim {
    /// The goal itself, since success there ends the search.
    Goal,
    /// Mostly close to the goal: a large gain, or a refutation that raises the bound.
    Low,
    /// As `Low`, and even under a capacity. If that is never reached, these probes have at least
    /// lowered the plan that is shown.
    LowEvenUnderCapacity,
    /// In the upper half, where success is likely, so that the plan improves steadily.
    High,
    /// One byte under the best plan, since a refutation there proves that plan optimal.
    JustUnderBest,
}

pub(super) const PROBES: usize = 16;

/// Ten probes restart, because short randomised descents find most plans. One descends for long,
/// because a restart throws a proof away. `Reorder` and `Enclose` serve shapes for which the exact
/// search is slow; on plain rectangles they restart too. A probe that settles the question cancels
/// those after it, so the first aims at the goal, and the aims then take turns.
const PORTFOLIO: [(Tactic, Aim); PROBES] = [
    (Restarts, Goal),
    (Restarts, Low),
    (Enclose, LowEvenUnderCapacity),
    (Reorder, High),
    (Restarts, Goal),
    (Prove, JustUnderBest),
    (Restarts, LowEvenUnderCapacity),
    (Restarts, High),
    (Reorder, Goal),
    (Restarts, Low),
    (Restarts, LowEvenUnderCapacity),
    (Enclose, High),
    (Restarts, Goal),
    (Restarts, Low),
    (Reorder, LowEvenUnderCapacity),
    (Restarts, High),
];

/// Round 0 only tries these greedy orders, which settle easy problems at once.
const OPENING: [Tactic; 2] = [LowestFirst, LargestFirst];
/// A greedy order gives the same plan each time, so the third runs once. It stands in for a probe
/// that aims high, which has the same purpose.
const LONGEST_FIRST_AT: (u64, usize) = (1, 7);
/// Most capacities are reached within so many rounds, in which all probes aim at it.
const ROUNDS_FOR_CAPACITY: u64 = 4;

pub(super) fn probes(round: u64) -> usize {
    if round == 0 { OPENING.len() } else { PROBES }
}

/// A probe's tactic, and how far above the goal it aims: always less than `gap`.
pub(super) fn assign(
    round: u64,
    index: usize,
    gap: i64,
    has_capacity: bool,
    rng: &mut impl Rng,
) -> (Tactic, i64) {
    let (tactic, aim) = match round {
        0 => (OPENING[index], Goal),
        _ if (round, index) == LONGEST_FIRST_AT => (LongestFirst, High),
        _ => PORTFOLIO[index],
    };
    let aim = match aim {
        LowEvenUnderCapacity if round >= ROUNDS_FOR_CAPACITY => aim,
        _ if has_capacity => Goal,
        _ => aim,
    };
    // Squared, so that it is mostly small.
    let share = rng.random::<f64>().powi(2);
    let above_goal = match aim {
        Goal => 0,
        Low | LowEvenUnderCapacity => (share * gap as f64) as i64,
        High => ((1.0 - share / 2.0) * gap as f64) as i64,
        JustUnderBest => gap - 1,
    };
    (tactic, above_goal.min(gap - 1))
}
