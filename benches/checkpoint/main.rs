//! Benchmark of `checkpoint`.

fn main() {}
