//! The `sparse_optimizations` section, and the densities of a `problem`.

use super::scope::{Attributes, Scope};
use super::template;
use super::tree::{agreed, plain};
use crate::base::error::{bail, check_limit, ensure};
use crate::formats::files;
use crate::formats::yaml::{self, Node};
use crate::mapping::spec::mask::Mask;
use crate::mapping::spec::sparse::{
    Action, Choice, Encoding, Format, MAX_RANKS, Optimizations, Rank, SpatialSkip,
};
use crate::mapping::spec::{Density, Level, Problem, Workload};
use crate::{Error, Result};

const MAX_CHOICES: usize = 4096;
const PARTS: [&str; 3] = ["representation_format", "action_optimization", "compute_optimization"];

/// Reads `densities` or `commonDensity` from a problem's instance.
pub fn read_densities(
    instance: &Node,
    scope: &Scope,
    siblings: &Attributes,
    reader: &template::Reader,
    workload: &mut Workload,
) -> Result<()> {
    let each = Node::joined(instance.get_all("densities")?)?.filter(|map| !map.is_empty());
    let common = instance.get("commonDensity")?.or(instance.get("common_density")?);
    let given: Vec<(String, &Node)> = match (&each, common) {
        (Some(_), Some(common)) => {
            return Err(common.error("give `densities` or `commonDensity`, not both"));
        }
        (Some(each), None) => {
            each.entries()?.iter().map(|(name, node)| (name.clone(), node)).collect()
        }
        (None, Some(common)) => workload.tensor_names().map(|name| (name.into(), common)).collect(),
        (None, None) => Vec::new(),
    };
    for (name, node) in &given {
        node.locate(workload.tensor(name))?;
        agreed(name, given.iter().filter(|each| each.0 == *name).map(|each| each.1))?;
        node.locate(match density(node, name, scope, siblings)? {
            Density::RealData => workload.set_mask(name, mask(node, reader)?),
            density => workload.set_density(name, density),
        })?;
    }
    Ok(())
}

fn mask(node: &Node, reader: &template::Reader) -> Result<Mask> {
    let keys = ["distribution", "data_file_path", "mask", "workload_tensor_size"];
    node.only_keys("a density from real data", &keys)?;
    match (node.get("data_file_path")?, node.get("mask")?) {
        (Some(path), None) => {
            let found = reader.find_named(path)?;
            let text = path.locate(files::read_text(&found))?;
            path.locate(Mask::parse(&text).map_err(|cause| cause.at(found.display())))
        }
        (None, Some(digits)) => digits.locate(Mask::parse(digits.text()?)),
        _ => Err(node.error("`real-data` takes either a `data_file_path` or a `mask`")),
    }
}

fn density(node: &Node, tensor: &str, scope: &Scope, siblings: &Attributes) -> Result<Density> {
    let number =
        |node: &Node, key: &str| scope.read(node, &format!("the {key} of {tensor}"), siblings);
    if node.text().is_ok() {
        return number(node, "density").map(Density::FixedStructured);
    }
    let name = node.get("distribution")?.map_or(Ok("fixed_structured"), Node::text)?;
    let kind = node.locate(Density::named(name, 0.0))?;
    if kind == Density::RealData {
        return Ok(kind);
    }
    node.only_keys(
        "a density",
        &["distribution", "density", "band_width", "workload_tensor_size"],
    )?;
    let value = match kind {
        Density::Banded(_) => {
            node.get("band_width")?.map_or(Ok(0.0), |width| number(width, "band_width"))?
        }
        _ => number(node.require("density")?, "density")?,
    };
    node.locate(Density::named(name, value))
}

/// Gathers the optimizations of several sections and components.
pub struct OptimizationReader<'a> {
    problem: &'a Problem,
    scope: &'a Scope,
    choices: usize,
    /// Where a rank first spells `flattened_rankIDs` with an underscore.
    underscored_flattening: Option<String>,
    optimizations: Optimizations,
    warnings: Vec<String>,
}

