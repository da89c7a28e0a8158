//! Why a space holds no mapping.

use std::collections::BTreeSet;

use super::space::Space;
use crate::mapping::model::nest::POINT;
use crate::mapping::model::{Fault, Invalid, Violation};
use crate::mapping::spec::Problem;
use crate::mapping::spec::names::{has, members};
use crate::mapping::spec::row::Kind;

/// For one dimension and each group of loops, innermost first: the products of the factors up to
/// that group that lie on some way to the whole size.
pub fn products(space: &Space, dimension: usize) -> Vec<BTreeSet<u64>> {
    let all = &space.divisors[dimension];
    let step = |from: u64, to: u64, (level, kind): (usize, Kind)| {
        to.is_multiple_of(from) && space.rules.loops(level, kind).allows(dimension, to / from)
    };
    let mut reached = vec![BTreeSet::from([1])];
    for slot in space.slots() {
        let before = &reached[reached.len() - 1];
        reached.push(
            all.iter()
                .copied()
                .filter(|&to| before.iter().any(|&from| step(from, to, slot)))
                .collect(),
        );
    }
    let mut after = BTreeSet::from([space.model.sizes[dimension]]);
    for (products, slot) in reached.iter_mut().skip(1).rev().zip(space.slots().rev()) {
        products.retain(|product| after.contains(product));
        after = all
            .iter()
            .copied()
            .filter(|&from| products.iter().any(|&to| step(from, to, slot)))
            .collect();
    }
    reached.split_off(1)
}

fn invalid(
    violation: Violation,
    level: Option<&str>,
    needed: u64,
    available: u64,
    message: String,
) -> Invalid {
    Invalid { violation, level: level.map(str::to_owned), needed, available, message }
}

/// A cause that rules out every mapping, if one is plain without a search.
pub fn find(problem: &Problem, space: &Space, imperfect: bool) -> Option<Invalid> {
    let (workload, model) = (&problem.workload, &space.model);
    let name = |level: usize| problem.architecture.levels[level].name.as_str();
    let spelt = |level: usize, kind: Kind, dimension: usize| {
        problem.constraints.loops(level, kind).spell(dimension, &workload.dimensions[dimension])
    };
    let allowed = space.rules.levels.iter().fold(0, |set, rules| set | !rules.bypass);
    if let Some(tensor) = members(workload.all_tensors() & !allowed).next() {
        let message =
            format!("the constraints make {} bypass every level", workload.tensors[tensor].name);
        return Some(invalid(Violation::Bypass, None, 1, 0, message));
    }
    for tensor in members(space.rules.levels[space.top()].bypass).filter(|_| model.is_dense()) {
        let needed = model.tensors[tensor].distinct_words(&model.sizes);
        let keepers = (0..space.top()).filter(|&at| !has(space.rules.levels[at].bypass, tensor));
        let room = |at: usize| {
            model.levels[at]
                .mesh
                .iter()
                .fold(model.levels[at].capacity, |all, &count| all.saturating_mul(count))
        };
        if let Some(level) = keepers.max_by_key(|&at| room(at)).filter(|&at| room(at) < needed) {
            let message = format!(
                "{} bypasses {}, so a level below must hold all its {needed} words; the largest, {}, holds {}",
                workload.tensors[tensor].name,
                name(space.top()),
                name(level),
                room(level)
            );
            return Some(invalid(
                Violation::Capacity,
                Some(name(level)),
                needed,
                room(level),
                message,
            ));
        }
    }
    let dimensions = 0..space.layout.dimensions;
    for level in 0..space.layout.levels {
        let least = |dimension: usize| space.rules.loops(level, Kind::Spatial).bounds[dimension].0;
        let used = dimensions
            .clone()
            .filter(|&dimension| least(dimension) > 1)
            .fold(0, |set, dimension| set | 1 << dimension);
        if space.axes(level, least, used).is_none() {
            let [x, y] = model.levels[level].fanout;
            let rules: Vec<String> = members(used)
                .flat_map(|dimension| spelt(level, Kind::Spatial, dimension))
                .collect();
            let message = format!(
                "the spatial constraints of {} ({}) do not fit its {x} × {y} children under its permutation and split",
                name(level),
                rules.join(" ")
            );
            return Some(invalid(
                Violation::Fanout,
                Some(name(level)),
                members(used).map(least).fold(1, u64::saturating_mul),
                x * y,
                message,
            ));
        }
    }
    let mut smallest = vec![POINT; space.layout.levels];
    for dimension in dimensions {
        let size = workload.sizes[dimension];
        let bounds =
            space.slots().map(|(level, kind)| space.rules.loops(level, kind).bounds[dimension]);
        let least_products: Vec<u64> = if imperfect {
            let grow = |product: &mut u64, (least, _): (u64, u64)| {
                *product = product.saturating_mul(least).min(size);
                Some(*product)
            };
            bounds.clone().scan(1, grow).collect()
        } else {
            products(space, dimension).iter().flat_map(BTreeSet::first).copied().collect()
        };
        if least_products.is_empty()
            || bounds.map(|(_, most)| most).fold(1, u64::saturating_mul) < size
        {
            let rule = |(level, kind): (usize, Kind)| {
                spelt(level, kind, dimension)
                    .into_iter()
                    .map(move |rule| format!("{rule} ({} at {})", kind.name(), name(level)))
            };
            let rules: Vec<String> = space.slots().flat_map(rule).collect();
            let message = format!(
                "no factors of {} multiply to {size} under the constraints {}",
                workload.dimensions[dimension],
                rules.join(", ")
            );
            return Some(invalid(Violation::Factors, None, 0, size, message));
        }
        for (extents, pair) in smallest.iter_mut().zip(least_products.chunks(2)) {
            extents[dimension] = pair[1];
        }
    }
    smallest.iter().enumerate().filter(|_| model.is_dense()).find_map(|(level, extents)| {
        let keep = space.rules.levels[level].keep;
        let needed = space.words(keep, extents);
        (needed > model.levels[level].capacity).then(|| {
            let cause = problem.explain(Fault::Capacity { level, needed }, model);
            let tensors: Vec<&str> =
                members(keep).map(|tensor| workload.tensors[tensor].name.as_str()).collect();
            Invalid {
                message: format!(
                    "{} must keep {}, and even at their smallest {}",
                    name(level),
                    tensors.join(", "),
                    cause.message
                ),
                ..cause
            }
        })
    })
}

