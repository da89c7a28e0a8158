//! A design's own figures for primitive classes, in the files of Accelergy's table-based plug-in:
//! a `*.table.yaml` that names a technology and a folder, and there one CSV file for each class.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::base::error::{check_limit, ensure};
use crate::formats::table::Table;
use crate::formats::yaml::Node;
use crate::formats::{files, quantity};
use crate::mapping::timeloop::{Attributes, COMPONENT_TABLES, Reader, Scope, letters, plain};

const MAX_CLASSES: usize = 1024;
const FIGURES: [&str; 3] = ["action", "energy", "area"];

/// One action of a class at some attributes and arguments, in picojoules and square micrometres.
pub struct Measurement {
    /// The other columns, by the letters of their names.
    conditions: BTreeMap<String, String>,
    action: String,
    energy: Option<f64>,
    area: Option<f64>,
}

struct TableSet {
    technology: String,
    accuracy: f64,
    classes: BTreeMap<String, Vec<Measurement>>,
}

/// Every set of tables, the most accurate first.
pub struct ComponentTables(Vec<TableSet>);

/// The rows that describe one component.
pub struct Measured<'a> {
    rows: Vec<&'a Measurement>,
    pub area: f64,
}

fn are_equal(cell: &str, value: &serde_json::Value) -> bool {
    match (cell.parse::<f64>(), value.as_f64()) {
        (Ok(cell), Some(value)) => cell == value,
        _ => cell.eq_ignore_ascii_case(value.as_str().unwrap_or(&value.to_string()).trim()),
    }
}

impl Measurement {
    /// `unlisted` says whether a value for which the table has no column still matches.
    fn matches(&self, values: &Attributes, unlisted: bool) -> bool {
        values.to_json().iter().all(|(key, value)| {
            self.conditions.get(&letters(key)).map_or(unlisted, |cell| are_equal(cell, value))
        })
    }
}

fn read_class(path: &Path) -> Result<Vec<Measurement>> {
    let table = Table::parse(&files::read_text(path)?, &FIGURES)?;
    let columns @ [action, energy, area] = FIGURES.map(|name| table.column(name));
    ensure!(!columns.contains(&None), "the table needs the columns {}", FIGURES.join(", "));
    let figure = |text: &str| {
        let figure = quantity::number(text)?;
        ensure!((0.0..=1e100).contains(&figure), "a figure must be 0 or more");
        Ok(figure)
    };
    let others = (0..table.header.len()).filter(|&column| !columns.contains(&Some(column)));
    let measurement = |row| {
        Ok(Measurement {
            action: table.read(row, action, |name| Ok(plain(name)))?.unwrap_or_default(),
            energy: table.read(row, energy, figure)?,
            area: table.read(row, area, figure)?,
            conditions: others
                .clone()
                .map(|column| (letters(&table.header[column]), row.cell(column).to_owned()))
                .collect(),
        })
    };
    table.rows.iter().map(measurement).collect()
}

impl TableSet {
    fn read(node: &Node, scope: &Scope, reader: &Reader) -> Result<Self> {
        node.only_keys(
            "a set of tables",
            &["name", "technology", "accuracy", "path_to_data_dir", "version"],
        )?;
        let named = node.require("path_to_data_dir")?;
        let folder = reader.find_named(named)?;
        let listing =
            named.locate(folder.read_dir().map_err(|cause| files::io_error(&folder, cause)))?;
        let is_table = |path: &PathBuf| {
            path.is_file() && path.extension().is_some_and(|end| end.eq_ignore_ascii_case("csv"))
        };
        let paths: Vec<_> = listing.flatten().map(|entry| entry.path()).filter(is_table).collect();
        named.locate(check_limit("tables in a folder", paths.len(), MAX_CLASSES))?;
        if paths.is_empty() {
            return Err(named.error("the folder holds no .csv file"));
        }
        let class = |path: &PathBuf| {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            Ok((letters(&name), read_class(path).map_err(|cause| cause.at(path.display()))?))
        };
        Ok(Self {
            technology: node.require("technology")?.text()?.to_owned(),
            accuracy: scope.get(node, "accuracy")?.unwrap_or(100.0),
            classes: paths.iter().map(class).collect::<Result<_>>()?,
        })
    }
}

impl ComponentTables {
    pub fn read(root: &Node, scope: &Scope, reader: &Reader) -> Result<Self> {
        let nodes = root.get_all(COMPONENT_TABLES)?.flat_map(Node::one_or_many);
        let mut sets: Vec<_> =
            nodes.map(|node| TableSet::read(node, scope, reader)).collect::<Result<_>>()?;
        sets.retain(|set| set.accuracy > 0.0);
        sets.sort_by(|a, b| b.accuracy.total_cmp(&a.accuracy));
        Ok(Self(sets))
    }

    pub fn has(&self, class: &str) -> bool {
        self.0.iter().any(|set| set.classes.contains_key(&letters(class)))
    }

    /// The rows of the component's technology that contradict none of its attributes, if any do.
    pub fn look_up(&self, class: &str, attributes: &Attributes) -> Option<Measured<'_>> {
        if !self.has(class) {
            return None;
        }
        let (_, technology) = attributes.only(&["technology"]).to_json().into_iter().next()?;
        let sets = self.0.iter().filter(|set| are_equal(&set.technology, &technology));
        let rows = sets.filter_map(|set| set.classes.get(&letters(class))).flatten();
        let rows: Vec<_> = rows.filter(|row| row.matches(attributes, true)).collect();
        let area = rows.iter().find_map(|row| row.area)?;
        Some(Measured { rows, area })
    }
}

impl Measured<'_> {
    pub fn energy(&self, action: &str, arguments: &Attributes) -> Option<f64> {
        let rows = self.rows.iter().filter(|row| row.action == action);
        let listed = rows.filter(|row| row.matches(arguments, false)).find_map(|row| row.energy);
        listed.or_else(|| self.energy(Some("write").filter(|_| action == "update")?, arguments))
    }
}
