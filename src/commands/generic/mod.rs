//! Commands on keys of any type.

mod bless;
mod dump;
mod expire;
mod keys;
mod listing;
mod migrate;
mod object;
mod relocate;
mod scan;
pub mod sort;

pub use self::dump::serialized_len;
pub use self::object::encoding_of;
use super::Family;
use crate::catalog::Categories;

pub const FAMILY: Family = Family {
    group: "generic",
    category: Categories::KEYSPACE,
    tables: &[
        keys::COMMANDS,
        expire::COMMANDS,
        relocate::COMMANDS,
        listing::COMMANDS,
        scan::COMMANDS,
        object::COMMANDS,
        bless::COMMANDS,
        dump::COMMANDS,
        migrate::COMMANDS,
    ],
};
