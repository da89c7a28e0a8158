//! Tuning spaces and journals.
#![no_main]

use plansmith::tuning::{Options, Space, Tuner};
use plansmith_fuzz::stored;

fn try_a_few(mut tuner: Tuner) {
    for value in [Some(1.0), None, Some(3.0), Some(2.0)] {
        let Some(index) = tuner.ask() else { break };
        tuner.config(index).unwrap();
        tuner.tell(index, value).unwrap();
    }
    tuner.to_json();
    tuner.to_html().unwrap();
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let options = Options::default();
    if let Some(space) = Space::parse(text).ok().filter(|space| space.count() < 1000) {
        try_a_few(Tuner::new(&space, &options).unwrap());
    } else if text.contains("label") {
        let journal = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&journal, text).unwrap();
        let space = Space::parse(stored!("space.json")).unwrap();
        if let Ok(tuner) = Tuner::resume(&space, &options, &journal, "true") {
            try_a_few(tuner);
        }
    }
});
