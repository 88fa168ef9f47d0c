//! Strings: text from a byte to 50 KB, counters, bitmaps, and a cache's entries.

use support::Value;

use super::{Draw, Kind, Model, int, parse};

pub const TEXT: Kind = Kind {
    weight: 2,
    ..Kind::of::<Bytes>("text", text, get)
};
pub const COUNTER: Kind = Kind::of::<Bytes>("counter", counter, get);
pub const BITMAP: Kind = Kind::of::<Bytes>("bitmap", bitmap, get);
/// Always has a deadline, and is used by bare commands.
pub const CACHE: Kind = Kind {
    weight: 10,
    ..Kind::of::<Bytes>("cache", cache, get)
};

fn get(_: usize) -> Vec<String> {
    vec!["GET @".into()]
}

fn text(draw: &mut Draw) -> String {
    let longest = draw.size * draw.size / 20 + 40;
    let offset = draw.rng.usize(..longest);
    match draw.rng.usize(..12) {
        0 | 1 => format!("SET @ {}", draw.text(longest)),
        2 | 3 => format!("APPEND @ {}", draw.text(draw.size)),
        4 => format!("SETRANGE @ {offset} {}", draw.text(20)),
        5 | 6 => format!("GETRANGE @ {offset} {}", offset + 50),
        7 => "STRLEN @".into(),
        8 => "GETDEL @".into(),
        _ => "GET @".into(),
    }
}

fn counter(draw: &mut Draw) -> String {
    match draw.rng.usize(..8) {
        0 => format!("SET @ {}", draw.rng.i32(..)),
        1 | 2 => "GET @".into(),
        _ => format!("INCRBY @ {}", draw.rng.i16(..)),
    }
}

fn bitmap(draw: &mut Draw) -> String {
    let offset = draw.index() * 101;
    match draw.rng.usize(..6) {
        0 => "BITCOUNT @".into(),
        1 | 2 => format!("GETBIT @ {offset}"),
        _ => format!("SETBIT @ {offset} {}", draw.rng.u8(..4).min(1)),
    }
}

fn cache(draw: &mut Draw) -> String {
    match draw.rng.usize(..2) {
        0 => format!("SET @ {} PXAT {}", draw.text(draw.size * 8), draw.deadline),
        _ => "GET @".into(),
    }
}

/// No command stores an empty string, so that stands for a missing key.
#[derive(Default)]
struct Bytes(Vec<u8>);

impl Bytes {
    fn get(&self) -> Value {
        match self.0.as_slice() {
            [] => Value::Null,
            bytes => Value::bulk(bytes),
        }
    }

    /// Pads the string to reach them.
    fn bytes_at(&mut self, offset: usize, length: usize) -> &mut [u8] {
        self.0.resize(self.0.len().max(offset + length), 0);
        &mut self.0[offset..offset + length]
    }

    fn write_at(&mut self, offset: usize, text: &str) -> Value {
        let place = self.bytes_at(offset, text.len());
        place.copy_from_slice(text.as_bytes());
        int(self.0.len())
    }

    fn bit(&self, offset: usize) -> u8 {
        let byte = self.0.get(offset / 8).unwrap_or(&0);
        byte >> (7 - offset % 8) & 1
    }
}

impl Model for Bytes {
    fn apply(&mut self, words: &[&str], _: &Value) -> Value {
        match *words {
            ["GET"] => self.get(),
            ["GETDEL"] => std::mem::take(self).get(),
            ["STRLEN"] => int(self.0.len()),
            ["SET", text, ..] => {
                self.0 = text.into();
                Value::ok()
            }
            ["APPEND", text] => self.write_at(self.0.len(), text),
            ["SETRANGE", offset, text] => self.write_at(parse(offset), text),
            ["GETRANGE", first, last] => {
                let end = self.0.len().min(parse::<usize>(last) + 1);
                Value::bulk(self.0.get(parse(first)..end).unwrap_or_default())
            }
            ["INCRBY", step] => {
                let sum = self.get().as_str().map_or(0, parse::<i64>) + parse::<i64>(step);
                self.0 = sum.to_string().into();
                int(sum)
            }
            ["BITCOUNT"] => int(self.0.iter().map(|byte| byte.count_ones()).sum::<u32>()),
            ["GETBIT", offset] => int(self.bit(parse(offset))),
            ["SETBIT", offset, bit] => {
                let offset = parse(offset);
                let old = self.bit(offset);
                self.bytes_at(offset / 8, 1)[0] ^= (old ^ parse::<u8>(bit)) << (7 - offset % 8);
                int(old)
            }
            _ => unreachable!("{words:?}"),
        }
    }

    fn exists(&self) -> bool {
        !self.0.is_empty()
    }
}
