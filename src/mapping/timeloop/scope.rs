//! Variables, attributes and the expressions over them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::tree::agreed;
use crate::formats::expression::{self, Value as Computed};
use crate::formats::quantity;
use crate::formats::yaml::{self, Node, Value};
use crate::{Error, Result};

/// How many times a definition may refer ahead to one that does the same.
const MAX_PASSES: usize = 8;

/// Text that is no expression. It matters only where a value is read, and it may be a word.
#[derive(Clone, Debug)]
struct Unread {
    text: String,
    cause: Error,
}

type Slot = Result<Computed, Unread>;
type Names = BTreeMap<String, Slot>;

/// The names that an expression can see.
#[derive(Clone, Default)]
pub struct Scope {
    names: Names,
}

#[derive(Clone, Debug)]
struct Entry {
    key: String,
    node: Node,
    value: Slot,
    /// How many containers out it was stated.
    distance: usize,
}

/// A map whose values have been worked out.
#[derive(Clone, Debug, Default)]
pub struct Attributes {
    /// The nearest first.
    entries: Vec<Entry>,
}

/// A key without its case and separators.
pub fn letters(key: &str) -> String {
    key.chars().filter(|each| !"_- ".contains(*each)).flat_map(char::to_lowercase).collect()
}

/// Unquoted text as the boolean or the number that it spells, `4k` included, or else as a string.
pub fn literal(text: &str) -> serde_json::Value {
    let value = yaml::plain_to_json(text);
    let is_count = value.is_string() && text.ends_with(char::is_alphabetic);
    is_count.then(|| quantity::count::<u64>(text).ok()).flatten().map_or(value, Into::into)
}

/// Whether it is a number and a unit, as `45nm` and `64 KiB` are.
fn has_unit(text: &str) -> bool {
    let number = text.trim_end_matches(char::is_alphabetic);
    number != text && number.trim_end().parse::<f64>().is_ok()
}

impl Scope {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn set(&mut self, name: &str, value: &serde_json::Value) {
        self.names.insert(name.into(), Ok(value.into()));
    }

    /// Makes the attributes visible to every later expression.
    pub fn absorb(&mut self, attributes: &Attributes) {
        self.names.extend(attributes.names());
    }

    /// Lets later expressions say `component.attributes["key"]` and `component.spatial.meshX`.
    pub fn add_component(&mut self, name: &str, attributes: &Attributes, [x, y]: [u64; 2]) {
        let mesh = [("meshX", x), ("meshY", y)].map(|(key, n)| (key, Computed::Int(n.into())));
        let spatial = ("spatial".to_owned(), Computed::map(mesh));
        let known =
            attributes.names().into_iter().filter_map(|(key, slot)| Some((key, slot.ok()?)));
        let attributes = Computed::map(known.chain([spatial.clone()]));
        self.names
            .insert(name.into(), Ok(Computed::map([("attributes".into(), attributes), spatial])));
    }

    /// Works out a map, whose values may refer to each other.
    pub fn resolve(&self, map: Option<&Node>) -> Result<Attributes> {
        self.resolve_among(map, &Attributes::default())
    }

    /// Works out a map, whose values may refer to each other and to `outer`.
    pub fn resolve_among(&self, map: Option<&Node>, outer: &Attributes) -> Result<Attributes> {
        let (mut entries, mut own) = (Vec::new(), outer.names());
        for (key, node) in map.map_or(Ok(&[][..]), Node::entries)? {
            if node.value != Value::Null {
                let value = self.value(node, &own);
                own.insert(key.replace('-', "_"), value.clone());
                entries.push(Entry { key: key.clone(), node: node.clone(), value, distance: 0 });
            }
        }
        for _ in 1..MAX_PASSES {
            let mut has_gained = false;
            for entry in entries.iter_mut().filter(|entry| entry.value.is_err()) {
                entry.value = self.value(&entry.node, &own);
                own.insert(entry.key.replace('-', "_"), entry.value.clone());
                has_gained |= entry.value.is_ok();
            }
            if !has_gained {
                break;
            }
        }
        Ok(Attributes { entries })
    }

    fn value(&self, node: &Node, own: &Names) -> Slot {
        let whole = |value: Computed| {
            node.locate(value.bounded()).map_err(|cause| Unread { text: String::new(), cause })
        };
        match &node.value {
            Value::Null => Ok(Computed::None),
            Value::Plain(text) => self.evaluate(node, text, own),
            // A variable that has failed must not turn into text.
            Value::Quoted(text) => self.evaluate(node, text, own).or_else(|unread| {
                if unread.text == *text { Ok(Computed::text(text)) } else { Err(unread) }
            }),
            Value::List(items) => {
                let items = items.iter().map(|item| self.value(item, own));
                whole(Computed::List(items.collect::<Result<_, _>>()?))
            }
            Value::Map(entries) => {
                let pairs = entries.iter().map(|(key, node)| Ok((key, self.value(node, own)?)));
                whole(Computed::map(pairs.collect::<Result<Vec<_>, _>>()?))
            }
        }
    }

