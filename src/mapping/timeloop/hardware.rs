//! The `architecture` section, in its flat, `subtree` and `nodes` forms.

use super::attributes::{Audit, suggest_storage};
use super::component::{self, Role};
use super::network;
use super::scope::{Attributes, Scope};
use super::tree::plain;
use crate::Result;
use crate::base::error::check_limit;
use crate::formats::yaml::Node;
use crate::mapping::spec::{Architecture, Compute, Level};

const MAX_NODES: usize = 4096;
/// The last three are for v0.4 nodes only.
const LEAF_KEYS: [&str; 12] = [
    "name",
    "class",
    "subclass",
    "attributes",
    "required_actions",
    "area_scale",
    "energy_scale",
    "area_share",
    "enabled",
    "spatial",
    "constraints",
    "sparse_optimizations",
];

/// What a v0.4 component or container says about mappings.
pub struct Inline {
    pub name: String,
    pub constraints: Node,
    pub attributes: Attributes,
}

/// A component as Accelergy sees it.
#[derive(Clone, Debug)]
pub struct Part {
    pub name: String,
    pub role: Role,
    /// Its `subclass`, or else its `class`; empty in the flat form.
    pub class: String,
    /// With those that it inherits.
    pub attributes: Attributes,
    pub instances: u64,
    pub node: Node,
}

/// An architecture as its file describes it.
#[derive(Default)]
pub struct Hardware {
    compute: Option<(Compute, Node)>,
    /// Outermost first.
    levels: Vec<(Level, Node)>,
    pub inline: Vec<Inline>,
    /// The v0.4 containers, which directives may name.
    pub containers: Vec<String>,
    /// The levels that stand for a `spatial:` and keep nothing.
    pub fanouts: Vec<String>,
    /// For each branch of a `!Parallel`, its levels.
    pub branches: Vec<(Vec<String>, Node)>,
    /// The `sparse_optimizations` of v0.4 components, by name.
    pub sparse: Vec<(String, Node)>,
    /// The attributes of containers and subtrees, by name.
    shared: Vec<(String, Attributes)>,
    /// Whether Timeloop's front end wrote it, which copies to each component what it inherits.
    is_dumped: bool,
    /// Whether it is of version 0.4.
    pub is_current: bool,
    pub has_nodes: bool,
    /// Outermost first.
    pub parts: Vec<Part>,
    pub warnings: Vec<String>,
}

/// What the v0.4 nodes read so far hand down to the next.
struct Descent {
    mesh: [u64; 2],
    inherited: Attributes,
    gates_next: bool,
    power_gate: Option<String>,
    nodes: usize,
}

/// The level that Timeloop's front end makes for a node's `spatial:`.
pub fn fanout_name(name: &str) -> String {
    format!("inter_{name}_spatial")
}

impl Hardware {
    pub fn read(section: &Node, root: &Node, scope: &mut Scope) -> Result<Self> {
        if let Some(version) = section
            .get_all("version")?
            .find(|version| !matches!(version.text(), Ok("0.1" | "0.2" | "0.3" | "0.4")))
        {
            return Err(version.error(format!(
                "version {} of the architecture is not supported; 0.1 to 0.4 are",
                version.text()?
            )));
        }
        let mut hardware = Self {
            is_dumped: root.get("dumped_by_timeloop_front_end")?.is_some(),
            has_nodes: section.get_all("nodes")?.next().is_some(),
            ..Self::default()
        };
        hardware.is_current = hardware.has_nodes
            || section.get_all("version")?.any(|version| matches!(version.text(), Ok("0.4")));
        if hardware.has_nodes {
            section.only_keys("an architecture", &["version", "nodes", "constraints"])?;
            let mut descent = Descent {
                mesh: [1, 1],
                inherited: Attributes::default(),
                gates_next: false,
                power_gate: None,
                nodes: 0,
            };
            for node in section.get_all("nodes")?.flat_map(Node::one_or_many) {
                hardware.read_node(node, scope, &mut descent)?;
            }
        } else if let Some(storage) = section.get("storage")? {
            section.only_keys(
                "an architecture",
                &["version", "name", "arithmetic", "storage", "networks", "constraints"],
            )?;
            let parts = storage.items()?.iter().rev().map(|level| (level, Role::Storage));
            let networks = section.list("networks")?.iter().map(|network| (network, Role::Network));
            for (node, role) in
                parts.chain([(section.require("arithmetic")?, Role::Compute)]).chain(networks)
            {
                hardware.read_listed(node, role, None, &Attributes::default(), scope)?;
            }
        } else {
            hardware.read_subtree(section, 1, &Attributes::default(), scope)?;
        }
        for (level, _) in &mut hardware.levels {
            network::connect(level, &hardware.parts)?;
        }
        let audit = Audit::new(root)?;
        for (name, attributes) in &hardware.shared {
            audit.check(name, Role::Other, attributes, false)?;
        }
        for part in
            hardware.parts.iter().filter(|part| matches!(part.role, Role::Storage | Role::Compute))
        {
            let level = hardware.levels.iter().find(|(level, _)| level.name == part.name);
            let is_unbounded =
                level.is_some_and(|(level, _)| level.entries.is_none() && !level.is_dram);
            hardware.warnings.extend(audit.check(
                &part.name,
                part.role,
                &part.attributes,
                is_unbounded,
            )?);
        }
        Ok(hardware)
    }

