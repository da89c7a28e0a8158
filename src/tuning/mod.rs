//! The `tuning` module.
