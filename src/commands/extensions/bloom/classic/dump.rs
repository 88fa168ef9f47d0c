//! The commands that show the layout: BF.DEBUG, and BF.SCANDUMP and BF.LOADCHUNK, which copy a filter in pieces.

use super::layer::{Layer, Shape};
use super::{Classic, MAX_LAYERS, Options, Rules};
use crate::catalog::Args;
use crate::commands::Command;
use crate::commands::extensions::bloom::Bloom;
use crate::commands::extensions::bloom::commands::NOT_FOUND;
use crate::commands::extensions::sketch::{
    ChunkedBytes, HeaderReader, MAX_BYTES, READ, UPDATED, locate, write_chunk,
};
use crate::primitives::number::{parse_int, push_general};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Key, Stored};

const BAD_DATA: Error = Error::new("ERR received bad data");
const OLD_FORMAT: Error =
    Error::new("ERR the filter has shardine's old format; copy it with DUMP and RESTORE");

pub const COMMANDS: &[Command] = &[
    Command::read("bf.scandump", 3, scan_dump).keys(READ).doc(
        "key iterator",
        "Returns the next piece of a filter, for BF.LOADCHUNK.",
    ),
    Command::write("bf.loadchunk", 4, load_chunk)
        .denyoom()
        .keys(UPDATED)
        .doc(
            "key iterator data",
            "Restores a piece that BF.SCANDUMP returned.",
        ),
    Command::read("bf.debug", 2, debug)
        .fast()
        .keys(READ)
        .doc("key", "Describes each sub-filter of a filter."),
];

pub fn header(filter: &Classic) -> Vec<u8> {
    let mut header = Vec::new();
    let mut push = |number: u64, len| header.extend_from_slice(&number.to_le_bytes()[..len]);
    push(filter.item_count(), 8);
    push(filter.layers.len() as u64, 4);
    push(filter.rules.options.bits().into(), 4);
    push(filter.rules.expansion.into(), 4);
    for layer in &filter.layers {
        let shape = layer.shape;
        push(shape.bytes as u64, 8);
        push(shape.bits(), 8);
        push(layer.items, 8);
        push(shape.error_rate.to_bits(), 8);
        push(shape.bits_per_item.to_bits(), 8);
        push(shape.probes, 4);
        push(shape.capacity, 8);
        push(shape.log_bits, 1);
    }
    header
}

/// Returns the rules, and each layer's shape and number of items.
fn parse_header(mut header: HeaderReader) -> Option<(Rules, Vec<(Shape, u64)>)> {
    let mut uncounted = header.number(8)?;
    let count = header
        .number(4)
        .filter(|count| (1..=MAX_LAYERS).contains(count))?;
    let rules = Rules::read(header.number(4)?, header.number(4)?)?;
    let mut layers = Vec::new();
    for _ in 0..count {
        let (bytes, bits, items) = (header.number(8)?, header.number(8)?, header.number(8)?);
        let shape = Shape {
            bytes: bytes.try_into().ok()?,
            error_rate: f64::from_bits(header.number(8)?),
            bits_per_item: f64::from_bits(header.number(8)?),
            probes: header.number(4)?,
            capacity: header.number(8)?,
            log_bits: header.number(1)?,
        };
        uncounted = uncounted.checked_sub(items)?;
        layers.push((shape.checked(bits)?, items));
    }
    (header.0.is_empty() && uncounted == 0).then_some((rules, layers))
}

fn classic(filter: Option<&Bloom>) -> Result<&Classic, Error> {
    match filter.ok_or(NOT_FOUND)? {
        Bloom::Classic(filter) => Ok(filter),
        Bloom::Blocked(_) => Err(OLD_FORMAT),
    }
}

fn debug(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let filter = classic(db.get::<Bloom>(args.key(1))?)?;
    let width = match filter.rules.options.contains(Options::WIDE_HASH) {
        true => 64,
        false => 32,
    };
    let mut out = reply.array(1 + filter.layers.len());
    out.bulk(format!("size:{}", filter.item_count()).as_bytes());
    for Layer { shape, items, .. } in &filter.layers {
        let (bytes, bits, hashes) = (shape.bytes, shape.bits(), shape.probes);
        let mut line = format!(
            "bytes:{bytes} bits:{bits} hashes:{hashes} hashwidth:{width} capacity:{} size:{items} ratio:",
            shape.capacity
        )
        .into_bytes();
        push_general(&mut line, shape.error_rate, 6);
        out.bulk(&line);
    }
    out.done()
}

fn scan_dump(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let filter = classic(db.get::<Bloom>(args.key(1))?)?;
    let cursor = parse_int(args.get(2)).ok_or(Error::new("Second argument must be numeric"))?;
    let mut out = reply.array(2);
    match locate(filter.layers.iter().map(|layer| &layer.bits), cursor) {
        Some((number, offset)) => {
            write_chunk(&mut out, &filter.layers[number].bits, offset, cursor)
        }
        None if cursor == 0 => {
            out.int(1);
            out.bulk(&header(filter));
        }
        None => {
            out.int(0);
            out.bulk(b"");
        }
    }
    out.done()
}

fn load_chunk(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (key, data) = (args.key(1), args.get(3));
    let cursor = parse_int(args.get(2)).ok_or(Error::new("ERR Second argument must be numeric"))?;
    if cursor == 1 && db.check::<Bloom>(key)?.is_none() {
        load_header(db, key, data)?;
        return reply.ok();
    }
    let mut edit = db.edit::<Bloom>(key, Event::NONE)?;
    let layers = &classic(edit.get())?.layers;
    if cursor < data.len().max(1) as i64 {
        return Err(BAD_DATA);
    }
    let (number, offset) = locate(
        layers.iter().map(|layer| &layer.bits),
        cursor - data.len() as i64,
    )
    .ok_or(Error::new("ERR invalid offset - no link found"))?;
    if data.len() > layers[number].bits.len() - offset {
        return Err(Error::new("ERR invalid chunk - Too big for current filter"));
    }
    if let Bloom::Classic(filter) = edit.change() {
        filter.layers[number].bits.overwrite(offset, data);
    }
    reply.ok()
}

fn load_header(db: &mut Db, key: Key, header: &[u8]) -> Result<(), Error> {
    let (rules, layers) = parse_header(HeaderReader(header)).ok_or(BAD_DATA)?;
    let bytes = layers.iter().map(|(shape, _)| shape.heap_bytes()).sum();
    if bytes > MAX_BYTES {
        return Err(Error::new("ERR Insufficient memory to create filter"));
    }
    db.has_room_in(key, bytes)?;
    let mut filter = Classic::without_layers(rules);
    for (shape, items) in layers {
        filter.push(shape, items, ChunkedBytes::zeroed(shape.bytes));
    }
    db.edit::<Bloom>(key, Event::NONE)?
        .put(Bloom::Classic(filter).into_object(), None);
    Ok(())
}
