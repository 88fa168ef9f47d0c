//! Commands on lists.

mod blocking;
mod edit;
mod pop;
mod push;
mod read;

use super::Family;
use crate::catalog::Categories;

pub const FAMILY: Family = Family {
    group: "list",
    category: Categories::LIST,
    tables: &[
        push::COMMANDS,
        pop::COMMANDS,
        blocking::COMMANDS,
        read::COMMANDS,
        edit::COMMANDS,
    ],
};
