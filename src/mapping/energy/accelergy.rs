//! Runs an installed Accelergy for the tables.
//!
//! It knows neither v0.4's nodes nor our definitions, so it gets a list of components whose
//! attributes are worked out.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::estimate::Estimator;
use super::primitives;
use crate::base::error::{bail, ensure};
use crate::formats::files;
use crate::formats::yaml::{self, Node};
use crate::mapping::timeloop::{Part, Role, write};
use crate::{Error, ErrorKind, Result};

/// The last input and its tables: the layers of a network share one design.
#[derive(Default)]
pub struct Accelergy(Option<([String; 2], Node)>);

impl Accelergy {
    /// A map with the sections `ERT` and `ART`.
    pub fn tables(&mut self, estimator: &Estimator) -> Result<&Node> {
        if let Some(list) = &estimator.plug_ins {
            return Err(list.error("`accelergy_plug_ins` are not run; run Accelergy yourself, and give its ERT and ART"));
        }
        let input = [architecture(estimator)?.to_string(), classes(estimator)];
        let tables = match self.0.take().filter(|(known, _)| *known == input) {
            Some((_, tables)) => tables,
            None => run(&input)?,
        };
        Ok(&self.0.insert((input, tables)).1)
    }
}

fn version(estimator: &Estimator) -> f64 {
    if estimator.is_legacy { 0.3 } else { 0.4 }
}

fn component(part: &Part, estimator: &Estimator) -> Result<Value> {
    if part.class.is_empty() {
        return Err(part.node.error(format!(
            "Accelergy needs a class for {}, which the flat form lacks",
            part.name
        )));
    }
    let mut attributes = part.attributes.to_json();
    let mut component = json!({"name": part.name, "class": part.class});
    if !estimator.library.classes.contains_key(&part.class) {
        component["required_actions"] = match part.role {
            Role::Storage => json!(["read", "write", "update", "leak"]),
            Role::Compute => json!(["compute"]),
            _ if part.class == "wire" => json!(["transfer_random"]),
            _ => json!([]),
        };
        // Its plug-ins have gone from one of these names to the other.
        if let Some(bits) =
            attributes.get("datawidth").cloned().filter(|_| part.role == Role::Compute)
        {
            attributes.entry("width").or_insert(bits);
        }
    }
    for key in ["area_scale", "energy_scale"] {
        if let Some(scale) = part.node.get(key)? {
            component[key] =
                json!(estimator.library.scope.read::<f64>(scale, key, &part.attributes)?);
        }
    }
    component["attributes"] = attributes.into();
    Ok(component)
}

fn architecture(estimator: &Estimator) -> Result<Value> {
    let is_real = |part: &&Part| {
        part.class != "dummy_storage"
            && (part.role != Role::Network || estimator.library.classes.contains_key(&part.class))
    };
    let parts = || estimator.parts.iter().filter(is_real);
    let local = parts().map(|part| component(part, estimator)).collect::<Result<Vec<_>>>()?;
    // It asks every component for a node, DRAM too.
    let node = parts().find_map(|part| primitives::node(&part.attributes).ok().flatten());
    let shared = match node {
        Some(nm) => {
            json!({"technology": format!("{nm}nm"), "global_cycle_seconds": estimator.library.default_ns / 1e9})
        }
        None => {
            json!({"technology": -1, "global_cycle_seconds": estimator.library.default_ns / 1e9})
        }
    };
    let system = json!({"name": "system", "attributes": shared, "local": local});
    Ok(json!({"architecture": {"version": version(estimator), "subtree": [system]}}))
}

fn classes(estimator: &Estimator) -> String {
    let classes: Vec<Node> = estimator.library.classes.values().cloned().collect();
    let list = Node { value: yaml::Value::List(classes), tag: None, file: "".into(), line: 1 };
    let list = write::node(&list).replace('\n', "\n  ");
    format!("compound_components:\n  version: {}\n  classes:{list}\n", version(estimator))
}

fn run(input: &[String; 2]) -> Result<Node> {
    let folder =
        tempfile::tempdir().map_err(|cause| files::io_error(&std::env::temp_dir(), cause))?;
    let paths = ["architecture.yaml", "components.yaml"].map(|name| folder.path().join(name));
    paths.iter().zip(input).try_for_each(|(path, text)| files::write(path, text))?;
    let run = Command::new("accelergy")
        .args(paths)
        .arg("-o")
        .arg(folder.path())
        .stdin(Stdio::null())
        .output();
    let run = run.map_err(|cause| {
        let message =
            format!("cannot run `accelergy`: {cause}; install it, or give its ERT and ART files");
        Error::new(ErrorKind::Io, message)
    })?;
    if !run.status.success() {
        let said = String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned();
        let lines: Vec<&str> = said.trim().lines().collect();
        let first = lines.iter().position(|line| line.contains("Can not find"));
        let cause = first.map_or(&lines[lines.len().saturating_sub(5)..], |at| &lines[at..=at]);
        bail!("`accelergy` failed ({}): {}", run.status, cause.join("\n"));
    }
    check_estimators(&folder.path().join("ERT_summary.yaml"))?;
    let mut documents = Vec::new();
    for name in ["ERT.yaml", "ART.yaml"] {
        let path = folder.path().join(name);
        ensure!(path.exists(), "`accelergy` wrote no {name}");
        documents.extend(yaml::parse(&format!("Accelergy's {name}"), &files::read_text(&path)?)?);
    }
    Node::joined(&documents)?.ok_or_else(|| Error::invalid("`accelergy` wrote empty tables"))
}

/// Where no plug-in fits, Accelergy may charge a placeholder of 1 pJ without failing.
fn check_estimators(summary: &Path) -> Result<()> {
    let text = files::read_text(summary).unwrap_or_default();
    let mut component = "";
    for line in text.lines().map(str::trim) {
        let name = line.strip_prefix("- name: ").map(|name| name.trim_matches('"'));
        component = name.and_then(|name| name.strip_prefix("system.")).unwrap_or(component);
        ensure!(
            !line.starts_with("estimator: dummy"),
            "none of Accelergy's plug-ins knows {component}; check its class, its `technology` and its parts' `width`, or leave out --accelergy"
        );
    }
    Ok(())
}
