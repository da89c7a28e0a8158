//! Accelergy's energy (ERT) and area (ART) reference tables.

use crate::Result;
use crate::formats::yaml::Node;
use crate::mapping::spec::architecture::Actions;
use crate::mapping::timeloop::{Scope, plain};

/// The words that the names of the actions that the model knows are made of.
const ACTION_WORDS: &str = "random gated skipped reused metadata read write fill update access leak
    idle compression decompression count mac mult compute transfer";

pub fn is_known_action(name: &str) -> bool {
    name.split('_').all(|part| ACTION_WORDS.split_whitespace().any(|known| known == part))
}

/// Whether `System.PE[0..15].RF[0..1]` is a table's name for the component `RF`.
fn names(table: &str, component: &str) -> bool {
    let path = table
        .strip_suffix(']')
        .and_then(|rest| rest.rsplit_once('['))
        .map_or(table, |(path, _)| path);
    path.strip_suffix(component).is_some_and(|outer| outer.is_empty() || outer.ends_with('.'))
}

/// The entries of an ERT or an ART, by name.
pub struct Table<'a> {
    entries: Vec<(&'a str, &'a Node)>,
    pub is_given: bool,
}

pub struct Tables<'a> {
    pub energy: Table<'a>,
    pub area: Table<'a>,
    scope: &'a Scope,
}

impl<'a> Table<'a> {
    /// The entries are a list from version 0.3 on, and a map before.
    fn read(root: &'a Node, key: &str) -> Result<Self> {
        let mut table = Self { entries: Vec::new(), is_given: false };
        for section in root.get_all(key)? {
            let listed = section.require("tables")?;
            match listed.items() {
                Ok(items) => {
                    for entry in items {
                        table.entries.push((entry.require("name")?.text()?, entry));
                    }
                }
                Err(_) => table
                    .entries
                    .extend(listed.entries()?.iter().map(|(name, entry)| (&**name, entry))),
            }
            table.is_given = true;
        }
        Ok(table)
    }

    pub fn entry(&self, component: &str) -> Option<&'a Node> {
        self.entries.iter().find(|(name, _)| names(name, component)).map(|entry| entry.1)
    }

    /// What it says about a component. Two entries that disagree are an error.
    fn look_up<T: PartialEq>(
        &self,
        component: &str,
        read: impl Fn(&'a Node) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut found: Option<(T, &Node)> = None;
        for (_, entry) in self.entries.iter().filter(|(name, _)| names(name, component)) {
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

    /// Refuses a table that lacks a component, if an entry that names nothing might be meant for it.
    pub fn check_gap(&self, component: &str, all: &[&str]) -> Result<()> {
        let is_stray =
            |name: &str| !all.iter().chain(&["wire", "Wire"]).any(|each| names(name, each));
        let stray = self.entries.iter().find(|(name, _)| is_stray(name));
        match stray.filter(|_| self.entry(component).is_none()) {
            Some((name, entry)) => Err(entry.error(format!(
                "the tables say nothing of {component}, and `{name}` names no component; the components are {}",
                all.join(", ")
            ))),
            None => Ok(()),
        }
    }
}

impl<'a> Tables<'a> {
    pub fn read(root: &'a Node, scope: &'a Scope) -> Result<Self> {
        Ok(Self { energy: Table::read(root, "ert")?, area: Table::read(root, "art")?, scope })
    }

    /// Each action of a component with the value of one of its arguments, or else 0, and its energy.
    pub fn variants(
        &self,
        component: &str,
        argument: &str,
    ) -> Result<Option<Vec<(String, u64, f64)>>> {
        let read = |(name, variant): (&str, &Node)| {
            variant.only_keys("an action", &["name", "arguments", "energy"])?;
            let energy = self
                .scope
                .get::<f64>(variant, "energy")?
                .filter(|energy| (0.0..=1e100).contains(energy));
            let energy = energy.ok_or_else(|| {
                variant.error(format!("the action {name} needs an `energy` of 0 or more"))
            })?;
            let arguments = variant.get("arguments")?.filter(|_| !argument.is_empty());
            let value = arguments.map(|all| self.scope.get(all, argument)).transpose()?.flatten();
            Ok((plain(name), value.unwrap_or(0), energy))
        };
        self.energy.look_up(component, |entry| {
            if entry.get("name")?.is_some() {
                let listed = entry.list("actions")?.iter();
                return listed
                    .map(|action| read((action.require("name")?.text()?, action)))
                    .collect();
            }
            let named = entry.entries()?.iter();
            named
                .flat_map(|(name, all)| all.one_or_many().iter().map(|each| read((name, each))))
                .collect()
        })
    }

    /// An action that takes arguments costs the most that any of them does.
    pub fn actions(&self, component: &str) -> Result<Actions> {
        let mut actions = Actions::new();
        for (name, _, energy) in self.variants(component, "")?.unwrap_or_default() {
            let most = actions.entry(name).or_default();
            *most = energy.max(*most);
        }
        Ok(actions)
    }

    pub fn area(&self, component: &str) -> Result<Option<f64>> {
        self.area.look_up(component, |entry| {
            entry.only_keys("an area", &["name", "area"])?;
            self.scope.get(entry, "area")?.ok_or_else(|| entry.error("`area` is missing"))
        })
    }
}
