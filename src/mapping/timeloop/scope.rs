//! Variables and arithmetic. Expressions go through Jinja's parser and can only compute values.

use std::collections::BTreeMap;

use minijinja::value::{Rest, Serde};
use minijinja::{Environment, UndefinedBehavior, Value as Computed};

use super::tree::{agreed, plain};
use crate::base::error::{bail, check_limit};
use crate::formats::yaml::{self, Node, Value};
use crate::{Error, Result};

const MAX_EXPRESSION_BYTES: usize = 4096;
const FUEL: u64 = 100_000;
/// How many times a definition may refer ahead to one that does the same.
const MAX_PASSES: usize = 8;

type Unary = fn(f64) -> f64;
type Fold = fn(f64, f64) -> f64;
type Names = BTreeMap<String, Computed>;

/// The names that an expression can see.
pub struct Scope {
    environment: Environment<'static>,
    names: Names,
}

/// A map whose values have been worked out. A value that failed matters only if it is read.
#[derive(Clone, Default)]
pub struct Attributes {
    entries: Vec<(String, Node, Result<Computed>)>,
}

impl Scope {
    pub fn new() -> Self {
        let mut environment = Environment::empty();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(FUEL));
        let unary: [(&str, Unary); 12] = [
            ("ceil", f64::ceil),
            ("floor", f64::floor),
            ("round", f64::round_ties_even),
            ("trunc", f64::trunc),
            ("int", f64::trunc),
            ("float", |x| x),
            ("abs", f64::abs),
            ("sqrt", f64::sqrt),
            ("isqrt", |x| x.sqrt().floor()),
            ("exp", f64::exp),
            ("log2", f64::log2),
            ("log10", f64::log10),
        ];
        for (name, function) in unary {
            environment.add_function(name, move |x: f64| whole_if_exact(function(x)));
        }
        let folds: [(&str, Fold); 6] = [
            ("min", f64::min),
            ("max", f64::max),
            ("sum", |a, b| a + b),
            ("prod", |a, b| a * b),
            ("pow", f64::powf),
            ("gcd", |a, b| {
                crate::mapping::spec::divisors::gcd(a.abs() as u64, b.abs() as u64) as f64
            }),
        ];
        for (name, function) in folds {
            environment.add_function(name, move |arguments: Rest<Computed>| {
                let numbers = arguments.iter().flat_map(|each| {
                    each.try_iter()
                        .map_or_else(|_| vec![each.clone()], |items| items.take(4096).collect())
                });
                whole_if_exact(
                    numbers
                        .map(|each| f64::try_from(each).unwrap_or(f64::NAN))
                        .reduce(function)
                        .unwrap_or(f64::NAN),
                )
            });
        }
        environment.add_function("log", |x: f64, base: Option<f64>| {
            base.map_or(x.ln(), |base| x.log(base))
        });
        environment.add_function("len", |items: Computed| items.len());
        for (name, constant) in
            [("pi", std::f64::consts::PI), ("e", std::f64::consts::E), ("inf", f64::INFINITY)]
        {
            environment.add_global(name, constant);
        }
        Self { environment, names: Names::new() }
    }

    pub fn set(&mut self, name: &str, value: serde_json::Value) {
        self.names.insert(name.into(), Serde(value).into());
    }

    /// Makes the attributes visible to every later expression.
    pub fn absorb(&mut self, attributes: &Attributes) {
        self.names.extend(attributes.names());
    }

    /// Lets later expressions say `component.attributes["key"]` and `component.spatial.meshX`.
    pub fn add_component(&mut self, name: &str, attributes: &Attributes, [x, y]: [u64; 2]) {
        let spatial = Computed::from_pairs([("meshX", x), ("meshY", y)]);
        let mut attributes = attributes.names();
        attributes.insert("spatial".into(), spatial.clone());
        let parts = [("attributes", Computed::from_pairs(attributes)), ("spatial", spatial)];
        self.names.insert(name.into(), Computed::from_pairs(parts));
    }

    /// Works out a map, whose values may refer to each other.
    pub fn resolve(&self, map: Option<&Node>) -> Result<Attributes> {
        let entries = map
            .map_or(Ok(&[][..]), Node::entries)?
            .iter()
            .filter(|(_, node)| node.value != Value::Null);
        let mut entries: Vec<_> = entries
            .map(|(key, node)| (key.clone(), node.clone(), Err(Error::invalid(""))))
            .collect();
        let mut own = Names::new();
        for _ in 0..MAX_PASSES {
            let known = own.len();
            for (key, node, value) in entries.iter_mut().filter(|(_, _, value)| value.is_err()) {
                *value = self.value(node, &own);
                if let Ok(value) = value {
                    own.insert(key.replace('-', "_"), value.clone());
                }
            }
            if own.len() == known {
                break;
            }
        }
        Ok(Attributes { entries })
    }

    fn value(&self, node: &Node, own: &Names) -> Result<Computed> {
        match &node.value {
            Value::Null => Ok(().into()),
            Value::Plain(text) => node.locate(self.evaluate(text, own)),
            Value::Quoted(text) => Ok(self.evaluate(text, own).unwrap_or_else(|_| text.into())),
            Value::List(items) => Ok(items
                .iter()
                .map(|item| self.value(item, own))
                .collect::<Result<Vec<_>>>()?
                .into()),
            Value::Map(entries) => {
                let pairs =
                    entries.iter().map(|(key, node)| Ok((key.clone(), self.value(node, own)?)));
                Ok(Computed::from_pairs(pairs.collect::<Result<Vec<_>>>()?))
            }
        }
    }

    fn evaluate(&self, text: &str, own: &Names) -> Result<Computed> {
        let literal = yaml::plain_to_json(text);
        if !literal.is_string() {
            return Ok(Serde(literal).into());
        }
        check_limit("bytes of one expression", text.len(), MAX_EXPRESSION_BYTES)?;
        let failure = |cause: minijinja::Error| {
            Error::invalid(format!(
                "cannot work out `{text}`: {}",
                cause.detail().map_or(cause.kind().to_string(), str::to_owned)
            ))
        };
        let expression =
            self.environment.compile_expression_owned(text.to_owned()).map_err(failure)?;
        let mut context = Names::new();
        for name in expression.undeclared_variables(false) {
            if let Some(value) = own.get(&name).or(self.names.get(&name)) {
                context.insert(name, value.clone());
            } else if !self.environment.globals().any(|(global, _)| global == name) {
                bail!(
                    "cannot work out `{text}`: `{name}` is not a variable, an attribute or a built-in function"
                );
            }
        }
        let value = expression.eval(Computed::from_pairs(context)).map_err(failure)?;
        check_limit("items in one value", value.len().unwrap_or(0), MAX_EXPRESSION_BYTES)?;
        Ok(value)
    }

    /// The value of a node, which may use the attributes.
    pub fn read<T: Readable>(&self, node: &Node, what: &str, attributes: &Attributes) -> Result<T> {
        convert(node, what, &self.value(node, &attributes.names())?)
    }

    /// The value under a key, if there is one.
    pub fn get<T: Readable>(&self, map: &Node, key: &str) -> Result<Option<T>> {
        map.get(key)?.map(|node| self.read(node, key, &Attributes::default())).transpose()
    }

    /// The value of an expression that is part of a node's text.
    pub fn read_part<T: Readable>(
        &self,
        node: &Node,
        what: &str,
        text: &str,
        attributes: &Attributes,
    ) -> Result<T> {
        convert(node, what, &node.locate(self.evaluate(text.trim(), &attributes.names()))?)
    }
}

