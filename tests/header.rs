//! The committed header is the one that the source generates.

#[test]
fn committed_header_is_current() {
    let generated = include_str!(concat!(env!("OUT_DIR"), "/plansmith.h"));
    let committed = include_str!("../include/plansmith.h");
    assert!(committed == generated, "include/plansmith.h is out of date: run scripts/header");
}
