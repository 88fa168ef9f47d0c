//! A set of hash slots, kept as runs, since a node's slots are mostly a few ranges.

use std::fmt;
use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::Slot;

pub const SLOTS: u16 = Slot::COUNT as u16;
const BITMAP_BYTES: usize = SLOTS as usize / 8;

/// Where each run begins, and the slot after its last, in rising order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SlotSet(SmallVec<[u16; 8]>);

impl SlotSet {
    /// The range must be of slots, and not empty.
    pub fn of(range: RangeInclusive<u16>) -> Self {
        Self([*range.start(), range.end() + 1].into_iter().collect())
    }

    /// Reads slots and ranges such as `5` and `0-100`, in any order.
    pub fn parse<'a>(words: impl Iterator<Item = &'a str>) -> Result<Self, &'static str> {
        let slot = |text: &str| {
            let slot = text.parse().ok().filter(|&slot| slot < SLOTS);
            slot.ok_or("a slot is invalid")
        };
        let mut ranges = Vec::new();
        let mut count = 0;
        for word in words {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            let range = slot(first)?..=slot(last)?;
            count += range.len();
            if range.is_empty() || count > SLOTS.into() {
                return Err("a range of slots is backwards or repeated");
            }
            ranges.push(range);
        }
        Ok(ranges.into_iter().flatten().collect())
    }

    pub fn from_bitmap(bitmap: &[u8; BITMAP_BYTES]) -> Self {
        let mut edges = SmallVec::new();
        let mut carry = 0;
        for (first, word) in (0..).step_by(64).zip(bitmap.as_chunks().0) {
            let word = u64::from_le_bytes(*word);
            let mut changes = word ^ (word << 1 | carry);
            while changes != 0 {
                edges.push(first + changes.trailing_zeros() as u16);
                changes &= changes - 1;
            }
            carry = word >> 63;
        }
        edges.extend((carry == 1).then_some(SLOTS));
        Self(edges)
    }

    pub fn to_bitmap(&self) -> [u8; BITMAP_BYTES] {
        let mut bitmap = [0; BITMAP_BYTES];
        for range in self.ranges() {
            let first = usize::from(*range.start());
            let last = usize::from(*range.end());
            let head = 0xff << (first % 8);
            let tail = 0xff >> (7 - last % 8);
            match &mut bitmap[first / 8..=last / 8] {
                [start, middle @ .., end] => {
                    *start |= head;
                    middle.fill(0xff);
                    *end |= tail;
                }
                only => only[0] |= head & tail,
            }
        }
        bitmap
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.ranges().map(|range| range.len()).sum()
    }

    pub fn contains(&self, slot: u16) -> bool {
        self.0.partition_point(|&edge| edge <= slot) % 2 == 1
    }

    #[inline]
    pub fn has_key(&self, name: &[u8]) -> bool {
        !self.is_empty() && self.contains(Slot::of(name).number())
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.within(other).is_empty()
    }

    pub fn ranges(&self) -> impl ExactSizeIterator<Item = RangeInclusive<u16>> {
        let runs = self.0.as_chunks().0.iter();
        runs.map(|&[start, end]| start..=end - 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = u16> {
        self.ranges().flatten()
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.iter().filter_map(|number| Slot::new(number.into()))
    }

    pub fn with(&self, other: &Self) -> Self {
        self.combine(other, |ours, theirs| ours || theirs)
    }

    pub fn without(&self, other: &Self) -> Self {
        self.combine(other, |ours, theirs| ours && !theirs)
    }

    pub fn within(&self, other: &Self) -> Self {
        self.combine(other, |ours, theirs| ours && theirs)
    }

    fn combine(&self, other: &Self, keeps: fn(bool, bool) -> bool) -> Self {
        let mut edges = SmallVec::new();
        let mut ours = 0;
        let mut theirs = 0;
        loop {
            let next = [self.0.get(ours), other.0.get(theirs)];
            let Some(edge) = next.into_iter().flatten().min() else {
                return Self(edges);
            };
            ours += usize::from(next[0] == Some(edge));
            theirs += usize::from(next[1] == Some(edge));
            if keeps(ours % 2 == 1, theirs % 2 == 1) != (edges.len() % 2 == 1) {
                edges.push(*edge);
            }
        }
    }
}

impl FromIterator<u16> for SlotSet {
    fn from_iter<I: IntoIterator<Item = u16>>(slots: I) -> Self {
        let mut bitmap = [0; BITMAP_BYTES];
        for slot in slots {
            bitmap[usize::from(slot / 8)] |= 1 << (slot % 8);
        }
        Self::from_bitmap(&bitmap)
    }
}

/// As in `0-100 200-200`.
impl fmt::Display for SlotSet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (at, range) in self.ranges().enumerate() {
            let gap = if at == 0 { "" } else { " " };
            write!(out, "{gap}{}-{}", range.start(), range.end())?;
        }
        Ok(())
    }
}
