//! The estimator as `scripts/fit` drives it: it reads the tables and jobs named on its command line
//! once, and then estimates some of them under the constants on each line of its input.

use std::io::{BufRead, stdin};
use std::path::Path;

use plansmith::estimate::Runs;
use plansmith::job::Job;
use plansmith::llm::Constants;
use serde_json::{Value, json};

enum Input {
    Table(Runs),
    Job(Box<Job>),
}

#[derive(serde::Deserialize)]
struct Request {
    constants: Constants,
    inputs: Vec<usize>,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let read = |path: String| match path.ends_with(".csv") {
        true => Runs::load(Path::new(&path)).map(Input::Table),
        false => Job::load(path).map(|job| Input::Job(job.into())),
    };
    let inputs = std::env::args().skip(1).map(read).collect::<Result<Vec<_>, _>>()?;
    for line in stdin().lock().lines() {
        let Request { constants, inputs: wanted } = serde_json::from_str(&line?)?;
        let estimate = |&index: &usize| match &inputs[index] {
            Input::Table(runs) => Ok(json!(runs.figures(&constants))),
            Input::Job(job) => {
                job.with_constants(&constants).estimate_current().map(|it| json!(it))
            }
        };
        println!(
            "{}",
            Value::from(wanted.iter().map(estimate).collect::<plansmith::Result<Vec<_>>>()?)
        );
    }
    Ok(())
}
