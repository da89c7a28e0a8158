//! Reads, fills and updates of each tensor at each level that keeps it.

use super::network::Load;
use super::transfer::{Boundary, Transfer, transfer};
use super::{Model, Scratch, edges};
use crate::mapping::spec::names::has;

/// Scalar accesses of one tensor in one instance of a level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accesses {
    pub reads: u64,
    pub fills: u64,
    pub updates: u64,
}

/// A count that averaging over instances may have left fractional. The whole part stays exact
/// past 2^53.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean {
    whole: u64,
    fraction: f64,
}

impl Mean {
    /// Sums of fractions that should be whole may fall this far short.
    const SLACK: f64 = 1e-9;

    #[inline]
    fn ratio(numerator: u64, denominator: u64) -> Self {
        if denominator == 1 || numerator == 0 {
            return Self { whole: numerator, fraction: 0.0 };
        }
        Self {
            whole: numerator / denominator,
            fraction: (numerator % denominator) as f64 / denominator as f64,
        }
    }

    /// Multiplies by `children × sent / received`: the accesses that serve this much to each child.
    #[inline]
    fn through(self, children: u64, transfer: &Transfer) -> Self {
        if transfer.forwarded == 0 {
            let tiles = if transfer.sent == transfer.received {
                children
            } else {
                transfer.sent / (transfer.received / children)
            };
            return Self { whole: self.whole * tiles, fraction: self.fraction * tiles as f64 };
        }
        let (numerator, received) = (
            u128::from(self.whole * children) * u128::from(transfer.sent),
            u128::from(transfer.received),
        );
        let rest =
            (numerator % received) as f64 + self.fraction * children as f64 * transfer.sent as f64;
        Self { whole: (numerator / received) as u64, fraction: rest / received as f64 }
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        Self { whole: self.whole + other.whole, fraction: self.fraction + other.fraction }
    }

    #[inline]
    fn floor(self) -> u64 {
        self.whole + (self.fraction + Self::SLACK) as u64
    }

    #[inline]
    fn round(self) -> u64 {
        self.whole + (self.fraction + 0.5 + Self::SLACK) as u64
    }

    /// Multiplies by a factor that may be fractional.
    pub fn scaled(self, factor: f64) -> Self {
        let product = (self.whole as f64 + self.fraction) * factor;
        Self { whole: product.round() as u64, fraction: 0.0 }
    }
}

/// What one instance of a level exchanges, before it is split into reads, fills and updates.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exchange {
    /// Words that its children ask of it.
    pub served: Mean,
    /// Words that come from its parent.
    pub fetched: Mean,
    /// Words that it takes from neighbours, and as many that it gives.
    pub forwarded: Mean,
    /// The different words of an output that it ever holds.
    pub share: u64,
}

impl Exchange {
    #[inline]
    fn accesses(&self, model: &Model, level: usize, tensor: usize) -> Accesses {
        let reads = self.served.plus(self.forwarded).round();
        let fills = self.fetched.plus(self.forwarded);
        if !model.tensors[tensor].is_output {
            return Accesses { reads, fills: fills.floor(), updates: 0 };
        }
        let updates = self.served.round();
        let reuse = model.reuse[level];
        if has(reuse.no_coalescing, tensor) {
            return Accesses { reads, fills: reads, updates };
        }
        // The first update of each word starts from zero, so it needs no read and no fill.
        let fresh = if has(reuse.reads_first_update, tensor) { 0 } else { self.share };
        Accesses {
            reads: reads.saturating_sub(fresh),
            fills: fills.round().saturating_sub(if model.fills_fresh_outputs { 0 } else { fresh }),
            updates,
        }
    }
}

