//! The `problem` section: a shape and an instance of it.

use std::collections::BTreeSet;

use super::scope::{Attributes, Scope, gather_names, letters};
use super::template::Reader;
use super::tree::agreed;
use crate::Result;
use crate::base::error::check_limit;
use crate::formats::spelling::near_miss;
use crate::formats::yaml::{self, Node};
use crate::mapping::spec::Workload;

const MAX_NAMES: usize = 256;

/// The shapes that Timeloop knows by name.
const BUILT_IN_SHAPES: &str = "
cnn_layer:
  dimensions: [R, S, P, Q, C, K, N]
  coefficients: [{name: Wstride}, {name: Hstride}, {name: Wdilation}, {name: Hdilation}]
  data_spaces:
  - {name: Weights, projection: [C, K, R, S]}
  - {name: Inputs, projection: [N, C, [[R, Wdilation], [P, Wstride]], [[S, Hdilation], [Q, Hstride]]]}
  - {name: Outputs, projection: [N, K, Q, P], read_write: true}
gemm_ABZ:
  dimensions: [M, N, K]
  data_spaces:
  - {name: A, projection: [M, K]}
  - {name: B, projection: [N, K]}
  - {name: Z, projection: [M, N], read_write: true}
gemm:
  dimensions: [M, N, K]
  data_spaces:
  - {name: A, projection: [M, K]}
  - {name: B, projection: [N, K]}
  - {name: C, projection: [M, N]}
  - {name: D, projection: [M, N], read_write: true}
";

/// Keys of an instance that are no size: labels, and what is read elsewhere.
const OTHER_KEYS: [&str; 11] = [
    "name",
    "layername",
    "comment",
    "description",
    "note",
    "notes",
    "version",
    "shape",
    "densities",
    "commondensity",
    "instance",
];
/// A convolution's input size and padding, which its other sizes already account for.
const IMPLIED_KEYS: [&str; 4] = ["H", "W", "Hpad", "Wpad"];

/// The map that holds the sizes: `instance`, or the section itself.
pub fn instance(section: &Node) -> Result<&Node> {
    Ok(section.get("instance")?.unwrap_or(section))
}

/// `root` holds every expression that might use a key of the instance.
pub fn read(section: &Node, root: &Node, scope: &Scope, reader: &Reader) -> Result<Workload> {
    let built_in = yaml::parse("the built-in shapes", BUILT_IN_SHAPES)?.remove(0);
    let shape = match section.get("shape")? {
        None => built_in.require("cnn_layer")?,
        Some(shape) => match shape.text() {
            Ok(name) => built_in.get(name.trim_end_matches(".yaml").trim_end_matches(".cfg"))?.ok_or_else(|| {
                shape.error(format!("there is no built-in shape `{name}`; the shapes are cnn_layer, gemm_ABZ, gemm"))
            })?,
            Err(_) => shape,
        },
    };
    shape
        .only_keys("a shape", &["name", "dimensions", "coefficients", "data_spaces", "version"])?;
    let instance = instance(section)?;
    let siblings = scope.resolve(Some(instance))?;
    let dimensions = shape.require("dimensions")?.items()?.iter().map(Node::text);
    let mut names: Vec<&str> = dimensions.collect::<Result<_>>()?;
    let (count, listed) = (names.len(), shape.list("coefficients")?);
    shape.locate(check_limit("dimensions and coefficients", count + listed.len(), MAX_NAMES))?;
    for coefficient in listed {
        coefficient.only_keys("a coefficient", &["name", "default"])?;
        names.push(coefficient.require("name")?.text()?);
    }
    let mut used = BTreeSet::new();
    instance
        .entries()?
        .iter()
        .filter(|each| each.1.text().is_ok())
        .for_each(|each| gather_names(&each.1, |_| true, &mut used));
    gather_names(root, |text| text.contains("spec.problem"), &mut used);
    let mut stated = vec![Vec::new(); names.len()];
    for (key, node) in instance.entries()?.iter().filter(|(_, node)| !node.is_empty()) {
        let is_used = used.contains(key.as_str());
        let respelt = || names.iter().position(|name| !is_used && letters(name) == letters(key));
        match names.iter().position(|name| name == key).or_else(respelt) {
            Some(index) => stated[index].push(node),
            None if is_used => {}
            None => check_unknown(key, node, &names, scope)?,
        }
    }

    let mut workload = Workload::new();
    for (name, sizes) in names.iter().zip(&stated).take(count) {
        let size = agreed(name, sizes.iter().copied())?.ok_or_else(|| {
            instance.error(format!("the instance gives no size for dimension {name}"))
        })?;
        size.locate(workload.add_dimension(name, scope.read(size, name, &siblings)?))?;
    }
    let mut coefficients = Vec::new();
    for ((&name, values), coefficient) in names.iter().zip(&stated).skip(count).zip(listed) {
        let read = |node: &Node| scope.read::<i64>(node, name, &siblings);
        let default = coefficient.get("default")?.map_or(Ok(1), read)?;
        // A base file may state the default as `Hstride`, and the layer its own as `HStride`.
        let changed = values.iter().copied().filter(|node| read(node).ok() != Some(default));
        instance.get_exact(name)?;
        coefficients.push((name, agreed(name, changed)?.map_or(Ok(default), read)?));
    }

    for tensor in shape.require("data_spaces")?.items()? {
        read_tensor(tensor, &coefficients, scope, &mut workload)?;
    }
    section.locate(workload.check())?;
    if !std::ptr::eq(section, instance) {
        let is_misplaced =
            |key: &str| key.contains("ensit") || !OTHER_KEYS.contains(&&*letters(key));
        let mut others = section.entries()?.iter().filter(|(key, _)| !key.contains("ignore"));
        if let Some((key, node)) = others.find(|(key, node)| is_misplaced(key) && !node.is_empty())
        {
            return Err(node.error(format!("`{key}` belongs under `instance`")));
        }
    }
    super::sparse::read_densities(instance, scope, &siblings, reader, &mut workload)?;
    Ok(workload)
}

