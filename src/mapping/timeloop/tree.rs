//! Reading YAML nodes the way Timeloop's files spell them.

use crate::Result;
use crate::formats::spelling::near_miss;
use crate::formats::yaml::{Node, Value};

/// A key or keyword in lower case, with underscores for hyphens.
pub fn plain(word: &str) -> String {
    word.trim().to_lowercase().replace('-', "_")
}

/// The one value among repeats of a key, which must agree.
pub fn agreed<'a>(
    key: &str,
    mut repeats: impl Iterator<Item = &'a Node>,
) -> Result<Option<&'a Node>> {
    let Some(first) = repeats.next() else { return Ok(None) };
    match repeats.find(|other| *other != first) {
        Some(other) => {
            Err(other
                .error(format!("`{key}` is also given at {}, with another value", first.place())))
        }
        None => Ok(Some(first)),
    }
}

impl Node {
    pub(crate) fn entries(&self) -> Result<&[(String, Node)]> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Null => Ok(&[]),
            _ => Err(self.error("expected a map of keys and values")),
        }
    }

    pub(crate) fn items(&self) -> Result<&[Node]> {
        match &self.value {
            Value::List(items) => Ok(items),
            Value::Null => Ok(&[]),
            _ => Err(self.error("expected a list")),
        }
    }

    /// A list's items, or the node alone.
    pub(crate) fn one_or_many(&self) -> &[Node] {
        self.items().unwrap_or(std::slice::from_ref(self))
    }

    pub(crate) fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Plain(text) | Value::Quoted(text) => Ok(text),
            _ => Err(self.error("expected a name or a number")),
        }
    }

    /// Whether it holds no scalar at all.
    pub(crate) fn is_empty(&self) -> bool {
        match &self.value {
            Value::Null => true,
            Value::List(items) => items.iter().all(Node::is_empty),
            Value::Map(entries) => entries.iter().all(|(_, node)| node.is_empty()),
            _ => false,
        }
    }

    /// Whether a word appears in any key or text.
    pub(crate) fn mentions(&self, word: &str) -> bool {
        match &self.value {
            Value::Null => false,
            Value::Plain(text) | Value::Quoted(text) => text.contains(word),
            Value::List(items) => items.iter().any(|item| item.mentions(word)),
            Value::Map(entries) => {
                entries.iter().any(|(key, node)| key == word || node.mentions(word))
            }
        }
    }

    /// Every value that is not null under a key, in any case and with hyphens or underscores.
    pub(crate) fn get_all<'a>(
        &'a self,
        key: &str,
    ) -> Result<impl Iterator<Item = &'a Node> + use<'a>> {
        let key = plain(key);
        Ok(self
            .entries()?
            .iter()
            .filter(move |(name, node)| node.value != Value::Null && plain(name) == key)
            .map(|(_, node)| node))
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<&Node>> {
        agreed(key, self.get_all(key)?)
    }

    /// The value under a user's own name, whose case matters.
    pub(crate) fn get_exact(&self, key: &str) -> Result<Option<&Node>> {
        agreed(key, self.entries()?.iter().filter(|(name, _)| name == key).map(|(_, node)| node))
    }

    pub(crate) fn require(&self, key: &str) -> Result<&Node> {
        self.get(key)?.ok_or_else(|| self.error(format!("`{key}` is missing")))
    }

    /// The items of the list under a key; none if it is missing.
    pub(crate) fn list(&self, key: &str) -> Result<&[Node]> {
        self.get(key)?.map_or(Ok(&[]), Node::items)
    }

    /// Refuses a key that is not one of `known`, unless it holds nothing.
    pub(crate) fn only_keys(&self, what: &str, known: &[&str]) -> Result<()> {
        match self
            .entries()?
            .iter()
            .find(|(key, node)| !node.is_empty() && !known.contains(&plain(key).as_str()))
        {
            Some((key, node)) => {
                let hint = match near_miss(key, known.iter().copied()) {
                    Some(meant) => format!("write `{meant}`"),
                    None => format!("the keys are {}", known.join(", ")),
                };
                Err(node.error(format!("`{key}` is not supported in {what}; {hint}")))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn remove(&mut self, keys: &[&str]) {
        if let Value::Map(entries) = &mut self.value {
            entries.retain(|(key, _)| !keys.contains(&plain(key).as_str()));
        }
    }

    /// Gives an error this node's place.
    pub(crate) fn locate<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.at(self.place()))
    }

    /// One map with the entries of all, or `None` if there are none.
    pub(crate) fn joined<'a>(maps: impl IntoIterator<Item = &'a Node>) -> Result<Option<Node>> {
        let mut maps = maps.into_iter().peekable();
        let Some(&first) = maps.peek() else { return Ok(None) };
        let mut entries = Vec::new();
        for map in maps {
            entries.extend_from_slice(map.entries()?);
        }
        Ok(Some(Node {
            value: Value::Map(entries),
            tag: None,
            file: first.file.clone(),
            line: first.line,
        }))
    }
}
