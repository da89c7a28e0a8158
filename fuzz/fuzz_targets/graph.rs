//! Kernel graphs.
#![no_main]

use plansmith::memory::{Graph, Options};
use plansmith_fuzz::brief;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(graph) = Graph::parse(text) else { return };
    assert_eq!(Graph::parse(&graph.to_json()).unwrap().to_json(), graph.to_json());
    let options = Options::default();
    let Ok(plan) = graph.plan(&options, &brief()) else { return };
    let offsets: Vec<u64> = plan.placements.iter().map(|at| at.offset.unwrap_or(0)).collect();
    assert_eq!(graph.check(&offsets, &options).unwrap().violation, None);
});
