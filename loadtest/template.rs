//! Turns a request template into bytes that are built once. Every placeholder has a fixed width, so
//! making the next request only overwrites eight digits per placeholder.
//!
//! A command is words separated by spaces, and a word may hold one placeholder:
//!
//! | Placeholder | Becomes |
//! |---|---|
//! | `<key>`, `<member>` | 16 bytes, `key:000000012345` or `mem:000000012345`, newly drawn |
//! | `<long-key>` | a key of 200 bytes |
//! | `<id>`, `<score>` | an integer, 10,000,000 plus a newly drawn key's or member's number |
//! | `<serial>` | such an integer that is greater than any before it |
//! | `<same-key>` and the like | the one drawn last |
//! | `<value>` | as many bytes as the data set's values have |
//! | `<noise>` | the same, but of letters and digits that do not compress |
//! | `<record>` | as a whole word, the data set's record for the key that was drawn last |
//! | `<payload>` | the value as DUMP gives it |
//! | `<script's name>` | its digest |

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail, ensure};
use shardine::lua::Sha;
use shardine::store::keyspace::Value;
use shardine::store::rdb::{DumpPayload, Writer};

use crate::cases::scripts::SOURCES;
use crate::trace::zipf;
use crate::workload::{Dataset, KeyChoice, Records, Workload};

/// The most keys, or members of a key, that eight digits can tell apart in every placeholder.
pub const MAX_COUNT: u32 = 90_000_000;

/// Added to an integer so that it has no leading zero, which servers refuse.
pub const INTEGER_BASE: u32 = 10_000_000;

const DIGITS: usize = 8;
const SKEWED_DRAWS: usize = 1 << 20;

/// What a number stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Key,
    Member,
    Serial,
}

/// The numbers of a workload's requests.
pub struct Draws {
    /// How many shares the keys are split into: one for each connection, or one for all.
    shares: u32,
    share: u32,
    members: u32,
    /// Keys that were drawn ahead, where drawing is slow.
    skewed: Vec<u32>,
    random: fastrand::Rng,
}

impl Draws {
    pub fn new(workload: &Workload, seed: u64) -> Result<Self> {
        let (keys, shares) = match workload.keys {
            KeyChoice::Uniform | KeyChoice::Zipf => (workload.dataset.keys, 1),
            KeyChoice::Hot => (1, 1),
            KeyChoice::Private => (workload.dataset.keys, workload.connections as u32),
            KeyChoice::Endless => (MAX_COUNT, 1),
        };
        ensure!(shares <= keys, "each connection needs a key of its own");
        let skewed = (workload.keys == KeyChoice::Zipf)
            .then(|| zipf(keys, seed).take(SKEWED_DRAWS).collect());
        Ok(Self {
            shares,
            share: keys / shares,
            members: workload.dataset.members,
            skewed: skewed.unwrap_or_default(),
            random: fastrand::Rng::with_seed(seed),
        })
    }

