//! The picture of a mapping's energy.

use crate::formats::plot::{Block, Chart, Marks};
use crate::mapping::model::Cost;

impl Cost {
    /// An SVG chart with a bar for each level, split by tensor and leakage.
    pub fn to_svg(&self) -> String {
        let (unit, scale) = [("µJ", 1e6), ("nJ", 1e3)]
            .into_iter()
            .find(|(_, scale)| self.energy_pj >= *scale)
            .unwrap_or(("pJ", 1.0));
        let mut bars = vec![("compute", vec![("computes", self.compute_energy_pj)])];
        for level in self.levels.iter().filter(|level| level.energy_pj > 0.0) {
            let accesses =
                level.tensors.iter().map(|tensor| (tensor.name.as_str(), tensor.energy_pj));
            bars.push((
                &level.name,
                accesses
                    .chain([("leakage", level.leakage_pj), ("network", level.network_pj)])
                    .collect(),
            ));
        }
        let mut series: Vec<(&str, Vec<Block>)> = Vec::new();
        for (position, (_, parts)) in bars.iter().enumerate() {
            let mut base = 0.0;
            for &(name, energy) in parts.iter().filter(|(_, energy)| *energy > 0.0) {
                let (x, top) = (position as f64, base + energy / scale);
                let block = Block { x: x - 0.35..x + 0.35, y: base..top, label: String::new() };
                match series.iter_mut().find(|(known, _)| *known == name) {
                    Some((_, blocks)) => blocks.push(block),
                    None => series.push((name, vec![block])),
                }
                base = top;
            }
        }
        let mut chart = Chart::new("Energy by level and tensor", "", &format!("energy ({unit})"));
        chart.categories = bars.iter().map(|(name, _)| name.to_string()).collect();
        for (name, blocks) in series {
            chart.add(name, Marks::Blocks(blocks));
        }
        chart.to_svg()
    }
}
