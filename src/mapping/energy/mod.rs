//! The energy and area of each component, which complete a problem that was read from files.

mod tables;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::base::error::ensure;
use crate::formats::files;
use crate::formats::yaml::Node;
use crate::mapping::spec::{Architecture, Problem};
use crate::mapping::timeloop::{Design, Hardware, Inputs, Reader, Role, Source, write};

impl Inputs {
    /// Reads, merges and checks everything.
    pub fn load(&self) -> Result<Problem> {
        let reader = self.reader();
        self.complete(&self.read(&reader)?, &reader)
    }

    /// A named problem for each layer's file, or the inputs' own if there are none.
    pub(super) fn load_layers(&self, layers: &[PathBuf]) -> Result<Vec<(String, Problem)>> {
        let reader = self.reader();
        let mut design = self.read(&reader)?;
        if layers.is_empty() {
            return Ok(vec![("problem".into(), self.complete(&design, &reader)?)]);
        }
        design.remove(&["problem", "mapping"]);
        let load = |path: &PathBuf| {
            // Each layer has limits of its own.
            let own = self.reader();
            let documents = own.read_file(path)?;
            own.share_names_with(&reader);
            let root = Node::joined([&design].into_iter().chain(&documents))?
                .unwrap_or_else(|| design.clone());
            ensure!(
                root.get_all("problem")?.next().is_some(),
                "{}: a layer's file must hold a `problem`",
                path.display()
            );
            let problem = self
                .complete(&root, &reader)
                .map_err(|error| error.at(format!("layer {}", path.display())))?;
            Ok((path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), problem))
        };
        layers.iter().map(load).collect()
    }

    /// Everything as one JSON object, once templates and aliases are expanded.
    pub(crate) fn to_json(&self) -> Result<String> {
        Ok(self.read(&self.reader())?.to_json()?.to_string())
    }

    /// One map with the top-level entries of every source.
    fn read(&self, reader: &Reader) -> Result<Node> {
        let mut documents = self.documents(reader)?;
        if self.accelergy && !documents.is_empty() {
            let tables = self.run_accelergy(&documents)?;
            documents.iter_mut().for_each(|document| document.remove(&["ert", "art"]));
            documents.extend(tables);
        }
        Node::joined(&documents)?.ok_or_else(|| self.missing("`architecture` and no `problem`"))
    }

    fn complete(&self, root: &Node, reader: &Reader) -> Result<Problem> {
        let Design { mut problem, hardware, scope } = self.interpret(root, reader)?;
        let (energy, area): (Vec<_>, Vec<_>) =
            (root.get_all("ert")?.collect(), root.get_all("art")?.collect());
        if let Some(part) = hardware.parts.iter().find(|part| part.role == Role::Other) {
            return Err(part.node.error(format!(
                "{} is of class `{}`, which is neither storage nor compute",
                part.name, part.class
            )));
        }
        let Architecture { mut compute, mut levels } = problem.architecture;
        tables::apply(&energy, &area, &scope, &mut compute, &mut levels)?;
        problem.architecture = Architecture::of(compute, levels)?;
        let warning = self.energy_warning(root, &hardware, &problem)?;
        problem.warnings.extend(warning);
        Ok(problem)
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
        let is_compound = hardware.parts.iter().any(|part| part.class.contains("smartbuffer"))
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

impl Problem {
    /// Reads and merges YAML files. [`Inputs`] also takes text and definitions.
    pub fn load(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        paths.into_iter().fold(&mut Inputs::new(), |inputs, path| inputs.file(path)).load()
    }

    /// Reads a whole problem from one YAML or JSON text, which can include no file.
    pub fn parse(text: &str) -> Result<Self> {
        Inputs::new().text("text", text).load()
    }
}
