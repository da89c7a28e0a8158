//! The C face of `runtime`.
