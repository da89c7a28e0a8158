//! Where each unit lies in its device's arena: by planning, or from a plan that is only checked.

use super::schedule::{Keeping, Schedule};
use crate::base::error::{bail, check_limit};
use crate::memory::{self, Analysis, Effects, Plan, Role, StoredPlan};
use crate::{Control, Error, Result};

/// An arena for each device, and a slot in it for some units.
pub(super) struct ArenaLayout {
    pub arena_bytes: Vec<u64>,
    /// Each unit's offset and room.
    pub slots: Vec<Option<(u64, u64)>>,
}

/// What is to be laid out.
pub(super) struct Contents<'a> {
    schedule: &'a Schedule,
    sizes: &'a [u64],
    /// Storages outside the arenas are the host's in this.
    analysis: Analysis,
}

impl<'a> Contents<'a> {
    /// Units of these sizes; with `is_whole`, outputs and lifelong tensors too.
    pub fn new(schedule: &'a Schedule, sizes: &'a [u64], is_whole: bool) -> Result<Self> {
        let padded = sizes
            .iter()
            .zip(&schedule.units)
            .map(|(&bytes, unit)| u128::from(bytes) + u128::from(unit.alignment));
        check_limit("bytes in all", padded.sum::<u128>(), 1 << 60)?;
        let mut analysis = schedule.analysis.clone();
        for storage in &mut analysis.storages {
            let index = schedule.homes[storage.root].0;
            let unit = &schedule.units[index];
            let is_inside = match unit.keeping {
                Keeping::Pooled => !unit.life.is_empty(),
                Keeping::Output | Keeping::Lifelong => is_whole,
                Keeping::Bound => false,
            };
            if !is_inside {
                storage.role = Role::Weight;
            } else if !unit.is_group {
                storage.bytes = sizes[index];
            }
        }
        Ok(Self { schedule, sizes, analysis })
    }

    pub fn plan(
        &self,
        options: &memory::Options,
        control: &Control,
    ) -> Result<(ArenaLayout, Plan)> {
        let plan = fitting(self.schedule.graph.plan_storages(&self.analysis, options, control)?)?;
        Ok((
            self.layout(&plan.offsets(), plan.arenas.iter().map(|arena| arena.bytes).collect()),
            plan,
        ))
    }

    /// Plans between two runs: briefly, on this thread, and the same every time.
    pub fn plan_quickly(&self) -> Result<ArenaLayout> {
        let evaluations = 10_000 + 8 * self.sizes.len() as u64;
        let control = Control::default().with_seconds(f64::INFINITY).with_evaluations(evaluations);
        Ok(self.plan(&memory::Options::default(), &control.with_threads(1))?.0)
    }

    /// `is_launched` tells each operation that writes its outputs.
    pub fn check(
        &self,
        plan: &StoredPlan,
        options: &memory::Options,
        is_launched: &[bool],
    ) -> Result<ArenaLayout> {
        let (graph, effects) =
            (&self.schedule.graph, |at: usize| Effects { reads: true, writes: is_launched[at] });
        let offsets = graph.offsets_in(&self.analysis, plan)?;
        match graph.check_storages(&self.analysis, &offsets, &|_| *options, &effects)? {
            (Some(violation), _) => bail!("{violation}"),
            (None, heights) => Ok(self.layout(&offsets, heights)),
        }
    }

    fn layout(&self, offsets: &[u64], arena_bytes: Vec<u64>) -> ArenaLayout {
        let slots = self.schedule.units.iter().zip(self.sizes).map(|(unit, &bytes)| {
            (!self.analysis.storage_of(unit.root).role.is_hosts())
                .then(|| (offsets[unit.root], bytes))
        });
        ArenaLayout { arena_bytes, slots: slots.collect() }
    }
}

/// Fails with the reason of a plan that is over its capacity.
pub(super) fn fitting(plan: Plan) -> Result<Plan> {
    match &plan.reason {
        Some(reason) => Err(Error::limit(reason)),
        None => Ok(plan),
    }
}
