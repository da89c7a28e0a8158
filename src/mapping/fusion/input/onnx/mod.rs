//! A model's operators as a cascade.

mod products;
mod view;

use std::collections::HashMap;

use crate::Result;
use crate::base::error::{bail, ensure};
use crate::graph::{Model, Node, Origin};
use crate::mapping::fusion::cascade::{Cascade, Einsum, MAX_OPERANDS, Operand, Rank, Role};
use view::View;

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
