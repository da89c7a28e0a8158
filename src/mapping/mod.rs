//! The `mapping` module.
