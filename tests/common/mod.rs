//! What the integration tests and the benchmarks share. Each uses a part.
#![allow(dead_code)]

pub mod onnx;

use std::io::Write;
use std::path::{Path, PathBuf};

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path under `../shared`; if that is absent, says that the check is skipped.
pub fn shared(path: &str) -> Option<PathBuf> {
    let folder = repository("../shared");
    if !folder.is_dir() {
        // Written directly, since the harness hides what a passing test prints.
        let _ = writeln!(std::io::stderr(), "skipped: ../shared/{path} is absent");
        return None;
    }
    Some(folder.join(path))
}

/// What a run of the command gave.
#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

/// Runs the command from the repository's root.
#[cfg(feature = "cli")]
pub fn plansmith(arguments: &[&str]) -> Run {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_plansmith"));
    let output = command.args(arguments).current_dir(repository("")).output().unwrap();
    Run {
        status: output.status.code().expect("the command was killed"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Settings for a quick property test that tries the same cases in every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
