//! Random densities, formats, gating and skipping for a random design.

use rand::prelude::*;
use serde_json::{Value, json};

use crate::random::{Design, Generator, NAMES, Options, TENSORS};

fn density(random: &mut Generator) -> Value {
    let share: f64 = *[0.03, 0.1, 0.25, 0.3, 0.5, 0.625, 0.9, 1.0].choose(random).unwrap();
    match random.random_range(0..3) {
        0 => json!({"distribution": "hypergeometric", "density": share.min(0.7)}),
        _ => json!({"distribution": "fixed-structured", "density": share}),
    }
}

/// One tensor's format at each level, innermost first. Outer levels extend the ranks of inner ones.
fn formats(random: &mut Generator, design: &Design, tensor: usize) -> Vec<Option<Value>> {
    let depth = design.levels.len();
    let (compressed, lowest) = match random.random_range(0..10) {
        0..3 => (0, depth),
        3 => (0, random.random_range(0..depth)),
        4..6 => (random.random_range(1..4), random.random_range(0..depth)),
        _ => (random.random_range(1..4), 0),
    };
    let order = *["inner-to-outer", "inner-to-outer", "outer-to-inner"].choose(random).unwrap();
    let mut ranks = Vec::new();
    let mut at_level = |level: usize| {
        for _ in 0..random.random_range(2..8) {
            let names = match ranks.len() < compressed {
                true => &["CP", "B", "RLE"][..],
                false => &["UOP", "UOP", "UOP", "UB"],
            };
            let mut rank = json!({"format": names.choose(random)});
            if random.random_bool(0.2) {
                let mut flattened = NAMES[..design.sizes.len()].to_vec();
                flattened.retain(|&name| name == "M" || random.random_bool(0.7));
                rank["flattened-rankIDs"] = json!([flattened]);
            }
            if random.random_bool(0.1) {
                rank["metadata-word-bits"] = json!(random.random_range(1..9));
            }
            ranks.insert(0, rank);
        }
        (level >= lowest).then(
            || json!({"name": TENSORS[tensor], "rank-application-order": order, "ranks": ranks}),
        )
    };
    (0..depth).map(&mut at_level).collect()
}

fn action(random: &mut Generator) -> Value {
    let kind = *["gating", "skipping"].choose(random).unwrap();
    let choices =
        [("A", &["B"][..]), ("B", &["A"]), ("Z", &["A"]), ("Z", &["B"]), ("Z", &["A", "B"])];
    let options: Vec<_> = (0..*[1, 1, 2].choose(random).unwrap())
        .map(|_| *choices.choose(random).unwrap())
        .map(|(target, conditions)| json!({"target": target, "condition-on": conditions}))
        .collect();
    json!({"type": kind, "options": options})
}

/// A whole sparse design as one file.
pub fn design(seed: u64, options: Options) -> Value {
    let design = Design::random(seed, options);
    with_sparsity(design.to_json(), &design, seed)
}

/// A dense design's file, with densities and sparse optimizations added.
pub fn with_sparsity(mut document: Value, design: &Design, seed: u64) -> Value {
    let random = &mut Generator::seed_from_u64(!seed);
    for tensor in TENSORS {
        document["problem"]["instance"]["densities"][tensor] = density(random);
    }
    let formats = [0, 1, 2].map(|tensor| formats(random, design, tensor));
    let mut targets = Vec::new();
    for level in 0..design.levels.len() {
        let hardware = json!({
            "metadata_storage_width": 16,
            "metadata_storage_depth": if random.random_bool(0.05) { 20 } else { 1 << 22 },
            "metadata_datawidth": 4 << random.random_range(0..3),
            "decompression_supported": random.random_bool(0.95),
            "compression_supported": random.random_bool(0.95),
        });
        for (key, value) in hardware.as_object().unwrap() {
            document["arch"]["storage"][level][key] = value.clone();
        }
        let stored: Vec<_> = formats.iter().filter_map(|each| each[level].as_ref()).collect();
        let actions: Vec<_> = (0..random.random_range(0..3)).map(|_| action(random)).collect();
        targets.push(json!({
            "name": format!("L{level}"),
            "representation-format": {"data-spaces": stored},
            "action-optimization": actions,
        }));
    }
    let kinds = [&["gating"][..], &["skipping"], &["gating", "skipping"], &[]];
    let kinds: Vec<_> =
        kinds.choose(random).unwrap().iter().map(|kind| json!({"type": kind})).collect();
    targets.push(json!({"name": "MAC", "compute-optimization": kinds}));
    document["sparse_optimizations"] = json!({"targets": targets});

    let actions = [
        "gated_read",
        "gated_write",
        "skipped_read",
        "metadata_read",
        "metadata_write",
        "metadata_update",
        "gated_metadata_read",
        "compression_count",
        "decompression_count",
        "mac_gated",
        "mac_skipped",
    ];
    for table in document["ERT"]["tables"].as_array_mut().unwrap() {
        for name in actions {
            let action =
                json!({"name": name, "energy": f64::from(random.random_range(0..12)) / 16.0});
            table["actions"]
                .as_array_mut()
                .unwrap()
                .extend(random.random_bool(0.8).then_some(action));
        }
    }
    document
}
