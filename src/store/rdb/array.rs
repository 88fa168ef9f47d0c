//! Arrays: a count, the index that was last inserted at if there is one, and each element's index, kind and value.

use super::fault::{FaultKind, ensure};
use super::input::{Input, StoredString};
use super::output::{Output, StringWriter, push_count, push_number};
use crate::store::types::array::{Array, MAX_INDEX, Span, push_float};
use crate::store::types::{Collection, Limits};

/// The kinds of element.
mod kind {
    pub const STRING: u64 = 0;
    pub const INT: u64 = 1;
    pub const FLOAT: u64 = 2;
    pub const SHORT_STRING: u64 = 3;
}

enum Element<'a> {
    String(StoredString<'a>),
    Float(f64),
}

/// Every element is written as a string, since Redis chooses its own form for one as it loads it.
pub fn write(out: &mut impl Output, strings: &mut StringWriter, array: &Array) {
    let buffer = out.buffer();
    push_count(buffer, array.len());
    push_number(buffer, (array.cursor > 0).into());
    if let Some(last) = array.cursor.checked_sub(1) {
        push_number(buffer, last);
    }
    for (index, value) in array.elements(Span::ALL) {
        push_number(out.buffer(), index);
        push_number(out.buffer(), kind::STRING);
        strings.write(out, value);
        out.spill();
    }
}

pub fn skip(input: &mut Input) -> Result<(), FaultKind> {
    walk(input, |_, _| Ok(())).map(drop)
}

/// As in Redis, the elements may come in any order, and the last of those with one index is kept.
pub fn read(input: &mut Input, limits: &Limits) -> Result<Array, FaultKind> {
    let mut array = Array::default();
    let mut text = Vec::new();
    array.cursor = walk(input, |index, element| {
        match element {
            Element::String(StoredString::Int(int)) => {
                array.set(index, itoa::Buffer::new().format(int).as_bytes(), limits)
            }
            Element::String(string) => array.set(index, &string.expand()?, limits),
            Element::Float(float) => {
                text.clear();
                push_float(&mut text, float);
                array.set(index, &text, limits)
            }
        };
        Ok(())
    })?;
    Ok(array)
}

/// Shows `visit` each element with its index, and returns the array's cursor.
#[inline]
fn walk<'a>(
    input: &mut Input<'a>,
    mut visit: impl FnMut(u64, Element<'a>) -> Result<(), FaultKind>,
) -> Result<u64, FaultKind> {
    let count = input.number()?;
    let cursor = match input.number()? {
        0 => 0,
        1 => read_index(input)? + 1,
        _ => return Err(FaultKind::Corrupt("an array's cursor has an unknown form")),
    };
    for _ in 0..count {
        let index = read_index(input)?;
        let element = match input.number()? {
            kind::STRING | kind::SHORT_STRING => Element::String(input.stored_string()?),
            kind::INT => Element::String(StoredString::Int(input.int::<8>()?)),
            kind::FLOAT => Element::Float(f64::from_le_bytes(input.array()?)),
            _ => {
                return Err(FaultKind::Corrupt(
                    "an array's element is of an unknown kind",
                ));
            }
        };
        visit(index, element)?;
    }
    Ok(cursor)
}

fn read_index(input: &mut Input) -> Result<u64, FaultKind> {
    let index = input.number()?;
    ensure(index <= MAX_INDEX, "an array's index is out of range").map(|()| index)
}
