//! GPUs, the links between them, and the `cluster` of a job's file.

use serde::Deserialize;
use serde_json::Value;

use super::constants::Kernels;
use super::{Constants, Precision, fitted};
use crate::Result;
use crate::base::error::{bail, check_count, ensure};
use crate::formats::{json, quantity};

pub(crate) const GIB: f64 = (1u64 << 30) as f64;
const GB: f64 = 1e9;
/// What the driver's context and the communication library take from every GPU.
const RUNTIME_BYTES: f64 = 2.0 * GIB;
const MAX_GPUS_PER_NODE: u32 = 128;

/// Rates are in FLOP/s and bytes/s; those of links are for one GPU and one direction.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Gpu {
    pub(crate) name: &'static str,
    /// The data sheet's dense 16-bit rate.
    pub(crate) peak_flops: f64,
    pub(crate) memory_bytes: f64,
    pub(crate) memory_rate: f64,
    pub(crate) node_link: f64,
    /// Its usual share of the network between nodes.
    pub(crate) network_link: f64,
    pub(crate) host_link: f64,
    pub(crate) kernels: &'static Kernels,
    /// The speed of FlashAttention-2 beside the best kernel, from the papers on its successors.
    pub(crate) flash2_speed: f64,
    narrowest: Precision,
}

/// Name; TFLOP/s; the MiB that the driver reports; then in GB/s: memory, within a node, between
/// nodes, to the host; and the GPU whose measured kernels stand for its own.
#[rustfmt::skip]
const PRESETS: [(&str, [f64; 6], &Kernels); 29] = [
    ("A100",           [ 312.0,  81920.0, 2039.0, 300.0,  25.0,  25.0], &fitted::A100),
    ("A100-40GB",      [ 312.0,  40960.0, 1555.0, 300.0,  25.0,  25.0], &fitted::A100),
    ("A100-PCIe",      [ 312.0,  81920.0, 1935.0,  25.0,  12.5,  25.0], &fitted::A100),
    ("A100-PCIe-40GB", [ 312.0,  40960.0, 1555.0,  25.0,  12.5,  25.0], &fitted::A100),
    ("A800",           [ 312.0,  81920.0, 2039.0, 200.0,  25.0,  25.0], &fitted::A100),
    ("A40",            [ 150.0,  46068.0,  696.0,  25.0,  12.5,  25.0], &fitted::A100),
    ("A6000",          [ 155.0,  49140.0,  768.0,  25.0,  12.5,  25.0], &fitted::A100),
    ("H100",           [ 989.0,  81559.0, 3350.0, 450.0,  50.0,  50.0], &fitted::H100),
    ("H100-96GB",      [ 989.0,  97871.0, 2400.0, 450.0,  50.0,  50.0], &fitted::H100),
    ("H100-PCIe",      [ 756.0,  81559.0, 2000.0,  50.0,  12.5,  50.0], &fitted::H100),
    ("H100-NVL",       [ 835.0,  95830.0, 3900.0,  50.0,  25.0,  50.0], &fitted::H100),
    ("H800",           [ 989.0,  81559.0, 3350.0, 200.0,  50.0,  50.0], &fitted::H100),
    ("H200",           [ 989.0, 143771.0, 4800.0, 450.0,  50.0,  50.0], &fitted::H200),
    ("H200-NVL",       [ 835.0, 143771.0, 4800.0,  50.0,  25.0,  50.0], &fitted::H200),
    ("H20",            [ 148.0,  97871.0, 4000.0, 450.0,  25.0,  50.0], &fitted::H200),
    ("H20-141GB",      [ 148.0, 143771.0, 4800.0, 450.0,  25.0,  50.0], &fitted::H200),
    ("GH200",          [ 989.0,  97871.0, 4000.0, 450.0,  25.0, 450.0], &fitted::H200),
    ("GH200-144GB",    [ 989.0, 146831.0, 4900.0, 450.0,  25.0, 450.0], &fitted::H200),
    ("B200",           [2250.0, 183359.0, 7700.0, 900.0,  50.0,  50.0], &fitted::B200),
    ("B300",           [2250.0, 275040.0, 7750.0, 900.0, 100.0,  50.0], &fitted::B300),
    ("GB200",          [2500.0, 189471.0, 8000.0, 900.0,  50.0, 225.0], &fitted::GB200),
    ("GB300",          [2500.0, 284208.0, 8000.0, 900.0, 100.0, 225.0], &fitted::GB300),
    ("L40S",           [ 362.0,  46068.0,  864.0,  25.0,  12.5,  25.0], &fitted::L40S),
    ("L4",             [ 121.0,  23034.0,  300.0,  25.0,   3.0,  25.0], &fitted::L40S),
    ("RTX4090",        [ 165.0,  24564.0, 1008.0,  12.0,   3.0,  25.0], &fitted::H100),
    ("RTX5090",        [ 210.0,  32607.0, 1792.0,  25.0,   3.0,  50.0], &fitted::B300),
    ("MI300X",         [1307.0, 196592.0, 5300.0, 448.0,  50.0,  50.0], &fitted::L40S),
    ("MI325X",         [1307.0, 262128.0, 6000.0, 448.0,  50.0,  50.0], &fitted::L40S),
    ("MI355X",         [2517.0, 294896.0, 8000.0, 538.0,  50.0,  50.0], &fitted::GB200),
];

