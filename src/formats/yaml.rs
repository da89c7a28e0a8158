//! YAML text as a tree that remembers positions, tags and repeated keys.
//!
//! Aliases are expanded and merge keys (`<<`, and the recursive `<<<`) are applied while reading.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use saphyr_parser::{Event, Parser, ScalarStyle, Span, Tag};

use crate::{Error, Result};

/// The deepest nesting of lists and maps, aliases expanded.
const MAX_DEPTH: usize = 128;
/// The most bytes that anchors and aliases may copy in one text.
const MAX_COPIED_BYTES: usize = 64 << 20;

/// A value, its tag and where it stands.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub value: Value,
    /// The tag without its `!`.
    pub tag: Option<String>,
    pub file: Arc<str>,
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Null,
    /// Unquoted text, which may spell a number or a boolean.
    Plain(String),
    Quoted(String),
    List(Vec<Node>),
    /// Entries in the file's order; a repeated key appears each time.
    Map(Vec<(String, Node)>),
}

/// Nodes are equal when they say the same, wherever they stand.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.tag == other.tag && self.value == other.value
    }
}

impl Node {
    /// `file:line`.
    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    /// An error that names this node's place.
    pub fn error(&self, cause: impl Display) -> Error {
        Error::invalid(format!("{}: {cause}", self.place()))
    }

    /// The tree as JSON, without tags. A key may repeat only with the same value.
    pub fn to_json(&self) -> Result<serde_json::Value> {
        Ok(match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Plain(text) => plain_to_json(text),
            Value::Quoted(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Node::to_json).collect::<Result<_>>()?,
            Value::Map(entries) => {
                let mut object = serde_json::Map::new();
                for (key, node) in entries {
                    let value = node.to_json()?;
                    if object.get(key).is_some_and(|earlier| *earlier != value) {
                        return Err(
                            node.error(format!("`{key}` is given twice, with different values"))
                        );
                    }
                    object.insert(key.clone(), value);
                }
                object.into()
            }
        })
    }

    /// The bytes that a copy takes, and the depth of nesting.
    pub fn measure(&self) -> (usize, usize) {
        let own = size_of::<Node>() + self.tag.as_ref().map_or(0, String::len);
        let add = |(bytes, depth): (usize, usize), key: &str, child: &Node| {
            let (child_bytes, child_depth) = child.measure();
            (bytes + key.len() + child_bytes, depth.max(child_depth + 1))
        };
        match &self.value {
            Value::Null => (own, 0),
            Value::Plain(text) | Value::Quoted(text) => (own + text.len(), 0),
            Value::List(items) => items.iter().fold((own, 1), |sum, item| add(sum, "", item)),
            Value::Map(entries) => {
                entries.iter().fold((own, 1), |sum, (key, node)| add(sum, key, node))
            }
        }
    }
}

/// Unquoted text as the boolean or number that it spells, or else as a string.
pub(crate) fn plain_to_json(text: &str) -> serde_json::Value {
    match text {
        "true" | "True" | "TRUE" => return true.into(),
        "false" | "False" | "FALSE" => return false.into(),
        _ => {}
    }
    if text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        let digits = text.replace('_', "");
        let number = (digits.parse::<i64>().ok().map(Into::into))
            .or_else(|| digits.parse::<u64>().ok().map(Into::into))
            .or_else(|| digits.parse().ok().and_then(serde_json::Number::from_f64));
        if let Some(number) = number {
            return number.into();
        }
    }
    text.into()
}

/// The one document in `text` as JSON; `file` names it in errors.
pub(crate) fn to_json(file: &str, text: &str) -> Result<serde_json::Value> {
    match parse(file, text)?.as_slice() {
        [] => Ok(serde_json::Value::Null),
        [document] => document.to_json(),
        [_, second, ..] => Err(second.error("a second YAML document starts here; expected one")),
    }
}

