//! Bloom filters, stored as a module's values are. `docs/rdb.md` lists the fields.

use std::num::NonZeroU16;

use super::fault::{FailureCause, ensure};
use super::input::Input;
use super::layout::{field, module_id};
use super::output::{Output, StringWriter, push_number};
use crate::store::types::bloom::{Bloom, Design, Shape};

pub const ID: u64 = module_id(b"shrdbloom", 1);

pub fn write(out: &mut impl Output, strings: &mut StringWriter, filter: &Bloom) {
    let push_all = |out: &mut Vec<u8>, numbers: [u64; 4]| {
        for number in numbers {
            push_number(out, field::UNSIGNED);
            push_number(out, number);
        }
    };
    let design = filter.design();
    let expansion = design.expansion.map_or(0, NonZeroU16::get).into();
    let rate = design.error_rate.to_bits();
    let layers = filter.layers().len() as u64;
    push_number(out.buffer(), ID);
    push_all(out.buffer(), [rate, design.capacity, expansion, layers]);
    for layer in filter.layers() {
        let shape = layer.shape();
        let probes = shape.probes.into();
        let blocks = shape.blocks as u64;
        push_all(
            out.buffer(),
            [shape.capacity, layer.items(), probes, blocks],
        );
        layer.write_chunks(|bytes| {
            push_number(out.buffer(), field::STRING);
            strings.write(out, bytes);
            out.spill();
        });
    }
    push_number(out.buffer(), field::END);
}

/// For a value that the first pass has found to have our [`ID`].
pub fn read(input: &mut Input) -> Result<Bloom, FailureCause> {
    input.number()?;
    let design = Design {
        error_rate: f64::from_bits(number(input)?),
        capacity: number(input)?,
        expansion: NonZeroU16::new(number(input)?),
    };
    let layers: usize = number(input)?;
    let is_sound = Design::is_error_rate(design.error_rate) && design.capacity > 0 && layers > 0;
    ensure(is_sound, "a Bloom filter's settings are impossible")?;
    let mut filter = Bloom::without_layers(design);
    for _ in 0..layers {
        let capacity = number(input)?;
        let items = number(input)?;
        let shape = Shape {
            capacity,
            probes: number(input)?,
            blocks: number(input)?,
        };
        ensure(
            filter.can_take(shape, items),
            "a Bloom filter's layer is impossible",
        )?;
        filter.read_layer(shape, items, |len| {
            expect(input, field::STRING)?;
            let bytes = input.string()?;
            ensure(
                bytes.len() == len,
                "a Bloom filter's chunk has the wrong length",
            )
            .map(|()| bytes)
        })?;
    }
    expect(input, field::END).map(|()| filter)
}

fn expect(input: &mut Input, kind: u64) -> Result<(), FailureCause> {
    ensure(
        input.number()? == kind,
        "a Bloom filter's field is of the wrong kind",
    )
}

fn number<T: TryFrom<u64>>(input: &mut Input) -> Result<T, FailureCause> {
    expect(input, field::UNSIGNED)?;
    T::try_from(input.number()?).or(Err(FailureCause::Corrupt(
        "a Bloom filter's field is too large",
    )))
}
