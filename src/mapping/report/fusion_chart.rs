//! The chart of a cascade's result.

use serde::Deserialize;

use crate::Result;
use crate::formats::json;
use crate::formats::plot::{Block, Chart, Marks};
use crate::mapping::fusion::{Fused, FusedDesign, TrafficCurve};

/// The keys of a report that a chart shows.
#[derive(Deserialize)]
struct Shown {
    curve: Option<TrafficCurve>,
    designs: Vec<FusedDesign>,
    energy_pj: Option<f64>,
    unfused_energy_pj: Option<f64>,
}

impl Fused {
    /// An SVG chart: the curve if there is one, or else the designs of a sweep, or else the two energies.
    pub fn to_svg(&self) -> String {
        let Self { energy_pj, unfused_energy_pj, .. } = *self;
        Shown {
            curve: self.curve.clone(),
            designs: self.designs.clone(),
            energy_pj,
            unfused_energy_pj,
        }
        .chart()
        .to_svg()
    }

    /// The same from a report's JSON.
    pub(crate) fn chart_of(report: &str) -> Result<String> {
        Ok(json::parse::<Shown>(report)?.chart().to_svg())
    }
}

impl Shown {
    fn chart(&self) -> Chart {
        if let Some(curve) = &self.curve {
            return curve_chart(curve);
        }
        if !self.designs.is_empty() {
            let points = |edp: &dyn Fn(&FusedDesign) -> Option<f64>| {
                Marks::Points(
                    self.designs
                        .iter()
                        .filter_map(|it| Some((it.area_um2 / 1e6, edp(it)?)))
                        .collect(),
                )
            };
            let mut chart = Chart::new("Designs", "area (mm²)", "energy-delay product (pJ·cycles)");
            chart.add("fused", points(&|it| it.edp));
            chart.add(
                "unfused",
                points(&|it| Some(it.unfused_energy_pj? * it.unfused_cycles? as f64)),
            );
            return chart;
        }
        let mut chart = Chart::new("Energy", "", "energy (µJ)");
        chart.categories = vec!["fused".into(), "unfused".into()];
        for (x, energy) in [(0.0, self.energy_pj), (1.0, self.unfused_energy_pj)] {
            let bar = |energy: f64| Block {
                x: x - 0.3..x + 0.3,
                y: 0.0..energy / 1e6,
                label: String::new(),
            };
            chart.add("", Marks::Blocks(energy.map(bar).into_iter().collect()));
        }
        chart
    }
}

/// Both figures span many powers of ten, so both axes are logarithms.
fn curve_chart(curve: &TrafficCurve) -> Chart {
    let largest = curve.fused.iter().chain(&curve.unfused).map(|point| point.0).max().unwrap_or(1);
    let steps = |points: &[(u64, u64)]| {
        let end = points.last().map(|last| (largest.saturating_mul(2), last.1));
        let logarithm = |count: u64| (count.max(1) as f64).log10();
        Marks::Steps(
            points.iter().copied().chain(end).map(|(x, y)| (logarithm(x), logarithm(y))).collect(),
        )
    };
    let mut chart = Chart::new(
        "Off-chip traffic against buffer size",
        "log₁₀ of the buffer's words",
        "log₁₀ of the off-chip words",
    );
    chart.add("fused", steps(&curve.fused)).add("unfused", steps(&curve.unfused));
    chart
}
