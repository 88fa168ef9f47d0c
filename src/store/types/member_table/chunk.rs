//! One chunk of a member table: a few dozen entries in one shared allocation.
//!
//! The allocation holds a tag for each slot, then a two-byte record offset for each slot, then the
//! records. Slots `0..len` are in use. A record is two length bytes, the member and the value; a
//! long entry is spilled to an allocation of its own, and its record only says where.

use std::iter::repeat_n;
use std::sync::Arc;

use wide::u8x16;

use super::{ARC_HEADER, Prefix, usable_size};
use crate::primitives::prefetch::{prefetch, prefetch_bytes};

/// The most that a member and its value may take together and still be stored inline.
const INLINE_MAX: usize = 160;
/// In place of a member's length, says that the next byte is an index into the spills.
const SPILLED: u8 = u8::MAX;
/// A chunk has at most one slot for each bit of a `u64`.
pub(super) const MAX_SLOTS: usize = 64;
const RECORD_HEADER: usize = 2;
const SLOT_BYTES: usize = 3;

#[derive(Clone)]
pub(super) struct Chunk {
    bytes: Arc<[u8]>,
    spills: Option<Arc<Spills>>,
    pub(super) prefix: Prefix,
    len: u8,
    slots: u8,
    /// Where the next record goes, counted from the first.
    end: u16,
    /// Bytes before `end` that belong to removed records.
    garbage: u16,
    /// The part of the garbage that was freed last. Reusing it saves a table whose members change often from
    /// closing its gaps every few writes.
    hole: Hole,
}

#[derive(Clone, Copy, Default)]
struct Hole {
    offset: u16,
    size: u16,
}

impl Chunk {
    pub(super) fn empty(prefix: Prefix) -> Self {
        Self {
            bytes: Arc::default(),
            spills: None,
            prefix,
            len: 0,
            slots: 0,
            end: 0,
            garbage: 0,
            hole: Hole::default(),
        }
    }

    /// An empty chunk with room for at least this much, filling a whole size class.
    pub(super) fn with_room(prefix: Prefix, entries: usize, record_bytes: usize) -> Self {
        if entries == 0 {
            return Self::empty(prefix);
        }
        let needed = entries * SLOT_BYTES + record_bytes;
        // A lookup reads `MAX_SLOTS` bytes of tags, however few are in use.
        let size = usable_size((needed + needed / 24).max(MAX_SLOTS));
        assert!(entries <= MAX_SLOTS, "dozens of members share a hash");
        let slots = (entries * size / needed).min(MAX_SLOTS);
        Self {
            bytes: repeat_n(0, size).collect(),
            slots: slots as u8,
            ..Self::empty(prefix)
        }
    }

    /// Copies the given slots of other chunks into a new one, with room for one more record of
    /// `spare` bytes.
    pub(super) fn gather<'a>(
        prefix: Prefix,
        sources: impl Iterator<Item = (&'a Chunk, usize)> + Clone,
        spare: usize,
    ) -> Self {
        let mut entries = usize::from(spare > 0);
        let mut record_bytes = spare;
        for (source, slot) in sources.clone() {
            entries += 1;
            record_bytes += source.record(slot).len();
        }
        let mut chunk = Self::with_room(prefix, entries, record_bytes);
        if entries == 0 {
            return chunk;
        }
        let slots = usize::from(chunk.slots);
        let bytes = Arc::make_mut(&mut chunk.bytes);
        for (source, slot) in sources {
            let record = source.record(slot);
            let tag = source.bytes[slot];
            let target = claim(bytes, slots, chunk.len.into(), tag, chunk.end);
            target[..record.len()].copy_from_slice(record);
            if record[0] == SPILLED {
                let spills = Arc::make_mut(chunk.spills.get_or_insert_default());
                target[1] = spills.add(source.spill(record[1]).clone());
            }
            chunk.len += 1;
            chunk.end += record.len() as u16;
        }
        chunk
    }

