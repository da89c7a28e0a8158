//! Timeloop's files: any number of them, merged into one problem.

mod attributes;
mod component;
mod directives;
mod factors;
mod hardware;
mod jinja;
mod layer;
mod loop_nest;
mod network;
mod scope;
mod sparse;
mod template;
mod tree;
pub mod write;
mod write_sparse;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::base::error::bail;
use crate::formats::files;
use crate::formats::spelling::near_miss;
use crate::formats::yaml::{self, Node};
use crate::mapping::spec::{Mapping, Problem};
use crate::{Error, Result};
pub use attributes::{DEPTH, WIDTH};
pub use component::Role;
use directives::Directives;
pub use hardware::{Hardware, Part, fanout_name, name_and_count};
pub use scope::{Attributes, Scope, letters, literal};
pub use template::{COMPONENT_TABLES, Reader};
pub use tree::{agreed, plain};

/// Top-level keys that are read, or that hold nothing for the model.
const SECTIONS: [&str; 17] = [
    "arch",
    "architecture",
    "problem",
    "mapping",
    "mapspace",
    "mapper",
    "model",
    "variables",
    "globals",
    "ert",
    "art",
    "components",
    "compound_components",
    COMPONENT_TABLES,
    "sparse_optimizations",
    "version",
    "dumped_by_timeloop_front_end",
];

#[derive(Clone, Debug)]
enum Source {
    File(PathBuf),
    Text { name: String, text: String },
}

/// The files, and the pieces of text, that together describe a problem.
///
/// ```no_run
/// let problem = plansmith::mapping::Inputs::new().file("arch.yaml").file("layer.yaml").load()?;
/// # Ok::<(), plansmith::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    sources: Vec<Source>,
    defines: Vec<(String, String)>,
    pub(crate) accelergy: bool,
    folder: Option<PathBuf>,
}

/// What the files say, before energies and areas are put in.
pub struct Design {
    pub problem: Problem,
    pub hardware: Hardware,
    pub variables: Attributes,
    /// With the variables, and the layer as `spec`.
    pub scope: Scope,
}

