//! An expression's text as literals, names and signs.

use super::Value;
use crate::base::error::{bail, ensure};
use crate::{Error, Result};

pub enum Token<'a> {
    Literal(Value),
    /// A name, a keyword or a sign.
    Word(&'a str),
}

pub fn split(text: &str) -> Result<Vec<Token<'_>>> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim());
    let is_letter = |each: char| each.is_alphanumeric() || each == '_';
    while let Some(first) = rest.chars().next() {
        let is_number =
            rest.trim_start_matches('.').starts_with(|each: char| each.is_ascii_digit());
        let (length, token) = if is_number {
            let mut previous = ' ';
            let ends = |each: char| {
                let follows_exponent = "eE".contains(std::mem::replace(&mut previous, each));
                let is_sign = "+-".contains(each) && follows_exponent && !rest.starts_with("0x");
                !(is_letter(each) || each == '.' || is_sign)
            };
            let length = rest.find(ends).unwrap_or(rest.len());
            (length, Token::Literal(number(&rest[..length])?))
        } else if first == '"' || first == '\'' {
            let Some((inside, _)) = rest[1..].split_once(first) else {
                bail!("a quote is not closed")
            };
            ensure!(!inside.contains('\\'), "a backslash in text is not supported");
            (inside.len() + 2, Token::Literal(Value::text(inside)))
        } else {
            let pairs = ["**", "//", "<<", ">>", "<=", ">=", "==", "!="];
            let length = match is_letter(first) {
                true => rest.find(|each| !is_letter(each)).unwrap_or(rest.len()),
                false if pairs.iter().any(|pair| rest.starts_with(pair)) => 2,
                false => first.len_utf8(),
            };
            (length, Token::Word(&rest[..length]))
        };
        tokens.push(token);
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

fn number(text: &str) -> Result<Value> {
    let digits = text.replace('_', "").to_lowercase();
    let based = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)));
    let value = match based {
        Some((digits, radix)) => i128::from_str_radix(digits, radix).ok().map(Value::Int),
        None if digits.contains(['.', 'e']) => digits.parse().ok().map(Value::Float),
        None => digits.parse().ok().filter(|&n| n == 0 || !digits.starts_with('0')).map(Value::Int),
    };
    value.ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a number; write plain digits, with no comma"))
    })
}
