//! Densities and sparse optimizations in Timeloop's spelling.

use serde_json::{Map, Value, json};

use crate::mapping::spec::names::members;
use crate::mapping::spec::sparse::{Action, Choice, Format, Rank, SpatialSkip};
use crate::mapping::spec::workload::Tensor;
use crate::mapping::spec::{Density, Problem};

impl Problem {
    /// The `densities` of the tensors that are not full.
    pub(super) fn densities(&self) -> Map<String, Value> {
        let spell = |tensor: &Tensor| match tensor.density {
            Density::FixedStructured(share) => {
                json!({"distribution": "fixed_structured", "density": share})
            }
            Density::Hypergeometric(share) => {
                json!({"distribution": "hypergeometric", "density": share})
            }
            Density::Banded(width) => json!({"distribution": "banded", "band_width": width}),
            Density::RealData => {
                let digits = tensor.mask.as_ref().map(|mask| mask.digits());
                json!({"distribution": "real_data", "mask": digits})
            }
        };
        let sparse = self.workload.tensors.iter().filter(|tensor| tensor.density != Density::FULL);
        sparse.map(|tensor| (tensor.name.clone(), spell(tensor))).collect()
    }

    /// The `targets` of `sparse_optimizations`, one for each component that has any.
    pub(super) fn sparse_targets(&self) -> Vec<Value> {
        let (optimizations, mut targets) = (&self.optimizations, Vec::new());
        for (level, name) in self.architecture.level_names().enumerate() {
            let formats = optimizations.formats.range((level, 0)..(level + 1, 0));
            let formats: Vec<_> =
                formats.map(|(cell, format)| self.format(cell.1, format)).collect();
            let actions = optimizations.actions.iter().filter(|action| action.level == level);
            let spatial = optimizations.spatial.iter().filter(|skip| skip.level == level);
            let actions: Vec<_> = actions
                .map(|action| self.action(action))
                .chain(spatial.map(|skip| self.spatial_skip(skip)))
                .collect();
            let mut target = json!({"name": name});
            if !formats.is_empty() {
                target["representation_format"] = json!({"data_spaces": formats});
            }
            if !actions.is_empty() {
                target["action_optimization"] = json!(actions);
            }
            targets.extend((!formats.is_empty() || !actions.is_empty()).then_some(target));
        }
        let kinds =
            [("gating", optimizations.gates_computes), ("skipping", optimizations.skips_computes)];
        let kinds: Vec<_> =
            kinds.iter().filter(|kind| kind.1).map(|kind| json!({"type": kind.0})).collect();
        if !kinds.is_empty() {
            targets.push(
                json!({"name": self.architecture.compute.name, "compute_optimization": kinds}),
            );
        }
        targets
    }

    fn format(&self, tensor: usize, format: &Format) -> Value {
        let rank = |Rank { encoding, bits, flattened }: &Rank| {
            let mut rank = json!({"format": encoding.name(), "metadata_word_bits": bits[0], "payload_word_bits": bits[1]});
            let names = |&set: &u32| -> Value {
                members(set).map(|dimension| self.workload.dimensions[dimension].as_str()).collect()
            };
            if !flattened.is_empty() {
                rank["flattened_rankIDs"] = flattened.iter().map(names).collect();
            }
            rank
        };
        json!({
            "name": self.workload.tensors[tensor].name,
            "rank_application_order": if format.is_inner_to_outer { "inner_to_outer" } else { "outer_to_inner" },
            "ranks": format.ranks.iter().rev().map(rank).collect::<Vec<_>>(),
        })
    }

    fn spatial_skip(&self, SpatialSkip { target, conditions, .. }: &SpatialSkip) -> Value {
        let name = |tensor: &usize| &self.workload.tensors[*tensor].name;
        json!({
            "type": if conditions.is_some() { "skipping_spatial" } else { "position_skipping" },
            "target": name(target),
            "condition_on": conditions.iter().flatten().map(name).collect::<Vec<_>>(),
        })
    }

    fn action(&self, action: &Action) -> Value {
        let name = |tensor: &usize| &self.workload.tensors[*tensor].name;
        let option = |Choice { target, conditions }: &Choice| json!({"target": name(target), "condition_on": conditions.iter().map(name).collect::<Vec<_>>()});
        json!({
            "type": if action.skips { "skipping" } else { "gating" },
            "options": action.choices.iter().map(option).collect::<Vec<_>>(),
        })
    }
}
