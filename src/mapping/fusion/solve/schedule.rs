//! The outermost sequence: where the cascade is cut into blocks, and which whole tensors wait in the
//! buffer between them. A block takes as long as its busiest resource.

use std::ops::Range;

use foldhash::HashMap;

use super::front::{Dominance, Joiner, Label, Usage};
use super::solver::Solver;
use super::span::Operands;
use super::states::State;

/// The sets of waiting tensors that are tried between two blocks.
const MAX_WAITING_SETS: usize = 1024;

/// Which mappings a schedule ranges over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scope {
    /// The most einsums under one loop; 0 keeps nothing on chip between einsums at all.
    pub longest: usize,
    /// Whether to keep a front over the buffer's size, and not only what fits it.
    pub is_curve: bool,
}

/// One block, and the tensors that are first stored for it.
pub struct Block<const N: usize> {
    pub einsums: Range<usize>,
    pub stored: Vec<usize>,
    pub state: State,
    /// What waits in the buffer while it runs, and the traffic of `stored`.
    waiting: Label<N>,
    next: usize,
}

/// A place between two einsums, with one set of waiting tensors.
#[derive(Default)]
struct Gap<const N: usize> {
    blocks: Vec<Block<N>>,
    /// The front of all that follows.
    front: Vec<Label<1>>,
}

pub struct Schedule<const N: usize> {
    gaps: Vec<Gap<N>>,
    scope: Scope,
    /// Whether longer blocks exist than the scope allows.
    pub has_longer: bool,
    /// Whether something was left out for a limit of size.
    pub is_cut: bool,
}

impl<const N: usize> Schedule<N> {
    /// `None` once a limit is reached.
    pub fn solve(solver: &mut Solver<N>, scope: Scope) -> Option<Self> {
        let count = solver.setting.structure.members.len();
        let mut schedule =
            Self { gaps: vec![Gap::default()], scope, has_longer: false, is_cut: false };
        let mut by_waiting = vec![HashMap::default(); count + 1];
        by_waiting[0].insert(Vec::new(), 0);
        let mut order = Vec::new();
        for start in 0..count {
            let mut gaps: Vec<_> = by_waiting[start].drain().collect();
            gaps.sort_unstable_by_key(|gap| gap.1);
            for einsums in schedule.runs(solver, start) {
                for (waiting, gap) in &gaps {
                    schedule.add_blocks(
                        solver,
                        (*gap, waiting),
                        einsums.clone(),
                        &mut by_waiting[einsums.end],
                    )?;
                }
            }
            order.extend(gaps.into_iter().map(|gap| gap.1));
        }
        for &end in by_waiting[count].values() {
            schedule.gaps[end].front = vec![Label::default()];
        }
        // A tolerance would be a share of all that follows, and so swallow a whole block.
        let mut joiner = Joiner::new(Dominance { tolerance: 0.0, ..solver.dominance });
        for gap in order.into_iter().rev() {
            let mut front = Vec::new();
            for block in &schedule.gaps[gap].blocks {
                let mut own =
                    schedule.finished(solver, block)?.into_iter().map(|it| it.1).collect();
                joiner.reduce(&mut own);
                joiner.chain(
                    (&own, Label::default()),
                    &schedule.gaps[block.next].front,
                    &mut front,
                );
            }
            joiner.reduce(&mut front);
            schedule.gaps[gap].front = if scope.is_curve { front } else { convex_hull(front) };
        }
        Some(schedule)
    }

    /// The energies and cycles of the whole cascade.
    pub fn front(&self) -> &[Label<1>] {
        &self.gaps[0].front
    }

    /// The runs of einsums from `start` that can be one block.
    fn runs(&mut self, solver: &mut Solver<N>, start: usize) -> Vec<Range<usize>> {
        let structure = solver.setting.structure;
        let mut runs = Vec::new();
        for end in start + 1..=structure.members.len() {
            if end > start + 1
                && (self.scope.longest == 0 || !structure.may_share_a_loop(start..end))
            {
                break;
            }
            if !structure.fits_a_span(start..end) || end - start > self.scope.longest.max(1) {
                self.is_cut |= !structure.fits_a_span(start..end);
                self.has_longer |= structure.fits_a_span(start..end);
                break;
            }
            runs.push(start..end);
        }
        runs
    }

