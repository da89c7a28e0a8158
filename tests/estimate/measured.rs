//! The estimates beside the measured runs in `../shared`. The constants were fitted to them, so this
//! guards against a change for the worse; `scripts/fit` measures the accuracy.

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
        ("Megatron-LM", 0.056, plain("train_megatron.csv")),
        ("llm-foundry", 0.052, plain("train_llmfoundry.csv")),
        ("generation", 0.131, plain("generate_llm_inference_bench.csv")),
        ("nanotron", 0.195, nanotron),
        ("Aleph Alpha", 0.135, estimated(aleph_alpha)),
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

/// Of the runs said to fit, the share that ran out; and of those that ran, the share refused.
pub fn wrong_verdicts(runs: &[Run]) -> [f64; 2] {
    let count = |status: &str, fits| {
        runs.iter().filter(|run| run.cell("status") == status && run.estimate.fits == fits).count()
            as f64
    };
    let (right, ran_out, refused) = (count("ok", true), count("oom", true), count("ok", false));
    [ran_out, refused].map(|wrong| wrong / (right + wrong).max(1.0))
}

/// Today's runs, the relative errors of their memory where it was measured, and how many fit.
pub fn modern(path: &Path) -> (Vec<Run>, Vec<f64>, usize) {
    let rows = read(path).into_iter().zip(Estimates::load(path).unwrap().rows);
    let runs: Vec<Run> = rows.map(|(cells, estimate)| Run { cells, estimate }).collect();
    let error = |run: &Run| {
        let measured = run.cell("peak_memory_gib").parse::<f64>().ok()? * f64::from(1 << 30);
        Some((run.estimate.memory_bytes as f64 / measured - 1.0).abs())
    };
    let mut errors: Vec<f64> = runs.iter().filter_map(error).collect();
    errors.sort_by(f64::total_cmp);
    let fitting = runs.iter().filter(|run| run.estimate.fits).count();
    (runs, errors, fitting)
}

/// For each sweep, the measured time of our first choice among the layouts that ran, over the best.
pub fn first_choices(runs: &[Run]) -> BTreeMap<&str, f64> {
    let mut sweeps: BTreeMap<&str, Vec<(f64, f64)>> = BTreeMap::new();
    for run in runs {
        let times = run.measured_s().map(|measured_s| (run.estimate.time_s, measured_s));
        sweeps.entry(run.cell("sweep")).or_default().extend(times);
    }
    let ratio = |times: &[(f64, f64)]| {
        let first = times.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(first.1 / times.iter().map(|it| it.1).reduce(f64::min)?)
    };
    sweeps.into_iter().filter_map(|(name, times)| Some((name, ratio(&times)?))).collect()
}
