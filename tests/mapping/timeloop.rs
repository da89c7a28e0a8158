//! Running a real `timeloop-model`, named by `TIMELOOP_MODEL`. The benchmarks share this.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

/// The program; without it, says that the check is skipped.
pub fn program() -> Option<PathBuf> {
    let path = std::env::var_os("TIMELOOP_MODEL");
    if path.is_none() {
        let _ =
            writeln!(std::io::stderr(), "skipped: TIMELOOP_MODEL does not name a timeloop-model");
    }
    path.map(PathBuf::from)
}

/// A JSON object as YAML that can follow other files, which Timeloop joins as text.
pub fn as_yaml(document: &Value) -> String {
    document.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {value}\n")).collect()
}

/// Timeloop's answer for the files and one more text, in the form of a case's `expected`, or what
/// it said when it refused.
pub fn evaluate(program: &Path, files: &[PathBuf], text: &str) -> Result<Value, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.yaml"), text).unwrap();
    let run = Command::new(program)
        .args(files)
        .arg("in.yaml")
        .current_dir(folder.path())
        .output()
        .unwrap();
    let stats = std::fs::read_to_string(folder.path().join("timeloop-model.stats.txt"));
    stats.map(|stats| parse(&stats)).map_err(|_| String::from_utf8_lossy(&run.stderr).into_owned())
}

/// The figures of a `stats.txt`.
pub fn parse(stats: &str) -> Value {
    let (details, summary) = stats.split_once("Summary Stats").unwrap();
    let mut answer = json!({"levels": {}});
    let (mut level, mut tensor) = ("", "");
    for line in details.split("\nNetworks\n").next().unwrap().lines().map(str::trim) {
        level = line.strip_prefix("=== ").map_or(level, |rest| rest.trim_end_matches(" ==="));
        tensor = line.strip_suffix(':').filter(|name| !name.contains(' ')).unwrap_or(tensor);
        let Some((label, figure)) = line.split_once(" : ") else { continue };
        let key = match label
            .trim()
            .to_lowercase()
            .trim_start_matches("actual ")
            .trim_end_matches(" (per-instance)")
        {
            "utilized capacity" | "max utilized data storage capacity" => "capacity",
            "utilized instances (max)" if !tensor.is_empty() => "instances",
            "scalar reads" => "reads",
            "scalar fills" => "fills",
            "scalar updates" => "updates",
            "gated scalar reads" => "gated_reads",
            "gated scalar updates" => "gated_updates",
            "skipped scalar reads" => "skipped_reads",
            "skipped scalar updates" => "skipped_updates",
            "algorithmic scalar reads" => "algorithmic_reads",
            key @ ("gated computes (total)" | "skipped computes (total)") => {
                let key = key.trim_end_matches(" (total)").replace(' ', "_");
                answer[key] = json!(figure.trim().parse::<u64>().unwrap());
                continue;
            }
            _ => continue,
        };
        answer["levels"][level][tensor][key] = json!(figure.trim().parse::<f64>().unwrap() as u64);
    }
    let last = |label: &str| {
        let line = summary.lines().map(str::trim).rfind(|line| line.starts_with(label)).unwrap();
        line.rsplit([' ', '=']).next().unwrap().parse::<f64>().unwrap()
    };
    let computes =
        last(if summary.contains("Actual Computes") { "Actual Computes" } else { "Computes" });
    (answer["cycles"], answer["computes"]) =
        (json!(last("Cycles:") as u64), json!(computes as u64));
    answer["energy_pj"] = json!(last("Total ") * computes / 1000.0);
    answer
}
