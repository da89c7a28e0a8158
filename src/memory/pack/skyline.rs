//! Exact search for rectangles: fill the valleys of the skyline, the one with most failures first.
//!
//! Let every rectangle of a plan drop as far as it can. Then the floor of a valley either carries a
//! rectangle that lies wholly inside it, or stays empty up to the lower wall. So the search takes a
//! valley and a rectangle in it, and tries "it lies on this floor", then "it does not". Any valley
//! will do, which lets the search work where it fails. A failure is explained by a range of time;
//! choices outside that range are undone without trying their other branch. That is conflict-directed
//! backjumping (Prosser, 1993); the skyline is that of strip packing (Burke, Kendall and Whitwell, 2004).

use rand::Rng;

use super::boxes::BoundingBoxes;
use super::budget::{Budget, Descent};
use super::heuristics::{Activity, draw_priorities};
use super::shapes::{Shapes, round_up};

/// Higher than any floor, and safe to add sizes to.
const NO_WALL: i64 = i64::MAX / 2;
/// In `end`, marks a rectangle as inside no valley.
const PLACED: u32 = u32::MAX;
/// Basins checked on each side of a placed rectangle.
const MOST_BASINS: usize = 8;

/// A range of sections.
#[derive(Clone, Copy)]
struct Interval {
    start: usize,
    end: usize,
}

impl Interval {
    const EMPTY: Self = Self { start: usize::MAX, end: 0 };

    fn range(self) -> std::ops::Range<usize> {
        self.start..self.end
    }

    fn meets(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    fn join(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    fn with_walls(self) -> Self {
        Self { start: self.start.saturating_sub(1), end: self.end + 1 }
    }
}

#[derive(Clone, Copy)]
struct Valley {
    span: Interval,
    /// The section to cover next; `None` if nothing may lie on this floor.
    section: Option<usize>,
    /// The lowest is taken first.
    score: f32,
}

#[derive(Clone, Copy)]
enum TrailEntry {
    Place { rectangle: usize, floor: i64, bans: usize },
    Ban { rectangle: usize, reason: Interval, bans: usize },
    Raise { span: Interval, floor: i64 },
}

/// Which section a descent covers next. The first three divide by the section's activity.
#[derive(Clone, Copy)]
enum Branching {
    /// The fewest ways to go on: dom/wdeg (Boussemart et al., 2004).
    FewestBranches,
    /// The least room to spare.
    LeastSlack,
    /// The product of the two.
    Both,
    /// The fewest ways to go on, whatever has failed before.
    FirstFail,
    /// The lowest floor, as a greedy packer would.
    Lowest,
}

pub(super) struct Skyline<'a> {
    shapes: &'a Shapes,
    boxes: &'a BoundingBoxes,
    capacity: i64,
    /// The capacity, for sizes rounded up to the grain.
    ceiling: i64,
    floor: Vec<i64>,
    /// Bytes still to be placed in each section.
    load: Vec<i64>,
    crossing: Vec<i32>,
    end: Vec<u32>,
    offset: Vec<i64>,
    unplaced: usize,
    /// The floor that each rectangle is known not to lie on.
    banned: Vec<i64>,
    ban_trail: Vec<(usize, i64)>,
    steps: Vec<TrailEntry>,
    /// In order of time; out of date where `changed`.
    valleys: Vec<Valley>,
    changed: Interval,
    fresh: Vec<Valley>,
    differences: Vec<i64>,
    activity: Activity,
    priority: Vec<f32>,
    branching: Branching,
    /// What a rectangle gains in priority for each wall that it touches, and each whose height it matches.
    contact_weight: f32,
}

impl<'a> Skyline<'a> {
    pub fn new(shapes: &'a Shapes, boxes: &'a BoundingBoxes, capacity: i64) -> Self {
        let (sections, count) = (boxes.load.len(), boxes.rectangles.len());
        let ceiling = if boxes.regular { capacity } else { round_up(capacity, boxes.grain) };
        Self {
            shapes,
            boxes,
            capacity,
            ceiling,
            floor: vec![0; sections],
            load: boxes.load.clone(),
            crossing: boxes.crossing.clone(),
            end: boxes.rectangles.iter().map(|rectangle| rectangle.upper).collect(),
            offset: vec![0; count],
            unplaced: count,
            banned: vec![-1; count],
            ban_trail: Vec::new(),
            steps: Vec::new(),
            valleys: Vec::new(),
            changed: Interval::EMPTY,
            fresh: Vec::new(),
            differences: vec![0; sections + 1],
            activity: Activity::new(sections),
            priority: boxes
                .features
                .iter()
                .map(|item| item.log_duration + 0.01 * item.log_size)
                .collect(),
            branching: Branching::Lowest,
            contact_weight: 0.0,
        }
    }

