//! AROP, which reduces a range of an array to one number. Values that are not numbers are passed over.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use super::pass::{self, Pass};
use super::{READ, parse_span};
use crate::catalog::{Args, Keyword};
use crate::commands::Command;
use crate::primitives::number::{LongDouble, parse_int};
use crate::primitives::same_bytes::same_bytes;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::Db;
use crate::store::types::array::{Array, as_float};
use crate::store::types::packed::Strings;

pub const COMMANDS: &[Command] = &[Command::read("arop", -5, arop).keys(READ).doc(
    "key start end <SUM | MIN | MAX | AND | OR | XOR | MATCH value | USED>",
    "Adds up, compares or counts the values in a range.",
)];

/// Arithmetic is that of C's `long double`. Integers give the same results, much sooner.
#[derive(Clone, Copy)]
enum Number {
    Int(i64),
    Real(LongDouble),
    /// The sum of both infinities.
    Undefined,
}

impl Number {
    fn parse(value: &[u8]) -> Option<Self> {
        let real = || as_float(value).map(LongDouble::of_double);
        let real = || real().or_else(|| LongDouble::parse(value)).map(Self::Real);
        parse_int(value).map(Self::Int).or_else(real)
    }

    fn real(self) -> Option<LongDouble> {
        match self {
            Self::Int(int) => Some(int.into()),
            Self::Real(real) => Some(real),
            Self::Undefined => None,
        }
    }

    fn write(self, out: &mut Encoder) {
        /// An integer of more than 17 digits is rounded.
        const EXACT: u64 = 10_u64.pow(17);

        match self {
            Self::Int(int) if int.unsigned_abs() < EXACT => out.bulk_int(int),
            _ if let Some(real) = self.real() => {
                let mut text = Vec::with_capacity(32);
                real.push_general(&mut text);
                out.bulk(&text);
            }
            _ => out.bulk(b"nan"),
        }
    }
}

#[derive(Clone, Copy)]
enum Operation {
    Sum,
    /// Keeps the number that compares so with the others.
    Extreme(Ordering),
    And,
    Or,
    Xor,
}

impl Operation {
    fn is_bitwise(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Xor)
    }

    /// Gives `None` if the result overflows.
    #[inline(always)]
    fn of_ints(self, old: i64, new: i64) -> Option<i64> {
        Some(match self {
            Self::Sum => old.checked_add(new)?,
            Self::Extreme(Ordering::Less) => old.min(new),
            Self::Extreme(_) => old.max(new),
            Self::And => old & new,
            Self::Or => old | new,
            Self::Xor => old ^ new,
        })
    }

    fn of(self, old: Number, new: Number) -> Number {
        if let (Number::Int(old), Number::Int(new)) = (old, new)
            && let Some(result) = self.of_ints(old, new)
        {
            return Number::Int(result);
        }
        match self {
            Self::Extreme(wanted) if new.real().partial_cmp(&old.real()) == Some(wanted) => new,
            Self::Extreme(_) => old,
            _ => {
                let sum = (old.real().zip(new.real())).and_then(|(old, new)| old.plus(new));
                sum.map_or(Number::Undefined, Number::Real)
            }
        }
    }
}

struct Reduction {
    operation: Operation,
    result: Option<Number>,
}

impl Reduction {
    #[inline(never)]
    fn take(&mut self, value: &[u8]) {
        let number = match Number::parse(value) {
            Some(Number::Real(real)) if self.operation.is_bitwise() => {
                real.truncate().map(Number::Int)
            }
            number => number,
        };
        if let Some(new) = number {
            self.result = Some(self.result.map_or(new, |old| self.operation.of(old, new)));
        }
    }
}

impl Pass for Reduction {
    fn skim(&mut self, values: Strings) -> bool {
        let operation = self.operation;
        let part = match operation {
            Operation::Sum => reduce_small_ints(values, |old, new| old + new),
            _ => reduce_small_ints(values, |old, new| {
                operation.of_ints(old, new).unwrap_or(old)
            }),
        };
        let result = part.and_then(|new| match self.result {
            None => Some(new),
            Some(Number::Int(old)) => operation.of_ints(old, new),
            Some(_) => None,
        });
        (result.inspect(|&int| self.result = Some(Number::Int(int)))).is_some()
    }

