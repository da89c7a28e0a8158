//! The fastest schedule with one level of checkpoints, as `checkpoint_sequential` has.
//!
//! It needs no table, so it is at hand however soon a search must stop.

use super::walk::{Step, unfold};
use super::{Chain, Schedule};
use crate::Result;

/// `None` if no such schedule fits in `budget`.
pub(super) fn segments(chain: &Chain, budget: u64) -> Result<Option<Schedule>> {
    let (stages, x) = (chain.stages(), chain.x());
    // For each stage: the least that the checkpoints up to its input hold, and the one before it.
    let mut reached = vec![(u64::MAX, 0); stages + 1];
    reached[0].0 = x[0];
    for first in 0..=stages {
        let held = reached[first].0;
        let Some(free) = budget.checked_sub(held) else { continue };
        let (mut saved, mut forward, mut other, mut sweep) = (0, 0, 0, 0);
        for stage in first..stages {
            let option = &chain.options(stage)[chain.fastest(stage)];
            let (next, input) = (stage + 1, if stage == first { 0 } else { x[stage] });
            saved += option.xbar;
            forward = forward.max(saved + option.ftmp);
            other = other.max(saved + x[next] + option.btmp);
            sweep = sweep.max(input + x[next] + chain.ftmp_nograd()[stage]);
            if forward.max(other) > free {
                break;
            }
            if sweep.max(forward + x[next]) <= free {
                reached[next] = reached[next].min((held + x[next], first));
            }
        }
        // All before `first` runs twice, so the earliest from which the rest fits is the fastest.
        if forward.max(other).max(saved + chain.btmp()[stages].max(x[stages])) <= free {
            return schedule(chain, &reached, first).map(Some);
        }
    }
    Ok(None)
}

fn schedule(chain: &Chain, reached: &[(u64, usize)], mut cut: usize) -> Result<Schedule> {
    let loss = chain.stages();
    let mut next_cut = vec![None; loss + 1];
    while cut > 0 {
        next_cut[reached[cut].1] = Some(cut);
        cut = reached[cut].1;
    }
    unfold(chain, (), |first, last, ()| match next_cut[first].filter(|_| last == loss) {
        Some(next) => Step::Split { next, tail: (), head: () },
        None => Step::Keep { option: chain.fastest(first), rest: () },
    })
}
