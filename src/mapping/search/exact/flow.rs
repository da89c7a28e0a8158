//! The words on one route, as temporal loops are added from the inside out.
//!
//! The steps of the loops so far are counted exactly, as in the cost model. The steps of the loops
//! still to come are bounded from below. `model/transfer.rs` states the rules that both follow.

use super::setting::Route;
use crate::mapping::model::array::Served;
use crate::mapping::model::footprint::{Extents, Footprint, Shift};
use crate::mapping::spec::names::{has, members};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// The child's tile is still growing.
    #[default]
    TileGrowing,
    /// No loop has moved the tile yet.
    Stationary,
    /// It has moved along windows only.
    Sliding,
    /// Later loops can change nothing.
    Counted,
}

/// The loops still to come.
#[derive(Clone, Copy, Debug)]
pub struct RemainingLoops {
    /// The box of the loops so far, which is the next loop's stride.
    pub extents: Extents,
    /// The product of each dimension's temporal factors to come.
    pub left: Extents,
    /// The dimensions that have any.
    pub open: u32,
    /// The product of them all.
    pub steps: u64,
}

impl RemainingLoops {
    pub fn new(extents: Extents, left: Extents) -> Self {
        let open = left
            .iter()
            .enumerate()
            .fold(0, |set, (dimension, &left)| set | u32::from(left > 1) << dimension);
        Self { extents, left, open, steps: left.iter().product() }
    }

    #[inline]
    pub fn take(&mut self, dimension: usize, count: u64) {
        self.extents[dimension] *= count;
        self.left[dimension] /= count;
        self.steps /= count;
        self.open &= !(u32::from(self.left[dimension] == 1) << dimension);
    }

    /// The product of the factors to come in some dimensions.
    #[inline]
    fn steps_over(&self, dimensions: u32) -> f64 {
        members(dimensions & self.open).map(|dimension| self.left[dimension]).product::<u64>()
            as f64
    }
}

/// Words for one instance of the level: what one child needs, and what the level sends.
#[derive(Clone, Copy, Debug, Default)]
pub struct Words {
    pub needed: f64,
    pub sent: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Flow {
    pub phase: Phase,
    /// Whether a step may still be forwarded.
    may_forward: bool,
    /// Whether any loop has been added since the child's tile was fixed.
    has_loops: bool,
    /// The windows that have moved.
    moved: u8,
    /// The words of one child's tile.
    tile: f64,
    /// The words fetched on a step like the first move.
    slide: f64,
    /// The different tiles among the children. The level sends each once, by multicast.
    tiles: f64,
    /// The words of the steps that are counted so far.
    known: Words,
    /// The words that children have taken from their neighbours in those steps.
    pub forwarded: f64,
    /// The accesses saved and the words forwarded in one run of the innermost loop.
    run_saves: f64,
    run_forwards: f64,
    /// The tile's width along each window.
    widths: Shift,
    /// How far apart the children's tiles lie along each window. No longer move is forwarded.
    spans: Shift,
    first_shift: Shift,
    /// One stride of every loop so far. A step of the next loop moves by its own stride less this.
    inner: Shift,
}

/// The dimensions that move a window.
#[inline]
fn movers(tensor: &Footprint, window: usize) -> u32 {
    tensor.windows[window].iter().fold(0, |set, term| set | 1 << term.0)
}

impl Flow {
    /// The flow once its child's tile has these extents.
    pub fn open(
        route: &Route,
        tensor: &Footprint,
        extents: &Extents,
        all: Served,
        spans: Shift,
    ) -> Self {
        let mut widths = Shift::default();
        for (width, terms) in widths.iter_mut().zip(&tensor.windows) {
            *width = Footprint::window_width(terms, extents) as i64;
        }
        let repeats = !route.has_temporal_reuse && route.disjoint_tiles < route.children;
        let may_forward = route.forwards && (repeats || spans != Shift::default());
        let tile = tensor.words(extents) as f64;
        Self {
            phase: Phase::Stationary,
            may_forward,
            tile,
            slide: tile,
            tiles: all.tiles as f64,
            widths,
            spans,
            ..Self::default()
        }
    }

    /// The least that the route multiplies a child's accesses by, if the child only passes them on.
    #[inline]
    pub fn least_ratio(&self, route: &Route) -> f64 {
        match self.phase {
            Phase::Counted if self.forwarded > 0.0 => {
                route.children * self.known.sent
                    / (self.known.needed * route.children - self.forwarded)
            }
            Phase::Counted => self.tiles,
            _ => route.least_ratio,
        }
    }