impl Inputs {
    /// No files yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a YAML file, which may be a Jinja template, or a model: an ONNX file or a `config.json`.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.sources.push(Source::File(path.as_ref().into()));
        self
    }

    /// Lets the templates among the texts include files, starting from this folder.
    pub fn folder(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.folder = Some(path.as_ref().into());
        self
    }

    /// Adds YAML or JSON text; errors call it `name`. It reads no file unless there is a [`Self::folder`].
    pub fn text(&mut self, name: &str, text: &str) -> &mut Self {
        self.sources.push(Source::Text { name: name.into(), text: text.into() });
        self
    }

    /// Sets a name for templates and expressions, overriding `variables`.
    pub fn define(&mut self, name: &str, value: &str) -> &mut Self {
        self.defines.push((name.into(), value.into()));
        self
    }

    /// Whether to run the `accelergy` on the PATH for the energy and area tables.
    pub fn accelergy(&mut self, run: bool) -> &mut Self {
        self.accelergy = run;
        self
    }

    pub(crate) fn defines(&self) -> &[(String, String)] {
        &self.defines
    }

    pub(crate) fn reader(&self) -> Reader {
        Reader::new(&self.defines, self.folder.clone())
    }

    /// Everything as one JSON object, once templates and aliases are expanded.
    pub(crate) fn to_json(&self) -> Result<String> {
        Ok(self.read(&self.reader())?.to_json()?.to_string())
    }

    /// One map with the top-level entries of every source.
    pub(crate) fn read(&self, reader: &Reader) -> Result<Node> {
        let mut documents = Vec::new();
        for source in &self.sources {
            documents.extend(match source {
                Source::File(path) if is_model(path) => vec![model_workload(path)?],
                Source::File(path) => reader.read_file(path)?,
                Source::Text { name, text } => reader.read_text(name, text)?,
            });
        }
        Node::joined(&documents)?.ok_or_else(|| self.missing("`architecture` and no `problem`"))
    }

    fn names(&self) -> Vec<String> {
        let name = |source: &Source| match source {
            Source::File(path) => path.display().to_string(),
            Source::Text { name, .. } => name.clone(),
        };
        self.sources.iter().map(name).collect()
    }

    pub(crate) fn missing(&self, what: &str) -> Error {
        Error::invalid(format!("there is no {what} in the files [{}]", self.names().join(", ")))
    }

    pub(crate) fn interpret(&self, root: &Node, reader: &Reader) -> Result<Design> {
        let mut warnings = check_sections(root)?;
        let (mut scope, variables) = self.variables(root, reader, &mut warnings)?;
        let layer =
            Node::joined(root.get_all("problem")?)?.ok_or_else(|| self.missing("`problem`"))?;
        let workload = layer::read(&layer, root, &scope, reader)?;
        let mut instance = layer::instance(&layer)?.to_json().unwrap_or(json!({}));
        for (name, size) in workload.dimension_names().zip(&workload.sizes) {
            instance[name] = json!(size);
        }
        scope.set("spec", &json!({"problem": {"instance": instance, "shape": {"dimensions": workload.dimensions}}}));

        let outermost = scope.clone();
        let section = Node::joined(root.get_all("arch")?.chain(root.get_all("architecture")?))?
            .ok_or_else(|| self.missing("`architecture`"))?;
        let mut hardware = Hardware::read(&section, root, &mut scope)?;
        warnings.append(&mut hardware.warnings);
        let architecture = hardware.build(&section)?;
        let mut problem = section.locate(Problem::new(architecture, workload))?;
        problem.containers = hardware.containers.clone();
        problem.completes_mappings =
            hardware.has_nodes || root.get("dumped_by_timeloop_front_end")?.is_some();

        let mut sparse = sparse::OptimizationReader::new(&problem, &scope);
        hardware.sparse.iter().try_for_each(|(name, node)| sparse.read_target(name, node))?;
        root.get_all("sparse_optimizations")?.try_for_each(|node| sparse.read_section(node))?;
        let (optimizations, sparse_warnings) = sparse.finish();
        warnings.extend(sparse_warnings);
        problem.optimizations = optimizations;

        let mut constraints = Directives::new(&problem, &scope, false);
        constraints.read_hardware(&hardware)?;
        let sections = root
            .entries()?
            .iter()
            .filter(|(key, _)| plain(key).contains("constraints") || plain(key) == "mapspace");
        section
            .get_all("constraints")?
            .chain(sections.map(|(_, node)| node))
            .try_for_each(|node| constraints.read_section(node))?;
        constraints.settle();
        warnings.append(&mut constraints.warnings);
        problem.constraints = constraints.rules;
        problem.mapping = read_mapping(root, &problem, &scope)?;
        read_mapper(root, &scope, &mut problem)?;
        problem.warnings = warnings;
        Ok(Design { problem, hardware, variables, scope: outermost })
    }

    fn variables(
        &self,
        root: &Node,
        reader: &Reader,
        warnings: &mut Vec<String>,
    ) -> Result<(Scope, Attributes)> {
        let mut scope = Scope::new();
        let mut variables = Node::joined(root.get_all("variables")?.flat_map(Node::one_or_many))?;
        for (name, value) in &self.defines {
            scope.set(name, &scope::literal(value));
            if let Some(Node { value: yaml::Value::Map(entries), .. }) = &mut variables {
                entries.retain(|(key, _)| key != name);
            }
            if !reader.has_used(name) && !root.mentions(name) {
                let mut known: Vec<String> = reader.used_names();
                let stated = variables.iter().flat_map(|map| map.entries().unwrap_or_default());
                known.extend(stated.map(|(key, _)| key.clone()));
                known.retain(|key| self.defines.iter().all(|(defined, _)| defined != key));
                if let Some(meant) = near_miss(name, known.iter().map(String::as_str)) {
                    bail!("no file uses the definition of `{name}`; write `{meant}`");
                }
                warnings.push(format!("no file uses the definition of `{name}`"));
            }
        }
        let mut seen = std::collections::HashMap::new();
        for (name, node) in variables
            .iter()
            .flat_map(|map| map.entries().unwrap_or_default())
            .filter(|(name, _)| name != "version")
        {
            tree::agreed(name, seen.insert(name, node).into_iter().chain([node]))?;
        }
        let mut variables = scope.resolve(variables.as_ref())?;
        scope.absorb(&variables);
        let node = |value| Node { value, tag: None, file: "the definitions".into(), line: 1 };
        let define = |(name, value): &(String, String)| {
            (name.clone(), node(yaml::Value::Plain(value.clone())))
        };
        // A later definition replaces an earlier one.
        let defines: BTreeMap<_, _> = self.defines.iter().map(define).collect();
        variables
            .inherit(&scope.resolve(Some(&node(yaml::Value::Map(defines.into_iter().collect()))))?);
        Ok((scope, variables))
    }
}

/// Whether a path is an ONNX file, a language model's config, or the folder of one.
pub fn is_model(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    let names_a_family =
        || files::read_text(path).is_ok_and(|text| text.contains("\"model_type\""));
    name.ends_with(".onnx")
        || name.ends_with(".json") && path.is_file() && names_a_family()
        || path.is_dir() && is_model(&path.join("config.json"))
}

/// What a model among the files stands for.
fn model_workload(path: &Path) -> Result<Node> {
    Ok(yaml::parse(
        "the model",
        &json!({"workload": {"model": path.to_string_lossy()}}).to_string(),
    )?
    .remove(0))
}

