//! Python's operators.

use std::cmp::Ordering;

use super::value::{MAX_WEIGHT, Value};
use crate::base::error::{bail, check_limit, ensure};
use crate::{Error, Result};

pub(crate) const DIVIDES_BY_ZERO: &str = "it divides by zero";

pub fn too_large() -> Error {
    Error::limit("a whole number passes the limit of 2^127")
}

fn mismatch(sign: &str, left: &Value, right: &Value) -> Error {
    Error::invalid(format!("`{sign}` does not take `{left}` and `{right}`"))
}

pub fn unary(sign: &str, value: &Value) -> Result<Value> {
    match (sign, value.as_int(), value) {
        ("~", Some(whole), _) => Ok(Value::Int(!whole)),
        ("-", Some(whole), _) => whole.checked_neg().map(Value::Int).ok_or_else(too_large),
        ("+", Some(whole), _) => Ok(Value::Int(whole)),
        ("-", _, Value::Float(number)) => Ok(Value::Float(-number)),
        ("+", _, Value::Float(_)) => Ok(value.clone()),
        _ => bail!("`{sign}` does not take `{value}`"),
    }
}

pub fn binary(sign: &str, left: &Value, right: &Value) -> Result<Value> {
    let divides = matches!(sign, "/" | "//" | "%");
    ensure!(!divides || right.as_float() != Some(0.0), "{DIVIDES_BY_ZERO}");
    if let (Some(a), Some(b)) = (left.as_int(), right.as_int())
        && sign != "/"
        && (sign != "**" || b >= 0)
    {
        ensure!(b >= 0 || !matches!(sign, "<<" | ">>"), "it shifts by a negative count");
        return on_ints(sign, a, b).map(Value::Int).ok_or_else(too_large);
    }
    let result = match (left.as_float(), right.as_float()) {
        (Some(a), Some(b)) => on_floats(sign, a, b)?.map(Value::Float),
        _ => on_sequences(sign, left, right)?,
    };
    result.ok_or_else(|| mismatch(sign, left, right))?.bounded()
}

/// `None` if the result is too large.
fn on_ints(sign: &str, a: i128, b: i128) -> Option<i128> {
    // Division rounds down, so a remainder has the divisor's sign.
    let is_inexact = || a.checked_rem(b).map(|rest| rest != 0 && (rest < 0) != (b < 0));
    match sign {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "//" => Some(a.checked_div(b)? - i128::from(is_inexact()?)),
        "%" => Some(a.checked_rem(b)? + if is_inexact()? { b } else { 0 }),
        "**" => a.checked_pow(b.try_into().ok()?),
        "<<" => a.checked_mul(2_i128.checked_pow(b.try_into().ok()?)?),
        ">>" => Some(a >> b.min(127)),
        "&" => Some(a & b),
        "|" => Some(a | b),
        _ => Some(a ^ b),
    }
}

fn on_floats(sign: &str, a: f64, b: f64) -> Result<Option<f64>> {
    let is_inexact = a % b != 0.0 && (a % b < 0.0) != (b < 0.0);
    Ok(Some(match sign {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "//" => ((a - a % b) / b).round() - f64::from(is_inexact),
        "%" => a % b + if is_inexact { b } else { 0.0 },
        "**" => {
            let power = a.powf(b);
            ensure!(
                power.is_finite() || !(a + b).is_finite(),
                "{a} ** {b} is no finite, real number"
            );
            power
        }
        _ => return Ok(None),
    }))
}

fn on_sequences(sign: &str, left: &Value, right: &Value) -> Result<Option<Value>> {
    let (sequence, times) = match left.as_int() {
        Some(times) => (right, Some(times)),
        None => (left, right.as_int()),
    };
    let repeats = |length: usize, times: i128| {
        let count = times.max(0).saturating_mul(length as i128);
        check_limit("items in one value", count, MAX_WEIGHT as i128).map(|()| count as usize)
    };
    Ok(Some(match (sign, sequence, right, times) {
        ("+", Value::Text(a), Value::Text(b), None) => Value::text(&format!("{a}{b}")),
        ("+", Value::List(a), Value::List(b), None) => Value::List([&a[..], b].concat().into()),
        ("*", Value::Text(text), _, Some(times)) => {
            Value::text(&text.repeat(repeats(text.len(), times)? / text.len().max(1)))
        }
        ("*", Value::List(items), _, Some(times)) => {
            Value::List(items.iter().cycle().take(repeats(items.len(), times)?).cloned().collect())
        }
        _ => return Ok(None),
    }))
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right, left.as_int().zip(right.as_int())) {
        (_, _, Some((a, b))) => Some(a.cmp(&b)),
        (Value::Text(a), Value::Text(b), _) => Some(a.cmp(b)),
        (Value::List(a), Value::List(b), _) => {
            let differing = a.iter().zip(b.iter()).find(|(a, b)| !are_equal(a, b));
            differing.map_or(Some(a.len().cmp(&b.len())), |(a, b)| order(a, b))
        }
        _ => left.as_float()?.partial_cmp(&right.as_float()?),
    }
}

fn are_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::List(a), Value::List(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| are_equal(a, b))
        }
        _ => left == right || order(left, right) == Some(Ordering::Equal),
    }
}

pub fn compare(sign: &str, left: &Value, right: &Value) -> Result<bool> {
    let holds = match (sign, left, right) {
        ("==" | "!=", _, _) => Some(are_equal(left, right) == (sign == "==")),
        ("in", _, Value::List(items)) => Some(items.iter().any(|item| are_equal(left, item))),
        ("in", Value::Text(part), Value::Text(text)) => Some(text.contains(&**part)),
        ("in", _, Value::Map(map)) => Some(map.contains_key(&left.to_string())),
        ("in", _, _) => None,
        _ => order(left, right).map(|order| match sign {
            "<" => order.is_lt(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            _ => order.is_ge(),
        }),
    };
    holds.ok_or_else(|| mismatch(sign, left, right))
}
