//! Tables of buffers, and of offsets to check.
#![no_main]

use plansmith::memory::{Input, Options, Problem};
use plansmith_fuzz::{brief, stored};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let options = Options::default();
    let _ = Input::parse(stored!("buffers.csv")).unwrap().check_csv(text, &options);
    let Ok(problem) = Problem::parse(text) else { return };
    let plan = problem.plan(&options, &brief()).unwrap();
    plan.to_svg();
    if plan.status.has_answer() {
        let offsets: Vec<u64> = plan.placements.iter().filter_map(|placed| placed.offset).collect();
        assert_eq!(problem.check(&offsets, &options).unwrap().violation, None);
        problem.to_csv(Some(&plan)).unwrap();
    }
});
