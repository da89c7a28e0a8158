//! Fresh random cases against a real Timeloop.

use plansmith::mapping::Problem;

use crate::cases::{answer, exact_differences};
use crate::random::{Design, Options};
use crate::timeloop;

/// `TIMELOOP_CASES` cases from `TIMELOOP_SEED` on.
pub fn seeds() -> std::ops::Range<u64> {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |text| text.parse().unwrap())
    };
    setting("TIMELOOP_SEED", 0)..setting("TIMELOOP_SEED", 0) + setting("TIMELOOP_CASES", 100)
}

#[test]
fn random_designs_match_timeloop() {
    let Some(program) = timeloop::program() else { return };
    let (mut compared, mut wrong) = (0, Vec::new());
    for seed in seeds() {
        let design = Design::random(
            seed,
            Options { windows: seed % 3 != 0, switches: seed % 4 == 0, most_computes: 200_000 },
        );
        let mut file = design.to_json();
        if seed % 5 == 1 {
            for level in file["arch"]["storage"].as_array_mut().unwrap() {
                (level["energy-per-hop"], level["router-energy"]) = (1.5.into(), 0.25.into());
            }
        }
        let text = timeloop::as_yaml(&file);
        let problem = Problem::parse(&text).unwrap();
        // Every other case goes through our own writer, which Timeloop must then accept.
        let text = if seed % 2 == 0 { text } else { problem.to_yaml().unwrap() };
        match timeloop::evaluate(&program, &[], &text) {
            Ok(expected) => {
                compared += 1;
                let differences =
                    exact_differences(&expected, &answer(&problem, problem.mapping().unwrap()));
                wrong.extend(
                    (!differences.is_empty()).then(|| format!("seed {seed}: {differences:?}")),
                );
            }
            Err(said) => {
                println!("Timeloop stops on seed {seed}: {}", said.lines().last().unwrap_or(""))
            }
        }
    }
    println!("{} of {compared} differ:\n{}", wrong.len(), wrong.join("\n"));
    assert!(compared * 10 >= seeds().count() * 9 && wrong.len() * 100 <= compared);
}
