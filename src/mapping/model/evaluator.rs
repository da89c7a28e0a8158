//! Scoring many mappings at once, for those who bring their own search.

use parking_lot::Mutex;

use super::evaluation::Violation;
use super::{Fault, Model, Score, Scratch};
use crate::base::error::{bail, ensure};
use crate::base::monitor;
use crate::mapping::spec::{Mapping, Problem};
use crate::{Error, Result};

/// The fewest rows that are worth a thread of their own.
const ROWS_PER_THREAD: usize = 256;

/// A problem made ready to score mappings that are given as rows of numbers.
///
/// For each level, innermost first, a row holds `4 × dimensions + 2` numbers: the temporal factor
/// of each dimension; the dimensions' indices from the innermost temporal loop outwards; the same
/// two lists for the spatial loops; how many of the spatial order lie along X; and the kept
/// tensors, bit `i` for tensor `i`. Constraints on factors, order and bypass are not checked.
#[derive(Debug)]
pub struct Evaluator {
    problem: Problem,
    model: Model,
    /// Working space that earlier calls left behind.
    spare: Mutex<Vec<Scratch>>,
}

impl Evaluator {
    /// Prepares a problem.
    pub fn new(problem: &Problem) -> Self {
        let model = problem.model(problem.reuse());
        Self { problem: problem.clone(), spare: Mutex::new(vec![model.scratch()]), model }
    }

    /// The numbers in one row.
    pub fn row_len(&self) -> usize {
        self.model.layout.row_len()
    }

    /// The row of a mapping.
    pub fn encode(&self, mapping: &Mapping) -> Result<Vec<u32>> {
        let resolved = mapping.resolve(&self.problem)?;
        if let Some(cause) = resolved.uncovered {
            bail!("{}", cause.explain(&self.problem.workload));
        }
        ensure!(
            resolved.reuse == self.model.reuse,
            "a row cannot hold no_reuse, no_link_transfer, no_coalesce or rmw_first_update; give them as constraints"
        );
        Ok(resolved.row)
    }

    /// The mapping in a row.
    pub fn decode(&self, row: &[u32]) -> Result<Mapping> {
        ensure!(
            row.len() == self.row_len(),
            "a row has {} numbers, not {}",
            self.row_len(),
            row.len()
        );
        let mut row = row.to_vec();
        if let Err(fault) = self.model.scratch().nest.read(&self.model, &row) {
            return Err(Error::invalid(self.problem.explain(fault, &self.model).message));
        }
        self.model.layout.tidy(&mut row);
        Ok(Mapping::from_row(&self.problem, &row, &self.model.reuse))
    }

    /// Scores each row of `rows` into `scores`, on `threads` threads (0: one for each core).
    ///
    /// Nothing is allocated for a row, and on one thread nothing for a call once it is warm.
    pub fn score(
        &self,
        rows: &[u32],
        scores: &mut [Result<Score, Violation>],
        threads: usize,
    ) -> Result<()> {
        self.score_into(rows, scores, threads, |score| score)
    }

    pub(crate) fn score_into<T: Send>(
        &self,
        rows: &[u32],
        scores: &mut [T],
        threads: usize,
        convert: impl Fn(Result<Score, Violation>) -> T + Sync,
    ) -> Result<()> {
        let (count, row_len) = (scores.len(), self.row_len());
        ensure!(
            Some(rows.len()) == count.checked_mul(row_len),
            "{} numbers are not {count} rows of {row_len}",
            rows.len()
        );
        let run = |rows: &[u32], scores: &mut [T]| {
            let spare = self.spare.lock().pop();
            let mut scratch = spare.unwrap_or_else(|| self.model.scratch());
            for (row, score) in rows.chunks_exact(row_len).zip(scores) {
                *score = convert(self.model.evaluate(row, &mut scratch).map_err(Fault::violation));
            }
            self.spare.lock().push(scratch);
        };
        if threads == 1 || count < 2 * ROWS_PER_THREAD {
            run(rows, scores);
            return Ok(());
        }
        let threads = monitor::thread_count(threads)?;
        let share = count.div_ceil(8 * threads).max(ROWS_PER_THREAD);
        let mut parts: Vec<_> =
            rows.chunks(share * row_len).zip(scores.chunks_mut(share)).collect();
        monitor::for_each(&mut parts, threads, |(rows, scores)| run(rows, scores));
        Ok(())
    }
}