fn whole_if_exact(number: f64) -> Computed {
    if number.fract() == 0.0 && number.abs() < 9e15 {
        (number as i64).into()
    } else {
        number.into()
    }
}

/// A type that a value in a file can have.
pub trait Readable: Sized {
    const EXPECTED: &str;
    fn from_computed(value: &Computed) -> Option<Self>;
}

impl Readable for f64 {
    const EXPECTED: &str = "a number";
    fn from_computed(value: &Computed) -> Option<Self> {
        f64::try_from(value.clone()).ok().filter(|number| value.is_number() && !number.is_nan())
    }
}

impl Readable for i64 {
    const EXPECTED: &str = "a whole number below 2^63";
    fn from_computed(value: &Computed) -> Option<Self> {
        let exact = value.as_i64().filter(|_| value.is_integer());
        exact.or_else(|| {
            f64::from_computed(value)
                .filter(|number| number.fract() == 0.0 && number.abs() < 9e18)
                .map(|number| number as i64)
        })
    }
}

impl Readable for u64 {
    const EXPECTED: &str = "a whole number from 0 to 2^63";
    fn from_computed(value: &Computed) -> Option<Self> {
        i64::from_computed(value)?.try_into().ok()
    }
}

impl Readable for bool {
    const EXPECTED: &str = "true or false";
    fn from_computed(value: &Computed) -> Option<Self> {
        bool::try_from(value.clone())
            .ok()
            .or_else(|| u64::from_computed(value).map(|number| number != 0))
    }
}

fn convert<T: Readable>(node: &Node, what: &str, value: &Computed) -> Result<T> {
    T::from_computed(value)
        .ok_or_else(|| node.error(format!("{what} is `{value}`; it must be {}", T::EXPECTED)))
}

impl Attributes {
    fn names(&self) -> Names {
        self.entries
            .iter()
            .filter_map(|(key, _, value)| Some((key.replace('-', "_"), value.clone().ok()?)))
            .collect()
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.entries.iter().map(|(key, node, _)| (key.as_str(), node))
    }

    /// Takes the attributes of `outer` that these lack.
    pub fn inherit(&mut self, outer: &Attributes) {
        let own: std::collections::BTreeSet<String> =
            self.nodes().map(|(key, _)| plain(key)).collect();
        self.entries
            .extend(outer.entries.iter().filter(|(key, ..)| !own.contains(&plain(key))).cloned());
    }

    /// The node under the first of `keys`, which are synonyms, that is present.
    pub fn node(&self, keys: &[&str]) -> Result<Option<&Node>> {
        let under = |key: &&str| {
            agreed(
                key,
                self.nodes().filter(|(name, _)| plain(name) == plain(key)).map(|(_, node)| node),
            )
        };
        keys.iter().find_map(|key| under(key).transpose()).transpose()
    }

    /// The value under the first of `keys` that is present.
    pub fn get<T: Readable>(&self, keys: &[&str]) -> Result<Option<T>> {
        let Some(found) = self.node(keys)? else { return Ok(None) };
        let entry = self.entries.iter().find(|(_, node, _)| std::ptr::eq(node, found));
        entry.map(|(key, node, value)| convert(node, key, &value.clone()?)).transpose()
    }
}
