//! The ways to run an engine that no other beats in time, in peak memory and in resident memory.

use super::cost::Offer;

/// An offer for each call of an engine, in the order of `Job::members`.
pub(super) type Joint = Vec<Offer>;

/// The ways that nothing found so far beats, and the leanest of those that do not fit.
#[derive(Default)]
pub(super) struct Frontier {
    /// Each with its time, peak bytes and resident bytes.
    points: Vec<([u64; 3], Joint)>,
    leanest: Option<(u64, Joint)>,
}

/// Time, peak and resident bytes of offers that run one after another on the same GPUs.
fn figures<'a>(offers: impl Iterator<Item = &'a Offer>) -> [u64; 3] {
    let [time, running, resident] = offers.fold([0; 3], |[time, running, resident], offer| {
        let active = offer.memory_bytes - offer.resident_bytes;
        [time + offer.time_us, running.max(active), resident + offer.resident_bytes]
    });
    [time, running + resident, resident]
}

impl Frontier {
    /// Adds the combinations of one offer from each list. For each limit on the running memory and
    /// each choice of where the optimizers live, only the fastest within it matters.
    pub(super) fn add(&mut self, lists: &[Vec<Offer>], [gpu_bytes, host_bytes]: [f64; 2]) {
        let running = |offer: &Offer| offer.memory_bytes - offer.resident_bytes;
        let mut limits: Vec<u64> = lists.iter().flatten().map(running).collect();
        limits.sort_unstable();
        limits.dedup();
        let has_cpu = |list: &Vec<Offer>| list.iter().any(|offer| offer.setup.optimizer_on_cpu);
        let with_cpu: Vec<usize> = (0..lists.len()).filter(|&at| has_cpu(&lists[at])).collect();
        for chosen in 0..1u32 << with_cpu.len() {
            let on_cpu = |at: usize| {
                with_cpu.iter().position(|&it| it == at).is_some_and(|bit| chosen >> bit & 1 == 1)
            };
            let mut fastest = u64::MAX;
            for &limit in &limits {
                let best = lists.iter().enumerate().map(|(at, list)| {
                    let within = list.iter().filter(|it| {
                        running(it) <= limit && it.setup.optimizer_on_cpu == on_cpu(at)
                    });
                    within.min_by_key(|offer| offer.time_us)
                });
                let Some(joint) = best.collect::<Option<smallvec::SmallVec<[&Offer; 6]>>>() else {
                    continue;
                };
                let point = figures(joint.iter().copied());
                if point[0] >= fastest {
                    continue;
                }
                fastest = point[0];
                if joint.iter().map(|offer| offer.cost.host_bytes).sum::<f64>() > host_bytes {
                    break;
                }
                if point[1] as f64 > gpu_bytes {
                    if self.leanest.as_ref().is_none_or(|(bytes, _)| point[1] < *bytes) {
                        self.leanest = Some((point[1], joint.into_iter().copied().collect()));
                    }
                    break;
                }
                self.insert(point, &joint);
            }
        }
    }

    fn insert(&mut self, point: [u64; 3], joint: &[&Offer]) {
        let beats = |a: &[u64; 3], b: &[u64; 3]| a[0] <= b[0] && a[1] <= b[1] && a[2] <= b[2];
        if self.points.iter().rev().any(|(held, _)| beats(held, &point)) {
            return;
        }
        self.points.retain(|(held, _)| !beats(&point, held));
        self.points.push((point, joint.iter().map(|&&offer| offer).collect()));
    }

    /// Fastest first.
    pub(super) fn into_joints(mut self) -> Vec<Joint> {
        self.points.sort_by_key(|(point, _)| *point);
        let leanest = self.leanest.filter(|_| self.points.is_empty()).map(|(_, joint)| joint);
        self.points.into_iter().map(|(_, joint)| joint).chain(leanest).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::llm::{Parallelism, Setup};

    #[test]
    fn every_combination_that_fits_is_matched_by_one_that_is_kept() {
        let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(1);
        let plain = Setup::plain(Parallelism { dp: 1, tp: 1, pp: 1, cp: 1, ep: 1 }, 1);
        for _ in 0..200 {
            let mut list = || {
                // What stays between runs depends on where the optimizer is, and on nothing else.
                let residents = [random.random_range(0..30), random.random_range(0..10)];
                let offer = |_| {
                    let optimizer_on_cpu = random.random_bool(0.3);
                    let resident_bytes = residents[usize::from(optimizer_on_cpu)];
                    Offer {
                        setup: Setup { optimizer_on_cpu, ..plain },
                        precision: Default::default(),
                        lora_rank: 0,
                        offload: false,
                        pieces: 1,
                        cost: Default::default(),
                        time_us: random.random_range(1..100),
                        memory_bytes: resident_bytes + random.random_range(1..60),
                        resident_bytes,
                    }
                };
                (0..4).map(offer).collect::<Vec<_>>()
            };
            let (lists, mut frontier) = ([list(), list(), list()], Frontier::default());
            frontier.add(&lists, [80.0, 0.0]);
            let kept: Vec<[u64; 3]> =
                frontier.into_joints().iter().map(|it| figures(it.iter())).collect();
            for index in 0..64 {
                let point = figures((0..3).map(|at| &lists[at][index >> (2 * at) & 3]));
                let is_matched = kept.iter().any(|held| (0..3).all(|at| held[at] <= point[at]));
                assert!(point[1] > 80 || is_matched, "{point:?} beside {kept:?}");
            }
        }
    }
}
