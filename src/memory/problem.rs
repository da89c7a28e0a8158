//! Buffers with lifetimes.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::banks::{self, Bank};
use super::check::{Verdict, check_buffers, first_overlap, misplaced};
use super::csv::SourceTable;
use super::pack::{Item, Piece, Shapes};
use super::plan::{NameMap, Options, Placement, Plan};
use super::stored::StoredPlan;
use super::{MAX_COUNT, MAX_DEVICES, add_bytes};
use crate::base::error::{check_limit, ensure};
use crate::base::monitor::Monitor;
use crate::{Control, Result};

/// A block of memory that is in use for a while.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Buffer {
    /// Unique in its problem.
    pub id: String,
    /// Half-open, in any unit of time. A buffer with an empty lifetime meets no other.
    pub lifetime: Range<i64>,
    /// In bytes.
    pub size: u64,
    /// The offset is a multiple of this; 1 by default.
    pub alignment: u64,
    /// An offset that the plan must keep.
    pub offset: Option<u64>,
    /// An offset to try first.
    pub hint: Option<u64>,
    /// Times inside the lifetime when it needs none, or only some, of its bytes.
    pub gaps: Vec<Gap>,
    /// Each device has an arena of its own. Empty by default.
    pub device: String,
    /// How often each byte is read or written, which decides its bank; 1 by default.
    pub uses: u64,
}

/// A pause in a buffer's life.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// Half-open.
    pub time: Range<i64>,
    /// The bytes that stay in use, counted from the buffer's start; often empty.
    pub window: Range<u64>,
}

impl Buffer {
    /// A buffer that may lie anywhere.
    pub fn new(id: impl Into<String>, lifetime: Range<i64>, size: u64) -> Self {
        Self {
            id: id.into(),
            lifetime,
            size,
            alignment: 1,
            offset: None,
            hint: None,
            gaps: Vec::new(),
            device: String::new(),
            uses: 1,
        }
    }

    /// Sets the alignment.
    pub fn with_alignment(self, alignment: u64) -> Self {
        Self { alignment, ..self }
    }

    /// Sets the device.
    pub fn with_device(self, device: impl Into<String>) -> Self {
        Self { device: device.into(), ..self }
    }

    /// Sets the uses.
    pub fn with_uses(self, uses: u64) -> Self {
        Self { uses, ..self }
    }

    /// Fixes the offset.
    pub fn with_offset(self, offset: u64) -> Self {
        Self { offset: Some(offset), ..self }
    }

    /// Sets the offset to try first.
    pub fn with_hint(self, hint: u64) -> Self {
        Self { hint: Some(hint), ..self }
    }

    /// Adds a gap, during which only the bytes `window` are in use.
    pub fn with_gap(mut self, time: Range<i64>, window: Range<u64>) -> Self {
        self.gaps.push(Gap { time, window });
        self
    }

    /// Which bytes are in use when, in order of time.
    pub(super) fn spells(&self) -> impl Iterator<Item = (Range<i64>, Range<u64>)> {
        let resumes =
            [self.lifetime.start].into_iter().chain(self.gaps.iter().map(|gap| gap.time.end));
        let pauses = self.gaps.iter().map(Some).chain([None]);
        let uses = resumes.zip(pauses).flat_map(|(start, gap)| {
            let whole = (start..gap.map_or(self.lifetime.end, |gap| gap.time.start), 0..self.size);
            [Some(whole), gap.map(|gap| (gap.time.clone(), gap.window.clone()))]
        });
        uses.flatten().filter(|(time, bytes)| !time.is_empty() && !bytes.is_empty())
    }

    fn validate(&self) -> Result<()> {
        let Range { start, end } = self.lifetime;
        ensure!(start <= end, "its lifetime ends at {end}, before it starts at {start}");
        ensure!(self.alignment > 0, "its alignment is 0; it must be 1 or more");
        let mut free_from = start;
        for Gap { time, window } in &self.gaps {
            let inside = start <= time.start && time.start <= time.end && time.end <= end;
            ensure!(inside, "its gap {time:?} is not a part of its lifetime {start}..{end}");
            ensure!(time.start >= free_from, "its gap {time:?} overlaps the one before");
            let fits = window.start <= window.end && window.end <= self.size;
            ensure!(fits, "its gap's window {window:?} is not a part of its {} bytes", self.size);
            free_from = time.end;
        }
        Ok(())
    }
}

/// Buffers that share one arena, or one for each device.
#[derive(Debug, Clone, Default)]
pub struct Problem {
    buffers: Vec<Buffer>,
    ids: HashSet<String>,
    /// The index of each device's arena.
    arenas: HashMap<String, usize>,
    total_bytes: u64,
    gaps: usize,
    pub(super) banks: Vec<Bank>,
    /// The table it was read from, whose columns its output keeps.
    pub(super) source: Option<SourceTable>,
}

