//! Filling one block of the triangle.

use std::ops::Range;

use fearless_simd::Simd;

use super::{Block, Blocks, CACHE_LINE_COSTS, KEEP, MAX_SIDE, RowOffsets};
use crate::Result;
use crate::base::error::try_vec;
use crate::checkpoint::grid::Grid;
use crate::checkpoint::kernel::{
    COST_ONLY, Candidate, Draft, FIRST_WINS_TIES, LAST_WINS_TIES, MARGIN, ZONES, ZoneCosts, lower,
    promising,
};
use crate::checkpoint::needs::{Needs, Spans};

/// A finished row.
#[derive(Clone, Copy)]
struct Row<'a> {
    block: &'a Block,
    /// What the block's `start` counts from.
    costs: &'a [f64],
    index: usize,
}

impl<'a> Row<'a> {
    /// From [`MARGIN`] before slot 0, and the first finite slot.
    #[inline(always)]
    fn costs(self) -> (&'a [f64], usize) {
        let place = &self.block.rows[self.index];
        (&self.costs[self.block.start + place.costs as usize..], place.finite_from as usize)
    }

    #[inline(always)]
    fn least(self) -> &'a ZoneCosts {
        &self.block.least[self.index]
    }
}

/// The costs before the first that starts a cache line.
fn misalignment(costs: &[f64]) -> usize {
    costs.as_ptr().align_offset(CACHE_LINE_COSTS * size_of::<f64>()) % CACHE_LINE_COSTS
}

/// A span of the block that is being filled.
struct Span {
    first: usize,
    last: usize,
    index: usize,
    /// As [`Draft::end`].
    end: usize,
    /// As [`Draft::greatest`] last gave it.
    greatest: ZoneCosts,
}

/// The unfinished rows of the block that a thread is filling.
pub(super) struct Scratch {
    stride: usize,
    zone: usize,
    /// Each row's costs, then its labels.
    values: Vec<f64>,
}

impl Scratch {
    pub(super) fn new(stride: usize, rows: usize) -> Result<Self> {
        let (zone, stride) = (stride.div_ceil(ZONES).next_multiple_of(MARGIN), stride + MARGIN);
        Ok(Self { stride, zone, values: try_vec(0.0, 2 * stride * rows + CACHE_LINE_COSTS)? })
    }

    #[inline(always)]
    fn draft(&mut self, span: &Span) -> Draft<'_> {
        let start = misalignment(&self.values) + 2 * span.index * self.stride;
        let (costs, labels) = self.values[start..][..2 * self.stride].split_at_mut(self.stride);
        Draft { costs, labels, zone: self.zone, end: span.end }
    }
}

pub(super) struct Filler<'a> {
    pub(super) grid: &'a Grid,
    pub(super) blocks: &'a Blocks,
    /// The rows of the earlier diagonals.
    pub(super) finished: &'a [f64],
    pub(super) needs: &'a Needs<'a>,
    pub(super) plenty: &'a Spans<i64>,
    pub(super) zeros: &'a [f64],
}

