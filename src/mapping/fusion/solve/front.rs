//! Costs, and the Pareto fronts of buffer space against cost that partial mappings are kept in.

use std::ops::{Add, Mul, Sub};

/// The price of a partial mapping: its energy, and the cycles for which it holds each of `N`
/// resources. The first resource is the array. With `N` = 0, time does not count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage<const N: usize> {
    pub energy: f64,
    pub cycles: [f64; N],
}

/// A partial mapping, by the words of the buffer that it needs and its cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Label<const N: usize> {
    pub words: u64,
    pub cost: Usage<N>,
}

/// Decides that one cost is no worse than another, however the mapping is completed.
///
/// The best mapping minimises `energy + price × cycles` for some price of a cycle in a known range.
/// Its cycles are the greatest of the resources' sums, so exchanging one part for another adds at
/// most the greatest difference between the two.
#[derive(Clone, Copy, Debug)]
pub struct Dominance {
    pub cycle_price: (f64, f64),
    /// A quick pass also drops what is better by less than this share.
    pub tolerance: f64,
}

impl<const N: usize> Default for Usage<N> {
    fn default() -> Self {
        Self { energy: 0.0, cycles: [0.0; N] }
    }
}

impl<const N: usize> Add for Usage<N> {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        let cycles = std::array::from_fn(|each| self.cycles[each] + other.cycles[each]);
        Self { energy: self.energy + other.energy, cycles }
    }
}

impl<const N: usize> Sub for Usage<N> {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self + other * -1.0
    }
}

impl<const N: usize> Mul<f64> for Usage<N> {
    type Output = Self;

    #[inline]
    fn mul(self, times: f64) -> Self {
        Self { energy: self.energy * times, cycles: self.cycles.map(|each| each * times) }
    }
}

impl<const N: usize> Usage<N> {
    /// The cycles of the busiest resource.
    #[inline]
    pub fn longest(&self) -> f64 {
        self.cycles.iter().copied().reduce(|a, b| if b > a { b } else { a }).unwrap_or(0.0)
    }

    #[inline]
    pub fn array_cycles(&self) -> f64 {
        self.cycles.first().copied().unwrap_or(0.0)
    }
}

impl<const N: usize> Label<N> {
    /// This with more to hold meanwhile, and more to pay.
    #[inline]
    pub fn under(self, more: Self) -> Self {
        Self { words: self.words + more.words, cost: self.cost + more.cost }
    }

    /// This, and then another in the same space.
    #[inline]
    pub fn then(self, next: Self) -> Self {
        Self { words: self.words.max(next.words), cost: self.cost + next.cost }
    }
}

impl Dominance {
    /// A figure that is never less for a dominated cost.
    #[inline]
    pub fn rank<const N: usize>(&self, cost: &Usage<N>) -> f64 {
        cost.energy + self.cycle_price.1 * cost.longest()
    }

    #[inline(always)]
    pub fn holds<const N: usize>(&self, better: &Usage<N>, worse: &Usage<N>) -> bool {
        let delay = (*better - *worse).longest();
        let price = if delay > 0.0 { self.cycle_price.1 } else { self.cycle_price.0 };
        let slack = if self.tolerance > 0.0 { self.tolerance * self.rank(worse) } else { 0.0 };
        better.energy + price * delay <= worse.energy + slack
    }

    /// Adds an item to a set of which none dominates another, and says whether it stays.
    #[inline]
    pub fn insert<T, const N: usize>(
        &self,
        set: &mut Vec<T>,
        item: T,
        cost: impl Fn(&T) -> &Usage<N>,
    ) -> bool {
        if set.iter().rev().any(|known| self.holds(cost(known), cost(&item))) {
            return false;
        }
        set.retain(|known| !self.holds(cost(&item), cost(known)));
        set.push(item);
        true
    }
}

/// Joins fronts, which are sorted by words. It keeps its working space between calls.
pub struct Joiner<const N: usize> {
    dominance: Dominance,
    /// For each of two fronts, the costs that no other in as little space has beaten so far.
    active: [Vec<Usage<N>>; 2],
}

impl<const N: usize> Joiner<N> {
    pub fn new(dominance: Dominance) -> Self {
        Self { dominance, active: Default::default() }
    }

    /// Leaves, sorted by words, the labels that no other in as little space beats.
    pub fn reduce(&mut self, labels: &mut Vec<Label<N>>) {
        let (dominance, active) = (self.dominance, &mut self.active[0]);
        // In this order no label beats an earlier one.
        labels.sort_by(|a, b| {
            let ranks = || dominance.rank(&a.cost).total_cmp(&dominance.rank(&b.cost));
            a.words.cmp(&b.words).then_with(ranks)
        });
        active.clear();
        labels.retain(|label| dominance.insert(active, label.cost, |cost| cost));
    }

    /// Adds the labels of one of `first` under `held`, followed by one of `second`.
    pub fn chain(
        &mut self,
        (first, held): (&[Label<N>], Label<N>),
        second: &[Label<N>],
        joined: &mut Vec<Label<N>>,
    ) {
        self.active.iter_mut().for_each(Vec::clear);
        let mut first = first.iter().map(|label| label.under(held)).peekable();
        let mut second = second.iter().copied().peekable();
        loop {
            let room = second.peek().map_or(u64::MAX, |next| next.words);
            let early = first.next_if(|label| label.words <= room).map(|label| (0, label));
            let Some((side, label)) = early.or_else(|| Some((1, second.next()?))) else { return };
            self.dominance.insert(&mut self.active[side], label.cost, |cost| cost);
            let partners = self.active[1 - side].iter();
            joined.extend(partners.map(|&cost| label.then(Label { words: 0, cost })));
        }
    }
}