    /// The least share of the words that a child needs which the model counts as its fills. Like
    /// Timeloop, it spreads what one array forwards over the children of all arrays.
    #[inline]
    pub fn least_filled_share(&self, route: &Route, tensor: &Footprint) -> f64 {
        let is_forwarded = match self.phase {
            Phase::TileGrowing => {
                route.forwards && (tensor.sliding != 0 || !route.has_temporal_reuse)
            }
            _ => self.may_forward,
        };
        if is_forwarded { route.children / route.all_children } else { 1.0 }
    }

    /// Counts the last `steps` steps as whole fetches.
    #[inline]
    fn refetch_on_rest(&mut self, steps: f64) {
        self.phase = Phase::Counted;
        self.known.needed += steps * self.tile;
        self.known.sent += steps * self.tile * self.tiles;
        if self.slide == self.tile {
            self.known.sent -= steps * self.run_saves;
            self.forwarded += steps * self.run_forwards;
        }
    }

    /// Counts the flow to its end if the order of the remaining `steps` cannot matter.
    #[inline]
    pub fn count_if_settled(&mut self, route: &Route, tensor: &Footprint, steps: f64) {
        // Once two windows have moved, no later step can repeat the first move.
        let never_slides_again = tensor.is_simple && self.moved.count_ones() > 1;
        if self.phase != Phase::Counted
            && !self.may_forward
            && (!route.has_temporal_reuse || route.source.is_none() || never_slides_again)
        {
            self.refetch_on_rest(steps);
        }
    }

    /// The words of the tile that are new after a move.
    #[inline]
    fn slide_words(&self, tensor: &Footprint, shift: &Shift) -> f64 {
        let kept =
            self.widths.iter().zip(shift).take(tensor.windows.len()).filter(|(_, by)| **by != 0);
        self.tile
            - kept.fold(self.tile, |words, (&width, by)| {
                words / width as f64 * (width - by.abs()).max(0) as f64
            })
    }

    /// Adds a loop outside the others. `serve` says how the array serves a step with some shift;
    /// if it cannot say, neither can this.
    #[inline]
    pub fn add_loop(
        &mut self,
        route: &Route,
        tensor: &Footprint,
        rest: &RemainingLoops,
        (dimension, count): (usize, u64),
        mut serve: impl FnMut(Shift) -> Option<Served>,
    ) -> Option<()> {
        if has(tensor.non_sliding(), dimension) {
            self.may_forward &= self.has_loops;
            self.refetch_on_rest(rest.steps as f64);
            return Some(());
        }
        let outside = (rest.steps / count) as f64;
        let (times, is_innermost) =
            ((count - 1) as f64 * outside, !std::mem::replace(&mut self.has_loops, true));
        let own = tensor.shift(dimension, rest.extents[dimension]);
        let shift: Shift = std::array::from_fn(|window| own[window] - self.inner[window]);
        self.inner = std::array::from_fn(|window| own[window] + self.inner[window]);
        self.moved |=
            own.iter().enumerate().fold(0, |set, (window, by)| set | u8::from(*by != 0) << window);
        if self.phase == Phase::Stationary && self.moved != 0 {
            (self.phase, self.first_shift) = (Phase::Sliding, shift);
            self.slide =
                if route.has_temporal_reuse { self.slide_words(tensor, &shift) } else { self.tile };
        }
        let words = match shift {
            _ if !route.has_temporal_reuse => self.tile,
            _ if shift == Shift::default() => 0.0,
            _ if shift == self.first_shift => self.slide,
            _ => self.tile,
        };
        self.may_forward &= !is_innermost || words > 0.0;
        self.known.needed += times * words;
        self.known.sent += times * words * self.tiles;
        if self.may_forward && words == self.slide {
            let (mut saves, mut forwards) = (0.0, 0.0);
            if shift.iter().zip(&self.spans).all(|(by, span)| by.abs() <= *span) {
                let left = serve(shift)?;
                (saves, forwards) = (
                    words * (self.tiles - left.tiles as f64),
                    words * (route.children - left.children as f64),
                );
            }
            if is_innermost {
                (self.run_saves, self.run_forwards) =
                    (saves * (count - 1) as f64, forwards * (count - 1) as f64);
            } else {
                self.known.sent -= times * (saves + self.run_saves);
                self.forwarded += times * (forwards + self.run_forwards);
            }
        }
        self.count_if_settled(route, tensor, outside);
        Some(())
    }