impl<'a> OptimizationReader<'a> {
    pub fn new(problem: &'a Problem, scope: &'a Scope) -> Self {
        let optimizations = Optimizations::default();
        Self {
            problem,
            scope,
            choices: 0,
            underscored_flattening: None,
            optimizations,
            warnings: Vec::new(),
        }
    }

    /// The optimizations that were read, and the warnings.
    pub fn finish(mut self) -> (Optimizations, Vec<String>) {
        if let Some(place) =
            self.underscored_flattening.filter(|_| self.optimizations.skips_positions())
        {
            self.warnings.push(format!(
                "{place}: `flattened_rankIDs` is applied, but Sparseloop's release of 2022, which alone runs \
                 position-skipping, reads it only with a hyphen; remove it to repeat that release's figures"
            ));
        }
        (self.optimizations, self.warnings)
    }

    /// A list of targets, alone or under `targets`.
    pub fn read_section(&mut self, section: &Node) -> Result<()> {
        let mut lists = vec![section];
        if section.items().is_err() {
            section.only_keys("`sparse_optimizations`", &["version", "targets"])?;
            lists = section.get_all("targets")?.collect();
        }
        for list in lists {
            for target in list.items()? {
                let name = target.get("target")?.map_or_else(|| target.require("name"), Ok)?;
                self.read_target(name.text()?, target)?;
            }
        }
        Ok(())
    }

    pub fn read_target(&mut self, name: &str, target: &Node) -> Result<()> {
        target.only_keys("a sparse optimization", &[&PARTS[..], &["name", "target"]].concat())?;
        let Problem { architecture, workload, .. } = self.problem;
        let level = || target.locate(architecture.level(name));
        let all = |part: &str| target.get_all(part).map(|all| all.filter(|node| !node.is_empty()));
        if name != architecture.compute.name
            && !self.problem.containers.iter().any(|each| each == name)
        {
            level()?;
        }
        for formats in all(PARTS[0])? {
            formats.only_keys("a representation format", &["data_spaces"])?;
            for format in formats.list("data_spaces")? {
                self.read_format(level()?, format)?;
            }
        }
        for action in all(PARTS[1])?.flat_map(Node::one_or_many) {
            self.read_action(level()?, action)?;
        }
        for each in all(PARTS[2])?.flat_map(Node::one_or_many) {
            self.read_compute(name, each)?;
        }
        if workload.operands().is_none() && !self.optimizations.is_empty() {
            return Err(target.error(
                "sparse optimizations need a problem with exactly two tensors that are not read_write",
            ));
        }
        Ok(())
    }

    fn tensor(&self, name: &Node) -> Result<usize> {
        name.locate(self.problem.workload.tensor(name.text()?))
    }

    fn read_compute(&mut self, name: &str, node: &Node) -> Result<()> {
        let compute = &self.problem.architecture.compute.name;
        if name != compute {
            return Err(node.error(format!("{name} is not the compute unit; that is {compute}")));
        }
        node.only_keys("a compute optimization", &["type"])?;
        let kind = node.require("type")?;
        match plain(kind.text()?).as_str() {
            "gating" | "gate_on_zero_operand" => self.optimizations.gates_computes = true,
            "skipping" | "skip_on_not_aligned_operands" => self.optimizations.skips_computes = true,
            _ => return Err(no_such_type(kind)),
        }
        Ok(())
    }