impl Problem {
    /// A problem with no buffers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a buffer and returns its index. On failure the problem is as it was.
    pub fn add_buffer(&mut self, mut buffer: Buffer) -> Result<usize> {
        buffer.gaps.sort_by_key(|gap| (gap.time.start, gap.time.end));
        let admit = || {
            ensure!(!buffer.id.is_empty(), "its id is empty");
            ensure!(!self.ids.contains(&buffer.id), "an earlier buffer has the same id");
            buffer.validate()?;
            check_limit("buffers", self.buffers.len() + 1, MAX_COUNT)?;
            check_limit("gaps", self.gaps + buffer.gaps.len(), MAX_COUNT)?;
            let is_new = !self.arenas.contains_key(&buffer.device);
            check_limit("devices", self.arenas.len() + usize::from(is_new), MAX_DEVICES)?;
            let start = buffer.offset.or(buffer.hint).unwrap_or(0);
            add_bytes(self.total_bytes, [buffer.size, buffer.alignment - 1, start])
        };
        self.total_bytes = admit().map_err(|error| error.at(format!("buffer {:?}", buffer.id)))?;
        self.gaps += buffer.gaps.len();
        let next = self.arenas.len();
        self.arenas.entry(buffer.device.clone()).or_insert(next);
        self.ids.insert(buffer.id.clone());
        self.buffers.push(buffer);
        Ok(self.buffers.len() - 1)
    }

    /// Spreads the buffers over these banks, in place of one arena.
    pub fn set_banks(&mut self, banks: &[Bank]) -> Result<()> {
        self.banks = banks::validated(banks)?;
        Ok(())
    }

    /// The buffers, in the order they were added.
    pub fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    /// Finds an offset for every buffer. The plan's placements are in the buffers' order.
    pub fn plan(&self, options: &Options, control: &Control) -> Result<Plan> {
        let monitor = Monitor::start(control)?;
        if let Some(reason) = self.contradiction() {
            return Ok(Plan::impossible(reason, options));
        }
        let mut devices = vec![String::new(); self.arenas.len().max(1)];
        self.arenas.iter().for_each(|(name, &arena)| devices[arena].clone_from(name));
        let mut problems = vec![Shapes::default(); devices.len()];
        let mut name_map = NameMap::new(devices);
        for (index, buffer) in self.buffers.iter().enumerate() {
            let arena = self.arenas[&buffer.device];
            let shapes = &mut problems[arena];
            shapes.add_item(Item {
                size: buffer.size as i64,
                alignment: buffer.alignment as i64,
                fixed: buffer.offset.map(|offset| offset as i64),
                hint: buffer.hint.filter(|_| buffer.offset.is_none()).map(|hint| hint as i64),
            });
            name_map.traffic[arena].push(buffer.size as f64 * buffer.uses as f64);
            for (time, bytes) in buffer.spells() {
                shapes.add_piece(Piece::new(time, bytes.start as i64..bytes.end as i64), &[]);
                name_map.piece_names[arena].push(index);
            }
            name_map.add(
                Placement::new(&buffer.id, buffer.lifetime.clone(), buffer.size),
                Some((arena, shapes.items.len() - 1, 0)),
            );
        }
        let carried_columns =
            self.source.as_ref().map_or(Vec::new(), |source| source.labels.clone());
        Ok(Plan { carried_columns, ..name_map.solve(&problems, &self.banks, options, &monitor)? })
    }

    /// Checks offsets from any source, one for each buffer, with none of the planner's code.
    pub fn check(&self, offsets: &[u64], options: &Options) -> Result<Verdict> {
        let (given, count) = (offsets.len(), self.buffers.len());
        ensure!(given == count, "there are {given} offsets for {count} buffers");
        ensure!(self.banks.is_empty(), "offsets do not say their banks; check the whole plan");
        Ok(check_buffers(&self.buffers, offsets, options))
    }

    /// Checks a plan's JSON, or a table with the columns `id`, `offset` and, for banks, `device`.
    pub fn check_plan(&self, text: &str, options: &Options) -> Result<Verdict> {
        let plan = StoredPlan::parse(text)?;
        let offsets = self
            .buffers
            .iter()
            .map(|buffer| plan.offset(&buffer.id))
            .collect::<Result<Vec<_>>>()?;
        if self.banks.is_empty() {
            return self.check(&offsets, options);
        }
        let (mut buffers, mut overflow) = (self.buffers.clone(), None);
        for (buffer, &offset) in buffers.iter_mut().zip(&offsets) {
            let bank = &self.banks[plan.bank(&buffer.id, &self.banks)?];
            let limit = Options { capacity: bank.capacity_bytes };
            overflow = overflow.or(misplaced(&buffer.id, offset, buffer.size, 1, &limit));
            buffer.device.clone_from(&bank.name);
        }
        let verdict = check_buffers(&buffers, &offsets, options);
        Ok(Verdict::new(overflow.or(verdict.violation), verdict.arena_bytes))
    }

    /// Why the fixed offsets alone rule out every plan.
    fn contradiction(&self) -> Option<String> {
        let fixed = self.buffers.iter().filter_map(|buffer| Some((buffer, buffer.offset?)));
        let misaligned = fixed.clone().find(|(buffer, offset)| offset % buffer.alignment != 0);
        let misaligned = misaligned.map(|(Buffer { id, alignment, .. }, offset)| {
            format!(
                "{id:?} is fixed at {offset}, which is no multiple of its alignment {alignment}"
            )
        });
        misaligned.or_else(|| Some(format!("at their fixed offsets, {}", first_overlap(fixed)?)))
    }
}
