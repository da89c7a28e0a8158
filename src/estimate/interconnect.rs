//! The `interconnect` column.

use crate::Result;
use crate::base::error::bail;
use crate::llm::Hardware;

const GB: f64 = 1e9;

/// Takes the links from a description such as `NVLink in a node; 1600 Gbps RoCE between nodes`.
/// A rate in Gbps is a whole node's, and one in GB/s is one GPU's.
pub(super) fn with_interconnect(mut hardware: Hardware, description: &str) -> Result<Hardware> {
    let lower = description.to_lowercase();
    for clause in lower.split([';', ',', '+']).filter(|clause| !clause.trim().is_empty()) {
        let has = |names: &[&str]| {
            clause.split(|c: char| !c.is_alphabetic()).any(|word| names.contains(&word))
        };
        let rate_in = |unit: &str| {
            let before = clause.split_once(unit)?.0.trim_end();
            let number = before.rsplit(|c: char| !c.is_ascii_digit() && c != '.').next()?;
            number.parse::<f64>().ok().filter(|rate| (1e-3..1e9).contains(rate))
        };
        let node_bits = rate_in("gbps")
            .or(rate_in("gbit"))
            .or(rate_in("gbe"))
            .or(rate_in("tbps").map(|rate| rate * 1e3));
        let per_gpu = node_bits
            .map(|bits| bits / 8.0 / f64::from(hardware.gpus_per_node))
            .or(rate_in("gb/s"));
        let stated = per_gpu.map(|rate| rate * GB);
        hardware.is_efa |= has(&["efa"]);
        let in_node = has(&["nvlink", "nvswitch", "pcie"]);
        if has(&[
            "infiniband",
            "ib",
            "roce",
            "efa",
            "ethernet",
            "gbe",
            "slingshot",
            "edr",
            "hdr",
            "ndr",
        ]) || (!in_node && stated.is_some())
        {
            let generations = [("edr", 12.5 * GB), ("hdr", 25.0 * GB), ("ndr", 50.0 * GB)];
            let named =
                generations.into_iter().find(|(name, _)| has(&[name])).map(|(_, rate)| rate);
            hardware.gpu.network_link = stated.or(named).unwrap_or(hardware.gpu.network_link);
        } else if in_node {
            hardware.gpu.node_link = stated.unwrap_or(if has(&["pcie"]) {
                hardware.gpu.host_link
            } else {
                hardware.gpu.node_link
            });
        } else {
            bail!(
                "{:?} names no known link; name NVLink, PCIe, InfiniBand, RoCE, EFA or Ethernet, or give a node's rate as in `1600 Gbps`",
                clause.trim()
            );
        }
    }
    Ok(hardware)
}