    #[inline(always)]
    fn visit(&mut self, _: u64, value: &[u8]) -> ControlFlow<()> {
        if let Some(Number::Int(old)) = &mut self.result
            && let Some(new) = parse_short_int(value).or_else(|| parse_int(value))
            && let Some(result) = self.operation.of_ints(*old, new)
        {
            *old = result;
        } else {
            self.take(value);
        }
        ControlFlow::Continue(())
    }

    fn begin_reply(&self, out: &mut Encoder) -> usize {
        match self.result {
            Some(Number::Int(bits)) if self.operation.is_bitwise() => out.int(bits),
            Some(number) => number.write(out),
            None => out.null(),
        }
        0
    }
}

/// Gives `None` unless every value is a whole number below 2^32. The order of those cannot matter, even to an overflow.
#[inline(always)]
fn reduce_small_ints(mut values: Strings, reduce: impl Fn(i64, i64) -> i64) -> Option<i64> {
    let parse = |value| {
        parse_short_int(value).or_else(|| parse_int(value).filter(|it| (0..1 << 32).contains(it)))
    };
    let first = parse(values.next()?)?;
    values.try_fold(first, |old, value| Some(reduce(old, parse(value)?)))
}

/// Reads four to eight digits all at once, as the bytes of one word.
#[inline(always)]
fn parse_short_int(text: &[u8]) -> Option<i64> {
    const EACH_BYTE: u64 = u64::MAX / 255;

    let missing = 8_usize.checked_sub(text.len())?;
    let half = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes) ^ 0x3030_3030);
    // The two halves may overlap. The missing digits become leading zeros.
    let (head, tail) = (half(text.first_chunk()?), half(text.last_chunk()?));
    let digits = head << (8 * missing) | tail << 32;
    if (digits | digits.wrapping_add(0x76 * EACH_BYTE)) & (0x80 * EACH_BYTE) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some(((fours & 0xffff) * 10_000 + (fours >> 32)) as i64)
}

/// Counts the values that equal one.
struct Matches {
    wanted: Vec<u8>,
    count: usize,
}

impl Pass for Matches {
    fn skim(&mut self, values: Strings) -> bool {
        self.count += values.filter(|it| same_bytes(it, &self.wanted)).count();
        true
    }

    #[inline(always)]
    fn visit(&mut self, _: u64, value: &[u8]) -> ControlFlow<()> {
        self.count += usize::from(same_bytes(value, &self.wanted));
        ControlFlow::Continue(())
    }

    fn begin_reply(&self, out: &mut Encoder) -> usize {
        out.count(self.count);
        0
    }
}

fn arop(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (key, span) = (args.key(1), parse_span(&args, 2)?);
    let operation = match &*Keyword::new(args.get(4)) {
        b"MATCH" if args.len() == 6 => {
            let wanted = args.get(5).to_vec();
            return pass::run(db, key, reply, |_| span, Matches { wanted, count: 0 });
        }
        b"MATCH" => return Err(Error::new("ERR MATCH requires a value argument")),
        b"USED" => None,
        b"SUM" => Some(Operation::Sum),
        b"MIN" => Some(Operation::Extreme(Ordering::Less)),
        b"MAX" => Some(Operation::Extreme(Ordering::Greater)),
        b"AND" => Some(Operation::And),
        b"OR" => Some(Operation::Or),
        b"XOR" => Some(Operation::Xor),
        _ => return Err(Error::new("ERR unknown operation")),
    };
    if args.len() != 5 {
        return Err(Error::arity("arop"));
    }
    let Some(operation) = operation else {
        let array = db.get::<Array>(key)?;
        return reply.count(array.map_or(0, |array| array.count(span, usize::MAX)));
    };
    let result = None;
    pass::run(db, key, reply, |_| span, Reduction { operation, result })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_integers_are_read_as_digit_by_digit() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let draw = |rng: &mut fastrand::Rng| match rng.u8(..12) {
                0 => rng.u8(..),
                _ => rng.u8(b'0'..=b'9'),
            };
            let text: Vec<_> = (0..rng.usize(..11)).map(|_| draw(&mut rng)).collect();
            let is_short = (4..=8).contains(&text.len()) && text.iter().all(u8::is_ascii_digit);
            let expected = is_short.then(|| str::from_utf8(&text).unwrap().parse().unwrap());
            assert_eq!(parse_short_int(&text), expected, "{text:?}");
        }
    }
}
