//! The cost of every span at every slot.
//!
//! A span's costs are one row. Rows are grouped in square blocks of spans, sized so that three
//! blocks fit in cache; the blocks of one diagonal depend only on earlier diagonals, so they are
//! shared among threads. A row is worked only from its first finite slot up to where it goes flat.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use parking_lot::Mutex;

use super::grid::Grid;
use super::kernel::{COST_ONLY, Candidate, FIRST_WINS_TIES, LAST_WINS_TIES, MARGIN, lower};
use super::needs::{Needs, Spans};
use crate::Result;
use crate::error::try_vec;
use crate::watch::for_each;

/// The label of keeping the first stage; a split's label is its stage.
pub(super) const KEEP: u16 = 0;
const MAX_SIDE: usize = 8;
const BLOCK_COSTS: usize = 40_000;
const CACHE_LINE_COSTS: usize = 8;
/// Candidate slots below which starting a thread costs more than it saves.
const WORK_FOR_A_THREAD: usize = 1_000_000;

pub(super) struct Triangle {
    pub(super) grid: Grid,
    /// A block has `1 << side_log` spans each way.
    side_log: u32,
    stride: usize,
    blocks: Spans<Block>,
}

#[derive(Clone, Default)]
struct Block {
    rows: Vec<Place>,
    costs: Vec<f64>,
    labels: Vec<u16>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    costs: u32,
    labels: u32,
    /// The first finite slot, or one past the top.
    finite_from: u32,
}

#[derive(Clone, Copy)]
struct Row<'a> {
    /// From [`MARGIN`] before slot 0.
    costs: &'a [f64],
    finite_from: usize,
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
        let last_block = stages >> side_log;
        let mut triangle = Self { grid, side_log, stride, blocks: Spans::new(last_block)? };
        let (plenty, zeros) = (needs.plenty()?, try_vec(0.0, stride + 2 * MARGIN)?);
        let mut workers = Vec::new();
        let mut rows_done = 0;
        for diagonal in 0..=last_block {
            if !proceed(rows_done) {
                return Ok(None);
            }
            let mut results = vec![Ok(Block::default()); last_block + 1 - diagonal];
            let work = (results.len() * (diagonal + 1) * stride) << (3 * side_log);
            let threads = threads.min(results.len()).min(1 + work / WORK_FOR_A_THREAD);
            while workers.len() < threads {
                workers.push(Scratch::new(stride, 1 << (2 * side_log))?);
            }
            let filler = Filler { triangle: &triangle, needs, plenty: &plenty, zeros: &zeros };
            let queue = Mutex::new(results.iter_mut().enumerate());
            let next = || queue.lock().next();
            for_each(&mut workers[..threads], threads, |scratch| {
                while let Some((index, result)) = next() {
                    let at = (index, index + diagonal);
                    *result =
                        dispatch!(level, simd => filler.block::<_, LABELLED>(simd, at, scratch));
                }
            });
            for (index, block) in results.into_iter().enumerate() {
                let block = block?;
                rows_done += block.rows.len() as u64;
                triangle.blocks[(index, index + diagonal)] = block;
            }
        }
        Ok(Some(triangle))
    }

    /// The costs of a span, from slot 0 to the top.
    pub(super) fn costs(&self, first: usize, last: usize) -> &[f64] {
        &self.row(first, last).costs[MARGIN..][..=self.grid.top]
    }

    /// The winning labels of a span; they mean nothing where the cost is infinite.
    pub(super) fn labels(&self, first: usize, last: usize) -> &[u16] {
        let block = self.block(first, last);
        let start = block.rows[self.within_block(first, last)].labels as usize;
        &block.labels[start..][..=self.grid.top]
    }

    #[inline(always)]
    fn block(&self, first: usize, last: usize) -> &Block {
        &self.blocks[(first >> self.side_log, last >> self.side_log)]
    }

    #[inline(always)]
    fn within_block(&self, first: usize, last: usize) -> usize {
        let mask = (1 << self.side_log) - 1;
        (first & mask) << self.side_log | last & mask
    }

    #[inline(always)]
    fn row(&self, first: usize, last: usize) -> Row<'_> {
        self.block(first, last).row(self.within_block(first, last))
    }
}

