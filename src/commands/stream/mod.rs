//! Commands on streams.

mod add;
mod claim;
mod delete;
mod entries;
mod group;
mod ids;
mod info;
mod pending;
mod producer;
mod read;
mod records;
mod release;
mod trim;

use super::Family;
use crate::catalog::Categories;
use crate::store::keyspace::Event;

/// A change to a stream's metadata, which raises no event, watch or invalidation.
const BOOKKEEPING: Event = Event::NONE.unwatched();

pub const FAMILY: Family = Family {
    group: "stream",
    category: Categories::STREAM,
    tables: &[
        add::COMMANDS,
        entries::COMMANDS,
        read::COMMANDS,
        trim::COMMANDS,
        delete::COMMANDS,
        group::COMMANDS,
        pending::COMMANDS,
        claim::COMMANDS,
        release::COMMANDS,
        producer::COMMANDS,
        info::COMMANDS,
    ],
};
