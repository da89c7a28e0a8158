//! A row unpacked into its loops, with their strides and the tile of each level.

use std::ops::Range;

use super::footprint::Extents;
use super::{Fault, Model};
use crate::mapping::spec::row::Kind;
use crate::mapping::spec::workload::MAX_DIMENSIONS;

/// A loop of more than one iteration.
#[derive(Clone, Copy, Debug)]
pub struct Loop {
    pub dimension: usize,
    pub count: u64,
    /// The points of the dimension that one iteration covers.
    pub stride: u64,
}

/// One level's part of the nest.
#[derive(Clone, Debug, Default)]
pub struct Tier {
    /// The index of the first temporal loop at this level or above.
    pub first_temporal: usize,
    pub spatial: Range<usize>,
    /// The box that one instance holds.
    pub extents: Extents,
    /// The children in use along X and Y.
    pub fanout: [u64; 2],
    /// The instances in use.
    pub instances: u64,
    pub keep: u32,
}

/// Every list runs from the innermost loop or level outwards.
#[derive(Clone, Debug)]
pub struct Nest {
    pub temporal: Vec<Loop>,
    /// The product of the temporal counts from each loop outwards, and a last 1.
    pub iterations_from: Vec<u64>,
    pub spatial: Vec<Loop>,
    pub tiers: Vec<Tier>,
    /// The dimensions whose factors multiply to more than their size.
    pub padded: u32,
}

/// The box of one multiply-accumulate.
pub const POINT: Extents = [1; MAX_DIMENSIONS];

impl Nest {
    pub fn new(model: &Model) -> Self {
        let most_loops = model.layout.levels * model.layout.dimensions;
        Self {
            temporal: Vec::with_capacity(most_loops),
            iterations_from: Vec::with_capacity(most_loops + 1),
            spatial: Vec::with_capacity(most_loops),
            tiers: vec![Tier::default(); model.layout.levels],
            padded: 0,
        }
    }

    /// The box that one child of a level holds.
    #[inline]
    pub fn child_extents(&self, level: usize) -> &Extents {
        level.checked_sub(1).map_or(&POINT, |child| &self.tiers[child].extents)
    }

    #[inline]
    pub fn spatial_at(&self, level: usize) -> &[Loop] {
        &self.spatial[self.tiers[level].spatial.clone()]
    }

    /// Unpacks a row, which may hold anything.
    pub fn read(&mut self, model: &Model, row: &[u32]) -> Result<(), Fault> {
        let layout = model.layout;
        self.temporal.clear();
        self.spatial.clear();
        let mut extents = POINT;
        let mut outermost_stride = [0; MAX_DIMENSIONS];
        for (level, tier) in self.tiers.iter_mut().enumerate() {
            tier.first_temporal = self.temporal.len();
            tier.spatial.start = self.spatial.len();
            tier.fanout = [1, 1];
            tier.keep = row[layout.keep(level)];
            let split = row[layout.split(level)] as usize;
            for (kind, loops) in
                [(Kind::Spatial, &mut self.spatial), (Kind::Temporal, &mut self.temporal)]
            {
                let factors = &row[layout.factors(level, kind)];
                if factors.iter().fold(0, |differs, factor| differs | (factor ^ 1)) == 0 {
                    continue;
                }
                let mut seen = 0_u32;
                for (position, &dimension) in row[layout.order(level, kind)].iter().enumerate() {
                    let dimension = dimension as usize;
                    let count =
                        u64::from(*factors.get(dimension).ok_or(Fault::Malformed { level })?);
                    seen |= 1 << dimension;
                    if count == 1 {
                        continue;
                    }
                    let stride = extents[dimension];
                    loops.push(Loop { dimension, count, stride });
                    outermost_stride[dimension] = stride;
                    extents[dimension] = stride.saturating_mul(count);
                    if kind == Kind::Spatial {
                        let axis = &mut tier.fanout[usize::from(position >= split)];
                        *axis = axis.saturating_mul(count);
                    }
                }
                if seen.count_ones() as usize != layout.dimensions {
                    return Err(Fault::Malformed { level });
                }
            }
            if tier.keep >> model.tensors.len() != 0 {
                return Err(Fault::Malformed { level });
            }
            tier.spatial.end = self.spatial.len();
            tier.extents = extents;
        }
        self.check_coverage(model, &extents, &outermost_stride)?;

        self.iterations_from.clear();
        self.iterations_from.resize(self.temporal.len() + 1, 1);
        for (at, each) in self.temporal.iter().enumerate().rev() {
            self.iterations_from[at] = self.iterations_from[at + 1] * each.count;
        }
        let mut instances = 1;
        for tier in self.tiers.iter_mut().rev() {
            tier.instances = instances;
            instances *= tier.fanout[0] * tier.fanout[1];
        }
        Ok(())
    }

    /// The loops must cover each dimension, and only the last iteration of its outermost loop may be partial.
    fn check_coverage(
        &mut self,
        model: &Model,
        extents: &Extents,
        outermost_stride: &Extents,
    ) -> Result<(), Fault> {
        self.padded = 0;
        for (dimension, &product) in extents.iter().enumerate().take(model.layout.dimensions) {
            let size = model.sizes[dimension];
            if product != size {
                if product < size
                    || product == u64::MAX
                    || product - outermost_stride[dimension] >= size
                {
                    return Err(Fault::Factors { dimension, product });
                }
                self.padded |= 1 << dimension;
            }
        }
        if self.padded != 0
            && extents.iter().fold(1_u64, |all, &each| all.saturating_mul(each))
                > model.most_iterations
        {
            return Err(Fault::Overflow);
        }
        Ok(())
    }
}