    fn read_action(&mut self, level: usize, node: &Node) -> Result<()> {
        node.only_keys("an action optimization", &["type", "options", "target", "condition_on"])?;
        let kind = node.require("type")?;
        let name = plain(kind.text()?);
        let is_spatial =
            ["skipping_spatial", "spatial_skipping", "position_skipping"].contains(&&*name);
        if !is_spatial && name != "gating" && name != "skipping" {
            return Err(no_such_type(kind));
        }
        let mut options = node.list("options")?;
        if options.is_empty() {
            options = std::slice::from_ref(node);
        } else {
            node.only_keys("an action optimization with options", &["type", "options"])?;
            options
                .iter()
                .try_for_each(|each| each.only_keys("an option", &["target", "condition_on"]))?;
        }
        self.choices += options.len();
        node.locate(check_limit("options of gating and skipping", self.choices, MAX_CHOICES))?;
        let choice = |option: &Node| {
            let mut conditions = Vec::new();
            for name in match name == "position_skipping" {
                true => option.list("condition_on")?,
                false => option.require("condition_on")?.one_or_many(),
            } {
                let tensor = self.tensor(name)?;
                if conditions.contains(&tensor) {
                    return Err(name.error(format!("`condition_on` has {} twice", name.text()?)));
                }
                conditions.push(tensor);
            }
            Ok(Choice { target: self.tensor(option.require("target")?)?, conditions })
        };
        let choices: Vec<Choice> = options.iter().map(choice).collect::<Result<_>>()?;
        match (&choices[..], name == "position_skipping") {
            _ if !is_spatial => self.optimizations.actions.push(Action {
                level,
                skips: name == "skipping",
                choices,
            }),
            ([Choice { conditions, .. }], true) if !conditions.is_empty() => {
                return Err(node.error(
                    "position skipping follows the target's own zeros; leave `condition_on` empty",
                ));
            }
            ([Choice { target, conditions }], by_position) => {
                let skip = SpatialSkip {
                    level,
                    target: *target,
                    conditions: (!by_position).then(|| conditions.clone()),
                };
                let spatial = &mut self.optimizations.spatial;
                if spatial
                    .iter()
                    .any(|known| (known.level, known.target) == (level, *target) && *known != skip)
                {
                    return Err(node.error(
                        "the level already skips this target across its children, in another way",
                    ));
                }
                spatial.extend((!spatial.contains(&skip)).then_some(skip));
            }
            _ => return Err(node.error(format!("`{}` takes one option", kind.text()?))),
        }
        Ok(())
    }

    fn read_format(&mut self, level: usize, node: &Node) -> Result<()> {
        node.only_keys(
            "a format",
            &["name", "ranks", "rank_application_order", "compression_rate"],
        )?;
        let (name, hardware) = (node.require("name")?, &self.problem.architecture.levels[level]);
        let tensor = self.tensor(name)?;
        let refusal = |cause: &str| {
            node.error(format!("{} at {}: {cause}", name.text().unwrap_or(""), hardware.name))
        };
        if let Some(rate) = node.get("compression_rate")? {
            self.warnings.push(format!(
                "{}: as in Timeloop, `compression_rate` has no effect",
                rate.place()
            ));
        }
        let order = node.get("rank_application_order")?.map_or(Ok("outer_to_inner"), Node::text)?;
        let is_inner_to_outer = match plain(order).as_str() {
            "inner_to_outer" => true,
            "outer_to_inner" => false,
            _ => {
                return Err(refusal(&format!(
                    "there is no rank order `{order}`; the orders are outer-to-inner, inner-to-outer"
                )));
            }
        };
        let listed = node.list("ranks")?;
        node.locate(check_limit("ranks", listed.len(), MAX_RANKS))?;
        let ranks: Vec<Rank> = listed
            .iter()
            .rev()
            .map(|rank| self.read_rank(hardware, rank))
            .collect::<Result<_>>()?;
        if ranks.is_empty() {
            return Err(refusal("the format has no `ranks`"));
        }
        let pairs = ranks.windows(2).map(|pair| (pair[0].encoding, pair[1].encoding));
        if let Some((inner, outer)) =
            pairs.into_iter().find(|(a, b)| !a.compresses() && b.compresses())
        {
            let (inner, outer) = (inner.name(), outer.name());
            return Err(refusal(&format!(
                "the compressed rank {outer} cannot lie above the uncompressed rank {inner}"
            )));
        }
        if ranks.iter().all(|rank| rank.encoding == Encoding::Uncompressed) {
            return Ok(());
        }
        if hardware.allows_overbooking {
            return Err(refusal("`allow_overbooking` is not supported: the fullest tile must fit"));
        }
        let format = Format { ranks, is_inner_to_outer };
        if *self.optimizations.formats.entry((level, tensor)).or_insert_with(|| format.clone())
            != format
        {
            return Err(refusal("another format is given too"));
        }
        Ok(())
    }