/// A user's file that may be YAML or JSON; `path`, if it has one, names it in errors.
pub(crate) fn document(text: &str, path: Option<&std::path::Path>) -> Result<serde_json::Value> {
    let name = path.map_or("job".into(), std::path::Path::to_string_lossy);
    match is_json(text) {
        true => super::json::parse(text).map_err(|error| error.at(name)),
        false => to_json(&name, text),
    }
}

/// YAML's `{key: value}` differs from JSON in its first key.
pub(crate) fn is_json(text: &str) -> bool {
    let rest = text.trim_start_matches('\u{feff}').trim_start().strip_prefix(['{', '[']);
    rest.is_some_and(|rest| !rest.trim_start().starts_with(char::is_alphabetic))
}

/// The documents in `text` that are not empty; `file` names it in errors.
pub(crate) fn parse(file: &str, text: &str) -> Result<Vec<Node>> {
    let mut builder = Builder::default();
    let file: Arc<str> = file.into();
    let text = text.trim_start_matches('\u{feff}');
    let mut source = Cursor { rest: text.chars(), index: 0 };
    // The event before, if it was a scalar.
    let mut previous: Option<Span> = None;
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let at = error.marker();
            Error::invalid(format!(
                "{file}:{}:{}: not valid YAML: {}",
                at.line(),
                at.col() + 1,
                error.info()
            ))
        })?;
        let node = |value, tag: Option<&Tag>| Node {
            value,
            tag: tag.filter(|tag| !tag.is_yaml_core_schema()).map(|tag| tag.suffix.clone()),
            file: file.clone(),
            line: span.start.line(),
        };
        let before =
            std::mem::replace(&mut previous, matches!(event, Event::Scalar(..)).then_some(span));
        if let (Event::Scalar(text, ScalarStyle::Plain, ..), Some(before)) = (&event, before)
            && let Some(piece) = builder.split_piece(text, source.after(before))
        {
            return Err(node(Value::Null, None).error(format!(
                "`{piece}` stands alone, since a comma inside braces or brackets ends a value. \
                 Write numbers without commas, put other such values in quotes, and put a space after each colon"
            )));
        }
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_string = tag
                    .as_ref()
                    .is_some_and(|tag| tag.is_yaml_core_schema() && tag.suffix == "str");
                let value = match &*text {
                    _ if is_string || style != ScalarStyle::Plain => {
                        Value::Quoted(text.into_owned())
                    }
                    "" | "~" | "null" | "Null" | "NULL" => Value::Null,
                    _ => Value::Plain(text.into_owned()),
                };
                builder.finish(node(value, tag.as_deref()), anchor)?;
            }
            Event::SequenceStart(anchor, tag) => {
                builder.open(node(Value::List(Vec::new()), tag.as_deref()), anchor)?
            }
            Event::MappingStart(anchor, tag) => {
                builder.open(node(Value::Map(Vec::new()), tag.as_deref()), anchor)?
            }
            Event::SequenceEnd | Event::MappingEnd => builder.close()?,
            Event::Alias(anchor) => builder.alias(anchor, &node(Value::Null, None))?,
            _ => {}
        }
    }
    Ok(builder.documents)
}

/// A place in the text that only moves forwards. The parser counts in characters.
struct Cursor<'a> {
    rest: std::str::Chars<'a>,
    index: usize,
}

impl<'a> Cursor<'a> {
    fn after(&mut self, span: Span) -> &'a str {
        while self.index < span.end.index() && self.rest.next().is_some() {
            self.index += 1;
        }
        self.rest.as_str()
    }
}

/// A list or map whose end has not been read yet.
struct Open {
    node: Node,
    anchor: usize,
    key: Option<String>,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    copied_bytes: usize,
    documents: Vec<Node>,
}

