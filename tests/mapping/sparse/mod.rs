//! Sparse designs.

mod fresh;
mod random;
mod walker;
