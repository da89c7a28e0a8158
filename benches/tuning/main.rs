//! Benchmark of `tuning`.

fn main() {}
