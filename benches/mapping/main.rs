//! The cost model's speed and agreement on the recorded suites. With `TIMELOOP_MODEL` set to a
//! built `timeloop-model`, that is timed in the same run on a sample of each suite.

#[path = "../../tests/mapping/cases.rs"]
#[allow(dead_code)]
mod cases;
#[path = "../common.rs"]
mod common;
#[path = "../../tests/mapping/timeloop.rs"]
mod timeloop;

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use cases::Case;
use plansmith::mapping::{Evaluator, Violation};
use serde_json::{Value, json};

/// Timeloop runs on one case in this many.
const SAMPLE: usize = 8;

/// The mean microseconds for one case: the best of several passes that each score every case once.
fn our_time(cases: &[&Case]) -> f64 {
    let mut groups: Vec<(&Value, Evaluator, Vec<u32>)> = Vec::new();
    for case in cases {
        let files = &case.record["files"];
        let index = groups.iter().position(|group| group.0 == files).unwrap_or_else(|| {
            groups.push((files, Evaluator::new(&case.problem), Vec::new()));
            groups.len() - 1
        });
        let row = groups[index].1.encode(&case.mapping).unwrap();
        groups[index].2.extend(row);
    }
    let mut scores = vec![Err(Violation::Malformed); cases.len()];
    let pass = |_| {
        let start = Instant::now();
        for (_, evaluator, rows) in &groups {
            evaluator
                .score(rows, black_box(&mut scores[..rows.len() / evaluator.row_len()]), 1)
                .unwrap();
        }
        start.elapsed().as_secs_f64() * 1e6 / cases.len() as f64
    };
    (0..200).map(pass).fold(f64::INFINITY, f64::min)
}

#[allow(unsafe_code)]
fn children_microseconds() -> f64 {
    // SAFETY: zeros are a valid `rusage`, which the call then fills.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| time.tv_sec as f64 * 1e6 + time.tv_usec as f64)
        .sum()
}

/// Timeloop's mean CPU microseconds for one case, less those of a run that stops once the files are read.
fn timeloop_time(program: &Path, folder: &Path, cases: &[&Case]) -> f64 {
    let one = |case: &&Case| {
        let [whole, reading] = [case.record["mapping"].clone(), json!([])].map(|mapping| {
            let before = children_microseconds();
            let _ = timeloop::evaluate(
                program,
                &cases::files(folder, &case.record),
                &timeloop::as_yaml(&json!({"mapping": mapping})),
            );
            children_microseconds() - before
        });
        whole - reading
    };
    cases.iter().map(one).sum::<f64>() / cases.len() as f64
}

fn main() {
    let Some(folder) = common::shared("reference/mapping") else { return };
    let program = timeloop::program();
    for (name, least_share, least_ratio) in
        [("plain", 99, 5000), ("sliding", 99, 5000), ("sparse", 95, 1000)]
    {
        let suite = cases::suite(&folder.join(format!("{name}.jsonl")));
        let compare =
            if name == "sparse" { cases::sparse_differences } else { cases::exact_differences };
        let agrees = |case: &&Case| compare(&case.record["expected"], &case.answer()).is_empty();
        let agreeing = suite.iter().filter(agrees).count();
        println!("{name}: {agreeing} of {} cases agree (target {least_share}%)", suite.len());

        let valid: Vec<&Case> =
            suite.iter().filter(|case| case.record["timeloop_us"].is_number()).collect();
        let recorded =
            valid.iter().map(|case| case.record["timeloop_us"].as_f64().unwrap()).sum::<f64>()
                / valid.len() as f64;
        let ours = our_time(&valid);
        println!(
            "  {ours:.2} µs a mapping; Timeloop as recorded {:.1} ms: {:.0}× (target {least_ratio}×)",
            recorded / 1e3,
            recorded / ours
        );
        if let Some(program) = &program {
            let sample: Vec<&Case> = valid.into_iter().step_by(SAMPLE).collect();
            let (ours, theirs) = (our_time(&sample), timeloop_time(program, &folder, &sample));
            println!(
                "  on {} cases in this run: {ours:.2} µs against {:.1} ms: {:.0}×",
                sample.len(),
                theirs / 1e3,
                theirs / ours
            );
        }
    }
    let imperfect = cases::suite(&folder.join("imperfect.jsonl"));
    let count = |is_met: fn(&Value, &Value) -> bool| {
        imperfect.iter().filter(|case| is_met(&case.answer(), &case.record)).count()
    };
    println!(
        "imperfect: of {} cases, {} have Timeloop's cycles (target 90%) and {} the true computes (target all)",
        imperfect.len(),
        count(|answer, record| answer["cycles"] == record["expected"]["cycles"]),
        count(|answer, record| answer["computes"] == record["true_computes"]),
    );
}
