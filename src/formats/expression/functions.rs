//! Python's built-in functions and those of its `math` module.

use super::operators::{binary, compare, too_large};
use super::value::{MAX_WEIGHT, Value};
use crate::base::error::{check_limit, ensure};
use crate::{Error, Result};

pub fn constant(name: &str) -> Option<Value> {
    Some(match name {
        "True" | "true" => Value::Bool(true),
        "False" | "false" => Value::Bool(false),
        "None" => Value::None,
        "pi" => Value::Float(std::f64::consts::PI),
        "tau" => Value::Float(std::f64::consts::TAU),
        "e" => Value::Float(std::f64::consts::E),
        "inf" => Value::Float(f64::INFINITY),
        _ => return None,
    })
}

/// `None` if there is no such function.
pub fn call(name: &str, arguments: &[Value]) -> Option<Result<Value>> {
    let result = match name {
        "ceil" | "floor" | "trunc" | "int" | "round" => to_whole(name, arguments),
        "min" | "max" | "sum" | "fsum" | "prod" => fold(name, arguments),
        "gcd" | "isqrt" | "factorial" | "comb" | "range" => of_ints(name, arguments),
        "abs" | "pow" | "len" | "float" | "bool" | "str" | "list" | "tuple" => {
            other(name, arguments)
        }
        _ => Ok(of_floats(name, arguments)?),
    };
    let wrong = || {
        let shown: Vec<_> = arguments.iter().map(Value::to_string).collect();
        Error::invalid(format!("{name}({:.200}) has no value", shown.join(", ")))
    };
    Some(result.and_then(|value| value.ok_or_else(wrong)))
}

/// A value, or `None` if the function does not take those arguments.
type Answer = Result<Option<Value>>;

fn to_whole(name: &str, arguments: &[Value]) -> Answer {
    let number = match (name, arguments) {
        (_, [value]) if value.as_int().is_some() => return Ok(value.as_int().map(Value::Int)),
        ("int", [Value::Text(text)]) => return Ok(text.trim().parse().ok().map(Value::Int)),
        ("round", [value, digits]) => return Ok(digits.as_int().and_then(|to| round(value, to))),
        ("ceil", [Value::Float(number)]) => number.ceil(),
        ("floor", [Value::Float(number)]) => number.floor(),
        ("round", [Value::Float(number)]) => number.round_ties_even(),
        (_, [Value::Float(number)]) => number.trunc(),
        _ => return Ok(None),
    };
    Ok((number.abs() < 1e38).then_some(Value::Int(number as i128)))
}

/// Ties go to the even digit.
fn round(value: &Value, digits: i128) -> Option<Value> {
    let unit = 10_i128.pow((-digits.clamp(-38, 0)) as u32);
    if let Some(whole) = value.as_int() {
        let (units, rest) = (whole.div_euclid(unit), whole.rem_euclid(unit));
        let is_up = rest > unit - rest || (rest == unit - rest && units % 2 != 0);
        return (units + i128::from(is_up)).checked_mul(unit).map(Value::Int);
    }
    let number = value.as_float()?;
    Some(Value::Float(match digits {
        // Printing rounds the exact decimal expansion, which scaling by ten would not.
        0.. => format!("{number:.*}", digits.min(340) as usize).parse().ok()?,
        _ => (number / unit as f64).round_ties_even() * unit as f64,
    }))
}

fn fold(name: &str, arguments: &[Value]) -> Answer {
    let is_extreme = matches!(name, "min" | "max");
    let (items, start) = match arguments {
        [Value::List(items)] => (&items[..], None),
        [_, _, ..] if is_extreme => (arguments, None),
        [Value::List(items), start] if name == "sum" => (&items[..], Some(start.clone())),
        _ => return Ok(None),
    };
    let mut result = start.or((!is_extreme).then_some(Value::Int((name == "prod").into())));
    for item in items {
        result = Some(match (name, result) {
            (_, None) => item.clone(),
            ("min", Some(best)) => {
                if compare("<", item, &best)? {
                    item.clone()
                } else {
                    best
                }
            }
            ("max", Some(best)) => {
                if compare(">", item, &best)? {
                    item.clone()
                } else {
                    best
                }
            }
            (_, Some(all)) => binary(if name == "prod" { "*" } else { "+" }, &all, item)?,
        });
    }
    Ok(result)
}

