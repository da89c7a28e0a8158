//! The C face of `placement`.
