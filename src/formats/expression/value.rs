//! What an expression can be worth.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::base::error::check_limit;
use crate::{Error, Result};

/// The most items and letters in one value. Values share their parts, so a few lines could
/// otherwise describe one that takes for ever to compare.
pub const MAX_WEIGHT: usize = 1 << 16;
const MAX_DEPTH: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(Arc<str>),
    List(Arc<[Value]>),
    Map(Arc<BTreeMap<String, Value>>),
}

impl Value {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub fn list(items: Vec<Self>) -> Result<Self> {
        Self::List(items.into()).bounded()
    }

    pub fn map(entries: impl IntoIterator<Item = (impl Into<String>, Self)>) -> Self {
        Self::Map(Arc::new(entries.into_iter().map(|(key, value)| (key.into(), value)).collect()))
    }

    /// The value, unless it is past the limits.
    pub fn bounded(self) -> Result<Self> {
        self.weigh(0, &mut 0).map(|()| self)
    }

    /// Its items and letters, counted no further than the limit.
    pub(super) fn weight(&self) -> usize {
        let mut weight = 0;
        let _ = self.weigh(0, &mut weight);
        weight
    }

    fn weigh(&self, depth: usize, weight: &mut usize) -> Result<()> {
        *weight += if let Self::Text(text) = self { 1 + text.len() } else { 1 };
        check_limit("items and letters in one value", *weight, MAX_WEIGHT)?;
        check_limit("levels in one value", depth, MAX_DEPTH)?;
        match self {
            Self::List(items) => items.iter().try_for_each(|item| item.weigh(depth + 1, weight)),
            Self::Map(map) => map.values().try_for_each(|item| item.weigh(depth + 1, weight)),
            _ => Ok(()),
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::None => false,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
            Self::Map(map) => !map.is_empty(),
            number => number.as_float() != Some(0.0),
        }
    }

    /// As in Python, `True` is 1.
    pub fn as_int(&self) -> Option<i128> {
        match *self {
            Self::Bool(on) => Some(on.into()),
            Self::Int(whole) => Some(whole),
            _ => None,
        }
    }

    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Float(number) => Some(number),
            _ => self.as_int().map(|whole| whole as f64),
        }
    }

    /// `self[key]`, which `self.key` means too.
    pub(super) fn item(&self, key: &Self) -> Result<Self> {
        let found = match (self, key, key.as_int()) {
            (Self::Map(map), _, _) => map.get(&key.to_string()),
            (Self::List(items), _, Some(index)) => {
                let index = if index < 0 { index + items.len() as i128 } else { index };
                usize::try_from(index).ok().and_then(|index| items.get(index))
            }
            _ => None,
        };
        found.cloned().ok_or_else(|| Error::invalid(format!("there is no item `{key}`")))
    }
}

impl From<&serde_json::Value> for Value {
    fn from(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::None,
            Json::Bool(on) => Self::Bool(*on),
            Json::Number(number) => number
                .as_i128()
                .map_or_else(|| Self::Float(number.as_f64().unwrap_or(f64::NAN)), Self::Int),
            Json::String(text) => Self::text(text),
            Json::Array(items) => Self::List(items.iter().map(Self::from).collect()),
            Json::Object(map) => Self::map(map.iter().map(|(key, value)| (key, value.into()))),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Bool(on) => f.write_str(if *on { "True" } else { "False" }),
            Self::Int(whole) => write!(f, "{whole}"),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Text(text) => f.write_str(text),
            Self::List(items) => {
                write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Map(map) => {
                let entries: Vec<_> =
                    map.iter().map(|(key, item)| format!("{key}: {item}")).collect();
                write!(f, "{{{}}}", entries.join(", "))
            }
        }
    }
}
