//! A `shrdbloom` filter's fields in an RDB file, which `docs/rdb.md` lists.

use std::num::NonZeroU16;

use super::filter::{Blocked, Design};
use super::shape::Shape;
use crate::commands::extensions::bloom::Bloom;
use crate::store::types::added::{Added, Corrupt, FieldReader, FieldWriter};

pub fn save(filter: &Blocked, out: &mut dyn FieldWriter) {
    let design = filter.design();
    out.unsigned(design.error_rate.to_bits());
    out.unsigned(design.capacity);
    out.unsigned(design.expansion.map_or(0, NonZeroU16::get).into());
    out.unsigned(filter.layers().len() as u64);
    for layer in filter.layers() {
        let shape = layer.shape();
        out.unsigned(shape.capacity);
        out.unsigned(layer.items());
        out.unsigned(shape.probes.into());
        out.unsigned(shape.blocks as u64);
        layer.write_chunks(|bytes| out.string(bytes));
    }
}

pub fn load(input: &mut dyn FieldReader, _version: u16) -> Result<Added, Corrupt> {
    let design = Design {
        error_rate: f64::from_bits(input.unsigned()?),
        capacity: input.unsigned()?,
        expansion: NonZeroU16::new(input.number()?),
    };
    let layers: usize = input.number()?;
    let is_sound = Design::is_error_rate(design.error_rate) && design.capacity > 0 && layers > 0;
    Corrupt::unless(is_sound, "a Bloom filter's settings are impossible")?;
    let mut filter = Blocked::without_layers(design);
    for _ in 0..layers {
        let capacity = input.unsigned()?;
        let items = input.unsigned()?;
        let shape = Shape {
            capacity,
            probes: input.number()?,
            blocks: input.number()?,
        };
        Corrupt::unless(
            filter.can_take(shape, items),
            "a Bloom filter's layer is impossible",
        )?;
        filter.read_layer(shape, items, |len| {
            let bytes = input.string()?;
            Corrupt::unless(
                bytes.len() == len,
                "a Bloom filter's chunk has the wrong length",
            )?;
            Ok(bytes)
        })?;
    }
    Ok(Added::new(Bloom::Blocked(filter)))
}
