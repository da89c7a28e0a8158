//! Reading ONNX: shapes are inferred node by node, and what follows from constants is folded.

mod call;
mod layers;
mod layout;
mod pointwise;
mod proto;
mod tensor;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;

use prost::Message;
use prost::bytes::Bytes;

use call::{Call, Output};
use tensor::{Size, Tensor};

use super::{Dimensions, Element, Model, Node, Origin, Sharing, Value};
use crate::base::error::{bail, ensure};
use crate::formats::{files, outputs, spelling};
use crate::{Error, Result};

impl Model {
    /// Reads an ONNX file. Its weights are not loaded, and files of external data are not opened.
    pub fn load(path: impl AsRef<Path>, dimensions: &Dimensions) -> Result<Self> {
        let path = path.as_ref();
        outputs::check_input(path)?;
        let file = File::open(path).map_err(|cause| files::io_error(path, cause))?;
        // SAFETY: the map is only read, and only during this call.
        #[allow(unsafe_code)]
        let bytes = match unsafe { memmap2::Mmap::map(&file) } {
            Ok(map) => Bytes::from_owner(map),
            Err(_) => files::read_limited(path, &file)?.into(),
        };
        Self::decode(bytes, dimensions).map_err(|error| error.at(path.display()))
    }

    /// Reads the bytes of an ONNX file.
    pub fn parse(bytes: &[u8], dimensions: &Dimensions) -> Result<Self> {
        Self::decode(Bytes::copy_from_slice(bytes), dimensions)
    }

    fn decode(bytes: Bytes, dimensions: &Dimensions) -> Result<Self> {
        ensure!(
            !bytes.starts_with(b"version https://git-lfs"),
            "this is a Git LFS pointer, not the model"
        );
        let stored = proto::Model::decode(bytes).map_err(|cause| {
            Error::invalid(format!("this is no ONNX model, or it is cut short: {cause}"))
        })?;
        let Some(graph) = &stored.graph else { bail!("this is no ONNX model: it has no graph") };
        let opset = stored.opsets.iter().find(|opset| is_standard(&opset.domain));
        let mut import = Import {
            dimensions,
            opset: opset.map_or(i64::MAX, |opset| opset.version),
            known: HashMap::new(),
            tensors: Vec::new(),
            declared: HashMap::new(),
            node_names: HashSet::new(),
            model: Self::default(),
        };
        import.add_inputs(graph)?;
        import.add_graph(graph)?;
        for output in &graph.outputs {
            let value = import.find(&output.name).map_err(|error| error.at("the outputs"))?;
            let value = import.value(value);
            import.model.outputs.push(value);
        }
        Ok(import.model)
    }
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

struct Entry<'a> {
    name: &'a str,
    tensor: Tensor,
    origin: Origin,
    /// Its index in the model, once something there uses it.
    value: Option<usize>,
}

struct Import<'a> {
    dimensions: &'a Dimensions,
    opset: i64,
    /// Indices into `tensors`.
    known: HashMap<&'a str, usize>,
    tensors: Vec<Entry<'a>>,
    /// The shapes that the file states, which serve only where none can be inferred.
    declared: HashMap<&'a str, &'a proto::Declaration>,
    node_names: HashSet<String>,
    model: Model,
}

impl<'a> Import<'a> {
    fn add_inputs(&mut self, graph: &'a proto::Graph) -> Result<()> {
        let weights: HashSet<&str> =
            graph.initializers.iter().map(|weight| &*weight.name).collect();
        let inputs: Vec<_> =
            graph.inputs.iter().filter(|input| !weights.contains(&*input.name)).collect();
        let mut symbols = Vec::new();
        for declaration in inputs.iter().copied().chain(&graph.outputs).chain(&graph.declarations) {
            for (axis, dimension) in
                dimensions_of(declaration).unwrap_or_default().iter().enumerate()
            {
                if dimension.size.is_none_or(|size| size < 0) {
                    symbols
                        .extend([dimension.symbol.clone(), format!("{}:{axis}", declaration.name)]);
                }
            }
        }
        if let Some(name) = self.dimensions.keys().find(|name| !symbols.contains(name)) {
            let meant = spelling::near_miss(name, symbols.iter().map(String::as_str));
            let open = self.unbound(&inputs).join(", ");
            let hint = match meant {
                Some(meant) => format!("; is it {meant}?"),
                None if open.is_empty() => String::new(),
                None => format!("; it has {open}"),
            };
            bail!("the model has no symbolic dimension {name}{hint}");
        }
        let unbound = self.unbound(&inputs);
        ensure!(
            unbound.is_empty(),
            "the inputs' dimensions {} have no size; give each one, as with --dim {}=1",
            unbound.join(", "),
            unbound[0]
        );
        for input in inputs {
            let at_input = |error: Error| error.at(format!("input {:?}", input.name));
            let Some(tensor) = self.stated(input).map_err(at_input)? else {
                return Err(at_input(Error::invalid("it is no tensor with a shape")));
            };
            let entry = self.define(&input.name, tensor, Origin::Input)?;
            self.value(entry);
        }
        Ok(())
    }

