//! What a sparse design says: each tensor's density, and the formats, gating and skipping of each level.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Workload;
use super::mask::Mask;
use crate::base::error::{check_limit, ensure};
use crate::{Error, Result};

/// The most ranks of a format.
pub const MAX_RANKS: usize = 256;
const MAX_BAND_WIDTH: u64 = 1 << 16;
const MAX_BANDED_SIDE: u64 = 1 << 24;

/// How many of a tensor's words are not zero, and where they lie.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Density {
    /// Every tile has this share of nonzeros, as with 2:4 pruning.
    FixedStructured(f64),
    /// The tensor has this share of nonzeros, placed at random.
    Hypergeometric(f64),
    /// A square matrix whose nonzeros lie at most this far from the diagonal.
    Banded(u64),
    /// The nonzeros lie where a mask says; see [`Problem::with_mask`](super::Problem::with_mask).
    RealData,
}

impl Density {
    pub(crate) const FULL: Self = Self::FixedStructured(1.0);

    /// The distribution that Timeloop calls `name`, with its density or its band width.
    pub fn named(name: &str, value: f64) -> Result<Self> {
        Ok(match name.trim().to_lowercase().replace('-', "_").as_str() {
            "fixed" | "fixed_structured" => Self::FixedStructured(value),
            "hypergeometric" => Self::Hypergeometric(value),
            "real_data" => Self::RealData,
            "banded" | "diagonal" => {
                ensure!(
                    value >= 0.0 && value.fract() == 0.0,
                    "band_width is {value}; it must be a whole number, 0 or more"
                );
                Self::Banded(value as u64)
            }
            _ => {
                return Err(Error::invalid(format!(
                    "there is no distribution `{name}`; the distributions are fixed-structured, hypergeometric, banded, real-data"
                )));
            }
        })
    }
}

impl Workload {
    pub(crate) fn set_density(&mut self, tensor: &str, density: Density) -> Result<()> {
        let index = self.tensor(tensor)?;
        self.check_density(index, density)?;
        let tensor = &mut self.tensors[index];
        tensor.density = density;
        tensor.mask.take_if(|_| density != Density::RealData);
        Ok(())
    }

    pub(crate) fn set_mask(&mut self, name: &str, mask: Mask) -> Result<()> {
        let index = self.tensor(name)?;
        let tensor = &mut self.tensors[index];
        let lengths: Vec<u64> = tensor.lengths(&self.sizes).collect();
        let words = lengths.iter().copied().fold(1, u64::saturating_mul);
        ensure!(
            mask.0.len() as u64 == words,
            "the mask has {} digits, and {name} has {words} words, in ranks of {lengths:?}",
            mask.0.len()
        );
        (tensor.density, tensor.mask) = (Density::RealData, Some(Arc::new(mask)));
        Ok(())
    }

    pub(crate) fn check_density(&self, tensor: usize, density: Density) -> Result<()> {
        let name = &self.tensors[tensor].name;
        match density {
            Density::FixedStructured(share) | Density::Hypergeometric(share) => {
                ensure!(
                    share > 0.0 && share <= 1.0,
                    "the density of {name} is {share}; it must be above 0 and at most 1"
                );
            }
            Density::RealData => {
                ensure!(
                    self.tensors[tensor].mask.is_some(),
                    "`real-data` needs the mask of {name}: give `data_file_path` or `mask` under the problem's `densities`"
                );
            }
            Density::Banded(width) => {
                let side = self.square_side(tensor).ok_or_else(|| {
                    Error::invalid(format!(
                        "{name} is banded, so it must be a square matrix: two ranks, each one dimension, of equal size"
                    ))
                })?;
                ensure!(
                    width < side,
                    "the band_width of {name} is {width}; it must be below its {side} rows"
                );
                check_limit(&format!("rows of banded {name}"), side, MAX_BANDED_SIDE)?;
                check_limit(&format!("diagonals on one side of {name}"), width, MAX_BAND_WIDTH)?;
            }
        }
        Ok(())
    }

    fn square_side(&self, tensor: usize) -> Option<u64> {
        let [rows, columns] = &self.tensors[tensor].ranks[..] else { return None };
        let ([row], [column]) = (&rows[..], &columns[..]) else { return None };
        let side = self.sizes[row.dimension];
        (row.dimension != column.dimension
            && (row.coefficient, column.coefficient) == (1, 1)
            && self.sizes[column.dimension] == side)
            .then_some(side)
    }
}

/// How one rank says which of its coordinates hold something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Uncompressed,
    UncompressedBitmask,
    OffsetPairs,
    Bitmask,
    Coordinates,
    RunLengths,
}

impl Encoding {
    pub const ALL: [Self; 6] = [
        Self::Uncompressed,
        Self::UncompressedBitmask,
        Self::OffsetPairs,
        Self::Bitmask,
        Self::Coordinates,
        Self::RunLengths,
    ];

    pub fn name(self) -> &'static str {
        ["U", "UB", "UOP", "B", "CP", "RLE"][self as usize]
    }

    /// Whether empty coordinates take no room.
    pub fn compresses(self) -> bool {
        matches!(self, Self::Bitmask | Self::Coordinates | Self::RunLengths)
    }

    /// Whether even an empty fiber is stored.
    pub fn is_unconditional(self) -> bool {
        matches!(self, Self::Uncompressed | Self::UncompressedBitmask)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rank {
    pub encoding: Encoding,
    /// The bits of one coordinate, and of one pointer to a fiber below.
    pub bits: [u64; 2],
    /// The sets of dimensions whose adjacent loops the rank may take together. With none it takes any one loop.
    pub flattened: Vec<u32>,
}

/// How a level stores a tensor that has metadata.
#[derive(Clone, Debug, PartialEq)]
pub struct Format {
    /// Innermost first. Those that compress lie inside those that do not.
    pub ranks: Vec<Rank>,
    pub is_inner_to_outer: bool,
}

impl Format {
    pub fn compresses(&self) -> bool {
        self.ranks[0].encoding.compresses()
    }
}

/// Accesses to `target` are left out where a tile of any tensor in `conditions` is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub target: usize,
    pub conditions: Vec<usize>,
}

/// A unit that gates or skips by whichever of its choices saves most.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub level: usize,
    pub skips: bool,
    pub choices: Vec<Choice>,
}

/// A level gives its children only the work that nonzeros call for.
#[derive(Clone, Debug, PartialEq)]
pub struct SpatialSkip {
    pub level: usize,
    pub target: usize,
    /// With these, the target goes to no child whose tile of any of them is empty (`skipping-spatial`).
    /// Without, its own nonzeros are dealt out to the children in turn (`position-skipping`).
    pub conditions: Option<Vec<usize>>,
}

/// Timeloop's `sparse_optimizations`, with indices for names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Optimizations {
    /// By (level, tensor).
    pub formats: BTreeMap<(usize, usize), Format>,
    pub actions: Vec<Action>,
    pub spatial: Vec<SpatialSkip>,
    pub gates_computes: bool,
    pub skips_computes: bool,
}

impl Optimizations {
    pub fn skips_positions(&self) -> bool {
        self.spatial.iter().any(|skip| skip.conditions.is_none())
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
