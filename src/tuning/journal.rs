//! The journal: a heading line, then one line of JSON for each result.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Space, Trial};
use crate::base::error::{bail, ensure};
use crate::formats::files::io_error;
use crate::formats::json;
use crate::{Error, Result};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Heading {
    version: Option<u64>,
    label: String,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    trial: Trial,
    config: Value,
}

/// Holds the file's lock, so that two runs cannot share it.
pub(super) struct Journal {
    file: File,
    path: PathBuf,
}

impl Journal {
    /// Opens or makes the file, and hands each result in it to `replay`.
    pub(super) fn open(
        path: &Path,
        label: &str,
        space: &Space,
        replay: impl FnMut(Trial) -> Result<()>,
    ) -> Result<Self> {
        let failed = |cause| io_error(path, cause);
        let mut file =
            File::options().read(true).append(true).create(true).open(path).map_err(failed)?;
        // A file system without locks is no reason to stop.
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            bail!("{}: another run is using this journal", path.display());
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(failed)?;
        let whole = without_torn_line(&bytes);
        let text = str::from_utf8(whole).map_err(|cause| Error::invalid(cause.to_string()));
        let results = text.and_then(|text| read(text, label, space, replay));
        let kept = if results.map_err(|error| error.at(path.display()))? > 0 { whole } else { &[] };
        file.set_len(kept.len() as u64).map_err(failed)?;
        let mut journal = Self { file, path: path.into() };
        if kept.is_empty() {
            journal.write_line(json::to_string(&Heading {
                version: Some(VERSION),
                label: label.into(),
            }))?;
        } else if !kept.ends_with(b"\n") {
            journal.write_line(String::new())?;
        }
        Ok(journal)
    }

    pub(super) fn append(&mut self, trial: &Trial, space: &Space) -> Result<()> {
        self.write_line(json::to_string(&Entry {
            trial: trial.clone(),
            config: space.value(trial.index),
        }))
    }

    /// The line is on the disk when this returns; if that fails, no part of it stays.
    fn write_line(&mut self, line: String) -> Result<()> {
        let write = |mut file: &File| -> io::Result<()> {
            let length = file.metadata()?.len();
            let written = file.write_all((line + "\n").as_bytes()).and_then(|()| file.sync_data());
            written.inspect_err(|_| drop(file.set_len(length)))
        };
        write(&self.file).map_err(|cause| io_error(&self.path, cause))
    }
}

/// A crash in the middle of a write leaves the start of an entry at the end.
fn without_torn_line(bytes: &[u8]) -> &[u8] {
    let Some(end) = bytes.iter().rposition(|&byte| byte == b'\n') else { return bytes };
    let torn = serde_json::from_slice::<Value>(&bytes[end + 1..]).is_err();
    if torn { &bytes[..=end] } else { bytes }
}

/// Returns how many results there were.
fn read(
    text: &str,
    label: &str,
    space: &Space,
    mut replay: impl FnMut(Trial) -> Result<()>,
) -> Result<usize> {
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let Some((_, heading)) = lines.next() else { return Ok(0) };
    let heading: Heading =
        json::parse_versioned(heading, VERSION).map_err(|e| e.at("the heading"))?;
    let mut results = 0;
    for (number, line) in lines {
        let theirs = &heading.label;
        ensure!(
            theirs == label,
            "its results are of {theirs:?}, not {label:?}; use another journal"
        );
        let entry = json::parse(line).and_then(|Entry { trial, config }| {
            let index = trial.index;
            ensure!(
                index < space.count() && space.value(index) == config,
                "the space has changed: its configuration {index} is not the one tried here"
            );
            replay(trial)
        });
        entry.map_err(|error| error.at(format!("line {number}")))?;
        results += 1;
    }
    Ok(results)
}
