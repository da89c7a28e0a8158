//! Finding the metric in what a trial wrote.

use serde_json::Value;

/// The metric in `text`: the whole of it as JSON, or else the last line that reports one.
pub(super) fn find(text: &str, name: Option<&str>) -> Option<f64> {
    let text = text.trim_start_matches('\u{feff}');
    let mut lines = text.rsplit(['\n', '\r']).map(str::trim);
    let whole = in_json(text, name.unwrap_or("metric"));
    whole.or_else(|| {
        lines.find_map(|line| match name {
            Some(name) => in_json(line, name).or_else(|| in_line(line, name)),
            None => line
                .parse()
                .ok()
                .or_else(|| in_json(line, "metric"))
                .or_else(|| in_line(line, "metric")),
        })
    })
}

fn in_json(text: &str, name: &str) -> Option<f64> {
    serde_json::from_str::<Value>(text).ok()?.get(name)?.as_f64()
}

/// `name: 12.5` or `name=12.5`, anywhere in a line.
fn in_line(line: &str, name: &str) -> Option<f64> {
    line.rmatch_indices(name).find_map(|(start, _)| {
        let in_a_word = line[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_');
        let after = line[start + name.len()..].trim_start_matches(['"', '\'', ' ', '\t']);
        let mut words =
            after.strip_prefix([':', '='])?.trim_start_matches([' ', '\t']).split([' ', '\t']);
        // A comma inside the number, as in 1,234, makes it no number.
        let word = words.next()?.trim_end_matches([',', ';', '}', ')', ']']);
        word.parse().ok().filter(|_| !in_a_word)
    })
}

#[cfg(test)]
mod tests {
    use super::find;

    #[test]
    fn the_last_report_counts() {
        for (text, name, expected) in [
            ("warming up\n3\r\n4.5e2\ndone\n", None, Some(450.0)),
            ("{\"metric\": 2, \"loss\": 9}\n", None, Some(2.0)),
            ("{\n \"latency\": 7,\n \"flops\": 1\n}\n", Some("latency"), Some(7.0)),
            ("rate=1\nstep 2 rate = 3, loss: 4\npeak_rate: 9\n77\n", Some("rate"), Some(3.0)),
            ("{'rate': 5.5}", Some("rate"), Some(5.5)),
            ("rate: 1,234", Some("rate"), None),
            ("took 3 s", None, None),
        ] {
            assert_eq!(find(text, name), expected, "{text:?}");
        }
    }
}
