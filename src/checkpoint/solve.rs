//! From a byte budget to a schedule.

use serde_json::{Value, json};

use super::meter::Meter;
use super::needs::{Accounting, Needs};
use super::search::{Found, Search};
use super::segments::segments;
use super::table::{check_one_option, check_slots};
use super::walk::{ROUNDING, keep_all};
use super::{Chain, Schedule, Table, coarse};
use crate::base::error::ensure;
use crate::{Control, Result, Status, Summary};

/// How to solve.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Solve ColossalAI's rounded recurrence with this many slots. If its schedule exceeds the
    /// budget, the answer is the default's, for which the solver picks its own resolution.
    pub slots: Option<usize>,
}

impl Options {
    /// Sets the slots.
    pub fn with_slots(self, slots: usize) -> Self {
        Self { slots: Some(slots) }
    }

    fn checked_slots(&self) -> Result<Option<u64>> {
        ensure!(self.slots != Some(0), "slots must be 1 or more");
        check_slots(self.slots.unwrap_or(1))?;
        Ok(self.slots.map(|slots| slots as u64))
    }
}

/// The answer for one budget.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Solution {
    /// With slots, that of the rounded recurrence. Otherwise `Optimal` is among the schedules that
    /// keep each checkpoint until its backward.
    pub status: Status,
    /// The budget that was asked for.
    pub budget_bytes: u64,
    /// `None` if infeasible.
    pub schedule: Option<Schedule>,
    /// No schedule within the budget is faster. `None` with slots, or if infeasible.
    pub lower_bound_s: Option<f64>,
    /// Whether it is proved that no schedule within 99% of the budget is faster. Never with slots.
    pub within_one_percent: bool,
    /// If infeasible, what [`smallest_budget`] gives.
    pub smallest_budget_bytes: Option<u64>,
    /// The table rows that were filled.
    pub evaluations: u64,
    /// The peak of a rounded schedule that was set aside, since it exceeded the budget.
    rejected_peak: Option<u64>,
}

/// The fastest schedule of `chain` within `budget_bytes`, which includes `x[0]` and leaves out
/// parameters. Stopped early by `control`, it still gives a schedule that fits. With slots, see
/// [`Table::new`] for `control`.
pub fn solve(
    chain: &Chain,
    budget_bytes: u64,
    options: &Options,
    control: &Control,
) -> Result<Solution> {
    let infeasible = Solution {
        status: Status::Infeasible,
        budget_bytes,
        schedule: None,
        lower_bound_s: None,
        within_one_percent: false,
        smallest_budget_bytes: None,
        evaluations: 0,
        rejected_peak: None,
    };
    match options.checked_slots()? {
        Some(slots) => solve_rounded(chain, slots, control, infeasible),
        None => solve_in_bytes(chain, control, infeasible),
    }
}

fn solve_rounded(
    chain: &Chain,
    slots: u64,
    control: &Control,
    blank: Solution,
) -> Result<Solution> {
    // A slot is never less than a byte.
    let in_slots = chain.in_units((blank.budget_bytes / slots).max(1))?;
    let covered = slots.min(blank.budget_bytes);
    let table = Table::new(&in_slots, covered as usize, control)?;
    let costs = table.costs(0, chain.stages())?;
    let side = chain.stages() as u64 + 1;
    let blank = Solution { evaluations: side * (side + 1) / 2, ..blank };
    let free = covered.checked_sub(in_slots.x()[0]).map(|free| free as usize);
    let Some(free) = free.filter(|&free| costs[free].is_finite()) else {
        return Ok(Solution { smallest_budget_bytes: smallest_with_slots(chain, slots)?, ..blank });
    };
    let mut schedule = table.backtrack(chain, &in_slots, free)?;
    // The same sum, in the original's order.
    schedule.time_s = costs[free];
    let peak = schedule.peak_memory_bytes();
    if peak > blank.budget_bytes {
        drop(table);
        return solve_in_bytes(chain, control, Solution { rejected_peak: Some(peak), ..blank });
    }
    Ok(Solution { status: Status::Optimal, schedule: Some(schedule), ..blank })
}

