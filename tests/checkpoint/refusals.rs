//! Bad chains and sizes past the limits.

use plansmith::checkpoint::{Chain, Table};
use plansmith::{Control, ErrorKind};
use serde_json::{Value, json};

fn file() -> Value {
    json!({"ftime": [1], "btime": [1, 0], "x": [1, 1], "xbar": [1, 2e3], "ftmp": [0], "btmp": [0, 0]})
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
        ("ftemp", json!([1]), "unknown field `ftemp`"),
        ("version", json!(2), "of version 2"),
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
