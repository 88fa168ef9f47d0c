//! The command families: one file each, and each a table of templates. `grammar.rs` gives the
//! notation, `compare.rs` the ways to compare, and `template.rs` what else a row can say.

mod acl;
pub mod array;
mod bitmap;
mod blocking;
mod connection;
pub mod dump;
mod encoding;
mod generic;
mod geo;
mod hash;
mod hyperloglog;
mod list;
mod pubsub;
mod scripting;
mod server;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;
mod transactions;
pub mod valkey;
mod vector_set;

use crate::differential::template::Family;

/// The families that Redis is the judge of.
pub const ALL: &[Family] = &[
    string::FAMILY,
    list::FAMILY,
    hash::FAMILY,
    set::FAMILY,
    sorted_set::FAMILY,
    stream::FAMILY,
    array::FAMILY,
    bitmap::FAMILY,
    hyperloglog::FAMILY,
    geo::FAMILY,
    vector_set::FAMILY,
    sort::FAMILY,
    generic::FAMILY,
    dump::FAMILY,
    blocking::FAMILY,
    transactions::FAMILY,
    pubsub::FAMILY,
    scripting::FAMILY,
    encoding::FAMILY,
    connection::FAMILY,
    server::FAMILY,
    acl::FAMILY,
];
