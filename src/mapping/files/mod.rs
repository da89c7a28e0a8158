//! Timeloop's files: any number of them, merged into one problem.

mod component;
mod directives;
mod factors;
mod hardware;
mod jinja;
mod layer;
mod scope;
mod sparse;
mod tables;
mod template;
mod tree;
mod write;
mod write_sparse;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Mapping, Problem};
use crate::base::error::{bail, ensure};
use crate::formats::files;
use crate::formats::yaml::{self, Node};
use crate::{Error, Result};
use directives::Directives;
use hardware::Hardware;
pub(super) use hardware::fanout_name;
use scope::Scope;
use template::Reader;
use tree::plain;

/// Top-level keys that are read, or that hold nothing for the model.
const SECTIONS: [&str; 16] = [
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
    accelergy: bool,
}

impl Inputs {
    /// No files yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a YAML file, which may be a Jinja template.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.sources.push(Source::File(path.as_ref().into()));
        self
    }

    /// Adds YAML or JSON text; errors call it `name`.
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

    /// Reads, merges and checks everything.
    pub fn load(&self) -> Result<Problem> {
        let reader = Reader::new(&self.defines);
        self.interpret(&self.read(&reader)?, &reader)
    }

    /// A named problem for each layer's file, or the inputs' own if there are none.
    pub(super) fn load_layers(&self, layers: &[PathBuf]) -> Result<Vec<(String, Problem)>> {
        let reader = Reader::new(&self.defines);
        let mut design = self.read(&reader)?;
        if layers.is_empty() {
            return Ok(vec![("problem".into(), self.interpret(&design, &reader)?)]);
        }
        design.remove(&["problem", "mapping"]);
        let load = |path: &PathBuf| {
            let documents = Reader::new(&self.defines).read_file(path)?;
            let root = Node::joined([&design].into_iter().chain(&documents))?
                .unwrap_or_else(|| design.clone());
            ensure!(
                root.get_all("problem")?.next().is_some(),
                "{}: a layer's file must hold a `problem`",
                path.display()
            );
            let problem = self
                .interpret(&root, &reader)
                .map_err(|error| error.at(format!("layer {}", path.display())))?;
            Ok((path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), problem))
        };
        layers.iter().map(load).collect()
    }

    /// Everything as one JSON object, once templates and aliases are expanded.
    pub(crate) fn to_json(&self) -> Result<String> {
        Ok(self.read(&Reader::new(&self.defines))?.to_json()?.to_string())
    }

    /// One map with the top-level entries of every source.
    fn read(&self, reader: &Reader) -> Result<Node> {
        let mut documents = Vec::new();
        for source in &self.sources {
            documents.extend(match source {
                Source::File(path) => reader.read_file(path)?,
                Source::Text { name, text } => reader.read_text(name, text)?,
            });
        }
        if self.accelergy && !documents.is_empty() {
            let tables = self.run_accelergy(&documents)?;
            documents.iter_mut().for_each(|document| document.remove(&["ert", "art"]));
            documents.extend(tables);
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

    fn missing(&self, what: &str) -> Error {
        Error::invalid(format!("there is no {what} in the files [{}]", self.names().join(", ")))
    }

    fn run_accelergy(&self, documents: &[Node]) -> Result<Vec<Node>> {
        let folder =
            tempfile::tempdir().map_err(|cause| files::io_error(&std::env::temp_dir(), cause))?;
        let as_given = |source: &Source| match source {
            Source::File(path) if self.defines.is_empty() => {
                std::path::absolute(path).ok().map(OsString::from)
            }
            _ => None,
        };
        let mut inputs =
            self.sources.iter().map(as_given).collect::<Option<Vec<_>>>().unwrap_or_default();
        // Accelergy takes neither text nor definitions, so it gets what they expand to.
        for (index, document) in documents
            .iter()
            .enumerate()
            .filter(|_| self.sources.iter().any(|source| as_given(source).is_none()))
        {
            let path = folder.path().join(format!("input-{index}.yaml"));
            files::write(&path, write::node(document))?;
            inputs.push(path.into());
        }
        tables::run_accelergy(&inputs, folder.path())
    }

    fn interpret(&self, root: &Node, reader: &Reader) -> Result<Problem> {
        let mut warnings = check_sections(root)?;
        let mut scope = self.variables(root, reader, &mut warnings)?;
        let layer =
            Node::joined(root.get_all("problem")?)?.ok_or_else(|| self.missing("`problem`"))?;
        let workload = layer::read(&layer, &scope, &mut warnings)?;
        let instance = layer::instance(&layer)?.to_json().unwrap_or_default();
        scope.set("spec", json!({"problem": {"instance": instance, "shape": {"dimensions": workload.dimensions}}}));

        let section = Node::joined(root.get_all("arch")?.chain(root.get_all("architecture")?))?
            .ok_or_else(|| self.missing("`architecture`"))?;
        let mut hardware = Hardware::read(&section, &mut scope)?;
        warnings.append(&mut hardware.warnings);
        let (energy, area): (Vec<_>, Vec<_>) =
            (root.get_all("ert")?.collect(), root.get_all("art")?.collect());
        let architecture = hardware.build(&section, |compute, levels| {
            tables::apply(&energy, &area, &scope, compute, levels)
        })?;
        let mut problem = section.locate(Problem::new(architecture, workload))?;
        problem.containers = hardware.containers.clone();
        problem.completes_mappings =
            hardware.has_nodes || root.get("dumped_by_timeloop_front_end")?.is_some();
        warnings.extend(self.energy_warning(root, &hardware, &problem)?);

        let mut sparse = sparse::Reader::new(&problem, &scope);
        hardware.sparse.iter().try_for_each(|(name, node)| sparse.read_target(name, node))?;
        root.get_all("sparse_optimizations")?.try_for_each(|node| sparse.read_section(node))?;
        warnings.append(&mut sparse.warnings);
        problem.optimizations = sparse.optimizations;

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
        Ok(problem)
    }

    fn variables(&self, root: &Node, reader: &Reader, warnings: &mut Vec<String>) -> Result<Scope> {
        let mut scope = Scope::new();
        let mut variables = Node::joined(root.get_all("variables")?)?;
        for (name, value) in &self.defines {
            scope.set(name, yaml::plain_to_json(value));
            if let Some(Node { value: yaml::Value::Map(entries), .. }) = &mut variables {
                entries.retain(|(key, _)| key != name);
            }
            if !reader.has_used(name) && !root.mentions(name) {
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
        let variables = scope.resolve(variables.as_ref())?;
        scope.absorb(&variables);
        Ok(scope)
    }

    /// Says when energies that should be Accelergy's are not.
    fn energy_warning(
        &self,
        root: &Node,
        hardware: &Hardware,
        problem: &Problem,
    ) -> Result<Option<String>> {
        let (levels, compute) = (&problem.architecture.levels, &problem.architecture.compute);
        let untabled = levels.iter().filter(|level| {
            level.table_energies().contains(&None) && level.stated_energy_pj.is_none()
        });
        let mut untabled: Vec<&str> = untabled
            .filter(|level| level.entries != Some(0) && !hardware.fanouts.contains(&level.name))
            .map(|level| level.name.as_str())
            .collect();
        untabled.extend(
            compute
                .table_energy()
                .or(compute.stated_energy_pj)
                .is_none()
                .then_some(compute.name.as_str()),
        );
        if root.get_all("ert")?.next().is_some() {
            let warning = format!(
                "the ERT lacks an energy for {}; Timeloop's built-in figures stand in",
                untabled.join(", ")
            );
            return Ok((!untabled.is_empty()).then_some(warning));
        }
        let mut classes = root.get_all("components")?.chain(root.get_all("compound_components")?);
        let is_compound = hardware.has_compound_classes
            || classes.any(|node| node.list("classes").is_ok_and(|classes| !classes.is_empty()));
        let files: Vec<String> = self.names().iter().map(|name| shell_word(name)).collect();
        Ok(is_compound.then(|| {
            format!(
                "the design has compound components and no ERT, so its energies are Timeloop's built-in figures and not Accelergy's; \
                 make the tables with `accelergy {} -o tables` and add tables/ERT.yaml and tables/ART.yaml, or pass --accelergy",
                files.join(" ")
            )
        }))
    }
}

fn shell_word(text: &str) -> String {
    let is_safe = text.chars().all(|each| each.is_ascii_alphanumeric() || "_-+./".contains(each));
    if is_safe { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// Refuses the sections that would change the answer and are not modelled, and warns of unknown ones.
fn check_sections(root: &Node) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (key, node) in root.entries()?.iter().filter(|(_, node)| !node.is_empty()) {
        let spelling = plain(key);
        match spelling.as_str() {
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
            _ => warnings.push(format!("{}: the section `{key}` is not read", node.place())),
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
    Ok((is_given || (problem.completes_mappings && mapping.resolve(problem)?.fault.is_none()))
        .then_some(mapping))
}

impl Problem {
    /// Reads and merges YAML files. [`Inputs`] also takes text and definitions.
    pub fn load(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        paths.into_iter().fold(&mut Inputs::new(), |inputs, path| inputs.file(path)).load()
    }

    /// Reads a whole problem from one YAML or JSON text.
    pub fn parse(text: &str) -> Result<Self> {
        Inputs::new().text("text", text).load()
    }

    /// Reads a mapping for this problem from YAML or JSON: a list of directives, alone or under `mapping`.
    pub fn parse_mapping(&self, text: &str) -> Result<Mapping> {
        let documents = yaml::parse("mapping", text)?;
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
