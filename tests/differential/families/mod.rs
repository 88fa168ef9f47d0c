//! The command families: one file each, and each a table of templates. `grammar.rs` gives the
//! notation, `compare.rs` the ways to compare, and `template.rs` what else a row can say.

mod collections;
mod connection;
mod encoding;
mod generic;
mod hash;
mod list;
mod server;
mod set;
mod sorted_set;
mod stream;
mod string;

use crate::template::Family;

pub const ALL: &[Family] = &[
    string::FAMILY,
    list::FAMILY,
    hash::FAMILY,
    set::FAMILY,
    sorted_set::FAMILY,
    stream::FAMILY,
    generic::FAMILY,
    collections::FAMILY,
    encoding::FAMILY,
    connection::FAMILY,
    server::FAMILY,
];