    fn evaluate(&self, node: &Node, text: &str, own: &Names) -> Slot {
        let literal = literal(text);
        if !literal.is_string() || has_unit(text) {
            return Ok((&literal).into());
        }
        let failed = RefCell::new(None);
        let names = |name: &str| {
            Some(
                own.get(name)
                    .or(self.names.get(name))?
                    .clone()
                    .map_err(|unread| failed.borrow_mut().get_or_insert(unread).cause.clone()),
            )
        };
        expression::evaluate(text, &names).map_err(|cause| match failed.take() {
            Some(unread) if text.chars().all(is_in_name) => unread,
            Some(unread) => Unread { text: String::new(), ..unread },
            None => Unread {
                cause: cause.at(format!("cannot work out `{text:.200}`")).at(node.place()),
                text: text.into(),
            },
        })
    }

    /// The value of a node, which may use the attributes.
    pub fn read<T: Readable>(&self, node: &Node, what: &str, attributes: &Attributes) -> Result<T> {
        convert(node, what, &self.value(node, &attributes.names()))
    }

    /// The value under a key, if there is one.
    pub fn get<T: Readable>(&self, map: &Node, key: &str) -> Result<Option<T>> {
        map.get(key)?.map(|node| self.read(node, key, &Attributes::default())).transpose()
    }

    /// The value of an expression that is part of a node's text.
    pub fn read_part<T: Readable>(
        &self,
        node: &Node,
        what: &str,
        text: &str,
        attributes: &Attributes,
    ) -> Result<T> {
        convert(node, what, &self.evaluate(node, text.trim(), &attributes.names()))
    }
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// Adds the names in every text under a node that passes `is_wanted`.
pub fn gather_names<'a>(
    node: &'a Node,
    is_wanted: fn(&str) -> bool,
    names: &mut BTreeSet<&'a str>,
) {
    match &node.value {
        Value::Plain(text) | Value::Quoted(text) if is_wanted(text) => {
            names.extend(text.split(|each| !is_in_name(each)))
        }
        Value::List(items) => items.iter().for_each(|item| gather_names(item, is_wanted, names)),
        Value::Map(entries) => {
            entries.iter().for_each(|each| gather_names(&each.1, is_wanted, names))
        }
        _ => {}
    }
}

/// A type that a value in a file can have.
pub trait Readable: Sized {
    const EXPECTED: &str;
    const IS_WHOLE: bool = false;
    fn from_computed(value: &Computed) -> Option<Self>;
    /// From unquoted text that is no expression.
    fn from_word(_word: &str) -> Option<Self> {
        None
    }
}

impl Readable for f64 {
    const EXPECTED: &str = "a number, with no unit";
    fn from_computed(value: &Computed) -> Option<Self> {
        value.as_float().filter(|number| !number.is_nan())
    }
}

impl Readable for i64 {
    const EXPECTED: &str = "a whole number below 2^63";
    const IS_WHOLE: bool = true;
    fn from_computed(value: &Computed) -> Option<Self> {
        let exact = |number: &f64| number.fract() == 0.0;
        value
            .as_int()
            .or(value.as_float().filter(exact).map(|whole| whole as i128))?
            .try_into()
            .ok()
    }
}

impl Readable for u64 {
    const EXPECTED: &str = "a whole number from 0 to 2^63";
    const IS_WHOLE: bool = true;
    fn from_computed(value: &Computed) -> Option<Self> {
        i64::from_computed(value)?.try_into().ok()
    }
}

impl Readable for bool {
    const EXPECTED: &str = "true or false";
    fn from_computed(value: &Computed) -> Option<Self> {
        match value {
            Computed::Text(word) => Self::from_word(word),
            _ => u64::from_computed(value).map(|number| number != 0),
        }
    }

    fn from_word(word: &str) -> Option<Self> {
        quantity::switch(word).ok()
    }
}

impl Readable for String {
    const EXPECTED: &str = "text";
    fn from_computed(value: &Computed) -> Option<Self> {
        Some(value.to_string())
    }

    fn from_word(word: &str) -> Option<Self> {
        (!word.is_empty()).then(|| word.into())
    }
}