impl Builder {
    /// The end of a value that a comma has cut off: the key `024` of `{K: 1,024}`, or the item `024`
    /// of `[1,024]`. `rest` is the text after the scalar before `text`.
    fn split_piece<'a>(&'a self, text: &'a str, rest: &str) -> Option<&'a str> {
        let parent = self.open.last()?;
        let is_digits = |text: &str| text.bytes().all(|each| each.is_ascii_digit());
        match (&parent.node.value, &parent.key) {
            (Value::List(items), _) => {
                let is_group = text.len() == 3 && text.starts_with('0') && is_digits(text);
                let follows_digits =
                    matches!(&items.last()?.value, Value::Plain(last) if is_digits(last));
                (is_group && follows_digits && rest.starts_with(",0")).then_some(text)
            }
            (_, key) => key.as_deref().filter(|_| rest.trim_start().starts_with([',', '}', '#'])),
        }
    }

    fn open(&mut self, node: Node, anchor: usize) -> Result<()> {
        self.charge(node.measure(), false, &node)?;
        self.open.push(Open { node, anchor, key: None });
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let Some(Open { mut node, anchor, .. }) = self.open.pop() else {
            return Ok(());
        };
        if let Value::Map(entries) = &mut node.value {
            apply_merge_keys(entries)?;
        }
        self.finish(node, anchor)
    }

    fn alias(&mut self, anchor: usize, at: &Node) -> Result<()> {
        let target = self
            .anchors
            .get(&anchor)
            .ok_or_else(|| at.error("an alias refers to the node that contains it"))?;
        let (size, copy) = (target.measure(), target.clone());
        self.charge(size, true, at)?;
        self.finish(copy, 0)
    }

