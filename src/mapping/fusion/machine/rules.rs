//! A design's constraints, which name one layer's tensors and dimensions, as rules for any einsum.

use crate::mapping::fusion::cascade::Role;
use crate::mapping::spec::constraints::LoopRules;
use crate::mapping::spec::names::members;
use crate::mapping::spec::row::Kind;
use crate::mapping::spec::{Problem, Workload};

/// What a level's loops may do with one group of dimensions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupRule {
    /// The least and the greatest product of their spatial loops.
    pub spatial: (u64, u64),
    /// Whether those may lie along X, and along Y.
    pub axes: [bool; 2],
    /// The greatest product of their extents in a tile.
    pub extent: u64,
}

/// How the tensors and dimensions that constraints name stand for those of an einsum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Naming {
    /// The einsum is the design's own layer.
    Same,
    /// The design's tensor for each [`Role`]. Dimensions are alike if they index the same roles.
    ByRole([usize; 3]),
}

pub const FREE: GroupRule = GroupRule { spatial: (1, u64::MAX), axes: [true; 2], extent: u64::MAX };

pub fn indexes(workload: &Workload, tensor: usize, dimension: usize) -> bool {
    workload.tensors[tensor].ranks.iter().flatten().any(|term| term.dimension == dimension)
}

/// The role of each tensor of a layer. Of two inputs the weight is known by name, or is the second.
pub fn role(workload: &Workload, tensor: usize) -> Role {
    match workload.tensors[tensor].is_output {
        true => Role::Output,
        false if roles(workload)[Role::Weight as usize] == tensor => Role::Weight,
        false => Role::Input,
    }
}

pub fn roles(workload: &Workload) -> [usize; 3] {
    let tensors = &workload.tensors;
    let inputs = || (0..tensors.len()).filter(|&each| !tensors[each].is_output);
    let is_weight = |each: &usize| {
        let name = tensors[*each].name.to_lowercase();
        name.starts_with('w') || name.starts_with("filter")
    };
    let weight = inputs().find(is_weight).or(inputs().nth(1)).unwrap_or(0);
    let input = inputs().find(|&each| each != weight).unwrap_or(weight);
    [input, weight, tensors.iter().position(|tensor| tensor.is_output).unwrap_or(0)]
}

/// The rules of a set of the design's dimensions together; `extent` is for this level alone.
pub fn group_rule(
    loops: &[LoopRules; 2],
    layer: &Workload,
    dimensions: u32,
    naming: Naming,
) -> GroupRule {
    let most = |kind: Kind| {
        let bounds = &loops[kind as usize].bounds[..layer.sizes.len()];
        // A factor that takes a whole dimension of the design's layer takes a whole one of any.
        let each = |at: usize| match bounds[at].1 {
            most if most > 1 && most >= layer.sizes[at] && naming != Naming::Same => u64::MAX,
            most => most,
        };
        match dimensions == 0 && bounds.iter().all(|bound| bound.1 == u64::MAX) {
            true => u64::MAX,
            false => members(dimensions).map(each).fold(1, u64::saturating_mul),
        }
    };
    let spatial = &loops[Kind::Spatial as usize];
    let spread = || members(dimensions).filter(|&each| spatial.bounds[each].1 > 1);
    let allows = |along_x: bool| {
        let along = |each: usize| if along_x { (1 << each, 0) } else { (0, 1 << each) };
        dimensions == 0
            || spread().map(along).any(|(x, y)| spatial.allows_axes(layer.sizes.len(), x, y))
    };
    let least = match naming {
        Naming::Same => members(dimensions).map(|each| spatial.bounds[each].0).product(),
        Naming::ByRole(_) => 1,
    };
    GroupRule {
        spatial: (least, most(Kind::Spatial)),
        axes: [allows(true), allows(false)],
        extent: most(Kind::Temporal),
    }
}

/// The constraints that have no meaning once each tensor has a loop depth of its own.
pub fn unkept_constraints(design: &Problem, is_own_layer: bool) -> Vec<String> {
    let mut unkept = Vec::new();
    let all = design.workload.all_tensors();
    for (level, rules) in design.architecture.levels.iter().zip(&design.constraints.levels) {
        let temporal = &rules.loops[Kind::Temporal as usize];
        let binds = |bound: &(u64, u64)| bound.0 > 1 || is_own_layer && bound.1 < u64::MAX;
        let is_shared = level.instances() == 1 && temporal.bounds != LoopRules::default().bounds;
        let kinds = [
            (
                "the temporal `permutation`",
                !temporal.inner.is_empty() || !temporal.outer.is_empty(),
            ),
            ("a temporal factor", is_shared || temporal.bounds.iter().any(binds)),
            ("`min_utilization`", level.min_utilization > 0.0),
        ];
        let stated = kinds.into_iter().filter(|kind| kind.1 && rules.bypass != all);
        unkept.extend(stated.map(|kind| format!("{} of {}", kind.0, level.name)));
    }
    if design.constraints.least_parallelism > 0.0 {
        unkept.push("the least `utilization`".into());
    }
    unkept
}
