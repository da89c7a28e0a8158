//! Problems and mappings as YAML that Timeloop reads too.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::network;
use crate::Result;
use crate::base::error::bail;
use crate::formats::yaml::{self, Node};
use crate::mapping::spec::architecture::Actions;
use crate::mapping::spec::loops::{Resolved, Uncovered};
use crate::mapping::spec::names::members;
use crate::mapping::spec::network::Network;
use crate::mapping::spec::row::{Kind, Reuse};
use crate::mapping::spec::{Level, Mapping, Problem};

/// Text as a scalar that neither YAML nor Jinja takes for anything else.
fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|each| each.is_ascii_alphanumeric() || each == '_');
    let is_keyword =
        ["true", "false", "null", "yes", "no", "on", "off"].contains(&text.to_lowercase().as_str());
    if is_word && !is_keyword {
        text.into()
    } else {
        Value::from(text).to_string().replace('{', "\\u007b")
    }
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", "))
        }
        Value::Object(entries) => {
            format!(
                "{{{}}}",
                entries
                    .iter()
                    .map(|(key, value)| format!("{}: {}", scalar(key), flow(value)))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        // Timeloop refuses `2.0` in some places where it takes `2`.
        other => other.to_string().trim_end_matches(".0").into(),
    }
}

/// A map in block style, with one line for each item of a list of maps.
pub fn block(map: &Value, indent: &str) -> String {
    let entry = |(key, value): (&String, &Value)| match value {
        Value::Object(inner) if !inner.is_empty() => {
            format!("{indent}{}:\n{}", scalar(key), block(value, &format!("{indent}  ")))
        }
        Value::Array(items) if items.first().is_some_and(Value::is_object) => {
            items.iter().fold(format!("{indent}{}:\n", scalar(key)), |text, item| {
                format!("{text}{indent}- {}\n", flow(item))
            })
        }
        _ => format!("{indent}{}: {}\n", scalar(key), flow(value)),
    };
    map.as_object().into_iter().flatten().map(entry).collect()
}

/// A tree as it was read, tags and unquoted expressions included.
pub fn node(tree: &Node) -> String {
    fn nested(tree: &Node, indent: &str) -> String {
        let (tag, deeper) = (
            tree.tag.as_ref().map_or(String::new(), |tag| format!(" !{tag}")),
            format!("{indent}  "),
        );
        tag + &match &tree.value {
            yaml::Value::Null => " null".into(),
            yaml::Value::Plain(text) => format!(" {text}"),
            yaml::Value::Quoted(text) => format!(" {}", Value::from(text.as_str())),
            yaml::Value::List(items) if items.is_empty() => " []".into(),
            yaml::Value::Map(entries) if entries.is_empty() => " {}".into(),
            yaml::Value::List(items) => {
                items.iter().map(|item| format!("\n{indent}-{}", nested(item, &deeper))).collect()
            }
            yaml::Value::Map(entries) => entries
                .iter()
                .map(|(key, value)| format!("\n{indent}{}:{}", scalar(key), nested(value, &deeper)))
                .collect::<String>(),
        }
    }
    nested(tree, "") + "\n"
}

/// A map without its nulls.
fn stated(mut map: Value) -> Value {
    if let Value::Object(entries) = &mut map {
        entries.retain(|_, value| !value.is_null());
    }
    map
}

fn level(level: &Level) -> Value {
    let unless_zero = |number: f64| (number != 0.0).then_some(number);
    let mut attributes = json!({
        "name": level.name,
        "technology": level.is_dram.then_some("DRAM"),
        "entries": level.entries,
        "instances": level.instances(),
        "meshX": level.mesh_x,
        "word_bits": level.word_bits,
        "block_size": level.block_size,
        "cluster_size": level.cluster_size,
        "read_bandwidth": level.read_bandwidth,
        "write_bandwidth": level.write_bandwidth,
        "shared_bandwidth": level.shared_bandwidth,
        "multiple_buffering": (level.multiple_buffering != 1.0).then_some(level.multiple_buffering),
        "min_utilization": unless_zero(level.min_utilization),
        "vector_access_energy": level.stated_energy_pj,
        "addr_gen_energy": unless_zero(level.address_energy_pj),
        "network_fill_latency": (level.network_latency > 0).then_some(level.network_latency),
        "metadata_storage_width": (level.metadata_width > 0).then_some(level.metadata_width),
        "metadata_storage_depth": (level.metadata_depth > 0).then_some(level.metadata_depth),
        "metadata_datawidth": (level.metadata_word_bits > 0).then_some(level.metadata_word_bits),
        "compression_supported": level.compresses.then_some(true),
        "decompression_supported": level.decompresses.then_some(true),
        "power_gated_at": level.power_gated_at,
        "per_dataspace_bandwidth_consumption_scale": (!level.bandwidth_scales.is_empty()).then_some(&level.bandwidth_scales),
        "reduction_supported": level.reduces,
        "network_update": level.update_network.as_ref().map(|network| &network.name),
    });
    if level.network.name.is_empty() {
        let own = network::attributes(&level.network);
        own.as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| attributes[key] = value.clone());
    } else {
        attributes["network_read"] = json!(level.network.name);
    }
    stated(attributes)
}

