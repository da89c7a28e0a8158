//! Finding the metric in what a trial wrote.

use std::borrow::Cow;

use serde_json::Value;

use crate::tuning::reading::{self, Reading};

/// Words that make another metric of the name after them, as in `val loss`.
const QUALIFIERS: [&str; 8] =
    ["val", "valid", "validation", "eval", "evaluation", "test", "aux", "auxiliary"];

/// A report of the metric, or the text of one that could mean two things.
pub(super) type Found = Result<Reading, String>;

/// The metric in the first of `texts` that has it: the whole text as JSON, or else its last line
/// with a report. A report that may be of something else counts only if there is no other.
pub(super) fn find(texts: &[String], name: Option<&str>) -> Option<Found> {
    let (key, mut fallback) = (name.unwrap_or("metric"), None);
    for text in texts {
        let text = without_escapes(text.trim_start_matches('\u{feff}'));
        if let Some(found) = in_json(&text, key) {
            return Some(found);
        }
        for line in text.rsplit(['\n', '\r']).map(str::trim) {
            let bare = name.is_none().then(|| alone(line)).flatten();
            let json =
                || line.contains(key).then(|| in_json(line, key))?.map(|found| (true, found));
            match bare.or_else(json).or_else(|| in_line(line, key)) {
                Some((true, found)) => return Some(found),
                Some((false, found)) => fallback = fallback.or(Some(found)),
                None => {}
            }
        }
    }
    fallback
}

/// Drops a terminal's control sequences, such as those for colours.
pub(super) fn without_escapes(text: &str) -> Cow<'_, str> {
    let Some((first, rest)) = text.split_once("\x1b[") else { return text.into() };
    let after = |part| str::split_once(part, |c| ('@'..='~').contains(&c)).map_or("", |cut| cut.1);
    [first].into_iter().chain(rest.split("\x1b[").map(after)).collect::<String>().into()
}

/// A line that is only a number; with a unit, it may well be a remark.
pub(super) fn alone(line: &str) -> Option<(bool, Found)> {
    let (reading, rest) = reading::read(line)?.ok()?;
    let is_wrapped = line.ends_with(')') && !line.starts_with(|c: char| c.is_ascii_digit());
    (rest.is_empty() || is_wrapped).then_some((reading.unit.is_none(), Ok(reading)))
}

fn in_json(text: &str, name: &str) -> Option<Found> {
    match serde_json::from_str::<Value>(text).ok()?.get(name)? {
        Value::String(text) => Some(reading::read(text)?.map(|found| found.0)),
        value => Some(Ok(Reading { value: value.as_f64()?, unit: None })),
    }
}

/// `name: 12.5` or `name=12.5`, anywhere in a line, and whether it is surely of this metric.
fn in_line(line: &str, name: &str) -> Option<(bool, Found)> {
    let report = |(start, _)| {
        let (before, after): (&str, &str) = (&line[..start], &line[start + name.len()..]);
        let quote = after.chars().next().filter(|c| "\"'".contains(*c));
        if continues_a_name(before) || quote.is_some_and(|quote| !before.ends_with(quote)) {
            return None;
        }
        let value = after.trim_start_matches(['"', '\'', ' ', '\t']).strip_prefix([':', '='])?;
        let found = reading::read(value)?.map(|found| found.0);
        let word = before
            .strip_suffix(' ')
            .and_then(|text| text.rsplit(|c| !char::is_alphabetic(c)).next());
        let word = word.unwrap_or_default();
        let is_qualified = QUALIFIERS.iter().any(|known| word.eq_ignore_ascii_case(known));
        let depth = before.matches('{').count().saturating_sub(before.matches('}').count());
        Some(((is_qualified, depth, !word.is_empty()), found))
    };
    let reports = line.rmatch_indices(name).filter_map(report).take(REPORTS_IN_A_LINE);
    reports.min_by_key(|report| report.0).map(|((is_qualified, ..), found)| (!is_qualified, found))
}

/// Each is compared with all the text before it.
const REPORTS_IN_A_LINE: usize = 64;

/// Whether a name after this text is the end of a longer one, such as `val/loss`, or is a flag.
fn continues_a_name(before: &str) -> bool {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    let stem = before.strip_suffix(['-', '/', '.', '@', '\\', '+']);
    before.ends_with(in_word)
        || before.ends_with("--")
        || stem.is_some_and(|stem| stem.ends_with(|c| in_word(c) || ")]".contains(c)))
}

#[cfg(test)]
mod tests {
    fn find(text: &str, name: Option<&str>) -> Option<f64> {
        Some(super::find(&[text.into()], name)?.ok()?.value)
    }

    #[test]
    fn the_last_report_counts() {
        for (text, name, expected) in [
            ("warming up\n3\r\n4.5e2\ndone\n7 s\n", None, Some(450.0)),
            ("{\"metric\": 2, \"loss\": 9}\n", None, Some(2.0)),
            ("{\n \"latency\": 7,\n \"flops\": 1\n}\n", Some("latency"), Some(7.0)),
            ("rate=1\nstep 2 rate = 3, loss: 4\npeak_rate: 9\n77\n", Some("rate"), Some(3.0)),
            ("loss: 3\nfinal loss: 1", Some("loss"), Some(1.0)),
            ("val loss: 4", Some("loss"), Some(4.0)),
            ("tensor(2.5, device='cuda:0')", None, Some(2.5)),
            ("took 3 s\n3 errors", None, None),
            ("loss: 1\nloss: 0,5", Some("loss"), None),
            ("time: 0:01:23", Some("time"), None),
            ("time: 1m30s", Some("time"), None),
        ] {
            assert_eq!(find(text, name), expected, "{text:?}");
        }
    }

    #[test]
    fn only_the_whole_name_counts_however_it_is_dressed() {
        for text in [
            "loss: 2000 aux-loss: 0.01",
            "loss=2000 val/loss=9 eval.loss=9 loss_scale=8",
            "{'loss': 2000, 'z/loss': 7, 'val loss': 1, 'val': {'loss': 3}}",
            "loss: 2000 router loss: 9\nval loss: 9\n--loss=4\nloss: inference",
            "INFO:root:loss: 2,000.0",
            "\x1b[1;32mloss\x1b[0m: \x1b[33m2000\x1b[0m",
            "loss: tensor([2000.], grad_fn=<AddBackward0>)",
            "loss=np.float32(2e3),step=4",
            "{'loss': '2000'}",
            "[00:01, 3it/s, loss=2k]",
            "loss: 2000ms.",
        ] {
            assert_eq!(find(text, Some("loss")), Some(2000.0), "{text:?}");
        }
    }
}
