//! Accelergy's compound classes: components made of others, whose actions are sums of theirs.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::component_tables::{ComponentTables, Measured};
use super::primitives::{self, Unit};
use crate::base::error::{bail, check_limit};
use crate::formats::yaml::{Node, Value};
use crate::mapping::timeloop::{Attributes, Reader, Scope, agreed, name_and_count, plain};
use crate::{Error, Result};

const MAX_DEPTH: usize = 16;
/// Subcomponents built and actions followed, for one component.
const MAX_STEPS: usize = 20_000;
const MAX_RANGE: u64 = 4096;
/// What a subcomponent has from its parent without being told.
const HANDED_DOWN: [&str; 4] = ["technology", "global_cycle_seconds", "latency", "n_instances"];
const AREA_SCALE: [&str; 2] = ["area_scale", "area_share"];

/// The compound classes of a design.
#[derive(Clone)]
pub struct Library {
    pub classes: BTreeMap<String, Node>,
    pub tables: Arc<ComponentTables>,
    pub scope: Scope,
    /// The clock period in nanoseconds, where a component gives none.
    pub default_ns: f64,
}

/// A class with its attributes filled in.
pub struct Instance<'a> {
    pub attributes: Attributes,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    Primitive(Unit),
    /// From the design's own tables, with the built-in class, if there is one, for the actions that they lack.
    Measured(Measured<'a>, Option<Unit>),
    Compound(&'a Node, Vec<Child<'a>>),
}

pub struct Child<'a> {
    name: &'a str,
    /// How many there are, times their `area_scale`.
    area_scale: f64,
    energy_scale: f64,
    instance: Instance<'a>,
}

/// Expands one component, within the limits.
pub struct Expansion<'a> {
    library: &'a Library,
    steps: Cell<usize>,
}

impl Library {
    pub fn new(root: &Node, scope: Scope, default_ns: f64, reader: &Reader) -> Result<Self> {
        let mut classes = BTreeMap::new();
        for section in root.get_all("components")?.chain(root.get_all("compound_components")?) {
            for class in
                section.get_all("classes")?.flat_map(Node::one_or_many).flat_map(Node::one_or_many)
            {
                let name = class.require("name")?.text()?;
                let earlier = classes.insert(name.to_owned(), class.clone());
                agreed(name, earlier.iter().chain([class]))?;
            }
        }
        let tables = Arc::new(ComponentTables::read(root, &scope, reader)?);
        Ok(Self { classes, tables, scope, default_ns })
    }

    /// Whether the design's files describe a class, as a compound or by a table.
    pub fn defines(&self, class: &str) -> bool {
        self.classes.contains_key(class) || self.tables.has(class)
    }

    pub fn expand(&self) -> Expansion<'_> {
        Expansion { library: self, steps: Cell::new(0) }
    }
}

impl<'a> Expansion<'a> {
    fn step(&self, depth: usize) -> Result<()> {
        self.steps.set(self.steps.get() + 1);
        check_limit("classes within classes", depth, MAX_DEPTH)?;
        check_limit("subcomponents and their actions", self.steps.get(), MAX_STEPS)
    }

