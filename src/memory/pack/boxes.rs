//! Each item's enclosing rectangle, laid out for the skyline search.

use super::heuristics::Features;
use super::shapes::{Shapes, gcd, round_up, sections, totals};

#[derive(Clone, Copy)]
pub(super) struct Rectangle {
    pub lower: u32,
    pub upper: u32,
    /// Rounded up to the grain.
    pub size: i64,
}

impl Rectangle {
    pub fn span(self) -> std::ops::Range<usize> {
        self.lower as usize..self.upper as usize
    }
}

pub(super) struct BoundingBoxes {
    /// Sorted by start.
    pub rectangles: Vec<Rectangle>,
    /// The item of each rectangle.
    pub item: Vec<usize>,
    pub features: Vec<Features>,
    /// The first rectangle that starts in each section or later.
    pub first: Vec<usize>,
    /// Bytes in each section.
    pub load: Vec<i64>,
    /// Rectangles that cover both a section and the one before it.
    pub crossing: Vec<i32>,
    /// The rectangles with a fixed offset, and that offset.
    pub fixed: Vec<(usize, i64)>,
    /// What every offset is a multiple of.
    pub grain: i64,
    /// Whether every rectangle fits on any other as it is, so that two can trade places.
    pub regular: bool,
    pub peak: i64,
}

impl BoundingBoxes {
    /// Every item must have a piece.
    pub fn new(shapes: &Shapes) -> Self {
        let reach: Vec<_> = (0..shapes.items.len()).filter_map(|item| shapes.reach(item)).collect();
        let (ranges, count) = sections(reach.iter().cloned());
        let grain = shapes.items.iter().map(|item| item.alignment).fold(0, gcd).max(1);
        let mut item: Vec<usize> = (0..ranges.len()).collect();
        item.sort_by_key(|&item| (ranges[item].start, ranges[item].end, shapes.items[item].size));
        let rectangles: Vec<_> = (item.iter())
            .map(|&item| Rectangle {
                lower: ranges[item].start as u32,
                upper: ranges[item].end as u32,
                size: round_up(shapes.items[item].size, grain),
            })
            .collect();
        let load =
            totals(count, rectangles.iter().map(|rectangle| (rectangle.span(), rectangle.size)));
        let crossing =
            totals(count + 1, ranges.iter().map(|range| (range.start + 1..range.end, 1)));
        let peak = load.iter().copied().max().unwrap_or(0);
        let features = (item.iter().zip(highest_loads(&rectangles, &load)))
            .map(|(&item, load)| Features {
                log_duration: (reach[item].end.abs_diff(reach[item].start) as f32).ln(),
                log_size: (shapes.items[item].size as f32).ln(),
                pressure: load as f32 / peak as f32,
            })
            .collect();
        let unit = shapes.items.iter().map(|item| item.size).fold(0, gcd);
        Self {
            first: (0..=count)
                .map(|section| rectangles.partition_point(|r| r.span().start < section))
                .collect(),
            crossing: crossing.into_iter().map(|count| count as i32).collect(),
            fixed: (item.iter().enumerate())
                .filter_map(|(rectangle, &item)| Some((rectangle, shapes.items[item].fixed?)))
                .collect(),
            regular: shapes
                .items
                .iter()
                .all(|item| item.fixed.is_none() && unit % item.alignment == 0),
            rectangles,
            item,
            features,
            load,
            grain,
            peak,
        }
    }

    pub fn features_by_item(&self) -> Vec<Features> {
        let mut features = self.features.clone();
        for (&item, &of_rectangle) in self.item.iter().zip(&self.features) {
            features[item] = of_rectangle;
        }
        features
    }
}

/// The highest load under each rectangle, from a stack of the record loads to the right of its start.
fn highest_loads(rectangles: &[Rectangle], load: &[i64]) -> Vec<i64> {
    let mut highest = vec![0; rectangles.len()];
    let (mut records, mut next) = (Vec::<usize>::new(), load.len());
    for (index, rectangle) in rectangles.iter().enumerate().rev() {
        let span = rectangle.span();
        while next > span.start {
            next -= 1;
            while records.pop_if(|record| load[*record] <= load[next]).is_some() {}
            records.push(next);
        }
        highest[index] = load[records[records.partition_point(|&record| record >= span.end)]];
    }
    highest
}
