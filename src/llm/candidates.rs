//! The layouts that a search tries. They depend on neither the memory nor the time at hand.

use super::cost::Shard;
use super::model::Mixer;
use super::{ContextStyle, Hardware, Model, Parallelism, Recompute, Setup, SetupKeys};

const MAX_TENSOR: u32 = 8;
const MAX_SERVING_TENSOR: u32 = 32;
const MAX_PIPELINE: u32 = 32;
/// A deeper pipeline gains generation nothing.
const MAX_SERVING_PIPELINE: u32 = 8;
/// Context parallelism leaves each GPU at least this many tokens of the longest sequence.
const LEAST_CONTEXT_TOKENS: u32 = 2048;

fn powers_of_two(most: u32) -> impl Iterator<Item = u32> + Clone {
    (0..=most.max(1).ilog2()).map(|power| 1 << power)
}

/// `copies_keys` lets GPUs beyond the key heads hold copies of them, as serving engines do.
fn splits_heads(model: &Model, tp: u32, copies_keys: bool) -> bool {
    model.kinds.iter().all(|layer| match layer.mixer {
        Mixer::None => true,
        Mixer::Attention(it) => {
            it.heads.is_multiple_of(tp)
                && (it.kv_heads.is_multiple_of(tp)
                    || (copies_keys && tp.is_multiple_of(it.kv_heads)))
        }
        Mixer::Recurrent(it) => it.heads.is_multiple_of(tp) && it.groups.is_multiple_of(tp),
    })
}

/// Pairs of tp and pp on so many GPUs.
fn splits(
    model: &Model,
    hardware: &Hardware,
    gpus: u32,
    [widest, deepest]: [u32; 2],
    copies_keys: bool,
) -> Vec<(u32, u32)> {
    let (node, layers) = (hardware.gpus_per_node, model.depth());
    let is_aligned = |tp: u32| gpus <= node || node.is_multiple_of(tp) || tp.is_multiple_of(node);
    let is_round =
        |pp: u32| layers.is_multiple_of(pp) || [1, 3].contains(&(pp >> pp.trailing_zeros()));
    (1..=widest)
        .filter(|&tp| is_aligned(tp) && splits_heads(model, tp, copies_keys))
        .flat_map(|tp| (1..=deepest.min(layers)).map(move |pp| (tp, pp)))
        .filter(|&(tp, pp)| gpus.is_multiple_of(tp * pp) && is_round(pp))
        .collect()
}

/// 1, and each degree from tp up that divides both the experts and a stage's GPUs.
pub(crate) fn expert_degrees(model: &Model, tp: u32, stage: u32) -> impl Iterator<Item = u32> {
    let experts = model.experts();
    (1..=experts.min(stage)).filter(move |&ep| {
        ep == 1 || (experts.is_multiple_of(ep) && stage.is_multiple_of(ep) && ep.is_multiple_of(tp))
    })
}

/// The degrees with which a trainer can take so many GPUs, for sequences up to this long.
pub(crate) fn for_training(
    model: &Model,
    hardware: &Hardware,
    gpus: u32,
    longest: u32,
) -> Vec<Parallelism> {
    let widest = hardware.domain_gpus.min(MAX_TENSOR).max(hardware.gpus_per_node.min(16));
    let mut all = Vec::new();
    for (tp, pp) in splits(model, hardware, gpus, [widest, MAX_PIPELINE], false) {
        let replicas = gpus / (tp * pp);
        let contexts = powers_of_two(longest / LEAST_CONTEXT_TOKENS);
        for cp in contexts.filter(|&cp| replicas.is_multiple_of(cp)) {
            let with = |ep| Parallelism { dp: replicas / cp, tp, pp, cp, ep };
            all.extend(expert_degrees(model, tp, gpus / pp).map(with));
        }
    }
    all
}

