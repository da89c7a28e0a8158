//! The words on one route, as temporal loops are added from the inside out.
//!
//! The steps of the loops so far are counted exactly, as in the cost model. The steps of the loops
//! still to come are bounded from below.

use super::setting::Route;
use crate::mapping::model::array::Served;
use crate::mapping::model::footprint::{Extents, Footprint, Shift};
use crate::mapping::spec::names::{has, members};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// The child's tile is still growing.
    #[default]
    Unopened,
    /// No loop has moved the tile yet.
    Still,
    /// It has moved along windows only.
    Sliding,
    /// Later loops can change nothing.
    Sealed,
}

/// The loops still to come.
#[derive(Clone, Copy, Debug)]
pub struct Rest {
    /// The box of the loops so far, which is the next loop's stride.
    pub extents: Extents,
    /// The product of each dimension's temporal factors to come.
    pub left: Extents,
    /// The dimensions that have any.
    pub open: u32,
    pub steps: u64,
}

impl Rest {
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
    pub links: bool,
    has_loops: bool,
    /// The windows that have moved.
    moved: u8,
    tile: f64,
    /// The words fetched on a step like the first move.
    slide: f64,
    pub tiles: f64,
    pub known: Words,
    pub forwarded: f64,
    /// The accesses saved and the words forwarded in one run of the innermost loop.
    run_saves: f64,
    run_forwards: f64,
    widths: Shift,
    spans: Shift,
    first_shift: Shift,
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
        let repeats = !route.remembers && route.lone_tiles < route.children;
        let links = route.forwards && (repeats || spans != Shift::default());
        let tile = tensor.words(extents) as f64;
        Self {
            phase: Phase::Still,
            links,
            tile,
            slide: tile,
            tiles: all.tiles as f64,
            widths,
            spans,
            ..Self::default()
        }
    }

    /// Counts the last `steps` steps as whole fetches.
    #[inline]
    fn seal(&mut self, steps: f64) {
        self.phase = Phase::Sealed;
        self.known.needed += steps * self.tile;
        self.known.sent += steps * self.tile * self.tiles;
        if self.slide == self.tile {
            self.known.sent -= steps * self.run_saves;
            self.forwarded += steps * self.run_forwards;
        }
    }

    /// Seals the flow if the order of the remaining `steps` cannot matter.
    #[inline]
    pub fn settle(&mut self, route: &Route, tensor: &Footprint, steps: f64) {
        let is_lost = tensor.is_simple && self.moved.count_ones() > 1;
        if self.phase != Phase::Sealed
            && !self.links
            && (!route.remembers || route.source.is_none() || is_lost)
        {
            self.seal(steps);
        }
    }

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
        rest: &Rest,
        (dimension, count): (usize, u64),
        mut serve: impl FnMut(Shift) -> Option<Served>,
    ) -> Option<()> {
        if has(tensor.relevant & !tensor.sliding, dimension) {
            self.links &= self.has_loops;
            self.seal(rest.steps as f64);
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
        if self.phase == Phase::Still && self.moved != 0 {
            (self.phase, self.first_shift) = (Phase::Sliding, shift);
            self.slide = if route.remembers { self.slide_words(tensor, &shift) } else { self.tile };
        }
        let words = match shift {
            _ if !route.remembers => self.tile,
            _ if shift == Shift::default() => 0.0,
            _ if shift == self.first_shift => self.slide,
            _ => self.tile,
        };
        self.links &= !is_innermost || words > 0.0;
        self.known.needed += times * words;
        self.known.sent += times * words * self.tiles;
        if self.links && words == self.slide {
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
        self.settle(route, tensor, outside);
        Some(())
    }

    /// A lower bound on the words, for a flow that is not still.
    #[inline]
    pub fn least(&self, route: &Route, tensor: &Footprint, rest: &Rest) -> Words {
        let Words { mut needed, mut sent } = self.known;
        if self.phase == Phase::Sealed {
            return self.known;
        }
        if self.phase != Phase::Unopened {
            let (steps, lone) =
                (rest.steps as f64, rest.steps_over(tensor.relevant & !tensor.sliding));
            // Only loops along the window that moved first can spare the child a whole fetch.
            let whole = match self.moved.count_ones() {
                _ if !route.remembers => steps,
                0 => lone,
                1 if tensor.is_simple => {
                    rest.steps_over(!movers(tensor, self.moved.trailing_zeros() as usize))
                }
                _ if tensor.is_simple => steps,
                _ => lone,
            };
            needed += whole * self.tile;
            let others = if !route.remembers {
                0.0
            } else if self.links {
                route.lone_tiles
            } else {
                self.tiles
            };
            sent +=
                self.tile * (lone * self.tiles + (whole - lone) * others) - steps * self.run_saves;
        }
        Words { needed: needed.max(route.child_words), sent: sent.max(route.level_words) }
    }

    /// For a still flow: a lower bound on the words for each dimension that the next loop may have.
    /// The result is the least of them.
    #[inline]
    pub fn outlook(
        &self,
        route: &Route,
        tensor: &Footprint,
        rest: &Rest,
        smallest_prime: impl Fn(usize) -> u64,
        mut note: impl FnMut(u32, Words),
    ) -> Words {
        let (steps, lone) = (rest.steps as f64, tensor.relevant & !tensor.sliding);
        let fetching = |steps: f64| Words {
            needed: self.known.needed + steps * self.tile,
            sent: self.known.sent + steps * self.tile * self.tiles,
        };
        let mut resting = if route.remembers {
            fetching(rest.steps_over(tensor.relevant))
        } else {
            self.least(route, tensor, rest)
        };
        let mut least = resting;
        let lesser =
            |a: Words, b: Words| Words { needed: a.needed.min(b.needed), sent: a.sent.min(b.sent) };
        for dimension in members(tensor.sliding & rest.open) {
            if !route.remembers || !tensor.is_simple {
                (resting, least) =
                    (self.least(route, tensor, rest), self.least(route, tensor, rest));
                note(1 << dimension, resting);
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
            resting = lesser(resting, bounded(each * relevant, each * relevant * self.tiles));
            let mut sent = each * steps * self.tiles;
            if self.links {
                let unforwarded = rest.steps_over(lone) * self.tile
                    + if shift[window] > self.spans[window] {
                        steps * (1.0 - 1.0 / smallest_prime(dimension) as f64) * slide
                    } else {
                        0.0
                    };
                sent = unforwarded * self.tiles + (each * steps - unforwarded) * route.lone_tiles;
            }
            note(1 << dimension, bounded(each * steps, sent));
            least = lesser(least, bounded(each * steps, sent));
        }
        let mut moving = fetching(steps);
        moving.sent -= steps * self.run_saves;
        note(lone, moving);
        note(!tensor.relevant, resting);
        lesser(least, resting)
    }
}
