//! The answer: an offset for every buffer, and how good that is.

use std::ops::Range;

use serde::Serialize;

use super::banks::{Bank, Spread};
use super::chart::Patch;
use super::pack::{MAX_BYTES, Packed, Shapes, pack, peak};
use crate::base::error::{bail, ensure};
use crate::base::monitor::Monitor;
use crate::formats::json;
use crate::graph::Share;
use crate::{Result, Status, Summary};

/// Of the JSON, which may be stored and read again.
pub(super) const VERSION: u64 = 1;
/// How many of the buffers at the peak a reason names.
const NAMED_IN_REASON: usize = 8;

/// What a plan must achieve.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The bytes that each arena may take. With it the search ends as soon as a plan fits;
    /// without it, it looks for the smallest arena.
    pub capacity: Option<u64>,
}

impl Options {
    /// Sets the capacity.
    pub fn with_capacity(self, capacity: u64) -> Self {
        Self { capacity: Some(capacity) }
    }
}

/// The best plan found. When that does not fit the capacity, it is still free of overlaps.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// `Optimal` when no arena can be smaller; `Infeasible` or `Unknown` when it does not fit.
    #[serde(skip)]
    pub status: Status,
    /// The sum over the arenas.
    pub arena_bytes: u64,
    /// No plan is smaller.
    pub lower_bound_bytes: u64,
    /// The capacity that was asked for.
    pub capacity_bytes: Option<u64>,
    /// The work done: roughly, buffers placed.
    #[serde(skip)]
    pub evaluations: u64,
    /// Why there is no valid answer.
    pub reason: Option<String>,
    /// One for each device. Empty, like `placements`, only when fixed offsets contradict each other.
    pub arenas: Vec<Arena>,
    /// The buffers in their order; for a graph, its tensors and then each kernel's workspaces.
    pub placements: Vec<Placement>,
    /// The kernels in the order in which they must run, if the graph lets that change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Vec<String>>,
    /// The outputs that share an input's memory, of those that may.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shared: Vec<Shared>,
    /// What each kind of choice gained, if the graph leaves any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub savings: Vec<Saving>,
    /// With banks, each is an arena, and the cost is what is minimised.
    #[serde(flatten)]
    pub banks: Option<Spread>,
    /// A table's columns that only label its rows, and were not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub carried_columns: Vec<String>,
    #[serde(skip)]
    pub(super) patches: Vec<Patch>,
}

/// An output that lies on an input.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Shared {
    /// The kernel's name.
    pub kernel: String,
    /// The output's name.
    pub output: String,
    /// The input's name.
    pub input: String,
    /// How they share.
    #[serde(rename = "as")]
    pub kind: Share,
}

/// The bytes in use at the peak once one more cause of savings is added to those before it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Saving {
    /// `unshared`, `reuse`, `views`, `in_place`, `concatenation` or `order`.
    pub cause: &'static str,
    /// Summed over the devices.
    pub peak_bytes: u64,
}

impl Saving {
    pub(super) fn new(cause: &'static str, peak_bytes: u64) -> Self {
        Self { cause, peak_bytes }
    }
}

/// The memory of one device.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Arena {
    /// Empty for buffers that name none.
    pub device: String,
    /// The end of the highest buffer.
    pub bytes: u64,
    /// No plan is smaller.
    pub lower_bound_bytes: u64,
    /// The bytes in use at the fullest moment.
    pub peak_bytes: u64,
    /// The buffers in use then, largest first.
    pub peak: Vec<String>,
}

/// Where one buffer lies.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Placement {
    /// The buffer's id or the tensor's name; a workspace is `KERNEL/workspace0`, and so on.
    pub id: String,
    /// When it is first in use; in a graph, time counts kernels.
    pub lower: i64,
    /// The first time after its last use.
    pub upper: i64,
    /// In bytes.
    pub size: u64,
    /// An index into the plan's arenas; `None`, like the offset, for memory that the host owns.
    pub arena: Option<usize>,
    /// From the arena's start.
    pub offset: Option<u64>,
}

impl Placement {
    pub(super) fn new(id: impl Into<String>, time: Range<i64>, size: u64) -> Self {
        Self { id: id.into(), lower: time.start, upper: time.end, size, arena: None, offset: None }
    }
}

