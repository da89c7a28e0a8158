//! The picture of a search's result.

use crate::formats::plot::{Chart, Marks};
use crate::mapping::model::Cost;
use crate::mapping::search::Solution;
use crate::mapping::spec::Objective;

impl Solution {
    /// An SVG chart: the Pareto front over the first two objectives if there is one, or else the
    /// best mapping's energy by level.
    pub fn to_svg(&self) -> Option<String> {
        let ([x, y, ..], [_, ..]) = (&self.objectives[..], &self.front[..]) else {
            return self.cost().map(Cost::to_svg);
        };
        let points = self.front.iter().map(|point| (point.values[0], point.values[1])).collect();
        Some(
            Chart::new("Pareto front of mappings", x.label(), y.label())
                .add("", Marks::Points(points))
                .to_svg(),
        )
    }
}

impl Objective {
    /// The name of an axis.
    fn label(self) -> &'static str {
        match self {
            Self::Edp => "energy-delay product (pJ·cycles)",
            Self::Energy => "energy (pJ)",
            Self::Latency => "cycles",
            Self::Utilization => "utilisation",
            Self::LastLevelAccesses => "accesses of the outermost level",
            Self::Area => "area in use (µm²)",
        }
    }
}
