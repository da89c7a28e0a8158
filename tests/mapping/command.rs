//! `plansmith map eval`.
#![cfg(feature = "cli")]

use std::os::unix::fs::PermissionsExt;

use crate::common::{plansmith, repository};

const DESIGN: [&str; 4] =
    ["map", "eval", "examples/mapping/accelerator.yaml", "examples/mapping/conv.yaml"];
const MAPPING: &str = "examples/mapping/mapping.yaml";

#[test]
fn the_exit_status_tells_valid_invalid_and_bad_input_apart() {
    let folder = tempfile::tempdir().unwrap();
    let [written, chart] =
        ["map.yaml", "chart.svg"].map(|name| folder.path().join(name).display().to_string());
    let run = plansmith(
        &[&DESIGN[..], &[MAPPING, "--json", "--output", &written, "--plot", &chart]].concat(),
    );
    assert_eq!((run.status, &run.json()["computes"]), (0, &(64 * 32 * 28 * 28 * 9).into()));
    assert_eq!(plansmith(&[&DESIGN[..], &[&written, "--json"]].concat()).json(), run.json());
    assert!(std::fs::read_to_string(chart).unwrap().contains("Registers"));
    assert!(
        plansmith(&[&DESIGN[..], &[MAPPING]].concat())
            .stdout
            .contains("from Timeloop's built-in figures")
    );

    let narrow = plansmith(&[&DESIGN[..], &[MAPPING, "-D", "columns=8", "--json"]].concat());
    assert_eq!((narrow.status, &narrow.json()["invalid"]), (1, &"fanout".into()));
    let unmapped = plansmith(&DESIGN);
    assert!(unmapped.status == 2 && unmapped.stderr.contains("no `mapping`"));
}

#[test]
fn accelergy_is_run_for_its_tables() {
    let folder = tempfile::tempdir().unwrap();
    let (stand_in, tables) =
        (folder.path().join("accelergy"), repository("examples/mapping/tables.yaml"));
    let script = format!(
        "#!/bin/sh\nfor last; do :; done\n/bin/cp '{}' \"$last/ERT.yaml\"\n: > \"$last/ART.yaml\"\n",
        tables.display()
    );
    let run = || {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_plansmith"));
        command
            .args(DESIGN)
            .args([MAPPING, "--accelergy"])
            .env("PATH", folder.path())
            .current_dir(repository(""))
            .output()
            .unwrap()
    };
    assert!(String::from_utf8_lossy(&run().stderr).contains("cannot run `accelergy`"));
    std::fs::write(&stand_in, script).unwrap();
    std::fs::set_permissions(&stand_in, std::fs::Permissions::from_mode(0o755)).unwrap();
    assert!(String::from_utf8_lossy(&run().stdout).contains("from the ERT"));
}
