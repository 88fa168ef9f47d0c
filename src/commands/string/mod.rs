//! Commands on strings.

mod bounded_counter;
mod condition;
mod counter;
mod get;
mod lcs;
mod range;
mod set;
mod set_options;

pub(super) use self::set_options::{Lifetime, Unit};
use super::Family;
use crate::catalog::Categories;

pub const FAMILY: Family = Family {
    group: "string",
    category: Categories::STRING,
    tables: &[
        get::COMMANDS,
        set::COMMANDS,
        condition::COMMANDS,
        counter::COMMANDS,
        bounded_counter::COMMANDS,
        range::COMMANDS,
        lcs::COMMANDS,
    ],
};