    fn read_rank(&mut self, level: &Level, node: &Node) -> Result<Rank> {
        const BITS: [&str; 2] = ["metadata_word_bits", "payload_word_bits"];
        node.only_keys("a rank", &["format", "flattened_rankids", BITS[0], BITS[1]])?;
        let name = node.require("format")?.text()?;
        let encoding =
            Encoding::ALL.into_iter().find(|each| each.name().eq_ignore_ascii_case(name.trim()));
        let encoding = encoding.ok_or_else(|| {
            let known = Encoding::ALL.map(Encoding::name).join(", ");
            node.error(format!("there is no format `{name}`; the formats are {known}"))
        })?;
        let mut bits = [level.metadata_word_bits; 2];
        if encoding == Encoding::Bitmask {
            bits[0] = 1;
        }
        for (bits, key) in bits.iter_mut().zip(BITS) {
            let stated = self.scope.get::<u64>(node, key)?.filter(|stated| stated != bits);
            if stated.is_some() && encoding == Encoding::UncompressedBitmask {
                self.warnings.push(format!(
                    "{}: as in Timeloop, UB takes the level's metadata_datawidth and not `{key}`",
                    node.place()
                ));
            } else if let Some(stated) = stated {
                *bits = node.locate(widened(stated, level))?;
                if *bits != stated {
                    self.warnings.push(format!("{}: as in Timeloop, `{key}` is widened from {stated} to {bits} to divide a row of metadata", node.place()));
                }
            }
            node.locate(widened(*bits, level))?;
        }
        let mut flattened = Vec::new();
        let lists = node.list("flattened_rankIDs")?;
        if !lists.is_empty() && node.entries()?.iter().any(|(key, _)| key == "flattened_rankIDs") {
            self.underscored_flattening.get_or_insert_with(|| node.place());
        }
        let is_one_list = !lists.is_empty() && lists.iter().all(|name| name.text().is_ok());
        for names in
            if is_one_list { vec![lists] } else { lists.iter().map(Node::one_or_many).collect() }
        {
            let mut set = 0;
            for name in names {
                set |= 1 << name.locate(self.problem.workload.dimension(name.text()?))?;
            }
            flattened.push(set);
        }
        node.locate(check_limit("lists in flattened_rankIDs", flattened.len(), MAX_RANKS))?;
        Ok(Rank { encoding, bits, flattened })
    }
}

fn no_such_type(kind: &Node) -> Error {
    let name = kind.text().unwrap_or("");
    kind.error(format!("there is no optimization `{name}`; the types are gating, skipping, and for a level skipping-spatial, position-skipping"))
}

/// The first width from `bits` that divides a row of the level's metadata, or else twice `bits`.
fn widened(bits: u64, level: &Level) -> Result<u64> {
    let row = level.metadata_width;
    let divisor =
        (bits..bits.saturating_mul(2).min(row + 1)).find(|bits| row.is_multiple_of(*bits));
    let widened = divisor.unwrap_or(bits.saturating_mul(2));
    ensure!(
        widened <= row,
        "metadata words of {bits} bits do not fit the metadata_storage_width of {}, which is {row}",
        level.name
    );
    Ok(widened)
}

impl Problem {
    /// This problem with other sparse optimizations, from YAML or JSON: a list of Timeloop's
    /// targets, alone or under `sparse_optimizations`. An empty list makes it dense.
    pub fn with_sparse_optimizations(&self, text: &str) -> Result<Self> {
        let documents = yaml::parse("sparse optimizations", text)?;
        let [document] = documents.as_slice() else {
            bail!("the sparse optimizations must be one YAML document")
        };
        let wrapped =
            document.entries().map_or(Ok(None), |_| document.get("sparse_optimizations"))?;
        let scope = Scope::new();
        let mut reader = OptimizationReader::new(self, &scope);
        reader.read_section(wrapped.unwrap_or(document))?;
        let (optimizations, warnings) = reader.finish();
        let warnings = [self.warnings.clone(), warnings].concat();
        Ok(Self { optimizations, warnings, ..self.clone() })
    }
}
