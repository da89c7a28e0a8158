//! Gives each component its figures: those that it states, or the tables', or else an estimate.

use super::estimate::{Estimate, Estimator};
use super::primitives;
use super::tables::{Tables, is_known_action};
use crate::formats::yaml::Node;
use crate::mapping::spec::architecture::Actions;
use crate::mapping::spec::network::Topology;
use crate::mapping::spec::{Architecture, Compute, Level, Problem};
use crate::mapping::timeloop::{Part, Role, plain};
use crate::{Error, Result};

struct Assigner<'a> {
    tables: &'a Tables<'a>,
    estimator: &'a Estimator,
    estimates: bool,
    names: Vec<&'a str>,
    /// The components whose energies, and those whose areas, the tables do not give.
    gaps: [Vec<&'a str>; 2],
    warnings: Vec<String>,
}

pub fn assign(mut problem: Problem, tables: &Tables, estimator: &Estimator) -> Result<Problem> {
    let Architecture { mut compute, mut levels } = problem.architecture;
    let names: Vec<String> = levels.iter().map(|level| level.name.clone()).collect();
    let others = estimator.parts.iter().filter(|part| part.role != Role::Storage);
    let mut assigner = Assigner {
        tables,
        estimator,
        estimates: estimator.applies(),
        names: names.iter().map(String::as_str).chain(others.map(|part| &*part.name)).collect(),
        gaps: Default::default(),
        warnings: Vec::new(),
    };
    let mut wire = tables.actions("wire")?.into_iter().chain(tables.actions("Wire")?).collect();
    for part in estimator.parts.iter().rev() {
        match (part.role, levels.iter_mut().find(|level| level.name == part.name)) {
            (Role::Storage, Some(level)) => assigner.level(part, level)?,
            (Role::Compute, _) => assigner.compute(part, &mut compute)?,
            _ => compute.other_area_um2 += assigner.other(part, &mut wire)?,
        }
    }
    for level in &mut levels {
        // A level that stands for a fan-out is no component.
        if !estimator.parts.iter().any(|part| part.name == level.name) {
            level.energy_pj = tables.actions(&level.name)?;
            level.area_um2 = tables.area(&level.name)?.unwrap_or(0.0);
        }
        assigner.networks(level, &wire)?;
    }
    problem.warnings.extend(assigner.warnings());
    problem.architecture = Architecture::of(compute, levels)?;
    Ok(problem)
}

impl<'a> Assigner<'a> {
    fn level(&mut self, part: &'a Part, level: &mut Level) -> Result<()> {
        level.energy_pj = self.tables.actions(&part.name)?;
        level.area_um2 = self.tables.area(&part.name)?.unwrap_or(level.area_um2);
        if level.entries == Some(0) || part.class == "dummy_storage" {
            return Ok(());
        }
        let lacks = |level: &Level| {
            level.stated_energy_pj.is_none() && level.table_energies().contains(&None)
        };
        self.complete_read_only(part, &mut level.energy_pj);
        let gap = lacks(level).then_some("read and write, or access");
        let Some(estimate) =
            self.estimate(part, Some(level), &level.energy_pj, gap, level.area_um2)?
        else {
            return Ok(());
        };
        level.area_um2 = estimate.area_um2;
        if let Some(needed) = gap {
            level.is_estimated = true;
            fill(&mut level.energy_pj, estimate.actions);
            self.complete_read_only(part, &mut level.energy_pj);
            if lacks(level) {
                return Err(cannot_estimate(
                    part,
                    Error::invalid(format!("its class needs the actions {needed}")),
                ));
            }
        }
        Ok(())
    }

    /// A class with no action but `read`, such as a crossbar's cell, is programmed beforehand.
    fn complete_read_only(&mut self, part: &Part, energies: &mut Actions) {
        let Some(class) = self.estimator.library.classes.get(&part.class) else { return };
        let is_passive = |action: &Node| {
            let name = action.require("name").and_then(Node::text);
            name.is_ok_and(|name| ["read", "idle", "leak"].contains(&&*plain(name)))
        };
        let is_read_only = class.list("actions").is_ok_and(|all| all.iter().all(is_passive));
        if let Some(&read) = energies.get("read").filter(|_| is_read_only)
            && !energies.contains_key("write")
        {
            energies.insert("write".into(), read);
            self.warnings.push(format!(
                "{}: the class of {} has no `write`, so a write costs what a read does",
                part.node.place(),
                part.name
            ));
        }
    }

    fn compute(&mut self, part: &'a Part, compute: &mut Compute) -> Result<()> {
        compute.energy_pj = self.tables.actions(&part.name)?;
        compute.area_um2 = self.tables.area(&part.name)?.unwrap_or(compute.area_um2);
        let gap =
            compute.table_energy().or(compute.stated_energy_pj).is_none().then_some("compute");
        let Some(estimate) =
            self.estimate(part, None, &compute.energy_pj, gap, compute.area_um2)?
        else {
            return Ok(());
        };
        compute.area_um2 = estimate.area_um2;
        if gap.is_some() {
            compute.is_estimated = true;
            fill(&mut compute.energy_pj, estimate.actions);
            if compute.table_energy().is_none() {
                return Err(cannot_estimate(
                    part,
                    Error::invalid("its class needs the action compute"),
                ));
            }
        }
        Ok(())
    }

