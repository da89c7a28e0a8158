//! AccelForge's `workload` section.

mod properties;
mod sets;
mod sizes;
mod stated;

use std::collections::{BTreeMap, HashMap, HashSet};

use super::notation::Index;
use crate::Result;
use crate::base::error::{bail, check_limit};
use crate::formats::yaml::{Node, Value};
use crate::mapping::fusion::cascade::{Cascade, Einsum, Operand, Rank, Role};
use crate::mapping::spec::names::has;
use crate::mapping::spec::workload::MAX_DIMENSIONS;
use crate::mapping::timeloop::{Attributes, Scope};
use stated::{Stated, gather};

const KEYS: [&str; 7] = [
    "version",
    "einsums",
    "iteration_space_shape",
    "rank_sizes",
    "n_instances",
    "bits_per_value",
    "persistent_tensors",
];
struct WorkloadReader<'a> {
    section: &'a Node,
    scope: Scope,
    rank_sizes: Attributes,
    renames: Vec<&'a Node>,
    /// The tensors that some einsum reads, that some writes, and how many einsums use each.
    read: HashSet<String>,
    written: HashSet<String>,
    uses: HashMap<String, usize>,
    /// For each copy: what its source calls each of its ranks.
    copies: BTreeMap<String, HashMap<String, String>>,
    cascade: Cascade,
}

/// Reads a section, with the `renames` of its `root`.
pub fn read(section: &Node, root: &Node, scope: Scope) -> Result<Cascade> {
    section.only_keys("`workload`", &KEYS)?;
    let nothing = Node { value: Value::Null, ..section.clone() };
    let mut einsums = Vec::new();
    gather(section.require("einsums")?, &nothing, &scope, &mut einsums)?;
    let mut renames = Vec::new();
    for section in root.get_all("renames")? {
        renames.extend(section.list("einsums")?);
    }
    let accesses = || einsums.iter().flat_map(|einsum| &einsum.accesses).map(|access| &access.0);
    let named = |is_output| {
        accesses().filter(|it| it.is_output == is_output).map(|it| it.tensor.clone()).collect()
    };
    let mut uses = HashMap::new();
    accesses().for_each(|access| *uses.entry(access.tensor.clone()).or_default() += 1);
    let mut reader = WorkloadReader {
        rank_sizes: scope.resolve(section.get("rank_sizes")?)?,
        read: named(false),
        written: named(true),
        copies: BTreeMap::new(),
        cascade: Cascade::default(),
        section,
        scope,
        renames,
        uses,
    };
    let mut names = HashSet::new();
    for einsum in &einsums {
        if !names.insert(&einsum.name) {
            return Err(einsum.node.error(format!("there are two einsums named {}", einsum.name)));
        }
        einsum.node.locate(reader.add(einsum))?;
    }
    for copy in reader.copies.keys().filter(|copy| !reader.read.contains(*copy)) {
        let source = reader.cascade.tensor(copy);
        reader.cascade.tensors[source].persists = true;
    }
    if reader.cascade.einsums.is_empty() {
        return Err(section.error("the workload has no einsum that computes"));
    }
    Ok(reader.cascade)
}

impl WorkloadReader<'_> {
    fn add(&mut self, stated: &Stated) -> Result<()> {
        if self.scope.get(stated.keys, "is_copy_operation")? == Some(true) {
            return self.add_copy(stated);
        }
        let mut variables: Vec<String> = Vec::new();
        for term in
            stated.accesses.iter().flat_map(|it| &it.0.indices).flat_map(|index| &index.terms)
        {
            if !variables.contains(&term.0) {
                variables.push(term.0.clone());
                check_limit("rank variables", variables.len(), MAX_DIMENSIONS)?;
            }
        }
        let sizes =
            variables.iter().map(|variable| self.size(stated, variable)).collect::<Result<_>>()?;
        let (weights, persistent, bits) = self.properties(stated)?;
        let mut operands = Vec::new();
        for (at, (written, _)) in stated.accesses.iter().enumerate() {
            let index = self.cascade.tensor(&written.tensor);
            let tensor = &mut self.cascade.tensors[index];
            if let Some((known, own)) =
                tensor.bits.zip(bits[at]).filter(|(known, own)| known != own)
            {
                bail!("{} has {own} bits here, and {known} in an earlier einsum", written.tensor);
            }
            (tensor.bits, tensor.persists) =
                (tensor.bits.or(bits[at]), tensor.persists || has(persistent, at));
            let rank = |index: &Index| {
                let position =
                    |name: &String| variables.iter().position(|it| it == name).unwrap_or_default();
                let name = self.source_rank(&written.tensor, &index.rank);
                Ok(Rank {
                    name: if index.is_shifted {
                        format!("{name} in {}", stated.name)
                    } else {
                        name
                    },
                    size: self.rank_size(stated, &index.rank)?.unwrap_or(u64::MAX),
                    terms: index.terms.iter().map(|term| (position(&term.0), term.1)).collect(),
                })
            };
            let role = match (written.is_output, has(weights, at)) {
                (true, _) => Role::Output,
                (false, true) => Role::Weight,
                (false, false) => Role::Input,
            };
            operands.push(Operand {
                tensor: index,
                role,
                ranks: written.indices.iter().map(rank).collect::<Result<_>>()?,
            });
        }
        let instances = |keys: &Node| {
            Ok::<u64, crate::Error>(self.scope.get(keys, "n_instances")?.unwrap_or(1))
        };
        let repeats = instances(self.section)?.saturating_mul(instances(stated.keys)?);
        self.cascade.add(Einsum { name: stated.name.clone(), variables, sizes, operands, repeats })
    }

    /// Einsums that read a copy read its source, and may share one tile of it.
    fn add_copy(&mut self, stated: &Stated) -> Result<()> {
        let side = |is_output| {
            stated.accesses.iter().map(|it| &it.0).filter(move |it| it.is_output == is_output)
        };
        let ([source], [copy]) =
            (&side(false).collect::<Vec<_>>()[..], &side(true).collect::<Vec<_>>()[..])
        else {
            bail!("the copy {} must have one input and one output", stated.name)
        };
        let tensor = self.cascade.tensor(&source.tensor);
        self.cascade.alias(&copy.tensor, tensor)?;
        let same = |index: &Index| {
            let same = source
                .indices
                .iter()
                .find(|it| (&it.terms, it.is_shifted) == (&index.terms, false))?;
            Some((index.rank.clone(), self.source_rank(&source.tensor, &same.rank)))
        };
        let ranks = copy.indices.iter().filter_map(same).collect();
        self.copies.insert(copy.tensor.clone(), ranks);
        self.cascade.count("copy", 1, "another name for its input, at no cost");
        Ok(())
    }

    fn source_rank(&self, tensor: &str, rank: &str) -> String {
        match self.copies.get(tensor) {
            Some(ranks) => {
                ranks.get(rank).cloned().unwrap_or_else(|| format!("{rank} of {tensor}"))
            }
            None => rank.into(),
        }
    }
}
