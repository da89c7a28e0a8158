//! The operators that multiply and add: convolutions, matrix products and `Einsum`.

use std::collections::HashMap;

use super::{Converter, FREE, Indices};
use crate::Result;
use crate::base::error::bail;
use crate::graph::Node;
use crate::mapping::fusion::cascade::{Operand, Rank, Role};

impl Converter<'_> {
    /// Without weights it is a pool, which keeps its channels apart.
    pub(super) fn convolution(&mut self, node: &Node, weights: Option<usize>) -> Result<()> {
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
    pub(super) fn transposed_convolution(
        &mut self,
        node: &Node,
        weights: usize,
    ) -> Result<&'static str> {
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

    pub(super) fn product(&mut self, node: &Node, second: usize) -> Result<()> {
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

    pub(super) fn equation(&mut self, node: &Node) -> Result<()> {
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
}