impl Plan {
    /// The objective is `arena_bytes`, or with banks the cost, if the plan fits.
    pub fn summary(&self) -> Summary {
        let bytes = (self.arena_bytes as f64, self.lower_bound_bytes as f64);
        let (objective, bound) =
            self.banks.as_ref().map_or(bytes, |banks| (banks.cost, banks.cost_bound));
        let objective = self.status.has_answer().then_some(objective);
        let bound = (!self.arenas.is_empty()).then_some(bound);
        Summary::new(self.status, objective, bound, self.evaluations)
    }

    /// The object that `plansmith memory --json` prints.
    pub fn to_json(&self) -> String {
        /// Millions of placements are written without a tree of them in between.
        #[derive(Serialize)]
        struct Object<'a> {
            #[serde(flatten)]
            summary: Summary,
            version: u64,
            #[serde(flatten)]
            plan: &'a Plan,
        }
        json::to_string(&Object { summary: self.summary(), version: VERSION, plan: self })
    }

    /// The placements' offsets, with 0 for memory that the host owns.
    pub fn offsets(&self) -> Vec<u64> {
        self.placements.iter().map(|placement| placement.offset.unwrap_or(0)).collect()
    }

    pub(super) fn impossible(reason: String, options: &Options) -> Self {
        Self { status: Status::Infeasible, reason: Some(reason), ..Self::empty(options) }
    }

    fn empty(options: &Options) -> Self {
        Self {
            status: Status::Optimal,
            arena_bytes: 0,
            lower_bound_bytes: 0,
            capacity_bytes: options.capacity,
            evaluations: 0,
            reason: None,
            arenas: Vec::new(),
            placements: Vec::new(),
            order: None,
            shared: Vec::new(),
            savings: Vec::new(),
            banks: None,
            carried_columns: Vec::new(),
            patches: Vec::new(),
        }
    }

    pub(super) fn ensure_places<'a>(&self, ids: impl Iterator<Item = &'a str>) -> Result<()> {
        if let (true, Some(reason)) = (self.arenas.is_empty(), &self.reason) {
            bail!("the plan has no offsets: {reason}");
        }
        ensure!(
            ids.eq(self.placements.iter().map(|placed| &*placed.id)),
            "the plan is for another problem"
        );
        Ok(())
    }

    /// Replaces each arena's bound with one that holds whatever is shared, in any order.
    pub(super) fn set_bounds(&mut self, bounds: &[u64]) {
        self.arenas
            .iter_mut()
            .zip(bounds)
            .for_each(|(arena, &bound)| arena.lower_bound_bytes = bound);
        self.judge();
    }

    /// Moves each placement to the index that `places` gives it.
    pub(super) fn renumber(&mut self, places: &[usize]) {
        let mut moved: Vec<_> = places.iter().zip(self.placements.drain(..)).collect();
        moved.sort_by_key(|(place, _)| **place);
        self.placements.extend(moved.into_iter().map(|(_, placement)| placement));
        self.patches.iter_mut().for_each(|patch| patch.placement = places[patch.placement]);
    }

    fn judge(&mut self) {
        self.arena_bytes = self.arenas.iter().map(|arena| arena.bytes).sum();
        self.lower_bound_bytes = self.arenas.iter().map(|arena| arena.lower_bound_bytes).sum();
        let capacity = self.capacity_bytes.unwrap_or(u64::MAX);
        let too_large = self.arenas.iter().filter(|arena| arena.bytes > capacity);
        let worst = too_large.max_by_key(|arena| arena.lower_bound_bytes);
        self.reason = worst.map(|arena| arena.shortfall(capacity));
        self.status = match worst {
            Some(arena) if arena.lower_bound_bytes > capacity => Status::Infeasible,
            Some(_) => Status::Unknown,
            None if self.arena_bytes == self.lower_bound_bytes => Status::Optimal,
            None => Status::Feasible,
        };
    }
}

impl Arena {
    fn shortfall(&self, capacity: u64) -> String {
        let on =
            if self.device.is_empty() { String::new() } else { format!(" on {:?}", self.device) };
        let (needs, bytes) = match self.lower_bound_bytes > capacity {
            true => ("every plan needs at least", self.lower_bound_bytes),
            false => ("the best plan found needs", self.bytes),
        };
        let mut names: Vec<String> =
            self.peak.iter().take(NAMED_IN_REASON).map(|id| format!("{id:?}")).collect();
        if self.peak.len() > names.len() {
            names.push(format!("and {} more", self.peak.len() - names.len()));
        }
        format!(
            "{needs} {bytes} bytes{on}, {} more than the capacity; the peak holds {} bytes in [{}]",
            bytes - capacity,
            self.peak_bytes,
            names.join(", ")
        )
    }
}

