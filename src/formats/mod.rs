//! Files, and the text formats that several planners read and write.

mod binary;
pub(crate) mod expression;
pub(crate) mod files;
pub(crate) mod json;
pub(crate) mod lenient;
pub(crate) mod libconfig;
pub(crate) mod outputs;
pub(crate) mod page;
pub(crate) mod plot;
pub(crate) mod quantity;
pub(crate) mod spelling;
pub(crate) mod table;
pub(crate) mod trace;
pub(crate) mod yaml;
