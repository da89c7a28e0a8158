//! A DeepSpeed config with autotuning enabled, as the experiments that its `Autotuner` would run.
//! `tests/torch/test_tuning_deepspeed.py` holds the two equal.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::parameters::Parameters;
use super::{Presets, product};
use crate::Result;
use crate::base::error::{bail, check_limit, ensure};
use crate::formats::json;
use crate::tuning::Goal;

const MICRO_BATCH: &str = "train_micro_batch_size_per_gpu";
const ACCUMULATION: &str = "gradient_accumulation_steps";
const BATCH: &str = "train_batch_size";
const ZERO: &str = "zero_optimization";
const MAX_EXPERIMENTS: usize = 100_000;

/// The rest of the section steers DeepSpeed's own search, or is read by its engine.
#[derive(Deserialize)]
struct Section {
    fast: Option<bool>,
    metric: Option<String>,
    tuner_num_trials: Option<usize>,
    max_train_batch_size: Option<u64>,
    min_train_micro_batch_size_per_gpu: Option<u64>,
    max_train_micro_batch_size_per_gpu: Option<u64>,
    arg_mappings: Option<Map<String, Value>>,
}

pub(super) fn is_one(document: &Value) -> bool {
    document["autotuning"]["enabled"] == true
}

/// What DeepSpeed tries for a stage of ZeRO, and what it sets beside that.
fn zero_space(stage: u64, is_fast: bool) -> Value {
    let (sizes, both) = (json!([5e7, 5e8, 1e9]), json!([false, true]));
    let mut zero = json!({"stage": stage});
    if stage >= 1 && !is_fast {
        (zero["reduce_bucket_size"], zero["allgather_bucket_size"]) = (sizes.clone(), sizes);
    }
    if stage >= 2 && !is_fast {
        for key in ["overlap_comm", "reduce_scatter", "contiguous_gradients"] {
            zero[key] = both.clone();
        }
        zero["allgather_partitions"] = if stage == 3 { both } else { true.into() };
    }
    if stage == 3 && !is_fast {
        zero["stage3_max_live_parameters"] = 1e9.into();
        zero["stage3_max_reuse_distance"] = 1e9.into();
        zero["stage3_prefetch_bucket_size"] = 5e8.into();
        zero["stage3_param_persistence_threshold"] = 1e6.into();
        zero["stage3_gather_16bit_weights_on_model_save"] = false.into();
        zero["sub_group_size"] = 1e12.into();
    }
    zero
}

pub(super) fn read(document: &Value) -> Result<(Vec<Value>, Presets)> {
    let section: Section =
        json::from_value(&document["autotuning"]).map_err(|e| e.at("autotuning"))?;
    let is_fast = section.fast.unwrap_or(true);
    let mut presets = presets(&section, document)?;
    let batches = batches(document, &section, &mut presets.assumed)?;
    let mut configs = Vec::new();
    for stage in stages(&document[ZERO]["stage"])? {
        let mut space = document.as_object().cloned().unwrap_or_default();
        space.retain(|key, value| {
            !value.is_null() && ![MICRO_BATCH, ACCUMULATION, BATCH].contains(&&**key)
        });
        for (key, value) in &mut space {
            if ["optimizer", "autotuning"].contains(&&**key) {
                *value = json!([value]);
            }
        }
        space.insert(ZERO.into(), zero_space(stage, is_fast));
        let parameters = Parameters::new(product::parameters(space.into())?, &[])?;
        // Its fast mode, and stage 0, try only micro-batches, with the first choice of every list.
        let count = if is_fast || stage == 0 { Some(1) } else { parameters.combinations() };
        let count = count.unwrap_or(usize::MAX);
        let total = count.saturating_mul(batches.len()).saturating_add(configs.len());
        check_limit("experiments", total, MAX_EXPERIMENTS)?;
        if count == 1 && parameters.combinations() != Some(1) {
            let line =
                "as in DeepSpeed, stage 0 and \"fast\" mode take the first choice of each list";
            presets.assumed.push(line.into());
        }
        for index in 0..count {
            let config = parameters.config(&parameters.combination(index));
            configs.extend(batches.iter().map(|batch| {
                let mut config = config.clone();
                batch.iter().for_each(|(key, value)| config[key] = value.clone());
                config
            }));
        }
    }
    presets.assumed.dedup();
    Ok((configs, presets))
}

