//! Measured figures, and how to read between them.
//!
//! `scripts/measure-components.py` makes the tables by running Accelergy's plug-ins for CACTI,
//! Aladdin and NeuroSim; docs/mapping-energy.md credits them.

use std::sync::LazyLock;

/// Three figures of each unit, against one quantity.
pub struct Curves(Vec<(&'static str, f64, [f64; 3])>);

/// Picojoules, milliwatts of leakage and square micrometres at 45 nm, against the clock period.
pub static LOGIC: LazyLock<Curves> =
    LazyLock::new(|| Curves::new(include_str!("figures/logic.csv")));
/// The same for one bit, against the node.
pub static GATES: LazyLock<Curves> =
    LazyLock::new(|| Curves::new(include_str!("figures/gates.csv")));
/// Those three as shares of the figures at 45 nm, against the node.
pub static NODES: LazyLock<Curves> =
    LazyLock::new(|| Curves::new(include_str!("figures/nodes.csv")));

/// The numbers of a line, after `skip` cells.
pub fn numbers<const N: usize>(line: &str, skip: usize) -> [f64; N] {
    let mut cells = line.split(',').skip(skip).map(str::parse);
    std::array::from_fn(|_| cells.next().and_then(Result::ok).expect("the tables hold numbers"))
}

/// The power law through the two of `points`, which are sorted, that lie nearest on each side of `x`.
/// Beyond the ends, the last one goes on.
pub fn power_law<T, const N: usize>(
    points: &[T],
    x: f64,
    place: impl Fn(&T) -> f64,
    figures: impl Fn(&T) -> [f64; N],
) -> [f64; N] {
    if let Some(point) = points.iter().find(|point| place(point) == x || points.len() == 1) {
        return figures(point);
    }
    let above = points.partition_point(|point| place(point) < x).clamp(1, points.len() - 1);
    let (low, high) = (&points[above - 1], &points[above]);
    let share = (x / place(low)).ln() / (place(high) / place(low)).ln();
    let (low, high) = (figures(low), figures(high));
    std::array::from_fn(|at| low[at] * (high[at] / low[at]).powf(share))
}

impl Curves {
    fn new(table: &'static str) -> Self {
        let row = |line: &'static str| {
            let [x, figures @ ..] = numbers::<4>(line, 1);
            (line.split(',').next().unwrap_or_default(), x, figures)
        };
        Self(table.lines().skip(1).map(row).collect())
    }

    fn of(&self, unit: &str) -> Vec<&(&str, f64, [f64; 3])> {
        self.0.iter().filter(|row| row.0 == unit).collect()
    }

    /// The figures at the first point from `x` upwards, or else at the last.
    pub fn next_up(&self, unit: &str, x: f64) -> [f64; 3] {
        let rows = self.of(unit);
        rows[rows.partition_point(|row| row.1 < x * (1.0 - 1e-9)).min(rows.len() - 1)].2
    }

    pub fn between(&self, unit: &str, x: f64) -> [f64; 3] {
        power_law(&self.of(unit), x, |row| row.1, |row| row.2)
    }
}
