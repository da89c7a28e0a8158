//! What a replay and a search give back.

pub(crate) mod score;
pub(crate) mod solution;
mod timeline;
