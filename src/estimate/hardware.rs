//! GPUs and the links between them.

use super::constants::MATMUL_SHARES;
use crate::Result;
use crate::base::error::bail;

pub(crate) const GIB: f64 = (1u64 << 30) as f64;
const GB: f64 = 1e9;
/// What the driver's context and the communication library take from every GPU.
pub(super) const RUNTIME_BYTES: f64 = 2.5 * GIB;
/// The share of the peak that FlashAttention-2's paper reports, on an A100 and on an H100.
const ATTENTION_SHARES: [f64; 2] = [0.6, 0.33];

/// Rates are in FLOP/s and bytes/s; those of links are for one GPU and one direction.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Gpu {
    /// The data sheet's dense 16-bit rate.
    pub(crate) peak_flops: f64,
    pub(crate) memory_bytes: f64,
    pub(crate) memory_rate: f64,
    pub(crate) node_link: f64,
    /// Its usual share of the network between nodes.
    pub(crate) network_link: f64,
    pub(crate) host_link: f64,
    /// The share of the peak that large matrix products sustain.
    pub(super) matmul_share: f64,
    /// The share that FlashAttention-2 sustains.
    pub(super) attention_share: f64,
    pub(super) has_fp8: bool,
}

/// Name; TFLOP/s; GiB; then in GB/s: memory, within a node, between nodes, to the host; and whether
/// it has FP8. The first of a family is what its bare name means.
const PRESETS: [(&str, [f64; 6], bool); 13] = [
    ("A100", [312.0, 80.0, 2039.0, 300.0, 25.0, 25.0], false),
    ("A100-40GB", [312.0, 40.0, 1555.0, 300.0, 25.0, 25.0], false),
    ("A100-PCIe", [312.0, 80.0, 1935.0, 25.0, 12.5, 25.0], false),
    ("A800", [312.0, 80.0, 2039.0, 200.0, 25.0, 25.0], false),
    ("H100", [989.0, 80.0, 3350.0, 450.0, 50.0, 50.0], true),
    ("H100-PCIe", [756.0, 80.0, 2000.0, 50.0, 12.5, 50.0], true),
    ("H800", [989.0, 80.0, 3350.0, 200.0, 50.0, 50.0], true),
    ("H200", [989.0, 140.0, 4800.0, 450.0, 50.0, 50.0], true),
    ("H20", [148.0, 95.0, 4000.0, 450.0, 25.0, 50.0], true),
    ("B200", [2250.0, 179.0, 7700.0, 900.0, 50.0, 50.0], true),
    ("L40S", [362.0, 45.0, 864.0, 25.0, 12.5, 25.0], true),
    ("RTX4090", [165.0, 24.0, 1008.0, 12.0, 3.0, 25.0], true),
    ("MI300X", [1307.0, 192.0, 5300.0, 448.0, 50.0, 50.0], true),
];

impl Gpu {
    /// A preset, in any letter case and with or without the maker, the socket and the memory, as in
    /// `NVIDIA A100-SXM4-40GB`. For an unknown one, `remedy` says which figures to give.
    pub(crate) fn preset(name: &str, remedy: &str) -> Result<Self> {
        let lower = name.to_lowercase();
        let words = lower.split(|c: char| !c.is_alphanumeric());
        let is_noise = |word: &&str| {
            ["nvidia", "geforce", "amd", "instinct"].contains(word)
                || word.starts_with("sxm")
                || word.starts_with("hbm")
        };
        let gigabytes =
            |word: &str| word.strip_suffix("gb").or(word.strip_suffix('g'))?.parse::<u16>().ok();
        let (sizes, rest): (Vec<&str>, Vec<&str>) =
            words.filter(|word| !is_noise(word)).partition(|word| gigabytes(word).is_some());
        let Some(gpu) = Self::named(&rest.concat()) else {
            let known = PRESETS.map(|(name, ..)| name).join(", ");
            bail!("the GPU {name:?} is none of {known}; {remedy}");
        };
        Ok(match sizes.first().and_then(|size| gigabytes(size)) {
            Some(size) => gpu.with_memory(size.into()),
            None => gpu,
        })
    }

    fn named(plain: &str) -> Option<Self> {
        let preset =
            PRESETS.iter().find(|(name, ..)| name.replace('-', "").eq_ignore_ascii_case(plain))?;
        let &(_, [tflops, memory, memory_rate, node, network, host], has_fp8) = preset;
        let gpu = Self::from_figures(tflops, memory, memory_rate, node, network);
        Some(Self { host_link: host * GB, has_fp8, ..gpu })
    }

    /// The rates are in TFLOP/s and GB/s, and the memory in GiB.
    pub(crate) fn from_figures(
        tflops: f64,
        memory: f64,
        memory_rate: f64,
        node: f64,
        network: f64,
    ) -> Self {
        // Faster chips keep less of their peak, as power and memory hold them back. The shares are
        // known for the A100 and the H100, and others lie between.
        let towards_h100 = ((tflops - 312.0) / (989.0 - 312.0)).clamp(0.0, 1.0);
        let between = |[a100, h100]: [f64; 2]| a100 + (h100 - a100) * towards_h100;
        Self {
            peak_flops: tflops * 1e12,
            memory_bytes: memory * GIB,
            memory_rate: memory_rate * GB,
            node_link: node * GB,
            network_link: network * GB,
            host_link: 25.0 * GB,
            matmul_share: between(MATMUL_SHARES),
            attention_share: between(ATTENTION_SHARES),
            has_fp8: true,
        }
    }

    /// The same chip with this many GiB. The smaller A100 has slower memory too.
    pub(crate) fn with_memory(self, gibibytes: f64) -> Self {
        let resized = Self { memory_bytes: gibibytes * GIB, ..self };
        let sibling = Self::named("a10040gb")
            .filter(|small| resized == Self { memory_rate: resized.memory_rate, ..*small });
        sibling.unwrap_or(resized)
    }
}

/// Nodes of equal GPUs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Hardware {
    pub(crate) gpu: Gpu,
    pub(crate) gpus_per_node: u32,
}

impl Hardware {
    /// Takes the links from a description such as `NVLink in a node; 1600 Gbps RoCE between nodes`.
    /// A rate in Gbps is a whole node's, and one in GB/s is one GPU's.
    pub(super) fn with_interconnect(mut self, description: &str) -> Result<Self> {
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
                .map(|bits| bits / 8.0 / f64::from(self.gpus_per_node))
                .or(rate_in("gb/s"));
            let stated = per_gpu.map(|rate| rate * GB);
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
                self.gpu.network_link = stated.or(named).unwrap_or(self.gpu.network_link);
            } else if in_node {
                self.gpu.node_link = stated.unwrap_or(if has(&["pcie"]) {
                    self.gpu.host_link
                } else {
                    self.gpu.node_link
                });
            } else {
                bail!(
                    "{:?} names no known link; name NVLink, PCIe, InfiniBand, RoCE, EFA or Ethernet, or give a node's rate as in `1600 Gbps`",
                    clause.trim()
                );
            }
        }
        Ok(self)
    }
}
