//! A cost under the headings and labels of `timeloop-model.stats.txt`.

use std::fmt::Display;

use crate::mapping::model::{Cost, LevelCost, TensorCost};
use crate::mapping::spec::{Level, Problem};

fn heading(title: &str) -> String {
    format!("{title}\n{}\n", "-".repeat(title.len()))
}

fn line(depth: usize, label: &str, value: impl Display) -> String {
    format!("{}{label:<44} : {value}\n", "    ".repeat(depth))
}

fn pj(energy: f64) -> String {
    format!("{energy:.2} pJ")
}

const SPECS: &str = "\n    SPECS\n    -----\n";
const STATS: &str = "\n    STATS\n    -----\n";

impl Problem {
    pub(super) fn stats(&self, cost: &Cost) -> String {
        let is_sparse = !self.optimizations.is_empty();
        let mut text =
            heading("Buffer and Arithmetic Levels") + &self.compute_stats(cost, is_sparse);
        for (index, (hardware, level)) in
            self.architecture.levels.iter().zip(&cost.levels).enumerate()
        {
            text += &heading(&format!("Level {}", index + 1));
            text += &level_stats(hardware, level, cost, is_sparse);
        }
        text += &heading("Networks");
        for (index, (name, energy)) in self.network_energies(cost).enumerate() {
            text += &format!(
                "{}{name}\n{STATS}{}\n",
                heading(&format!("Network {index}")),
                line(2, "Energy (total)", pj(energy))
            );
        }
        text + "\n" + &self.summary_stats(cost, is_sparse)
    }

    fn network_energies<'a>(&'a self, cost: &'a Cost) -> impl Iterator<Item = (String, f64)> {
        let children = [&self.architecture.compute.name]
            .into_iter()
            .chain(cost.levels.iter().map(|level| &level.name));
        let all = cost.levels.iter().zip(children).filter(|(level, _)| level.network_pj > 0.0);
        all.map(|(level, child)| (format!("{} <==> {child}", level.name), level.network_pj))
    }

    fn compute_stats(&self, cost: &Cost, is_sparse: bool) -> String {
        let compute = &self.architecture.compute;
        let busy = (cost.computes + cost.gated_computes).div_ceil(cost.compute_cycles.max(1));
        let computes = match is_sparse {
            true => vec![
                ("Algorithmic Computes", cost.algorithmic_computes),
                ("Actual Computes", cost.computes),
                ("Gated Computes", cost.gated_computes),
                ("Skipped Computes", cost.skipped_computes),
            ],
            false => vec![("Computes", cost.computes)],
        };
        [
            format!("{}=== {} ===\n{SPECS}", heading("Level 0"), compute.name),
            line(1, "Word bits", compute.word_bits),
            line(
                1,
                "Instances",
                format!("{} ({}*{})", compute.instances(), compute.mesh_x, compute.mesh_y),
            ),
            line(1, "Compute energy", pj(compute.energy())),
            STATS.into(),
            line(1, "Utilized instances", busy),
            computes
                .iter()
                .map(|(label, count)| line(1, &format!("{label} (total)"), count))
                .collect(),
            line(1, "Cycles", cost.compute_cycles),
            line(1, "Energy (total)", pj(cost.compute_energy_pj)),
            line(
                1,
                "Area (total)",
                format!("{:.2} um^2\n", compute.area_um2 * compute.instances() as f64),
            ),
        ]
        .concat()
    }

    fn summary_stats(&self, cost: &Cost, is_sparse: bool) -> String {
        let mut parts = vec![(self.architecture.compute.name.clone(), cost.compute_energy_pj)];
        let levels = cost
            .levels
            .iter()
            .map(|level| (level.name.clone(), level.energy_pj - level.network_pj));
        parts.extend(
            levels.chain(self.network_energies(cost)).chain([("Total".into(), cost.energy_pj)]),
        );
        let shares = |count: &str, unit: &str, computes: u64| {
            let share = |(name, energy): &(String, f64)| {
                format!("    {name:<44} = {:.2}\n", 1e3 * energy / computes.max(1) as f64)
            };
            format!(
                "{count} = {computes}\nfJ/{unit}\n{}\n",
                parts.iter().map(share).collect::<String>()
            )
        };
        let lines = [
            format!(
                "GFLOPs (@1GHz): {:.2}",
                2.0 * cost.computes as f64 / cost.cycles.max(1) as f64
            ),
            format!("Utilization: {:.2}%", 100.0 * cost.utilization),
            format!("Cycles: {}", cost.cycles),
            format!("Energy: {:.2} uJ", cost.energy_pj / 1e6),
            format!("EDP(J*cycle): {:.2e}", cost.edp / 1e12),
            format!("Area: {:.2} mm^2\n", cost.area_um2 / 1e6),
            match is_sparse {
                true => {
                    shares("Algorithmic Computes", "Algorithmic-Compute", cost.algorithmic_computes)
                        + &shares("Actual Computes", "Compute", cost.computes)
                }
                false => shares("Computes", "Compute", cost.computes),
            },
        ];
        heading("Summary Stats") + &lines.join("\n")
    }
}