    /// Draws new heuristics for the next descent. Until then they are a greedy packer's.
    pub fn randomize(&mut self, rng: &mut impl Rng) {
        draw_priorities(&self.boxes.features, &mut self.priority, rng);
        let rules = [
            Branching::FewestBranches,
            Branching::LeastSlack,
            Branching::Both,
            Branching::FirstFail,
            Branching::Lowest,
        ];
        self.branching =
            rules[rng.random_range(0..rules.len() - usize::from(self.boxes.fixed.is_empty()))];
        self.contact_weight = rng.random_range(0.5..2.0);
    }

    /// Searches from an empty arena until it has met `dead_ends` of them.
    pub fn descend(&mut self, mut dead_ends: u64, budget: &mut Budget) -> Descent {
        if self.boxes.peak > self.ceiling {
            return Descent::Exhausted;
        }
        while let Some(step) = self.steps.pop() {
            self.undo(step);
        }
        self.changed = Interval { start: 0, end: self.floor.len() };
        while self.unplaced > 0 {
            if budget.spend(1).is_none() {
                return Descent::GaveUp;
            }
            if let Err(reason) = self.advance() {
                if !self.backjump(reason) {
                    return Descent::Exhausted;
                }
                if dead_ends == 0 {
                    return Descent::GaveUp;
                }
                dead_ends -= 1;
            }
        }
        let mut offsets = vec![0; self.offset.len()];
        for (&item, &offset) in self.boxes.item.iter().zip(&self.offset) {
            offsets[item] = offset;
        }
        Descent::Packed(offsets)
    }

    fn span(&self, rectangle: usize) -> Interval {
        let span = self.boxes.rectangles[rectangle].span();
        Interval { start: span.start, end: span.end }
    }

    /// The floor left of `section`. Where no rectangle crosses, the two sides are independent.
    fn left_wall(&self, section: usize) -> i64 {
        if self.crossing[section] == 0 { NO_WALL } else { self.floor[section - 1] }
    }

    fn right_wall(&self, end: usize) -> i64 {
        if self.crossing[end] == 0 { NO_WALL } else { self.floor[end] }
    }

    /// The rectangles that start in `span`.
    fn starting(&self, span: Interval) -> std::ops::Range<usize> {
        self.boxes.first[span.start]..self.boxes.first[span.end]
    }

    /// Where a rectangle lies when nothing is between it and `floor`.
    fn resting(&self, rectangle: usize, floor: i64) -> i64 {
        if self.boxes.regular {
            return floor;
        }
        let item = &self.shapes.items[self.boxes.item[rectangle]];
        item.fixed.unwrap_or_else(|| item.aligned(floor))
    }

    fn fail(&mut self, section: usize, reason: Interval) -> Interval {
        if self.activity.bump(section) {
            self.changed = Interval { start: 0, end: self.floor.len() };
        }
        reason
    }

