//! One component's attributes, as a storage level or the compute unit.

use super::attributes::{BLOCK, DEPTH, WIDTH, WORD_BITS};
use super::scope::{Attributes, Scope};
use super::tree::plain;
use crate::Result;
use crate::formats::quantity;
use crate::formats::yaml::Node;
use crate::mapping::spec::{Compute, Level};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Storage,
    Compute,
    Network,
    /// Something that only Accelergy knows.
    Other,
}

/// Timeloop tells a component's role from a word inside its class.
pub fn role(class: &str) -> Role {
    let class = plain(class);
    let mentions = |words: &[&str]| words.iter().any(|word| class.contains(word));
    if mentions(&["dram", "sram", "regfile", "smartbuffer", "storage"]) {
        Role::Storage
    } else if mentions(&["mac", "compute"]) {
        Role::Compute
    } else if mentions(&["xy_noc", "legacy", "reductiontree", "simplemulticast"]) {
        Role::Network
    } else {
        Role::Other
    }
}

/// The mesh that the attributes state, of `instances` instances unless they say otherwise.
pub fn mesh(node: &Node, attributes: &Attributes, instances: Option<u64>) -> Result<[u64; 2]> {
    let (x, y) = (attributes.get::<u64>(&["meshX"])?, attributes.get::<u64>(&["meshY"])?);
    let stated = x.unwrap_or(1).saturating_mul(y.unwrap_or(1));
    let instances = attributes.get(&["instances"])?.or(instances).unwrap_or(stated);
    let rest = instances / stated.max(1);
    let mesh = [x.unwrap_or(rest), y.unwrap_or(if x.is_some() { rest } else { 1 })];
    if mesh[0].checked_mul(mesh[1]) != Some(instances) {
        return Err(node.error(format!("meshX and meshY do not make the {instances} instances")));
    }
    Ok(mesh)
}

pub fn compute(name: &str, attributes: &Attributes, [mesh_x, mesh_y]: [u64; 2]) -> Result<Compute> {
    Ok(Compute {
        mesh_x,
        mesh_y,
        word_bits: attributes.get(&WORD_BITS)?.unwrap_or(16),
        stated_energy_pj: attributes.get(&["energy"])?,
        area_um2: attributes.get(&["area"])?.unwrap_or(0.0),
        other_area_um2: attributes.get(&["other_area"])?.unwrap_or(0.0),
        ..Compute::new(name)
    })
}

pub fn level(
    name: &str,
    class: &str,
    attributes: &Attributes,
    [mesh_x, mesh_y]: [u64; 2],
    scope: &Scope,
) -> Result<Level> {
    let text = |key: &str| attributes.node(&[key])?.map(Node::text).transpose();
    let half = attributes.get::<f64>(&["bandwidth"])?.map(|both| both / 2.0);
    let limit = |key: &str, otherwise: Option<f64>| {
        Ok::<_, crate::Error>(
            attributes.get(&[key])?.or(otherwise).filter(|limit| *limit != f64::INFINITY),
        )
    };
    let count = |keys: &[&str]| attributes.get::<u64>(keys).map(Option::unwrap_or_default);
    let is_set = |key: &str| attributes.get::<bool>(&[key]).map(Option::unwrap_or_default);
    if let Some(node) = attributes.node(&["tile_partition_supported"])?
        && is_set("tile_partition_supported")?
    {
        return Err(node.error("`tile_partition_supported` is not supported, as in Timeloop"));
    }
    let mut level = Level {
        mesh_x,
        mesh_y,
        word_bits: attributes.get(&WORD_BITS)?.unwrap_or(16),
        is_dram: plain(class).contains("dram")
            || text("technology")?.is_some_and(|kind| plain(kind) == "dram"),
        read_bandwidth: limit("read_bandwidth", half)?,
        write_bandwidth: limit("write_bandwidth", half)?,
        shared_bandwidth: limit("shared_bandwidth", None)?,
        multiple_buffering: attributes.get(&["multiple_buffering"])?.unwrap_or(1.0),
        min_utilization: attributes.get(&["min_utilization"])?.unwrap_or(0.0),
        stated_energy_pj: attributes.get(&["vector_access_energy"])?,
        address_energy_pj: attributes
            .get::<f64>(&["addr_gen_energy"])?
            .unwrap_or(0.0)
            .clamp(0.0, 1e100),
        network_latency: count(&["network_fill_latency"])? + count(&["network_drain_latency"])?,
        power_gated_at: text("power_gated_at")?.map(str::to_owned),
        metadata_width: count(&["metadata_storage_width", "metadata_width"])?,
        metadata_depth: count(&["metadata_storage_depth", "metadata_depth"])?,
        metadata_word_bits: count(&["metadata_datawidth", "metadata_word_bits"])?,
        compresses: is_set("compression_supported")?,
        decompresses: is_set("decompression_supported")?,
        reduces: attributes.get(&["reduction_supported"])?,
        allows_overbooking: is_set("allow_overbooking")?,
        ..Level::new(name)
    };
    read_geometry(attributes, &mut level)?;
    level.area_um2 =
        attributes.get::<f64>(&["cluster_area"])?.unwrap_or(0.0) / level.cluster_size.max(1) as f64;
    if let Some(scales) = attributes.node(&["per_dataspace_bandwidth_consumption_scale"])? {
        for (tensor, scale) in scales.entries()? {
            level.bandwidth_scales.insert(tensor.clone(), scope.read(scale, tensor, attributes)?);
        }
    }
    Ok(level)
}

