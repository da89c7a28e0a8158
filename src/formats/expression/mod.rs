//! Python's expressions over numbers, text and lists. They compute a value and can do nothing else.

mod functions;
mod operators;
mod tokens;
mod value;

pub(crate) use value::Value;

use crate::base::error::{bail, check_limit, ensure};
use crate::{Error, Result};
use tokens::Token;

const MAX_BYTES: usize = 4096;
const MAX_DEPTH: usize = 48;
/// From the loosest to the tightest.
const BINARY: [&[&str]; 6] =
    [&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/", "//", "%"]];

/// The value of a name, or why it has none; `None` if there is no such name.
pub(crate) type Names<'a> = &'a dyn Fn(&str) -> Option<Result<Value>>;

/// The value of a part. Every part is worked out as it is parsed, and a failure counts only if
/// Python would have reached it.
type Outcome = Result<Value>;

pub(crate) fn evaluate(text: &str, names: Names) -> Result<Value> {
    check_limit("bytes of one expression", text.len(), MAX_BYTES)?;
    let mut parser = Parser { tokens: &tokens::split(text)?, names, depth: 0 };
    let value = parser.conditional()?;
    match parser.tokens.first() {
        None => value,
        Some(Token::Word(",")) => bail!("write a number with a decimal point and no comma"),
        Some(_) => Err(parser.unexpected()),
    }
}

struct Parser<'a> {
    tokens: &'a [Token<'a>],
    names: Names<'a>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn take(&mut self, words: &[&str]) -> Option<&'a str> {
        let [Token::Word(word), rest @ ..] = self.tokens else { return None };
        words.contains(word).then(|| self.tokens = rest).map(|()| *word)
    }

    fn expect(&mut self, word: &str) -> Result<()> {
        self.take(&[word]).map(drop).ok_or_else(|| self.unexpected())
    }

    fn unexpected(&self) -> Error {
        Error::invalid(match self.tokens.first() {
            None => "it ends too soon".into(),
            Some(Token::Word(word)) => format!("`{word}` is not expected there"),
            Some(Token::Literal(value)) => format!("`{value}` is not expected there"),
        })
    }

    fn nested(&mut self, part: fn(&mut Self) -> Result<Outcome>) -> Result<Outcome> {
        self.depth += 1;
        check_limit("levels of nesting", self.depth, MAX_DEPTH)?;
        let outcome = part(self);
        self.depth -= 1;
        outcome
    }

    fn conditional(&mut self) -> Result<Outcome> {
        let value = self.logical("or")?;
        if self.take(&["if"]).is_none() {
            return Ok(value);
        }
        let test = self.logical("or")?;
        self.expect("else")?;
        let otherwise = self.nested(Self::conditional)?;
        Ok(test.and_then(|test| if test.is_true() { value } else { otherwise }))
    }

    fn logical(&mut self, word: &str) -> Result<Outcome> {
        let operand = |this: &mut Self| if word == "or" { this.logical("and") } else { this.not() };
        let mut left = operand(self)?;
        while self.take(&[word]).is_some() {
            let right = operand(self)?;
            left = left
                .and_then(|left| if left.is_true() == (word == "or") { Ok(left) } else { right });
        }
        Ok(left)
    }

    fn not(&mut self) -> Result<Outcome> {
        match self.take(&["not"]) {
            Some(_) => Ok(self.nested(Self::not)?.map(|value| Value::Bool(!value.is_true()))),
            None => self.comparison(),
        }
    }

    /// `a < b < c` is `a < b and b < c`.
    fn comparison(&mut self) -> Result<Outcome> {
        let (mut left, mut verdict) = (self.binary(0)?, None);
        while let Some(word) = self.take(&["<", "<=", ">", ">=", "==", "!=", "in", "not", "is"]) {
            let (sign, is_negated) = match word {
                "not" => self.expect("in").map(|()| ("in", true))?,
                "is" => ("==", self.take(&["not"]).is_some()),
                _ => (word, false),
            };
            let right = self.binary(0)?;
            if matches!(verdict, None | Some(Ok(true))) {
                let holds = left.and_then(|left| operators::compare(sign, &left, &right.clone()?));
                verdict = Some(holds.map(|holds| holds != is_negated));
            }
            left = right;
        }
        Ok(verdict.map_or(left, |verdict| verdict.map(Value::Bool)))
    }

    fn binary(&mut self, rank: usize) -> Result<Outcome> {
        let Some(signs) = BINARY.get(rank) else { return self.unary() };
        let mut left = self.binary(rank + 1)?;
        while let Some(sign) = self.take(signs) {
            let right = self.binary(rank + 1)?;
            left = left.and_then(|left| operators::binary(sign, &left, &right?));
        }
        Ok(left)
    }

    /// A power binds tighter than a sign on its left, and groups from the right.
    fn unary(&mut self) -> Result<Outcome> {
        if let Some(sign) = self.take(&["-", "+", "~"]) {
            return Ok(self.nested(Self::unary)?.and_then(|value| operators::unary(sign, &value)));
        }
        let base = self.postfix()?;
        if self.take(&["**"]).is_none() {
            return Ok(base);
        }
        let exponent = self.nested(Self::unary)?;
        Ok(base.and_then(|base| operators::binary("**", &base, &exponent?)))
    }

    fn postfix(&mut self) -> Result<Outcome> {
        let mut value = self.atom()?;
        while let Some(sign) = self.take(&[".", "["]) {
            let key = if sign == "." {
                Ok(Value::text(self.name()?))
            } else {
                self.nested(Self::conditional).and_then(|key| self.expect("]").map(|()| key))?
            };
            value = value.and_then(|value| value.item(&key?));
        }
        Ok(value)
    }

    fn name(&mut self) -> Result<&'a str> {
        let [Token::Word(word), rest @ ..] = self.tokens else { return Err(self.unexpected()) };
        let is_name = word.starts_with(|first: char| first.is_alphabetic() || first == '_');
        is_name.then(|| self.tokens = rest).map(|()| *word).ok_or_else(|| self.unexpected())
    }

    fn atom(&mut self) -> Result<Outcome> {
        if let [Token::Literal(value), rest @ ..] = self.tokens {
            self.tokens = rest;
            return Ok(Ok(value.clone()));
        }
        if let Some(open) = self.take(&["(", "["]) {
            let (mut items, has_comma) = self.items(if open == "(" { ")" } else { "]" })?;
            return Ok(match open == "(" && items.len() == 1 && !has_comma {
                true => items.remove(0),
                false => items.into_iter().collect::<Result<_>>().and_then(Value::list),
            });
        }
        let name = self.name()?;
        let unknown = || {
            Err(Error::invalid(format!(
                "`{name}` is not a variable, an attribute or a built-in function"
            )))
        };
        if self.take(&["("]).is_none() {
            let known = (self.names)(name).or_else(|| functions::constant(name).map(Ok));
            return Ok(known.unwrap_or_else(unknown));
        }
        let arguments: Result<Vec<_>> = self.items(")")?.0.into_iter().collect();
        Ok(arguments
            .and_then(|arguments| functions::call(name, &arguments).unwrap_or_else(unknown)))
    }

    /// The items up to a closing bracket, and whether a comma stands among them.
    fn items(&mut self, close: &str) -> Result<(Vec<Outcome>, bool)> {
        let (mut items, mut commas) = (Vec::new(), 0);
        while self.take(&[close]).is_none() {
            ensure!(commas == items.len(), "{}", self.unexpected());
            items.push(self.nested(Self::conditional)?);
            commas += usize::from(self.take(&[","]).is_some());
        }
        Ok((items, commas > 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        let names = |name: &str| (name == "x").then_some(Ok(Value::Int(7)));
        evaluate(text, &names).map_or_else(|error| format!("! {error}"), |value| value.to_string())
    }

    #[test]
    fn values_are_pythons() {
        let cases = "-2**2 → -4; 2**3**2 → 512; 2**-1 → 0.5; max(7>2, 0) → True; pow(2,5,3) → 2
            round(2.675, 2) → 2.67; round(2.5) → 2; round(1250, -2) → 1200; int(x>2) → 1; 1<<x>>2 → 32
            -7//2 → -4; 7%-2 → -1; -7.5%2 → 0.5; 1//0.1 → 9.0; 6/3 → 2.0; 1<x<5 → False; 6&3|8^1 → 11
            0 or x → 7; 0 and 1/0 → 0; 1/0 if x<0 else 3 → 3; not 1==2 → True; x not in [1,2] → True
            [1,2,3][-1] → 3; sum([1,2],3) → 6; prod((2,3)) → 6; 'a'+str(x) → a7; 0x10+1_000 → 1016
            ceil(log2(2**29)) → 29; log(8,2) → 3.0; True+True → 2; ~x → -8; 2**53+1 → 9007199254740993
            gcd(12,18,8) → 2; min([3,1.5]) → 1.5; len(range(1,8,2)) → 4; int('12') → 12; comb(5,2) → 10";
        for case in cases.split([';', '\n']) {
            let (text, value) = case.split_once(" → ").unwrap();
            assert_eq!(shown(text), value, "{text}");
        }
    }

    #[test]
    fn what_python_refuses_is_refused() {
        let deep = "(".repeat(2000) + "1" + &")".repeat(2000);
        let cases =
            "1/0; 1%0; sqrt(-1); log(0); y; 1 +; 1,024; 1<<-1; 1.5<<1; 9**9**9; [1]*10**9; 'a'<1
            max(); (-8)**0.5; 0**-1; 1 2; [1][1]; open('a'); 007; int(inf); [1 2]; 10.0**400";
        for text in cases.split([';', '\n']).chain([deep.as_str()]) {
            assert!(shown(text).starts_with('!'), "{text} is {}", shown(text));
        }
    }
}
