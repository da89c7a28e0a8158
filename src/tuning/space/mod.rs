//! The configurations to choose from.

mod deepspeed;
mod domain;
mod features;
mod format;
mod parameters;
mod product;
mod sampling;
mod t1;

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

pub(super) use features::{Column, Flattener, Kind};
pub(super) use parameters::{Parameters, Point, key};
pub(super) use sampling::Sampler;

use super::Goal;
use crate::Result;
use crate::base::error::{bail, check_limit, ensure};
use crate::formats::{files, json};

const MAX_LISTED: usize = 10_000_000;
/// Up to this many configurations are all scored for each choice. More are searched.
pub(super) const SCORED_WHOLE: usize = 24_000;

/// The configurations to choose from. Clones share their memory.
#[derive(Clone)]
pub struct Space(Arc<Contents>);

struct Contents {
    source: Source,
    /// 0 where the configurations have no indices.
    count: usize,
    names: Vec<String>,
    columns: OnceLock<Vec<Column>>,
    presets: Presets,
}

enum Source {
    List(Vec<Box<RawValue>>),
    /// An index counts through all combinations.
    Product(Parameters),
    /// The few valid points, and the index of each.
    Table(Parameters, Vec<Point>, HashMap<Vec<u64>, usize>),
    /// Too many to count, so a tuner numbers those that it meets.
    Open(Parameters),
}

/// What another tuner's file says beside its space. The caller's own options win.
#[derive(Default)]
pub(crate) struct Presets {
    pub goal: Option<Goal>,
    pub metric: Option<String>,
    pub trials: Option<usize>,
    share_of_space: Option<f64>,
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub seconds: Option<f64>,
    /// Flags of the command, each with the key whose value it gets.
    pub flags: Vec<(String, String)>,
    pub is_deepspeed: bool,
    pub assumed: Vec<String>,
}

