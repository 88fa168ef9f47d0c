//! Top-k sketches: the data structure, its form in RDB files and the TOPK commands.

mod commands;
mod decay;
mod heavy_keeper;
mod leaders;
mod rdb;

use self::heavy_keeper::TopK;
use super::Extension;
use super::sketch::MODULE;
use crate::store::types::added::{AddedType, AddedValue, FieldWriter};

pub const EXTENSION: Extension = Extension {
    group: "topk",
    category: "topk",
    tables: &[commands::COMMANDS],
    types: &[&TYPE],
    module: Some(MODULE),
};

const TYPE: AddedType = AddedType {
    name: "TopK-TYPE",
    plural: "top-k sketches",
    rdb_name: b"TopK-TYPE",
    rdb_versions: 0..=0,
    load: rdb::load,
    replica_module: Some(MODULE.name),
    // No command that adds items creates the key, so after an eviction all of them would fail.
    is_spared: true,
    read_flat: None,
    #[cfg(feature = "samples")]
    sample: Some(crate::store::types::added::Sample {
        make: |words| {
            let mut sketch = TopK::new(
                3,
                super::sketch::Grid::new(words.len() as u64 / 2 + 4, 2).unwrap(),
                0.9,
            );
            words.iter().for_each(|word| _ = sketch.add(word, 2));
            crate::store::types::added::Added::new(sketch)
        },
        describe: super::sketch::saved_fields,
        exercise: |value| {
            let sketch: &mut TopK = value.downcast_mut().unwrap();
            for byte in 0..50 {
                sketch.add(&[byte % 9], byte.into());
                sketch.estimate(&[byte]);
            }
            assert!(sketch.leaders.ranking().len() <= sketch.leaders.len());
        },
    }),
};

impl AddedValue for TopK {
    fn added_type(&self) -> &'static AddedType {
        &TYPE
    }

    fn heap_bytes(&self) -> usize {
        Self::heap_bytes_for(self.leaders.len(), self.grid) + self.leaders.long_item_bytes()
    }

    fn save(&self, out: &mut dyn FieldWriter) {
        rdb::save(self, out);
    }

    fn shed(&mut self, chunks: usize) -> bool {
        let leaders = std::sync::Arc::get_mut(&mut self.leaders);
        self.buckets.shed(chunks) && leaders.is_none_or(|leaders| leaders.shed(chunks))
    }
}
