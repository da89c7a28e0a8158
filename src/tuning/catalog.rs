//! The numbers by which a tuner knows configurations: the space's own indices, or, where it has
//! none, the order in which they were met.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

use super::Space;
use super::space::{Point, key};
use crate::Result;
use crate::base::error::{bail, ensure};

pub(super) struct Catalog {
    pub space: Space,
    met: BTreeMap<usize, Point>,
    indices: HashMap<Vec<u64>, usize>,
    /// A list's indices by the hash of their configurations, once one has been looked up.
    hashed: Option<(RandomState, Vec<(u64, usize)>)>,
}

impl Catalog {
    pub fn new(space: &Space) -> Self {
        Self { space: space.clone(), met: BTreeMap::new(), indices: HashMap::new(), hashed: None }
    }

    fn has(&self, index: usize) -> bool {
        index < self.space.count() || self.met.contains_key(&index)
    }

    pub fn check(&self, index: usize) -> Result<()> {
        let (count, met) = (self.space.count(), self.met.len());
        ensure!(
            self.has(index) || count == 0,
            "there is no configuration {index}: the space has {count}"
        );
        ensure!(self.has(index), "there is no configuration {index}: the tuner has met {met}");
        Ok(())
    }

    pub fn point(&self, index: usize) -> Point {
        self.met.get(&index).cloned().unwrap_or_else(|| self.space.point(index))
    }

    pub fn value(&self, index: usize) -> Value {
        match self.met.get(&index).zip(self.space.parameters()) {
            Some((point, parameters)) => parameters.config(point),
            None => self.space.value(index),
        }
    }

    pub fn text(&self, index: usize) -> Result<String> {
        self.check(index)?;
        match self.space.count() {
            0 => Ok(self.value(index).to_string()),
            _ => self.space.config(index),
        }
    }

    /// `None` if the point has no number yet.
    pub fn index(&self, point: &[f64]) -> Option<usize> {
        self.space.index(point).or_else(|| self.indices.get(&key(point)).copied())
    }

    /// The number of a valid point. A new one gets `wanted`, if that is free.
    pub fn number(&mut self, point: Point, wanted: Option<usize>) -> usize {
        self.index(&point).unwrap_or_else(|| {
            let next = self.met.last_key_value().map_or(0, |(last, _)| last + 1);
            let is_free = |index: &usize| !self.has(*index) && u32::try_from(*index).is_ok();
            let index = wanted.filter(is_free).unwrap_or(next);
            self.indices.insert(key(&point), index);
            self.met.insert(index, point);
            index
        })
    }

    /// The number of a configuration, or why the space does not hold it. One of `likely` wins, which
    /// matters where a list holds a configuration twice.
    pub fn find(&mut self, config: &Value, likely: &[usize]) -> Result<usize> {
        let is_it = |index: &usize| self.has(*index) && self.value(*index) == *config;
        if let Some(index) = likely.iter().copied().find(is_it) {
            return Ok(index);
        }
        let space = self.space.clone();
        if let Some(parameters) = space.parameters() {
            return Ok(self.number(parameters.point(config)?, likely.first().copied()));
        }
        let (hasher, hashes) = self.hashed.get_or_insert_with(|| {
            let hasher = RandomState::new();
            let hash = |index| (hasher.hash_one(space.value(index)), index);
            let mut hashes: Vec<_> = (0..space.count()).map(hash).collect();
            hashes.sort_unstable();
            (hasher, hashes)
        });
        let hash = hasher.hash_one(config);
        let alike = hashes[hashes.partition_point(|it| it.0 < hash)..].iter();
        match alike.take_while(|it| it.0 == hash).find(|it| space.value(it.1) == *config) {
            Some(&(_, index)) => Ok(index),
            None => bail!("the list does not hold it"),
        }
    }
}