    /// An estimate, with the area to use, if one is needed. `gap` names the actions that are missing.
    fn estimate(
        &mut self,
        part: &'a Part,
        level: Option<&Level>,
        given: &Actions,
        gap: Option<&str>,
        area_um2: f64,
    ) -> Result<Option<Estimate>> {
        let (Tables { energy, area, .. }, name) = (self.tables, &*part.name);
        if let Some(needed) = gap {
            energy.check_gap(name, &self.names)?;
            let unknown = given.keys().find(|action| !is_known_action(action));
            if let Some((action, entry)) = unknown.zip(energy.entry(name)) {
                return Err(entry.error(format!(
                    "{name} needs the actions {needed}; `{action}` is none of them"
                )));
            }
            self.gaps[0].push(name);
        }
        let lacks_area = area_um2 == 0.0 && area.entry(name).is_none();
        if lacks_area && !level.is_some_and(|level| level.is_dram) {
            area.check_gap(name, &self.names)?;
            self.gaps[1].push(name);
        }
        if !self.estimates || (gap.is_none() && !lacks_area) {
            return Ok(None);
        }
        match self.estimator.estimate(part, level) {
            Ok(estimate) if lacks_area => Ok(Some(estimate)),
            Ok(estimate) => Ok(Some(Estimate { area_um2, ..estimate })),
            Err(cause) if gap.is_some() => Err(cannot_estimate(part, cause)),
            Err(_) if level.is_some_and(|level| level.is_dram) => Ok(None),
            Err(cause) => {
                self.gaps[1].pop();
                self.warnings.push(format!(
                    "{}: the area of {name} is left out: {cause}",
                    part.node.place()
                ));
                Ok(None)
            }
        }
    }

    /// The area of all instances of a component that has no accesses of its own.
    fn other(&mut self, part: &Part, wire: &mut Actions) -> Result<f64> {
        let (name, class) = (&part.name, &part.class);
        let (area, is_wire) = (self.tables.area(name)?, name.eq_ignore_ascii_case("wire"));
        let is_listed = area.is_some() || self.tables.energy.entry(name).is_some();
        let is_known = self.estimator.library.defines(class) || primitives::is_built_in(class);
        if part.role == Role::Other && !is_wire {
            if !is_listed && !is_known {
                return Err(part.node.error(format!(
                    "{name} is of the unknown class `{class}`; a level's class contains `storage`, and the compute unit's `compute`"
                )));
            }
            let note = "is neither storage nor compute, so it has an area and no accesses";
            self.warnings.push(format!("{}: {name} {note}", part.node.place()));
        }
        let mut estimate = Estimate::default();
        if self.estimates && is_known && !is_listed {
            estimate = self
                .estimator
                .estimate(part, None)
                .map_err(|cause| cannot_estimate(part, cause))?;
        }
        if is_wire {
            fill(wire, estimate.actions);
        }
        Ok(area.unwrap_or(estimate.area_um2) * part.instances as f64)
    }

    fn networks(&self, level: &mut Level, wire: &Actions) -> Result<()> {
        for network in [&mut level.network].into_iter().chain(&mut level.update_network) {
            if let Some(&energy) = wire
                .get("transfer_random")
                .filter(|&&energy| energy > 0.0 && network.name.is_empty())
            {
                network.wire_energy = energy;
            }
            let part = self.estimator.parts.iter().find(|part| part.name == network.name);
            if let (Topology::Multicast(multicast), Some(part)) = (&mut network.topology, part) {
                let estimate = || self.estimator.variants(part, &multicast.argument);
                let prices = match self.tables.variants(&part.name, &multicast.argument)? {
                    Some(prices) => prices,
                    None => estimate().map_err(|cause| cannot_estimate(part, cause))?,
                };
                let action = plain(&multicast.action);
                if !prices.iter().any(|price| price.0.starts_with(&action)) {
                    return Err(part.node.error(format!(
                        "{} needs the action `{action}` in an ERT or in its class",
                        part.name
                    )));
                }
                multicast.prices = prices;
            }
        }
        Ok(())
    }

    fn warnings(mut self) -> Vec<String> {
        let [energies, areas] = self.gaps.map(|names| names.join(", "));
        let stand_in = if self.estimates {
            "estimates stand in"
        } else {
            "Timeloop's built-in figures stand in"
        };
        let has_classes = self
            .estimator
            .parts
            .iter()
            .any(|part| part.role == Role::Storage && !part.class.is_empty());
        if self.tables.energy.is_given && !energies.is_empty() {
            self.warnings.push(format!("the ERT lacks an energy for {energies}; {stand_in}"));
        } else if has_classes && !self.estimates && !energies.is_empty() {
            self.warnings.push(
                "the design names no node, so its energies are Timeloop's built-in figures and its area is 0; \
                 give an attribute such as `technology: 45nm` for estimates, or an ERT".into(),
            );
        }
        if self.tables.area.is_given && !areas.is_empty() {
            self.warnings.push(format!("the ART lacks an area for {areas}; {stand_in}"));
        }
        self.warnings
    }
}

fn fill(given: &mut Actions, estimated: Actions) {
    let has_write = given.contains_key("write");
    for (action, energy) in estimated {
        // An estimated `update` must not hide a given `write`.
        if action != "update" || !has_write {
            given.entry(action).or_insert(energy);
        }
    }
}

fn cannot_estimate(part: &Part, cause: Error) -> Error {
    let attribute = if part.role == Role::Storage { ", or its `vector_access_energy`" } else { "" };
    let advice = format!(
        "{cause}. Give its figures in an ERT and an ART{attribute}, or run Accelergy with --accelergy"
    );
    Error::new(cause.kind(), advice)
        .at(format!("cannot estimate {}", part.name))
        .at(part.node.place())
}
