//! ReaLHF's settings for a manual allocation, as a job. The defaults are those of its quickstart.

use super::RunReader;
use crate::base::error::ensure;
use crate::{Error, Result};

const CALLS: [(&str, &str); 6] = [
    ("actor_gen", "actor"),
    ("rew_inf", "rew"),
    ("ref_inf", "ref"),
    ("critic_inf", "critic"),
    ("actor_train", "actor"),
    ("critic_train", "critic"),
];

pub(super) fn read(r: &mut RunReader) -> Result<()> {
    let s = r.settings;
    ensure!(
        s.is("allocation_mode", "manual")?,
        "allocation_mode: only a manual allocation can be read"
    );
    let node = s.count("n_gpus_per_node", 8)?;
    r.cluster(s.count("n_nodes", 1)?, node);
    let prompts = s.count("dataset.train_bs_n_seqs", 256)?;
    if s.has_under("actor_gen.") {
        let has_critic = s.has_under("critic_train.");
        r.job["algorithm"] = if has_critic { "ppo" } else { "grpo" }.into();
        let caps =
            [s.count("dataset.max_prompt_len", 256)?, s.count("ppo.gen.max_new_tokens", 256)?];
        let samples = if has_critic { 1 } else { s.count("group_size", 4)? };
        r.batch(prompts, samples, s.count("ppo.ppo_n_minibatches", 4)?, caps);
    } else {
        r.job["algorithm"] = "dpo".into();
        let longest = s.count("dataset.max_seqlen", 1024)?;
        let prompt = r.means[0].unwrap_or(longest / 4).max(1);
        let samples = s.count("dataset.max_pairs_per_prompt", 2)?.saturating_mul(2);
        r.batch(prompts, samples, 1, [prompt, longest.saturating_sub(prompt)]);
    }

    let first_node = s
        .text("nodelist")?
        .map_or(Ok(1), |nodes| Ok::<_, Error>(first_of(&nodes, "nodelist")?.0))?;
    for (call, role) in CALLS.into_iter().filter(|(call, _)| s.has_under(&format!("{call}."))) {
        let degree = |name: &str| s.count(&format!("{call}.parallel.{name}_parallel_size"), 1);
        let [dp, tp, pp] = [degree("data")?, degree("model")?, degree("pipeline")?];
        let key = format!("{call}.device_mesh");
        let (at_node, at_gpu) =
            s.text(&key)?.map_or(Ok((first_node, 0)), |mesh| first_of(&mesh, &key))?;
        let first_gpu =
            at_node.saturating_sub(first_node).saturating_mul(node).saturating_add(at_gpu);
        r.model(&role.replace("rew", "reward"), &[&format!("{role}.path")]);
        let gpus = dp.saturating_mul(tp).saturating_mul(pp);
        let entry = r.place(&call.replace("rew", "reward"), first_gpu, gpus, [tp, pp, 1, 1]);
        if call.ends_with("train") {
            entry["recompute"] = s.switch(&format!("{role}.gradient_checkpointing"), true)?.into();
            entry["optimizer_on_cpu"] = false.into();
        }
    }
    Ok(())
}

/// The first node's number and the first GPU in a mesh such as `NODE[03-04]` or `NODE01:4,5`.
fn first_of(mesh: &str, key: &str) -> Result<(u32, u32)> {
    let (nodes, gpus) = mesh.split_once(':').unwrap_or((mesh, "0"));
    let first = |list: &str| list.split([',', '-']).next()?.trim_end_matches(']').parse().ok();
    let numbers = nodes
        .split_once('[')
        .map_or(&nodes[nodes.trim_end_matches(|it: char| it.is_ascii_digit()).len()..], |it| it.1);
    first(numbers)
        .zip(first(gpus))
        .ok_or_else(|| Error::invalid(format!("{key}: {mesh:?} names no numbered node")))
}
