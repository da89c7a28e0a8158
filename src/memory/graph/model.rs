//! From a model's operators to kernels.

use super::{Graph, Kernel, Role, Tensor};
use crate::Result;
use crate::graph::{Model, Origin};

impl Graph {
    /// A kernel for each node, on one stream. The kernels may be reordered, and may share memory
    /// wherever their operators allow it. Constants are weights.
    pub fn from_model(model: &Model) -> Result<Self> {
        let mut graph = Self { may_reorder: true, ..Self::default() };
        let mut passed_on = Vec::new();
        for (index, value) in model.values.iter().enumerate() {
            let is_output = model.outputs.contains(&index);
            let role = match value.origin {
                Origin::Input => Role::Input,
                Origin::Constant => Role::Weight,
                Origin::Computed if is_output => Role::Output,
                Origin::Computed => Role::Intermediate,
            };
            let tensor = Tensor {
                shape: Some(value.shape.clone()),
                element: Some(value.element.name().into()),
                ..Tensor::new(&value.name, value.bytes()).with_role(role)
            };
            graph.add_tensor(tensor)?;
            if is_output && role == Role::Input {
                // It is handed back as it came, so nothing may overwrite it.
                let passed = Tensor::new(format!("{}/output", value.name), value.bytes());
                passed_on.push(passed.with_role(Role::Output).with_base(index, 0));
            }
        }
        for tensor in passed_on {
            graph.add_tensor(tensor)?;
        }
        for node in &model.nodes {
            graph.add_kernel(Kernel {
                operator: Some(node.operator.clone()),
                may_share: node.may_share.clone(),
                ..Kernel::new(&node.name, &node.inputs, &node.outputs)
            })?;
        }
        Ok(graph)
    }
}