impl Gpu {
    /// A preset, in any letter case and with or without the maker, the socket and the memory, as in
    /// `NVIDIA A100-SXM4-40GB`. For an unknown one, `remedy` says which figures to give.
    pub(crate) fn preset(name: &str, remedy: &str) -> Result<Self> {
        let lower = name.to_lowercase().replace("3e", " 141gb").replace("hbm 141gb", "");
        let words = lower.split(|c: char| !c.is_alphanumeric());
        let is_noise = |word: &&str| {
            ["nvidia", "geforce", "amd", "instinct", "rtx", "oam", "nvl72", "ac"].contains(word)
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
        let Some(size) = sizes.first().and_then(|size| gigabytes(size)).map(f64::from) else {
            return Ok(gpu);
        };
        // A name's size is in round figures, and a GH200's counts the memory of its CPU.
        let is_nominal = (0.95..1.12).contains(&(size * GIB / gpu.memory_bytes)) || size >= 480.0;
        Ok(gpu.sibling(size).unwrap_or(if is_nominal { gpu } else { gpu.with_memory(size) }))
    }

    fn named(plain: &str) -> Option<Self> {
        let bare = |name: &str| name.to_lowercase().replace('-', "").replace("rtx", "");
        let &(name, [tflops, mebibytes, memory_rate, node, network, host], kernels) =
            PRESETS.iter().find(|(name, ..)| bare(name) == bare(plain))?;
        Some(Self {
            name,
            node_link: node * GB,
            network_link: network * GB,
            host_link: host * GB,
            ..Self::new(tflops, mebibytes / 1024.0, memory_rate, kernels)
        })
    }

    /// The part of this name that is sold with so many GB, and other memory.
    fn sibling(self, gigabytes: f64) -> Option<Self> {
        Self::named(&format!("{}{gigabytes}gb", self.name))
    }

    /// Links are as on a machine with PCIe alone.
    fn new(tflops: f64, gibibytes: f64, memory_rate: f64, kernels: &'static Kernels) -> Self {
        let (narrowest, flash2_speed) = match kernels {
            Kernels { fp4_products: 0.1.., .. } => (Precision::Nvfp4, 0.3),
            Kernels { fp8_products: 0.1.., .. } => (Precision::Fp8, 0.6),
            _ => (Precision::Bf16, 1.0),
        };
        Self {
            name: "",
            peak_flops: tflops * 1e12,
            memory_bytes: gibibytes * GIB,
            memory_rate: memory_rate * GB,
            node_link: 25.0 * GB,
            network_link: 12.5 * GB,
            host_link: 25.0 * GB,
            kernels,
            flash2_speed: if tflops < 500.0 { 1.0 } else { flash2_speed },
            narrowest,
        }
    }

    pub(crate) fn with_memory(self, gibibytes: f64) -> Self {
        Self { memory_bytes: gibibytes * GIB, ..self }
    }

    /// The part that a table of runs means by this GPU with so much memory.
    pub(crate) fn sold_with(self, gibibytes: f64) -> Self {
        let is_own = (self.memory_bytes / GIB).round() == gibibytes;
        self.sibling(gibibytes).unwrap_or(if is_own { self } else { self.with_memory(gibibytes) })
    }

    pub(crate) fn has(&self, precision: Precision) -> bool {
        precision <= self.narrowest
    }

    pub(crate) fn require(&self, precision: Precision) -> Result<()> {
        ensure!(self.has(precision), "dtype is {}, which this GPU does not have", precision.name());
        Ok(())
    }

    fn is_grace(&self) -> bool {
        self.name.starts_with('G')
    }

    fn is_in_rack(&self) -> bool {
        self.name.starts_with("GB")
    }

    pub(crate) fn usual_node(&self) -> u32 {
        if self.is_grace() { 4 } else { 8 }
    }

    pub(crate) fn host_slowdown(&self, constants: &Constants) -> f64 {
        if self.is_grace() { constants.rl.grace_slowdown } else { 1.0 }
    }

    /// The share of a benchmark's speed that its limit on power leaves to a long run.
    pub(crate) fn sustained(&self, constants: &Constants, precision: Precision) -> f64 {
        match self.name {
            "H100-96GB" => constants.hopper_speed * constants.low_power_speed,
            "B200" if precision == Precision::Bf16 => constants.b200_speed,
            _ if self.narrowest == Precision::Fp8 && self.peak_flops > 500e12 => {
                constants.hopper_speed
            }
            _ => 1.0,
        }
    }
}

/// Nodes of equal GPUs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Hardware {
    pub(crate) gpu: Gpu,
    pub(crate) gpus_per_node: u32,
    /// The GPUs that the link within a node joins: on a GB200, those of a rack.
    pub(crate) domain_gpus: u32,
    pub(crate) is_efa: bool,
    /// The share of each GPU's memory that is left free.
    pub(crate) headroom: f64,
}

