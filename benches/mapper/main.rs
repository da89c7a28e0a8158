//! Benchmark of `mapper`.

fn main() {}
