//! The cost of every span at every slot.
//!
//! A span's costs are one row. Rows are grouped in square blocks of spans, sized so that three
//! blocks fit in cache; the blocks of one diagonal depend only on earlier diagonals, so they are
//! shared among threads. Costs only fall along a row, so it is worked only up to where it goes
//! flat, and a split is tried only in the zones where the ends of its parts say that it may win.

mod fill;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Level, dispatch};
use memmap2::MmapMut;
use parking_lot::Mutex;

use super::grid::Grid;
use super::kernel::{MARGIN, ZoneCosts};
use super::needs::{Needs, Spans};
use crate::base::error::try_vec;
use crate::base::monitor::for_each;
use crate::{Error, ErrorKind, Result};
use fill::{Filler, Scratch};

/// The label of keeping the first stage; a split's label is its stage.
pub(super) const KEEP: u16 = 0;
const MAX_SIDE: usize = 8;
const BLOCK_COSTS: usize = 40_000;
const CACHE_LINE_COSTS: usize = 8;
const HUGE_PAGE: usize = 2 << 20;
/// Candidate slots below which starting a thread costs more than it saves.
const WORK_FOR_A_THREAD: usize = 1_000_000;

pub(super) struct Triangle {
    pub(super) grid: Grid,
    blocks: Blocks,
    /// The rows of all blocks, diagonal after diagonal.
    costs: MmapMut,
}

struct Blocks {
    stages: usize,
    /// A block has `1 << side_log` spans each way.
    side_log: u32,
    stride: usize,
    all: Spans<Block>,
}

#[derive(Clone, Default)]
struct Block {
    rows: Vec<RowOffsets>,
    /// For each row, the cost just past each zone.
    least: Vec<ZoneCosts>,
    /// Where its rows start among the triangle's, with a margin before and after them.
    start: usize,
    labels: Vec<u16>,
}

#[derive(Clone, Copy, Default)]
struct RowOffsets {
    costs: u32,
    labels: u32,
    /// The first finite slot, or one past the top.
    finite_from: u32,
    /// Labels are stored up to here, where the row goes flat.
    end: u32,
}

/// One more slot than the grid has, for a shift of -1.
fn stride(top: usize) -> usize {
    (top + 2).next_multiple_of(CACHE_LINE_COSTS)
}

/// The memory of a triangle's rows.
pub(super) fn size(stages: usize, top: usize, labelled: bool) -> u64 {
    let row = stride(top) * size_of::<f64>() + usize::from(labelled) * (top + 1) * size_of::<u16>();
    ((stages + 1) * (stages + 2) / 2) as u64 * row as u64
}

/// Zeroed memory, in huge pages where the system has them: with small ones, faults and misses of
/// the address cache take half of the time.
fn allocate(costs: usize) -> Result<MmapMut> {
    let bytes = costs * size_of::<f64>();
    let bytes = if bytes > HUGE_PAGE / 8 { bytes.max(HUGE_PAGE) } else { bytes };
    let memory = MmapMut::map_anon(bytes).map_err(|cause| {
        Error::new(ErrorKind::OutOfMemory, format!("no room for {bytes} bytes of tables: {cause}"))
    })?;
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Ok(memory)
}

impl Triangle {
    /// `proceed` hears how many rows are done, on the caller's thread; `false` gives `None`.
    pub(super) fn fill<const LABELLED: bool>(
        level: Level,
        needs: &Needs,
        grid: Grid,
        threads: usize,
        mut proceed: impl FnMut(u64) -> bool,
    ) -> Result<Option<Self>> {
        let (stages, stride) = (needs.chain.stages(), stride(grid.top));
        let side_log = (BLOCK_COSTS / stride).isqrt().clamp(1, MAX_SIDE).ilog2();
        let side = (stages >> side_log) + 1;
        let mut blocks = Blocks { stages, side_log, stride, all: Spans::new(side - 1)? };
        let rows = (stages + 1) * (stages + 2) / 2;
        let mut costs = allocate(rows * stride + side * (side + 1) * MARGIN)?;
        let (plenty, zeros) = (needs.plenty()?, try_vec(0.0, stride + 2 * MARGIN)?);
        let (mut workers, mut rows_done, mut filled) = (Vec::new(), 0, 0);
        for diagonal in 0..side {
            if !proceed(rows_done) {
                return Ok(None);
            }
            let (finished, mut unfilled) = cast_slice_mut(&mut costs).split_at_mut(filled);
            let mut tasks = Vec::new();
            for at in (0..side).zip(diagonal..side) {
                let rows = blocks.spans(at).count();
                let own;
                (own, unfilled) = unfilled.split_at_mut(rows * stride + 2 * MARGIN);
                let start = filled;
                (filled, rows_done) = (filled + own.len(), rows_done + rows as u64);
                tasks.push((at, start, own, Ok(Block::default())));
            }
            let work = (tasks.len() * (diagonal + 1) * stride) << (3 * side_log);
            let threads = threads.min(tasks.len()).min(1 + work / WORK_FOR_A_THREAD);
            while workers.len() < threads {
                workers.push(Scratch::new(stride, (stages + 1).min(1 << side_log) << side_log)?);
            }
            let (plenty, zeros) = (&plenty, &zeros);
            let filler = Filler { grid: &grid, blocks: &blocks, finished, needs, plenty, zeros };
            let queue = Mutex::new(tasks.iter_mut());
            let next = || queue.lock().next();
            for_each(&mut workers[..threads], threads, |scratch| {
                while let Some((at, _, own, block)) = next() {
                    *block = dispatch!(level, simd => filler.block::<_, LABELLED>(simd, *at, own, scratch));
                }
            });
            for (at, start, _, block) in tasks {
                blocks.all[at] = Block { start, ..block? };
            }
        }
        Ok(Some(Self { grid, blocks, costs }))
    }

    /// The costs of a span, from slot 0 to the top.
    pub(super) fn costs(&self, first: usize, last: usize) -> &[f64] {
        let (block, place) = self.place(first, last);
        &cast_slice(&self.costs)[block.start + place.costs as usize + MARGIN..][..=self.grid.top]
    }

    /// The winning label of a cell whose cost is finite.
    pub(super) fn label(&self, first: usize, last: usize, slot: usize) -> u16 {
        let (block, place) = self.place(first, last);
        let slot = slot.min(place.end as usize - 1) - place.finite_from as usize;
        block.labels[place.labels as usize + slot]
    }

    fn place(&self, first: usize, last: usize) -> (&Block, RowOffsets) {
        let block = self.blocks.of(first, last);
        (block, block.rows[self.blocks.within(first, last)])
    }
}

impl Blocks {
    #[inline(always)]
    fn of(&self, first: usize, last: usize) -> &Block {
        &self.all[(first >> self.side_log, last >> self.side_log)]
    }

    #[inline(always)]
    fn within(&self, first: usize, last: usize) -> usize {
        let mask = (1 << self.side_log) - 1;
        (first & mask) << self.side_log | last & mask
    }

    fn stages(&self, block: usize) -> Range<usize> {
        block << self.side_log..(self.stages + 1).min((block + 1) << self.side_log)
    }

    /// A block's spans, each after those that it is made of.
    fn spans(&self, at: (usize, usize)) -> impl Iterator<Item = (usize, usize)> {
        let Range { start, end } = self.stages(at.1);
        let firsts = self.stages(at.0).rev();
        firsts.flat_map(move |first| (first.max(start)..end).map(move |last| (first, last)))
    }
}
