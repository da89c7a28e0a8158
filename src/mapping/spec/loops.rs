//! A mapping by name: the loops of each level, and the tensors that bypass it.

use super::names::{has, members};
use super::row::{Kind, Reuse};
use super::{Problem, Workload};
use crate::Result;
use crate::base::error::{check_limit, ensure};

const MAX_ENTRIES: usize = 4096;

/// Where a loop's iterations run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Axis {
    /// One after another.
    Time,
    /// Across the level's children along X.
    X,
    /// Across the level's children along Y.
    Y,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NamedLoop {
    pub level: String,
    pub dimension: String,
    pub factor: u32,
    /// The iterations in the dimension's last tile, where a file states them.
    pub last: Option<u32>,
    pub axis: Axis,
}

/// How a workload runs on an architecture.
///
/// A dimension with no loop at a level has the factor 1 there, and a level keeps every tensor that
/// does not bypass it. Factors may multiply to more than their dimension, if only the last
/// iteration of its outermost loop is left partly empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mapping {
    pub(crate) loops: Vec<NamedLoop>,
    /// (level, tensor) pairs.
    pub(crate) bypassed: Vec<(String, String)>,
    /// (level, index in [`Reuse::KEYS`], tensor) triples.
    pub(crate) forgone: Vec<(String, usize, String)>,
}

/// A mapping with its names turned into indices.
pub(crate) struct Resolved {
    pub row: Vec<u32>,
    pub reuse: Vec<Reuse>,
    /// Set if the stated factors do not cover a dimension exactly, which a row cannot tell.
    pub uncovered: Option<Uncovered>,
}

/// A dimension whose factors do not multiply to its size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Uncovered {
    pub dimension: usize,
    pub product: u64,
}

impl Uncovered {
    /// The first dimension that a row's loops fall short of, or overshoot by a whole iteration.
    pub fn find(problem: &Problem, row: &[u32]) -> Option<Self> {
        problem.workload.sizes.iter().enumerate().find_map(|(dimension, &size)| {
            let factors = problem.layout().digits(dimension).map(|cell| u64::from(row[cell]));
            let mut loops = factors.filter(|&factor| factor > 1);
            let outermost = loops.next().unwrap_or(1);
            let stride = loops.fold(1, u64::saturating_mul);
            let product = stride.saturating_mul(outermost);
            (product < size || stride.saturating_mul(outermost - 1) >= size)
                .then_some(Self { dimension, product })
        })
    }

    pub fn explain(self, workload: &Workload) -> String {
        let (name, size) = (&workload.dimensions[self.dimension], workload.sizes[self.dimension]);
        format!("the factors of {name} multiply to {}, and its size is {size}", self.product)
    }
}

impl Mapping {
    /// A mapping with no loops.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a loop outside the level's earlier loops on the same axis.
    pub fn add_loop(
        &mut self,
        level: &str,
        dimension: &str,
        factor: u64,
        axis: Axis,
    ) -> Result<()> {
        check_limit("loops", self.loops.len() + 1, MAX_ENTRIES)?;
        check_limit("iterations", factor, u32::MAX.into())?;
        ensure!(factor > 0, "the factor of {dimension} at {level} must be at least 1");
        let is_twin = |each: &NamedLoop| {
            each.level == level
                && each.dimension == dimension
                && (each.axis == Axis::Time) == (axis == Axis::Time)
        };
        ensure!(
            !self.loops.iter().any(is_twin),
            "{level} already has such a loop over {dimension}"
        );
        self.loops.push(NamedLoop {
            level: level.into(),
            dimension: dimension.into(),
            factor: factor as u32,
            last: None,
            axis,
        });
        Ok(())
    }

    /// Sends a tensor past a level without storing it there.
    pub fn bypass(&mut self, level: &str, tensor: &str) -> Result<()> {
        check_limit("bypasses", self.bypassed.len() + 1, MAX_ENTRIES)?;
        self.bypassed.push((level.into(), tensor.into()));
        Ok(())
    }

