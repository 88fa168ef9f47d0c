//! Commands on strings.

mod get;

use super::{Categories, Family};

pub const FAMILY: Family = Family {
    group: "string",
    category: Categories::STRING,
    tables: &[get::COMMANDS],
};
