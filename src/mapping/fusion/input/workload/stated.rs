//! The list of einsums, each as text or as tensor accesses.

use crate::Result;
use crate::base::error::check_limit;
use crate::formats::yaml::Node;
use crate::mapping::fusion::cascade::MAX_OPERANDS;
use crate::mapping::fusion::input::notation::{self, Index, Written};
use crate::mapping::timeloop::Scope;

const EINSUM_KEYS: [&str; 8] = [
    "name",
    "einsum",
    "tensor_accesses",
    "iteration_space_shape",
    "rank_sizes",
    "is_copy_operation",
    "renames",
    "n_instances",
];
const ACCESS_KEYS: [&str; 6] =
    ["name", "projection", "output", "persistent", "backing_storage_size_scale", "bits_per_value"];

/// An einsum as its entry states it.
pub struct Stated<'a> {
    pub name: String,
    pub node: &'a Node,
    /// Its keys; an einsum that is only text has none.
    pub keys: &'a Node,
    /// Each tensor, and the entry with its further keys.
    pub accesses: Vec<(Written, &'a Node)>,
}

/// Lists may nest, as they do where files are included.
pub fn gather<'a>(
    node: &'a Node,
    nothing: &'a Node,
    scope: &Scope,
    all: &mut Vec<Stated<'a>>,
) -> Result<()> {
    if let Ok(items) = node.items() {
        return items.iter().try_for_each(|item| gather(item, nothing, scope, all));
    }
    let keys = if node.text().is_ok() { nothing } else { node };
    if keys.entries().is_ok_and(|all| all.iter().any(|entry| entry.0.contains('['))) {
        return Err(node.error("an einsum with `: ` in it must stand in quotes"));
    }
    keys.only_keys("an einsum", &EINSUM_KEYS)?;
    let text = if node.text().is_ok() { Some(node) } else { node.get("einsum")? };
    let parsed = text.map(|text| text.locate(notation::parse(text.text()?))).transpose()?;
    let mut accesses: Vec<_> =
        parsed.into_iter().flatten().map(|written| (written, nothing)).collect();
    for entry in keys.list("tensor_accesses")? {
        entry.only_keys("a tensor access", &ACCESS_KEYS)?;
        let tensor = entry.require("name")?.text()?;
        if scope.get::<f64>(entry, "backing_storage_size_scale")?.is_some_and(|scale| scale != 1.0)
        {
            return Err(entry.error("`backing_storage_size_scale` is not supported"));
        }
        if text.is_none() {
            let is_output = scope.get(entry, "output")?.unwrap_or(false);
            accesses.push((
                Written { tensor: tensor.into(), indices: projection(entry)?, is_output },
                entry,
            ));
            continue;
        }
        let is_extra = entry.get("projection")?.or(entry.get("output")?).is_none();
        match accesses.iter_mut().find(|access| access.0.tensor == tensor && is_extra) {
            Some(access) => access.1 = entry,
            None => {
                return Err(entry.error(format!(
                    "{tensor} must be in the einsum's text, and be indexed only there"
                )));
            }
        }
    }
    let name = match accesses.last().filter(|_| text.is_some()) {
        Some(output) => output.0.tensor.clone(),
        None => node.require("name")?.text()?.into(),
    };
    // A square reads its operand once.
    let mut distinct: Vec<(Written, &Node)> = Vec::new();
    for access in accesses {
        if distinct.iter().all(|known| known.0 != access.0) {
            distinct.push(access);
        }
        node.locate(check_limit("tensors", distinct.len(), MAX_OPERANDS))?;
    }
    all.push(Stated { name, node, keys, accesses: distinct });
    Ok(())
}

fn projection(access: &Node) -> Result<Vec<Index>> {
    let projection = access.require("projection")?;
    match projection.items() {
        Ok(items) => {
            items.iter().map(|item| item.locate(Index::of_variable(item.text()?))).collect()
        }
        Err(_) => projection
            .entries()?
            .iter()
            .map(|(rank, it)| it.locate(Index::parse(rank, it.text()?)))
            .collect(),
    }
}
