//! An einsum as text: `Y[m, n] = X[m, k] * W[k, n]`, with ranks such as `H: 2 * p + r`.

use crate::Result;
use crate::base::error::{bail, ensure};
use crate::formats::quantity;

/// One rank's index, as it is written.
#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    pub rank: String,
    /// (variable, coefficient) terms.
    pub terms: Vec<(String, u64)>,
    /// Whether a constant or a minus sign moves it against another einsum's index of this rank.
    pub is_shifted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Written {
    pub tensor: String,
    pub indices: Vec<Index>,
    pub is_output: bool,
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && text.chars().all(|each| each.is_alphanumeric() || each == '_')
}

impl Index {
    /// A variable alone, which indexes the rank of its name in capitals.
    pub fn of_variable(variable: &str) -> Result<Self> {
        ensure!(
            is_name(variable),
            "`{variable}` is no rank variable; write a sum with its rank, as in `H: p + r`"
        );
        Self::parse(&variable.to_uppercase(), variable)
    }

    pub fn parse(rank: &str, expression: &str) -> Result<Self> {
        let signed = expression.replace('-', "+-");
        let mut index = Self { rank: rank.into(), terms: Vec::new(), is_shifted: false };
        for term in signed.trim().trim_start_matches('+').split('+').map(str::trim) {
            let (names, numbers): (Vec<_>, Vec<_>) =
                term.trim_start_matches('-').split('*').map(str::trim).partition(|it| is_name(it));
            let numbers: Option<Vec<u32>> =
                numbers.iter().map(|it| quantity::count(it).ok()).collect();
            let Some(numbers) = numbers.filter(|_| names.len() < 2) else {
                bail!(
                    "the index `{expression}` of {rank} must be a sum of variables times whole numbers"
                )
            };
            let coefficient = numbers.iter().fold(1_u64, |all, &it| all.saturating_mul(it.into()));
            index.is_shifted |= coefficient > 0 && (names.is_empty() || term.starts_with('-'));
            let Some(&name) = names.first().filter(|_| coefficient > 0) else { continue };
            ensure!(index.terms.iter().all(|it| it.0 != name), "`{expression}` has {name} twice");
            index.terms.push((name.into(), coefficient));
        }
        Ok(index)
    }
}

/// The inputs of an einsum, and then its output.
pub fn parse(text: &str) -> Result<Vec<Written>> {
    let sides: Vec<&str> = text.split('=').collect();
    let [output, inputs] = sides[..] else {
        bail!("`{text}` must have one `=`, as in `Y[m] = X[m, k] * W[k]`")
    };
    let (mut all, outputs) = (side(inputs, false)?, side(output, true)?);
    ensure!(outputs.len() == 1 && !all.is_empty(), "`{text}` must have one output, and an input");
    all.extend(outputs);
    Ok(all)
}

/// What stands between the tensors says how they combine, which changes no count.
fn side(mut text: &str, is_output: bool) -> Result<Vec<Written>> {
    let mut tensors = Vec::new();
    while let Some((before, rest)) = text.split_once('[') {
        let tensor =
            before.trim_end().rsplit(|each: char| !each.is_alphanumeric() && each != '_').next();
        let (Some(tensor), Some((inside, after))) =
            (tensor.filter(|it| is_name(it)), rest.split_once(']'))
        else {
            bail!("`{}` must be tensors, each with a name and indices in brackets", text.trim())
        };
        let index = |part: &str| match part.split_once(':') {
            Some((rank, expression)) => Index::parse(rank.trim(), expression),
            None => Index::of_variable(part.trim()),
        };
        let indices = inside.split(',').filter(|_| !inside.trim().is_empty()).map(index);
        tensors.push(Written {
            tensor: tensor.into(),
            indices: indices.collect::<Result<_>>()?,
            is_output,
        });
        text = after;
    }
    Ok(tensors)
}
