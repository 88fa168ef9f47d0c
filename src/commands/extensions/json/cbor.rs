//! Turns the CBOR of RedisJSON's files into JSON text. Arrays of numbers may be packed, as in RFC 8746.

use half::{bf16, f16};

use super::precision::Precision;
use super::print;
use super::tree::{MAX_DEPTH, Number};

/// RedisJSON's own tag, since the RFC has none for these floats.
const BF16_ARRAY: u64 = 0x10000;

/// Returns `None` if the bytes are not one whole value of the kinds that RedisJSON writes.
pub fn to_text(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut reader = Reader {
        rest: bytes,
        out: Vec::new(),
    };
    reader.value(0)?;
    reader.rest.is_empty().then_some(reader.out)
}

struct Reader<'a> {
    rest: &'a [u8],
    out: Vec<u8>,
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rfold(0, |high, &byte| high << 8 | u64::from(byte))
}

impl<'a> Reader<'a> {
    fn take(&mut self, len: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(len).ok()?)
    }

    /// An item's major type, the rest of its first byte, and its argument.
    fn head(&mut self) -> Option<(u8, u8, u64)> {
        let first = self.take(1)?[0];
        let argument = match first % 32 {
            small @ ..24 => small.into(),
            size @ 24..28 => {
                let bytes = self.take(1 << (size - 24))?.iter();
                bytes.fold(0, |high, &byte| high << 8 | u64::from(byte))
            }
            _ => return None,
        };
        Some((first / 32, first % 32, argument))
    }

    fn value(&mut self, depth: usize) -> Option<()> {
        let number = match self.head().filter(|_| depth <= MAX_DEPTH)? {
            (0, _, value) => Number::Unsigned(value),
            (1, _, value) => Number::Int(-1 - i64::try_from(value).ok()?),
            (3, _, len) => {
                let text = str::from_utf8(self.take(len)?).ok()?;
                print::string(&mut self.out, text.as_bytes(), true);
                return Some(());
            }
            (4, _, count) => return self.list(*b"[]", count, |reader| reader.value(depth + 1)),
            (5, _, count) => {
                // A name that is not a string is refused when the text is parsed.
                return self.list(*b"{}", count, |reader| {
                    reader.value(depth + 1)?;
                    reader.out.push(b':');
                    reader.value(depth + 1)
                });
            }
            (6, _, tag) => return self.packed_array(tag),
            (7, simple @ 20..=22, _) => {
                self.out
                    .extend(["false", "true", "null"][usize::from(simple - 20)].bytes());
                return Some(());
            }
            (7, 25, bits) => Number::Float(f16::from_bits(bits as u16).into()),
            (7, 26, bits) => Number::Float(f32::from_bits(bits as u32).into()),
            (7, 27, bits) => Number::Float(f64::from_bits(bits)),
            _ => return None,
        };
        print::number(&mut self.out, number);
        Some(())
    }

    fn list(
        &mut self,
        [open, close]: [u8; 2],
        count: u64,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.out.push(open);
        for at in 0..count {
            self.out.extend((at > 0).then_some(b','));
            item(self)?;
        }
        self.out.push(close);
        Some(())
    }

    fn packed_array(&mut self, tag: u64) -> Option<()> {
        let width: u64 = match tag {
            64 | 72 => 1,
            69 | 77 | 84 | BF16_ARRAY => 2,
            70 | 78 | 85 => 4,
            71 | 79 | 86 => 8,
            _ => return None,
        };
        let (_, _, len) = self
            .head()
            .filter(|it| it.0 == 2 && it.2.is_multiple_of(width))?;
        self.list(*b"[]", len / width, |reader| {
            let (bits, unused) = (little_endian(reader.take(width)?), 64 - 8 * width);
            let number = match tag {
                ..72 => Number::Unsigned(bits),
                72..80 => Number::Int((bits << unused).cast_signed() >> unused),
                84 => Number::Float(Precision::F16.round(f16::from_bits(bits as u16).into())?),
                85 => Number::Float(Precision::F32.round(f32::from_bits(bits as u32).into())?),
                86 => Number::Float(f64::from_bits(bits)),
                _ => Number::Float(Precision::BF16.round(bf16::from_bits(bits as u16).into())?),
            };
            print::number(&mut reader.out, number);
            Some(())
        })
    }
}