/// The degrees with which a serving engine can take so many GPUs.
pub(crate) fn for_serving(model: &Model, hardware: &Hardware, gpus: u32) -> Vec<Parallelism> {
    let mut all = Vec::new();
    for (tp, pp) in splits(model, hardware, gpus, [MAX_SERVING_TENSOR, MAX_SERVING_PIPELINE], true)
    {
        let with = |ep| Parallelism { dp: gpus / (tp * pp), tp, pp, cp: 1, ep };
        // Within one replica, whole experts cost what sliced ones do.
        all.extend(expert_degrees(model, tp, gpus / pp).filter(|&ep| ep == 1 || ep > tp).map(with));
    }
    all
}

/// The choices for one set of degrees, less those that a user has fixed.
pub(crate) struct Choices<'a> {
    pub(crate) model: &'a Model,
    pub(crate) hardware: &'a Hardware,
    pub(crate) fixed: SetupKeys,
    pub(crate) mtp_depth: u32,
}

fn unless_fixed<T>(fixed: Option<T>, free: impl IntoIterator<Item = T>) -> Vec<T> {
    fixed.map_or_else(|| free.into_iter().collect(), |value| vec![value])
}

impl Choices<'_> {
    /// Each way to share out the layers and the state, at one of ZeRO's stages.
    pub(crate) fn layouts(&self, parallelism: Parallelism, zero_stage: u8) -> Vec<Setup> {
        let (fixed, layers) = (&self.fixed, self.model.depth());
        let plain = Setup { zero_stage, ..Setup::plain(parallelism, layers) };
        let balanced =
            plain.with_light_head(layers, Shard::head_in_layers(self.model, self.mtp_depth));
        let mut splits =
            unless_fixed(fixed.end_stage_layers, [plain, balanced].map(|it| it.end_stage_layers));
        splits.dedup();

        let (replicas, in_node) = (plain.shard_gpus, self.hardware.domain_gpus / parallelism.tp);
        let is_hybrid =
            zero_stage == 3 && (2..replicas).contains(&in_node) && replicas.is_multiple_of(in_node);
        let shards = unless_fixed(
            fixed.shard_gpus,
            [replicas].into_iter().chain(is_hybrid.then_some(in_node)),
        );

        let mut all = Vec::new();
        for end_stage_layers in splits {
            let split = Setup { end_stage_layers, ..plain };
            let most = if parallelism.pp > 1 { split.longest_stage(layers).min(8) } else { 1 };
            let divides = |pieces: &u32| split.longest_stage(layers).is_multiple_of(*pieces);
            for virtual_stages in unless_fixed(fixed.virtual_stages, (1..=most).filter(divides)) {
                all.extend(shards.iter().map(|&shard_gpus| Setup {
                    virtual_stages,
                    shard_gpus,
                    ..split
                }));
            }
        }
        all
    }

    /// Ulysses needs a head for each GPU; a ring always serves.
    pub(crate) fn cp_styles(&self, parallelism: Parallelism) -> Vec<ContextStyle> {
        let Parallelism { tp, cp, .. } = parallelism;
        let has_heads =
            cp > 1 && self.model.attentions().all(|it| it.heads.is_multiple_of(tp * cp));
        let free =
            [ContextStyle::Ring].into_iter().chain(has_heads.then_some(ContextStyle::Ulysses));
        unless_fixed(self.fixed.cp_style, free)
    }

    /// What trades a trainer's time for its memory, the fastest first.
    pub(crate) fn savings(&self) -> Vec<(Recompute, bool)> {
        use Recompute::{Full, Half, Selective};
        let recomputes =
            unless_fixed(self.fixed.recompute, [Recompute::None, Selective, Half, Full]);
        let on_cpu = unless_fixed(self.fixed.optimizer_on_cpu, [false, true]);
        on_cpu.iter().flat_map(|&cpu| recomputes.iter().map(move |&it| (it, cpu))).collect()
    }

    /// Ascending, for a replica that has so many sequences.
    pub(crate) fn micro_batches(&self, sequences: u32) -> Vec<u32> {
        unless_fixed(self.fixed.micro_batch, powers_of_two(sequences.min(32)))
    }
}