/// The rejections of a search, to explain one that finds nothing.
#[derive(Clone, Debug, Default)]
pub struct Rejections {
    /// For each kind of fault at each level: how often, and the nearest miss.
    seen: Vec<(u64, Fault)>,
    pub too_serial: bool,
}

impl Rejections {
    pub fn add(&mut self, times: u64, fault: Fault) {
        let parts = |fault: Fault| match fault {
            Fault::Capacity { level, needed }
            | Fault::Metadata { level, needed }
            | Fault::Fanout { level, needed, .. } => (fault.violation(), level, needed),
            Fault::Underused { level, used } => (fault.violation(), level, u64::MAX - used),
            _ => (fault.violation(), 0, 0),
        };
        let (kind, level, miss) = parts(fault);
        match self
            .seen
            .iter_mut()
            .find(|(_, known)| (parts(*known).0, parts(*known).1) == (kind, level))
        {
            Some((count, known)) => {
                (*count, *known) =
                    (*count + times, if miss < parts(*known).2 { fault } else { *known })
            }
            None => self.seen.push((times, fault)),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.seen.iter().for_each(|&(times, fault)| self.add(times, fault));
        self.too_serial |= other.too_serial;
    }

    pub fn explain(&self, problem: &Problem, space: &Space) -> Option<Invalid> {
        let commonest = self
            .seen
            .iter()
            .max_by_key(|(times, _)| times)
            .map(|(_, fault)| problem.explain(*fault, &space.model));
        let least = space.rules.least_parallelism;
        if self.too_serial {
            let units = space.model.compute_instances();
            let message =
                format!("no spatial loops that fit reach the constraint of utilization {least}");
            return Some(invalid(
                Violation::Fanout,
                None,
                (least * units as f64).ceil() as u64,
                units,
                message,
            ));
        }
        commonest.map(|cause| Invalid {
            message: format!("in the nearest miss of the commonest kind, {}", cause.message),
            ..cause
        })
    }
}
