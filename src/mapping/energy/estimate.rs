//! The figures of the components that Timeloop would hand to Accelergy.

use super::compound::{Body, Library};
use super::primitives;
use super::sram::Sram;
use super::tables::is_known_action;
use crate::Result;
use crate::formats::yaml::{Node, Value};
use crate::mapping::spec::Level;
use crate::mapping::spec::architecture::Actions;
use crate::mapping::timeloop::{Attributes, DEPTH, Design, Part, Reader, Role, letters, plain};

/// One instance's energies and area.
#[derive(Clone, Debug, Default)]
pub struct Estimate {
    pub actions: Actions,
    pub area_um2: f64,
}

/// A design's components, and all that it takes to cost them.
#[derive(Clone)]
pub struct Estimator {
    pub library: Library,
    /// With the attributes that they have from variables and defaults.
    pub parts: Vec<Part>,
    /// Whether it is older than version 0.4, when components had other actions and defaults.
    pub is_legacy: bool,
    /// The design's own plug-ins for Accelergy, which may cost any class in their own way.
    pub plug_ins: Option<Node>,
}

impl Estimator {
    pub fn new(root: &Node, design: &Design, reader: &Reader) -> Result<Self> {
        let Design { hardware, variables, scope, .. } = design;
        let is_legacy = !hardware.is_current;
        let library = Library::new(root, scope.clone(), if is_legacy { 5.0 } else { 1.0 }, reader)?;
        let mut parts = hardware.parts.clone();
        for part in &mut parts {
            // Timeloop's front end gives every level two banks.
            let banks =
                (hardware.has_nodes && part.role == Role::Storage).then_some(("n_banks", 2.0));
            let clock = (!is_legacy && !part.attributes.has("latency"))
                .then_some(("global_cycle_seconds", 1e-9));
            part.attributes.inherit(variables);
            part.attributes
                .inherit(&Attributes::numbers(banks.into_iter().chain(clock), &part.node));
        }
        let globals = Node::joined(root.get_all("globals")?.filter(|section| !section.is_empty()))?;
        let plug_ins =
            globals.as_ref().map_or(Ok(None), |section| section.get("accelergy_plug_ins"))?;
        Ok(Self {
            library,
            parts,
            is_legacy,
            plug_ins: plug_ins.filter(|list| !list.is_empty()).cloned(),
        })
    }

    /// Accelergy can do nothing with a design that names no node and defines none of its classes.
    pub fn applies(&self) -> bool {
        let is_costed = |part: &Part| {
            self.library.defines(&part.class)
                || primitives::node(&part.attributes).map_or(true, |node| node.is_some())
        };
        self.parts.iter().any(|part| !part.class.is_empty() && is_costed(part))
    }

    /// `level` is the part as a level, if it is one.
    pub fn estimate(&self, part: &Part, level: Option<&Level>) -> Result<Estimate> {
        if let Some(list) = &self.plug_ins {
            return Err(list.error("the design's `accelergy_plug_ins` are not run"));
        }
        let geometry = Attributes::numbers(level.into_iter().flat_map(geometry), &part.node);
        let is_primitive = !self.library.classes.contains_key(&part.class);
        let mut given = part.attributes.clone();
        if is_primitive {
            // The level knows its depth in whatever way it was stated.
            given =
                Attributes::numbers(level.into_iter().flat_map(self::geometry).skip(1), &part.node);
            given.inherit(&part.attributes);
            given.inherit(&geometry);
        }
        let expansion = self.library.expand();
        let instance = expansion.instance(&part.class, given, &geometry, 0)?;
        // A class's own `area_scale` counts for the whole too, as in Accelergy.
        let mut scaling = instance.attributes.only(&["area_scale", "area_share"]);
        scaling.inherit(&part.attributes.only(&["energy_scale"]));
        let [area_scale, energy_scale] =
            expansion.scales(&part.node, &scaling, &instance.attributes)?;

        let mut actions = Actions::new();
        if let Body::Compound(class, _) = &instance.body {
            for action in class.list("actions")? {
                let name = plain(action.require("name")?.text()?);
                if name != "idle" && is_known_action(&name) {
                    actions.insert(
                        name,
                        expansion.top_energy(&instance, action, Attributes::default())?,
                    );
                }
            }
        } else {
            let names: &[&str] = match (part.role, self.is_legacy) {
                (Role::Storage, false) => &["read", "write", "update", "leak"],
                (Role::Storage, true) => &["read", "write"],
                (Role::Compute, false) => &["compute"],
                (Role::Compute, true) => &["mac_random", "mac_gated"],
                _ if part.class == "wire" => &["transfer_random"],
                _ => &[],
            };
            for &name in names {
                actions
                    .insert(name.into(), expansion.energy(&instance, name, Attributes::default())?);
            }
        }
        actions.values_mut().for_each(|energy| *energy *= energy_scale);
        Ok(Estimate { actions, area_um2: instance.area() * area_scale })
    }

