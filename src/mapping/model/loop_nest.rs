//! A mapping's loop nest, laid out for people.

use super::evaluation::{Cost, Invalid};
use crate::formats::plot::printable;
use crate::mapping::spec::names::members;
use crate::mapping::spec::row::Kind;
use crate::mapping::spec::{Axis, Problem};

impl Problem {
    pub(crate) fn loop_nest(&self, row: &[u32], outcome: &Result<Cost, Invalid>) -> String {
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