/// Fills `scratch.accesses` for one tensor, and `scratch.totals` too if the nest is padded.
pub fn count(model: &Model, scratch: &mut Scratch, tensor: usize) {
    let Scratch {
        nest, grid, tiles, transfers, exchanges, accesses, totals, network_energies, ..
    } = scratch;
    let footprint = &model.tensors[tensor];
    let at = |level: usize| model.cell(level, tensor);
    let keeps = |level: usize| has(nest.tiers[level].keep, tensor);
    let backing_level = (0..nest.tiers.len()).rfind(|&level| keeps(level)).unwrap_or(0);

    for level in 0..=backing_level {
        let tier = &nest.tiers[level];
        let children = tier.fanout[0] * tier.fanout[1];
        let child = level.checked_sub(1);
        let passes = child
            .is_some_and(|child| !keeps(child) || has(model.reuse[child].no_coalescing, tensor));
        if let Some(child) = child.filter(|&child| children == 1 && !keeps(child)) {
            exchanges[level] = Exchange { served: exchanges[child].served, ..Exchange::default() };
            continue;
        }
        let boundary = Boundary {
            level,
            tile: child.map_or(1, |child| {
                if keeps(child) {
                    tiles[at(child)]
                } else {
                    footprint.words(&nest.tiers[child].extents)
                }
            }),
            width: model.levels[level].fanout[0].max(tier.fanout[0]),
            has_temporal_reuse: child
                .is_some_and(|child| !has(model.reuse[child].no_temporal, tensor)),
            multicasts: !has(model.reuse[level].no_multicast, tensor),
            forwards: !has(model.reuse[level].no_forwarding, tensor),
        };
        let crossing = transfer(nest, footprint, boundary, grid);
        transfers[level] = crossing;
        exchanges[level] =
            Exchange { served: Mean::ratio(crossing.sent, 1), ..Exchange::default() };
        if let Some(child) = child {
            exchanges[child].fetched = Mean::ratio(crossing.received, children);
            if passes {
                exchanges[level].served = exchanges[child].served.through(children, &crossing);
            } else {
                exchanges[child].forwarded =
                    Mean::ratio(crossing.forwarded, nest.tiers[child].instances);
            }
        }
    }

    if footprint.is_output {
        let top = nest.tiers.len() - 1;
        let mut share = footprint.words(&nest.tiers[top].extents);
        for level in (0..=top).rev() {
            exchanges[level].share = share;
            if level > 0
                && nest.spatial_at(level).iter().any(|each| has(footprint.relevant, each.dimension))
            {
                let mut extents = nest.tiers[level - 1].extents;
                let own = footprint.words(&extents);
                nest.spatial_at(level)
                    .iter()
                    .for_each(|each| extents[each.dimension] *= each.count);
                let all = footprint.words(&extents);
                share = share.checked_mul(own).map_or_else(
                    || (u128::from(share) * u128::from(own) / u128::from(all)) as u64,
                    |product| product / all,
                );
            }
        }
    }

    if let Some(networks) = &model.networks {
        for (level, exchange) in exchanges.iter().enumerate().take(backing_level + 1) {
            let crossing = Some(transfers[level]).filter(|_| !nest.spatial_at(level).is_empty());
            let is_held = level.checked_sub(1).is_some_and(keeps);
            let load = Load {
                ingresses: exchange.served.round() as f64,
                routed: crossing.map_or(0, |crossing| crossing.sent) as f64,
                forwarded: crossing
                    .filter(|_| is_held || level == 0)
                    .map_or(0, |crossing| crossing.forwarded) as f64,
                share: exchange.share as f64,
                children: (nest.tiers[level].fanout[0] * nest.tiers[level].fanout[1]) as f64,
            };
            network_energies[level] += networks.energy(model, nest, grid, (level, tensor), &load);
        }
    }

    for level in (0..=backing_level).filter(|&level| keeps(level)) {
        if nest.padded == 0 {
            accesses[at(level)] = exchanges[level].accesses(model, level, tensor);
            continue;
        }
        let total = edges::total_exchange(model, nest, transfers, &exchanges[level], level, tensor)
            .accesses(model, level, tensor);
        let each = |count: u64| count.div_ceil(nest.tiers[level].instances);
        totals[at(level)] = total;
        accesses[at(level)] = Accesses {
            reads: each(total.reads),
            fills: each(total.fills),
            updates: each(total.updates),
        };
    }
}