impl Problem {
    /// The whole problem as one YAML file in Timeloop's flat form.
    pub fn to_yaml(&self) -> Result<String> {
        let (compute, levels) = (&self.architecture.compute, &self.architecture.levels);
        let arithmetic = stated(json!({
            "name": compute.name,
            "instances": compute.instances(),
            "meshX": compute.mesh_x,
            "word_bits": compute.word_bits,
            "energy": compute.stated_energy_pj,
        "other_area": Some(compute.other_area_um2).filter(|area| *area > 0.0),
        }));
        let table = |(name, actions): (&String, &Actions)| {
            let actions: Vec<_> = actions
                .iter()
                .map(|(action, energy)| json!({"name": action, "energy": energy}))
                .collect();
            (!actions.is_empty()).then(|| json!({"name": name, "actions": actions}))
        };
        let parts = levels
            .iter()
            .map(|level| (&level.name, &level.energy_pj))
            .chain([(&compute.name, &compute.energy_pj)]);
        let (tables, constraints): (Vec<_>, _) = (
            parts.filter_map(table).chain(self.network_tables()).collect(),
            self.constraint_directives(),
        );
        let networks: Vec<_> =
            self.named_networks().map(|each| stated(network::attributes(each))).collect();
        let areas = levels
            .iter()
            .map(|level| (&level.name, level.area_um2))
            .chain([(&compute.name, compute.area_um2)]);
        let areas: Vec<_> = areas
            .filter(|(_, area)| *area > 0.0)
            .map(|(name, area)| json!({"name": name, "area": area}))
            .collect();
        let document = stated(json!({
            "arch": stated(json!({"arithmetic": arithmetic, "storage": levels.iter().map(level).collect::<Vec<_>>(), "networks": (!networks.is_empty()).then_some(networks)})),
            "ERT": (!tables.is_empty()).then(|| json!({"version": 0.4, "tables": tables})),
            "ART": (!areas.is_empty()).then(|| json!({"version": 0.4, "tables": areas})),
            "problem": self.layer(),
            "sparse_optimizations": (!self.optimizations.is_empty()).then(|| json!({"targets": self.sparse_targets()})),
            "mapspace_constraints": (!constraints.is_empty()).then(|| json!({"targets": constraints})),
            "mapper": self.metrics.as_ref().ok().filter(|metrics| !metrics.is_empty()).map(|metrics| {
                json!({"optimization_metrics": metrics.iter().map(|metric| metric.to_string().replace("latency", "delay").replace('-', "_")).collect::<Vec<_>>()})
            }),
            "mapspace": self.allows_imperfect.then(|| json!({"template": "ruby"})),
            "mapping": self.mapping.as_ref().map(|mapping| self.directives(mapping)).transpose()?,
        }));
        Ok(block(&document, ""))
    }

    /// A mapping as a YAML file that `timeloop-model` accepts.
    pub fn mapping_to_yaml(&self, mapping: &Mapping) -> Result<String> {
        Ok(block(&json!({"mapping": self.directives(mapping)?}), ""))
    }

    /// A mapping as a JSON list of Timeloop's directives.
    pub fn mapping_to_json(&self, mapping: &Mapping) -> Result<String> {
        Ok(self.directives(mapping)?.to_string())
    }

    fn named_networks(&self) -> impl Iterator<Item = &Network> {
        let levels = self.architecture.levels.iter();
        let all =
            levels.flat_map(|level| [&level.network].into_iter().chain(&level.update_network));
        let by_name: BTreeMap<_, _> = all.map(|network| (&network.name, network)).collect();
        by_name.into_values().filter(|network| !network.name.is_empty())
    }

    pub(crate) fn network_tables(&self) -> impl Iterator<Item = Value> {
        self.named_networks().filter_map(network::table)
    }

    fn layer(&self) -> Value {
        let workload = &self.workload;
        let mut coefficients = Map::new();
        let mut tensors = Vec::new();
        for tensor in &workload.tensors {
            let mut term = |term: &crate::mapping::spec::workload::Term| match term.coefficient {
                1 => json!([workload.dimensions[term.dimension]]),
                value => {
                    let name = format!("times_{value}").replace('-', "minus_");
                    coefficients.insert(name.clone(), json!({"name": name, "default": value}));
                    json!([workload.dimensions[term.dimension], name])
                }
            };
            let ranks: Vec<Vec<_>> =
                tensor.ranks.iter().map(|rank| rank.iter().map(&mut term).collect()).collect();
            tensors.push(
                json!({"name": tensor.name, "projection": ranks, "read_write": tensor.is_output}),
            );
        }
        let coefficients: Vec<_> = coefficients.into_values().collect();
        let mut instance: Map<_, _> = workload
            .dimensions
            .iter()
            .zip(&workload.sizes)
            .map(|(name, size)| (name.clone(), json!(size)))
            .collect();
        let densities = self.densities();
        instance.extend((!densities.is_empty()).then(|| ("densities".into(), densities.into())));
        json!({"shape": {"name": "layer", "dimensions": workload.dimensions, "coefficients": coefficients, "data_spaces": tensors}, "instance": instance})
    }

