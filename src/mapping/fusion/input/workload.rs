//! AccelForge's `workload` section.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::notation::{self, Index, Written, is_name};
use super::sets::Sets;
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::formats::yaml::{Node, Value};
use crate::mapping::fusion::cascade::{Cascade, Einsum, MAX_OPERANDS, Operand, Rank, Role};
use crate::mapping::spec::names::{has, members};
use crate::mapping::timeloop::{Attributes, Scope, agreed};

const KEYS: [&str; 7] = [
    "version",
    "einsums",
    "iteration_space_shape",
    "rank_sizes",
    "n_instances",
    "bits_per_value",
    "persistent_tensors",
];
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
struct Stated<'a> {
    name: String,
    node: &'a Node,
    /// Its keys; an einsum that is only text has none.
    keys: &'a Node,
    /// Each tensor, and the entry with its further keys.
    accesses: Vec<(Written, &'a Node)>,
}

struct Reader<'a> {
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
    let mut reader = Reader {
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

/// Lists may nest, as they do where files are included.
fn gather<'a>(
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
        node.locate(crate::base::error::check_limit("tensors", distinct.len(), MAX_OPERANDS))?;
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

impl Reader<'_> {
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
                crate::base::error::check_limit("rank variables", variables.len(), 16)?;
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

    fn rank_size(&self, stated: &Stated, rank: &str) -> Result<Option<u64>> {
        for keys in [stated.keys, self.section] {
            if let Some(size) =
                keys.get("rank_sizes")?.map(|sizes| sizes.get_exact(rank)).transpose()?.flatten()
            {
                return self.scope.read(size, rank, &self.rank_sizes).map(Some);
            }
        }
        Ok(None)
    }

    /// How many values a variable takes: the least that its bounds and the ranks that it indexes alone allow.
    fn size(&self, stated: &Stated, variable: &str) -> Result<u64> {
        let mut limits = Vec::new();
        for index in stated.accesses.iter().flat_map(|access| &access.0.indices) {
            if let [(own, step)] = &index.terms[..]
                && own == variable
                && !index.is_shifted
            {
                limits
                    .extend(self.rank_size(stated, &index.rank)?.map(|size| size.div_ceil(*step)));
            }
        }
        let mut bounds: Vec<&Node> = Vec::new();
        if let Some(shape) = self.section.get("iteration_space_shape")? {
            let own =
                shape.entries()?.iter().filter(|entry| entry.0 == variable).map(|entry| &entry.1);
            bounds.extend(agreed(variable, own)?);
        }
        if let Some(shape) = stated.keys.get("iteration_space_shape")? {
            bounds.extend(shape.entries().map_or(shape.one_or_many().iter().collect(), |all| {
                Vec::from_iter(all.iter().map(|it| &it.1))
            }));
        }
        for node in bounds {
            for chain in node.text()?.split(" and ") {
                limits.extend(node.locate(self.limit(node, chain, variable))?);
            }
        }
        let Some(size) = limits.into_iter().min() else {
            bail!(
                "nothing bounds {variable} in {}; give it in `iteration_space_shape` or `rank_sizes`",
                stated.name
            )
        };
        Ok(size)
    }

    /// The size that a chain such as `0 <= m < 128` gives a variable, if it is about that one.
    fn limit(&self, node: &Node, chain: &str, variable: &str) -> Result<Option<u64>> {
        let mut parts: Vec<(bool, &str)> = Vec::new();
        for part in chain.split(['<', '>']) {
            parts.push((part.starts_with('='), part.trim_start_matches('=').trim()));
        }
        if chain.contains('>') {
            // Each `=` moves to the part on the other side of its sign.
            (1..parts.len()).for_each(|at| parts[at - 1].0 = parts[at].0);
            parts.reverse();
        }
        let is_variable =
            |part: &(bool, &str)| is_name(part.1) && part.1.starts_with(char::is_lowercase);
        let at = parts
            .iter()
            .position(is_variable)
            .filter(|&at| at < 2 && (at + 1..at + 3).contains(&parts.len()));
        let is_one_way = !(chain.contains('<') && chain.contains('>')) && parts.len() > 1;
        let Some(at) =
            at.filter(|&at| is_one_way && (at == 0 || (parts[0].1, parts[1].0) == ("0", true)))
        else {
            bail!("`{}` must bound one variable from 0, as `0 <= m < 128` does", chain.trim())
        };
        let upper = parts.get(at + 1).filter(|_| parts[at].1 == variable);
        let read = |&(is_included, text): &(bool, &str)| {
            Ok(self.scope.read_part::<u64>(node, variable, text, &self.rank_sizes)?
                + u64::from(is_included))
        };
        upper.map(read).transpose()
    }

    /// The sets of an einsum's weights and of its persistent tensors, and each tensor's bits.
    fn properties(&self, stated: &Stated) -> Result<(u32, u32, Vec<Option<u64>>)> {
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