fn level_stats(hardware: &Level, level: &LevelCost, cost: &Cost, is_sparse: bool) -> String {
    let bound = |value: Option<String>| value.unwrap_or("-".into());
    let rate = |limit: Option<f64>| bound(limit.map(|limit| format!("{limit:.2}")));
    let tensor = |tensor| tensor_stats(tensor, level, is_sparse);
    [
        format!("=== {} ===\n{SPECS}", level.name),
        line(2, "Technology", if hardware.is_dram { "DRAM" } else { "SRAM" }),
        line(2, "Size", bound(hardware.entries.map(|words| words.to_string()))),
        line(2, "Word bits", hardware.word_bits),
        line(2, "Block size", hardware.block_size),
        line(2, "Cluster size", hardware.cluster_size),
        line(
            2,
            "Instances",
            format!("{} ({}*{})", hardware.instances(), hardware.mesh_x, hardware.mesh_y),
        ),
        line(2, "Shared bandwidth", rate(hardware.shared_bandwidth)),
        line(2, "Read bandwidth", rate(hardware.read_bandwidth)),
        line(2, "Write bandwidth", rate(hardware.write_bandwidth)),
        line(2, "Multiple buffering", format!("{:.2}", hardware.multiple_buffering)),
        line(
            2,
            "Vector access energy",
            pj(hardware.access_energies().into_iter().fold(0.0, f64::max)),
        ),
        line(2, "Leakage energy (total)", pj(level.leakage_pj)),
        line(2, "Area", format!("{:.2} um^2", hardware.area_um2)),
        STATS.into(),
        line(1, "Cycles", level.cycles),
        line(
            1,
            "Bandwidth throttling",
            format!("{:.2}", cost.compute_cycles as f64 / level.cycles.max(1) as f64),
        ),
        level.tensors.iter().map(tensor).collect(),
        "\n".into(),
    ]
    .concat()
}

fn tensor_stats(tensor: &TensorCost, level: &LevelCost, is_sparse: bool) -> String {
    let kinds = [
        (
            "reads",
            [tensor.algorithmic_reads, tensor.reads, tensor.gated_reads, tensor.skipped_reads],
        ),
        ("fills", [tensor.algorithmic_fills, tensor.fills, 0, 0]),
        (
            "updates",
            [
                tensor.algorithmic_updates,
                tensor.updates,
                tensor.gated_updates,
                tensor.skipped_updates,
            ],
        ),
    ];
    let capacity =
        if is_sparse { "Max utilized data storage capacity" } else { "Utilized capacity" };
    let mut text = format!("    {}:\n{}", tensor.name, line(2, capacity, tensor.capacity));
    text += &line(2, "Utilized instances (max)", level.instances);
    for (kind, counts) in kinds {
        let fates = ["Algorithmic scalar", "Actual scalar", "Gated scalar", "Skipped scalar"];
        let labelled = if is_sparse {
            fates.into_iter().zip(counts).collect()
        } else {
            vec![("Scalar", counts[1])]
        };
        text.extend(
            labelled
                .iter()
                .map(|(fate, count)| line(2, &format!("{fate} {kind} (per-instance)"), count)),
        );
    }
    let (instances, cycles) = (level.instances as f64, level.cycles.max(1) as f64);
    text += &line(2, "Energy (per-instance)", pj(tensor.energy_pj / instances));
    text += &line(2, "Energy (total)", pj(tensor.energy_pj));
    let (reads, writes) = (tensor.reads as f64, tensor.fills as f64 + tensor.updates as f64);
    for (kind, words) in [("Shared", reads + writes), ("Read", reads), ("Write", writes)] {
        for (whose, count) in [("per-instance", 1.0), ("total", instances)] {
            text += &line(
                2,
                &format!("{kind} Bandwidth ({whose})"),
                format!("{:.2} words/cycle", words * count / cycles),
            );
        }
    }
    text
}