    fn size(
        &self,
        of: &proto::Declaration,
        axis: usize,
        dimension: &proto::Dimension,
    ) -> Option<Size> {
        let by_place = || self.dimensions.get(&format!("{}:{axis}", of.name));
        let bound =
            || by_place().or(self.dimensions.get(&dimension.symbol)).map(|&size| size.into());
        dimension.size.filter(|&size| size >= 0).map(Size::from).or_else(bound)
    }

    fn unbound(&self, inputs: &[&proto::Declaration]) -> Vec<String> {
        let (mut names, mut seen) = (Vec::new(), HashSet::new());
        for input in inputs {
            for (axis, dimension) in dimensions_of(input).unwrap_or_default().iter().enumerate() {
                let name = match &*dimension.symbol {
                    "" | "?" => format!("{}:{axis}", input.name),
                    symbol => symbol.into(),
                };
                if self.size(input, axis, dimension).is_none() && seen.insert(name.clone()) {
                    names.push(name);
                }
            }
        }
        names
    }

    /// The tensor that a declaration describes, if it gives every dimension.
    fn stated(&self, declaration: &proto::Declaration) -> Result<Option<Tensor>> {
        let sizes = dimensions_of(declaration).and_then(|dimensions| {
            let each = dimensions.iter().enumerate();
            each.map(|(axis, dimension)| self.size(declaration, axis, dimension))
                .collect::<Option<Vec<_>>>()
        });
        let kind = declaration.kind.as_ref().and_then(|kind| kind.tensor.as_ref());
        let tensor = |(kind, sizes): (&proto::TensorKind, _)| {
            Tensor::new(Element::from_onnx(kind.element.into())?, sizes)
        };
        kind.zip(sizes).map(tensor).transpose()
    }

    fn add_graph(&mut self, graph: &'a proto::Graph) -> Result<()> {
        let declarations = graph.declarations.iter().chain(&graph.outputs);
        self.declared.extend(declarations.map(|declaration| (&*declaration.name, declaration)));
        for weight in &graph.initializers {
            let tensor = Tensor::read(weight)
                .map_err(|error| error.at(format!("weight {:?}", weight.name)))?;
            self.define(&weight.name, tensor, Origin::Constant)?;
        }
        for node in &graph.nodes {
            let added =
                if node.operator == "If" { self.add_branch(node) } else { self.add_node(node) };
            added
                .map_err(|error| error.at(format!("node {:?} ({})", label(node), node.operator)))?;
        }
        Ok(())
    }

    /// An `If` on shapes alone, as exporters write for `squeeze`, is replaced by the branch taken.
    fn add_branch(&mut self, node: &'a proto::Node) -> Result<()> {
        let condition = &self.tensors[self.find(node.inputs.first().map_or("", |name| name))?];
        let taken = match condition.tensor.values.as_deref() {
            Some([0.0]) => "else_branch",
            Some([_]) => "then_branch",
            _ => bail!("its branch depends on the contents of {:?}", condition.name),
        };
        let branch = node.attributes.iter().find(|attribute| attribute.name == taken);
        let Some(branch) = branch.and_then(|branch| branch.graph.as_deref()) else {
            bail!("it has no {taken}")
        };
        let first = self.tensors.len();
        self.add_graph(branch)?;
        let results = branch
            .outputs
            .iter()
            .map(|inner| self.find(&inner.name))
            .collect::<Result<Vec<_>>>()?;
        // A branch's names are its own, and another branch may use them again.
        for (index, entry) in self.tensors.iter_mut().enumerate().skip(first) {
            self.known.remove(entry.name);
            let outer = results
                .iter()
                .position(|&result| result == index)
                .and_then(|at| node.outputs.get(at));
            entry.name = outer.map_or(entry.name, |outer| outer);
            if let Some(value) = entry.value {
                self.model.values[value].name = outer.cloned().unwrap_or_else(|| {
                    format!("{}/{}", label(node), self.model.values[value].name)
                });
            }
        }
        for (outer, entry) in node.outputs.iter().zip(results) {
            self.known.insert(outer, entry);
        }
        Ok(())
    }