    /// Refuses a node that would pass a limit.
    fn charge(&mut self, (bytes, depth): (usize, usize), copied: bool, at: &Node) -> Result<()> {
        self.copied_bytes += if copied { bytes } else { 0 };
        let cause = if self.open.len() + depth > MAX_DEPTH {
            format!("nesting passes the limit of {MAX_DEPTH} levels")
        } else if self.copied_bytes > MAX_COPIED_BYTES {
            format!("aliases expand past the limit of {} MiB", MAX_COPIED_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(Error::limit(cause).at(at.place()))
    }

    fn finish(&mut self, node: Node, anchor: usize) -> Result<()> {
        if anchor != 0 {
            self.charge(node.measure(), true, &node)?;
            self.anchors.insert(anchor, node.clone());
        }
        let Some(parent) = self.open.last_mut() else {
            if node.value != Value::Null {
                self.documents.push(node);
            }
            return Ok(());
        };
        match (&mut parent.node.value, parent.key.take()) {
            (Value::List(items), _) => items.push(node),
            (Value::Map(entries), Some(key)) => entries.push((key, node)),
            _ => {
                parent.key = Some(match node.value {
                    Value::Plain(text) | Value::Quoted(text) => text,
                    Value::Null => "null".into(),
                    _ => return Err(node.error("a key must be text, not a list or a map")),
                });
            }
        }
        Ok(())
    }
}

/// Replaces `<<` and `<<<` by the entries that they bring. A map's own keys win, then earlier sources.
/// Tagged text stands for a map that is yet to be included, so a merge of such text waits.
pub(crate) fn apply_merge_keys(entries: &mut Vec<(String, Node)>) -> Result<()> {
    let waits = |node: &Node| node.tag.is_some() && matches!(node.value, Value::Plain(_));
    let is_ready = |(key, node): &mut (String, Node)| {
        let sources =
            if let Value::List(all) = &node.value { all } else { std::slice::from_ref(&*node) };
        (key == "<<" || key == "<<<") && !sources.iter().any(waits)
    };
    let merges: Vec<_> = entries.extract_if(.., is_ready).collect();
    let mut inherited = Vec::new();
    for (key, node) in merges {
        let sources = match node.value {
            Value::List(items) => items,
            _ => vec![node],
        };
        for source in sources {
            let Value::Map(more) = source.value else {
                return Err(source.error(format!("`{key}` merges a map or a list of maps")));
            };
            inherited.extend(more.into_iter().map(|entry| (entry, key == "<<<")));
        }
    }
    if !inherited.is_empty() {
        inherit(entries, inherited);
    }
    Ok(())
}

/// Adds the missing entries. An entry marked recursive also joins lists and maps not tagged `!nomerge`.
fn inherit(entries: &mut Vec<(String, Node)>, inherited: Vec<((String, Node), bool)>) {
    let mut index: HashMap<String, usize> =
        entries.iter().enumerate().map(|(at, (key, _))| (key.clone(), at)).collect();
    for ((key, node), recursive) in inherited {
        let Some(&at) = index.get(&key) else {
            index.insert(key.clone(), entries.len());
            entries.push((key, node));
            continue;
        };
        let own = &mut entries[at].1;
        if recursive && own.tag.as_deref() != Some("nomerge") {
            match (&mut own.value, node.value) {
                (Value::List(items), Value::List(more)) => items.extend(more),
                (Value::Map(inner), Value::Map(more)) => {
                    inherit(inner, more.into_iter().map(|entry| (entry, true)).collect())
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(text: &str) -> String {
        to_json("a.yaml", text).unwrap_err().to_string()
    }

    #[test]
    fn scalars_take_their_types() {
        let text = "\u{feff}a: [1, -2, 1e-3, 1_000, True, ~, '7', 45nm, nan, !!str 8]\r\n";
        let expected = json!({"a": [1, -2, 0.001, 1000, true, null, "7", "45nm", "nan", "8"]});
        assert_eq!(to_json("a.yaml", text).unwrap(), expected);
    }

    #[test]
    fn merge_keys_are_flat_or_recursive() {
        let text = "base: &b {m: {x: 1, y: 2}, l: [3], n: [4], k: 5}
flat: {<<: *b, m: {x: 9}}
deep: {<<<: *b, m: {x: 9}, l: [1], n: !nomerge [2]}";
        let tree = to_json("a.yaml", text).unwrap();
        assert_eq!(tree["flat"], json!({"m": {"x": 9}, "l": [3], "n": [4], "k": 5}));
        assert_eq!(tree["deep"], json!({"m": {"x": 9, "y": 2}, "l": [1, 3], "n": [2], "k": 5}));
    }

    #[test]
    fn a_key_repeats_only_with_the_same_value() {
        assert_eq!(to_json("a.yaml", "a: 1\na: 1").unwrap(), json!({"a": 1}));
        assert!(refusal("a: 1\na: 2").contains("a.yaml:2: `a` is given twice"));
    }

    #[test]
    fn a_comma_does_not_cut_a_value_short() {
        let pieces = [
            ("é: {K: 1,024, C: 3}", "024"),
            ("a: {energy: 0,6}", "6"),
            ("a: {factors: K=1, C=1 }", "C=1"),
            ("a: {depth: max(1, 2), b: 1}", "2)"),
            ("a: {b: 1, c:2}", "c:2"),
            ("a: {b: 1,5 # half\n  }", "5"),
            ("a: [1,024]", "024"),
        ];
        for (text, piece) in pieces {
            assert!(refusal(text).contains(&format!("`{piece}` stands alone")), "{text}");
        }
        let whole = "é: {a: , 'b': 1, \"c\":2, d : ~, e: [1,24], f: '1,024',}\ng: # none\nh: 1,024";
        let inner = json!({"a": null, "b": 1, "c": 2, "d": null, "e": [1, 24], "f": "1,024"});
        assert_eq!(to_json("a.yaml", whole).unwrap(), json!({"é": inner, "g": null, "h": "1,024"}));
    }

    #[test]
    fn limits_are_refused() {
        let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_string();
        for level in 1..20 {
            bomb += &format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(8));
        }
        assert!(refusal(&bomb).contains("aliases expand past the limit"));
        assert!(refusal(&"- ".repeat(5000)).contains("nesting passes the limit"));
        assert!(refusal("a: &a [*a]").contains("contains it"));
        assert!(refusal("a: [1").contains("not valid YAML"));
    }
}
