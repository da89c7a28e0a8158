//! The tuner on measured tables, by the method of the reference results, and its speed.
//!
//!     cargo bench --bench tuning -- [--trees | --priors | --noise | --speed]
//!
//! The peers' trial counts are the recorded ones; they do not depend on the machine.

#[path = "../common.rs"]
mod common;
mod priors;
#[path = "../../tests/tuning/tables.rs"]
mod tables;

use std::ops::Range;
use std::time::Instant;

use common::verdict;
use plansmith::tuning::{Noise, Options, Space, Strategy, Tuner};
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

fn trials(seeds: Range<u64>, strategy: Strategy) {
    let Some((tables, peers)) = tables::load() else { return };
    println!(
        "{strategy:?}, seeds {seeds:?}: median trials to 5% and 1%, beside DeepSpeed's and TPE's"
    );
    let mut means = [1.0; 2];
    for table in &tables {
        let ours = table.median_trials(seeds.clone(), strategy);
        let of = |peer: &str| {
            ["5", "1"]
                .map(|x| &peers["tables"][&table.name][peer][format!("median_trials_to_{x}pct")])
        };
        let ([a, b], [c, d]) = (of("deepspeed"), of("optuna_tpe"));
        println!("  {:26} {:5} {:5}   {a} / {b}   {c} / {d}", table.name, ours[0], ours[1]);
        means = [0, 1].map(|at| means[at] * ours[at].powf(1.0 / tables.len() as f64));
    }
    for (ours, percent, peer, target) in [
        (means[0], 5, "deepspeed", 0.6),
        (means[0], 5, "optuna_tpe", 0.5),
        (means[1], 1, "deepspeed", 0.75),
    ] {
        let theirs = &peers["summary"][peer][format!("geomean_of_median_trials_to_{percent}pct")];
        let ratio = ours / theirs.as_f64().unwrap();
        let met = verdict(ratio <= target);
        println!(
            "within {percent}%: {ours:.2} trials, {peer} {theirs}, {ratio:.2} (target {target}: {met})"
        );
    }
}

fn trials_with_priors() {
    let Some((tables, peers)) = tables::load() else { return };
    let mut ratios = Vec::new();
    for mut table in tables {
        table.prior = priors::seconds(&table);
        if table.prior.is_some() {
            let [ours, _] = table.median_trials(0..20, Strategy::Gaussian);
            let theirs = peers["tables"][&table.name]["deepspeed"]["median_trials_to_5pct"]
                .as_f64()
                .unwrap();
            println!("  {:26} {ours:5} trials to 5%, DeepSpeed {theirs}", table.name);
            ratios.push(ours / theirs);
        }
    }
    assert!(!ratios.is_empty(), "run scripts/fit first");
    let ratio = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
    println!(
        "with held-out estimates: {ratio:.2} of DeepSpeed's trials (target 0.33: {})",
        verdict(ratio <= 1.0 / 3.0)
    );
}

