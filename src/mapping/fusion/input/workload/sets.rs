//! AccelForge's expressions for sets of an einsum's tensors, such as `weight - Intermediates`.

use std::cell::Cell;

use crate::Result;
use crate::base::error::{bail, check_limit, ensure};

const MAX_DEPTH: usize = 32;
const MAX_TERMS: usize = 10_000;
/// From the loosest, as in Python.
const OPERATORS: [&str; 4] = ["|", "^", "&", "-"];

/// The names that one einsum knows. A set has a bit for each of its tensors.
pub struct Sets<'a> {
    pub all: u32,
    pub known: Vec<(&'a str, u32)>,
    /// Names for expressions; the first of a name counts.
    pub renames: Vec<(&'a str, &'a str)>,
    /// Whether a name is a tensor of some other einsum, and so an empty set here.
    pub is_tensor: &'a dyn Fn(&str) -> bool,
    pub terms: Cell<usize>,
}

impl Sets<'_> {
    pub fn evaluate(&self, text: &str) -> Result<u32> {
        self.parse(text, 0).map_err(|error| error.at(format!("the set `{text:.200}`")))
    }

    fn parse(&self, text: &str, depth: usize) -> Result<u32> {
        self.terms.set(self.terms.get() + 1);
        check_limit("terms", self.terms.get(), MAX_TERMS)?;
        check_limit("nested names and operators", depth, MAX_DEPTH)?;
        let (text, part) = (text.trim(), |text| self.parse(text, depth + 1));
        if let Some((chosen, rest)) = outside_brackets(text, " if ").next() {
            let Some((condition, otherwise)) = outside_brackets(rest, " else ").next() else {
                bail!("an `if` needs an `else`")
            };
            return part(if self.holds(condition, depth + 1)? { chosen } else { otherwise });
        }
        for operator in OPERATORS {
            if let Some((left, right)) = outside_brackets(text, operator).last() {
                let (left, right) = (part(left)?, part(right)?);
                return Ok(match operator {
                    "|" => left | right,
                    "^" => left ^ right,
                    "&" => left & right,
                    _ => left & !right,
                });
            }
        }
        if let Some(rest) = text.strip_prefix('~') {
            return Ok(self.all & !part(rest)?);
        }
        if let Some(inner) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            return part(inner);
        }
        let name = text.trim_end_matches("()");
        if let Some(&(_, source)) = self.renames.iter().find(|rename| rename.0 == name) {
            return part(source);
        }
        let known = self.known.iter().find(|known| known.0 == name);
        ensure!(known.is_some() || (self.is_tensor)(name), "`{name}` is no tensor, rename or set");
        Ok(known.map_or(0, |known| known.1))
    }

    /// A set that is not empty, or a comparison such as `len(All) == 3`.
    fn holds(&self, condition: &str, depth: usize) -> Result<bool> {
        let Some((set, comparison)) =
            condition.trim().strip_prefix("len(").and_then(|it| it.rsplit_once(')'))
        else {
            return Ok(self.parse(condition, depth)? != 0);
        };
        let length = self.parse(set, depth)?.count_ones();
        crate::formats::expression::evaluate(&format!("{length}{comparison}"), &|_| None)
            .map(|it| it.is_true())
    }
}

/// What lies before and after each `separator` that no bracket encloses.
fn outside_brackets<'a>(
    text: &'a str,
    separator: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let mut open = 0;
    text.char_indices().filter_map(move |(at, letter)| {
        open += i32::from(letter == '(') - i32::from(letter == ')');
        Some((&text[..at], text[at..].strip_prefix(separator).filter(|_| open == 0)?))
    })
}
