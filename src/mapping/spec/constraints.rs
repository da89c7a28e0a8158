//! What an architecture or its user rules out.

use super::Problem;
use super::names::{has, members};
use super::row::{Kind, Reuse};
use super::workload::MAX_DIMENSIONS;

/// Rules for one level's temporal or spatial loops.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LoopRules {
    /// The smallest and largest factor of each dimension.
    pub bounds: [(u64, u64); MAX_DIMENSIONS],
    /// The dimensions that come first, innermost first.
    pub inner: Vec<usize>,
    /// The dimensions that come last, innermost first.
    pub outer: Vec<usize>,
    /// How many dimensions of the whole order lie along X.
    pub split: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LevelRules {
    /// Indexed by [`Kind`].
    pub loops: [LoopRules; 2],
    pub keep: u32,
    pub bypass: u32,
    pub reuse: Reuse,
}

#[derive(Clone, Debug)]
pub(crate) struct Constraints {
    pub levels: Vec<LevelRules>,
    /// The least share of the compute units that the spatial loops must reach.
    pub least_parallelism: f64,
    /// A constraint that an evaluation can do without and a search must refuse.
    pub unsearchable: Option<crate::Error>,
}

impl Default for LoopRules {
    fn default() -> Self {
        Self {
            bounds: [(1, u64::MAX); MAX_DIMENSIONS],
            inner: Vec::new(),
            outer: Vec::new(),
            split: None,
        }
    }
}

impl LoopRules {
    pub fn fixed(&self, dimension: usize) -> Option<u64> {
        let (least, most) = self.bounds[dimension];
        (least == most).then_some(least)
    }

    pub fn allows(&self, dimension: usize, factor: u64) -> bool {
        (self.bounds[dimension].0..=self.bounds[dimension].1).contains(&factor)
    }

    /// A dimension's bounds as a file spells them.
    pub fn spell(&self, dimension: usize, name: &str) -> Vec<String> {
        let (least, most) = self.bounds[dimension];
        if least == most {
            return vec![format!("{name}={least}")];
        }
        let bounds = [
            (least > 1).then(|| format!("{name}>={least}")),
            (most < u64::MAX).then(|| format!("{name}<={most}")),
        ];
        bounds.into_iter().flatten().collect()
    }

    /// Loops must run in order of rising rank; dimensions of equal rank are free among themselves.
    pub fn rank(&self, dimension: usize) -> usize {
        let position = |listed: &[usize]| listed.iter().position(|&each| each == dimension);
        position(&self.inner)
            .unwrap_or_else(|| MAX_DIMENSIONS + position(&self.outer).map_or(0, |at| at + 1))
    }

    /// Whether some whole order that the rules allow puts exactly these loops along X and Y.
    pub fn allows_axes(&self, dimensions: usize, along_x: u32, along_y: u32) -> bool {
        let Some(split) = self.split.map(|split| split.min(dimensions)) else { return true };
        let free = dimensions - self.inner.len() - self.outer.len();
        let listed = self.inner.iter().enumerate().chain(
            self.outer
                .iter()
                .enumerate()
                .map(|(at, each)| (dimensions - self.outer.len() + at, each)),
        );
        let (mut free_x, mut free_y) = (along_x, along_y);
        for (position, &dimension) in listed {
            if has(if position < split { along_y } else { along_x }, dimension) {
                return false;
            }
            free_x &= !(1 << dimension);
            free_y &= !(1 << dimension);
        }
        let room_x = split.saturating_sub(self.inner.len()).min(free);
        free_x.count_ones() as usize <= room_x && free_y.count_ones() as usize <= free - room_x
    }
}

impl Constraints {
    pub fn none(levels: usize) -> Self {
        Self {
            levels: vec![LevelRules::default(); levels],
            least_parallelism: 0.0,
            unsearchable: None,
        }
    }

    pub fn loops(&self, level: usize, kind: Kind) -> &LoopRules {
        &self.levels[level].loops[kind as usize]
    }
}

/// A sentence for each constraint that a well-formed row breaks.
pub(crate) fn broken(problem: &Problem, row: &[u32]) -> Vec<String> {
    let (layout, workload) = (problem.layout(), &problem.workload);
    let names = &workload.dimensions;
    let mut sentences = Vec::new();
    let mut parallel = 1.0;
    for (level, rules) in problem.constraints.levels.iter().enumerate() {
        let mut report = |cause: String| {
            sentences.push(format!(
                "the mapping breaks a constraint of {}: {cause}",
                problem.architecture.levels[level].name
            ));
        };
        for (kind, rules) in Kind::BOTH.into_iter().zip(&rules.loops) {
            for (dimension, &factor) in row[layout.factors(level, kind)].iter().enumerate() {
                if !rules.allows(dimension, factor.into()) {
                    let (name, kind) = (&names[dimension], kind.name());
                    report(format!(
                        "the {kind} factor of {name} is {factor}, against {}",
                        rules.spell(dimension, name).join(" ")
                    ));
                }
            }
            let loops = || layout.loops(row, level, kind);
            if !loops().is_sorted_by_key(|(_, dimension, _)| rules.rank(dimension)) {
                let order: Vec<&str> =
                    loops().map(|(_, dimension, _)| names[dimension].as_str()).collect();
                report(format!(
                    "the {} order {} goes against its permutation",
                    kind.name(),
                    order.join(" ")
                ));
            }
            if kind == Kind::Spatial {
                let mut axes = [0, 0];
                for (position, dimension, factor) in loops() {
                    axes[usize::from(position >= row[layout.split(level)] as usize)] |=
                        1 << dimension;
                    parallel *= factor as f64;
                }
                if !rules.allows_axes(layout.dimensions, axes[0], axes[1]) {
                    report(format!(
                        "its loops along X and Y go against split {}",
                        rules.split.unwrap_or(0)
                    ));
                }
            }
        }
        let keep = row[layout.keep(level)];
        members(rules.keep & !keep)
            .for_each(|tensor| report(format!("{} must be kept", workload.tensors[tensor].name)));
        members(rules.bypass & keep)
            .for_each(|tensor| report(format!("{} must bypass it", workload.tensors[tensor].name)));
    }
    let (share, least) = (
        parallel / problem.architecture.compute.instances() as f64,
        problem.constraints.least_parallelism,
    );
    if share < least {
        sentences.push(format!("the mapping breaks a constraint: it uses {share:.3} of the compute units, against at least {least}"));
    }
    sentences
}
