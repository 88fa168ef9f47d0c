//! Search, with the commands of Redis's RediSearch module. Each shard indexes its own keys as they are written, and a
//! query asks every shard and merges their answers.

mod aggregate;
mod budget;
mod commands;
mod definitions;
mod expression;
mod index;
mod indexes;
mod query;
mod schema;
mod source;
mod text;
mod value;
mod words;

pub use self::definitions::{Definitions, INDEXES_FIELD};
use super::{Extension, Module};

pub const EXTENSION: Extension = Extension {
    group: "search",
    category: "search",
    tables: commands::TABLES,
    types: &[],
    module: Some(Module {
        name: "search",
        version: 21000,
    }),
};

/// A document's number in one shard's part of an index. It is used again once the document has gone.
type DocId = u32;
type Docs = roaring::RoaringBitmap;
