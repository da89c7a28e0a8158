//! The attributes that a component may have, and what becomes of any other.

use std::collections::BTreeSet;

use super::component::Role;
use super::scope::{Attributes, gather_names, letters};
use super::tree::plain;
use crate::Result;
use crate::formats::spelling::near_miss;
use crate::formats::yaml::Node;

pub const WORD_BITS: [&str; 3] = ["word_bits", "word_width", "datawidth"];
pub const WIDTH: [&str; 3] = ["width", "memory_width", "data_storage_width"];
pub const DEPTH: [&str; 3] = ["depth", "memory_depth", "data_storage_depth"];
pub const BLOCK: [&str; 2] = ["block_size", "n_words"];

const OF_ALL: &str =
    "name class instances meshX meshY word_bits word_width datawidth width technology
    type version enabled has_power_gating power_gated_at global_cycle_seconds cycle_seconds latency
    action_latency_cycles n_instances area_scale energy_scale area_share n_bits precision";
const OF_STORAGE: &str = "entries sizeKB depth memory_depth data_storage_depth memory_width
    data_storage_width block_size n_words cluster_size bandwidth read_bandwidth write_bandwidth
    shared_bandwidth per_dataspace_bandwidth_consumption_scale multiple_buffering min_utilization
    vector_access_energy addr_gen_energy cluster_area network_fill_latency network_drain_latency
    metadata_storage_width metadata_width metadata_storage_depth metadata_depth metadata_datawidth
    metadata_word_bits metadata_block_size compression_supported decompression_supported
    allow_overbooking tile_partition_supported concordant_compressed_tile_traversal
    reduction_supported n_banks num_banks n_ports num_ports n_rw_ports n_rdwr_ports n_rd_ports
    n_wr_ports network_type network_word_bits router_energy wire_energy energy_per_hop tile_width
    energy_per_ingress network_hops network_read network_fill network_update network_drain";
const OF_COMPUTE: &str =
    "energy area other_area multiplier_width adder_width exponent mantissa sign
    num_pipeline_stages network_operand network_result";

/// Parts of a key that say what it is about, and how that is written.
const TOPICS: [(&[&str], &str); 6] = [
    (
        &["bandwidth", "bw", "throughput"],
        "read_bandwidth, write_bandwidth or shared_bandwidth, in words a cycle",
    ),
    (
        &["energy", "pj", "leakage"],
        "an ERT, vector_access_energy for a level, or energy for the compute unit",
    ),
    (&["area"], "an ART, cluster_area for a level, or area for the compute unit"),
    (&["buffering", "buffered", "double"], "multiple_buffering"),
    (
        &["instances", "count", "mesh", "fanout", "replicas"],
        "instances, meshX and meshY, name[1..N] or `spatial`",
    ),
    (&["bits", "bitwidth", "dtype", "wordsize"], "word_bits"),
];
const OF_CAPACITY: [&str; 8] =
    ["size", "capacity", "words", "bytes", "kb", "kib", "depth", "entries"];

fn known(role: Role) -> impl Iterator<Item = &'static str> {
    let lists =
        [(true, OF_ALL), (role != Role::Compute, OF_STORAGE), (role != Role::Storage, OF_COMPUTE)];
    lists.into_iter().filter(|list| list.0).flat_map(|list| list.1.split_whitespace())
}

fn is_about(key: &str, words: &[&str]) -> bool {
    plain(key).split('_').any(|part| words.contains(&part)) || words.contains(&&*letters(key))
}

/// Whether any attribute looks like a capacity.
pub fn suggest_storage(attributes: &Attributes) -> bool {
    attributes.own().any(|(key, _)| is_about(key, &OF_CAPACITY) || letters(key) == "sizekb")
}

/// The names that the files' expressions and compound classes use.
pub struct Audit<'a> {
    used: BTreeSet<&'a str>,
}

impl<'a> Audit<'a> {
    pub fn new(root: &'a Node) -> Result<Self> {
        let mut used = BTreeSet::new();
        for (key, section) in root.entries()? {
            if plain(key).ends_with("components") {
                for class in section.list("classes").unwrap_or_default() {
                    let attributes = class.get("attributes")?.map_or(Ok(&[][..]), Node::entries)?;
                    used.extend(attributes.iter().map(|(key, _)| key.as_str()));
                }
            }
            if !["ert", "art", "problem"].contains(&&*plain(key)) {
                gather_names(section, |_| true, &mut used);
            }
        }
        Ok(Self { used })
    }

    /// Refuses each unknown attribute that might change the answer, and gives a warning that names
    /// the rest. The role of a container is `Other`.
    pub fn check(
        &self,
        name: &str,
        role: Role,
        attributes: &Attributes,
        is_unbounded: bool,
    ) -> Result<Option<String>> {
        let mut unread = Vec::new();
        for (key, node) in attributes.own() {
            let spelling = letters(key);
            if known(role).any(|known| letters(known) == spelling) {
                continue;
            }
            let is_used = self.used.contains(&*key.replace('-', "_"));
            let has_word_bits = attributes.node(&WORD_BITS)?.is_some();
            let topic = TOPICS.iter().find(|(words, how)| {
                is_about(key, words) && !(has_word_bits && *how == "word_bits")
            });
            let meant = match (near_miss(key, known(role)), topic) {
                (Some(meant), _) if !is_used && meant != "n_bits" => format!("write `{meant}`"),
                (_, Some((_, how))) if !is_used && role != Role::Other => format!("use {how}"),
                _ if is_unbounded && (!is_used || is_about(key, &OF_CAPACITY)) => {
                    "the level would have no bound; give its capacity as entries, depth or sizeKB"
                        .into()
                }
                _ => {
                    unread.extend((!is_used && role != Role::Other).then_some((key, node)));
                    continue;
                }
            };
            return Err(node.error(format!("{name} cannot have the attribute `{key}`; {meant}")));
        }
        let keys: Vec<_> = unread.iter().map(|(key, _)| format!("`{key}`")).collect();
        Ok(unread.first().map(|(_, node)| {
            format!("{}: nothing reads {name}'s {}", node.place(), keys.join(", "))
        }))
    }
}
