//! The names of objects' members. A name that is common is stored once for the whole process, and documents give its
//! number in one or two bytes. Any other name is stored where it is used.
//!
//! | First byte | The name |
//! |---|---|
//! | Below `0x80` | Has this number |
//! | Below `0xc0` | Has a number of 14 bits, which ends with the next byte |
//! | Below `0xff` | Follows, needs no escaping, and has this length less `0xc0` |
//! | `0xff` | Follows a length of four bytes |
//!
//! A shared name is never freed, so a document may go to any thread, and may be compressed as it is.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU16, AtomicUsize};
use std::sync::{LazyLock, OnceLock};

use super::packed::needs_escaping;

const MOST_SHARED: usize = 8192;
const TWO_BYTES: u8 = 0x80;
const SHORT: u8 = 0xc0;
const LONG: u8 = 0xff;
const LONGEST_SHORT: usize = (LONG - SHORT - 1) as usize;
/// A name is shared when it is seen for the fourth time, unless others have taken its place among the candidates.
const SIGHTINGS: u16 = 3;

/// Each as it is printed: in quotes, and with a colon.
static NAMES: [OnceLock<Box<[u8]>>; MOST_SHARED] = [const { OnceLock::new() }; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// A hash table with linear probing, which holds each shared name's number plus one.
static SLOTS: [AtomicU16; 2 * MOST_SHARED] = [const { AtomicU16::new(0) }; _];
/// Each is 14 bits of a name's hash, and a count of sightings.
static CANDIDATES: [AtomicU16; 4096] = [const { AtomicU16::new(0) }; _];

#[inline]
pub fn hash(name: &[u8]) -> u64 {
    static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(Default::default);
    HASHER.hash_one(name)
}

#[inline]
fn shared(number: usize) -> &'static [u8] {
    let printed = printed(number);
    &printed[1..printed.len() - 2]
}

#[inline]
fn printed(number: usize) -> &'static [u8] {
    NAMES[number]
        .get()
        .expect("a name is stored before its number is used")
}

#[inline]
fn number_of(name: &[u8], hash: u64) -> Option<usize> {
    for at in (hash as usize % SLOTS.len()..).map(|at| at % SLOTS.len()) {
        match usize::from(SLOTS[at].load(Acquire)).checked_sub(1) {
            Some(number) if shared(number) == name => return Some(number),
            Some(_) => {}
            None => break,
        }
    }
    admit(name, hash)
}

/// Shares a name if it has been seen often enough. Two threads may both share it, which only wastes a number.
fn admit(name: &[u8], hash: u64) -> Option<usize> {
    let is_id = name
        .windows(3)
        .any(|run| run.iter().all(u8::is_ascii_digit));
    if is_id
        || name.len() > LONGEST_SHORT
        || needs_escaping(name)
        || COUNT.load(Relaxed) >= MOST_SHARED
    {
        return None;
    }
    let candidate = &CANDIDATES[(hash >> 32) as usize % CANDIDATES.len()];
    let (mark, old) = ((hash >> 48) as u16 & !SIGHTINGS, candidate.load(Relaxed));
    if old != mark | SIGHTINGS {
        candidate.store(
            if old & !SIGHTINGS == mark {
                old + 1
            } else {
                mark + 1
            },
            Relaxed,
        );
        return None;
    }
    let number = COUNT.fetch_add(1, Relaxed);
    let printed = [b"\"", name, b"\":"].concat();
    NAMES.get(number)?.set(printed.into()).ok()?;
    let mut slots = (hash as usize % SLOTS.len()..).map(|at| &SLOTS[at % SLOTS.len()]);
    slots.find(|slot| {
        slot.compare_exchange(0, number as u16 + 1, Release, Relaxed)
            .is_ok()
    });
    Some(number)
}

#[inline]
pub fn push(out: &mut Vec<u8>, name: &[u8], hash: u64) {
    match number_of(name, hash) {
        Some(number) if number < TWO_BYTES.into() => return out.push(number as u8),
        Some(number) => return out.extend([TWO_BYTES | (number >> 8) as u8, number as u8]),
        None if name.len() <= LONGEST_SHORT && !needs_escaping(name) => {
            out.push(SHORT + name.len() as u8)
        }
        None => {
            out.push(LONG);
            out.extend((name.len() as u32).to_le_bytes());
        }
    }
    out.extend_from_slice(name);
}

/// A name in its stored form. That of an array's element is empty.
#[derive(Clone, Copy, Default)]
pub struct Name<'a>(pub &'a [u8]);

impl<'a> Name<'a> {
    /// The name at the start of `bytes`, and what follows it.
    #[inline]
    pub fn split(bytes: &'a [u8]) -> (Self, &'a [u8]) {
        let len = match bytes[0] {
            ..TWO_BYTES => 1,
            TWO_BYTES..SHORT => 2,
            first @ SHORT..LONG => 1 + usize::from(first - SHORT),
            LONG => 5 + u32::from_le_bytes([bytes[1], bytes[2], bytes[3], bytes[4]]) as usize,
        };
        let (name, rest) = bytes.split_at(len);
        (Self(name), rest)
    }

    #[inline]
    fn number(self) -> Option<usize> {
        match self.0[0] {
            first @ ..TWO_BYTES => Some(first.into()),
            first @ TWO_BYTES..SHORT => {
                Some(usize::from(first - TWO_BYTES) << 8 | usize::from(self.0[1]))
            }
            SHORT.. => None,
        }
    }

    #[inline]
    pub fn text(self) -> &'a [u8] {
        match self.number() {
            Some(number) => shared(number),
            None if self.0[0] == LONG => &self.0[5..],
            None => &self.0[1..],
        }
    }

    /// A shared name in quotes, with the colon that follows it.
    #[inline]
    pub fn printed(self) -> Option<&'a [u8]> {
        self.number().map(printed)
    }

    #[inline]
    pub fn may_need_escaping(self) -> bool {
        self.0[0] == LONG
    }
}
