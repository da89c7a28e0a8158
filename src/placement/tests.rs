//! Properties of the parts that no public call reaches alone.

#[path = "../../tests/placement/literal.rs"]
#[allow(dead_code)]
mod literal;
#[path = "../../tests/placement/random.rs"]
mod random;

use rand::seq::SliceRandom;

use crate::base::monitor::generator;
use crate::placement::search::bound::{Bounder, Floors, Partial};
use crate::placement::search::ranking::Cost;
use crate::placement::simulate::Simulator;
use crate::placement::simulate::batch::{LANES, LaneProgram, LaneReplay};
use crate::placement::{Plan, Problem};

const SIZE: random::Size =
    random::Size { calls: 8, gpus: 12, meshes: 8, layouts: 4, iterations: 5 };

#[test]
fn batch_equals_the_literal_replay() {
    let mut batches = 0;
    for seed in 0..200 {
        let document = random::problem(seed, &SIZE);
        let problem = Problem::parse(&document.to_string()).unwrap();
        let Some(program) = LaneProgram::new(&problem) else { continue };
        let plans: [_; LANES] =
            std::array::from_fn(|lane| random::plan(seed * 8 + lane as u64, &document));
        let choices = plans
            .each_ref()
            .map(|plan| problem.choices(&Plan::parse(&plan.to_string()).unwrap()).unwrap());
        for (plan, outcome) in plans.iter().zip(LaneReplay::new(&problem, &program).run(&choices)) {
            let expected = literal::replay(&document, plan);
            assert_eq!(outcome.makespan, expected.makespan, "seed {seed}");
            assert_eq!(Some(&outcome.peak_memory), expected.gpu_memory.iter().max(), "seed {seed}");
        }
        batches += 1;
    }
    assert!(batches > 100);
}

/// The chains find small optima by themselves, which would hide a bound that prunes too much.
#[test]
fn no_bound_on_the_way_to_a_plan_passes_its_cost() {
    for seed in 0..1500 {
        let document = random::problem(seed, &SIZE);
        let problem = Problem::parse(&document.to_string()).unwrap();
        let plan = Plan::parse(&random::plan(seed, &document).to_string()).unwrap();
        let choices = problem.choices(&plan).unwrap();
        let cost = Cost::new(
            Simulator::new(&problem).run(&choices),
            problem.spec.cluster.gpu_memory_bytes,
        );

        let floors = Floors::new(&problem);
        let mut bounder = Bounder::new(&problem, &floors);
        let mut partial = vec![Partial::OPEN; choices.len()];
        let mut decisions: Vec<usize> = (0..3 * choices.len()).map(|at| at / 3).collect();
        decisions.shuffle(&mut generator(seed, 0));
        for call in decisions {
            assert!(bounder.bound(&partial) <= cost, "seed {seed}");
            let (decided, choice) = (&mut partial[call], choices[call]);
            if decided.group == Partial::OPEN.group {
                let candidates = &problem.candidates;
                let group = candidates.calls[call].groups.iter().position(|group| {
                    group.layouts.contains(&choice.layout)
                        && candidates.classes[group.class].contains(&choice.mesh)
                });
                decided.group = group.unwrap() as u32;
            } else if decided.choice == Partial::OPEN.choice {
                decided.choice.mesh = choice.mesh;
            } else {
                decided.choice = choice;
            }
        }
        assert!(bounder.bound(&partial) <= cost, "seed {seed}");
    }
}
