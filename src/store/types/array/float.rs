//! Redis keeps some of an array's values as doubles, which shows in its RDB files and in the last digits of AROP.
//! Those are the doubles whose two lowest bits are clear, written with a point and no exponent.

use crate::primitives::number::{parse_double, push_double};

const UNUSED_BITS: u64 = 0b11;

/// Appends the text that such a double stands for.
pub fn push_float(out: &mut Vec<u8>, float: f64) {
    let start = out.len();
    push_double(out, f64::from_bits(float.to_bits() & !UNUSED_BITS));
    if out[start..]
        .iter()
        .all(|it| matches!(it, b'-' | b'0'..=b'9'))
    {
        out.extend_from_slice(b".0");
    }
}

/// The double that Redis would keep for a value, if any.
pub fn as_float(value: &[u8]) -> Option<f64> {
    let is_plain = |byte: &u8| matches!(byte, b'-' | b'.' | b'0'..=b'9');
    let float = value.iter().all(is_plain).then(|| parse_double(value))??;
    let is_same = || {
        let mut text = Vec::with_capacity(32);
        push_float(&mut text, float);
        text == value
    };
    (float.to_bits() & UNUSED_BITS == 0 && is_same()).then_some(float)
}
