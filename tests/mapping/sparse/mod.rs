//! Sparse designs.

mod files;
mod fresh;
mod random;
mod spatial;
mod walker;
