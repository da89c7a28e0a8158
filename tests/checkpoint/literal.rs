//! The slow twins: recurrences cell by cell, and a search through every schedule.

use std::collections::{BTreeSet, HashSet};

use plansmith::checkpoint::{Chain, Choice};

const INFINITE: f64 = f64::INFINITY;

/// Indexed `[first][last][memory]`.
pub type Cells = Vec<Vec<Vec<(f64, Option<Choice>)>>>;

/// The recurrence at every amount of memory, counted as Rotor does or as the replay does.
pub fn recurrence(chain: &Chain, most: usize, rotor: bool) -> Cells {
    let loss = chain.stages();
    let at = |list: &[u64], index: usize| list.get(index).map_or(0, |&size| size as usize);
    let (x, xbar) = (|i| at(chain.x(), i), |i| at(chain.xbar(), i));
    let bare = if rotor { chain.ftmp() } else { chain.ftmp_nograd() };
    let mut cells: Cells = vec![vec![vec![]; loss + 1]; loss + 1];
    for first in (0..=loss).rev() {
        let once = chain.ftime().get(first).unwrap_or(&0.0) + chain.btime()[first];
        for last in first..=loss {
            let sweep = |next: usize| {
                let held = |stage| if stage == first { 0 } else { x(stage) };
                let peaks = (first..next).map(|stage| held(stage) + x(stage + 1) + at(bare, stage));
                peaks.max().map_or(0, |peak| peak + x(last + 1))
            };
            let sweeps: Vec<_> = (0..=last).map(sweep).collect();
            let forward = x(if rotor { first } else { last } + 1) + at(chain.ftmp(), first);
            let mut keep = xbar(first + 1) + forward.max(x(first + 1) + at(chain.btmp(), first));
            if first == loss && !rotor {
                keep = keep.max(x(loss));
            }
            let cell = |memory: usize| {
                if first == last || rotor && memory < sweeps[last] {
                    return (if first == last && memory >= keep { once } else { INFINITE }, None);
                }
                let (mut best, mut time) = ((INFINITE, None), 0.0);
                for next in (first + 1..=last).filter(|&next| memory >= sweeps[next]) {
                    time += chain.ftime()[next - 1];
                    let tail = cells[next][last][memory - x(next)].0;
                    let cost = time + tail + cells[first][next - 1][memory].0;
                    if cost < best.0 {
                        best = (cost, Some(Choice::Split(next)));
                    }
                }
                if memory >= keep {
                    let cost = once + cells[first + 1][last][memory - xbar(first + 1)].0;
                    if cost < best.0 {
                        best = (cost, Some(Choice::Keep));
                    }
                }
                best
            };
            cells[first][last] = (0..=most).map(cell).collect();
        }
    }
    cells
}

/// Bit `i` of each mask is about `x[i]` or `xbar[i]`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct State {
    plain: u32,
    /// Kept as a checkpoint, and so until its backward.
    pinned: u32,
    saved: u32,
    /// `L + 1` before the loss.
    gradient: usize,
}

/// The least time of any order of operations that fits, by Dijkstra's search over what is held.
pub fn brute_force(chain: &Chain, budget: u64) -> Option<f64> {
    let (loss, x, xbar) = (chain.stages(), chain.x(), chain.xbar());
    let start = State { plain: 1, pinned: 1, saved: 0, gradient: loss + 1 };
    let (mut open, mut seen) = (BTreeSet::from([(0, start)]), HashSet::new());
    while let Some((time, state)) = open.pop_first() {
        let (time, State { plain, pinned, saved, gradient }) = (f64::from_bits(time), state);
        if gradient == 0 {
            return Some(time);
        }
        if !seen.insert(state) {
            continue;
        }
        let total = |mask: u32, sizes: &[u64]| -> u64 {
            (0..=loss).filter(|i| mask >> i & 1 == 1).map(|i| sizes[i]).sum()
        };
        let held = total(plain, x) + total(saved, xbar) + x.get(gradient).unwrap_or(&0);
        let mut step = |extra: u64, spent: f64, next: State| {
            if held + extra <= budget {
                open.insert(((time + spent).to_bits(), next));
            }
        };
        for stage in (0..gradient).filter(|stage| (plain | saved) >> stage & 1 == 1) {
            let (input, output) = (1 << stage, 2 << stage);
            if gradient == stage + 1 && (stage == loss || saved & output != 0) {
                let extra = chain.btmp()[stage].max(if stage == loss { x[loss] } else { 0 });
                let [plain, pinned] = [plain, pinned].map(|mask| mask & !input);
                let next = State { plain, pinned, saved: saved & !output, gradient: stage };
                step(extra, chain.btime()[stage], next);
            }
            if stage == loss || (plain | saved) & output != 0 {
                continue;
            }
            let forward = chain.ftime()[stage];
            let kept = State { pinned: pinned | input, ..state };
            let whole = xbar[stage + 1] + chain.ftmp()[stage];
            step(whole, forward, State { saved: saved | output, ..kept });
            let bare = x[stage + 1] + chain.ftmp_nograd()[stage];
            step(bare, forward, State { plain: plain | output, ..kept });
            if pinned & input == 0 {
                step(bare, forward, State { plain: plain & !input | output, ..state });
            }
        }
    }
    None
}
