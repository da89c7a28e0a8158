//! A validated chain, and its file.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::error::{check_limit, ensure};
use crate::formats::lenient::Bytes;
use crate::formats::{files, json};
use crate::{Error, Result};

const VERSION: u64 = 1;
const MAX_STAGES: usize = 4096;
/// With it, the sizes of the longest chain add up within an `i64`.
const MAX_SIZE: u64 = 1 << 48;
/// With it, the times of the longest schedule add up to a finite number.
const MAX_TIME: f64 = 1e290;

/// The times and sizes of `L` stages and of the loss after them, laid out as ColossalAI's `Chain`.
#[derive(Debug, Clone, PartialEq)]
pub struct Chain {
    name: Option<String>,
    ftime: Vec<f64>,
    btime: Vec<f64>,
    x: Vec<u64>,
    xbar: Vec<u64>,
    ftmp: Vec<u64>,
    btmp: Vec<u64>,
    ftmp_nograd: Option<Vec<u64>>,
}

/// Sizes are read as floats, since programs write `5e8` and `1024.0`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with ftime, btime, x, xbar, ftmp and btmp")]
struct File<Size> {
    version: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    ftime: Vec<f64>,
    btime: Vec<f64>,
    x: Vec<Size>,
    xbar: Vec<Size>,
    ftmp: Vec<Size>,
    btmp: Vec<Size>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ftmp_nograd: Option<Vec<Size>>,
}

impl Chain {
    /// `ftime` and `ftmp` have `L` entries; the others have `L + 1`.
    ///
    /// - `ftime[i]`, `btime[i]`: the times of stage `i`; `btime[L]` is that of the loss.
    /// - `x[i]`: the size of stage `i`'s input, and of its gradient.
    /// - `xbar[i + 1]`: all that stage `i` saves for its backward, with its output.
    /// - `ftmp[i]`: the forward's peak above `xbar[i + 1]`.
    /// - `btmp[i]`: the backward's peak above the level at its start.
    pub fn new(
        ftime: Vec<f64>,
        btime: Vec<f64>,
        x: Vec<u64>,
        xbar: Vec<u64>,
        ftmp: Vec<u64>,
        btmp: Vec<u64>,
    ) -> Result<Self> {
        let stages = ftime.len();
        Self::check_stages(stages)?;
        check_length("btime", btime.len(), stages, stages + 1)?;
        let (ftime, btime) = (checked_times("ftime", ftime)?, checked_times("btime", btime)?);
        check_sizes("x", &x, stages, stages + 1)?;
        check_sizes("xbar", &xbar, stages, stages + 1)?;
        check_sizes("ftmp", &ftmp, stages, stages)?;
        check_sizes("btmp", &btmp, stages, stages + 1)?;
        Ok(Self { name: None, ftime, btime, x, xbar, ftmp, btmp, ftmp_nograd: None })
    }

    pub(crate) fn check_stages(stages: usize) -> Result<()> {
        ensure!(stages > 0, "ftime: the list is empty; a chain has at least one stage");
        check_limit("stages", stages, MAX_STAGES)
    }

    /// Sets each stage's peak above `x[i + 1]` in a forward that saves nothing. The default is
    /// `ftmp`.
    pub fn with_ftmp_nograd(self, sizes: Vec<u64>) -> Result<Self> {
        check_sizes("ftmp_nograd", &sizes, self.stages(), self.stages())?;
        Ok(Self { ftmp_nograd: Some(sizes), ..self })
    }

    /// Reads a chain from the text of its file.
    pub fn parse(text: &str) -> Result<Self> {
        let file: File<Bytes<f64>> = json::parse_versioned(text, VERSION)?;
        let chain = Self::new(
            file.ftime,
            file.btime,
            whole_sizes("x", &file.x)?,
            whole_sizes("xbar", &file.xbar)?,
            whole_sizes("ftmp", &file.ftmp)?,
            whole_sizes("btmp", &file.btmp)?,
        )?;
        let chain = Self { name: file.name, ..chain };
        match file.ftmp_nograd {
            Some(sizes) => chain.with_ftmp_nograd(whole_sizes("ftmp_nograd", &sizes)?),
            None => Ok(chain),
        }
    }

