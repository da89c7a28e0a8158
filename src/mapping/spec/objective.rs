//! What a search minimises.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::formats::json;

/// What makes one mapping better than another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", try_from = "String")]
#[non_exhaustive]
pub enum Objective {
    /// The least energy × cycles.
    Edp,
    /// The least energy.
    Energy,
    /// The fewest cycles.
    Latency,
    /// The highest share of busy compute units.
    Utilization,
    /// The least area in the instances that the mapping uses.
    Area,
    /// The fewest reads, fills and updates of the outermost level.
    LastLevelAccesses,
}

impl FromStr for Objective {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Ok(match name.trim().to_lowercase().replace('_', "-").as_str() {
            "edp" => Self::Edp,
            "energy" => Self::Energy,
            "latency" | "delay" | "cycles" => Self::Latency,
            "utilization" | "utilisation" => Self::Utilization,
            "area" => Self::Area,
            "last-level-accesses" => Self::LastLevelAccesses,
            _ => {
                return Err(Error::invalid(format!(
                    "there is no objective `{name}`; the objectives are edp, energy, latency, utilization, area, last-level-accesses"
                )));
            }
        })
    }
}

impl TryFrom<String> for Objective {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}

impl Objective {
    /// Reads a ranking: a JSON array of names, or names separated by commas.
    pub(crate) fn parse_list(text: &str) -> Result<Vec<Self>, Error> {
        if text.trim_start().starts_with('[') {
            return json::parse(text).map_err(|cause| cause.at("objectives"));
        }
        text.split_terminator(',').map(str::parse).collect()
    }
}

impl fmt::Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LastLevelAccesses => f.pad("last-level-accesses"),
            _ => f.pad(&format!("{self:?}").to_lowercase()),
        }
    }
}
