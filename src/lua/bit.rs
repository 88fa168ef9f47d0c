//! The `bit` library, which treats numbers as signed integers of 32 bits.

use super::sandbox::Natives;
use super::stack::{Fault, Returned, Stack, StackSlot, Value};

pub const FUNCTIONS: Natives = &[
    ("tobit", |stack| unary(stack, |bits| bits)),
    ("bnot", |stack| unary(stack, |bits| !bits)),
    ("band", |stack| combine(stack, |left, right| left & right)),
    ("bor", |stack| combine(stack, |left, right| left | right)),
    ("bxor", |stack| combine(stack, |left, right| left ^ right)),
    ("lshift", |stack| shift(stack, u32::wrapping_shl)),
    ("rshift", |stack| shift(stack, u32::wrapping_shr)),
    ("arshift", |stack| {
        shift(stack, |bits, by| (bits as i32).wrapping_shr(by) as u32)
    }),
    ("rol", |stack| shift(stack, u32::rotate_left)),
    ("ror", |stack| shift(stack, u32::rotate_right)),
    ("bswap", |stack| unary(stack, u32::swap_bytes)),
    ("tohex", to_hex),
];

/// Adding 1.5 × 2^52 rounds a number to the nearest integer, and leaves that in the double's low bits.
fn bits_argument(stack: &Stack, slot: StackSlot) -> Result<u32, Fault> {
    const ALIGNER: f64 = (3_u64 << 51) as f64;
    Ok((stack.number_argument(slot)? + ALIGNER).to_bits() as u32)
}

fn give_bits(stack: &mut Stack, bits: u32) -> Returned {
    stack.give(Value::Number((bits as i32).into()))
}

fn unary(stack: &mut Stack, operation: fn(u32) -> u32) -> Returned {
    give_bits(stack, operation(bits_argument(stack, 1)?))
}

/// The later arguments are read last first, which decides the one that an error names.
fn combine(stack: &mut Stack, operation: fn(u32, u32) -> u32) -> Returned {
    let mut bits = bits_argument(stack, 1)?;
    for slot in (2..=stack.arguments()).rev() {
        bits = operation(bits, bits_argument(stack, slot)?);
    }
    give_bits(stack, bits)
}

fn shift(stack: &mut Stack, operation: fn(u32, u32) -> u32) -> Returned {
    let bits = bits_argument(stack, 1)?;
    let by = bits_argument(stack, 2)?;
    give_bits(stack, operation(bits, by))
}

/// The second argument is the number of digits, which are in upper case if it is negative.
fn to_hex(stack: &mut Stack) -> Returned {
    let bits = bits_argument(stack, 1)?;
    let digits = match stack.arguments() {
        1 => 8,
        _ => bits_argument(stack, 2)? as i32,
    };
    let text = match digits {
        0.. => format!("{bits:08x}"),
        _ => format!("{bits:08X}"),
    };
    let skipped = 8 - digits.unsigned_abs().min(8) as usize;
    stack.give(Value::String(&text.as_bytes()[skipped..]))
}