    pub(crate) fn resolve(&self, problem: &Problem) -> Result<Resolved> {
        let (architecture, workload, layout) =
            (&problem.architecture, &problem.workload, problem.layout());
        let mut row = layout.blank(workload);
        let mut lasts = row.clone();
        let mut implied = 0_u32;
        let mut orders = vec![[Vec::new(), Vec::new(), Vec::new()]; layout.levels];
        for each in &self.loops {
            let (level, dimension) =
                (architecture.level(&each.level)?, workload.dimension(&each.dimension)?);
            let cell = layout.factor(
                level,
                if each.axis == Axis::Time { Kind::Temporal } else { Kind::Spatial },
                dimension,
            );
            (row[cell], lasts[cell]) = (each.factor, each.last.unwrap_or(each.factor));
            implied |= u32::from(each.last.is_none()) << dimension;
            orders[level][each.axis as usize].push(dimension);
        }
        for (level, [time, x, y]) in orders.into_iter().enumerate() {
            if !y.is_empty() {
                row[layout.split(level)] = x.len() as u32;
            }
            layout.set_order(&mut row, level, Kind::Temporal, time);
            layout.set_order(&mut row, level, Kind::Spatial, x.into_iter().chain(y));
        }
        for (level, tensor) in &self.bypassed {
            row[layout.keep(architecture.level(level)?)] &= !(1 << workload.tensor(tensor)?);
        }
        let mut reuse = problem.reuse();
        for (level, key, tensor) in &self.forgone {
            let level = architecture.level(level)?;
            let mut sets = reuse[level].sets();
            sets[*key] |= 1 << workload.tensor(tensor)?;
            reuse[level] = Reuse::from_sets(sets);
        }

        let mut uncovered = None;
        for dimension in (0..layout.dimensions).filter(|&dimension| !has(implied, dimension)) {
            let mut last_index = 0_u64;
            for cell in layout.digits(dimension) {
                // With no loop outside it, a loop only ever runs its last tile.
                if last_index == 0 {
                    row[cell] = lasts[cell];
                }
                last_index = last_index
                    .saturating_mul(row[cell].into())
                    .saturating_add(u64::from(lasts[cell]) - 1);
            }
            let product = last_index.saturating_add(1);
            uncovered = uncovered
                .or((product != workload.sizes[dimension])
                    .then_some(Uncovered { dimension, product }));
        }
        Ok(Resolved { row, reuse, uncovered })
    }

    /// The mapping in a well-formed row.
    pub(crate) fn from_row(problem: &Problem, row: &[u32], reuse: &[Reuse]) -> Self {
        let (workload, layout) = (&problem.workload, problem.layout());
        let mut mapping = Self::new();
        for (level, name) in problem.architecture.level_names().enumerate() {
            for kind in Kind::BOTH {
                for (position, &dimension) in row[layout.order(level, kind)].iter().enumerate() {
                    let dimension = dimension as usize;
                    let factor = row[layout.factor(level, kind, dimension)];
                    let (level, axis) = (name.into(), layout.axis(row, level, kind, position));
                    mapping.loops.push(NamedLoop {
                        level,
                        dimension: workload.dimensions[dimension].clone(),
                        factor,
                        last: None,
                        axis,
                    });
                }
            }
            mapping.add_sets(
                workload,
                name,
                workload.all_tensors() & !row[layout.keep(level)],
                reuse[level],
            );
        }
        mapping
    }

    /// Records the tensors that bypass a level, and the reuse that it forgoes.
    pub(crate) fn add_sets(
        &mut self,
        workload: &Workload,
        level: &str,
        bypassed: u32,
        reuse: Reuse,
    ) {
        let names = |set: u32| members(set).map(|tensor| workload.tensors[tensor].name.clone());
        self.bypassed.extend(names(bypassed).map(|tensor| (level.into(), tensor)));
        for (key, set) in reuse.sets().into_iter().enumerate() {
            self.forgone.extend(names(set).map(|tensor| (level.into(), key, tensor)));
        }
    }
}
