//! What each way to keep or bypass a tensor costs at the least, once the spatial factors are fixed.
//!
//! A tensor's compulsory traffic does not depend on where the others are kept. So its choices are
//! priced once, and most of their combinations are ruled out by a sum.

use std::sync::Arc;

use smallvec::SmallVec;

use super::SearchTree;
use super::partial::PartialMapping;
use super::setting::Setting;
use super::unrolling::{Forwarding, Unrolling};
use crate::mapping::search::space::Space;
use crate::mapping::spec::names::has;

/// A tensor that more levels may keep or bypass has too many choices to price.
const MOST_OPTIONAL_LEVELS: usize = 6;

/// The levels at which the constraints leave it open whether a tensor is kept, innermost first.
pub fn optional_levels(space: &Space, tensor: usize) -> impl Iterator<Item = usize> + Clone {
    let is_optional = move |&level: &usize| {
        let rules = &space.rules.levels[level];
        !has(rules.keep | rules.bypass, tensor)
    };
    (0..space.layout.levels).filter(is_optional)
}

/// One choice of the spatial factors, with the price of each tensor's bypass under it.
pub struct BypassPrices {
    pub unrollings: Vec<Arc<Unrolling>>,
    /// For each tensor and set of its optional levels: the energy beyond that of its cheapest set.
    /// Empty if the sets are too many.
    surcharges: Vec<Vec<f64>>,
    /// For each tensor: the energy of its cheapest set, beyond [`Space::least_energy`].
    cheapest: Vec<f64>,
}

impl BypassPrices {
    pub fn new(
        tree: &SearchTree,
        unrollings: Vec<Arc<Unrolling>>,
        forwarding: &mut Forwarding,
    ) -> Self {
        let space = tree.space;
        let (mut demands, undecided) = (Vec::new(), space.least_energy(u32::MAX));
        let price_tensor = |tensor: usize| {
            let optional: SmallVec<[usize; 8]> = optional_levels(space, tensor).collect();
            if !(1..=MOST_OPTIONAL_LEVELS).contains(&optional.len()) {
                return (Vec::new(), 0.0);
            }
            let price_set = |set: u32| {
                let mut keep = space.required_keep();
                for (bit, &level) in optional.iter().enumerate() {
                    keep[level] |= u32::from(has(set, bit)) << tensor;
                }
                if !keep.iter().any(|&kept| has(kept, tensor)) {
                    return f64::INFINITY;
                }
                let setting = Setting::new(space, &unrollings, &keep, 1 << tensor);
                PartialMapping::new(tree, setting, forwarding).access_energy(tree, &mut demands)
                    - undecided
            };
            let mut energies: Vec<f64> = (0..1 << optional.len()).map(price_set).collect();
            let cheapest = energies.iter().copied().fold(f64::INFINITY, f64::min);
            energies.iter_mut().for_each(|energy| *energy -= cheapest);
            (energies, cheapest)
        };
        let (surcharges, cheapest) = (0..space.model.tensors.len()).map(price_tensor).unzip();
        Self { unrollings, surcharges, cheapest }
    }

    /// The least that the tensors from this one on add to a bound that leaves them undecided.
    pub fn cheapest_from(&self, tensor: usize) -> f64 {
        self.cheapest[tensor..].iter().sum()
    }

    /// What keeping a tensor as in `keep` costs beyond its cheapest choice.
    pub fn surcharge(&self, space: &Space, keep: &[u32], tensor: usize) -> f64 {
        if self.surcharges[tensor].is_empty() {
            return 0.0;
        }
        let bits = optional_levels(space, tensor).enumerate();
        let set =
            bits.fold(0, |set, (bit, level)| set | usize::from(has(keep[level], tensor)) << bit);
        self.surcharges[tensor][set]
    }
}