impl Hardware {
    pub(crate) fn new(gpu: Gpu, gpus_per_node: u32, constants: &Constants) -> Self {
        // Of a rack's 72 GPUs, jobs take 64 so that their groups divide evenly.
        let domain_gpus = if gpu.is_in_rack() { gpus_per_node.max(64) } else { gpus_per_node };
        Self { gpu, gpus_per_node, domain_gpus, is_efa: false, headroom: constants.headroom }
    }

    /// What a run's tensors may take of each GPU: the one rule for what fits.
    pub(crate) fn usable_bytes(&self) -> f64 {
        (self.gpu.memory_bytes * (1.0 - self.headroom) - RUNTIME_BYTES).floor().max(0.0)
    }
}

/// The `cluster` of a job's file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClusterKeys {
    gpu: Value,
    #[serde(alias = "nnodes", alias = "num_nodes")]
    nodes: u32,
    #[serde(alias = "n_gpus_per_node")]
    gpus_per_node: Option<u32>,
    nvlink_gpus: Option<u32>,
    gpu_memory_gb: Option<Value>,
    host_memory_gb: Option<Value>,
    headroom: Option<f64>,
    node_link_gb_per_s: Option<f64>,
    host_link_gb_per_s: Option<f64>,
    network_gbps: Option<f64>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a GPU's name, or its tflops, memory_gb and memory_gb_per_s"
)]
struct GpuKeys {
    tflops: f64,
    memory_gb: Value,
    memory_gb_per_s: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Cluster {
    pub(crate) hardware: Hardware,
    pub(crate) nodes: u32,
    /// The memory of one node's host.
    pub(crate) host_bytes: f64,
}

fn figure(key: &str, value: f64) -> Result<f64> {
    ensure!(
        (1e-3..=1e6).contains(&value),
        "{key} is {value}; it must lie between 0.001 and 1,000,000"
    );
    Ok(value)
}

impl Gpu {
    /// A memory in GiB. Makers write GB for those too, so `80`, `80GB` and `80GiB` are one size.
    pub(crate) fn gibibytes(text: &str) -> Result<f64> {
        let lower = text.trim().to_lowercase();
        let bare = ["gib", "gb", "g"].iter().find_map(|unit| lower.strip_suffix(unit));
        let in_other_unit = |_| Ok(quantity::bytes::<u64>(text)? as f64 / GIB);
        let size: Result<f64> = quantity::number(bare.unwrap_or(&lower)).or_else(in_other_unit);
        figure("the memory in GiB", size?)
    }
}

fn gibibytes(key: &str, value: &Value) -> Result<f64> {
    let text = json::as_typed(value);
    Gpu::gibibytes(&text).map_err(|error| error.at(key))
}

impl Cluster {
    pub(crate) const MAX_NODES: u32 = 4096;

