//! Benchmark of `runtime`.

fn main() {}
