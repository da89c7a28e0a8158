//! A lower bound for graphs of many calls, by Lagrangian relaxation of the cluster's capacity
//! (Fisher, 1973), with the prices found by subgradient ascent.
//!
//! Give GPU-time a price that varies over a phase. If every schedule within some length, on however
//! many GPUs, costs more than the whole cluster is worth over that length, then none fits in it. This
//! sees what the other bounds miss: a call is either slow, or wasteful of GPUs.

use crate::base::monitor::Stop;
use crate::placement::Problem;
use crate::placement::problem::graph::Phase;

/// Smaller phases are left to the tree, and larger ones would take too long.
const INSTANCES: std::ops::RangeInclusive<usize> = 16..=256;
const MAX_WAYS: usize = 2048;
/// Time is cut into slots, and so many of them in a row have one price.
const SLOTS: usize = 512;
const SLOTS_IN_A_PERIOD: usize = 16;
const HALVINGS: usize = 6;
const ASCENTS: usize = 64;

/// A call's time, and its share of the cluster.
type Way = (u64, f64);

/// No plan's makespan is below this. `best` is that of a plan that is known.
pub(crate) fn bound(problem: &Problem, best: u64, stop: &Stop) -> u64 {
    let ways: Vec<Vec<Way>> = (0..problem.steps.len()).map(|call| ways(problem, call)).collect();
    let length = |phase: &Phase| {
        let mut relaxation = Relaxation::new(phase, &ways);
        let mut too_short = relaxation.plain_bound();
        let count: usize = phase.calls.iter().map(|&call| ways[call].len()).sum();
        if INSTANCES.contains(&phase.calls.len()) && count <= MAX_WAYS {
            let mut open = (best / phase.repeats()).min(too_short + too_short / 2);
            for _ in 0..HALVINGS {
                let middle = too_short.midpoint(open);
                if middle > too_short && relaxation.rules_out(middle, stop) {
                    too_short = middle;
                } else {
                    open = middle;
                }
            }
        }
        too_short * phase.repeats()
    };
    problem.graph.phases.iter().map(length).sum()
}

/// Those that no other beats in both time and GPUs.
fn ways(problem: &Problem, call: usize) -> Vec<Way> {
    let (spec, groups) = (&problem.spec, problem.candidates.calls[call].usable_groups());
    let fastest = |layouts: &[u32]| spec.calls[call].layouts[layouts[0] as usize].time_us;
    let mut all: Vec<(u64, u64)> =
        groups.iter().map(|it| (it.gpus, fastest(&it.layouts))).collect();
    all.sort_unstable();
    all.dedup_by(|larger, smaller| larger.1 >= smaller.1);
    all.into_iter().map(|(gpus, time)| (time, gpus as f64 / spec.cluster.gpus() as f64)).collect()
}

/// A phase in which each instance waits for one parent alone, so that its costs add up a forest.
struct Relaxation<'a> {
    phase: &'a Phase,
    ways: &'a [Vec<Way>],
    parents: Vec<Option<usize>>,
    prices: [f64; SLOTS / SLOTS_IN_A_PERIOD],
    /// By instance and slot: the least cost of its children's trees, from that slot on.
    after: Vec<[f64; SLOTS + 1]>,
    /// By instance and slot: its start and its way in its cheapest tree, from that slot on.
    cheapest: Vec<[(u16, u16); SLOTS + 1]>,
}

impl<'a> Relaxation<'a> {
    fn new(phase: &'a Phase, ways: &'a [Vec<Way>]) -> Self {
        let mut parents = vec![None; phase.calls.len()];
        for &at in &phase.order {
            phase.children[at].iter().for_each(|&child| parents[child] = Some(at));
        }
        let prices = [1.0; SLOTS / SLOTS_IN_A_PERIOD];
        Self { phase, ways, parents, prices, after: Vec::new(), cheapest: Vec::new() }
    }

    /// The critical path, or the least work over the whole cluster.
    fn plain_bound(&self) -> u64 {
        let (mut starts, mut longest, mut work) = (vec![0; self.parents.len()], 0, 0.0);
        for &at in &self.phase.order {
            let ways = &self.ways[self.phase.calls[at]];
            let end = starts[at] + ways.last().map_or(0, |way| way.0);
            self.phase.children[at]
                .iter()
                .for_each(|&child| starts[child] = end.max(starts[child]));
            longest = end.max(longest);
            work += ways
                .iter()
                .map(|&(time, share)| time as f64 * share)
                .reduce(f64::min)
                .unwrap_or(0.0);
        }
        longest.max((work * (1.0 - 1e-9)) as u64)
    }