    pub fn build(&self, section: &Node) -> Result<Architecture> {
        let missing = |what: &str| section.error(format!("the architecture has no {what}"));
        let (compute, compute_node) = self
            .compute
            .clone()
            .ok_or_else(|| missing("compute unit (a class with mac or compute in its name)"))?;
        if self.levels.is_empty() {
            return Err(missing("storage level"));
        }
        let mut architecture = compute_node.locate(Architecture::new(compute))?;
        for (level, node) in self.levels.iter().rev() {
            node.locate(architecture.add_level(level.clone()))?;
        }
        Ok(architecture)
    }

    fn add(
        &mut self,
        node: &Node,
        name: &str,
        role: Role,
        attributes: &Attributes,
        mesh: [u64; 2],
        scope: &Scope,
    ) -> Result<()> {
        let class = node.get("class")?.map_or(Ok(""), Node::text)?;
        node.locate(check_limit("components", self.parts.len() + 1, MAX_NODES))?;
        self.parts.push(Part {
            name: name.into(),
            role,
            class: node.get("subclass")?.map_or(Ok(class), Node::text)?.into(),
            attributes: attributes.clone(),
            instances: mesh[0].saturating_mul(mesh[1]),
            node: node.clone(),
        });
        match role {
            Role::Storage => {
                node.locate(check_limit(
                    "levels",
                    self.levels.len() + 1,
                    crate::mapping::spec::architecture::MAX_LEVELS,
                ))?;
                self.levels
                    .push((component::level(name, class, attributes, mesh, scope)?, node.clone()));
                if class == "dummy_storage" {
                    self.fanouts.push(name.into());
                }
            }
            Role::Compute if self.compute.is_some() => {
                return Err(
                    node.error(format!("{name} is a second compute unit; an architecture has one"))
                );
            }
            Role::Compute => {
                self.compute = Some((component::compute(name, attributes, mesh)?, node.clone()))
            }
            Role::Other if suggest_storage(attributes) => {
                return Err(node.error(format!(
                    "{name} has a capacity, but its class `{class}` is no storage; write `class: storage` and `subclass: {class}`"
                )));
            }
            // Whether anything knows its class is seen when it is costed.
            Role::Other | Role::Network => {}
        }
        Ok(())
    }

