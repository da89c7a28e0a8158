//! Sparse designs.

mod files;
mod fresh;
mod random;
mod real_data;
mod spatial;
mod walker;