impl Block {
    #[inline(always)]
    fn row(&self, index: usize) -> Row<'_> {
        let place = self.rows[index];
        Row { costs: &self.costs[place.costs as usize..], finite_from: place.finite_from as usize }
    }
}

/// The costs before the first that starts a cache line.
fn misalignment(costs: &[f64]) -> usize {
    costs.as_ptr().align_offset(CACHE_LINE_COSTS * size_of::<f64>()) % CACHE_LINE_COSTS
}

/// The unfinished rows of the block that a thread is filling.
struct Scratch {
    stride: usize,
    /// Each row's costs, then its labels.
    values: Vec<f64>,
}

impl Scratch {
    fn new(stride: usize, rows: usize) -> Result<Self> {
        let stride = stride + MARGIN;
        Ok(Self { stride, values: try_vec(0.0, 2 * stride * rows + CACHE_LINE_COSTS)? })
    }

    #[inline(always)]
    fn row(&mut self, index: usize) -> (&mut [f64], &mut [f64]) {
        let start = misalignment(&self.values) + 2 * index * self.stride;
        self.values[start..][..2 * self.stride].split_at_mut(self.stride)
    }
}

struct Filler<'a> {
    triangle: &'a Triangle,
    needs: &'a Needs<'a>,
    plenty: &'a Spans<i64>,
    zeros: &'a [f64],
}

