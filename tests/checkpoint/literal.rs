//! The slow twins: recurrences cell by cell, and a search through every schedule.

use std::collections::{BTreeSet, HashSet};

use plansmith::checkpoint::{Chain, Choice, StageOption};

const INFINITE: f64 = f64::INFINITY;

/// Indexed `[first][last][memory]`.
pub type Cells = Vec<Vec<Vec<(f64, Option<Choice>)>>>;

/// The recurrence at every amount of memory, counted as Rotor does or as the replay does.
pub fn recurrence(chain: &Chain, most: usize, rotor: bool) -> Cells {
    let loss = chain.stages();
    let at = |list: &[u64], index: usize| list.get(index).map_or(0, |&size| size as usize);
    let x = |i| at(chain.x(), i);
    let bare = if rotor { chain.ftmp() } else { chain.ftmp_nograd() };
    let mut cells: Cells = vec![vec![vec![]; loss + 1]; loss + 1];
    for first in (0..=loss).rev() {
        for last in first..=loss {
            let sweep = |next: usize| {
                let held = |stage| if stage == first { 0 } else { x(stage) };
                let peaks = (first..next).map(|stage| held(stage) + x(stage + 1) + at(bare, stage));
                peaks.max().map_or(0, |peak| peak + x(last + 1))
            };
            let sweeps: Vec<_> = (0..=last).map(sweep).collect();
            let cell = |memory: usize| {
                if rotor && memory < sweeps[last] {
                    return (INFINITE, None);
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
                for option in chain.options(first) {
                    let forward = x(if rotor { first } else { last } + 1) + option.ftmp as usize;
                    let saved = option.xbar as usize;
                    let keep = saved + forward.max(x(first + 1) + option.btmp as usize);
                    if memory < keep || first == loss && !rotor && memory < x(loss) {
                        continue;
                    }
                    let rest = (first < last).then(|| cells[first + 1][last][memory - saved].0);
                    let cost = option.ftime + option.btime + rest.unwrap_or(0.0);
                    if cost < best.0 {
                        best = (cost, rest.map(|_| Choice::Keep));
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

/// The least time of any options and any order of operations that fits.
pub fn brute_force(chain: &Chain, budget: u64) -> Option<f64> {
    let mut choices = vec![vec![]];
    for stage in 0..=chain.stages() {
        let extended = |&option| choices.iter().map(move |kept| [&kept[..], &[option]].concat());
        choices = chain.options(stage).iter().flat_map(extended).collect::<Vec<Vec<_>>>();
    }
    choices.iter().filter_map(|kept| fastest_order(chain, kept, budget)).min_by(f64::total_cmp)
}

/// Dijkstra's search over what is held.
fn fastest_order(chain: &Chain, options: &[StageOption], budget: u64) -> Option<f64> {
    let (loss, x) = (chain.stages(), chain.x());
    let xbar = &[0].into_iter().chain(options.iter().map(|option| option.xbar)).collect::<Vec<_>>();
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
                let extra = options[stage].btmp.max(if stage == loss { x[loss] } else { 0 });
                let [plain, pinned] = [plain, pinned].map(|mask| mask & !input);
                let next = State { plain, pinned, saved: saved & !output, gradient: stage };
                step(extra, options[stage].btime, next);
            }
            if stage == loss || (plain | saved) & output != 0 {
                continue;
            }
            let forward = chain.ftime()[stage];
            let kept = State { pinned: pinned | input, ..state };
            let whole = xbar[stage + 1] + options[stage].ftmp;
            step(whole, options[stage].ftime, State { saved: saved | output, ..kept });
            let bare = x[stage + 1] + chain.ftmp_nograd()[stage];
            step(bare, forward, State { plain: plain | output, ..kept });
            if pinned & input == 0 {
                step(bare, forward, State { plain: plain & !input | output, ..state });
            }
        }
    }
    None
}
