//! Cuckoo filters: the data structure, its stored forms and the CF commands.

mod commands;
mod dump;
mod filter;
mod insert;
mod rdb;
mod table;

use self::filter::Cuckoo;
use super::Extension;
use super::sketch::MODULE;
use crate::store::types::added::{AddedType, AddedValue, FieldWriter};

pub const EXTENSION: Extension = Extension {
    group: "cf",
    category: "cuckoo",
    tables: &[commands::COMMANDS, insert::COMMANDS, dump::COMMANDS],
    types: &[&TYPE],
    module: Some(MODULE),
};

const TYPE: AddedType = AddedType {
    name: "MBbloomCF",
    plural: "cuckoo filters",
    rdb_name: b"MBbloomCF",
    rdb_versions: 4..=4,
    load: rdb::load,
    replica_module: Some(MODULE.name),
    // An evicted filter would deny items that exist.
    is_spared: true,
    read_flat: None,
    #[cfg(feature = "samples")]
    sample: Some(sample::SAMPLE),
};

impl AddedValue for Cuckoo {
    fn added_type(&self) -> &'static AddedType {
        &TYPE
    }

    fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.table_bytes()
    }

    fn save(&self, out: &mut dyn FieldWriter) {
        rdb::save(self, out);
    }

    fn shed(&mut self, chunks: usize) -> bool {
        self.free_chunks(chunks)
    }
}

#[cfg(feature = "samples")]
mod sample {
    use super::filter::{Cuckoo, Design};
    use super::table::Item;
    use crate::commands::extensions::sketch::saved_fields;
    use crate::store::types::added::{Added, Sample};

    pub const SAMPLE: Sample = Sample {
        make,
        describe: saved_fields,
        exercise,
    };

    fn make(words: &[Vec<u8>]) -> Added {
        let mut filter = Cuckoo::new(Design::new(words.len() as u64 / 8 + 4, 2, 20, 1));
        for word in words {
            let item = Item::new(word);
            if !filter.contains(item) && !filter.insert(item) {
                filter.grow();
            }
        }
        Added::new(filter)
    }

    fn exercise(value: &mut Added) {
        let filter: &mut Cuckoo = value.downcast_mut().unwrap();
        let items = (0..20u8).map(|byte| Item::new(&[byte]));
        for item in items.clone() {
            assert!(!filter.insert(item) || filter.contains(item));
        }
        items.for_each(|item| _ = filter.remove(item));
        filter.compact();
    }
}
