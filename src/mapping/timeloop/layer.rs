//! The `problem` section: a shape and an instance of it.

use super::scope::{Attributes, Scope};
use super::tree::{is_one_slip, plain};
use crate::Result;
use crate::formats::yaml::{self, Node};
use crate::mapping::spec::Workload;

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

/// The map that holds the sizes: `instance`, or the section itself.
pub fn instance(section: &Node) -> Result<&Node> {
    Ok(section.get("instance")?.unwrap_or(section))
}

pub fn read(section: &Node, scope: &Scope, warnings: &mut Vec<String>) -> Result<Workload> {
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
    let mut workload = Workload::new();
    for dimension in shape.require("dimensions")?.items()? {
        let name = dimension.text()?;
        let size = instance.get_exact(name)?.ok_or_else(|| {
            instance.error(format!("the instance gives no size for dimension {name}"))
        })?;
        size.locate(workload.add_dimension(name, scope.read(size, name, &siblings)?))?;
    }

    let mut coefficients = Vec::new();
    for coefficient in shape.list("coefficients")? {
        coefficient.only_keys("a coefficient", &["name", "default"])?;
        let name = coefficient.require("name")?.text()?;
        let value = instance.get_exact(name)?.or(coefficient.get("default")?);
        coefficients.push((name, value.map_or(Ok(1), |value| scope.read(value, name, &siblings))?));
    }
    for (key, node) in instance.entries()? {
        let is_known = coefficients.iter().any(|(name, _)| name == key);
        let is_meant = |name: &str| {
            plain(name) == plain(key)
                || (name.len() > 4 && is_one_slip(name, key) && name.get(..1) == key.get(..1))
        };
        if let Some((name, value)) =
            coefficients.iter().find(|(name, _)| !is_known && is_meant(name))
        {
            warnings.push(format!("{}: the shape has no `{key}`, so as in Timeloop {name} stays {value}; write `{name}` if that was meant", node.place()));
        }
    }

    for tensor in shape.require("data_spaces")?.items()? {
        read_tensor(tensor, &coefficients, scope, &mut workload)?;
    }
    section.locate(workload.check())?;
    if let Some(misplaced) = section.get("densities")?.filter(|_| !std::ptr::eq(section, instance))
    {
        return Err(misplaced.error("`densities` belongs under `instance`"));
    }
    super::sparse::read_densities(instance, scope, &siblings, &mut workload)?;
    Ok(workload)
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
