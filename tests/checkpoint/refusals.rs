//! Bad chains and sizes past the limits.

use plansmith::checkpoint::{Chain, Table};
use plansmith::{Control, ErrorKind};
use serde_json::{Value, json};

fn file() -> Value {
    json!({"ftime": [1], "btime": [1, 0], "x": [1, 1], "xbar": [1, 2e3], "ftmp": [0], "btmp": [0, 0]})
}

fn option(btime: i32) -> Value {
    json!({"btime": btime, "xbar": 1, "ftmp": 0, "btmp": 0})
}

#[test]
fn typed_numbers_other_spellings_and_labels_are_read() {
    let typed = json!({
        "comment": "one stage", "fwd_time": ["1"], "bwd_time": [1, 0],
        "x": [1.0, "1 B"], "xbar": [1, "2kB"], "fwd_mem_tmp": [0], "bwd_tmp": [0, 0],
    });
    let mut plain = file();
    plain["comment"] = "one stage".into();
    let chain = Chain::parse(&typed.to_string()).unwrap();
    assert_eq!(chain, Chain::parse(&plain.to_string()).unwrap());
    assert!(chain.to_json().contains("one stage"));
}

#[test]
fn bad_lists_are_refused_by_name() {
    for (key, value, message) in [
        ("btime", json!([1]), "btime: the list has 1 entries; with 1 stages in ftime it needs 2"),
        ("ftmp", json!([0, 0]), "ftmp: the list has 2 entries"),
        ("ftmp_nograd", json!([]), "ftmp_nograd: the list has 0 entries"),
        ("ftime", json!([]), "ftime: the list is empty"),
        ("ftime", json!([-1]), "ftime[0]: the time is -1.0"),
        ("x", json!([1, -4]), "x[1]: the size is -4"),
        ("xbar", json!([1, 0.5]), "xbar[1]: the size is 0.5"),
        ("btmp", json!([1e30, 0]), "btmp[0]: the size is past the limit"),
        ("x", json!([1, null]), "x[1]: invalid type: null"),
        ("ftemp", json!([1]), "unknown field `ftemp`; did you mean `ftmp`?"),
        ("budget", json!(9), "unknown field `budget`; a chain has"),
        ("fwd_time", json!([1]), "duplicate field `ftime`"),
        ("x", json!([1, "1,024"]), "x[1]: \"1,024\" is not a size"),
        ("ftime", json!(["3ms"]), "ftime[0]: \"3ms\" is not a"),
        ("options", json!([]), "options: the list has 0 entries"),
        ("options", json!([[{"btime": 1}]]), "options[0][0]: missing field `xbar`"),
        ("options", json!([[option(-1)]]), "options[0][0]: btime: the time is -1.0"),
        ("options", json!([vec![option(1); 64]]), "options[0]: 65 options is past"),
        ("version", json!(3), "of version 3"),
    ] {
        let mut file = file();
        file[key] = value;
        let error = Chain::parse(&file.to_string()).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    let error = Chain::new(vec![f64::NAN], vec![0.0; 2], vec![], vec![], vec![], vec![]);
    assert!(error.unwrap_err().to_string().starts_with("ftime[0]: the time is NaN"));
}

#[test]
fn a_chain_survives_its_file() {
    let chain = Chain::parse(&file().to_string()).unwrap().with_ftmp_nograd(vec![9]).unwrap();
    assert_eq!(Chain::parse(&chain.to_json()).unwrap(), chain);
}

#[test]
fn tables_past_the_limits_are_refused() {
    let sizes = |count| vec![1; count];
    let times = |count| vec![1.0; count];
    let chain = Chain::new(times(99), times(100), sizes(100), sizes(100), sizes(99), sizes(100));
    for (slots, message) in [(1_000_001, "1000001 slots is past"), (999_999, "bytes of tables")] {
        let error = Table::new(chain.as_ref().unwrap(), slots, &Control::default()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit);
        assert!(error.to_string().contains(message), "{error}");
    }
}
