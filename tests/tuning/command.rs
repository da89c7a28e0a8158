//! `plansmith tune`, with small shell scripts as trials.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::common::{Run, plansmith};

/// Sets `n` to the configuration's number, and `here` to the test's folder.
const PRELUDE: &str = r#"n=$(tr -dc 0-9 < "$1"); here=$(dirname "$1")/../..;"#;

struct Bench(TempDir);

impl Bench {
    fn new() -> Self {
        let bench = Self(tempfile::tempdir().unwrap());
        fs::write(bench.path("space.json"), r#"{"n": [1, 2, 3, 4], "note": "$(touch x); '"}"#)
            .unwrap();
        bench
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    fn words(&self, flags: &str, script: &str) -> Vec<String> {
        let start =
            ["tune".into(), self.path("space.json"), "--output".into(), self.path("out put")];
        let script = format!("{PRELUDE}{script}");
        let rest = flags.split_whitespace().chain(["--", "sh", "-c", &script, "trial"]);
        start.into_iter().chain(rest.map(String::from)).collect()
    }

    fn tune(&self, flags: &str, script: &str) -> Run {
        plansmith(&self.words(flags, script).iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }
}

fn eventually(holds: impl Fn() -> bool) {
    let held =
        (0..2000).any(|_| holds() || (std::thread::sleep(Duration::from_millis(10)), false).1);
    assert!(held);
}

fn is_gone(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

#[test]
fn it_ends_with_the_best_a_table_and_a_plot() {
    let bench = Bench::new();
    let script =
        "[ $n = 1 ] && { echo 'out of memory' >&2; exit 3; }; echo \"step 1 time: ${n}0 ms\"";
    let run = bench.tune("--goal min --metric time --parallel 3", script);
    assert!(
        run.status == 0 && run.stdout.starts_with("best after 4 of 4 configurations: 20"),
        "{run:?}"
    );
    assert!(
        run.stdout.contains("configuration  metric  n") && run.stdout.contains("out of memory")
    );
    assert!(run.stderr.contains("trial 4 of 4"));
    assert!(bench.read("out put/best.json").contains("\"n\": 2"));
    assert!(bench.read("out put/convergence.svg").contains("best so far"));
}

#[test]
fn a_metric_may_come_in_a_file() {
    let script = r#"echo 99; echo "{\"metric\": $n}" > "$PLANSMITH_RESULT""#;
    let bench = Bench::new();
    let report = bench.tune(&format!("--json --plot {}", bench.path("plot.svg")), script).json();
    assert!(bench.read("plot.svg").contains("best so far"));
    assert_eq!((&report["status"], &report["best"]["value"]), (&"optimal".into(), &4.0.into()));
}

#[test]
fn if_all_fail_it_says_why() {
    let run = Bench::new().tune("", "[ $n -lt 4 ] && echo finished || echo nan");
    assert_eq!(run.status, 1);
    assert!(
        run.stdout.contains("3 x printed no line with only a number; it ended with: finished"),
        "{run:?}"
    );
    assert!(run.stdout.contains("1 x the metric is NaN"));
}

#[test]
fn a_program_that_cannot_start_is_bad_input_and_costs_no_trial() {
    let bench = Bench::new();
    let (space, folder) = (bench.path("space.json"), bench.path("out put"));
    let run = plansmith(&["tune", &space, "--output", &folder, "--", "./no such program"]);
    assert!(run.status == 2 && run.stderr.contains("no such program"), "{run:?}");
    assert_eq!(bench.tune("--json", "echo $n").json()["trials"].as_array().unwrap().len(), 4);
}

#[test]
#[cfg(target_os = "linux")]
fn a_timeout_ends_a_hung_trial_and_its_children() {
    let bench = Bench::new();
    let script = "[ $n = 2 ] || exec echo $n; trap '' TERM; \
        sleep 60 & echo $! > \"$here/pids\"; setsid sleep 60 & echo $! $$ >> \"$here/pids\"; wait";
    let report = bench.tune("--json --timeout 1 --strategy grid", script).json();
    assert_eq!(report["trials"][1]["error"], "timed out after 1 s");
    assert_eq!(report["best"]["value"], 4.0);
    assert_eq!(report["status"], "feasible");
    let pids = bench.read("pids");
    assert_eq!(pids.split_whitespace().count(), 3);
    eventually(|| pids.split_whitespace().all(is_gone));
}

#[test]
fn a_killed_or_interrupted_run_resumes_with_nothing_lost_or_repeated() {
    for signal in ["KILL", "INT", "TERM"] {
        let bench = Bench::new();
        let script = "if [ $n = 3 ] && [ ! -e \"$here/pid\" ]; then echo $$ > \"$here/pid\"; \
            while kill -0 $PPID; do sleep 0.05; done; exit; fi; echo $n >> \"$here/ran\"; echo $n";
        let mut command = Command::new(env!("CARGO_BIN_EXE_plansmith"));
        command
            .args(bench.words("--strategy grid", script))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut run = command.spawn().unwrap();
        eventually(|| bench.read("pid").ends_with('\n'));
        let kill = format!("kill -{signal} {}", run.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(run.wait().unwrap().success(), signal != "KILL");
        eventually(|| is_gone(bench.read("pid").trim()));

        let report = bench.tune("--strategy grid --json", script).json();
        assert_eq!(report["trials"].as_array().unwrap().len(), 4);
        assert_eq!(bench.read("ran"), "1\n2\n3\n4\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn no_trial_outlives_a_killed_tuner() {
    let bench = Bench::new();
    let script = "trap '' TERM; (setsid sleep 60 & echo $! > \"$here/pids\"); \
        sleep 60 & echo $! $$ >> \"$here/pids\"; wait";
    let mut command = Command::new(env!("CARGO_BIN_EXE_plansmith"));
    let mut run = command.args(bench.words("", script)).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| bench.read("pids").split_whitespace().count() == 3);
    run.kill().and(run.wait()).unwrap();
    eventually(|| bench.read("pids").split_whitespace().all(is_gone));
}

#[test]
fn a_broken_program_is_given_up_early_and_retried_once_it_is_mended() {
    let bench = Bench::new();
    let space = serde_json::json!({"n": (0..40).collect::<Vec<_>>()});
    fs::write(bench.path("space.json"), space.to_string()).unwrap();
    let script = "[ -e \"$here/mended\" ] || { echo \"no module for $n\" >&2; exit 3; }; echo $n";
    let report = bench.tune("--json --trials 12", script).json();
    assert_eq!((&report["status"], &report["evaluations"]), (&"unknown".into(), &10.into()));
    fs::write(bench.path("mended"), "").unwrap();
    let report = bench.tune("--json --trials 12", script).json();
    assert_eq!((&report["failures"], &report["evaluations"]), (&serde_json::json!([]), &12.into()));
}

#[test]
fn the_goal_lasts_until_another_is_given() {
    let bench = Bench::new();
    let best = |flags: &str| bench.tune(flags, "echo $n").json()["objective"].as_f64().unwrap();
    assert_eq!(["--json --goal min", "--json"].map(best), [1.0, 1.0]);
    let first_release = bench.read("out put/journal.jsonl").replace(",\"goal\":\"min\"", "");
    fs::write(bench.path("out put/journal.jsonl"), first_release).unwrap();
    assert_eq!(["--json", "--json --goal max", "--json"].map(best), [1.0, 4.0, 4.0]);
}

#[test]
fn a_metric_on_standard_error_is_read_in_the_unit_of_the_first() {
    let script = "[ $n = 1 ] && echo 'time: 950 ms' >&2 || echo \"time: $n.5s\" >&2";
    let report = Bench::new().tune("--json --metric time --strategy grid", script).json();
    assert_eq!((&report["objective"], &report["best"]["unit"]), (&4500.0.into(), &"ms".into()));
}

/// Tunes `space` with a script, whose arguments are `words`.
fn tune_with_words(
    space: &serde_json::Value,
    flags: &[&str],
    script: &str,
    words: &[&str],
) -> (Bench, Run) {
    let bench = Bench::new();
    let (file, folder) = (bench.path("space.json"), bench.path("out"));
    fs::write(&file, space.to_string()).unwrap();
    let start = ["tune", &file, "--json", "--output", &folder];
    let run = plansmith(&[&start, flags, &["--", "sh", "-c", script, "trial"], words].concat());
    (bench, run)
}

#[test]
fn parameters_go_into_words_as_they_are() {
    let space = serde_json::json!({"plansmith_space": 2, "parameters": {
        "note.text": ["a b; $(c) {rate}", "plain"],
        "rate": {"choices": [0.5], "when": "note.text == 'plain'"},
    }});
    let script = r#"rate=7; printf '%s|' "$@"; echo; echo ${rate}"#;
    let words = ["{note.text}", "--rate", "{rate}", "r={rate}", "{{rate}}", "{other}"];
    let (bench, run) = tune_with_words(&space, &[], script, &words);
    assert_eq!(run.json()["objective"], 7.0);
    assert_eq!(bench.read("out/trial-0/stdout.txt"), "a b; $(c) {rate}|{rate}|{other}|\n7\n");
    assert_eq!(bench.read("out/trial-1/stdout.txt"), "plain|--rate|0.5|r=0.5|{rate}|{other}|\n7\n");
    let (_, run) = tune_with_words(&space, &[], script, &["--rate={rat_e}"]);
    assert!(run.status == 2 && run.stderr.contains("is {rate} meant?"), "{run:?}");
}

#[test]
fn trials_that_run_at_once_have_different_slots() {
    let space = serde_json::json!({"n": (0..9).collect::<Vec<_>>()});
    let script = r#"lock=$(dirname "$PLANSMITH_CONFIG")/../port$1
        mkdir "$lock" && sleep 0.1 && rmdir "$lock" && [ $1 = $((PLANSMITH_SLOT + 29500)) ] && echo $1"#;
    let report = tune_with_words(&space, &["--parallel", "3"], script, &["{slot+29500}"]).1.json();
    assert_eq!(report["failures"], serde_json::json!([]));
    assert!((29501.0..=29502.0).contains(&report["objective"].as_f64().unwrap()));
}

#[test]
fn objectives_and_limits_are_read_with_their_units() {
    let space = serde_json::json!({"n": [1, 2, 3, 4]});
    let flags = ["--objective", "rate:max", "--objective", "time:min", "--limit", "memory <= 3GB"];
    let script = "echo rate: $1 time: $1 ms memory: ${1}000 MB";
    let (bench, run) = tune_with_words(&space, &flags, script, &["{n}"]);
    let front = run.json()["front"].as_array().unwrap().clone();
    assert_eq!(front.iter().map(|it| it["config"]["n"].clone()).collect::<Vec<_>>(), [3, 2, 1]);
    assert_eq!(front[0]["metrics"]["memory"], 3e9);
    assert!(bench.read("out/report.html").contains("Pareto front"));
    let (_, run) =
        tune_with_words(&space, &["--metric=rate", "--limit=memory<1MB"], script, &["{n}"]);
    assert!(run.status == 1 && run.stderr.contains("none of 4 trials kept the limits"), "{run:?}");
}

#[test]
fn a_deepspeed_config_gives_its_metric_its_flags_and_a_best_that_trains() {
    let config = serde_json::json!({
        "train_micro_batch_size_per_gpu": [1, 2, 4],
        "autotuning": {"enabled": true, "metric": "latency",
            "arg_mappings": {"train_micro_batch_size_per_gpu": "--batch"}},
    });
    let script = r#"grep -qF "$PLANSMITH_RESULT" "$3" && echo "{\"latency\": $((8 / $2))}" > "$PLANSMITH_RESULT""#;
    let (bench, run) = tune_with_words(&config, &[], script, &["--batch", "1", "{config}"]);
    assert_eq!((&run.json()["objective"], &run.json()["goal"]), (&2.0.into(), &"min".into()));
    let best = bench.read("out/best.json");
    assert!(best.contains("per_gpu\": 4") && !best.contains("autotuning"), "{best}");
}