fn of_ints(name: &str, arguments: &[Value]) -> Answer {
    let narrow = |value: &Value| Some(i128::from(i64::try_from(value.as_int()?).ok()?));
    let Some(numbers) = arguments.iter().map(narrow).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let gcd = |mut a: i128, mut b: i128| {
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a.abs()
    };
    let whole = match (name, &numbers[..]) {
        ("gcd", _) => Some(numbers.into_iter().fold(0, gcd)),
        ("isqrt", &[n @ (0..)]) => Some(n.isqrt()),
        ("factorial", &[n @ (0..)]) => (1..=n).try_fold(1, i128::checked_mul),
        ("comb", &[n @ (0..), k @ (0..)]) if k > n => Some(0),
        ("comb", &[n @ (0..), k @ (0..)]) => (0..k.min(n - k))
            .try_fold(1_i128, |ways, taken| Some(ways.checked_mul(n - taken)? / (taken + 1))),
        ("range", &[end]) => return range(0, end, 1),
        ("range", &[start, end]) => return range(start, end, 1),
        ("range", &[start, end, step]) if step != 0 => return range(start, end, step),
        _ => return Ok(None),
    };
    whole.map(Value::Int).map(Some).ok_or_else(too_large)
}

fn range(start: i128, end: i128, step: i128) -> Answer {
    let count = (end - start + step - step.signum()) / step;
    check_limit("items in one value", count, MAX_WEIGHT as i128)?;
    Ok(Some(Value::List((0..count).map(|index| Value::Int(start + index * step)).collect())))
}

fn other(name: &str, arguments: &[Value]) -> Answer {
    Ok(match (name, arguments) {
        ("abs", [Value::Float(number)]) => Some(Value::Float(number.abs())),
        ("abs", [value]) => value.as_int().and_then(i128::checked_abs).map(Value::Int),
        ("pow", [base, exponent]) => Some(binary("**", base, exponent)?),
        ("pow", [base, exponent, modulus]) => Some(modular_power(base, exponent, modulus)?),
        ("len", [Value::List(items)]) => Some(Value::Int(items.len() as i128)),
        ("len", [Value::Map(map)]) => Some(Value::Int(map.len() as i128)),
        ("len", [Value::Text(text)]) => Some(Value::Int(text.chars().count() as i128)),
        ("float", [Value::Text(text)]) => text.trim().parse().ok().map(Value::Float),
        ("float", [value]) => value.as_float().map(Value::Float),
        ("bool", [value]) => Some(Value::Bool(value.is_true())),
        ("str", [value]) => Some(Value::text(&value.to_string()).bounded()?),
        ("list" | "tuple", [list @ Value::List(_)]) => Some(list.clone()),
        _ => None,
    })
}

fn modular_power(base: &Value, exponent: &Value, modulus: &Value) -> Result<Value> {
    let exponent = exponent.as_int().unwrap_or(-1);
    ensure!(
        exponent >= 0 && base.as_int().and(modulus.as_int()).is_some(),
        "pow with a modulus takes whole numbers, and an exponent from 0"
    );
    let times = |a: &Value, b: &Value| binary("%", &binary("*", a, b)?, modulus);
    let (base, mut power) = (binary("%", base, modulus)?, Value::Int(1));
    for bit in (0..127).rev() {
        power = times(&power, &power)?;
        if exponent >> bit & 1 == 1 {
            power = times(&power, &base)?;
        }
    }
    Ok(power)
}

/// `None` if there is no such function.
fn of_floats(name: &str, arguments: &[Value]) -> Option<Option<Value>> {
    let one: Option<fn(f64) -> f64> = match name {
        "sqrt" => Some(f64::sqrt),
        "exp" => Some(f64::exp),
        "log" => Some(f64::ln),
        "log2" => Some(f64::log2),
        "log10" => Some(f64::log10),
        "fabs" => Some(f64::abs),
        "sin" => Some(f64::sin),
        "cos" => Some(f64::cos),
        "tan" => Some(f64::tan),
        "tanh" => Some(f64::tanh),
        "erf" => Some(libm::erf),
        "fmod" | "hypot" => None,
        _ => return None,
    };
    let numbers: Option<Vec<f64>> = arguments.iter().map(Value::as_float).collect();
    let number = match (name, numbers.as_deref(), one) {
        (_, Some(&[x]), Some(function)) => function(x),
        ("log", Some(&[x, base]), _) if base > 0.0 => x.ln() / base.ln(),
        ("fmod", Some(&[x, y]), _) => x % y,
        ("hypot", Some(&[x, y]), _) => x.hypot(y),
        _ => f64::NAN,
    };
    Some(number.is_finite().then_some(Value::Float(number)))
}
