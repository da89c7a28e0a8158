//! The estimates beside the measured runs in `../shared`. The benchmark prints these figures.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use plansmith::estimate::{Estimate, Estimates};

type Cells = HashMap<String, String>;

pub struct Run {
    cells: Cells,
    estimate: Estimate,
}

impl Run {
    fn cell(&self, column: &str) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    fn measured_s(&self) -> Option<f64> {
        self.cell("step_time_s").parse().or(self.cell("latency_s").parse()).ok()
    }
}

fn read(path: &Path) -> Vec<Cells> {
    csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect()
}

fn estimated(rows: Vec<Cells>) -> Vec<Run> {
    let columns: Vec<&String> = rows[0].keys().collect();
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(&columns).unwrap();
    for row in &rows {
        table.write_record(columns.iter().map(|&column| &row[column])).unwrap();
    }
    let estimates =
        Estimates::parse(std::str::from_utf8(&table.into_inner().unwrap()).unwrap()).unwrap();
    rows.into_iter().zip(estimates.rows).map(|(cells, estimate)| Run { cells, estimate }).collect()
}

/// Each table with its name and its target for the median error of time.
pub fn tables(folder: &Path) -> [(&'static str, f64, Vec<Run>); 5] {
    let plain = |name: &str| estimated(read(&folder.join(name)));
    let mut nanotron = plain("train_nanotron.csv");
    nanotron.retain(|run| run.cell("pp") == "1" || run.cell("after_pp_fix") != "0");

    let inputs = read(&folder.join("train_alephalpha_inferred_inputs.csv"));
    let mut aleph_alpha = read(&folder.join("train_alephalpha.csv"));
    for row in &mut aleph_alpha {
        row.extend(inputs.iter().find(|inputs| inputs["model"] == row["model"]).unwrap().clone());
    }
    [
        ("Megatron-LM", 0.12, plain("train_megatron.csv")),
        ("llm-foundry", 0.12, plain("train_llmfoundry.csv")),
        ("generation", 0.20, plain("generate_llm_inference_bench.csv")),
        ("nanotron", 0.25, nanotron),
        ("Aleph Alpha", 0.12, estimated(aleph_alpha)),
    ]
}

/// The relative errors of time, ascending. Where a kernel is stated, only flash attention counts.
pub fn errors(runs: &[Run]) -> Vec<f64> {
    let is_flash =
        |run: &&Run| matches!(run.cell("attention_kernel").get(..5), None | Some("flash"));
    let error = |run: &Run| Some((run.estimate.time_s / run.measured_s()? - 1.0).abs());
    let mut errors: Vec<f64> = runs.iter().filter(is_flash).filter_map(error).collect();
    errors.sort_by(f64::total_cmp);
    errors
}

/// The share of right verdicts on fitting, for a table that has runs of both kinds.
pub fn right_verdicts(runs: &[Run]) -> Option<f64> {
    let judged: Vec<&Run> =
        runs.iter().filter(|run| ["ok", "oom"].contains(&run.cell("status"))).collect();
    let right =
        judged.iter().filter(|run| run.estimate.fits == (run.cell("status") == "ok")).count();
    judged.iter().any(|run| run.cell("status") == "oom").then(|| right as f64 / judged.len() as f64)
}

/// For each sweep, the measured time of our first choice over the best: among the layouts that ran,
/// and among those said to fit, where running out of memory gives infinity.
pub fn first_choices(runs: &[Run]) -> BTreeMap<&str, [f64; 2]> {
    let mut sweeps: BTreeMap<&str, Vec<&Run>> = BTreeMap::new();
    for run in runs.iter().filter(|run| ["ok", "oom"].contains(&run.cell("status"))) {
        sweeps.entry(run.cell("sweep")).or_default().push(run);
    }
    let ratios = |runs: &[&Run]| {
        let best = runs.iter().filter_map(|run| run.measured_s()).fold(f64::INFINITY, f64::min);
        let among: [fn(&Run) -> bool; 2] =
            [|run| run.measured_s().is_some(), |run| run.estimate.fits];
        among.map(|is_offered| {
            let offered = runs.iter().filter(|run| is_offered(run));
            let first = offered.min_by(|a, b| a.estimate.time_s.total_cmp(&b.estimate.time_s));
            first.and_then(|run| run.measured_s()).map_or(f64::INFINITY, |time_s| time_s / best)
        })
    };
    sweeps.into_iter().map(|(name, runs)| (name, ratios(&runs))).collect()
}
