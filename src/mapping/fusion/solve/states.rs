//! The recurrence over partial mappings: what can come next in a loop tree, at the buffer.
//!
//! Partial mappings of single einsums are joined where their shared loops and tiles agree, and only
//! the Pareto front of each kind is kept, as in "Fast and Fusiest" (Andrulis, Gilbert, Sze and
//! Emer). Here a kind is told by the extents that the loops leave, and not by the loops' order, so
//! all orders and all equal einsums share one front.

use super::context::{Context, Contexts, Link};
use super::floor::{Allowance, Floor};
use super::front::Label;
use super::lattice::Shape;
use super::layer::{Access, Layer};
use super::span::{Operands, Structure};
use super::table::{ArrayTable, layer_allowance, layer_floor};
use crate::mapping::fusion::machine::Machine;
use crate::mapping::spec::names::{has, members};

/// What is still to be mapped. `held` is the operands that the buffer holds further out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// The array of one einsum.
    Array { layer: u32, shape: Shape, held: u32 },
    /// One einsum's own loops and tiles.
    Layer { layer: u32, shape: Shape, held: u32 },
    /// Einsums that share at least one more loop.
    Block { context: u32, held: Operands },
    /// Einsums in turn inside a shared loop. `live` was stored at this depth for earlier ones.
    Sequence { context: u32, held: Operands, live: Operands },
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// A layer's own loop, or the step to its array; the next state's shape says it all.
    Descend,
    /// Stores a layer's operand, with a tile of `shape` that slides across the state's.
    Store { operand: usize, shape: Shape },
    /// Stores the span's tensor with this index for all its einsums.
    Hold(usize),
    /// The span's loop with this index.
    Loop(usize),
    /// So many einsums come first, and the `stored` tensors are kept for the rest.
    Split { count: usize, stored: Operands },
}

/// One way on from a state: `first` runs under `label`, and then `rest` in the same space.
#[derive(Clone, Copy, Debug)]
pub struct Choice<const N: usize> {
    pub action: Action,
    pub label: Label<N>,
    pub first: State,
    pub rest: Option<State>,
}

/// How a pass counts the buffer's words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grain {
    /// Up to a multiple of so many: what it finds fits.
    Up(u64),
    /// Down: what it finds is a bound.
    Down(u64),
}

/// All that stays the same during a pass.
pub struct Setting<'a, const N: usize> {
    pub structure: &'a Structure<'a>,
    pub machine: &'a Machine,
    pub floors: Vec<Floor<N>>,
    pub tables: Vec<ArrayTable<N>>,
    pub grain: Grain,
    pub is_rough: bool,
}

