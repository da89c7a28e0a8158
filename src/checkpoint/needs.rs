//! The memory that each choice of the recurrence needs.
//!
//! The recurrence is Rotor's (Beaumont, Eyraud-Dubois, Herrmann, Joly and Shilova, "Optimal
//! checkpointing for heterogeneous chains", 2019), with a stage's options as in Rockmate (Zhao et al.,
//! 2023). `docs/internals.md` writes it out.
//!
//! A *span* `first..=last` has the input of `first` at hand, not counted, and the gradient of
//! `last`'s output, counted. It either *keeps* `first`, by one of its options, and goes on with
//! `first + 1..=last`, or *splits* at `next`: it runs forward to `next`, holds that input while
//! `next..=last` is done, and then does `first..=next - 1`. Stage `L` is the loss.

use std::ops::{Index, IndexMut};

use fearless_simd::{Level, dispatch};

use super::{Chain, StageOption};
use crate::Result;
use crate::base::error::try_vec;

/// A value for each span.
pub(super) struct Spans<T> {
    side: usize,
    values: Vec<T>,
}

impl<T: Clone + Default> Spans<T> {
    pub(super) fn new(stages: usize) -> Result<Self> {
        let side = stages + 1;
        Ok(Self { side, values: try_vec(T::default(), side * (side + 1) / 2)? })
    }
}

impl<T> Spans<T> {
    #[inline(always)]
    fn position(&self, first: usize, last: usize) -> usize {
        first * self.side - first * (first + 1) / 2 + last
    }

    /// The values of `first..=first`, `first..=first + 1` and so on.
    #[inline(always)]
    pub(super) fn starting_at(&self, first: usize) -> &[T] {
        &self.values[self.position(first, first)..self.position(first, self.side)]
    }
}

impl<T> Index<(usize, usize)> for Spans<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, (first, last): (usize, usize)) -> &T {
        &self.values[self.position(first, last)]
    }
}

impl<T> IndexMut<(usize, usize)> for Spans<T> {
    #[inline(always)]
    fn index_mut(&mut self, (first, last): (usize, usize)) -> &mut T {
        let position = self.position(first, last);
        &mut self.values[position]
    }
}

/// How memory is counted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Accounting {
    /// As ColossalAI's Python solver counts it.
    Rotor,
    /// As the replay counts it.
    Exact,
}

pub(super) struct Needs<'a> {
    pub(super) chain: &'a Chain,
    accounting: Accounting,
    /// At `(first, next)`: the peak of running forward from `first` to `next`, saving nothing.
    sweep: Spans<i64>,
    /// At `(first, next)`: the time of that, summed from the left as the original sums it.
    pub(super) sweep_time: Spans<f64>,
}

impl<'a> Needs<'a> {
    pub(super) fn new(chain: &'a Chain, accounting: Accounting) -> Result<Self> {
        let (stages, x) = (chain.stages(), chain.x());
        let temporary = match accounting {
            Accounting::Rotor => chain.ftmp(),
            Accounting::Exact => chain.ftmp_nograd(),
        };
        let (mut sweep, mut sweep_time) = (Spans::new(stages)?, Spans::new(stages)?);
        for first in 0..stages {
            let (mut peak, mut time) = (0, 0.0);
            for stage in first..stages {
                let input = if stage == first { 0 } else { x[stage] };
                peak = peak.max(input + x[stage + 1] + temporary[stage]);
                time += chain.ftime()[stage];
                sweep[(first, stage + 1)] = peak as i64;
                sweep_time[(first, stage + 1)] = time;
            }
        }
        Ok(Self { chain, accounting, sweep, sweep_time })
    }

    #[inline(always)]
    pub(super) fn input(&self, stage: usize) -> i64 {
        self.chain.x()[stage] as i64
    }

    /// The gradient that a span ending at `last` holds. There is none before the loss.
    #[inline(always)]
    fn gradient(&self, last: usize) -> i64 {
        self.chain.x().get(last + 1).map_or(0, |&size| size as i64)
    }