fn solve_in_bytes(chain: &Chain, control: &Control, blank: Solution) -> Result<Solution> {
    let (meter, budget) = (&Meter::start(control)?, blank.budget_bytes);
    let answer = |found: Found| {
        let is_optimal = found.is_optimal();
        Solution {
            status: if is_optimal { Status::Optimal } else { Status::Feasible },
            lower_bound_s: Some(if is_optimal { found.schedule.time_s() } else { found.bound }),
            within_one_percent: found.is_within_one_percent(),
            schedule: Some(found.schedule),
            evaluations: blank.evaluations + meter.evaluations(),
            ..blank.clone()
        }
    };
    let plain = keep_all(chain)?;
    if plain.peak_memory_bytes() <= budget {
        return Ok(answer(Found::unproved(chain, plain)));
    }
    let mut quick = segments(chain, budget)?;
    quick.iter().for_each(|schedule| meter.offer(schedule.time_s()));
    quick = Schedule::faster(quick, coarse::solve(chain, budget, meter)?);

    // Without a schedule in hand, only the least memory of each span leads to one.
    let proceed = || quick.is_none() || meter.proceed();
    let needs = proceed().then(|| Needs::new(chain, Accounting::Exact)).transpose()?;
    let least = needs.as_ref().map(|needs| needs.least_while(&proceed)).transpose()?.flatten();
    let (Some(needs), Some(least)) = (&needs, &least) else {
        return Ok(answer(Found::unproved(
            chain,
            quick.expect("only a schedule stops the search"),
        )));
    };
    let smallest = least[(0, chain.stages())] as u64 + chain.x()[0];
    if budget < smallest {
        return Ok(Solution { smallest_budget_bytes: Some(smallest), ..blank });
    }
    let mut found = Search { needs, least, meter, free: (budget - chain.x()[0]) as i64 }.run()?;
    let to_beat = found.schedule.time_s() * (1.0 - ROUNDING);
    if let Some(quick) = quick.filter(|quick| quick.time_s() < to_beat) {
        found.schedule = quick;
    }
    Ok(answer(found))
}

/// The least budget for which [`solve`] has a schedule. `None` only if the slots are too few for
/// any budget.
pub fn smallest_budget(chain: &Chain, options: &Options) -> Result<Option<u64>> {
    match options.checked_slots()? {
        Some(slots) => smallest_with_slots(chain, slots),
        None => least_memory(chain, Accounting::Exact).map(Some),
    }
}

fn least_memory(chain: &Chain, accounting: Accounting) -> Result<u64> {
    Ok(Needs::new(chain, accounting)?.least()?[(0, chain.stages())] as u64 + chain.x()[0])
}

/// The recurrence must have a schedule, and some schedule must really fit.
fn smallest_with_slots(chain: &Chain, slots: u64) -> Result<Option<u64>> {
    check_one_option(chain)?;
    let exact = least_memory(chain, Accounting::Exact)?;
    Ok(smallest_rounded(chain, slots)?.map(|rounded| rounded.max(exact)))
}

/// Rounded sizes only shrink as the unit grows, so the least unit that fits is found by bisection.
fn smallest_rounded(chain: &Chain, slots: u64) -> Result<Option<u64>> {
    let unrounded = least_memory(chain, Accounting::Rotor)?;
    if unrounded <= slots {
        return Ok(Some(unrounded));
    }
    let fits = |unit| -> Result<bool> {
        Ok(least_memory(&chain.in_units(unit)?, Accounting::Rotor)? <= slots)
    };
    let largest = u64::MAX / slots;
    if !fits(largest)? {
        return Ok(None);
    }
    let mut too_small = unrounded.div_ceil(slots) - 1;
    let mut step = too_small / 64 + 1;
    let mut enough = too_small + step;
    while !fits(enough)? {
        step = step.saturating_mul(2);
        (too_small, enough) = (enough, enough.saturating_add(step).min(largest));
    }
    while enough - too_small > 1 {
        let unit = too_small.midpoint(enough);
        *if fits(unit)? { &mut enough } else { &mut too_small } = unit;
    }
    Ok(Some(enough * slots))
}

impl Solution {
    /// The figures that every search gives. The objective is the schedule's time.
    pub fn summary(&self) -> Summary {
        let time = self.schedule.as_ref().map(Schedule::time_s);
        Summary::new(self.status, time, self.lower_bound_s, self.evaluations)
    }

    /// Set when the rounded recurrence's schedule exceeded the budget, and was replaced.
    pub fn warning(&self) -> Option<String> {
        let (peak, budget) = (self.rejected_peak?, self.budget_bytes);
        Some(format!(
            "the rounded recurrence's schedule needs {peak} bytes, which exceeds the budget of \
             {budget}; the chain was solved without slots instead"
        ))
    }

    /// What `plansmith checkpoint --json` prints.
    pub fn to_json(&self) -> String {
        self.to_value().to_string()
    }

    pub(crate) fn to_value(&self) -> Value {
        let schedule = self.schedule.as_ref();
        self.summary().followed_by(json!({
            "budget_bytes": self.budget_bytes,
            "time_s": schedule.map(Schedule::time_s),
            "peak_memory_bytes": schedule.map(Schedule::peak_memory_bytes),
            "lower_bound_s": self.lower_bound_s,
            "within_one_percent": self.within_one_percent,
            "smallest_budget_bytes": self.smallest_budget_bytes,
            "warning": self.warning(),
            "regions": schedule.map_or(Vec::new(), Schedule::regions),
            "options": schedule.map_or(&[][..], Schedule::options),
            "schedule": schedule.map_or(&[][..], Schedule::operations),
        }))
    }
}
