//! A space as its parameters, with their conditions and the constraints between them.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::domain::Domain;
use super::features::{Column, check_size};
use super::sampling::Group;
use crate::base::error::{bail, check_limit, ensure};
use crate::formats::expression::{DIVIDES_BY_ZERO, Expression};
use crate::formats::spelling::near_miss;
use crate::{Error, Result};

const MAX_PARAMETERS: usize = 10_000;
const MAX_CONSTRAINTS: usize = 1000;

/// A configuration as one coordinate for each parameter; see [`Domain`].
pub(in crate::tuning) type Point = Vec<f64>;

/// A point as the key of a map.
pub(in crate::tuning) fn key(point: &[f64]) -> Vec<u64> {
    point.iter().map(|coordinate| coordinate.to_bits()).collect()
}

pub(super) struct Parameter {
    /// The keys that lead to it in a configuration.
    path: Vec<String>,
    /// The path, joined by dots.
    pub name: String,
    pub domain: Domain,
    /// Without this, it is always present.
    pub when: Option<Rule>,
    by_level: Vec<Column>,
}

impl Parameter {
    pub fn new(path: Vec<String>, domain: Domain) -> Self {
        Self { name: path.join("."), path, domain, when: None, by_level: Vec::new() }
    }
}

/// A condition or a constraint.
pub(super) struct Rule {
    pub text: String,
    expression: Expression,
    /// The parameter, if any, of each name in the expression.
    by_name: Vec<Option<usize>>,
    /// Those that it reads, in rising order.
    pub parameters: Vec<usize>,
}

impl Rule {
    pub fn parse(text: &str, parameters: &[Parameter]) -> Result<Self> {
        let find = |name: &str| parameters.iter().position(|it| it.name == name);
        let in_text = |error: Error| error.at(format!("`{text:.200}`"));
        let expression = Expression::parse(text, &|name| find(name).is_some()).map_err(in_text)?;
        let by_name: Vec<_> = expression.names().iter().map(|name| find(name)).collect();
        if let Some(unknown) = expression.free_names().into_iter().find(|&at| by_name[at].is_none())
        {
            let name = &expression.names()[unknown];
            let meant = near_miss(name, parameters.iter().map(|it| it.name.as_str()));
            let hint = meant.map_or(String::new(), |meant| format!("; is `{meant}` meant?"));
            bail!("`{text:.200}`: `{name}` is not a parameter{hint}");
        }
        let mut parameters: Vec<usize> = by_name.iter().flatten().copied().collect();
        parameters.sort_unstable();
        Ok(Self { text: text.into(), expression, by_name, parameters })
    }

    /// False if it comes to an absent parameter, or divides by zero.
    fn evaluate(&self, all: &[Parameter], point: &[f64]) -> Result<bool> {
        const ABSENT: &str = "absent";
        let value = |name: usize| {
            let at = self.by_name[name]?;
            let is_absent = point[at].is_nan();
            Some(if is_absent {
                Err(Error::invalid(ABSENT))
            } else {
                Ok(all[at].domain.operand(point[at]))
            })
        };
        match self.expression.evaluate(&value) {
            Ok(value) => Ok(value.is_true()),
            Err(error) if [ABSENT, DIVIDES_BY_ZERO].contains(&&*error.to_string()) => Ok(false),
            Err(error) => Err(error.at(format!("`{:.200}`", self.text))),
        }
    }
}

pub(in crate::tuning) struct Parameters {
    pub(super) all: Vec<Parameter>,
    pub(super) constraints: Vec<Rule>,
    /// The valid values of parameters that constraints tie together, where those can be listed.
    pub(super) groups: Vec<Group>,
    /// A valid configuration, to start from where constraints make one hard to find.
    pub(super) example: Point,
}

impl Parameters {
    pub(super) fn new(mut all: Vec<Parameter>, constraints: &[String]) -> Result<Self> {
        check_limit("parameters", all.len(), MAX_PARAMETERS)?;
        check_limit("constraints", constraints.len(), MAX_CONSTRAINTS)?;
        let by_path: HashMap<&[String], usize> =
            all.iter().enumerate().map(|(at, it)| (&it.path[..], at)).collect();
        for (at, Parameter { path, name, .. }) in all.iter().enumerate() {
            ensure!(by_path[&path[..]] == at, "the parameter {name} is given twice");
            let outer = (1..path.len()).find(|&length| by_path.contains_key(&path[..length]));
            if let Some(length) = outer {
                bail!("{} is a parameter, so {name} cannot be inside it", path[..length].join("."));
            }
        }
        for parameter in &mut all {
            parameter.by_level = parameter.domain.columns_by_level()?;
        }
        let parse = |text: &String| Rule::parse(text, &all).map_err(|e| e.at("constraint"));
        let constraints = constraints.iter().map(parse).collect::<Result<_>>()?;
        let parameters = Self { all, constraints, groups: Vec::new(), example: Point::new() };
        check_size(1, parameters.columns(&[]).len())?;
        parameters.prepare_sampling()
    }