    /// What the forward and the backward of `first` need when it is kept by `option`.
    #[inline(always)]
    pub(super) fn keep(&self, first: usize, last: usize, option: &StageOption) -> i64 {
        let (forward, backward) = (option.ftmp as i64, option.btmp as i64);
        if first == self.chain.stages() {
            return match self.accounting {
                Accounting::Rotor => backward,
                Accounting::Exact => backward.max(self.input(first)),
            };
        }
        // Rotor counts the stage's own gradient here, but the one in memory is that of `last`.
        let live = if self.accounting == Accounting::Rotor { first } else { last };
        let peak = (self.gradient(live) + forward).max(self.gradient(first) + backward);
        (option.xbar as i64 + peak).max(self.floor(first, last))
    }

    /// What the whole span needs then, given what `first + 1..=last` needs in `rest`.
    #[inline(always)]
    pub(super) fn keep_with_rest(
        &self,
        (first, last): (usize, usize),
        option: &StageOption,
        rest: &Spans<i64>,
    ) -> i64 {
        let later = if first < last { option.xbar as i64 + rest[(first + 1, last)] } else { 0 };
        self.keep(first, last, option).max(later)
    }

    /// What running forward from `first` to `next` needs.
    #[inline(always)]
    pub(super) fn split(&self, first: usize, next: usize, last: usize) -> i64 {
        let reach = if self.accounting == Accounting::Rotor { last } else { next };
        self.gradient(last) + self.sweep[(first, reach)]
    }

    /// Rotor asks for the memory of the longest split, whatever is chosen.
    #[inline(always)]
    fn floor(&self, first: usize, last: usize) -> i64 {
        let applies = self.accounting == Accounting::Rotor && first < last;
        if applies { self.split(first, last, last) } else { 0 }
    }

    /// For each span, memory in which every schedule fits, so that more changes nothing.
    pub(super) fn plenty(&self) -> Result<Spans<i64>> {
        let stages = self.chain.stages();
        let mut plenty = Spans::<i64>::new(stages)?;
        for first in (0..=stages).rev() {
            for last in first..=stages {
                let options = self.chain.options(first).iter();
                let keeps = options.map(|kept| self.keep_with_rest((first, last), kept, &plenty));
                let mut most = keeps.fold(0, i64::max);
                if first < last {
                    most = most
                        .max(self.input(first + 1) + plenty[(first + 1, last)])
                        .max(plenty[(first, last - 1)])
                        .max(self.split(first, last, last));
                }
                plenty[(first, last)] = most;
            }
        }
        Ok(plenty)
    }

    /// For each span, the least memory in which it has a schedule.
    pub(super) fn least(&self) -> Result<Spans<i64>> {
        Ok(self.least_while(&|| true)?.expect("nothing stops it"))
    }

    /// The same, or `None` once `proceed` is false: it takes seconds on the longest chains.
    pub(super) fn least_while(&self, proceed: &dyn Fn() -> bool) -> Result<Option<Spans<i64>>> {
        let mut least = Spans::new(self.chain.stages())?;
        let filled = dispatch!(Level::new(), _ => self.fill_least(&mut least, proceed));
        Ok(filled.then_some(least))
    }

    #[inline(always)]
    fn fill_least(&self, least: &mut Spans<i64>, proceed: &dyn Fn() -> bool) -> bool {
        // Spans that end together share their pass over the others, which would not stay in cache.
        const TOGETHER: usize = 16;
        let side = self.chain.stages() + 1;
        // At `[last][next]`: the input of `next`, and the least memory of `next..=last`.
        let mut tails = vec![vec![0; side]; TOGETHER];
        for from in (0..side).step_by(TOGETHER) {
            if !proceed() {
                return false;
            }
            let to = side.min(from + TOGETHER);
            for first in (0..to).rev() {
                for last in first.max(from)..to {
                    let tails = &mut tails[last - from];
                    let mut best = i64::MAX;
                    for option in self.chain.options(first) {
                        best = best.min(self.keep_with_rest((first, last), option, least));
                    }
                    let gradient = self.gradient(last);
                    let heads = least.starting_at(first).iter();
                    let sweeps = &self.sweep.starting_at(first)[1..];
                    for ((&tail, &head), &sweep) in
                        tails[first + 1..last + 1].iter().zip(heads).zip(sweeps)
                    {
                        best = best.min(head.max(tail).max(gradient + sweep));
                    }
                    least[(first, last)] = best.max(self.floor(first, last));
                    tails[first] = self.input(first) + least[(first, last)];
                }
            }
        }
        true
    }
}
