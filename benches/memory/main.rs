//! Benchmark of `memory`.

fn main() {}
