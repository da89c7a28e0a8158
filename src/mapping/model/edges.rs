//! Imperfect factors: from the counts of the padded nest to those of the work that exists.
//!
//! A dimension's loops are the digits of its index, and the points past its size are missing. Each
//! count is scaled by the share of its tiles that are not empty and by their mean size, which is
//! exact unless a window slides over a partial tile.

use super::Model;
use super::footprint::Footprint;
use super::nest::{Loop, Nest};
use super::traffic::Exchange;
use super::transfer::Transfer;
use crate::mapping::spec::names::{has, members};

/// The exchange of all instances of a level together, given that of one instance of the padded nest.
pub fn total_exchange(
    model: &Model,
    nest: &Nest,
    transfers: &[Transfer],
    padded: &Exchange,
    level: usize,
    tensor: usize,
) -> Exchange {
    let footprint = &model.tensors[tensor];
    let instances = nest.tiers[level].instances as f64;
    let holds =
        |level: usize| has(nest.tiers[level].keep & !model.reuse[level].no_coalescing, tensor);
    let above_consumer = (0..level).rfind(|&child| holds(child)).map_or(0, |child| child + 1);
    let served =
        real_share(model, nest, tensor, &transfers[above_consumer], above_consumer, level + 1);
    let is_home = (level + 1..nest.tiers.len()).all(|above| !has(nest.tiers[above].keep, tensor));
    let fetched = if is_home {
        0.0
    } else {
        real_share(model, nest, tensor, &transfers[level + 1], level + 1, level + 1)
    };

    let whole = &nest.tiers[nest.tiers.len() - 1].extents;
    let mut share = padded.share as f64 * instances * footprint.words(&model.sizes) as f64
        / footprint.words(whole) as f64;
    for dimension in members(nest.padded & !footprint.relevant) {
        share *= occupied(model, nest, dimension, nest.temporal.len(), |spatial| spatial > level);
    }
    Exchange {
        served: padded.served.scaled(instances * served),
        fetched: padded.fetched.scaled(instances * fetched),
        forwarded: padded.forwarded.scaled(instances * fetched),
        share: share.round() as u64,
    }
}

/// The real part of a padded transfer into the children of `level`. Below `apart`, the spatial
/// loops that do not index the tensor share one access.
fn real_share(
    model: &Model,
    nest: &Nest,
    tensor: usize,
    transfer: &Transfer,
    level: usize,
    apart: usize,
) -> f64 {
    let footprint = &model.tensors[tensor];
    let extents = nest.child_extents(level);
    let mut share = 1.0;
    for dimension in members(nest.padded) {
        let is_counted = |spatial: usize| {
            let is_shared = !has(footprint.relevant, dimension)
                && !has(model.reuse[spatial].no_multicast, tensor);
            spatial >= apart || (spatial >= level && !is_shared)
        };
        share *= occupied(model, nest, dimension, transfer.first_move, is_counted);
    }
    let padded = extents.map(|extent| extent as f64);
    let mut mean = padded;
    for dimension in members(nest.padded) {
        mean[dimension] = model.sizes[dimension] as f64
            / model.sizes[dimension].div_ceil(extents[dimension]) as f64;
    }
    let fetched = |extents: &[f64]| {
        let tile = words(footprint, extents, None);
        let first = nest.temporal.get(transfer.first_move).filter(|_| transfer.sliding_steps > 0);
        let slide = first.map(|each| {
            (each.dimension, each.stride as f64 * extents[each.dimension] / padded[each.dimension])
        });
        transfer.whole_steps as f64 * tile
            + transfer.sliding_steps as f64 * (tile - words(footprint, extents, slide))
    };
    share * fetched(&mean) / fetched(&padded)
}

/// The words of a tile with fractional extents, or those that it keeps after sliding.
fn words(footprint: &Footprint, extents: &[f64], slide: Option<(usize, f64)>) -> f64 {
    let width = |terms: &[(usize, u64)]| {
        let lost =
            |dimension| slide.filter(|slide| slide.0 == dimension).map_or(0.0, |slide| slide.1);
        let reach: f64 = terms
            .iter()
            .map(|&(dimension, step)| step as f64 * (extents[dimension] - 1.0 - lost(dimension)))
            .sum();
        (reach + 1.0).max(0.0)
    };
    let single_terms: f64 =
        footprint.single_term_ranks.iter().map(|term| width(&[*term])).product();
    single_terms * footprint.windows.iter().map(|terms| width(terms)).product::<f64>()
}

/// The share of the iterations of some of a dimension's loops that start inside it: the temporal
/// loops from `first_temporal`, and the spatial loops of the levels that `is_counted`.
fn occupied(
    model: &Model,
    nest: &Nest,
    dimension: usize,
    first_temporal: usize,
    is_counted: impl Fn(usize) -> bool,
) -> f64 {
    let digits = || {
        (0..nest.tiers.len()).rev().flat_map(|level| {
            let end =
                nest.tiers.get(level + 1).map_or(nest.temporal.len(), |above| above.first_temporal);
            let temporal =
                &nest.temporal[nest.tiers[level].first_temporal.max(first_temporal).min(end)..end];
            let spatial: &[Loop] = if is_counted(level) { nest.spatial_at(level) } else { &[] };
            temporal.iter().chain(spatial).filter(move |each| each.dimension == dimension)
        })
    };
    let all: u64 = digits().map(|each| each.count).product();
    let (mut inner, mut last, mut before_last) = (all, model.sizes[dimension] - 1, 0);
    for each in digits() {
        inner /= each.count;
        let digit = (last / each.stride).min(each.count - 1);
        before_last += digit * inner;
        last -= digit * each.stride;
    }
    (before_last + 1) as f64 / all as f64
}
