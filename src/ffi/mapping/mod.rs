//! The C face of `mapping`.