    fn advance(&mut self) -> Result<(), Interval> {
        self.update_valleys()?;
        let better = |best: Valley, next: Valley| if next.score < best.score { next } else { best };
        let valley = self
            .valleys
            .iter()
            .copied()
            .reduce(better)
            .expect("unplaced rectangles lie above a valley");
        match valley.section {
            Some(section) => self.place(self.best_candidate(valley.span, section)),
            None => self.raise(valley.span),
        }
    }

    fn update_valleys(&mut self) -> Result<(), Interval> {
        let changed = self.changed.with_walls();
        let mut start = changed.start;
        while self.left_wall(start) == self.floor[start] {
            start -= 1;
        }
        let first = self.valleys.partition_point(|valley| valley.span.end <= start);
        self.fresh.clear();
        while start < changed.end.min(self.floor.len()) {
            let floor = self.floor[start];
            let mut end = start + 1;
            while self.right_wall(end) == floor {
                end += 1;
            }
            let wall = self.left_wall(start).min(self.right_wall(end));
            if wall > floor && self.load[start] > 0 {
                let valley = self.score_valley(Interval { start, end }, wall)?;
                self.fresh.push(valley);
            }
            start = end;
        }
        let last = self.valleys.partition_point(|valley| valley.span.start < start);
        self.valleys.splice(first..last, self.fresh.iter().copied());
        self.changed = Interval::EMPTY;
        Ok(())
    }

    /// Finds the section of a valley to cover next, or that one cannot be covered and must be.
    fn score_valley(&mut self, span: Interval, wall: i64) -> Result<Valley, Interval> {
        let floor = self.floor[span.start];
        let (mut smallest, mut lowest_banned_top) = (NO_WALL, NO_WALL + 1);
        self.differences[span.start..=span.end].fill(0);
        for index in self.starting(span) {
            if self.end[index] as usize <= span.end && self.resting(index, floor) < wall {
                let rectangle = self.boxes.rectangles[index];
                if self.banned[index] == floor {
                    lowest_banned_top =
                        lowest_banned_top.min(self.resting(index, floor) + rectangle.size);
                } else {
                    self.differences[rectangle.lower as usize] += 1;
                    self.differences[rectangle.upper as usize] -= 1;
                    smallest = smallest.min(rectangle.size);
                }
            }
        }
        // A banned rectangle that fits in the space about to be wasted could drop into it.
        if smallest == NO_WALL && lowest_banned_top <= wall {
            return Err(span.with_walls());
        }
        // The next level on which something can start in a section that is left uncovered.
        let next_level = wall.min(floor + smallest);
        let level_if_bare = if lowest_banned_top > NO_WALL { wall } else { next_level };
        let per_byte = 1.0 / self.ceiling as f32;
        let mut valley = Valley { span, section: None, score: f32::INFINITY };
        let mut candidates = 0;
        for section in span.range() {
            candidates += self.differences[section];
            let highest_start = self.ceiling - self.load[section];
            if candidates == 0 {
                if level_if_bare > highest_start {
                    return Err(self.fail(section, span.with_walls()));
                }
                continue;
            }
            let branches = candidates + i64::from(next_level <= highest_start);
            let slack = (highest_start - floor) as f32 * per_byte;
            let activity = self.activity.weights()[section];
            let score = match self.branching {
                _ if branches == 1 => -1.0,
                Branching::FewestBranches => branches as f32 / activity,
                Branching::LeastSlack => (slack + 0.01) / activity,
                Branching::Both => (slack + 0.01) * branches as f32 / activity,
                Branching::FirstFail => branches as f32 + slack,
                Branching::Lowest => floor as f32,
            };
            if score < valley.score {
                (valley.section, valley.score) = (Some(section), score);
            }
        }
        if valley.section.is_none() {
            valley.score = -2.0;
        }
        Ok(valley)
    }

