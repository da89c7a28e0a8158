//! Packs one arena: greedy plans first, then rounds of exact search that close in on the bound.
//!
//! The problem is dynamic storage allocation. `docs/internals.md` derives the bounds.
//!
//! | file | job |
//! | --- | --- |
//! | `shapes` | the problem: items, made of rectangles in time and address |
//! | `components`, `subproblem` | cuts it into independent parts; one such part and its best plan |
//! | `bound`, `antichain` | heights that no plan beats, on one stream and on several |
//! | `sweep`, `first_fit` | greedy plans |
//! | `skyline`, with `boxes` | the exact search for plain rectangles |
//! | `stacking`, `separating`, with `conflicts` | the exact searches for other shapes |
//! | `heuristics`, `budget` | how the exact searches branch, and when they stop |
//! | `search`, `portfolio` | the rounds, and what runs in each |

mod antichain;
mod bound;
mod boxes;
mod budget;
mod components;
mod conflicts;
mod first_fit;
mod heuristics;
mod portfolio;
mod search;
mod separating;
mod shapes;
mod skyline;
mod stacking;
mod subproblem;
mod sweep;

pub(super) use bound::{lower_bound, peak};
pub(super) use first_fit::fill;
pub(super) use search::{Packed, pack};
pub(super) use shapes::{Item, MAX_BYTES, Piece, Shapes};
