//! The sparse figures of an evaluation, and the causes of an invalid one, with names.

use super::accesses::{FILL, READ, UPDATE};
use super::{FormatFault, SparseScratch};
use crate::mapping::model::TensorCost;
use crate::mapping::spec::Problem;

impl SparseScratch {
    /// The mean accesses of one instance; `None` in a dense design.
    pub fn actual(&self, cell: usize) -> Option<f64> {
        self.cells.get(cell).map(|cell| cell.words.actual.iter().sum::<f64>() * cell.presence)
    }

    /// Turns the dense account of a cell into the sparse one.
    pub fn amend(&self, cell: usize, dense: TensorCost) -> TensorCost {
        let Some(cell) = self.cells.get(cell) else { return dense };
        let [reads, fills, updates] = cell.words.actual.map(|count| count as u64);
        let total = |all: u64, each: u64, left: u64| {
            (all as f64 / each.max(1) as f64 * left as f64 * cell.presence).round() as u64
        };
        TensorCost {
            reads,
            fills,
            updates,
            total_reads: total(dense.total_reads, dense.reads, reads),
            total_fills: total(dense.total_fills, dense.fills, fills),
            total_updates: total(dense.total_updates, dense.updates, updates),
            gated_reads: cell.words.gated[READ] as u64,
            gated_updates: cell.words.gated[UPDATE] as u64,
            skipped_reads: cell.words.skipped[READ] as u64,
            skipped_updates: cell.words.skipped[UPDATE] as u64,
            metadata_bits: cell.metadata_bits,
            metadata_read_bits: cell.metadata.actual[READ] as u64,
            metadata_fill_bits: cell.metadata.actual[FILL] as u64,
            metadata_update_bits: cell.metadata.actual[UPDATE] as u64,
            metadata_energy_pj: cell.metadata_energy,
            ..dense
        }
    }
}

impl FormatFault {
    /// How much the mapping needs, how much there is, and the cause as a sentence.
    pub fn explain(self, problem: &Problem, level: usize, tensor: usize) -> (u64, u64, String) {
        let name = |level: u16| &problem.architecture.levels[usize::from(level)].name;
        let (here, tensor) = (name(level as u16), &problem.workload.tensors[tensor].name);
        let message = match self {
            Self::TooFewRanks { inherited, own, available } => {
                let needed = inherited + own;
                let uses = match inherited {
                    0 => format!("one for each loop over {tensor} that no rank flattens"),
                    _ => format!(
                        "{inherited} for the tile of the level below and {own} for its own loops over {tensor}"
                    ),
                };
                let message = format!(
                    "the format of {tensor} at {here} has too few ranks: it has {available}, and the mapping needs {needed}, {uses}"
                );
                return (needed.into(), available.into(), message);
            }
            Self::Mismatch { child } => format!(
                "the format of {tensor} at {here} must end with all the ranks that it has at {}, which it fills",
                name(child)
            ),
            Self::NoDecompression { child } => format!(
                "{tensor} is compressed at {here} but not at {}, which lacks decompression_supported",
                name(child)
            ),
            Self::NoCompression { child } => format!(
                "the output {tensor} is compressed at {here} but not at {}, which lacks compression_supported",
                name(child)
            ),
            Self::CompressedBelow { child } => format!(
                "{tensor} is compressed at {} but not at {here}, which fills it; compression on the way in is not modelled",
                name(child)
            ),
            Self::NoSource => {
                format!(
                    "{here} gates or skips {tensor}, but neither it nor a level above keeps {tensor}"
                )
            }
        };
        (1, 0, message)
    }
}