    /// Adds a block for each set of its tensors that can start to wait for later einsums.
    fn add_blocks(
        &mut self,
        solver: &mut Solver<N>,
        (gap, waiting): (usize, &[usize]),
        einsums: Range<usize>,
        later: &mut HashMap<Vec<usize>, usize>,
    ) -> Option<()> {
        let (setting, structure) = (solver.setting, solver.setting.structure);
        let (cascade, context) =
            (structure.cascade, solver.contexts.outermost(setting, einsums.clone()));
        let words = |tensor: usize| {
            let einsum = cascade.tensors[tensor].users[0];
            let operand = cascade.einsums[einsum].operand_of(tensor).unwrap_or_default();
            setting
                .words(&structure.layer(einsum).operands()[operand], cascade.tensors[tensor].size)
        };
        let lasts = |tensor: &usize| cascade.tensors[*tensor].users.last() >= Some(&einsums.end);
        let label =
            Label { words: waiting.iter().map(|&it| words(it)).sum(), cost: Usage::default() };
        let mut options: Vec<(Vec<usize>, Operands, Label<N>)> = vec![(Vec::new(), 0, label)];
        for used in &solver.contexts.get(context).span.uses {
            let (einsum, operand) = (einsums.start + used.first.0, used.first.1);
            let index = cascade.einsums[einsum].operands[operand].tensor;
            if waiting.contains(&index) {
                options.iter_mut().for_each(|option| option.1 |= used.operands);
            } else if self.scope.longest > 0 && lasts(&index) && structure.may_wait(index, einsum) {
                let (tensor, (layer, floor, _)) =
                    (&cascade.tensors[index], setting.layer_of(einsum));
                let cost = match used.is_produced {
                    true if !tensor.persists => Usage::default(),
                    true => floor.prices[operand].fetch.of(layer.size(operand)),
                    false => floor.prices[operand].fetch.of(tensor.size as f64),
                };
                for at in 0..options.len() {
                    let (stored, held, label) = &options[at];
                    let label = label.under(Label { words: words(index), cost });
                    let fits = label.words <= setting.machine.buffer_capacity();
                    self.is_cut |= fits && options.len() >= MAX_WAITING_SETS;
                    if fits && options.len() < MAX_WAITING_SETS {
                        options.push((
                            [stored, &[index][..]].concat(),
                            held | used.operands,
                            label,
                        ));
                    }
                }
            }
        }
        for (stored, held, label) in options {
            solver.tick()?;
            let Some(state) = setting.block_state(&solver.contexts, context, held) else { break };
            let mut left: Vec<usize> =
                waiting.iter().copied().filter(lasts).chain(stored.iter().copied()).collect();
            left.sort_unstable();
            if later.len() >= MAX_WAITING_SETS && !left.is_empty() && !later.contains_key(&left) {
                self.is_cut = true;
                continue;
            }
            let next = *later.entry(left).or_insert_with(|| {
                self.gaps.push(Gap::default());
                self.gaps.len() - 1
            });
            self.gaps[gap].blocks.push(Block {
                einsums: einsums.clone(),
                stored,
                state,
                waiting: label,
                next,
            });
        }
        Some(())
    }

    /// Each label of a block that fits, with its energy and cycles over all its repeats.
    fn finished(
        &self,
        solver: &mut Solver<N>,
        block: &Block<N>,
    ) -> Option<Vec<(Label<N>, Label<1>)>> {
        if self.gaps[block.next].front.is_empty() {
            return Some(Vec::new());
        }
        solver.tick()?;
        let (machine, cascade) = (solver.setting.machine, solver.setting.structure.cascade);
        let repeats = cascade.einsums[block.einsums.start].repeats as f64;
        let finish = |&label: &Label<N>| {
            let Label { words, cost } = label.under(block.waiting);
            let cycles = if N == 0 { 0.0 } else { cost.longest() + machine.start_cycles };
            let cost = Usage { energy: cost.energy, cycles: [cycles] } * repeats;
            let whole = Label { words: if self.scope.is_curve { words } else { 0 }, cost };
            (words <= machine.buffer_capacity()).then_some((label, whole))
        };
        Some(solver.front(block.state)?.iter().filter_map(finish).collect())
    }

    /// The blocks that make one label of the front, each with its own label.
    pub fn blocks(
        &self,
        solver: &mut Solver<N>,
        mut label: Label<1>,
    ) -> Option<Vec<(&Block<N>, Label<N>)>> {
        let (mut blocks, mut gap) = (Vec::new(), &self.gaps[0]);
        while !gap.blocks.is_empty() {
            let (block, own, rest) = gap.blocks.iter().find_map(|block| {
                let rests = &self.gaps[block.next].front;
                self.finished(solver, block)?.into_iter().find_map(|(own, whole)| {
                    Some((block, own, *rests.iter().find(|&&rest| whole.then(rest) == label)?))
                })
            })?;
            blocks.push((block, own));
            (gap, label) = (&self.gaps[block.next], rest);
        }
        Some(blocks)
    }
}

/// Those of a front that have the least `energy + price × cycles` at some price.
fn convex_hull(mut front: Vec<Label<1>>) -> Vec<Label<1>> {
    front.sort_by(|a, b| a.cost.cycles[0].total_cmp(&b.cost.cycles[0]));
    let mut hull: Vec<Label<1>> = Vec::new();
    for label in front {
        while let [.., before, last] = hull[..] {
            let (near, far) = (last.cost - before.cost, label.cost - before.cost);
            if near.cycles[0] * far.energy > far.cycles[0] * near.energy {
                break;
            }
            hull.pop();
        }
        hull.push(label);
    }
    hull
}