impl<const N: usize> Setting<'_, N> {
    pub fn layer(&self, layer: usize) -> (&Layer, &Floor<N>, &ArrayTable<N>) {
        (&self.structure.layers[layer], &self.floors[layer], &self.tables[layer])
    }

    pub fn layer_of(&self, einsum: usize) -> (&Layer, &Floor<N>, &ArrayTable<N>) {
        self.layer(self.structure.members[einsum].layer)
    }

    /// The words of the buffer that so many values take.
    #[inline]
    pub fn words(&self, access: &Access, values: u64) -> u64 {
        let buffer = &self.machine.levels[self.machine.above_array()];
        // Anything past the capacity is as good as the capacity and a word, and cannot overflow a sum.
        let words = values.saturating_mul(buffer.words_per_value(access.bits));
        match self.grain {
            _ if words > buffer.capacity => buffer.capacity + 1,
            Grain::Up(1) | Grain::Down(1) => words,
            Grain::Up(grain) => words.next_multiple_of(grain).min(buffer.capacity),
            Grain::Down(grain) => words / grain * grain,
        }
    }

    /// A dimension that indexes every operand yet to be stored is cut at once to what the array can
    /// use: that makes each tile smaller, and moves no more.
    pub fn layer_state(&self, layer: usize, shape: Shape, held: u32) -> State {
        let (Layer { lattice, signature, .. }, _, table) = self.layer(layer);
        let plain = members(table.holdable & !held)
            .fold(u32::MAX, |all, at| all & signature.operands[at].plain);
        State::Layer { layer: layer as u32, shape: lattice.clamp(shape, table.needed, plain), held }
    }

    /// The state of all the einsums of a context, before any further loop.
    pub fn block_state(
        &self,
        contexts: &Contexts<N>,
        context: u32,
        held: Operands,
    ) -> Option<State> {
        let Context { span, tiles, loops, .. } = &**contexts.get(context);
        match tiles[..] {
            [(_, shape)] => Some(self.layer_state(
                self.structure.members[span.einsums.start].layer,
                shape,
                held as u32,
            )),
            _ => (!loops.is_empty()).then_some(State::Block { context, held }),
        }
    }

    /// The costs that a state may have, and the words that it may take. `None` if it can have none.
    pub fn limits(
        &self,
        contexts: &Contexts<N>,
        state: State,
        whole: Allowance,
    ) -> Option<(Allowance, u64)> {
        let (allowance, floor, taken) = match state {
            State::Array { .. } => return Some((whole, 0)),
            State::Layer { layer, shape, held } => {
                let (layer, floor, _) = self.layer(layer as usize);
                let words = |at: usize| self.words(&layer.operands()[at], layer.tile(at, shape));
                let taken = members(held).map(words).fold(0, u64::saturating_add);
                (
                    layer_allowance(layer, floor, held, whole),
                    layer_floor(layer, floor, shape, held),
                    taken,
                )
            }
            State::Block { context, held } | State::Sequence { context, held, .. } => {
                let live = if let State::Sequence { live, .. } = state { live } else { 0 };
                let Context { span, holdings, on_chip, .. } = &**contexts.get(context);
                let ([mut here, mut counted], mut taken) = (*on_chip, 0_u64);
                for (used, holding) in span.uses.iter().zip(holdings) {
                    if used.operands & held != 0 {
                        taken = taken.saturating_add(holding.least_words);
                    } else if used.operands & live == 0 {
                        here[0] += holding.off_chip[0];
                        counted[0] += holding.off_chip[1];
                    }
                }
                let repeats = self.structure.cascade.einsums[span.einsums.start].repeats;
                (whole.without(counted, repeats), here, taken)
            }
        };
        let room = self.machine.buffer_capacity().checked_sub(taken)?;
        allowance.admits_floor(floor).then_some((allowance, room))
    }

    /// Lists every way on from a state that could be the best.
    pub fn choices(
        &self,
        contexts: &mut Contexts<N>,
        state: State,
        add: &mut impl FnMut(Choice<N>),
    ) {
        match state {
            State::Array { .. } => {}
            State::Layer { layer, shape, held } => {
                self.layer_choices(layer as usize, shape, held, add)
            }
            State::Block { context, held } => self.block_choices(contexts, context, held, add),
            State::Sequence { context, held, live } => {
                self.sequence_choices(contexts, context, held, live, add)
            }
        }
    }

    fn layer_choices(
        &self,
        index: usize,
        shape: Shape,
        held: u32,
        add: &mut impl FnMut(Choice<N>),
    ) {
        let (layer, floor, table) = self.layer(index);
        let mut add = |action, label, first| add(Choice { action, label, first, rest: None });
        add(Action::Descend, Label::default(), State::Array { layer: index as u32, shape, held });
        let mut relevant = 0;
        for operand in members(table.holdable & !held) {
            let access = &layer.operands()[operand];
            // A tile that takes as few words as any gains nothing from another loop.
            let is_least = self.words(access, layer.tile(operand, shape)) == self.words(access, 1);
            relevant |= if is_least && !access.has_holes() { 0 } else { access.relevant };
            let mut store = |tile: Shape, values: f64| {
                let words = self.words(access, layer.tile(operand, tile));
                let label = Label { words, cost: floor.prices[operand].fetch.of(values) };
                add(
                    Action::Store { operand, shape: tile },
                    label,
                    self.layer_state(index, tile, held | 1 << operand),
                );
            };
            store(shape, layer.traffic(operand, shape));
            for dimension in members(access.sliding) {
                for tile in
                    layer.lattice.divisors(shape, 1 << dimension).into_iter().map(|run| shape - run)
                {
                    if tile < shape && layer.traffic(operand, shape) < layer.traffic(operand, tile)
                    {
                        store(tile, layer.sliding_traffic(operand, tile, shape));
                    }
                }
            }
        }
        for digit in &layer.lattice.digits {
            if has(relevant, digit.dimension) && layer.lattice.exceeds(shape, 0, digit) {
                add(
                    Action::Descend,
                    Label::default(),
                    self.layer_state(index, shape - digit.unit, held),
                );
            }
        }
    }

    fn block_choices(
        &self,
        contexts: &mut Contexts<N>,
        index: u32,
        held: Operands,
        add: &mut impl FnMut(Choice<N>),
    ) {
        let context = contexts.get(index).clone();
        let forced = context.forced_loop(held);
        let mut unindexed = 0;
        for &next in forced.as_ref().map_or(&*context.loops, std::slice::from_ref) {
            let first = State::Sequence {
                context: contexts.follow(self, index, Link::Loop(next)),
                held,
                live: 0,
            };
            add(Choice { action: Action::Loop(next), label: Label::default(), first, rest: None });
            unindexed |= !context.span.loops[next].indexed;
        }
        // Above a loop that indexes it plainly, a tensor would take more space for the same traffic.
        for (at, used) in context.span.uses.iter().enumerate() {
            if used.is_holdable && used.operands & unindexed & !held != 0 {
                let first = State::Block { context: index, held: held | used.operands };
                add(Choice {
                    action: Action::Hold(at),
                    label: context.holdings[at].label,
                    first,
                    rest: None,
                });
            }
        }
    }

    fn sequence_choices(
        &self,
        contexts: &mut Contexts<N>,
        index: u32,
        held: Operands,
        live: Operands,
        add: &mut impl FnMut(Choice<N>),
    ) {
        let context = contexts.get(index).clone();
        let (span, all) = (&context.span, context.tiles.len());
        let uses = || span.uses.iter().zip(&context.holdings);
        let alive = uses().filter(|it| it.0.operands & live != 0).map(|it| it.1.shared_words);
        let alive = Label { words: alive.fold(0, u64::saturating_add), cost: Default::default() };
        if let Some(first) = self.block_state(contexts, index, held | live) {
            add(Choice {
                action: Action::Split { count: all, stored: 0 },
                label: alive,
                first,
                rest: None,
            });
        }
        if live == 0 && context.forced_loop(held).is_some() {
            return;
        }
        for count in 1..all {
            let (head, bits) =
                (contexts.follow(self, index, Link::Head(count)), span.offsets[count]);
            let early = (1 << bits) - 1;
            let crossing = uses().filter(|(used, _)| {
                let open = used.operands & !(held | live);
                used.is_holdable && open & early != 0 && open & !early != 0
            });
            let mut options = vec![(0, alive)];
            for (used, holding) in crossing {
                for at in 0..options.len() {
                    let label = options[at].1.under(holding.label);
                    let fits = label.words <= self.machine.buffer_capacity();
                    options.extend(fits.then_some((options[at].0 | used.operands, label)));
                }
            }
            // A loop is shared only across a gap that some tile under it crosses.
            for (stored, label) in options.into_iter().filter(|it| (live | it.0) >> bits != 0) {
                let Some(first) = self.block_state(contexts, head, (held | live | stored) & early)
                else {
                    break;
                };
                let context = contexts.follow(self, index, Link::Tail(count));
                let rest = Some(State::Sequence {
                    context,
                    held: held >> bits,
                    live: (live | stored) >> bits,
                });
                add(Choice { action: Action::Split { count, stored }, label, first, rest });
            }
        }
    }
}

impl<const N: usize> Context<N> {
    /// A loop that makes every tile yet to be stored smaller, and costs nothing.
    fn forced_loop(&self, held: Operands) -> Option<usize> {
        let open = self
            .span
            .uses
            .iter()
            .filter(|used| used.is_holdable)
            .fold(0, |all, it| all | it.operands)
            & !held;
        self.spare_loops.iter().copied().find(|&next| open & !self.span.loops[next].indexed == 0)
    }
}
