//! From nested JSON configurations to columns of numbers.

use std::collections::HashMap;
use std::fmt::{self, Write};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use crate::base::error::check_limit;
use crate::{Error, Result};

/// Configurations times keys; each takes four bytes.
const MAX_CELLS: usize = 200_000_000;
const MAX_COLUMNS: usize = 1000;

/// One value for each configuration.
#[derive(Debug, Clone, PartialEq)]
pub(in crate::tuning) struct Column {
    /// A number's rank among those of its key, scaled to lie from -0.5 to 0.5, so that no scale
    /// need be guessed; or the whole number of a category. Either way two values lie apart by their
    /// difference, up to 1.
    pub(in crate::tuning) values: Vec<f32>,
    pub(in crate::tuning) kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::tuning) enum Kind {
    Category,
    /// A few numbers, each of which may have an effect of its own.
    Levels,
    /// A range, over which the metric is taken to be smooth.
    Continuum,
}

impl Column {
    /// `None` if all numbers are equal. NaN, which stands for no number, goes to the middle.
    pub(in crate::tuning) fn of_ranks(numbers: &[f64]) -> Option<Self> {
        let mut levels: Vec<_> = numbers.iter().copied().filter(|x| !x.is_nan()).collect();
        levels.sort_unstable_by(f64::total_cmp);
        levels.dedup();
        let steps = levels.len().checked_sub(1).filter(|&steps| steps > 0)? as f32;
        let place = |number: &f64| match number.is_nan() {
            true => 0.0,
            false => levels.partition_point(|level| level < number) as f32 / steps - 0.5,
        };
        Some(Self { values: numbers.iter().map(place).collect(), kind: Kind::Levels })
    }

    pub(in crate::tuning) fn is_categorical(&self) -> bool {
        self.kind == Kind::Category
    }

    /// The column of the configurations at `rows`.
    pub(in crate::tuning) fn select(&self, rows: impl Iterator<Item = usize>) -> Self {
        Self { values: rows.map(|row| self.values[row]).collect(), kind: self.kind }
    }
}

pub(in crate::tuning) fn check_size(configurations: usize, columns: usize) -> Result<()> {
    check_limit("parameters that vary", columns, MAX_COLUMNS)?;
    check_limit("values of parameters", configurations.saturating_mul(columns), MAX_CELLS)
}

/// The values that one key takes. Level 0 stands for its absence.
#[derive(Default)]
struct Key {
    path: String,
    numbers: HashMap<u64, u32>,
    texts: HashMap<String, u32>,
    /// The level in each configuration so far.
    levels: Vec<u32>,
}

impl Key {
    fn name(&self) -> String {
        self.path.split('\0').skip(1).collect::<Vec<_>>().join(".")
    }

    /// A key whose values are both numbers and something else gives a column for each.
    fn into_columns(mut self, count: usize) -> impl Iterator<Item = Column> {
        self.levels.resize(count, 0);
        let mut numbers = vec![f64::NAN; 1 + self.numbers.len() + self.texts.len()];
        for (bits, level) in self.numbers {
            numbers[level as usize] = f64::from_bits(bits);
        }
        let category =
            |(level, number): (usize, &f64)| if number.is_nan() { level as f32 } else { -1.0 };
        let values = numbers.iter().enumerate().map(category).collect();
        // Text that differs in every configuration, such as a name, teaches nothing.
        let kinds = (self.texts.len() < count).then_some(Column { values, kind: Kind::Category });
        let by_level = Column::of_ranks(&numbers).into_iter().chain(kinds);
        let by_level = by_level.chain(powers_of_two(&numbers));
        let columns = by_level.map(move |c| c.select(self.levels.iter().map(|&at| at as usize)));
        columns.filter(|column| column.values.iter().any(|&value| value != column.values[0]))
    }
}

