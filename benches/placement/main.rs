//! Benchmark of `placement`.

fn main() {}
