//! Which column of a table of buffers holds what.

use crate::Result;
use crate::base::error::bail;
use crate::formats::spelling::near_miss;
use crate::formats::table::Table;

/// The names of one column. Those in `fallbacks` may also be labels, so they yield to the others.
pub(super) struct ColumnNames {
    own: &'static [&'static str],
    fallbacks: &'static [&'static str],
}

const fn names(own: &'static [&'static str], fallbacks: &'static [&'static str]) -> ColumnNames {
    ColumnNames { own, fallbacks }
}

pub(super) const ID: ColumnNames = names(&["id", "buffer", "buffer_id"], &["name", "tensor"]);
pub(super) const LOWER: ColumnNames = names(&["lower", "begin", "start"], &["first_use"]);
pub(super) const UPPER: ColumnNames = names(&["upper", "end"], &["last_use"]);
pub(super) const SIZE: ColumnNames =
    names(&["size"], &["bytes", "size_bytes", "nbytes", "num_bytes"]);
pub(super) const ALIGNMENT: ColumnNames =
    names(&["alignment", "align", "alignment_bytes", "align_bytes"], &[]);
pub(super) const OFFSET: ColumnNames = names(&["offset", "offset_bytes", "fixed_offset"], &[]);
pub(super) const HINT: ColumnNames = names(&["hint", "offset_hint"], &[]);
pub(super) const GAPS: ColumnNames = names(&["gaps"], &[]);
pub(super) const DEVICE: ColumnNames =
    names(&["device", "device_id", "arena", "pool", "memory_space", "mem_id"], &[]);

pub(super) const USES: ColumnNames = names(&["uses", "accesses"], &[]);

const ALL: [ColumnNames; 10] =
    [ID, LOWER, UPPER, SIZE, ALIGNMENT, OFFSET, HINT, GAPS, DEVICE, USES];

/// A column with one of these words in its name says something about where a buffer may lie.
const WEIGHTY: [&str; 34] = [
    "align",
    "aligned",
    "alignment",
    "offset",
    "address",
    "addr",
    "fixed",
    "pinned",
    "hint",
    "gap",
    "gaps",
    "device",
    "arena",
    "pool",
    "bank",
    "memory",
    "mem",
    "space",
    "region",
    "capacity",
    "alias",
    "aliases",
    "base",
    "inplace",
    "place",
    "shares",
    "view",
    "stream",
    "pad",
    "padding",
    "contiguous",
    "count",
    "copies",
    "persistent",
];

pub(super) fn known_names() -> Vec<&'static str> {
    ALL.iter().flat_map(ColumnNames::all).collect()
}

impl ColumnNames {
    pub fn all(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.own.iter().chain(self.fallbacks).copied()
    }

    pub fn find(&self, table: &Table) -> Result<Option<usize>> {
        let own: Vec<usize> = self.own.iter().filter_map(|name| table.column(name)).collect();
        if let [a, b, ..] = own[..] {
            bail!("the columns {} and {} mean the same; keep one", table.header[a], table.header[b])
        }
        Ok(own
            .first()
            .copied()
            .or_else(|| self.fallbacks.iter().find_map(|name| table.column(name))))
    }

    pub fn require(&self, table: &Table) -> Result<usize> {
        let Some(column) = self.find(table)? else {
            let near = table.header.iter().find(|name| near_miss(name, self.all()).is_some());
            let hint = near.map_or(String::new(), |name| format!("; is {name:?} meant to be it?"));
            bail!("the header has no column {}{hint}", self.own.join(" or "));
        };
        Ok(column)
    }
}

/// The columns that only label their rows. One that may mean more is refused.
pub(super) fn labels(table: &Table) -> Result<Vec<String>> {
    let found = ALL.iter().map(|names| names.find(table)).collect::<Result<Vec<_>>>()?;
    // Too many labels, such as `user`, are a slip away from `uses`.
    let absent = ALL.iter().zip(&found).take(ALL.len() - 1).filter(|(_, column)| column.is_none());
    let absent: Vec<&str> = absent.flat_map(|(names, _)| names.all()).collect();
    let mut labels = Vec::new();
    for (column, name) in table.header.iter().enumerate() {
        if found.contains(&Some(column)) || name.is_empty() {
            continue;
        }
        let words = words(name);
        if words.first().is_none_or(|first| first != "note") {
            let remedy = format!("if it is only a label, name it note_{name}");
            if let Some(meant) = near_miss(name, absent.iter().copied()) {
                bail!("the column {name:?} is not known; is it {meant}? Or, {remedy}");
            }
            if words.iter().any(|word| WEIGHTY.contains(&word.as_str())) {
                let read = ALL.map(|names| names.own[0]).join(", ");
                bail!("the column {name:?} may change the plan, and is none of {read}; {remedy}");
            }
        }
        labels.push(name.clone());
    }
    Ok(labels)
}

/// In lower case, cut at separators and where a capital follows a small letter.
fn words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let humps = letters.chunk_by(|a, b| !(a.is_lowercase() && b.is_uppercase()));
    let words = humps.flat_map(|hump| hump.split(|letter| !letter.is_alphabetic()));
    words.map(|word| word.iter().collect::<String>().to_lowercase()).collect()
}
