//! Resuming from a journal.

use std::fs;

use plansmith::Status;
use plansmith::tuning::{Goal, Options, Space, Tuner};

use crate::{cube, drive, hill};

#[test]
fn a_run_cut_at_any_byte_goes_on_as_the_whole_one_did() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("journal"), Options::default().with_max_trials(6));
    let resume = || Tuner::resume(&cube(), &options, &path, "hill").unwrap();
    let whole = drive(&mut resume(), 99, hill);
    let bytes = fs::read(&path).unwrap();
    let heading = bytes.iter().position(|&byte| byte == b'\n').unwrap();
    let line_ends = (0..bytes.len()).filter(|&at| bytes[at] == b'\n');
    for cut in (heading..bytes.len()).step_by(37).chain(line_ends).chain([0]) {
        fs::write(&path, &bytes[..cut]).unwrap();
        let kept = bytes[..=cut].iter().filter(|&&byte| byte == b'\n').count().saturating_sub(1);
        assert_eq!(drive(&mut resume(), 99, hill), whole[kept..], "cut at {cut}");
        assert_eq!(resume().trials().len(), 6);
    }
}

#[test]
fn a_stored_journal_opens_and_a_foreign_one_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let space = Space::parse(r#"{"a": [1, 2]}"#).unwrap();
    let entry = r#"{"index":1,"value":2.5,"error":null,"seconds":0.1,"config":{"a":2}}"#;
    let stored = format!("\u{feff}{{\"version\":1,\"label\":\"x\"}}\r\n\r\n{entry}\r\n");
    let open = |text: &str| {
        fs::write(&path, text).unwrap();
        Tuner::resume(&space, &Options::default(), &path, "x")
    };
    for (text, message) in [
        (stored.replace("\"x\"", "\"y\""), "its results are of \"y\""),
        (stored.replace("\"a\":2", "\"a\":3"), "line 3: the space has changed"),
        (stored.replace("\"version\":1", "\"version\":4"), "of version 4"),
        (format!("{stored}{entry}\n"), "line 4: configuration 1 already has a result"),
        (format!("{stored}oops\n"), "line 4"),
        ("my notes".into(), "the heading"),
    ] {
        let error = open(&text).unwrap_err().to_string();
        assert!(error.contains(message) && error.contains("journal"), "{error}");
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
    let tuner = open(&stored).unwrap();
    assert_eq!(tuner.best().unwrap().value, Some(2.5));
    assert!(open(&stored).unwrap_err().to_string().contains("another run"));
}

#[test]
fn results_follow_their_configurations_through_any_change_of_the_space() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let worth = |space: &Space, index| {
        let config: serde_json::Value = space.config(index).unwrap().parse().unwrap();
        Some(10.0 * config["a"].as_f64()? + config["b"].as_f64()?)
    };
    for (text, kept, new) in [
        (r#"{"a": [1, 2], "b": [1, 2]}"#, 0, 4),
        (r#"{"a": [1, 2], "b": [1, 2, 4]}"#, 4, 2),
        (r#"[{"b": 4, "a": 2}, {"a": 3, "b": 1}]"#, 1, 1),
        (r#"{"b": [4, 2, 1], "a": [3, 2, 1]}"#, 7, 2),
    ] {
        let space = Space::parse(text).unwrap();
        let mut tuner = Tuner::resume(&space, &Options::default(), &path, "").unwrap();
        assert_eq!(tuner.trials().len(), kept);
        assert_eq!(drive(&mut tuner, 99, |index| worth(&space, index)).len(), new);
        assert!(tuner.trials().iter().all(|trial| trial.value == worth(&space, trial.index)));
    }
}

#[test]
fn a_failure_with_a_cause_is_tried_again_and_proves_nothing_until_then() {
    let folder = tempfile::tempdir().unwrap();
    let (path, space) =
        (folder.path().join("journal"), Space::parse(r#"{"a": [1, 2, 3]}"#).unwrap());
    let resume = |goal| Tuner::resume(&space, &Options::default().with_goal(goal), &path, "");
    let mut tuner = resume(Goal::Min).unwrap();
    tuner.fail(0, "no such file").and(tuner.tell(1, Some(5.0))).and(tuner.tell(2, None)).unwrap();
    drop(tuner);
    assert!(resume(Goal::Max).unwrap_err().to_string().contains("its goal is min"));

    let mut tuner = resume(Goal::Min).unwrap();
    assert_eq!((tuner.status(), tuner.trials().len()), (Status::Feasible, 3));
    assert_eq!([tuner.ask(), tuner.ask()], [Some(0), None]);
    tuner.release(0).unwrap();
    assert_eq!(drive(&mut tuner, 9, |_| Some(7.0)), [0]);
    assert_eq!((tuner.status(), tuner.best().unwrap().index), (Status::Optimal, 1));
    let trials = tuner.trials().to_vec();
    drop(tuner);
    assert_eq!(resume(Goal::Min).unwrap().trials(), trials);
}
