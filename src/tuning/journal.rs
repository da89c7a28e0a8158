//! The journal: a heading line, then one line of JSON for each result. It is only ever appended to,
//! so a later heading replaces an earlier one, and a later result a failure.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::catalog::Catalog;
use super::{Goal, Options, Trial};
use crate::base::error::{bail, ensure};
use crate::formats::files::io_error;
use crate::formats::json;
use crate::{Error, Result};

/// Version 2 added the goal, and version 3 named metrics and repeated measurements.
const VERSION: u64 = 3;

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
    version: Option<u64>,
    pub goal: Option<Goal>,
    /// Results of configurations that are no longer in the space.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub left_out: usize,
}

impl Journal {
    /// Opens or makes the file, and gives its results under their numbers in `catalog`.
    pub(super) fn open(
        path: &Path,
        label: &str,
        catalog: &mut Catalog,
        options: &Options,
    ) -> Result<(Self, Vec<Trial>)> {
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
        let (heading, entries) = text.and_then(|text| read(text, label)).map_err(in_file)?;
        let kept = if entries.is_empty() { &[] } else { whole };
        let (trials, left_out) = locate(entries, catalog, options).map_err(in_file)?;
        let kept = (kept.len() as u64, kept.last().is_none_or(|&byte| byte == b'\n'));
        let (version, goal) = heading.map_or((None, None), |it| (it.version, it.goal));
        Ok((Self { file, path: path.into(), kept, version, goal, left_out }, trials))
    }

    /// Makes the file ready for this run's results.
    pub(super) fn begin(&mut self, label: &str, goal: Goal) -> Result<()> {
        let (length, has_line_break) = self.kept;
        self.file.set_len(length).map_err(|cause| io_error(&self.path, cause))?;
        if !has_line_break {
            self.write_line(String::new())?;
        }
        if length == 0 || (self.version, self.goal) != (Some(VERSION), Some(goal)) {
            let heading = Heading { version: Some(VERSION), label: label.into(), goal: Some(goal) };
            self.write_line(json::to_string(&heading))?;
        }
        Ok(())
    }

    pub(super) fn append(&mut self, trial: &Trial, config: Value) -> Result<()> {
        self.write_line(json::to_string(&Entry { trial: trial.clone(), config }))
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

/// The last heading, and the entries. Failures under another label are of a
/// command that has been mended since, and count for nothing.
fn read(text: &str, label: &str) -> Result<(Option<Heading>, Entries)> {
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
    Ok((Some(heading), entries))
}

/// The results that stand, of configurations that are in the space, and the number of the others.
fn locate(
    entries: Entries,
    catalog: &mut Catalog,
    options: &Options,
) -> Result<(Vec<Trial>, usize)> {
    let first_success =
        entries.iter().find(|(_, entry)| entry.trial.value.is_some()).map(|it| it.0);
    let (mut trials, mut left_out) = (Vec::<Option<Trial>>::new(), 0);
    // For each configuration: its last result's position and former index, and its count of results.
    let mut latest: HashMap<usize, (usize, usize, usize)> = HashMap::new();
    for (number, Entry { mut trial, config }) in entries {
        let Ok(index) = catalog.find(&config, &[trial.index]) else {
            left_out += 1;
            continue;
        };
        let lacking =
            |error| Error::invalid(format!("line {number}: {error}; use another journal"));
        trial.complete(options).map_err(lacking)?;
        let mut repeat = 0;
        if let Some(&(position, former, count)) = latest.get(&index) {
            let has_failed = trials[position].as_ref().is_some_and(|old| old.value.is_none());
            if trial.repeat == 0 && has_failed && count == 1 {
                trials[position] = None;
            } else if trial.repeat == 0 {
                // A list that held a configuration twice may now hold it once.
                ensure!(
                    (former, trial.index) != (index, index),
                    "line {number}: configuration {index} already has a result"
                );
                continue;
            } else {
                repeat = count;
            }
        }
        latest.insert(index, (trials.len(), trial.index, repeat + 1));
        trials.push(Some(Trial { index, repeat, ..trial }));
    }
    if let Some(number) = first_success {
        ensure!(
            !trials.is_empty(),
            "line {number}: the space has changed, and holds none of the configurations tried here"
        );
    }
    Ok((trials.into_iter().flatten().collect(), left_out))
}
