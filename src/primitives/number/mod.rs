//! Numbers as Redis reads and writes them.

mod general;
mod grisu;
mod literal;
mod long_double;
#[cfg(test)]
mod tests;

use rustc_apfloat::{Float, ieee::Double};

pub use self::general::push_general;
use self::literal::Literal;
pub use self::long_double::LongDouble;

/// Reads an integer in its one canonical spelling: no `+`, leading zero, `-0` or blank.
#[inline]
pub fn parse_int(text: &[u8]) -> Option<i64> {
    match text {
        [b'0'] => Some(0),
        [b'1'..=b'9', ..] => i64::try_from(parse_digits(text)?).ok(),
        [b'-', b'1'..=b'9', ..] => 0i64.checked_sub_unsigned(parse_digits(&text[1..])?),
        _ => None,
    }
}

/// Reads a stream ID's part or an array's index. Unlike other integers, these may have leading blanks, a plus sign
/// and leading zeros. A negative number is refused only in its canonical spelling, and otherwise wraps, as in C.
#[inline]
pub fn parse_unsigned(text: &[u8]) -> Option<u64> {
    if let Some(number) = parse_int(text) {
        return u64::try_from(number).ok();
    }
    let read = |digits| str::from_utf8(digits).ok()?.parse::<u64>().ok();
    match text.trim_ascii_start() {
        [b'-', b'+', ..] => None,
        [b'-', digits @ ..] => read(digits).map(u64::wrapping_neg),
        digits => read(digits),
    }
}

/// Reads up to 19 digits, which is as many as cannot overflow.
#[inline]
fn parse_digits(digits: &[u8]) -> Option<u64> {
    if digits.len() > 19 {
        return None;
    }
    digits.iter().try_fold(0, |value, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| value * 10 + u64::from(digit))
    })
}

/// Reads a score: a decimal or hexadecimal number, or an infinity. NaN is refused, and so is a
/// number too large for a double or too small to differ from zero.
#[inline]
pub fn parse_double(text: &[u8]) -> Option<f64> {
    match parse_int(text) {
        Some(integer) => Some(integer as f64),
        None => parse_fractional(text),
    }
}

fn parse_fractional(text: &[u8]) -> Option<f64> {
    match str::from_utf8(text).ok()?.parse::<f64>() {
        Ok(value) if value.is_normal() => Some(value),
        _ => {
            let value: Double = Literal::parse(text)?.round()?;
            Some(f64::from_bits(value.to_bits() as u64))
        }
    }
}

/// Appends a double as Redis replies it. The text reads back as the same number.
#[inline]
pub fn push_double(out: &mut Vec<u8>, value: f64) {
    const LARGEST_PLAIN_INTEGER: f64 = (1u64 << 62) as f64;

    let integer = value as i64;
    if (integer as f64).to_bits() == value.to_bits() && value.abs() <= LARGEST_PLAIN_INTEGER {
        out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
    } else {
        push_fractional(out, value);
    }
}

fn push_fractional(out: &mut Vec<u8>, value: f64) {
    if value.is_nan() {
        return out.extend_from_slice(b"nan");
    }
    if value.is_sign_negative() {
        out.push(b'-');
    }
    let magnitude = value.abs();
    if magnitude == 0.0 {
        return out.push(b'0');
    }
    if magnitude.is_infinite() {
        return out.extend_from_slice(b"inf");
    }
    let (digits, scale) = in_thousandths(magnitude).unwrap_or_else(|| grisu::decimal(magnitude));
    let mut buffer = itoa::Buffer::new();
    lay_out(out, buffer.format(digits).as_bytes(), scale as isize);
}

/// The digits and scale of a number with up to three decimals. Such a number is never close enough
/// to a rounding boundary for Grisu2 to give it other digits.
fn in_thousandths(magnitude: f64) -> Option<(u64, i32)> {
    let digits = (magnitude * 1000.0 + 0.5) as u64;
    if magnitude >= 1e11 || digits as f64 / 1000.0 != magnitude {
        return None;
    }
    Some(match digits {
        _ if digits.is_multiple_of(100) => (digits / 100, -1),
        _ if digits.is_multiple_of(10) => (digits / 10, -2),
        _ => (digits, -3),
    })
}

/// Writes `digits * 10^scale`, choosing plain or scientific notation where Redis does.
fn lay_out(out: &mut Vec<u8>, digits: &[u8], scale: isize) {
    let whole_digits = digits.len().cast_signed() + scale;
    let exponent = whole_digits - 1;
    if (0..8).contains(&scale) {
        out.extend_from_slice(digits);
        out.resize(out.len() + scale.unsigned_abs(), b'0');
    } else if scale < 0 && (scale > -7 || exponent.abs() < 4) {
        if whole_digits > 0 {
            let (whole, fraction) = digits.split_at(whole_digits.unsigned_abs());
            out.extend_from_slice(whole);
            out.push(b'.');
            out.extend_from_slice(fraction);
        } else {
            out.extend_from_slice(b"0.");
            out.resize(out.len() + whole_digits.unsigned_abs(), b'0');
            out.extend_from_slice(digits);
        }
    } else {
        out.push(digits[0]);
        if digits.len() > 1 {
            out.push(b'.');
            out.extend_from_slice(&digits[1..]);
        }
        out.extend_from_slice(if exponent < 0 { b"e" } else { b"e+" });
        out.extend_from_slice(itoa::Buffer::new().format(exponent).as_bytes());
    }
}
