//! Whether the pipeline's threads pay. That depends on the host's callbacks and on its other work,
//! so both ways are timed.

use std::time::Duration;

/// The first steps take the two ways in turn.
const TRIALS: u64 = 4;
/// After those, the slower way gets one step in this many.
const RETRY_EVERY: u64 = 64;
/// Waking two threads takes about this long.
const SHORTEST_WORTHWHILE: Duration = Duration::from_micros(30);

#[derive(Default)]
pub(super) struct Pace {
    steps: u64,
    /// The last two steps' times on one thread, and then on three.
    times: [[Option<Duration>; 2]; 2],
}

impl Pace {
    pub fn wants_threads(&self) -> bool {
        // The shorter of two, so that one interruption decides nothing.
        let [alone, threaded] = self.times.map(|last| last.into_iter().flatten().min());
        match (alone, threaded) {
            (Some(alone), _) if alone < SHORTEST_WORTHWHILE => false,
            (Some(alone), Some(threaded)) if self.steps >= TRIALS => {
                (threaded * 10 < alone * 9) != self.steps.is_multiple_of(RETRY_EVERY)
            }
            _ => self.steps.is_multiple_of(2),
        }
    }

    pub fn note(&mut self, was_threaded: bool, time: Duration) {
        let last = &mut self.times[usize::from(was_threaded)];
        *last = [last[1], Some(time)];
        self.steps += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_faster_way_gets_nearly_all_steps() {
        for (alone, threaded, expected) in [(900, 400, 125), (900, 1000, 3), (10, 5, 1)] {
            let (mut pace, mut count) = (Pace::default(), 0);
            for _ in 0..128 {
                let wants = pace.wants_threads();
                count += u32::from(wants);
                pace.note(wants, Duration::from_micros(if wants { threaded } else { alone }));
            }
            assert_eq!(count, expected);
        }
    }
}
