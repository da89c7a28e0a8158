//! The ways in which a study varies a design.

use std::collections::HashMap;
use std::str::FromStr;

use serde::Deserialize;
use serde_json::Value;

use crate::base::error::{bail, ensure};
use crate::formats::{json, quantity};
use crate::mapping::energy::{Estimate, Estimator};
use crate::mapping::spec::{Architecture, Density, Level, Problem};
use crate::mapping::timeloop::fanout_name;
use crate::{Error, Result};

/// One thing to vary, and its values.
///
/// As JSON: `{"size": "Global", "values": [4096, 8192]}`, `{"array": "PE", "values": [[8, 8]]}`,
/// `{"density": ["A", "B"], "values": [0.1, 0.5]}` or `{"define": "BITS", "values": [8, 16]}`.
/// A value may also be written as in a flag, such as `"64KiB"`, `"8x8"` or `"10%"`.
///
/// [`FromStr`] reads that JSON, or the short form of the command's flags:
/// `size:Global=4096,8192`, `array:PE=8x8,16x16`, `density:A+B=0.1,0.5` or `define:BITS=8,16`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "SweepObject")]
#[non_exhaustive]
pub enum Sweep {
    /// A level's capacity in words.
    Size(String, Vec<u64>),
    /// A level's capacity in bytes.
    Bytes(String, Vec<u64>),
    /// The children of a level, or of a v0.4 node's `spatial:`, along X and Y.
    Array(String, Vec<[u64; 2]>),
    /// The share of nonzeros in some tensors together; each keeps its distribution.
    Density(Vec<String>, Vec<f64>),
    /// A name for templates and expressions; the files are read again for each value.
    Define(String, Vec<String>),
}

/// The estimates of a level before and after, by its name and its figures. Layers share them.
#[derive(Default)]
pub(super) struct Resized(HashMap<(String, [u64; 6]), [Estimate; 2]>);

/// A sweep as JSON gives it: one of the four kinds, and the values.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SweepObject {
    size: Option<String>,
    array: Option<String>,
    density: Option<Value>,
    define: Option<String>,
    values: Vec<Value>,
}

impl TryFrom<SweepObject> for Sweep {
    type Error = Error;

    fn try_from(object: SweepObject) -> Result<Self> {
        let SweepObject { size, array, density, define, values } = object;
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let joined = |value: &Value, separator| match value {
            Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(separator),
            _ => text(value),
        };
        let (kind, name) = match (size, array, density, define) {
            (Some(level), None, None, None) => ("size", level),
            (None, Some(level), None, None) => ("array", level),
            (None, None, Some(tensors), None) => ("density", joined(&tensors, "+")),
            (None, None, None, Some(name)) => ("define", name),
            _ => bail!("a sweep has exactly one of `size`, `array`, `density` and `define`"),
        };
        let value = |value| if kind == "array" { joined(value, "x") } else { text(value) };
        Self::of(kind, &name, &values.iter().map(value).collect::<Vec<_>>())
    }
}

impl FromStr for Sweep {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim_start().starts_with('{') {
            return json::parse(text);
        }
        let parts =
            text.split_once(':').and_then(|(kind, rest)| Some((kind, rest.split_once('=')?)));
        let Some((kind, (name, values))) = parts else {
            bail!("`{text}` must be a JSON object, or KIND:NAME=VALUE,VALUE,...")
        };
        Self::of(kind, name, &values.split(',').collect::<Vec<_>>())
    }
}

impl Sweep {
    fn of(kind: &str, name: &str, values: &[impl AsRef<str>]) -> Result<Self> {
        let name = name.trim().to_owned();
        ensure!(!values.is_empty(), "the sweep of {name} has no values");
        let values = values.iter().map(|value| value.as_ref().trim());
        let count = |text: &str| {
            let count = quantity::count(text).map_err(|cause| cause.at(&name))?;
            ensure!(count > 0, "{name}: `{text}` is not a whole number above 0");
            ensure!(
                !text.starts_with('0'),
                "{name}: `{text}` looks like part of a number; commas only separate values"
            );
            Ok::<u64, Error>(count)
        };
        let mesh = |text: &str| {
            text.split_once(['x', 'X', '×'])
                .map_or_else(|| Ok([count(text)?, 1]), |(x, y)| Ok([count(x)?, count(y)?]))
        };
        let share = |text: &str| {
            let (number, scale) = text.strip_suffix('%').map_or((text, 1.0), |rest| (rest, 100.0));
            Ok(quantity::number(number).map_err(|cause| cause.at(&name))? / scale)
        };
        Ok(match kind {
            "density" => Self::Density(
                name.split('+').map(|tensor| tensor.trim().into()).collect(),
                values.map(share).collect::<Result<_>>()?,
            ),
            "size" if values.clone().all(quantity::is_in_bytes) => {
                Self::Bytes(name, values.map(quantity::bytes).collect::<Result<_>>()?)
            }
            "size" => Self::Size(name.clone(), values.map(count).collect::<Result<_>>()?),
            "array" => Self::Array(name.clone(), values.map(mesh).collect::<Result<_>>()?),
            "define" => Self::Define(name, values.map(str::to_owned).collect()),
            _ => bail!("there is no sweep `{kind}`; the sweeps are size, array, density, define"),
        })
    }

