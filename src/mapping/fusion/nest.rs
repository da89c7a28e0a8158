//! A mapping as a loop tree, in the notation of LoopTree (Gilbert, Wu, Emer and Sze).

use std::fmt::Write;
use std::ops::Range;

use serde_json::{Value, json};

use super::cascade::Cascade;
use super::machine::Machine;
use crate::mapping::spec::Axis;

#[derive(Clone, Debug, PartialEq)]
pub enum TreeNode {
    /// A loop over one variable of each einsum under it. A spatial one is over the children of `level`.
    Loop { variables: Vec<usize>, count: u64, axis: Axis, level: usize },
    /// A level holds a tensor's tile for those of `einsums` that use it. If it `slides`, it keeps
    /// what it shares with the tile before it in the loop just above.
    Store { tensor: usize, level: usize, einsums: Range<usize>, slides: bool },
}

/// Nodes from the outermost, and then nests that run in turn; without any, one einsum's compute.
#[derive(Clone, Debug, PartialEq)]
pub struct Nest {
    pub einsums: Range<usize>,
    pub nodes: Vec<TreeNode>,
    pub children: Vec<Nest>,
}

impl Nest {
    pub fn of(einsums: Range<usize>) -> Self {
        Self { einsums, nodes: Vec::new(), children: Vec::new() }
    }

    /// Adds a loop, as part of the one before it if that is over the same variables.
    pub fn add_loop(&mut self, variables: Vec<usize>, count: u64, axis: Axis, level: usize) {
        match self.nodes.last_mut() {
            Some(TreeNode::Loop { variables: same, count: before, axis: Axis::Time, .. })
                if *same == variables && axis == Axis::Time =>
            {
                *before *= count
            }
            _ => self.nodes.push(TreeNode::Loop { variables, count, axis, level }),
        }
    }

    pub fn for_each_node(&self, visit: &mut impl FnMut(&TreeNode)) {
        self.nodes.iter().for_each(&mut *visit);
        self.children.iter().for_each(|child| child.for_each_node(visit));
    }
}

/// Gives a nest its names.
pub struct Named<'a> {
    pub cascade: &'a Cascade,
    pub machine: &'a Machine,
}

impl Named<'_> {
    fn served(&self, tensor: usize, einsums: &Range<usize>) -> Vec<&str> {
        let users = self.cascade.tensors[tensor].users.iter().filter(|user| einsums.contains(user));
        users.map(|&user| &*self.cascade.einsums[user].name).collect()
    }

    fn variables(&self, nest: &Nest, variables: &[usize]) -> Vec<&str> {
        let einsums = &self.cascade.einsums[nest.einsums.clone()];
        einsums.iter().zip(variables).map(|(einsum, &at)| &*einsum.variables[at]).collect()
    }

    /// A list of nodes, of which the last is a compute or a sequence of such lists.
    pub fn to_json(&self, nest: &Nest) -> Value {
        let (cascade, levels) = (self.cascade, &self.machine.levels);
        let node = |node: &TreeNode| match node {
            TreeNode::Loop { variables, count, axis: Axis::Time, .. } => {
                json!({"type": "temporal", "variables": self.variables(nest, variables), "count": count})
            }
            TreeNode::Loop { variables, count, axis, level } => json!({
                "type": "spatial",
                "variables": self.variables(nest, variables),
                "count": count,
                "level": levels[*level].name,
                "axis": format!("{axis:?}"),
            }),
            TreeNode::Store { tensor, level, einsums, slides } => json!({
                "type": "storage",
                "tensor": cascade.tensors[*tensor].name,
                "level": levels[*level].name,
                "einsums": self.served(*tensor, einsums),
                "slides": slides,
            }),
        };
        let branches: Vec<Value> = nest.children.iter().map(|child| self.to_json(child)).collect();
        let last = match branches.is_empty() {
            true => json!({"type": "compute", "einsum": cascade.einsums[nest.einsums.start].name}),
            false => json!({"type": "sequence", "branches": branches}),
        };
        nest.nodes.iter().map(node).chain([last]).collect()
    }

    pub fn to_text(&self, nest: &Nest) -> String {
        let mut text = String::new();
        self.write(nest, 0, &mut text);
        text
    }

    fn write(&self, nest: &Nest, mut depth: usize, text: &mut String) {
        let mut line = |depth: usize, words: String| {
            let _ = writeln!(text, "{:depth$}{words}", "", depth = 2 * depth);
        };
        let einsums = &self.cascade.einsums[nest.einsums.clone()];
        if nest.children.is_empty() {
            line(depth, format!("{}:", einsums[0].name));
            depth += 1;
        }
        for node in &nest.nodes {
            match node {
                TreeNode::Loop { variables, count, axis, .. } => {
                    let mut names = self.variables(nest, variables);
                    names.dedup();
                    let across = if *axis == Axis::Time {
                        String::new()
                    } else {
                        format!(" across {axis:?}")
                    };
                    line(depth, format!("for {} in {count}{across}", names.join("=")));
                    depth += 1;
                }
                TreeNode::Store { tensor, level, einsums, slides } => {
                    let served = self.served(*tensor, einsums);
                    let users = if nest.children.is_empty() {
                        String::new()
                    } else {
                        format!(" for {}", served.join(", "))
                    };
                    let (level, tensor) =
                        (&self.machine.levels[*level].name, &self.cascade.tensors[*tensor].name);
                    line(
                        depth,
                        format!(
                            "{level} {} {tensor}{users}",
                            if *slides { "slides over" } else { "holds" }
                        ),
                    );
                }
            }
        }
        if nest.children.is_empty() {
            line(depth, self.machine.compute_name.clone());
        }
        nest.children.iter().for_each(|child| self.write(child, depth, text));
    }
}
