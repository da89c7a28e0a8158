//! Timelines as Chrome trace JSON, which Perfetto opens.

use serde_json::{Value, json};

/// Events on numbered tracks; times are in microseconds.
#[derive(Default)]
pub(crate) struct Trace {
    events: Vec<Value>,
}

impl Trace {
    pub(crate) fn name_track(&mut self, track: usize, name: &str) {
        let args = json!({"name": name});
        self.events
            .push(json!({"ph": "M", "name": "thread_name", "pid": 0, "tid": track, "args": args}));
    }

    /// `args` is an object, shown when the span is selected.
    pub(crate) fn span(&mut self, track: usize, name: &str, start: f64, length: f64, args: Value) {
        self.events.push(json!({
            "ph": "X", "name": name, "pid": 0, "tid": track, "ts": start, "dur": length, "args": args,
        }));
    }

    /// A quantity that holds from `time` until its next sample.
    pub(crate) fn counter(&mut self, name: &str, time: f64, value: f64) {
        let args = json!({"value": value});
        self.events.push(json!({"ph": "C", "name": name, "pid": 0, "ts": time, "args": args}));
    }

    pub(crate) fn into_json(self) -> String {
        format!(r#"{{"displayTimeUnit":"ms","traceEvents":{}}}"#, Value::Array(self.events))
    }
}