    pub(super) fn len(&self) -> usize {
        self.len.into()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let spilled = self.spills.as_deref().map_or(0, Spills::heap_bytes);
        ARC_HEADER + self.bytes.len() + spilled
    }

    /// How many allocations dropping the chunk may free.
    pub(super) fn allocations(&self) -> usize {
        let spills = self.spills.as_ref();
        1 + spills.map_or(0, |spills| spills.entries.len())
    }

    pub(super) fn all_slots(&self) -> impl Iterator<Item = (&Chunk, usize)> + Clone {
        (0..self.len()).map(move |slot| (self, slot))
    }

    /// A bit for each slot with this tag. Nothing here branches on the tags, so that the cache
    /// misses of consecutive lookups can overlap.
    #[inline(always)]
    pub(super) fn slots_tagged(&self, tag: u8) -> u64 {
        let Some(tags) = self.bytes.first_chunk::<MAX_SLOTS>() else {
            return 0;
        };
        let mut slots = 0;
        for (index, &lanes) in tags.as_chunks::<16>().0.iter().enumerate() {
            let matches = u8x16::from(lanes).simd_eq(u8x16::splat(tag));
            slots |= u64::from(matches.to_bitmask()) << (index * 16);
        }
        let unused = u64::MAX.unbounded_shl(self.len.into());
        slots & !unused
    }

    /// The slot among `slots` whose entry satisfies `is_it`. One must, so the last is not checked.
    #[inline(always)]
    pub(super) fn choose(&self, mut slots: u64, is_it: impl Fn(&[u8], &[u8]) -> bool) -> usize {
        assert!(slots != 0, "an entry is located only if it is present");
        loop {
            let slot = slots.trailing_zeros() as usize;
            slots &= slots - 1;
            if slots == 0 {
                return slot;
            }
            let (member, value) = self.entry(slot);
            if is_it(member, value) {
                return slot;
            }
        }
    }

    /// Starts loading the tags and offsets, so that their cache misses overlap.
    #[inline]
    pub(super) fn prefetch_slots(&self) {
        for at in [0, 64, 128, usize::from(self.slots) * SLOT_BYTES] {
            prefetch(self.bytes.as_ptr().wrapping_add(at));
        }
    }

    /// Starts loading what lies this many pointers from the chunk, up to its first few long entries.
    #[inline]
    pub(super) fn prefetch_level(&self, level: usize) {
        match (level, &self.spills) {
            (1, spills) => {
                self.prefetch_slots();
                spills.iter().for_each(|it| prefetch(Arc::as_ptr(it)));
            }
            (2, Some(spills)) => prefetch(spills.entries.as_ptr()),
            (3, Some(spills)) => {
                let first = spills.entries.iter().take(3).flatten();
                first.for_each(|it| it.bytes.chunks(1024).take(2).for_each(prefetch_bytes));
            }
            _ => {}
        }
    }

    /// Starts loading all that adding an entry touches.
    #[inline]
    pub(super) fn prefetch_for_push(&self) {
        self.prefetch_slots();
        let end = usize::from(self.slots) * SLOT_BYTES + usize::from(self.end);
        for at in [end, end + 32] {
            prefetch(self.bytes.as_ptr().wrapping_add(at));
        }
    }

    #[inline]
    pub(super) fn prefetch_record(&self, slot: usize) {
        let start = self.record_start(slot);
        // Even a short record often lies across two cache lines.
        for at in [start, start + 24] {
            prefetch(self.bytes.as_ptr().wrapping_add(at));
        }
    }

    #[inline(always)]
    pub(super) fn entry(&self, slot: usize) -> (&[u8], &[u8]) {
        let record = self.bytes[self.record_start(slot)..].split_first_chunk();
        let (&[member_len, value_len], body) = record.expect("a record has a header");
        if member_len == SPILLED {
            return self.spilled_entry(value_len);
        }
        body[..usize::from(member_len) + usize::from(value_len)].split_at(member_len.into())
    }

