//! What a search minimises.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// What makes one mapping better than another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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
}

impl FromStr for Objective {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Ok(match name.trim().to_lowercase().as_str() {
            "edp" => Self::Edp,
            "energy" => Self::Energy,
            "latency" | "delay" | "cycles" => Self::Latency,
            "utilization" | "utilisation" => Self::Utilization,
            "area" => Self::Area,
            _ => {
                return Err(Error::invalid(format!(
                    "there is no objective `{name}`; the objectives are edp, energy, latency, utilization, area"
                )));
            }
        })
    }
}

impl fmt::Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
