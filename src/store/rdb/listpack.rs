//! Redis's listpack, in which small collections and the nodes of lists and streams are stored.
//!
//! It is a 32-bit size, a 16-bit count, the elements, and an end byte. An element is a tag, an
//! integer or a string, and then the size of those two again, for reading backwards.

use super::fault::{FaultKind, ensure};
use super::input::Input;
use crate::primitives::number::parse_int;
use crate::resp::append_framed;
use crate::store::types::set::Member;

const HEADER: usize = 6;
pub const END: u8 = 0xff;

const STRING_6: u8 = 0x80;
const INT_13: u8 = 0xc0;
const STRING_12: u8 = 0xe0;
const STRING_32: u8 = 0xf0;
const INT_16: u8 = 0xf1;
const INT_24: u8 = 0xf2;
const INT_32: u8 = 0xf3;
const INT_64: u8 = 0xf4;

/// A listpack that is being written.
#[derive(Default)]
pub struct Listpack {
    /// Empty until the first element.
    bytes: Vec<u8>,
    count: usize,
}

impl Listpack {
    #[inline(always)]
    pub fn push(&mut self, string: &[u8]) {
        if let Some(value) = parse_int(string) {
            return self.push_int(value);
        }
        let start = self.begin();
        match string.len() {
            len @ ..64 => {
                let tag = STRING_6 | len as u8;
                return append_framed(&mut self.bytes, [tag; 8], 1, string, [len as u8 + 1]);
            }
            len @ 64..4096 => self.extend([STRING_12 | (len >> 8) as u8, len as u8]),
            len => {
                self.bytes.push(STRING_32);
                self.extend((len as u32).to_le_bytes());
            }
        }
        self.bytes.extend_from_slice(string);
        match self.bytes.len() - start {
            size @ ..128 => self.bytes.push(size as u8),
            size => self.bytes.extend(back_size(size, size.ilog2() / 7 + 1)),
        }
    }

    #[inline(always)]
    pub fn push_int(&mut self, value: i64) {
        self.begin();
        let [a, b, c, d, e, f, g, h] = value.to_le_bytes();
        match value {
            0..128 => self.extend([a, 1]),
            -0x1000..0x1000 => self.extend([INT_13 | b & 0x1f, a, 2]),
            -0x8000..0x8000 => self.extend([INT_16, a, b, 3]),
            -0x80_0000..0x80_0000 => self.extend([INT_24, a, b, c, 4]),
            -0x8000_0000..0x8000_0000 => self.extend([INT_32, a, b, c, d, 5]),
            _ => self.extend([INT_64, a, b, c, d, e, f, g, h, 9]),
        }
    }

    #[inline(always)]
    pub fn push_count(&mut self, count: usize) {
        self.push_int(count as i64);
    }

    /// Completes the listpack, which must have an element, and returns its bytes.
    pub fn finish(&mut self) -> &[u8] {
        self.bytes.push(END);
        let size = u32::try_from(self.bytes.len()).expect("what is packed is under 4 GB");
        let count = u16::try_from(self.count).unwrap_or(u16::MAX);
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER].copy_from_slice(&count.to_le_bytes());
        &self.bytes
    }

    pub fn clear(&mut self) {
        const KEPT_BYTES: usize = 256 << 10;

        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
        self.count = 0;
    }

    /// Returns where the new element starts.
    #[inline(always)]
    fn begin(&mut self) -> usize {
        if self.count == 0 {
            self.extend([0; HEADER]);
        }
        self.count += 1;
        self.bytes.len()
    }

    #[inline(always)]
    fn extend<const N: usize>(&mut self, bytes: [u8; N]) {
        self.bytes.extend_from_slice(&bytes);
    }
}

/// Seven bits to a byte from the top down, with the high bit set in all but the first.
fn back_size(size: usize, len: u32) -> impl Iterator<Item = u8> {
    (0..len).map(move |at| (size >> (7 * (len - 1 - at))) as u8 & 0x7f | u8::from(at > 0) << 7)
}

/// Reads the rest of an element whose tag has been read.
#[inline(always)]
pub fn read_element<'a>(input: &mut Input<'a>, tag: u8) -> Result<Member<'a>, FaultKind> {
    let start = input.offset() - 1;
    let mut with_next = |high: u8| Ok(u16::from_be_bytes([high, input.byte()?]));
    let element = match tag {
        ..STRING_6 => Member::Int(tag.into()),
        STRING_6..INT_13 => Member::Bytes(input.take((tag - STRING_6).into())?),
        INT_13..STRING_12 => Member::Int(((with_next(tag)? << 3).cast_signed() >> 3).into()),
        STRING_12..STRING_32 => {
            let len = with_next(tag - STRING_12)?;
            Member::Bytes(input.take(len.into())?)
        }
        STRING_32 => {
            let len = u32::from_le_bytes(input.array()?);
            Member::Bytes(input.take(len as usize)?)
        }
        INT_16 => Member::Int(input.int::<2>()?),
        INT_24 => Member::Int(input.int::<3>()?),
        INT_32 => Member::Int(input.int::<4>()?),
        INT_64 => Member::Int(input.int::<8>()?),
        _ => {
            return Err(FaultKind::Corrupt(
                "a listpack's element has an unknown tag",
            ));
        }
    };
    let is_sound = match input.offset() - start {
        size @ ..128 => usize::from(input.byte()?) == size,
        size => {
            // Older servers write a size that exactly fills its bytes with an extra leading zero byte.
            let is_padded = (size + 1).is_power_of_two() && input.rest().starts_with(&[0]);
            let len = (size + usize::from(is_padded)).ilog2() / 7 + 1;
            back_size(size, len).eq(input.take(len as usize)?.iter().copied())
        }
    };
    ensure(is_sound, "a listpack's element has two different sizes")?;
    Ok(element)
}