    /// A component of the flat or `subtree` form, under `outer` instances.
    fn read_listed(
        &mut self,
        node: &Node,
        role: Role,
        outer: Option<u64>,
        inherited: &Attributes,
        scope: &Scope,
    ) -> Result<()> {
        let unnamed = role == Role::Compute && node.get("name")?.is_none();
        let (name, count) = if unnamed {
            ("compute", 1)
        } else {
            name_and_instances(node.require("name")?, scope)?
        };
        let nested = node.get("attributes")?;
        if nested.is_some() {
            node.only_keys("a component that has `attributes`", &LEAF_KEYS[..9])?;
        }
        if scope.get(node, "enabled")? == Some(false) {
            return Ok(());
        }
        let mut flat = node.clone();
        flat.remove(&["name", "class", "subclass", "required_actions"]);
        let own = scope.resolve(nested.or(Some(&flat)))?;
        let mut all = own.clone();
        all.inherit(inherited);
        let attributes = if self.is_dumped { &own } else { &all };
        let instances = outer.or((count > 1).then_some(1)).map(|outer| outer.saturating_mul(count));
        let mesh = match (role, own.node(&["meshX", "meshY"])?) {
            (Role::Other | Role::Network, _) => [instances.unwrap_or(1), 1],
            (_, Some(_)) => component::mesh(node, &own, instances)?,
            _ if attributes.node(&["meshX", "meshY"])?.is_some() => {
                component::mesh(node, attributes, instances)?
            }
            // Instances that state no mesh have as many rows as the level above.
            _ => {
                let [count, _] = component::mesh(node, attributes, instances)?;
                let rows = self.levels.last().map(|(above, _)| above.mesh_y);
                rows.filter(|&rows| rows > 0 && count % rows == 0)
                    .map_or([count, 1], |rows| [count / rows, rows])
            }
        };
        self.add(node, name, role, attributes, mesh, scope)?;
        self.parts.last_mut().into_iter().for_each(|part| part.attributes = all.clone());
        Ok(())
    }

    fn read_subtree(
        &mut self,
        tree: &Node,
        instances: u64,
        inherited: &Attributes,
        scope: &mut Scope,
    ) -> Result<()> {
        tree.only_keys(
            "an architecture",
            &["version", "name", "attributes", "local", "subtree", "constraints"],
        )?;
        let mut shared = scope.resolve(tree.get("attributes")?)?;
        scope.absorb(&shared);
        if let Some(count) = shared.node(&["instances"])?.filter(|_| !self.is_dumped) {
            return Err(count.error("a subtree's instances are given in its name, as in PE[0..15]"));
        }
        if !self.is_dumped {
            self.shared.push(("a subtree".into(), shared.clone()));
        }
        shared.inherit(inherited);
        for node in tree.list("local")? {
            let role = component::role(node.require("class")?.text()?);
            self.read_listed(node, role, Some(instances), &shared, scope)?;
        }
        match tree.list("subtree")? {
            [] => Ok(()),
            [below] => {
                let count = below
                    .get("name")?
                    .map_or(Ok(("", 1)), |name| name_and_instances(name, scope))?
                    .1;
                self.read_subtree(below, instances.saturating_mul(count), &shared, scope)
            }
            [_, second, ..] => Err(second.error("a subtree has one branch; this is a second")),
        }
    }

    fn read_node(&mut self, node: &Node, scope: &mut Scope, descent: &mut Descent) -> Result<()> {
        descent.nodes += 1;
        node.locate(check_limit("nodes", descent.nodes, MAX_NODES))?;
        let guess = if node.get("class")?.is_some() {
            "component"
        } else if node.get("nodes")?.is_some() {
            "hierarchical"
        } else {
            "container"
        };
        let tag = plain(node.tag.as_deref().unwrap_or(guess));
        if scope.get(node, "enabled")? == Some(false) {
            return Ok(());
        }
        match tag.as_str() {
            "nothing" => Ok(()),
            "component" | "container" | "network" | "storage" | "compute" => self.read_leaf(node, tag == "container", scope, descent),
            "hierarchical" | "pipelined" | "parallel" => {
                node.only_keys("a branch", &["nodes", "enabled"])?;
                for branch in node.list("nodes")? {
                    let first = self.levels.len();
                    self.read_node(branch, scope, descent)?;
                    if tag == "parallel" {
                        self.branches.push((self.levels[first..].iter().map(|(level, _)| level.name.clone()).collect(), branch.clone()));
                    }
                }
                Ok(())
            }
            "memory" | "toll" => Err(node.error("AccelForge's `arch` is not read, only its `workload`; give the design in Timeloop's form")),
            _ => Err(node.error(format!("there is no node `!{}`; the nodes are !Component, !Container, !Parallel, !Hierarchical, !Pipelined, !Nothing", node.tag.as_deref().unwrap_or("")))),
        }
    }

