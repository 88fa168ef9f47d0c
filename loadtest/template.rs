//! Turns a request template into bytes that are built once. Every placeholder has a fixed width, so
//! making the next request only overwrites eight digits per placeholder.
//!
//! A command is words separated by spaces, and a word may hold one placeholder:
//!
//! | Placeholder | Becomes |
//! |---|---|
//! | `<key>`, `<member>` | 16 bytes, `key:000000012345` or `mem:000000012345`, newly drawn |
//! | `<same-key>`, `<same-member>` | the one drawn last |
//! | `<id>`, `<score>` | an integer, 10,000,000 plus a newly drawn key's or member's number |
//! | `<value>` | as many bytes as the data set's values have |
//! | `<noise>` | the same, but of letters and digits that do not compress |
//! | `<script's name>` | its digest |

use anyhow::{Result, bail};
use shardine::scripting::Sha;

use crate::cases::scripts::SOURCES;

/// The most keys, or members of a key, that eight digits can tell apart in every placeholder.
pub const MAX_COUNT: u32 = 90_000_000;

/// Added to an integer so that it has no leading zero, which servers refuse.
pub const INTEGER_BASE: u32 = 10_000_000;

const DIGITS: usize = 8;

/// Which of a data set's two counts a number is drawn below.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Key,
    Member,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Draw {
    New,
    Same,
}

#[derive(Clone, Copy)]
struct Placeholder {
    axis: Axis,
    draw: Draw,
    base: u32,
}

/// The fixed text before a placeholder's digits, and how the digits are chosen.
fn placeholder(name: &str) -> Result<(&'static str, Placeholder)> {
    let (prefix, axis, draw, base) = match name {
        "key" => ("key:0000", Axis::Key, Draw::New, 0),
        "same-key" => ("key:0000", Axis::Key, Draw::Same, 0),
        "id" => ("", Axis::Key, Draw::New, INTEGER_BASE),
        "member" => ("mem:0000", Axis::Member, Draw::New, 0),
        "same-member" => ("mem:0000", Axis::Member, Draw::Same, 0),
        "score" => ("", Axis::Member, Draw::New, INTEGER_BASE),
        _ => bail!("unknown placeholder <{name}>"),
    };
    Ok((prefix, Placeholder { axis, draw, base }))
}

fn value(name: &str, size: usize) -> Option<String> {
    let mut random = fastrand::Rng::with_seed(0);
    match name {
        "value" => Some("v".repeat(size)),
        "noise" => Some((0..size).map(|_| random.alphanumeric()).collect()),
        _ => {
            let (_, source) = SOURCES.iter().find(|(script, _)| *script == name)?;
            String::from_utf8(Sha::of(source.as_bytes()).0.into()).ok()
        }
    }
}

#[derive(Clone, Copy)]
struct Slot {
    offset: usize,
    placeholder: Placeholder,
}

/// One or more commands in wire form, with the places of their digits.
#[derive(Default)]
pub struct Template {
    bytes: Vec<u8>,
    slots: Vec<Slot>,
}

impl Template {
    pub fn parse<'a>(
        commands: impl IntoIterator<Item = &'a str>,
        value_size: usize,
    ) -> Result<Self> {
        let mut template = Self::default();
        for command in commands {
            let words: Vec<&str> = command.split_whitespace().collect();
            template
                .bytes
                .extend(format!("*{}\r\n", words.len()).bytes());
            for word in words {
                template.push_word(word, value_size)?;
            }
        }
        Ok(template)
    }

    fn push_word(&mut self, word: &str, value_size: usize) -> Result<()> {
        let Some((before, rest)) = word.split_once('<') else {
            self.push_bulk(word);
            return Ok(());
        };
        let Some((name, after)) = rest.split_once('>').filter(|_| !rest.contains('<')) else {
            bail!("`{word}` should hold one placeholder, between < and >");
        };
        if let Some(value) = value(name, value_size) {
            self.push_bulk(&format!("{before}{value}{after}"));
            return Ok(());
        }
        let (prefix, placeholder) = placeholder(name)?;
        self.push_bulk(&format!("{before}{prefix}{}{after}", "0".repeat(DIGITS)));
        let offset = self.bytes.len() - "\r\n".len() - after.len() - DIGITS;
        self.slots.push(Slot {
            offset,
            placeholder,
        });
        Ok(())
    }

    fn push_bulk(&mut self, text: &str) {
        let bulk = format!("${}\r\n{text}\r\n", text.len());
        self.bytes.extend_from_slice(bulk.as_bytes());
    }

    /// This template `times` over, as one pipeline.
    pub fn repeated(&self, times: usize) -> Self {
        let slots_of_copy = |copy: usize| {
            self.slots.iter().map(move |slot| Slot {
                offset: slot.offset + copy * self.bytes.len(),
                ..*slot
            })
        };
        Self {
            bytes: self.bytes.repeat(times),
            slots: (0..times).flat_map(slots_of_copy).collect(),
        }
    }

    /// The request with numbers from `draw`, each of which must be below [`MAX_COUNT`].
    pub fn render(&mut self, mut draw: impl FnMut(Axis) -> u32) -> &[u8] {
        let mut last_drawn = [0; 2];
        for slot in &self.slots {
            let placeholder = slot.placeholder;
            let number = &mut last_drawn[placeholder.axis as usize];
            if placeholder.draw == Draw::New {
                *number = draw(placeholder.axis);
            }
            let digits = eight_digits(placeholder.base + *number);
            self.bytes[slot.offset..][..DIGITS].copy_from_slice(&digits);
        }
        &self.bytes
    }
}

/// Splits a number into halves, quarters and digits, with every part of one step in its own lane of
/// a word, so that each step divides all of them with one multiplication.
#[inline]
fn eight_digits(number: u32) -> [u8; DIGITS] {
    let halves = u64::from(number / 10_000) | (u64::from(number % 10_000) << 32);
    let hundreds = ((halves * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let quarters = hundreds | ((halves - hundreds * 100) << 16);
    let tens = ((quarters * 103) >> 10) & 0x000f_000f_000f_000f;
    let digits = tens | ((quarters - tens * 10) << 8);
    (digits | u64::from_le_bytes([b'0'; DIGITS])).to_le_bytes()
}
