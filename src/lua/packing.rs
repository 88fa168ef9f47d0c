//! The `struct` library, which packs numbers and strings as a format says.

use super::sandbox::Natives;
use super::stack::{Fault, Returned, Stack, StackSlot, Value, truncate};

pub const FUNCTIONS: Natives = &[("pack", pack), ("unpack", unpack), ("size", size)];

const MAX_INTEGER_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Item {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// A string of the given length, or of any length if that is 0.
    Characters,
    Terminated,
}

struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
    /// Redis's `struct.size` passes over a letter or a digit that it does not know.
    skips_unknown: bool,
}

impl<'a> Format<'a> {
    fn of(stack: &mut Stack<'a>) -> Result<Self, Fault> {
        let rest = super::run::before_nul(stack.string_argument(1)?);
        Ok(Self {
            rest,
            is_big_endian: cfg!(target_endian = "big"),
            alignment: 1,
            skips_unknown: false,
        })
    }

    fn number(&mut self, default: usize) -> Result<usize, Fault> {
        let digits;
        (digits, self.rest) = self.rest.split_at(
            self.rest
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .count(),
        );
        match String::from_utf8_lossy(digits).parse::<i32>() {
            _ if digits.is_empty() => Ok(default),
            Ok(number) => Ok(number as usize),
            Err(_) => Err("integral size overflow".into()),
        }
    }

    /// The next item, its size, and where it begins if the last ended at `at`.
    fn next(&mut self, at: usize) -> Result<Option<(Item, usize, usize)>, Fault> {
        while let Some(&letter) = self.rest.split_off_first() {
            let integer = if letter.is_ascii_lowercase() {
                Item::Signed
            } else {
                Item::Unsigned
            };
            let (item, size) = match letter {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => match self.number(4)? {
                    size @ ..=MAX_INTEGER_BYTES => (integer, size),
                    size => {
                        return Err(format!(
                            "integral size {size} is larger than limit of {MAX_INTEGER_BYTES}"
                        )
                        .into());
                    }
                },
                b'f' => (Item::Float, 4),
                b'd' => (Item::Float, 8),
                b'x' => (Item::Padding, 1),
                b'c' => return Ok(Some((Item::Characters, self.number(1)?, at))),
                b's' => (Item::Terminated, 0),
                _ => {
                    self.configure(letter)?;
                    continue;
                }
            };
            let mask = size.clamp(1, self.alignment) - 1;
            return Ok(Some((item, size, at + ((mask + 1 - (at & mask)) & mask))));
        }
        Ok(None)
    }

    fn configure(&mut self, letter: u8) -> Result<(), Fault> {
        match letter {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = letter == b'>',
            b'!' => match self.number(8)? {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                other => return Err(format!("alignment {other} is not a power of 2").into()),
            },
            _ if self.skips_unknown && letter.is_ascii_alphanumeric() => {}
            _ => {
                return Err(Fault::Argument(
                    1,
                    format!("invalid format option '{}'", letter.escape_ascii()),
                ));
            }
        }
        Ok(())
    }

    /// Turns the lowest byte first into the format's order, or back.
    fn order(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            bytes.reverse();
        }
    }
}

fn pack(stack: &mut Stack) -> Returned {
    let (mut format, mut out, mut slot): (_, _, StackSlot) = (Format::of(stack)?, Vec::new(), 1);
    while let Some((item, size, start)) = format.next(out.len())? {
        out.resize(start, 0);
        slot += StackSlot::from(item != Item::Padding);
        if slot > stack.arguments() {
            let is_text = matches!(item, Item::Characters | Item::Terminated);
            let wanted = if is_text { "string" } else { "number" };
            return Err(Fault::Argument(slot, format!("{wanted} expected, got nil")));
        }
        match item {
            Item::Padding => out.push(0),
            Item::Characters | Item::Terminated => {
                let text = stack.string_argument(slot)?;
                let text = if size == 0 {
                    Some(text)
                } else {
                    text.get(..size)
                };
                out.extend_from_slice(
                    text.ok_or_else(|| Fault::Argument(slot + 1, "string too short".into()))?,
                );
                out.extend((item == Item::Terminated).then_some(0));
            }
            _ => {
                let number = stack.number_argument(slot)?;
                let bits = match (item, size) {
                    (Item::Float, 4) => (number as f32).to_bits().into(),
                    (Item::Float, _) => number.to_bits(),
                    _ => integer_bits(number),
                };
                out.extend(bits.to_le_bytes());
                out.resize(start + size, 0);
                format.order(&mut out[start..]);
            }
        }
        stack.run.check_size(out.len())?;
    }
    stack.give(Value::String(&out))
}