    /// The rectangle to try over `section`: by priority, and by how well it meets the walls.
    fn best_candidate(&self, valley: Interval, section: usize) -> usize {
        let floor = self.floor[section];
        let (left, right) = (self.left_wall(valley.start), self.right_wall(valley.end));
        let (last_start, first_end) = match self.branching {
            Branching::Lowest => (valley.end - 1, valley.start + 1),
            _ => (section, section + 1),
        };
        let mut best = (f32::NEG_INFINITY, 0);
        for index in self.starting(Interval { start: valley.start, end: last_start + 1 }) {
            let end = self.end[index] as usize;
            if end < first_end || end > valley.end || self.banned[index] == floor {
                continue;
            }
            let rectangle = self.boxes.rectangles[index];
            let offset = self.resting(index, floor);
            if offset >= left.min(right) {
                continue;
            }
            let top = offset + rectangle.size;
            let fit =
                |touches: bool, wall: i64| u8::from(touches) + u8::from(touches && top == wall);
            let contacts =
                fit(rectangle.lower as usize == valley.start, left) + fit(end == valley.end, right);
            let mut merit = self.priority[index] + self.contact_weight * f32::from(contacts);
            if !self.boxes.regular {
                let fixed = self.shapes.items[self.boxes.item[index]].fixed.is_some();
                let padding = (offset - floor) as f32 / rectangle.size as f32;
                merit += if fixed && offset == floor { 1e3 } else { -100.0 * padding.sqrt() };
            }
            if merit > best.0 {
                best = (merit, index);
            }
        }
        best.1
    }

    fn place(&mut self, index: usize) -> Result<(), Interval> {
        let (span, size) = (self.span(index), self.boxes.rectangles[index].size);
        let floor = self.floor[span.start];
        let offset = self.resting(index, floor);
        let top = offset + size;
        self.steps.push(TrailEntry::Place { rectangle: index, floor, bans: self.ban_trail.len() });
        self.set_floor(span, top);
        self.add_load(span, -size, -1);
        (self.end[index], self.offset[index]) = (PLACED, offset);
        self.unplaced -= 1;
        if self.boxes.regular {
            // Two of one lifetime, one on the other, can swap: a ban on this floor holds on the next.
            self.ban_twins(span, top, |search, twin| search.banned[twin] == floor);
        } else {
            if offset + self.shapes.items[self.boxes.item[index]].size > self.capacity {
                return Err(self.fail(span.start, span));
            }
            if let Some(section) =
                span.range().find(|&section| top + self.load[section] > self.ceiling)
            {
                return Err(self.fail(section, span));
            }
            self.check_fixed(span, top)?;
        }
        self.check_basins(span, top)
    }

    fn raise(&mut self, span: Interval) -> Result<(), Interval> {
        let wall = self.left_wall(span.start).min(self.right_wall(span.end));
        self.steps.push(TrailEntry::Raise { span, floor: self.floor[span.start] });
        self.set_floor(span, wall);
        self.check_fixed(span, wall)
    }

    fn set_floor(&mut self, span: Interval, level: i64) {
        self.floor[span.range()].fill(level);
        self.changed = self.changed.join(span);
    }

    fn add_load(&mut self, span: Interval, bytes: i64, rectangles: i32) {
        self.load[span.range()].iter_mut().for_each(|load| *load += bytes);
        self.crossing[span.start + 1..span.end].iter_mut().for_each(|count| *count += rectangles);
    }

    /// Bans from `floor` the chosen ones among the unplaced rectangles that cover exactly `span`.
    fn ban_twins(&mut self, span: Interval, floor: i64, chosen: impl Fn(&Self, usize) -> bool) {
        for twin in self.starting(Interval { start: span.start, end: span.start + 1 }) {
            if self.end[twin] as usize == span.end && chosen(self, twin) {
                self.ban_trail.push((twin, self.banned[twin]));
                self.banned[twin] = floor;
            }
        }
    }

