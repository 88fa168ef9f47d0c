//! The 80-bit floats of INCRBYFLOAT, HINCRBYFLOAT and AROP, with the same results on every processor.

use std::io::Write;

use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use super::literal::{Literal, Notation};

/// Redis refuses text of this length or more.
const TEXT_LIMIT: usize = 5 * 1024;
/// A float is its 64-bit significand times two to the power of its exponent field less this.
pub(super) const BIAS: i32 = 16383 + 63;
const DECIMALS: u32 = 17;
const DECIMAL_UNIT: u64 = 10u64.pow(DECIMALS);

/// An x87 extended-precision number. It may be infinite, but is never NaN.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);

    /// The greatest finite number.
    pub fn largest() -> Self {
        Self(X87DoubleExtended::largest())
    }

    /// Reads what [`parse_double`](super::parse_double) reads, over the wider range.
    pub fn parse(text: &[u8]) -> Option<Self> {
        if text.len() >= TEXT_LIMIT {
            return None;
        }
        let literal = Literal::parse(text)?;
        round_short(&literal).or_else(|| literal.round()).map(Self)
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The sum, unless it is infinite or NaN.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.plus(other).filter(|sum| sum.is_finite())
    }

    /// The sum, unless it is NaN.
    pub fn plus(self, other: Self) -> Option<Self> {
        let sum = (self.0 + other.0).value;
        (!sum.is_nan()).then_some(Self(sum))
    }

    /// The same number as a double, which must not be NaN.
    pub fn of_double(double: f64) -> Self {
        let double = Double::from_bits(double.to_bits().into());
        Self(double.convert(&mut false).value)
    }

    /// The whole part, if the number is in the range of an integer.
    pub fn truncate(self) -> Option<i64> {
        let range = Self::from(i64::MIN)..=Self::from(i64::MAX);
        range
            .contains(&self)
            .then(|| self.0.to_i128(64).value as i64)
    }

    /// The significand, and the power of two that it is multiplied by.
    fn parts(self) -> (u64, i32) {
        let bits = self.0.to_bits();
        (bits as u64, ((bits >> 64) as i32 & 0x7fff).max(1) - BIAS)
    }

    /// Appends the number as C's `%.17Lg` does.
    pub fn push_general(self, out: &mut Vec<u8>) {
        if self.0.is_negative() {
            out.push(b'-');
        }
        if self.0.is_zero() || !self.is_finite() {
            return out.extend_from_slice(if self.is_finite() { b"0" } else { b"inf" });
        }
        let (digits, exponent) = self.significant_digits();
        let is_plain = (-4..DECIMALS as i32).contains(&exponent);
        // How many of the digits come before the point.
        let whole = if is_plain { exponent + 1 } else { 1 };
        let mut buffer = itoa::Buffer::new();
        let (before, after) = buffer.format(digits).split_at(whole.max(0) as usize);
        out.extend_from_slice(if whole > 0 { before.as_bytes() } else { b"0" });
        let after = after.trim_end_matches('0');
        if !after.is_empty() {
            out.push(b'.');
            out.extend((whole..0).map(|_| b'0').chain(after.bytes()));
        }
        if !is_plain {
            _ = write!(out, "e{exponent:+03}");
        }
    }

    /// The first 17 digits of a finite number other than zero, rounded to even, and the first one's power of ten.
    fn significant_digits(self) -> (u64, i32) {
        let (significand, exponent) = self.parts();
        // To halve a number is to multiply it by five and move the point.
        let base = if exponent < 0 { 5 } else { 2 };
        let mut all = Vec::with_capacity(96);
        push_product(&mut all, significand, base, exponent.unsigned_abs());
        let mut power = all.len() as i32 - 1 + exponent.min(0);
        let (kept, dropped) = all.split_at(DECIMALS as usize);
        let mut digits = (kept.iter()).fold(0, |value, digit| value * 10 + u64::from(digit - b'0'));
        digits += u64::from(match dropped {
            [b'5', rest @ ..] => digits % 2 == 1 || rest.iter().any(|&digit| digit != b'0'),
            _ => dropped[0] > b'5',
        });
        if digits == DECIMAL_UNIT {
            digits /= 10;
            power += 1;
        }
        (digits, power)
    }

    /// Appends the number rounded to 17 decimals, with no exponent and no trailing zero.
    pub fn push_text(self, out: &mut Vec<u8>) {
        let (significand, exponent) = self.parts();
        let (whole, decimals) = match exponent {
            ..0 => round_to_decimals(significand, exponent.unsigned_abs()),
            _ => (significand, 0),
        };
        if self.0.is_negative() && (whole, decimals) != (0, 0) {
            out.push(b'-');
        }
        if !self.is_finite() {
            return out.extend_from_slice(b"inf");
        }
        if exponent > 0 {
            return push_product(out, significand, 2, exponent.unsigned_abs());
        }
        out.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
        if decimals != 0 {
            out.push(b'.');
            push_padded(out, decimals);
            while out.pop_if(|digit| *digit == b'0').is_some() {}
        }
    }
}