    #[inline(never)]
    fn spilled_entry(&self, index: u8) -> (&[u8], &[u8]) {
        let spill = self.spill(index);
        spill.bytes.split_at(spill.member_len)
    }

    pub(super) fn push(&mut self, tag: u8, member: &[u8], value: &[u8]) {
        if member.len() + value.len() <= INLINE_MAX {
            let header = [member.len() as u8, value.len() as u8];
            return self.push_record(tag, header, member, value);
        }
        // Making room may renumber the spills, so it comes first.
        self.make_room(RECORD_HEADER);
        let spills = Arc::make_mut(self.spills.get_or_insert_default());
        let index = spills.add(Spill::new(member, value));
        self.push_record(tag, [SPILLED, index], &[], &[]);
    }

    /// Overwrites a value with one of the same length.
    pub(super) fn overwrite(&mut self, slot: usize, value: &[u8]) {
        let start = self.record_start(slot);
        let member_len = self.bytes[start];
        let index = self.bytes[start + 1];
        if member_len == SPILLED {
            let spill = self.spills_mut().entries[usize::from(index)].as_mut();
            let spill = spill.expect("a record names a live spill");
            Arc::make_mut(&mut spill.bytes)[spill.member_len..].copy_from_slice(value);
        } else {
            let at = start + RECORD_HEADER + usize::from(member_len);
            Arc::make_mut(&mut self.bytes)[at..at + value.len()].copy_from_slice(value);
        }
    }

    /// Removes an entry. The last slot takes its place.
    pub(super) fn remove(&mut self, slot: usize) {
        let record = self.record(slot);
        let size = record.len() as u16;
        if let [SPILLED, index] = *record {
            self.spills_mut().remove(index);
        }
        let offset = self.offset(slot);
        if offset + size == self.end {
            self.end -= size;
        } else {
            self.garbage += size;
            self.hole = Hole { offset, size };
        }
        self.len -= 1;
        let last = self.len();
        let slots = usize::from(self.slots);
        if slot != last {
            let tag = self.bytes[last];
            let offset = self.offset(last);
            claim(Arc::make_mut(&mut self.bytes), slots, slot, tag, offset);
        }
        if self.used_bytes() * 3 + 64 < self.bytes.len() {
            *self = Self::gather(self.prefix, self.all_slots(), 0);
        }
    }

    fn push_record(&mut self, tag: u8, header: [u8; 2], member: &[u8], value: &[u8]) {
        let size = RECORD_HEADER + member.len() + value.len();
        let offset = self.reserve(size);
        let bytes = Arc::make_mut(&mut self.bytes);
        let record = claim(bytes, self.slots.into(), self.len.into(), tag, offset);
        let (head, body) = record[..size].split_at_mut(RECORD_HEADER);
        head.copy_from_slice(&header);
        body[..member.len()].copy_from_slice(member);
        body[member.len()..].copy_from_slice(value);
        self.len += 1;
    }

    /// Finds a place for one more record, and returns its offset.
    fn reserve(&mut self, size: usize) -> u16 {
        if size <= self.hole.size.into() && self.len < self.slots {
            self.garbage -= size as u16;
            return std::mem::take(&mut self.hole).offset;
        }
        self.make_room(size);
        let offset = self.end;
        self.end += size as u16;
        offset
    }

