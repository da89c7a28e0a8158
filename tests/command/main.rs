//! What every subcommand does alike with files, numbers and signals.
#![cfg(all(feature = "cli", unix))]

#[path = "../common/mod.rs"]
mod common;

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use common::{plansmith, repository};
use rustix::process::{Pid, Signal, kill_process};

fn assert_refused(words: &[&str], cause: &str) {
    let run = plansmith(words);
    assert!(run.status == 2 && run.stderr.contains(cause), "{words:?}: {run:?}");
}

#[test]
fn an_input_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let [input, link] = ["input", "link"].map(|name| format!("{}/{name}", folder.path().display()));
    std::os::unix::fs::symlink(&input, &link).unwrap();
    let design = "examples/mapping/accelerator.yaml examples/mapping/conv.yaml";
    for (file, words) in [
        ("memory/graph.json", "memory IN --output OUT".to_owned()),
        ("checkpoint/resnet50.json", "checkpoint IN --plot OUT".into()),
        ("placement/ppo-8gpu.json", "place IN --trace OUT".into()),
        ("mapping/mapping.yaml", format!("map eval {design} IN --output OUT")),
        ("mapping/tables.yaml", format!("map search {design} IN --output OUT")),
        ("tuning/deflate.json", format!("tune IN -o {input}.tuning --plot OUT -- true")),
    ] {
        let original = fs::read(repository("examples").join(file)).unwrap();
        fs::write(&input, &original).unwrap();
        for output in [&input, &link] {
            let words = words.replace("IN", &input).replace("OUT", output);
            assert_refused(&words.split(' ').collect::<Vec<_>>(), "also named as an output");
            assert_eq!(fs::read(&input).unwrap(), original);
        }
    }
}

#[test]
fn outputs_are_checked_before_anything_else() {
    let folder = tempfile::tempdir().unwrap();
    let out = format!("{}/out", folder.path().display());
    assert_refused(&["memory", "absent", "-o", &format!("{out}/plan.csv")], "cannot be written");
    assert_refused(&["memory", "absent", "-o", "examples"], "this is a folder");
    assert_refused(&["memory", "absent", "-o", &out, "--plot", &out], "named for two outputs");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    assert_eq!(plansmith(&["memory", "examples/memory/graph.json", "-o", "/dev/null"]).status, 0);
}

#[test]
fn bash_completes_subcommands_and_flags() {
    let script = plansmith(&["completions", "bash"]).stdout;
    for (typed, completed) in [("chec", "checkpoint"), ("memory --capa", "--capacity")] {
        let ask = format!(
            r#"COMP_WORDS=(plansmith {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _plansmith plansmith "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        let mut file = tempfile::NamedTempFile::new().unwrap();
        writeln!(file, "{script}\n{ask}").unwrap();
        let output = Command::new("bash").arg(file.path()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), completed, "{output:?}");
    }
    assert_refused(&["completions", "cmd"], "zsh");
}

#[test]
fn a_binary_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes, kind) in [
        ("a.csv", &b"\x1f\x8b\x08\0"[..], "a gzip archive"),
        ("a.xlsx", b"PK\x03\x04\x14\0", "a spreadsheet"),
        ("a.onnx", b"\x08\x07\x12\x07pytorch", "an ONNX model"),
        ("a.json", b"{\0}\0", "UTF-16 without a byte-order mark"),
        ("a.bin", b"\xfe\0\0\x01", "a binary file"),
        ("b.json", b"{\"caf\xe9\"", "save the file as UTF-8"),
    ] {
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        assert_refused(&["checkpoint", path.to_str().unwrap(), "--curve"], kind);
    }
}

#[test]
fn flags_and_files_take_units() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input");
    let run = |text: &str, words: &[&str]| {
        fs::write(&path, text).unwrap();
        plansmith(&[words, &[path.to_str().unwrap(), "--json"]].concat()).json()
    };
    let memory = ["memory", "--evaluations", "1e4", "--capacity", "1 GB"];
    let table = "id,lower,upper,size\na,0,1k,4KiB\nb,0,2.0,1e3\n";
    assert_eq!(run(table, &memory)["arena_bytes"], 5096);
    let graph = r#"{"alignment": "1KiB", "tensors": [{"name": "a", "bytes": "2KiB"}],
        "kernels": [{"name": "k", "outputs": ["a"], "workspaces": ["1MiB"]}]}"#;
    assert_eq!(run(graph, &memory)["arena_bytes"], (1 << 20) + 2048);
    let chain = |size: &str| {
        let lists = r#""ftime": [1], "btime": [1, 1], "ftmp": [0], "btmp": [0, 0]"#;
        let text = format!(r#"{{{lists}, "x": [{size}, {size}], "xbar": [0, {size}]}}"#);
        run(&text, &["checkpoint", "--budget", "1G"])
    };
    assert_eq!(chain("\"2MB\""), chain("2000000"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_gives_the_best_so_far() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let status = |of: &str| fs::read_to_string(format!("/proc/{of}/status")).unwrap();
        let in_mask = |status: String, mask: &str, signal: Signal| {
            let digits = status.lines().find_map(|line| line.strip_prefix(mask)).unwrap();
            u64::from_str_radix(digits.trim(), 16).unwrap() >> (signal.as_raw() - 1) & 1 == 1
        };
        if signal == Signal::HUP && in_mask(status("self"), "SigIgn:", signal) {
            continue; // The tests run under nohup.
        }
        let child = Command::new(env!("CARGO_BIN_EXE_plansmith"))
            .args(["place", "--no-proof", "--seconds", "60", "--threads", "1", "--json"])
            .arg(repository("examples/placement/ppo-8gpu.json"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let started = Instant::now();
        while !in_mask(status(&child.id().to_string()), "SigCgt:", signal) {
            assert!(started.elapsed().as_secs() < 30, "the signal is never caught");
            std::thread::sleep(Duration::from_millis(10));
        }
        std::thread::sleep(Duration::from_millis(100));
        kill_process(Pid::from_child(&child), signal).unwrap();
        let output = child.wait_with_output().unwrap();
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(output.status.success() && report["status"] == "feasible", "{report}");
        assert!(started.elapsed().as_secs() < 60, "the search ran to its limit");
    }
}
