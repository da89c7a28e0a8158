//! From the label that won back to its loop tree.

use std::ops::Range;

use super::array::{Array, Step};
use super::front::Label;
use super::lattice::Shape;
use super::schedule::Schedule;
use super::solver::Solver;
use super::span::Use;
use super::states::{Action, State};
use crate::mapping::fusion::nest::{Nest, TreeNode};
use crate::mapping::spec::Axis;
use crate::mapping::spec::divisors::gcd;

struct Tracer<'a, 'b, const N: usize> {
    solver: &'a mut Solver<'b, N>,
    arrays: &'a [Array],
    /// What the loops so far have left of each variable of each einsum.
    extents: Vec<Vec<u64>>,
}

/// The mapping behind a label of a schedule's front. `None` once a limit is reached.
pub fn trace<const N: usize>(
    solver: &mut Solver<N>,
    arrays: &[Array],
    schedule: &Schedule<N>,
    label: Label<1>,
) -> Option<Nest> {
    let (cascade, level) = (solver.setting.structure.cascade, solver.setting.machine.above_array());
    let blocks = schedule.blocks(solver, label)?;
    let extents = cascade.einsums.iter().map(|einsum| einsum.sizes.clone()).collect();
    let (mut tracer, mut root) =
        (Tracer { solver, arrays, extents }, Nest::of(0..cascade.einsums.len()));
    for (block, label) in blocks {
        let einsums = block.einsums.start..root.einsums.end;
        let store = |&tensor: &usize| TreeNode::Store {
            tensor,
            level,
            einsums: einsums.clone(),
            slides: false,
        };
        root.nodes.extend(block.stored.iter().map(store));
        root.children.push(tracer.nest(block.einsums.clone(), block.state, label)?);
    }
    Some(root)
}

impl<const N: usize> Tracer<'_, '_, N> {
    fn nest(
        &mut self,
        einsums: Range<usize>,
        mut state: State,
        mut label: Label<N>,
    ) -> Option<Nest> {
        let mut nest = Nest::of(einsums.clone());
        // The einsums that are still to come in a sequence.
        let mut left = einsums;
        loop {
            if let State::Layer { shape, .. } | State::Array { shape, .. } = state {
                self.cut(&mut nest, shape, Axis::Time, 0);
            }
            if let State::Array { layer, shape, held } = state {
                self.array(&mut nest, layer as usize, (shape, held), label)?;
                return Some(nest);
            }
            let (choice, [first, rest]) = self.solver.origin(state, label)?;
            let span = match state {
                State::Block { context, .. } | State::Sequence { context, .. } => {
                    Some(self.solver.contexts.get(context).span.clone())
                }
                _ => None,
            };
            match choice.action {
                Action::Descend => {}
                Action::Store { operand, shape } => {
                    self.store(&mut nest, self.solver.setting.machine.above_array(), operand, shape)
                }
                Action::Hold(index) => self.hold(&mut nest, &span?.uses[index], &left),
                Action::Loop(index) => {
                    let shared = &span.as_ref()?.loops[index];
                    let variables: Vec<usize> = shared.parts.iter().map(|part| part.0).collect();
                    left.clone()
                        .zip(&variables)
                        .for_each(|(einsum, &at)| self.extents[einsum][at] /= shared.prime);
                    nest.add_loop(variables, shared.prime, Axis::Time, 0);
                }
                Action::Split { count, .. } if count == nest.einsums.len() => {}
                Action::Split { count, stored } => {
                    for used in span?.uses.iter().filter(|used| used.operands & stored != 0) {
                        self.hold(&mut nest, used, &left);
                    }
                    nest.children.push(self.nest(
                        left.start..left.start + count,
                        choice.first,
                        first,
                    )?);
                    let Some(next) = choice.rest else { return Some(nest) };
                    (state, label, left.start) = (next, rest, left.start + count);
                    continue;
                }
            }
            (state, label) = (choice.first, first);
        }
    }

    fn hold(&self, nest: &mut Nest, used: &Use, einsums: &Range<usize>) {
        let setting = self.solver.setting;
        let tensor = setting.structure.cascade.einsums[einsums.start + used.first.0].operands
            [used.first.1]
            .tensor;
        let level = setting.machine.above_array();
        nest.nodes.push(TreeNode::Store { tensor, level, einsums: einsums.clone(), slides: false });
    }

    /// Stores an operand with a tile of `shape`. A loop that is needed to get there is one that it slides in.
    fn store(&mut self, nest: &mut Nest, level: usize, operand: usize, shape: Shape) {
        let mut run = Nest::of(nest.einsums.clone());
        self.cut(&mut run, shape, Axis::Time, 0);
        let tensor = self.solver.setting.structure.cascade.einsums[nest.einsums.start].operands
            [operand]
            .tensor;
        let slides = !run.nodes.is_empty();
        nest.nodes.append(&mut run.nodes);
        nest.nodes.push(TreeNode::Store { tensor, level, einsums: nest.einsums.clone(), slides });
    }

    fn array(
        &mut self,
        nest: &mut Nest,
        layer: usize,
        (shape, held): (Shape, u32),
        label: Label<N>,
    ) -> Option<()> {
        let entries = self.solver.setting.tables[layer].at(shape, held);
        let (entry, array) =
            (entries.iter().find(|entry| entry.cost == label.cost)?, &self.arrays[layer]);
        let partial = &array.partials[entry.partial as usize];
        let last = Step::Spread { index: entry.spread as usize, shape: partial.shape };
        for step in [last].into_iter().chain(array.steps(partial.step)) {
            match step {
                Step::Store { level, operand, shape, run } => {
                    self.cut(nest, run, Axis::Time, 0);
                    self.store(nest, level, operand, shape);
                }
                Step::Spread { index, shape } => {
                    let spread = &array.spreads[index];
                    self.cut(nest, shape + spread.factor, Axis::Time, 0);
                    self.cut(nest, shape + spread.factor - spread.along_x, Axis::X, spread.level);
                    self.cut(nest, shape, Axis::Y, spread.level);
                }
            }
        }
        self.cut(nest, 0, Axis::Time, 0);
        Some(())
    }

    /// Adds the loops that leave a tile of `shape` of a nest's one einsum.
    fn cut(&mut self, nest: &mut Nest, shape: Shape, axis: Axis, level: usize) {
        let (structure, einsum) = (self.solver.setting.structure, nest.einsums.start);
        let (dimensions, extents) =
            (&structure.members[einsum].dimensions, &mut self.extents[einsum]);
        for (dimension, wanted) in structure.layer(einsum).lattice.extents(shape).iter().enumerate()
        {
            let variables = (0..dimensions.len()).filter(|&at| dimensions[at] == Some(dimension));
            let mut factor = variables.clone().map(|at| extents[at]).product::<u64>() / wanted;
            for variable in variables {
                let count = gcd(factor, extents[variable]);
                if count > 1 {
                    (factor, extents[variable]) = (factor / count, extents[variable] / count);
                    nest.add_loop(vec![variable], count, axis, level);
                }
            }
        }
    }
}
