//! The checkpoint module against its slow twins, the reference results and its command.

#[path = "../common/mod.rs"]
mod common;

mod budgets;
#[cfg(feature = "cli")]
mod command;
mod literal;
mod long;
mod refusals;
mod tables;

use plansmith::checkpoint::{Chain, StageOption};
use proptest::prelude::*;

/// Chains with sizes below a few times `size`; half have few distinct times, and so many ties.
fn chains(stages: std::ops::Range<usize>, size: u64) -> impl Strategy<Value = Chain> {
    let stage = (0..10_000u32, 0..10_000u32, [0..size, 0..3 * size, 0..size, 0..size, 0..2 * size]);
    let stages = prop::collection::vec(stage, stages.start + 1..stages.end + 1);
    (stages, any::<bool>()).prop_map(|(stages, ties)| {
        let time = |time: u32| f64::from(if ties { time % 3 * 100 } else { time }) / 1000.0;
        let sizes = |list: usize| stages.iter().map(|stage| stage.2[list]).collect::<Vec<_>>();
        let xbar = stages.iter().map(|stage| stage.2[0] + stage.2[1]).collect();
        let ftime = stages[1..].iter().map(|stage| time(stage.0)).collect();
        let btime = stages.iter().map(|stage| time(stage.1)).collect();
        let chain = Chain::new(ftime, btime, sizes(0), xbar, sizes(2)[1..].into(), sizes(3));
        chain.unwrap().with_ftmp_nograd(sizes(4)[1..].into()).unwrap()
    })
}

/// Gives each stage fewer than `count` further options, which mostly trade memory for time.
fn with_options(
    chains: impl Strategy<Value = Chain>,
    count: usize,
) -> impl Strategy<Value = Chain> {
    chains.prop_flat_map(move |chain| {
        let shares = prop::collection::vec([0..12u32, 0..12, 0..12, 0..12, 0..12], 0..count);
        prop::collection::vec(shares, chain.stages()).prop_map(move |stages| {
            let option = |stage: usize, [ftime, btime, xbar, ftmp, btmp]: [u32; 5]| {
                let (own, output) = (chain.options(stage)[0], chain.x()[stage + 1]);
                StageOption {
                    ftime: own.ftime * f64::from(30 + ftime) / 32.0,
                    btime: own.btime + own.ftime * f64::from(btime) / 12.0,
                    xbar: output + (own.xbar - output) * u64::from(xbar) / 10,
                    ftmp: own.ftmp * u64::from(ftmp) / 6,
                    btmp: own.btmp * u64::from(btmp) / 6,
                }
            };
            let further = stages.iter().enumerate().map(|(stage, shares)| {
                shares.iter().map(|&shares| option(stage, shares)).collect()
            });
            chain.clone().with_options(further.collect()).unwrap()
        })
    })
}

fn reference(name: &str) -> Option<serde_json::Value> {
    let path = common::shared(&format!("reference/rotor/{name}"))?;
    Some(serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap())
}
