//! The measured tables of the reference data, and tuning by looking trials up in them.

use std::ops::Range;

use plansmith::tuning::{Goal, Options, Space, Strategy, Tuner};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use serde_json::Value;

const BUDGET: usize = 100;

pub struct Table {
    pub name: String,
    pub goal: Goal,
    pub best: f64,
    /// Each configuration as JSON, and its metric.
    pub rows: Vec<(String, Option<f64>)>,
    /// The estimated seconds of each row, if the tuner is to be given them.
    pub prior: Option<Vec<f64>>,
}

/// The tables, and the peers' results.
pub fn load() -> Option<(Vec<Table>, Value)> {
    let folder = crate::common::shared("reference/tuning")?;
    let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    let [index, peers] =
        ["index.json", "peers.json"].map(|name| read(name).parse::<Value>().unwrap());
    let table = |entry: &Value| {
        let name = entry["file"].as_str().unwrap().to_owned();
        let text = read(&name);
        let (header, lines) = text.split_once('\n').unwrap();
        let row = |line: &str| {
            let (cells, metric) = line.rsplit_once(',').unwrap();
            let cells = cells.split(',').map(|cell| cell.parse().unwrap_or_else(|_| cell.into()));
            let config = Value::Object(header.split(',').map(String::from).zip(cells).collect());
            (config.to_string(), metric.parse().ok())
        };
        let goal = if entry["goal"] == "max" { Goal::Max } else { Goal::Min };
        Table {
            name,
            goal,
            best: entry["best"].as_f64().unwrap(),
            rows: lines.lines().map(row).collect(),
            prior: None,
        }
    };
    Some((index["tables"].as_array().unwrap().iter().map(table).collect(), peers))
}

impl Table {
    /// The median trials to come within 5% and within 1% of the best.
    pub fn median_trials(&self, seeds: Range<u64>, strategy: Strategy) -> [f64; 2] {
        let half = |parity| {
            seeds
                .clone()
                .skip(parity)
                .step_by(2)
                .map(|seed| self.trials(seed, strategy))
                .collect::<Vec<_>>()
        };
        let mut runs = std::thread::scope(|scope| {
            let odd = scope.spawn(|| half(1));
            [half(0), odd.join().unwrap()].concat()
        });
        [0, 1].map(|at| {
            runs.sort_by_key(|run| run[at]);
            (runs[runs.len() / 2][at] + runs[(runs.len() - 1) / 2][at]) as f64 / 2.0
        })
    }

    fn trials(&self, seed: u64, strategy: Strategy) -> [usize; 2] {
        let mut order: Vec<usize> = (0..self.rows.len()).collect();
        order.shuffle(&mut rand_pcg::Pcg64Mcg::seed_from_u64(seed));
        let rows: Vec<_> = order.iter().map(|&at| &self.rows[at]).collect();
        let configs: Vec<_> = rows.iter().map(|row| row.0.as_str()).collect();
        let space = Space::parse(&format!("[{}]", configs.join(","))).unwrap();
        let mut options =
            Options::default().with_goal(self.goal).with_strategy(strategy).with_seed(seed);
        let as_metric = |seconds: f64| if self.goal == Goal::Min { seconds } else { 1.0 / seconds };
        options.prior =
            self.prior.as_ref().map(|prior| order.iter().map(|&at| as_metric(prior[at])).collect());
        let mut tuner = Tuner::new(&space, &options).unwrap();
        let mut reached = [BUDGET + 1; 2];
        for trial in 1..=BUDGET {
            let index = tuner.ask().unwrap();
            tuner.tell(index, rows[index].1).unwrap();
            let gap = rows[index].1.map_or(1.0, |value| (value / self.best - 1.0).abs());
            if gap <= 0.05 {
                reached[0] = reached[0].min(trial);
            }
            if gap <= 0.01 {
                return [reached[0], trial];
            }
        }
        reached
    }
}
