//! A span under shared loops: what is left of each einsum, and what holding each tensor there takes.

use std::rc::Rc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::front::Label;
use super::lattice::Shape;
use super::span::{Span, Spans};
use super::states::Setting;

/// What the loops above have left of one einsum: its variables' exponents, and its layer's shape.
pub type Tile = (u64, Shape);
type Tiles = SmallVec<[Tile; 4]>;

/// One of a span's tensors, if it is stored at this depth.
pub struct Holding<const N: usize> {
    /// Its words and its off-chip traffic, when it serves all its einsums in the span.
    pub label: Label<N>,
    /// Its words, if einsums before the span share it.
    pub shared_words: u64,
    /// The fewest words that it takes if it is stored further out.
    pub least_words: u64,
    /// The least off-chip energy if it is stored here or further in, and the part of that which the
    /// whole cascade's floor may have counted.
    pub off_chip: [f64; 2],
}

pub struct Context<const N: usize> {
    pub span: Rc<Span>,
    pub tiles: Tiles,
    pub holdings: Vec<Holding<N>>,
    /// The least on-chip energy and array cycles of its einsums here, and with no loop above them.
    pub on_chip: [[f64; 2]; 2],
    /// The indices of the span's loops that can come next; of those that are alike, only the first.
    pub loops: SmallVec<[usize; 8]>,
    /// Those of them that take nothing that the array could use.
    pub spare_loops: SmallVec<[usize; 4]>,
    span_index: usize,
}

/// How one context leads to another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Link {
    /// One more of the span's loops.
    Loop(usize),
    /// So many of its first einsums.
    Head(usize),
    /// All but so many.
    Tail(usize),
}

/// The contexts that a search has met.
#[derive(Default)]
pub struct Contexts<const N: usize> {
    pub spans: Spans,
    all: Vec<Rc<Context<N>>>,
    by_tiles: HashMap<(usize, Tiles), u32>,
    links: HashMap<(u32, Link), u32>,
}

impl<const N: usize> Contexts<N> {
    pub fn get(&self, index: u32) -> &Rc<Context<N>> {
        &self.all[index as usize]
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// Some einsums under no loop.
    pub fn outermost(&mut self, setting: &Setting<N>, einsums: std::ops::Range<usize>) -> u32 {
        let structure = setting.structure;
        let whole =
            |at: usize| (structure.members[at].exponents, structure.layer(at).lattice.whole());
        let span = self.spans.of(structure, einsums.clone());
        self.intern(setting, span, einsums.map(whole).collect())
    }

    pub fn follow(&mut self, setting: &Setting<N>, from: u32, link: Link) -> u32 {
        if let Some(&known) = self.links.get(&(from, link)) {
            return known;
        }
        let context = self.get(from).clone();
        let (einsums, tiles) = (&context.span.einsums, &context.tiles);
        let mut span_of = |einsums| self.spans.of(setting.structure, einsums);
        let (span, tiles) = match link {
            Link::Loop(index) => {
                let cut =
                    |(tile, &(_, field, digit)): (&Tile, &(usize, u64, super::lattice::Digit))| {
                        (tile.0 - (1 << field.trailing_zeros()), tile.1 - digit.unit)
                    };
                (
                    context.span_index,
                    tiles.iter().zip(&context.span.loops[index].parts).map(cut).collect(),
                )
            }
            Link::Head(count) => {
                (span_of(einsums.start..einsums.start + count), tiles[..count].into())
            }
            Link::Tail(count) => {
                (span_of(einsums.start + count..einsums.end), tiles[count..].into())
            }
        };
        let index = self.intern(setting, span, tiles);
        self.links.insert((from, link), index);
        index
    }

    fn intern(&mut self, setting: &Setting<N>, span: usize, tiles: Tiles) -> u32 {
        *self.by_tiles.entry((span, tiles)).or_insert_with_key(|(_, tiles)| {
            self.all.push(Rc::new(Context::new(
                setting,
                span,
                self.spans.all[span].clone(),
                tiles,
            )));
            self.all.len() as u32 - 1
        })
    }
}

impl<const N: usize> Context<N> {
    fn new(setting: &Setting<N>, span_index: usize, span: Rc<Span>, tiles: &Tiles) -> Self {
        let layer_of = |einsum: usize| setting.layer_of(span.einsums.start + einsum);
        let mut on_chip = [[0.0; 2]; 2];
        for (einsum, tile) in tiles.iter().enumerate() {
            let (layer, floor, _) = layer_of(einsum);
            for (sum, shape) in on_chip.iter_mut().zip([tile.1, layer.lattice.whole()]) {
                *sum = std::array::from_fn(|each| sum[each] + floor.at(shape)[each]);
            }
        }
        let holding = |used: &super::span::Use| {
            let ((einsum, operand), is_shared) = (used.first, used.operands.count_ones() > 1);
            let ((layer, floor, _), shape) = (layer_of(einsum), tiles[einsum].1);
            let own = layer.tile(operand, shape);
            let shared = shared_tile(used.size, own, layer.tile(operand, layer.lattice.whole()));
            let words = |values| setting.words(&layer.operands()[operand], values);
            let moved = if is_shared && !used.is_produced { shared } else { own };
            let crosses = used.is_written || !used.is_produced;
            let cost =
                floor.prices[operand].fetch.of(moved as f64 * layer.lattice.count(shape) as f64);
            let off_chip =
                [shape, layer.lattice.whole()].map(|it| floor.off_chip(layer, operand, it));
            Holding {
                label: Label {
                    words: words(if is_shared { shared } else { own }),
                    cost: if crosses { cost } else { Default::default() },
                },
                shared_words: words(shared),
                least_words: words(own),
                off_chip: if crosses { off_chip } else { [0.0; 2] },
            }
        };
        let mut loops: SmallVec<[usize; 8]> = SmallVec::new();
        for (index, shared) in span.loops.iter().enumerate() {
            let is_left = shared.parts.iter().zip(tiles).all(|(part, tile)| tile.0 & part.1 > 0);
            let stands_in =
                |&earlier: &usize| span.loops[earlier].is_like(shared, setting.is_rough);
            if is_left && !loops.iter().any(stands_in) {
                loops.push(index);
            }
        }
        let is_spare = |&index: &usize| {
            span.loops[index].parts.iter().zip(tiles).enumerate().all(|(einsum, (part, tile))| {
                let (layer, _, table) = layer_of(einsum);
                layer.lattice.exceeds(tile.1, table.needed, &part.2)
            })
        };
        Self {
            holdings: span.uses.iter().map(holding).collect(),
            spare_loops: loops.iter().copied().filter(is_spare).collect(),
            tiles: tiles.clone(),
            span,
            on_chip,
            loops,
            span_index,
        }
    }
}

/// The tile of a tensor that several einsums share: the same part of all its `size` values as
/// `tile` is of the `whole` that one of them touches.
pub fn shared_tile(size: u64, tile: u64, whole: u64) -> u64 {
    match size == whole {
        true => tile,
        false => (u128::from(size) * u128::from(tile)).div_ceil(whole.into()) as u64,
    }
}