impl Filler<'_> {
    #[inline(always)]
    pub(super) fn block<S: Simd, const LABELLED: bool>(
        &self,
        simd: S,
        at: (usize, usize),
        own: &mut [f64],
        scratch: &mut Scratch,
    ) -> Result<Block> {
        let (grid, blocks, side) = (self.grid, self.blocks, 1 << self.blocks.side_log);
        let (firsts, lasts) = (blocks.stages(at.0), blocks.stages(at.1));
        let mut spans = Vec::with_capacity(side * side);
        for (first, last) in blocks.spans(at) {
            let end = grid.slot(first, self.plenty[(first, last)]).min(grid.top) + 1;
            let index = blocks.within(first, last);
            let mut span = Span { first, last, index, end, greatest: [0.0; ZONES] };
            let draft = scratch.draft(&span);
            draft.costs[..end].fill(f64::INFINITY);
            span.greatest = draft.greatest();
            spans.push(span);
        }

        // Splits whose two parts lie in finished blocks: one pair of those serves all spans here.
        let far = firsts.end..(lasts.start + 1).max(firsts.end);
        let mut candidates = [Candidate::default(); MAX_SIDE];
        for from in far.clone().step_by(MAX_SIDE) {
            let nexts = from..far.end.min(from + MAX_SIDE);
            let mut parts = [[blocks.of(firsts.start, from - 1); 2]; MAX_SIDE];
            for (pair, next) in parts.iter_mut().zip(nexts.clone()) {
                *pair = [blocks.of(firsts.start, next - 1), blocks.of(next, lasts.start)];
            }
            for span in &mut spans {
                let mut count = 0;
                for (&[heads, tails], next) in parts.iter().zip(nexts.clone()) {
                    let (head, tail) =
                        (self.row(heads, span.first, next - 1), self.row(tails, next, span.last));
                    count += self.split(simd, span, next, [head, tail], &mut candidates[count]);
                }
                if count > 0 {
                    let mut draft = scratch.draft(span);
                    lower_later::<S, LABELLED>(simd, &candidates[..count], &mut draft);
                    span.greatest = draft.greatest();
                }
            }
        }

        let (rows, least) =
            (vec![RowOffsets::default(); side * side], vec![[0.0; ZONES]; side * side]);
        let mut block = Block { rows, least, ..Block::default() };
        if LABELLED {
            block.labels.try_reserve_exact(spans.iter().map(|span| span.end).sum())?;
        }
        for (place, span) in (0..).step_by(blocks.stride).zip(&mut spans) {
            let mut draft = scratch.draft(span);
            self.finish_row::<S, LABELLED>(simd, span, &far, (&block, own), &mut draft);
            let (stored, flat) = own[place + MARGIN..][..blocks.stride].split_at_mut(span.end);
            stored.copy_from_slice(&draft.costs[..span.end]);
            flat.fill(stored[span.end - 1]);
            describe::<LABELLED>(&mut block, span.index, place, &draft);
        }
        block.labels.shrink_to_fit();
        Ok(block)
    }

    #[inline(always)]
    fn row<'r>(&'r self, block: &'r Block, first: usize, last: usize) -> Row<'r> {
        Row { block, costs: self.finished, index: self.blocks.within(first, last) }
    }

    /// Tries the splits before and after `far`, which have one part in this block, and then keeping.
    /// Of equal costs the earliest split wins, and any split wins over keeping.
    #[inline(always)]
    fn finish_row<S: Simd, const LABELLED: bool>(
        &self,
        simd: S,
        span: &mut Span,
        far: &Range<usize>,
        (block, costs): (&Block, &[f64]),
        draft: &mut Draft,
    ) {
        let (needs, blocks, first, last) = (self.needs, self.blocks, span.first, span.last);
        let row = |from: usize, to: usize| {
            let is_own = ((from ^ first) | (to ^ last)) >> blocks.side_log == 0;
            let row = self.row(blocks.of(from, to), from, to);
            if is_own { Row { block, costs, ..row } } else { row }
        };
        let (mut candidates, mut count) = ([Candidate::default(); MAX_SIDE], 0);
        for next in (first + 1..far.start.min(last + 1)).rev() {
            let parts = [row(first, next - 1), row(next, last)];
            count += self.split(simd, span, next, parts, &mut candidates[count]);
        }
        if LABELLED {
            lower::<S, LAST_WINS_TIES>(simd, &candidates[..count], draft);
        } else {
            lower::<S, COST_ONLY>(simd, &candidates[..count], draft);
        }

        (span.greatest, count) = (draft.greatest(), 0);
        for next in far.end..last + 1 {
            let parts = [row(first, next - 1), row(next, last)];
            count += self.split(simd, span, next, parts, &mut candidates[count]);
        }
        let rest = (first < last).then(|| row(first + 1, last).costs().0);
        for option in needs.chain.options(first) {
            if count == MAX_SIDE {
                lower_later::<S, LABELLED>(simd, &candidates, draft);
                count = 0;
            }
            candidates[count] = Candidate {
                from: self.grid.slot(first, needs.keep(first, last, option)),
                zones: (1 << ZONES) - 1,
                time: option.time(),
                tail: rest.unwrap_or(self.zeros),
                shift: rest.map_or(0, |_| self.grid.keep_shift(first, option.xbar)),
                head: &[],
                flat_head: (0, 0.0),
                label: KEEP.into(),
            };
            count += 1;
        }
        lower_later::<S, LABELLED>(simd, &candidates[..count], draft);
    }

    /// Writes the candidate of a split and returns 1, or returns 0 if it can win nowhere.
    #[inline(always)]
    fn split<'r, S: Simd>(
        &self,
        simd: S,
        &Span { first, last, ref greatest, .. }: &Span,
        next: usize,
        [head, tail]: [Row<'r>; 2],
        candidate: &mut Candidate<'r>,
    ) -> usize {
        let time = self.needs.sweep_time[(first, next)];
        let zones = promising(simd, time, [tail.least(), head.least()], greatest);
        if zones == 0 {
            return 0;
        }
        let grid = self.grid;
        let flat_head = (head.block.rows[head.index].end as usize - 1, head.least()[ZONES - 1]);
        let ((head, head_from), (tail, tail_from)) = (head.costs(), tail.costs());
        let shift = grid.split_shift(first, next);
        let mut from = head_from.max(tail_from.saturating_add_signed(shift));
        let need = self.needs.split(first, next, last);
        if grid.bytes(first, from.min(grid.top)) < need {
            from = from.max(grid.slot(first, need));
        }
        *candidate =
            Candidate { from, zones, time, tail, shift, head, flat_head, label: next as f64 };
        1
    }
}

/// Records all of a finished row but its costs, which lie at `place`.
#[inline(always)]
fn describe<const LABELLED: bool>(block: &mut Block, index: usize, place: usize, draft: &Draft) {
    let (costs, flat) = (&draft.costs[..draft.end], draft.end - 1);
    let finite_from = costs.partition_point(|cost| cost.is_infinite());
    block.rows[index] = RowOffsets {
        costs: place as u32,
        labels: block.labels.len() as u32,
        finite_from: finite_from as u32,
        end: draft.end as u32,
    };
    for (zone, least) in block.least[index].iter_mut().enumerate() {
        *least = costs[flat.min((zone + 1) * draft.zone)];
    }
    if LABELLED {
        // Adding 2^52 leaves a small whole number in the low bits; a cast would not vectorise.
        let narrow = |label: &f64| (label + (1u64 << 52) as f64).to_bits() as u16;
        block.labels.extend(draft.labels[finite_from..draft.end].iter().map(narrow));
    }
}

/// Lowers a row by candidates that come after those already tried.
#[inline(always)]
fn lower_later<S: Simd, const LABELLED: bool>(simd: S, candidates: &[Candidate], row: &mut Draft) {
    if LABELLED {
        lower::<S, FIRST_WINS_TIES>(simd, candidates, row);
    } else {
        lower::<S, COST_ONLY>(simd, candidates, row);
    }
}
