//! libconfig's syntax, as the tree that YAML gives.

use std::sync::Arc;

use super::yaml::{Node, Value};
use crate::base::error::check_limit;
use crate::{Error, Result};

const MAX_DEPTH: usize = 128;

/// `file` names the text in errors.
pub(crate) fn parse(file: &str, text: &str) -> Result<Node> {
    let mut parser = Parser { rest: text, file: file.into(), line: 1 };
    let start = parser.node(Value::Null);
    Ok(Node { value: parser.settings(None, 0)?, ..start })
}

struct Parser<'a> {
    rest: &'a str,
    file: Arc<str>,
    line: usize,
}

impl<'a> Parser<'a> {
    fn node(&self, value: Value) -> Node {
        Node { value, tag: None, file: self.file.clone(), line: self.line }
    }

    fn expected(&self, what: &str) -> Error {
        let found = self.rest.split_whitespace().next().unwrap_or("the end");
        self.node(Value::Null)
            .error(format!("not valid libconfig: expected {what}, found {found:.40}"))
    }

    fn advance(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        taken
    }

    /// The next character that is neither a space nor in a comment.
    fn peek(&mut self) -> Option<char> {
        loop {
            self.advance(self.rest.len() - self.rest.trim_start().len());
            let length = match self.rest.as_bytes() {
                [b'#', ..] | [b'/', b'/', ..] => self.rest.find('\n').or(Some(self.rest.len())),
                [b'/', b'*', ..] => self.rest[2..].find("*/").map(|at| at + 4),
                _ => None,
            };
            let Some(length) = length else { return self.rest.chars().next() };
            self.advance(length);
        }
    }

    fn take(&mut self, signs: &str) -> bool {
        self.peek().filter(|&next| signs.contains(next)).map(|_| self.advance(1)).is_some()
    }

    fn word(&mut self, what: &str) -> Result<&'a str> {
        let ends = |each: char| !each.is_alphanumeric() && !"_-+.*".contains(each);
        match self.rest.find(ends).unwrap_or(self.rest.len()) {
            0 => Err(self.expected(what)),
            length => Ok(self.advance(length)),
        }
    }

    fn settings(&mut self, close: Option<char>, depth: usize) -> Result<Value> {
        let mut entries = Vec::new();
        while self.peek() != close {
            let name = self.word("a setting's name")?;
            if !self.take("=:") {
                return Err(self.expected("`=`"));
            }
            entries.push((name.to_owned(), self.value(depth + 1)?));
            self.take(";,");
        }
        self.take("}");
        Ok(Value::Map(entries))
    }

    fn value(&mut self, depth: usize) -> Result<Node> {
        let (next, start) = (self.peek(), self.node(Value::Null));
        check_limit("levels of nesting", depth, MAX_DEPTH)
            .map_err(|cause| cause.at(start.place()))?;
        let value = if self.take("{") {
            self.settings(Some('}'), depth)?
        } else if self.take("([") {
            let (close, mut items) = (if next == Some('(') { ")" } else { "]" }, Vec::new());
            while !self.take(close) {
                items.push(self.value(depth + 1)?);
                if !self.take(",") && self.peek() != close.chars().next() {
                    return Err(self.expected(&format!("`,` or `{close}`")));
                }
            }
            Value::List(items)
        } else if next == Some('"') {
            Value::Quoted(self.text()?)
        } else {
            Value::Plain(self.word("a value")?.trim_end_matches('L').to_lowercase())
        };
        Ok(Node { value, ..start })
    }

    /// Adjacent strings are one.
    fn text(&mut self) -> Result<String> {
        let mut text = String::new();
        while self.take("\"") {
            let end = self.rest.find(['"', '\\']).filter(|&at| self.rest[at..].starts_with('"'));
            text += self.advance(
                end.ok_or_else(|| self.expected("text with a closing quote and no backslash"))?,
            );
            self.advance(1);
        }
        Ok(text)
    }
}
