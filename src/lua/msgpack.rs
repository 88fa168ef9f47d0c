//! The `cmsgpack` library: the part of MessagePack that Lua's values need.

use super::sandbox::Natives;
use super::stack::{Fault, Returned, Stack, StackSlot, Value, truncate};

const FUNCTIONS: Natives = &[
    ("pack", pack),
    ("unpack", |stack| unpack(stack, None)),
    ("unpack_one", |stack| unpack(stack, Some((1, 2)))),
    ("unpack_limit", |stack| {
        let limit = truncate(stack.number_argument(2)?);
        unpack(stack, Some((limit, 3)))
    }),
];

/// Deeper tables are packed as nil, which is how a cycle ends.
const PACKED_DEPTH: usize = 16;
const UNPACKED_DEPTH: usize = 1000;
const NIL: u8 = 0xc0;

/// The first byte of a short one and how many that can count, then those for 8, 16 and 32 bits.
struct Header(u8, usize, [Option<u8>; 3]);

const STRING: Header = Header(0xa0, 32, [Some(0xd9), Some(0xda), Some(0xdb)]);
const ARRAY: Header = Header(0x90, 16, [None, Some(0xdc), Some(0xdd)]);
const MAP: Header = Header(0x80, 16, [None, Some(0xde), Some(0xdf)]);

impl Header {
    fn write(&self, len: usize, out: &mut Vec<u8>) {
        if len < self.1 {
            return out.push(self.0 | len as u8);
        }
        let forms = self.2.into_iter().zip([1, 2, 4]);
        let mut fitting = forms
            .filter_map(|(tag, width)| tag.filter(|_| len >> (8 * width) == 0).zip(Some(width)));
        let (tag, width) = fitting.next().expect("no Lua value is so long");
        write_tagged(tag, len as u64, width, out);
    }
}

fn write_tagged(tag: u8, bits: u64, width: usize, out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(&bits.to_be_bytes()[8 - width..]);
}

pub fn push_library(stack: &mut Stack) -> StackSlot {
    let library = stack.push_library(FUNCTIONS, None);
    let constants = [
        ("_NAME", Value::String(b"cmsgpack")),
        ("_VERSION", Value::String(b"lua-cmsgpack 0.4.0")),
    ];
    stack.add_constants(library, &constants);
    library
}

fn pack(stack: &mut Stack) -> Returned {
    if stack.arguments() == 0 {
        return Err(Fault::Argument(0, "MessagePack pack needs input.".into()));
    }
    let out = &mut stack.run.buffers.borrow_mut().reply;
    out.clear();
    (1..=stack.arguments()).try_for_each(|slot| write(stack, slot, 0, out))?;
    stack.give(Value::String(out))
}

fn write(stack: &mut Stack, slot: StackSlot, depth: usize, out: &mut Vec<u8>) -> Result<(), Fault> {
    match stack.value(slot) {
        Value::String(text) => {
            STRING.write(text.len(), out);
            out.extend_from_slice(text);
        }
        Value::Number(number) => write_number(number, out),
        Value::Boolean(value) => out.push(0xc2 + u8::from(value)),
        Value::Table if depth < PACKED_DEPTH => write_table(stack, slot, depth + 1, out)?,
        _ => out.push(NIL),
    }
    stack.run.check_size(out.len())
}

fn write_number(number: f64, out: &mut Vec<u8>) {
    let whole = number as i64;
    if whole as f64 != number || whole == i64::MAX {
        return match f64::from(number as f32) == number {
            true => write_tagged(0xca, (number as f32).to_bits().into(), 4, out),
            false => write_tagged(0xcb, number.to_bits(), 8, out),
        };
    }
    let (first_tag, bits) = match whole {
        -32..128 => return out.push(whole as u8),
        128.. => (0xcc, 64 - whole.leading_zeros()),
        _ => (0xd0, 65 - whole.leading_ones()),
    };
    let width = bits.div_ceil(8).next_power_of_two();
    write_tagged(
        first_tag + width.ilog2() as u8,
        whole as u64,
        width as usize,
        out,
    );
}

