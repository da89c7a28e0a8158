//! An einsum without its names: the tiles of its operands at every shape. Equal einsums share one.

use super::lattice::{Lattice, Shape};
use crate::Result;
use crate::mapping::fusion::cascade::{Cascade, Einsum, Role};
use crate::mapping::fusion::machine::Machine;
use crate::mapping::spec::names::{has, members};

/// All that an operand's cost depends on. Sets are of the layer's dimensions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub role: Role,
    pub design_tensor: usize,
    pub bits: Option<u64>,
    /// The dimensions that index it.
    pub relevant: u32,
    /// Those that index one rank alone, so that their tiles part the tensor.
    pub plain: u32,
    /// Those along which its tiles can overlap.
    pub sliding: u32,
    /// The size and the (dimension, coefficient) terms of each of the other ranks.
    windows: Vec<(u64, Vec<(usize, u64)>)>,
}

/// What makes two einsums cost the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The sizes of each dimension's variables.
    sizes: Vec<Vec<u64>>,
    /// Each dimension's group in the constraints.
    pub groups: Vec<usize>,
    pub operands: Vec<Access>,
    pub repeats: u64,
}

#[derive(Debug)]
pub struct Layer {
    pub signature: Signature,
    pub lattice: Lattice,
    /// For each operand, the values in its tile at each shape.
    tiles: Vec<Vec<u64>>,
}

impl Signature {
    /// Also gives each variable's dimension, which a variable of size 1 lacks.
    ///
    /// Variables that index the same operands plainly make one dimension: only the product of their
    /// extents counts, and each divisor of the product of their sizes is one such product.
    pub fn of(cascade: &Cascade, einsum: &Einsum, machine: &Machine) -> (Self, Vec<Option<usize>>) {
        let (mut kinds, mut sizes, mut groups) = (Vec::new(), Vec::<Vec<u64>>::new(), Vec::new());
        let mut dimension_of = |variable: usize| {
            let operands = || einsum.operands.iter();
            let indexed: Vec<bool> =
                operands().map(|it| it.ranks_with(variable).next().is_some()).collect();
            let is_plain =
                operands().zip(&indexed).all(|(it, is)| !is || it.plain_rank(variable).is_some());
            let kind = (indexed, machine.group(einsum, variable), (!is_plain).then_some(variable));
            let dimension = kinds.iter().position(|known| *known == kind).unwrap_or_else(|| {
                groups.push(kind.1);
                kinds.push(kind);
                sizes.push(Vec::new());
                kinds.len() - 1
            });
            sizes[dimension].push(einsum.sizes[variable]);
            dimension
        };
        let dimensions: Vec<_> = (0..einsum.sizes.len())
            .map(|variable| (einsum.sizes[variable] > 1).then(|| dimension_of(variable)))
            .collect();

        let access = |index: usize| {
            let operand = &einsum.operands[index];
            let (mut relevant, mut plain, mut sliding, mut windows) = (0, 0, 0, Vec::new());
            for rank in &operand.ranks {
                let mut terms = Vec::new();
                for &(variable, coefficient) in &rank.terms {
                    let Some(dimension) = dimensions[variable] else { continue };
                    relevant |= 1 << dimension;
                    if operand.plain_rank(variable).is_some() {
                        plain |= 1 << dimension;
                        continue;
                    }
                    if operand.ranks_with(variable).count() == 1 {
                        sliding |= 1 << dimension;
                    }
                    terms.push((dimension, coefficient));
                }
                windows.extend((!terms.is_empty()).then_some((rank.size, terms)));
            }
            Access {
                role: operand.role,
                design_tensor: machine.design_tensor(einsum, index),
                bits: cascade.tensors[operand.tensor].bits,
                relevant,
                plain,
                sliding,
                windows,
            }
        };
        let operands = (0..einsum.operands.len()).map(access).collect();
        (Self { sizes, groups, operands, repeats: einsum.repeats }, dimensions)
    }
}

impl Access {
    fn tile(&self, extents: &[u64]) -> u64 {
        let width = |(size, terms): &(u64, Vec<(usize, u64)>)| {
            let reach = terms.iter().map(|&(dimension, step)| step * (extents[dimension] - 1));
            (reach.sum::<u64>() + 1).min(*size)
        };
        members(self.plain)
            .map(|each| extents[each])
            .chain(self.windows.iter().map(width))
            .product()
    }

    /// Whether a tile's bounding box can hold values that it does not touch.
    pub fn has_holes(&self) -> bool {
        let terms = || self.windows.iter().flat_map(|window| &window.1);
        terms().any(|term| term.1 > 1 || !has(self.sliding, term.0))
    }

    /// Whether each of its ranks has one dimension to itself.
    pub fn is_plain(&self) -> bool {
        self.plain == self.relevant
    }
}

impl Layer {
    pub fn new(signature: Signature) -> Result<Self> {
        let lattice = Lattice::new(&signature.sizes)?;
        let tiles = |access: &Access| {
            (0..=lattice.whole()).map(|shape| access.tile(lattice.extents(shape))).collect()
        };
        Ok(Self { tiles: signature.operands.iter().map(tiles).collect(), signature, lattice })
    }

    pub fn operands(&self) -> &[Access] {
        &self.signature.operands
    }

    pub fn computes(&self) -> f64 {
        self.lattice.volume(self.lattice.whole()) as f64
    }

    #[inline]
    pub fn tile(&self, operand: usize, shape: Shape) -> u64 {
        self.tiles[operand][shape as usize]
    }

    /// The values that the einsum touches.
    pub fn size(&self, operand: usize) -> f64 {
        self.tile(operand, self.lattice.whole()) as f64
    }

    /// The values fetched if each tile of this shape is fetched whole.
    #[inline]
    pub fn traffic(&self, operand: usize, shape: Shape) -> f64 {
        self.tile(operand, shape) as f64 * self.lattice.count(shape) as f64
    }

    /// The same if the tile slides across `run`, and keeps what it shares with the one before.
    pub fn sliding_traffic(&self, operand: usize, shape: Shape, run: Shape) -> f64 {
        self.traffic(operand, shape).min(self.traffic(operand, run))
    }
}
