//! The `estimate` module.
