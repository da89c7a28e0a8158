//! From tokens to a tree, by recursive descent over Python's grammar.

use super::Value;
use super::tokens::Token;
use super::tree::{Clause, Node};
use crate::base::error::{bail, check_limit, ensure};
use crate::{Error, Result};

const MAX_DEPTH: usize = 48;
/// From the loosest to the tightest.
const BINARY: [&[&str]; 6] =
    [&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/", "//", "%"]];

/// The tree, and the names that it refers to by position.
pub fn parse(tokens: &[Token], is_name: &dyn Fn(&str) -> bool) -> Result<(Node, Vec<String>)> {
    let mut parser = Parser { tokens, is_name, names: Vec::new(), depth: 0 };
    let root = parser.conditional()?;
    match parser.tokens.first() {
        None => Ok((root, parser.names)),
        Some(Token::Word(",")) => bail!("write a number with a decimal point and no comma"),
        Some(_) => Err(parser.unexpected()),
    }
}

struct Parser<'a> {
    tokens: &'a [Token<'a>],
    is_name: &'a dyn Fn(&str) -> bool,
    names: Vec<String>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn take(&mut self, words: &[&'static str]) -> Option<&'static str> {
        let [Token::Word(word), rest @ ..] = self.tokens else { return None };
        words.iter().copied().find(|known| known == word).inspect(|_| self.tokens = rest)
    }

    fn expect(&mut self, word: &'static str) -> Result<()> {
        self.take(&[word]).map(drop).ok_or_else(|| self.unexpected())
    }

    fn unexpected(&self) -> Error {
        Error::invalid(match self.tokens.first() {
            None => "it ends too soon".into(),
            Some(Token::Word(word)) => format!("`{word}` is not expected there"),
            Some(Token::Literal(value)) => format!("`{value}` is not expected there"),
        })
    }

    fn nested(&mut self, part: fn(&mut Self) -> Result<Node>) -> Result<Node> {
        self.depth += 1;
        check_limit("levels of nesting", self.depth, MAX_DEPTH)?;
        let node = part(self);
        self.depth -= 1;
        node
    }

    fn conditional(&mut self) -> Result<Node> {
        let value = self.or()?;
        if self.take(&["if"]).is_none() {
            return Ok(value);
        }
        let test = self.or()?;
        self.expect("else")?;
        Ok(Node::Conditional(Box::new([test, value, self.nested(Self::conditional)?])))
    }

    fn or(&mut self) -> Result<Node> {
        self.logical("or", |this| this.logical("and", Self::not))
    }

    fn logical(&mut self, word: &'static str, part: fn(&mut Self) -> Result<Node>) -> Result<Node> {
        let mut parts = vec![part(self)?];
        while self.take(&[word]).is_some() {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Node::Logical(word == "or", parts) })
    }

    fn not(&mut self) -> Result<Node> {
        match self.take(&["not"]) {
            Some(_) => Ok(Node::Not(self.nested(Self::not)?.into())),
            None => self.comparison(),
        }
    }

    fn comparison(&mut self) -> Result<Node> {
        let (first, mut rest) = (self.binary(0)?, Vec::new());
        while let Some(word) = self.take(&["<", "<=", ">", ">=", "==", "!=", "in", "not", "is"]) {
            let (sign, is_negated) = match word {
                "not" => self.expect("in").map(|()| ("in", true))?,
                "is" => ("==", self.take(&["not"]).is_some()),
                _ => (word, false),
            };
            rest.push((sign, is_negated, self.binary(0)?));
        }
        Ok(if rest.is_empty() { first } else { Node::Comparison(first.into(), rest) })
    }

    fn binary(&mut self, rank: usize) -> Result<Node> {
        let Some(signs) = BINARY.get(rank) else { return self.unary() };
        let (first, mut rest) = (self.binary(rank + 1)?, Vec::new());
        while let Some(sign) = self.take(signs) {
            rest.push((sign, self.binary(rank + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Node::Binary(first.into(), rest) })
    }

    /// A power binds tighter than a sign on its left, and groups from the right.
    fn unary(&mut self) -> Result<Node> {
        if let Some(sign) = self.take(&["-", "+", "~"]) {
            return Ok(Node::Unary(sign, self.nested(Self::unary)?.into()));
        }
        let base = self.postfix()?;
        Ok(match self.take(&["**"]) {
            Some(sign) => Node::Binary(base.into(), vec![(sign, self.nested(Self::unary)?)]),
            None => base,
        })
    }

    fn postfix(&mut self) -> Result<Node> {
        let (whole, mut keys) = (self.atom()?, Vec::new());
        while let Some(sign) = self.take(&[".", "["]) {
            keys.push(if sign == "." {
                Node::Literal(Value::text(self.word()?))
            } else {
                self.nested(Self::conditional).and_then(|key| self.expect("]").map(|()| key))?
            });
        }
        Ok(if keys.is_empty() { whole } else { Node::Items(whole.into(), keys) })
    }

    fn word(&mut self) -> Result<&'a str> {
        let [Token::Word(word), rest @ ..] = self.tokens else { return Err(self.unexpected()) };
        let is_name = word.starts_with(|first: char| first.is_alphabetic() || first == '_');
        is_name.then(|| self.tokens = rest).map(|()| *word).ok_or_else(|| self.unexpected())
    }

    /// The position of the longest name that starts with the word just taken.
    fn name(&mut self, word: &str) -> usize {
        let (mut name, mut longer, mut ahead) = (word.to_owned(), word.to_owned(), self.tokens);
        while let [Token::Word("."), Token::Word(part), rest @ ..] = ahead {
            longer.extend([".", part]);
            ahead = rest;
            if (self.is_name)(&longer) {
                (name, self.tokens) = (longer.clone(), rest);
            }
        }
        self.names.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.names.push(name);
            self.names.len() - 1
        })
    }

    fn atom(&mut self) -> Result<Node> {
        if let [Token::Literal(value), rest @ ..] = self.tokens {
            self.tokens = rest;
            return Ok(Node::Literal(value.clone()));
        }
        if let Some(open) = self.take(&["(", "["]) {
            let (mut items, has_comma) = self.items(if open == "(" { ")" } else { "]" })?;
            let is_alone = items.len() == 1 && !has_comma;
            let is_whole = is_alone && (open == "(" || matches!(items[0], Node::Comprehension(..)));
            return Ok(if is_whole { items.remove(0) } else { Node::List(items) });
        }
        let word = self.word()?;
        Ok(match self.take(&["("]) {
            Some(_) => Node::Call(word.into(), self.items(")")?.0),
            None => Node::Name(self.name(word)),
        })
    }

    /// The items up to a closing bracket, and whether a comma stands among them.
    fn items(&mut self, close: &'static str) -> Result<(Vec<Node>, bool)> {
        let (mut items, mut commas) = (Vec::new(), 0);
        while self.take(&[close]).is_none() {
            ensure!(commas == items.len(), "{}", self.unexpected());
            let item = self.nested(Self::conditional)?;
            if items.is_empty() && matches!(self.tokens, [Token::Word("for"), ..]) {
                let whole = Node::Comprehension(item.into(), self.clauses()?);
                return self.expect(close).map(|()| (vec![whole], false));
            }
            // Alone in a list, a comprehension would be taken for that list.
            let is_inner = matches!(item, Node::Comprehension(..));
            items.push(if is_inner { Node::Logical(true, vec![item]) } else { item });
            commas += usize::from(self.take(&[","]).is_some());
        }
        Ok((items, commas > 0))
    }

    fn clauses(&mut self) -> Result<Vec<Clause>> {
        let (mut clauses, depth) = (Vec::new(), self.depth);
        while let Some(word) = self.take(&["for", "if"]) {
            // Each clause is evaluated inside the one before.
            self.depth += 1;
            clauses.push(if word == "for" {
                let name = self.word().map(|word| self.name(word))?;
                self.expect("in")?;
                Clause::For(name, self.nested(Self::or)?)
            } else {
                Clause::If(self.nested(Self::or)?)
            });
        }
        self.depth = depth;
        Ok(clauses)
    }
}