fn convert<T: Readable>(node: &Node, what: &str, value: &Slot) -> Result<T> {
    let value = match value {
        Ok(value) => value,
        Err(unread) => return T::from_word(&unread.text).ok_or_else(|| unread.cause.clone()),
    };
    let read = T::from_computed(value).ok_or_else(|| {
        node.error(format!("{what} is `{:.200}`; it must be {}", value.to_string(), T::EXPECTED))
    })?;
    // `1.000` and a spreadsheet's `1.23E+09` are whole, and may not be what they seem.
    if let Some(text) = node.text().ok().filter(|text| T::IS_WHOLE && text.contains('.'))
        && text.parse::<f64>().is_ok_and(|number| number >= 0.0)
    {
        node.locate(quantity::count::<u64>(text).map_err(|cause| cause.at(what)))?;
    }
    Ok(read)
}

impl Attributes {
    fn names(&self) -> Names {
        let farthest_first = self.entries.iter().rev();
        farthest_first.map(|each| (each.key.replace('-', "_"), each.value.clone())).collect()
    }

    /// The keys that are not inherited.
    pub fn own(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.entries.iter().filter(|each| each.distance == 0).map(|each| (&*each.key, &each.node))
    }

    /// Attributes that no file states; errors give them the place of `at`.
    pub fn numbers<'a>(pairs: impl IntoIterator<Item = (&'a str, f64)>, at: &Node) -> Self {
        let node = Node { value: Value::Null, tag: None, file: at.file.clone(), line: at.line };
        let entry = |(key, number): (&str, f64)| Entry {
            key: key.into(),
            node: node.clone(),
            value: Ok(if number.fract() == 0.0 {
                Computed::Int(number as i128)
            } else {
                Computed::Float(number)
            }),
            distance: 0,
        };
        Self { entries: pairs.into_iter().map(entry).collect() }
    }

    pub fn has(&self, key: &str) -> bool {
        let key = letters(key);
        self.entries.iter().any(|each| letters(&each.key) == key)
    }

    pub fn only(&self, keys: &[&str]) -> Self {
        let keys: Vec<String> = keys.iter().map(|key| letters(key)).collect();
        let is_wanted = |each: &&Entry| keys.contains(&letters(&each.key));
        Self { entries: self.entries.iter().filter(is_wanted).cloned().collect() }
    }

    pub fn inherited(&self) -> Self {
        Self { entries: self.entries.iter().filter(|each| each.distance > 0).cloned().collect() }
    }

    /// The numbers, switches and words, with each expression worked out.
    pub fn to_json(&self) -> serde_json::Map<String, serde_json::Value> {
        let entry = |each: &Entry| {
            let value = match &each.value {
                Ok(Computed::Bool(on)) => (*on).into(),
                Ok(Computed::Int(whole)) => i64::try_from(*whole).ok()?.into(),
                Ok(Computed::Float(number)) => serde_json::Number::from_f64(*number)?.into(),
                Ok(Computed::Text(text)) => (**text).into(),
                Err(unread) if !unread.text.is_empty() => unread.text.as_str().into(),
                _ => return None,
            };
            Some((each.key.replace('-', "_"), value))
        };
        self.entries.iter().filter_map(entry).collect()
    }

    /// Takes the attributes of `outer` that these lack.
    pub fn inherit(&mut self, outer: &Attributes) {
        let own: BTreeSet<String> = self.entries.iter().map(|each| letters(&each.key)).collect();
        let first = self.entries.last().map_or(1, |last| last.distance + 1);
        let lacking = outer.entries.iter().filter(|each| !own.contains(&letters(&each.key)));
        self.entries
            .extend(lacking.map(|each| Entry { distance: first + each.distance, ..each.clone() }));
    }

    /// The nearest of `keys`, which are synonyms, and of those the first.
    fn entry(&self, keys: &[&str]) -> Result<Option<&Entry>> {
        let under = |key: &str| {
            let key = letters(key);
            self.entries.iter().filter(move |each| letters(&each.key) == key)
        };
        let found =
            keys.iter().filter_map(|key| under(key).next()).min_by_key(|each| each.distance);
        if let Some(found) = found {
            let repeats = under(&found.key).filter(|each| each.distance == found.distance);
            agreed(&found.key, repeats.map(|each| &each.node))?;
        }
        Ok(found)
    }

    pub fn node(&self, keys: &[&str]) -> Result<Option<&Node>> {
        Ok(self.entry(keys)?.map(|entry| &entry.node))
    }

    pub fn get<T: Readable>(&self, keys: &[&str]) -> Result<Option<T>> {
        self.entry(keys)?.map(|each| convert(&each.node, &each.key, &each.value)).transpose()
    }
}
