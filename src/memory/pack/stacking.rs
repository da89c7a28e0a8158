//! Search for items of any shape: stack them from the bottom up, over a list of who meets whom.
//!
//! Each step takes an item that no neighbour can get under, and tries "it lies as low as it can",
//! then "it rests on something not yet placed". Of two items one is always wholly above the other,
//! so the search is exact unless items have windows and could interlock.

use rand::Rng;

use super::budget::{Budget, Descent};
use super::conflicts::Conflicts;
use super::heuristics::{Activity, Features, draw_priorities};
use super::shapes::Shapes;

/// A step looks at every piece, so it counts as one evaluation for each this many.
const PIECES_PER_EVALUATION: usize = 32;

#[derive(Clone, Copy)]
struct State {
    /// The lowest offset that clears the placed neighbours; once placed, the offset.
    lowest: i64,
    placed: bool,
    /// Known not to lie at `lowest`.
    banned: bool,
}

pub(super) struct Stacking<'a> {
    shapes: &'a Shapes,
    conflicts: &'a Conflicts,
    features: Vec<Features>,
    capacity: i64,
    state: Vec<State>,
    trail: Vec<(usize, State)>,
    /// Each placed item, and the length of the trail before it.
    choices: Vec<(usize, usize)>,
    /// A bound on each unplaced item's offset that takes bans into account.
    release: Vec<i64>,
    /// The pieces, by descending release, with that release.
    by_release: Vec<(i64, usize)>,
    load: Vec<i64>,
    activity: Activity,
    priority: Vec<f32>,
    lowest_first: bool,
}

impl<'a> Stacking<'a> {
    pub fn new(
        shapes: &'a Shapes,
        conflicts: &'a Conflicts,
        features: Vec<Features>,
        capacity: i64,
    ) -> Self {
        let start =
            |fixed: Option<i64>| State { lowest: fixed.unwrap_or(0), placed: false, banned: false };
        Self {
            shapes,
            conflicts,
            features,
            capacity,
            state: shapes.items.iter().map(|item| start(item.fixed)).collect(),
            trail: Vec::new(),
            choices: Vec::new(),
            release: vec![0; shapes.items.len()],
            by_release: (0..shapes.pieces.len()).map(|piece| (0, piece)).collect(),
            load: vec![0; conflicts.sections],
            activity: Activity::new(conflicts.sections),
            priority: Vec::new(),
            lowest_first: false,
        }
    }

    /// Searches from an empty arena, with new heuristics, until it has met `dead_ends` of them.
    pub fn descend(
        &mut self,
        mut dead_ends: u64,
        rng: &mut impl Rng,
        budget: &mut Budget,
    ) -> Descent {
        self.rewind(0);
        self.choices.clear();
        draw_priorities(&self.features, &mut self.priority, rng);
        self.lowest_first = rng.random_ratio(1, 2);
        while self.choices.len() < self.state.len() {
            if budget.spend(1 + (self.by_release.len() / PIECES_PER_EVALUATION) as u64).is_none() {
                return Descent::GaveUp;
            }
            if let Some(item) = self.choose() {
                self.place(item);
                continue;
            }
            let Some((item, mark)) = self.choices.pop() else { return Descent::Exhausted };
            if dead_ends == 0 {
                return Descent::GaveUp;
            }
            dead_ends -= 1;
            self.rewind(mark);
            self.set(item, State { banned: true, ..self.state[item] });
        }
        Descent::Packed(self.state.iter().map(|state| state.lowest).collect())
    }

    fn set(&mut self, item: usize, state: State) {
        self.trail.push((item, std::mem::replace(&mut self.state[item], state)));
    }

    fn rewind(&mut self, mark: usize) {
        for (item, state) in self.trail.drain(mark..).rev() {
            self.state[item] = state;
        }
    }

    fn place(&mut self, item: usize) {
        let offset = self.state[item].lowest;
        self.choices.push((item, self.trail.len()));
        self.set(item, State { placed: true, ..self.state[item] });
        for &(other, distance) in &self.conflicts.above[item] {
            if !self.state[other].placed && self.state[other].lowest < offset + distance {
                let lowest = self.shapes.items[other].aligned(offset + distance);
                self.set(other, State { lowest, placed: false, banned: false });
            }
        }
    }

    fn unplaced_neighbours(&self, item: usize) -> impl Iterator<Item = usize> {
        self.conflicts.above[item]
            .iter()
            .map(|neighbour| neighbour.0)
            .filter(|&other| !self.state[other].placed)
    }

    /// The next item to place, or `None` at a dead end.
    fn choose(&mut self) -> Option<usize> {
        let open = self.state.iter().filter(|state| !state.placed && !state.banned);
        let level = open.map(|state| state.lowest).min()?;
        self.update_releases(level)?;
        self.check_sections()?;
        // The tightest, most active section under an item that may be placed, then the best such item in it.
        let mut best = None;
        for (item, state) in self.state.iter().enumerate() {
            if state.placed
                || state.banned
                || (self.lowest_first && state.lowest > level)
                || self.unplaced_neighbours(item).any(|other| self.release[other] < state.lowest)
            {
                continue;
            }
            let ease = |section: usize| {
                let slack = (self.capacity - state.lowest - self.load[section]) as f32
                    / self.capacity as f32;
                (slack + 0.01) / self.activity.weights()[section]
            };
            let sections = self
                .shapes
                .piece_range(item)
                .flat_map(|piece| self.conflicts.ranges[piece].clone());
            let key = (sections.map(ease).fold(f32::INFINITY, f32::min), -self.priority[item]);
            if best.is_none_or(|(least, _)| key < least) {
                best = Some((key, item));
            }
        }
        best.map(|(_, item)| item)
    }

    fn update_releases(&mut self, level: i64) -> Option<()> {
        for (index, item) in self.shapes.items.iter().enumerate() {
            let State { lowest, placed, banned } = self.state[index];
            if placed {
                continue;
            }
            let mut release = lowest;
            if banned {
                let start = |other: usize| self.state[other].lowest.max(level);
                // With nothing in its way it could drop to where it is banned.
                if self.unplaced_neighbours(index).all(|other| start(other) >= lowest + item.size) {
                    return None;
                }
                let tops = self
                    .unplaced_neighbours(index)
                    .map(|other| start(other) + self.shapes.items[other].size);
                release = item.aligned(tops.min()?.max(lowest + 1));
            }
            if release + item.size > self.capacity
                || item.fixed.is_some_and(|offset| release > offset)
            {
                self.activity
                    .bump(self.conflicts.ranges[self.shapes.piece_range(index).start].start);
                return None;
            }
            self.release[index] = release;
        }
        Some(())
    }

    /// In every section, what cannot start below a level must fit above it.
    fn check_sections(&mut self) -> Option<()> {
        for (release, piece) in &mut self.by_release {
            let item = self.shapes.owner[*piece];
            *release = if self.state[item].placed {
                -1
            } else {
                self.release[item] + self.shapes.pieces[*piece].from
            };
        }
        self.by_release.sort_by_key(|&(release, _)| -release);
        self.load.fill(0);
        for &(release, piece) in self.by_release.iter().take_while(|entry| entry.0 >= 0) {
            let bytes = self.shapes.pieces[piece].to - self.shapes.pieces[piece].from;
            let (range, room) = (self.conflicts.ranges[piece].clone(), self.capacity - release);
            let mut signs = 0;
            for load in &mut self.load[range.clone()] {
                *load += bytes;
                signs |= room - *load;
            }
            if signs < 0 {
                self.activity.bump(range.max_by_key(|&section| self.load[section])?);
                return None;
            }
        }
        Some(())
    }
}
