//! The spellings of `factors` and `permutation`.

use super::scope::{Attributes, Scope};
use crate::Result;
use crate::formats::yaml::{Node, Value};
use crate::mapping::spec::Workload;

/// One of `N=4`, `N4`, `N=4,3`, `N<=4` and the like.
pub struct Factor {
    pub dimension: usize,
    pub least: u64,
    pub most: u64,
    /// The iterations in the last tile.
    pub last: Option<u64>,
}

fn skip_separators(text: &str) -> &str {
    text.trim_start_matches(|each: char| each.is_whitespace() || each == ',')
}

fn without_comment(node: &Node) -> Result<&str> {
    Ok(node.text()?.split('#').next().unwrap_or(""))
}

/// Takes the longest dimension that the text starts with.
fn take_dimension(text: &mut &str, node: &Node, workload: &Workload) -> Result<usize> {
    let starts = workload.dimension_names().filter(|name| text.starts_with(name));
    let unknown = || {
        text.split(|each: char| !each.is_alphabetic())
            .next()
            .filter(|word| !word.is_empty())
            .unwrap_or(text)
    };
    let name = starts.max_by_key(|name| name.len()).unwrap_or_else(unknown);
    let dimension = node.locate(workload.dimension(name))?;
    *text = &text[name.len()..];
    Ok(dimension)
}

fn take_number(text: &mut &str) -> Option<u64> {
    let rest = text.trim_start_matches(|each: char| each.is_ascii_digit());
    let number = text[..text.len() - rest.len()].parse().ok()?;
    *text = rest;
    Some(number)
}

pub fn read_factors(
    node: &Node,
    workload: &Workload,
    scope: &Scope,
    attributes: &Attributes,
) -> Result<Vec<Factor>> {
    let is_list = node.items().is_ok();
    let pieces = match &node.value {
        Value::Map(entries) => entries
            .iter()
            .map(|(name, value)| Ok(format!("{name}={}", value.text()?)))
            .collect::<Result<Vec<_>>>()?,
        _ => node
            .one_or_many()
            .iter()
            .map(|item| without_comment(item).map(str::to_owned))
            .collect::<Result<_>>()?,
    };
    // A list splits `M=11,9` in two, and joining mends that.
    let joined = pieces.join(",");
    let mut text = skip_separators(&joined);
    let mut factors = Vec::new();
    while !text.is_empty() {
        let dimension = take_dimension(&mut text, node, workload)?;
        let name = &workload.dimensions[dimension];
        text = text.trim_start();
        let sign = ["<=", ">=", "==", "=", "<", ">", ""]
            .into_iter()
            .find(|sign| text.starts_with(sign))
            .unwrap_or("");
        text = text[sign.len()..].trim_start();

        let mut rest = text;
        let number = take_number(&mut rest).filter(|_| {
            rest.trim_start().chars().next().is_none_or(|next| next == ',' || next.is_alphabetic())
        });
        let value = match number {
            Some(number) => number,
            None => {
                let end = text
                    .find(|each: char| each == ',' || (each.is_whitespace() && !is_list))
                    .unwrap_or(text.len());
                rest = &text[end..];
                scope.read_part(node, &format!("the factor of {name}"), &text[..end], attributes)?
            }
        };
        text = skip_separators(rest);
        let last = if rest.starts_with(',') { take_number(&mut text) } else { None };
        text = skip_separators(text);

        let (least, most) = match sign {
            "<=" => (1, value),
            "<" => (1, value.saturating_sub(1)),
            ">=" => (value.max(1), u64::MAX),
            ">" => (value.saturating_add(1), u64::MAX),
            _ if value == 0 => (workload.sizes[dimension], workload.sizes[dimension]),
            _ => (value, value),
        };
        if least > u32::MAX.into() {
            return Err(
                node.error(format!("the factor of {name} is past the limit of {}", u32::MAX))
            );
        }
        if last.is_some_and(|last| !(1..=least).contains(&last)) {
            return Err(node
                .error(format!("the last tile of {name} must have from 1 to {least} iterations")));
        }
        factors.push(Factor { dimension, least, most, last });
    }
    Ok(factors)
}

/// The dimensions before and after an optional `_`, each list innermost first.
pub fn read_permutation(node: &Node, workload: &Workload) -> Result<[Vec<usize>; 2]> {
    let mut parts = [Vec::new(), Vec::new()];
    let mut part = 0;
    for item in node.one_or_many() {
        let mut text = skip_separators(without_comment(item)?);
        while !text.is_empty() {
            if let Some(rest) = text.strip_prefix('_') {
                (text, part) = (rest, 1);
            } else {
                let dimension = take_dimension(&mut text, item, workload)?;
                if parts.iter().any(|part| part.contains(&dimension)) {
                    return Err(item.error(format!(
                        "the permutation names {} twice",
                        workload.dimensions[dimension]
                    )));
                }
                parts[part].push(dimension);
            }
            text = skip_separators(text);
        }
    }
    Ok(parts)
}
