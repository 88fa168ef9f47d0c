//! The bytes that Redis's listpack would take for an element. The directives that bound lists and stream nodes
//! count in these bytes, so encodings and approximate trims change where Redis's do.

use crate::primitives::number::parse_int;

/// The size of a listpack with no elements.
pub const EMPTY: usize = 7;

#[inline]
pub fn of_string(string: &[u8]) -> usize {
    if let Some(integer) = parse_int(string) {
        return of_int(integer);
    }
    let encoded = match string.len() {
        len @ ..64 => return len + 2,
        len @ 64..4096 => len + 2,
        len => len + 5,
    };
    // The encoded size follows, seven bits to a byte.
    encoded + encoded.ilog2() as usize / 7 + 1
}

#[inline]
pub fn of_int(integer: i64) -> usize {
    match integer {
        0..128 => 2,
        -0x1000..0x1000 => 3,
        -0x8000..0x8000 => 4,
        -0x80_0000..0x80_0000 => 5,
        -0x8000_0000..0x8000_0000 => 6,
        _ => 10,
    }
}
