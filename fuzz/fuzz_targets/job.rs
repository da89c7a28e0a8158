//! Job files.
#![no_main]

use plansmith::placement::Options;
use plansmith::job::Job;
use plansmith_fuzz::brief;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(job) = Job::parse(text) else { return };
    if let Ok(answer) = job.search(None, &Options::default(), &brief()) {
        answer.to_json();
    }
});
