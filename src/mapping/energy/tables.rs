//! Accelergy's energy (ERT) and area (ART) reference tables.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::{Command, Stdio};

use crate::base::error::{bail, ensure};
use crate::formats::yaml::Node;
use crate::mapping::spec::architecture::Actions;
use crate::mapping::spec::{Compute, Level};
use crate::mapping::timeloop::Scope;
use crate::mapping::timeloop::{Reader, plain};
use crate::{Error, ErrorKind, Result};

/// Whether `System.PE[0..15].RF[0..1]` is a table's name for the component `RF`.
fn names(table: &str, component: &str) -> bool {
    let path = table
        .strip_suffix(']')
        .and_then(|rest| rest.rsplit_once('['))
        .map_or(table, |(path, _)| path);
    path.strip_suffix(component).is_some_and(|outer| outer.is_empty() || outer.ends_with('.'))
}

/// The entries of every section as (name, entry): a list from version 0.3 on, a map before.
fn entries<'a>(sections: &[&'a Node]) -> Result<Vec<(&'a str, &'a Node)>> {
    let mut all = Vec::new();
    for section in sections {
        match section.get("tables")? {
            Some(tables) if tables.items().is_ok() => {
                for table in tables.items()? {
                    all.push((table.require("name")?.text()?, table));
                }
            }
            Some(tables) => {
                all.extend(tables.entries()?.iter().map(|(name, table)| (name.as_str(), table)))
            }
            None => return Err(section.error("`tables` is missing")),
        }
    }
    Ok(all)
}

/// An action that takes arguments costs the most that any of them does.
fn actions(table: &Node, scope: &Scope) -> Result<Actions> {
    let mut variants = Vec::new();
    if table.get("name")?.is_some() {
        for action in table.list("actions")? {
            variants.push((action.require("name")?.text()?, action));
        }
    } else {
        for (name, action) in table.entries()? {
            variants.extend(action.one_or_many().iter().map(|variant| (name.as_str(), variant)));
        }
    }
    let mut actions = BTreeMap::new();
    for (name, variant) in variants {
        variant.only_keys("an action", &["name", "arguments", "energy"])?;
        let energy = scope.get::<f64>(variant, "energy")?.filter(|energy| *energy >= 0.0);
        let energy = energy.ok_or_else(|| {
            variant.error(format!("the action {name} needs an `energy` of 0 or more"))
        })?;
        actions
            .entry(plain(name))
            .and_modify(|most: &mut f64| *most = most.max(energy))
            .or_insert(energy);
    }
    Ok(actions)
}

/// What the tables say about a component. Two that disagree are an error.
fn look_up<T: PartialEq>(
    entries: &[(&str, &Node)],
    component: &str,
    read: impl Fn(&Node) -> Result<T>,
) -> Result<Option<T>> {
    let mut found: Option<(T, &Node)> = None;
    for (_, entry) in entries.iter().filter(|(name, _)| names(name, component)) {
        let value = read(entry)?;
        if let Some((_, earlier)) = found.as_ref().filter(|(earlier, _)| *earlier != value) {
            return Err(
                entry.error(format!("{component} has other figures at {}", earlier.place()))
            );
        }
        found = Some((value, entry));
    }
    Ok(found.map(|(value, _)| value))
}

pub fn apply(
    energy: &[&Node],
    area: &[&Node],
    scope: &Scope,
    compute: &mut Compute,
    levels: &mut [Level],
) -> Result<()> {
    let (energy, area) = (entries(energy)?, entries(area)?);
    for (_, wire) in energy.iter().filter(|(name, _)| names(name, "wire") || names(name, "Wire")) {
        if actions(wire, scope)?.get("transfer_random").is_some_and(|energy| *energy > 0.0) {
            return Err(
                wire.error("an energy for `wire` is not supported: networks cost nothing here")
            );
        }
    }
    let components: Vec<String> =
        levels.iter().map(|level| &level.name).chain([&compute.name]).cloned().collect();
    let check = |entries: &[(&str, &Node)], name: &str, is_costless: bool| {
        let is_stray = |table: &str| {
            !components
                .iter()
                .map(String::as_str)
                .chain(["wire", "Wire"])
                .any(|each| names(table, each))
        };
        let is_listed = entries.iter().any(|(table, _)| names(table, name));
        match entries.iter().find(|(table, _)| !is_costless && !is_listed && is_stray(table)) {
            Some((table, entry)) => Err(entry.error(format!(
                "the tables say nothing of {name}, and `{table}` names no component; the components are {}",
                components.join(", ")
            ))),
            None => Ok(()),
        }
    };
    let read = |name: &str, is_costless: bool, area_um2: &mut f64| {
        check(&energy, name, is_costless).and(check(&area, name, is_costless))?;
        let read_area = |entry: &Node| {
            entry.only_keys("an area", &["name", "area"])?;
            scope.get(entry, "area")?.ok_or_else(|| entry.error("`area` is missing"))
        };
        *area_um2 = look_up(&area, name, read_area)?.unwrap_or(*area_um2);
        look_up(&energy, name, |table| actions(table, scope)).map(Option::unwrap_or_default)
    };
    for level in levels {
        level.energy_pj = read(&level.name, level.entries == Some(0), &mut level.area_um2)?;
        if level.stated_energy_pj.is_none() && level.table_energies().contains(&None) {
            check_actions(&energy, &level.name, &level.energy_pj, "read and write, or access")?;
        }
    }
    compute.energy_pj = read(&compute.name, false, &mut compute.area_um2)?;
    if compute.table_energy().is_none() {
        check_actions(&energy, &compute.name, &compute.energy_pj, "compute")?;
    }
    Ok(())
}

/// Refuses a table with a gap, if an action that is not read might be meant to fill it.
fn check_actions(
    entries: &[(&str, &Node)],
    name: &str,
    table: &Actions,
    needed: &str,
) -> Result<()> {
    const PARTS: &str = "random gated skipped metadata read write fill update leak idle compression decompression count mac mult compute reused";
    let is_known =
        |action: &str| action.split('_').all(|part| PARTS.split(' ').any(|known| known == part));
    let entry = entries.iter().find(|(table, _)| names(table, name));
    match table.keys().find(|action| !is_known(action)).zip(entry) {
        Some((action, (_, entry))) => {
            Err(entry
                .error(format!("{name} needs the actions {needed}; `{action}` is none of them")))
        }
        None => Ok(()),
    }
}

/// Runs the `accelergy` on the PATH and reads the tables that it writes into `folder`.
pub fn run_accelergy(inputs: &[OsString], folder: &std::path::Path) -> Result<Vec<Node>> {
    let run =
        Command::new("accelergy").args(inputs).arg("-o").arg(folder).stdin(Stdio::null()).output();
    let run = run.map_err(|cause| {
        Error::new(
            ErrorKind::Io,
            format!("cannot run `accelergy`: {cause}; install it, or give its ERT and ART files"),
        )
    })?;
    if !run.status.success() {
        let said =
            String::from_utf8_lossy(if run.stderr.is_empty() { &run.stdout } else { &run.stderr })
                .into_owned();
        let lines: Vec<&str> = said.trim().lines().collect();
        bail!(
            "`accelergy` failed ({}): {}",
            run.status,
            lines[lines.len().saturating_sub(5)..].join("\n")
        );
    }
    let mut documents = Vec::new();
    for name in ["ERT.yaml", "ART.yaml"] {
        ensure!(folder.join(name).exists(), "`accelergy` wrote no {name}");
        documents.extend(Reader::new(&[], None).read_file(&folder.join(name))?);
    }
    Ok(documents)
}