    /// As [`Tables::variants`](super::tables::Tables::variants), for a network of a compound class.
    pub fn variants(&self, part: &Part, argument: &str) -> Result<Vec<(String, u64, f64)>> {
        let Some(class) = self.library.classes.get(&part.class) else { return Ok(Vec::new()) };
        if let Some(list) = &self.plug_ins {
            return Err(list.error("the design's `accelergy_plug_ins` are not run"));
        }
        let (expansion, mut variants) = (self.library.expand(), Vec::new());
        let instance =
            expansion.instance(&part.class, part.attributes.clone(), &Attributes::default(), 0)?;
        let scale = part.attributes.get(&["energy_scale"])?.unwrap_or(1.0);
        for action in class.list("actions")? {
            let name = plain(action.require("name")?.text()?);
            for value in expansion.range(&instance, action, argument)? {
                let chosen = Attributes::numbers([(argument, value as f64)], action);
                let energy = self.library.expand().top_energy(&instance, action, chosen)?;
                variants.push((name.clone(), value, energy * scale));
            }
        }
        Ok(variants)
    }

    /// Estimates of a level as it is, and with its capacity multiplied by `ratio`. One that cannot
    /// be estimated as itself is taken for an SRAM at 45 nm.
    pub fn resize(&self, level: &Level, ratio: f64) -> [Estimate; 2] {
        let words = level.entries.map(|words| (words as f64 * ratio).round() as u64);
        let resized = Level { entries: words, ..level.clone() };
        let as_itself = || {
            let part = self.parts.iter().find(|part| part.name == level.name && self.applies())?;
            let other = self.with_depth(part, ratio).ok()?;
            Some([
                self.estimate(part, Some(level)).ok()?,
                self.estimate(&other, Some(&resized)).ok()?,
            ])
        };
        as_itself().unwrap_or_else(|| [level, &resized].map(as_sram))
    }

    /// The part with each depth multiplied, and the attributes that follow from them worked out again.
    fn with_depth(&self, part: &Part, ratio: f64) -> Result<Part> {
        let keys = DEPTH.into_iter().chain(["entries", "metadata_storage_depth", "metadata_depth"]);
        let depths: Vec<&str> = keys.filter(|key| part.attributes.has(key)).collect();
        let mut entries = Vec::new();
        for key in &depths {
            let Ok(Some(depth)) = part.attributes.get::<f64>(&[key]) else { continue };
            let value = Value::Plain((depth * ratio - 1e-9).ceil().to_string());
            entries.push((key.to_string(), Node { value, ..part.node.clone() }));
        }
        let is_depth = |key: &str| depths.iter().any(|depth| letters(depth) == letters(key));
        let others = part.attributes.own().filter(|(key, _)| !is_depth(key));
        entries.extend(others.map(|(key, node)| (key.to_owned(), node.clone())));
        let map = Node { value: Value::Map(entries), ..part.node.clone() };
        let mut attributes =
            self.library.scope.resolve_among(Some(&map), &part.attributes.inherited())?;
        attributes.inherit(&part.attributes);
        Ok(Part { attributes, ..part.clone() })
    }
}

/// The bits of a row, then the rows if there is a bound.
fn geometry(level: &Level) -> impl Iterator<Item = (&'static str, f64)> + use<> {
    let width = level.word_bits as f64 * level.block_size as f64 * level.cluster_size as f64;
    let depth = level.entries.map(|words| ("depth", words.div_ceil(level.block_size) as f64));
    [("width", width)].into_iter().chain(depth)
}

fn as_sram(level: &Level) -> Estimate {
    let sizes: Vec<f64> = geometry(level).map(|(_, size)| size.max(1.0)).collect();
    let sram =
        Sram { nm: 45.0, width: sizes[0], depth: sizes[sizes.len() - 1], banks: 1.0, ports: 1.0 };
    let [read, write, leak, area_um2] = sram.figures();
    let actions = [("read", read), ("write", write), ("update", write), ("leak", leak)];
    Estimate { actions: actions.map(|(name, energy)| (name.to_owned(), energy)).into(), area_um2 }
}
