//! The C face of `memory`.
