//! Packs one arena: greedy plans first, then rounds of exact search that close in on the bound.

mod antichain;
mod bound;
mod budget;
mod conflicts;
mod first_fit;
mod guide;
mod outline;
mod parts;
mod region;
mod search;
mod separating;
mod shapes;
mod skyline;
mod stacking;
mod sweep;

pub(super) use bound::{lower_bound, peak};
pub(super) use first_fit::fill;
pub(super) use search::{Packed, pack};
pub(super) use shapes::{Item, MAX_BYTES, Piece, Shapes};