    /// `assumed` gets what stood in for absent keys.
    pub(crate) fn read(
        keys: &ClusterKeys,
        constants: &Constants,
        assumed: &mut Vec<String>,
    ) -> Result<Self> {
        let count =
            |key: &str, value, limit| check_count(format_args!("cluster.{key}"), value, limit);
        let nodes = count("nodes", keys.nodes, Self::MAX_NODES)?;
        let gpu = Self::gpu(keys).map_err(|error| error.at("cluster"))?;
        let gpus_per_node = keys.gpus_per_node.unwrap_or_else(|| {
            assumed.push(format!("cluster.gpus_per_node is {}", gpu.usual_node()));
            gpu.usual_node()
        });
        let gpus_per_node = count("gpus_per_node", gpus_per_node, MAX_GPUS_PER_NODE)?;
        let mut hardware = Hardware::new(gpu, gpus_per_node, constants);
        if let Some(gpus) = keys.nvlink_gpus {
            hardware.domain_gpus = count("nvlink_gpus", gpus, 1 << 20)?;
        }
        hardware.headroom = keys.headroom.unwrap_or(hardware.headroom);
        ensure!(
            (0.0..=0.9).contains(&hardware.headroom),
            "cluster.headroom is {}; it is a share from 0 to 0.9",
            hardware.headroom
        );

        let gpu = &mut hardware.gpu;
        let links = [
            ("node_link_gb_per_s", keys.node_link_gb_per_s, &mut gpu.node_link, GB),
            (
                "network_gbps",
                keys.network_gbps,
                &mut gpu.network_link,
                GB / 8.0 / f64::from(gpus_per_node),
            ),
            ("host_link_gb_per_s", keys.host_link_gb_per_s, &mut gpu.host_link, GB),
        ];
        for (key, given, rate, unit) in links {
            match given {
                Some(given) => *rate = figure(&format!("cluster.{key}"), given)? * unit,
                None => assumed.push(format!("cluster.{key} is {}", (*rate / unit).round())),
            }
        }
        let host =
            keys.host_memory_gb.as_ref().map(|size| gibibytes("cluster.host_memory_gb", size));
        let host = host.transpose()?.unwrap_or_else(|| {
            let usual = 256 * gpus_per_node;
            assumed.push(format!("cluster.host_memory_gb is {usual}"));
            usual.into()
        });
        Ok(Self { hardware, nodes, host_bytes: host * GIB })
    }

    fn gpu(keys: &ClusterKeys) -> Result<Gpu> {
        let gpu = match &keys.gpu {
            Value::String(name) => Gpu::preset(
                name,
                "in its place give {tflops, memory_gb, memory_gb_per_s}: the dense 16-bit rate, the memory and its bandwidth",
            )?,
            figures => {
                let GpuKeys { tflops, memory_gb, memory_gb_per_s } =
                    json::from_value(figures).map_err(|error| error.at("gpu"))?;
                Gpu::new(
                    figure("tflops", tflops)?,
                    gibibytes("memory_gb", &memory_gb)?,
                    figure("memory_gb_per_s", memory_gb_per_s)?,
                    if tflops < 1500.0 { &fitted::H100 } else { &fitted::B200 },
                )
            }
        };
        let memory = keys.gpu_memory_gb.as_ref().map(|size| gibibytes("gpu_memory_gb", size));
        Ok(memory.transpose()?.map_or(gpu, |gibibytes| gpu.with_memory(gibibytes)))
    }

    /// Whether a sweep tries so many nodes: up to 8, a power of two, or three times one.
    pub(crate) fn is_round(nodes: u32) -> bool {
        nodes <= 8 || [1, 3].contains(&(nodes >> nodes.trailing_zeros()))
    }

    pub(crate) fn gpus(&self) -> u32 {
        self.nodes * self.hardware.gpus_per_node
    }

    /// What each GPU may put in its host's memory.
    pub(crate) fn host_bytes_per_gpu(&self) -> f64 {
        self.host_bytes / f64::from(self.hardware.gpus_per_node)
    }
}
