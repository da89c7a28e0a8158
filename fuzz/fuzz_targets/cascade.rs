//! AccelForge's workloads, on any design.
#![no_main]

use plansmith::mapping::Inputs;
use plansmith_fuzz::brief;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(fused) = Inputs::new().text("text", text).fuse(&Default::default(), &brief()) {
        fused.to_svg();
    }
});
