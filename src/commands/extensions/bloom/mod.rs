//! Bloom filters: the data structure, its form in RDB files and the BF commands.

mod commands;
mod filter;
mod layer;
mod rdb;
#[cfg(feature = "samples")]
mod sample;
mod shape;
#[cfg(test)]
mod tests;

pub use self::filter::Bloom;
use super::Extension;
use crate::store::types::added::{AddedType, AddedValue, FieldWriter};

pub const EXTENSION: Extension = Extension {
    group: "bf",
    category: "bloom",
    tables: &[commands::COMMANDS],
    types: &[&TYPE],
    module: None,
};

const TYPE: AddedType = AddedType {
    name: "MBbloom--",
    plural: "Bloom filters",
    rdb_name: b"shrdbloom",
    rdb_versions: 1..=1,
    load: rdb::load,
    replica_module: None,
    // An evicted filter would deny items that exist.
    is_spared: true,
    read_flat: None,
    #[cfg(feature = "samples")]
    sample: Some(sample::SAMPLE),
};

impl AddedValue for Bloom {
    fn added_type(&self) -> &'static AddedType {
        &TYPE
    }

    fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.layer_bytes()
    }

    fn save(&self, out: &mut dyn FieldWriter) {
        rdb::save(self, out);
    }

    fn shed(&mut self, chunks: usize) -> bool {
        self.free_chunks(chunks)
    }
}