    fn tensor_list(&self, set: u32) -> Value {
        members(set).map(|tensor| self.workload.tensors[tensor].name.as_str()).collect()
    }

    /// Names run together as Timeloop wants, unless one is longer than a letter.
    fn permutation<'a>(&self, names: impl Iterator<Item = &'a str>) -> String {
        names.collect::<Vec<_>>().join(
            if self.workload.dimension_names().all(|name| name.len() == 1) { "" } else { " " },
        )
    }

    /// Completes a directive with its target, its type and the reuse that it forgoes.
    fn directive(&self, level: usize, kind: &str, reuse: Reuse, body: Value) -> Value {
        let mut directive = json!({"target": self.architecture.levels[level].name, "type": kind});
        for (key, value) in stated(body).as_object().into_iter().flatten() {
            directive[key] = value.clone();
        }
        for ((_, key), set) in
            Reuse::KEYS.iter().zip(reuse.sets()).filter(|((of, _), set)| *of == kind && *set != 0)
        {
            directive[key] = self.tensor_list(set);
        }
        directive
    }

    pub(crate) fn directives(&self, mapping: &Mapping) -> Result<Value> {
        let Resolved { row, reuse, uncovered } = mapping.resolve(self)?;
        if let Some(cause) = uncovered.or_else(|| Uncovered::find(self, &row)) {
            bail!("the mapping cannot be written: {}", cause.explain(&self.workload));
        }
        let (layout, names) = (self.layout(), &self.workload.dimensions);
        let lasts = layout.lasts(&row, &self.workload.sizes);
        let mut directives = Vec::new();
        for (level, &reuse) in reuse.iter().enumerate() {
            for kind in Kind::BOTH {
                if kind == Kind::Spatial
                    && self.architecture.fanout(level) == [1, 1]
                    && layout.loops(&row, level, kind).next().is_none()
                {
                    continue;
                }
                let spell = |(cell, name): (usize, &String)| match (row[cell], lasts[cell]) {
                    (factor, last) if factor == last => format!("{name}={factor}"),
                    (factor, last) => format!("{name}={factor},{last}"),
                };
                let body = json!({
                    "factors": layout.factors(level, kind).zip(names).map(spell).collect::<Vec<_>>().join(" "),
                    "permutation": self.permutation(row[layout.order(level, kind)].iter().map(|&dimension| names[dimension as usize].as_str())),
                    "split": (kind == Kind::Spatial).then_some(row[layout.split(level)]),
                });
                directives.push(self.directive(level, kind.name(), reuse, body));
            }
            let keep = row[layout.keep(level)];
            let body = json!({"keep": self.tensor_list(keep), "bypass": self.tensor_list(self.workload.all_tensors() & !keep)});
            directives.push(self.directive(level, "bypass", reuse, body));
        }
        Ok(directives.into())
    }

    fn constraint_directives(&self) -> Vec<Value> {
        let names = &self.workload.dimensions;
        let mut directives = Vec::new();
        for (level, rules) in self.constraints.levels.iter().enumerate() {
            for (kind, loops) in Kind::BOTH.into_iter().zip(&rules.loops) {
                let factors: Vec<_> = names
                    .iter()
                    .enumerate()
                    .flat_map(|(dimension, name)| loops.spell(dimension, name))
                    .collect();
                let spell = |dimensions: &[usize]| {
                    self.permutation(dimensions.iter().map(|&dimension| names[dimension].as_str()))
                };
                let permutation = if loops.outer.is_empty() {
                    spell(&loops.inner)
                } else {
                    format!("{}_{}", spell(&loops.inner), spell(&loops.outer))
                };
                let body = json!({
                    "factors": (!factors.is_empty()).then(|| factors.join(" ")),
                    "permutation": (!permutation.is_empty()).then_some(permutation),
                    "split": loops.split,
                });
                directives.push(self.directive(level, kind.name(), rules.reuse, body));
            }
            let [keep, bypass] =
                [rules.keep, rules.bypass].map(|set| (set != 0).then(|| self.tensor_list(set)));
            directives.push(self.directive(
                level,
                "bypass",
                rules.reuse,
                json!({"keep": keep, "bypass": bypass}),
            ));
        }
        let least = Some(self.constraints.least_parallelism).filter(|&least| least > 0.0);
        directives.push(self.directive(0, "utilization", Reuse::default(), json!({"min": least})));
        directives.retain(|directive| directive.as_object().is_some_and(|keys| keys.len() > 2));
        directives
    }
}
