//! The files that Timeloop and Accelergy leave behind, for the scripts that read them.

use std::str::FromStr;

use serde_json::{Value, json};

use crate::base::error::bail;
use crate::mapping::model::Cost;
use crate::mapping::spec::architecture::Actions;
use crate::mapping::spec::row::Kind;
use crate::mapping::spec::{Axis, Mapping, Problem};
use crate::mapping::timeloop::write;
use crate::{Error, Result};

/// A file in Timeloop's or Accelergy's form. As text: `ert`, `art`, `stats` or `map`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Export {
    /// `ERT.yaml`: the energies in use, whatever their source.
    Ert,
    /// `ART.yaml`: the areas in use.
    Art,
    /// `timeloop-model.stats.txt`.
    Stats,
    /// `timeloop-model.map.txt`.
    Map,
}

impl FromStr for Export {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name.trim().to_lowercase().as_str() {
            "ert" => Self::Ert,
            "art" => Self::Art,
            "stats" => Self::Stats,
            "map" => Self::Map,
            _ => bail!("there is no file `{name}` to export; the files are ert, art, stats, map"),
        })
    }
}

fn table_name(component: &str, instances: u64) -> String {
    format!("system.{component}[1..{instances}]")
}

impl Problem {
    /// The text of a file. `Stats` and `Map` are of a valid mapping, by default the one that the files gave.
    pub fn export(&self, file: Export, mapping: Option<&Mapping>) -> Result<String> {
        let section = |name: &str, tables: Vec<Value>| {
            write::block(&json!({name: {"version": 0.4, "tables": tables}}), "")
        };
        match file {
            Export::Ert => return Ok(section("ERT", self.energy_tables())),
            Export::Art => return Ok(section("ART", self.area_tables())),
            Export::Stats | Export::Map => {}
        }
        let Some(mapping) = mapping.or(self.mapping.as_ref()) else {
            bail!("the files have no `mapping`")
        };
        let cost = self.evaluate(mapping)?.outcome;
        let cost =
            cost.map_err(|cause| Error::invalid(cause.message).at("the mapping is invalid"))?;
        Ok(if file == Export::Stats {
            self.stats(&cost)
        } else {
            self.map_text(&mapping.resolve(self)?.row, &cost)
        })
    }

    fn energy_tables(&self) -> Vec<Value> {
        let (compute, levels) = (&self.architecture.compute, &self.architecture.levels);
        let mut all = Vec::new();
        for level in levels.iter().rev() {
            let mut actions = level.energy_pj.clone();
            actions.retain(|_, _| level.stated_energy_pj.is_none());
            actions.extend(
                ["read", "write", "update"]
                    .map(String::from)
                    .into_iter()
                    .zip(level.access_energies()),
            );
            all.push((table_name(&level.name, level.instances()), actions));
        }
        let mut actions = compute.energy_pj.clone();
        if compute.table_energy().is_none() || actions.contains_key("access") {
            actions.insert("mac_random".into(), compute.energy());
        }
        all.push((table_name(&compute.name, compute.instances()), actions));
        // The table has one energy for every level's wires.
        let wire = levels[0].network.wire_energy;
        if wire > 0.0 && levels.iter().all(|level| level.network.wire_energy == wire) {
            all.push((table_name("wire", 1), [("transfer_random".to_owned(), wire)].into()));
        }
        let table = |(name, actions): (String, Actions)| {
            let action = |(name, energy)| json!({"name": name, "arguments": {}, "energy": energy});
            json!({"name": name, "actions": actions.into_iter().map(action).collect::<Vec<_>>()})
        };
        all.into_iter().map(table).chain(self.network_tables()).collect()
    }

    fn area_tables(&self) -> Vec<Value> {
        let (compute, levels) = (&self.architecture.compute, &self.architecture.levels);
        let storage =
            levels.iter().rev().map(|level| (&level.name, level.instances(), level.area_um2));
        let all = storage.chain([(&compute.name, compute.instances(), compute.area_um2)]);
        all.map(
            |(name, instances, area)| json!({"name": table_name(name, instances), "area": area}),
        )
        .collect()
    }

    fn map_text(&self, row: &[u32], cost: &Cost) -> String {
        let layout = self.layout();
        let lasts = layout.lasts(row, &self.workload.sizes);
        let (mut text, mut indent) = (String::from("\n"), String::from("| "));
        for (index, level) in cost.levels.iter().enumerate().rev() {
            let kept = level
                .tensors
                .iter()
                .map(|each| format!("{}:{} ({}) ", each.name, each.tile, each.capacity));
            let heading = format!("{} [ {}] ", level.name, kept.collect::<String>());
            let mut body = String::new();
            for kind in Kind::BOTH {
                for (position, dimension, factor) in layout.loops(row, index, kind).rev() {
                    let last = u64::from(lasts[layout.factor(index, kind, dimension)]);
                    let end = if last == factor {
                        factor.to_string()
                    } else {
                        format!("{factor},{last}")
                    };
                    let axis = match layout.axis(row, index, kind, position) {
                        Axis::Time => "",
                        Axis::X => " (Spatial-X)",
                        Axis::Y => " (Spatial-Y)",
                    };
                    body += &format!(
                        "{indent}for {} in [0:{end}){axis}\n",
                        self.workload.dimensions[dimension]
                    );
                    indent += "  ";
                }
            }
            body += &if index == 0 { format!("{indent}<< Compute >>") } else { String::new() };
            let rule = if body.is_empty() {
                String::new()
            } else {
                format!("{}\n{body}\n", "-".repeat(heading.chars().count()))
            };
            text += &format!("{heading}\n{rule}");
        }
        text
    }
}
