//! Directives, the common language of mappings and constraints.

use super::factors::{Factor, read_factors, read_permutation};
use super::hardware::{Hardware, fanout_name};
use super::scope::{Attributes, Scope};
use super::tree::plain;
use crate::Result;
use crate::formats::yaml::Node;
use crate::mapping::spec::constraints::{Constraints, LoopRules};
use crate::mapping::spec::divisors::divisors;
use crate::mapping::spec::loops::NamedLoop;
use crate::mapping::spec::names::{has, members};
use crate::mapping::spec::row::{Kind, Reuse};
use crate::mapping::spec::{Axis, Mapping, Problem};

const LOOP_KEYS: [&str; 19] = [
    "target",
    "name",
    "type",
    "factors",
    "permutation",
    "split",
    "no_reuse",
    "no_temporal_reuse",
    "no_multicast_no_reduction",
    "no_link_transfer",
    "rmw_first_update",
    "factors_only",
    "no_iteration_over_dataspaces",
    "must_iterate_over_dataspaces",
    "maximize_dims",
    "maximize_dims_capacity",
    "default_max_factor",
    "default_min_factor",
    "remainders",
];
/// Timeloop has never read `stream`.
const BYPASS_KEYS: [&str; 9] = [
    "target",
    "name",
    "type",
    "keep",
    "bypass",
    "keep_only",
    "bypass_only",
    "no_coalesce",
    "stream",
];

/// A `maximize_dims`, which waits until every fixed factor is known.
struct Maximize {
    level: usize,
    kind: Kind,
    groups: Vec<Vec<usize>>,
    capacity: u64,
}

/// Gathers directives into rules.
pub struct Directives<'a> {
    problem: &'a Problem,
    scope: &'a Scope,
    is_mapping: bool,
    pub rules: Constraints,
    /// A row that holds each stated last tile, and 0 elsewhere.
    lasts: Vec<u32>,
    maximize: Vec<Maximize>,
    pub warnings: Vec<String>,
}

