//! The C face of `checkpoint`.