    fn make_room(&mut self, size: usize) {
        let len = self.len();
        let slots = usize::from(self.slots);
        let end = usize::from(self.end);
        if len < slots && slots * SLOT_BYTES + end + size <= self.bytes.len() {
            return;
        }
        if self.garbage > 0 {
            *self = Self::gather(self.prefix, self.all_slots(), size);
            return;
        }
        // With no gaps to close, the three parts move as they are.
        let grown = Self::with_room(self.prefix, len + 1, end + size);
        let old = std::mem::replace(&mut self.bytes, grown.bytes);
        self.slots = grown.slots;
        let new_slots = usize::from(self.slots);
        let bytes = Arc::make_mut(&mut self.bytes);
        bytes[..len].copy_from_slice(&old[..len]);
        bytes[new_slots..][..len * 2].copy_from_slice(&old[slots..][..len * 2]);
        bytes[new_slots * SLOT_BYTES..][..end].copy_from_slice(&old[slots * SLOT_BYTES..][..end]);
    }

    fn used_bytes(&self) -> usize {
        self.len() * SLOT_BYTES + usize::from(self.end - self.garbage)
    }

    #[inline]
    fn offset(&self, slot: usize) -> u16 {
        let at = usize::from(self.slots) + slot * 2;
        let bytes = &self.bytes[at..at + 2];
        u16::from_le_bytes([bytes[0], bytes[1]])
    }

    #[inline]
    fn record_start(&self, slot: usize) -> usize {
        usize::from(self.slots) * SLOT_BYTES + usize::from(self.offset(slot))
    }

    #[inline]
    fn record(&self, slot: usize) -> &[u8] {
        let rest = &self.bytes[self.record_start(slot)..];
        match rest[0] {
            SPILLED => &rest[..RECORD_HEADER],
            member_len => &rest[..RECORD_HEADER + usize::from(member_len) + usize::from(rest[1])],
        }
    }

    fn spill(&self, index: u8) -> &Spill {
        self.spills
            .as_ref()
            .and_then(|spills| spills.entries[usize::from(index)].as_ref())
            .expect("a record names a live spill")
    }

    fn spills_mut(&mut self) -> &mut Spills {
        Arc::make_mut(self.spills.as_mut().expect("a record names a live spill"))
    }
}

/// The size of the record of an entry whose member and value take `bytes` together.
pub(super) fn record_size(bytes: usize) -> usize {
    RECORD_HEADER + if bytes <= INLINE_MAX { bytes } else { 0 }
}

/// Points a slot at a record, and returns the bytes from that record on.
#[inline]
fn claim(bytes: &mut [u8], slots: usize, slot: usize, tag: u8, offset: u16) -> &mut [u8] {
    bytes[slot] = tag;
    bytes[slots + slot * 2..][..2].copy_from_slice(&offset.to_le_bytes());
    &mut bytes[slots * SLOT_BYTES + usize::from(offset)..]
}

/// A long member and value, one after the other.
#[derive(Clone)]
struct Spill {
    bytes: Arc<[u8]>,
    member_len: usize,
}

impl Spill {
    fn new(member: &[u8], value: &[u8]) -> Self {
        let member_len = member.len();
        let mut bytes: Arc<[u8]> = repeat_n(0, member_len + value.len()).collect();
        let (head, tail) = Arc::make_mut(&mut bytes).split_at_mut(member_len);
        head.copy_from_slice(member);
        tail.copy_from_slice(value);
        Self { bytes, member_len }
    }
}

#[derive(Clone, Default)]
struct Spills {
    entries: Vec<Option<Spill>>,
    spilled_bytes: usize,
}

impl Spills {
    fn add(&mut self, spill: Spill) -> u8 {
        self.spilled_bytes += ARC_HEADER + spill.bytes.len();
        let free = self.entries.iter().position(Option::is_none);
        let index = free.unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() - 1
        });
        self.entries[index] = Some(spill);
        index as u8
    }

    fn remove(&mut self, index: u8) {
        if let Some(spill) = self.entries[usize::from(index)].take() {
            self.spilled_bytes -= ARC_HEADER + spill.bytes.len();
        }
    }

    fn heap_bytes(&self) -> usize {
        let index = self.entries.capacity() * size_of::<Option<Spill>>();
        ARC_HEADER + size_of::<Self>() + index + self.spilled_bytes
    }
}
