//! The mapper against timeloop-mapper's results and the published mappings.

use plansmith::Control;

use crate::common::shared;
use crate::rivals::{self, Rival, least_edp};

fn assert_no_worse(rivals: Vec<Rival>) {
    let control = Control::default().with_seconds(f64::INFINITY).with_evaluations(100_000);
    for Rival { name, problem, edp, breaches } in rivals {
        let solution = problem.search(&least_edp(), &control).unwrap();
        assert!(solution.warnings.iter().all(|each| !each.contains("breaks")), "{name}");
        let found = solution.cost().unwrap_or_else(|| panic!("{name}: {solution:?}")).edp;
        if breaches.is_empty() {
            assert!(found <= edp * (1.0 + 1e-6), "{name}: {found} against {edp}");
            assert!(solution.bound.is_none_or(|bound| bound <= found * (1.0 + 1e-9)), "{name}");
        }
    }
}

#[test]
fn timeloops_mapper_is_matched() {
    let Some(folder) = shared("reference/mapping") else { return };
    assert_no_worse(rivals::timeloop_mapper(&folder));
}

#[test]
fn published_mappings_are_matched_under_their_constraints() {
    let Some(folder) = shared("reference/mapping") else { return };
    assert_no_worse(rivals::exercises(&folder, false));
    assert_no_worse(rivals::exercises(&folder, true));
}