    #[inline]
    pub fn next(&mut self, axis: Axis, connection: u32) -> u32 {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        match axis {
            Axis::Key if self.shares > 1 => connection * self.share + self.random.u32(..self.share),
            Axis::Key if self.skewed.is_empty() => self.random.u32(..self.share),
            Axis::Key => self.skewed[self.random.usize(..SKEWED_DRAWS)],
            Axis::Member => self.random.u32(..self.members),
            Axis::Serial => SERIAL.fetch_add(1, Relaxed) % MAX_COUNT,
        }
    }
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
fn placeholder(name: &str) -> Result<(String, Placeholder)> {
    let (name, draw) = name
        .strip_prefix("same-")
        .map_or((name, Draw::New), |name| (name, Draw::Same));
    let (prefix, axis, base) = match name {
        "key" => ("key:0000".into(), Axis::Key, 0),
        "long-key" => ("key:".repeat(48), Axis::Key, 0),
        "id" => (String::new(), Axis::Key, INTEGER_BASE),
        "member" => ("mem:0000".into(), Axis::Member, 0),
        "score" => (String::new(), Axis::Member, INTEGER_BASE),
        "serial" => (String::new(), Axis::Serial, INTEGER_BASE),
        _ => bail!("unknown placeholder <{name}>"),
    };
    Ok((prefix, Placeholder { axis, draw, base }))
}

fn value(name: &str, size: usize) -> Option<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(0);
    match name {
        "value" => Some(vec![b'v'; size]),
        "noise" => Some((0..size).map(|_| random.alphanumeric() as u8).collect()),
        "payload" => Some(DumpPayload::write(
            &mut Writer::new(true),
            Value::String(&value("value", size)?),
        )),
        _ => {
            let (_, source) = SOURCES.iter().find(|(script, _)| *script == name)?;
            Some(Sha::of(source.as_bytes()).0.into())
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
    /// Where records go, each with the index of the slot whose number chooses it.
    gaps: Vec<(usize, usize)>,
    records: Records,
    /// The bytes with the gaps filled, and the numbers that the slots drew.
    filled: Vec<u8>,
    drawn: Vec<u32>,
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

    /// As [`Self::parse`], with the values of a data set.
    pub fn of<'a>(commands: impl IntoIterator<Item = &'a str>, dataset: &Dataset) -> Result<Self> {
        Ok(Self {
            records: dataset.records,
            ..Self::parse(commands, dataset.value_size)?
        })
    }

    fn push_word(&mut self, word: &str, value_size: usize) -> Result<()> {
        if word == "<record>" {
            let is_key = |slot: &Slot| slot.placeholder.axis == Axis::Key;
            let key = self.slots.iter().rposition(is_key);
            self.gaps
                .push((self.bytes.len(), key.context("<record> must follow a key")?));
            return Ok(());
        }
        let Some((before, rest)) = word.split_once('<') else {
            self.push_bulk(word.as_bytes());
            return Ok(());
        };
        let Some((name, after)) = rest.split_once('>').filter(|_| !rest.contains('<')) else {
            bail!("`{word}` should hold one placeholder, between < and >");
        };
        if let Some(value) = value(name, value_size) {
            self.push_bulk(&[before.as_bytes(), &value, after.as_bytes()].concat());
            return Ok(());
        }
        let (prefix, placeholder) = placeholder(name)?;
        self.push_bulk(format!("{before}{prefix}{}{after}", "0".repeat(DIGITS)).as_bytes());
        let offset = self.bytes.len() - "\r\n".len() - after.len() - DIGITS;
        self.slots.push(Slot {
            offset,
            placeholder,
        });
        Ok(())
    }

    fn push_bulk(&mut self, text: &[u8]) {
        self.bytes
            .extend([format!("${}\r\n", text.len()).as_bytes(), text, b"\r\n"].concat());
    }

    /// This template `times` over, as one pipeline.
    pub fn repeated(&self, times: usize) -> Self {
        let slots_of_copy = |copy: usize| {
            self.slots.iter().map(move |slot| Slot {
                offset: slot.offset + copy * self.bytes.len(),
                ..*slot
            })
        };
        let gaps_of_copy = |copy: usize| {
            let shift = (copy * self.bytes.len(), copy * self.slots.len());
            (self.gaps.iter()).map(move |(offset, slot)| (offset + shift.0, slot + shift.1))
        };
        Self {
            bytes: self.bytes.repeat(times),
            gaps: (0..times).flat_map(gaps_of_copy).collect(),
            records: self.records,
            slots: (0..times).flat_map(slots_of_copy).collect(),
            ..Self::default()
        }
    }

    /// The request with numbers from `draw`, each of which must be below [`MAX_COUNT`].
    pub fn render(&mut self, mut draw: impl FnMut(Axis) -> u32) -> &[u8] {
        let mut last_drawn = [0; 3];
        self.drawn.clear();
        for slot in &self.slots {
            let placeholder = slot.placeholder;
            let number = &mut last_drawn[placeholder.axis as usize];
            if placeholder.draw == Draw::New {
                *number = draw(placeholder.axis);
            }
            let digits = eight_digits(placeholder.base + *number);
            self.bytes[slot.offset..][..DIGITS].copy_from_slice(&digits);
            if !self.gaps.is_empty() {
                self.drawn.push(*number);
            }
        }
        match self.gaps.is_empty() {
            true => &self.bytes,
            false => self.fill_gaps(),
        }
    }

    fn fill_gaps(&mut self) -> &[u8] {
        self.filled.clear();
        let mut start = 0;
        for &(offset, slot) in &self.gaps {
            let record = self.records[self.drawn[slot] as usize % self.records.len()];
            let mut digits = itoa::Buffer::new();
            let length = digits.format(record.len()).as_bytes();
            for part in [
                &self.bytes[start..offset],
                b"$",
                length,
                b"\r\n",
                record,
                b"\r\n",
            ] {
                self.filled.extend_from_slice(part);
            }
            start = offset;
        }
        self.filled.extend_from_slice(&self.bytes[start..]);
        &self.filled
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
