//! The picture of a survey.

use crate::formats::plot::{Chart, Marks};
use crate::mapping::study::{DesignResult, Survey, Totals};

const EDP: &str = "energy-delay product (pJ·cycles)";

type Line = Vec<(f64, Totals)>;

impl Survey {
    /// An SVG chart: cost against density if one is swept, or else area against energy-delay
    /// product; without sweeps, each layer's energy.
    pub fn to_svg(&self) -> String {
        let chart = match (&self.designs[..], &self.sweeps[..], self.densities.last()) {
            ([design], [], _) => layer_chart(design),
            (_, _, Some(&column)) => self.density_chart(column),
            _ => self.front_chart(),
        };
        chart.to_svg()
    }

    fn front_chart(&self) -> Chart {
        let points = |on_front: bool| {
            let chosen = self.designs.iter().filter(|design| design.on_front == on_front);
            let mut points: Vec<_> = chosen
                .filter_map(|design| Some((design.area_um2 / 1e6, design.totals?.edp)))
                .collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            points
        };
        let mut chart = Chart::new("Designs", "area (mm²)", EDP);
        chart
            .add("on the Pareto front", Marks::Points(points(true)))
            .add("beaten", Marks::Points(points(false)))
            .add("", Marks::Steps(points(true)));
        chart
    }

    /// The totals against one sweep's density, under each combination of the other sweeps' values.
    fn lines(&self, column: usize) -> Vec<(String, Line)> {
        let mut lines = Vec::<(String, Line)>::new();
        let mut places = std::collections::HashMap::new();
        for design in &self.designs {
            let others = self.sweeps.iter().zip(&design.settings).enumerate();
            let others = others.filter(|(at, _)| *at != column);
            let name: Vec<_> = others.map(|(_, (name, value))| format!("{name} {value}")).collect();
            let place = *places.entry(name.clone()).or_insert(lines.len());
            lines.extend((place == lines.len()).then(|| (name.join(", "), Line::new())));
            lines[place].1.extend(design.settings[column].parse().ok().zip(design.totals));
        }
        lines.iter_mut().for_each(|(_, line)| line.sort_by(|a, b| a.0.total_cmp(&b.0)));
        lines
    }

    fn density_chart(&self, column: usize) -> Chart {
        let mut chart = Chart::new("Cost against density", &self.sweeps[column], EDP);
        let lines = self.lines(column);
        let marks = |line: &Line, figure: &dyn Fn(&Totals) -> f64| {
            Marks::Line(line.iter().map(|(density, all)| (*density, figure(all))).collect())
        };
        if let [(_, line)] = &lines[..]
            && let Some((_, densest)) = line.last()
        {
            chart.y_label = "share of the figure at the highest density".into();
            chart
                .add("cycles", marks(line, &|all| all.cycles as f64 / densest.cycles as f64))
                .add("energy", marks(line, &|all| all.energy_pj / densest.energy_pj))
                .add("energy-delay product", marks(line, &|all| all.edp / densest.edp));
        } else {
            for (name, line) in &lines {
                chart.add(name, marks(line, &|all| all.edp));
            }
        }
        chart
    }
}

fn layer_chart(design: &DesignResult) -> Chart {
    let layers = design.layers.iter().enumerate();
    let points = layers.filter_map(|(at, layer)| Some((at as f64, layer.energy_pj? / 1e6)));
    let mut chart = Chart::new("Energy by layer", "layer", "energy (µJ)");
    chart.add("", Marks::Points(points.collect()));
    chart
}
