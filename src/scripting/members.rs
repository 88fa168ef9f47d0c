//! What the encoders of JSON and MessagePack share about tables.

use std::ops::Range;

use smallvec::SmallVec;

use super::stack::{Fault, Slot, Stack, Value};

/// How many keys a table has and which is the highest, if they are all positive integers.
pub fn array_extent(stack: &mut Stack, table: Slot) -> Result<Option<(usize, usize)>, Fault> {
    let (mut count, mut highest) = (0, 0);
    let is_array = stack.all_pairs(table, |stack, key, _| match stack.value(key) {
        Value::Number(index) if index >= 1.0 && index.fract() == 0.0 => {
            (count, highest) = (count + 1, highest.max(index as usize));
            Ok(true)
        }
        _ => Ok(false),
    })?;
    Ok(is_array.then_some((count, highest)))
}

/// Has `write` append each key with its value, and sorts them. LuaJIT walks a table in an order that
/// changes from run to run, and a script may count on equal tables giving equal text.
pub fn write_sorted(
    stack: &mut Stack,
    table: Slot,
    out: &mut Vec<u8>,
    mut write: impl FnMut(&mut Stack, Slot, Slot, &mut Vec<u8>) -> Result<(), Fault>,
) -> Result<usize, Fault> {
    let (start, mut members) = (out.len(), SmallVec::<[Range<u32>; 12]>::new());
    stack.all_pairs(table, |stack, key, value| {
        let from = out.len() as u32;
        write(stack, key, value, out)?;
        members.push(from..out.len() as u32);
        Ok(true)
    })?;
    if members.len() > 1 {
        let (end, wide) = (out.len(), |member: &Range<u32>| {
            member.start as usize..member.end as usize
        });
        members.sort_unstable_by_key(|member| &out[wide(member)]);
        members
            .iter()
            .for_each(|member| out.extend_from_within(wide(member)));
        out.drain(start..end);
    }
    Ok(members.len())
}
