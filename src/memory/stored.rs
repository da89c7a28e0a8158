//! A plan that was saved, as JSON or as a table, and is to be checked or used.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;

use super::banks::Bank;
use super::columns::{DEVICE, ID, OFFSET};
use super::plan::VERSION;
use crate::base::error::{bail, ensure};
use crate::formats::table::{Table, from_text};
use crate::formats::{json, quantity};
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct StoredPlan {
    /// Each id's offset and arena.
    rows: HashMap<String, Option<(u64, String)>>,
    /// The kernels' names, if the plan gives their order.
    pub order: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct PlanFile {
    arenas: Vec<ArenaEntry>,
    placements: Vec<PlacementEntry>,
    order: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct ArenaEntry {
    device: String,
}

#[derive(Deserialize)]
struct PlacementEntry {
    id: String,
    arena: Option<usize>,
    offset: Option<u64>,
}

impl StoredPlan {
    /// Text that starts with `{` is what `--json` prints; any other is a table.
    pub fn parse(text: &str) -> Result<Self> {
        if !super::is_json(text) {
            return Self::parse_table(text);
        }
        let file: PlanFile = json::parse_versioned(text, VERSION)?;
        let mut plan = Self { order: file.order, ..Self::default() };
        for PlacementEntry { id, arena, offset } in file.placements {
            let arena = arena.and_then(|arena| file.arenas.get(arena));
            plan.add(&id, offset.zip(arena.map(|arena| arena.device.clone())))?;
        }
        Ok(plan)
    }

    fn parse_table(text: &str) -> Result<Self> {
        let known = ID.all().chain(OFFSET.all()).chain(DEVICE.all()).chain(["kernel", "step"]);
        let table = Table::parse(text, &known.collect::<Vec<_>>())?;
        let (id, offset, device) =
            (ID.require(&table)?, OFFSET.require(&table)?, DEVICE.find(&table)?);
        let (mut plan, mut steps) = (Self::default(), BTreeSet::new());
        for row in &table.rows {
            let at_line = |error: Error| error.at(format!("line {}", row.line));
            let offset = table.read(row, Some(offset), quantity::bytes)?;
            let device = device.map_or("", |device| from_text(row.cell(device)));
            if !row.cell(id).is_empty() {
                plan.add(from_text(row.cell(id)), offset.map(|offset| (offset, device.into())))
                    .map_err(at_line)?;
            }
            if let Some(kernel) = table.column("kernel").map(|column| from_text(row.cell(column)))
                && let Some(step) =
                    table.read(row, table.column("step"), quantity::count::<u64>).ok().flatten()
            {
                steps.insert((step, kernel.to_owned()));
            }
        }
        plan.order = (!steps.is_empty()).then(|| steps.into_iter().map(|(_, name)| name).collect());
        Ok(plan)
    }

    fn add(&mut self, id: &str, place: Option<(u64, String)>) -> Result<()> {
        ensure!(self.rows.insert(id.into(), place).is_none(), "{id:?} has a second row");
        Ok(())
    }

    fn place(&self, id: &str) -> Result<&(u64, String)> {
        let Some(Some(place)) = self.rows.get(id) else { bail!("{id:?} has no offset") };
        Ok(place)
    }

    pub fn offset(&self, id: &str) -> Result<u64> {
        Ok(self.place(id)?.0)
    }

    /// The index of the bank that holds `id`.
    pub(super) fn bank(&self, id: &str, banks: &[Bank]) -> Result<usize> {
        let name = &self.place(id)?.1;
        let Some(bank) = banks.iter().position(|bank| bank.name == *name) else {
            bail!("{id:?} is on the device {name:?}, which is none of the banks")
        };
        Ok(bank)
    }
}
