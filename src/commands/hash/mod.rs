//! Commands on hashes.

pub(super) mod deadline_options;
pub(super) mod deadlines;
pub(super) mod field_list;
mod read;
mod records;
mod write;

pub(super) use self::records::log_whole;
use super::Family;
use crate::catalog::Categories;
use crate::store::keyspace::Event;

pub const FAMILY: Family = Family {
    group: "hash",
    category: Categories::HASH,
    tables: &[read::COMMANDS, write::COMMANDS, deadlines::COMMANDS],
};

const HSET_EVENT: Event = Event::hash("hset");
const HDEL_EVENT: Event = Event::hash("hdel");
