//! Small values as runs of bytes: a tag, and then whatever the tag calls for. An array or an object gives its length
//! in bytes, so it can be skipped in one step. Each member of an object is a name and then a value.

use super::names::Name;

/// A value that would be longer than this is not packed, and neither is a longer run of a container's items.
pub const MOST_BYTES: usize = 1024;
/// The tag and the length of a container or a longer string.
pub const HEADER: usize = 3;

/// Below this, the tag is the length of a string that needs no escaping. From here on, it is a small integer.
const SMALL_INT: u8 = 0x40;
pub const NULL: u8 = 0xc0;
pub const FALSE: u8 = 0xc1;
pub const TRUE: u8 = 0xc2;
const STRING: u8 = 0xc3;
const STRING_TO_ESCAPE: u8 = 0xc4;
pub const ARRAY: u8 = 0xc5;
pub const OBJECT: u8 = 0xc6;
const FLOAT: u8 = 0xc7;
const UNSIGNED: u8 = 0xc8;
/// Plus the number of bytes, less one.
const INT: u8 = 0xd0;
/// A float with few digits: plus four times its decimal places, and the number of bytes of its digits, less one.
const DECIMAL: u8 = 0xe0;
const POWERS_OF_TEN: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
/// A smaller float is written with an exponent.
const LEAST_DECIMAL: f64 = 1e-5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i64),
    /// An integer above `i64::MAX`.
    Unsigned(u64),
    Float(f64),
}

impl Number {
    pub fn to_float(self) -> f64 {
        match self {
            Self::Int(number) => number as f64,
            Self::Unsigned(number) => number as f64,
            Self::Float(number) => number,
        }
    }
}

/// What a packed value holds.
pub enum Unpacked<'a> {
    Null,
    Bool(bool),
    Number(Number),
    /// A float, as its digits and how many of them follow the point.
    Decimal(i32, usize),
    /// With whether it needs escaping.
    String(&'a [u8], bool),
    Container(PackedItems<'a>),
}

pub fn decimal_value(digits: i32, places: usize) -> f64 {
    f64::from(digits) / POWERS_OF_TEN[places]
}

#[inline]
pub fn needs_escaping(text: &[u8]) -> bool {
    // With no early exit, this is compiled to vector instructions.
    (text.iter()).fold(false, |any, &byte| {
        any | (byte < b' ') | (byte == b'"') | (byte == b'\\')
    })
}

pub fn is_number(tag: u8) -> bool {
    matches!(tag, SMALL_INT..NULL | FLOAT..)
}

/// The length of the value at the start of `bytes`.
#[inline]
fn length_of(bytes: &[u8]) -> usize {
    match bytes[0] {
        tag @ ..SMALL_INT => 1 + usize::from(tag),
        SMALL_INT..STRING => 1,
        STRING..FLOAT => HEADER + usize::from(u16::from_le_bytes([bytes[1], bytes[2]])),
        FLOAT..INT => 9,
        tag @ INT..DECIMAL => 2 + usize::from(tag % 8),
        tag @ DECIMAL.. => 2 + usize::from(tag % 4),
    }
}

#[inline]
fn read_int(bytes: &[u8]) -> i64 {
    let (&last, rest) = bytes.split_last().expect("an integer has bytes");
    (rest.iter()).rfold(last.cast_signed().into(), |high: i64, &byte| {
        high << 8 | i64::from(byte)
    })
}

/// `tag` gains the number of bytes, less one.
#[inline]
fn push_int(out: &mut Vec<u8>, tag: u8, number: i64) {
    let len = (64 - (number ^ (number >> 63)).leading_zeros() as usize) / 8 + 1;
    out.push(tag + (len as u8 - 1));
    out.extend(number.to_le_bytes());
    out.truncate(out.len() - 8 + len);
}

#[inline]
pub fn unpack(value: &[u8]) -> Unpacked<'_> {
    let rest = &value[1..];
    match value[0] {
        ..SMALL_INT => Unpacked::String(rest, false),
        tag @ SMALL_INT..NULL => Unpacked::Number(Number::Int((tag - SMALL_INT).into())),
        NULL => Unpacked::Null,
        tag @ (FALSE | TRUE) => Unpacked::Bool(tag == TRUE),
        tag @ (STRING | STRING_TO_ESCAPE) => Unpacked::String(&value[HEADER..], tag != STRING),
        tag @ (ARRAY | OBJECT) => {
            Unpacked::Container(PackedItems::new(&value[HEADER..], tag == OBJECT))
        }
        FLOAT => Unpacked::Number(Number::Float(f64::from_bits(
            read_int(rest).cast_unsigned(),
        ))),
        UNSIGNED..INT => Unpacked::Number(Number::Unsigned(read_int(rest).cast_unsigned())),
        INT..DECIMAL => Unpacked::Number(Number::Int(read_int(rest))),
        tag @ DECIMAL.. => Unpacked::Decimal(read_int(rest) as i32, usize::from(tag - DECIMAL) / 4),
    }
}