impl Space {
    /// Reads a space from JSON in any of these forms:
    ///
    /// - `{"plansmith_space": 2, "parameters": ..., "constraints": ...}`, with ranges and conditions;
    /// - one object in which each list stands for its choices, and the last varies fastest. Adam's
    ///   `betas`, and DeepSpeed's other settings that are lists, are values;
    /// - a list of objects, each of which is a configuration;
    /// - Kernel Tuner's T1 format, or a DeepSpeed config with autotuning enabled.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        if text.trim_start().starts_with('[') {
            return Self::of_list(json::parse(text)?, Presets::default());
        }
        let document: Value = json::parse(text)?;
        ensure!(
            document.is_object(),
            "a space is a list of objects, or an object with lists in it"
        );
        // A tree keeps only the last of a repeated key.
        Flattener::default().add(text)?;
        if document.get(format::MARKER).is_some() {
            Self::of_parameters(format::read(&document)?, Presets::default())
        } else if t1::is_one(&document) {
            t1::read(&document).and_then(|(space, presets)| Self::of_parameters(space, presets))
        } else if deepspeed::is_one(&document) {
            let (configs, presets) = deepspeed::read(&document)?;
            let raw = configs.iter().map(|config| to_raw_value(config).expect("it is JSON"));
            Self::of_list(raw.collect(), presets)
        } else {
            product::refuse_ranges(&document, "")?;
            let parameters = product::parameters(document)?;
            product::refuse_constant(&parameters)?;
            Self::of_parameters(Parameters::new(parameters, &[])?, Presets::default())
        }
    }

    /// Reads a space's file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        files::load(path.as_ref(), Self::parse)
    }

    fn of_list(configs: Vec<Box<RawValue>>, presets: Presets) -> Result<Self> {
        let count = configs.len();
        ensure!(count > 0, "the list of configurations is empty");
        check_limit("configurations", count, MAX_LISTED)?;
        let mut flattener = Flattener::default();
        for (index, config) in configs.iter().enumerate() {
            ensure!(config.get().starts_with('{'), "configuration {index}: it must be an object");
            flattener.add(config.get()).map_err(|e| e.at(format!("configuration {index}")))?;
        }
        let (names, columns) = (flattener.names(), flattener.into_columns());
        features::check_size(count, columns.len())?;
        let (source, columns) = (Source::List(configs), columns.into());
        Ok(Self(Arc::new(Contents { source, count, names, columns, presets })))
    }

    fn of_parameters(parameters: Parameters, mut presets: Presets) -> Result<Self> {
        let names = parameters.all.iter().map(|it| it.name.clone()).collect();
        let points =
            if parameters.has_rules() { parameters.all_points(SCORED_WHOLE)? } else { None };
        let (count, source) = match (points, parameters.combinations()) {
            (Some(points), _) => {
                let indices = points.iter().map(|point| key(point)).zip(0..).collect();
                (points.len(), Source::Table(parameters, points, indices))
            }
            (None, Some(count)) if !parameters.has_rules() => (count, Source::Product(parameters)),
            (None, _) => (0, Source::Open(parameters)),
        };
        if let Some(share) = presets.share_of_space {
            ensure!(
                count > 0,
                "Budget: the space is too large to count; give a ConfigurationCount"
            );
            let trials = (share * count as f64).ceil() as usize;
            presets.trials = Some(presets.trials.map_or(trials, |most| most.min(trials)));
        }
        Ok(Self(Arc::new(Contents { source, count, names, columns: OnceLock::new(), presets })))
    }

    /// How many configurations there are; 0 if they are not counted, because a parameter is a real
    /// number, or many are left by its constraints. Then [`Tuner::config`](super::Tuner::config)
    /// gives those that a tuner has met.
    pub fn count(&self) -> usize {
        self.0.count
    }

    /// One configuration, as JSON text.
    pub fn config(&self, index: usize) -> Result<String> {
        let count = self.count();
        ensure!(count > 0, "the space is not counted, so get configuration {index} from its tuner");
        ensure!(index < count, "there is no configuration {index}: the space has {count}");
        Ok(match &self.0.source {
            Source::List(configs) => configs[index].get().into(),
            _ => self.value(index).to_string(),
        })
    }

    pub(crate) fn presets(&self) -> &Presets {
        &self.0.presets
    }

    /// `None` for a list.
    pub(super) fn parameters(&self) -> Option<&Parameters> {
        match &self.0.source {
            Source::List(_) => None,
            Source::Product(all) | Source::Table(all, ..) | Source::Open(all) => Some(all),
        }
    }

    /// The dotted names of the parameters.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.names.iter().map(String::as_str)
    }

    /// The configuration at an index below the count.
    pub(crate) fn value(&self, index: usize) -> Value {
        match &self.0.source {
            Source::List(configs) => json::parse(configs[index].get()).expect("it was flattened"),
            Source::Product(all) | Source::Table(all, ..) | Source::Open(all) => {
                all.config(&self.point(index))
            }
        }
    }

    /// The point at an index below the count; a list has no coordinates.
    pub(super) fn point(&self, index: usize) -> Point {
        match &self.0.source {
            Source::Product(parameters) => parameters.combination(index),
            Source::Table(_, points, _) => points[index].clone(),
            Source::List(_) | Source::Open(_) => Point::new(),
        }
    }

    /// The inverse of [`Self::point`].
    pub(super) fn index(&self, point: &[f64]) -> Option<usize> {
        match &self.0.source {
            Source::Product(parameters) => Some(parameters.position(point)),
            Source::Table(_, _, indices) => indices.get(&key(point)).copied(),
            Source::List(_) | Source::Open(_) => None,
        }
    }

    /// Makes sure that [`Self::columns`] can be had.
    pub(super) fn check_listable(&self) -> Result<()> {
        match (self.parameters(), self.count()) {
            (None, _) => Ok(()),
            (Some(_), 0) => bail!("the space is not counted, so its configurations have no order"),
            (Some(parameters), count) => check_limit("configurations", count, MAX_LISTED)
                .and_then(|()| features::check_size(count, parameters.columns(&[]).len())),
        }
    }

    /// What the models see of every configuration.
    pub(super) fn columns(&self) -> &[Column] {
        self.0.columns.get_or_init(|| match &self.0.source {
            Source::Product(parameters) => parameters.columns_of_combinations(self.count()),
            Source::Table(parameters, points, _) => parameters.columns(points),
            Source::List(_) | Source::Open(_) => Vec::new(),
        })
    }
}

impl fmt::Debug for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count() {
            0 => write!(f, "Space({} parameters)", self.names().count()),
            count => write!(f, "Space({count} configurations)"),
        }
    }
}
