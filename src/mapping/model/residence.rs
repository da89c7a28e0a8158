//! Tensors that stay on chip. Nothing refills a tensor's outermost keeper, so each of its instances
//! holds from the start every word that it will ever need.

use super::footprint::{Extents, Footprint};
use super::nest::POINT;
use super::{Model, Scratch};
use crate::mapping::spec::names::{has, members};

/// Raises `scratch.occupied` for the tensors that bypass the outermost level.
#[inline]
pub fn measure(model: &Model, scratch: &mut Scratch) {
    let (nest, top) = (&scratch.nest, model.levels.len() - 1);
    for tensor in members(!nest.tiers[top].keep & ((1 << model.tensors.len()) - 1)) {
        let Some(backing_level) = nest.tiers.iter().rposition(|tier| has(tier.keep, tensor)) else {
            continue;
        };
        let mut visits = POINT;
        for each in &nest.temporal[nest.tiers[backing_level + 1].first_temporal..] {
            visits[each.dimension] *= each.count;
        }
        let words =
            words(model, &model.tensors[tensor], &nest.tiers[backing_level].extents, &visits);
        let cell = model.cell(backing_level, tensor);
        let stored =
            model.sparse.as_ref().map_or(words, |sparse| sparse.stored(cell, tensor, words));
        scratch.occupied[cell] = stored.max(scratch.occupied[cell]);
    }
}

/// The words of an instance that visits so many tiles along each dimension.
///
/// Along a rank that spatial loops above divide, its tiles may lie apart, each with its own halo.
fn words(model: &Model, tensor: &Footprint, tile: &Extents, visits: &Extents) -> u64 {
    let share = model.clipped(&std::array::from_fn(|at| tile[at] * visits[at]));
    let width = |terms: &[(usize, u64)]| {
        let [own, joined, whole] =
            [tile, &share, &model.sizes].map(|extents| Footprint::window_width(terms, extents));
        let apart = terms.iter().fold(own, |width, term| width.saturating_mul(visits[term.0]));
        joined.max(apart.min(whole))
    };
    let single_terms: u64 = tensor.single_term_ranks.iter().map(|term| width(&[*term])).product();
    single_terms * tensor.windows.iter().map(|terms| width(terms)).product::<u64>()
}
