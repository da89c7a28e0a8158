//! Every loop of a row in order. Unlike the dense counts, the sparse ones see where the loops of one iteration stand.

use crate::mapping::model::{Fault, Model};
use crate::mapping::spec::row::Kind;

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub dimension: usize,
    pub count: u64,
    pub is_spatial: bool,
}

/// The loops from the innermost outwards. Only a level with several children has spatial ones.
#[derive(Clone, Debug, Default)]
pub struct Steps {
    all: Vec<Step>,
    /// Where each level's loops end.
    ends: Vec<usize>,
}

impl Steps {
    pub fn read(&mut self, model: &Model, row: &[u32]) -> Result<(), Fault> {
        let layout = model.layout;
        self.all.clear();
        self.ends.clear();
        for (level, hardware) in model.levels.iter().enumerate() {
            for kind in [Kind::Spatial, Kind::Temporal] {
                let is_spatial = kind == Kind::Spatial;
                if is_spatial && hardware.fanout == [1, 1] {
                    continue;
                }
                let (factors, mut seen) = (&row[layout.factors(level, kind)], 0_u32);
                for &dimension in &row[layout.order(level, kind)] {
                    let dimension = dimension as usize;
                    let count = *factors.get(dimension).ok_or(Fault::Malformed { level })?;
                    seen |= 1 << dimension;
                    self.all.push(Step { dimension, count: count.into(), is_spatial });
                }
                if seen.count_ones() as usize != layout.dimensions {
                    return Err(Fault::Malformed { level });
                }
            }
            self.ends.push(self.all.len());
        }
        Ok(())
    }

    /// The loops that run over the tiles of `child`, or over single words, within a tile of `level`.
    #[inline]
    pub fn between(&self, child: Option<usize>, level: usize) -> &[Step] {
        &self.all[child.map_or(0, |child| self.ends[child])..self.ends[level]]
    }
}
