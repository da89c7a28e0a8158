//! The one way to draw: lines, points and rectangles on two axes, as SVG.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const WIDTH: u32 = 960;
const HEIGHT: u32 = 480;
const FONT: &str = "sans-serif";
const CHARACTER_WIDTH: i32 = 7;
const LINE_HEIGHT: i32 = 20;
/// Paul Tol's muted scheme, which colour-blind readers can tell apart.
const PALETTE: [u32; 9] =
    [0x332288, 0xcc6677, 0x117733, 0xddcc77, 0x88ccee, 0x882255, 0x44aa99, 0x999933, 0xaa4499];

type Drawn = Result<(), Box<dyn std::error::Error>>;

#[derive(Default)]
pub(crate) struct Chart {
    pub(crate) title: String,
    pub(crate) x_label: String,
    pub(crate) y_label: String,
    /// Names for x = 0, 1, 2, ..., in place of numbers: for bars, centre blocks on them.
    pub(crate) categories: Vec<String>,
    /// Coloured by position; those with a name enter the legend.
    pub(crate) series: Vec<Series>,
}

pub(crate) struct Series {
    pub(crate) name: String,
    pub(crate) marks: Marks,
}

pub(crate) enum Marks {
    Line(Vec<(f64, f64)>),
    /// Each value holds until the next point.
    Steps(Vec<(f64, f64)>),
    Points(Vec<(f64, f64)>),
    Blocks(Vec<Block>),
}

/// A filled rectangle, with its label inside where that fits.
pub(crate) struct Block {
    pub(crate) x: Range<f64>,
    pub(crate) y: Range<f64>,
    pub(crate) label: String,
}

impl Marks {
    /// Corners or vertices; those that are not finite are left out.
    fn points(&self) -> Vec<(f64, f64)> {
        let mut points = match self {
            Self::Line(points) | Self::Points(points) => points.clone(),
            Self::Steps(points) => {
                let risers = points.windows(2).flat_map(|pair| [(pair[1].0, pair[0].1), pair[1]]);
                points.first().copied().into_iter().chain(risers).collect()
            }
            Self::Blocks(blocks) => blocks.iter().flat_map(Block::corners).collect(),
        };
        points.retain(|(x, y)| x.is_finite() && y.is_finite());
        // The axes end here, so that their widths are finite too.
        for (x, y) in &mut points {
            (*x, *y) = (x.clamp(-1e300, 1e300), y.clamp(-1e300, 1e300));
        }
        points
    }
}

impl Block {
    fn corners(&self) -> [(f64, f64); 2] {
        [(self.x.start, self.y.end), (self.x.end, self.y.start)]
    }
}

impl Chart {
    pub(crate) fn new(title: &str, x_label: &str, y_label: &str) -> Self {
        Self {
            title: title.into(),
            x_label: x_label.into(),
            y_label: y_label.into(),
            ..Self::default()
        }
    }

    pub(crate) fn add(&mut self, name: &str, marks: Marks) -> &mut Self {
        self.series.push(Series { name: name.into(), marks });
        self
    }

    pub(crate) fn to_svg(&self) -> String {
        let legend = self.legend_places();
        let legend_height = legend.last().map_or(0, |&(_, (_, y))| y + LINE_HEIGHT) as u32;
        let mut svg = String::new();
        {
            let page = SVGBackend::with_string(&mut svg, (WIDTH, HEIGHT + legend_height));
            self.draw(&page.into_drawing_area(), &legend).expect("drawing to memory cannot fail");
        }
        svg
    }

    /// Each named series with its place under the axes.
    fn legend_places(&self) -> Vec<(usize, (i32, i32))> {
        let (mut x, mut y) = (80, 0);
        let named = self.series.iter().enumerate().filter(|(_, series)| !series.name.is_empty());
        let place = |(index, series): (usize, &Series)| {
            let width = 34 + CHARACTER_WIDTH * series.name.chars().take(200).count() as i32;
            if x > 80 && x + width > WIDTH as i32 {
                (x, y) = (80, y + LINE_HEIGHT);
            }
            x += width;
            (index, (x - width, y))
        };
        named.map(place).collect()
    }

    fn ranges(&self) -> (Range<f64>, Range<f64>) {
        let points: Vec<_> = self.series.iter().flat_map(|series| series.marks.points()).collect();
        let has_blocks = self.series.iter().any(|series| matches!(series.marks, Marks::Blocks(_)));
        let span = |of: fn(&(f64, f64)) -> f64| {
            let low = points.iter().map(of).reduce(f64::min).unwrap_or(0.0).max(-1e300);
            let high = points.iter().map(of).reduce(f64::max).unwrap_or(1.0).min(1e300);
            if high - low <= high.abs() * 1e-9 {
                let margin = if high == 0.0 { 1.0 } else { high.abs() * 0.1 };
                return low - margin..high + margin;
            }
            let margin = (high - low) * 0.03;
            if has_blocks { low..high + margin / 3.0 } else { low - margin..high + margin }
        };
        let x = match self.categories.len() {
            0 => span(|point| point.0),
            count => -0.6..count as f64 - 0.4,
        };
        (x, span(|point| point.1))
    }

