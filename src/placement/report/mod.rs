//! What a replay and a search give back.

mod picture;
pub(crate) mod score;
pub(crate) mod solution;
