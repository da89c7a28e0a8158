//! A result as one JSON object, read by JSON pointer.

use serde::Serialize;
use serde_json::Value;

use crate::{Error, Result};

/// What the command prints with `--json`, read by JSON pointer (RFC 6901).
///
/// ```
/// let report = plansmith::Report::parse(r#"{"rows": [{"time_s": 1.5}]}"#)?;
/// assert_eq!(report.f64("/rows/0/time_s")?, 1.5);
/// # Ok::<(), plansmith::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Report(Value);

impl Report {
    pub(crate) fn of(result: &impl Serialize) -> Self {
        Self(serde_json::json!(result))
    }

    /// Reads a result that was saved as JSON.
    pub fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map(Self).map_err(|cause| Error::invalid(cause.to_string()))
    }

    /// Whether there is a value other than null at `pointer`.
    pub fn has(&self, pointer: &str) -> bool {
        self.0.pointer(pointer).is_some_and(|value| !value.is_null())
    }

    /// The number at `pointer`.
    pub fn f64(&self, pointer: &str) -> Result<f64> {
        self.read(pointer, "a number", Value::as_f64)
    }

    /// The whole number at `pointer`, with all its digits.
    pub fn u64(&self, pointer: &str) -> Result<u64> {
        self.read(pointer, "a whole number from 0", Value::as_u64)
    }

    /// The boolean at `pointer`.
    pub fn bool(&self, pointer: &str) -> Result<bool> {
        self.read(pointer, "true or false", Value::as_bool)
    }

    /// The text at `pointer`.
    pub fn text(&self, pointer: &str) -> Result<&str> {
        self.read(pointer, "text", Value::as_str)
    }

    /// How many items the list at `pointer` has, or how many keys the object.
    pub fn length(&self, pointer: &str) -> Result<usize> {
        self.read(pointer, "a list or an object", |value| {
            value.as_array().map(Vec::len).or(value.as_object().map(|keys| keys.len()))
        })
    }

    /// The JSON of the part at `pointer`; the empty pointer gives the whole.
    pub fn json(&self, pointer: &str) -> Result<String> {
        self.read(pointer, "a value", |value| Some(value.to_string()))
    }

    fn read<'a, T>(
        &'a self,
        pointer: &str,
        wanted: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<T> {
        let Some(value) = self.0.pointer(pointer) else {
            return Err(Error::invalid(format!("the report has nothing at {pointer:?}")));
        };
        convert(value).ok_or_else(|| {
            let found = value.to_string();
            Error::invalid(format!("{pointer:?} is {found:.60}, not {wanted}"))
        })
    }
}