    /// `outer` is what the class's defaults may refer to, and what stands in for a missing attribute.
    pub fn instance(
        &self,
        class: &str,
        mut attributes: Attributes,
        outer: &Attributes,
        depth: usize,
    ) -> Result<Instance<'a>> {
        self.step(depth)?;
        let Library { classes, tables, scope, default_ns } = self.library;
        let Some(definition) = classes.get(class) else {
            let unit = primitives::unit(class, &attributes, *default_ns);
            let body = match tables.look_up(class, &attributes) {
                Some(measured) => Body::Measured(measured, unit.ok()),
                None if tables.has(class) && !primitives::is_built_in(class) => {
                    bail!("no row in the tables of `{class}` has its technology and attributes")
                }
                None => Body::Primitive(unit?),
            };
            return Ok(Instance { attributes, body });
        };
        definition.only_keys(
            "a compound class",
            &["name", "attributes", "subcomponents", "actions", "version"],
        )?;
        if let Some(mut defaults) = definition.get("attributes")?.cloned() {
            for (key, _) in defaults.entries()?.iter().filter(|(_, node)| is_required(node)) {
                attributes.inherit(&outer.only(&[key]));
                if !attributes.has(key) && !HANDED_DOWN.contains(&key.as_str()) {
                    bail!("the class `{class}` needs the attribute `{key}`");
                }
            }
            if let Value::Map(entries) = &mut defaults.value {
                entries.retain(|(key, node)| !attributes.has(key) && !is_required(node));
            }
            let mut visible = attributes.clone();
            visible.inherit(outer);
            attributes.inherit(&scope.resolve_among(Some(&defaults), &visible)?);
        }
        let child = |node: &'a Node| self.child(node, &attributes, depth);
        let children =
            definition.list("subcomponents")?.iter().map(child).collect::<Result<_>>()?;
        Ok(Instance { attributes, body: Body::Compound(definition, children) })
    }

    fn child(&self, node: &'a Node, parent: &Attributes, depth: usize) -> Result<Child<'a>> {
        node.only_keys(
            "a subcomponent",
            &["name", "class", "attributes", AREA_SCALE[0], AREA_SCALE[1], "energy_scale"],
        )?;
        let scope = &self.library.scope;
        let (name, count) = name_and_count(node.require("name")?, scope, parent)?;
        let mut own = scope.resolve_among(node.get("attributes")?, parent)?;
        let mut visible = own.clone();
        visible.inherit(parent);
        let [area_scale, energy_scale] = self.scales(node, &own, &visible)?;
        own.inherit(&parent.only(&HANDED_DOWN));
        let instance = self.instance(node.require("class")?.text()?, own, parent, depth + 1);
        let instance =
            instance.map_err(|cause| cause.at(format!("its part {name} at {}", node.place())))?;
        Ok(Child { name, area_scale: area_scale * count as f64, energy_scale, instance })
    }

    /// A node's `area_scale` and `energy_scale`, which stand beside its attributes or among `own`.
    pub fn scales(&self, node: &Node, own: &Attributes, visible: &Attributes) -> Result<[f64; 2]> {
        let read = |keys: &[&str]| {
            Ok::<_, Error>(self.scale(node, keys, visible)?.or(own.get(keys)?).unwrap_or(1.0))
        };
        Ok([read(&AREA_SCALE)?, read(&["energy_scale"])?])
    }

    fn scale(&self, node: &Node, keys: &[&str], visible: &Attributes) -> Result<Option<f64>> {
        let stated = keys.iter().find_map(|key| node.get(key).transpose()).transpose()?;
        stated.map(|scale| self.library.scope.read(scale, keys[0], visible)).transpose()
    }

    /// An action that takes ranges of arguments costs what it does at their ends, as Timeloop
    /// charges the most. `chosen` gives some arguments other values.
    pub fn top_energy(
        &self,
        instance: &Instance,
        action: &Node,
        mut chosen: Attributes,
    ) -> Result<f64> {
        let mut ends = action.get("arguments")?.cloned();
        if let Some(Node { value: Value::Map(ranges), .. }) = &mut ends {
            for (_, range) in ranges {
                range.value = Value::Plain(range.text()?.rsplit("..").next().unwrap_or("").into());
            }
        }
        chosen.inherit(&self.library.scope.resolve_among(ends.as_ref(), &instance.attributes)?);
        self.energy(instance, &plain(action.require("name")?.text()?), chosen)
    }

    /// The values of an action's argument, which is written as `1..n_columns`; 0 alone if it has none.
    pub fn range(
        &self,
        instance: &Instance,
        action: &Node,
        argument: &str,
    ) -> Result<RangeInclusive<u64>> {
        let range = action.get("arguments")?.map_or(Ok(None), |all| all.get(argument))?;
        let Some(range) = range else { return Ok(0..=0) };
        let end = |text: &str| {
            let node = Node { value: Value::Plain(text.into()), ..range.clone() };
            self.library.scope.read::<u64>(&node, argument, &instance.attributes)
        };
        let text = range.text()?;
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        let (first, last) = (end(first)?, end(last)?);
        range.locate(check_limit(
            "values of an argument",
            last.saturating_sub(first),
            MAX_RANGE,
        ))?;
        Ok(first..=last)
    }

    pub fn energy(
        &self,
        instance: &Instance,
        action: &str,
        mut visible: Attributes,
    ) -> Result<f64> {
        self.step(0)?;
        let (class, children) = match &instance.body {
            Body::Primitive(unit) => return unit.energy(action, &visible),
            Body::Measured(measured, unit) => {
                return match (measured.energy(action, &visible), unit) {
                    (Some(energy), _) => Ok(energy),
                    (None, Some(unit)) => unit.energy(action, &visible),
                    (None, None) if matches!(action, "leak" | "idle") => Ok(0.0),
                    (None, None) => bail!("its table has no row for the action `{action}`"),
                };
            }
            Body::Compound(class, children) => (class, children),
        };
        let actions = class.list("actions")?;
        let named = |wanted: &str| {
            actions.iter().find(|each| {
                each.require("name").and_then(Node::text).is_ok_and(|name| plain(name) == wanted)
            })
        };
        let definition = match (named(action), action) {
            (Some(definition), _) => definition,
            (None, "leak" | "idle") => return Ok(0.0),
            (None, "update") => return self.energy(instance, "write", visible),
            (None, _) => return Err(class.error(format!("the class has no action `{action}`"))),
        };
        visible.inherit(&instance.attributes);
        let (scope, mut energy) = (&self.library.scope, 0.0);
        for part in definition.list("subcomponents")? {
            let (name, count) = name_and_count(part.require("name")?, scope, &visible)?;
            let child = children.iter().find(|child| child.name == name);
            let child =
                child.ok_or_else(|| part.error(format!("there is no subcomponent {name}")))?;
            for step in part.list("actions")? {
                const REPEATS: [&str; 3] = ["energy_scale", "action_share", "repeat"];
                step.only_keys(
                    "a subcomponent's action",
                    &[&["name", "arguments"][..], &REPEATS].concat(),
                )?;
                let repeats = self.scale(step, &REPEATS, &visible)?.unwrap_or(1.0);
                let arguments = scope.resolve_among(step.get("arguments")?, &visible)?;
                let each =
                    self.energy(&child.instance, &plain(step.require("name")?.text()?), arguments);
                energy += step.locate(each)? * repeats * count as f64 * child.energy_scale;
            }
        }
        Ok(energy)
    }
}

fn is_required(default: &Node) -> bool {
    default.text().is_ok_and(|text| text == "must_specify")
}

impl Instance<'_> {
    pub fn area(&self) -> f64 {
        match &self.body {
            Body::Primitive(unit) => unit.area,
            Body::Measured(measured, _) => measured.area,
            Body::Compound(_, children) => {
                children.iter().map(|child| child.instance.area() * child.area_scale).sum()
            }
        }
    }
}