    /// The text of the chain's file.
    pub fn to_json(&self) -> String {
        let Self { name, ftime, btime, x, xbar, ftmp, btmp, ftmp_nograd } = self.clone();
        let version = Some(VERSION);
        json::to_string(&File { version, name, ftime, btime, x, xbar, ftmp, btmp, ftmp_nograd })
    }

    /// Reads a chain's file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        files::load(path.as_ref(), Self::parse)
    }

    /// Writes the chain's file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::write(path.as_ref(), self.to_json() + "\n")
    }

    /// The chain with every size divided by `unit` and rounded up.
    pub fn in_units(&self, unit: u64) -> Result<Self> {
        ensure!(unit > 0, "the unit must be 1 or more");
        let mut chain = self.clone();
        let lists = [&mut chain.x, &mut chain.xbar, &mut chain.ftmp, &mut chain.btmp];
        for size in lists.into_iter().chain(&mut chain.ftmp_nograd).flatten() {
            *size = size.div_ceil(unit);
        }
        Ok(chain)
    }

    /// `L`: the stages, without the loss.
    pub fn stages(&self) -> usize {
        self.ftime.len()
    }

    /// Each stage's forward time.
    pub fn ftime(&self) -> &[f64] {
        &self.ftime
    }

    /// Each stage's backward time, then the time of the loss.
    pub fn btime(&self) -> &[f64] {
        &self.btime
    }

    /// The size of the input, then of each stage's output.
    pub fn x(&self) -> &[u64] {
        &self.x
    }

    /// An unused entry, then all that each stage saves.
    pub fn xbar(&self) -> &[u64] {
        &self.xbar
    }

    /// The temporary memory of each forward that keeps all.
    pub fn ftmp(&self) -> &[u64] {
        &self.ftmp
    }

    /// The temporary memory of each backward, then of the loss.
    pub fn btmp(&self) -> &[u64] {
        &self.btmp
    }

    /// The temporary memory of each forward that saves nothing.
    pub fn ftmp_nograd(&self) -> &[u64] {
        self.ftmp_nograd.as_ref().unwrap_or(&self.ftmp)
    }

    /// One forward and one backward of a stage, or the loss.
    pub(super) fn once(&self, stage: usize) -> f64 {
        self.ftime.get(stage).unwrap_or(&0.0) + self.btime[stage]
    }
}

fn check_length(list: &str, found: usize, stages: usize, wanted: usize) -> Result<()> {
    ensure!(
        found == wanted,
        "{list}: the list has {found} entries; with {stages} stages in ftime it needs {wanted}"
    );
    Ok(())
}

fn checked_times(list: &str, mut times: Vec<f64>) -> Result<Vec<f64>> {
    for (index, time) in times.iter_mut().enumerate() {
        ensure!(
            (0.0..=MAX_TIME).contains(time),
            "{list}[{index}]: the time is {time:?}; it must be from 0 to {MAX_TIME:?}"
        );
        *time = time.abs(); // -0 would not survive the tables bit for bit.
    }
    Ok(times)
}

fn check_sizes(list: &str, sizes: &[u64], stages: usize, wanted: usize) -> Result<()> {
    check_length(list, sizes.len(), stages, wanted)?;
    match sizes.iter().position(|&size| size > MAX_SIZE) {
        Some(index) => Err(Error::limit(format!(
            "{list}[{index}]: the size is past the limit of {MAX_SIZE} bytes"
        ))),
        None => Ok(()),
    }
}

fn whole_sizes(list: &str, sizes: &[Bytes<f64>]) -> Result<Vec<u64>> {
    let whole = |(index, &Bytes(size)): (usize, &Bytes<f64>)| {
        ensure!(
            size >= 0.0 && size.fract() == 0.0,
            "{list}[{index}]: the size is {size}; it must be a whole number, 0 or more"
        );
        Ok(size as u64)
    };
    sizes.iter().enumerate().map(whole).collect()
}