/// The tables with 5% of normal noise on each result, for a tuner that is not told of it.
fn noise() {
    let Some((tables, _)) = tables::load() else { return };
    for (trials, knows_limit) in [(30, true), (60, true), (60, false)] {
        let (mut errors, mut losses, mut covered) = (Vec::new(), Vec::new(), 0);
        for (table, seed) in tables.iter().flat_map(|table| (100..110).map(move |it| (table, it))) {
            let configs: Vec<_> = table.rows.iter().map(|row| row.0.as_str()).collect();
            let space = Space::parse(&format!("[{}]", configs.join(","))).unwrap();
            let mut options = Options::default().with_goal(table.goal).with_seed(seed);
            options.max_trials = knows_limit.then_some(trials);
            let mut tuner = Tuner::new(&space, &options).unwrap();
            let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(seed * configs.len() as u64);
            for _ in 0..trials {
                let normal = (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
                let index = tuner.ask().unwrap();
                tuner
                    .tell(index, table.rows[index].1.map(|it| it * (1.0 + 0.05 * normal)))
                    .unwrap();
            }
            let best = tuner.best().unwrap();
            let truth = table.rows[best.index].1.unwrap();
            errors.push((best.value.unwrap() / truth - 1.0).abs());
            losses.push((truth / table.best - 1.0).abs());
            covered +=
                usize::from(tuner.interval().is_some_and(|it| (it[0]..=it[1]).contains(&truth)));
        }
        let coverage = 100 * covered / errors.len();
        let [error, loss] = [errors, losses].map(|mut all| {
            all.sort_by(f64::total_cmp);
            100.0 * all[all.len() / 2]
        });
        println!(
            "5% noise, {trials} trials, limit known {knows_limit}: median error {error:.1}% (target 2%: {}), \
             {loss:.1}% from the best, {coverage}% of intervals hold the truth",
            verdict(error <= 2.0)
        );
    }
}

/// A list with ten choices for each of `keys` parameters, as text.
fn listed(keys: u32) -> String {
    let config = |index: usize| {
        let entry = |key| (format!("parameter_{key}"), json!(1 << (index / 10usize.pow(key) % 10)));
        Value::Object((0..keys).map(entry).collect()).to_string()
    };
    format!("[{}]", (0..10usize.pow(keys)).map(config).collect::<Vec<_>>().join(","))
}

/// The seconds to read the space, and the median seconds of an `ask`, with a fifth of trials failed.
fn speed(text: &str, keys: u32, results: usize) -> (f64, f64) {
    let started = Instant::now();
    let space = Space::parse(text).unwrap();
    let reading = started.elapsed().as_secs_f64();
    let mut tuner = Tuner::new(&space, &Options::default().with_noise(Noise::None)).unwrap();
    for index in (0..results).map(|trial| trial * 618_033_988_749 % space.count()) {
        let digits = (0..keys).map(|key| (index / 10usize.pow(key) % 10) as f64);
        let value = 500.0 - digits.map(|digit| (digit - 6.0).powi(2)).sum::<f64>();
        tuner.tell(index, (index % 10 < 8).then_some(value)).unwrap();
    }
    let mut times = [0.0; 7].map(|_| {
        let (started, index) = (Instant::now(), tuner.ask().unwrap());
        tuner.release(index).unwrap();
        started.elapsed().as_secs_f64()
    });
    times.sort_by(f64::total_cmp);
    (reading, times[3])
}

fn main() {
    let has_flag = |flag| std::env::args().any(|word| word == flag);
    if has_flag("--priors") {
        return trials_with_priors();
    } else if has_flag("--noise") {
        return noise();
    }
    let range = |key| (format!("parameter_{key}"), json!({"type": "int", "low": 0, "high": 9}));
    let ranges =
        json!({"plansmith_space": 2, "parameters": Value::Object((0..12).map(range).collect())});
    let (ask, peak) = (speed(&ranges.to_string(), 12, 1000).1 * 1e3, common::peak_megabytes());
    let met = verdict(ask < 50.0 && peak < 100.0);
    println!(
        "ask, 1,000 results of 10^12: {ask:.1} ms, {peak:.0} MB (target 50 ms, 100 MB: {met})"
    );
    let ask = speed(&listed(4), 4, 100).1 * 1e3;
    println!("ask, 100 results of 10,000: {ask:.1} ms (target 20 ms: {})", verdict(ask < 20.0));
    let (reading, ask) = speed(&listed(6), 6, 1000);
    let met = verdict(reading + ask < 2.0);
    println!(
        "1,000 results of a million: reading {reading:.2} s, ask {ask:.2} s (target 2 s: {met})"
    );
    let peak = common::peak_megabytes();
    println!("peak of the process: {peak:.0} MB (target 1000 MB: {})", verdict(peak < 1000.0));
    if has_flag("--speed") {
        return;
    }
    noise();
    let trees = has_flag("--trees");
    // The second range played no part in choosing the defaults.
    for seeds in [0..40, 70_000..70_200] {
        trials(seeds, if trees { Strategy::Trees } else { Strategy::Gaussian });
    }
}
