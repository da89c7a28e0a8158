//! A plan as a chart: offset against time.

use std::collections::HashSet;
use std::ops::Range;

use super::plan::Plan;
use crate::formats::plot::{Block, Chart, Marks};

const COLOURS: usize = 6;

/// Bytes of a placement that are in use for a while.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Patch {
    pub placement: usize,
    pub time: Range<i64>,
    pub bytes: Range<i64>,
}

impl Plan {
    /// An SVG picture of offset against time. Several arenas are drawn one above the other.
    pub fn to_svg(&self) -> String {
        let room =
            |bytes: u64| bytes.max(self.capacity_bytes.unwrap_or(0).min(bytes.saturating_mul(2)));
        let mut bases = vec![0.0];
        for arena in &self.arenas {
            bases.push(bases[bases.len() - 1] + room(arena.bytes) as f64);
        }
        let power = (bases[self.arenas.len()].max(4.0) / 4.0).log(1024.0).min(4.0) as usize;
        let unit = 1024f64.powi(power as i32);

        let at_peak: HashSet<&String> = self.arenas.iter().flat_map(|arena| &arena.peak).collect();
        let mut colours: Vec<Vec<Block>> = (0..=COLOURS).map(|_| Vec::new()).collect();
        for Patch { placement: index, time, bytes } in &self.patches {
            let placement = &self.placements[*index];
            let height = |offset: i64| (bases[placement.arena.unwrap_or(0)] + offset as f64) / unit;
            let blamed = self.reason.is_some() && at_peak.contains(&placement.id);
            colours[if blamed { 0 } else { 1 + index % COLOURS }].push(Block {
                x: time.start as f64..time.end as f64,
                y: height(bytes.start)..height(bytes.end),
                label: placement.id.clone(),
            });
        }

        let title = format!("{} bytes, {}", self.arena_bytes, self.status);
        let y_label = format!("offset ({})", ["bytes", "KiB", "MiB", "GiB", "TiB"][power]);
        let mut chart = Chart::new(&title, "time", &y_label);
        for (colour, blocks) in colours.into_iter().enumerate() {
            chart.add(
                if colour == 0 && !blocks.is_empty() { "live at the peak" } else { "" },
                Marks::Blocks(blocks),
            );
        }
        let start = self.patches.iter().map(|patch| patch.time.start).min().unwrap_or(0) as f64;
        let end = self.patches.iter().map(|patch| patch.time.end).max().unwrap_or(1) as f64;
        for (arena, base) in self.arenas.iter().zip(bases) {
            let (name, bytes) =
                match self.capacity_bytes.filter(|&capacity| capacity <= room(arena.bytes)) {
                    Some(capacity) => ("capacity", capacity),
                    None => ("arena", arena.bytes),
                };
            let level = (base + bytes as f64) / unit;
            chart.add(
                format!("{} {name}", arena.device).trim(),
                Marks::Line(vec![(start, level), (end, level)]),
            );
        }
        chart.to_svg()
    }
}