/// The way back from the nameless items of each arena to the user's buffers.
#[derive(Clone)]
pub(super) struct NameMap {
    devices: Vec<String>,
    placements: Vec<Placement>,
    /// Each placement's arena, item, and offset inside the item.
    homes: Vec<Option<(usize, usize, u64)>>,
    /// For each arena and piece, the placement that gives it its name.
    pub piece_names: Vec<Vec<usize>>,
    /// For each arena and item, its bytes times their uses.
    pub traffic: Vec<Vec<f64>>,
}

impl NameMap {
    pub fn new(devices: Vec<String>) -> Self {
        Self {
            piece_names: vec![Vec::new(); devices.len()],
            traffic: vec![Vec::new(); devices.len()],
            devices,
            placements: Vec::new(),
            homes: Vec::new(),
        }
    }

    pub fn add(&mut self, placement: Placement, home: Option<(usize, usize, u64)>) {
        self.placements.push(placement);
        self.homes.push(home);
    }

    pub fn solve(
        self,
        problems: &[Shapes],
        banks: &[Bank],
        options: &Options,
        monitor: &Monitor,
    ) -> Result<Plan> {
        if !banks.is_empty() {
            return self.solve_in_banks(problems, banks, options, monitor);
        }
        let capacity = options.capacity.map(|capacity| capacity.min(MAX_BYTES as u64) as i64);
        let (packed, evaluations) = pack(problems, capacity, monitor);
        Ok(self.finish(problems, &packed, evaluations, options))
    }

    /// Deals the items of one arena out to new arenas with these names.
    pub fn spread(
        self,
        arena: usize,
        shapes: &Shapes,
        names: Vec<String>,
        members: &[Vec<usize>],
    ) -> Self {
        let (mut spread, mut moved) = (Self::new(names), vec![(0, 0); shapes.items.len()]);
        for (to, items) in members.iter().enumerate() {
            for (position, &item) in items.iter().enumerate() {
                moved[item] = (to, position);
                spread.piece_names[to].extend(&self.piece_names[arena][shapes.piece_range(item)]);
            }
        }
        for (placement, home) in self.placements.into_iter().zip(self.homes) {
            spread.add(
                placement,
                home.map(|(_, item, inside)| (moved[item].0, moved[item].1, inside)),
            );
        }
        spread
    }

    pub fn finish(
        self,
        problems: &[Shapes],
        packed: &[Packed],
        evaluations: u64,
        options: &Options,
    ) -> Plan {
        let mut plan = Plan { evaluations, ..Plan::empty(options) };
        for (arena, (shapes, packed)) in problems.iter().zip(packed).enumerate() {
            plan.arenas.push(self.describe(arena, shapes, packed));
            plan.patches.extend(shapes.pieces.iter().enumerate().map(|(index, piece)| {
                let offset = packed.offsets[shapes.owner[index]];
                let placement = self.piece_names[arena][index];
                Patch {
                    placement,
                    time: piece.lower..piece.upper,
                    bytes: offset + piece.from..offset + piece.to,
                }
            }));
        }
        plan.placements = self.placements;
        for (placement, home) in plan.placements.iter_mut().zip(self.homes) {
            placement.arena = home.map(|(arena, ..)| arena);
            placement.offset =
                home.map(|(arena, item, inside)| packed[arena].offsets[item] as u64 + inside);
        }
        plan.judge();
        plan
    }

    fn describe(&self, arena: usize, shapes: &Shapes, packed: &Packed) -> Arena {
        let bytes = |piece: usize| (shapes.pieces[piece].to - shapes.pieces[piece].from) as u64;
        let mut pieces = peak(shapes);
        pieces.sort_by_key(|&piece| !bytes(piece));
        Arena {
            device: self.devices[arena].clone(),
            bytes: packed.height as u64,
            lower_bound_bytes: packed.bound as u64,
            peak_bytes: pieces.iter().map(|&piece| bytes(piece)).sum(),
            peak: pieces
                .iter()
                .map(|&piece| self.placements[self.piece_names[arena][piece]].id.clone())
                .collect(),
        }
    }
}
