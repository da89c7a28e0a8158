//! The inputs in `../shared/faults/llm`, each with its right answer.

use std::collections::HashMap;

use plansmith::Result;
use plansmith::job::{Answer, Job, Target};
use plansmith::placement::Options;

use crate::common::shared;
use crate::jobs::{call, quick};

/// `more` is added to the file.
fn place(name: &str, more: &str, target: Option<Target>) -> Option<Result<Answer>> {
    let text = std::fs::read_to_string(shared(&format!("faults/llm/{name}.yaml"))?).unwrap();
    Some(
        Job::parse(&format!("{text}\n{more}"))
            .and_then(|job| job.search(target, &Options::default(), &quick())),
    )
}

fn settings(answer: &Answer) -> HashMap<&str, &str> {
    let words = answer.settings.as_ref().unwrap().split(" \\\n");
    words.map(|word| word.trim_start_matches('+').split_once('=').unwrap()).collect()
}

fn is_near(value: f64, right: f64, share: f64) -> bool {
    (value / right - 1.0).abs() <= share
}

#[test]
fn a_model_in_place_is_read_whole_or_refused() {
    let Some(inline) = place("dsv3_inline", "", None) else { return };
    assert!(inline.unwrap_err().to_string().contains("qk_rope_head_dim"));
    let windowed = place("window", "", None).unwrap().unwrap();
    let sizes = &windowed.models[0].1;
    let token_bytes = 2 * 2 * 16 * 128;
    assert_eq!(sizes.cache_bytes, token_bytes * (10 * u64::from(sizes.tokens) + 52 * 1024));
}

#[test]
fn published_layouts_of_experts_fit() {
    let Some(answer) = place("moe_expert_layout", "", None) else { return };
    let current = answer.unwrap().current.unwrap();
    assert!(current.overflow.is_none() && is_near(current.step_time_s, 395.0, 0.2), "{current:?}");
    let tight = place("qwen235b_32_h20", "", None).unwrap().unwrap();
    assert!(call(&tight, "actor_train").optimizer_on_cpu);
}

#[test]
fn a_lag_hides_the_tail() {
    let Some(answer) = place("llama8b_sync", "", None) else { return };
    let answers = [answer, place("llama8b_sync", "lag: 1", None).unwrap()];
    let [waiting, lagging] = answers.map(|answer| answer.unwrap().allocations[0].step_time_s);
    assert!(is_near(waiting, 93.0, 0.2) && is_near(lagging, 65.0, 0.2), "{waiting} {lagging}");
}

#[test]
fn verl_is_told_the_whole_plan() {
    let verl = |name| place(name, "", Some(Target::Verl)).map(Result::unwrap);
    let Some(stock) = verl("stock_qwen3_8b") else { return };
    let written = settings(&stock);
    let number = |key: &str| written[key].parse::<u32>().unwrap();
    let longest = number("data.max_prompt_length") + number("data.max_response_length");
    let train = call(&stock, "actor_train");
    assert!(number("data.max_response_length") > 2 * 700);
    assert_eq!(
        number("actor_rollout_ref.actor.ppo_max_token_len_per_gpu"),
        (train.micro_batch * longest).div_ceil(train.placement.cp)
    );
    assert_eq!(written["actor_rollout_ref.actor.use_kl_loss"], "true");

    assert_eq!(
        settings(&verl("lag3").unwrap())["trainer.v1.separate_async.num_warmup_batches"],
        "3"
    );
    assert_eq!(
        settings(&verl("old_log_prob").unwrap())["actor_rollout_ref.actor.use_kl_loss"],
        "false"
    );
    let ppo = verl("verl_megatron").unwrap();
    let [actor, reference, critic] =
        ["actor_train", "ref_inf", "critic_train"].map(|name| &call(&ppo, name).placement);
    assert!(actor == reference && actor == critic);
}

#[test]
fn areals_replicas_divide_the_prompts() {
    let Some(answer) = place("areal_dp", "", Some(Target::Areal)) else { return };
    assert_eq!(32 % call(&answer.unwrap(), "actor_train").placement.dp, 0);
}
