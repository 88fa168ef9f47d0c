//! A classic filter's fields in an RDB file, which `docs/sketches.md` lists.

use super::layer::Shape;
use super::{Classic, MAX_LAYERS, Rules};
use crate::commands::extensions::bloom::Bloom;
use crate::commands::extensions::sketch::ChunkedBytes;
use crate::store::types::added::{Added, Corrupt, FieldReader, FieldWriter};

pub fn save(filter: &Classic, out: &mut dyn FieldWriter) {
    out.unsigned(filter.item_count());
    out.unsigned(filter.layers.len() as u64);
    out.unsigned(filter.rules.options.bits().into());
    out.unsigned(filter.rules.expansion.into());
    for layer in &filter.layers {
        let shape = layer.shape;
        out.unsigned(shape.capacity);
        out.double(shape.error_rate);
        out.unsigned(shape.probes);
        out.double(shape.bits_per_item);
        out.unsigned(shape.bits());
        out.unsigned(shape.log_bits);
        layer.bits.save(out);
        out.unsigned(layer.items);
    }
}

pub fn load(input: &mut dyn FieldReader, _version: u16) -> Result<Added, Corrupt> {
    let (all_items, layers) = (input.unsigned()?, input.unsigned()?);
    let rules = Rules::read(input.unsigned()?, input.unsigned()?);
    let rules = rules.filter(|_| (1..=MAX_LAYERS).contains(&layers));
    let mut filter =
        Classic::without_layers(rules.ok_or(Corrupt("a Bloom filter's settings are impossible"))?);
    for _ in 0..layers {
        let (capacity, error_rate) = (input.unsigned()?, input.double()?);
        let (probes, bits_per_item) = (input.unsigned()?, input.double()?);
        let (bits, log_bits) = (input.unsigned()?, input.unsigned()?);
        let array = input.string()?;
        let shape = Shape {
            capacity,
            error_rate,
            bits_per_item,
            probes,
            bytes: array.len(),
            log_bits,
        };
        let shape = shape
            .checked(bits)
            .ok_or(Corrupt("a Bloom filter's layer is impossible"))?;
        filter.push(shape, input.unsigned()?, ChunkedBytes::copy_of(&array));
    }
    Corrupt::unless(
        filter.item_count() == all_items,
        "a Bloom filter's counts of items disagree",
    )?;
    Ok(Added::new(Bloom::Classic(filter)))
}
