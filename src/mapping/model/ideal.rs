//! The best that a layer could do on an architecture.

use super::Model;

/// Cycles and energy with every compute unit busy and each word crossing the outermost level once.
///
/// No mapping that keeps every tensor in the outermost level does better.
pub fn bound(model: &Model) -> (u64, f64) {
    let Some(outermost) = model.levels.last() else { return (0, 0.0) };
    let (mut reads, mut writes) = (0.0, 0.0);
    let mut energy = model.computes as f64 * model.compute_energy;
    let instances = outermost.mesh[0] * outermost.mesh[1];
    for (tensor, scale) in model.tensors.iter().zip(&outermost.bandwidth_scale) {
        let words = tensor.distinct_words(&model.sizes) as f64;
        let (demand, action) = if tensor.is_output { (&mut writes, 2) } else { (&mut reads, 0) };
        *demand += words * scale / instances as f64;
        energy += words / outermost.block_size as f64
            * outermost.access_energy[action]
            * outermost.clusters as f64
            / instances as f64;
    }
    let transfers = outermost
        .bandwidth
        .iter()
        .zip([reads, writes, reads + writes])
        .map(|(limit, words)| (words / limit) as u64);
    let cycles = transfers.fold(model.computes.div_ceil(model.compute_instances()), u64::max);
    energy += model.levels.iter().map(|level| level.leak_energy * cycles as f64).sum::<f64>();
    (cycles.saturating_add(model.network_latency), energy)
}