/// A row is `block_size × word_bits × cluster_size` bits wide, and a level is `depth` blocks deep.
fn read_geometry(attributes: &Attributes, level: &mut Level) -> Result<()> {
    let (block, cluster) =
        (attributes.get::<u64>(&BLOCK)?, attributes.get::<u64>(&["cluster_size"])?);
    (level.block_size, level.cluster_size) = (block.unwrap_or(1), cluster.unwrap_or(1));
    if let (Some(width), Some(node)) = (attributes.get::<u64>(&WIDTH)?, attributes.node(&WIDTH)?) {
        // A width too small for a word of every instance in a cluster is that of one instance.
        let is_shared =
            block.is_some() || width >= level.word_bits.saturating_mul(level.cluster_size);
        let sharers = if is_shared { level.cluster_size } else { 1 };
        let stated = level.word_bits.saturating_mul(level.block_size).saturating_mul(sharers);
        let rest = width / stated.max(1);
        if rest * stated != width || (block.is_some() && cluster.is_some() && rest != 1) {
            return Err(node.error(format!(
                "{}: a width of {width} bits does not hold words of {} bits in blocks of {} and clusters of {}",
                level.name, level.word_bits, level.block_size, level.cluster_size
            )));
        }
        *(if block.is_some() { &mut level.cluster_size } else { &mut level.block_size }) *= rest;
    }
    let word_bits = level.word_bits.max(1);
    // Each may be a size in bytes instead, as `64KiB` is.
    let in_words = |keys: &[&str], words_in_a_unit: f64| {
        let Some(node) = attributes.node(keys)? else { return Ok(None) };
        if let Some(size) =
            attributes.get::<String>(keys)?.filter(|size| quantity::is_in_bytes(size))
        {
            return Ok(Some(
                node.locate(quantity::bytes::<u64>(&size))?.saturating_mul(8) / word_bits,
            ));
        }
        if keys != ["sizeKB"] {
            return Ok(attributes
                .get::<u64>(keys)?
                .map(|units| units.saturating_mul(words_in_a_unit as u64)));
        }
        let kib = attributes.get::<f64>(keys)?.filter(|kib| *kib >= 0.0);
        Ok::<_, crate::Error>(Some(
            (kib.ok_or_else(|| node.error("sizeKB must be 0 or more"))? * words_in_a_unit) as u64,
        ))
    };
    level.entries = in_words(&["entries"], 1.0)?
        .or(in_words(&DEPTH, level.block_size as f64)?)
        .or(in_words(&["sizeKB"], 8192.0 / word_bits as f64)?);
    Ok(())
}
