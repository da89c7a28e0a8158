//! YAML text as a tree.
