//! Figures that can be worked out on paper, and the direction in which each setting moves them.

use plansmith::estimate::{Breakdown, Estimate, Estimates};
use proptest::prelude::*;

use crate::common::seeded;

/// Llama 2 7B has this many parameters outside its norms.
const PARAMETERS: f64 = 6_738_149_376.0;

fn llama(cells: &[(&str, u32)]) -> Estimate {
    let shape = [("layers", 32), ("hidden", 4096), ("ffn", 11008), ("heads", 32), ("vocab", 32000)];
    let (names, values): (Vec<&str>, Vec<String>) =
        shape.iter().chain(cells).map(|&(name, value)| (name, value.to_string())).unzip();
    let csv = format!("gpu,{}\nA100,{}", names.join(","), values.join(","));
    Estimates::parse(&csv).unwrap().rows.remove(0)
}

fn part(breakdown: &Breakdown, name: &str) -> f64 {
    breakdown.iter().find(|&(part, _)| part == name).map_or(0.0, |(_, amount)| amount)
}

#[test]
fn each_zero_stage_splits_its_part_of_sixteen_bytes_a_parameter() {
    let expected = [[2.0, 2.0, 12.0], [2.0, 2.0, 1.5], [2.0, 0.25, 1.5], [0.25, 0.25, 1.5]];
    for (stage, bytes) in (0..).zip(expected) {
        let memory = llama(&[("dp", 8), ("zero_stage", stage)]).memory_breakdown_bytes;
        assert_eq!(
            ["weights", "gradients", "optimizer"].map(|name| part(&memory, name) / PARAMETERS),
            bytes
        );
    }
}

#[test]
fn the_cache_holds_keys_and_values_and_a_large_batch_goes_in_waves() {
    let serve = |batch, kv_heads| {
        llama(&[
            ("batch", batch),
            ("kv_heads", kv_heads),
            ("input_tokens", 1024),
            ("output_tokens", 1024),
        ])
    };
    for kv_heads in [32, 8] {
        let bytes = 4.0 * 2048.0 * 32.0 * 2.0 * f64::from(kv_heads) * 128.0 * 2.0;
        assert_eq!(part(&serve(4, kv_heads).memory_breakdown_bytes, "kv_cache"), bytes);
    }
    let (one_wave, many) = (serve(32, 32), serve(1024, 32));
    assert!(many.fits && many.time_s > 16.0 * one_wave.time_s);
    // Each decoded token reads every weight, at no more than the data sheet's 2,039 GB/s.
    assert!(serve(1, 32).time_s > 1024.0 * 2.0 * PARAMETERS / 2039e9);
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn training_obeys_its_hardware_and_its_trade_offs(
        [dp, tp, pp, micro_batch] in [0..6u32, 0..4u32, 0..4u32, 0..3u32].prop_map(|powers| powers.map(|power| 1 << power)),
        grad_accum in 1..64u32,
        seq_len in 128..8192u32,
        zero_stage in 0..4u32,
    ) {
        let run = |grad_accum, recomputes| llama(&[
            ("dp", dp), ("tp", tp), ("pp", pp), ("micro_batch", micro_batch), ("grad_accum", grad_accum),
            ("seq_len", seq_len), ("zero_stage", zero_stage), ("activation_checkpointing", recomputes),
        ]);
        let (plain, recomputing) = (run(grad_accum, 0), run(grad_accum, 1));
        let tokens = f64::from(dp * micro_batch * grad_accum) * f64::from(seq_len);
        prop_assert!(plain.time_s > 6.0 * PARAMETERS * tokens / (312e12 * f64::from(dp * tp * pp)));
        prop_assert!(recomputing.time_s >= plain.time_s);
        // In the deepest pipeline the fullest stage may have one layer, and then nothing to drop.
        prop_assert!(pp == 8 || recomputing.memory_bytes < plain.memory_bytes);
        prop_assert!(run(grad_accum + 1, 0).time_s > plain.time_s);
        prop_assert_eq!(plain.memory_breakdown_bytes.total(), plain.memory_bytes as f64);
        prop_assert_eq!(part(&plain.time_breakdown_s, "tensor_parallel") > 0.0, tp > 1);
    }
}
