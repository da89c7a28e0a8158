//! Numbers and switches as people type them: `80GB`, `4KiB`, `300M`, `4k`, `1e4`, `1024.0`, `yes`.
//!
//! What could mean two things is refused: `1,024`, `1.024`, and a spreadsheet's rounded `1.23E+09`.

use parse_size::{ByteSuffix, Config};

use crate::base::error::{bail, ensure};
use crate::{Error, Result};

/// A size in bytes. `GB` is 10⁹ and `GiB` 2³⁰.
pub(crate) fn bytes<T: TryFrom<u64>>(text: &str) -> Result<T> {
    whole(text, Config::new(), "a size, such as 1048576, 512MiB or 1.5GB")
}

/// Whether the text ends in a unit of bytes, where a count would do too.
pub(crate) fn is_in_bytes(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit()) && text.trim_end().ends_with(['B', 'b'])
}

/// A count. `k`, `M` and `G` are powers of 1,000.
pub(crate) fn count<T: TryFrom<u64>>(text: &str) -> Result<T> {
    let config = Config::new().with_byte_suffix(ByteSuffix::Deny);
    whole(text, config, "a whole number, such as 4000, 4k or 4e3")
}

/// A count of tokens or sequences, for which the field's `4k` is 4,096.
pub(crate) fn tokens<T: TryFrom<u64>>(text: &str) -> Result<T> {
    let config = Config::new().with_binary().with_byte_suffix(ByteSuffix::Deny);
    whole(text, config, "a whole number, such as 4096 or 4k")
}

/// A count that may be negative.
pub(crate) fn signed(text: &str) -> Result<i64> {
    let text = text.trim();
    match text.strip_prefix('-') {
        Some(rest) => 0i64.checked_sub_unsigned(count(rest)?).ok_or_else(|| out_of_range(text)),
        None => count(text),
    }
}

fn whole<T: TryFrom<u64>>(text: &str, config: Config, wanted: &str) -> Result<T> {
    let text = text.trim();
    if let Ok(plain) = text.parse::<u64>() {
        return T::try_from(plain).map_err(|_| out_of_range(text));
    }
    if let Some((_, fraction)) = text.split_once('.') {
        let digits = fraction.bytes().take_while(u8::is_ascii_digit).count();
        let is_bare = digits == fraction.len();
        ensure!(
            !(is_bare && digits == 3),
            "{text:?} may have a decimal point or a thousands separator; write it in plain digits"
        );
        ensure!(
            digits < 2 || !fraction[digits..].starts_with("E+"),
            "{text:?} has been rounded by a spreadsheet; save it with all its digits"
        );
    }
    let has_fraction = text.parse::<f64>().is_ok_and(|number| number.fract() != 0.0);
    match config.parse_size(text) {
        Ok(value) if !has_fraction => T::try_from(value).map_err(|_| out_of_range(text)),
        Err(parse_size::Error::PosOverflow) => Err(out_of_range(text)),
        _ => bail!("{text:?} is not {wanted}"),
    }
}

fn out_of_range(text: &str) -> Error {
    Error::invalid(format!("{text} is out of range"))
}

/// A finite number. `k`, `M`, `G` and `T` are powers of 1,000.
pub(crate) fn number(text: &str) -> Result<f64> {
    let digits = text.trim().replace('_', "");
    let prefixes = [('k', 1e3), ('K', 1e3), ('M', 1e6), ('G', 1e9), ('T', 1e12)];
    let scaled = |&(prefix, scale)| Some((digits.strip_suffix::<char>(prefix)?.trim_end(), scale));
    let (digits, scale) = prefixes.iter().find_map(scaled).unwrap_or((&digits, 1.0));
    match digits.parse::<f64>().map(|value| value * scale) {
        Ok(value) if value.is_finite() => Ok(value),
        _ => bail!("{text:?} is not a number; use a decimal point and no grouping or unit"),
    }
}

/// On or off.
pub(crate) fn switch(text: &str) -> Result<bool> {
    match text.trim().to_lowercase().as_str() {
        "1" | "1.0" | "true" | "yes" | "y" | "on" => Ok(true),
        "0" | "0.0" | "false" | "no" | "n" | "off" => Ok(false),
        _ => bail!("{text:?} is neither on nor off; write true or false"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_type() {
        for (text, value) in [("80GB", 80e9), ("4 KiB", 4096.0), ("1.5gb", 1.5e9), ("1e4", 1e4)] {
            assert_eq!(bytes::<u64>(text).unwrap(), value as u64, "{text}");
        }
        for (text, value) in [("300M", 3e8), ("4k", 4e3), ("1024.0", 1024.0), ("1_000", 1e3)] {
            assert_eq!(count::<u64>(text).unwrap(), value as u64, "{text}");
        }
        assert_eq!(tokens::<u32>("32K").unwrap(), 32768);
        assert!(switch("Yes").unwrap() && !switch("off").unwrap());
    }

    #[test]
    fn refuses_what_could_mean_two_things() {
        for text in ["1,024", "1.024", "1.23457E+11", "2.5", "1e-1", "-1", "4GB", "", "1e30"] {
            assert!(count::<u64>(text).is_err(), "{text}");
        }
        assert!(count::<u8>("1k").is_err());
    }
}