    fn read_leaf(
        &mut self,
        node: &Node,
        is_container: bool,
        scope: &mut Scope,
        descent: &mut Descent,
    ) -> Result<()> {
        node.only_keys("a component or container", &LEAF_KEYS)?;
        let name = node.require("name")?.text()?;
        let mut attributes = scope.resolve(node.get("attributes")?)?;
        let has_power_gating = attributes.get(&["has_power_gating"])? == Some(true);
        if is_container {
            scope.absorb(&attributes);
            self.containers.push(name.into());
            self.shared.push((name.into(), attributes.clone()));
        }
        attributes.inherit(&descent.inherited);

        let mut fanout = [1_u64, 1];
        if let Some(spatial) = node.get("spatial")? {
            spatial.only_keys("`spatial`", &["meshx", "meshy"])?;
            for (count, key) in fanout.iter_mut().zip(["meshX", "meshY"]) {
                *count =
                    spatial.get(key)?.map_or(Ok(1), |given| scope.read(given, key, &attributes))?;
            }
            if fanout.contains(&0) {
                return Err(spatial.error(format!("{name}: meshX and meshY must be at least 1")));
            }
        }
        scope.add_component(name, &attributes, fanout);
        let first = self.levels.len();
        if fanout != [1, 1] {
            let [mesh_x, mesh_y] = descent.mesh;
            self.fanouts.push(fanout_name(name));
            self.levels.push((
                Level { entries: Some(0), mesh_x, mesh_y, ..Level::new(&fanout_name(name)) },
                node.clone(),
            ));
            descent.mesh = [mesh_x.saturating_mul(fanout[0]), mesh_y.saturating_mul(fanout[1])];
        }
        if !is_container {
            let class = node
                .get("class")?
                .or(node.get("subclass")?)
                .ok_or_else(|| node.error("`class` is missing"))?;
            if plain(class.text()?) != "nothing" {
                self.add(
                    node,
                    name,
                    component::role(class.text()?),
                    &attributes,
                    descent.mesh,
                    scope,
                )?;
            }
        }
        // `has_power_gating` switches off whatever lies below, one instance of the next level at a time.
        for (level, _) in &mut self.levels[first..] {
            if std::mem::take(&mut descent.gates_next) {
                descent.power_gate = Some(level.name.clone());
            }
            level.power_gated_at = level.power_gated_at.take().or(descent.power_gate.clone());
        }
        descent.gates_next |= has_power_gating;

        self.sparse.extend(
            node.get("sparse_optimizations")?
                .filter(|given| !given.is_empty())
                .map(|given| (name.into(), given.clone())),
        );
        if let Some(constraints) = node.get("constraints")? {
            self.inline.push(Inline {
                name: name.into(),
                constraints: constraints.clone(),
                attributes: attributes.clone(),
            });
        }
        if is_container {
            descent.inherited = attributes;
        }
        Ok(())
    }
}

/// Splits `PE[0..15]` into `PE` and 16, and `PE[3]` into `PE` and 1.
pub fn name_and_count<'a>(
    node: &'a Node,
    scope: &Scope,
    attributes: &Attributes,
) -> Result<(&'a str, u64)> {
    let text = node.text()?;
    let Some((name, range)) = text.split_once('[') else { return Ok((text, 1)) };
    let wrong = || node.error(format!("`{text}` must be a name, or name[first..last]"));
    let range = range.strip_suffix(']').ok_or_else(wrong)?;
    let Some((first, last)) = range.split_once("..") else { return Ok((name.trim(), 1)) };
    let index = |part: &str| scope.read_part::<i64>(node, "an index", part, attributes);
    let count = i128::from(index(last)?) - i128::from(index(first)?) + 1;
    Ok((name.trim(), count.try_into().map_err(|_| wrong())?))
}

/// The same for a component, of which `PE[16]` might mean sixteen.
fn name_and_instances<'a>(node: &'a Node, scope: &Scope) -> Result<(&'a str, u64)> {
    let (text, (name, count)) =
        (node.text()?, name_and_count(node, scope, &Attributes::default())?);
    if count == 0 || (text.contains('[') && !text.contains("..")) {
        return Err(node.error(format!("`{text}` must be a name, or name[first..last]")));
    }
    Ok((name, count))
}
