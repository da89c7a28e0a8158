//! SRAM by size and node, from a grid of CACTI's results.
//!
//! Between the grid's points each figure follows a power law in width and in depth. Banks and ports
//! change it by the factor that they do at 45 nm.

use std::sync::LazyLock;

use super::figures::{numbers, power_law};

/// Picojoules to read and to write a row, milliwatts of leakage, and square micrometres.
pub type SramFigures = [f64; 4];
/// Node, banks, ports, width and depth, then the figures.
type Row = [f64; 9];

/// Sorted.
static GRID: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let lines = include_str!("figures/sram.csv").lines().skip(1);
    let mut rows: Vec<Row> = lines.map(|line| numbers(line, 0)).collect();
    rows.sort_by_key(|row| row.map(|cell| cell as u64));
    rows
});

const NODES: [f64; 5] = [22.0, 32.0, 45.0, 65.0, 90.0];
const BANKS: [f64; 7] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0];
const PORTS: [f64; 3] = [1.0, 2.0, 4.0];
/// CACTI's smallest bank.
const LEAST_WIDTH: f64 = 32.0;
const LEAST_DEPTH: f64 = 64.0;

#[derive(Clone, Copy, Debug)]
pub struct Sram {
    pub nm: f64,
    pub width: f64,
    pub depth: f64,
    pub banks: f64,
    pub ports: f64,
}

fn times(a: SramFigures, b: SramFigures) -> SramFigures {
    std::array::from_fn(|at| a[at] * b[at])
}

/// `kind` is a node, banks and ports that the grid has.
fn measured(kind: [f64; 3], width: f64, depth: f64) -> SramFigures {
    let [start, end] = [
        GRID.partition_point(|row| row[..3] < kind[..]),
        GRID.partition_point(|row| row[..3] <= kind[..]),
    ];
    let widths: Vec<&[Row]> = GRID[start..end].chunk_by(|a, b| a[3] == b[3]).collect();
    let along_depth = |rows: &&[Row]| {
        // Past the largest memory, wires grow with its side, and the rest with its size.
        let growth = (depth / rows[rows.len() - 1][4]).max(1.0);
        let figures =
            power_law(rows, depth / growth, |row| row[4], |row| [row[5], row[6], row[7], row[8]]);
        times(figures, [growth.sqrt(), growth.sqrt(), growth, growth])
    };
    power_law(&widths, width, |rows| rows[0][3], along_depth)
}

impl Sram {
    pub fn figures(self) -> SramFigures {
        let width = ((self.width / 8.0).ceil() * 8.0).max(LEAST_WIDTH);
        let depth = self.depth.max(LEAST_DEPTH * self.banks);
        let plain = measured([45.0, 1.0, 1.0], width, depth);
        let factor = |figures: SramFigures| times(figures, plain.map(f64::recip));
        // CACTI's banks come in powers of two; past the most, more of them only add depth.
        let banks = BANKS.into_iter().find(|&banks| banks >= self.banks).unwrap_or(64.0);
        let banked = factor(measured([45.0, banks, 1.0], width, depth.max(LEAST_DEPTH * banks)));
        let ported = power_law(
            &PORTS,
            self.ports,
            |&ports| ports,
            |&ports| factor(measured([45.0, 1.0, ports], width, depth)),
        );

        // A smaller memory is a share of the smallest. Three tenths of an access go to its address.
        let (narrow, shallow) = (self.width / width, self.depth / depth);
        let access = (0.3 + 0.7 * narrow) * shallow.powf(0.78);
        let share = [access, access, narrow * shallow, narrow * shallow];
        [banked, ported, share].into_iter().fold(self.at_node(width, depth), times)
    }

    /// CACTI is linear between its nodes. Below them SRAM has shrunk slowly, and FinFETs leak less.
    fn at_node(self, width: f64, depth: f64) -> SramFigures {
        let nm = self.nm.clamp(NODES[0], NODES[4]);
        let above = NODES.partition_point(|&node| node < nm).max(1);
        let nodes = [NODES[above - 1], NODES[above]];
        let [low, high] = nodes.map(|node| measured([node, 1.0, 1.0], width, depth));
        let (share, scale) = ((nm - nodes[0]) / (nodes[1] - nodes[0]), self.nm / nm);
        let beyond = match scale < 1.0 {
            true => [scale.sqrt(), scale.sqrt(), 0.79 * scale.sqrt(), scale],
            false => [scale * scale; 4],
        };
        times(std::array::from_fn(|at| low[at] + share * (high[at] - low[at])), beyond)
    }
}