    /// Fails if the floor of `span`, now at `level`, has passed a fixed rectangle.
    fn check_fixed(&mut self, span: Interval, level: i64) -> Result<(), Interval> {
        let buried = |&&(index, offset): &&(usize, i64)| {
            offset < level && self.end[index] != PLACED && self.span(index).meets(span)
        };
        match self.boxes.fixed.iter().find(buried) {
            Some(&(index, _)) => Err(self.fail(self.span(index).start.max(span.start), span)),
            None => Ok(()),
        }
    }

    /// Checks the basins that a new wall of height `top` closes on either side of `span`.
    fn check_basins(&mut self, span: Interval, top: i64) -> Result<(), Interval> {
        let (mut start, mut end) = (span.start, span.end);
        for _ in 0..MOST_BASINS {
            let (left, right) = (self.left_wall(start), self.right_wall(end));
            if left < top {
                while self.left_wall(start) <= left {
                    start -= 1;
                }
                self.check_basin(
                    Interval { start, end: span.start },
                    self.left_wall(start).min(top),
                )?;
            }
            if right < top {
                while self.right_wall(end) <= right {
                    end += 1;
                }
                self.check_basin(Interval { start: span.end, end }, self.right_wall(end).min(top))?;
            }
            if left.min(right) >= top {
                break;
            }
        }
        Ok(())
    }

    /// Whatever reaches out of a basin must fit above its rim.
    fn check_basin(&mut self, basin: Interval, rim: i64) -> Result<(), Interval> {
        let room = self.ceiling - rim;
        if self.load[basin.range()].iter().all(|&load| load <= room) {
            return Ok(());
        }
        self.differences[basin.start..=basin.end].fill(0);
        for index in self.starting(basin) {
            if self.end[index] as usize <= basin.end {
                let rectangle = self.boxes.rectangles[index];
                self.differences[rectangle.lower as usize] += rectangle.size;
                self.differences[rectangle.upper as usize] -= rectangle.size;
            }
        }
        let mut inside = 0;
        for section in basin.range() {
            inside += self.differences[section];
            if self.load[section] - inside > room {
                return Err(self.fail(section, basin.with_walls()));
            }
        }
        Ok(())
    }

    /// Undoes steps up to the last placement that `reason` depends on, and bans it instead.
    /// Returns false if there is none.
    fn backjump(&mut self, mut reason: Interval) -> bool {
        while let Some(step) = self.steps.pop() {
            self.undo(step);
            match step {
                TrailEntry::Place { rectangle, floor, bans }
                    if self.span(rectangle).meets(reason) =>
                {
                    let (span, size) =
                        (self.span(rectangle), self.boxes.rectangles[rectangle].size);
                    self.steps.push(TrailEntry::Ban { rectangle, reason: reason.join(span), bans });
                    self.ban_twins(span, floor, |search, twin| {
                        twin == rectangle
                            || (search.boxes.regular && search.boxes.rectangles[twin].size == size)
                    });
                    return true;
                }
                TrailEntry::Ban { rectangle, reason: earlier, .. }
                    if self.span(rectangle).meets(reason) =>
                {
                    reason = reason.join(earlier);
                }
                TrailEntry::Raise { span, .. } if span.meets(reason) => {
                    reason = reason.join(span.with_walls())
                }
                _ => {}
            }
        }
        false
    }

    fn undo(&mut self, step: TrailEntry) {
        let bans = match step {
            TrailEntry::Raise { span, floor } => return self.set_floor(span, floor),
            TrailEntry::Ban { rectangle, bans, .. } => {
                self.changed = self.changed.join(self.span(rectangle));
                bans
            }
            TrailEntry::Place { rectangle, floor, bans } => {
                let span = self.span(rectangle);
                self.set_floor(span, floor);
                self.add_load(span, self.boxes.rectangles[rectangle].size, 1);
                self.end[rectangle] = span.end as u32;
                self.unplaced += 1;
                bans
            }
        };
        for (rectangle, floor) in self.ban_trail.drain(bans..).rev() {
            self.banned[rectangle] = floor;
        }
    }
}
