//! Einsums as Timeloop's layers, and the other way round.

use serde_json::{Value, json};

use crate::Result;
use crate::base::error::ensure;
use crate::mapping::fusion::cascade::{Cascade, Einsum, Operand, Rank, Role};
use crate::mapping::fusion::machine::role;
use crate::mapping::spec::Workload;

/// The dimensions of Timeloop's convolutions, by which designs state their constraints.
const USUAL_DIMENSIONS: [&str; 8] = ["C", "M", "R", "S", "N", "P", "Q", "G"];

/// The layer that a design without one is read with.
pub fn usual_layer() -> Value {
    let space = |name: &str, ranks: &[&[&str]]| {
        let rank = |rank: &&[&str]| rank.iter().map(|name| json!([name])).collect::<Value>();
        json!({"name": name, "projection": ranks.iter().map(rank).collect::<Value>(), "read_write": name == "Outputs"})
    };
    let data_spaces = [
        space("Weights", &[&["G"], &["C"], &["M"], &["R"], &["S"]]),
        space("Inputs", &[&["N"], &["G"], &["C"], &["R", "P"], &["S", "Q"]]),
        space("Outputs", &[&["N"], &["G"], &["M"], &["P"], &["Q"]]),
    ];
    let instance = json!({"C": 768, "M": 768, "R": 3, "S": 3, "N": 16, "P": 56, "Q": 56, "G": 16});
    json!({"shape": {"dimensions": USUAL_DIMENSIONS, "data_spaces": data_spaces}, "instance": instance})
}

/// A `problem` with the usual names, if the einsum multiplies an input by a weight.
pub fn to_layer(einsum: &Einsum) -> Option<Value> {
    let of = |role| einsum.operands.iter().find(|operand| operand.role == role);
    let [weight, input, output] = [of(Role::Weight)?, of(Role::Input)?, of(Role::Output)?];
    let operands = Some([weight, input, output]).filter(|_| einsum.operands.len() == 3)?;
    let indexes = |operand: &Operand, variable| operand.ranks_with(variable).next().is_some();
    let slides = |variable| {
        operands.iter().any(|it| indexes(it, variable) && it.plain_rank(variable).is_none())
    };
    let has_windows = (0..einsum.sizes.len()).any(slides);
    let (mut places, mut offsets) = (["P", "Q"].into_iter(), ["R", "S"].into_iter());
    let letter = |variable: usize| {
        let usual = match operands.map(|operand| indexes(operand, variable)) {
            [_, _, true] if slides(variable) => places.next(),
            _ if slides(variable) => offsets.next(),
            [true, true, true] => Some("G"),
            [true, true, false] => Some("C"),
            [true, false, true] => Some("M"),
            [false, true, true] => Some(if has_windows { "N" } else { "P" }),
            _ => None,
        };
        usual.map_or(format!("D{variable}"), String::from)
    };
    let letters: Vec<String> = (0..einsum.sizes.len()).map(letter).collect();
    let mut instance: serde_json::Map<_, _> =
        USUAL_DIMENSIONS.iter().map(|&name| (name.into(), json!(1))).collect();
    for (letter, size) in letters.iter().zip(&einsum.sizes).filter(|(_, size)| **size > 1) {
        let earlier = instance.get(letter).and_then(Value::as_u64).unwrap_or(1);
        instance.insert(letter.clone(), json!(earlier * size));
    }
    let mut coefficients = Vec::new();
    let mut space = |(operand, name): (&Operand, &str)| {
        let mut projection: Vec<Value> = Vec::new();
        for rank in operand.ranks.iter().filter(|rank| !rank.terms.is_empty()) {
            let term = |&(variable, step): &(usize, u64)| {
                if step == 1 {
                    return json!([letters[variable]]);
                }
                let name = format!("Step{}", coefficients.len());
                coefficients.push(json!({"name": name, "default": step}));
                json!([letters[variable], name])
            };
            let rank = rank.terms.iter().map(term).collect();
            projection.extend((!projection.contains(&rank)).then_some(rank));
        }
        projection.sort_by_cached_key(Value::to_string);
        json!({"name": name, "projection": projection, "read_write": operand.role == Role::Output})
    };
    let data_spaces: Vec<_> =
        operands.into_iter().zip(["Weights", "Inputs", "Outputs"]).map(&mut space).collect();
    let dimensions: Vec<&String> = instance.keys().collect();
    Some(
        json!({"shape": {"dimensions": dimensions, "coefficients": coefficients, "data_spaces": data_spaces}, "instance": instance}),
    )
}

/// A layer as a cascade of one einsum, with its tensors and dimensions in the same order.
pub fn from_layer(workload: &Workload) -> Result<Cascade> {
    let (mut cascade, mut operands) = (Cascade::default(), Vec::new());
    for (index, tensor) in workload.tensors.iter().enumerate() {
        let rank = |(axis, terms): (usize, &Vec<_>)| {
            let terms = terms.iter().map(|term: &crate::mapping::spec::workload::Term| {
                (term.dimension, term.coefficient.unsigned_abs())
            });
            Rank {
                name: axis.to_string(),
                size: u64::MAX,
                terms: terms.filter(|term| term.1 > 0).collect(),
            }
        };
        let ranks = tensor.ranks.iter().enumerate().map(rank).collect();
        operands.push(Operand {
            tensor: cascade.tensor(&tensor.name),
            role: role(workload, index),
            ranks,
        });
    }
    ensure!(
        operands.iter().any(|it| it.role == Role::Output),
        "uneven tiles need a tensor that is `read_write`"
    );
    let (variables, sizes) = (workload.dimensions.clone(), workload.sizes.clone());
    cascade.add(Einsum { name: "layer".into(), variables, sizes, operands, repeats: 1 })?;
    Ok(cascade)
}