fn presets(section: &Section, document: &Value) -> Result<Presets> {
    let (metric, goal) = match section.metric.as_deref().unwrap_or("throughput") {
        "throughput" => ("throughput", Goal::Max),
        "latency" => ("latency", Goal::Min),
        "flops" | "FLOPS" | "FLOPS_per_gpu" => ("FLOPS_per_gpu", Goal::Max),
        other => {
            bail!("autotuning.metric: {other:?} is none of throughput, latency, FLOPS_per_gpu")
        }
    };
    let flag = |(key, flag): (&String, &Value)| match flag.as_str() {
        Some(flag) => Ok((flag.to_owned(), key.clone())),
        None => bail!("autotuning.arg_mappings.{key}: it must be the name of a flag"),
    };
    let zero = document[ZERO].as_object().into_iter().flat_map(Map::keys);
    let dropped: Vec<&str> = zero.map(String::as_str).filter(|&key| key != "stage").collect();
    let dropped = (!dropped.is_empty()).then(|| {
        format!(
            "as in DeepSpeed, {ZERO} gives only the stage, and not {}; to keep or tune those, set \
             autotuning.enabled to false",
            dropped.join(", ")
        )
    });
    Ok(Presets {
        goal: Some(goal),
        metric: Some(metric.into()),
        trials: section.tuner_num_trials.filter(|&trials| trials > 0),
        flags: section.arg_mappings.iter().flatten().map(flag).collect::<Result<_>>()?,
        is_deepspeed: true,
        assumed: dropped.into_iter().collect(),
        ..Presets::default()
    })
}

fn stages(given: &Value) -> Result<Vec<u64>> {
    let listed = match given {
        Value::Null => &[json!(0)][..],
        Value::Array(stages) => stages,
        stage => std::slice::from_ref(stage),
    };
    let is_known = |stage: &Value| stage == "all" || stage.as_u64().is_some_and(|it| it <= 3);
    ensure!(
        !listed.is_empty() && listed.iter().all(is_known),
        "{ZERO}.stage: it is {given}; give 0 to 3, a list of those, or \"all\""
    );
    Ok((0..=3).filter(|&stage| listed.iter().any(|it| it == "all" || *it == stage)).collect())
}

/// The batch's keys for each micro-batch. DeepSpeed's engine works out the one that is left out,
/// which depends on the number of GPUs.
fn batches(
    document: &Value,
    section: &Section,
    assumed: &mut Vec<String>,
) -> Result<Vec<Map<String, Value>>> {
    let accumulation = document[ACCUMULATION].as_u64().unwrap_or(1);
    ensure!(accumulation > 0, "{ACCUMULATION}: it must be 1 or more");
    if document[ACCUMULATION].is_string() || document[ACCUMULATION].is_array() {
        assumed.push(format!("{ACCUMULATION} is taken to be 1, as it is not a number"));
    }
    let batch = |size: u64, key: &str, value: u64| {
        Map::from_iter([(MICRO_BATCH.into(), size.into()), (key.into(), value.into())])
    };
    if let Value::Array(listed) = &document[MICRO_BATCH] {
        let mut sizes: Vec<u64> = listed.iter().filter_map(Value::as_u64).collect();
        sizes.sort_unstable();
        sizes.dedup();
        ensure!(sizes.first() > Some(&0), "{MICRO_BATCH}: the list needs whole numbers from 1");
        let samples = sizes[sizes.len() - 1].saturating_mul(accumulation);
        return Ok(sizes.iter().map(|&size| batch(size, ACCUMULATION, samples / size)).collect());
    }
    let total = section.max_train_batch_size.filter(|&total| total > 0);
    let least = section.min_train_micro_batch_size_per_gpu.unwrap_or(1).max(1);
    let most =
        section.max_train_micro_batch_size_per_gpu.unwrap_or(1024).min(total.unwrap_or(u64::MAX));
    ensure!(least <= most, "autotuning: the least micro-batch, {least}, is above the most, {most}");
    assumed.push(format!(
        "micro-batches double from {least} up to {most}, where DeepSpeed would probe the GPU's \
         memory; list {MICRO_BATCH} to choose them"
    ));
    let sizes = std::iter::successors(Some(least), |size| size.checked_mul(2));
    let sized = |size| match total {
        Some(total) => batch(size, BATCH, total),
        None => batch(size, ACCUMULATION, accumulation),
    };
    Ok(sizes.take_while(|&size| size <= most).map(sized).collect())
}