fn write_table(
    stack: &mut Stack,
    table: StackSlot,
    depth: usize,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    stack.stop_if_asked()?;
    let mut len = 0;
    let mut highest = 0;
    let mut has_only_indices = true;
    stack.all_pairs(table, |stack, key, _| {
        len += 1;
        match stack.value(key) {
            Value::Number(index) if index >= 1.0 && index.fract() == 0.0 => {
                highest = highest.max(index as usize)
            }
            _ => has_only_indices = false,
        }
        Ok(true)
    })?;
    if has_only_indices && highest == len {
        ARRAY.write(len, out);
        for index in 1..=len {
            let item = stack.get_item(table, index);
            write(stack, item, depth, out)?;
            stack.cut(item - 1);
        }
        return Ok(());
    }
    MAP.write(len, out);
    stack.all_pairs(table, |stack, key, value| {
        write(stack, key, depth, out)?;
        write(stack, value, depth, out).map(|()| true)
    })?;
    Ok(())
}

/// `part` is how many values to take and which argument has their offset. The offset of the rest is
/// then the first result.
fn unpack(stack: &mut Stack, part: Option<(i64, StackSlot)>) -> Returned {
    let text = stack.string_argument(1)?;
    let (limit, offset) = match part {
        Some((limit, slot)) if stack.has_argument(slot) => {
            (limit, truncate(stack.number_argument(slot)?))
        }
        Some((limit, _)) => (limit, 0),
        None => (0, 0),
    };
    let len = text.len();
    if offset < 0 || limit < 0 {
        return Err(format!(
            "Invalid request to unpack with offset of {offset} and limit of {len}."
        )
        .into());
    }
    let too_far = || format!("Start offset {offset} greater than input length {len}.");
    let mut rest = text.get(offset as usize..).ok_or_else(too_far)?;
    let takes_all = limit == 0 && offset == 0;
    let mut count = 0;
    while !rest.is_empty() && (takes_all || count < limit) {
        read(stack, &mut rest, 0)?;
        count += 1;
    }
    if takes_all {
        return Ok(count as usize);
    }
    let last = stack.top();
    stack.push(Value::Number(if rest.is_empty() {
        -1.0
    } else {
        (len - rest.len()) as f64
    }));
    (last + 1 - count as StackSlot..=last).for_each(|slot| stack.push_copy(slot));
    Ok(count as usize + 1)
}

fn take<'a>(rest: &mut &'a [u8], len: usize) -> Result<&'a [u8], Fault> {
    rest.split_off(..len)
        .ok_or_else(|| "Missing bytes in input.".into())
}

fn read(stack: &mut Stack, rest: &mut &[u8], depth: usize) -> Result<(), Fault> {
    stack.check_room(0)?;
    let tag = take(rest, 1)?[0];
    let width = match tag {
        0xcc..=0xd3 => 1 << (tag & 3),
        0xd9 => 1,
        0xda | 0xdc | 0xde => 2,
        0xca | 0xdb | 0xdd | 0xdf => 4,
        0xcb => 8,
        _ => 0,
    };
    let bits = take(rest, width)?
        .iter()
        .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let len = |short_mask: u8| {
        if width > 0 {
            bits as usize
        } else {
            usize::from(tag & short_mask)
        }
    };
    let value = match tag {
        ..0x80 | 0xe0.. => Value::Number((tag as i8).into()),
        NIL => Value::Nil,
        0xc2 | 0xc3 => Value::Boolean(tag == 0xc3),
        0xca => Value::Number(f32::from_bits(bits as u32).into()),
        0xcb => Value::Number(f64::from_bits(bits)),
        // Redis reads an unsigned integer of 64 bits as a signed one.
        0xcc..=0xcf => Value::Number(bits as i64 as f64),
        0xd0..=0xd3 => {
            Value::Number(((bits << (64 - 8 * width)) as i64 >> (64 - 8 * width)) as f64)
        }
        0xa0..0xc0 | 0xd9..=0xdb => Value::String(take(rest, len(31))?),
        0x80..0xa0 | 0xdc..=0xdf if depth == UNPACKED_DEPTH => {
            return Err("Input is nested too deeply.".into());
        }
        0x90..0xa0 | 0xdc | 0xdd => {
            let table = stack.push_table();
            return (1..=len(15)).try_for_each(|index| {
                read(stack, rest, depth + 1).map(|()| stack.set_item(table, index))
            });
        }
        0x80..0x90 | 0xde | 0xdf => {
            let table = stack.push_table();
            return (0..len(15)).try_for_each(|_| {
                read(stack, rest, depth + 1)?;
                read(stack, rest, depth + 1)?;
                stack.set(table)
            });
        }
        _ => return Err("Bad data format in input.".into()),
    };
    stack.push(value);
    Ok(())
}