/// Refuses a key that the shape lacks, unless it cannot change the layer.
fn check_unknown(key: &str, node: &Node, names: &[&str], scope: &Scope) -> Result<()> {
    let is_convolution = ["P", "R"].iter().all(|name| names.contains(name));
    let is_implied =
        is_convolution && IMPLIED_KEYS.iter().any(|name| name.eq_ignore_ascii_case(key));
    if is_implied || OTHER_KEYS.contains(&&*letters(key)) {
        return Ok(());
    }
    let is_one = scope.read::<u64>(node, key, &Attributes::default()).is_ok_and(|size| size == 1);
    let hint = match near_miss(key, names.iter().copied().chain(["densities", "instance"])) {
        _ if is_one => return Ok(()),
        Some(meant) => format!("write `{meant}`"),
        None => format!("it has {}", names.join(", ")),
    };
    Err(node.error(format!("the shape has no dimension or coefficient `{key}`; {hint}")))
}

fn read_tensor(
    tensor: &Node,
    coefficients: &[(&str, i64)],
    scope: &Scope,
    workload: &mut Workload,
) -> Result<()> {
    tensor.only_keys("a data space", &["name", "projection", "read_write", "ranks", "factors"])?;
    let name = tensor.require("name")?.text()?;
    tensor.locate(workload.add_tensor(name, scope.get(tensor, "read_write")?.unwrap_or(false)))?;
    for rank in tensor.require("projection")?.items()? {
        let mut terms = Vec::new();
        for term in rank.one_or_many() {
            terms.push(match term.one_or_many() {
                [dimension] => (dimension.text()?, 1),
                [dimension, coefficient] => {
                    let named = coefficient
                        .text()
                        .ok()
                        .and_then(|given| coefficients.iter().find(|(name, _)| *name == given));
                    let value = named.map_or_else(
                        || scope.read(coefficient, "the coefficient", &Attributes::default()),
                        |named| Ok(named.1),
                    );
                    (dimension.text()?, value?)
                }
                _ => {
                    return Err(term.error(
                        "a term of a projection is [dimension] or [dimension, coefficient]",
                    ));
                }
            });
        }
        rank.locate(workload.add_rank(name, &terms))?;
    }
    Ok(())
}
