//! Redis's vector sets: named vectors, of which VSIM finds the most similar.

mod add;
mod attributes;
mod elements;
mod filter;
mod inspect;
mod projection;
mod rdb;
mod set;
mod shared;
mod similar;

use self::set::VectorSet;
use self::shared::SharedSet;
use super::{Extension, Module};
use crate::catalog::{KeySpec, KeyUse};
use crate::store::types::added::{AddedType, AddedValue, FieldWriter};

pub const EXTENSION: Extension = Extension {
    group: "vector_set",
    category: "vectorset",
    tables: &[add::COMMANDS, similar::COMMANDS, inspect::COMMANDS],
    types: &[&TYPE],
    module: Some(Module {
        name: "vectorset",
        version: 1,
    }),
};

const TYPE: AddedType = AddedType {
    name: "vectorset",
    plural: "vector sets",
    rdb_name: b"vectorset",
    rdb_versions: 0..=0,
    load: rdb::load,
    replica_module: Some("vectorset"),
    is_spared: false,
    read_flat: None,
    #[cfg(feature = "samples")]
    sample: Some(rdb::SAMPLE),
};

const READ: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];

impl AddedValue for SharedSet {
    fn added_type(&self) -> &'static AddedType {
        &TYPE
    }

    fn heap_bytes(&self) -> usize {
        let projection = self.projection.as_ref().map_or(0, |it| it.heap_bytes());
        size_of::<Self>()
            + size_of::<VectorSet>()
            + self.codes.heap_bytes()
            + self.graph.heap_bytes()
            + self.elements.heap_bytes()
            + projection
    }

    fn save(&self, out: &mut dyn FieldWriter) {
        rdb::save(self, out);
    }

    fn shed(&mut self, chunks: usize) -> bool {
        self.elements.shed(chunks) && self.graph.shed(chunks) && self.codes.shed(chunks)
    }

    fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
