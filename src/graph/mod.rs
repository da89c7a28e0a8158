//! A model's operators, with the shape and the type of every value.
//!
//! ```
//! use plansmith::graph::Model;
//!
//! let model = Model::load("examples/memory/fire.onnx", &[("batch".into(), 1)].into())?;
//! let output = &model.values[model.outputs[0]];
//! assert_eq!((output.shape.as_slice(), output.bytes()), (&[1, 10][..], 40));
//! # Ok::<(), plansmith::Error>(())
//! ```

mod element;
mod import;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use element::Element;

/// The size of each symbolic dimension, by its name or as `INPUT:AXIS`.
pub type Dimensions = BTreeMap<String, u64>;

/// Operators in an order in which they can run. Those that depend on no input's contents have been
/// folded into constants.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Model {
    /// The inputs, the constants that are used, and all that the nodes compute.
    pub values: Vec<Value>,
    /// The operators.
    pub nodes: Vec<Node>,
    /// Indices into `values`.
    pub outputs: Vec<usize>,
}

/// A dense tensor in row-major order.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Value {
    /// Unique among the values.
    pub name: String,
    /// The type of its elements.
    pub element: Element,
    /// Its dimensions.
    pub shape: Vec<u64>,
    /// Where it comes from.
    pub origin: Origin,
}

impl Value {
    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.element.bytes(self.shape.iter().fold(1, |count, &size| size.saturating_mul(count)))
    }
}

/// Where a value comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// It is given for each run.
    Input,
    /// It is a weight, or follows from weights and shapes alone.
    Constant,
    /// A node computes it.
    Computed,
}

/// One application of an operator.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// Unique among the nodes.
    pub name: String,
    /// ONNX's name for it, such as `Conv`.
    pub operator: String,
    /// Indices into the model's values.
    pub inputs: Vec<usize>,
    /// Indices into the model's values.
    pub outputs: Vec<usize>,
    /// Its attributes that are whole numbers, such as `strides`.
    pub attributes: BTreeMap<String, Vec<i64>>,
    /// Its attributes that are text, such as `equation`.
    pub texts: BTreeMap<String, String>,
    /// The ways in which the operator lets an output share an input's memory.
    pub may_share: Vec<Sharing>,
}

/// A way in which an output of an operator may share the memory of an input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sharing {
    /// How they share.
    pub kind: Share,
    /// The output's index.
    pub output: usize,
    /// The input's index.
    pub input: usize,
    /// Where a view starts in its input, or a part in its output.
    pub offset: u64,
}

impl Sharing {
    /// `offset` is 0 for [`Share::InPlace`].
    pub fn new(kind: Share, output: usize, input: usize, offset: u64) -> Self {
        Self { kind, output, input, offset }
    }
}

/// How an output shares an input's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Share {
    /// The output overwrites the input, from its start.
    InPlace,
    /// The output is a copy of a run of the input's bytes, and so may be that run.
    View,
    /// A run of the output's bytes is a copy of the input, as in a concatenation, and so may be it.
    Part,
}
