//! What the fuzz targets share.

use plansmith::Control;

/// A search just long enough to reach the solver with whatever the parser let through.
pub fn brief() -> Control<'static> {
    Control::default().with_seconds(0.002).with_evaluations(32).with_threads(1)
}

/// The text of a stored sample.
#[macro_export]
macro_rules! stored {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/stored/", $name))
    };
}
