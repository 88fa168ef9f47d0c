//! The syntax of C's floating-point literals, and their exact rounding to any precision.

use rustc_apfloat::Float;

/// Exponents are clamped here: far outside any format's range, and far from overflowing.
const EXPONENT_LIMIT: i64 = 1 << 40;

/// No rounding boundary of an 80-bit float has this many significant digits, so later ones matter
/// only by being there.
const DECISIVE_DIGITS: usize = 12_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Notation {
    Decimal,
    Hexadecimal,
    Infinity,
}

/// A well-formed literal. `whole` and `fraction` hold only digits of its notation.
pub(super) struct Literal<'a> {
    pub negative: bool,
    pub notation: Notation,
    pub whole: &'a [u8],
    pub fraction: &'a [u8],
    pub exponent: i64,
}

impl<'a> Literal<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (negative, text) = split_sign(text);
        let mut literal = Self {
            negative,
            notation: Notation::Infinity,
            whole: &[],
            fraction: &[],
            exponent: 0,
        };
        if text.eq_ignore_ascii_case(b"inf") || text.eq_ignore_ascii_case(b"infinity") {
            return Some(literal);
        }
        let (notation, radix, marker, mut rest) = match text {
            [b'0', b'x' | b'X', rest @ ..] => (Notation::Hexadecimal, 16, b'p', rest),
            _ => (Notation::Decimal, 10, b'e', text),
        };
        literal.notation = notation;
        (literal.whole, rest) = split_digits(rest, radix);
        if let [b'.', later @ ..] = rest {
            (literal.fraction, rest) = split_digits(later, radix);
        }
        if let [letter, exponent @ ..] = rest {
            if letter.to_ascii_lowercase() != marker {
                return None;
            }
            literal.exponent = parse_exponent(exponent)?;
        }
        (literal.whole.len() + literal.fraction.len() > 0).then_some(literal)
    }

    pub fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.iter().chain(self.fraction).copied()
    }

    /// The nearest float, unless the number overflows or vanishes.
    pub fn round<F: Float>(&self) -> Option<F> {
        let magnitude = if self.notation == Notation::Infinity {
            F::INFINITY
        } else if self.digits().all(|digit| digit == b'0') {
            F::ZERO
        } else {
            let rounded: F = self.normalized().parse().ok()?;
            rounded.is_finite_non_zero().then_some(rounded)?
        };
        Some(if self.negative { -magnitude } else { magnitude })
    }

    /// The magnitude spelled with bounded digits and exponent, so that rounding takes bounded time.
    fn normalized(&self) -> String {
        let (prefix, marker, digit_weight) = match self.notation {
            Notation::Hexadecimal => ("0x", 'p', 4),
            _ => ("", 'e', 1),
        };
        let zeros = self.digits().take_while(|&digit| digit == b'0').count();
        let mut later = self.digits().skip(zeros).map(char::from);
        let mut digits: String = later.by_ref().take(DECISIVE_DIGITS).collect();
        if later.any(|digit| digit != '0') {
            digits.push('1');
        }
        let point = self.whole.len() as i64 - zeros as i64;
        let exponent = (self.exponent + point * digit_weight).clamp(-20_000, 20_000);
        format!("{prefix}0.{digits}{marker}{exponent}")
    }
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

fn split_digits(text: &[u8], radix: u32) -> (&[u8], &[u8]) {
    let is_digit = |byte: &&u8| char::from(**byte).is_digit(radix);
    text.split_at(text.iter().take_while(is_digit).count())
}

fn parse_exponent(text: &[u8]) -> Option<i64> {
    let (negative, text) = split_sign(text);
    let (digits @ [_, ..], []) = split_digits(text, 10) else {
        return None;
    };
    let magnitude = digits.iter().fold(0, |value, digit| {
        EXPONENT_LIMIT.min(value * 10 + i64::from(digit - b'0'))
    });
    Some(if negative { -magnitude } else { magnitude })
}