    pub(super) fn has_rules(&self) -> bool {
        !self.constraints.is_empty() || self.all.iter().any(|it| it.when.is_some())
    }

    /// Whether the parameter at `at` is present, given those before it.
    pub(super) fn is_present(&self, at: usize, point: &[f64]) -> Result<bool> {
        self.all[at].when.as_ref().map_or(Ok(true), |when| when.evaluate(&self.all, point))
    }

    /// A constraint binds only where all of its parameters are present.
    pub(super) fn meets(&self, constraint: &Rule, point: &[f64]) -> Result<bool> {
        let is_idle = constraint.parameters.iter().any(|&at| point[at].is_nan());
        Ok(is_idle || constraint.evaluate(&self.all, point)?)
    }

    pub fn config(&self, point: &[f64]) -> Value {
        let mut config = Value::Object(Map::new());
        for (parameter, &coordinate) in self.all.iter().zip(point).filter(|it| !it.1.is_nan()) {
            let place = parameter.path.iter().fold(&mut config, |node, key| &mut node[key]);
            *place = parameter.domain.value(coordinate);
        }
        config
    }

    /// The inverse of [`Self::config`], or why the space does not hold the configuration.
    pub fn point(&self, config: &Value) -> Result<Point> {
        ensure!(config.is_object(), "a configuration must be an object");
        let mut point = vec![f64::NAN; self.all.len()];
        for (at, Parameter { path, name, domain, when, .. }) in self.all.iter().enumerate() {
            let given = path.iter().try_fold(config, |node, key| node.get(key));
            match (given, self.is_present(at, &point)?) {
                (Some(value), true) => match domain.coordinate(value) {
                    Some(coordinate) => point[at] = coordinate,
                    None => bail!("{name} cannot be {value}"),
                },
                (None, true) => bail!("{name} is missing"),
                (Some(_), false) => {
                    bail!("{name} is given only when `{}`", when.as_ref().map_or("", |it| &it.text))
                }
                (None, false) => {}
            }
        }
        if let Some(extra) = extra_key(config, &self.config(&point)) {
            bail!("{extra} is not a parameter");
        }
        for constraint in &self.constraints {
            ensure!(self.meets(constraint, &point)?, "it breaks `{}`", constraint.text);
        }
        Ok(point)
    }

    /// What the models see of these points.
    pub fn columns(&self, points: &[Point]) -> Vec<Column> {
        let mut columns = Vec::new();
        for (at, parameter) in self.all.iter().enumerate() {
            let coordinates = points.iter().map(|point| point[at]);
            parameter.domain.encode(&parameter.by_level, coordinates, &mut columns);
        }
        columns
    }

    /// The number of all combinations, if an index can count them.
    pub(super) fn combinations(&self) -> Option<usize> {
        let times =
            |count: usize, it: &Parameter| count.checked_mul(it.domain.levels()?.try_into().ok()?);
        self.all.iter().try_fold(1, times).filter(|&count| isize::try_from(count).is_ok())
    }

    fn radices(&self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
        self.all.iter().map(|it| it.domain.levels().unwrap_or(1) as usize)
    }

    /// One of all combinations, of which the last parameter varies fastest.
    pub(super) fn combination(&self, mut index: usize) -> Point {
        let mut point = vec![0.0; self.all.len()];
        for (coordinate, radix) in point.iter_mut().zip(self.radices()).rev() {
            (*coordinate, index) = ((index % radix) as f64, index / radix);
        }
        point
    }

    /// The inverse of [`Self::combination`].
    pub(super) fn position(&self, point: &[f64]) -> usize {
        point.iter().zip(self.radices()).fold(0, |index, (&at, radix)| index * radix + at as usize)
    }

    /// What the models see of all `count` combinations.
    pub(super) fn columns_of_combinations(&self, count: usize) -> Vec<Column> {
        let (mut columns, mut period) = (Vec::new(), count);
        for (parameter, radix) in self.all.iter().zip(self.radices()) {
            period /= radix;
            let coordinates = (0..count).map(|index| (index / period % radix) as f64);
            parameter.domain.encode(&parameter.by_level, coordinates, &mut columns);
        }
        columns
    }
}

fn extra_key(given: &Value, known: &Value) -> Option<String> {
    given.as_object()?.iter().find_map(|(key, inner)| match known.get(key) {
        Some(known) => Some(format!("{key}.{}", extra_key(inner, known)?)),
        None => Some(key.clone()),
    })
}
