//! The journal: a heading line, then one line of JSON for each result. It is only ever appended to,
//! so a later heading replaces an earlier one, and a later result a failure.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Goal, Space, Trial};
use crate::base::error::{bail, ensure};
use crate::formats::files::io_error;
use crate::formats::json;
use crate::{Error, Result};

const VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
struct Heading {
    version: Option<u64>,
    label: String,
    /// Version 1 has none.
    goal: Option<Goal>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    trial: Trial,
    config: Value,
}

/// Each with its line number.
type Entries = Vec<(usize, Entry)>;

/// Holds the file's lock, so that two runs cannot share it.
pub(super) struct Journal {
    file: File,
    path: PathBuf,
    /// The bytes that are worth keeping, and whether they end in a line break.
    kept: (u64, bool),
    pub goal: Option<Goal>,
    /// Results of configurations that are no longer in the space.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub left_out: usize,
}

impl Journal {
    /// Opens or makes the file, and gives its results under their indices in `space`.
    pub(super) fn open(path: &Path, label: &str, space: &Space) -> Result<(Self, Vec<Trial>)> {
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
        let in_file = |error: Error| error.at(path.display());
        let (goal, entries) = text.and_then(|text| read(text, label)).map_err(in_file)?;
        let kept = if entries.is_empty() { &[] } else { whole };
        let (trials, left_out) = locate(entries, space).map_err(in_file)?;
        let kept = (kept.len() as u64, kept.last().is_none_or(|&byte| byte == b'\n'));
        Ok((Self { file, path: path.into(), kept, goal, left_out }, trials))
    }

    /// Makes the file ready for this run's results.
    pub(super) fn begin(&mut self, label: &str, goal: Goal) -> Result<()> {
        let (length, has_line_break) = self.kept;
        self.file.set_len(length).map_err(|cause| io_error(&self.path, cause))?;
        if !has_line_break {
            self.write_line(String::new())?;
        }
        if length == 0 || self.goal != Some(goal) {
            let heading = Heading { version: Some(VERSION), label: label.into(), goal: Some(goal) };
            self.write_line(json::to_string(&heading))?;
        }
        Ok(())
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

/// The goal, and the entries. Failures under another label are of a
/// command that has been mended since, and count for nothing.
fn read(text: &str, label: &str) -> Result<(Option<Goal>, Entries)> {
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let Some((_, first)) = lines.next() else { return Ok((None, Vec::new())) };
    let mut heading: Heading =
        json::parse_versioned(first, VERSION).map_err(|e| e.at("the heading"))?;
    let mut entries = Entries::new();
    for (number, line) in lines {
        let at_line = |error: Error| error.at(format!("line {number}"));
        if line.starts_with("{\"version\"") {
            heading = json::parse_versioned(line, VERSION).map_err(at_line)?;
        } else {
            entries.push((number, json::parse(line).map_err(at_line)?));
        }
    }
    let theirs = &heading.label;
    if theirs != label {
        ensure!(
            entries.iter().all(|(_, entry)| entry.trial.value.is_none()),
            "its results are of {theirs:?}, not {label:?}; use another journal"
        );
        return Ok((None, Vec::new()));
    }
    Ok((heading.goal, entries))
}

/// The latest result of each configuration that is in the space, and the number of the others.
fn locate(entries: Entries, space: &Space) -> Result<(Vec<Trial>, usize)> {
    let is_in_place = |Entry { trial, config }: &Entry| {
        trial.index < space.count() && space.value(trial.index) == *config
    };
    let moved = entries.iter().filter(|(_, entry)| !is_in_place(entry));
    let places = space.find(moved.map(|(_, entry)| &entry.config));
    let (mut trials, mut left_out) = (Vec::<Option<(Trial, bool)>>::new(), 0);
    let mut positions = HashMap::new();
    for (number, entry) in &entries {
        let in_place = is_in_place(entry);
        let Some(&index) = in_place.then_some(&entry.trial.index).or(places.get(&entry.config))
        else {
            left_out += 1;
            continue;
        };
        if let Some(&earlier) = positions.get(&index) {
            let earlier: &mut Option<(Trial, bool)> = &mut trials[earlier];
            if let Some((_, was_in_place)) = earlier.as_ref().filter(|old| old.0.value.is_some()) {
                // A list that held a configuration twice may now hold it once.
                ensure!(
                    !(in_place && *was_in_place),
                    "line {number}: configuration {index} already has a result"
                );
                continue;
            }
            *earlier = None;
        }
        positions.insert(index, trials.len());
        trials.push(Some((Trial { index, ..entry.trial.clone() }, in_place)));
    }
    if let Some((number, _)) = entries.iter().find(|(_, entry)| entry.trial.value.is_some()) {
        ensure!(
            !trials.is_empty(),
            "line {number}: the space has changed, and holds none of the configurations tried here"
        );
    }
    Ok((trials.into_iter().flatten().map(|(trial, _)| trial).collect(), left_out))
}
