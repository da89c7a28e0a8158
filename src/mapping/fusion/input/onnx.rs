//! A model's operators as a cascade.

use std::collections::HashMap;

use super::view::View;
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::graph::{Model, Node, Origin};
use crate::mapping::fusion::cascade::{Cascade, Einsum, MAX_OPERANDS, Operand, Rank, Role};

/// Each output value comes from the input values at the same place.
const POINTWISE: &str = "Abs Acos Acosh Add And Asin Asinh Atan Atanh BatchNormalization BiasGelu BitShift \
    BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike Ceil Celu Clip Cos Cosh DequantizeLinear Div Dropout \
    Elu Equal Erf Exp Expand FastGelu Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN \
    LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mod Mul Neg Not Or Pow PRelu QuantizeLinear QuickGelu \
    Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh \
    ThresholdedRelu Trilu Where Xor";
/// These scale each value by statistics of its row, which can be gathered as the values pass.
const NORMALIZING: &str = "CumSum GroupNormalization InstanceNormalization LayerNormalization LogSoftmax \
    LpNormalization LRN MeanVarianceNormalization RMSNormalization SimplifiedLayerNormalization Softmax";
const RESHAPING: &str = "Flatten Reshape Squeeze Unsqueeze";
/// These only choose where values go.
const REARRANGING: &str = "Concat DepthToSpace Gather GatherElements GatherND OneHot Pad Resize ScatterElements \
    ScatterND SpaceToDepth Tile Upsample";

const FREE: &str = "applied as the value is written or read, at no cost";
const ELEMENTWISE: &str = "one operation for each value";
const REDUCTION: &str = "one operation for each value that it reads";
const VIEW: &str = "another way to index its input, at no cost";
const OFF_CHIP: &str = "its inputs are written off chip, and its output is read from there";

/// The index of each axis of a value: (variable, coefficient) terms.
type Indices = Vec<Vec<(usize, u64)>>;

struct Converter<'a> {
    model: &'a Model,
    cascade: Cascade,
    views: HashMap<usize, View>,
    /// The einsum that is being put together.
    einsum: Einsum,
}

pub fn cascade(model: &Model) -> Result<Cascade> {
    let mut converter = Converter {
        model,
        cascade: Cascade::default(),
        views: HashMap::new(),
        einsum: Einsum::default(),
    };
    for node in &model.nodes {
        converter.einsum = Einsum { name: node.name.clone(), repeats: 1, ..Einsum::default() };
        converter
            .node(node)
            .map_err(|error| error.at(format!("node {:?} ({})", node.name, node.operator)))?;
    }
    model.outputs.iter().for_each(|&output| converter.persist(output));
    ensure!(!converter.cascade.einsums.is_empty(), "the model computes nothing that can be mapped");
    Ok(converter.cascade)
}

