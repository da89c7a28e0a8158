//! Banks, against every assignment of the buffers.

use plansmith::Status;
use plansmith::memory::{Bank, Buffer, Options, Problem};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::common::seeded;
use crate::{counted, literal};

fn with_banks(rows: &str, banks: &[&str]) -> Problem {
    let mut problem = Problem::parse(&format!("id,lower,upper,size,uses\n{rows}")).unwrap();
    problem.set_banks(&banks.iter().map(|bank| bank.parse().unwrap()).collect::<Vec<_>>()).unwrap();
    problem
}

#[test]
fn what_fits_and_is_used_most_goes_to_the_fast_bank() {
    for (rows, spilled, status) in [
        (
            "big,0,2,1200KiB\nmid,1,3,400KiB\ns1,2,4,100KiB\ns2,3,5,100KiB",
            &["big", "mid"][..],
            Status::Optimal,
        ),
        ("cold,0,2,250KiB,1\nhot,1,3,100KiB,9", &["cold"], Status::Feasible),
    ] {
        let problem = with_banks(rows, &["psram:8", "sram=250KiB:1"]);
        let plan = problem.plan(&Options::default(), &counted(100_000)).unwrap();
        assert!(
            plan.status == status && plan.banks.as_ref().unwrap().spilled == spilled,
            "{plan:?}"
        );
        let table = problem.to_csv(Some(&plan)).unwrap();
        assert!(problem.check_plan(&table, &Options::default()).unwrap().valid);
        assert!(
            !problem
                .check_plan(&table.replace("psram", "sram"), &Options::default())
                .unwrap()
                .valid
        );
    }
}

#[test]
fn banks_that_are_too_small_say_so() {
    let plan = with_banks("a,0,2,8\nb,0,2,8", &["x=8", "y=7"])
        .plan(&Options::default(), &counted(1000))
        .unwrap();
    assert!(
        plan.status == Status::Infeasible && plan.reason.unwrap().contains("\"y\" needs 8 bytes")
    );
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_best_spread_lies_between_the_bound_and_the_plan(seed: u64) {
        let (rng, mut problem) = (&mut Pcg64Mcg::seed_from_u64(seed), Problem::new());
        for id in 0..6 {
            let start = rng.random_range(0..5);
            let buffer = Buffer::new(id.to_string(), start..start + rng.random_range(1..4), rng.random_range(1..5));
            problem.add_buffer(buffer.with_uses(rng.random_range(1..4))).unwrap();
        }
        let room = rng.random_range(2..8);
        problem.set_banks(&[Bank::new("fast", Some(room)), Bank::new("slow", None)]).unwrap();
        let cost = |fast: u32| {
            let (mut inside, mut cost) = (Vec::new(), 0);
            for (at, buffer) in problem.buffers().iter().enumerate() {
                inside.extend((fast >> at & 1 == 1).then(|| buffer.clone()));
                cost += buffer.size * buffer.uses * u64::from(2 - (fast >> at & 1));
            }
            literal::fits(&inside, room).then_some(cost)
        };
        let best = (0..64).filter_map(cost).min().unwrap() as f64;
        let plan = problem.plan(&Options::default(), &counted(1_000_000)).unwrap();
        let spread = plan.banks.as_ref().unwrap();
        prop_assert!(spread.cost_bound <= best && best <= spread.cost && spread.cost <= 1.15 * best);
        prop_assert!(problem.check_plan(&plan.to_json(), &Options::default()).unwrap().valid);
    }
}
