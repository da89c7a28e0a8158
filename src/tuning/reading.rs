//! A number as a program prints it, with its unit.

/// A unit is one of these after one of the prefixes, and may go on with `/s` or the like.
const BASES: [&str; 8] = ["s", "B", "bps", "FLOPS", "FLOP", "Hz", "J", "W"];
const PREFIXES: [(&str, f64); 16] = [
    ("", 1.0),
    ("n", 1e-9),
    ("u", 1e-6),
    ("µ", 1e-6),
    ("μ", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("K", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("Ki", 1024.0),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
];

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Reading {
    pub value: f64,
    /// Only one that can be converted.
    pub unit: Option<String>,
}

impl Reading {
    /// Programs choose units to suit the figure, so one trial prints 950 ms and the next 1.2 s.
    pub fn in_unit(self, wanted: Option<&str>) -> Self {
        let (Some(from), Some(to)) = (self.unit.as_deref().and_then(scale), wanted.and_then(scale))
        else {
            return self;
        };
        let value = if (from.1, from.2) == (to.1, to.2) {
            self.value * (from.0 / to.0)
        } else if (from.1, from.2) == (to.2, to.1) {
            1.0 / (self.value * from.0 * to.0)
        } else {
            return self;
        };
        Self { value, unit: wanted.map(String::from) }
    }

    /// In its unit without a prefix, such as bytes or seconds.
    pub fn in_plain_unit(self) -> Self {
        let plain = self.unit.as_deref().and_then(scale).map(|(_, base, below)| match below {
            "" => base.to_owned(),
            _ => format!("{base}/{below}"),
        });
        self.in_unit(plain.as_deref())
    }
}

/// A unit's multiple of its base, the base, and what it is divided by.
fn scale(unit: &str) -> Option<(f64, &str, &str)> {
    let (above, below) = unit.split_once('/').unwrap_or((unit, ""));
    let (multiple, base) = match above {
        "sec" | "secs" | "second" | "seconds" => (1.0, "s"),
        "min" | "mins" | "minute" | "minutes" => (60.0, "s"),
        "h" | "hour" | "hours" => (3600.0, "s"),
        _ => {
            let prefixed = |&(prefix, multiple): &(&str, f64)| {
                Some((multiple, above.strip_prefix(prefix).filter(|base| BASES.contains(base))?))
            };
            PREFIXES.iter().find_map(prefixed).or((below == "s").then_some((1.0, above)))?
        }
    };
    Some((multiple, base, below))
}

/// The number at the start of `text` and what follows it, or the text of one that could mean two
/// things; `None` if there is no number.
pub(super) fn read(text: &str) -> Option<Result<(Reading, &str), String>> {
    let text = unwrapped(text);
    let signs = text.len() - text.trim_start_matches(['-', '+']).len();
    let word = &text[..text.len() - text[signs..].trim_start_matches(char::is_alphabetic).len()];
    if word.len() > signs {
        return Some(Ok((Reading { value: word.parse().ok()?, unit: None }, &text[word.len()..])));
    }
    let (digits, rest) = text.split_at(number_length(text, signs));
    if !digits.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let spaced = rest.trim_start_matches(' ');
    let after = spaced.trim_start_matches(|c: char| c.is_alphabetic() || c == '/');
    let unit = &spaced[..spaced.len() - after.len()];
    let is_attached = spaced.len() == rest.len();
    let goes_on = is_attached && after.starts_with(|c: char| c.is_ascii_digit());
    let Some(value) = ungrouped(digits).filter(|_| !goes_on) else {
        return Some(Err(text.split_whitespace().next()?.chars().take(40).collect()));
    };
    let is_next_key = after.starts_with([':', '=', '_']);
    let multiple = PREFIXES.iter().find(|known| known.0 == unit && known.1 > 1.0);
    Some(Ok(match (multiple, scale(unit)) {
        (Some(&(_, multiple)), _) if is_attached => {
            (Reading { value: value * multiple, unit: None }, after)
        }
        (_, Some(_)) if !is_next_key => (Reading { value, unit: Some(unit.into()) }, after),
        _ => (Reading { value, unit: None }, rest),
    }))
}

/// Skips quotes, and the `tensor([` or `np.float32(` that libraries print round a number.
fn unwrapped(text: &str) -> &str {
    let text = text.trim_start_matches([' ', '\t', '"', '\'']);
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "._".contains(c));
    let name = text[..text.len() - rest.len()].to_lowercase();
    let is_wrapper = ["tensor", "array", "np.", "numpy.", "tf.tensor", "decimal"];
    match rest.strip_prefix('(') {
        Some(inside) if is_wrapper.iter().any(|known| name.starts_with(known)) => {
            inside.trim_start_matches(['[', '\'', ' '])
        }
        _ => text,
    }
}

const GROUPERS: [char; 4] = [',', '_', '\u{a0}', '\u{202f}'];

/// Takes in every mark that stands between two digits, so that no part of `1,5` or `0:01` is read.
fn number_length(text: &str, from: usize) -> usize {
    let is_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    let mut rest = &text[from..];
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let exponent =
            rest.strip_prefix(['e', 'E']).map(|e| e.strip_prefix(['-', '+']).unwrap_or(e));
        let marked = rest.strip_prefix(|c| GROUPERS.contains(&c) || ".:".contains(c));
        match exponent.or(marked).filter(|next| is_digit(next)) {
            Some(next) => rest = next,
            None => return text.len() - rest.strip_prefix('.').unwrap_or(rest).len(),
        }
    }
}

fn ungrouped(digits: &str) -> Option<f64> {
    let digits = digits.trim_end_matches('.');
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if let Some((first, others)) = whole.trim_start_matches(['-', '+']).split_once(GROUPERS) {
        let in_threes = others.split(GROUPERS).all(|group| group.len() == 3);
        if !in_threes || !(1..=3).contains(&first.len()) || first.starts_with('0') {
            return None;
        }
    }
    (!fraction.contains(GROUPERS)).then(|| digits.replace(GROUPERS, "").parse().ok())?
}