/// A number as a signed integer, or from 2^63 up as an unsigned one. From 2^64 up it is 0, as in Redis.
fn integer_bits(number: f64) -> u64 {
    const TOP_BIT: u64 = 1 << 63;
    match number >= TOP_BIT as f64 {
        true => truncate(number - TOP_BIT as f64) as u64 ^ TOP_BIT,
        false => truncate(number) as u64,
    }
}

fn unpack(stack: &mut Stack) -> Returned {
    let mut format = Format::of(stack)?;
    let data = stack.string_argument(2)?;
    let first = match stack.has_argument(3) {
        true => truncate(stack.number_argument(3)?),
        false => 1,
    };
    let mut at = (first as usize)
        .checked_sub(1)
        .ok_or_else(|| Fault::Argument(3, "offset must be 1 or greater".into()))?;
    let too_short = || Fault::Argument(2, "data string too short".into());
    if at > data.len() && !format.rest.is_empty() {
        return Err(too_short());
    }
    while let Some((item, mut size, start)) = format.next(at)? {
        if item == Item::Characters && size == 0 {
            match stack.number(stack.top()) {
                Some(len) if stack.top() > stack.arguments() => size = integer_bits(len) as usize,
                _ => return Err("format 'c0' needs a previous size".into()),
            }
            stack.pop();
        }
        let bytes = data.get(start..).and_then(|rest| rest.get(..size));
        let bytes = bytes.ok_or_else(too_short)?;
        at = start + size;
        stack.check_room(size)?;
        match item {
            Item::Padding => {}
            Item::Characters => stack.push_string(bytes),
            Item::Terminated => {
                let len = memchr::memchr(0, &data[start..]).ok_or("unfinished string in data")?;
                stack.push_string(&data[start..start + len]);
                at += len + 1;
            }
            _ => stack.push(Value::Number(read_number(&format, item, bytes))),
        }
    }
    stack.push(Value::Number((at + 1) as i64 as f64));
    Ok((stack.top() - stack.arguments()) as usize)
}

fn read_number(format: &Format, item: Item, bytes: &[u8]) -> f64 {
    let mut padded = [0; MAX_INTEGER_BYTES];
    padded[..bytes.len()].copy_from_slice(bytes);
    format.order(&mut padded[..bytes.len()]);
    let bits = u64::from_le_bytes(*padded.first_chunk().expect("it is longer"));
    let unused = 64 - 8 * bytes.len().clamp(1, 8);
    match (item, bytes.len()) {
        (Item::Float, 4) => f32::from_bits(bits as u32).into(),
        (Item::Float, _) => f64::from_bits(bits),
        (Item::Signed, _) => ((bits << unused) as i64 >> unused) as f64,
        _ => bits as f64,
    }
}

fn size(stack: &mut Stack) -> Returned {
    let mut format = Format::of(stack)?;
    let mut at = 0;
    format.skips_unknown = true;
    while let Some((item, size, start)) = format.next(at)? {
        match (item, size) {
            (Item::Terminated, _) => {
                return Err(Fault::Argument(1, "option 's' has no fixed size".into()));
            }
            (Item::Characters, 0) => {
                return Err(Fault::Argument(1, "option 'c0' has no fixed size".into()));
            }
            _ => at = start + size,
        }
    }
    stack.give(Value::Number(at as f64))
}
