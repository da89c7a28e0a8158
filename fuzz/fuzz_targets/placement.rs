//! Placement problems and plans.
#![no_main]

use plansmith::placement::{Options, Plan, Problem};
use plansmith_fuzz::{brief, stored};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(plan) = Plan::parse(text) {
        assert_eq!(Plan::parse(&plan.to_json()).unwrap().to_json(), plan.to_json());
        let _ = Problem::parse(stored!("placement.json")).unwrap().score(&plan);
    }
    if let Ok(problem) = Problem::parse(text) {
        assert_eq!(Problem::parse(&problem.to_json()).unwrap().to_json(), problem.to_json());
        if let Ok(solution) = problem.search(&Options::default(), &brief())
            && solution.status.has_answer()
        {
            let _ = problem.score(&Plan::parse(&solution.to_json()).unwrap());
        }
    }
});