impl<'a> Directives<'a> {
    pub fn new(problem: &'a Problem, scope: &'a Scope, is_mapping: bool) -> Self {
        let (rules, lasts) =
            (Constraints::none(problem.layout().levels), vec![0; problem.layout().row_len()]);
        Self {
            problem,
            scope,
            is_mapping,
            rules,
            lasts,
            maximize: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Reads a list of directives, or a map that holds one under `targets` or `constraints`.
    pub fn read_section(&mut self, section: &Node) -> Result<()> {
        if section.items().is_err() {
            // `constraints: NAME` chooses among several sets `constraints_NAME`.
            if let Some(name) = section.get("constraints")?.filter(|name| name.text().is_ok()) {
                return self
                    .read_section(section.require(&format!("constraints_{}", name.text()?))?);
            }
            section.only_keys(
                "a list of directives",
                &["version", "targets", "constraints", "template"],
            )?;
            return section
                .get_all("targets")?
                .chain(section.get_all("constraints")?)
                .try_for_each(|list| self.read_section(list));
        }
        for entry in section.items()? {
            let target = entry
                .get("target")?
                .or(entry.get("name")?)
                .ok_or_else(|| entry.error("`target` is missing"))?;
            for directive in
                entry.get("constraints")?.map_or(std::slice::from_ref(entry), Node::one_or_many)
            {
                let body = directive.get("attributes")?.unwrap_or(directive);
                self.read(
                    target.text()?,
                    directive.require("type")?.text()?,
                    body,
                    &Attributes::default(),
                )?;
            }
        }
        Ok(())
    }

    /// Reads what v0.4 nodes say, and what their structure implies.
    pub fn read_hardware(&mut self, hardware: &Hardware) -> Result<()> {
        let (architecture, all) = (&self.problem.architecture, self.problem.workload.all_tensors());
        for inline in &hardware.inline {
            for (kind, body) in inline
                .constraints
                .entries()?
                .iter()
                .filter(|(_, body)| body.value != crate::formats::yaml::Value::Null)
            {
                self.read(&inline.name, kind, body, &inline.attributes)?;
            }
        }
        for name in hardware.fanouts.iter().filter(|_| hardware.has_nodes) {
            let rules = &mut self.rules.levels[architecture.level(name)?];
            (rules.keep, rules.bypass) = (0, all);
            rules.loops[Kind::Temporal as usize].bounds.fill((1, 1));
        }
        for (names, node) in &hardware.branches {
            let levels =
                names.iter().map(|name| architecture.level(name)).collect::<Result<Vec<_>>>()?;
            let kept = levels.iter().fold(0, |kept, &level| kept | self.rules.levels[level].keep);
            if kept == 0 && !levels.is_empty() {
                return Err(node.error("a branch of !Parallel must say which data spaces it keeps"));
            }
            levels.iter().for_each(|&level| self.rules.levels[level].bypass |= all & !kept);
        }
        Ok(())
    }

    /// The level that a directive is for, or `None` for a container with no `spatial:`.
    fn target(&self, name: &str, is_spatial: bool, node: &Node) -> Result<Option<usize>> {
        let architecture = &self.problem.architecture;
        let (own, fanout) = (architecture.level(name), architecture.level(&fanout_name(name)).ok());
        let numbered = name.parse().ok().filter(|&index: &usize| index < architecture.levels.len());
        let found =
            if is_spatial { fanout.or(own.clone().ok()) } else { own.clone().ok().or(fanout) };
        match found.or(numbered) {
            None if name == architecture.compute.name
                || self.problem.containers.iter().any(|each| each == name) =>
            {
                Ok(None)
            }
            None => node.locate(own).map(Some),
            found => Ok(found),
        }
    }

    fn read(
        &mut self,
        target: &str,
        kind: &str,
        body: &Node,
        attributes: &Attributes,
    ) -> Result<()> {
        let kind = plain(kind);
        match (kind.as_str(), self.target(target, kind == "spatial", body)?) {
            ("temporal", Some(level)) => self.read_loops(level, Kind::Temporal, body, attributes),
            ("spatial", Some(level)) => self.read_loops(level, Kind::Spatial, body, attributes),
            ("datatype" | "dataspace" | "bypass" | "bypassing", Some(level)) => self.read_bypass(level, body),
            ("temporal" | "spatial" | "datatype" | "dataspace" | "bypass" | "bypassing", None) => {
                let factors = self.factors(body, "factors", attributes)?;
                if factors.iter().any(|factor| factor.least > 1) || !body.list("keep")?.is_empty() {
                    return Err(body.error(format!("{target} has no storage and no fan-out, so it can have no loop and keep nothing")));
                }
                Ok(())
            }
            ("utilization" | "parallelism", _) => {
                let least = self.scope.read::<f64>(body.require("min")?, "min", attributes)?;
                self.rules.least_parallelism = self.rules.least_parallelism.max(least);
                Ok(())
            }
            ("max_overbooked_proportion", _) if self.scope.get::<f64>(body, "proportion")?.unwrap_or(0.0) == 0.0 => Ok(()),
            _ => Err(body.error(format!("directives of type `{kind}` are not supported; the types are temporal, spatial, dataspace (or bypass), utilization"))),
        }
    }

    fn factors(&self, body: &Node, key: &str, attributes: &Attributes) -> Result<Vec<Factor>> {
        body.get(key)?.map_or(Ok(Vec::new()), |node| {
            read_factors(node, &self.problem.workload, self.scope, attributes)
        })
    }

    /// The set of tensors under a key, if it is there.
    fn tensors(&self, body: &Node, key: &str) -> Result<Option<u32>> {
        let workload = &self.problem.workload;
        let one = |item: &Node| match item.text()? {
            "*" => Ok(workload.all_tensors()),
            name => item.locate(workload.tensor(name)).map(|tensor| 1 << tensor),
        };
        body.get(key)?
            .map(|list| list.one_or_many().iter().try_fold(0, |set, item| Ok(set | one(item)?)))
            .transpose()
    }

    fn read_bypass(&mut self, level: usize, body: &Node) -> Result<()> {
        body.only_keys("a dataspace directive", &BYPASS_KEYS)?;
        let all = self.problem.workload.all_tensors();
        let side = |own: &str, other: &str| -> Result<u32> {
            let only = self.tensors(body, &format!("{own}_only"))?.unwrap_or(0);
            Ok(self.tensors(body, own)?.unwrap_or(0)
                | only
                | self.tensors(body, &format!("{other}_only"))?.map_or(0, |set| all & !set))
        };
        let (keep, bypass, no_coalescing) =
            (side("keep", "bypass")?, side("bypass", "keep")?, self.tensors(body, "no_coalesce")?);
        let rules = &mut self.rules.levels[level];
        rules.keep |= keep;
        rules.bypass |= bypass;
        rules.reuse.no_coalescing |= no_coalescing.unwrap_or(0);
        match members(rules.keep & rules.bypass).next() {
            Some(tensor) => Err(body.error(format!(
                "{} is told both to keep and to bypass {}",
                self.problem.architecture.levels[level].name,
                self.problem.workload.tensors[tensor].name
            ))),
            None => Ok(()),
        }
    }

    fn read_loops(
        &mut self,
        level: usize,
        kind: Kind,
        body: &Node,
        attributes: &Attributes,
    ) -> Result<()> {
        body.only_keys("a loop directive", &LOOP_KEYS)?;
        let problem = self.problem;
        let (workload, place) = (&problem.workload, &problem.architecture.levels[level].name);
        for factor in self.bounds(body, attributes)? {
            let (dimension, name) = (factor.dimension, &workload.dimensions[factor.dimension]);
            if self.is_mapping && factor.least != factor.most {
                return Err(body.error(format!(
                    "a mapping gives {name} one factor; bounds belong under `constraints`"
                )));
            }
            if !self.is_mapping
                && factor.least == factor.most
                && factor.least > workload.sizes[dimension]
            {
                self.warnings.push(format!("{}: {name}={} is above the size of {name}, so as in Timeloop the factor is free", body.place(), factor.least));
                continue;
            }
            let rules = &mut self.rules.levels[level].loops[kind as usize];
            let (earlier, (least, most)) =
                (rules.spell(dimension, name).join(" "), rules.bounds[dimension]);
            rules.bounds[dimension] = (least.max(factor.least), most.min(factor.most));
            if rules.bounds[dimension].0 > rules.bounds[dimension].1 {
                return Err(body.error(format!(
                    "no {} factor of {name} at {place} meets both this directive and `{earlier}`",
                    kind.name()
                )));
            }
            self.lasts[problem.layout().factor(level, kind, dimension)] =
                factor.last.unwrap_or(0) as u32;
        }

        let [inner, outer] = body
            .get("permutation")?
            .map_or(Ok(Default::default()), |node| read_permutation(node, workload))?;
        let count = |key: &str| {
            body.get(key)?.map(|node| self.scope.read::<u64>(node, key, attributes)).transpose()
        };
        let split = count("split")?
            .map(|split| split.min(workload.sizes.len() as u64) as usize)
            .filter(|_| kind == Kind::Spatial);
        let (capacity, remainders) = (count("maximize_dims_capacity")?, count("remainders")?);
        let rules = &mut self.rules.levels[level].loops[kind as usize];
        let is_set = |inner: &[usize], outer: &[usize]| inner.len() + outer.len() > 0;
        if is_set(&inner, &outer) {
            if is_set(&rules.inner, &rules.outer)
                && (&rules.inner, &rules.outer) != (&inner, &outer)
            {
                return Err(
                    body.error(format!("{place} already has another {} permutation", kind.name()))
                );
            }
            (rules.inner, rules.outer) = (inner, outer);
        }
        if split.zip(rules.split).is_some_and(|(new, old)| new != old) {
            return Err(body.error(format!("{place} already has another split")));
        }
        rules.split = split.or(rules.split);
        if remainders > Some(1) {
            self.rules.unsearchable = Some(body.error(
                "`remainders` is not supported; search with imperfect spatial factors instead",
            ));
        }
        self.read_maximize(level, kind, body, capacity)?;

        let sets = [
            "no_reuse",
            "no_temporal_reuse",
            "no_multicast_no_reduction",
            "no_link_transfer",
            "rmw_first_update",
        ]
        .map(|key| self.tensors(body, key));
        let [no_reuse, no_temporal, no_multicast, no_forwarding, reads_first_update] =
            sets.map(|set| set.map(Option::unwrap_or_default));
        let (in_time, in_space) =
            if kind == Kind::Temporal { (no_reuse?, 0) } else { (0, no_reuse?) };
        let forgone = Reuse::from_sets([
            in_time | no_temporal?,
            in_space | no_multicast?,
            no_forwarding?,
            reads_first_update?,
            0,
        ]);
        self.rules.levels[level].reuse = self.rules.levels[level].reuse.union(forgone);
        Ok(())
    }

    /// `factors`, and the keys that are short for more of them.
    fn bounds(&self, body: &Node, attributes: &Attributes) -> Result<Vec<Factor>> {
        let workload = &self.problem.workload;
        let mut factors = self.factors(body, "factors", attributes)?;
        factors.extend(self.factors(body, "factors_only", attributes)?);
        let unnamed = factors.iter().fold((1 << workload.sizes.len()) - 1, |set: u32, factor| {
            set & !(1 << factor.dimension)
        });
        let indexing = |tensors: u32| {
            let terms =
                members(tensors).flat_map(|tensor| workload.tensors[tensor].ranks.iter().flatten());
            terms.fold(0_u32, |set, term| set | 1 << term.dimension)
        };
        let mut ones = self.tensors(body, "no_iteration_over_dataspaces")?.map_or(0, indexing);
        ones |= self
            .tensors(body, "must_iterate_over_dataspaces")?
            .filter(|&set| set != 0)
            .map_or(0, |set| !indexing(set));
        ones |= body.get("factors_only")?.map_or(0, |_| unnamed);
        let (least, most) = (
            self.scope.get::<u64>(body, "default_min_factor")?,
            self.scope.get::<u64>(body, "default_max_factor")?,
        );
        for dimension in 0..workload.sizes.len() {
            if has(ones, dimension) {
                factors.push(Factor { dimension, least: 1, most: 1, last: None });
            } else if has(unnamed, dimension) && least.or(most).is_some() {
                factors.push(Factor {
                    dimension,
                    least: least.unwrap_or(1).max(1),
                    most: most.unwrap_or(u64::MAX),
                    last: None,
                });
            }
        }
        Ok(factors)
    }

    fn read_maximize(
        &mut self,
        level: usize,
        kind: Kind,
        body: &Node,
        capacity: Option<u64>,
    ) -> Result<()> {
        let listed = body.list("maximize_dims")?;
        let Some(first) = listed.first() else { return Ok(()) };
        let lists = if first.items().is_ok() {
            listed
        } else {
            std::slice::from_ref(body.require("maximize_dims")?)
        };
        let groups = lists
            .iter()
            .map(|list| read_permutation(list, &self.problem.workload).map(|parts| parts.concat()));
        let fanout = (kind == Kind::Spatial)
            .then(|| self.problem.architecture.fanout(level).iter().product());
        let capacity = capacity.or(fanout).ok_or_else(|| {
            body.error("a temporal `maximize_dims` needs `maximize_dims_capacity`")
        })?;
        self.maximize.push(Maximize {
            level,
            kind,
            groups: groups.collect::<Result<_>>()?,
            capacity,
        });
        Ok(())
    }

    /// Fixes the factors that `maximize_dims` asks for: spatial before temporal, inner before outer.
    pub fn settle(&mut self) {
        self.maximize.sort_by_key(|each| (each.kind == Kind::Temporal, each.level));
        for Maximize { level, kind, groups, capacity } in std::mem::take(&mut self.maximize) {
            for group in groups {
                let here = self.rules.loops(level, kind);
                let room = here.bounds.iter().fold(capacity, |room, bounds| room / bounds.0);
                // The factors that reach each product, preferring large ones early in the list.
                let mut reached = std::collections::BTreeMap::from([(1, Vec::new())]);
                let open: Vec<usize> = group
                    .into_iter()
                    .filter(|&dimension| here.fixed(dimension).is_none())
                    .collect();
                for &dimension in &open {
                    let fixed = self
                        .rules
                        .levels
                        .iter()
                        .flat_map(|rules| &rules.loops)
                        .filter_map(|rules| rules.fixed(dimension));
                    let choices =
                        divisors(fixed.fold(self.problem.workload.sizes[dimension], u64::div_ceil));
                    for (product, factors) in std::mem::take(&mut reached) {
                        for &factor in choices.iter().filter(|&&factor| {
                            factor <= here.bounds[dimension].1 && factor <= (room / product).max(1)
                        }) {
                            let best: &mut Vec<u64> = reached.entry(product * factor).or_default();
                            *best = [&factors[..], &[factor]].concat().max(std::mem::take(best));
                        }
                    }
                }
                for (dimension, factor) in
                    open.into_iter().zip(reached.into_values().next_back().unwrap_or_default())
                {
                    self.rules.levels[level].loops[kind as usize].bounds[dimension] =
                        (factor, factor);
                }
            }
        }
    }

    /// The mapping that the directives spell out, completed from the constraints of a v0.4 design.
    pub fn into_mapping(mut self) -> Mapping {
        self.settle();
        let defaults = self.problem.completes_mappings.then_some(&self.problem.constraints);
        let (workload, layout) = (&self.problem.workload, self.problem.layout());
        let silent = Constraints::none(layout.levels);
        let mut mapping = Mapping::new();
        for (level, name) in self.problem.architecture.level_names().enumerate() {
            let (given, default) =
                (&self.rules.levels[level], &defaults.unwrap_or(&silent).levels[level]);
            for kind in Kind::BOTH {
                let sources = [&given.loops[kind as usize], &default.loops[kind as usize]];
                let ordered: &LoopRules = sources
                    [usize::from(sources[0].inner.is_empty() && sources[0].outer.is_empty())];
                let mut order: Vec<usize> = (0..layout.dimensions).collect();
                order.sort_by_key(|&dimension| ordered.rank(dimension));
                let split = sources[0].split.or(sources[1].split).unwrap_or(layout.dimensions);
                for (position, dimension) in order.into_iter().enumerate() {
                    let factor =
                        sources.iter().find_map(|rules| rules.fixed(dimension)).unwrap_or(1) as u32;
                    let last = Some(self.lasts[layout.factor(level, kind, dimension)])
                        .filter(|&last| last > 0)
                        .or(Some(factor));
                    let axis = if kind == Kind::Temporal {
                        Axis::Time
                    } else {
                        [Axis::X, Axis::Y][usize::from(position >= split)]
                    };
                    mapping.loops.push(NamedLoop {
                        level: name.into(),
                        dimension: workload.dimensions[dimension].clone(),
                        factor,
                        last,
                        axis,
                    });
                }
            }
            mapping.add_sets(
                workload,
                name,
                given.bypass | (default.bypass & !given.keep),
                given.reuse,
            );
        }
        mapping
    }
}
