//! What the benchmarks share. Each uses a part.
#![allow(dead_code)]

#[path = "../tests/common/mod.rs"]
mod files;

#[allow(unused_imports)]
pub use files::{repository, shared};

/// The word printed beside a target.
pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

fn megabytes(key: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = status.split_whitespace().skip_while(|word| *word != key).nth(1);
    kibibytes.map_or(f64::NAN, |number| number.parse::<f64>().unwrap() * 1.024e-3)
}

/// The memory that this process holds; NaN outside Linux.
pub fn held_megabytes() -> f64 {
    megabytes("VmRSS:")
}

/// The most that it has held.
pub fn peak_megabytes() -> f64 {
    megabytes("VmHWM:")
}