/// Refuses the sections that would change the answer and are not modelled, and warns of unknown ones.
fn check_sections(root: &Node) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (key, node) in root.entries()?.iter().filter(|(_, node)| !node.is_empty()) {
        let spelling = plain(key);
        match spelling.as_str() {
            "workload" => {
                return Err(node.error("a model or a `workload` is for `map fuse` or `map network`, with no other layers"));
            }
            "layout" => {
                return Err(
                    node.error("`layout` is not supported: bank conflicts are not modelled")
                );
            }
            "model" if Scope::new().get(node, "auto_bypass_on_failure")? == Some(true) => {
                return Err(node.error(
                    "`auto_bypass_on_failure` is not supported; state the bypass in the mapping",
                ));
            }
            "globals" => {
                if let Some(files) =
                    node.get("expression_custom_functions")?.filter(|files| !files.is_empty())
                {
                    return Err(files.error("`expression_custom_functions` is not supported: no Python is run; give the numbers as `variables`"));
                }
                let changes_model = |name: &str| {
                    name.starts_with("TIMELOOP_")
                        && !["HIDE", "OUTPUT", "PRINT", "TRACING"]
                            .iter()
                            .any(|word| name.contains(word))
                };
                let variables =
                    node.get("environment_variables")?.map_or(Ok(&[][..]), Node::entries)?;
                if let Some((name, value)) = variables.iter().find(|(name, _)| changes_model(name))
                {
                    return Err(
                        value.error(format!("the environment variable {name} is not supported"))
                    );
                }
            }
            _ if SECTIONS.contains(&spelling.as_str())
                || spelling.contains("constraints")
                || spelling.contains("ignore") => {}
            "instance" | "densities" | "nodes" | "subtree" | "storage" | "arithmetic"
            | "targets" | "tables" | "classes" => {
                return Err(node.error(format!(
                    "`{key}` is no section; indent it under the one that it belongs to"
                )));
            }
            _ => {
                let is_listed = |list: &Node| {
                    list.one_or_many()
                        .iter()
                        .any(|item| item.get("target").is_ok_and(|target| target.is_some()))
                };
                let has_directives =
                    is_listed(node) || node.get("targets").is_ok_and(|list| list.is_some());
                let meant = near_miss(key, SECTIONS.into_iter().chain(["constraints"]));
                if let Some(meant) = meant.or(has_directives.then_some("mapping` or `constraints"))
                {
                    return Err(node.error(format!(
                        "there is no section `{key}`; write `{meant}`, or put `ignore` in its name"
                    )));
                }
                warnings.push(format!("{}: the section `{key}` is not read", node.place()))
            }
        }
    }
    Ok(warnings)
}

/// Of the `mapper` and `mapspace` sections, what shapes the answer; the rest tunes Timeloop's own search.
fn read_mapper(root: &Node, scope: &Scope, problem: &mut Problem) -> Result<()> {
    for section in root.get_all("mapspace")?.filter(|section| section.items().is_err()) {
        problem.allows_imperfect |= section
            .get("template")?
            .is_some_and(|name| name.text().is_ok_and(|name| plain(name) == "ruby"));
    }
    let Some(mapper) = Node::joined(root.get_all("mapper")?)? else { return Ok(()) };
    let listed =
        mapper.get_all("optimization_metrics")?.chain(mapper.get_all("optimization_metric")?);
    problem.metrics = listed
        .flat_map(Node::one_or_many)
        .map(|metric| metric.locate(metric.text()?.parse()))
        .collect();
    if scope.get::<i64>(&mapper, "max_temporal_loops_in_a_mapping").is_ok_and(|most| most > Some(0))
    {
        problem.constraints.unsearchable =
            Some(mapper.error("`max_temporal_loops_in_a_mapping` is not supported"));
    }
    Ok(())
}

fn read_mapping(root: &Node, problem: &Problem, scope: &Scope) -> Result<Option<Mapping>> {
    let mut directives = Directives::new(problem, scope, true);
    let mut is_given = false;
    for section in root.get_all("mapping")?.filter(|section| !section.is_empty()) {
        directives.read_section(section)?;
        is_given = true;
    }
    // A v0.4 design whose constraints fix every factor has its mapping already.
    let mapping = directives.into_mapping();
    Ok((is_given || (problem.completes_mappings && mapping.resolve(problem)?.uncovered.is_none()))
        .then_some(mapping))
}

impl Problem {
    /// Reads a mapping for this problem from the text of a `map.txt`, or from YAML or JSON: a list
    /// of directives, alone or under `mapping`.
    pub fn parse_mapping(&self, text: &str) -> Result<Mapping> {
        let documents = match loop_nest::read("mapping", text)? {
            Some(document) => vec![document],
            None => yaml::parse("mapping", text)?,
        };
        let [document] = documents.as_slice() else { bail!("a mapping is one YAML document") };
        let scope = Scope::new();
        let mut directives = Directives::new(self, &scope, true);
        directives.read_section(if document.items().is_ok() {
            document
        } else {
            document.require("mapping")?
        })?;
        Ok(directives.into_mapping())
    }
}
