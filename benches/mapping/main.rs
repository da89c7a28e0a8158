//! Benchmark of `mapping`.

fn main() {}
