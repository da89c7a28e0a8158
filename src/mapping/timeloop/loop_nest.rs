//! The loop nest that Timeloop prints into `map.txt`, as a `mapping` section.

use std::collections::BTreeSet;

use super::hardware::fanout_name;
use crate::Result;
use crate::formats::yaml::{Node, Value};

/// A level's name and tensors, from `Buffer [ A:32 (16) B:8 (8) ]`.
fn heading(line: &str) -> Option<(&str, Vec<&str>)> {
    let (name, kept) = line.strip_suffix(']')?.split_once(" [")?;
    let tensors = kept.split_whitespace().filter_map(|word| Some(word.split_once(':')?.0));
    (!name.contains([':', '|', '#'])).then(|| (name.trim(), tensors.collect()))
}

/// The dimension, its factor and whether it runs in time, along X or along Y, from
/// `for K in [0:8) (Spatial-X)`. An imperfect factor is `[0:8,5)`.
fn read_loop(text: &str) -> Option<(&str, &str, usize)> {
    let (dimension, rest) = text.strip_prefix("for ")?.split_once(" in [0:")?;
    let (factor, axis) = rest.split_once(')')?;
    let axis = ["", "(Spatial-X)", "(Spatial-Y)"].iter().position(|each| *each == axis.trim())?;
    Some((dimension, factor, axis))
}

struct PrintedLevel<'a> {
    name: &'a str,
    kept: Vec<&'a str>,
    line: usize,
    /// By axis, outermost first.
    loops: [Vec<(&'a str, &'a str)>; 3],
}

/// `None` if the text is no such nest.
pub fn read(file: &str, text: &str) -> Result<Option<Node>> {
    let mut lines =
        (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty()).peekable();
    if lines.peek().and_then(|(_, line)| heading(line)).is_none() {
        return Ok(None);
    }
    let file: std::sync::Arc<str> = file.into();
    let node = |line: usize, value: Value| Node { value, tag: None, file: file.clone(), line };
    let mut levels: Vec<PrintedLevel> = Vec::new();
    for (line, text) in lines {
        let body = text.trim_start_matches('|').trim();
        match (heading(text), read_loop(body), levels.last_mut()) {
            (Some((name, kept)), _, _) => {
                levels.push(PrintedLevel { name, kept, line, loops: Default::default() })
            }
            (_, Some((dimension, factor, axis)), Some(level)) => {
                level.loops[axis].push((dimension, factor))
            }
            _ if body == "<< Compute >>" || body.chars().all(|each| each == '-') => {}
            _ => {
                return Err(node(line, Value::Null)
                    .error("expected a level, or a loop such as `| for K in [0:8)`"));
            }
        }
    }
    let names: BTreeSet<String> = levels.iter().map(|level| level.name.into()).collect();
    let mut directives = Vec::new();
    for PrintedLevel { name, kept, line, loops: [time, x, y] } in levels {
        let word = |text: String| node(line, Value::Quoted(text));
        let mut add = |kind: &str, mut body: Vec<(&str, Node)>| {
            body.extend([("target", word(name.into())), ("type", word(kind.into()))]);
            directives.push(node(
                line,
                Value::Map(body.into_iter().map(|(key, value)| (key.into(), value)).collect()),
            ));
        };
        // A spatial directive for a v0.4 node would go to the level that stands for its fan-out.
        let fans_out = !names.contains(&fanout_name(name));
        for (kind, loops) in [("temporal", time), ("spatial", [y, x.clone()].concat())]
            .into_iter()
            .take(1 + usize::from(fans_out))
        {
            let factors: Vec<_> =
                loops.iter().map(|(name, factor)| format!("{name}={factor}")).collect();
            let order: Vec<_> = loops.iter().rev().map(|each| each.0).collect();
            let split = word(x.len().to_string());
            add(
                kind,
                vec![
                    ("factors_only", word(factors.join(" "))),
                    ("permutation", word(order.join(" "))),
                    ("split", split),
                ],
            );
        }
        let kept = kept.into_iter().map(|tensor| word(tensor.into())).collect();
        add("bypass", vec![("keep_only", node(line, Value::List(kept)))]);
    }
    Ok(Some(node(1, Value::Map(vec![("mapping".into(), node(1, Value::List(directives)))]))))
}