    /// Raises the prices where the cheapest schedule wants more than the cluster, and lowers the rest.
    fn rules_out(&mut self, length: u64, stop: &Stop) -> bool {
        // Rounding every start and time down keeps a schedule valid.
        let slots = |time: u64| {
            (u128::from(time) * SLOTS as u128 / u128::from(length)).min(SLOTS as u128 + 1) as usize
        };
        for ascent in (0..ASCENTS).take_while(|_| !stop.is_due()) {
            if self.excess_cost(slots) > 1e-6 {
                return true;
            }
            let step = 0.3 / (4.0 + ascent as f64);
            let demands = self.demands(slots);
            for (price, demand) in self.prices.iter_mut().zip(demands) {
                *price *= 1.0 + step * (demand - 1.0).min(2.0);
            }
        }
        false
    }

    /// What the cheapest schedule costs beyond the cluster's worth, as a share of that.
    fn excess_cost(&mut self, slots: impl Fn(u64) -> usize) -> f64 {
        let mut worth = [0.0; SLOTS + 1];
        (0..SLOTS)
            .for_each(|slot| worth[slot + 1] = worth[slot] + self.prices[slot / SLOTS_IN_A_PERIOD]);
        self.after.clear();
        self.after.resize(self.parents.len(), [0.0; SLOTS + 1]);
        self.cheapest.resize(self.parents.len(), [(0, 0); SLOTS + 1]);
        let mut total = 0.0;
        for &at in self.phase.order.iter().rev() {
            let (mut costs, cheapest) = ([f64::INFINITY; SLOTS + 1], &mut self.cheapest[at]);
            for (way, &(time, share)) in self.ways[self.phase.calls[at]].iter().enumerate() {
                for (start, end) in (slots(time)..=SLOTS).enumerate() {
                    let cost = share * (worth[end] - worth[start]) + self.after[at][end];
                    if cost < costs[start] {
                        (costs[start], cheapest[start]) = (cost, (start as u16, way as u16));
                    }
                }
            }
            for slot in (0..SLOTS).rev() {
                if costs[slot + 1] < costs[slot] {
                    (costs[slot], cheapest[slot]) = (costs[slot + 1], cheapest[slot + 1]);
                }
            }
            match self.parents[at] {
                Some(parent) => {
                    self.after[parent].iter_mut().zip(costs).for_each(|(sum, cost)| *sum += cost)
                }
                None => total += costs[0],
            }
        }
        total / worth[SLOTS] - 1.0
    }

    /// The share of the cluster that the cheapest schedule takes in each period.
    fn demands(&self, slots: impl Fn(u64) -> usize) -> [f64; SLOTS / SLOTS_IN_A_PERIOD] {
        let (mut demands, mut ends) =
            ([0.0; SLOTS / SLOTS_IN_A_PERIOD], vec![0; self.parents.len()]);
        for &at in &self.phase.order {
            let (start, way) = self.cheapest[at][self.parents[at].map_or(0, |parent| ends[parent])];
            let (time, share) = self.ways[self.phase.calls[at]][usize::from(way)];
            ends[at] = usize::from(start) + slots(time);
            for slot in usize::from(start)..ends[at] {
                demands[slot / SLOTS_IN_A_PERIOD] += share / SLOTS_IN_A_PERIOD as f64;
            }
        }
        demands
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::Control;
    use crate::base::monitor::Monitor;
    use crate::placement::{Builder, Kind, Layout, Mesh, Options};

    /// Each call takes `time` on one of four GPUs, and `together` on all.
    fn problem(calls: &[(Option<usize>, u64, u64)]) -> Problem {
        let mut builder = Builder::new(1, 4, 1000);
        for mesh in (0..4).map(|gpu| Mesh::range(gpu, 1)).chain([Mesh::range(0, 4)]) {
            builder.add_mesh(mesh);
        }
        for (index, &(parent, time, together)) in calls.iter().enumerate() {
            let name = index.to_string();
            builder.add_call(&name, &name, Kind::Inference).unwrap();
            builder.add_layout(&name, Layout::new([1, 1, 1], time, 1, 0)).unwrap();
            builder.add_layout(&name, Layout::new([4, 1, 1], together, 1, 0)).unwrap();
            parent.into_iter().for_each(|it| builder.add_edge(&it.to_string(), &name, 0).unwrap());
        }
        builder.build().unwrap()
    }

    #[test]
    fn it_never_passes_a_plan_and_often_passes_the_plain_bound() {
        let (random, mut gains) = (&mut rand_pcg::Pcg64Mcg::seed_from_u64(1), 0);
        let control = Control::default().with_seconds(f64::INFINITY).with_evaluations(20_000);
        for _ in 0..12 {
            let call = |index: usize| {
                let (time, parent) =
                    (random.random_range(1000..100_000), random.random_range(1..4));
                (index.checked_sub(parent).filter(|_| index > 1), time, time / 2)
            };
            let problem = problem(&(0..20).map(call).collect::<Vec<_>>());
            let found = problem.search(&Options::default().with_prove(false), &control).unwrap();
            let best = found.plans[0].makespan_us;
            let priced = bound(&problem, 2 * best, &Monitor::start(&control).unwrap().stop);
            assert!(priced <= best, "{priced} over {best}");
            gains += usize::from(Some(priced) > found.lower_bound_us);
        }
        assert!(gains >= 4, "{gains}");
    }
}
