//! Bloom filters: their two layouts, their stored forms and the BF commands.

mod blocked;
mod classic;
mod commands;
mod filter;
mod options;
#[cfg(feature = "samples")]
mod sample;

pub use self::filter::Bloom;
use self::filter::{Design, Refusal, Summary};
use super::Extension;
use super::sketch::MODULE;
use crate::store::types::added::{AddedType, AddedValue, FieldWriter};

pub const EXTENSION: Extension = Extension {
    group: "bf",
    category: "bloom",
    tables: &[commands::COMMANDS, classic::dump::COMMANDS],
    types: &[&CLASSIC, &BLOCKED],
    module: Some(MODULE),
};

const CLASSIC: AddedType = AddedType {
    name: "MBbloom--",
    plural: "Bloom filters",
    rdb_name: b"MBbloom--",
    rdb_versions: 4..=4,
    load: classic::rdb::load,
    replica_module: Some(MODULE.name),
    // An evicted filter would deny items that exist.
    is_spared: true,
    read_flat: None,
    #[cfg(feature = "samples")]
    sample: Some(sample::CLASSIC),
};

const BLOCKED: AddedType = AddedType {
    plural: "Bloom filters in shardine's old format",
    rdb_name: b"shrdbloom",
    rdb_versions: 1..=1,
    load: blocked::rdb::load,
    replica_module: None,
    #[cfg(feature = "samples")]
    sample: Some(sample::BLOCKED),
    ..CLASSIC
};

impl AddedValue for Bloom {
    fn added_type(&self) -> &'static AddedType {
        match self {
            Self::Classic(_) => &CLASSIC,
            Self::Blocked(_) => &BLOCKED,
        }
    }

    fn heap_bytes(&self) -> usize {
        let layer_bytes = match self {
            Self::Classic(filter) => filter.layer_bytes(),
            Self::Blocked(filter) => filter.layer_bytes(),
        };
        size_of::<Self>() + layer_bytes
    }

    fn save(&self, out: &mut dyn FieldWriter) {
        match self {
            Self::Classic(filter) => classic::rdb::save(filter, out),
            Self::Blocked(filter) => blocked::rdb::save(filter, out),
        }
    }

    fn shed(&mut self, chunks: usize) -> bool {
        match self {
            Self::Classic(filter) => filter.free_chunks(chunks),
            Self::Blocked(filter) => filter.free_chunks(chunks),
        }
    }
}
