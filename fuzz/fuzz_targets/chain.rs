//! Checkpoint chains.
#![no_main]

use plansmith::checkpoint::{Chain, Options, smallest_budget, solve};
use plansmith_fuzz::brief;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(chain) = Chain::parse(text) else { return };
    assert_eq!(Chain::parse(&chain.to_json()).unwrap(), chain);
    for options in [Options::default(), Options::default().with_slots(20)] {
        if let Ok(Some(budget)) = smallest_budget(&chain, &options) {
            assert!(solve(&chain, budget, &options, &brief()).unwrap().status.has_answer());
        }
    }
});
