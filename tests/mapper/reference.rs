//! The mapper against timeloop-mapper's results and the published mappings.

use plansmith::Control;

use crate::common::shared;
use crate::rivals::{self, Rival, least_edp};

/// Gives the rivals that were not compared, since their own mapping breaks a constraint.
fn assert_no_worse(rivals: Vec<Rival>) -> Vec<String> {
    let control = Control::default().with_seconds(f64::INFINITY).with_evaluations(100_000);
    let mut skipped = Vec::new();
    for Rival { name, problem, edp, breaches } in rivals {
        let solution = problem.search(&least_edp(), &control).unwrap();
        assert!(solution.warnings.iter().all(|each| !each.contains("breaks")), "{name}");
        let found = solution.cost().unwrap_or_else(|| panic!("{name}: {solution:?}")).edp;
        assert!(solution.bound.is_some_and(|bound| bound <= found * (1.0 + 1e-9)), "{name}");
        if breaches.is_empty() {
            assert!(found <= edp * (1.0 + 1e-6), "{name}: {found} against {edp}");
        } else {
            assert!(breaches.iter().all(|each| each.contains("permutation")), "{breaches:?}");
            skipped.push(name);
        }
    }
    skipped
}

#[test]
fn timeloops_mapper_is_matched() {
    let Some(folder) = shared("reference/mapping") else { return };
    let rivals = rivals::timeloop_mapper(&folder);
    assert_eq!((rivals.len(), assert_no_worse(rivals).len()), (7, 0));
}

/// docs/benchmarks.md lists the five that are skipped, and the loop order that each breaks.
#[test]
fn published_mappings_are_matched_under_their_constraints() {
    let Some(folder) = shared("reference/mapping") else { return };
    for (sparse, all, skipped) in [(false, 21, 2), (true, 10, 3)] {
        let rivals = rivals::exercises(&folder, sparse);
        assert_eq!(rivals.len(), all);
        let names = assert_no_worse(rivals);
        assert_eq!(names.len(), skipped, "{names:?}");
    }
}