#[inline]
pub fn push_number(out: &mut Vec<u8>, number: Number) {
    let (tag, bits) = match number {
        Number::Int(small @ 0..128) => return out.push(SMALL_INT + small as u8),
        Number::Int(number) => return push_int(out, INT, number),
        Number::Unsigned(number) => (UNSIGNED, number),
        Number::Float(number) => match as_decimal(number) {
            Some((digits, places)) => {
                return push_int(out, DECIMAL + 4 * places as u8, digits.into());
            }
            None => (FLOAT, number.to_bits()),
        },
    };
    out.push(tag);
    out.extend(bits.to_le_bytes());
}

/// The fewest decimal places that give exactly this float, if its digits then fit in 32 bits.
#[inline]
fn as_decimal(number: f64) -> Option<(i32, usize)> {
    if number.abs() < LEAST_DECIMAL {
        return None;
    }
    POWERS_OF_TEN
        .iter()
        .enumerate()
        .find_map(|(places, power)| {
            let digits = (number * power + 0.5f64.copysign(number)) as i32;
            (decimal_value(digits, places) == number).then_some((digits, places))
        })
}

/// The string must be short enough to pack.
#[inline]
pub fn push_string(out: &mut Vec<u8>, text: &[u8], needs_escaping: bool) {
    match needs_escaping {
        false if text.len() < SMALL_INT.into() => out.push(text.len() as u8),
        false => out.extend(header(STRING, text.len())),
        true => out.extend(header(STRING_TO_ESCAPE, text.len())),
    }
    out.extend_from_slice(text);
}

#[inline]
pub fn header(tag: u8, len: usize) -> [u8; HEADER] {
    let [low, high] = (len as u16).to_le_bytes();
    [tag, low, high]
}

/// The items of a packed container, or of a run.
#[derive(Clone)]
pub struct PackedItems<'a> {
    pub rest: &'a [u8],
    pub has_names: bool,
}

impl<'a> PackedItems<'a> {
    #[inline]
    pub fn new(rest: &'a [u8], has_names: bool) -> Self {
        Self { rest, has_names }
    }

    /// Skips this many items, and returns their bytes.
    #[inline]
    pub fn pass(&mut self, count: usize) -> &'a [u8] {
        let before = self.rest;
        self.by_ref().take(count).for_each(drop);
        &before[..before.len() - self.rest.len()]
    }
}

impl<'a> Iterator for PackedItems<'a> {
    type Item = (Name<'a>, &'a [u8]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (name, rest) = match self.has_names {
            _ if self.rest.is_empty() => return None,
            true => Name::split(self.rest),
            false => (Name::default(), self.rest),
        };
        let value;
        (value, self.rest) = rest.split_at(length_of(rest));
        Some((name, value))
    }
}
