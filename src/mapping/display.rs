//! A mapping for people: its loop nest, and a chart of its energy.

use super::evaluation::{Cost, Invalid};
use super::loops::Axis;
use super::names::members;
use super::problem::Problem;
use super::row::Kind;
use crate::formats::plot::{Block, Chart, Marks, printable};

impl Problem {
    pub(super) fn loop_nest(&self, row: &[u32], outcome: &Result<Cost, Invalid>) -> String {
        let layout = self.layout();
        let lasts =
            if outcome.is_ok() { layout.lasts(row, &self.workload.sizes) } else { row.to_vec() };
        let mut lines = Vec::new();
        let mut depth = 1;
        for level in (0..layout.levels).rev() {
            let kept: Vec<String> = match outcome {
                Ok(cost) => cost.levels[level]
                    .tensors
                    .iter()
                    .map(|each| format!("{}:{}", each.name, each.tile))
                    .collect(),
                Err(_) => members(row[layout.keep(level)])
                    .map(|tensor| self.workload.tensors[tensor].name.clone())
                    .collect(),
            };
            lines.push(format!("{} [{}]", self.architecture.levels[level].name, kept.join(" ")));
            for kind in Kind::BOTH {
                for (position, dimension, factor) in layout.loops(row, level, kind).rev() {
                    let mut line = format!(
                        "{}for {} in 0..{factor}",
                        "  ".repeat(depth),
                        self.workload.dimensions[dimension]
                    );
                    line += match layout.axis(row, level, kind, position) {
                        Axis::Time => "",
                        Axis::X => " across X",
                        Axis::Y => " across Y",
                    };
                    let last = lasts[layout.factor(level, kind, dimension)];
                    lines.push(if u64::from(last) == factor {
                        line
                    } else {
                        format!("{line} ({last} in the last tile)")
                    });
                    depth += 1;
                }
            }
        }
        lines.push(format!("{}{}", "  ".repeat(depth), self.architecture.compute.name));
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}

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
            bars.push((&level.name, accesses.chain([("leakage", level.leakage_pj)]).collect()));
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