    fn draw(&self, page: &DrawingArea<SVGBackend, Shift>, legend: &[(usize, (i32, i32))]) -> Drawn {
        page.fill(&WHITE)?;
        let (upper, lower) = page.split_vertically(HEIGHT);
        let (x_range, y_range) = self.ranges();
        let mut axes = ChartBuilder::on(&upper)
            .caption(printable(&self.title), (FONT, 20))
            .margin(14)
            .x_label_area_size(44)
            .y_label_area_size(72)
            .build_cartesian_2d(x_range, y_range)?;
        let x_tick = |x: &f64| match self.categories.get(x.round() as usize) {
            Some(name) if (x - x.round()).abs() < 1e-6 && *x > -0.5 => printable(name),
            _ if self.categories.is_empty() => tick(x),
            _ => String::new(),
        };
        axes.configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .label_style((FONT, 15))
            .x_labels(10.max(2 * self.categories.len()))
            .x_desc(printable(&self.x_label))
            .y_desc(printable(&self.y_label))
            .x_label_formatter(&x_tick)
            .y_label_formatter(&tick)
            .draw()?;

        for (index, series) in self.series.iter().enumerate() {
            let ink = colour(index);
            match &series.marks {
                Marks::Line(_) | Marks::Steps(_) => {
                    axes.draw_series(LineSeries::new(series.marks.points(), ink.stroke_width(2)))?;
                }
                Marks::Points(_) => {
                    let points = series.marks.points().into_iter();
                    axes.draw_series(points.map(|at| Circle::new(at, 4, ink.filled())))?;
                }
                Marks::Blocks(blocks) => {
                    for block in blocks {
                        let corners = block.corners().map(|corner| axes.backend_coord(&corner));
                        draw_block(page, corners, &block.label, ink)?;
                    }
                }
            }
        }
        for &(index, (x, y)) in legend {
            lower.draw(&Rectangle::new([(x, y), (x + 12, y + 12)], colour(index).filled()))?;
            lower.draw(&Text::new(printable(&self.series[index].name), (x + 17, y), (FONT, 15)))?;
        }
        Ok(page.present()?)
    }
}

fn draw_block(
    page: &DrawingArea<SVGBackend, Shift>,
    [(left, top), (right, bottom)]: [(i32, i32); 2],
    label: &str,
    ink: RGBColor,
) -> Drawn {
    // Neighbours stay apart by a pixel, and the thinnest block still shows.
    let far = ((right - 1).max(left + 1), (bottom - 1).max(top + 1));
    page.draw(&Rectangle::new([(left, top), far], ink.filled()))?;
    let room = (right - left) / CHARACTER_WIDTH;
    if !label.is_empty() && bottom - top >= 14 && label.chars().count() < room.max(0) as usize {
        let is_light = u32::from(ink.0) + 2 * u32::from(ink.1) > 480;
        let style = (FONT, 14).into_font().color(if is_light { &BLACK } else { &WHITE });
        let style = style.pos(Pos::new(HPos::Center, VPos::Center));
        page.draw(&Text::new(printable(label), ((left + right) / 2, (top + bottom) / 2), style))?;
    }
    Ok(())
}

fn colour(index: usize) -> RGBColor {
    let [_, red, green, blue] = PALETTE[index % PALETTE.len()].to_be_bytes();
    RGBColor(red, green, blue)
}

fn tick(value: &f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(*value);
    if rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs()) {
        (rounded + 0.0).to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// A user's text without the control characters that XML forbids and terminals obey.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text() {
        let block = Block { x: 0.0..1.0, y: 0.0..1.0, label: "<script>\u{1}".into() };
        let svg = Chart::new("a & b", "x", "y").add("</svg>", Marks::Blocks(vec![block])).to_svg();
        assert!(svg.contains("&lt;script&gt;") && svg.contains("a &amp; b"));
        assert_eq!(svg.matches("</svg>").count(), 1);
    }

    #[test]
    fn empty_and_flat_data_still_draw() {
        for points in [vec![], vec![(1.0, 0.0)], vec![(1.0, f64::NAN), (2.0, 5.0), (3.0, 5.0)]] {
            assert!(Chart::default().add("", Marks::Steps(points)).to_svg().contains("</svg>"));
        }
    }
}
