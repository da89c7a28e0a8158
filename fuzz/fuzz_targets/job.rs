//! Job files, models' configs, and the settings and logs of runs.
#![no_main]

use plansmith::placement::Options;
use plansmith::job::Job;
use plansmith::{llm, train};
use plansmith_fuzz::brief;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(job) = train::Job::parse(text) {
        let _ = job.search(&train::Options::default(), &brief());
    }
    if let Ok(model) = llm::Model::parse(text) {
        let _ = model.sizes(4096);
    }
    let Ok(job) = Job::parse(text).or_else(|_| Job::from_run(text, "")) else { return };
    if let Ok(answer) = job.search(None, &Options::default(), &brief()) {
        answer.to_json();
    }
});
