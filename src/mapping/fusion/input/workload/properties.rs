//! What a workload says of sets of tensors: which are weights, which persist, and their bits.

use super::WorkloadReader;
use super::sets::Sets;
use super::stated::Stated;
use crate::Result;
use crate::base::error::ensure;
use crate::formats::yaml::Node;
use crate::mapping::fusion::input::notation::Written;
use crate::mapping::spec::names::members;
use crate::mapping::timeloop::Attributes;

impl WorkloadReader<'_> {
    /// The sets of an einsum's weights and of its persistent tensors, and each tensor's bits.
    pub(super) fn properties(&self, stated: &Stated) -> Result<(u32, u32, Vec<Option<u64>>)> {
        let accesses = &stated.accesses;
        let set = |is_in: &dyn Fn(&Written) -> bool| {
            (0..accesses.len())
                .filter(|&at| is_in(&accesses[at].0))
                .fold(0, |set, at| set | 1 << at)
        };
        let (all, inputs, mut persistent) = (set(&|_| true), set(&|it| !it.is_output), 0);
        let intermediates =
            set(&|it| self.read.contains(&it.tensor) && self.written.contains(&it.tensor));
        for (at, access) in accesses.iter().enumerate() {
            persistent |= u32::from(self.scope.get(access.1, "persistent")? == Some(true)) << at;
        }
        let mut sets = Sets {
            all,
            known: vec![
                ("All", all),
                ("Tensors", all),
                ("Nothing", 0),
                ("Inputs", inputs),
                ("Outputs", all & !inputs),
                ("Intermediates", intermediates),
                ("Shared", set(&|it| self.uses[&it.tensor] > 1)),
                ("Persistent", persistent),
            ],
            renames: stated.keys.get("renames")?.map_or(Ok(Vec::new()), rename_pairs)?,
            is_tensor: &|name| self.uses.contains_key(name),
            terms: 0.into(),
        };
        sets.known.extend(accesses.iter().enumerate().map(|(at, it)| (&*it.0.tensor, 1 << at)));
        for name in [&*stated.name, "default"] {
            for entry in &self.renames {
                if entry.require("name")?.text()? == name {
                    sets.renames.extend(
                        entry.get("tensor_accesses")?.map_or(Ok(Vec::new()), rename_pairs)?,
                    );
                }
            }
        }
        if let Some(listed) = self.section.get("persistent_tensors")? {
            persistent |= listed.locate(sets.evaluate(listed.text()?))?;
        }
        let weights = match sets.renames.iter().any(|rename| rename.0 == "weight") {
            true => sets.evaluate("weight")?,
            false => usual_weight(stated, inputs, intermediates),
        };
        Ok((weights, persistent, self.bits(stated, &sets)?))
    }

    fn bits(&self, stated: &Stated, sets: &Sets) -> Result<Vec<Option<u64>>> {
        let mut bits = vec![None; stated.accesses.len()];
        let listed = self.section.get("bits_per_value")?.map_or(Ok(&[][..]), Node::entries)?;
        let (rest, named): (Vec<_>, Vec<_>) = listed.iter().partition(|entry| entry.0 == "Other");
        for (key, node) in named.into_iter().chain(rest) {
            let value: u64 = self.scope.read(node, "bits_per_value", &Attributes::default())?;
            let open =
                (0..bits.len()).filter(|&at| bits[at].is_none()).fold(0, |set, at| set | 1 << at);
            let set = if key == "Other" { open } else { node.locate(sets.evaluate(key))? };
            if let Some(at) = members(set & !open).find(|&at| bits[at] != Some(value)) {
                return Err(node.error(format!(
                    "`bits_per_value` gives {} two widths",
                    stated.accesses[at].0.tensor
                )));
            }
            members(set).for_each(|at| bits[at] = Some(value));
        }
        for (bits, access) in bits.iter_mut().zip(&stated.accesses) {
            *bits = self.scope.get(access.1, "bits_per_value")?.or(*bits);
            let is_sane = bits.is_none_or(|bits| (1..=1 << 16).contains(&bits));
            ensure!(is_sane, "`bits_per_value` of {} must be from 1 to 65,536", access.0.tensor);
        }
        Ok(bits)
    }
}

/// Of several inputs that are summed over, the last that no einsum writes, or else the last.
fn usual_weight(stated: &Stated, inputs: u32, intermediates: u32) -> u32 {
    let variables = |is_output| {
        let side = stated.accesses.iter().filter(move |access| access.0.is_output == is_output);
        side.flat_map(|access| &access.0.indices).flat_map(|index| &index.terms).map(|term| &term.0)
    };
    let sums = variables(false).any(|variable| variables(true).all(|kept| kept != variable));
    let weight = members(inputs & !intermediates).last().or(members(inputs).last());
    weight.filter(|_| sums && inputs.count_ones() > 1).map_or(0, |at| 1 << at)
}

/// A rename's name and source, from a map or from a list of entries.
fn rename_pairs(renames: &Node) -> Result<Vec<(&str, &str)>> {
    match renames.items() {
        Ok(items) => items
            .iter()
            .map(|it| Ok((it.require("name")?.text()?, it.require("source")?.text()?)))
            .collect(),
        Err(_) => {
            renames.entries()?.iter().map(|(name, source)| Ok((&**name, source.text()?))).collect()
        }
    }
}