impl std::ops::Neg for LongDouble {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl From<i64> for LongDouble {
    fn from(integer: i64) -> Self {
        Self(X87DoubleExtended::from_i128(integer.into()).value)
    }
}

/// Rounds an everyday decimal with one 128-bit division, where the general way needs big integers.
fn round_short(literal: &Literal) -> Option<X87DoubleExtended> {
    let decimals = u32::try_from(literal.fraction.len() as i64 - literal.exponent).ok()?;
    let digit_count = literal.whole.len() + literal.fraction.len();
    // 5^26 is below 2^61, which leaves the quotient two bits more than a significand holds.
    if literal.notation != Notation::Decimal || digit_count > 38 || decimals > 26 {
        return None;
    }
    let digits = literal
        .digits()
        .fold(0, |value, digit| value * 10 + u128::from(digit - b'0'));
    let sign = u128::from(literal.negative) << 79;
    if digits == 0 {
        return Some(X87DoubleExtended::from_bits(sign));
    }
    let dividend = digits << digits.leading_zeros();
    let divisor = u128::from(5u64.pow(decimals));
    let quotient = dividend / divisor;
    let inexact = u128::from(quotient * divisor != dividend);

    let mut dropped_bits = 64 - quotient.leading_zeros();
    let mut significand = shift_to_nearest(quotient | inexact, dropped_bits);
    if significand >> 64 != 0 {
        significand >>= 1;
        dropped_bits += 1;
    }
    let exponent = BIAS.unsigned_abs() + dropped_bits - digits.leading_zeros() - decimals;
    let bits = sign | u128::from(exponent) << 64 | significand;
    Some(X87DoubleExtended::from_bits(bits))
}

/// `value / 2^bits` with ties going to even, for `bits` from 1 to 127.
fn shift_to_nearest(value: u128, bits: u32) -> u128 {
    let kept = value >> bits;
    let dropped = value - (kept << bits);
    kept + u128::from(dropped + (kept & 1) > 1 << (bits - 1))
}

/// The whole part and the 17 decimals of `significand / 2^shift`.
fn round_to_decimals(significand: u64, shift: u32) -> (u64, u64) {
    if shift > 127 {
        return (0, 0);
    }
    let unit = u128::from(DECIMAL_UNIT);
    let scaled = shift_to_nearest(u128::from(significand) * unit, shift);
    ((scaled / unit) as u64, (scaled % unit) as u64)
}

/// Appends every digit of `significand * base^power`, which must have more than 17.
fn push_product(out: &mut Vec<u8>, significand: u64, base: u64, mut power: u32) {
    let unit = u128::from(DECIMAL_UNIT);
    // Groups of 17 digits, the least significant first.
    let mut groups = vec![significand % DECIMAL_UNIT, significand / DECIMAL_UNIT];
    while power > 0 {
        let step = power.min(DECIMAL_UNIT.ilog(base));
        power -= step;
        let factor = u128::from(base.pow(step));
        let mut carry = 0;
        for group in &mut groups {
            let wide = u128::from(*group) * factor + carry;
            *group = (wide % unit) as u64;
            carry = wide / unit;
        }
        if carry != 0 {
            groups.push(carry as u64);
        }
    }
    let leading = groups.pop().expect("there are at least two groups");
    out.extend_from_slice(itoa::Buffer::new().format(leading).as_bytes());
    for &group in groups.iter().rev() {
        push_padded(out, group);
    }
}

/// Appends exactly 17 digits.
fn push_padded(out: &mut Vec<u8>, group: u64) {
    let mut buffer = itoa::Buffer::new();
    out.extend_from_slice(&buffer.format(DECIMAL_UNIT + group).as_bytes()[1..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_general_form_has_seventeen_digits_without_trailing_zeros() {
        for (double, expected) in [
            (0.0, "0"),
            (-0.0, "-0"),
            (0.1, "0.10000000000000001"),
            (-45537104180.699, "-45537104180.698997"),
            (1e-4, "0.0001"),
            (1e-5, "1.0000000000000001e-05"),
            (1e16, "10000000000000000"),
            (1e17, "1e+17"),
            (2f64.powi(-25), "2.9802322387695312e-08"),
            (5e-324, "4.9406564584124654e-324"),
        ] {
            let mut text = Vec::new();
            LongDouble::of_double(double).push_general(&mut text);
            assert_eq!(String::from_utf8(text).unwrap(), expected);
        }
    }

    #[test]
    fn the_short_way_rounds_as_the_general_one() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let digits = rng.u128(..10u128.pow(38)) >> rng.u32(..128);
            let text = format!("-{digits}e-{}", rng.u32(..=26));
            let literal = Literal::parse(text.as_bytes()).unwrap();
            let general: X87DoubleExtended = literal.round().unwrap();
            assert!(round_short(&literal).unwrap().bitwise_eq(general), "{text}");
        }
    }
}
