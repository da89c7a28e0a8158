//! The C face of `estimate`.
