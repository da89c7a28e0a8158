//! JSON in and out, with errors that name the place.

use std::fmt::Display;

use serde::Serialize;
use serde::de::{Deserialize, DeserializeOwned};
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::base::error::ensure;
use crate::{Error, Result};

/// Parses a whole text; an error names the key's path, the line and the column.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    let text = text.trim_start_matches('\u{feff}');
    // Tracking the path is slow, so it is done only to explain a failure.
    serde_json::from_str(text).map_err(|plain| {
        let mut reader = serde_json::Deserializer::from_str(text);
        match serde_path_to_error::deserialize::<_, T>(&mut reader) {
            Err(located) => locate(located),
            Ok(_) => Error::invalid(plain.to_string()),
        }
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
    serde_path_to_error::deserialize(value).map_err(locate)
}

fn locate(error: serde_path_to_error::Error<impl Display>) -> Error {
    let cause = Error::invalid(error.inner().to_string());
    // A syntax error between two keys has a line and a column, but no key.
    match error.path().iter().next_back() {
        None | Some(Segment::Unknown) => cause,
        Some(_) => cause.at(error.path()),
    }
}

/// One line of JSON.
pub(crate) fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have text keys, so they always serialise")
}
