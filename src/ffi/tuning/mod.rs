//! The C face of `tuning`.
