//! Ask and tell.

use plansmith::Status;
use plansmith::tuning::{Goal, Options, Space, Strategy, Tuner};
use proptest::prelude::*;

use crate::{common, cube, drive, hill, tables};

const STRATEGIES: [Strategy; 4] =
    [Strategy::Gaussian, Strategy::Trees, Strategy::Random, Strategy::Grid];

fn tuner(options: Options) -> Tuner {
    Tuner::new(&cube(), &options).unwrap()
}

proptest! {
    #![proptest_config(common::seeded(100))]

    #[test]
    fn every_configuration_is_asked_once_and_the_best_is_the_best(
        values in prop::collection::vec(prop::option::of(prop_oneof![-3.0..3.0, Just(0.0), Just(1e300), Just(-1e308)]), 1..25),
        strategy in 0..4usize, minimise: bool, batch in 1..5usize, distinct in 1..30usize,
    ) {
        let configs: Vec<_> = (0..values.len()).map(|i| format!("{{\"a\": {}}}", i % distinct)).collect();
        let space = Space::parse(&format!("[{}]", configs.join(","))).unwrap();
        let goal = if minimise { Goal::Min } else { Goal::Max };
        let options = Options::default().with_goal(goal).with_strategy(STRATEGIES[strategy]);
        let (mut tuner, mut asked) = (Tuner::new(&space, &options).unwrap(), Vec::new());
        while asked.len() < values.len() {
            let pending: Vec<_> = (0..batch).filter_map(|_| tuner.ask()).collect();
            pending.iter().rev().for_each(|&index| tuner.tell(index, values[index]).unwrap());
            asked.extend(pending);
        }
        asked.sort();
        assert_eq!((asked, tuner.ask()), ((0..values.len()).collect(), None));
        let best = values.iter().flatten().copied().reduce(if minimise { f64::min } else { f64::max });
        assert_eq!(tuner.best().and_then(|trial| trial.value), best);
        assert_eq!(tuner.status(), if best.is_some() { Status::Optimal } else { Status::Infeasible });
    }
}

/// The mean trials, over some seeds, to reach the top of the hill in batches.
fn trials_to_the_top(
    options: &Options,
    batch: usize,
    measure: impl Fn(usize) -> Option<f64>,
) -> usize {
    let run = |seed| {
        let mut tuner = tuner(options.clone().with_seed(seed));
        while tuner.best().is_none_or(|best| best.index != 627) {
            let pending: Vec<_> = (0..batch).map(|_| tuner.ask().unwrap()).collect();
            pending.into_iter().for_each(|index| tuner.tell(index, measure(index)).unwrap());
        }
        tuner.trials().len()
    };
    (0..6).map(run).sum::<usize>() / 6
}

#[test]
fn the_models_climb_a_hill_beside_a_cliff() {
    let options = Options::default();
    let alone = trials_to_the_top(&options, 1, hill);
    assert!(alone <= 35, "{alone}");
    assert!(trials_to_the_top(&options, 4, hill) <= 50);
    let falling = |index| hill(index).map(|value| -value);
    assert!(trials_to_the_top(&options.clone().with_goal(Goal::Min), 1, falling) <= 35);
    assert!(trials_to_the_top(&options.with_strategy(Strategy::Trees), 1, hill) <= 120);
}

#[test]
fn a_rough_prior_helps_and_a_wrong_one_is_overcome() {
    let rough = (0..1000).map(|index| hill(index).unwrap_or(0.0));
    let rough: Vec<_> =
        rough.enumerate().map(|(i, value)| value + (i * 7919 % 40) as f64).collect();
    let with = |prior| trials_to_the_top(&Options::default().with_prior(prior), 1, hill);
    let without = trials_to_the_top(&Options::default(), 1, hill);
    assert!(with(rough) < without);
    assert!(with((0..1000).map(|index| -hill(index).unwrap_or(0.0)).collect()) <= 3 * without);
}

#[test]
fn a_space_too_large_to_score_whole_is_still_climbed() {
    let axis: Vec<_> = (0..10).collect();
    let space = serde_json::json!({"e": axis, "f": axis, "a": axis, "c": axis, "d": axis});
    let mut tuner =
        Tuner::new(&Space::parse(&space.to_string()).unwrap(), &Options::default()).unwrap();
    let measure = |index: usize| hill(index % 1000).map(|value| value + (index / 1000) as f64);
    for index in (0..300).map(|trial| trial * 7919 % 100_000) {
        tuner.tell(index, measure(index)).unwrap();
    }
    drive(&mut tuner, 5, measure);
    assert!(tuner.best().unwrap().value >= Some(1090.0), "{:?}", tuner.best());
}

#[test]
fn limits_count_pending_trials_and_results_since_the_best() {
    let grid = Options::default().with_strategy(Strategy::Grid);
    let mut limited = tuner(grid.clone().with_max_trials(2));
    assert_eq!([limited.ask(), limited.ask(), limited.ask()], [Some(0), Some(1), None]);
    limited.release(0).unwrap();
    assert_eq!(limited.ask(), Some(0));
    let mut stopping = tuner(grid.with_early_stopping(3));
    assert_eq!(drive(&mut stopping, 99, hill).len(), 8 + 3);
}

#[test]
fn wrong_tells_are_refused_and_odd_values_are_failures() {
    let mut tuner = tuner(Options::default());
    tuner.tell(5, Some(f64::INFINITY)).unwrap();
    tuner.tell(6, Some(f64::NAN)).unwrap();
    assert_eq!((tuner.best(), tuner.status()), (None, Status::Unknown));
    assert!(tuner.tell(5, Some(1.0)).unwrap_err().to_string().contains("already has a result"));
    assert!(tuner.tell(1000, None).unwrap_err().to_string().contains("no configuration 1000"));
    assert!(tuner.release(7).unwrap_err().to_string().contains("not pending"));
    let error = Tuner::new(&cube(), &Options::default().with_prior(vec![1.0])).unwrap_err();
    assert!(error.to_string().contains("1 estimates for 1000"));
}

#[test]
fn it_needs_fewer_trials_than_deepspeed_on_the_layout_tables() {
    let Some((tables, peers)) = tables::load() else { return };
    let layouts = &tables[..6];
    let ratio = |table: &tables::Table| {
        let theirs = &peers["tables"][&table.name]["deepspeed"]["median_trials_to_5pct"];
        table.median_trials(0..20, Strategy::Gaussian)[0] / theirs.as_f64().unwrap()
    };
    assert!(layouts.iter().map(ratio).product::<f64>().powf(1.0 / 6.0) <= 0.75);
}
