//! What one stream of the search may still do, and how an exact search ends.

/// Evaluations between looks at the clock.
const POLL_EVERY: u64 = 128;

/// Counts evaluations against a limit, and now and then asks whether to stop.
pub(super) struct Budget<'a> {
    pub spent: u64,
    limit: u64,
    next_poll: u64,
    should_stop: &'a dyn Fn() -> bool,
}

impl<'a> Budget<'a> {
    pub fn new(limit: u64, should_stop: &'a dyn Fn() -> bool) -> Self {
        Self { spent: 0, limit, next_poll: 0, should_stop }
    }

    /// `None` once the budget is gone, and ever after.
    #[inline]
    pub fn spend(&mut self, evaluations: u64) -> Option<()> {
        if self.spent >= self.next_poll {
            self.next_poll = self.spent + POLL_EVERY;
            if (self.should_stop)() {
                self.limit = self.spent;
            }
        }
        let granted = evaluations.min(self.limit - self.spent);
        self.spent += granted;
        (granted == evaluations).then_some(())
    }

    pub fn is_gone(&self) -> bool {
        self.spent == self.limit
    }
}

/// How one descent of an exact search ended.
pub(super) enum Descent {
    Packed(Vec<i64>),
    /// Every branch was refuted.
    Exhausted,
    /// It met its limit of dead ends, or the budget's end.
    GaveUp,
}

/// The `step`th term, from 1, of 1 1 2 1 1 2 4 …: restart lengths that lose at most a log factor
/// (Luby, Sinclair and Zuckerman, 1993).
pub(super) fn luby(mut step: u64) -> u64 {
    while !(step + 1).is_power_of_two() {
        step -= (1 << step.ilog2()) - 1;
    }
    step.div_ceil(2)
}
