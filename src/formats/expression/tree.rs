//! A parsed expression, and its value. Only the parts that Python would reach are worked out.

use super::{Value, functions, operators};
use crate::base::error::{bail, check_limit};
use crate::{Error, Result};

/// Items that the comprehensions of one evaluation may visit.
const MAX_ITERATIONS: usize = 1 << 18;

/// Chains of operators are lists, so that a long one does not make a deep tree.
#[derive(Debug, Clone)]
pub enum Node {
    Literal(Value),
    Name(usize),
    List(Vec<Node>),
    Call(String, Vec<Node>),
    Not(Box<Node>),
    Unary(&'static str, Box<Node>),
    Binary(Box<Node>, Vec<(&'static str, Node)>),
    /// Each sign says whether it is negated. `a < b < c` is `a < b and b < c`.
    Comparison(Box<Node>, Vec<(&'static str, bool, Node)>),
    /// The first operand whose truth is this, or else the last: `or` for true, `and` for false.
    Logical(bool, Vec<Node>),
    /// The test, the value if it holds, and the other.
    Conditional(Box<[Node; 3]>),
    Items(Box<Node>, Vec<Node>),
    Comprehension(Box<Node>, Vec<Clause>),
}

#[derive(Debug, Clone)]
pub enum Clause {
    For(usize, Node),
    If(Node),
}

impl Node {
    /// Adds the names that a `for` binds.
    pub fn find_bound(&self, bound: &mut Vec<usize>) {
        let parts: Vec<&Self> = match self {
            Self::Literal(_) | Self::Name(_) => Vec::new(),
            Self::List(all) | Self::Call(_, all) | Self::Logical(_, all) => all.iter().collect(),
            Self::Not(one) | Self::Unary(_, one) => vec![one],
            Self::Binary(first, rest) => rest.iter().map(|it| &it.1).chain([&**first]).collect(),
            Self::Comparison(first, rest) => {
                rest.iter().map(|it| &it.2).chain([&**first]).collect()
            }
            Self::Conditional(all) => all.iter().collect(),
            Self::Items(first, rest) => rest.iter().chain([&**first]).collect(),
            Self::Comprehension(item, clauses) => {
                let parts = clauses.iter().map(|clause| match clause {
                    Clause::For(name, items) => {
                        bound.push(*name);
                        items
                    }
                    Clause::If(test) => test,
                });
                parts.chain([&**item]).collect()
            }
        };
        parts.into_iter().for_each(|part| part.find_bound(bound));
    }
}

pub struct Scope<'a> {
    names: &'a [String],
    values: &'a dyn Fn(usize) -> Option<Result<Value>>,
    /// The variables of the comprehensions that are under way, the innermost last.
    bound: Vec<(usize, Value)>,
    iterations: usize,
}

fn unknown(name: &str) -> Result<Value> {
    Err(Error::invalid(format!("`{name}` is not a variable, an attribute or a built-in function")))
}

impl<'a> Scope<'a> {
    pub fn new(names: &'a [String], values: &'a dyn Fn(usize) -> Option<Result<Value>>) -> Self {
        Self { names, values, bound: Vec::new(), iterations: 0 }
    }

    pub fn value(&mut self, node: &Node) -> Result<Value> {
        match node {
            Node::Literal(value) => Ok(value.clone()),
            Node::Name(name) => self.look_up(*name),
            Node::List(items) => Value::list(self.all(items)?),
            Node::Call(name, arguments) => {
                functions::call(name, &self.all(arguments)?).unwrap_or_else(|| unknown(name))
            }
            Node::Not(operand) => Ok(Value::Bool(!self.value(operand)?.is_true())),
            Node::Unary(sign, operand) => operators::unary(sign, &self.value(operand)?),
            Node::Binary(first, rest) => {
                rest.iter().try_fold(self.value(first)?, |left, (sign, right)| {
                    operators::binary(sign, &left, &self.value(right)?)
                })
            }
            Node::Comparison(first, rest) => {
                let mut left = self.value(first)?;
                for (sign, is_negated, right) in rest {
                    let right = self.value(right)?;
                    if operators::compare(sign, &left, &right)? == *is_negated {
                        return Ok(Value::Bool(false));
                    }
                    left = right;
                }
                Ok(Value::Bool(true))
            }
            Node::Logical(deciding, operands) => {
                let mut value = Value::None;
                for operand in operands {
                    value = self.value(operand)?;
                    if value.is_true() == *deciding {
                        break;
                    }
                }
                Ok(value)
            }
            Node::Conditional(parts) => {
                let holds = self.value(&parts[0])?.is_true();
                self.value(&parts[if holds { 1 } else { 2 }])
            }
            Node::Items(whole, keys) => {
                keys.iter().try_fold(self.value(whole)?, |value, key| value.item(&self.value(key)?))
            }
            Node::Comprehension(item, clauses) => {
                let mut items = Vec::new();
                self.comprehend(item, clauses, &mut items)?;
                Value::list(items)
            }
        }
    }

    fn all(&mut self, nodes: &[Node]) -> Result<Vec<Value>> {
        nodes.iter().map(|node| self.value(node)).collect()
    }

    fn look_up(&self, name: usize) -> Result<Value> {
        let text = &self.names[name];
        let bound = self.bound.iter().rfind(|bound| bound.0 == name).map(|bound| bound.1.clone());
        let known = bound.map(Ok).or_else(|| (self.values)(name));
        known.or_else(|| functions::constant(text).map(Ok)).unwrap_or_else(|| unknown(text))
    }

    fn comprehend(&mut self, item: &Node, clauses: &[Clause], out: &mut Vec<Value>) -> Result<()> {
        match clauses {
            [] => {
                let value = self.value(item)?;
                self.spend(value.weight())?;
                out.push(value);
            }
            [Clause::If(test), rest @ ..] => {
                if self.value(test)?.is_true() {
                    self.comprehend(item, rest, out)?;
                }
            }
            [Clause::For(name, items), rest @ ..] => {
                let Value::List(items) = self.value(items)? else { bail!("`for` takes a list") };
                self.spend(items.len())?;
                for each in items.iter() {
                    self.bound.push((*name, each.clone()));
                    self.comprehend(item, rest, out)?;
                    self.bound.pop();
                }
            }
        }
        Ok(())
    }

    fn spend(&mut self, items: usize) -> Result<()> {
        self.iterations += items;
        check_limit("items in comprehensions", self.iterations, MAX_ITERATIONS)
    }
}
