//! JSON in and out, with errors that name the place. Typed fields take numbers as people type them.

use std::fmt::Display;

use serde::Serialize;
use serde::de::{Deserialize, DeserializeOwned};
use serde_json::Value;
use serde_path_to_error::Segment;

use super::lenient::Lenient;
use crate::base::error::ensure;
use crate::{Error, Result};

/// Parses a whole text; an error names the key's path, the line and the column.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    let text = text.trim_start_matches('\u{feff}');
    // Tracking the path and the units is slow, so it is done only where a plain reading fails.
    serde_json::from_str(text).or_else(|_| {
        let mut reader = serde_json::Deserializer::from_str(text);
        let value = serde_path_to_error::deserialize(Lenient::new(&mut reader)).map_err(locate)?;
        reader.end().map_err(|cause| Error::invalid(cause.to_string()))?;
        Ok(value)
    })
}

/// Parses one of our stored formats, refusing a `version` above `newest` before anything else.
pub(crate) fn parse_versioned<T: DeserializeOwned>(text: &str, newest: u64) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: Option<u64>,
    }
    check_version(parse::<Versioned>(text)?.version, newest)?;
    parse(text)
}

/// A file without a version is version 1.
pub(crate) fn check_version(version: Option<u64>, newest: u64) -> Result<()> {
    let version = version.unwrap_or(1);
    ensure!(
        (1..=newest).contains(&version),
        "version: the file is of version {version}, and this release reads 1 to {newest}"
    );
    Ok(())
}

/// Reads a typed value out of a tree; an error names the key's path.
pub(crate) fn from_value<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T> {
    serde_path_to_error::deserialize(Lenient::new(value)).map_err(locate)
}

fn locate(error: serde_path_to_error::Error<impl Display>) -> Error {
    let cause = Error::invalid(error.inner().to_string());
    // A syntax error between two keys has a line and a column, but no key.
    match error.path().iter().next_back() {
        None | Some(Segment::Unknown) => cause,
        Some(_) => cause.at(error.path()),
    }
}

/// A value as it would be typed: text without its quotes, and anything else as JSON.
pub(crate) fn as_typed(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// One line of JSON.
pub(crate) fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have text keys, so they always serialise")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::formats::lenient::Bytes;

    #[derive(Debug, Default, PartialEq, serde::Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Keys {
        nodes: u32,
        shift: i64,
        prompt_tokens: Option<u32>,
        memory_bytes: u64,
        sizes: Vec<Bytes>,
        memory_gb: f64,
        rate: f64,
        offload: bool,
    }

    #[test]
    fn typed_fields_take_what_people_type() {
        let typed = json!({
            "nodes": 1e4, "shift": "-4k", "prompt_tokens": "4k", "memory_bytes": "80GB",
            "sizes": ["4KiB", 1024.0], "memory_gb": "80 GB", "rate": "1.5k", "offload": "yes",
        });
        let plain = json!({
            "nodes": 10000, "shift": -4000, "prompt_tokens": 4096, "memory_bytes": 80000000000u64,
            "sizes": [4096, 1024], "memory_gb": 80, "rate": 1500, "offload": true,
        });
        let plain: Keys = serde_json::from_value(plain).unwrap();
        assert_eq!(from_value::<Keys>(&typed).unwrap(), plain);
        assert_eq!(parse::<Keys>(&typed.to_string()).unwrap(), plain);
    }

    #[test]
    fn the_error_is_of_the_field_that_cannot_be_read() {
        for (rest, cause) in [
            (r#""nodes": 2.5}"#, "nodes: invalid type: floating point `2.5`"),
            (r#""nodes": "4GB"}"#, "nodes: \"4GB\" is not a whole number"),
            (r#""nodes": "5G"}"#, "nodes: invalid value"),
            (r#""sizes": [1, "1,024"]}"#, "sizes[1]: \"1,024\" is not a size"),
            (r#""memory_bytes": 1e19}"#, "memory_bytes: invalid value"),
            (r#""offload": 2}"#, "offload: invalid type"),
            (r#""node": 2}"#, "unknown field `node`"),
            (r#""rate": 2}"#, "duplicate field `rate`"),
            (r#""nodes": 2} 3"#, "trailing characters"),
        ] {
            let error = parse::<Keys>(&format!("{{\"rate\": \"1k\",\n{rest}")).unwrap_err();
            let error = error.to_string();
            assert!(error.contains(cause) && error.contains("line 2"), "{error}");
        }
    }
}
