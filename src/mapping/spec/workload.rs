//! The layer: an einsum's dimensions and the tensors that they index.

use std::sync::Arc;

use super::Density;
use super::mask::Mask;
use super::names::{check_new_name, index_of};
use crate::{Error, Result};

/// The most dimensions of a workload.
pub(crate) const MAX_DIMENSIONS: usize = 16;
/// The most tensors of a workload.
pub(crate) const MAX_TENSORS: usize = 16;
/// The most ranks of one tensor that sum several dimensions.
pub(crate) const MAX_WINDOWS: usize = 6;
const MAX_RANKS: usize = 32;

/// One layer: a loop over every dimension around one multiply-accumulate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub(crate) dimensions: Vec<String>,
    pub(crate) sizes: Vec<u64>,
    pub(crate) tensors: Vec<Tensor>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tensor {
    pub name: String,
    /// Each rank's index is a sum of terms.
    pub ranks: Vec<Vec<Term>>,
    pub is_output: bool,
    pub density: Density,
    /// Given exactly if the density is `RealData`.
    pub mask: Option<Arc<Mask>>,
}

impl Tensor {
    /// The length along each rank of the bounding box that a box of iterations touches.
    pub fn lengths(&self, extents: &[u64]) -> impl Iterator<Item = u64> {
        let reach = |term: &Term| {
            term.coefficient.unsigned_abs().saturating_mul(extents[term.dimension] - 1)
        };
        self.ranks.iter().map(move |terms| terms.iter().map(reach).fold(1, u64::saturating_add))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Term {
    pub dimension: usize,
    pub coefficient: i64,
}

impl Workload {
    /// A workload with no dimensions and no tensors yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a dimension of `size` points.
    pub fn add_dimension(&mut self, name: &str, size: u64) -> Result<()> {
        check_new_name("dimension", name, self.dimension_names(), MAX_DIMENSIONS)?;
        if !name.starts_with(char::is_alphabetic) || !name.chars().all(char::is_alphanumeric) {
            return Err(Error::invalid(format!(
                "dimension `{name}` must be a letter, then letters or digits"
            )));
        }
        if size == 0 {
            return Err(Error::invalid(format!(
                "dimension {name} has size 0; it must be at least 1"
            )));
        }
        if size > u64::from(u32::MAX) {
            return Err(Error::limit(format!(
                "dimension {name} has size {size}, past the limit of {}",
                u32::MAX
            )));
        }
        self.dimensions.push(name.into());
        self.sizes.push(size);
        Ok(())
    }

    /// Adds a tensor with no ranks yet. An output is read, modified and written.
    pub fn add_tensor(&mut self, name: &str, is_output: bool) -> Result<()> {
        check_new_name("tensor", name, self.tensor_names(), MAX_TENSORS)?;
        self.tensors.push(Tensor {
            name: name.into(),
            ranks: Vec::new(),
            is_output,
            density: Density::FULL,
            mask: None,
        });
        Ok(())
    }

    /// Adds a rank to a tensor, indexed by a sum of (dimension, coefficient) terms.
    ///
    /// A convolution's input row with stride 2 is `[("R", 1), ("P", 2)]`.
    pub fn add_rank(&mut self, tensor: &str, terms: &[(&str, i64)]) -> Result<()> {
        let mut rank: Vec<Term> = Vec::new();
        for &(name, coefficient) in terms {
            let dimension = self.dimension(name)?;
            if coefficient.unsigned_abs() > u64::from(u32::MAX) {
                return Err(Error::limit(format!(
                    "coefficient {coefficient} passes the limit of {}",
                    u32::MAX
                )));
            }
            match rank.iter_mut().find(|term| term.dimension == dimension) {
                Some(term) => term.coefficient = term.coefficient.saturating_add(coefficient),
                None => rank.push(Term { dimension, coefficient }),
            }
        }
        let index = self.tensor(tensor)?;
        let ranks = &mut self.tensors[index].ranks;
        let windows = ranks.iter().chain([&rank]).filter(|rank| rank.len() > 1).count();
        if ranks.len() == MAX_RANKS || windows > MAX_WINDOWS {
            return Err(Error::limit(format!(
                "tensor {tensor} passes the limit of {MAX_RANKS} ranks, {MAX_WINDOWS} of them sums"
            )));
        }
        ranks.push(rank);
        Ok(())
    }

    /// The dimensions, in the order of their indices.
    pub fn dimension_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.dimensions.iter().map(String::as_str)
    }

    /// The size of each dimension.
    pub fn sizes(&self) -> &[u64] {
        &self.sizes
    }

    /// The tensors, in the order of their indices.
    pub fn tensor_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.tensors.iter().map(|tensor| tensor.name.as_str())
    }

    pub(crate) fn dimension(&self, name: &str) -> Result<usize> {
        index_of("dimension", name, self.dimension_names())
    }

    pub(crate) fn tensor(&self, name: &str) -> Result<usize> {
        index_of("tensor", name, self.tensor_names())
    }

    /// The set of all tensors, one bit each.
    pub(crate) fn all_tensors(&self) -> u32 {
        (1 << self.tensors.len()) - 1
    }

    /// The two tensors that are multiplied, if exactly two are not outputs.
    pub(crate) fn operands(&self) -> Option<[usize; 2]> {
        let inputs = (0..self.tensors.len()).filter(|&tensor| !self.tensors[tensor].is_output);
        inputs.collect::<Vec<_>>().try_into().ok()
    }

    /// The most loop iterations for which no count can overflow 63 bits.
    ///
    /// A tile is a bounding box, so strides and diagonals let it hold more words than it has points.
    pub(crate) fn most_iterations(&self) -> u64 {
        let words_per_point = |tensor: &Tensor| {
            let mut seen = 0_u32;
            let mut words = 1_u64;
            for rank in &tensor.ranks {
                let moving = || rank.iter().filter(|term| self.sizes[term.dimension] > 1);
                let widest =
                    moving().map(|term| term.coefficient.unsigned_abs()).max().unwrap_or(1).max(1);
                words = words.saturating_mul(widest).saturating_mul(if moving().count() > 1 {
                    2
                } else {
                    1
                });
                for term in moving() {
                    if seen >> term.dimension & 1 == 1 {
                        words = words.saturating_mul(2 * self.sizes[term.dimension]);
                    }
                    seen |= 1 << term.dimension;
                }
            }
            words
        };
        (1 << 62) / self.tensors.iter().map(words_per_point).max().unwrap_or(1)
    }

    /// The product of the dimensions, once `check` has passed.
    pub(crate) fn computes(&self) -> u64 {
        self.sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.dimensions.is_empty() || self.tensors.is_empty() {
            return Err(Error::invalid("a workload needs at least one dimension and one tensor"));
        }
        for (index, tensor) in self.tensors.iter().enumerate() {
            self.check_density(index, tensor.density)?;
        }
        let most = self.most_iterations();
        if self.computes() > most {
            return Err(Error::limit(format!(
                "the product of the dimensions passes the limit of {most}, past which counts could overflow"
            )));
        }
        Ok(())
    }
}