impl<'a> Converter<'a> {
    fn shape(&self, value: usize) -> &'a [u64] {
        &self.model.values[value].shape
    }

    fn view(&mut self, value: usize) -> View {
        let (model, cascade) = (self.model, &mut self.cascade);
        let own =
            || View::whole(cascade.tensor(&model.values[value].name), &model.values[value].shape);
        self.views.entry(value).or_insert_with(own).clone()
    }

    fn persist(&mut self, value: usize) {
        let tensor = self.view(value).tensor;
        self.cascade.tensors[tensor].persists = true;
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        let operator = &*node.operator;
        let is_in = |list: &str| list.split_whitespace().any(|name| name == operator);
        let (Some(&first), Some(&output)) = (node.inputs.first(), node.outputs.first()) else {
            bail!("it has no input")
        };
        let second = || {
            node.inputs
                .get(if operator.starts_with("QLinear") { 3 } else { 1 })
                .map_or(first, |it| *it)
        };
        let counted_as = match operator {
            _ if [first, output].iter().any(|&value| self.shape(value).contains(&0)) => {
                self.rearrange(node)
            }
            "Conv" | "FusedConv" | "ConvInteger" | "QLinearConv" => {
                return self.convolution(node, Some(second()));
            }
            "MatMul" | "MatMulInteger" | "QLinearMatMul" | "Gemm" => {
                return self.product(node, second());
            }
            "Einsum" => return self.equation(node),
            "ConvTranspose" => self.transposed_convolution(node, second())?,
            "MaxPool" | "AveragePool" | "LpPool" => {
                self.convolution(node, None).map(|()| REDUCTION)?
            }
            _ if ["Reduce", "Global", "ArgM"].iter().any(|start| operator.starts_with(start)) => {
                self.reduction(node)?
            }
            "Transpose" => {
                let view = self.view(first).transposed(node.attributes.get("perm"));
                self.views.insert(output, view);
                VIEW
            }
            "Slice" | "Split" => {
                for &part in &node.outputs {
                    let view = self.view(first).part(self.shape(part), part);
                    self.views.insert(part, view);
                }
                VIEW
            }
            _ if is_in(RESHAPING) => {
                let view = self.view(first).reshaped(self.shape(output));
                self.views.insert(output, view);
                VIEW
            }
            _ if is_in(POINTWISE) || is_in(NORMALIZING) => {
                self.elementwise(node, is_in(POINTWISE))?
            }
            _ if is_in(REARRANGING) => self.rearrange(node),
            _ => bail!(
                "there is no rule to count it as einsums; export the model without this operator"
            ),
        };
        self.cascade.count(operator, 1, counted_as);
        Ok(())
    }

    fn variable(&mut self, name: String, size: u64) -> Vec<(usize, u64)> {
        if size == 1 {
            return Vec::new();
        }
        self.einsum.variables.push(name);
        self.einsum.sizes.push(size);
        vec![(self.einsum.sizes.len() - 1, 1)]
    }

    /// A variable for each of some axes, named from the last so that broadcast axes agree.
    fn variables(&mut self, letter: char, shape: &[u64]) -> Indices {
        shape
            .iter()
            .enumerate()
            .map(|(axis, &size)| self.variable(format!("{letter}{}", shape.len() - axis), size))
            .collect()
    }

    /// Adds a value whose last axes have these indices; an axis of size 1 is broadcast.
    fn operand(&mut self, value: usize, role: Role, indices: &[Vec<(usize, u64)>]) {
        let view = self.view(value);
        let axes =
            view.axes.iter().rev().zip(indices.iter().rev()).rev().filter(|(axis, _)| axis.1 > 1);
        let mut ranks = Vec::new();
        for ((name, size), terms) in axes {
            let points: u64 = terms.iter().map(|term| self.einsum.sizes[term.0]).product();
            let sizes = &self.einsum.sizes;
            // A group and a channel in it part an axis between them, and so are two ranks.
            match terms[..] {
                [(group, step), (channel, 1)] if points == *size && step == sizes[channel] => {
                    let part = |variable: usize, part| Rank {
                        name: format!("{name} {part} {step}"),
                        size: *size,
                        terms: vec![(variable, 1)],
                    };
                    ranks.extend([part(group, "div"), part(channel, "mod")]);
                }
                _ => ranks.push(Rank { name: name.clone(), size: *size, terms: terms.clone() }),
            }
        }
        let mut operand = Operand { tensor: view.tensor, role, ranks };
        match self.einsum.operands.iter().find(|known| known.tensor == view.tensor) {
            Some(known) if known.ranks == operand.ranks => return,
            Some(_) => {
                self.persist(value);
                operand.tensor = self.made_off_chip(
                    &format!("{} in {}", self.model.values[value].name, self.einsum.name),
                    &[value],
                );
            }
            None => {}
        }
        self.einsum.operands.push(operand);
    }

    /// A tensor that is put together off chip from some values.
    fn made_off_chip(&mut self, name: &str, sources: &[usize]) -> usize {
        let tensors: Vec<usize> = sources.iter().map(|&value| self.view(value).tensor).collect();
        let all = tensors.iter().map(|&tensor| &self.cascade.tensors[tensor]);
        let follows = all.map(|tensor| tensor.producer.or(tensor.follows)).max().flatten();
        let made = self.cascade.tensor(name);
        self.cascade.tensors[made].follows = follows;
        made
    }

    fn finish(&mut self, output: usize, indices: &[Vec<(usize, u64)>]) -> Result<()> {
        self.operand(output, Role::Output, indices);
        self.cascade.add(std::mem::take(&mut self.einsum))
    }

    fn rearrange(&mut self, node: &Node) -> &'static str {
        node.inputs.iter().for_each(|&input| self.persist(input));
        for &output in &node.outputs {
            self.made_off_chip(&self.model.values[output].name, &node.inputs);
        }
        OFF_CHIP
    }

    /// Without weights it is a pool, which keeps its channels apart.
    fn convolution(&mut self, node: &Node, weights: Option<usize>) -> Result<()> {
        let (input, output) = (node.inputs[0], node.outputs[0]);
        let (from, to) = (self.shape(input), self.shape(output));
        let attribute = |name: &str, axis: usize| {
            node.attributes.get(name).and_then(|all| all.get(axis)).map_or(1, |&it| it as u64)
        };
        let groups = if weights.is_some() { attribute("group", 0) } else { from[1] };
        let [batch, group, channel, filter] =
            [("n", to[0]), ("g", groups), ("c", from[1] / groups), ("m", to[1] / groups)]
                .map(|it| self.variable(it.0.into(), it.1));
        let scaled = |terms: &[(usize, u64)], by: u64| {
            terms.iter().map(|term| (term.0, by)).collect::<Vec<_>>()
        };
        let filters = [scaled(&group, to[1] / groups), filter].concat();
        let mut read =
            vec![batch.clone(), [scaled(&group, from[1] / groups), channel.clone()].concat()];
        let (mut kernel, mut written) = (vec![filters.clone(), channel], vec![batch, filters]);
        for axis in 0..to.len() - 2 {
            let width = weights
                .map_or(attribute("kernel_shape", axis), |weights| self.shape(weights)[axis + 2]);
            let (place, offset) = (
                self.variable(format!("p{axis}"), to[axis + 2]),
                self.variable(format!("r{axis}"), width),
            );
            read.push(
                [
                    scaled(&place, attribute("strides", axis)),
                    scaled(&offset, attribute("dilations", axis)),
                ]
                .concat(),
            );
            kernel.push(offset);
            written.push(place);
        }
        self.operand(input, Role::Input, &read);
        weights.into_iter().for_each(|weights| self.operand(weights, Role::Weight, &kernel));
        self.bias(node);
        self.finish(output, &written)
    }

    /// Each input value times each weight, which the output then takes from off chip.
    fn transposed_convolution(&mut self, node: &Node, weights: usize) -> Result<&'static str> {
        let (from, kernel) = (self.shape(node.inputs[0]), self.shape(weights));
        let groups = node.attributes.get("group").map_or(1, |group| group[0] as u64);
        let rows = from[0] * from[2..].iter().product::<u64>();
        let sizes = [
            ("g", groups),
            ("p", rows),
            ("c", from[1] / groups),
            ("m", kernel[1..].iter().product()),
        ];
        let variables = sizes.map(|it| self.variable(it.0.into(), it.1));
        let patches =
            self.cascade.tensor(&format!("patches of {}", self.model.values[node.outputs[0]].name));
        let tensors = [self.view(node.inputs[0]).tensor, self.view(weights).tensor, patches];
        for ((tensor, role), absent) in
            tensors.into_iter().zip([Role::Input, Role::Weight, Role::Output]).zip([3, 1, 2])
        {
            let rank = |at: usize| Rank {
                name: sizes[at].0.into(),
                size: sizes[at].1,
                terms: variables[at].clone(),
            };
            self.einsum.operands.push(Operand {
                tensor,
                role,
                ranks: (0..4).filter(|&at| at != absent).map(rank).collect(),
            });
        }
        self.cascade.add(std::mem::take(&mut self.einsum))?;
        let output = self.view(node.outputs[0]).tensor;
        self.cascade.tensors[output].follows = self.cascade.tensors[patches].producer;
        Ok("a product that writes each patch off chip, where overlaps add up at no cost")
    }

    fn product(&mut self, node: &Node, second: usize) -> Result<()> {
        let (first, output) = (node.inputs[0], node.outputs[0]);
        let is_transposed = |name: &str| node.attributes.get(name).is_some_and(|flag| flag[0] != 0);
        let (left, right, to) = (self.shape(first), self.shape(second), self.shape(output));
        let (has_rows, has_columns) = (usize::from(left.len() > 1), usize::from(right.len() > 1));
        let (batch, matrix) = to.split_at(to.len() - has_rows - has_columns);
        let batch = self.variables('b', batch);
        let rows: Indices =
            matrix[..has_rows].iter().map(|&size| self.variable("m".into(), size)).collect();
        let columns: Indices =
            matrix[has_rows..].iter().map(|&size| self.variable("n".into(), size)).collect();
        let sum = vec![
            self.variable("k".into(), left[left.len() - 1 - usize::from(is_transposed("transA"))]),
        ];
        let indices = |mut pair: [&Indices; 2], flag: &str| {
            if is_transposed(flag) {
                pair.reverse();
            }
            [&batch[..], pair[0], pair[1]].concat()
        };
        self.operand(first, Role::Input, &indices([&rows, &sum], "transA"));
        self.operand(second, Role::Weight, &indices([&sum, &columns], "transB"));
        self.bias(node);
        self.finish(output, &indices([&rows, &columns], ""))
    }

    /// A bias that is computed must at least be written for the layer to read.
    fn bias(&mut self, node: &Node) {
        if let Some(&bias) =
            node.inputs.get(2).filter(|_| matches!(&*node.operator, "Conv" | "FusedConv" | "Gemm"))
        {
            self.persist(bias);
            self.cascade.count("bias", 1, FREE);
        }
    }

    fn equation(&mut self, node: &Node) -> Result<()> {
        let equation =
            node.texts.get("equation").map_or(String::new(), |text| text.replace(' ', ""));
        let Some((inputs, output)) = equation.split_once("->") else {
            bail!("its equation must name the output's axes")
        };
        let mut known: HashMap<(char, usize), Vec<(usize, u64)>> = HashMap::new();
        let terms = inputs.split(',').zip(&node.inputs).chain([(output, &node.outputs[0])]);
        for (position, (term, &value)) in terms.enumerate() {
            let (before, after) = term.split_once("...").unwrap_or((term, ""));
            let shape = self.shape(value);
            let unnamed = shape.len().saturating_sub(before.len() + after.len());
            let letters =
                |text: &'_ str| text.chars().map(|letter| (letter, 0)).collect::<Vec<_>>();
            let axes = [
                letters(before),
                (1..=unnamed).rev().map(|place| ('b', place)).collect(),
                letters(after),
            ]
            .concat();
            let mut index = |(axis, &size): ((char, usize), &u64)| match size {
                1 => Vec::new(),
                _ => known
                    .entry(axis)
                    .or_insert_with(|| self.variable(format!("{}{}", axis.0, axis.1), size))
                    .clone(),
            };
            let indices: Indices = axes.into_iter().zip(shape).map(&mut index).collect();
            if position == node.inputs.len() {
                return self.finish(value, &indices);
            }
            self.operand(value, if position == 1 { Role::Weight } else { Role::Input }, &indices);
        }
        bail!("its equation does not match its inputs")
    }

    fn reduction(&mut self, node: &Node) -> Result<&'static str> {
        let (input, output) = (node.inputs[0], node.outputs[0]);
        let (from, to) = (self.shape(input), self.shape(output));
        let indices = self.variables('i', from);
        self.operand(input, Role::Input, &indices);
        let listed = node.attributes.get("axes").or(node.attributes.get("axis"));
        let is_listed = |axis: usize| {
            listed.is_some_and(|all| {
                all.iter().any(|it| it.rem_euclid(from.len() as i64) == axis as i64)
            })
        };
        // Where the axes are an input, they are the last ones that leave this shape.
        let mut wanted = to.iter().peekable();
        let kept = (0..from.len()).filter(|&axis| {
            from.len() == to.len() || !is_listed(axis) && wanted.next_if_eq(&&from[axis]).is_some()
        });
        let kept: Indices = kept.map(|axis| indices[axis].clone()).collect();
        self.finish(output, &kept).map(|()| REDUCTION)
    }

    fn elementwise(&mut self, node: &Node, is_pointwise: bool) -> Result<&'static str> {
        let (output, shape) = (node.outputs[0], self.shape(node.outputs[0]));
        // A scale or a bias along one axis is too small to count.
        let counts = |value: &usize| {
            self.model.values[*value].origin != Origin::Constant
                || self.shape(*value).iter().filter(|&&size| size > 1).count() > 1
        };
        let is_broadcast = |value: &usize| {
            let own = self.shape(*value);
            own.len() <= shape.len()
                && own.iter().rev().zip(shape.iter().rev()).all(|(a, b)| *a == 1 || a == b)
        };
        let inputs: Vec<usize> =
            node.inputs.iter().copied().filter(counts).filter(is_broadcast).collect();
        let views: Vec<View> = inputs.iter().map(|&input| self.view(input)).collect();
        if let Some(view) =
            views.first().filter(|first| is_pointwise && views.iter().all(|view| view == *first))
        {
            self.views.insert(output, view.broadcast(shape));
            return Ok(FREE);
        }
        if inputs.is_empty() || inputs.len() >= MAX_OPERANDS {
            return Ok(self.rearrange(node));
        }
        let indices = self.variables('i', shape);
        inputs.into_iter().for_each(|input| self.operand(input, Role::Input, &indices));
        self.finish(output, &indices).map(|()| ELEMENTWISE)
    }
}
