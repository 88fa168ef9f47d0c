//! Count-min sketches: the data structure, its form in RDB files and the CMS commands.

mod commands;
mod counters;

use self::counters::CountMin;
use super::Extension;
use super::sketch::{ChunkedBytes, Grid, MODULE};
use crate::store::types::added::{Added, AddedType, AddedValue, Corrupt, FieldReader, FieldWriter};

pub const EXTENSION: Extension = Extension {
    group: "cms",
    category: "cms",
    tables: &[commands::COMMANDS],
    types: &[&TYPE],
    module: Some(MODULE),
};

const TYPE: AddedType = AddedType {
    name: "CMSk-TYPE",
    plural: "count-min sketches",
    rdb_name: b"CMSk-TYPE",
    rdb_versions: 0..=0,
    load,
    replica_module: Some(MODULE.name),
    // No command that adds items creates the key, so after an eviction all of them would fail.
    is_spared: true,
    read_flat: None,
    #[cfg(feature = "samples")]
    sample: Some(crate::store::types::added::Sample {
        make: |words| {
            let mut sketch = CountMin::new(Grid::new(words.len() as u64 + 5, 3).unwrap());
            words.iter().for_each(|word| _ = sketch.add(word, 3));
            Added::new(sketch)
        },
        describe: super::sketch::saved_fields,
        exercise: |value| {
            let sketch: &mut CountMin = value.downcast_mut().unwrap();
            assert_eq!(sketch.add(b"item", 7), sketch.estimate(b"item"));
            CountMin::weighted_sum(sketch.grid, &[(sketch, 2), (sketch, -1)]);
        },
    }),
};

impl AddedValue for CountMin {
    fn added_type(&self) -> &'static AddedType {
        &TYPE
    }

    fn heap_bytes(&self) -> usize {
        Self::heap_bytes_for(self.grid)
    }

    fn save(&self, out: &mut dyn FieldWriter) {
        out.unsigned(self.grid.width() as u64);
        out.unsigned(self.grid.depth() as u64);
        out.unsigned(self.total);
        self.counters.save(out);
    }

    fn shed(&mut self, chunks: usize) -> bool {
        self.counters.shed(chunks)
    }
}

fn load(input: &mut dyn FieldReader, _version: u16) -> Result<Added, Corrupt> {
    let grid = Grid::new(input.unsigned()?, input.unsigned()?);
    let grid = grid.ok_or(Corrupt("a count-min sketch's width or depth is impossible"))?;
    let total = input.unsigned()?;
    let counters = input.string()?;
    Corrupt::unless(
        counters.len() == CountMin::array_len(grid),
        "a count-min sketch has the wrong number of counters",
    )?;
    Ok(Added::new(CountMin {
        grid,
        total,
        counters: ChunkedBytes::copy_of(&counters),
    }))
}