    /// The column's name, and each value as text.
    pub(super) fn column(&self) -> (String, Vec<String>) {
        match self {
            Self::Size(level, sizes) => {
                (format!("{level} words"), sizes.iter().map(u64::to_string).collect())
            }
            Self::Bytes(level, sizes) => {
                (format!("{level} bytes"), sizes.iter().map(u64::to_string).collect())
            }
            Self::Array(level, meshes) => {
                (format!("{level} array"), meshes.iter().map(|[x, y]| format!("{x}x{y}")).collect())
            }
            Self::Density(tensors, shares) => (
                format!("{} density", tensors.join("+")),
                shares.iter().map(f64::to_string).collect(),
            ),
            Self::Define(name, values) => (name.clone(), values.clone()),
        }
    }

    /// Gives a problem the value at `index`, and says where the changed figures come from.
    pub(super) fn apply(
        &self,
        index: usize,
        problem: &mut Problem,
        estimator: &Estimator,
        resized: &mut Resized,
    ) -> Result<Option<String>> {
        let Architecture { mut compute, mut levels } = problem.architecture.clone();
        let note = match self {
            Self::Define(..) => return Ok(None),
            Self::Density(tensors, shares) => {
                tensors.iter().try_for_each(|tensor| thin(problem, tensor, shares[index]))?;
                return Ok(None);
            }
            Self::Size(name, sizes) | Self::Bytes(name, sizes) => {
                let level = &mut levels[problem.architecture.level(name)?];
                let Some(old) = level.entries.filter(|&old| old > 0) else {
                    bail!("{name} has no size to change")
                };
                let words = match self {
                    Self::Bytes(..) => sizes[index].saturating_mul(8) / level.word_bits,
                    _ => sizes[index],
                };
                let key = (
                    name.clone(),
                    [
                        old,
                        words,
                        level.block_size,
                        level.word_bits,
                        level.area_um2.to_bits(),
                        level.access_energies()[0].to_bits(),
                    ],
                );
                let ratio = words as f64 / old as f64;
                let estimates =
                    resized.0.entry(key).or_insert_with(|| estimator.resize(level, ratio));
                rescale(level, estimates);
                level.entries = Some(words);
                level.metadata_depth = (level.metadata_depth as f64 * ratio).ceil() as u64;
                match (
                    level.is_estimated,
                    level.energy_pj.is_empty() && level.stated_energy_pj.is_none(),
                ) {
                    (true, _) => {
                        format!("{name}: its energies and area are estimated at each size")
                    }
                    (_, true) => format!(
                        "{name}: the energy of an access is Timeloop's built-in figure for the new size"
                    ),
                    _ => format!(
                        "{name}: the figures given for {old} words change as the estimated ones do"
                    ),
                }
            }
            Self::Array(name, meshes) => {
                let architecture = &problem.architecture;
                let level =
                    architecture.level(&fanout_name(name)).or_else(|_| architecture.level(name))?;
                let (old, new) = (architecture.fanout(level), meshes[index]);
                ensure!(
                    old != [1, 1],
                    "{name} has no array below it; name the level, or the v0.4 node, that fans out"
                );
                let below =
                    levels[..level].iter_mut().map(|level| [&mut level.mesh_x, &mut level.mesh_y]);
                for mesh in below.chain([[&mut compute.mesh_x, &mut compute.mesh_y]]) {
                    mesh.into_iter().zip(old.into_iter().zip(new)).for_each(
                        |(count, (old, new))| *count = (*count / old).saturating_mul(new),
                    );
                }
                format!("{name}: each instance in the array keeps its given energy and area")
            }
        };
        problem.architecture = Architecture::of(compute, levels)?;
        Ok(Some(note))
    }
}

/// Changes each of a level's figures by the factor between two estimates of it.
fn rescale(level: &mut Level, [before, after]: &[Estimate; 2]) {
    let ratio = |before: f64, after: f64| (before > 0.0).then(|| after / before);
    let of_action = |name: &str| ratio(*before.actions.get(name)?, *after.actions.get(name)?);
    let of_area = ratio(before.area_um2, after.area_um2);
    let factor = |name: &str| match name {
        "leak" => of_action(name).or(of_area),
        _ => of_action(name).or(of_action(if name.ends_with("read") { "read" } else { "write" })),
    };
    level.energy_pj.iter_mut().for_each(|(name, energy)| *energy *= factor(name).unwrap_or(1.0));
    level.stated_energy_pj =
        level.stated_energy_pj.map(|energy| energy * factor("read").unwrap_or(1.0));
    level.area_um2 *= of_area.unwrap_or(1.0);
}

fn thin(problem: &mut Problem, tensor: &str, share: f64) -> Result<()> {
    let workload = &mut problem.workload;
    let density = match workload.tensors[workload.tensor(tensor)?].density {
        Density::FixedStructured(_) => Density::FixedStructured(share),
        Density::Hypergeometric(_) => Density::Hypergeometric(share),
        _ => bail!("{tensor} has no `density` to change; vary a name in its distribution instead"),
    };
    ensure!(
        !problem.optimizations.is_empty(),
        "the density of {tensor} changes nothing, since the files have no `sparse_optimizations`"
    );
    workload.set_density(tensor, density)
}