    /// A lower bound on the words, whatever the next loop is.
    #[inline]
    pub fn least(&self, route: &Route, tensor: &Footprint, rest: &RemainingLoops) -> Words {
        let Words { mut needed, mut sent } = self.known;
        if self.phase == Phase::Counted {
            return self.known;
        }
        if self.phase != Phase::TileGrowing {
            let (steps, non_sliding) = (rest.steps as f64, rest.steps_over(tensor.non_sliding()));
            // Only loops along the window that moved first can spare the child a whole fetch.
            let whole = match self.moved.count_ones() {
                _ if !route.has_temporal_reuse => steps,
                0 => non_sliding,
                1 if tensor.is_simple => {
                    rest.steps_over(!movers(tensor, self.moved.trailing_zeros() as usize))
                }
                _ if tensor.is_simple => steps,
                _ => non_sliding,
            };
            needed += whole * self.tile;
            let others = if !route.has_temporal_reuse {
                0.0
            } else if self.may_forward {
                route.disjoint_tiles
            } else {
                self.tiles
            };
            sent += self.tile * (non_sliding * self.tiles + (whole - non_sliding) * others)
                - steps * self.run_saves;
        }
        Words { needed: needed.max(route.child_words), sent: sent.max(route.level_words) }
    }

    /// For a stationary tile: a lower bound on the words for each dimension that the next loop may have.
    /// The result is the least of them.
    #[inline]
    pub fn least_by_next_loop(
        &self,
        route: &Route,
        tensor: &Footprint,
        rest: &RemainingLoops,
        smallest_prime: impl Fn(usize) -> u64,
        mut note: impl FnMut(u32, Words),
    ) -> Words {
        let (steps, non_sliding) = (rest.steps as f64, tensor.non_sliding());
        let fetching = |steps: f64| Words {
            needed: self.known.needed + steps * self.tile,
            sent: self.known.sent + steps * self.tile * self.tiles,
        };
        let mut stationary = if route.has_temporal_reuse {
            fetching(rest.steps_over(tensor.relevant))
        } else {
            self.least(route, tensor, rest)
        };
        let mut least = stationary;
        let lesser =
            |a: Words, b: Words| Words { needed: a.needed.min(b.needed), sent: a.sent.min(b.sent) };
        for dimension in members(tensor.sliding & rest.open) {
            if !route.has_temporal_reuse || !tensor.is_simple {
                (stationary, least) =
                    (self.least(route, tensor, rest), self.least(route, tensor, rest));
                note(1 << dimension, stationary);
                continue;
            }
            let shift = tensor.shift(dimension, rest.extents[dimension]);
            let window = shift.iter().position(|by| *by != 0).unwrap_or(0);
            let (along, slide) =
                (movers(tensor, window) & rest.open, self.slide_words(tensor, &shift));
            // The share of all steps that fetch a whole tile, and that surely fetch a slide.
            let whole = 1.0 / rest.steps_over(along);
            let sliding = 1.0
                - if along.count_ones() == 1 {
                    whole
                } else {
                    1.0 / smallest_prime(dimension) as f64
                };
            let bounded = |needed: f64, sent: f64| Words {
                needed: needed.max(route.child_words),
                sent: sent.max(route.level_words),
            };
            let each = whole * self.tile + sliding * slide;
            let relevant = rest.steps_over(tensor.relevant);
            stationary = lesser(stationary, bounded(each * relevant, each * relevant * self.tiles));
            let mut sent = each * steps * self.tiles;
            if self.may_forward {
                // No neighbour holds the words of a step that leaves the windows, or outruns the array.
                let unforwarded = rest.steps_over(non_sliding) * self.tile
                    + if shift[window] > self.spans[window] {
                        steps * (1.0 - 1.0 / smallest_prime(dimension) as f64) * slide
                    } else {
                        0.0
                    };
                sent =
                    unforwarded * self.tiles + (each * steps - unforwarded) * route.disjoint_tiles;
            }
            note(1 << dimension, bounded(each * steps, sent));
            least = lesser(least, bounded(each * steps, sent));
        }
        let mut moving = fetching(steps);
        moving.sent -= steps * self.run_saves;
        note(non_sliding, moving);
        note(!tensor.relevant, stationary);
        lesser(least, stationary)
    }
}
