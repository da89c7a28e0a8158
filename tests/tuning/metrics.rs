//! Noise, several objectives, limits, and the report.

use plansmith::Status;
use plansmith::tuning::{Goal, Limit, Noise, Options, Space, Tuner};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::{common, cube, drive, hill, number, parameters, suggest_and_observe};

#[test]
fn under_noise_the_best_is_reported_at_its_mean() {
    let (mut errors, mut covered) = (Vec::new(), 0);
    for seed in 0..11 {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        let options = Options::default().with_seed(seed).with_max_trials(50);
        let mut tuner = Tuner::new(&cube(), &options).unwrap();
        while let Some(index) = tuner.ask() {
            let normal = (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
            tuner.tell(index, hill(index).map(|value| value * (1.0 + 0.05 * normal))).unwrap();
        }
        let (best, [low, high]) = (tuner.best().unwrap(), tuner.interval().unwrap());
        let truth = hill(best.index).unwrap();
        errors.push((best.value.unwrap() / truth - 1.0).abs());
        covered += usize::from((low..=high).contains(&truth));
        assert!(high - low < 0.25 * truth, "{low} {high}");
    }
    errors.sort_by(f64::total_cmp);
    assert!(errors[5] < 0.02 && covered >= 9, "{errors:?} {covered}");
}

#[test]
fn without_noise_one_trial_finds_that_out_and_the_value_is_exact() {
    for (noise, repeats) in [(Noise::Auto, 1), (Noise::None, 0)] {
        let mut tuner = Tuner::new(&cube(), &Options::default().with_noise(noise)).unwrap();
        drive(&mut tuner, 60, hill);
        assert_eq!(tuner.trials().iter().filter(|trial| trial.repeat > 0).count(), repeats);
        assert_eq!((tuner.best().unwrap().value, tuner.interval()), (Some(1000.0), None));
    }
}

#[test]
fn repeats_are_journalled_come_to_an_end_and_prove_nothing() {
    let (folder, space) =
        (tempfile::tempdir().unwrap(), Space::parse(r#"{"a": [1, 2, 3]}"#).unwrap());
    let options = Options::default().with_noise(Noise::Present);
    let resume = || Tuner::resume(&space, &options, folder.path().join("journal"), "").unwrap();
    let (mut tuner, mut turn) = (resume(), 0);
    let configs = suggest_and_observe(&mut tuner, |config| {
        turn += 1;
        (10.0 + number(config, "a") + f64::from(turn % 3)).into()
    });
    assert!((5..=30).contains(&configs.len()), "{}", configs.len());
    assert_eq!((tuner.status(), tuner.best().unwrap().index), (Status::Feasible, 2));
    let report = tuner.to_json();
    drop(tuner);
    assert_eq!(resume().to_json(), report);
}

fn two_objectives() -> Options {
    Options::default().with_objective("speed", Goal::Max).with_objective("cost", Goal::Min)
}

proptest! {
    #![proptest_config(common::seeded(40))]

    #[test]
    fn the_front_is_what_nothing_within_the_limit_dominates(
        rows in prop::collection::vec([0..5u8, 0..5u8, 0..5u8], 1..14),
    ) {
        let configs: Value = (0..rows.len()).map(|row| json!({"row": row})).collect();
        let options = two_objectives().with_limit(Limit::parse("heat < 4").unwrap());
        let mut tuner = Tuner::new(&Space::parse(&configs.to_string()).unwrap(), &options).unwrap();
        suggest_and_observe(&mut tuner, |config| {
            let [speed, cost, heat] = rows[number(config, "row") as usize];
            json!({"speed": speed, "cost": cost, "heat": heat})
        });
        let allowed = || rows.iter().filter(|row| row[2] < 4).map(|row| (row[0], row[1]));
        let stands = |a: &(u8, u8)| !allowed().any(|b| b != *a && b.0 >= a.0 && b.1 <= a.1);
        let mut expected: Vec<_> = allowed().filter(stands).collect();
        expected.sort_by(|a, b| b.cmp(a));
        expected.dedup();
        let found: Vec<_> = tuner.front().iter().map(|it| (rows[it.index][0], rows[it.index][1])).collect();
        assert_eq!(tuner.status(), if found.is_empty() { Status::Infeasible } else { Status::Optimal });
        assert_eq!(found, expected);
    }
}

fn unit_cube() -> Space {
    let unit = json!({"type": "float", "low": 0, "high": 1});
    parameters(json!({"x": unit, "y": unit, "z": unit}), &[])
}

#[test]
fn a_front_is_found_and_spread() {
    let mut tuner = Tuner::new(&unit_cube(), &two_objectives().with_max_trials(40)).unwrap();
    suggest_and_observe(&mut tuner, |config| {
        let [x, y, z] = ["x", "y", "z"].map(|name| number(config, name));
        json!({"speed": x, "cost": x * x + 4.0 * ((y - 0.2).powi(2) + (z - 0.7).powi(2))})
    });
    let (mut volume, mut ceiling) = (0.0, 1.0);
    for point in tuner.front().iter().filter(|point| point.metrics["cost"] < 1.0) {
        volume += point.metrics["speed"] * (ceiling - point.metrics["cost"]);
        ceiling = point.metrics["cost"];
    }
    // The fastest point covers the costs from its own up to 1, and so on down. All would give 2/3.
    assert!(volume > 0.62, "{volume}");
}

#[test]
fn the_best_lies_just_within_its_limit() {
    let options = Options::default().with_objective("speed", Goal::Max).with_max_trials(30);
    let options = options.with_limit(Limit::parse("memory <= 1GB").unwrap());
    let mut tuner = Tuner::new(&unit_cube(), &options).unwrap();
    suggest_and_observe(&mut tuner, |config| {
        let [x, y] = ["x", "y"].map(|name| number(config, name));
        json!({"speed": x + y, "memory": 2e9 * (x * x + y * y)})
    });
    let best = tuner.best().unwrap();
    assert!(best.metrics["memory"] <= 1e9 && best.value > Some(0.98), "{best:?}");
    let error = tuner.observe(r#"{"x": 0, "y": 0, "z": 0}"#, r#"{"speed": 1, "Memory": 1}"#);
    assert!(error.unwrap_err().to_string().contains("has Memory, but no memory"));
}

#[test]
fn the_report_names_what_matters_and_keeps_text_as_text() {
    let space = json!({"<i>size": (1..=12).collect::<Vec<_>>(), "idle": [1, 2, 3], "kind": ["<b>", "a", "b"]});
    let options =
        Options::default().with_objective("<u>", Goal::Max).with_objective("cost", Goal::Min);
    let mut tuner = Tuner::new(&Space::parse(&space.to_string()).unwrap(), &options).unwrap();
    suggest_and_observe(&mut tuner, |config| match config["kind"] == "<b>" {
        true => "<script>alert(1)</script>".into(),
        false => json!({"<u>": config["<i>size"], "cost": config["<i>size"]}),
    });
    let (report, page) = (tuner.report(), tuner.to_html().unwrap());
    assert_eq!(report.text("/importance/0/parameter").unwrap(), "<i>size");
    assert!(report.f64("/importance/0/share").unwrap() > 0.95);
    assert_eq!(report.length("/front").unwrap(), 12);
    for markup in ["<script", "<i>", "<u>", "<td><b>", "src=", "href="] {
        assert!(!page.contains(markup), "{markup}");
    }
    let failures = &page[page.find("Where trials failed").unwrap()..];
    assert!(failures.split("<h3>").nth(1).unwrap().contains("36 of 36 failed"), "{failures}");
    assert!(page.contains("Pareto front") && page.contains("Convergence"));
}