    fn add_node(&mut self, node: &'a proto::Node) -> Result<()> {
        let has_body = node.attributes.iter().any(|attribute| attribute.graph.is_some());
        ensure!(!has_body, "the memory of a loop's body cannot be planned; unroll it");
        let find = |name: &String| (!name.is_empty()).then(|| self.find(name)).transpose();
        let inputs = node.inputs.iter().map(find).collect::<Result<Vec<_>>>()?;
        let (results, is_known) = self.infer(node, &inputs)?;

        let is_random = ["Random", "Bernoulli", "Multinomial"]
            .iter()
            .any(|name| node.operator.starts_with(name));
        let are_constant =
            inputs.iter().flatten().all(|&input| self.tensors[input].origin == Origin::Constant);
        let is_folded =
            is_known && !is_random && (are_constant || matches!(&*node.operator, "Shape" | "Size"));
        let origin = if is_folded { Origin::Constant } else { Origin::Computed };
        let inputs: Vec<_> = inputs
            .into_iter()
            .map(|input| Some(self.value(input.filter(|_| !is_folded)?)))
            .collect();
        let (mut outputs, mut may_share) = (Vec::new(), Vec::new());
        for (name, result) in node.outputs.iter().zip(results).filter(|(name, _)| !name.is_empty())
        {
            let entry = self.define(name, result.tensor, origin)?;
            if !is_folded {
                let output = self.value(entry);
                let share = |(kind, position, offset): (_, usize, _)| {
                    Some(Sharing::new(kind, output, inputs[position]?, offset))
                };
                may_share.extend(result.may_share.into_iter().filter_map(share));
                outputs.push(output);
            }
        }
        if !is_folded {
            let mut name = label(node).to_owned();
            while name.is_empty() || !self.node_names.insert(name.clone()) {
                name += &format!("#{}", self.model.nodes.len());
            }
            let whole = |attribute: &proto::Attribute| {
                let numbers: Vec<i64> =
                    attribute.int.iter().chain(&attribute.ints).copied().collect();
                (!numbers.is_empty()).then(|| (attribute.name.clone(), numbers))
            };
            let text = |attribute: &proto::Attribute| {
                let text = String::from_utf8_lossy(&attribute.text);
                (!text.is_empty()).then(|| (attribute.name.clone(), text.into()))
            };
            self.model.nodes.push(Node {
                name,
                operator: node.operator.clone(),
                inputs: inputs.into_iter().flatten().collect(),
                outputs,
                attributes: node.attributes.iter().filter_map(whole).collect(),
                texts: node.attributes.iter().filter_map(text).collect(),
                may_share,
            });
        }
        Ok(())
    }

    /// The node's results, and whether there is a rule for its operator.
    fn infer(&self, node: &proto::Node, inputs: &[Option<usize>]) -> Result<(Vec<Output>, bool)> {
        let inputs = inputs.iter().map(|input| Some(&self.tensors[(*input)?].tensor)).collect();
        let call = Call { node, inputs, opset: self.opset, lacks_values: false.into() };
        let operator = match is_standard(&node.domain) {
            true => node.operator.clone(),
            false => format!("{}.{}", node.domain, node.operator),
        };
        let rules = [pointwise::infer, layout::infer, layers::infer];
        let cause = match rules.iter().find_map(|rule| rule(&call, &operator).transpose()) {
            Some(Ok(results)) => {
                ensure!(
                    results.len() >= node.outputs.len(),
                    "it has more outputs than its operator gives"
                );
                return Ok((results, true));
            }
            Some(Err(cause)) if call.lacks_values.get() => cause.to_string(),
            Some(Err(cause)) => return Err(cause),
            None => format!("no rule gives the shapes of {operator}"),
        };
        let stated = |name: &String| {
            let tensor = match self.declared.get(&**name) {
                _ if name.is_empty() => Some(Tensor::new(Element::BOOL, [])?),
                Some(declaration) => self.stated(declaration)?,
                None => None,
            };
            let Some(tensor) = tensor else {
                bail!("{cause}, and the model states no full shape for {name:?}")
            };
            Ok(tensor.into())
        };
        Ok((node.outputs.iter().map(stated).collect::<Result<_>>()?, call.lacks_values.get()))
    }

    fn find(&self, name: &str) -> Result<usize> {
        let Some(&entry) = self.known.get(name) else { bail!("nothing before it gives {name:?}") };
        Ok(entry)
    }

    fn define(&mut self, name: &'a str, tensor: Tensor, origin: Origin) -> Result<usize> {
        ensure!(self.known.insert(name, self.tensors.len()).is_none(), "{name:?} is defined twice");
        self.tensors.push(Entry { name, tensor, origin, value: None });
        Ok(self.tensors.len() - 1)
    }

    /// An entry's index among the model's values, to which it is added on first use.
    fn value(&mut self, entry: usize) -> usize {
        let Entry { name, tensor, origin, value } = &mut self.tensors[entry];
        *value.get_or_insert_with(|| {
            let shape = tensor.shape.iter().map(|&size| size as u64).collect();
            self.model.values.push(Value {
                name: (*name).into(),
                element: tensor.element,
                shape,
                origin: *origin,
            });
            self.model.values.len() - 1
        })
    }
}

fn dimensions_of(declaration: &proto::Declaration) -> Option<&[proto::Dimension]> {
    Some(&declaration.kind.as_ref()?.tensor.as_ref()?.shape.as_ref()?.dimensions)
}

/// A node without a name goes by its first output's.
fn label(node: &proto::Node) -> &str {
    node.outputs.first().filter(|_| node.name.is_empty()).unwrap_or(&node.name)
}
