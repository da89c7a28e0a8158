//! The chain's suffixes, which are the spans that end in the loss, on a finer grid than the triangle's.
//!
//! Nearly all of a long chain's checkpoints are taken on the way to the loss, and each rounds once.
//! There are only `L` such spans, so they can afford far more slots than the `L² / 2` others.

use fearless_simd::{Level, dispatch};

use super::grid::Grid;
use super::needs::Needs;
use super::triangle::Triangle;
use crate::Result;
use crate::base::error::try_vec;

pub(super) struct Suffixes {
    pub(super) grid: Grid,
    /// From the loss backwards. Each row has one slot past the top, for a shift of -1.
    rows: Vec<Vec<f64>>,
}

impl Suffixes {
    /// The unit of `grid` divides the triangle's, and both go through the same point.
    pub(super) fn fill(
        needs: &Needs,
        triangle: &Triangle,
        grid: Grid,
        mut proceed: impl FnMut(u64) -> bool,
    ) -> Result<Option<Self>> {
        let (level, loss) = (Level::new(), needs.chain.stages());
        let mut suffixes = Self { grid, rows: Vec::new() };
        for first in (0..=loss).rev() {
            if !proceed(suffixes.rows.len() as u64) {
                return Ok(None);
            }
            let top = suffixes.grid.top;
            let mut row = try_vec(f64::INFINITY, top + 2)?;
            dispatch!(level, _ => suffixes.fill_row(needs, triangle, first, &mut row[..=top]));
            row[top + 1] = row[top];
            suffixes.rows.push(row);
        }
        Ok(Some(suffixes))
    }

    /// The costs of `first..=L`.
    pub(super) fn costs(&self, first: usize) -> &[f64] {
        &self.rows[self.rows.len() - 1 - first]
    }

    #[inline(always)]
    fn fill_row(&self, needs: &Needs, triangle: &Triangle, first: usize, row: &mut [f64]) {
        let (grid, loss) = (&self.grid, needs.chain.stages());
        for option in needs.chain.options(first) {
            let from = grid.slot(first, needs.keep(first, loss, option)).min(row.len());
            if first == loss {
                return row[from..].fill(option.time());
            }
            if from < row.len() {
                let rest = &self.rows[loss - first - 1];
                let start = from.wrapping_add_signed(-grid.keep_shift(first, option.xbar));
                lower(&mut row[from..], option.time(), &rest[start..]);
            }
        }

        // Coarse slot `k` stands for the `ratio` fine slots before `offset + k * ratio`.
        let ratio = (triangle.grid.unit / grid.unit) as usize;
        let offset = grid.slot(first, triangle.grid.bytes(first, 0)) + 1;
        for next in first + 1..=loss {
            let need = needs.split(first, next, loss);
            let (from, shift) = (grid.slot(first, need), grid.split_shift(first, next));
            let (heads, tail) = (triangle.costs(first, next - 1), &self.rows[loss - next]);
            let sweep = needs.sweep_time[(first, next)];
            for (slot, head) in heads.iter().enumerate().skip(triangle.grid.slot(first, need)) {
                let end = offset + slot * ratio;
                let (start, end) = (end.saturating_sub(ratio).max(from), end.min(row.len()));
                // Costs only fall along a row, so the two ends tell whether a stretch can gain.
                if start < end
                    && sweep + head + tail[(end - 1).wrapping_add_signed(-shift)] < row[start]
                {
                    let tail = &tail[start.wrapping_add_signed(-shift)..];
                    lower(&mut row[start..end], sweep + head, tail);
                }
            }
        }
    }
}

#[inline(always)]
fn lower(costs: &mut [f64], time: f64, rest: &[f64]) {
    for (cost, rest) in costs.iter_mut().zip(rest) {
        let candidate = time + rest;
        *cost = if candidate < *cost { candidate } else { *cost };
    }
}
