//! A chain's file.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Chain, StageOption};
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::formats::lenient::Bytes;
use crate::formats::spelling::near_miss;
use crate::formats::{files, json};

/// Version 2 added `options`. A chain without them is still written as version 1.
const VERSION: u64 = 2;

const KEYS: [&str; 9] =
    ["ftime", "btime", "x", "xbar", "ftmp", "btmp", "ftmp_nograd", "options", "version"];
/// As the aliases of [`ChainFile`].
const SPELLINGS: [&str; 8] = [
    "fwd_time",
    "forward_time",
    "bwd_time",
    "backward_time",
    "fwd_tmp",
    "fwd_mem_tmp",
    "bwd_tmp",
    "bwd_mem_tmp",
];
/// Keys that only say what the chain is. Their text is carried along.
const LABELS: [&str; 6] = ["name", "description", "comment", "notes", "model", "source"];

/// Read as floats, so that a size past the limit is refused as that.
type Size = Bytes<f64>;

#[derive(Deserialize)]
#[serde(expecting = "an object with ftime, btime, x, xbar, ftmp and btmp")]
struct ChainFile {
    #[serde(alias = "fwd_time", alias = "forward_time")]
    ftime: Vec<f64>,
    #[serde(alias = "bwd_time", alias = "backward_time")]
    btime: Vec<f64>,
    x: Vec<Size>,
    xbar: Vec<Size>,
    #[serde(alias = "fwd_tmp", alias = "fwd_mem_tmp")]
    ftmp: Vec<Size>,
    #[serde(alias = "bwd_tmp", alias = "bwd_mem_tmp")]
    btmp: Vec<Size>,
    ftmp_nograd: Option<Vec<Size>>,
    options: Option<Vec<Vec<WrittenOption>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with btime, xbar, ftmp and btmp")]
struct WrittenOption {
    ftime: Option<f64>,
    btime: f64,
    xbar: Size,
    ftmp: Size,
    btmp: Size,
}

impl Chain {
    /// Reads a chain from the text of its file.
    pub fn parse(text: &str) -> Result<Self> {
        let keys = json::parse_versioned(text, VERSION)?;
        check_keys(&keys)?;
        let file: ChainFile = json::parse(text)?;
        let mut chain = Self::new(
            file.ftime,
            file.btime,
            list("x", &file.x, size)?,
            list("xbar", &file.xbar, size)?,
            list("ftmp", &file.ftmp, size)?,
            list("btmp", &file.btmp, size)?,
        )?;
        if let Some(sizes) = &file.ftmp_nograd {
            chain = chain.with_ftmp_nograd(list("ftmp_nograd", sizes, size)?)?;
        }
        if let Some(stages) = &file.options {
            let read = |(stage, written): (usize, &Vec<WrittenOption>)| {
                let ftime = chain.ftime().get(stage).copied().unwrap_or(0.0);
                list(&format!("options[{stage}]"), written, |option| option.read(ftime))
            };
            let options = stages.iter().enumerate().map(read).collect::<Result<_>>()?;
            chain = chain.with_options(options)?;
        }
        for (key, value) in keys.into_iter().filter(|(key, _)| LABELS.contains(&key.as_str())) {
            match value {
                Value::String(text) => chain.labels.push((key, text)),
                Value::Null => {}
                _ => bail!("{key}: it must be text"),
            }
        }
        Ok(chain)
    }

    /// The text of the chain's file.
    pub fn to_json(&self) -> String {
        let mut file = json!({"version": if self.has_options() { VERSION } else { 1 }});
        for (key, text) in &self.labels {
            file[key] = text.as_str().into();
        }
        put(&mut file, [("ftime", self.ftime()), ("btime", self.btime())]);
        put(&mut file, [("x", self.x()), ("xbar", self.xbar())]);
        put(&mut file, [("ftmp", self.ftmp()), ("btmp", self.btmp())]);
        put(&mut file, self.ftmp_nograd.iter().map(|sizes| ("ftmp_nograd", sizes)));
        if self.has_options() {
            let further = (0..self.stages()).map(|stage| &self.options(stage)[1..]);
            file["options"] = json!(further.collect::<Vec<_>>());
        }
        file.to_string()
    }

    /// Reads a chain's file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        files::load(path.as_ref(), Self::parse)
    }

    /// Writes the chain's file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::write(path.as_ref(), self.to_json() + "\n")
    }
}

fn put(file: &mut Value, lists: impl IntoIterator<Item = (&'static str, impl Serialize)>) {
    for (key, list) in lists {
        file[key] = json!(list);
    }
}

/// Before anything is missed, so that a misspelt key is reported as that.
fn check_keys(keys: &BTreeMap<String, Value>) -> Result<()> {
    let known = || KEYS.into_iter().chain(SPELLINGS).chain(LABELS);
    let Some(key) = keys.keys().find(|key| known().all(|name| name != *key)) else { return Ok(()) };
    match near_miss(key, known()) {
        Some(meant) => bail!("unknown field `{key}`; did you mean `{meant}`?"),
        None => bail!("unknown field `{key}`; a chain has {}", KEYS.join(", ")),
    }
}

impl WrittenOption {
    fn read(&self, ftime: f64) -> Result<StageOption> {
        let bytes = |key: &str, value| size(value).map_err(|error| error.at(key));
        Ok(StageOption {
            ftime: self.ftime.unwrap_or(ftime),
            btime: self.btime,
            xbar: bytes("xbar", &self.xbar)?,
            ftmp: bytes("ftmp", &self.ftmp)?,
            btmp: bytes("btmp", &self.btmp)?,
        })
    }
}

fn list<T, U>(name: &str, items: &[T], read: impl Fn(&T) -> Result<U>) -> Result<Vec<U>> {
    let place = |(index, item)| read(item).map_err(|error| error.at(format!("{name}[{index}]")));
    items.iter().enumerate().map(place).collect()
}

fn size(&Bytes(size): &Size) -> Result<u64> {
    ensure!(
        size >= 0.0 && size.fract() == 0.0,
        "the size is {size}; it must be a whole number, 0 or more"
    );
    Ok(size as u64)
}
