//! The energy and area of each component, which complete a problem that was read from files.

mod accelergy;
mod assign;
mod component_tables;
mod compound;
mod estimate;
mod figures;
mod primitives;
mod sram;
mod tables;

pub use estimate::{Estimate, Estimator};

use std::path::{Path, PathBuf};

use crate::Result;
use crate::base::error::ensure;
use crate::formats::yaml::Node;
use crate::mapping::spec::Problem;
use crate::mapping::timeloop::{Inputs, Reader};
use accelergy::Accelergy;
use tables::Tables;

/// A layer on a design, and what can cost that design's components at other sizes.
#[derive(Clone)]
pub struct Layer {
    pub name: String,
    pub problem: Problem,
    pub estimator: Estimator,
}

impl Inputs {
    /// Reads, merges and checks everything.
    pub fn load(&self) -> Result<Problem> {
        let reader = self.reader();
        Ok(self.complete(&self.read(&reader)?, &reader, &mut Accelergy::default())?.problem)
    }

    /// The layer in each file, or the inputs' own if there are none.
    pub(crate) fn load_layers(&self, layers: &[PathBuf]) -> Result<Vec<Layer>> {
        let (reader, mut accelergy) = (self.reader(), Accelergy::default());
        let mut design = self.read(&reader)?;
        if layers.is_empty() {
            return Ok(vec![self.complete(&design, &reader, &mut accelergy)?]);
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
            let layer = self
                .complete(&root, &reader, &mut accelergy)
                .map_err(|error| error.at(format!("layer {}", path.display())))?;
            Ok(Layer {
                name: path.file_stem().unwrap_or_default().to_string_lossy().into(),
                ..layer
            })
        };
        layers.iter().map(load).collect()
    }

    /// The layer that each of some trees holds.
    pub(crate) fn complete_each(
        &self,
        roots: impl IntoIterator<Item = Result<Node>>,
        reader: &Reader,
    ) -> Result<Vec<Layer>> {
        let mut accelergy = Accelergy::default();
        roots.into_iter().map(|root| self.complete(&root?, reader, &mut accelergy)).collect()
    }

    fn complete(&self, root: &Node, reader: &Reader, accelergy: &mut Accelergy) -> Result<Layer> {
        let design = self.interpret(root, reader)?;
        let estimator = Estimator::new(root, &design, reader)?;
        let source = if self.accelergy { accelergy.tables(&estimator)? } else { root };
        let problem =
            assign::assign(design.problem, &Tables::read(source, &design.scope)?, &estimator)?;
        Ok(Layer { name: "problem".into(), problem, estimator })
    }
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