/// Which sizes are powers of two, where several are and several are not. Hardware favours them.
fn powers_of_two(numbers: &[f64]) -> Option<Column> {
    let sizes = || numbers.iter().filter(|number| !number.is_nan());
    let is_power = |number: &f64| (*number as u64).is_power_of_two();
    let powers = sizes().filter(|size| is_power(size)).count();
    let is_mixed = powers >= 3 && sizes().count() - powers >= 2;
    let value = |number| if is_power(number) { 0.5 } else { -0.5 };
    (is_mixed && sizes().all(|size| size.fract() == 0.0))
        .then(|| Column { values: numbers.iter().map(value).collect(), kind: Kind::Levels })
}

/// Collects the leaves of configurations, one after another.
#[derive(Default)]
pub(in crate::tuning) struct Flattener {
    keys: Vec<Key>,
    by_path: HashMap<String, usize>,
    count: usize,
    path: String,
    /// Configurations mostly list their keys in one order, so this is tried before the map.
    expected: usize,
}

impl Flattener {
    pub(in crate::tuning) fn add(&mut self, config: &str) -> Result<()> {
        self.expected = 0;
        let flattened = self.deserialize(&mut serde_json::Deserializer::from_str(config));
        self.count += 1;
        flattened.map_err(|cause| Error::invalid(cause.to_string()))?;
        check_limit("values of keys", self.count * self.keys.len(), MAX_CELLS)
    }

    /// The dotted path of each key.
    pub(super) fn names(&self) -> Vec<String> {
        self.keys.iter().map(Key::name).collect()
    }

    pub(in crate::tuning) fn into_columns(self) -> Vec<Column> {
        self.keys.into_iter().flat_map(|key| key.into_columns(self.count)).collect()
    }

    /// The columns of each key that has any, under its dotted path.
    pub(in crate::tuning) fn into_named_columns(self) -> Vec<(String, Vec<Column>)> {
        let named = |key: Key| (key.name(), key.into_columns(self.count).collect());
        self.keys.into_iter().map(named).filter(|key: &(_, Vec<_>)| !key.1.is_empty()).collect()
    }

    fn leaf<E: de::Error>(&mut self, level_of: impl FnOnce(&mut Key, u32) -> u32) -> Result<(), E> {
        if self.keys.get(self.expected).is_none_or(|key| key.path != self.path) {
            self.expected = *self.by_path.entry(self.path.clone()).or_insert_with(|| {
                self.keys.push(Key { path: self.path.clone(), ..Key::default() });
                self.keys.len() - 1
            });
        }
        let key = &mut self.keys[self.expected];
        if key.levels.len() > self.count {
            let path = self.path.replace('\0', ".");
            return Err(E::custom(format!("the key {} is given twice", &path[1..])));
        }
        let fresh = 1 + key.numbers.len() + key.texts.len();
        let level = level_of(key, fresh as u32);
        key.levels.resize(self.count, 0);
        key.levels.push(level);
        self.expected += 1;
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Flattener {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_any(self)
    }
}

/// A key of an object, borrowed unless it has escapes.
#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] std::borrow::Cow<'a, str>);

impl<'de> Visitor<'de> for &mut Flattener {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        self.leaf(|key, fresh| *key.numbers.entry(number.to_bits()).or_insert(fresh))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<(), E> {
        self.visit_f64(flag.into())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        if let Some(number) = text.parse().ok().filter(|number: &f64| number.is_finite()) {
            return self.visit_f64(number);
        }
        self.leaf(|key, fresh| match key.texts.get(text) {
            Some(&level) => level,
            None => *key.texts.entry(text.into()).or_insert(fresh),
        })
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.visit_str("null")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let parent = self.path.len();
        for index in 0.. {
            let _ = write!(self.path, "\0{index}");
            let item = items.next_element_seed(&mut *self)?;
            self.path.truncate(parent);
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let parent = self.path.len();
        while let Some(Name(name)) = entries.next_key()? {
            self.path.extend(["\0", &name]);
            entries.next_value_seed(&mut *self)?;
            self.path.truncate(parent);
        }
        Ok(())
    }
}
