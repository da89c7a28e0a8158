//! A loop tree, read from a result's `mapping`.

use serde_json::Value;

use crate::case::Case;

#[derive(Clone, Debug)]
pub enum Node {
    /// One variable for each einsum under it. A spatial loop is over the children of a level.
    Loop {
        variables: Vec<char>,
        count: u64,
        spatial: Option<usize>,
    },
    Store {
        tensor: char,
        level: usize,
        einsums: Vec<usize>,
        slides: bool,
    },
}

/// Nodes from the outermost, and then the branches in turn; without any, its one einsum's compute.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub einsums: Vec<usize>,
    pub nodes: Vec<Node>,
    pub branches: Vec<Tree>,
}

impl Tree {
    pub fn read(case: &Case, mapping: &Value) -> Self {
        let letter = |name: &Value| name.as_str().unwrap().chars().next().unwrap();
        let einsum =
            |name: &Value| case.einsums.iter().position(|it| it.output() == letter(name)).unwrap();
        let level = |name: &Value| case.levels.iter().position(|it| name == it.name);
        let mut tree = Self::default();
        for node in mapping.as_array().unwrap() {
            let list = |key: &str| node[key].as_array().unwrap().iter();
            match node["type"].as_str().unwrap() {
                "temporal" | "spatial" => tree.nodes.push(Node::Loop {
                    variables: list("variables").map(letter).collect(),
                    count: node["count"].as_u64().unwrap(),
                    spatial: level(&node["level"]),
                }),
                "storage" => tree.nodes.push(Node::Store {
                    tensor: letter(&node["tensor"]),
                    level: level(&node["level"]).unwrap(),
                    einsums: list("einsums").map(einsum).collect(),
                    slides: node["slides"].as_bool().unwrap(),
                }),
                "compute" => tree.einsums.push(einsum(&node["einsum"])),
                _ => tree.branches = list("branches").map(|it| Self::read(case, it)).collect(),
            }
        }
        tree.einsums.extend(tree.branches.iter().flat_map(|branch| &branch.einsums));
        tree
    }

    /// The nodes under its last loop.
    pub fn innermost(&self) -> &[Node] {
        self.nodes.rsplit(|node| matches!(node, Node::Loop { .. })).next().unwrap()
    }
}