impl Filler<'_> {
    #[inline(always)]
    fn block<S: Simd, const LABELLED: bool>(
        &self,
        simd: S,
        at: (usize, usize),
        scratch: &mut Scratch,
    ) -> Result<Block> {
        let Triangle { grid, side_log, stride, .. } = self.triangle;
        let (side, stages) = (1 << side_log, self.needs.chain.stages());
        let [firsts, lasts] = [at.0, at.1].map(|at| at * side..(stages + 1).min((at + 1) * side));
        // In this order, every span comes after those that it is made of.
        let spans = firsts.clone().rev().flat_map(|first| {
            (first.max(lasts.start)..lasts.end).map(move |last| {
                let end = grid.slot(first, self.plenty[(first, last)]).min(grid.top) + 1;
                (first, last, self.triangle.within_block(first, last), end)
            })
        });
        let spans: Vec<_> = spans.collect();
        for &(_, _, index, _) in &spans {
            scratch.row(index).0.fill(f64::INFINITY);
        }

        // Splits whose two parts lie in finished blocks: one pair of those serves all spans here.
        let far = firsts.end..(lasts.start + 1).max(firsts.end);
        for from in far.clone().step_by(MAX_SIDE) {
            for &(first, last, index, end) in &spans {
                let mut candidates = [Candidate::default(); MAX_SIDE];
                let count = MAX_SIDE.min(far.end - from);
                for (candidate, next) in candidates[..count].iter_mut().zip(from..) {
                    let head = self.triangle.row(first, next - 1);
                    *candidate = self.split(first, next, last, head, self.triangle.row(next, last));
                }
                lower_first::<S, LABELLED>(simd, &candidates[..count], scratch.row(index), end);
            }
        }

        let mut block = Block { rows: vec![Place::default(); side * side], ..Block::default() };
        block.costs.try_reserve_exact(spans.len() * stride + 2 * MARGIN + CACHE_LINE_COSTS)?;
        block.costs.resize(misalignment(&block.costs) + 2 * MARGIN, 0.0);
        block.labels.try_reserve_exact(usize::from(LABELLED) * spans.len() * (grid.top + 1))?;
        for &(first, last, index, end) in &spans {
            let row = |first: usize, last: usize| {
                if (first >> side_log, last >> side_log) == at {
                    block.row(self.triangle.within_block(first, last))
                } else {
                    self.triangle.row(first, last)
                }
            };
            self.finish_row::<S, LABELLED>(simd, (first, last), &far, row, scratch.row(index), end);
            let (costs, labels) = scratch.row(index);
            self.append::<LABELLED>(&mut block, index, &costs[..end], &labels[..end]);
        }
        Ok(block)
    }

    /// Tries the splits before and after `far`, and keeping. Of equal costs the earliest split wins.
    #[inline(always)]
    fn finish_row<'r, S: Simd, const LABELLED: bool>(
        &self,
        simd: S,
        (first, last): (usize, usize),
        far: &Range<usize>,
        row: impl Fn(usize, usize) -> Row<'r>,
        (costs, labels): (&mut [f64], &mut [f64]),
        end: usize,
    ) {
        let (needs, grid) = (self.needs, &self.triangle.grid);
        let split =
            |next: usize| self.split(first, next, last, row(first, next - 1), row(next, last));
        let mut candidates = [Candidate::default(); MAX_SIDE];

        let early = (first + 1..far.start.min(last + 1)).rev();
        let count = early.len();
        for (candidate, next) in candidates.iter_mut().zip(early) {
            *candidate = split(next);
        }
        if LABELLED {
            lower::<S, LAST_WINS_TIES>(simd, &candidates[..count], costs, labels, end);
        } else {
            lower::<S, COST_ONLY>(simd, &candidates[..count], costs, labels, end);
        }

        let late = far.end..last + 1;
        let count = late.len();
        for (candidate, next) in candidates.iter_mut().zip(late) {
            *candidate = split(next);
        }
        let mut keep = Candidate {
            from: grid.slot(first, needs.keep(first, last)),
            time: needs.chain.once(first),
            tail: self.zeros,
            shift: 0,
            head: self.zeros,
            label: KEEP.into(),
        };
        if first < last {
            keep.tail = row(first + 1, last).costs;
            keep.shift = grid.keep_shift(first, needs.saved(first));
        }
        candidates[count] = keep;
        lower_first::<S, LABELLED>(simd, &candidates[..=count], (costs, labels), end);
    }

    #[inline(always)]
    fn split<'r>(
        &self,
        first: usize,
        next: usize,
        last: usize,
        head: Row<'r>,
        tail: Row<'r>,
    ) -> Candidate<'r> {
        let grid = &self.triangle.grid;
        let shift = grid.split_shift(first, next);
        let mut from = head.finite_from.max(tail.finite_from.saturating_add_signed(shift));
        let need = self.needs.split(first, next, last);
        if from <= grid.top && grid.bytes(first, from) < need {
            from = grid.slot(first, need);
        }
        let time = self.needs.sweep_time[(first, next)];
        Candidate { from, time, tail: tail.costs, shift, head: head.costs, label: next as f64 }
    }

    /// Stores a row, of which only the part before it goes flat is given.
    #[inline(always)]
    fn append<const LABELLED: bool>(
        &self,
        block: &mut Block,
        index: usize,
        costs: &[f64],
        labels: &[f64],
    ) {
        let (slots, flat) = (self.triangle.grid.top + 1, costs.len() - 1);
        let start = block.costs.len() - MARGIN;
        block.rows[index] = Place {
            costs: (start - MARGIN) as u32,
            labels: block.labels.len() as u32,
            finite_from: costs.partition_point(|cost| cost.is_infinite()) as u32,
        };
        block.costs.truncate(start);
        block.costs.extend_from_slice(costs);
        block.costs.resize(start + self.triangle.stride + MARGIN, costs[flat]);
        if LABELLED {
            // Adding 2^52 leaves a small whole number in the low bits; a cast would not vectorise.
            let narrow = |label: &f64| (label + (1u64 << 52) as f64).to_bits() as u16;
            let start = block.labels.len();
            block.labels.resize(start + slots, narrow(&labels[flat]));
            for (stored, label) in block.labels[start..].iter_mut().zip(labels) {
                *stored = narrow(label);
            }
        }
    }
}

#[inline(always)]
fn lower_first<S: Simd, const LABELLED: bool>(
    simd: S,
    candidates: &[Candidate],
    (costs, labels): (&mut [f64], &mut [f64]),
    end: usize,
) {
    if LABELLED {
        lower::<S, FIRST_WINS_TIES>(simd, candidates, costs, labels, end);
    } else {
        lower::<S, COST_ONLY>(simd, candidates, costs, labels, end);
    }
}
